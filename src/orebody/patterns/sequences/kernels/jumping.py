"""Extending patterns without scanning, once few enough items can extend them.

Without time limits, an item that is rare after a pattern is rare after its extensions. So when at
most MOST_ITEMS are left, what follows the pattern is rewritten once as a table of events, with a
bit for each item. That serves all its extensions. A list of occurrences is then just each
sequence's first matching event, and is counted and extended with no branch to mispredict.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lowest_bit, signed
from orebody._support.simd import LANES, load, store
from orebody.patterns.sequences.kernels.scanning import CELLS, HEADER, LIMIT, POSITION
from orebody.patterns.sequences.kernels.steps import Ints, Longs

MOST_ITEMS = 62
SMALL_TABLE = 1 << 16
"""Up to so many events, a jump has all its bits. Growing an event relies on that."""
OCCURS = 1 << MOST_ITEMS
"""The bit of the events at which the table's own pattern can end."""
_LOW_BITS = 0x0101010101010101
_BYTE = 255
_LONGEST_JUMP = SMALL_TABLE - 1


class JumpTable(NamedTuple):
    """Items are known here by the number of their bit, in order of code."""

    items: Longs
    later: Longs
    headers: Ints
    """Per event: its items, those of its sequence's later events, and its sequence."""
    jumps: NDArray[np.uint16]
    """Per event, in rows of LANES: the low bits of the next event with each item in `later`."""
    bits: Longs
    """Per code: its bit, or 0."""
    codes: Ints
    words: Longs
    sums: Longs
    """Scratch: a set of items for each occurrence, and eight words of byte-wide counts."""


@helper
def list_events(steps: Ints, found: Ints, table: JumpTable, firsts: Ints) -> int:
    """Fill `items` and `headers`, and put each sequence's first event in `firsts`.

    Returns the number of events, or 0 if the table has no room for them.
    """
    items, headers, bits = table.items, table.headers, table.bits
    event = sequences = at = 0
    while at < len(found):
        header, end = found[at + HEADER], int(found[at + LIMIT])
        start = int(found[at + POSITION]) + 1
        if end - start > min(len(items) - event - 2, _LONGEST_JUMP):
            return 0
        firsts[sequences], sequences = event, sequences + 1
        items[event] = word = OCCURS
        headers[event] = header
        while start < end:
            at += CELLS
            again = at < len(found) and found[at + HEADER] == header
            stop = int(found[at + POSITION]) + 1 if again else end
            for position in range(start, stop):
                step = steps[np.uint64(position)]
                joins = signed(step & 1)
                event += signed(word != 0) & ~joins
                word = (word & -joins) | bits[np.uint32(step >> 1)]
                items[np.uint64(event)], headers[np.uint64(event)] = word, header
            if again:
                items[event] = word = word | OCCURS
            start = stop
        while at < len(found) and found[at + HEADER] == header:
            at += CELLS
        event += int(word != 0)
    return event


@helper
def link_events(table: JumpTable, events: int, rows: int) -> int:
    """Fill `later` and `jumps`, `rows` to an event. Returns the items that share some event."""
    items, later, headers, jumps = table[:4]
    later[events - 1] = after = sharing = 0
    for event in range(events - 1, -1, -1):
        word = items[np.uint64(event)] & ~OCCURS
        sharing |= word if word & (word - 1) else 0
        if not event:
            break
        before = np.uint64(event - 1)
        after = after | word if headers[before] == headers[np.uint64(event)] else 0
        later[before] = after
        for row in range((event - 1) * rows, event * rows):
            store(jumps, row, 0, load(jumps, row + rows))
        while word:
            item = lowest_bit(word)
            row = (event - 1) * rows + item // LANES
            jumps[np.uint64(row), np.uint64(item % LANES)] = event & _LONGEST_JUMP
            word &= word - 1
    return sharing


@inline
def _jump(table: JumpTable, rows: int, event: int, item: int) -> int:
    row, lane = np.uint64(event * rows + (item >> 4)), np.uint64(item & (LANES - 1))
    return signed(table.jumps[row, lane])


@inline
def _comes_later(table: JumpTable, event: int, item: int) -> int:
    return int(table.later[np.uint64(event)] >> item & 1)


@inline
def extend_later(table: JumpTable, rows: int, found: Ints, item: int, out: Ints) -> None:
    """The occurrences after adding `item` as a new event. `out` needs one spare entry."""
    size = 0
    for index in range(len(found)):
        event = int(found[index])
        out[np.uint64(size)] = event + ((_jump(table, rows, event, item) - event) & _LONGEST_JUMP)
        size += _comes_later(table, event, item)


@inline
def extend_together(
    table: JumpTable, rows: int, found: Ints, item: int, itemset: int, out: Ints
) -> None:
    """The same after adding `item` to the last event, which then is `itemset`."""
    size = 0
    for index in range(len(found)):
        event = int(found[index])
        while itemset & ~table.items[np.uint64(event)] and _comes_later(table, event, item):
            event = _jump(table, rows, event, item)
        out[np.uint64(size)] = event
        size += int(itemset & ~table.items[np.uint64(event)] == 0)


@inline
def gather_later(table: JumpTable, found: Ints) -> None:
    """Put in `words` the items that can be a new event after each occurrence."""
    for index in range(len(found)):
        table.words[index] = table.later[np.uint32(found[index])]


@inline
def gather_together(table: JumpTable, rows: int, found: Ints, item: int, itemset: int) -> None:
    """The same for items that can join the last event, `itemset`, which has `item` in it."""
    for index in range(len(found)):
        event = int(found[index])
        word = table.items[np.uint64(event)]
        while _comes_later(table, event, item):
            event = _jump(table, rows, event, item)
            others = table.items[np.uint64(event)]
            word |= 0 if itemset & ~others else others
        table.words[index] = word


@inline
def count_bits(table: JumpTable, size: int, among: int, min_count: int, counts: Ints) -> int:
    """Count the first `size` words that have each item of `among`. Returns the frequent items."""
    sums, frequent = table.sums, 0
    for start in range(0, size, _BYTE):
        a = b = c = d = e = f = g = h = 0
        for word in table.words[start : min(start + _BYTE, size)]:
            a, b = a + (word & _LOW_BITS), b + (word >> 1 & _LOW_BITS)
            c, d = c + (word >> 2 & _LOW_BITS), d + (word >> 3 & _LOW_BITS)
            e, f = e + (word >> 4 & _LOW_BITS), f + (word >> 5 & _LOW_BITS)
            g, h = g + (word >> 6 & _LOW_BITS), h + (word >> 7 & _LOW_BITS)
        sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7] = (
            a, b, c, d, e, f, g, h,
        )  # fmt: skip
        left = among
        while left:
            item = lowest_bit(left)
            count = sums[np.uint64(item & 7)] >> (item & ~7) & _BYTE
            count += counts[np.uint64(item)] if start else 0
            counts[np.uint64(item)] = count
            frequent |= signed(count >= min_count) << item
            left &= left - 1
    return frequent
