"""From the records that `growth` writes to lists, and to lines of text."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel
from orebody._support.simd import LANES, copy_lanes
from orebody.patterns.items.packed_lines import Texts
from orebody.patterns.sequences.kernels.steps import Ints, Longs

Bytes = NDArray[np.uint8]

_OPEN, _COMMA, _CLOSE = b"[,]"


@lean_kernel
def list_steps(records: Ints, offsets: Longs, steps: Ints) -> None:
    """Spell each pattern out. `offsets` starts with 0."""
    at = size = 0
    for pattern in range(len(offsets) - 1):
        shared, added = records[np.uint64(at)], records[np.uint64(at + 1)]
        before = offsets[max(pattern - 1, 0)]
        for index in range(shared):
            steps[np.uint64(size + index)] = steps[np.uint64(before + index)]
        for index in range(added):
            steps[np.uint64(size + shared + index)] = records[np.uint64(at + 2 + index)]
        at, size = at + 2 + added, size + shared + added
        offsets[pattern + 1] = size


@lean_kernel
def nest_steps(
    offsets: Longs, steps: Ints, values: NDArray[Any], outer: Ints, inner: Ints, items: NDArray[Any]
) -> int:
    """Write patterns as Arrow's lists of lists of `values`. Returns the number of events."""
    events = 0
    for pattern in range(len(offsets) - 1):
        outer[pattern] = events
        for at in range(offsets[pattern], offsets[pattern + 1]):
            step = steps[np.uint64(at)]
            items[np.uint64(at)], inner[np.uint64(events)] = values[np.uint32(step >> 1)], at
            events += 1 - (step & 1)
    outer[len(offsets) - 1], inner[events] = events, len(steps)
    return events


@lean_kernel
def audit(records: Ints, n_steps: int) -> tuple[int, int, int]:
    """The patterns, items and longest pattern in a stranger's records, or -1s if unsound."""
    at = size = patterns = items = longest = 0
    while at < len(records):
        if at + 2 >= len(records):
            return -1, -1, -1
        shared, added = int(records[at]), int(records[at + 1])
        if not (0 <= shared <= size and 0 < added <= len(records) - at - 2):
            return -1, -1, -1
        for index in range(added):
            step = records[at + 2 + index]
            if not 0 <= step < n_steps or (shared + index == 0 and step & 1):
                return -1, -1, -1
        at, size = at + 2 + added, shared + added
        patterns, items, longest = patterns + 1, items + size, max(longest, size)
    return patterns, items, longest


class LineDraft(NamedTuple):
    """The present pattern as text, and how far the work on a pack has come."""

    text: Bytes
    ends: Longs
    """Where the text of each of its prefixes ends, after an item and before its comma."""
    cursor: Longs
    """The next record, and where it starts."""


@inline
def _copy(source: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    """Also copies some bytes beyond, which the next copy covers."""
    for done in range(0, stop - start, 2 * LANES):
        copy_lanes(source, start + done, out, at + done)
        copy_lanes(source, start + done + LANES, out, at + done + LANES)
    return at + stop - start


@lean_kernel
def spell_patterns(
    records: Ints, items: Texts, endings: Texts, ending_of: Ints, draft: LineDraft, out: Bytes
) -> tuple[int, int]:
    """Write lines while `out` has room for another. Returns how many, and their bytes."""
    text, ends, cursor = draft
    first, at, used = cursor[0], cursor[1], 0
    record = first
    while record < len(ending_of) and used + len(text) + endings.widest < len(out):
        shared, added = records[np.uint64(at)], records[np.uint64(at + 1)]
        end = ends[np.uint64(shared)]
        for size in range(shared, shared + added):
            step = records[np.uint64(at + 2 + size - shared)]
            if step & 1:
                text[np.uint64(end)], end = _COMMA, end + 1
            else:
                text[np.uint64(end)], text[np.uint64(end + 1)] = _CLOSE, _COMMA
                end += 2 * (size > 0)
                text[np.uint64(end)], end = _OPEN, end + 1
            start, stop = items.ends[np.uint32(step >> 1)], items.ends[np.uint32((step >> 1) + 1)]
            ends[np.uint64(size + 1)] = end = _copy(items.letters, start, stop - 1, text, end)
        used = _copy(text, 0, end, out, used)
        out[np.uint64(used)], ending = _CLOSE, np.uint32(ending_of[np.uint64(record)])
        start, stop = endings.ends[ending], endings.ends[ending + np.uint32(1)]
        used = _copy(endings.letters, start, stop, out, used + 1)
        record, at = record + 1, at + 2 + added
    cursor[0], cursor[1] = record, at
    return record - first, used
