"""From the search's records straight to lines of text.

Only a record's first line is put together item by item. Each optional item then doubles the lines
so far: every one is copied, with that item's text inserted in its place.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, lowest_bit
from orebody._support.simd import LANES, copy_lanes, lanes_below
from orebody.patterns.items.packed_lines import Texts
from orebody.patterns.itemsets.kernels.expansion import Ladder, climb, enter_record, next_subset
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs

Bytes = NDArray[np.uint8]

MOST_DOUBLINGS = 7
"""The lines that are copied from then stay in the processor's nearest cache."""


class Spelling(NamedTuple):
    """The texts that lines are made of, and the state of the work on one pack."""

    opening: Texts
    items: Texts
    endings: Texts
    ending_of: Ints
    """For each record."""
    places: Longs
    """Where each item starts in the line that is being doubled."""
    widths: Longs
    """For each line made from that one, how much longer it is. The first is 0."""
    cursor: Longs
    """The next record, where it starts, its next subset, and the size of that set."""


@inline
def _copy(source: Bytes, start: int, length: int, out: Bytes, at: int) -> None:
    """Also copies some bytes beyond, which the next copy covers."""
    done = 0
    while True:
        copy_lanes(source, start + done, out, at + done)
        copy_lanes(source, start + done + LANES, out, at + done + LANES)
        done += 2 * LANES
        if done >= length:
            break


@inline
def _copy_short(source: Bytes, start: int, length: int, out: Bytes, at: int) -> None:
    copy_lanes(source, start, out, at)
    if length > LANES:
        _copy(source, start + LANES, length - LANES, out, at + LANES)


@inline
def _append(texts: Texts, number: int, out: Bytes, at: int) -> int:
    start = texts.ends[np.uint64(number)]
    length: int = texts.ends[np.uint64(number + 1)] - start
    _copy_short(texts.letters, start, length, out, at)
    return at + length


@inline
def _spell(ladder: Ladder, size: int, ending: int, text: Spelling, out: Bytes, first: int) -> int:
    """Write the line of the set on rung `size`, from `first` on. Returns where it ends."""
    rung, used = size * ladder.stride + LANES, _append(text.opening, 0, out, first)
    for index in range(size):
        text.places[index] = used - first
        used = _append(text.items, ladder.rungs[np.uint64(rung + index)], out, used)
    text.places[np.uint64(size)] = used - first
    return _append(text.endings, ending, out, used - 1)  # The last item loses its comma.


@inline
def _double(
    ladder: Ladder, size: int, bit: int, text: Spelling, out: Bytes, span: tuple[int, int, int]
) -> int:
    """Copy 2^bit lines, each with optional item `bit` inserted. Returns where the copies end.

    `span` holds where the lines start, the length of the first, and where they end.
    """
    first, shortest, used = span
    items, widths, code, lines = text.items, text.widths, ladder.optional[bit], 1 << bit
    before = earlier = 0
    for lane in range(0, size, LANES):
        before += lanes_below(ladder.rungs, size * ladder.stride + LANES + lane, code)
    for other in range(MOST_DOUBLINGS - 1):
        earlier |= int(ladder.optional[other] < code) << other
    width = items.ends[np.uint64(code + 1)] - items.ends[np.uint64(code)]
    # Past the last item of the first line, an item takes the comma before it, not the one after.
    past = int(before == size)
    start, place = items.ends[np.uint64(code)] - past, text.places[np.uint64(before)] - past
    for line in range(lines):
        head, length = place + widths[np.uint64(line & earlier)], shortest + widths[line]
        _copy(out, first, head, out, used)
        _copy_short(items.letters, start, width, out, used + head)
        _copy(out, first + head, length - head, out, used + head + width)
        widths[np.uint64(lines + line)] = widths[line] + width
        first, used = first + length, used + length + width
    return used


@lean_kernel
def spell_records(
    records: Ints,
    codes: Ints,
    limits: tuple[int, int, int, int],
    ladder: Ladder,
    text: Spelling,
    out: Bytes,
) -> tuple[int, int]:
    """Write lines from the cursor on, in the order of `expand_records`. Returns lines and bytes.

    `codes` count up from 0. `limits` holds the least and greatest size, the most doublings, and
    the bytes after which to pause. `out` has room beyond those for one line and its doubles.
    """
    min_size, max_size, most_doublings, room = limits
    cursor, lines, used = text.cursor, 0, 0
    at, subset, size = cursor[1], cursor[2], cursor[3]
    for record in range(cursor[0], len(text.ending_of)):
        base, optional = enter_record(records, at, codes, ladder)
        all_wanted = min_size <= base and base + optional <= max_size
        doublings = min(optional, most_doublings) if all_wanted else 0
        size = size if subset else base
        while True:
            if used >= room:
                cursor[0], cursor[1], cursor[2], cursor[3] = record, at, subset, size
                return lines, used
            if size >= min_size:
                first, used = used, _spell(ladder, size, text.ending_of[record], text, out, used)
                shortest = used - first
                for bit in range(doublings):
                    used = _double(ladder, size, bit, text, out, (first, shortest, used))
                lines += 1 << doublings
            subset, size = next_subset(subset, size, max_size, optional - doublings)
            if not subset:
                break
            climb(ladder, size, ladder.optional[np.uint64(doublings + lowest_bit(subset))])
        at += 2 + records[np.uint64(at + 1)]
    cursor[0] = len(text.ending_of)
    return lines, used
