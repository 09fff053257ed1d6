"""Lists of candidate itemsets: making them, and counting them in every partition.

A candidate is its ranks in descending order, so that candidates with one rarest item sort
together and share that item's rows.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import frozen, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions, Task
from orebody.engines.tasks import Context, task
from orebody.patterns.items.array_tables import bundle, is_bundle, total, unbundle
from orebody.patterns.items.lookup import places_in
from orebody.patterns.itemsets.kernels.counting import count_sets
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs
from orebody.patterns.itemsets.ranked_baskets import RankedBaskets, indexed, ranked_in

Level = NDArray[np.int32]
"""Sets of one size, a row each, sorted."""


class SetList(NamedTuple):
    offsets: Longs
    ranks: Ints

    @staticmethod
    def of_level(level: Level) -> "SetList":
        return SetList(np.arange(len(level) + 1) * level.shape[1], level.ravel())

    @staticmethod
    def of_keys(keys: pa.Array) -> "SetList":
        offsets = np.frombuffer(keys.buffers()[1], np.int64, len(keys) + 1) // 4
        ranks = np.frombuffer(keys.buffers()[2] or b"", ">i4", offsets[-1])
        return SetList(offsets, ranks.astype(np.int32))

    def keys(self) -> pa.Array:
        """A byte string for each set, which Arrow can hash, and which sorts as the set does."""
        parts = [self.offsets.astype(np.int64) * 4, self.ranks.astype(">i4")]
        buffers = [None, *(pa.py_buffer(part.view(np.uint8)) for part in parts)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.offsets) - 1, buffers)

    def level(self, size: int, among: NDArray[np.bool_]) -> tuple[Level, NDArray[np.intp]]:
        """The chosen sets of one size, and their places in this list."""
        rows = np.flatnonzero(among & (np.diff(self.offsets) == size))
        return self.ranks[self.offsets[rows, None] + np.arange(size)], rows


def subset_rows(level: Level, smaller: Level, dropped: int) -> NDArray[np.int32]:
    """Where each set, less its item number `dropped`, stands in `smaller`, or -1."""
    subsets = SetList.of_level(np.delete(level, dropped, axis=1))
    return places_in(SetList.of_level(smaller).keys(), subsets.keys())


def generate_candidates(level: Level, batch: int) -> Iterator[Level]:
    """Apriori's join and prune: the sets one item larger whose subsets are all in `level`.

    They come sorted, in batches made from about `batch` joined pairs.
    """
    rows = np.arange(len(level))
    new_prefix = np.append(True, (level[1:, :-1] != level[:-1, :-1]).any(axis=1))
    first_sibling = np.maximum.accumulate(rows * new_prefix)
    earlier = rows - first_sibling
    cuts = np.flatnonzero(np.diff(np.cumsum(earlier) // batch)) + 1
    for start, end in pairwise([0, *cuts, len(level)]):
        joins = earlier[start:end]
        left = np.repeat(rows[start:end], joins)
        right = (
            first_sibling[left] + np.arange(len(left)) - np.repeat(joins.cumsum() - joins, joins)
        )
        joined = np.column_stack([level[left], level[right, -1]])
        for dropped in range(level.shape[1] - 1):
            joined = joined[subset_rows(joined, level, dropped) >= 0]
        yield joined


def _counts_could_be_true(call: Task, part: Partition, tables: list[pa.Table]) -> bool:
    if len(tables) != 1 or not is_bundle(tables[0], "counts", np.int64):
        return False
    counts, ranked = unbundle(tables[0], np.int64)[0], ranked_in(part.table)
    baskets = -int(ranked[ranked < 0].sum()) - 1
    expected = len(call.shared["offsets"]) - 1
    return len(counts) == expected and bool(((counts >= 0) & (counts <= baskets)).all())


@task(
    "patterns.candidates:count_candidates",
    stage="counting candidates",
    portable=True,
    plausible=_counts_could_be_true,
)
def count_candidates(part: Partition, context: Context) -> Iterator[pa.Table]:
    ranked, items = ranked_in(part.table), context.params["items"]
    offsets, ranks = frozen(context.shared["offsets"]), frozen(context.shared["ranks"])
    counts = np.zeros(len(offsets) - 1, np.int64)
    count_sets(indexed(ranked, items), len(ranked), items, offsets, ranks, counts, context.stop)
    yield bundle("counts", counts)


def count_everywhere(
    engine: Engine, parts: Partitions, items: int, sets: SetList, inline: bool = False
) -> Longs:
    """One pass. `sets` is sorted, and each has two items or more."""
    if not (length := len(sets.offsets) - 1):
        return np.zeros(0, np.int64)
    counting = count_candidates({"items": items}, sets._asdict(), inline=inline)
    return total(engine, counting, parts, 1 + length)[1:]  # A bundle starts with its length.


def count_codes(
    engine: Engine,
    baskets: RankedBaskets,
    offsets: NDArray[Any],
    codes: NDArray[Any],
    inline: bool = False,
) -> NDArray[np.int64]:
    """The counts of sets of distinct codes, in any order, in baskets that were not cut down."""
    items, sizes = len(baskets.codes), np.diff(offsets)
    ranks = np.argsort(baskets.codes)[codes[offsets[0] : offsets[-1]]]
    # One sort of these keys puts every set's ranks in descending order.
    ends = np.repeat(np.arange(1, len(sizes) + 1) * items - 1, sizes)
    sets = SetList(offsets - offsets[0], (ends - np.sort(ends - ranks)).astype(np.int32))

    counts = np.full(len(sizes), baskets.support, np.int64)
    counts[sizes == 1] = baskets.counts[sets.ranks[sets.offsets[:-1][sizes == 1]]]
    larger = np.flatnonzero(sizes > 1)
    if len(larger):
        coded = sets.keys().take(to_arrow(larger)).dictionary_encode()
        order = pc.array_sort_indices(coded.dictionary)
        distinct = np.empty(len(order), np.int64)
        candidates = SetList.of_keys(coded.dictionary.take(order))
        distinct[to_numpy(order)] = count_everywhere(
            engine, baskets.parts, items, candidates, inline
        )
        counts[larger] = distinct[to_numpy(coded.indices)]
    return counts
