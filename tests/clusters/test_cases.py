"""Small inputs on which k-means programs commonly go wrong."""

import numpy as np
import pytest

import orebody as ob


def test_close_points_far_from_the_origin():
    points = np.float32([-100000, 100000, 100001, 100010, 100011])[:, None]
    found = ob.kmeans(points, 3, init=points[[0, 1, 4]])
    assert found.labels.tolist() == found.predict(points).tolist() == [0, 1, 1, 2, 2]
    assert found.cost == 1


@pytest.mark.parametrize("init", ["search", "k-means++", "random", [0, 1, 100], [5, 5, 5]])
def test_fewer_distinct_points_than_clusters(init):
    with pytest.warns(ob.OrebodyWarning, match="Only 2 points are distinct"):
        found = ob.kmeans([0, 0, 1, 1], 3, init=init)
    assert sorted(found.centers.ravel()) == [0, 1]
    assert (found.cost, found.sizes.tolist(), found.converged) == (0, [2, 2], True)


def test_an_empty_cluster_is_moved():
    found = ob.kmeans([0, 1, 10, 11], 3, init=[0, 1, 100])
    assert np.isfinite(found.centers).all()
    assert found.cost == 0.5


def test_a_tie_goes_to_the_lower_index():
    assert ob.kmeans([0, 2], init=[2, 0]).predict([1]).tolist() == [0]
    assert ob.kmeans([0, 2], init=[0, 2]).predict([1]).tolist() == [0]


def test_the_same_bits_on_one_and_two_threads():
    points = np.random.default_rng(0).standard_normal((20_000, 8), np.float32)
    one, two = (ob.kmeans(points, 10, seed=3, engine=ob.Local(threads=n)) for n in (1, 2))
    assert one._metadata() == two._metadata()


def test_the_cost_of_forty_million_float32_points():
    points = np.ones(40_000_000, np.float32)
    points[::2] = -1
    found = ob.kmeans(points, 1)
    assert (found.cost, found.centers.item(), found.sizes.item()) == (40_000_000, 0, 40_000_000)


@pytest.mark.parametrize(
    ("value", "word"), [(None, "missing"), (np.nan, "missing"), (-np.inf, "infinite")]
)
def test_a_missing_or_infinite_coordinate(value, word):
    table = {"a": [1.0, 2, 3, 4], "b": [1.0, 2, value, 4]}
    with pytest.raises(ob.InputError, match=rf"(?s)Row 3 .*column b, is {word}.*--skip-missing"):
        ob.kmeans(table, 2, engine=ob.Local(partitions=3))
    with pytest.warns(ob.OrebodyWarning, match="Left out 1 row"):
        found = ob.kmeans(table, init=[[1, 1], [4, 4]], skip_missing=True)
    assert found.centers.tolist() == [[1.5, 1.5], [4, 4]]
    assert found.labels.tolist() == [0, 0, -1, 1]
