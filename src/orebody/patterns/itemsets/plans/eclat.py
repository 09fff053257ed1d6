"""Split by item. A unit owns a range of ranks, and finds the sets whose rarest item is in it.

It is given every basket that holds one of its items, with the items of other ranges left in, so
its counts are final and no set is lost between two units.
"""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from orebody.engines.protocol import Engine, Partitions
from orebody.engines.sources import Units
from orebody.patterns.items.units import SearchBounds, cuts_within
from orebody.patterns.itemsets.kernels.state import CLOSED, MAXIMAL
from orebody.patterns.itemsets.packed import CodedSets, pack
from orebody.patterns.itemsets.plans.balance import balanced_units
from orebody.patterns.itemsets.plans.eclat_units import search_chunk, space_of
from orebody.patterns.itemsets.ranked_baskets import (
    RankedBaskets,
    common_head,
    narrow,
    project,
    rows_with,
    survey,
)
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import shared_index

_TINY_JOB_BYTES, _SHORT_JOB_BYTES = 1 << 20, 32 << 20
_UNIT_COPIES = 5
"""A unit holds its rows, their index, one item's rows, and theirs."""
_LARGEST_ARRAY = 3 << 30
"""Positions in an array of ranked baskets and in its index are 32-bit."""


class SearchOptions(NamedTuple):
    bounds: SearchBounds
    """For units that share the driver's memory."""
    most_sets: int
    """The limit of other units. It identifies their work, so it must not follow the free disk."""
    chunk_size: int | None = None


def fits_in_memory(engine: Engine, baskets: RankedBaskets) -> bool:
    """Whether all threads can share one index, with room beside it for the answer."""
    room = min(engine.memory * 3 // 8, _LARGEST_ARRAY)
    if not engine.shares_memory or baskets.most_bytes <= room:
        return engine.shares_memory
    sizes = accumulate(4 * len(part.table) for part in engine.collect(baskets.parts))
    return all(size <= room for size in sizes)


def in_memory(
    engine: Engine, baskets: RankedBaskets, goal: Goal, options: SearchOptions
) -> Iterator[Partitions]:
    """The answer's packs, from units that all read one index."""
    short = baskets.most_bytes < _SHORT_JOB_BYTES
    # A set's search reads no item rarer than its own, unless it needs them as guards.
    head = None if short or goal.guarded else common_head(engine, baskets)
    yield from (
        in_memory(engine, head, goal, options) if head else _prefix_alone(engine, baskets, goal)
    )
    if not baskets.extensions:
        return
    wanted, first = _units_wanted(engine, baskets), head.extensions if head else 0
    # A rank's shares fit together only if all of them search at one threshold.
    units = balanced_units(baskets, goal, first, wanted, divisible=not options.bounds.top)
    space = space_of(shared_index(engine, baskets), range(baskets.extensions), goal, baskets.prefix)
    space.made_from, params = baskets.parts, _params(baskets, goal, options)
    # The codes tell apart baskets that are ranked alike but stand for other items.
    yield space.on_threads(engine, units, options.bounds, params, {"codes": baskets.codes})


def _units_wanted(engine: Engine, baskets: RankedBaskets) -> int:
    """More units balance better, but each costs time in Python that a short job notices."""
    if baskets.most_bytes >= _SHORT_JOB_BYTES:
        return 6 * engine.slots
    return 3 * engine.slots - (2 if baskets.most_bytes < _TINY_JOB_BYTES else 0)


def by_shuffle(
    engine: Engine, baskets: RankedBaskets, goal: Goal, options: SearchOptions
) -> Iterator[Partitions]:
    """The answer's packs. An item whose rows are too many for a unit is split again."""
    yield from _prefix_alone(engine, baskets, goal)
    if not baskets.extensions:
        return
    surveyed = survey(engine, baskets.parts, len(baskets.codes), goal.guarded)
    volumes = surveyed.volumes[: baskets.extensions]
    room = min(engine.task_memory // _UNIT_COPIES, _LARGEST_ARRAY)
    chunks = engine.partitions or max(8, 2 * engine.slots)
    if surveyed.nbytes <= room:
        room = int(volumes.sum())  # No chunk can get more than every row once.
    if options.chunk_size:
        by_work = list(range(0, len(volumes), options.chunk_size))
    else:
        by_work = cuts_within(volumes + 1, (volumes + 1).sum() / chunks)
    too_large = np.flatnonzero(volumes > room).tolist()
    cuts = {*by_work, *cuts_within(volumes, room), *too_large, *(rank + 1 for rank in too_large)}
    ranges = [span for span in pairwise(sorted(cuts)) if volumes[span[0]] <= room]

    if ranges:
        chunk_of = np.full(len(baskets.codes), -1, np.int32)
        for chunk, (start, end) in enumerate(ranges):
            chunk_of[start:end] = chunk
        rows = engine.shuffle(
            project(engine, baskets, chunk_of, goal.guarded), "group", len(ranges)
        )
        params = _params(baskets, goal, options)
        params |= {"most_sets": options.most_sets, "ranges": ranges, "density": baskets.density}
        shared: dict[str, Any] = {"codes": baskets.codes, "counts": baskets.counts}
        if engine.shares_memory:
            shared["bounds"] = options.bounds
        yield engine.map(search_chunk(params, shared), rows)
    if len(baskets.prefix) < goal.max_size:
        yield from _split_again(engine, baskets, too_large, goal, options)


def _split_again(
    engine: Engine, baskets: RankedBaskets, ranks: list[int], goal: Goal, options: SearchOptions
) -> Iterator[Partitions]:
    """Mine each rank's baskets by themselves. They are picked out for a batch of ranks first, so
    that all the baskets are read once a batch and not once a rank."""
    size = math.isqrt(len(ranks)) + 1
    for start in range(0, len(ranks), size):
        batch = ranks[start : start + size]
        rows = baskets._replace(parts=rows_with(engine, baskets, batch, goal.guarded))
        for rank in batch:
            own = narrow(engine, rows, rank, rank, goal)
            plan = in_memory if fits_in_memory(engine, own) else by_shuffle
            yield from plan(engine, own, goal, options)


def _params(baskets: RankedBaskets, goal: Goal, options: SearchOptions) -> dict[str, Any]:
    top = options.bounds.top
    return {"goal": list(goal), "prefix": list(baskets.prefix), "top": top.k if top else 0}


def _prefix_alone(engine: Engine, baskets: RankedBaskets, goal: Goal) -> Iterator[Partitions]:
    """The one set that no unit owns."""
    ruled_out = {CLOSED: baskets.support in baskets.counts, MAXIMAL: len(baskets.counts) > 0}
    size = len(baskets.prefix)
    if goal.min_size <= size <= goal.max_size and not ruled_out.get(goal.kind):
        alone = CodedSets(
            np.array([0, size]), np.array(baskets.prefix), np.array([baskets.support])
        )
        yield engine.load(Units([packed.to_table() for packed in pack(alone)]))
