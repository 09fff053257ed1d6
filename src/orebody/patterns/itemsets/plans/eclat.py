"""Split by item. A unit owns a range of ranks, and finds the sets whose rarest item is in it.

It is given every basket that holds one of its items, with the items of other ranges left in, so
its counts are final and no set is lost between two units.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.engines.protocol import Engine, Partition, Partitions, Task
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, task
from orebody.patterns.itemsets.answer import refusal
from orebody.patterns.itemsets.kernels.state import CLOSED, MAXIMAL, SearchIndex
from orebody.patterns.itemsets.packed import CodedSets, PackedItemsets, could_be_packed, pack
from orebody.patterns.itemsets.ranked_baskets import (
    RankedBaskets,
    common_head,
    narrow,
    project,
    rows_with,
    stream_of,
    survey,
)
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import ItemsetSearch, index_of, shared_index
from orebody.patterns.itemsets.top_k import Best

_SHORT_JOB_BYTES = 32 << 20
_UNIT_COPIES = 5
"""A unit holds its rows, their index, one item's rows, and theirs."""
_LARGEST_STREAM = 3 << 30
"""Positions in a stream and its index are 32-bit."""
_LONG_SEARCH = 5_000_000
_ESTIMATE_MARGIN = 10


class SearchOptions(NamedTuple):
    most_sets: int
    """A unit that finds more refuses, so that it ends even where the driver cannot watch it."""
    chunk_size: int | None = None
    best: Best | None = None
    """If given, a unit skips the sets that cannot beat the best so far."""


def _search(root: SearchIndex, ranks: range, context: Context) -> Iterator[pa.Table]:
    goal, top = Goal(*context.params["goal"]), context.params["top"]
    search = ItemsetSearch(root, ranks, goal, context.params["prefix"], context.stop)
    if top:
        best = context.shared.get("best") or Best(top, goal)
        pieces = best.rivals(search)
    else:
        pieces = _within_limit(search, goal, context.shared.get("unsampled", [ranks]), context)
    for piece in pieces:
        if "best" not in context.shared:
            yield piece.to_table()
        context.report((search.rank - ranks.start) / len(ranks))


def _within_limit(
    search: ItemsetSearch, goal: Goal, unsampled: list[range], context: Context
) -> Iterator[PackedItemsets]:
    most, sets, records = context.params["most_sets"], 0, 0
    for piece in search:
        yield piece
        sets, records = sets + piece.sets, records + len(piece.counts)
        if max(sets, piece.at_least) > most:
            raise refusal(max(sets, piece.at_least), goal)
        if records + sets // 32 > _LONG_SEARCH and unsampled:
            # Counting up to the limit could take minutes; a sample shows a hopeless case now.
            with suppress(IndexError):  # Another unit was first.
                if (estimate := search.estimate_sets(unsampled.pop())) > _ESTIMATE_MARGIN * most:
                    raise refusal(sets, goal, estimate)


@task("itemsets:search_shared", stage="searching")
def search_shared(part: Partition, context: Context) -> Iterator[pa.Table]:
    cuts, unit = context.params["cuts"], part.position[0]
    return _search(context.shared["root"], range(cuts[unit], cuts[unit + 1]), context)


def _pieces_could_be_true(call: Task, part: Partition, tables: list[pa.Table]) -> bool:
    start, end = call.params["ranges"][part.position[0]]
    most, goal = int(call.shared["counts"][start:end].max()), Goal(*call.params["goal"])
    codes = np.append(call.shared["codes"], call.params["prefix"])
    return all(could_be_packed(table, goal, codes, most) for table in tables)


@task(
    "patterns.plans.eclat:search_chunk",
    stage="searching",
    portable=True,
    plausible=_pieces_could_be_true,
    lasting=True,
)
def search_chunk(part: Partition, context: Context) -> Iterator[pa.Table]:
    start, end = context.params["ranges"][part.position[0]]
    items = None if Goal(*context.params["goal"]).guarded else end
    codes, counts = context.shared["codes"][:items], context.shared["counts"][:items]
    root = index_of(stream_of(part.table), codes, counts, context.params["density"])
    return _search(root, range(start, end), context)


def fits_in_memory(engine: Engine, database: RankedBaskets) -> bool:
    """Whether all threads can share one root, with room beside it for the answer."""
    room = min(engine.memory * 3 // 8, _LARGEST_STREAM)
    if engine.driver is not engine or database.most_bytes <= room:
        return engine.driver is engine
    sizes = accumulate(4 * len(part.table) for part in engine.collect(database.streams))
    return all(size <= room for size in sizes)


def in_memory(
    engine: Engine, database: RankedBaskets, goal: Goal, options: SearchOptions
) -> Iterator[Partitions]:
    """The answer's pieces, from units that read one root in place of their own copies."""
    short = database.most_bytes < _SHORT_JOB_BYTES
    # A set's search reads no item rarer than its own, unless it needs them as guards.
    head = None if short or goal.guarded else common_head(engine, database)
    yield from (
        in_memory(engine, head, goal, options) if head else _prefix_alone(engine, database, goal)
    )
    if not database.extensions:
        return
    # More units balance better, but each costs time in Python that a short job notices.
    units = engine.slots * (3 if short else 6)
    cuts = _shrinking_cuts(database, head.extensions if head else 0, units)
    shared = {"root": shared_index(engine, database), "unsampled": [range(database.extensions)]}
    params = {**_params(database, goal, options), "cuts": cuts}
    searching = search_shared(params, shared | _shared_best(engine, options))
    yield engine.map(searching, engine.load(Units([pa.table({})] * (len(cuts) - 1))))


def _shrinking_cuts(database: RankedBaskets, first: int, units: int) -> list[int]:
    """Bounds of ranges of ranks with less and less work, so that the threads end together."""
    # In the sparse case an item's work grows with its rows and their length; in the dense case
    # there are few items, and the constant term gives each a unit of its own.
    counts = database.counts[: database.extensions]
    work = counts * np.sqrt(np.cumsum(counts) / counts[0])
    from_end = np.cumsum((work + work.mean())[first:][::-1])
    sizes = from_end.searchsorted(from_end[-1] * (np.arange(1, units + 1) / units) ** 2) + 1
    return sorted({len(counts), *(len(counts) - sizes).tolist()})


def by_shuffle(
    engine: Engine, database: RankedBaskets, goal: Goal, options: SearchOptions
) -> Iterator[Partitions]:
    """The answer's pieces. An item whose rows are too many for a unit is split again."""
    yield from _prefix_alone(engine, database, goal)
    if not database.extensions:
        return
    surveyed = survey(engine, database.streams, len(database.codes), goal.guarded)
    volumes, room = (
        surveyed.volumes[: database.extensions],
        min(engine.task_memory // _UNIT_COPIES, _LARGEST_STREAM),
    )
    chunks = engine.partitions or max(8, 2 * engine.slots)
    if surveyed.nbytes <= room:
        room = int(volumes.sum())  # No chunk can get more than every row once.
    if options.chunk_size:
        by_work = list(range(0, len(volumes), options.chunk_size))
    else:
        by_work = _cuts(volumes + 1, (volumes + 1).sum() / chunks)
    too_large = np.flatnonzero(volumes > room).tolist()
    cuts = {*by_work, *_cuts(volumes, room), *too_large, *(rank + 1 for rank in too_large)}
    ranges = [span for span in pairwise(sorted(cuts)) if volumes[span[0]] <= room]

    if ranges:
        chunk_of = np.full(len(database.codes), -1, np.int32)
        for chunk, (start, end) in enumerate(ranges):
            chunk_of[start:end] = chunk
        rows = engine.shuffle(
            project(engine, database, chunk_of, goal.guarded), "group", len(ranges)
        )
        params = {**_params(database, goal, options), "ranges": ranges, "density": database.density}
        shared = {"codes": database.codes, "counts": database.counts}
        yield engine.map(search_chunk(params, shared | _shared_best(engine, options)), rows)
    if len(database.prefix) < goal.max_size:
        yield from _split_again(engine, database, too_large, goal, options)


def _split_again(
    engine: Engine, database: RankedBaskets, ranks: list[int], goal: Goal, options: SearchOptions
) -> Iterator[Partitions]:
    """Mine each rank's rows as a database of their own. They are picked out for a batch of ranks
    first, so that the whole database is read once a batch and not once a rank."""
    size = math.isqrt(len(ranks)) + 1
    for start in range(0, len(ranks), size):
        batch = ranks[start : start + size]
        rows = database._replace(streams=rows_with(engine, database, batch, goal.guarded))
        for rank in batch:
            own = narrow(engine, rows, rank, rank, goal)
            plan = in_memory if fits_in_memory(engine, own) else by_shuffle
            yield from plan(engine, own, goal, options)


def _params(database: RankedBaskets, goal: Goal, options: SearchOptions) -> dict[str, Any]:
    limits = {"top": options.best.top if options.best else 0, "most_sets": options.most_sets}
    return {"goal": list(goal), "prefix": list(database.prefix), **limits}


def _shared_best(engine: Engine, options: SearchOptions) -> dict[str, Any]:
    """Units in this process add to the driver's own `Best`, and so raise each other's bar."""
    return {"best": options.best} if options.best and (engine.driver is engine) else {}


def _cuts(work: NDArray[Any], most: float) -> list[int]:
    """Bounds of ranges that each hold at most `most` work, or else a single item."""
    totals, cuts = np.append(0, np.cumsum(work)), [0]
    while cuts[-1] < len(work):
        fitting = int(totals.searchsorted(totals[cuts[-1]] + most, "right")) - 1
        cuts.append(max(fitting, cuts[-1] + 1))
    return cuts


def _prefix_alone(engine: Engine, database: RankedBaskets, goal: Goal) -> Iterator[Partitions]:
    """The one set that no unit owns."""
    ruled_out = {CLOSED: database.support in database.counts, MAXIMAL: len(database.counts) > 0}
    size = len(database.prefix)
    if goal.min_size <= size <= goal.max_size and not ruled_out.get(goal.kind):
        alone = CodedSets(
            np.array([0, size]), np.array(database.prefix), np.array([database.support])
        )
        yield engine.load(Units([piece.to_table() for piece in pack(alone)]))
