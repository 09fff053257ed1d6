"""Exact squared distances and lengths, of dense and sparse points alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.kernels import exact
from orebody.clusters.kernels.aliases import Doubles, Indices, Values
from orebody.clusters.kernels.sparse import SparseTargets, sparse_distances, squared_lengths
from orebody.clusters.sparse import Matrix, SparseMatrix

_NO_ESTIMATES = 1.0, 0, np.empty(0, np.float32), np.empty(0, np.uint16)


def _exact_targets(centers: Doubles) -> SparseTargets:
    squared_lengths(frozen(centers), squares := np.empty(len(centers)))
    return SparseTargets(frozen(centers), squares, *_NO_ESTIMATES)


def own_distances(points: Matrix, centers: Doubles, labels: Indices) -> Doubles:
    """From each point to the center that it is labelled with."""
    distances = np.empty(len(points))
    if isinstance(points, SparseMatrix):
        sparse_distances(points.entries, _exact_targets(centers), labels, distances)
    else:
        exact.own_distances(points, frozen(centers), labels, distances)
    return distances


def all_distances(points: Matrix, centers: NDArray[Any]) -> Doubles:
    """A row for each point, and a column for each center."""
    centers = frozen(centers, np.float64)
    if not isinstance(points, SparseMatrix):
        exact.all_distances(points, centers, distances := np.empty((len(points), len(centers))))
        return distances
    targets, distances = _exact_targets(centers), np.empty((len(centers), len(points)))
    for center, out in enumerate(distances):
        sparse_distances(points.entries, targets, np.full(len(points), center, np.uint32), out)
    return distances.T


def unit_rows(points: Values) -> NDArray[Any]:
    """Each row scaled to length 1, unless it is all zeros."""
    offsets = np.arange(len(points) + 1) * points.shape[1]
    return _unit_ranges(points, offsets).reshape(points.shape)


def directions(points: Matrix) -> Matrix:
    """`unit_rows`, of either kind of points."""
    if isinstance(points, SparseMatrix):
        return points.with_values(_unit_ranges(points.entries.values, points.entries.offsets))
    return unit_rows(points)


def _unit_ranges(values: Values, offsets: NDArray[np.int64]) -> Values:
    scaled = np.empty((1, values.size), values.dtype)
    exact.to_unit_length(frozen(values).reshape(1, -1), frozen(offsets), scaled)
    return frozen(scaled[0])
