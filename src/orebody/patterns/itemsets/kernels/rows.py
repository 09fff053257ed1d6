"""Finding the ranked baskets that hold an item, and cutting them down to fewer items.

Rows are short and their lengths unpredictable, so these loops run flat over the whole array and
do without a branch at each row's end.
"""

import numpy as np

from orebody._support.jit import choose, helper, lean_kernel, prefetch, signed
from orebody._support.simd import LANES, copy_lanes, lanes_below
from orebody.patterns.itemsets.kernels.ranking import END, Ints, Longs

SLACK = 2 * LANES + 2
"""Rows are read and copied in whole vectors, which overshoot."""
_LOOKAHEAD = 16


@lean_kernel
def list_rows(block: Ints, length: int, items: int) -> int:
    """Index the rows in `block[:length]` in the space after it, and return the size in use.

    With `index = block[length:]`, the rows that hold item i start at the positions
    `block[index[i] : index[i + 1]]`. Items from `items` up are not indexed.
    It needs room for `2 * length + items + SLACK` numbers.
    """
    index = block[length : length + items + 2]
    cursors = index[1:]
    spare = np.uint32(items)  # Weights and unindexed items go here, which saves a branch.
    for item in range(items + 2):
        index[item] = 0
    for at in range(length):
        cursors[min(np.uint32(block[at]), spare)] += 1
    used = length + items + 2
    index[0] = used
    for item in range(items + 1):
        rows = cursors[item]
        cursors[item] = used
        used += rows
    start = 0
    for at in range(length):
        start = choose(block[at] < 0, at, start)
        slot = min(np.uint32(block[at]), spare)
        block[np.uint32(cursors[slot])] = start
        cursors[slot] += slot < spare
    return int(index[items]) + LANES


@helper
def gather_rows(block: Ints, starts: Ints, bound: int, out: Ints, used: int) -> int:
    """Append the rows at `starts` to `out[:used]`, cut before item `bound`, and close the array.

    Returns the length without the closing mark, or -1 if `out` is too short.
    """
    for row in range(min(_LOOKAHEAD, len(starts))):
        prefetch(block, signed(starts[row]))
    for row in range(len(starts)):
        if used + bound + SLACK > len(out):
            return -1
        ahead = signed(starts[np.uint64(min(row + _LOOKAHEAD, len(starts) - 1))])
        prefetch(block, ahead)
        prefetch(block, ahead + LANES)
        at = signed(starts[row])
        out[np.uint64(used)] = block[np.uint64(at)]
        taken = LANES
        while taken == LANES:
            copy_lanes(block, at + 1, out, used + 1)
            taken = lanes_below(block, at + 1, np.int32(bound))
            at += taken
            used += taken
        used += 1
    out[used] = END
    return used


@helper
def count_rows(ranked: Ints, bound: int, counts: Longs) -> None:
    """Add each item's weight to `counts`. Items are under `bound`, whose entry stays 0."""
    weight = 0
    for at in range(len(ranked)):
        value = signed(ranked[at])
        weight = choose(value < 0, value, weight)
        counts[min(np.uint64(value), np.uint64(bound))] -= weight
    counts[bound] = 0


@helper
def reduce_rows(ranked: Ints, local: Ints, extensions: int, starts: Ints) -> tuple[int, int, int]:
    """Renumber the items by `local`, and list in `starts` the rows that still matter: those with
    two items or more, of which the first is an extension.

    Returns its length, how many those rows are, and how many pairs of items they hold.
    """
    spare = np.uint64(len(local) - 1)
    length = marks = 0
    for at in range(len(ranked)):
        value = signed(ranked[at])
        item = signed(local[min(np.uint64(value), spare)])
        starts[np.uint64(marks)] = length
        ranked[np.uint64(length)] = choose(value < 0, value, item)
        marks += value < 0
        length += (value < 0) | (item >= 0)
    rows = pairs = 0
    for row in range(marks - 1):
        start = signed(starts[row])
        size = starts[row + 1] - start - 1
        useful = (size > 1) & (ranked[np.uint64(start + 1)] < extensions)
        starts[np.uint64(rows)] = start
        rows += useful
        pairs += useful * size * (size - 1) >> 1
    return length, rows, pairs
