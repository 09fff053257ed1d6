"""Sequences rewritten in the codes of their frequent items, and the ways to cut them down.

`kernels.steps` has the format. A partition is rows of two list columns, `steps` and `reach`, whose
lists make sense end to end.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import empty, frozen, one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.array_tables import table_of, total
from orebody.patterns.items.lookup import places_in
from orebody.patterns.sequences.collection import times_of
from orebody.patterns.sequences.kernels import scanning
from orebody.patterns.sequences.kernels import steps as kernels
from orebody.patterns.sequences.kernels.scanning import CELLS, HEADER, SIZE_BITS
from orebody.patterns.sequences.kernels.steps import Flags, Ints, Longs, StepArray, TimedLists
from orebody.patterns.sequences.times import Clock, TimeLimits, ticks_of

_REACHES = 3


class RankedSequences(NamedTuple):
    """The sequences that hold `prefix`, if not others too."""

    parts: Partitions
    n_items: int
    most_steps: int
    timed: bool
    prefix: tuple[int, ...] = ()

    @property
    def step_bytes(self) -> int:
        return 4 * (1 + _REACHES * self.timed)


def timed_lists(coded: Coded) -> tuple[TimedLists, Clock]:
    ticks, clock = ticks_of(times_of(coded))
    ticks = ticks if clock.rounding else ticks.view(np.uint64)
    return TimedLists(frozen(coded.offsets), frozen(coded.codes, np.int32), ticks), clock


def limits_on(lists: TimedLists, clock: Clock, limits: Sequence[Any]) -> NDArray[Any] | None:
    """`TimeLimits` for kernels, if there are any. Empty lists have no clock to check them with."""
    if not any(limits):
        return None
    return TimeLimits(*limits if len(lists.codes) else ()).for_kernel(clock)


def as_steps(
    lists: TimedLists, recoded: Ints, order: Longs, limits: NDArray[Any] | None, first_only: bool
) -> tuple[StepArray, NDArray[Any]]:
    """The sequences in `order`, and each step's time."""
    room = len(lists.codes) + len(order)
    steps, ticks = empty(room, np.int32), empty(room, lists.times.dtype)
    seen = np.full(int(recoded.max(initial=0)) + 1, -1, np.int32)
    recoded = frozen(recoded, np.int32)
    size = kernels.write_steps(lists, frozen(order), recoded, first_only, seen, steps, ticks)
    # Only the used part is charged to the memory limit, so the rest must not linger.
    steps = frozen(steps[:size] if size > 0.8 * room else steps[:size].copy())
    reach = empty(0 if limits is None else _REACHES * size, np.int32)
    if limits is not None:
        kernels.write_reach(steps, ticks, limits, reach)
    return StepArray(steps, frozen(reach)), ticks


def _table(data: StepArray, group: int = 0) -> pa.Table:
    lists = [
        pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(array)])), to_arrow(array))
        for array in data
    ]
    columns = [*lists, to_arrow(np.array([group], np.int32))]
    return pa.Table.from_arrays(columns, [*StepArray._fields, "group"])


def steps_in(table: pa.Table) -> StepArray:
    return StepArray(*(to_numpy(one_chunk(table[name]).flatten()) for name in StepArray._fields))


def occurrences(data: StepArray, n_items: int, pattern: Sequence[int] = ()) -> Ints:
    """A pattern's occurrences, as `kernels.scanning` lists them."""
    found = np.empty(scanning.list_starts(data.steps, np.empty(0, np.int32)), np.int32)
    scanning.list_starts(data.steps, found)
    for step in pattern:
        cells = np.full(2 * n_items, -1, np.int64)
        cells[step] = 0
        extended = np.empty(CELLS * np.count_nonzero(data.steps | 1 == step | 1), np.int32)
        scanning.deliver(data, found, False, cells, extended)
        found = extended[: cells[step]]
    return found


def headers_of(found: Ints) -> Ints:
    """The sequences of these occurrences."""
    headers = found[HEADER::CELLS]
    return headers[np.diff(headers, prepend=-1) > 0]


def extensions(data: StepArray, n_items: int, found: Ints) -> tuple[Longs, Longs]:
    """For each step: the sequences in which it extends these occurrences, and how many times."""
    votes = np.zeros(4 * n_items, np.int64)
    touched = np.empty(2 * n_items + 1, np.int32)
    scanning.count_extensions(data, found, len(found), votes, touched)
    return np.divmod(votes[1::2], 1 << SIZE_BITS)


def volumes_of(data: StepArray, n_items: int) -> Longs:
    """For each item, the steps in the sequences that hold it."""
    volumes = np.zeros(n_items, np.int64)
    kernels.measure_items(data.steps, np.full(n_items, -1, np.int32), volumes)
    return volumes


def _holding(data: StepArray, headers: Ints, wanted: Flags) -> Ints:
    holds = np.empty(len(headers), np.bool_)
    kernels.mark_holders(data.steps, headers, frozen(wanted), holds)
    return headers[holds]


def _only(data: StepArray, headers: Ints) -> StepArray:
    size = int(data.steps[headers].sum(dtype=np.int64)) // -2
    copies = []
    for source, width in zip(data, (1, _REACHES * bool(len(data.reach))), strict=True):
        copies.append(empty(width * size, np.int32))
        kernels.copy_sequences(data.steps, headers, source, width, copies[-1])
    return StepArray(*map(frozen, copies))


@task("sequences:rank_partition", stage="ranking sequences", light=True)
def rank_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Short sequences go first. They settle closure soonest, and like lengths branch alike."""
    coded, keys, params = Coded.of(part.table), context.shared["keys"], context.params
    lengths = np.minimum(np.diff(coded.offsets), 2**16 - 1).astype(np.uint16)
    order, (lists, clock) = np.argsort(lengths, kind="stable"), timed_lists(coded)
    limits = limits_on(lists, clock, params["limits"])
    data = as_steps(lists, places_in(keys, coded.items), order, limits, params["first_only"])[0]
    for code in params["required"]:
        headers = headers_of(occurrences(data, len(keys)))
        data = _only(data, _holding(data, headers, np.arange(len(keys)) == code))
    yield _table(data)


@task("sequences:count_steps", stage="measuring sequences", kept=False, light=True)
def count_steps(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield table_of("steps", np.array([len(steps_in(part.table).steps)]))


def measured(engine: Engine, parts: Partitions, inline: bool = False) -> int:
    return int(total(engine, count_steps(inline=inline), parts, 1)[0])


@task("sequences:keep_prefix", stage="projecting sequences", light=True)
def keep_prefix(part: Partition, context: Context) -> Iterator[pa.Table]:
    data, params = steps_in(part.table), context.params
    yield _table(_only(data, headers_of(occurrences(data, params["items"], params["prefix"]))))


def narrowed(engine: Engine, sequences: RankedSequences, step: int) -> RankedSequences:
    """Just the sequences that hold the prefix with one more step."""
    prefix = (*sequences.prefix, step)
    keeping = keep_prefix({"items": sequences.n_items, "prefix": list(prefix)})
    parts = engine.cache(engine.map(keeping, sequences.parts))
    return sequences._replace(parts=parts, most_steps=measured(engine, parts), prefix=prefix)


@task("sequences:survey_partition", stage="measuring sequences", light=True)
def survey_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    data, items = steps_in(part.table), context.params["items"]
    counts = extensions(data, items, occurrences(data, items, context.params["prefix"]))[0]
    yield table_of("survey", np.concatenate([counts, volumes_of(data, items)]))


def survey(engine: Engine, sequences: RankedSequences) -> tuple[Longs, Longs]:
    """For each step: the prefix's count with it, and the steps in the sequences with its item."""
    items = sequences.n_items
    surveying = survey_partition({"items": items, "prefix": list(sequences.prefix)})
    sums = total(engine, surveying, sequences.parts, 3 * items)
    return sums[: 2 * items], np.repeat(sums[2 * items :], 2)


@task("sequences:project_partition", stage="projecting sequences", kept=False, light=True)
def project_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    """For each group of steps, the sequences that have the item of one of them."""
    data, items = steps_in(part.table), context.params["items"]
    headers = headers_of(occurrences(data, items))
    for group, steps in enumerate(context.params["groups"]):
        wanted = np.zeros(items, np.bool_)
        wanted[np.array(steps) >> 1] = True
        yield _table(_only(data, _holding(data, headers, wanted)), group)


def projected(engine: Engine, sequences: RankedSequences, groups: list[list[int]]) -> Partitions:
    projecting = project_partition({"items": sequences.n_items, "groups": groups})
    return engine.map(projecting, sequences.parts)
