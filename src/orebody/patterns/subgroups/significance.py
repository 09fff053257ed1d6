"""Whether some rows score higher than the rest of a group by more than chance.

Evidence is minus the logarithm of a one-sided p-value, taken from Chernoff's bound and not from a
normal curve, whose far tail is much too thin for small subgroups and rare outcomes. For a
true-or-false target it is a little less than Fisher's exact test would give.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody.patterns.subgroups.target import COUNT, SCORE, SCORE_SQUARED, CodedTarget, Floats, Sums

CHANCE = 0.05
"""The most that the chance may be of reporting any subgroup of a target that is random."""


def evidence_needed(n_conjunctions: Floats) -> Floats:
    """For each size. The sizes share `CHANCE` equally, and so do the subgroups of a size."""
    sizes = len(n_conjunctions) - 1
    return np.asarray(np.log(np.maximum(n_conjunctions, 1) * sizes / CHANCE))


def evidence(target: CodedTarget, part: Sums, group: Sums) -> Floats:
    """That each `part` outscores the rest of its `group`. Parts need only a count and a score."""
    high, low = _each_side(target, part, group)
    # Each side gives a bound alone. Their sum is one if every row joins the part by its own coin
    # toss, and fixing the part's size costs at most this logarithm.
    spread = part[COUNT] * (1 - part[COUNT] / np.maximum(group[COUNT], 1))
    both = high + low - np.log(np.maximum(8 * spread, 1)) / 2
    return np.asarray(np.maximum(np.maximum(high, low), both))


def _each_side(target: CodedTarget, part: Sums, group: Sums) -> tuple[Floats, Floats]:
    """The evidence in the part's high scores, and that in the low scores of the rest."""
    least, greatest = target.score_range
    inside, outside = part[COUNT], group[COUNT] - part[COUNT]
    with np.errstate(all="ignore"):
        mean = group[SCORE] / group[COUNT]
        variance = group[SCORE if target.binary else SCORE_SQUARED] / group[COUNT] - mean**2
        surplus = part[SCORE] - inside * mean
        high = inside * _rate(surplus / inside, variance, greatest - mean)
        low = outside * _rate(surplus / outside, variance, mean - least)
    ahead = (surplus > 0) & (outside > 0) & (variance > 0)
    return np.where(ahead, high, 0.0), np.where(ahead, low, 0.0)


def _rate(shift: Floats, variance: Floats, reach: Floats) -> Floats:
    """The evidence in each row of a sample whose mean is off by `shift`, at the least.

    Of all scores with this variance that go no farther than `reach`, those with two values stray
    most easily (Hoeffding 1963, theorem 3). This is the divergence for those.
    """
    expected = variance / (variance + reach**2)
    seen = np.minimum(expected + shift * reach / (variance + reach**2), 1)
    return _divergence(seen, expected) + _divergence(1 - seen, 1 - expected)


def _divergence(seen: NDArray[Any], expected: NDArray[Any]) -> Floats:
    return np.where(seen > 0, seen * np.log(seen / expected), 0.0)


def could_be_refined(
    target: CodedTarget, sums: Sums, whole: Sums, needed: float
) -> NDArray[np.bool_]:
    """Whether a part of each subgroup could be significant, if it had all the best rows."""
    count = sums[SCORE if target.binary else COUNT]
    best = np.array([count, count * target.score_range[1]])
    groups = [whole, sums] if target.binary else [whole]
    most = [np.add(*_each_side(target, best, group)) for group in groups]
    return np.asarray(np.min(most, axis=0) >= needed)
