"""A pivot groups its rows into cells, and then spreads the cells over columns.

The spreading is done in Arrow, since SQL would test every cell against every heading.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import UsageError
from orebody.files.read.column_names import unique_names
from orebody.files.types.arrow import TYPES, type_name
from orebody.tables.expressions.values import Value, literal, unified
from orebody.tables.relation import Column, Key, Relation, categories_of
from orebody.tables.run import NeedsRunning, QueryRun, Step, TypeMismatchError
from orebody.tables.sql_types import Restore, Tables
from orebody.tables.steps.column_steps import Named, as_column, projected
from orebody.tables.steps.groups import Aggregate
from orebody.tables.steps.nesting import Fold
from orebody.tables.steps.origins import HeldRows, hold
from orebody.tables.steps.row_steps import limited

MAX_COLUMNS = 5000
_CELLS_AT_ONCE = 1 << 20
_BLANKS = {None: "null", "": "empty"}
_NEEDLESS = {"number": "^-(0)$", "timestamp": r"\.0+(\D|$)"}
"""What a heading leaves out: the sign of zero, and a fraction of a second that is zero."""


@dataclass(frozen=True)
class Pivot:
    source: Step
    on: str
    index: tuple[Named, ...]
    values: tuple[Named, ...]
    fill: int | float | None

    def bind(self, run: QueryRun) -> Relation:
        if run.only_looking:
            self._cells(run, self.source.bind(run))
            raise NeedsRunning
        return run.once(self, self.source, self._hold).relation(run)

    def _cells(self, run: QueryRun, rows: Relation) -> tuple[Relation, int]:
        """A row for each cell: its index, heading and values. And the heading's place in that."""
        place = len(projected(run, rows, self.index).columns) if self.index else 0
        cells = Aggregate(self.source, (*self.index, (None, self.on)), self.values).of(run, rows)
        if len(cells.order) != place + 1:
            raise UsageError("A pivot is on one column, which is not in its index.")
        if type_name((on := cells.columns[place]).type) not in (*TYPES, "empty"):
            raise TypeMismatchError(
                f"The values of {Value.of(on)} cannot name a pivot's columns.\n"
                "Pivot on text, numbers or dates. For a list, explode it first."
            )
        outputs: dict[str, str] = {}
        values = [self._filled(run, column, outputs) for column in cells.columns[place + 1 :]]
        columns = [*cells.columns[: place + 1], *values]
        return cells.layered(outputs)._replace(columns=columns, order=[]), place

    def _filled(self, run: QueryRun, column: Column, outputs: dict[str, str]) -> Column:
        if self.fill is None:
            return column
        fill = literal(run, self.fill, pa.int64() if isinstance(self.fill, int) else pa.float64())
        cell, fill = unified(run, [Value.of(column), fill], "The pivot's fill")
        filled = Value(f"coalesce({cell.sql}, {fill.sql})", cell.type)
        return as_column(run, column.name, filled, outputs)

    def _hold(self, run: QueryRun, rows: Relation) -> HeldRows:
        """The cells are held, so that finding the headings takes no second pass over the input."""
        cells, place = self._cells(run, rows)
        cells = hold(run, cells).relation(run)
        index, (on, *values) = cells.columns[:place], cells.columns[place:]
        headings = _headings(run, cells, on, MAX_COLUMNS // len(values))
        if not index and not len(headings):
            raise UsageError("A pivot with no index needs rows, and the table has none.")
        columns = [*index]
        for text in (_BLANKS.get(text, text) for text in headings.to_pylist()):
            names = [text] if len(values) == 1 else [f"{text}_{value.name}" for value in values]
            columns += (value._replace(name=n) for n, value in zip(names, values, strict=True))
        names = unique_names(column.name for column in columns)
        columns = [column._replace(name=name) for column, name in zip(columns, names, strict=True)]

        # One number stands for each index, whose own values Arrow cannot always compare.
        keys, row = [column.id for column in index], run.new_id()
        partition = f"PARTITION BY {', '.join(keys)}" if keys else ""
        cells = cells.layered({row: f"min({cells.order[0].id}) OVER ({partition})"})
        cells = cells._replace(order=[*map(Key, [*keys, row])], streamed=False)
        flat = pa.schema([(row, pa.int64()), *((c.id, c.field.type) for c in cells.columns)])
        fold = Fold(Restore(flat.names, flat, categories_of(cells.columns)), 1, False)
        folded = run.engine.cache(run.sql(cells, flat.names, fold, groups=keys or [row]))
        params = {"index": place, "fill": self.fill, "names": names}
        parts = run.engine.map(spread(params, {"headings": headings}), folded)
        return HeldRows(run.engine, parts, columns, cells.most_rows)


def _headings(run: QueryRun, cells: Relation, on: Column, most: int) -> pa.Array:
    distinct = cells.layered(tail=f"{{0}} GROUP BY {on.id}")
    distinct = distinct._replace(columns=[on], order=[Key(on.id)], streamed=False)
    parts = run.engine.collect(run.partitions(limited(distinct, most + 1)))
    found = [_spelled(one_chunk(part.table.column(0))) for part in parts]
    if sum(map(len, found)) > most:
        raise UsageError(
            f"A pivot on {on.name} would make over {MAX_COLUMNS:,} columns.\n"
            "Keep fewer of its values, or group by it, which gives a row for each."
        )
    return one_chunk(pa.chunked_array(found, pa.string()))


def _spelled(values: pa.Array) -> pa.Array:
    texts, needless = values.cast(pa.string()), _NEEDLESS.get(type_name(values.type))
    return pc.replace_substring_regex(texts, needless, r"\1") if needless else texts


@task("tables:spread", stage="pivoting")
def spread(part: Partition, context: Context) -> Tables:
    """Each row comes with a list, of an item for each of its cells, for each of their columns."""
    place, fill, names = (context.params[name] for name in ("index", "fill", "names"))
    headings = context.shared["headings"]
    for batch in part.table.to_batches(max(1, _CELLS_AT_ONCE // len(names))):
        _, *lists, sizes = batch.columns
        flat, counts, height = [each.flatten() for each in lists], to_numpy(sizes), len(batch)
        cells = np.arange(counts.sum())
        # A place with no cell takes the value that is put after the last.
        sources = np.full((len(headings), height), len(cells))
        columns = to_numpy(pc.index_in(_spelled(flat[place]), headings))
        sources[columns, np.repeat(np.arange(height), counts)] = cells
        picks = to_arrow(sources.ravel())
        grids = [_with_blank(values, fill).take(picks) for values in flat[place + 1 :]]
        index = [keys.take(to_arrow(counts.cumsum() - counts)) for keys in flat[:place]]
        wide = [grid.slice(at, height) for at in range(0, len(picks), height) for grid in grids]
        yield pa.Table.from_arrays([*index, *wide], names)


def _with_blank(values: pa.Array, fill: float | None) -> pa.Array:
    blank = pa.nulls(1, values.type) if fill is None else to_arrow(np.array([fill]))
    return pa.concat_arrays([values, blank.cast(values.type, safe=False)])
