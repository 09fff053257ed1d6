"""Lloyd's algorithm: assign every point to its nearest center, and move each center to the mean."""

from typing import NamedTuple

import numpy as np

from orebody._support.arrays import frozen
from orebody.clusters import passes
from orebody.clusters.assignment import Tracker
from orebody.clusters.distances import unit_rows
from orebody.clusters.kernels import exact
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.passes import COORDINATES, DISTANCE, LABEL, WEIGHT
from orebody.clusters.points import Points, Shape
from orebody.clusters.sums import unfold


class Fit(NamedTuple):
    """Centers, and what the points nearest to each add up to."""

    centers: Doubles
    costs: Doubles
    masses: Doubles
    """Each cluster's total weight."""
    sizes: Doubles
    iterations: int = 0
    converged: bool = False
    too_few_points: bool = False
    """Some clusters are empty because every point lies on a center already."""

    @property
    def cost(self) -> float:
        return float(self.costs.sum())


def lloyd(points: Points, tracker: Tracker, max_iter: int = 0, tol: float = 0.0) -> Fit:
    """Iterate from the tracker's centers, and leave the tracker at the last ones."""
    iterations, converged, too_few_points = 0, False, False
    while iterations < max_iter and not converged:
        iterations += 1
        sums = frozen(points.run(passes.add_up, tracker))
        centers, masses, empty = _means(points, tracker, sums)
        if not empty:
            before = tracker.centers
            moved = tracker.aim(centers)
            converged = not moved or (tol > 0 and exact.settled(before, centers, masses, tol))
        elif _refill(points, tracker, sums := sums.copy(), masses):
            tracker.aim(_means(points, tracker, frozen(sums))[0])
        else:
            converged = too_few_points = True
    costs, masses, sizes = unfold(points.run(passes.measure, tracker)).reshape(3, -1)
    return Fit(tracker.centers, costs, masses, sizes, iterations, converged, too_few_points)


def _means(points: Points, tracker: Tracker, sums: Doubles) -> tuple[Doubles, Doubles, int]:
    """The next centers, the clusters' weights, and how many are empty and keep their center."""
    centers, masses = tracker.centers.copy(), np.empty(tracker.k)
    empty = exact.means(sums, tracker.rounders[0], centers, masses)
    if points.shape.spherical:
        # Directions that cancel out have no mean, and every center suits them equally.
        moved = (masses > 0) & centers.any(axis=1)
        centers = np.where(moved[:, None], unit_rows(centers), tracker.centers)
    return centers, masses, empty


def _rounding(shape: Shape) -> Doubles:
    """The share of a center's squared length by which rounding may part it from equal points."""
    if shape.spherical and shape.dtype == np.float32:
        return np.array([2.0**-44])
    return np.array([2.0**-100 if shape.entries is None else 2.0**-48])


def _refill(points: Points, tracker: Tracker, sums: Doubles, masses: Doubles) -> bool:
    """In `sums`, move the farthest points to the empty clusters. False if none is off center."""
    empty = np.flatnonzero(masses == 0)
    found = points.run(passes.farthest, tracker, np.array([len(empty)]), _rounding(points.shape))
    found = found[found[:, DISTANCE] > 0]
    for cluster, point in zip(empty, found, strict=False):
        donor, weight = int(point[LABEL]), point[WEIGHT]
        if masses[donor] > weight:
            masses[donor] -= weight
            labels, twice = np.array([donor, cluster], np.uint32), np.array([point, point])
            changes = frozen(np.array([-weight, weight]))
            exact.add_rows(sums, labels, frozen(twice[:, COORDINATES:]), changes, tracker.rounders)
    return len(found) > 0
