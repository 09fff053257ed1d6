"""Measuring ranked baskets, and sending their rows to the units that need them."""

from orebody._support.jit import inline, lean_kernel
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs


@inline
def _row_end(ranked: Ints, start: int) -> int:
    end = start + 1
    while ranked[end] >= 0:
        end += 1
    return end


@inline
def _append(row: Ints, weight: int, out: Ints) -> None:
    for index in range(len(row)):
        out[index] = row[index]
    out[0] = -weight


@lean_kernel
def measure_items(ranked: Ints, whole: bool, counts: Longs, volumes: Longs) -> None:
    """Add up each item's weight, and the length of its rows: `whole`, or as far as the item."""
    start = 0
    while start < len(ranked) - 1:
        end = _row_end(ranked, start)
        for at in range(start + 1, end):
            counts[ranked[at]] -= ranked[start]
            volumes[ranked[at]] += (end if whole else at + 1) - start
        start = end


@lean_kernel
def project(ranked: Ints, chunk_of: Ints, whole: bool, cursors: Longs, out: Ints) -> None:
    """Copy each row to every chunk that owns one of its items, at that chunk's cursor.

    With an empty `out` it only advances the cursors, which gives the sizes.
    """
    start = 0
    while start < len(ranked) - 1:
        end = _row_end(ranked, start)
        last = -1
        for at in range(end - 1, start + (not whole), -1):
            chunk = chunk_of[ranked[at]]
            if chunk >= 0 and chunk != last:
                row = ranked[start : end if whole else at + 1]
                if len(out):
                    _append(row, -row[0], out[cursors[chunk] :])
                cursors[chunk] += len(row)
                last = chunk
        start = end


@lean_kernel
def deal(ranked: Ints, turn: int, cursors: Longs, out: Ints) -> None:
    """Deal baskets round the groups like cards, from group `turn`, splitting heavy rows.

    `cursors` and `out` work as in `project`.
    """
    groups = len(cursors)
    start = 0
    while start < len(ranked) - 1:
        row = ranked[start : _row_end(ranked, start)]
        each, extra = divmod(-row[0], groups)
        for hand in range(groups if each else extra):
            group = (turn + hand) % groups
            if len(out):
                _append(row, each + (hand < extra), out[cursors[group] :])
            cursors[group] += len(row)
        turn = (turn + extra) % groups
        start += len(row)
