"""Counting given itemsets in ranked baskets."""

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, kernel, signed, stopped
from orebody.patterns.itemsets.kernels.bitsets import PLANES, intersect, plan_planes, set_bits
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs, Words
from orebody.patterns.itemsets.kernels.rows import SLACK, count_rows, gather_rows, reduce_rows

_ROWS_AT_ONCE = 8192
"""Few enough that their bitsets stay in the processor's cache."""


@helper
def _count_in_bitsets(
    offsets: Longs, ranks: Ints, local: Ints, words: Words, width: int, stack: Words, counts: Longs
) -> None:
    """Count sets of three items or more. `stack[d]` keeps the rows of a set's first d + 3."""
    before = ranks[:0]
    for number in range(len(counts)):
        items = ranks[offsets[number] + 1 : offsets[number + 1]]
        if len(items) < 2:
            continue
        shared = 0
        while shared < min(len(before), len(items) - 1) and before[shared] == items[shared]:
            shared += 1
        count = 0
        for depth in range(max(shared, 1), len(items)):
            rows = (
                stack[(depth - 2) * width :]
                if depth > 1
                else words[(local[items[0]] + 1) * width :]
            )
            bits = words[(local[items[depth]] + 1) * width :]
            count = intersect(rows[:width], bits, words, stack[(depth - 1) * width :])
        counts[number] += count
        before = items


@kernel
def count_sets(
    block: Ints,
    length: int,
    items: int,
    offsets: Longs,
    ranks: Ints,
    counts: Longs,
    stop: NDArray[np.uint8],
) -> None:
    """Add to `counts` the weight of the rows that hold each set. `block` is an indexed array.

    Sets are sorted, with ranks descending. Those that start with one item are counted together,
    in that item's rows: pairs as the rows are gathered, and larger sets in bitsets.
    """
    index = block[length:]
    rows, kept = np.empty(length + items + SLACK, np.int32), np.empty(_ROWS_AT_ONCE + 2, np.int32)
    weights, planes = np.zeros(items + 1, np.int64), np.empty(PLANES, np.int64)
    local = np.full(items + 1, -1, np.int32)
    first = last = 0
    while first < len(counts):
        item = ranks[offsets[first]]
        needed = longest = 0
        while last < len(counts) and ranks[offsets[last]] == item:
            others = ranks[offsets[last] + 1 : offsets[last + 1]]
            longest = max(longest, len(others))
            for other in others:
                if len(others) > 1 and local[other] < 0:
                    local[other] = needed
                    needed += 1
            last += 1

        for start in range(index[item], index[item + 1], _ROWS_AT_ONCE):
            if stopped(stop):
                return
            starts = block[start : min(start + _ROWS_AT_ONCE, index[item + 1])]
            used = gather_rows(block, starts, signed(item), rows, signed(0))
            count_rows(rows[:used], signed(item), weights)
            for number in range(first, last):
                if offsets[number + 1] - offsets[number] == 2:
                    counts[number] += weights[ranks[offsets[number] + 1]]
            for at in range(used):
                weights[max(rows[at], 0)] = 0
            starts = kept[: reduce_rows(rows[: used + 1], local, needed, kept)[1]]
            width, top = plan_planes(rows, starts, planes)
            if width:
                words = np.empty((needed + 1 + longest) * width, np.uint64)
                stack = words[(needed + 1) * width :]
                set_bits(rows, starts, planes, top, width, words)
                group = offsets[first : last + 1]
                _count_in_bitsets(group, ranks, local, words, width, stack, counts[first:last])

        for at in range(offsets[first], offsets[last]):
            local[ranks[at]] = -1
        first = last
