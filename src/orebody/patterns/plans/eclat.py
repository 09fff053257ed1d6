"""Split by item. A unit owns a range of ranks, and finds the sets whose rarest item is in it.

It is given every basket that holds one of its items, with the items of other ranges left in, so
its counts are final and no set is lost between two units.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.engines.protocol import Engine, Partition, Partitions, Task
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, task
from orebody.patterns.answer import refusal
from orebody.patterns.best import Best
from orebody.patterns.database import Database, narrow, project, rows_with, survey
from orebody.patterns.goal import CLOSED, MAXIMAL, Goal
from orebody.patterns.kernels.rows import SLACK
from orebody.patterns.kernels.state import Root
from orebody.patterns.packing import name_of, table_of, values_of
from orebody.patterns.pieces import CodedSets, could_be_piece, pieces_of
from orebody.patterns.searching import (
    Search,
    estimate_sets,
    lay_out,
    make_root,
    root_of,
    suits_bitsets,
)
from orebody.patterns.streams import renumber, stream_of

_SHORT_JOB_BYTES = 32 << 20
_UNIT_COPIES = 5
"""A unit holds its rows, their index, one item's rows, and theirs."""
_LARGEST_STREAM = 3 << 30
"""Positions in a stream and its index are 32-bit."""
_LONG_SEARCH = 5_000_000
_ESTIMATE_MARGIN = 10
_SMALL_BYTES = 4 << 20
_TINY_BYTES = 1 << 20


class Options(NamedTuple):
    most_sets: int
    """A unit that finds more refuses, so that it ends even where the driver cannot watch it."""
    chunk_size: int | None = None
    top: int = 0
    """If not 0, a unit skips the sets that cannot beat the best `top` so far."""
    bar: NDArray[np.int64] | None = None
    """The count to beat among all units, for those that share the driver's memory."""


def _search(root: Root, ranks: range, context: Context) -> Iterator[pa.Table]:
    goal, top, most = (
        Goal(*context.params["goal"]),
        context.params["top"],
        context.params["most_sets"],
    )
    search = Search(root, ranks, goal, context.params["prefix"], context.stop)
    best, bar = Best(top, goal), context.shared.get("bar", [0])
    unsampled = context.shared.get("unsampled", [ranks])
    sets = records = 0
    if top:
        search.raise_threshold(max(goal.min_count, bar[0]), best.pace)
    for piece in search:
        yield piece.to_table()
        sets, records = sets + piece.sets, records + len(piece.counts)
        if top:
            search.raise_threshold(max(best.add(piece), bar[0]), best.pace)
        elif max(sets, piece.at_least) > most:
            raise refusal(max(sets, piece.at_least), goal)
        elif records + sets // 32 > _LONG_SEARCH and unsampled:
            # Counting up to the limit could take minutes; a sample shows a hopeless case now.
            with suppress(IndexError):  # Another unit was first.
                again = partial(
                    Search, root, unsampled.pop(), goal, context.params["prefix"], context.stop
                )
                if (estimate := estimate_sets(again)) > _ESTIMATE_MARGIN * most:
                    raise refusal(sets, goal, estimate)
        context.report((search.rank - ranks.start) / len(ranks))


@task("laying out baskets")
def lay_out_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    block, size = lay_out(stream_of(part.table), context.params["items"], context.params["as_bits"])
    yield table_of(str(size), block)


@task("searching")
def search_shared(part: Partition, context: Context) -> Iterator[pa.Table]:
    cuts, unit = context.params["cuts"], part.position[0]
    return _search(context.shared["root"], range(cuts[unit], cuts[unit + 1]), context)


def _pieces_could_be_true(call: Task, part: Partition, tables: list[pa.Table]) -> bool:
    start, end = call.params["ranges"][part.position[0]]
    most, goal = int(call.shared["counts"][start:end].max()), Goal(*call.params["goal"])
    codes = np.append(call.shared["codes"], call.params["prefix"])
    return all(could_be_piece(table, goal, codes, most) for table in tables)


@task("searching", portable=True, plausible=_pieces_could_be_true)
def search_chunk(part: Partition, context: Context) -> Iterator[pa.Table]:
    start, end = context.params["ranges"][part.position[0]]
    items = None if Goal(*context.params["goal"]).guarded else end
    codes, counts = context.shared["codes"][:items], context.shared["counts"][:items]
    root = root_of(stream_of(part.table), codes, counts, context.params["density"])
    return _search(root, range(start, end), context)


def fits_in_memory(engine: Engine, database: Database) -> bool:
    """Whether all threads can share one root, with room beside it for the answer."""
    room = min(engine.memory * 3 // 8, _LARGEST_STREAM)
    if not engine.in_process or database.most_bytes <= room:
        return engine.in_process
    sizes = accumulate(4 * len(part.table) for part in engine.collect(database.streams))
    return all(size <= room for size in sizes)


def in_memory(
    engine: Engine, database: Database, goal: Goal, options: Options
) -> Iterator[Partitions]:
    """The answer's pieces, from units that read one root in place of their own copies."""
    yield from _prefix_alone(engine, database, goal)
    if not database.extensions:
        return
    # In the sparse case an item's work grows with its rows and their length; in the dense case
    # there are few items, and the constant term gives each a unit of its own.
    counts = database.counts[: database.extensions]
    work = counts * np.sqrt(np.cumsum(counts) / counts[0])
    work += work.mean()
    # More units balance better, but each costs time in Python that a short job notices.
    units = engine.slots * (3 if database.most_bytes < _SHORT_JOB_BYTES else 6)
    cuts = _cuts(work, work.sum() / units)
    shared: dict[str, Any] = {"root": _shared_root(engine, database)}
    shared["unsampled"] = [range(database.extensions)]
    if options.bar is not None:
        shared["bar"] = options.bar
    searching = search_shared({**_params(database, goal, options), "cuts": cuts}, shared)
    yield engine.map(searching, engine.load(Units([pa.table({})] * (len(cuts) - 1))))


def _shared_root(engine: Engine, database: Database) -> Root:
    items, streams = len(database.codes), database.streams
    sizes = [4 * len(part.table) for part in engine.collect(streams)]
    if sum(sizes) < min(_SMALL_BYTES, max(database.most_bytes // 4, _TINY_BYTES)):
        rows = [stream_of(part.table)[:-1] for part in engine.collect(streams)]
        stream = np.concatenate([*rows, [-1]], dtype=np.int32)
        if len(rows) > 1 and stream.nbytes < database.most_bytes // 4:
            # Baskets repeat so often here that merging them across partitions pays as well.
            stream = renumber(stream, np.arange(items))
        return root_of(stream, database.codes, database.counts, database.density)
    as_bits = suits_bitsets(database.density)
    laid_out = engine.map(lay_out_partition({"items": items, "as_bits": as_bits}), streams)
    blocks = ((values_of(table), int(name_of(table))) for _, table in engine.collect(laid_out))
    room = 0 if as_bits else sum(sizes) // 2 + len(sizes) * (items + SLACK)
    return make_root(blocks, room, database.codes, database.counts)


def by_shuffle(
    engine: Engine, database: Database, goal: Goal, options: Options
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
        yield engine.map(
            search_chunk(params, {"codes": database.codes, "counts": database.counts}), rows
        )
    if len(database.prefix) < goal.max_size:
        yield from _split_again(engine, database, too_large, goal, options)


def _split_again(
    engine: Engine, database: Database, ranks: list[int], goal: Goal, options: Options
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


def _params(database: Database, goal: Goal, options: Options) -> dict[str, Any]:
    limits = {"top": options.top, "most_sets": options.most_sets}
    return {"goal": list(goal), "prefix": list(database.prefix), **limits}


def _cuts(work: NDArray[Any], most: float) -> list[int]:
    """Bounds of ranges that each hold at most `most` work, or else a single item."""
    totals, cuts = np.append(0, np.cumsum(work)), [0]
    while cuts[-1] < len(work):
        fitting = int(totals.searchsorted(totals[cuts[-1]] + most, "right")) - 1
        cuts.append(max(fitting, cuts[-1] + 1))
    return cuts


def _prefix_alone(engine: Engine, database: Database, goal: Goal) -> Iterator[Partitions]:
    """The one set that no unit owns."""
    ruled_out = {CLOSED: database.support in database.counts, MAXIMAL: len(database.counts) > 0}
    size = len(database.prefix)
    if goal.min_size <= size <= goal.max_size and not ruled_out.get(goal.kind):
        alone = CodedSets(
            np.array([0, size]), np.array(database.prefix), np.array([database.support])
        )
        yield engine.load(Units([piece.to_table() for piece in pieces_of(alone)]))
