"""The two ways to find the rows of a stream that hold an item: a list of them, or a bitset."""

import numpy as np

from orebody.jit import helper, inline, kernel, lowest_bit, popcount, prefetch
from orebody.patterns.kernels.ranking import ONE, Ints, Longs, Words

PLANES = 32
_LOOKAHEAD = 12


@kernel
def list_rows(block: Ints, length: int, items: int) -> int:
    """Index the stream `block[:length]` in the space after it, and return the size in use.

    With `index = block[length:]`, the rows that hold item i start at the positions
    `block[index[i] : index[i + 1]]`. Items from `items` up are not indexed.
    It needs room for `2 * length + items + 2` numbers.
    """
    index = block[length : length + items + 2]
    cursors = index[1:]
    spare = np.uint32(items)  # Weights and unindexed items go here, which saves a branch.
    for item in range(items + 2):
        index[item] = 0
    for at in range(length):
        cursors[min(np.uint32(block[at]), spare)] += 1
    used = length + items + 2
    index[0] = used
    for item in range(items + 1):
        rows = cursors[item]
        cursors[item] = used
        used += rows
    start = 0
    for at in range(length):
        start = at if block[at] < 0 else start
        slot = min(np.uint32(block[at]), spare)
        block[np.uint32(cursors[slot])] = start
        cursors[slot] += slot < spare
    return int(index[items])


@helper
def gather_rows(block: Ints, starts: Ints, bound: int, counts: Longs, out: Ints, used: int) -> int:
    """Append the rows at `starts` to `out[:used]`, cut before item `bound`, counting their items.

    Returns the new length, or -1 if `out` is too short.
    """
    for row in range(len(starts)):
        if used + bound + 2 > len(out):
            return -1
        prefetch(block, np.int64(starts[min(row + _LOOKAHEAD, len(starts) - 1)]))
        at = np.uint64(starts[row])
        weight = -np.int64(block[at])
        to = np.uint64(used)
        out[to] = block[at]
        while True:
            at += ONE
            to += ONE
            item = block[at]
            if np.uint32(item) >= bound:
                break
            out[to] = item
            counts[np.uint32(item)] += weight
        used = np.int64(to)
    return used


@helper
def reduce_rows(stream: Ints, local: Ints, extensions: int) -> tuple[int, int, int]:
    """Renumber a stream by `local`, dropping what no child can use.

    Returns its length, its rows, and the numbers that all its children would read.
    """
    spare = np.uint32(len(local) - 1)
    length = 0
    for at in range(len(stream)):
        value = stream[at]
        item = local[min(np.uint32(value), spare)]
        stream[np.uint64(length)] = value if value < 0 else item
        length += (value < 0) | (item >= 0)
    used = start = rows = reads = 0
    for at in range(length):
        value = stream[at]
        ended = value < 0
        useful = (used - start > 2) & (stream[np.uint64(start + 1)] < extensions)
        rows += ended & useful
        reads += (used - start) * (used - start) * (ended & useful)
        used = start if ended & ~useful else used
        start = used if ended else start
        stream[np.uint64(used)] = value
        used += 1
    return used, rows, reads // 2


@helper
def plan_planes(stream: Ints, planes: Longs) -> tuple[int, int]:
    """Lay weighted rows out as bits. Returns the width in words, and the top plane.

    A bit in plane p stands for 2**p baskets. A row has a bit in each lower plane that its weight
    has, and as many in the top plane as make up the rest; the top is chosen to need fewest words.
    Leaves each plane's first bit in `planes`.
    """
    for plane in range(PLANES):
        planes[plane] = 0
    rest = ones = 0
    for at in range(len(stream) - 1):
        weight = max(-np.int64(stream[at]), 0)
        rest += weight
        ones += weight & 1
        weight &= ~1
        while weight:
            planes[lowest_bit(weight)] += 1
            weight &= weight - 1
    planes[0] = ones
    width, top, below = (rest + 63) >> 6, 0, 0
    for plane in range(PLANES):
        if below + ((rest + 63) >> 6) < width:
            width, top = below + ((rest + 63) >> 6), plane
        rows, planes[plane] = planes[plane], below * 64
        below += (rows + 63) >> 6
        rest = (rest - rows) >> 1
        if below >= width:
            break
    return width, top


@helper
def set_bits(stream: Ints, planes: Longs, top: int, width: int, words: Words) -> None:
    """Fill `words` with `width` words that say each one's plane, and then a bitset per item."""
    for word in range(len(words)):
        words[word] = 0
    for plane in range(1, top + 1):
        for word in range(planes[plane] >> 6, width):
            words[word] = plane
    start = end = 0
    while start < len(stream) - 1:
        weight = -np.int64(stream[start])
        while weight:
            plane = min(lowest_bit(weight), top)
            weight -= 1 << plane
            position = planes[plane]
            planes[plane] += 1
            column = words[width + (position >> 6) :]
            bit = ONE << np.uint64(position & 63)
            end = start + 1
            while stream[np.uint64(end)] >= 0:
                column[np.uint64(stream[np.uint64(end)] * width)] |= bit
                end += 1
        start = end


@kernel
def bitsets(stream: Ints, items: int) -> Words:
    """The stream as `set_bits` lays it out."""
    planes = np.empty(PLANES, np.int64)
    width, top = plan_planes(stream, planes)
    words = np.empty((items + 1) * width, np.uint64)
    set_bits(stream, planes, top, width, words)
    return words


@inline
def intersect(first: Words, second: Words, planes: Words, out: Words) -> int:
    """Write the rows that two bitsets share to `out`, and return their weight."""
    count = 0
    for word in range(len(first)):
        both = first[word] & second[word]
        out[word] = both
        count += popcount(both) << np.int64(planes[word])
    return count
