"""From the search's records to the buffers of an Arrow table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, kernel, lean_kernel, lowest_bit
from orebody._support.simd import LANES, copy_lanes, insert_lanes
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs

MOST_OPTIONAL = 16
"""Perfect extensions past this many are branched on, which bounds what one record expands to."""


class ExpandedColumns(NamedTuple):
    offsets: Ints
    items: NDArray[Any]
    """With `LANES` to spare, because copies overshoot."""
    counts: Longs
    supports: NDArray[np.float64]


class Ladder(NamedTuple):
    """Rung s holds an ascending set of s items, so each set is one insertion from a lower rung."""

    rungs: NDArray[Any]
    """Flat. Each rung is `LANES` of the lowest value, and then is padded with the highest."""
    stride: int
    required: Longs
    """How many of the path's first i ranks are required."""
    optional: NDArray[Any]


@inline
def record_size(required: int, optional: int, min_size: int, max_size: int) -> tuple[int, int]:
    """How many sets of a wanted size a record stands for, and their items in all."""
    if min_size <= required and required + optional <= max_size:
        return 1 << optional, (2 * required + optional) << optional >> 1
    sets, items, ways = 0, 0, 1
    for taken in range(min(optional, max_size - required) + 1):
        if required + taken >= min_size:
            sets += ways
            items += ways * (required + taken)
        ways = ways * (optional - taken) // (taken + 1)
    return sets, items


@inline
def climb(ladder: Ladder, size: int, value: Any) -> None:
    """Make rung `size` from the one below it. Nearly every set fits the first vector."""
    rungs, stride = ladder.rungs, ladder.stride
    start = size * stride + LANES
    insert_lanes(rungs, start - stride, rungs, start, value)
    lane = LANES
    while lane < size:
        insert_lanes(rungs, start + lane - stride, rungs, start + lane, value)
        lane += LANES


@inline
def enter_record(records: Ints, at: int, values: NDArray[Any], ladder: Ladder) -> tuple[int, int]:
    """Put a record's items on the ladder. Returns how many are required, and how many optional."""
    length, added = records[np.uint64(at)], records[np.uint64(at + 1)]
    base = ladder.required[np.uint64(length)]
    for index in range(added):
        code = records[np.uint64(at + 2 + index)]
        if code < 0:
            ladder.optional[np.uint64(length - base)] = values[np.uint32(~code)]
        else:
            base += 1
            climb(ladder, base, values[np.uint32(code)])
        length += 1
        ladder.required[np.uint64(length)] = base
    return base, length - base


@inline
def next_subset(subset: int, size: int, max_size: int, optional: int) -> tuple[int, int]:
    """The next subset of the optional items, or 0 after the last, and the size of its set.

    They come in binary order, in which the last set of one item fewer is always this one without
    its lowest bit.
    """
    if size >= max_size:
        if subset == 0:
            return 0, size
        # Skip the subsets that only add to this one, as if counting through them.
        size += lowest_bit(subset)
        subset |= subset - 1
    subset += 1
    if subset >> optional:
        return 0, size
    return subset, size + 1 - lowest_bit(subset)


@lean_kernel
def expand_records(
    records: Ints,
    counts: Longs,
    values: NDArray[Any],
    limits: tuple[int, int, int],
    ladder: Ladder,
    out: ExpandedColumns,
) -> None:
    """Write each record's required items with every subset of its optional ones.

    `limits` holds the least and greatest size, and the number of baskets.
    """
    min_size, max_size, baskets = limits
    rungs, stride = ladder.rungs, ladder.stride
    at = row = used = 0
    out.offsets[0] = 0
    for record in range(len(counts)):
        size, optional = enter_record(records, at, values, ladder)
        at += 2 + records[np.uint64(at + 1)]
        count = counts[record]
        support = count / baskets
        subset = 0
        while True:
            if size >= min_size:
                copy_lanes(rungs, size * stride + LANES, out.items, used)
                lane = LANES
                while lane < size:
                    copy_lanes(rungs, size * stride + LANES + lane, out.items, used + lane)
                    lane += LANES
                used += size
                out.counts[np.uint64(row)], out.supports[np.uint64(row)] = count, support
                row += 1
                out.offsets[np.uint64(row)] = used
            subset, size = next_subset(subset, size, max_size, optional)
            if not subset:
                break
            climb(ladder, size, ladder.optional[np.uint64(lowest_bit(subset))])


@lean_kernel
def list_paths(records: Ints, path: Ints, offsets: Ints, ranks: Ints) -> None:
    """Write records that have nothing optional, unsorted. For sets too long for a ladder."""
    at = offsets[0] = 0
    for row in range(len(offsets) - 1):
        shared, added = records[at], records[at + 1]
        for index in range(added):
            path[shared + index] = records[at + 2 + index]
        for index in range(shared + added):
            ranks[offsets[row] + index] = path[index]
        offsets[row + 1] = offsets[row] + shared + added
        at += 2 + added


@kernel
def audit(records: Ints, known: NDArray[np.bool_], min_size: int, max_size: int) -> Longs:
    """The records, sets, items and longest path in a stranger's pack; empty if it is malformed.

    `expand` checks no bounds, so it may see only what passes here.
    """
    totals, optionals = np.zeros(4, np.int64), np.zeros(len(records) + 1, np.int64)
    at = length = 0
    while at + 2 <= len(records):
        shared, added = records[at], records[at + 1]
        if not 0 <= shared <= length or not 0 <= added <= len(records) - at - 2:
            return totals[:0]
        length = shared
        for code in records[at + 2 : at + 2 + added]:
            if max(code, ~code) >= len(known) or not known[max(code, ~code)]:
                return totals[:0]
            optionals[length + 1] = optionals[length] + (code < 0)
            length += 1
        optional = optionals[length]
        if optional > MOST_OPTIONAL:
            return totals[:0]
        sets, items = record_size(length - optional, optional, min_size, max_size)
        if sets == 0:
            return totals[:0]
        totals[0] += 1
        totals[1] += sets
        totals[2] += items
        totals[3] = max(totals[3], length)
        at += 2 + added
    return totals if at == len(records) else totals[:0]
