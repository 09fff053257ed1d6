"""The arithmetic that defines an answer. It gives the same bits on any processor, in any order.

A sum is kept as several float64 *folds*. Adding and subtracting a fold's *rounder* cuts a value
off at that fold's grid, and the rest goes on to the next fold. Grids are coarse enough that adding
pieces never rounds, so a row can be taken out again, and partitions can be added in any order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import fused, inline, lean_kernel
from orebody._support.simd import RUN, load_run, splat_run, store, total
from orebody.clusters.kernels.aliases import Doubles, Indices, Values


@inline
def squared_distance(points: Values, row: Any, centers: Values, center: Any) -> float:
    dims = points.shape[1]
    whole, distance = dims - dims % RUN, 0.0
    if whole:
        squares = splat_run(0.0)
        for dim in range(0, whole, RUN):
            gaps = load_run(points, row, dim) - load_run(centers, center, dim)
            squares = squares + gaps * gaps
        distance = total(squares)
    for last in range(np.uint64(whole), np.uint64(dims)):
        gap = np.float64(points[row, last]) - centers[center, last]
        distance += gap * gap
    return distance


@inline
def add_row(
    sums: Doubles, cluster: Any, points: Values, row: Any, weight: float, rounders: Doubles
) -> None:
    """Add weight * (point, rounders[0]) to a cluster's folds, which are rows of `sums`.

    The last column thus counts weight, in a unit that suits the grids. `rounders[1:]` are the
    folds'. A negative weight undoes the positive one exactly.
    """
    dims, folds = np.uint64(points.shape[1]), np.uint64(len(rounders) - 1)
    whole, first, one = dims - dims % np.uint64(RUN), np.uint64(cluster) * folds, np.uint64(1)
    for dim in range(0, np.int64(whole), RUN):
        rests = load_run(points, row, dim) * splat_run(weight)
        for fold in range(folds):
            rounder = splat_run(rounders[fold + one])
            pieces = (rests + rounder) - rounder
            store(sums, first + fold, dim, load_run(sums, first + fold, dim) + pieces)
            rests = rests - pieces
    for last in range(whole, dims + one):
        rest = (np.float64(points[row, last]) if last < dims else rounders[0]) * weight
        for fold in range(folds):
            piece = (rest + rounders[fold + one]) - rounders[fold + one]
            sums[first + fold, last] += piece
            rest -= piece
            if rest == 0:
                break


@lean_kernel
def add_rows(
    sums: Doubles, labels: Indices, points: Values, weights: Doubles, rounders: Doubles
) -> None:
    for row in range(np.uint64(len(points))):
        add_row(sums, labels[row], points, row, weights[row] if len(weights) else 1.0, rounders)


@inline
def _unfold(sums: Doubles, first: int, folds: int, column: int) -> tuple[float, float]:
    """A folded sum as its rounded value and what that leaves over."""
    high = low = 0.0
    for fold in range(first, first + folds):
        piece = sums[fold, column]
        both = high + piece
        part = both - high
        low += (high - (both - part)) + (piece - part)
        high = both
    return high + low, low - ((high + low) - high)


@lean_kernel
def means(sums: Doubles, unit: float, centers: Doubles, masses: Doubles) -> int:
    """Write each cluster's total weight and, unless that is zero, its mean. Counts the empty."""
    k, dims = centers.shape
    folds, empty = len(sums) // k, 0
    for cluster in range(k):
        masses[cluster] = mass = _unfold(sums, cluster * folds, folds, dims)[0] / unit
        empty += mass == 0
        for dim in range(dims if mass > 0 else 0):
            high, low = _unfold(sums, cluster * folds, folds, dim)
            rough = high / mass
            # The correction makes the mean of equal points that very point.
            centers[cluster, dim] = rough + (fused(-rough, mass, high) + low) / mass
    return empty


@lean_kernel
def settled(before: Doubles, after: Doubles, masses: Doubles, tol: float) -> bool:
    """Whether the squared shifts add up to at most `tol` times the centers' mean variance."""
    k, dims = after.shape
    mass, shift, spread, moved = 0.0, 0.0, 0.0, False
    for cluster in range(k):
        mass += masses[cluster]
    for dim in range(dims):
        mean = 0.0
        for cluster in range(k):
            mean += masses[cluster] / mass * after[cluster, dim]
        for cluster in range(k):
            step, gap = after[cluster, dim] - before[cluster, dim], after[cluster, dim] - mean
            shift += step * step
            spread += masses[cluster] / mass * (gap * gap)
            moved |= step != 0
    return bool(shift <= tol * spread / dims if tol else not moved)


@lean_kernel
def own_distances(points: Values, centers: Doubles, labels: Indices, out: Doubles) -> None:
    for row in range(np.uint64(len(points))):
        out[row] = squared_distance(points, row, centers, labels[row])


@lean_kernel
def all_distances(points: Values, centers: Doubles, out: Doubles) -> None:
    for row in range(np.uint64(len(points))):
        for center in range(np.uint64(len(centers))):
            out[row, center] = squared_distance(points, row, centers, center)


@lean_kernel
def extreme_bits(bits: NDArray[Any], limits: NDArray[Any]) -> None:
    """The least nonzero and the greatest magnitude of floats, given as unsigned integers.

    They are written to `limits`. NaN and infinity come out greatest.
    """
    unsigned = bits.dtype.type
    mask, one = unsigned(~unsigned(0)) >> unsigned(1), unsigned(1)
    below_least, greatest = unsigned(mask), unsigned(0)
    for index in range(len(bits)):
        magnitude = unsigned(bits[index] & mask)
        greatest = max(greatest, magnitude)
        # Zero wraps around to the greatest number, and so is never the least.
        below_least = min(below_least, unsigned(magnitude - one))
    limits[0], limits[1] = below_least + one, greatest
