"""Sequences as the search reads them: end to end in one array, and with no times.

A sequence is a header, which holds minus twice its length, and then its items in order of time and
of code. Each item is a *step*: twice its code, plus 1 if it joins the event of the item before it.
A pattern is a list of steps too. No number depends on where its sequence lies, so any sequences
can be put end to end.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lean_kernel

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]

SOONEST, LATEST, WINDOW = range(3)
EVENT_END, SEQUENCE_END, ITEM = -1, -2, -3


class StepArray(NamedTuple):
    steps: Ints
    reach: Ints
    """Empty without time limits. Otherwise three distances for each step: to the first step that
    the next event may start with, to the first that is too late for that, and to the first that
    is outside a window that opens here. A search may get just three, which all steps share."""


class TimedLists(NamedTuple):
    """A partition as it was read. Times ascend within a sequence."""

    offsets: Ints
    codes: Ints
    times: NDArray[Any]
    """Floats, or unsigned ticks. Those may have wrapped round, but their differences are exact."""


@inline
def end_of(steps: Ints, header: int) -> int:
    return header - (int(steps[np.uint64(header)]) >> 1)


@inline
def reached(reach: Ints, position: int, which: int) -> int:
    return position + int(reach[np.uint64(3 * position * (len(reach) > 3) + which)])


@helper
def sort_in_place(values: Ints) -> None:
    """Shell's sort, which is insertion sort for the few values that there usually are."""
    gap = 1
    while gap < len(values) // 9:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, len(values)):
            value, at = values[index], index
            while at >= gap and values[np.uint64(at - gap)] > value:
                values[np.uint64(at)] = values[np.uint64(at - gap)]
                at -= gap
            values[np.uint64(at)] = value
        gap //= 3


@lean_kernel
def write_steps(
    lists: TimedLists,
    order: Longs,
    recoded: Ints,
    first_only: bool,
    seen: Ints,
    steps: Ints,
    times: NDArray[Any],
) -> int:
    """Write the sequences in `order`, and each step's time. Returns the length written.

    `recoded` gives each code its new one, or -1 to drop it. `seen` starts negative, and has an
    entry for each new code.
    """
    at = 0
    for sequence in order:
        header, at = at, at + 1
        start, stop = int(lists.offsets[sequence]), int(lists.offsets[sequence + 1])
        while start < stop:
            time, first = lists.times[np.uint64(start)], at
            while start < stop and lists.times[np.uint64(start)] == time:
                code = recoded[np.uint32(lists.codes[np.uint64(start)])]
                start += 1
                if code >= 0 and seen[np.uint32(code)] < (header if first_only else first):
                    seen[np.uint32(code)] = at
                    steps[np.uint64(at)], times[np.uint64(at)] = 2 * code + 1, time
                    at += 1
            if at - first > 1:
                sort_in_place(steps[first:at])
            if at > first:
                steps[np.uint64(first)] -= 1
        steps[np.uint64(header)] = -2 * (at - header)
    return at


@inline
def _slack(earlier: Any, later: Any, rounding: Any) -> Any:
    """The most that rounding may have changed their difference. Whole numbers are exact."""
    rounded = rounding > 0 and (np.floor(earlier) != earlier or np.floor(later) != later)
    return rounding * (abs(earlier) + abs(later)) if rounded else rounding - rounding


@inline
def _over(earlier: Any, later: Any, limit: Any, rounding: Any) -> bool:
    return bool(later - earlier - _slack(earlier, later, rounding) > limit)


@inline
def under(earlier: Any, later: Any, limit: Any, rounding: Any) -> bool:
    return bool(later - earlier + _slack(earlier, later, rounding) < limit)


@lean_kernel
def write_reach(steps: Ints, times: NDArray[Any], limits: NDArray[Any], reach: Ints) -> None:
    """`limits` are the least gap, the most, the window, and the times' relative rounding error."""
    min_gap, max_gap, within, rounding = limits[0], limits[1], limits[2], limits[3]
    header = 0
    while header < len(steps):
        end = end_of(steps, header)
        reach[3 * header + SOONEST] = 1
        reach[3 * header + LATEST] = reach[3 * header + WINDOW] = end - header
        soonest = latest = window = header + 1
        for at in range(header + 1, end):
            now = times[np.uint64(at)]
            while soonest < end and (
                times[soonest] == now or under(now, times[soonest], min_gap, rounding)
            ):
                soonest += 1
            while latest < end and not _over(now, times[latest], max_gap, rounding):
                latest += 1
            while window < end and not _over(now, times[window], within, rounding):
                window += 1
            reach[3 * at + SOONEST], reach[3 * at + LATEST] = soonest - at, latest - at
            reach[3 * at + WINDOW] = window - at
        header = end


@lean_kernel
def all_reach(data: StepArray, distances: Ints) -> bool:
    """Whether every step has these three distances, but for those that its sequence cuts short."""
    header = 0
    while header < len(data.steps):
        end, same = end_of(data.steps, header), True
        for at in range(header + 1, end):
            for which in range(3):
                same &= data.reach[np.uint64(3 * at + which)] == min(distances[which], end - at)
        if not same:
            return False
        header = end
    return True


@lean_kernel
def measure_items(steps: Ints, seen: Ints, volumes: Longs) -> None:
    """For each item, add up the lengths of the sequences that hold it."""
    header = 0
    while header < len(steps):
        end = end_of(steps, header)
        for at in range(header + 1, end):
            code = np.uint32(steps[np.uint64(at)] >> 1)
            fresh = seen[code] != header
            seen[code] = header
            volumes[code] += fresh * (end - header)
        header = end


@lean_kernel
def mark_holders(steps: Ints, headers: Ints, wanted: Flags, holds: Flags) -> None:
    """Whether each of these sequences has a `wanted` item."""
    for index in range(len(headers)):
        header, found = int(headers[index]), False
        for step in steps[header + 1 : end_of(steps, header)]:
            found |= wanted[np.uint32(step >> 1)]
        holds[index] = found


@lean_kernel
def copy_sequences(steps: Ints, headers: Ints, source: Ints, width: int, out: Ints) -> None:
    """Copy these sequences' parts of `source`, which has `width` numbers for each step."""
    at = 0
    for header in headers:
        for value in source[width * header : width * end_of(steps, header)]:
            out[np.uint64(at)] = value
            at += 1


@lean_kernel
def split_events(offsets: Ints, codes: Ints, marks: Longs, out: TimedLists) -> int:
    """Turn SPMF's markers into times. `marks` gives each code's: ITEM, an end, or a time.

    Returns the first line that goes on after its end, or -1.
    """
    size = 0
    for line in range(len(offsets) - 1):
        time, ended = 1, False
        for at in range(offsets[line], offsets[line + 1]):
            code = codes[np.uint64(at)]
            mark = marks[np.uint32(code)]
            if ended:
                return line
            out.codes[np.uint64(size)], out.times[np.uint64(size)] = code, time
            size += mark == ITEM
            time = mark if mark >= 0 else time + (mark == EVENT_END)
            ended = mark == SEQUENCE_END
        out.offsets[line + 1] = size
    return -1
