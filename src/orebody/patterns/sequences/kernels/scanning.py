"""Extending a pattern by scanning what follows its occurrences, as PrefixSpan does.

An *occurrence* is three numbers: a position where a match of the pattern can end, its sequence's
header, and the position before which the rest of a match must lie. A list of them is in order of
position. It has every such position, since under a time limit the first match may not be the one
that goes on, and an itemset may grow at any of them. Of the matches that end at one position, it
keeps the one that began last. With no limits and no event of several items, each sequence's first
occurrence is enough.
"""

import numpy as np

from orebody._support.jit import inline, lean_kernel, prefetch, signed
from orebody.patterns.sequences.kernels.steps import (
    LATEST,
    SOONEST,
    WINDOW,
    Ints,
    Longs,
    StepArray,
    end_of,
    reached,
)

POSITION, HEADER, LIMIT = range(3)
CELLS = 3
"""In an occurrence."""
SIZE_BITS = 32
_AHEAD = 16 * CELLS


@lean_kernel
def list_starts(steps: Ints, out: Ints) -> int:
    """The occurrences of the empty pattern, as far as `out` has room. Returns their cells."""
    header = at = 0
    while header < len(steps):
        end = end_of(steps, header)
        if at < len(out):
            out[at + POSITION], out[at + HEADER], out[at + LIMIT] = header, header, end
        header, at = end, at + CELLS
    return at


@inline
def _fetch(data: StepArray, found: Ints, at: int) -> None:
    """Occurrences lie too far apart for the processor to foresee them."""
    position = int(found[np.uint64(min(at, len(found) - CELLS) + POSITION)])
    prefetch(data.steps, position + 1)
    if len(data.reach) > 3:
        prefetch(data.reach, 3 * position)


@inline
def later_span(reach: Ints, found: Ints, at: int, event_end: int) -> tuple[int, int]:
    """The positions that are best reached as a new event from the occurrence at `at`.

    The spans of a list do not overlap. Where two occurrences reach a position, the later one has
    the later limit, so it takes it.
    """
    header, limit = found[np.uint64(at + HEADER)], int(found[np.uint64(at + LIMIT)])
    if not len(reach):
        repeated = at > 0 and found[np.uint64(at - CELLS + HEADER)] == header
        return event_end, event_end if repeated else limit
    position = int(found[np.uint64(at + POSITION)])
    if position == header:
        return event_end, limit
    stop = min(limit, reached(reach, position, LATEST))
    if at + CELLS < len(found):
        stop = min(stop, reached(reach, int(found[np.uint64(at + CELLS + POSITION)]), SOONEST))
    return reached(reach, position, SOONEST), stop


@inline
def vote(
    votes: Longs, touched: Ints, met: int, best: int, step: int, voter: int
) -> tuple[int, int]:
    """Count an occurrence of `step`, and its sequence if that is new. Returns the number of steps
    `met` so far, and the `best` of their second entries.

    A step has two entries: its last voter, and its voters above SIZE_BITS bits of occurrences.
    Both are 0 between uses, so a voter is never 0.
    """
    cell = np.uint64(2 * step)
    last, sums = votes[cell], votes[cell + np.uint64(1)]
    sums += (np.int64(last != voter) << SIZE_BITS) + 1
    votes[cell], votes[cell + np.uint64(1)] = voter, sums
    touched[np.uint64(met)] = step
    return met + int(last == 0), max(best, sums)


@lean_kernel
def count_extensions(
    data: StepArray, found: Ints, spare: int, votes: Longs, touched: Ints
) -> tuple[int, int]:
    """Let these occurrences' sequences vote for the steps that extend them, until every step has
    missed over `spare` votes. Returns how many steps it listed in `touched`, and its work."""
    steps, reach = data
    met = work = voters = voter = best = 0
    for at in range(0, min(_AHEAD, len(found)), CELLS):
        _fetch(data, found, at)
    for at in range(0, len(found), CELLS):
        _fetch(data, found, at + _AHEAD)
        before, voter = voter, int(found[np.uint64(at + HEADER)]) + 1
        voters += signed(voter != before)
        if voters - 1 - (best >> SIZE_BITS) > spare:
            break
        position, limit = int(found[np.uint64(at + POSITION)]) + 1, found[np.uint64(at + LIMIT)]
        while position < limit and steps[np.uint64(position)] & 1:
            met, best = vote(votes, touched, met, best, steps[np.uint64(position)], voter)
            position += 1
            work += 1
        start, stop = later_span(reach, found, at, position)
        work += max(stop - start, 0) + 4
        for position in range(start, stop):
            met, best = vote(votes, touched, met, best, steps[np.uint64(position)] & ~1, voter)
    return met, work


@inline
def _append(reach: Ints, position: int, header: int, limit: int, out: Ints, cell: int) -> int:
    limit = min(limit, reached(reach, position, WINDOW)) if len(reach) else limit
    out[np.uint64(cell + POSITION)], out[np.uint64(cell + HEADER)] = position, header
    out[np.uint64(cell + LIMIT)] = limit
    return cell + CELLS


@lean_kernel
def deliver(data: StepArray, found: Ints, firsts: bool, cells: Longs, out: Ints) -> None:
    """Write the occurrences of each step's extension to `out`, from `cells[step]` unless it is -1.

    Those entries of `cells` move on as they are used. If only the `firsts` of each sequence are
    wanted, an occurrence with no sequence must stand before each list.
    """
    steps, reach = data
    for at in range(0, len(found), CELLS):
        _fetch(data, found, at + _AHEAD)
        header, limit = signed(found[np.uint64(at + HEADER)]), signed(found[np.uint64(at + LIMIT)])
        position = int(found[np.uint64(at + POSITION)]) + 1
        while position < limit and steps[np.uint64(position)] & 1:
            step = np.uint32(steps[np.uint64(position)])
            if cells[step] >= 0:
                cells[step] = _append(reach, position, header, limit, out, cells[step])
            position += 1
        start, stop = later_span(reach, found, at, position)
        for position in range(start, stop):
            step = np.uint32(steps[np.uint64(position)] & ~1)
            cell = cells[step]
            if cell >= 0 and not (firsts and out[np.uint64(cell - CELLS + HEADER)] == header):
                cells[step] = _append(reach, position, header, limit, out, cell)
