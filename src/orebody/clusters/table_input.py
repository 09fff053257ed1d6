"""Points that are columns of a table."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import frozen, is_list, is_text, one_chunk, to_arrow, to_numpy
from orebody._support.wording import listed, shortened
from orebody.clusters.array_input import ArrayInput, Columns, check_weight_count, most_rows, numbers
from orebody.clusters.blocks import Block
from orebody.clusters.columns import (
    chosen_columns,
    coordinate_names,
    default_columns,
    is_row_label,
    usual_columns,
)
from orebody.clusters.inputs import Input
from orebody.engines.protocol import Engine, Partition, Partitions, Source
from orebody.engines.tasks import Context, task
from orebody.errors import InputError, UsageError
from orebody.files.read.names import resolve, unique_names
from orebody.files.types.arrow import type_name
from orebody.tables.in_memory import is_pandas
from orebody.tables.reading import read_table
from orebody.tables.table import Table

_PLAIN_NUMBER = r"^\s*[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*$"


class Reader(NamedTuple):
    """How a task makes blocks of a table's rows."""

    columns: list[str]
    weight: str | None
    dims: int
    most_rows: int

    def pieces(self, table: pa.Table) -> Iterator[pa.Table]:
        for start in range(0, table.num_rows, self.most_rows):
            yield table.slice(start, self.most_rows)

    def block(self, table: pa.Table) -> Block:
        columns = [one_chunk(table.column(name)) for name in self.columns]
        if is_list(columns[0].type):
            values = _vectors(columns[0], self.dims, self.columns[0])
        else:
            single = all(column.type == pa.float32() for column in columns)
            # One transposition is several times quicker than writing each column across the rows.
            values = np.array([*map(_floats, columns)], np.float32 if single else np.float64).T
        if self.weight is None:
            return Block(frozen(values))
        weights = _floats(one_chunk(table.column(self.weight)))
        return Block(frozen(values), frozen(weights, np.float64))


def _floats(column: pa.Array) -> NDArray[Any]:
    """Numbers, with NaN for a missing one."""
    if not (pa.types.is_integer(column.type) or column.type == pa.float32()):
        column = column.cast(pa.float64())
    values = to_numpy(column)
    return np.where(to_numpy(column.is_valid()), values, np.nan) if column.null_count else values


def _vectors(lists: pa.Array, dims: int, name: str) -> NDArray[Any]:
    present = to_numpy(lists.is_valid())
    lengths = to_numpy(pc.list_value_length(lists))[present]
    if (lengths != dims).any():
        raise InputError(
            f"Column {name} holds lists of {dims} and of {lengths[lengths != dims][0]} numbers.\n"
            "Every point must have the same number of coordinates."
        )
    single = lists.type.value_type == pa.float32()
    values = np.full((len(lists), dims), np.nan, np.float32 if single else np.float64)
    values[present] = _floats(lists.flatten()).reshape(-1, dims)
    return values


@task("clusters:to_blocks", stage="reading points")
def _to_blocks(part: Partition, context: Context) -> Iterator[pa.Table]:
    reader = Reader(**context.params)
    return (reader.block(rows).table() for rows in reader.pieces(part.table))


class TableInput(NamedTuple):
    table: Table
    columns: list[str]
    names: list[str]
    """The columns' names, or a numbered name for each place in one column of lists."""
    weight_name: str | None = None

    @staticmethod
    def of(
        data: Any, columns: Columns, weights: Any, usual: Sequence[str], or_all: bool
    ) -> "TableInput":
        is_paths = isinstance(
            data[0] if isinstance(data, list | tuple) else data, str | os.PathLike
        )
        table = read_table(data) if is_paths else Table(data)
        # A pandas frame's named index comes before its columns.
        index = table.columns[: len(table.columns) - data.shape[1]] if is_pandas(data) else []
        if weights is not None and not isinstance(weights, str):
            table, weights = _with_weights(table, numbers(weights, "Weights", most_dims=1))
        present = table.columns
        weight = None if weights is None else resolve(weights, present)
        if columns is not None:
            chosen = [name for name in chosen_columns(table, columns) if name != weight]
        else:
            chosen = usual_columns(present, usual, or_all) or default_columns(table, weight, index)
        if not chosen:
            raise UsageError("No column is left to cluster.\nChoose some with --columns.")
        given = TableInput(table, chosen, coordinate_names(table, chosen), weight)
        return (
            given._replace(table=table.as_numbers(given._used)) if table._plan.from_text else given
        )

    @staticmethod
    def like(given: Input) -> "TableInput":
        if isinstance(given, ArrayInput):
            table = Table(dict(zip(given.names, given.values.T, strict=True)))
            return TableInput(table, given.names, given.names)
        assert isinstance(given, TableInput)
        return given

    @property
    def rows(self) -> None:
        return None

    @property
    def source(self) -> Source:
        return self.table._plan.source

    def engine(self) -> Engine:
        return self.table.engine

    def reader(self, engine: Engine, parts: Partitions, schema: pa.Schema) -> Reader:
        """Refuses columns that do not hold numbers."""
        kinds = {name: schema.field(name).type for name in self._used}
        if is_list(first := kinds[self.columns[0]]) and len(self.columns) == 1:
            kinds[self.columns[0]] = first.value_type
        if wrong := [name for name, kind in kinds.items() if not _is_number(kind)]:
            example = _first_text(engine, parts, wrong[0]) if is_text(kinds[wrong[0]]) else ""
            raise InputError(_not_numbers(wrong, kinds, example))
        dims = len(self.names)
        rows = max(1, min(most_rows(engine), engine.task_memory // (32 * dims)))
        return Reader(self.columns, self.weight_name, dims, rows)

    def blocks(self, engine: Engine) -> Partitions:
        def convert(parts: Partitions, schema: pa.Schema) -> Partitions:
            reader = self.reader(engine, parts, schema)
            return engine.cache(engine.map(_to_blocks(reader._asdict()), parts))

        return self.table.select(self._used)._plan.consume(
            lambda rows: convert(rows.parts, rows.schema), engine
        )

    @property
    def _used(self) -> list[str]:
        return [*self.columns, *([self.weight_name] if self.weight_name else [])]


def frame_as_array(data: Any) -> ArrayInput | None:
    """A pandas frame that wraps one array of coordinates, which spares converting each column."""
    if not is_pandas(data) or data.empty or any(name is not None for name in data.index.names):
        return None
    row, names = data.iloc[:1].to_numpy(), unique_names(map(str, data.columns))
    wraps = row.dtype.kind in "biuf" and np.may_share_memory(row, data.iloc[:1].to_numpy())
    if not wraps or any(map(is_row_label, names)):
        return None
    return ArrayInput(data.to_numpy(), None, names)


def _with_weights(table: Table, weights: NDArray[Any]) -> tuple[Table, str]:
    """Weights that fit in memory come with a table that does."""
    rows = table.to_arrow()
    check_weight_count(len(weights), rows.num_rows)
    rows = rows.append_column("weight", to_arrow(weights.astype(np.float64)))
    joined = Table(rows, engine=table.engine)
    return joined, joined.columns[-1]


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return kind == pa.null() or any(test(kind) for test in tests)


def _first_text(engine: Engine, parts: Partitions, name: str) -> str:
    """Points to the value that makes a column text, which may be one among millions of numbers."""
    rows = 0
    for _, table in engine.collect(parts):
        cells = one_chunk(table.column(name)).cast(pa.large_string())
        odd = pc.indices_nonzero(pc.invert(pc.match_substring_regex(cells, _PLAIN_NUMBER)))
        if len(odd):
            row = odd[0].as_py()
            return f" In row {rows + row + 1:,}, {name} is {shortened(cells[row].as_py())!r}."
        rows += table.num_rows
    return ""


def _not_numbers(wrong: list[str], kinds: dict[str, pa.DataType], example: str) -> str:
    found = listed([f"{name} ({type_name(kinds[name])})" for name in wrong])
    advice = "Choose others with --columns A,B, or the numeric ones with --columns type:number."
    if any(is_text(kinds[name]) for name in wrong):
        advice += (
            "\nIf a text stands for a missing number, name it with --missing. "
            "If all are numbers, add --type COLUMN=number."
        )
    return f"k-means needs numbers, and cannot use {found}.{example}\n{advice}"
