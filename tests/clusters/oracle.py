"""Lloyd's algorithm, slowly and plainly."""

from fractions import Fraction

import numpy as np


def squared_distances(points, centers):
    points = np.asarray(points, np.float64)
    return np.stack([((points - center) ** 2).sum(axis=1) for center in centers], axis=1)


def nearest(points, centers):
    return squared_distances(points, centers).argmin(axis=1)


def exact_mean(values):
    return float(sum(map(Fraction, values.tolist())) / len(values))


def lloyd(points, centers, iterations, weights=None):
    """Returns the centers and the iterations run, or None if a cluster became empty."""
    points, centers = np.asarray(points, np.float64), np.asarray(centers, np.float64)
    weights = np.ones(len(points)) if weights is None else weights
    before = None
    for iteration in range(1, iterations + 1):
        labels = nearest(points, centers)
        if np.array_equal(labels, before):
            return centers, iteration
        members = [labels == cluster for cluster in range(len(centers))]
        if not all(weights[rows].any() for rows in members):
            return None
        centers = np.array([np.average(points[rows], 0, weights[rows]) for rows in members])
        before = labels
    return centers, iterations


def blobs(rows, dims, k, seed=0, spread=10):
    random = np.random.default_rng(seed)
    centers = random.uniform(-spread, spread, (k, dims))
    return centers[random.integers(k, size=rows)] + random.standard_normal((rows, dims))
