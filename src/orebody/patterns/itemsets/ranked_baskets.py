"""Baskets rewritten in ranks, and the ways to cut them down. `kernels.ranking` has the format."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.array_tables import bundle, empty, table_of, unbundle, values_of
from orebody.patterns.items.counts import FrequentItems
from orebody.patterns.items.lookup import places_in
from orebody.patterns.itemsets.kernels import routing
from orebody.patterns.itemsets.kernels.bitsets import PLANES, plan_planes, set_bits
from orebody.patterns.itemsets.kernels.ranking import (
    END,
    ONE,
    Ints,
    Longs,
    Recent,
    Sorter,
    Words,
    write_ranks,
)
from orebody.patterns.itemsets.kernels.rows import SLACK, list_rows
from orebody.patterns.itemsets.request import Goal

_UNWEIGHTED = np.empty(0, np.int32)
_MOST_RECENT_BITS = 17


def make_stream(
    offsets: NDArray[Any], codes: Ints, ranks: Ints, items: int, weights: Ints = _UNWEIGHTED
) -> Ints:
    """The baskets' stream, where `ranks` gives each code one of `items` ranks, or -1."""
    head_bits = np.zeros(len(ranks), np.uint64)
    in_head = np.flatnonzero(ranks.astype(np.uint32) < 64)
    head_bits[in_head] = ONE << ranks[in_head].astype(np.uint64)
    sorter = Sorter(
        head_bits=head_bits,
        ranks=np.array(ranks if items > 64 else (), np.int32),
        bitmap=np.zeros(items // 64 + 1, np.uint64),
        summary=np.zeros(items // 4096 + 1, np.uint64),
        tail=np.empty(items + 1, np.int32),
    )
    slots = 1 << min(len(offsets).bit_length(), _MOST_RECENT_BITS)
    recent = Recent(empty(slots, np.uint64), np.full(slots, -1, np.int32))
    stream = empty(int(offsets[-1] - offsets[0]) + len(offsets), np.int32)
    length = write_ranks(
        frozen(offsets, np.int32), frozen(codes, np.int32), weights, sorter, recent, stream
    )
    # Only the used part is charged to the memory limit, so the rest must not linger.
    return stream[:length] if length > 0.8 * len(stream) else stream[:length].copy()


def renumber(stream: Ints, ranks: NDArray[Any]) -> Ints:
    """The stream with each rank replaced by its entry in `ranks`, and equal rows merged anew."""
    starts = np.flatnonzero(stream < 0)
    codes = np.maximum(stream, -1) + 1
    items = int(ranks.max(initial=0)) + 1
    return make_stream(starts, codes, np.append(-1, ranks), items, -stream[starts[:-1]])


def stream_of(table: pa.Table) -> Ints:
    """The one closed stream in a partition. After a shuffle it is in pieces, and unclosed."""
    if table.num_columns == 1:
        return values_of(table)
    pieces = [to_numpy(chunk.flatten()) for chunk in table.column("stream").chunks]
    return frozen(np.concatenate([*pieces, [END]], dtype=np.int32))


def as_bitsets(stream: Ints, items: int) -> Words:
    """The planes, and then a row of words for each item."""
    stream, planes = np.array(stream), np.empty(PLANES, np.int64)
    starts = np.flatnonzero(stream < 0)[:-1].astype(np.int32)
    width, top = plan_planes(stream, starts, planes)
    words = empty((items + 1) * max(width, 1), np.uint64)
    set_bits(stream, starts, planes, top, max(width, 1), words)
    return words.reshape(items + 1, -1)


def index_room(length: int, items: int) -> int:
    """The most that `indexed` needs."""
    return 2 * length + items + SLACK


def indexed(stream: Ints, items: int, out: Ints | None = None) -> Ints:
    """A copy of the stream, followed by the row lists of its first `items` ranks."""
    block = empty(index_room(len(stream), items), np.int32) if out is None else out
    block[: len(stream)] = stream
    return block[: list_rows(block, len(stream), items)]


_SAMPLE_INTS = 1 << 18


class RankedBaskets(NamedTuple):
    """The baskets that hold every item of `prefix`, over the other items that are frequent there.

    Items are known by rank. A search may add the first `extensions` of them; the rest are guards.
    """

    streams: Partitions
    codes: Ints
    """Each rank's code in the frequent."""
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
    routing.measure_items(stream, context.params["whole"], counts, volumes)
    yield bundle("survey", counts, 4 * volumes, np.array([stream.nbytes]))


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
        more_counts, more_volumes, size = unbundle(table, np.int64, np.int64, np.int64)
        counts += more_counts
        volumes += more_volumes
        nbytes += int(size[0])
    return Survey(counts, volumes, nbytes)


def project(engine: Engine, database: RankedBaskets, chunk_of: Ints, whole: bool) -> Partitions:
    """`chunk_of` gives each rank its chunk, in ascending order, or -1."""
    params = {"whole": whole, "room": engine.task_memory // 6}
    return engine.map(project_partition(params, {"chunk_of": chunk_of}), database.streams)


def rows_with(engine: Engine, database: RankedBaskets, ranks: list[int], whole: bool) -> Partitions:
    """The rows that hold any of `ranks`."""
    chunk_of = np.full(len(database.codes), -1, np.int32)
    chunk_of[ranks] = 0
    return engine.cache(project(engine, database, chunk_of, whole))


def narrow(
    engine: Engine, database: RankedBaskets, rank: int, extensions: int, goal: Goal
) -> RankedBaskets:
    """The database with `rank` moved to its prefix, where only ranks under `extensions` extend."""
    ranks = np.arange(len(database.codes))
    rows = rows_with(engine, database, [rank], goal.guarded or extensions > rank)
    counts = survey(engine, rows, len(ranks)).counts
    wanted = (counts >= goal.min_count) & (ranks != rank) & (goal.guarded | (ranks < extensions))
    kept = ranks[wanted][np.lexsort((-counts[wanted], ranks[wanted] >= extensions))]
    new_ranks = np.full(len(ranks), -1, np.int32)
    new_ranks[kept] = np.arange(len(kept))
    return RankedBaskets(
        engine.cache(engine.map(rerank_partition(shared={"ranks": new_ranks}), rows)),
        database.codes[kept],
        counts[kept],
        int((kept < extensions).sum()),
        int(database.counts[rank]),
        (*database.prefix, int(database.codes[rank])),
    )


def common_head(engine: Engine, database: RankedBaskets) -> RankedBaskets | None:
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
            return RankedBaskets(engine.cache(streams), codes, counts, items, *database[4:])
    return None


_MOST_SCANS = 32
"""The searches for one of several items may read this many times the baskets, all told."""
_MOST_REMOTE_SEARCHES = 8


def with_all(
    engine: Engine, database: RankedBaskets, codes: NDArray[np.int64], goal: Goal
) -> RankedBaskets | None:
    """The database of the sets that hold all these items, unless too few baskets do."""
    for code in np.unique(codes):
        (ranks,) = np.nonzero(database.codes == code)
        if not len(ranks):
            return None
        database = narrow(engine, database, int(ranks[0]), len(database.codes), goal)
    return database


def rarest_choice(
    engine: Engine, database: RankedBaskets, choices: Sequence[NDArray[np.int64]]
) -> NDArray[np.intp] | None:
    """The ranks of the list of codes that the fewest baskets draw on, if they are few enough.

    Rules then have to count the subsets that lack those items, which costs more than mining them.
    """
    unmet = [codes for codes in choices if not np.isin(codes, database.prefix).any()]
    lists = [np.flatnonzero(np.isin(database.codes, codes)) for codes in unmet]
    ranks = min(lists, key=lambda some: int(database.counts[some].sum()), default=None)
    if ranks is None or not ((engine.driver is engine) or len(ranks) <= _MOST_REMOTE_SEARCHES):
        return None
    share = database.counts[ranks].sum() / max(1, database.support)
    return ranks if share <= 1 / 2 and share * len(ranks) <= _MOST_SCANS else None


def with_any(
    engine: Engine, database: RankedBaskets, ranks: NDArray[np.intp], goal: Goal
) -> Iterator[RankedBaskets]:
    """Databases that share out the sets with any of these items: each set falls to its last one."""
    if not len(ranks):
        return
    order = np.append(np.setdiff1d(np.arange(len(database.codes)), ranks), ranks)
    reranking = rerank_partition(shared={"ranks": np.argsort(order).astype(np.int32)})
    rows = engine.map(reranking, rows_with(engine, database, ranks.tolist(), whole=True))
    chosen_last = database._replace(
        streams=engine.cache(rows), codes=database.codes[order], counts=database.counts[order]
    )
    for rank in range(len(order) - len(ranks), len(order)):
        yield narrow(engine, chosen_last, rank, rank, goal)


@task("patterns.catalog:rank_partition", stage="ranking baskets")
def rank_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    offsets, codes, items, *_ = Coded.of(part.table)
    keys = context.shared["keys"]
    yield table_of("stream", make_stream(offsets, codes, places_in(keys, items), len(keys)))


def rank_baskets(engine: Engine, baskets: Partitions, frequent: FrequentItems) -> RankedBaskets:
    """Rank the frequent's items from the most frequent, and rewrite the baskets in ranks."""
    codes = frequent.ranked_codes()
    keys = frequent.keys.take(to_arrow(codes))
    ranking = rank_partition(shared={"keys": keys}, inline=frequent.inline)
    streams = engine.cache(engine.map(ranking, baskets))
    counts = frequent.counts[codes]
    return RankedBaskets(
        streams, codes, counts, len(codes), frequent.n_baskets, inline=frequent.inline
    )
