"""Rousseeuw's silhouette, on a sample: from -1, misplaced, to 1, tight and far from the rest."""

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.blocks import Block
from orebody.clusters.kernels import exact

_MOST_ROWS = 2000


class Silhouette:
    """Scores labelings of one sample, whose distances it measures once."""

    def __init__(self, sample: Block) -> None:
        drawn = len(sample.values)
        kept = min(drawn, _MOST_ROWS)
        self.sample = sample.take(np.arange(kept) * drawn // kept)
        values = self.sample.values
        self._distances = np.empty((len(values), len(values)))
        exact.all_distances(values, frozen(values, np.float64), self._distances)
        np.sqrt(self._distances, self._distances)
        self._distances *= self.sample.weights[:, None]

    def score(self, labels: NDArray[np.int32]) -> float | None:
        """None unless the sample falls in at least two clusters."""
        weights, rows = self.sample.weights, np.arange(len(labels))
        present, own = np.unique(labels, return_inverse=True)
        if len(present) < 2:
            return None
        totals = np.zeros((len(present), len(labels)))
        for cluster, distances in zip(own, self._distances, strict=True):
            totals[cluster] += distances
        masses = np.bincount(own, weights)
        company = masses[own] - weights
        inside = totals[own, rows] / np.where(company > 0, company, 1)
        totals[own, rows] = np.inf
        outside = (totals / masses[:, None]).min(axis=0)
        scores = np.where(company > 0, 1 - inside / outside, 0)
        scores = np.where(inside > outside, outside / np.maximum(inside, outside) - 1, scores)
        return float((weights * scores).sum() / weights.sum())
