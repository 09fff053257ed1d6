"""Points that are columns of a table: which columns, and whether they are fit to cluster."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import is_list, is_text, to_arrow
from orebody._support.wording import counted, listed, shortened
from orebody.clusters.block import check_weight_count, most_block_rows
from orebody.clusters.block_reader import BlockReader, matrix_of, to_blocks
from orebody.clusters.indicators import Indicators
from orebody.engines.default import is_spark
from orebody.engines.protocol import Engine, Partitions, Source
from orebody.errors import InputError, UsageError
from orebody.files.read.column_names import folded, matching, resolve, unique_names
from orebody.files.types.arrow import type_name
from orebody.tables import ids
from orebody.tables.in_memory import is_pandas
from orebody.tables.partitioned import Partitioned
from orebody.tables.reading import read_table
from orebody.tables.table import Table

_PLAIN_NUMBER = r"^\s*[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*$"
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")
"""The names that pandas makes up for an index that it saves."""


class TableInput(NamedTuple):
    table: Table
    header: list[str]
    """All of the table's columns."""
    columns: list[str]
    """Those that hold numbers to cluster by."""
    numbers: list[str]
    """Their coordinates: the columns, or a numbered name for each place in one column of lists."""
    implied: Sequence[int] = ()
    """The places in `names` of the columns that the caller did not name."""
    weight_name: str | None = None
    in_memory: bool = False
    """Whether the rows lie in the caller's own arrays, which the caller may change."""
    rows: None = None
    """Their number is not known without reading them."""
    texts: Sequence[str] = ()
    """The columns of categories, or the one of baskets."""
    indicators: Indicators | None = None

    @staticmethod
    def of(
        data: Any,
        columns: list[str | int] | None,
        weights: str | NDArray[Any] | None,
        wanted: Sequence[str],
        or_all: bool,
        categories: list[str | int] | Indicators | None,
        engine: Engine | None,
    ) -> "TableInput":
        table = as_rows(data)
        header = table.columns
        # A pandas frame's named index comes before its columns.
        index = header[: len(header) - data.shape[1]] if is_pandas(data) else []
        if isinstance(weights, np.ndarray):
            table = _with_weights(table, weights)
            header = table.columns
            weights = header[-1]
        weight = None if weights is None else resolve(weights, header)
        selectors = [] if columns is None else _selectors(columns, header)
        known = categories if isinstance(categories, Indicators) else None
        texts, baskets = [], bool(known and known.baskets)
        if known and baskets:
            texts = [
                _basket_column(table, selectors) or _matched(header, [*known.values], False)[0]
            ]
        elif known:
            texts, wanted = _matched(header, [*known.values], False), wanted[: -len(known.names)]
        elif categories and not isinstance(categories, Indicators):
            texts = _selected(table, _selectors(categories, header), header)
            texts = [name for name in texts if name != weight]
        elif not wanted and (items := _basket_column(table, selectors)):
            texts, baskets = [items], True
        if baskets or (known and not wanted):
            chosen = []
        elif columns is not None:
            chosen = _selected(table, selectors, header)
        elif wanted:
            chosen = _matched(header, wanted, or_all)
        else:
            chosen = _without_row_labels(header, {*index, *table._plan.unnamed})
        if not (chosen := [name for name in chosen if name not in (weight, *texts)]) and not texts:
            raise UsageError("No column is left to cluster.\nChoose some with --columns.")
        numbers = _coordinate_names(table, chosen)
        implied = _implied(chosen, selectors) if numbers == chosen else []
        in_memory = not (_is_paths(data) or isinstance(data, Table) or is_spark(data))
        if table._plan.from_text and (numeric := [*chosen, *filter(None, [weight])]):
            table = table.as_numbers(numeric)
        _check_plain_values(table, texts, baskets)
        if texts and not known:
            known = table.select(texts)._plan.consume(
                lambda rows: Indicators.found_in(rows.engine, rows.parts, texts, baskets), engine
            )
        if known and (twice := sorted({*numbers}.intersection(known.names))):
            raise UsageError(
                f"{twice[0]} is both a column and a value of a category.\n"
                "Leave the column out, or rename it."
            )
        return TableInput(
            table, header, chosen, numbers, implied, weight, in_memory, None, texts, known
        )

    @property
    def names(self) -> list[str]:
        """Of the coordinates."""
        return self.numbers + self.indicators.names if self.indicators else self.numbers

    @property
    def sources(self) -> list[str]:
        """What a message calls each coordinate: an indicator goes by its column."""
        values = self.indicators.values if self.indicators else {}
        return self.numbers + [column for column, some in values.items() for _ in some]

    @property
    def sparse(self) -> bool:
        return self.indicators is not None

    @property
    def source(self) -> Source:
        return self.table._plan.source

    def engine(self) -> Engine:
        return self.table.engine

    def blocks(self, engine: Engine) -> Partitions:
        """Every row, in order, as tables that `PointBlock.of` reads. A missing value is NaN."""

        def convert(rows: Partitioned) -> Partitions:
            return engine.cache(engine.map(to_blocks(self.reader(rows)._asdict()), rows.parts))

        used = self.table if self._used == self.header else self.table.select(self._used)
        return used._plan.consume(convert, engine)

    def reader(self, rows: Partitioned) -> BlockReader:
        """Refuses columns that do not hold numbers."""
        kinds = {
            name: rows.schema.field(name).type for name in self._used if name not in self.texts
        }
        if len(self.columns) == 1 and is_list(first := kinds[self.columns[0]]):
            kinds[self.columns[0]] = first.value_type
        if wrong := {name: kind for name, kind in kinds.items() if not is_number(kind)}:
            raise self._not_numbers(rows, wrong)
        dims, engine = len(self.numbers), rows.engine
        most_rows = max(
            1,
            min(most_block_rows(engine), engine.task_memory // (32 * (dims + 2 * len(self.texts)))),
        )
        # Arrow would make float32 of narrow integers, and only float32 columns are kept so.
        used = {kinds[name] for name in self.columns}
        plain = used <= {pa.int32(), pa.int64(), pa.float64()} or used == {pa.float32()}
        return BlockReader(
            self.columns, self.weight_name, dims, most_rows, plain, [*self.texts], self.indicators
        )

    @property
    def _used(self) -> list[str]:
        return [*self.columns, *self.texts, *([self.weight_name] if self.weight_name else [])]

    def _not_numbers(self, rows: Partitioned, wrong: dict[str, pa.DataType]) -> InputError:
        coded = [name for name, kind in wrong.items() if pa.types.is_dictionary(kind)]
        kinds = {name: "categories" if name in coded else type_name(wrong[name]) for name in wrong}
        found = listed([f"{name} ({kind})" for name, kind in kinds.items()])
        texts = [name for name, kind in wrong.items() if is_text(kind)]
        example = _first_text(rows, texts[0]) if texts else ""
        advice = "Choose others with --columns A,B, or the numeric ones with --columns type:number."
        # Advice that led to the refusal of an id would cost the user a second try.
        numeric = [name for name in self.columns if name not in wrong]
        if numeric and self.implied:
            values = matrix_of(self.table.select(numeric).head(ids.LEAST_SAMPLE).to_arrow())
            rest = [*compress(numeric, ~ids.id_columns(values, numeric, len(numeric)))]
            if 0 < len(rest) < len(numeric):
                advice = f"Choose the numbers that are not ids: {ids.choosing(rest, self.header)}"
            if np.isnan(values[:, np.isin(numeric, rest)]).any():
                advice += "\nSome of those are missing. To leave such rows out, add --skip-missing."
        if texts or coded:
            advice += "\nTo cluster by text or categories too, name them with --categories."
        if texts:
            advice += (
                "\nIf a text stands for a missing number, name it with --missing. "
                "If all are numbers, add --type COLUMN=number."
            )
        return InputError(f"k-means needs numbers, and cannot use {found}.{example}\n{advice}")


def as_rows(data: Any) -> Table:
    return read_table(data) if _is_paths(data) else Table(data)


def _is_paths(data: Any) -> bool:
    return isinstance(data[0] if isinstance(data, list | tuple) else data, str | os.PathLike)


def wrapped_array_names(data: Any) -> list[str] | None:
    """The columns of a pandas frame that wraps one array of coordinates, or else None.

    Such a frame is clustered as that array, which spares converting each column.
    """
    if not is_pandas(data) or data.empty or any(name is not None for name in data.index.names):
        return None
    row, names = data.iloc[:1].to_numpy(), unique_names(map(str, data.columns))
    wraps = row.dtype.kind in "biuf" and np.may_share_memory(row, data.iloc[:1].to_numpy())
    return names if wraps and not any(map(_PANDAS_INDEX.fullmatch, names)) else None


def _with_weights(table: Table, weights: NDArray[Any]) -> Table:
    """Weights that fit in memory come with a table that does."""
    rows = table.to_arrow()
    check_weight_count(len(weights), rows.num_rows)
    rows = rows.append_column("weight", to_arrow(weights.astype(np.float64)))
    return Table(rows, engine=table.engine)


def _selectors(columns: list[str | int], header: list[str]) -> list[str]:
    """The caller's choice as text, with each position replaced by its column's name."""
    return [
        header[one] if isinstance(one, int | np.integer) and 0 <= one < len(header) else str(one)
        for one in columns
    ]


def _selected(table: Table, selectors: list[str], header: list[str]) -> list[str]:
    chosen, present = table.select(selectors).columns if selectors else [], set(header)
    if computed := [name for name in chosen if name not in present]:
        raise UsageError(
            f"{computed[0]} is not a column of the input.\n"
            "Compute it first, with `orebody query --with` or Table.with_columns."
        )
    return chosen


def _implied(chosen: list[str], selectors: list[str]) -> list[int]:
    """The places of the chosen columns that no selector spells out, alone or as a range's end."""
    pieces = (piece for text in selectors for piece in re.split(r'"([^"]*)"|,|\.\.', text))
    spelled = {folded(name) for name in (*selectors, *pieces) if name}
    return [place for place, name in enumerate(chosen) if folded(name) not in spelled]


def _without_row_labels(header: list[str], known: set[str]) -> list[str]:
    labels = [name for name in header if name in known or _PANDAS_INDEX.fullmatch(name)]
    if labels:
        progress.note(f"Leaving out the row labels in {listed(labels)} (--columns overrides).")
    return [name for name in header if name not in labels]


def _matched(header: list[str], wanted: Sequence[str], or_all: bool) -> list[str]:
    """The columns that stand for a model's. A start may be a table of centers that we wrote."""
    if or_all and header[:2] == ["cluster", "size"] and len(header) > 2:
        header = header[2:]
    stem = wanted[0].removesuffix("[0]")
    if list(wanted) == _numbered(stem, len(wanted)) and matching(stem, header):
        return [resolve(stem, header)]
    spellings = defaultdict(list)
    for name in header:
        spellings[folded(name)].append(name)
    if not (missing := [name for name in wanted if folded(name) not in spellings]):
        return [resolve(name, spellings[folded(name)]) for name in wanted]
    if or_all or (
        len(header) == len(wanted) and (_are_positions(wanted) or _are_positions(header))
    ):
        return header
    raise InputError(
        f"The model needs {listed(missing)}, but the columns are {listed(header, 20)}.\n"
        f"Name the {counted(len(wanted), 'column')} to use, in the model's order, with --columns."
    )


def _are_positions(names: Sequence[str]) -> bool:
    """Whether these are the names that an array's or a headerless file's columns get."""
    places = range(len(names))
    return list(names) in ([f"x{i}" for i in places], [f"column{i + 1}" for i in places])


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}[{place}]" for place in range(count)]


def _basket_column(table: Table, selectors: list[str]) -> str | None:
    """The one chosen column, or else the one called `items`, if it holds lists of items.

    Lists of numbers are coordinates, except for whole numbers under that name.
    """
    names = selectors or ["items"]
    if len(names) > 1 or names[0] not in table.columns:
        return None
    if not is_list(kind := table._plan.guessed_schema.field(names[0]).type):
        return None
    numbered = names == ["items"] and pa.types.is_integer(kind.value_type)
    return names[0] if numbered or not is_number(kind.value_type) else None


def _check_plain_values(table: Table, texts: list[str], baskets: bool) -> None:
    for name in texts:
        kind = table._plan.guessed_schema.field(name).type
        if baskets != is_list(kind) or pa.types.is_nested(kind.value_type if baskets else kind):
            wanted = "a list of items" if baskets else "one value, as a category does"
            raise InputError(
                f"Column {name} ({type_name(kind)}) must hold in each row {wanted}.\n"
                "To cluster by lists of items, choose only their column with --columns."
            )


def _coordinate_names(table: Table, columns: list[str]) -> list[str]:
    if len(columns) != 1 or table._plan.from_text:
        return columns
    if not is_list((only := table.select(columns)).schema.types[0]):
        return columns
    lists = only.limit(1000).to_arrow().column(0).drop_null()
    if not len(lists) or not len(lists[0]):
        raise InputError(f"Column {columns[0]} starts with no list of numbers.")
    return _numbered(columns[0], len(lists[0]))


def is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests) or kind == pa.null()


def _first_text(rows: Partitioned, name: str) -> str:
    """Points to the value that makes a column text, which may be one among millions of numbers."""
    before = 0
    for batch in rows.batches():
        cells = batch.column(name).cast(pa.large_string())
        odd = pc.indices_nonzero(pc.invert(pc.match_substring_regex(cells, _PLAIN_NUMBER)))
        if len(odd):
            row = odd[0].as_py()
            return f" In row {before + row + 1:,}, {name} is {shortened(cells[row].as_py())!r}."
        before += batch.num_rows
    return ""
