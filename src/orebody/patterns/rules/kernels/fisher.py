"""Fisher's exact test, one-sided: are two events seen together more often than by chance?"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lean_kernel

_TABULATED = 1 << 17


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


@lean_kernel
def p_values(
    known: NDArray[np.float64], counts: NDArray[np.int64], total: int, out: NDArray[np.float64]
) -> None:
    """Test each column of `counts`: the rule's count, its antecedent's and its consequent's."""
    for rule in range(len(out)):
        both, left, right = counts[0, rule], counts[1, rule], counts[2, rule]
        if both == 0 or both <= left + right - total:
            out[rule] = 1.0
        elif float(both) * total > float(left) * right:
            out[rule] = upper_tail(known, both, left, right, total, 0.0)
        else:
            # The lower tail is an upper tail of the antecedent with the consequent's absence.
            out[rule] = 1.0 - upper_tail(known, left - both + 1, left, total - right, total, 0.0)
