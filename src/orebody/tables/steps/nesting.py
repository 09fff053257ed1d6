"""Gathers the rows that share a key into lists: order lines become baskets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import is_text, one_chunk, to_arrow, to_numpy
from orebody._support.wording import counted, listed
from orebody.engines.protocol import Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import UsageError
from orebody.files.types.arrow import type_name
from orebody.files.types.formats import WholeId
from orebody.tables.expressions.values import Value, cast_sql, null_sql
from orebody.tables.letter_case import with_commonest_spellings
from orebody.tables.partitioned import counts_table, total
from orebody.tables.relation import Column, Key, Relation
from orebody.tables.run import QueryRun, Step, TypeMismatchError
from orebody.tables.selectors import columns_of
from orebody.tables.sql_types import Restore, Tables
from orebody.tables.steps.column_steps import as_column, with_columns
from orebody.tables.steps.origins import HeldRows
from orebody.tables.steps.row_steps import with_one_key


@dataclass(frozen=True)
class Nest:
    source: Step
    by: tuple[str, ...]
    selectors: tuple[str, ...]
    as_items: bool
    """Whether the one list is called `items`, and leaves missing values out."""

    def bind(self, run: QueryRun) -> Relation:
        held = (
            self._hold(run, self.source.bind(run))
            if run.only_looking
            else run.once(self, self.source, self._hold)
        )
        return held.relation(run)

    def _hold(self, run: QueryRun, rows: Relation) -> HeldRows:
        """The groups are computed once, since what they leave out has to be counted."""
        rows = run.final(rows)
        keys, nested = (columns_of(run, rows, given) for given in (self.by, self.selectors))
        self._check(keys, nested)
        outputs: dict[str, str] = {}
        keys = [_plain(run, _as_key(run, column, outputs), outputs) for column in keys]
        nested = [_plain(run, column, outputs) for column in self._as_listed(nested)]
        rows = rows.layered(outputs)
        lists = [
            run.new_column("items" if self.as_items else c.name, pa.list_(c.type)) for c in nested
        ]
        result = with_columns(rows, [*keys, *lists])
        if run.only_looking:
            return HeldRows(run.engine, None, result.columns, rows.most_rows)

        groups = run.engine.cache(self._groups(run, rows, keys, nested, result.names))
        run.confirm()
        keyless, missing = total(run.engine, count_left_out(), groups) or (0, 0)
        if keyless:
            run.warnings[
                f"Left out {counted(keyless, 'row')} with no {listed([c.name for c in keys])}."
            ] = None
        if missing:
            run.warnings[f"Left out {counted(missing, 'missing item')} in {nested[0].name}."] = None
        parts = self._finished(run, run.engine.map(keyed(), groups), len(keys))
        return HeldRows(run.engine, parts, result.columns, rows.most_rows)

    def _finished(self, run: QueryRun, parts: Partitions, keys: int) -> Partitions:
        return parts

    def _as_listed(self, nested: Sequence[Column]) -> list[Column]:
        return [as_name(column) if self.as_items else column for column in nested]

    def _in_order(
        self, run: QueryRun, rows: Relation, nested: Sequence[Column]
    ) -> tuple[Relation, str]:
        """The rows, and the id of the column that orders each list."""
        rows = with_one_key(run, rows)
        return rows, rows.order[0].id

    def _check(self, keys: Sequence[Column], nested: Sequence[Column]) -> None:
        if not keys or not nested or (self.as_items and len(nested) > 1):
            raise UsageError("Name the key by one or more columns, and the item by one.")
        if both := [column.name for column in nested if column in keys]:
            raise UsageError(f"{both[0]} cannot be both the basket and the item.")
        for column in [*keys, *(nested if self.as_items else [])]:
            if pa.types.is_nested(column.type):
                raise TypeMismatchError(f"{column.name} holds {column.type}, not single values.")

    def _groups(
        self,
        run: QueryRun,
        rows: Relation,
        keys: Sequence[Column],
        nested: Sequence[Column],
        names: Sequence[str],
    ) -> Partitions:
        """The keys, the lists and the rows of each group. Rows that lack a key end in one more."""
        rows, position = self._in_order(run, rows, nested)
        complete = " AND ".join(_present(column) for column in keys)
        outputs = {
            run.new_id(): f"CASE WHEN {complete} THEN {c.id} ELSE {null_sql(run, c.type)} END"
            for c in keys
        }
        ids = list(outputs)
        # DuckDB's list aggregate cannot spill, and Spark's is slower than a sort.
        rows = rows.layered(outputs)._replace(order=[*map(Key, [*ids, position])], streamed=False)
        flat = [*ids, *(column.id for column in nested)]
        schema = pa.schema(zip(names, (column.type for column in [*keys, *nested]), strict=True))
        return run.sql(rows, flat, Fold(Restore(flat, schema), len(ids), self.as_items), groups=ids)


class NestIgnoringCase(Nest):
    """A class of its own, since another field would change the fingerprint of every `Nest`."""

    def _finished(self, run: QueryRun, parts: Partitions, keys: int) -> Partitions:
        return with_commonest_spellings(run.engine, parts, keys)


@dataclass(frozen=True)
class NestCells(Nest):
    """Each cell holds several items."""

    item_sep: str
    ignore_case: bool

    def _finished(self, run: QueryRun, parts: Partitions, keys: int) -> Partitions:
        parts = run.engine.map(split_cells({"sep": self.item_sep}), parts)
        return with_commonest_spellings(run.engine, parts, keys) if self.ignore_case else parts

    def _as_listed(self, nested: Sequence[Column]) -> list[Column]:
        (cells,) = super()._as_listed(nested)
        if not is_text(cells.type):
            raise TypeMismatchError(
                f"item_sep cuts text, and {cells.name} is {type_name(cells.type)}.\n"
                f"Read it with types={{{cells.name!r}: 'text'}}."
            )
        return [cells]


def _as_key(run: QueryRun, column: Column, outputs: dict[str, str]) -> Column:
    """Ids such as 17850.0 are integers. Other decimals keep their spelling, and join as numbers."""
    key = as_name(column)
    if not (column.verbatim and column.origin):
        return key
    if not isinstance(column.origin[0].spelling(column.origin[1]), WholeId):
        return key._replace(origin=column.origin)
    return as_column(run, key.name, Value(cast_sql(run, key.id, pa.int64()), pa.int64()), outputs)


def as_name(column: Column) -> Column:
    """Codes like 1.1 and 1.10 are two names, though they are one number."""
    if column.origin:
        column.origin[0].use_as_id(column.origin[1])
    return column._replace(type=pa.string()) if column.type == pa.null() else column.as_written


def _plain(run: QueryRun, column: Column, outputs: dict[str, str]) -> Column:
    """An ordered categorical as its values alone."""
    if not column.categories:
        return column
    return as_column(run, column.name, Value.of(column)._replace(column=None), outputs)


def _present(column: Column) -> str:
    number = f" AND NOT isnan({column.id})" if pa.types.is_floating(column.type) else ""
    return f"{column.id} IS NOT NULL{number}"


@dataclass(frozen=True)
class Fold:
    """Makes a row of each group of sorted rows: its keys, a list for each other column, its size.

    The last group of each table waits for its other rows.
    """

    restore: Restore
    keys: int
    drop_missing: bool

    @property
    def schema(self) -> pa.Schema:
        fields = list(self.restore.schema)
        lists = [field.with_type(pa.list_(field.type)) for field in fields[self.keys :]]
        return pa.schema([*fields[: self.keys], *lists, ("", pa.int64())])

    def __call__(self, tables: Tables) -> Tables:
        waiting: list[pa.Table] = []
        keyless = 0
        for table in self.restore(tables):
            keyless += table.column(0).null_count
            table = table.slice(0, table.num_rows - table.column(0).null_count)
            if not table.num_rows:
                continue
            cut = int(self._starts(table)[-1])
            if cut or (
                waiting and len(self._starts(pa.concat_tables([waiting[-1][-1:], table[:1]]))) > 1
            ):
                yield self._folded(pa.concat_tables([*waiting, table[:cut]]))
                waiting = []
            waiting.append(table[cut:])
        if waiting:
            yield self._folded(pa.concat_tables(waiting))
        if keyless:
            nothing = [pa.nulls(1, kind) for kind in self.schema.types[:-1]]
            yield pa.Table.from_arrays(
                [*nothing, to_arrow(np.array([keyless]))], schema=self.schema
            )

    def _starts(self, table: pa.Table) -> np.ndarray:
        keys = [one_chunk(column) for column in table.columns[: self.keys]]
        changes = reduce(pc.or_, (pc.not_equal(key[1:], key[:-1]) for key in keys))
        return np.flatnonzero(np.concatenate([[True], to_numpy(changes)]))

    def _folded(self, table: pa.Table) -> pa.Table:
        table = table.combine_chunks()
        starts = self._starts(table)
        offsets = np.append(starts, table.num_rows)
        sizes = np.diff(offsets)
        values = [one_chunk(column) for column in table.columns[self.keys :]]
        if self.drop_missing and values[0].null_count:
            offsets = np.append(0, np.cumsum(to_numpy(values[0].is_valid())))[offsets]
            values = [values[0].drop_null()]
        lists = [pa.ListArray.from_arrays(to_arrow(offsets.astype(np.int32)), v) for v in values]
        keys = [column.take(to_arrow(starts)) for column in table.columns[: self.keys]]
        return pa.Table.from_arrays([*keys, *lists, to_arrow(sizes)], schema=self.schema)


@task("tables:count_left_out", stage="making baskets")
def count_left_out(part: Partition, context: Context) -> Tables:
    """The rows that had no key, and the values that the lists left out."""
    *_, lists, sizes = map(one_chunk, part.table.columns)
    rows, keyless = to_numpy(sizes), to_numpy(one_chunk(part.table.column(0)).is_null())
    counts = [rows[keyless].sum(), rows[~keyless].sum() - len(lists.flatten())]
    yield counts_table(counts)


@task("tables.steps.nesting:keyed", stage="making baskets")
def keyed(part: Partition, context: Context) -> Tables:
    table = part.table.remove_column(part.table.num_columns - 1)
    yield table.slice(0, table.num_rows - table.column(0).null_count)


@task("tables:split_cells", stage="making baskets")
def split_cells(part: Partition, context: Context) -> Tables:
    """Cut the texts of the last column's lists into trimmed items."""
    lists, last = one_chunk(part.table.columns[-1]), part.table.num_columns - 1
    cut = pc.split_pattern(lists.flatten(), context.params["sep"])
    items = pc.utf8_trim_whitespace(cut.flatten())
    filled = to_numpy(pc.binary_length(items)) > 0
    cells = to_numpy(lists.offsets)
    ends = np.append(0, np.cumsum(filled))[to_numpy(cut.offsets)[cells - cells[0]]]
    split = pa.ListArray.from_arrays(
        to_arrow(ends.astype(np.int32)), items.filter(to_arrow(filled))
    )
    yield part.table.set_column(last, part.table.field(last), split)
