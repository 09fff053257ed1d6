"""Hamerly's bounds, which prove that most points keep their center.

A point has an upper bound on the distance to its own center and a lower bound on the distance to
any other. Only the drift of *nearby* centers wears the lower bound down; the rest are ruled out
by their distance from the point's own center. Bounds are float32, in the frame's units, and every
step rounds them outwards.
"""

from typing import NamedTuple

import numpy as np

from orebody._support.jit import helper, kernel
from orebody._support.simd import greater, if_less, lesser, multiply_add
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles
from orebody.clusters.kernels.exact import squared_distance

UP, DOWN = np.float32(1 + 2.0**-20), np.float32(1 - 2.0**-20)
FAR = np.float32(2.0**60)
"""Beyond any distance in the frame, with a square that is still finite."""
REACH = np.float32(2.25)
"""A center is nearby within this many radii of a cluster. Beyond 2, none can take its points."""
_DRIFT, _NEARBY_DRIFT, _BEYOND, _NEAREST = range(4)
_PROBES_A_CLUSTER = 24
_SQUARE = 64


class DistanceBounds(NamedTuple):
    """What a partition remembers from one iteration to the next."""

    centers: Doubles
    """(k, d): the centers that all of this holds for."""
    labels: Indices
    """(n,): k until the first pass."""
    upper: Singles
    lower: Singles


@helper
def _mirror(table: Singles) -> None:
    """Copy the lower triangle to the upper, a square at a time to stay within the cache."""
    for top in range(0, len(table), _SQUARE):
        for left in range(top, len(table), _SQUARE):
            right = np.uint64(min(left + _SQUARE, len(table)))
            for a in range(top, min(top + _SQUARE, len(table))):
                for b in range(np.uint64(max(left, a + 1)), right):
                    table[a, b] = table[b, a]


@kernel
def measure_apart(centers: Doubles, before: Doubles, scale: float, apart: Singles) -> None:
    """Update the squared distances between centers, for those that differ from `before`.

    A table of zeros is filled in whole. A center counts as FAR from itself.
    """
    moved = np.zeros(len(apart), np.bool_)
    for a in range(len(apart)):
        moved[a] = apart[a, a] == 0
        for dim in range(centers.shape[1]):
            moved[a] |= centers[a, dim] != before[a, dim]
        apart[a, a] = FAR * FAR
        for b in range(np.uint64(a)):
            if moved[a] or moved[b]:
                apart[a, b] = squared_distance(centers, a, centers, b) * scale * scale
    _mirror(apart)


@helper
def guess_radii(bounds: DistanceBounds, radii: Singles) -> None:
    """Each cluster's radius, from a few rows. It only chooses which centers count as nearby."""
    for cluster in range(len(radii)):
        radii[cluster] = 0
    rows = len(bounds.labels)
    for row in range(0, rows, 1 + rows // (_PROBES_A_CLUSTER * len(radii))):
        own = bounds.labels[row]
        radii[own] = greater(radii[own], bounds.upper[row])


@helper
def follow_centers(
    bounds: DistanceBounds,
    centers: Doubles,
    scale: float,
    apart: Singles,
    radii: Singles,
    steps: Singles,
) -> int:
    """Adopt new centers, and write to `steps` (4, k) how each cluster's bounds must give way.

    Returns the number of pairs of centers that are not nearby.
    """
    k, dims = centers.shape
    greatest, distant, zero = np.float32(0), 0, np.float32(0)
    for a in range(k):
        steps[_DRIFT, a] = np.sqrt(squared_distance(centers, a, bounds.centers, a)) * scale * UP
        greatest = greater(greatest, steps[_DRIFT, a])
        for dim in range(dims):
            bounds.centers[a, dim] = centers[a, dim]
    for a in range(k):
        drift, beyond, nearest = zero if len(apart) else greatest, FAR * FAR, FAR * FAR
        reach = REACH * (radii[a] + steps[_DRIFT, a]) if radii[a] else FAR
        for b in range(np.uint64(len(apart))):
            gap = apart[a, b]
            drift = greater(drift, if_less(gap, reach * reach, steps[_DRIFT, b], zero))
            beyond = lesser(beyond, if_less(gap, reach * reach, FAR * FAR, gap))
            nearest = lesser(nearest, gap)
            distant += gap >= reach * reach
        steps[_NEARBY_DRIFT, a], steps[_BEYOND, a] = drift, np.sqrt(beyond) * DOWN
        steps[_NEAREST, a] = np.sqrt(nearest) * DOWN if len(apart) else zero
    return distant


@helper
def loosen(bounds: DistanceBounds, steps: Singles, start: int, end: int, doubtful: Indices) -> int:
    """Update the bounds of a range of rows. List and count those that might change cluster."""
    count = np.uint64(0)
    for row in range(np.uint64(start), np.uint64(end)):
        own = bounds.labels[row]
        upper = multiply_add(bounds.upper[row], UP, steps[_DRIFT, own])
        lower = multiply_add(bounds.lower[row], DOWN, -steps[_NEARBY_DRIFT, own])
        lower = greater(lesser(lower, steps[_BEYOND, own] - upper), steps[_NEAREST, own] - upper)
        bounds.upper[row], bounds.lower[row] = upper, lower
        doubtful[count] = row
        count += np.uint64(upper >= lower)
    return int(np.int64(count))


@helper
def group(
    bounds: DistanceBounds, doubtful: Indices, grouped: Indices, ends: Indices, radii: Singles
) -> None:
    """Sort doubtful rows by cluster. Note where each cluster's rows end, and how far they reach."""
    for cluster in range(len(ends)):
        ends[cluster] = radii[cluster] = 0
    for row in doubtful:
        ends[bounds.labels[row]] += 1
    start = 0
    for cluster in range(len(ends)):
        start, ends[cluster] = start + ends[cluster], start
    for row in doubtful:
        own = bounds.labels[row]
        grouped[ends[own]] = row
        ends[own] += 1
        radii[own] = greater(radii[own], bounds.upper[row])


@helper
def list_rivals(apart: Singles, own: int, radius: float, rivals: Indices) -> tuple[int, np.float32]:
    """List the centers that could win a point within `radius` of `own`, in order.

    Returns their number, and the least distance from `own` to any other center.
    """
    count, beyond, reach = np.uint64(0), FAR * FAR, (REACH * radius) * (REACH * radius)
    # Two loops, because only the first can be vectorized.
    for center in range(np.uint64(len(apart))):
        beyond = lesser(beyond, if_less(reach, apart[own, center], apart[own, center], FAR * FAR))
    for center in range(np.uint64(len(apart))):
        rivals[count] = center
        count += np.uint64((apart[own, center] <= reach) | (center == np.uint64(own)))
    return int(np.int64(count)), np.sqrt(beyond) * DOWN
