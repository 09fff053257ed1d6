"""Depth-first search for frequent itemsets, after Eclat and LCM.

A node is an itemset, with its conditional baskets over the items still frequent beside it: its
*entries*. Child j adds entry j, and may go on to add only entries before j, so each set is met
once. An entry that is in all of a node's baskets is a *perfect extension*: it changes no count,
so it is recorded as optional instead of being branched on.

For closed and maximal sets, the entries that a node may not add stay on as *guards*. A guard in
all of the node's baskets shows that nothing below it is closed; any entry at all shows that the
node is not maximal.

A node's baskets are ranked rows with row lists while they are sparse, and bitsets from then on.
The first bitsets may come with *links* (see `pairs`).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, stopped
from orebody.patterns.itemsets.kernels.bitsets import COMPACTING_WORDS
from orebody.patterns.itemsets.kernels.children import (
    RULED_OUT,
    count_whole_tail,
    frequent_entries,
    intersect_entries,
    lay_out,
    sort_by_count,
    thin_out,
)
from orebody.patterns.itemsets.kernels.expansion import MOST_OPTIONAL, record_size
from orebody.patterns.itemsets.kernels.pairs import linked_entries
from orebody.patterns.itemsets.kernels.ranking import Ints, Words
from orebody.patterns.itemsets.kernels.rows import SLACK, count_rows, gather_rows
from orebody.patterns.itemsets.kernels.spans import rest, span
from orebody.patterns.itemsets.kernels.state import (
    ALL,
    DONE,
    MAXIMAL,
    NEEDS_ENTRIES,
    NEEDS_INTS,
    NEEDS_WORDS,
    PACK_FULL,
    RANDOM_RANGE,
    SearchIndex,
    Stacks,
)


@inline
def _passed_over(state: Any) -> bool:
    """When sampling, whether to skip this child. The generator is Park and Miller's."""
    if state.skipping:
        state.random = state.random * 48271 % RANDOM_RANGE
    return bool(state.random < state.skipping)


@inline
def _record(state: Any, path: Any, optional: int, support: int, work: Stacks) -> None:
    """Write the path as a record, if any of the sets that it stands for has a wanted size."""
    sets, items = record_size(len(path) - optional, optional, state.min_size, state.max_size)
    if sets:
        record, added = rest(work.records, state.used), rest(path, state.shared)
        record[0], record[1] = state.shared, len(added)
        for index in range(len(added)):
            record[index + 2] = added[index]
        state.used += len(added) + 2
        state.shared = len(path)
        state.sets += sets
        state.items += items
        state.longest = max(state.longest, len(path))
        work.record_counts[np.uint64(state.records)] = support
        work.sets_by_depth[np.uint64(state.depth)] += sets
        state.records += 1


@inline
def _gather(root: SearchIndex, node: Any, at_root: bool, bound: int, ints: Ints) -> int:
    """Copy the rows of the node's next entry to the free `ints`, cut before entry `bound`.

    Returns their length, or -1 if there is no room for them and their own row lists.
    """
    ranked, used = ints[node.free_int :], 0
    for part in range(len(root.bases) if at_root else 1):
        block = root.ints[root.bases[part] :] if at_root else ints[node.start :]
        index = block[(root.indexes[part] if at_root else node.index) + node.next :]
        used = gather_rows(block, block[index[0] : index[1]], bound, ranked, used)
        if used < 0 or 2 * used + bound + 2 * SLACK > len(ranked):
            return -1
    return used


@inline
def _absorb_perfect(
    state: Any, node: Any, child: Any, entries: Any, place: int, found: Any, path: Ints
) -> bool:
    """Make the child of `entries[place]`: of the entries `found` frequent beside it, the perfect
    extensions go to its path, and the rest become its own entries.

    False if a guard is among the perfect ones.
    """
    chosen, guarded = entries[np.uint64(place)], state.kind != ALL
    path[np.uint64(node.length)] = chosen.code
    state.shared = min(state.shared, node.length)
    length, optional, perfect = node.length + 1, node.optional, node.optional
    support, kept, extensions = chosen.count, 0, 0
    for candidate in range(len(found)):
        number, count, at = found[candidate].code, found[candidate].count, found[candidate].at
        item = entries[np.uint64(number)].code
        if count == support:
            if number > place:
                return False
            perfect += 1
            if guarded or optional < MOST_OPTIONAL:
                path[np.uint64(length)] = item if guarded else ~item
                length += 1
                optional += not guarded
                continue
        entry = found[np.uint64(kept)]
        entry.code, entry.count, entry.at = item, count, at if node.width else number
        kept += 1
        extensions += number < place
    child.length, child.optional = length, optional
    child.entries, child.extensions = kept, extensions
    if not guarded and perfect > state.most_perfect:
        state.most_perfect, state.most_perfect_base = perfect, node.length - node.optional + 1
    return True


@inline
def _take_whole_tail(state: Any, child: Any, entries: Any, planes: Words, work: Stacks) -> int:
    """Add all of a maximal search's extensions at once, if that set is frequent, and return its
    count. The child then keeps an entry only if a guard extends it."""
    count = count_whole_tail(child, entries, planes, work.words, state.min_count)
    if count:
        for number in range(child.extensions):
            work.path[child.length + number] = entries[number].code
        child.length += child.extensions
        child.extensions, child.entries = 0, count == RULED_OUT
    return count


@lean_kernel
def search(root: SearchIndex, work: Stacks, stop: NDArray[np.uint8]) -> int:
    """Search on from `work.state` until done, the pack is full, or a stack needs to grow.

    A record is `shared, n, n codes`: the first `shared` codes of the record before, and n more.
    An optional code is written as its complement. A step changes nothing until it is sure of its
    room, so the caller can grow a stack and call again.
    """
    state, path = work.state[0], work.path
    guarded = state.kind != ALL
    while state.depth >= 0 and not stopped(stop):
        node, child = work.nodes[np.uint64(state.depth)], work.nodes[np.uint64(state.depth + 1)]
        if node.next >= node.end:
            state.depth -= 1
            continue
        if state.sets >= state.pack_sets or state.records == len(work.record_counts):
            return PACK_FULL
        if max(state.used, state.items >> 5) + len(path) + 2 > len(work.records):
            return PACK_FULL

        at_root, place = state.depth == 0, node.next
        entries = root.entries if at_root else span(work.entries, node.first, node.entries)
        words, chosen = root.words if at_root else work.words, entries[np.uint64(place)]
        support, required = chosen.count, node.length - node.optional + 1
        if support < state.min_count or required > state.max_size or _passed_over(state):
            node.next += 1
            continue
        bound = node.entries if guarded else place * (required < state.max_size)
        child.first = 0 if at_root else node.first + node.entries
        out = rest(work.entries, child.first)
        if len(out) <= bound + node.entries:
            return NEEDS_ENTRIES

        # Find which of the node's entries are frequent beside the chosen one.
        found = used = 0
        if bound and node.width:
            if node.index:
                linked = out[bound + 1 :]
                bound, place = linked_entries(node, entries, words[node.index :], linked)
                entries = linked[:bound]
            if node.free_word + (2 * bound + 4) * node.width + COMPACTING_WORDS > len(work.words):
                return NEEDS_WORDS
            found = intersect_entries(state, node, entries, place, words, out, work.words)
        elif bound:
            used = _gather(root, node, at_root, bound, work.ints)
            if used < 0:
                return NEEDS_INTS
            ranked = work.ints[node.free_int : node.free_int + used]
            count_rows(ranked, bound, work.counts)
            work.counts[place] = 0
            found = frequent_entries(ranked, bound, work.counts, state.min_count, out)
        if found == RULED_OUT or not _absorb_perfect(
            state, node, child, entries, place, span(out, 0, found), path
        ):
            node.next += 1
            continue

        # Give the child its baskets, if it has children of its own.
        descend = child.extensions > 0 and child.length + child.extensions >= state.min_size
        if descend:
            own = span(out, 0, child.entries)
            child.next, child.end = 0, child.extensions
            child.width, child.start, child.index = node.width, node.start, 0
            child.free_int, child.free_word = node.free_int, node.free_word + found * node.width
            needs_rows = guarded or (len(own) > 1 and required + 1 < state.max_size)
            if not node.width and needs_rows and not lay_out(state, child, own, used + 1, work):
                return NEEDS_WORDS
            if child.width > 1 and not child.index:
                sort_by_count(span(own, 0, child.extensions))
            if state.kind == MAXIMAL and child.width:
                planes = (words if node.width else work.words)[child.start :]
                count = _take_whole_tail(state, child, own, planes, work)
                support, descend = count or support, not count
            if descend and node.width and (at_root or child.extensions > 4):
                thin_out(state, child, own, chosen, words, work.words)

        node.next += 1
        if at_root:
            child.next = child.extensions * state.share // state.shares
            child.end = child.extensions * (state.share + 1) // state.shares
        if (state.kind != MAXIMAL or not child.entries) and not (at_root and state.share):
            _record(state, span(path, 0, child.length), child.optional, support, work)
        state.depth += descend
    return DONE
