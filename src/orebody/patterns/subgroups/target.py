"""The target as whole numbers, whose sums are the same in any order, and quality from those sums.

A row has a *score*, which tests of significance use: 0 or 1, or a number's rank among quantiles.
A number also has a *value*, its place on a fine grid. Both rise in the direction that is sought.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_numpy
from orebody.patterns.subgroups.quantiles import Keys, key_values
from orebody.patterns.subgroups.survey import KeySample

Floats = NDArray[np.float64]
Sums = NDArray[np.int64]
"""A column for each subgroup, and the first few of these rows. A true-or-false target has two."""
COUNT, SCORE, VALUE, SCORE_SQUARED, EXCESS_SQUARED, REMAINDER = range(6)
COUNT_BITS = 28
"""Within a partition, a count takes these low bits of a word, and a sum of scores the rest."""
SCORE_QUANTILES = 256
_MARGIN = 1 + 1e-9
"""Keeps a bound above what it bounds, whatever the rounding."""


class CodedTarget(NamedTuple):
    """It is JSON, for tasks. Numbers are `origin + sign * value * 2**-shift`."""

    binary: bool
    sign: int
    origin: float
    shift: int
    bits: int
    """No value has more, so that all the rows' values add up within a word."""
    ends: tuple[float, float]
    """The least and the greatest number."""
    quantiles: list[float]
    mean_value: int = 0
    """Rounded down. Excesses are measured from here."""

    @staticmethod
    def of(summary: KeySample, quantiles: Keys | None, lowest: bool) -> "CodedTarget":
        least, greatest = _floats(summary.tail[[0, -1]])
        origin = min(max(0.0, least), greatest)
        bits = min(52, 60 - summary.n_values.bit_length())
        shift = bits - math.frexp(max(greatest - origin, origin - least))[1]
        marks = [] if quantiles is None else _floats(quantiles)
        sign = -1 if lowest else 1
        return CodedTarget(is_binary(summary), sign, origin, shift, bits, (least, greatest), marks)

    def scores(self, numbers: Floats) -> NDArray[np.uint16]:
        if self.binary:
            return np.asarray(numbers == (self.sign > 0), np.uint16)
        # Ties take the middle of the ranks that they span.
        ranks = np.searchsorted(self.quantiles, numbers)
        ranks += np.searchsorted(self.quantiles, numbers, "right")
        return (ranks if self.sign > 0 else 2 * len(self.quantiles) - ranks).astype(np.uint16)

    @property
    def score_range(self) -> list[int]:
        return sorted(self.scores(np.array(self.ends)).tolist())

    def height(self, last: int) -> int:
        """How many rows of `Sums` it takes to know those up to `last`."""
        return 2 if self.binary else last + 1

    def terms(self, scores: NDArray[np.uint16], numbers: Floats, height: int) -> Sums:
        """What each row adds to `Sums`, with the count and the score in one word."""
        terms = np.empty((height - 1, len(scores)), np.int64)
        terms[0] = (scores.astype(np.int64) << COUNT_BITS) + 1
        if height > VALUE:
            exact = self._on_grid(numbers)
            terms[VALUE - 1] = values = np.rint(exact)
        if height > SCORE_SQUARED:
            terms[SCORE_SQUARED - 1] = scores.astype(np.int64) ** 2
        if height > EXCESS_SQUARED:
            excess = np.maximum(values - self.mean_value, 0)
            terms[EXCESS_SQUARED - 1] = np.ceil(np.ldexp(excess * excess, -self.bits))
        if height > REMAINDER:
            terms[REMAINDER - 1] = np.rint(np.ldexp(exact - values, self.bits))
        return terms

    def _on_grid(self, numbers: Floats) -> Floats:
        return np.ldexp(numbers - self.origin, self.shift) * self.sign

    @property
    def greatest_value(self) -> float:
        return float(np.rint(self._on_grid(np.array(self.ends))).max())

    def mean_values(self, sums: Sums) -> Floats:
        return np.asarray(sums[SCORE if self.binary else VALUE] / sums[COUNT])

    def exact_means(self, sums: Sums) -> list[Fraction | None]:
        """In the target's own units. Of no rows, None."""
        if self.binary:
            totals = sums[SCORE] if self.sign > 0 else sums[COUNT] - sums[SCORE]
            origin, unit, wholes = Fraction(0), Fraction(1), totals.tolist()
        else:
            origin = Fraction(self.origin)
            unit = self.sign * Fraction(2) ** -(self.shift + self.bits)
            wholes = [
                (high << self.bits) + low for high, low in sums[[VALUE, REMAINDER]].T.tolist()
            ]
        pairs = zip(wholes, sums[COUNT].tolist(), strict=True)
        return [origin + unit * whole / count if count else None for whole, count in pairs]


def is_binary(summary: KeySample) -> bool:
    return set(_floats(summary.distinct)) <= {0, 1}


def _floats(keys: Keys) -> list[float]:
    return list(to_numpy(key_values(keys, pa.float64())).tolist())


class Quality:
    """`support ** size_weight * (mean - overall mean)`, in values, and bounds on it."""

    def __init__(
        self, target: CodedTarget, whole: Sums, size_weight: float, min_count: int
    ) -> None:
        self._target, self._size_weight, self._min_count = target, size_weight, min_count
        self._rows, self._mean = whole[COUNT, 0], target.mean_values(whole)[0]

    def of(self, sums: Sums) -> Floats:
        return self._weighted(sums[COUNT], self._target.mean_values(sums) - self._mean)

    def bound(self, sums: Sums) -> Floats:
        """The most that any part of each subgroup could have: its optimistic estimate."""
        if self._target.binary:
            count = np.maximum(sums[SCORE], self._min_count)
            return np.maximum(self._weighted(count, sums[SCORE] / count - self._mean), 0)
        # The mean excess of c rows is at most the greatest, and at most sqrt(squares / c).
        squares = np.ldexp(sums[EXCESS_SQUARED].astype(np.float64), self._target.bits)
        greatest = max(self._target.greatest_value - self._target.mean_value, 1)
        count = sums[COUNT]
        if self._size_weight < 0.5:
            count = np.clip(squares / greatest**2, self._min_count, count)
        return self._weighted(count, np.minimum(np.sqrt(squares / count), greatest) + 1) * _MARGIN

    def _weighted(self, count: NDArray[Any], excess: Floats) -> Floats:
        return np.asarray((count / self._rows) ** self._size_weight * excess)
