"""The arithmetic that defines an answer. It gives the same bits on any processor, in any order.

A sum is kept as several float64 *folds*. Adding and subtracting a fold's *rounder* cuts a value
off at that fold's grid, and the rest goes on to the next fold. Grids are coarse enough that adding
pieces never rounds, so a row can be taken out again, and partitions can be added in any order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import fused, inline, kernel, lean_kernel, prefetch
from orebody._support.simd import RUN, load_run, splat_run, store, total
from orebody.clusters.kernels.aliases import Doubles, Indices, Values

_SCANNED = 128
"""Values between two requests for memory, which comes slowly unless it is asked for early."""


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
def add_value(sums: Doubles, cluster: Any, column: Any, rest: float, rounders: Doubles) -> None:
    """Add a weighted value to one column of a cluster's folds. See `add_row`."""
    folds = np.uint64(len(rounders) - 1)
    for fold in range(folds):
        rounder = rounders[fold + np.uint64(1)]
        piece = (rest + rounder) - rounder
        sums[np.uint64(cluster) * folds + fold, np.uint64(column)] += piece
        rest -= piece
        if rest == 0:
            break


@inline
def add_row(
    sums: Doubles, cluster: Any, points: Values, row: Any, weight: float, rounders: Doubles
) -> None:
    """Add weight * (point, rounders[0]) to a cluster's folds, which are rows of `sums`.

    The last column thus counts weight, in a unit that suits the grids. `rounders[1:]` are the
    folds'; the last is 0 if what reaches it needs no rounding. A negative weight undoes the
    positive one exactly.
    """
    dims, folds = np.uint64(points.shape[1]), np.uint64(len(rounders) - 1)
    whole, first, one = dims - dims % np.uint64(RUN), np.uint64(cluster) * folds, np.uint64(1)
    rounded = folds - np.uint64(rounders[folds] == 0)
    for dim in range(0, np.int64(whole), RUN):
        rests = load_run(points, row, dim) * splat_run(weight)
        for fold in range(rounded):
            rounder = splat_run(rounders[fold + one])
            pieces = (rests + rounder) - rounder
            store(sums, first + fold, dim, load_run(sums, first + fold, dim) + pieces)
            rests = rests - pieces
        if rounded < folds:
            store(sums, first + rounded, dim, load_run(sums, first + rounded, dim) + rests)
    for last in range(whole, dims + one):
        value = np.float64(points[row, last]) if last < dims else rounders[0]
        add_value(sums, cluster, last, value * weight, rounders)


@lean_kernel
def add_rows(
    sums: Doubles, labels: Indices, points: Values, weights: Doubles, rounders: Doubles
) -> None:
    for row in range(np.uint64(len(points))):
        add_row(sums, labels[row], points, row, weights[row] if len(weights) else 1.0, rounders)


@kernel
def means(sums: Doubles, unit: float, centers: Doubles, masses: Doubles) -> int:
    """Write each cluster's total weight and, unless that is zero, its mean. Counts the empty."""
    k, dims = centers.shape
    folds, empty, columns = len(sums) // k, 0, np.uint64(dims + 1)
    # Each sum is unfolded into its rounded value and what that leaves over.
    highs, lows = np.empty(dims + 1), np.empty(dims + 1)
    for cluster in range(k):
        for column in range(columns):
            highs[column], lows[column] = sums[cluster * folds, column], 0.0
        for fold in range(cluster * folds + 1, (cluster + 1) * folds):
            for column in range(columns):
                high, piece = highs[column], sums[fold, column]
                highs[column] = both = high + piece
                lows[column] += (high - (both - (both - high))) + (piece - (both - high))
        masses[cluster] = mass = (highs[dims] + lows[dims]) / unit
        empty += mass == 0
        for dim in range(np.uint64(dims if mass > 0 else 0)):
            high = highs[dim] + lows[dim]
            low, rough = lows[dim] - (high - highs[dim]), high / mass
            # The correction makes the mean of equal points that very point.
            centers[cluster, dim] = rough + (fused(-rough, mass, high) + low) / mass
    return empty


@kernel
def settled(before: Doubles, after: Doubles, masses: Doubles, tol: float) -> bool:
    """Whether the squared shifts add up to at most `tol` times the centers' mean variance."""
    k, dims = after.shape
    mass, shift, spread, mean = 0.0, 0.0, 0.0, np.zeros((1, dims))
    for cluster in range(k):
        mass += masses[cluster]
    for cluster in range(k):
        share = masses[cluster] / mass
        for dim in range(np.uint64(dims)):
            mean[0, dim] += share * after[cluster, dim]
    for cluster in range(k):
        shift += squared_distance(before, cluster, after, cluster)
        spread += masses[cluster] / mass * squared_distance(after, cluster, mean, 0)
    return bool(shift <= tol * spread / dims)


@lean_kernel
def to_unit_length(values: Values, offsets: NDArray[np.int64], out: Values) -> None:
    """Scale each range of the one row of `values` to length 1, unless it is all zeros."""
    for point in range(len(offsets) - 1):
        start, end = offsets[point], offsets[point + 1]
        whole, length, boost = end - (end - start) % RUN, 0.0, 1.0
        # The second try is for values whose squares are too small for float64.
        for boost in (1.0, 2.0**600):
            squares = splat_run(0.0)
            for place in range(start, whole, RUN):
                run = load_run(values, 0, place) * splat_run(boost)
                squares = squares + run * run
            square = total(squares)
            for place in range(whole, end):
                value = np.float64(values[0, place]) * boost
                square += value * value
            length = np.sqrt(square)
            if length > 2.0**-400:
                break
        factor = 1 / length if length else 1.0
        for cell in range(np.uint64(start), np.uint64(end)):
            out[0, cell] = np.float64(values[0, cell]) * boost * factor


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
    for start in range(0, len(bits), _SCANNED):
        for line in range(0, _SCANNED, 64 // bits.itemsize):
            prefetch(bits, start + 8 * _SCANNED + line)
        for index in range(np.uint64(start), np.uint64(min(start + _SCANNED, len(bits)))):
            magnitude = unsigned(bits[index] & mask)
            greatest = max(greatest, magnitude)
            # Zero wraps around to the greatest number, and so is never the least.
            below_least = min(below_least, unsigned(magnitude - one))
    limits[0], limits[1] = below_least + one, greatest
