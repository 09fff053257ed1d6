"""The steps that make a child's entries and baskets from its parent's. See `depth_first`."""

from typing import Any

import numpy as np

from orebody._support.jit import helper, inline, popcount, signed
from orebody.patterns.itemsets.kernels.bitsets import (
    any_covers,
    compact,
    compact_width,
    intersect,
    plan_planes,
    set_bits,
)
from orebody.patterns.itemsets.kernels.pairs import MOST_PAIRS, link_pairs, link_words
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs, Words
from orebody.patterns.itemsets.kernels.rows import list_rows, reduce_rows
from orebody.patterns.itemsets.kernels.spans import rest, span
from orebody.patterns.itemsets.kernels.state import ALL, CLOSED, MAXIMAL, Stacks

RULED_OUT = -1
_FEW_WORDS = 1 << 16


@inline
def _count_beside(own: Words, other: Words, planes: Words, out: Words) -> int:
    if len(own) > 1:
        return intersect(own, other, planes, out)
    out[0] = both = own[0] & other[0]
    return popcount(both) << signed(planes[0])


@inline
def intersect_entries(
    state: Any, node: Any, entries: Any, place: int, words: Words, out: Any, out_words: Words
) -> int:
    """List the entries that are frequent beside `entries[place]`, by number, with their bitsets.

    Those after it are guards. Returns how many there are, or `RULED_OUT` if a guard shows that the
    child can report nothing.
    """
    chosen, width, free = entries[np.uint64(place)], node.width, node.free_word
    own, planes = span(words, chosen.at, width), rest(words, node.start)
    support, min_count, guarded = chosen.count, state.min_count, state.kind != ALL
    # The baskets in which the chosen entry stands alone may have no bits, so `own` is counted.
    if guarded and any_covers(rest(entries, place + 1), words, own):  # noqa: SIM102
        if _count_beside(own, own, planes, rest(out_words, free)) == support:
            return RULED_OUT

    found = perfect = 0
    for number in range(place):
        other, entry = rest(words, entries[number].at), out[np.uint64(found)]
        count = _count_beside(own, other, planes, rest(out_words, free))
        entry.code, entry.count, entry.at = number, count, free
        found += count >= min_count
        free += width * (count >= min_count)
        perfect += count == support
    leaf = found == perfect
    if not guarded or (leaf and state.kind == CLOSED):
        return found

    # A closed set's guards only face a quick test, so a few children do not repay their counts.
    lazy = state.kind == CLOSED and state.depth > 0 and width - 4 > (found - perfect) ** 2
    for number in range(place + 1, len(entries)):
        at, entry = entries[np.uint64(number)].at, out[np.uint64(found)]
        if lazy:
            entry.code, entry.count, entry.at = number, 0, at
            found += 1
            continue
        count = _count_beside(own, rest(words, at), planes, rest(out_words, free))
        if leaf and count >= min_count:
            return RULED_OUT
        entry.code, entry.count, entry.at = number, count, free
        found += count >= min_count
        free += width * (count >= min_count)
    return found


@helper
def frequent_entries(ranked: Ints, bound: int, counts: Longs, min_count: int, out: Any) -> int:
    """List the items that `counts` shows to be frequent, ascending, and zero it."""
    found = 0
    scan = bound <= 2 * len(ranked)
    for index in range(bound if scan else len(ranked)):
        item = index if scan else min(signed(np.uint32(ranked[index])), bound)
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
def lay_out(state: Any, node: Any, entries: Any, length: int, work: Stacks) -> bool:
    """Make gathered rows the node's baskets, in the form that its children will read fastest:
    bitsets, bitsets with links between frequent pairs, or row lists.

    False if there is no room for the bitsets.
    """
    ranked, local, words = work.ints[node.free_int :], work.local, work.words
    for number in range(len(entries)):
        local[entries[number].at] = number
    starts = ranked[length:]
    length, rows, pairs = reduce_rows(ranked[:length], local, node.extensions, starts)
    starts = starts[:rows]
    for number in range(len(entries)):
        local[entries[number].at] = -1

    # Measured costs. A pair of bitsets costs about four words more than its width, and a row of a
    # list four numbers more than its length.
    width, cells = rows // 64, len(entries) ** 2 // 2
    by_bitsets = 3 * node.extensions * len(entries) * (width + 4)
    by_lists = 8 * (pairs + 5 * length)
    by_links = 3 * (pairs + 2 * length) + cells // 4 + pairs * width // (2 * state.min_count)
    linked = by_links < by_bitsets and cells <= MOST_PAIRS
    too_large = len(entries) * width > length + _FEW_WORDS
    if too_large or by_lists < (by_links if linked else by_bitsets):
        node.start, node.index = node.free_int, length
        node.free_int += list_rows(ranked, length, node.extensions)
        return True
    width, top = plan_planes(ranked, starts, work.planes)
    node.width, node.start = max(width, 1), node.free_word
    links = node.start + (len(entries) + 1) * node.width
    node.free_word = links + linked * len(entries) * link_words(len(entries))
    if node.free_word + 2 * node.width > len(words):
        return False
    set_bits(ranked, starts, work.planes, top, node.width, words[node.start : links])
    for number in range(len(entries)):
        entries[number].at = node.start + (number + 1) * node.width
    if linked:
        node.index = links
        link_pairs(ranked, starts, node, state.min_count, work.triangle, words[links:])
    return True


@inline
def _intersections_below(state: Any, entries: Any, extensions: int, support: int) -> int:
    """Roughly. There are more if a typical pair of entries would be frequent by chance alone."""
    typical = entries[extensions // 2].count
    pairs = extensions * (len(entries) if state.kind == MAXIMAL else extensions)
    return 3 * pairs if typical / support > state.min_count / typical else 3 * pairs // 4


@helper
def thin_out(
    state: Any, node: Any, entries: Any, chosen: Any, parents: Words, words: Words
) -> None:
    """Drop the bits outside the rows of the node's `chosen` entry, if its descendants will repay
    the cost.

    Either way, its planes end up in `words` with its bitsets: the root's are in another array.
    """
    rows, planes = parents[chosen.at : chosen.at + node.width], parents[node.start :]
    gain, base = _intersections_below(state, entries, node.extensions, chosen.count), node.free_word
    cost = 6 * (len(entries) + 6)  # Compacting a bitset costs six intersections.
    width = compact_width(rows, planes) if gain > cost and node.width > 8 else node.width
    if gain * (node.width - width) > cost * node.width:
        compact(rows, planes, entries, words, base, width)
        node.start, node.width, node.free_word = base, width, base + (len(entries) + 1) * width
    elif state.depth == 0:
        for word in range(node.width):
            words[base + word] = planes[word]
        node.start, node.free_word = base, base + node.width


@helper
def count_whole_tail(node: Any, entries: Any, planes: Words, words: Words, min_count: int) -> int:
    """If the node with all its extensions is frequent, no other set below it can be maximal.

    Returns that set's count, 0 if it is not frequent, or `RULED_OUT` if a guard extends it.
    """
    shared = words[node.free_word : node.free_word + node.width]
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
