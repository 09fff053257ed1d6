"""Counting subgroups one by one, by intersecting the bitsets of their conditions' rows."""

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, lowest_bit, popcount, stopped

Words = NDArray[np.uint64]
Integers = NDArray[np.int64]


@inline
def _share_prefix(bitsets: Words, wanted: NDArray[np.int32], row: int, prefixes: Words) -> None:
    """Make `prefixes[n]` the rows that meet the first n conditions, reusing the last subgroup's."""
    same = row > 0
    for position in range(wanted.shape[1] - 1):
        same = same and wanted[row, position] == wanted[row - 1, position]
        if not same:
            bits, shorter = bitsets[wanted[row, position]], prefixes[position]
            longer = prefixes[position + 1]
            for word in range(len(bits)):
                longer[word] = shorter[word] & bits[word]


@lean_kernel
def count_hits(
    bitsets: Words,
    wanted: NDArray[np.int32],
    hits: Words,
    prefixes: Words,
    sums: Integers,
    stop: NDArray[np.uint8],
) -> None:
    """Add to `sums` each subgroup's rows, and those of them that are among `hits`.

    `prefixes` has a bitset for each condition of a subgroup. The first is full, the rest scratch.
    """
    prefix = prefixes[-1]
    for row in range(len(wanted)):
        if stopped(stop):
            return
        _share_prefix(bitsets, wanted, row, prefixes)
        bits, both = bitsets[wanted[row, -1]], 0
        for word in range(len(bits)):
            rows = prefix[word] & bits[word]
            both += popcount(rows) + (popcount(rows & hits[word]) << 32)
        sums[0, row] += both & 0xFFFFFFFF
        sums[1, row] += both >> 32


@lean_kernel
def add_terms(
    bitsets: Words,
    wanted: NDArray[np.int32],
    terms: Integers,
    prefixes: Words,
    sums: Integers,
    stop: NDArray[np.uint8],
) -> None:
    """Add to `sums` the `terms` of each subgroup's rows. See `count_hits` for `prefixes`."""
    prefix = prefixes[-1]
    for row in range(len(wanted)):
        if stopped(stop):
            return
        _share_prefix(bitsets, wanted, row, prefixes)
        bits = bitsets[wanted[row, -1]]
        for kind in range(len(terms)):
            total = 0
            for word in range(len(bits)):
                rows = prefix[word] & bits[word]
                while rows:
                    total += terms[kind, np.uint64(64 * word + lowest_bit(rows))]
                    rows &= rows - np.uint64(1)
            sums[kind, row] += total
