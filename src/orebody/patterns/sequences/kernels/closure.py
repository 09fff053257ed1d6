"""Whether an item can be inserted into a pattern, as BIDE asks (Wang and Han, 2004).

A pattern of k itemsets has 2k + 1 *slots*: even ones are the gaps around its itemsets, and odd
ones the itemsets themselves. An item fits a slot in a sequence if it lies between the earliest
match of the itemsets before that slot and the latest match of those after it.

A pattern is closed if no item fits a slot in all its sequences. Under the *early* test, the last
itemset keeps its earliest match. An item that still fits then fits every extension of the pattern
too, so none of those is closed.
"""

from typing import NamedTuple

import numpy as np

from orebody._support.jit import helper, inline, lean_kernel, signed
from orebody.patterns.sequences.kernels.scanning import SIZE_BITS, vote
from orebody.patterns.sequences.kernels.steps import Ints, Longs, end_of


class ClosureRoom(NamedTuple):
    """What a search needs to make an `Insertion`."""

    headers: Ints
    cuts: Ints
    matches: Ints
    wide: bool


class Insertion(NamedTuple):
    """A pattern, the sequences that hold it, and room to work in."""

    steps: Ints
    headers: Ints
    pattern: Ints
    cuts: Ints
    """Where each of the pattern's itemsets starts, and where the last one ends."""
    matches: Ints
    """A row for each of the first sequences, and one for any other. For j from 0 to k it has where
    the earliest match of the first j itemsets ends; then where the latest match of the others
    starts; and last the least j for which that is known yet."""
    votes: Longs
    touched: Ints


@inline
def cut_pattern(pattern: Ints, cuts: Ints) -> int:
    """Fill `cuts`, and return how many there are."""
    itemsets = 0
    for at in range(len(pattern)):
        cuts[itemsets] = at
        itemsets += 1 - (pattern[at] & 1)
    cuts[itemsets] = len(pattern)
    return itemsets + 1


@inline
def _event_end(steps: Ints, at: int, end: int) -> int:
    at += 1
    while at < end and steps[np.uint64(at)] & 1:
        at += 1
    return at


@inline
def _event_start(steps: Ints, at: int) -> int:
    while steps[np.uint64(at)] & 1:
        at -= 1
    return at


@inline
def _has_the_rest(test: Insertion, at: int, end: int, first: int, last: int) -> bool:
    """Whether the event of the step at `at` goes on with `pattern[first + 1 : last]`."""
    steps, found, at = test.steps, first + 1, at + 1
    while found < last and at < end and steps[np.uint64(at)] & 1:
        found += int(steps[np.uint64(at)] == test.pattern[np.uint64(found)])
        at += 1
    return found == last


@inline
def _find(test: Insertion, number: int, at: int, end: int, direction: int) -> int:
    """Where itemset `number` next starts, from `at` on in this direction. It must be there."""
    first, last = int(test.cuts[np.uint64(number)]), int(test.cuts[np.uint64(number + 1)])
    wanted = test.pattern[np.uint64(first)] | 1
    while True:
        while test.steps[np.uint64(at)] | 1 != wanted:
            at += direction
        if _has_the_rest(test, at, end, first, last):
            return at
        at += direction


@inline
def _match_earliest(test: Insertion, header: int, row: int) -> None:
    """Fill a row of `matches` as far as that does not depend on the slot."""
    steps, matches, itemsets = test.steps, test.matches, len(test.cuts) - 1
    end, at = end_of(steps, header), header + 1
    matches[np.uint64(row)] = at
    for number in range(itemsets):
        at = _event_end(steps, _find(test, number, at, end, 1), end)
        matches[np.uint64(row + number + 1)] = at
    matches[np.uint64(row + 2 * itemsets + 1)] = end
    matches[np.uint64(row + 2 * itemsets + 2)] = itemsets


@inline
def _match_latest(test: Insertion, row: int, wanted: int, early: bool) -> int:
    """Where the latest match of the itemsets from number `wanted` on starts."""
    matches, itemsets = test.matches, len(test.cuts) - 1
    before = row + itemsets + 1
    end, done = int(matches[np.uint64(before + itemsets)]), np.uint64(before + itemsets + 1)
    for number in range(matches[done] - 1, wanted - 1, -1):
        last = early and number == itemsets - 1
        at = int(matches[np.uint64(row + itemsets if last else before + number + 1)]) - 1
        matches[np.uint64(before + number)] = _event_start(
            test.steps, _find(test, number, at, end, -1)
        )
        matches[done] = number
    return int(matches[np.uint64(before + wanted)])


@inline
def _second(test: Insertion, start: int, stop: int, voter: int, alive: int) -> int:
    """Vote only for the `alive` items that no voter has missed. Returns how many those now are."""
    seconded = 0
    while start < stop and seconded < alive:
        cell = np.uint32(test.steps[np.uint64(start)] & ~1)
        unbroken = signed(test.votes[cell] == voter - 1)
        test.votes[cell] += unbroken
        seconded, start = seconded + unbroken, start + 1
    return seconded


@inline
def _poll(test: Insertion, slot: int, early: bool, spare: int, known: int) -> tuple[int, int, int]:
    """Let each sequence vote for the items that fit, until all have missed over `spare` votes.

    `known` sequences have their rows of `matches`. Returns the most that every item missed,
    the items voted for, and the new `known`.
    """
    steps, votes, touched, cuts = test.steps, test.votes, test.touched, test.cuts
    number, width = slot >> 1, len(cuts)
    last_kept = len(test.matches) // (2 * width + 1) - 1
    # The last itemset may grow, and so match a later event. Then each of those must agree.
    by_event = early and slot == 2 * width - 3
    voters = best = met = alive = 0
    for index in range(len(test.headers)):
        row = (2 * width + 1) * min(index, last_kept)
        if index >= min(known, last_kept):
            _match_earliest(test, int(test.headers[np.uint64(index)]), row)
            known = max(known, index + 1)
        start = int(test.matches[np.uint64(row + number)])
        stop = _match_latest(test, row, number + (slot & 1), early)
        voters += int(not by_event)
        if not slot & 1 and not spare and index:
            alive = _second(test, start, stop, voters, met if index == 1 else alive)
            best += int(alive > 0) << SIZE_BITS
        elif not slot & 1:
            for at in range(start, stop):
                met, best = vote(votes, touched, met, best, steps[np.uint64(at)] >> 1, voters)
        else:
            itemset = test.pattern[cuts[number] : cuts[number + 1]]
            for first in range(start, stop):
                if steps[np.uint64(first)] | 1 != itemset[0] | 1 or not _has_the_rest(
                    test, first, stop, cuts[number], cuts[number + 1]
                ):
                    continue
                voters, own = voters + int(by_event), 0
                for at in range(_event_start(steps, first), _event_end(steps, first, stop)):
                    code = steps[np.uint64(at)] >> 1
                    if own < len(itemset) and code == itemset[own] >> 1:
                        own += 1
                    elif own < len(itemset) or not by_event:
                        met, best = vote(votes, touched, met, best, code, voters)
        if voters - (best >> SIZE_BITS) > spare:
            break
    return voters - (best >> SIZE_BITS), met, known


@inline
def _clear(test: Insertion, met: int) -> None:
    for code in test.touched[:met]:
        test.votes[2 * code] = test.votes[2 * code + 1] = 0


@helper
def can_insert(test: Insertion, early: bool, spare: int, wide: bool, known: int) -> int:
    """0, unless some item fits one slot, before the last gap, in all but `spare` of the sequences.
    Then it is the number of rows of `matches` that a second test can take as `known`.

    Unless some event is `wide`, with several items, only gaps can take an item.
    """
    itemsets = len(test.cuts) - 1
    cells = 2 * itemsets + 3
    for done in range(cells - 1, min(known * cells, len(test.matches)), cells):
        test.matches[done] = itemsets
    # The newest slots are the likeliest, since the shorter pattern has passed this test.
    for slot in range(2 * itemsets - 2 + int(wide), -1, int(wide) - 2):
        missed, met, known = _poll(test, slot, early, spare, known)
        _clear(test, met)
        if missed <= spare:
            return known
    return 0


@lean_kernel
def count_misses(test: Insertion, early: bool, misses: Longs) -> None:
    """Write how many votes each item misses in each slot: a row a slot, and a column a code."""
    known = 0
    for slot in range(len(misses)):
        missed, met, known = _poll(test, slot, early, 1 << 62, known)
        best = 0
        for code in test.touched[:met]:
            best = max(best, test.votes[2 * code + 1] >> SIZE_BITS)
        for code in range(misses.shape[1]):
            misses[slot, code] = missed + best - (test.votes[2 * code + 1] >> SIZE_BITS)
        _clear(test, met)
