"""Lloyd's algorithm: assign every point to its nearest center, move each center to the mean."""

from typing import NamedTuple

import numpy as np

from orebody.clusters import passes
from orebody.clusters.kernels import exact
from orebody.clusters.kernels.arrays import Doubles, frozen
from orebody.clusters.passes import COORDINATES, DISTANCE, LABEL, WEIGHT
from orebody.clusters.points import Points
from orebody.clusters.sums import unfold
from orebody.clusters.tracker import Tracker


class Fit(NamedTuple):
    """Centers, and what the points nearest to each add up to."""

    centers: Doubles
    costs: Doubles
    masses: Doubles
    sizes: Doubles
    iterations: int = 0
    converged: bool = False
    too_few_points: bool = False
    """Some clusters are empty because every point lies on a center already."""

    @property
    def cost(self) -> float:
        return float(self.costs.sum())


def measure(points: Points, tracker: Tracker) -> Fit:
    costs, masses, sizes = unfold(points.run(passes.measure, tracker)).reshape(3, -1)
    return Fit(tracker.centers, costs, masses, sizes)


def lloyd(points: Points, start: Doubles, max_iter: int, tol: float) -> Fit:
    tracker = points.tracker(start)
    iterations, converged, too_few_points = 0, False, False
    while iterations < max_iter and not converged:
        iterations += 1
        blocks = points.run(passes.add_up, tracker)
        sums = np.array(next(blocks))
        for block in blocks:
            sums += block
        centers, masses = _means(sums, tracker)
        refilling = not masses.all() and _refill(points, tracker, sums, masses)
        if refilling:
            centers, masses = _means(sums, tracker)
        too_few_points = not refilling and not masses.all()
        converged = not refilling and _settled(tracker.centers, centers, masses, tol)
        tracker.aim(centers)
    return measure(points, tracker)._replace(
        iterations=iterations, converged=converged, too_few_points=too_few_points
    )


def _means(sums: Doubles, tracker: Tracker) -> tuple[Doubles, Doubles]:
    centers, masses = tracker.centers.copy(), np.empty(len(tracker.centers))
    exact.means(sums, tracker.rounders[0], centers, masses)
    return centers, masses


def _settled(before: Doubles, after: Doubles, masses: Doubles, tol: float) -> bool:
    """Whether the squared shifts add up to at most `tol` times the centers' mean variance."""
    if not tol:
        return np.array_equal(before, after)
    shares = masses[:, None] / masses.sum()
    variance = (shares * np.square(after - (shares * after).sum(axis=0))).sum() / after.shape[1]
    return bool(np.square(after - before).sum() <= tol * variance)


def _refill(points: Points, tracker: Tracker, sums: Doubles, masses: Doubles) -> bool:
    """In `sums`, move the farthest points to the empty clusters. False if none is off center."""
    empty = np.flatnonzero(masses == 0)
    found = np.empty((0, COORDINATES + points.shape.dims))
    for block in points.run(passes.farthest, tracker, np.array([len(empty)])):
        found = np.vstack([found, block])
        found = found[np.unique(-found[:, DISTANCE], return_index=True)[1][: len(empty)]]
    for cluster, point in zip(empty, found, strict=False):
        donor, weight = int(point[LABEL]), point[WEIGHT]
        if masses[donor] > weight:
            masses[donor] -= weight
            labels, twice = np.array([donor, cluster], np.uint32), np.array([point, point])
            changes = frozen(np.array([-weight, weight]))
            exact.add_rows(sums, labels, frozen(twice[:, COORDINATES:]), changes, tracker.rounders)
    return len(found) > 0
