"""Which pairs of a node's entries may be frequent, found in one pass over its rows.

In sparse data nearly all pairs are rare. Counting them in a triangle costs an increment for each
time that a pair occurs, and spares the node's children every intersection but the useful ones.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lowest_bit, signed
from orebody.patterns.itemsets.kernels.ranking import ONE, Ints, Words

MOST_PAIRS = 1 << 20
"""The triangle has to stay in the processor's cache."""
_HIGHEST = 1 << 14
"""Counters have 16 bits. Past this threshold, some rare pairs pass as well."""


@inline
def link_words(entries: int) -> int:
    """The words that hold one entry's links."""
    return (entries + 63) >> 6


@helper
def link_pairs(
    ranked: Ints, starts: Ints, node: Any, min_count: int, triangle: NDArray[np.int16], links: Words
) -> None:
    """Set bit b of entry a's links, and the reverse, if a and b may be frequent together.

    Pairs of two guards are left out.
    """
    entries, extensions, enough = node.entries, node.extensions, min(min_count, _HIGHEST)
    stride = link_words(entries)
    for pair in range(entries * (entries - 1) >> 1):
        triangle[pair] = 0
    for word in range(entries * stride):
        links[word] = 0
    for row in range(len(starts)):
        first = starts[row] + 1
        weight = min(-signed(ranked[np.uint64(first - 1)]), enough)
        at = end = first + 1
        while ranked[np.uint64(at)] >= 0:
            high = signed(ranked[np.uint64(at)])
            counters = triangle[np.uint64(high * (high - 1) >> 1) :]
            for place in range(np.uint64(first), np.uint64(end)):
                low = np.uint32(ranked[place])
                count = counters[low] + weight
                if count >= enough:
                    links[high * stride + (low >> 6)] |= ONE << np.uint64(low & 63)
                    links[low * stride + (high >> 6)] |= ONE << np.uint64(high & 63)
                    count = -2 * _HIGHEST  # so that it seldom comes here again
                counters[low] = count
            at += 1
            end += high < extensions


@inline
def linked_entries(node: Any, entries: Any, links: Words, out: Any) -> tuple[int, int]:
    """Copy the node's next entry to `out` with those linked to it, in order.

    Returns how many there are, and its own place among them.
    """
    stride, found, place = link_words(node.entries), 0, 0
    for word in range(stride):
        bits = links[np.uint64(node.next * stride + word)]
        bits |= np.uint64(word == node.next >> 6) << np.uint64(node.next & 63)
        while bits:
            number = word * 64 + lowest_bit(bits)
            bits &= bits - ONE
            out[np.uint64(found)] = entries[np.uint64(number)]
            found += 1
            place += number < node.next
    return found, place
