"""Fisher's exact test: are two events seen together more often than by chance?"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lean_kernel

_TABULATED = 1 << 17
_SAME_CHANCE = 1e-7
"""Logarithms this close differ only by rounding."""


@lean_kernel
def _tabulate(out: NDArray[np.float64]) -> None:
    for number in range(len(out)):
        out[number] = math.lgamma(number + 1.0)


@functools.cache
def log_factorials() -> NDArray[np.float64]:
    """The table that the other functions take as `known`."""
    known = np.empty(_TABULATED)
    _tabulate(known)
    return known


@inline
def _log_factorial(known: NDArray[np.float64], number: int) -> float:
    return known[number] if number < len(known) else math.lgamma(number + 1.0)


@inline
def _log_choose(known: NDArray[np.float64], n: int, k: int) -> float:
    return _log_factorial(known, n) - _log_factorial(known, k) - _log_factorial(known, n - k)


@helper
def upper_tail(
    known: NDArray[np.float64], both: int, left: int, right: int, total: int, level: float
) -> float:
    """P(overlap >= both) for groups of `left` and `right` in `total`, if `both` is above the mean.

    With a `level` above 0 it stops once it is sure on which side of that level the answer lies.
    """
    term = math.exp(
        _log_choose(known, right, both)
        + _log_choose(known, total - right, left - both)
        - _log_choose(known, total, left)
    )
    tail = term
    while term > tail * 1e-17:
        ratio = (float(left - both) * float(right - both)) / (
            (both + 1.0) * (total - left - right + both + 1.0)
        )
        # The ratios fall, so a geometric series bounds the terms to come.
        if level > 0 and (tail > level or tail + term * ratio / (1.0 - ratio) < level):
            break
        term *= ratio
        tail += term
        both += 1
    return tail


@helper
def _at_least(known: NDArray[np.float64], both: int, left: int, right: int, total: int) -> float:
    """P(overlap >= both), wherever `both` lies."""
    if both > min(left, right):
        return 0.0
    if both <= max(0, left + right - total):
        return 1.0
    if float(both) * total > float(left) * right:
        return upper_tail(known, both, left, right, total, 0.0)
    # The lower tail is an upper tail of the left group with the right one's absence.
    return 1.0 - upper_tail(known, left - both + 1, left, total - right, total, 0.0)


@lean_kernel
def p_values(
    known: NDArray[np.float64], counts: NDArray[np.int64], out: NDArray[np.float64]
) -> None:
    """Test each column of `counts`, which is an overlap, its two groups and the total."""
    for at in range(len(out)):
        out[at] = _at_least(known, counts[0, at], counts[1, at], counts[2, at], counts[3, at])


@inline
def _log_ways(known: NDArray[np.float64], both: int, left: int, right: int, total: int) -> float:
    return _log_choose(known, right, both) + _log_choose(known, total - right, left - both)


@lean_kernel
def two_sided_p_values(
    known: NDArray[np.float64], counts: NDArray[np.int64], out: NDArray[np.float64]
) -> None:
    """Like `p_values`, but the chance of all the overlaps that are no likelier than this one."""
    for at in range(len(out)):
        both, left, right, total = counts[0, at], counts[1, at], counts[2, at], counts[3, at]
        if float(both) * total > float(left) * right:
            both, right = left - both, total - right
        # Now `both` is in the lower tail. Bisect for where the upper one is as unlikely.
        bar = _log_ways(known, both, left, right, total) + _SAME_CHANCE
        low, high = both + 1, min(left, right) + 1
        while low < high:
            middle = (low + high) // 2
            if _log_ways(known, middle, left, right, total) <= bar:
                high = middle
            else:
                low = middle + 1
        lower = _at_least(known, left - both, left, total - right, total)
        out[at] = min(1.0, lower + _at_least(known, low, left, right, total))
