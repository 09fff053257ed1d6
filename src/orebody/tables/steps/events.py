"""Order lines become sequences: for each key, its events in order of time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.files.types.arrow import type_name
from orebody.tables.expressions.values import Value, mismatch
from orebody.tables.partitioned import counts_table, total
from orebody.tables.relation import Column, Relation
from orebody.tables.run import QueryRun, TypeMismatchError
from orebody.tables.sql_types import Tables
from orebody.tables.steps.nesting import Nest, as_name
from orebody.tables.steps.origins import HeldRows

_TIMES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)


class NestEvents(Nest):
    """Its two selectors are the item and the time."""

    def _as_listed(self, nested: Sequence[Column]) -> list[Column]:
        item, time = nested
        if pa.types.is_nested(item.type):
            raise TypeMismatchError(f"{item.name} holds {item.type}, not single items.")
        if not (pa.types.is_null(time.type) or any(test(time.type) for test in _TIMES)):
            raise mismatch(
                f"The time must be a number, a date or a timestamp, not {type_name(time.type)}.",
                [Value.of(time)],
                "If it is a date, give its format, as in --type COLUMN=date:%d/%m/%Y.",
            )
        return [as_name(item), time]

    def _in_order(
        self, run: QueryRun, rows: Relation, nested: Sequence[Column]
    ) -> tuple[Relation, str]:
        return rows, nested[1].id

    def _hold(self, run: QueryRun, rows: Relation) -> HeldRows:
        held = super()._hold(run, rows)
        *keys, items, times = held.columns
        columns = [*keys, run.new_column("events", pa.list_(items.type))]
        held = replace(held, columns=[*columns, run.new_column("times", times.type)])
        if run.only_looking:
            return held
        timeless, missing = total(run.engine, count_incomplete(), held.parts) or (0, 0)
        for count, text in ((timeless, "with no time"), (missing, "with no item")):
            if count:
                run.warnings[f"Left out {counted(count, 'row')} {text}."] = None
        return replace(held, parts=run.engine.map(gather_events(), held.parts))


def as_events(offsets: NDArray[Any], items: pa.Array, times: pa.Array) -> dict[str, pa.Array]:
    """Lists of items in order of time, as lists of `events` and of their `times`."""
    opens = np.zeros(len(items) + 1, np.bool_)
    opens[1:-1] = to_numpy(pc.not_equal(times[1:], times[:-1])) if len(items) > 1 else False
    opens[offsets] = True
    starts = np.flatnonzero(opens).astype(np.int32)
    outer = to_arrow(starts.searchsorted(offsets).astype(np.int32))
    return {
        "events": pa.ListArray.from_arrays(
            outer, pa.ListArray.from_arrays(to_arrow(starts), items)
        ),
        "times": pa.ListArray.from_arrays(outer, times.take(to_arrow(starts[:-1]))),
    }


def _entries(table: pa.Table) -> tuple[pa.Array, pa.Array, NDArray[np.bool_]]:
    """The items, their times, and which have a time."""
    items, times = (one_chunk(column).flatten() for column in table.columns[-2:])
    timed = to_numpy(times.is_valid())
    if pa.types.is_floating(times.type):
        timed = timed & np.isfinite(to_numpy(times))
    return items, times, timed


@task("tables:count_incomplete", stage="making sequences")
def count_incomplete(part: Partition, context: Context) -> Tables:
    items, _, timed = _entries(part.table)
    yield counts_table([(~timed).sum(), (timed & to_numpy(items.is_null())).sum()])


@task("tables:gather_events", stage="making sequences")
def gather_events(part: Partition, context: Context) -> Tables:
    """A key whose rows all lack a time is no sequence. One that lacks items is an empty one."""
    table, (items, times, timed) = part.table, _entries(part.table)
    offsets = np.append(0, np.cumsum(to_numpy(one_chunk(table.columns[-1]).value_lengths())))
    kept, real = timed & to_numpy(items.is_valid()), None
    if not kept.all():
        real = np.diff(np.append(0, np.cumsum(timed))[offsets]) > 0
        offsets = np.append(0, np.cumsum(kept))[offsets]
        items, times = items.filter(to_arrow(kept)), times.filter(to_arrow(kept))
    lists = as_events(offsets, items, times)
    names = [*table.column_names[:-2], *lists]
    table = pa.Table.from_arrays([*table.columns[:-2], *lists.values()], names)
    yield table if real is None else table.filter(to_arrow(real))
