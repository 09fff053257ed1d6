"""What `kmeans` takes, and what it refuses."""

import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import orebody as ob
from tests.clusters import oracle

POINTS = np.round(oracle.blobs(300, 2, 3) * 100)
COLUMNS = {"a": POINTS[:, 0].copy(), "b": POINTS[:, 1].copy()}


@pytest.mark.parametrize(
    "points",
    [
        POINTS.tolist(),
        POINTS.astype(np.int16),
        POINTS.astype(">f8"),
        POINTS.astype(object),
        np.asfortranarray(POINTS),
        np.repeat(POINTS, 2, axis=0)[::2],
        COLUMNS,
        [{"a": a, "b": Decimal(b)} for a, b in POINTS.tolist()],
        pd.DataFrame(POINTS),
        pd.DataFrame(COLUMNS).astype("Int32"),
        pl.DataFrame(COLUMNS),
        pl.DataFrame({"vector": POINTS.tolist()}),
        pa.Table.from_batches(pa.table(COLUMNS).to_batches(7)),
        ob.Table(COLUMNS),
    ],
    ids=lambda points: type(points).__name__,
)
def test_every_form_gives_the_same_clusters(points):
    found, expected = ob.kmeans(points, 3), ob.kmeans(POINTS, 3)
    assert (found.centers.tolist(), found.cost) == (expected.centers.tolist(), expected.cost)
    assert found.predict(points).tolist() == found.labels.tolist() == expected.labels.tolist()


@pytest.mark.parametrize("form", ["csc", "coo", "bsr", "lil", "dok"])
def test_every_sparse_format_gives_the_same_clusters(form):
    points = sparse.csr_array(POINTS)
    assert list(ob.kmeans(points.asformat(form), 3)) == list(ob.kmeans(points, 3))


@pytest.mark.parametrize("points", [pd.Series([1, 2, 9]), pl.Series([1, 2, 9]), (1, 2, 9)])
def test_one_column(points):
    assert sorted(ob.kmeans(points, 2).centers.ravel()) == [1.5, 9]


@pytest.mark.parametrize("columns", [["a", "b"], "A,B", "a..b", "type:number", [1, 2]])
def test_columns_are_chosen(columns):
    found = ob.kmeans({"name": ["x"] * 300, **COLUMNS}, 3, columns=columns)
    assert found.schema.names == ["cluster", "size", "a", "b"]
    assert found.cost == ob.kmeans(POINTS, 3).cost


@pytest.mark.parametrize("points", [POINTS, COLUMNS])
def test_a_position_may_be_a_numpy_integer(points):
    assert ob.kmeans(points, 3, columns=np.int64(1)).cost == ob.kmeans(POINTS[:, 1], 3).cost


def test_k_may_be_an_array_of_no_dimensions():
    assert ob.kmeans(POINTS, np.array(3)).k == 3


def test_an_arrays_columns_are_chosen():
    found = ob.kmeans(POINTS, 3, columns=[1])
    assert (found.columns, found.cost) == (["x1"], ob.kmeans(POINTS[:, 1], 3).cost)


def test_weights_count_like_repeated_rows():
    counts = np.arange(300) % 4
    expected = ob.kmeans(np.repeat(POINTS, counts, axis=0), 5)
    for found in (
        ob.kmeans(POINTS, 5, weights=counts),
        ob.kmeans(COLUMNS, 5, weights=counts),
        ob.kmeans({**COLUMNS, "n": counts}, 5, weights="N"),
    ):
        assert found.centers.tolist() == expected.centers.tolist()
        assert found.cost == pytest.approx(expected.cost)
        assert found.weights.tolist() == expected.sizes.tolist()


def test_standardized_centers_keep_the_inputs_units():
    points = np.column_stack([POINTS * [1, 1e6], np.full(300, 0.1)])
    mean, deviation = points.mean(axis=0), np.append(points[:, :2].std(axis=0), 1)
    scaled = (points - mean) / deviation
    found = ob.kmeans(points, init=points[:4], standardize=True, tol=0)
    centers, _ = oracle.lloyd(scaled, scaled[:4], 300)
    np.testing.assert_allclose(found.centers, centers * deviation + mean)
    assert found.cost == pytest.approx(oracle.squared_distances(scaled, centers).min(axis=1).sum())
    np.testing.assert_array_equal(found.predict(points), oracle.nearest(scaled, centers))


@pytest.mark.parametrize("other", ["int16", "int32", "int64", "float32", "float64"])
def test_integers_keep_every_digit_beside_any_column(other):
    table = {"a": pa.array([2**30 + 1, None], "int32"), "b": pa.array([1, 2], other)}
    with pytest.warns(ob.OrebodyWarning, match="Left out 1 row"):
        assert ob.kmeans(table, 1, skip_missing=True).centers.tolist() == [[2**30 + 1, 1]]


def test_a_big_endian_array_is_labelled():
    points = np.array([[0], [1], [9]], ">f8")
    assert ob.kmeans(points, init=[0, 9]).label(points)["cluster"].to_pylist() == [0, 0, 1]


def test_a_column_named_like_the_results_own():
    table = {"size": [1, 2, 9], "cluster": [0, 0, 0]}
    found = ob.kmeans(table, 2)
    assert found.schema.names == ["cluster", "size", "size_2", "cluster_2"]
    assert found.label(table).schema.names == ["size", "cluster", "cluster_2"]
    assert ob.kmeans(table, init=found.to_arrow(), max_iter=0).cost == found.cost


def test_a_type_that_widens_late_in_a_file(tmp_path):
    (tmp_path / "late.csv").write_text("x\n" + "1\n" * 600_000 + "1.5\n")
    found = ob.kmeans(tmp_path / "late.csv", 2)
    assert sorted(found.centers.ravel()) == [1, 1.5]
    assert found.label(tmp_path / "late.csv").write(tmp_path / "labels.parquet") == 600_001


@pytest.mark.parametrize(
    ("points", "options", "error", "message"),
    [
        (POINTS, {"k": 0}, ob.UsageError, "at least 1, not 0"),
        (POINTS, {"k": 2.5}, ob.UsageError, "whole number"),
        (POINTS, {"k": None}, ob.UsageError, "how many clusters"),
        (POINTS, {"k": "9..2"}, ob.UsageError, "does not"),
        (POINTS, {"k": range(1, 10**12)}, ob.UsageError, "1,000 values"),
        (POINTS, {"k": "many"}, ob.UsageError, "2..20"),
        (POINTS, {"k": 301}, ob.UsageError, "k is 301, but the input has only 300 points"),
        (POINTS, {"init": POINTS[:2]}, ob.UsageError, "2 centers of 2 columns, but k is 3"),
        (POINTS, {"init": np.eye(3)}, ob.UsageError, "3 columns, but .* have 2 columns"),
        (POINTS, {"init": [[1, np.nan]] * 3}, ob.UsageError, "missing"),
        (POINTS, {"init": "best"}, ob.UsageError, "no start named"),
        (POINTS, {"tol": np.nan}, ob.UsageError, "tol"),
        (POINTS, {"seed": -1}, ob.UsageError, "seed"),
        (POINTS, {"max_iter": -1}, ob.UsageError, "--max-iter"),
        (POINTS, {"columns": [2]}, ob.UsageError, "x0 to x1"),
        (POINTS, {"weights": [1, 2]}, ob.UsageError, "2 weights for 300 rows"),
        (POINTS, {"weights": -np.ones(300)}, ob.InputError, "cannot be negative"),
        (POINTS, {"weights": np.zeros(300)}, ob.InputError, "weights are zero"),
        (POINTS * 1e150, {}, ob.InputError, "below 1e100"),
        (POINTS + 1j, {}, ob.InputError, "real numbers"),
        (np.ma.masked_greater(POINTS, 0), {}, ob.InputError, "missing"),
        (np.zeros((4, 2, 2)), {}, ob.InputError, r"shape \(4, 2, 2\)"),
        ([], {}, ob.InputError, "no points"),
        ([[1, 2], [3]], {}, ob.InputError, "one length"),
        (sparse.coo_array(np.ones(5)), {"columns": [0]}, ob.InputError, "rows of real numbers"),
        (sparse.eye(5) * 1j, {}, ob.InputError, "real numbers"),
        ({"a": [1, 2, 3], "b": list("xyz")}, {}, ob.InputError, r"(?s)b \(text\).*--columns"),
        ({"v": [[1.0, 2], [3.0], [4.0, 5]]}, {}, ob.InputError, "lists of 2 and of 1"),
        (pa.table(COLUMNS).slice(0, 0), {}, ob.InputError, "no points"),
        (COLUMNS, {"columns": [False, True]}, ob.UsageError, "not by True and False"),
        (COLUMNS, {"categories": True}, ob.UsageError, "not by True and False"),
        (POINTS, {"columns": np.array([False, True])}, ob.UsageError, "not by True and False"),
        (COLUMNS, {"columns": "c"}, ob.UsageError, "no column 'c'"),
    ],
)
def test_refusals(points, options, error, message):
    with pytest.raises(error, match=message):
        ob.kmeans(points, **{"k": 3} | options)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_time_grows_in_proportion_to_the_columns(tmp_path, suffix):
    def seconds(columns):
        values = np.random.default_rng(0).random((4, columns)).round(2)
        path = tmp_path / f"{columns}.{suffix}"
        getattr(pd.DataFrame(values).add_prefix("c"), f"to_{suffix}")(path, index=False)
        started = time.process_time()
        clusters = ob.kmeans(path, 2)
        shouted = dict(zip(map(str.upper, clusters.columns), values.T, strict=True))
        assert clusters.predict(shouted).tolist() == clusters.labels.tolist()
        return time.process_time() - started

    seconds(10)
    assert seconds(4000) < 30 * seconds(400)


def test_a_saved_index_is_no_coordinate(tmp_path):
    frame = pd.DataFrame({"a": [1.0, 2.0, 9.0], "b": [1.0, 2.0, 9.0]}, index=[500, 9, 1100])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    filtered = ob.read_table(tmp_path / "a.csv").where("a > 0")
    for points in (*tmp_path.iterdir(), filtered, pd.read_csv(tmp_path / "a.csv")):
        assert sorted(ob.kmeans(points, 2).centers.tolist()) == [[1.5, 1.5], [9, 9]]
    assert ob.kmeans(tmp_path / "a.csv", 1, columns="column1").centers.shape == (1, 1)
    frame.rename(columns={"a": "column1"}).to_csv(tmp_path / "named.csv", index=False)
    assert ob.kmeans(tmp_path / "named.csv", 1).centers.tolist() == [[4, 4]]


@pytest.mark.parametrize("index", ["id", ["id", "shop"]])
def test_a_named_index_is_no_coordinate(index):
    rows = {"id": [500, 9, 1100], "shop": [1, 1, 2], "a": [1.0, 2.0, 9.0]}
    frame = pd.DataFrame(rows).set_index(index)[["a"]]
    found = ob.kmeans(frame, 2)
    assert (found.columns, sorted(found.centers.ravel())) == (["a"], [1.5, 9])
    assert found.label(frame).to_arrow()["id"].to_pylist() == rows["id"]
    assert ob.kmeans(frame, 2, columns="id,a").columns == ["id", "a"]


def test_a_frame_that_wraps_an_array_is_matched_by_name():
    frame = pd.DataFrame(POINTS.astype(np.int32), columns=["a", "b"])
    found = ob.kmeans(frame, 3)
    assert found._metadata() == ob.kmeans(COLUMNS, 3)._metadata()
    assert found.predict(frame[["b", "a"]].copy()).tolist() == found.labels.tolist()
    assert found.label(frame).to_pandas().equals(frame.assign(cluster=found.labels))
    assert ob.kmeans(frame.set_axis(["Unnamed: 0", "b"], axis=1), 3).columns == ["b"]
    with pytest.raises(ob.InputError, match=r"Row 1 .*column a, is missing"):
        ob.kmeans(pd.DataFrame(POINTS * np.nan, columns=["a", "b"]), 3)
