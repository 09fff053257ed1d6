"""Weighted rows as a bitset per item.

A set of bitsets starts with `width` words that give each word's *plane*: a bit in plane p stands
for 2**p baskets. So a thousand equal baskets take a few bits, and a count is still a popcount.
The planes never fall from one word to the next.
"""

from typing import Any

import numpy as np

from orebody._support.jit import choose, helper, inline, lean_kernel, lowest_bit, popcount, signed
from orebody.patterns.itemsets.kernels.ranking import ONE, Ints, Longs, Words
from orebody.patterns.itemsets.kernels.word_runs import RUN, count_run, weigh_run

PLANES = 32
_TILE = 128
COMPACTING_WORDS = 10 * _TILE


@lean_kernel
def plan_planes(ranked: Ints, starts: Ints, planes: Longs) -> tuple[int, int]:
    """Lay the rows at `starts` out as bits. Returns the width in words, and the top plane.

    A row has a bit in each lower plane that its weight has, and as many in the top plane as make
    up the rest; the top is chosen to need fewest words. Leaves each plane's first bit in `planes`.
    """
    for plane in range(PLANES):
        planes[plane] = 0
    rest = ones = 0
    for row in range(len(starts)):
        weight = -signed(ranked[np.uint32(starts[row])])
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


@lean_kernel
def set_bits(ranked: Ints, starts: Ints, planes: Longs, top: int, width: int, words: Words) -> None:
    """Fill `words` with the planes, and then each item's bitset."""
    for word in range(len(words)):
        words[word] = 0
    for plane in range(1, top + 1):
        for word in range(planes[plane] >> 6, width):
            words[word] = plane
    for row in range(len(starts)):
        start = signed(starts[row])
        weight = -signed(ranked[np.uint64(start)])
        while weight:
            plane = min(lowest_bit(weight), top)
            weight -= 1 << plane
            position = planes[np.uint64(plane)]
            planes[np.uint64(plane)] += 1
            column = words[np.uint64(width + (position >> 6)) :]
            bit = ONE << np.uint64(position & 63)
            end = start + 1
            while ranked[np.uint64(end)] >= 0:
                column[np.uint64(ranked[np.uint64(end)] * width)] |= bit
                end += 1


@inline
def intersect(first: Words, second: Words, planes: Words, out: Words) -> int:
    """Write the rows that two bitsets share to `out`, and return their weight."""
    count, in_runs = 0, len(first) - len(first) % RUN
    for start in range(0, in_runs, RUN):
        plane = planes[np.uint64(start)]
        if planes[np.uint64(start + RUN - 1)] == plane:
            count += count_run(first, second, out, start) << signed(plane)
        else:
            count += weigh_run(first, second, out, start, planes)
    for word in range(np.uint64(in_runs), np.uint64(len(first))):
        out[word] = both = first[word] & second[word]
        count += popcount(both) << signed(planes[word])
    return count


@inline
def any_covers(entries: Any, words: Words, rows: Words) -> bool:
    """Whether some entry's bitset has all of `rows`. Their last word usually says no."""
    last = len(rows) - 1
    while last and not rows[np.uint64(last)]:
        last -= 1
    for number in range(len(entries)):
        word, at = last, entries[number].at
        while not rows[np.uint64(word)] & ~words[np.uint64(at + word)]:
            if word == 0:
                return True
            word -= 1
    return False


@inline
def compact_width(rows: Words, planes: Words) -> int:
    """The words that `compact` needs for `rows`, at most."""
    bits = 64
    for word in range(1, len(rows)):
        bits += popcount(rows[word]) + 63 * (planes[word] != planes[word - 1])
    return (bits >> 6) + 2


@helper
def compact(rows: Words, planes: Words, entries: Any, words: Words, base: int, width: int) -> None:
    """Copy the entries' bitsets to `words[base:]`, keeping only the bits that `rows` has.

    Within a word, each kept bit moves down by the number of gaps below it, in six rounds that move
    by 1, 2, 4 and so on (Warren's "compress"). Which bits move depends on `rows` alone, so it is
    worked out once for all entries, and every loop but the last vectorizes.
    """
    out = words[base : base + (len(entries) + 1) * width]
    for word in range(len(out)):
        out[word] = 0
    scratch = words[base + len(out) :]
    packed, places, moves = scratch[:_TILE], scratch[_TILE:], scratch[2 * _TILE :]
    place = 0
    for start in range(0, len(rows), _TILE):
        tile = rows[start : start + _TILE]
        for word in range(len(tile)):
            kept, gaps = tile[word], ~tile[word] << ONE
            for step in range(6):
                odd = gaps
                for shift in range(6):
                    odd ^= odd << np.uint64(1 << shift)
                moves[step * _TILE + word] = moving = odd & kept
                kept = kept ^ moving | moving >> np.uint64(1 << step)
                gaps &= ~odd
        for word in range(len(tile)):
            if planes[start + word] != planes[max(start + word - 1, 0)]:
                place = place + 63 & ~63
            places[word] = place
            out[place >> 6] = out[(place >> 6) + 1] = planes[start + word]
            place += popcount(tile[word])
        for number in range(len(entries)):
            source, target = words[entries[number].at + start :], out[(number + 1) * width :]
            for word in range(len(tile)):
                bits = source[word] & tile[word]
                for step in range(6):
                    moving = bits & moves[step * _TILE + word]
                    bits = bits ^ moving | moving >> np.uint64(1 << step)
                packed[word] = bits
            at = places[0] >> np.uint64(6)
            low, high = target[at], np.uint64(0)
            for word in range(len(tile)):
                shift, to = places[word] & np.uint64(63), places[word] >> np.uint64(6)
                # A new plane starts a new word, so nothing is carried into a word's first bit.
                carried = choose(shift == 0, np.uint64(0), choose(to == at, low, high))
                target[to] = low = carried | packed[word] << shift
                target[to + ONE] = high = packed[word] >> ONE >> np.uint64(63) - shift
                at = to
    for word in range(place >> 6, width):
        out[word] = planes[len(rows) - 1]
    for number in range(len(entries)):
        entries[number].at = base + (number + 1) * width
