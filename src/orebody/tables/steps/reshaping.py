"""Steps that trade rows for columns or lists: explode, unpivot and pivot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody.errors import UsageError
from orebody.files.types.arrow import type_name
from orebody.tables.expressions.functions import as_text
from orebody.tables.expressions.values import Value, literal, unified
from orebody.tables.relation import Column, Key, Relation
from orebody.tables.run import NeedsRunning, QueryRun, Step, TypeMismatchError
from orebody.tables.selectors import columns_of
from orebody.tables.steps.column_steps import Named, as_column, projected, with_columns
from orebody.tables.steps.groups import Aggregate
from orebody.tables.steps.joins import merged_column
from orebody.tables.steps.origins import HeldRows, hold
from orebody.tables.steps.row_steps import limited

MAX_PIVOT_COLUMNS = 5000


def _exploded(run: QueryRun, rows: Relation, items: str, length: object, id: str) -> Relation:
    """A row for each of a list's `items`, as `id`. The order's last key is its place, from 1."""
    lists, place = run.new_id(), run.new_id()
    rows = rows.layered({lists: items})
    rows = rows.layered(
        {id: "item", place: run.form("exploded_place")}, run.form("explode", "{0}", lists, length)
    )
    return rows._replace(order=[*rows.order, Key(place)])


@dataclass(frozen=True)
class Explode:
    source: Step
    name: str

    def bind(self, run: QueryRun) -> Relation:
        rows = self.source.bind(run)
        run.mentioned.append(lists := rows.column(self.name))
        if not is_list(lists.type):
            raise TypeMismatchError(
                f"explode needs a column of lists, not {lists.name} ({type_name(lists.type)})."
            )
        item = run.new_column(lists.name, lists.type.value_type)
        columns = [item if column is lists else column for column in rows.columns]
        exploded = _exploded(run, rows, lists.id, run.form("list_length", lists.id), item.id)
        return exploded._replace(columns=columns, most_rows=float("inf"))


@dataclass(frozen=True)
class Unpivot:
    source: Step
    on: tuple[str, ...]
    index: tuple[str, ...]
    variable_name: str
    value_name: str

    def bind(self, run: QueryRun) -> Relation:
        rows = self.source.bind(run)
        stacked, kept = (columns_of(run, rows, names) for names in (self.on, self.index))
        named = {column.name for column in [*stacked, *kept]}
        others = [column for column in rows.columns if column.name not in named]
        stacked, kept = stacked or others, kept or (others if stacked else [])
        if not stacked:
            raise UsageError(
                "unpivot has no column to turn into rows.\nName some, or a shorter index."
            )
        value, sources = merged_column(run, self.value_name, stacked)
        long = _exploded(run, rows, run.form("list", ", ".join(sources)), len(sources), value.id)
        names = ", ".join(literal(run, column.name, pa.string()).sql for column in stacked)
        variable = run.new_column(self.variable_name, pa.string())
        name = run.form("list_item", run.form("list", names), long.order[-1].id)
        long = long.layered({variable.id: name})._replace(most_rows=rows.most_rows * len(stacked))
        return with_columns(long, [*kept, variable, value])


class _PivotCells(NamedTuple):
    """A row for each cell of a pivot: its index, its heading, and its aggregates."""

    held: HeldRows
    index_columns: int
    headings: Sequence[str | None]


@dataclass(frozen=True)
class Pivot:
    """Groups once, and reads the headings from the groups, so the input is read only once."""

    source: Step
    on: str
    index: tuple[Named, ...]
    values: tuple[Named, ...]
    fill: int | float | None

    def bind(self, run: QueryRun) -> Relation:
        if run.only_looking:
            self._grouped(run, self.source.bind(run))
            raise NeedsRunning
        held, count, headings = run.once(self, self.source, self._cells)
        cells = held.relation(run)
        index, (on, *values) = list(cells.columns[:count]), cells.columns[count:]
        cells = cells.layered({(heading := run.new_id()): _heading(run, on)})
        picks, outputs, columns = {"": "count(*)"}, dict[str, str](), []
        for text in headings:
            test = "IS NULL" if text is None else f"= {literal(run, text, pa.string()).sql}"
            for value in values:
                cell = value._replace(id=run.new_id(), origin=None)
                picks[cell.id] = f"max(CASE WHEN {heading} {test} THEN {value.id} END)"
                name = ("null" if text is None else text) + f"_{value.name}" * (len(values) > 1)
                columns.append(as_column(run, name, self._filled(run, Value.of(cell)), outputs))
        keys = ", ".join(column.id for column in index)
        wide = cells.layered(picks, "{0}" + (keys and f" GROUP BY {keys}")).layered(outputs)
        wide = wide._replace(order=[Key(column.id) for column in index], streamed=False)
        return with_columns(wide, [*index, *columns])

    def _filled(self, run: QueryRun, cell: Value) -> Value:
        if self.fill is None:
            return cell
        kind = pa.int64() if isinstance(self.fill, int) else pa.float64()
        cell, fill = unified(run, [cell, literal(run, self.fill, kind)], "The pivot's fill")
        return Value(f"coalesce({cell.sql}, {fill.sql})", cell.type)

    def _grouped(self, run: QueryRun, rows: Relation) -> tuple[Relation, int]:
        """The cells, and how many of their columns are the index."""
        on = ((None, self.on),)
        count = len(projected(run, rows, self.index).columns) if self.index else 0
        cells = Aggregate(self.source, (*self.index, *on), self.values).of(run, rows)
        if len(cells.order) != count + 1:
            raise UsageError("A pivot is on one column, which is not in its index.")
        _heading(run, cells.columns[count])
        return cells, count

    def _cells(self, run: QueryRun, rows: Relation) -> _PivotCells:
        grouped, count = self._grouped(run, rows)
        held = hold(run, grouped._replace(order=[]))
        cells = held.relation(run)
        on, heading = cells.columns[count], run.new_column("heading", pa.string())
        distinct = cells.layered(tail=f"{{0}} GROUP BY {on.id}").layered(
            {heading.id: _heading(run, on)}
        )
        distinct = distinct._replace(columns=[heading], order=[Key(on.id)], streamed=False)
        most = MAX_PIVOT_COLUMNS // (len(cells.columns) - count - 1)
        parts = run.engine.collect(run.partitions(limited(distinct, most + 1)))
        headings = [text for part in parts for text in part.table.column(0).to_pylist()]
        if len(headings) > most:
            raise UsageError(
                f"A pivot on {on.name} would make over {MAX_PIVOT_COLUMNS:,} columns.\n"
                "Keep fewer of its values, or group by it, which gives a row for each."
            )
        return _PivotCells(held, count, headings)


def _heading(run: QueryRun, column: Column) -> str:
    return as_text(run, Value.of(column), "A pivot").sql
