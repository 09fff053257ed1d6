"""Sharing a search out among numbered units, at any depth.

Each child has a range of units, and a node with several is *divided*: all of those visit it, the
first reports it, and its children share them. The units' patterns, end to end, are the same however
many units there are.
"""

from typing import Any

from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel

UNITS_PER_SLOT = 12
_LEAST_DIVIDED = UNITS_PER_SLOT // 2
"""Each thread repeats the work at a divided node. Less than half its share is not worth that."""
_STEEPEST = 6


@inline
def _steepness(children: NDArray[Any], count: int) -> int:
    """If the work below a node were its count to some power, and also the sum of the work below
    its children, that power would be about this."""
    for power in range(1, _STEEPEST):
        total = 0.0
        for child in children:
            total += (child["count"] / count) ** power
        if total <= 1:
            return power
    return _STEEPEST


@inline
def _weights(child: Any, power: int, by_count: bool) -> tuple[float, float]:
    """Two guesses at the work below a child: for a shallow search, and for a deep one."""
    size = float(child["count"] if by_count else child["cells"])
    return size, size * float(child["count"]) ** (power - 1)


@lean_kernel
def divide(children: NDArray[Any], count: int, first: int, last: int, by_count: bool) -> None:
    """Share out the units from `first` to `last`, in order, among the children of a node with this
    `count`. Light children take one together, and heavy ones are divided."""
    power, all_shallow, all_deep, before = _steepness(children, count), 0.0, 0.0, 0.0
    for child in children:
        shallow, deep = _weights(child, power, by_count)
        all_shallow, all_deep = all_shallow + shallow, all_deep + deep
    for child in children:
        shallow, deep = _weights(child, power, by_count)
        child["first_unit"] = start = min(first + int(before), last)
        before += (shallow / all_shallow + deep / all_deep) * (last - first + 1) / 2
        end = min(first + int(before) - 1, last)
        child["last_unit"] = end if end - start >= _LEAST_DIVIDED else start
