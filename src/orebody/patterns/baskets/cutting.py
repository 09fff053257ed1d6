"""Cutting baskets that are in memory into partitions of even weight."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import size_of, to_numpy
from orebody.engines.sources import TableSplit, Units

SMALL_BYTES = 4 << 20
"""A pass over less input than this takes milliseconds."""

_SHARE_ENTRIES = 50_000
"""Input is worth sharing among threads in parts of this many entries."""
_SHARES = 4


def row_cuts(ends: NDArray[Any], partition_bytes: int, partitions: int | None) -> list[int]:
    """Cut rows into runs of even weight, given the running total of their entries from row 0."""
    rows, entries = len(ends) - 1, int(ends[-1] - ends[0])
    least = partitions or min(_SHARES, entries // _SHARE_ENTRIES // 2 * 2)
    count = max(1, min(rows, max(least, -(-4 * (entries + rows) // partition_bytes))))
    if count == rows or not entries:
        return [rows * index // count for index in range(count + 1)]
    targets = [int(ends[0]) + entries * index // count for index in range(1, count)]
    return sorted({0, *np.searchsorted(ends, np.array(targets, ends.dtype)).tolist(), rows})


class ListTables(NamedTuple):
    """Tables in memory, cut by the number of items in their list column."""

    table: pa.Table
    column: str

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[TableSplit]:
        chunks = self.table.column(self.column).chunks
        lengths = [to_numpy(lists.value_lengths()) * to_numpy(lists.is_valid()) for lists in chunks]
        ends = np.cumsum(np.concatenate([[0], *lengths]))
        # Items weigh more here than the 4-byte codes that they become.
        heavier = max(1, self.nbytes // max(1, 4 * (int(ends[-1]) + len(ends))))
        cuts = row_cuts(ends, max(1, partition_bytes // heavier), partitions)
        return [TableSplit(self.table.slice(start, stop - start)) for start, stop in pairwise(cuts)]

    @property
    def nbytes(self) -> int:
        return size_of(self.table)

    def fingerprint(self) -> str:
        return Units([self.table]).fingerprint()
