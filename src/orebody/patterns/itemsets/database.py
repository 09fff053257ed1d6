"""Baskets as ranked streams on an engine, and the ways to cut them down."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.patterns.itemsets.goal import Goal
from orebody.patterns.itemsets.kernels import routing
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs
from orebody.patterns.itemsets.packing import frozen, pack, table_of, unpack
from orebody.patterns.itemsets.streams import renumber, stream_of

_SAMPLE_INTS = 1 << 18


class Database(NamedTuple):
    """The baskets that hold every item of `prefix`, over the other items that are frequent there.

    Items are known by rank. A search may add the first `extensions` of them; the rest are guards.
    """

    streams: Partitions
    codes: Ints
    """Each rank's code in the catalog."""
    counts: Longs
    extensions: int
    support: int
    prefix: tuple[int, ...] = ()
    inline: bool = False
    """Whether a pass over the streams takes only milliseconds."""

    @property
    def density(self) -> float:
        return int(self.counts.sum()) / max(1, self.support * len(self.counts))

    @property
    def most_bytes(self) -> int:
        """The size of the streams if no two baskets were equal."""
        return 4 * (int(self.counts.sum()) + self.support)


class Survey(NamedTuple):
    counts: Longs
    volumes: Longs
    """Per item: the bytes of its rows, as its search needs them."""
    nbytes: int


@task("patterns.database:rerank_partition", stage="ranking baskets")
def rerank_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield table_of("stream", renumber(stream_of(part.table), context.shared["ranks"]))


@task("itemsets:survey_partition", stage="measuring baskets")
def survey_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    stream = stream_of(part.table)
    counts, volumes = np.zeros((2, context.params["items"]), np.int64)
    routing.tally(stream, context.params["whole"], counts, volumes)
    yield pack("survey", counts, 4 * volumes, np.array([stream.nbytes]))


def grouped(groups: NDArray[Any], bounds: Longs, streams: Ints) -> pa.Table:
    """Unclosed streams, one a row, ready to be shuffled by `group`."""
    lists = pa.LargeListArray.from_arrays(to_arrow(bounds), to_arrow(streams))
    return pa.Table.from_arrays([to_arrow(groups.astype(np.int32)), lists], ["group", "stream"])


@task("patterns.database:project_partition", stage="projecting baskets")
def project_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    """For each chunk of items, the rows that hold one, up to the last that they hold.

    Rows stay `whole` when the items after it are needed as guards. Every chunk gets a stream,
    if only an empty one, because its single items still have to be reported.
    """
    stream, chunk_of = stream_of(part.table), frozen(context.shared["chunk_of"], np.int32)
    whole, chunks = context.params["whole"], int(chunk_of.max()) + 1
    sizes = np.zeros(chunks, np.int64)
    routing.project(stream, chunk_of, whole, sizes, np.empty(0, np.int32))
    # A row can go to many chunks, so they are written a few at a time.
    rounds = np.cumsum(sizes) * 4 // context.params["room"]
    for number in np.unique(rounds):
        now = np.flatnonzero(rounds == number)
        bounds = np.append(0, np.cumsum(sizes[now]))
        inside = (chunk_of >= now[0]) & (chunk_of <= now[-1])
        streams = np.empty(bounds[-1], np.int32)
        wanted = frozen(np.where(inside, chunk_of - now[0], -1), np.int32)
        routing.project(stream, wanted, whole, bounds[:-1].copy(), streams)
        yield grouped(now, bounds, streams)


def survey(engine: Engine, streams: Partitions, items: int, whole: bool = False) -> Survey:
    counts, volumes = np.zeros((2, items), np.int64)
    nbytes = 0
    surveying = survey_partition({"items": items, "whole": whole})
    for _, table in engine.collect(engine.map(surveying, streams)):
        more_counts, more_volumes, size = unpack(table, np.int64, np.int64, np.int64)
        counts += more_counts
        volumes += more_volumes
        nbytes += int(size[0])
    return Survey(counts, volumes, nbytes)


def project(engine: Engine, database: Database, chunk_of: Ints, whole: bool) -> Partitions:
    """`chunk_of` gives each rank its chunk, in ascending order, or -1."""
    params = {"whole": whole, "room": engine.task_memory // 6}
    return engine.map(project_partition(params, {"chunk_of": chunk_of}), database.streams)


def rows_with(engine: Engine, database: Database, ranks: list[int], whole: bool) -> Partitions:
    """The rows that hold any of `ranks`."""
    chunk_of = np.full(len(database.codes), -1, np.int32)
    chunk_of[ranks] = 0
    return engine.cache(project(engine, database, chunk_of, whole))


def narrow(engine: Engine, database: Database, rank: int, extensions: int, goal: Goal) -> Database:
    """The database with `rank` moved to its prefix, where only ranks under `extensions` extend."""
    ranks = np.arange(len(database.codes))
    rows = rows_with(engine, database, [rank], goal.guarded or extensions > rank)
    counts = survey(engine, rows, len(ranks)).counts
    wanted = (counts >= goal.min_count) & (ranks != rank) & (goal.guarded | (ranks < extensions))
    kept = ranks[wanted][np.lexsort((-counts[wanted], ranks[wanted] >= extensions))]
    new_ranks = np.full(len(ranks), -1, np.int32)
    new_ranks[kept] = np.arange(len(kept))
    return Database(
        engine.cache(engine.map(rerank_partition(shared={"ranks": new_ranks}), rows)),
        database.codes[kept],
        counts[kept],
        int((kept < extensions).sum()),
        int(database.counts[rank]),
        (*database.prefix, int(database.codes[rank])),
    )


def common_head(engine: Engine, database: Database) -> Database | None:
    """The database of just the more frequent items, if most baskets become equal in it.

    Near duplicates do, because what sets them apart is rare.
    """
    with closing(engine.collect(database.streams)) as parts:
        sample = stream_of(next(parts).table)[:_SAMPLE_INTS]
    starts, ranks = np.flatnonzero(sample < 0), np.arange(len(database.codes), dtype=np.int32)
    for items in (database.extensions * quarters // 4 for quarters in (3, 2, 1)):
        head = np.where(ranks < items, ranks, -1)
        if items and 4 * (renumber(sample[: starts[-1] + 1], head) < 0).sum() < len(starts):
            streams = engine.map(rerank_partition(shared={"ranks": head}), database.streams)
            codes, counts = database.codes[:items], database.counts[:items]
            return Database(engine.cache(streams), codes, counts, items, *database[4:])
    return None
