"""Baskets rewritten in ranks, and the ways to cut them down. `kernels.ranking` has the format."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import empty, frozen, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.array_tables import table_of, total, values_of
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
_SAMPLE_INTS = 1 << 18
_MOST_SCANS = 32
"""The searches for one of several items may read this many times the baskets, all told."""
_MOST_REMOTE_SEARCHES = 8
_COLUMN = "stream"
"""BOINC's unit files store this name."""


def rank_rows(
    offsets: NDArray[Any], codes: Ints, ranks: Ints, items: int, weights: Ints = _UNWEIGHTED
) -> Ints:
    """Rank one partition. `ranks` gives each code one of `items` ranks, or -1 to drop it."""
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
    ranked = empty(int(offsets[-1] - offsets[0]) + len(offsets), np.int32)
    length = write_ranks(
        frozen(offsets, np.int32), frozen(codes, np.int32), weights, sorter, recent, ranked
    )
    # Only the used part is charged to the memory limit, so the rest must not linger.
    return ranked[:length] if length > 0.8 * len(ranked) else ranked[:length].copy()


def renumber(ranked: Ints, ranks: NDArray[Any]) -> Ints:
    """Replace each rank by its entry in `ranks`, and merge the rows that become equal."""
    starts = np.flatnonzero(ranked < 0)
    codes = np.maximum(ranked, -1) + 1
    items = int(ranks.max(initial=0)) + 1
    return rank_rows(starts, codes, np.append(-1, ranks), items, -ranked[starts[:-1]])


def ranked_in(table: pa.Table) -> Ints:
    """A partition's rows as one closed array. A shuffle leaves them in unclosed lists."""
    if table.num_columns == 1:
        return values_of(table)
    lists = [to_numpy(chunk.flatten()) for chunk in table.column(_COLUMN).chunks]
    return frozen(np.concatenate([*lists, [END]], dtype=np.int32))


def as_bitsets(ranked: Ints, items: int) -> Words:
    """The planes, and then a row of words for each item."""
    ranked, planes = np.array(ranked), np.empty(PLANES, np.int64)
    starts = np.flatnonzero(ranked < 0)[:-1].astype(np.int32)
    width, top = plan_planes(ranked, starts, planes)
    words = empty((items + 1) * max(width, 1), np.uint64)
    set_bits(ranked, starts, planes, top, max(width, 1), words)
    return words.reshape(items + 1, -1)


def index_room(length: int, items: int) -> int:
    """The most that `indexed` needs."""
    return 2 * length + items + SLACK


def indexed(ranked: Ints, items: int, out: Ints | None = None) -> Ints:
    """A copy of the rows, followed by the row lists of their first `items` ranks."""
    block = empty(index_room(len(ranked), items), np.int32) if out is None else out
    block[: len(ranked)] = ranked
    return block[: list_rows(block, len(ranked), items)]


class RankedBaskets(NamedTuple):
    """The baskets that hold every item of `prefix`, over the other items that are frequent there.

    Items are known by rank. A search may add the first `extensions` of them; the rest are guards.
    """

    parts: Partitions
    codes: Ints
    """Each rank's code among the frequent items."""
    counts: Longs
    extensions: int
    support: int
    prefix: tuple[int, ...] = ()

    @property
    def density(self) -> float:
        return int(self.counts.sum()) / max(1, self.support * len(self.counts))

    @property
    def most_bytes(self) -> int:
        """Their size if no two baskets were equal."""
        return 4 * (int(self.counts.sum()) + self.support)


@task("patterns.catalog:rank_partition", stage="ranking baskets", light=True)
def rank_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    offsets, codes, items, *_ = Coded.of(part.table)
    keys = context.shared["keys"]
    yield table_of(_COLUMN, rank_rows(offsets, codes, places_in(keys, items), len(keys)))


def rank_baskets(
    engine: Engine, parts: Partitions, frequent: FrequentItems, inline: bool = False
) -> RankedBaskets:
    """Rewrite encoded baskets as the ranks of their frequent items."""
    codes = frequent.ranked_codes()
    ranking = rank_partition(shared={"keys": frequent.keys.take(to_arrow(codes))}, inline=inline)
    ranked = engine.cache(engine.map(ranking, parts))
    return RankedBaskets(ranked, codes, frequent.counts[codes], len(codes), frequent.n_baskets)


class Survey(NamedTuple):
    counts: Longs
    volumes: Longs
    """Per item: the bytes of its rows, as its search needs them."""
    nbytes: int


@task("patterns.database:rerank_partition", stage="ranking baskets", light=True)
def rerank_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield table_of(_COLUMN, renumber(ranked_in(part.table), context.shared["ranks"]))


@task("itemsets:survey_partition", stage="measuring baskets", light=True)
def survey_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    ranked = ranked_in(part.table)
    counts, volumes = np.zeros((2, context.params["items"]), np.int64)
    routing.measure_items(ranked, context.params["whole"], counts, volumes)
    yield table_of("survey", np.concatenate([counts, 4 * volumes, [ranked.nbytes]]))


def grouped(groups: NDArray[Any], bounds: Longs, rows: Ints) -> pa.Table:
    """Unclosed runs of rows, each as one list, ready to be shuffled by `group`."""
    lists = pa.LargeListArray.from_arrays(to_arrow(bounds), to_arrow(rows))
    return pa.Table.from_arrays([to_arrow(groups.astype(np.int32)), lists], ["group", _COLUMN])


@task("patterns.database:project_partition", stage="projecting baskets", light=True)
def project_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    """For each chunk of items, the rows that hold one, up to the last that they hold.

    Rows stay `whole` when the items after it are needed as guards. Every chunk gets a list,
    if only an empty one, because its single items still have to be reported.
    """
    ranked, chunk_of = ranked_in(part.table), frozen(context.shared["chunk_of"], np.int32)
    whole, chunks = context.params["whole"], int(chunk_of.max()) + 1
    sizes = np.zeros(chunks, np.int64)
    routing.project(ranked, chunk_of, whole, sizes, np.empty(0, np.int32))
    # A row can go to many chunks, so they are written a few at a time.
    rounds = np.cumsum(sizes) * 4 // context.params["room"]
    for number in np.unique(rounds):
        now = np.flatnonzero(rounds == number)
        bounds = np.append(0, np.cumsum(sizes[now]))
        inside = (chunk_of >= now[0]) & (chunk_of <= now[-1])
        rows = np.empty(bounds[-1], np.int32)
        wanted = frozen(np.where(inside, chunk_of - now[0], -1), np.int32)
        routing.project(ranked, wanted, whole, bounds[:-1].copy(), rows)
        yield grouped(now, bounds, rows)


def survey(engine: Engine, parts: Partitions, items: int, whole: bool = False) -> Survey:
    surveying = survey_partition({"items": items, "whole": whole})
    sums = total(engine, surveying, parts, 2 * items + 1)
    return Survey(sums[:items], sums[items:-1], int(sums[-1]))


def project(engine: Engine, baskets: RankedBaskets, chunk_of: Ints, whole: bool) -> Partitions:
    """`chunk_of` gives each rank its chunk, in ascending order, or -1."""
    params = {"whole": whole, "room": engine.task_memory // 6}
    return engine.map(project_partition(params, {"chunk_of": chunk_of}), baskets.parts)


def rows_with(engine: Engine, baskets: RankedBaskets, ranks: list[int], whole: bool) -> Partitions:
    """The rows that hold any of `ranks`."""
    chunk_of = np.full(len(baskets.codes), -1, np.int32)
    chunk_of[ranks] = 0
    return engine.cache(project(engine, baskets, chunk_of, whole))


def narrow(
    engine: Engine, baskets: RankedBaskets, rank: int, extensions: int, goal: Goal
) -> RankedBaskets:
    """The baskets that hold `rank`, which joins the prefix. Ranks under `extensions` extend it."""
    ranks = np.arange(len(baskets.codes))
    rows = rows_with(engine, baskets, [rank], goal.guarded or extensions > rank)
    counts = survey(engine, rows, len(ranks)).counts
    wanted = (counts >= goal.min_count) & (ranks != rank) & (goal.guarded | (ranks < extensions))
    kept = ranks[wanted][np.lexsort((-counts[wanted], ranks[wanted] >= extensions))]
    new_ranks = np.full(len(ranks), -1, np.int32)
    new_ranks[kept] = np.arange(len(kept))
    return RankedBaskets(
        engine.cache(engine.map(rerank_partition(shared={"ranks": new_ranks}), rows)),
        baskets.codes[kept],
        counts[kept],
        int((kept < extensions).sum()),
        int(baskets.counts[rank]),
        (*baskets.prefix, int(baskets.codes[rank])),
    )


def common_head(engine: Engine, baskets: RankedBaskets) -> RankedBaskets | None:
    """The baskets with just their more frequent items, if that makes most of them equal.

    Near duplicates do, because what sets them apart is rare.
    """
    with closing(engine.collect(baskets.parts)) as collected:
        sample = ranked_in(next(collected).table)[:_SAMPLE_INTS]
    starts, ranks = np.flatnonzero(sample < 0), np.arange(len(baskets.codes), dtype=np.int32)

    def head(items: int) -> Ints:
        return np.where(ranks < items, ranks, np.int32(-1))

    def merges(items: int) -> bool:
        return bool(4 * (renumber(sample[: starts[-1] + 1], head(items)) < 0).sum() < len(starts))

    # Fewer items merge more baskets, so most input is ruled out by the first try.
    sizes = (baskets.extensions * quarters // 4 for quarters in (1, 2, 3))
    if not (items := max(takewhile(merges, filter(None, sizes)), default=0)):
        return None
    parts = engine.map(rerank_partition(shared={"ranks": head(items)}), baskets.parts)
    codes, counts = baskets.codes[:items], baskets.counts[:items]
    return RankedBaskets(engine.cache(parts), codes, counts, items, *baskets[4:])


def with_all(
    engine: Engine, baskets: RankedBaskets, codes: NDArray[np.int64], goal: Goal
) -> RankedBaskets | None:
    """The baskets that hold all these items, or None if they are too few."""
    for code in np.unique(codes):
        (ranks,) = np.nonzero(baskets.codes == code)
        if not len(ranks):
            return None
        baskets = narrow(engine, baskets, int(ranks[0]), len(baskets.codes), goal)
    return baskets


def rarest_choice(
    engine: Engine, baskets: RankedBaskets, choices: Sequence[NDArray[np.int64]]
) -> NDArray[np.intp] | None:
    """The ranks of the list of codes that the fewest baskets draw on, if they are few enough.

    Rules then have to count the subsets that lack those items, which costs more than mining them.
    """
    unmet = [codes for codes in choices if not np.isin(codes, baskets.prefix).any()]
    lists = [np.flatnonzero(np.isin(baskets.codes, codes)) for codes in unmet]
    ranks = min(lists, key=lambda some: int(baskets.counts[some].sum()), default=None)
    if ranks is None or not (engine.shares_memory or len(ranks) <= _MOST_REMOTE_SEARCHES):
        return None
    share = baskets.counts[ranks].sum() / max(1, baskets.support)
    return ranks if share <= 1 / 2 and share * len(ranks) <= _MOST_SCANS else None


def with_any(
    engine: Engine, baskets: RankedBaskets, ranks: NDArray[np.intp], goal: Goal
) -> Iterator[RankedBaskets]:
    """The baskets of each of these items in turn. A set with several is found under its last."""
    if not len(ranks):
        return
    order = np.append(np.setdiff1d(np.arange(len(baskets.codes)), ranks), ranks)
    reranking = rerank_partition(shared={"ranks": np.argsort(order).astype(np.int32)})
    rows = engine.map(reranking, rows_with(engine, baskets, ranks.tolist(), whole=True))
    chosen_last = baskets._replace(
        parts=engine.cache(rows), codes=baskets.codes[order], counts=baskets.counts[order]
    )
    for rank in range(len(order) - len(ranks), len(order)):
        yield narrow(engine, chosen_last, rank, rank, goal)
