"""The starts, and the choice of k."""

import numpy as np
import pytest
from sklearn import cluster, datasets
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale

import orebody as ob
from tests.clusters import oracle

REFERENCES = [
    ("s1.txt", 15, 8.917650e12),
    ("s3.txt", 15, 1.688960e13),
    ("a1.txt", 20, 1.214626e10),
    ("a3.txt", 50, 2.893742e10),
    ("unbalance.txt", 8, 2.144921e11),
    ("birch1.txt.gz", 100, 9.277286e13),
]


@pytest.mark.parametrize(("name", "k", "reference"), REFERENCES)
def test_the_default_reaches_the_reference_cost(data, name, k, reference):
    points = np.loadtxt(data / "points" / name)
    assert sum(ob.kmeans(points, k, seed=seed).cost <= 1.01 * reference for seed in range(10)) >= 9


@pytest.mark.parametrize("dims", [8, 64])
def test_the_default_finds_every_blob(dims):
    found = ob.kmeans(oracle.blobs(20_000, dims, 64), 64)
    assert found.cost < 1.02 * 20_000 * dims


def test_the_default_finds_hundreds_of_blobs_on_any_threads():
    points = oracle.blobs(8000, 8, 400)
    one, three = (ob.kmeans(points, 400, engine=ob.Local("4GB", threads=n)) for n in (1, 3))
    assert one._metadata() == three._metadata()
    assert one.cost < 1.01 * (8000 - 400) * 8


@pytest.mark.parametrize("init", ["search", "k-means++"])
def test_a_rare_distant_group_gets_a_center(init):
    points = oracle.blobs(300_000, 2, 4)
    points[1000:1005] += 1e4
    assert 5 in ob.kmeans(points, 5, init=init).sizes


@pytest.mark.parametrize("init", ["search", "k-means++", "random"])
def test_the_seed_decides_the_start(init):
    points = np.random.default_rng(0).random((6000, 3))
    first, again, other = (ob.kmeans(points, 9, init=init, seed=s, max_iter=0) for s in (0, 0, 1))
    assert first.centers.tolist() == again.centers.tolist() != other.centers.tolist()
    assert (first.iterations, first.converged) == (0, False)
    if init != "search":
        assert not oracle.squared_distances(first.centers, points).min(axis=1).any()


def test_tol_stops_early_and_zero_does_not():
    points = np.random.default_rng(0).random((5000, 2))
    loose, strict = (ob.kmeans(points, init=points[:10], tol=tol) for tol in (1e-2, 0))
    assert loose.converged and strict.converged
    assert loose.iterations < strict.iterations == oracle.lloyd(points, points[:10], 300)[1]


def test_a_range_of_k_is_scored():
    points = oracle.blobs(600, 3, 5, spread=30)
    best = ob.kmeans(points, range(1, 9))
    scores = list(best.scores)
    assert best.k == 5
    assert [row["k"] for row in scores if row["suggested"]] == [5]
    assert scores[0]["silhouette"] is None
    for row in scores[1:]:
        alone = ob.kmeans(points, row["k"])
        assert row["cost"] == alone.cost
        assert row["silhouette"] == pytest.approx(silhouette_score(points, alone.labels))


def test_a_sampled_silhouette_suggests_the_true_k(data):
    assert ob.kmeans(data / "points" / "s1.txt", "2..20").k == 15


@pytest.mark.kernels
@pytest.mark.parametrize(("load", "k"), [("wine", 8), ("diabetes", 10), ("breast_cancer", 6)])
def test_few_points_reach_the_best_of_fifty_starts(load, k):
    points = scale(getattr(datasets, f"load_{load}")().data)
    best = cluster.KMeans(k, n_init=50, random_state=0).fit(points).inertia_
    assert max(ob.kmeans(points, k, seed=seed).cost for seed in range(4)) <= best


def test_a_small_table_gets_the_same_clusters_in_either_precision():
    points = np.random.default_rng(0).standard_normal((300, 4))
    assert ob.kmeans(points, 6).labels.tolist() == ob.kmeans(np.float32(points), 6).labels.tolist()
