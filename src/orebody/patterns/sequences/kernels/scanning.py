"""Extending a pattern by scanning what follows its occurrences, as PrefixSpan does.

An *occurrence* is three numbers: a position where a match of the pattern can end, its sequence's
header, and the position before which the rest of a match must lie. A list of them is in order of
position. It has every such position, since under a time limit the first match may not be the one
that goes on. Of the matches that end at one position, it keeps the one that began last.
"""

import numpy as np

from orebody._support.jit import inline, lean_kernel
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
    stop = min(limit, reached(reach, position, LATEST))
    if at + CELLS < len(found):
        stop = min(stop, reached(reach, int(found[np.uint64(at + CELLS + POSITION)]), SOONEST))
    return reached(reach, position, SOONEST), stop


@inline
def vote(tallies: Longs, touched: Ints, met: int, step: int, voter: int) -> int:
    """Count an occurrence of `step`, and its sequence if that is new. Returns the steps met.

    A step has two tallies: its last voter, and its voters above SIZE_BITS bits of occurrences.
    Both are 0 between uses, so a voter is never 0.
    """
    cell = np.uint64(2 * step)
    last, sums = tallies[cell], tallies[cell + np.uint64(1)]
    tallies[cell] = voter
    tallies[cell + np.uint64(1)] = sums + (np.int64(last != voter) << SIZE_BITS) + 1
    touched[np.uint64(met)] = step
    return met + int(last == 0)


@lean_kernel
def tally(data: StepArray, found: Ints, tallies: Longs, touched: Ints) -> tuple[int, int]:
    """Count the steps that extend these occurrences. Returns how many it listed in `touched`,
    and how many positions it read."""
    steps, reach = data
    met = work = 0
    for at in range(0, len(found), CELLS):
        position, voter = int(found[np.uint64(at + POSITION)]) + 1, found[at + HEADER] + 1
        limit = found[np.uint64(at + LIMIT)]
        while position < limit and steps[np.uint64(position)] & 1:
            met = vote(tallies, touched, met, steps[np.uint64(position)], voter)
            position += 1
            work += 1
        start, stop = later_span(reach, found, at, position)
        for position in range(start, stop):
            met = vote(tallies, touched, met, steps[np.uint64(position)] & ~1, voter)
        work += max(stop - start, 0) + 4
    return met, work


@inline
def _append(reach: Ints, found: Ints, at: int, position: int, out: Ints, cell: int) -> int:
    limit = int(found[np.uint64(at + LIMIT)])
    out[np.uint64(cell + POSITION)] = position
    out[np.uint64(cell + HEADER)] = found[np.uint64(at + HEADER)]
    out[np.uint64(cell + LIMIT)] = (
        min(limit, reached(reach, position, WINDOW)) if len(reach) else limit
    )
    return cell + CELLS


@lean_kernel
def deliver(data: StepArray, found: Ints, cells: Ints, out: Ints) -> None:
    """Write the occurrences of each step's extension to `out`, from `cells[step]` unless it is -1.

    Those entries of `cells` move on as they are used.
    """
    steps, reach = data
    for at in range(0, len(found), CELLS):
        position, limit = int(found[np.uint64(at + POSITION)]) + 1, found[np.uint64(at + LIMIT)]
        while position < limit and steps[np.uint64(position)] & 1:
            step = np.uint32(steps[np.uint64(position)])
            if cells[step] >= 0:
                cells[step] = _append(reach, found, at, position, out, cells[step])
            position += 1
        start, stop = later_span(reach, found, at, position)
        for position in range(start, stop):
            step = np.uint32(steps[np.uint64(position)] & ~1)
            if cells[step] >= 0:
                cells[step] = _append(reach, found, at, position, out, cells[step])
