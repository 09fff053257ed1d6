"""Steps that make several rows of each: explode and unpivot."""

from dataclasses import dataclass

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody.errors import UsageError
from orebody.files.types.arrow import type_name
from orebody.tables.expressions.values import literal
from orebody.tables.relation import Key, Relation
from orebody.tables.run import QueryRun, Step, TypeMismatchError
from orebody.tables.selectors import columns_of
from orebody.tables.steps.column_steps import with_columns
from orebody.tables.steps.joins import merged_column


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
