"""Local search, which takes centers out of the poor optima that Lloyd's algorithm stops in.

It follows Fritzke's breathing k-means: add centers where the cost is highest, let all settle, take
as many away where that costs least, and keep the result if it is better. Centers are taken away by
merging, which needs no pass over the points.
"""

import numpy as np

from orebody.clusters.kernels.arrays import Doubles, frozen
from orebody.clusters.kernels.seeding import cheapest_merges
from orebody.clusters.lloyd import Fit, lloyd
from orebody.clusters.points import Sample
from orebody.clusters.samples import Random

_SETTLE_SPLITS, _SETTLE_MERGES = 4, 6
"""Iterations after each half of a breath."""
_TOLERANCE = 1e-3
_WORTHWHILE = 0.1
"""A breath must save this share of an average cluster's cost for the next to be as deep."""
_MOST_BREATHS = 30


def improve(sample: Sample, seeds: Doubles, random: Random) -> Doubles:
    k = len(seeds)
    best = lloyd(sample, seeds, _SETTLE_MERGES, _TOLERANCE)
    depth = min(max(4, k // 6), k - 1, sample.shape.rows - k)
    for _ in range(_MOST_BREATHS):
        if depth <= 0 or not best.cost:
            break
        wider = lloyd(sample, _split(sample, best, depth, random), _SETTLE_SPLITS, _TOLERANCE)
        trial = lloyd(sample, _merge(wider, k), _SETTLE_MERGES, _TOLERANCE)
        if trial.cost > best.cost * (1 - _WORTHWHILE / k):
            depth //= 2
        best = min(best, trial, key=lambda fit: fit.cost)
    return best.centers


def _split(sample: Sample, fit: Fit, count: int, random: Random) -> Doubles:
    """Give each of the costliest clusters a twin, a little way towards one of its points."""
    values, weights, *_ = sample.block
    labels = sample.tracker(fit.centers).assignment(sample.block).labels
    twins = []
    for cluster in np.argsort(-fit.costs, kind="stable")[:count]:
        rows = np.flatnonzero(labels == cluster)
        gaps = values[rows] - fit.centers[cluster]
        costs = np.cumsum(weights[rows] * np.square(gaps).sum(axis=1))
        if len(rows):
            chosen = np.searchsorted(costs[:-1], random.random() * costs[-1], "right")
            twins.append(fit.centers[cluster] + gaps[chosen] / 64)
    return np.vstack([fit.centers, *twins])


def _merge(fit: Fit, k: int) -> Doubles:
    """Merge the cheapest pairs of clusters until k are left."""
    centers, masses = fit.centers.copy(), fit.masses.copy()
    while len(centers) > k:
        partners, costs = np.empty(len(centers), np.uint32), np.empty(len(centers))
        cheapest_merges(frozen(centers), masses, partners, costs)
        kept, touched = np.ones(len(centers), bool), set[int]()
        for a in np.argsort(costs, kind="stable")[: len(centers) - k].tolist():
            b = int(partners[a])
            if touched.isdisjoint((a, b)):
                touched |= {a, b}
                kept[b], masses[a] = False, masses[a] + masses[b]
                centers[a] += (centers[b] - centers[a]) * (masses[b] / (masses[a] or 1))
        centers, masses = centers[kept], masses[kept]
    return centers
