"""Running the search kernel: the index that it reads, its stacks, and the itemsets it packs."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import empty
from orebody.engines.protocol import Engine, Partition, Position
from orebody.engines.tasks import Context, SharedState, Stopped, task
from orebody.patterns.items.answer import PACK_PATTERNS, Pack, SizeLimit
from orebody.patterns.items.array_tables import table_of, values_of
from orebody.patterns.itemsets.kernels import state as kernels
from orebody.patterns.itemsets.kernels.bitsets import PLANES
from orebody.patterns.itemsets.kernels.depth_first import search
from orebody.patterns.itemsets.kernels.expansion import MOST_OPTIONAL
from orebody.patterns.itemsets.kernels.pairs import MOST_PAIRS
from orebody.patterns.itemsets.kernels.ranking import END, Ints, Longs, Words
from orebody.patterns.itemsets.kernels.state import ENTRY, SearchIndex, Stacks
from orebody.patterns.itemsets.packed import counts_of
from orebody.patterns.itemsets.ranked_baskets import (
    RankedBaskets,
    as_bitsets,
    index_room,
    indexed,
    ranked_in,
    renumber,
)
from orebody.patterns.itemsets.request import Goal

DENSE = 0.12
"""Past this density, intersecting every pair of items costs less than gathering their rows."""
_SMALL_BYTES = 4 << 20
_TINY_BYTES = 1 << 20
_RECORD_INTS = 1 << 18
_STACKS = {
    kernels.NEEDS_INTS: "ints",
    kernels.NEEDS_WORDS: "words",
    kernels.NEEDS_ENTRIES: "entries",
}


def index_of(ranked: Ints, codes: Ints, counts: Longs, density: float) -> SearchIndex:
    """The index of one array of ranked baskets."""
    if density > DENSE:
        return _index(codes, counts, as_bitsets(ranked, len(codes)))
    return _index(codes, counts, None, indexed(ranked, len(codes)), [0], [len(ranked)])


@task("itemsets:bitsets_of_partition", stage="indexing baskets", kept=False)
def bitsets_of_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield table_of("words", as_bitsets(ranked_in(part.table), context.params["items"]).ravel())


@dataclass
class _IndexBlocks(SharedState):
    """Each partition's share of the index."""

    at: dict[Position, Ints]


@task("itemsets:index_partition", stage="indexing baskets", kept=False)
def index_partition(part: Partition, context: Context) -> Iterable[pa.Table]:
    """Writes straight into the index, which spares the driver a copy of all the baskets."""
    block = context.shared["blocks"].at[part.position]
    indexed(ranked_in(part.table), context.params["items"], block)
    return ()


def shared_index(engine: Engine, baskets: RankedBaskets) -> SearchIndex:
    """One index of all the baskets, on an engine that shares memory."""
    parts, codes, counts, items = *baskets[:3], len(baskets.codes)
    lengths = {part.position: len(part.table) for part in engine.collect(parts)}
    if 4 * sum(lengths.values()) < min(_SMALL_BYTES, max(baskets.most_bytes // 4, _TINY_BYTES)):
        rows = [ranked_in(part.table)[:-1] for part in engine.collect(parts)]
        ranked = np.concatenate([*rows, [END]], dtype=np.int32)
        if len(rows) > 1 and ranked.nbytes < baskets.most_bytes // 4:
            # Baskets repeat so often here that merging them across partitions pays as well.
            ranked = renumber(ranked, np.arange(items))
        return index_of(ranked, codes, counts, baskets.density)

    if baskets.density > DENSE:
        tables = engine.collect(engine.map(bitsets_of_partition({"items": items}), parts))
        bitsets = (values_of(table).reshape(items + 1, -1) for _, table in tables)
        return _index(codes, counts, _side_by_side(bitsets))
    bases = np.cumsum([0, *(index_room(length, items) for length in lengths.values())])
    ints = empty(bases[-1], np.int32)
    blocks = _IndexBlocks(dict(zip(lengths, np.split(ints, bases[1:-1]), strict=True)))
    indexing = index_partition(
        {"items": items}, {"blocks": blocks}, inline=baskets.most_bytes < _SMALL_BYTES
    )
    deque(engine.collect(engine.map(indexing, parts)), maxlen=0)
    return _index(codes, counts, None, ints, bases[:-1].tolist(), list(lengths.values()))


def _side_by_side(bitsets: Iterable[Words]) -> Words:
    """Several partitions' bitsets as one, plane after plane."""
    pieces: list[Words] = []
    for words in bitsets:
        pieces += np.split(words, np.flatnonzero(np.diff(words[0])) + 1, axis=1)
    return np.concatenate(sorted(pieces, key=lambda piece: piece[0, 0]), axis=1)


def _index(
    codes: Ints,
    counts: Longs,
    words: Words | None,
    ints: Ints | None = None,
    bases: Sequence[int] = (),
    lengths: Sequence[int] = (),
) -> SearchIndex:
    entries = np.empty(len(codes), ENTRY)
    entries["code"], entries["count"] = codes, counts
    entries["at"] = np.arange(1, len(codes) + 1) * (0 if words is None else words.shape[1])
    return SearchIndex(
        entries,
        np.empty(0, np.uint64) if words is None else words.ravel(),
        np.empty(0, np.int32) if ints is None else ints,
        np.array(bases, np.int64),
        np.array(lengths, np.int64),
    )


class ItemsetSearch:
    """A `PackSearch` for the itemsets whose last item, by rank, is in `ranks`."""

    sample_work = 500_000

    def __init__(
        self,
        index: SearchIndex,
        ranks: range,
        goal: Goal,
        prefix: Sequence[int],
        stop: NDArray[np.uint8],
    ) -> None:
        self._index, self._goal, self._ranks, self._stop = index, goal, ranks, stop
        self.work = 0
        """The records so far."""
        items = len(index.entries)
        longest = len(prefix) + items + 1
        # Stacks grow as needed. Small ones are quicker to get, which a tiny search notices.
        first_room = 4096 + len(index.ints) + 4 * len(index.words)
        self._work = work = Stacks(
            state=np.zeros(1, kernels.STATE),
            nodes=empty(items + 2, kernels.NODE),
            entries=empty(2 * items + 4096, kernels.ENTRY),
            ints=empty(min(1 << 18, first_room), np.int32),
            words=empty(min(1 << 17, first_room), np.uint64),
            path=np.empty(longest, np.int32),
            counts=np.zeros(items + 1, np.int64),
            local=np.full(items + 1, -1, np.int32),
            planes=np.empty(PLANES, np.int64),
            triangle=empty(min(MOST_PAIRS, items**2 // 2), np.int16),
            records=empty(_RECORD_INTS + longest, np.int32),
            sets_by_depth=np.zeros(items + 1, np.int64),
            record_counts=empty(_RECORD_INTS // 3, np.int64),
        )
        work.path[: len(prefix)] = prefix
        work.nodes[0] = 0
        node = work.nodes[0]
        node["entries"], node["length"] = items, len(prefix)
        node["next"], node["end"] = ranks.start, ranks.stop
        node["width"] = len(index.words) // (items + 1)
        self._state = state = work.state[0]
        state["kind"], state["min_count"] = goal.kind, goal.min_count
        state["min_size"], state["max_size"] = goal.min_size, goal.max_size
        state["pack_sets"], state["shares"] = PACK_PATTERNS, 1

    def keep_to(self, share: int, shares: int) -> None:
        """Find only one of several runs of a single rank's sets, which together are all of them."""
        self._state["share"], self._state["shares"] = share, shares

    def raise_threshold(self, min_count: int, pack_sets: int) -> None:
        self._state["min_count"] = max(min_count, self._goal.min_count)
        self._state["pack_sets"] = pack_sets

    def thin_out(self, chance: float, seed: int) -> None:
        self._state["skipping"] = round((1 - chance) * kernels.RANDOM_RANGE)
        self._state["random"] = np.random.default_rng(seed).integers(1, kernels.RANDOM_RANGE)

    def limit(self, most: int) -> SizeLimit:
        return self._goal.limit(most)

    def counts_of(self, packed: Pack) -> Longs:
        return counts_of(packed, self._goal)

    @property
    def by_depth(self) -> Longs:
        return self._work.sets_by_depth

    @property
    def done(self) -> float:
        return (int(self._work.nodes[0]["next"]) - self._ranks.start) / len(self._ranks)

    def __iter__(self) -> Iterator[Pack]:
        while True:
            status = search(self._index, self._work, self._stop)
            if self._stop[0]:  # The kernel then says that it is done, though it is not.
                raise Stopped
            if status in _STACKS:
                self._grow(_STACKS[status])
                continue
            if self._state["records"]:
                yield self._take_pack()
            if status == kernels.DONE:
                return

    def _grow(self, name: str) -> None:
        stack = getattr(self._work, name)
        larger = empty(len(stack) * 2, stack.dtype)
        # Only what lies below the present node is in use, and the rest may never be touched.
        node = self._work.nodes[self._state["depth"]]
        used = {"ints": node["free_int"], "words": node["free_word"]}.get(name, len(stack))
        larger[:used] = stack[:used]
        self._work = self._work._replace(**{name: larger})

    def _take_pack(self) -> Pack:
        state, work = self._state, self._work
        packed = Pack(
            work.records[: state["used"]],
            work.record_counts[: state["records"]],
            int(state["sets"]),
            int(state["items"]),
            int(state["longest"]),
            _subsets(int(state["most_perfect"]), int(state["most_perfect_base"]), self._goal),
        )
        self.work += len(packed.counts)
        for name in ("shared", "records", "used", "sets", "items", "longest"):
            state[name] = 0
        return packed


def _subsets(optional: int, required: int, goal: Goal) -> float:
    """How many sets of a wanted size one node stands for, or 1e300 if there are more."""
    if optional <= MOST_OPTIONAL:
        return 0
    total = 0
    for taken in range(
        max(0, goal.min_size - required), min(optional, goal.max_size - required) + 1
    ):
        if (total := total + math.comb(optional, taken)) > 1e300:
            return 1e300
    return float(total)
