"""Depth-first search for frequent itemsets, after Eclat and LCM.

A node is an itemset, with its conditional database over the items still frequent beside it: its
*entries*. Child j adds entry j, and may go on to add only entries before j, so each set is met
once. An entry that is in all of a node's baskets is a *perfect extension*: it changes no count,
so it is recorded as optional instead of being branched on.

For closed and maximal sets, the entries that a node may not add stay on as *guards*. A guard in
all of the node's baskets shows that nothing below it is closed; any entry at all shows that the
node is not maximal.

A database is a stream with row lists while it is sparse, and bitsets from then on.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody.jit import helper, inline, kernel, popcount, stopped
from orebody.patterns.goal import ALL, MAXIMAL
from orebody.patterns.kernels.expansion import MOST_OPTIONAL, record_size
from orebody.patterns.kernels.layouts import (
    gather_rows,
    intersect,
    list_rows,
    plan_planes,
    reduce_rows,
    set_bits,
)
from orebody.patterns.kernels.ranking import END, Ints, Longs, Words

DONE, PIECE_FULL, NEEDS_INTS, NEEDS_WORDS, NEEDS_ENTRIES = range(5)
_COVERED = -1


def _fields(*names: str) -> np.dtype[Any]:
    return np.dtype((np.record, [(name, np.int64) for name in names]))


ENTRY = _fields(
    "item",
    "count",
    "at",  # where its bitset starts, or its number in the stream
)
NODE = _fields(
    "first",  # its entries start here
    "extensions",  # how many of them it may add
    "entries",  # with the guards
    "next",  # the child to visit next
    "end",  # and the one to stop before
    "length",  # of its path
    "optional",  # how much of the path is optional
    "width",  # words in a bitset, or 0 for a stream
    "base",  # where its stream or its words' planes start
    "index",  # where its stream's row lists start
    "free_int",
    "free_word",
)
STATE = _fields(
    "kind",
    "min_count",
    "min_size",
    "max_size",
    "piece_sets",  # pause once the records stand for this many itemsets
    "depth",
    "shared",  # how much of the path the last record has
    "records",
    "used",
    "sets",
    "items",
    "longest",
    "most_perfect",  # at one node, which gives a lower bound on the answer
    "most_perfect_base",  # that node's required items
)


class Root(NamedTuple):
    """The database of the first node, which threads share: bitsets, or indexed streams."""

    entries: NDArray[Any]
    words: Words
    ints: Ints
    bases: Longs
    indexes: Longs


class Work(NamedTuple):
    """One search's stacks and scratch. `counts` is all 0 and `local` all -1 between steps."""

    state: NDArray[Any]
    nodes: NDArray[Any]
    entries: NDArray[Any]
    ints: Ints
    words: Words
    path: Ints
    counts: Longs
    local: Ints
    planes: Longs
    records: Ints
    record_counts: Longs


@inline
def _intersect_entries(
    node: Any, entries: Any, words: Words, state: Any, out: Any, out_words: Words
) -> int:
    """The frequent entries of the node's next child, from bitsets. Returns how many."""
    chosen, width = entries[node.next], node.width
    own, planes = words[chosen.at : chosen.at + width], words[node.base :]
    support, min_count, free = chosen.count, state.min_count, node.free_word
    found = 0
    for index in range(node.next if state.kind == ALL else node.entries):
        other = entries[index]
        if width == 1:
            both = own[0] & words[np.uint64(other.at)]
            out_words[np.uint64(free)] = both
            count = popcount(both) << np.int64(planes[0])
        else:
            count = intersect(own, words[other.at :], planes, out_words[free:])
        if index > node.next and count == support:
            return _COVERED
        entry = out[np.uint64(found)]
        entry.item, entry.count, entry.at = index, count, free
        kept = (count >= min_count) & (index != node.next)
        found += kept
        free += width * kept
    return found


@helper
def _frequent_entries(stream: Ints, bound: int, counts: Longs, min_count: int, out: Any) -> int:
    """List the items that `counts` shows to be frequent, ascending, and zero it."""
    found = 0
    scan = bound <= 2 * len(stream)
    for index in range(bound if scan else len(stream)):
        item = index if scan else min(np.int64(np.uint32(stream[index])), bound)
        count = counts[np.uint64(item)]
        counts[np.uint64(item)] = 0
        if count >= min_count:
            at = found
            while at and out[at - 1].item > item:
                out[at] = out[at - 1]
                at -= 1
            out[at].item, out[at].count = item, count
            found += 1
    return found


@inline
def _sort_by_count(entries: Any, size: int) -> None:
    """Most frequent first, so that rare entries get the long lists of extensions."""
    for index in range(1, size):
        item, count, at = entries[index].item, entries[index].count, entries[index].at
        to = index
        while to and entries[np.uint64(to - 1)].count < count:
            entries[np.uint64(to)] = entries[np.uint64(to - 1)]
            to -= 1
        entry = entries[np.uint64(to)]
        entry.item, entry.count, entry.at = item, count, at


@inline
def _record(work: Work, state: Any, length: int, optional: int, count: int) -> None:
    """Write the path as a record, if any of the sets that it stands for has a wanted size."""
    sets, items = record_size(length - optional, optional, state.min_size, state.max_size)
    if sets:
        record, added = work.records[state.used :], work.path[state.shared : length]
        record[0], record[1] = state.shared, len(added)
        for index in range(len(added)):
            record[index + 2] = added[index]
        work.record_counts[state.records] = count
        state.used += len(added) + 2
        state.records += 1
        state.shared = length
        state.sets += sets
        state.items += items
        state.longest = max(state.longest, length)


@kernel
def search(root: Root, work: Work, stop: NDArray[np.uint8]) -> int:
    """Search on from `work.state` until done, the piece is full, or a stack needs to grow.

    A record is `shared, n, n ranks`: the first `shared` ranks of the record before, and n more.
    An optional rank is written as its complement. A step changes nothing until it is sure of its
    room, so the caller can grow a stack, zero `work.counts`, and call again.
    """
    state, path = work.state[0], work.path
    guarded = state.kind != ALL
    while state.depth >= 0 and not stopped(stop):
        node, child = work.nodes[state.depth], work.nodes[state.depth + 1]
        if node.next >= node.end:
            state.depth -= 1
            continue
        if state.sets >= state.piece_sets or state.records == len(work.record_counts):
            return PIECE_FULL
        if state.used + state.items // 16 + len(path) + 2 > len(work.records):
            return PIECE_FULL

        at_root = state.depth == 0
        entries = root.entries if at_root else work.entries[node.first :]
        support = entries[node.next].count
        required = node.length - node.optional + 1
        if support < state.min_count or required > state.max_size:
            node.next += 1
            continue
        bound = node.entries if guarded else node.next * (required < state.max_size)
        child.first = 0 if at_root else node.first + node.entries
        out, stream = work.entries[child.first :], work.ints[node.free_int :]
        if len(out) <= bound:
            return NEEDS_ENTRIES

        found = used = 0
        if bound and node.width:
            if node.free_word + (bound + 1) * node.width > len(work.words):
                return NEEDS_WORDS
            words = root.words if at_root else work.words
            found = _intersect_entries(node, entries, words, state, out, work.words)
        elif bound:
            for part in range(len(root.bases) if at_root else 1):
                block = root.ints[root.bases[part] :] if at_root else work.ints[node.base :]
                index = block[(root.indexes[part] if at_root else node.index) + node.next :]
                starts = block[index[0] : index[1]]
                used = gather_rows(block, starts, bound, work.counts, stream, used)
                if used < 0:
                    return NEEDS_INTS
            if 2 * used + bound + 4 > len(stream):
                return NEEDS_INTS
            stream[used] = END
            work.counts[node.next] = 0
            found = _frequent_entries(stream[:used], bound, work.counts, state.min_count, out)

        path[node.length] = entries[node.next].item
        state.shared = min(state.shared, node.length)
        length, optional, perfect = node.length + 1, node.optional, node.optional
        kept = extensions = 0
        for candidate in range(found):
            number, count, at = out[candidate].item, out[candidate].count, out[candidate].at
            item = entries[np.uint64(number)].item
            if count == support:
                if number > node.next:
                    found = _COVERED
                    break
                perfect += 1
                if guarded or optional < MOST_OPTIONAL:
                    path[length] = item if guarded else ~item
                    length += 1
                    optional += not guarded
                    continue
            entry = out[np.uint64(kept)]
            entry.item, entry.count, entry.at = item, count, at if node.width else number
            kept += 1
            extensions += number < node.next
        if found == _COVERED:
            node.next += 1
            continue

        if extensions and length + extensions >= state.min_size:
            child.extensions, child.entries, child.next, child.end = extensions, kept, 0, extensions
            child.length, child.optional = length, optional
            child.width, child.base = node.width, node.base
            child.free_int, child.free_word = node.free_int, node.free_word + found * node.width
            if at_root and node.width:
                # The planes move too, so that all of the child's words are in one array.
                child.base = child.free_word
                child.free_word += node.width
                for word in range(node.width):
                    work.words[child.base + word] = root.words[word]
            elif not node.width and (guarded or (kept > 1 and required + 1 < state.max_size)):
                if not _lay_out(work, child, stream, used + 1):
                    return NEEDS_WORDS
            if child.width > 1:
                _sort_by_count(out, extensions)
            state.depth += 1

        node.next += 1
        if not guarded and perfect > state.most_perfect:
            state.most_perfect, state.most_perfect_base = perfect, required
        if state.kind != MAXIMAL or kept == 0:
            _record(work, state, length, optional, support)
    return DONE


@helper
def _lay_out(work: Work, node: Any, stream: Ints, length: int) -> bool:
    """Turn gathered rows into the node's database. False if there is no room for its bitsets."""
    entries, local = work.entries[node.first : node.first + node.entries], work.local
    for number in range(len(entries)):
        local[entries[number].at] = number
    length, rows, reads = reduce_rows(stream[:length], local, node.extensions)
    for number in range(len(entries)):
        local[entries[number].at] = -1

    pairs = node.extensions * node.entries // 2
    if pairs * (rows // 64 + work.planes[33]) * work.planes[32] > 16 * (reads + 4 * length):
        node.base, node.index = node.free_int, length
        node.free_int += list_rows(stream, length, node.extensions)
        return True
    width, top = plan_planes(stream[:length], work.planes)
    node.width, node.base = max(width, 1), node.free_word
    node.free_word += (node.entries + 1) * node.width
    if node.free_word > len(work.words):
        return False
    set_bits(stream[:length], work.planes, top, node.width, work.words[node.base : node.free_word])
    for number in range(len(entries)):
        entries[number].at = node.base + (number + 1) * node.width
    return True
