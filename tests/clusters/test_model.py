"""Saving, loading, predicting, and the scikit-learn estimator."""

import json
import pickle
import re

import numpy as np
import pytest
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import orebody as ob
from orebody.clusters.model_file import holds_model
from tests.clusters import oracle

POINTS = oracle.blobs(400, 2, 4)
TABLE = {"a": POINTS[:, 0].copy(), "b": POINTS[:, 1].copy()}


@pytest.fixture(scope="module")
def clusters():
    return ob.kmeans(TABLE, 4, standardize=True)


def test_a_model_survives_every_round_trip(clusters, tmp_path):
    clusters.save(tmp_path / "model.json")
    clusters.write(tmp_path / "centers.parquet")
    copies = [ob.load_clusters(tmp_path / name) for name in ("model.json", "centers.parquet")]
    for copy in [*copies, pickle.loads(pickle.dumps(clusters))]:
        assert copy.to_arrow().equals(clusters.to_arrow())
        assert repr(copy) == repr(clusters)
        assert copy.predict(TABLE).tolist() == clusters.labels.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "model format 3"),
        ({"format": "other"}, "not an Orebody k-means model"),
        ({"centers": [[1, 2, 3]]}, "damaged"),
        ({"centers": [[float("nan"), 0]] * 4}, "damaged"),
        ({"scaling": [[0, 0], [0, 1]]}, "damaged"),
        ({"sizes": None}, "damaged"),
        ({"shown": [4]}, "damaged"),
    ],
)
def test_a_damaged_model_is_refused(clusters, tmp_path, change, message):
    stored = clusters._metadata() | change
    del stored["checksum"]
    (tmp_path / "model.json").write_text(json.dumps(stored))
    with pytest.raises(ob.InputError, match=message):
        ob.load_clusters(tmp_path / "model.json")


def test_a_flipped_bit_gives_the_same_model_or_a_refusal(tmp_path):
    path, clusters = tmp_path / "model.json", ob.kmeans([0.5, 1.25, 9], 2, standardize=True)
    clusters.save(path)
    saved, refused = path.read_bytes(), 0
    for bit in range(8 * len(saved)):
        damaged = bytearray(saved)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert ob.load_clusters(path)._metadata() == clusters._metadata()
        except ob.InputError as error:
            assert "model.json" in str(error)
            refused += 1
    assert refused > 7 * len(saved)


@pytest.mark.parametrize("whole", [".0", ""], ids=["python", "javascript"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_model_opens_after_its_json_is_laid_out_anew(clusters, tmp_path, whole, encoding):
    text = json.dumps(clusters._metadata(), indent=2, sort_keys=True)
    (tmp_path / "model.json").write_text(re.sub(r"\.0\b", whole, text), encoding)
    assert ob.load_clusters(tmp_path / "model.json").centers.tolist() == clusters.centers.tolist()


def test_a_list_in_json_is_not_taken_for_a_model(tmp_path):
    (tmp_path / "start.json").write_text('    [{"a": 1, "b": 2}]')
    assert not holds_model(tmp_path / "start.json")


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"{", b"PAR1", pickle.dumps({})])
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ob.InputError, match=r"model\.json"):
        ob.load_clusters(tmp_path / "model.json")


def test_columns_are_matched_by_name(clusters):
    expected = clusters.labels.tolist()
    assert (
        clusters.predict({"B": TABLE["b"], "id": range(400), "A": TABLE["a"]}).tolist() == expected
    )
    renamed = {"p": TABLE["a"], "q": TABLE["b"]}
    assert clusters.predict(renamed, columns="p,q").tolist() == expected
    with pytest.raises(ob.InputError, match="needs a, b, but the columns are p, q"):
        clusters.predict(renamed)
    with pytest.raises(ob.InputError, match="1 column, but the model has 2"):
        clusters.predict(POINTS[0])


def test_labels_stream_beside_the_other_columns(clusters):
    table = {"id": ["007", "x", "y"], "a": [POINTS[0, 0], None, POINTS[2, 0]], "b": POINTS[:3, 1]}
    rows = list(clusters.label(table, skip_missing=True, engine=ob.Local(partitions=3)))
    expected = [("007", clusters.labels[0]), ("x", None), ("y", clusters.labels[2])]
    assert [(row["id"], row["cluster"]) for row in rows] == expected
    with pytest.raises(ob.InputError, match=r"Row 2 .*column a, is missing"):
        list(clusters.label(table, engine=ob.Local(partitions=3)))
    assert clusters.label(POINTS).to_arrow()["cluster"].to_pylist() == clusters.labels.tolist()


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_passes_scikit_learns_checks():
    check_estimator(ob.KMeans())


def test_the_estimator_agrees_with_scikit_learn():
    ours = ob.KMeans(6, init=POINTS[:6], tol=0).fit(POINTS)
    theirs = cluster.KMeans(6, init=POINTS[:6], tol=0).fit(POINTS)
    assert (ours.labels_.tolist(), ours.n_iter_) == (theirs.labels_.tolist(), theirs.n_iter_)
    np.testing.assert_allclose(ours.transform(POINTS), theirs.transform(POINTS))
    assert ours.score(POINTS) == pytest.approx(-theirs.inertia_) == -ours.inertia_
    for weight in (np.nan, -1, 1e101, np.float32("inf")):
        with pytest.raises(ob.InputError, match=r"sample_weight\[1\]"):
            ours.score(POINTS[:2], sample_weight=np.array([1, weight], type(weight)))


@pytest.mark.parametrize(("tol", "why"), [(0, "strict convergence"), (0.1, "within tolerance")])
def test_a_verbose_estimator_tells_of_the_same_iterations(tol, why, capsys):
    quiet, verbose = (
        ob.KMeans(6, init=POINTS[:6], tol=tol, verbose=level).fit(POINTS) for level in (0, 1)
    )
    assert (verbose.inertia_, verbose.n_iter_) == (quiet.inertia_, quiet.n_iter_)
    _, *iterations, last = capsys.readouterr().out.splitlines()
    assert len(iterations) == quiet.n_iter_ and why in last


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_estimator_predicts_a_row_from_the_centers_that_it_shows(dtype):
    model = ob.KMeans(6).fit(points := POINTS.astype(dtype))
    assert [model.predict(row[None])[0] for row in points[:20]] == model.labels_[:20].tolist()
    model.cluster_centers_[(other := (model.labels_[0] + 1) % 6)] = points[0]
    assert model.predict(points[:1]).tolist() == [other]


def test_the_estimator_takes_scikit_learns_arguments():
    starts = iter([POINTS[:1].repeat(6, axis=0), POINTS[:6], POINTS[:1].repeat(6, axis=0)])
    options = {"max_iter": 1, "algorithm": "elkan", "copy_x": False}
    best = ob.KMeans(6, init=lambda *_, **__: next(starts), n_init=3, **options).fit(POINTS)
    costs = [ob.kmeans(POINTS, init=s, max_iter=1).cost for s in (POINTS[:6], POINTS[[0] * 6])]
    assert best.inertia_ == min(costs) < max(costs)
    assert ob.KMeans(2, n_init=10).fit(np.float32(POINTS)).cluster_centers_.dtype == np.float32
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert ob.KMeans(3).fit([[0], [1], [1]]).cluster_centers_.shape == (3, 1)
