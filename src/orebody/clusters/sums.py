"""Sums that do not depend on the order of their terms, and so not on threads or partitions."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from orebody._support.arrays import frozen
from orebody.clusters.kernels import exact
from orebody.clusters.kernels.arrays import Doubles, Indices, Values

_MOST_BLOCKS_HELD = 48
_WIDEST_SPAN = 320
"""Bits kept below the largest value. It bounds the folds when data holds, say, 1e-300."""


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


def rounders_for(values: Extent, weights: Extent | None, rows: int, digits: int = 53) -> Doubles:
    """Grids on which `rows` weighted values of `digits` bits add up exactly. See `add_row`."""
    least, greatest = values if values.greatest else (1.0, 1.0)
    top, bottom = math.frexp(greatest)[1], math.frexp(least)[1] - digits
    unit = math.ldexp(1, top - 1)
    if weights is not None:
        top += math.frexp(weights.greatest)[1]
        bottom += math.frexp(weights.least)[1] + digits - 54
    step = min(50, 52 - rows.bit_length())
    grids = range(top - step, max(bottom, top - _WIDEST_SPAN) - step, -step)
    return np.array([unit, *(math.ldexp(1.5, max(grid, -1074) + 52) for grid in grids)])


def folded_sums(
    values: Values, labels: Indices, k: int, weights: Doubles
) -> tuple[Doubles, Doubles]:
    """Folds that add up exactly: of each cluster's sum of each column, and of its weight."""
    rounders = rounders_for(
        Extent.of(values), Extent.of(weights) if weights.any() else None, len(values)
    )
    sums = np.zeros((k, len(rounders) - 1, values.shape[1] + 1))
    exact.add_rows(sums.reshape(-1, sums.shape[2]), labels, frozen(values), weights, rounders)
    folds = sums[:, :, :-1].transpose(0, 2, 1).reshape(-1, sums.shape[1])
    return folds, sums[:, :, -1] / rounders[0]


def unfold(blocks: Iterable[Doubles]) -> Doubles:
    """The correctly rounded totals of many blocks' folds."""
    held: list[Doubles] = []
    for block in blocks:
        held.append(block)
        if len(held) > _MOST_BLOCKS_HELD:
            held = _condensed(held)
    return _totals(held)


def _totals(blocks: list[Doubles]) -> Doubles:
    folds = np.concatenate(blocks, axis=1).T.tolist()
    return np.array([*map(math.fsum, zip(*folds, strict=True))])


def _condensed(blocks: list[Doubles]) -> list[Doubles]:
    """A few folds with exactly the same totals: each is what rounding the ones before left over."""
    folds = [_totals(blocks)[:, None]]
    while folds[-1].any():
        folds.append(_totals([*blocks, *(-fold for fold in folds)])[:, None])
    return folds
