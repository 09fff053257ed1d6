"""Reading the records that `growth` writes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import lean_kernel
from orebody.patterns.sequences.kernels.steps import Ints, Longs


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
