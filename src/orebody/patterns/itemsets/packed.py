"""The search's answer in its compact form, and its expansion into rows.

A piece is a run of records (see `kernels.search`) that stands for a bounded number of itemsets.
Its size is known before any is written out, which is what lets a huge answer be refused in time.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, to_arrow
from orebody._support.simd import LANES
from orebody.patterns.items.array_tables import bundle, empty, is_bundle, unbundle, values_of
from orebody.patterns.itemsets.kernels.expansion import (
    ExpandedColumns,
    Ladder,
    audit,
    expand_records,
    list_paths,
)
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs
from orebody.patterns.itemsets.request import Goal

PACK_SETS = 1 << 18
_TALLEST_LADDER = 512
_PACKED = (np.int32, np.int64, np.float64)


class CodedSets(NamedTuple):
    """Itemsets as codes, ascending within each set. Offsets start at 0."""

    offsets: Longs
    codes: Ints
    counts: Longs


class PackedItemsets(NamedTuple):
    records: Ints
    counts: Longs
    sets: int
    items: int
    """In all its sets together."""
    longest: int
    """The longest path among its records."""
    at_least: float = 0
    """A lower bound on the whole answer, seen on the way."""

    def to_table(self) -> pa.Table:
        sizes = np.array(self[2:], np.float64)
        return bundle("piece", self.records, self.counts, sizes)

    @staticmethod
    def from_table(table: pa.Table) -> "PackedItemsets":
        records, counts, sizes = unbundle(table, *_PACKED)
        sets, items, longest, at_least = sizes.tolist()
        return PackedItemsets(records, counts, int(sets), int(items), int(longest), at_least)


def join(pieces: Sequence[PackedItemsets]) -> PackedItemsets:
    """No piece shares anything with the one before it, so their records can be put end to end."""
    if len(pieces) == 1:
        return pieces[0]
    records, counts, sets, items, longest, _ = zip(*pieces, strict=True)
    return PackedItemsets(
        np.concatenate(records), np.concatenate(counts), sum(sets), sum(items), max(longest)
    )


def could_be_packed(table: pa.Table, goal: Goal, codes: NDArray[Any], most_count: int) -> bool:
    """Whether a stranger's table is a sound piece, of these codes and with possible counts."""
    if not is_bundle(table, "piece", *_PACKED):
        return False
    records, counts, sizes = unbundle(table, *_PACKED)
    known = np.isin(np.arange(int(codes.max()) + 1), codes)
    return (
        len(sizes) == 4
        and 0 <= sizes[3] < np.inf
        and audit(records, known, goal.min_size, goal.max_size).tolist()
        == [len(counts), *sizes[:3]]
        and sizes[2] < 2**31
        and bool(((counts >= goal.min_count) & (counts <= most_count)).all())
    )


def pack(sets: CodedSets) -> Iterator[PackedItemsets]:
    """Sets that are already spelled out, in any order within each, as pieces."""
    for start in range(0, len(sets.counts), PACK_SETS):
        offsets = sets.offsets[start : start + PACK_SETS + 1]
        sizes, codes = np.diff(offsets), sets.codes[offsets[0] : offsets[-1]]
        headers = np.column_stack([np.zeros_like(sizes), sizes]).ravel()
        records = np.insert(
            codes.astype(np.int32), np.repeat(offsets[:-1] - offsets[0], 2), headers
        )
        counts = sets.counts[start : start + PACK_SETS].astype(np.int64)
        yield PackedItemsets(records, counts, len(sizes), len(codes), int(sizes.max()))


def expand(
    piece: PackedItemsets, labels: NDArray[Any], goal: Goal, n_baskets: int
) -> ExpandedColumns:
    """A piece's rows, with each code replaced by its label, and ascending within a row."""
    out = ExpandedColumns(
        offsets=empty(piece.sets + 1, np.int32),
        items=empty(piece.items + LANES, labels.dtype),
        counts=empty(piece.sets, np.int64),
        supports=empty(piece.sets, np.float64),
    )
    records, counts = frozen(piece.records), frozen(piece.counts)
    if piece.longest <= _TALLEST_LADDER or piece.sets > len(counts) or (records < 0).any():
        limits = (goal.min_size, goal.max_size, max(1, n_baskets))
        expand_records(
            records, counts, frozen(labels), limits, _ladder(piece.longest, labels.dtype), out
        )
        return out._replace(items=out.items[: piece.items])
    codes = np.empty(piece.items, np.int32)
    list_paths(records, np.empty(piece.longest, np.int32), out.offsets, codes)
    rows = np.repeat(np.arange(piece.sets), np.diff(out.offsets))
    items = labels[codes]
    return ExpandedColumns(
        out.offsets, items[np.lexsort((items, rows))], counts, counts / max(1, n_baskets)
    )


def _ladder(longest: int, dtype: np.dtype[Any]) -> Ladder:
    rungs = np.full((longest + 1, (longest // LANES + 2) * LANES), np.iinfo(dtype).max, dtype)
    rungs[:, :LANES] = np.iinfo(dtype).min
    required = np.zeros(longest + 1, np.int64)
    return Ladder(rungs.ravel(), rungs.shape[1], required, np.empty(longest + 1, dtype))


def most_frequent_first(runs: Sequence[CodedSets]) -> CodedSets:
    """The sets by falling count, then by size, and then by their items."""
    sizes = np.concatenate([np.diff(run.offsets) for run in runs])
    codes = np.concatenate([run.codes for run in runs])
    counts = np.concatenate([run.counts for run in runs])
    starts = np.cumsum(sizes) - sizes
    narrow = codes.astype(np.min_scalar_type(codes.max()))  # NumPy sorts these in linear time.
    by_size = []
    for size in np.flatnonzero(np.bincount(sizes)):
        rows = np.flatnonzero(sizes == size)
        by_size.append(rows[np.lexsort(narrow[starts[rows] + np.arange(size)[::-1, None]])])
    order, rarity = np.concatenate(by_size), counts.max() - counts
    order = order[np.argsort(rarity[order].astype(np.min_scalar_type(rarity.max())), kind="stable")]
    offsets = np.append(0, np.cumsum(sizes[order]))
    places = np.repeat(starts[order] - offsets[:-1], sizes[order]) + np.arange(len(codes))
    return CodedSets(offsets, codes[places], counts[order])


def most_frequent(table: pa.Table, rows: int) -> pa.Table:
    counts = values_of(table, "count")
    least = np.partition(counts, -rows)[-rows] if len(counts) > rows else 0
    leaders = np.flatnonzero(counts >= least)
    return table.take(to_arrow(leaders[np.argsort(-counts[leaders], kind="stable")[:rows]]))
