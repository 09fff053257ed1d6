"""Split itemsets into antecedent and consequent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, lean_kernel, stopped
from orebody.patterns.rules.kernels.set_table import (
    ABSENT,
    Int,
    SetTable,
    Tape,
    append_rule,
    expect_subsets,
    find_subset,
)

ANTECEDENT, CONSEQUENT = 1, 2
MAX_DEPTH = 64
"""Reaching depth d takes 2^d steps, so no search gets this deep."""


class Limits(NamedTuple):
    min_confidence: float
    max_consequent: int
    sides: NDArray[np.uint8]
    """For each item, the bits of the sides that it may take."""


class Stack(NamedTuple):
    """Scratch space. A place is a position within the set being split."""

    roles: NDArray[np.uint8]
    """The side that each place is on now."""
    candidates: NDArray[np.int32]
    """[depth, i]: the places that may join the consequent at each depth."""
    sizes: NDArray[np.int64]
    cursors: NDArray[np.int64]


def new_stack(longest: int) -> Stack:
    return Stack(
        np.zeros(longest, np.uint8),
        np.zeros((MAX_DEPTH, longest), np.int32),
        np.zeros(MAX_DEPTH, np.int64),
        np.zeros(MAX_DEPTH, np.int64),
    )


@helper
def _split_one(
    table: SetTable, whole: Int, limits: Limits, stack: Stack, tape: Tape, stop: NDArray[np.uint8]
) -> bool:
    """Grow consequents depth first. Returns False if the tape overflowed or the job stopped.

    Moving an item to the consequent can only lower confidence. So a consequent that fails is not
    grown, and one that holds is grown only by the places that held before it at its own depth.
    """
    roles, candidates, sizes, cursors = stack
    first = table.offsets[whole]
    size = table.offsets[whole + 1] - first
    key = fixed = free = 0
    for place in range(size):
        code = table.codes[first + place]
        allowed = limits.sides[code]
        if allowed == 0:
            return True
        roles[place] = CONSEQUENT if allowed == CONSEQUENT else ANTECEDENT
        if allowed == CONSEQUENT:
            key ^= table.item_keys[code]
            fixed += 1
        elif allowed != ANTECEDENT:
            candidates[0, free] = place
            free += 1
    room = (limits.max_consequent if limits.max_consequent < size else size - 1) - fixed
    if room < 0 or room + fixed == 0:
        return True

    sizes[0], sizes[1], cursors[0] = free, 0, 0
    # Depth -1 tests the items that can only be consequents, before any other joins them.
    depth = -1 if fixed else 0
    place = 0
    while True:
        if depth >= 0:
            if cursors[depth] == sizes[depth] or depth == room:
                if depth == 0:
                    return True
                depth -= 1
                place = candidates[depth, cursors[depth] - 1]
                roles[place] = ANTECEDENT
                key ^= table.item_keys[table.codes[first + place]]
                candidates[depth + 1, sizes[depth + 1]] = place
                sizes[depth + 1] += 1
                continue
            place = candidates[depth, cursors[depth]]
            cursors[depth] += 1
            roles[place] = CONSEQUENT
            key ^= table.item_keys[table.codes[first + place]]

        antecedent = find_subset(table, table.keys[whole] ^ key, whole, roles, ANTECEDENT, tape)
        holds = (
            antecedent != ABSENT
            and table.counts[whole] / table.counts[antecedent] >= limits.min_confidence
        )
        if holds or antecedent == ABSENT:
            if depth == 0 and fixed == 0:
                consequent: Int = np.int64(table.codes[first + place])
            else:
                consequent = find_subset(table, key, whole, roles, CONSEQUENT, tape)
            append_rule(tape, whole, antecedent, consequent)
        if tape.used[0] > len(tape.cells) or stopped(stop):
            return False
        if holds:
            depth += 1
            cursors[depth], sizes[depth + 1] = 0, 0
        elif depth < 0:
            return True
        else:
            roles[place] = ANTECEDENT
            key ^= table.item_keys[table.codes[first + place]]


@lean_kernel
def split_sets(
    table: SetTable,
    wholes: NDArray[np.int32],
    limits: Limits,
    stack: Stack,
    tape: Tape,
    stop: NDArray[np.uint8],
) -> int:
    """Put the rules of the rows `wholes` on the tape. Returns how many rows it finished."""
    for index in range(len(wholes)):
        if index + 1 < len(wholes):
            expect_subsets(table, np.int64(wholes[index + 1]))
        before = tape.used[0]
        if not _split_one(table, np.int64(wholes[index]), limits, stack, tape, stop):
            tape.used[0] = before
            return index
    return len(wholes)


@lean_kernel
def mark_crossing(
    table: SetTable, rules: NDArray[np.int32], categories: NDArray[np.int32], out: NDArray[np.bool_]
) -> None:
    """Set `out` for the rules, three rows each, whose two sides have no category in common."""
    offsets, codes = table.offsets, table.codes
    for rule in range(len(rules)):
        antecedent, consequent = rules[rule, 1], rules[rule, 2]
        out[rule] = True
        for left in range(offsets[antecedent], offsets[antecedent + 1]):
            for right in range(offsets[consequent], offsets[consequent + 1]):
                if categories[codes[left]] == categories[codes[right]]:
                    out[rule] = False
