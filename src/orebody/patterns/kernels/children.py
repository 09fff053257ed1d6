"""The steps that make a child's entries and database from its parent's. See `search`."""

from typing import Any

import numpy as np

from orebody.jit import helper, inline, popcount
from orebody.patterns.goal import CLOSED
from orebody.patterns.kernels.bitsets import (
    compact,
    compact_width,
    covers,
    intersect,
    plan_planes,
    set_bits,
)
from orebody.patterns.kernels.lanes import signed
from orebody.patterns.kernels.ranking import Ints, Longs, Words
from orebody.patterns.kernels.rows import list_rows, reduce_rows

RULED_OUT = -1
_WIDE = 64
_FEW_WORDS = 1 << 16


@inline
def intersect_entries(
    state: Any, node: Any, entries: Any, words: Words, out: Any, out_words: Words, chosen: Any
) -> int:
    """List the entries that are frequent beside `chosen`, by their number, with their bitsets.

    Returns how many, or `RULED_OUT` if a guard shows that the child can report nothing.
    """
    width, support, min_count, free = node.width, chosen.count, state.min_count, node.free_word
    own, planes = words[chosen.at : chosen.at + width], words[node.start :]
    found, branches, lazy, fatal = 0, False, False, support + 1
    for number in range(len(entries)):
        other, count, at = words[entries[number].at :], 0, free
        if number == node.next:
            # Guards follow. At a leaf any frequent one rules a maximal set out. Otherwise it is
            # enough to test wide ones, and pass them on without a count or a bitset of their own.
            fatal = support if branches or state.kind == CLOSED else min_count
            lazy = fatal == support and (
                width > _WIDE and state.depth > 0 if branches else width > 1
            )
            continue
        if lazy and not covers(other, own):
            at, kept = entries[number].at, branches
        else:
            if width == 1:
                out_words[np.uint64(free)] = both = own[0] & other[0]
                count = popcount(both) << signed(planes[0])
            else:
                count = intersect(own, other, planes, out_words[free:])
            if count >= fatal:
                return RULED_OUT
            kept = count >= min_count
            branches |= kept & (count < support) & (number < node.next)
            free += width * kept
        entry = out[np.uint64(found)]
        entry.code, entry.count, entry.at = number, count, at
        found += kept
    return found


@helper
def frequent_entries(stream: Ints, bound: int, counts: Longs, min_count: int, out: Any) -> int:
    """List the items that `counts` shows to be frequent, ascending, and zero it."""
    found = 0
    scan = bound <= 2 * len(stream)
    for index in range(bound if scan else len(stream)):
        item = index if scan else min(signed(np.uint32(stream[index])), bound)
        count = counts[np.uint64(item)]
        counts[np.uint64(item)] = 0
        if count >= min_count:
            at = found
            while at and out[at - 1].code > item:
                out[at] = out[at - 1]
                at -= 1
            out[at].code, out[at].count = item, count
            found += 1
    return found


@inline
def sort_by_count(entries: Any) -> None:
    """Most frequent first, so that rare entries get the long lists of extensions."""
    for index in range(1, len(entries)):
        item, count, at = entries[index].code, entries[index].count, entries[index].at
        to = index
        while to and entries[np.uint64(to - 1)].count < count:
            entries[np.uint64(to)] = entries[np.uint64(to - 1)]
            to -= 1
        entry = entries[np.uint64(to)]
        entry.code, entry.count, entry.at = item, count, at


@helper
def lay_out(
    node: Any, entries: Any, stream: Ints, length: int, local: Ints, planes: Longs, words: Words
) -> bool:
    """Make gathered rows the node's database, as row lists or as bitsets, whichever its children
    will read faster, unless bitsets would take far more memory.

    False if there is no room for the bitsets.
    """
    for number in range(len(entries)):
        local[entries[number].at] = number
    length, rows, reads = reduce_rows(stream[:length], local, node.extensions)
    for number in range(len(entries)):
        local[entries[number].at] = -1

    # Measured: a pair of bitsets costs about four words more than its width, and so does a row.
    slower = node.extensions * node.entries * (rows // 64 + 4) * 3 > 8 * (reads + 4 * length)
    if slower or node.entries * (rows // 64) > length + _FEW_WORDS:
        node.start, node.index = node.free_int, length
        node.free_int += list_rows(stream, length, node.extensions)
        return True
    width, top = plan_planes(stream[:length], planes)
    node.width, node.start = max(width, 1), node.free_word
    node.free_word += (len(entries) + 1) * node.width
    if node.free_word + 2 * node.width > len(words):
        return False
    set_bits(stream[:length], planes, top, node.width, words[node.start : node.free_word])
    for number in range(len(entries)):
        entries[number].at = node.start + (number + 1) * node.width
    return True


@helper
def thin_out(
    state: Any, node: Any, entries: Any, rows: Words, parents: Words, words: Words
) -> None:
    """Drop the bits outside the node's own `rows`, if its descendants will repay the cost.

    Either way, its planes end up in `words` with its bitsets: the root's are in another array.
    """
    rows, planes, base = rows[: node.width], parents[node.start :], node.free_word
    # In intersections: about how many lie below, and the six that compacting a bitset costs.
    gain, cost = 3 * node.extensions**2, 6 * (len(entries) + 6)
    width = compact_width(rows, planes) if gain > cost and node.width > 8 else node.width
    if gain * (node.width - width) > cost * node.width:
        compact(rows, planes, entries, words, base, width)
        node.start, node.width, node.free_word = base, width, base + (len(entries) + 1) * width
    elif state.depth == 0:
        for word in range(node.width):
            words[base + word] = planes[word]
        node.start, node.free_word = base, base + node.width


@helper
def count_whole_tail(node: Any, entries: Any, words: Words, min_count: int) -> int:
    """If the node with all its extensions is frequent, no other set below it can be maximal.

    Returns that set's count, 0 if it is not frequent, or `RULED_OUT` if a guard extends it.
    """
    planes, shared = words[node.start :], words[node.free_word : node.free_word + node.width]
    last = entries[node.extensions - 1]
    rows, count = words[last.at : last.at + node.width], last.count
    for number in range(node.extensions - 2, -1, -1):
        count = intersect(rows, words[entries[number].at :], planes, shared)
        if count < min_count:
            return 0
        rows = shared
    for number in range(node.extensions, len(entries)):
        scratch = words[node.free_word + node.width :]
        if intersect(rows, words[entries[number].at :], planes, scratch) >= min_count:
            return RULED_OUT
    return int(count)
