"""Putting itemsets in order of frequency."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_arrow
from orebody.patterns.itemsets.packing import values_of
from orebody.patterns.itemsets.pieces import CodedSets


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
