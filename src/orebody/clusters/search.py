"""Local search, which takes centers out of the poor optima that Lloyd's algorithm stops in.

It follows Fritzke's breathing k-means: add centers where the cost is highest, let all settle, take
as many away where that costs least, and keep the result if it is better. Centers are taken away by
merging, which needs no pass over the points.
"""

from typing import NamedTuple

import numpy as np

from orebody._support.arrays import frozen
from orebody.clusters.kernels.arrays import Doubles, Indices
from orebody.clusters.kernels.seeding import (
    CHANGED,
    GONE,
    cheapest_merges,
    draw_members,
    merge_pairs,
)
from orebody.clusters.lloyd import Fit, lloyd
from orebody.clusters.points import Sample
from orebody.clusters.samples import Random

_SETTLE_SPLITS, _SETTLE_MERGES = 4, 6
"""Iterations after each half of a breath."""
_TOLERANCE = 1e-3
_WORTHWHILE = 0.1
"""A breath must save this share of an average cluster's cost for the next to be as deep."""
_MOST_BREATHS = 30
MANY_CENTERS = 256
"""Beyond this, one center matters too little to be worth breaths that each move them all."""
_WORTHWHILE_FOR_MANY = 0.002
"""A share of the whole cost."""


class _Settled(NamedTuple):
    fit: Fit
    labels: Indices


def improve(sample: Sample, seeds: Doubles, random: Random) -> Doubles:
    k = len(seeds)
    best = _settle(sample, seeds, _SETTLE_MERGES)
    depth = min(max(4, k // 6), k - 1, sample.shape.rows - k)
    many = k > MANY_CENTERS
    worthwhile, shallowest = (_WORTHWHILE_FOR_MANY, depth // 3) if many else (_WORTHWHILE / k, 0)
    for _ in range(_MOST_BREATHS):
        if depth <= shallowest or not best.fit.cost:
            break
        wider = _settle(sample, _split(sample, best, depth, random), _SETTLE_SPLITS)
        trial = _settle(sample, _merge(wider.fit, k), _SETTLE_MERGES)
        if trial.fit.cost > best.fit.cost * (1 - worthwhile):
            depth //= 2
        best = min(best, trial, key=lambda settled: settled.fit.cost)
    return best.fit.centers


def _settle(sample: Sample, start: Doubles, iterations: int) -> _Settled:
    tracker = sample.tracker(start)
    return _Settled(lloyd(sample, tracker, iterations, _TOLERANCE), sample.labels(tracker))


def _split(sample: Sample, settled: _Settled, count: int, random: Random) -> Doubles:
    """Give each of the costliest clusters a twin, a little way towards one of its points."""
    (values, weights, *_), (fit, labels) = sample.block, settled
    clusters = np.argsort(-fit.costs, kind="stable")[:count]
    clusters = clusters[fit.sizes[clusters] > 0]
    goals, rows = np.full(len(fit.centers), -1.0), np.empty(len(fit.centers), np.uint32)
    goals[clusters] = random.random(len(clusters)) * fit.costs[clusters]
    draw_members(values, weights, fit.centers, labels, goals, rows)
    parents = fit.centers[clusters]
    return np.concatenate([fit.centers, parents + (values[rows[clusters]] - parents) / 64])


def _merge(fit: Fit, k: int) -> Doubles:
    """Merge the cheapest pairs of clusters until k are left."""
    centers, masses = fit.centers.copy(), fit.masses.copy()
    count = len(centers)
    partners, costs = np.empty(count, np.uint32), np.empty(count)
    states = np.full(count, CHANGED, np.uint8)
    while count > k:
        cheapest_merges(frozen(centers), masses, states, partners, costs)
        cheapest = np.argsort(costs, kind="stable")[: count - k]
        count -= merge_pairs(centers, masses, states, partners, cheapest)
    return centers.compress(states != GONE, axis=0)
