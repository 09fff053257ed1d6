"""Ranked baskets, the form in which every later kernel reads the input.

They are one int32 array. Each row is its weight, negated, and then its items' ranks in ascending
order. A last -1 closes the array, so any negative number ends the row before it. Rows of fewer
than two items are left out: single items have been counted already.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import lean_kernel, lowest_bit, popcount

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Words = NDArray[np.uint64]

END = -1
ONE = np.uint64(1)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_HEAVIEST = 2**31 - 1


class Sorter(NamedTuple):
    """Sorts a basket without comparisons: its ranks are set in a bitmap and read back."""

    head_bits: Words
    """Per code: the bit of its rank, if that is under 64."""
    ranks: Ints
    """Per code: its rank, or -1 to drop it. Empty when every rank is under 64."""
    bitmap: Words
    summary: Words
    """A bit for each word of `bitmap` in use. Both are zero between baskets."""
    tail: Ints


class Recent(NamedTuple):
    """A row lately written for each hash. Merging is optional, so a collision just overwrites."""

    heads: Words
    starts: Ints


@lean_kernel
def write_ranks(
    offsets: Ints, codes: Ints, weights: Ints, sorter: Sorter, recent: Recent, ranked: Ints
) -> int:
    """Write baskets to `ranked`, equal ones as one heavier row, and return its length.

    Empty `weights` mean one each. A basket of weight 0 is dropped.
    """
    head_bits, ranks, bitmap, summary, tail = sorter
    slots = np.uint64(len(recent.starts) - 1)
    used = 0
    for basket in range(len(offsets) - 1):
        weight = weights[basket] if len(weights) else 1
        items = codes[offsets[basket] : offsets[basket + 1]]
        head: Any = np.uint64(0)
        for index in range(len(items)):
            head |= head_bits[np.uint32(items[index])]
        key = head * _MIX
        length = 0
        if len(ranks):
            for index in range(len(items)):
                rank = ranks[np.uint32(items[index])]
                word = np.uint64(max(rank, 0) >> 6)
                bitmap[word] |= ONE << np.uint64(rank & 63)
                summary[word >> np.uint64(6)] |= ONE << (word & np.uint64(63))
            summary[0] &= ~ONE  # The first word, where dropped items land too, is `head`.
            for group in range(len(summary)):
                words, summary[group] = summary[group], 0
                while words:
                    word = np.uint64(group * 64 + lowest_bit(words))
                    words &= words - ONE
                    bits, bitmap[word] = bitmap[word], 0
                    key = (key + bits + word) * _MIX
                    while bits:
                        tail[np.uint64(length)] = np.int64(word) * 64 + lowest_bit(bits)
                        bits &= bits - ONE
                        length += 1
        if popcount(head) + length < 2 or weight == 0:
            continue

        slot = (key ^ key >> np.uint64(29)) * _MIX >> np.uint64(40) & slots
        start = recent.starts[slot]
        if start >= 0 and recent.heads[slot] == head and weight - ranked[start] <= _HEAVIEST:
            earlier = ranked[start + 1 + popcount(head) :]
            same = 0
            while same < length and earlier[same] == tail[same]:
                same += 1
            if same == length and earlier[same] < 0:
                ranked[start] -= weight
                continue
        recent.heads[slot], recent.starts[slot] = head, used

        row = ranked[used:]
        row[0] = -weight
        size = popcount(head)
        for index in range(size):
            row[index + 1] = lowest_bit(head)
            head &= head - ONE
        for index in range(length + 1):
            row[size + index + 1] = tail[index] if index < length else END
        used += 1 + size + length
    ranked[used] = END
    return used + 1
