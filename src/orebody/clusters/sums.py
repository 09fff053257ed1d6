"""Sums that do not depend on the order of their terms, and so not on threads or partitions.

Such a sum is held as several floats, its *folds*, whose exact total it is: see `kernels.exact`.
A matrix of folds has one sum in each row.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from orebody._support.arrays import frozen
from orebody.clusters.kernels import exact
from orebody.clusters.kernels.aliases import UNWEIGHTED, Doubles, Indices, Values

_MOST_FOLDS = 16
_SUMS_AT_ONCE = 4096
_EVERY_BIT = 2200
_WIDEST_SPAN = 320
"""Bits kept below the largest value. It bounds a pass's folds when data holds, say, 1e-300."""


class Extent(NamedTuple):
    """The least nonzero and the greatest magnitude among some numbers."""

    least: float
    greatest: float

    @staticmethod
    def of(values: Values) -> "Extent":
        unsigned = np.uint32 if values.itemsize == 4 else np.uint64
        limits = np.empty(2, unsigned)
        exact.extreme_bits(frozen(values.ravel().view(unsigned)), limits)
        least, greatest = limits.view(values.dtype).tolist()
        return Extent(least if greatest else math.inf, greatest)


def rounders_for(
    values: Extent, weights: Extent | None, rows: int, digits: int, span: int = _WIDEST_SPAN
) -> Doubles:
    """Grids on which `rows` weighted values of `digits` bits add up exactly. See `add_row`."""
    least, greatest = values if values.greatest else (1.0, 1.0)
    top, bottom = math.frexp(greatest)[1], math.frexp(least)[1] - digits
    unit = math.ldexp(1, top - 1)
    if weights is not None:
        top += math.frexp(weights.greatest)[1]
        bottom += math.frexp(weights.least)[1] + digits - 54
    step = min(50, 52 - rows.bit_length())
    grids = range(top - step, max(bottom, top - span) - step, -step)
    rounders = [math.ldexp(1.5, max(grid, -1074) + 52) for grid in grids]
    return np.array([unit, *rounders[:-1], rounders[-1] if grids[-1] > bottom else 0.0])


def folded_sums(
    values: Values, labels: Indices, k: int, weights: Doubles
) -> tuple[Doubles, Doubles]:
    """Folds that add up exactly: of each cluster's sum of each column, and of its weight."""
    extent, weighing = Extent.of(values), Extent.of(weights) if weights.any() else None
    if weighing:
        # Weight is counted in units of the greatest value, and so must not underflow with it.
        extent = Extent(min(extent.least, 1), max(extent.greatest, 1))
    # These grids differ from block to block, so what they cut off would depend on the blocks.
    rounders = rounders_for(extent, weighing, len(values), 53, _EVERY_BIT)
    sums = np.zeros((k, len(rounders) - 1, values.shape[1] + 1))
    exact.add_rows(sums.reshape(-1, sums.shape[2]), labels, frozen(values), weights, rounders)
    folds = sums[:, :, :-1].transpose(0, 2, 1).reshape(-1, sums.shape[1])
    return folds, sums[:, :, -1] / rounders[0]


def add_folds(matrices: Sequence[Doubles]) -> Doubles:
    """Folds whose totals are exactly those of all the matrices, which may have different grids."""
    # Adding copies the folds twice, so many sums are added a piece at a time.
    if (sums := len(matrices[0])) > _SUMS_AT_ONCE:
        pieces = (slice(at, at + _SUMS_AT_ONCE) for at in range(0, sums, _SUMS_AT_ONCE))
        return stack_folds([add_folds([folds[piece] for folds in matrices]) for piece in pieces])
    folds = np.hstack(matrices)
    if folds.shape[1] <= _MOST_FOLDS:
        return folds
    return folded_sums(frozen(folds.T), np.zeros(folds.shape[1], np.uint32), 1, UNWEIGHTED)[0]


def stack_folds(matrices: Sequence[Doubles]) -> Doubles:
    """One matrix below another, though their numbers of folds may differ."""
    stacked = np.zeros((sum(map(len, matrices)), max(folds.shape[1] for folds in matrices)))
    for folds, end in zip(matrices, accumulate(map(len, matrices)), strict=True):
        stacked[end - len(folds) : end, : folds.shape[1]] = folds
    return stacked


def unfold(folds: Doubles) -> Doubles:
    """Each row's total, correctly rounded."""
    pieces = (folds[at : at + _SUMS_AT_ONCE].tolist() for at in range(0, len(folds), _SUMS_AT_ONCE))
    return np.fromiter(map(math.fsum, chain.from_iterable(pieces)), np.float64, len(folds))
