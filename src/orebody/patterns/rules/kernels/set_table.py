"""A hash table from itemsets to their rows.

A set's key is the XOR of one random number per item, so dropping an item costs one XOR. `insert`
proves that each set's key leads to that set, which makes the lookup of any set in it exact.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lean_kernel, prefetch

Int = int | np.integer[Any]

ABSENT = -1
END_OF_SET = -1


class SetTable(NamedTuple):
    """Set `row` is `codes[offsets[row]:offsets[row + 1]]`, ascending. Row `c` is the set {c}."""

    offsets: NDArray[np.int64]
    codes: NDArray[np.int32]
    counts: NDArray[np.int64]
    item_keys: NDArray[np.int64]
    keys: NDArray[np.int64]
    slots: NDArray[np.int64]
    """A key's high half, its tag, and then its row; placed by its low bits, with linear probing."""


class Tape(NamedTuple):
    """A kernel's output: rules, as three rows each, or the sets that a table lacks."""

    cells: NDArray[np.int32]
    used: NDArray[np.int64]
    """One number. It passes the length of `cells` if they overflow."""
    takes_missing_sets: bool


@inline
def append(tape: Tape, value: Int) -> None:
    if tape.used[0] < len(tape.cells):
        tape.cells[tape.used[0]] = value
    tape.used[0] += 1


@inline
def append_rule(tape: Tape, whole: Int, antecedent: Int, consequent: Int) -> None:
    at = tape.used[0]
    if not tape.takes_missing_sets:
        if at + 3 <= len(tape.cells):
            tape.cells[at] = whole
            tape.cells[at + 1] = antecedent
            tape.cells[at + 2] = consequent
        tape.used[0] = at + 3


@inline
def _slot_of(slots: NDArray[np.int64], key: int) -> np.uint64:
    """The slot with this key's tag, or the empty one where it belongs."""
    mask = np.uint64(len(slots) - 1)
    slot = np.uint64(key) & mask
    while slots[slot] != ABSENT and (slots[slot] ^ key) >> 32:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inline
def expect_subsets(table: SetTable, whole: Int) -> None:
    """Start loading the slots of the subsets with one item fewer, which are looked up first."""
    for at in range(np.uint64(table.offsets[whole]), np.uint64(table.offsets[whole + 1])):
        key = table.keys[whole] ^ table.item_keys[np.uint32(table.codes[at])]
        prefetch(table.slots, key & (len(table.slots) - 1))


@lean_kernel
def insert(table: SetTable, start: int, end: int, repeated: NDArray[np.bool_]) -> bool:
    """Fill `keys` and `slots` for a range of rows, marking those that repeat an earlier row.

    Returns False if a set's key leads to a different set.
    """
    offsets, codes = table.offsets, table.codes
    for row in range(start, end):
        key = 0
        for at in range(offsets[row], offsets[row + 1]):
            key ^= table.item_keys[codes[at]]
        table.keys[row] = key
    for row in range(start, end):
        slot = _slot_of(table.slots, table.keys[row])
        twin = np.int32(table.slots[slot])
        if twin == ABSENT:
            table.slots[slot] = table.keys[row] >> 32 << 32 | row
            continue
        repeated[row] = True
        size = offsets[row + 1] - offsets[row]
        if size != offsets[twin + 1] - offsets[twin]:
            return False
        for at in range(size):
            if codes[offsets[row] + at] != codes[offsets[twin] + at]:
                return False
    return True


@helper
def _confirm(
    table: SetTable, row: Int, whole: Int, roles: NDArray[np.uint8], chosen: Int, tape: Tape
) -> Int:
    """`row` if it is the wanted subset. Otherwise ABSENT, and the subset goes on the tape."""
    first, before = table.offsets[whole], tape.used[0]
    same = row != ABSENT
    at = table.offsets[row] if same else 0
    end = table.offsets[row + 1] if same else 0
    for place in range(table.offsets[whole + 1] - first):
        if roles[place] & chosen:
            code = table.codes[first + place]
            same = same and at < end and table.codes[at] == code
            at += 1
            append(tape, code)
    if same and at == end:
        tape.used[0] = before
        return row
    append(tape, np.int32(END_OF_SET))
    return ABSENT


@inline
def find_subset(
    table: SetTable, key: int, whole: Int, roles: NDArray[np.uint8], chosen: int, tape: Tape
) -> Int:
    """The row of the subset of `whole` that has this key: its items whose role is in `chosen`.

    The subset must be in the table, unless the tape takes missing sets.
    """
    row = np.int64(np.int32(table.slots[_slot_of(table.slots, key)]))
    if tape.takes_missing_sets:
        return _confirm(table, row, whole, roles, np.int64(chosen), tape)
    return row


@lean_kernel
def list_offsets(starts: NDArray[np.int64], rows: NDArray[np.int32], out: NDArray[np.int32]) -> int:
    """Fill the offsets that the sets at `rows` have when laid end to end. Returns the last."""
    total = 0
    for index in range(len(rows)):
        row = np.uint32(rows[index])
        total += starts[row + 1] - starts[row]
        out[index + 1] = total
    return total


@lean_kernel
def gather(
    starts: NDArray[np.int64],
    codes: NDArray[np.int32],
    rows: NDArray[np.int32],
    labels: NDArray[Any],
    offsets: NDArray[np.int32],
    out: NDArray[Any],
) -> None:
    """Write the labels of the sets at `rows` to `out`, each from its place in `offsets`."""
    # Unsigned indices spare a check for negative ones on every item.
    for index in range(len(rows)):
        source, target = np.uint64(starts[rows[index]]), np.uint64(offsets[index])
        for at in range(np.uint64(offsets[index + 1] - offsets[index])):
            out[target + at] = labels[np.uint32(codes[source + at])]
