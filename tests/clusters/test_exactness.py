"""Bounds and estimates change no label, and sums do not depend on their order."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import orebody as ob
from orebody._support.arrays import frozen
from orebody.clusters.block import PointBlock
from orebody.clusters.distances import all_distances
from orebody.clusters.points import DriverLimits, SampledPoints
from orebody.clusters.sparse import SparseMatrix, for_kernels
from orebody.clusters.sums import add_folds, unfold
from tests.clusters import oracle

KINDS = {
    "noise": lambda random, shape: random.standard_normal(shape),
    "blobs": lambda random, shape: oracle.blobs(*shape, 12, random.integers(1000)),
    "ties": lambda random, shape: random.integers(3, size=shape).astype(float),
    "offset": lambda random, shape: 1e9 + random.standard_normal(shape),
    "tiny": lambda random, shape: 1e-170 * random.standard_normal(shape),
    "huge": lambda random, shape: 1e90 * random.standard_normal(shape),
    "heavy tails": lambda random, shape: random.standard_cauchy(shape) ** 3,
    "one wide column": lambda random, shape: (
        random.random(shape) * 1e4 ** (np.arange(shape[1]) < 1)
    ),
    "far apart": lambda random, shape: (
        random.random(shape) + 1e7 * random.integers(2, size=(shape[0], 1))
    ),
    "near ties": lambda random, shape: random.integers(2, size=shape) + 1e-9 * random.random(shape),
}


@pytest.mark.kernels
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dims", "k"), [(1, 3), (2, 90), (7, 17), (16, 40), (45, 66), (150, 9), (300, 7)]
)
def test_labels_follow_any_path_of_centers(kind, dims, k):
    random = np.random.default_rng(dims)
    points = KINDS[kind](random, (1500, dims))
    follow_centers(points, frozen(points), k, random, partial(oracle.nearest, points))


@pytest.mark.kernels
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dims", "k", "filled"), [(3, 4, 0.7), (9, 6, 0.5), (30, 16, 0.2), (200, 37, 0.02)]
)
def test_sparse_labels_follow_any_path_of_centers(kind, dims, k, filled):
    random = np.random.default_rng(dims)
    points = KINDS[kind](random, (2500, dims)) * (random.random((2500, dims)) < filled)
    values = for_kernels(SparseMatrix.from_scipy(sparse.csr_array(points)))
    follow_centers(points, values, k, random, lambda c: all_distances(values, c).argmin(axis=1))


def follow_centers(points, values, k, random, nearest):
    block = PointBlock(values, frozen(np.ones(len(points))))
    sample = SampledPoints(block, DriverLimits(1 << 30, threads=1))
    centers = points[:k].copy()
    tracker = sample.tracker(centers.copy())
    for step in range(14):
        tracker.aim(centers.copy())
        labels = tracker.assignment(sample.block).labels
        np.testing.assert_array_equal(labels, nearest(centers))
        for cluster in np.unique(labels):
            centers[cluster] = points[labels == cluster].mean(axis=0)
        if step % 4 == 3:
            centers[random.integers(k)] = points[random.integers(len(points))]
            centers[random.integers(k)] = centers[random.integers(k)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "dims", "k", "spread"),
    [(40_000, 2, 60, 30), (4000, 16, 30, 1), (3000, 16, 64, 10), (2000, 128, 64, 0.3)],
)
def test_matches_plain_lloyd(rows, dims, k, spread, dtype):
    points = oracle.blobs(rows, dims, k, spread=spread).astype(dtype)
    centers, iterations = oracle.lloyd(points, points[:k], 8)
    found = ob.kmeans(points, init=points[:k], max_iter=8, tol=0)
    distances = oracle.squared_distances(points, centers)
    np.testing.assert_allclose(found.centers, centers, rtol=1e-10, atol=1e-12)
    np.testing.assert_array_equal(found.labels, distances.argmin(axis=1))
    np.testing.assert_array_equal(found.sizes, np.bincount(found.labels))
    assert found.cost == pytest.approx(distances.min(axis=1).sum(), rel=1e-12)
    assert found.iterations == iterations


@pytest.mark.parametrize("memory", ["320MB", "4GB"], ids=["no table of gaps", "a large one"])
def test_thousands_of_centers(memory):
    points = np.random.default_rng(0).random((17_000, 1))
    found = ob.kmeans(points, init=points[:2100], max_iter=2, tol=0, engine=ob.Local(memory))
    # On a line, the midpoints between centers divide the clusters.
    centers = np.sort(points[:2100, 0])
    for _ in range(2):
        labels = np.searchsorted((centers[1:] + centers[:-1]) / 2, points[:, 0])
        centers = np.bincount(labels, points[:, 0]) / np.bincount(labels)
    np.testing.assert_allclose(np.sort(found.centers.ravel()), centers, rtol=1e-12)


@pytest.mark.kernels
def test_weighted_rows_match_plain_lloyd():
    points = oracle.blobs(3000, 3, 8)
    weights = np.random.default_rng(1).exponential(size=3000) * (np.arange(3000) % 7 > 0)
    centers, iterations = oracle.lloyd(points, points[:8], 100, weights)
    found = ob.kmeans(points, init=points[:8], weights=weights, tol=0)
    np.testing.assert_allclose(found.centers, centers, rtol=1e-10)
    assert found.cost == pytest.approx(weights @ oracle.squared_distances(points, centers).min(1))
    assert found.weights.sum() == pytest.approx(weights.sum())
    assert (found.sizes.sum(), found.iterations, found.converged) == (3000, iterations, True)


def test_an_outlier_costs_other_clusters_no_precision():
    small = np.random.default_rng(0).random(1000) * 1e-3
    found = ob.kmeans([*small, 3.4e38], init=[0, 3e38])
    assert found.centers.ravel().tolist() == [oracle.exact_mean(small), 3.4e38]


def test_float32_points_against_centers_beyond_their_range():
    clusters = ob.kmeans([[-1e80], [0], [3e38], [1e80]], init=[-1e80, 0, 3e38, 1e80])
    assert clusters.predict(np.float32([1, 1.4e38, 1.6e38])).tolist() == [1, 1, 2]


@settings(max_examples=60)
@given(st.lists(st.floats(-1e12, 1e12).map(lambda x: round(x, 9)), min_size=1, max_size=40))
def test_a_mean_is_correctly_rounded(values):
    assert ob.kmeans(values, 1).centers.item() == oracle.exact_mean(np.array(values))


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")
@settings(max_examples=80)
@given(
    st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3), st.integers(0, 3)), min_size=1),
    st.integers(1, 12),
    st.sampled_from(["search", "k-means++", "random"]),
)
def test_any_small_input_ends_at_a_fixed_point(rows, k, init):
    rows = np.array([(0, 0, 1), *rows]) * 0.1
    points, weights, k = rows[:, :2], rows[:, 2], min(k, len(rows))
    found = ob.kmeans(points, k, weights=weights, init=init, tol=0)
    assert found.converged
    assert found.k == min(k, len(np.unique(points[weights > 0], axis=0)))
    np.testing.assert_array_equal(found.labels, oracle.nearest(points, found.centers))
    again, _ = oracle.lloyd(points, found.centers, 1, weights)
    np.testing.assert_allclose(found.centers, again, atol=1e-14)


def test_many_sums_of_many_folds_add_up_exactly():
    random = np.random.default_rng(0)
    scales = 10.0 ** random.integers(-20, 20, (9000, 1))
    matrices = [random.normal(size=(9000, 7)) * scales for _ in range(3)]
    assert unfold(add_folds(matrices)).tolist() == [*map(math.fsum, np.hstack(matrices))]
