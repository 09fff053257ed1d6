"""`Clusters` as a result: its labels, subsets of its rows, and the table that `label` gives."""

import dataclasses
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest

import orebody as ob
from orebody.cli.kmeans import Fitting
from tests.clusters import oracle

POINTS = np.vstack([oracle.blobs(n, 2, 1, seed=n, spread=50) for n in (30, 200, 70, 110)])
FORMS = {
    "array": lambda values: values,
    "columns in memory order": lambda values: values.T.copy().T,
    "frame": lambda values: pd.DataFrame(values, columns=["a", "b"], copy=False),
    "dict": lambda values: {"a": values[:, 0].copy(), "b": values[:, 1].copy()},
}


def overwrite(points):
    if isinstance(points, pd.DataFrame):
        points.iloc[:, :] = 0.0
    for column in points.values() if isinstance(points, dict) else []:
        column[:] = 0
    if isinstance(points, np.ndarray):
        points[:] = 0


@pytest.fixture(scope="module")
def clusters():
    return ob.kmeans(POINTS, init=POINTS[[0, 30, 230, 300]])


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    "options", [{"k": 4}, {"k": "3..5"}, {"k": 4, "standardize": True, "skip_missing": True}]
)
def test_changing_the_points_changes_no_label_or_picture(form, options):
    values, skip = POINTS.copy(), options.get("skip_missing", False)
    values[[0, 7, 8, -1], 0] += np.nan if skip else 0
    expected, points = ob.kmeans(form(values.copy()), **options), form(values.copy())
    found = ob.kmeans(points, **options)
    labelled = found.label(points, skip_missing=skip)
    overwrite(points)
    assert found.labels.tolist() == expected.predict(values, skip_missing=skip).tolist()
    assert np.bincount(found.labels[found.labels >= 0]).tolist() == found.sizes.tolist()
    assert labelled["cluster"].fill_null(-1).to_pylist() == found.labels.tolist()
    drawn = [ob.plot_clusters(one).layer[0].data["values"] for one in (found, expected)]
    assert drawn[0] == drawn[1]


def test_changing_the_weights_changes_no_picture():
    weights = 1.0 + np.arange(len(POINTS)) % 3
    found = ob.kmeans(POINTS, 4, weights=weights)
    weights[100:] = 0
    assert len(ob.plot_clusters(found).layer[0].data["values"]) == len(POINTS)


def test_a_pictures_sample_follows_no_pattern_in_the_rows():
    clusters = ob.kmeans(np.tile([0.0, 1, 2, 3], 8000), 4)
    drawn = [point["cluster"] for point in ob.plot_clusters(clusters).layer[0].data["values"]]
    assert np.bincount(drawn) == pytest.approx([1000] * 4, abs=50)


def test_labels_survive_a_change_on_every_engine(make_engine, clusters):
    points = POINTS.copy()
    found = ob.kmeans(points, init=clusters, max_iter=0, engine=make_engine(partitions=2))
    overwrite(points)
    assert found.labels.tolist() == clusters.labels.tolist()


def test_a_changed_file_gives_its_old_labels_or_a_refusal(tmp_path):
    (path := tmp_path / "points.csv").write_text("x\n1.5\n2.5\n8.5\n9.5\n")
    kept, late = ob.kmeans(path, init=[1, 9]), ob.kmeans(path, [1, 2])
    path.write_text("x\n1.5\n2.5\n1.5\n9.5\n")
    assert kept.labels.tolist() == [0, 0, 1, 1]
    with pytest.raises(ob.InputError, match="changed"):
        _ = late.labels


def test_a_subset_keeps_its_numbers_and_the_whole_model(clusters, tmp_path):
    chosen = clusters.where("size > 50").sort_by("size desc").head(2)
    chosen.save(tmp_path / "model.json")
    chosen.write(tmp_path / "centers.parquet")
    copies = [*map(ob.load_clusters, tmp_path.iterdir()), pickle.loads(pickle.dumps(chosen))]
    for copy in [chosen, *copies]:
        assert (copy["cluster"].to_pylist(), copy.sizes.tolist()) == ([1, 3], [200, 110])
        assert copy.centers.tolist() == clusters.centers[[1, 3]].tolist()
        assert (len(copy), copy.k, copy.cost) == (2, 2, clusters.costs[[1, 3]].sum())
        assert copy.predict(POINTS).tolist() == clusters.labels.tolist()
        assert repr(copy).startswith("2 of 4 clusters, with 310 points")
    assert copies[-1].labels.tolist() == chosen.labels.tolist() == clusters.labels.tolist()
    assert ob.kmeans(POINTS, init=chosen, max_iter=0).centers.tolist() == chosen.centers.tolist()
    assert len(clusters.where("size > 1000")) == 0


def test_pictures_of_a_subset_show_its_clusters_under_their_numbers(clusters, tmp_path):
    chosen = clusters.sort_by("size").head(2).sort_by("cluster desc")
    points, centers, _ = (layer.data["values"] for layer in ob.plot_clusters(chosen).layer)
    assert [point["cluster"] for point in points] == [0] * 30 + [2] * 70
    assert {one["cluster"]: [one["x"], one["y"]] for one in centers} == {
        number: clusters.centers[number].tolist() for number in (0, 2)
    }
    ob.clusters_report(chosen, tmp_path / "page.html")
    assert f"Cluster 2: x0 is {clusters.centers[2, 0]:.5g}" in (tmp_path / "page.html").read_text()


def test_labelled_rows_are_a_table(make_engine, clusters):
    labelled = clusters.label(POINTS, engine=make_engine(partitions=2))
    assert isinstance(labelled, ob.Table)
    groups = labelled.group_by("cluster").agg(size="count(*)", x0="mean(x0)")
    assert groups["size"].to_pylist() == clusters.sizes.tolist()
    np.testing.assert_allclose(groups["x0"], clusters.centers[:, 0])
    flawed = clusters.label([[0, 0], [0, 0], [0, np.inf]], engine=make_engine(partitions=2))
    with pytest.raises(ob.InputError, match=r"Row 3 .*column x1, is infinite"):
        flawed.where("cluster > 0").to_arrow()


def test_python_has_every_clustering_option_of_the_command():
    parameters = inspect.signature(ob.kmeans).parameters
    for field in dataclasses.fields(Fitting):
        assert parameters[field.name].default == field.default


def test_tab_completion_shows_no_plumbing(clusters):
    own = {name for name in dir(clusters) if name[0] != "_"} - set(dir(ob.Clusters.__base__))
    facts = {"k", "columns", "centers", "sizes", "weights", "costs", "cost", "iterations"}
    assert own == facts | {"converged", "labels", "scores", "predict", "label", "profile", "save"}
