"""Cosine, sparse matrices, baskets and categories: each against plain arithmetic on an array."""

import math
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import orebody as ob
from orebody.cli.app import run
from orebody.clusters.sparse import dense
from tests.clusters import oracle

RANDOM = np.random.default_rng(0)
GROUPS = RANDOM.integers(3, size=900)
BASKETS = [
    sorted({f"i{item}" for item in RANDOM.integers(12, size=5) + 9 * group}) for group in GROUPS
]
ITEMS = sorted({item for basket in BASKETS for item in basket})
ONE_HOT = np.array([[item in basket for item in ITEMS] for basket in BASKETS], float)
PEOPLE = {
    "age": 20.0 + 15 * GROUPS + RANDOM.standard_normal(900),
    "city": np.array(["Oslo", "Lima", "Pune"])[(GROUPS + (RANDOM.random(900) < 0.1)) % 3].tolist(),
    "plan": RANDOM.choice(["free", "paid"], 900).tolist(),
}
DOCUMENTS = sparse.random(1500, 2000, 0.01, "csr", random_state=0)
KINDS = {
    "cosine": (oracle.blobs(900, 9, 3), {"metric": "cosine"}),
    "sparse": (DOCUMENTS, {"standardize": True, "max_iter": 3}),
    "baskets": (ob.as_baskets(BASKETS), {"metric": "cosine"}),
    "categories": (PEOPLE, {"categories": "city,plan"}),
}


def unit(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.kernels
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_cosine_is_spherical_lloyd(form):
    points = oracle.blobs(700, 11, 6, spread=1) * 10.0 ** RANDOM.integers(-200, 9, (700, 1))
    directions = unit(points / np.abs(points).max(axis=1, keepdims=True))
    centers = directions[:6]
    for _ in range(4):
        labels = (directions @ centers.T).argmax(axis=1)
        centers = unit(np.array([directions[labels == c].sum(axis=0) for c in range(6)]))
    found = ob.kmeans(form(points), init=points[:6], metric="cosine", max_iter=4, tol=0)
    cosines = directions @ centers.T
    np.testing.assert_allclose(found.centers, centers, atol=1e-13)
    assert found.cost == pytest.approx((1 - cosines.max(axis=1)).sum())
    assert found.labels.tolist() == found.predict(form(points)).tolist()
    assert found.labels.tolist() == cosines.argmax(axis=1).tolist()


def test_scaling_gives_a_sparse_zero_vector_no_direction():
    points = sparse.csr_array([[1.0, 0], [0, 0], [0, 2], [0, 3]])
    with pytest.warns(ob.OrebodyWarning, match="Left out 1 row"):
        found = ob.kmeans(points, 2, metric="cosine", standardize=True, skip_missing=True)
    assert found.cost == 0 and found.labels[1] == found.predict(points, skip_missing=True)[1] == -1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_zero_vector_is_like_a_missing_value(form):
    points = form(np.array([[1.0, 0], [0, 0], [0, 2], [0, 3]]))
    with pytest.raises(ob.InputError, match=r"Row 2 .* all zeros"):
        ob.kmeans(points, 2, metric="cosine")
    with pytest.warns(ob.OrebodyWarning, match="Left out 1 row"):
        found = ob.kmeans(points, init=[[5, 0], [0, 5]], metric="cosine", skip_missing=True)
    assert found.labels.tolist() == found.predict(points, skip_missing=True).tolist()
    assert found.labels.tolist() == [0, -1, 1, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_too_few_directions_give_fewer_clusters(form, dtype):
    points = np.vstack([oracle.blobs(3, 20, 3) * length for length in (1, 3, 0.7, 11)])
    with pytest.warns(ob.OrebodyWarning, match="Only 3 points are distinct"):
        found = ob.kmeans(form(points.astype(dtype)), init=points[[0, 1, 2, 2]], metric="cosine")
    assert found.converged and found.sizes.tolist() == [4, 4, 4]


@pytest.mark.kernels
@pytest.mark.parametrize("k", [5, 35])
def test_sparse_points_match_plain_lloyd(k):
    points, weights = DOCUMENTS[:400, :300], RANDOM.random(400)
    start = points.toarray()[: 10 * k].reshape(k, 10, -1).mean(axis=1)
    centers, iterations = oracle.lloyd(points.toarray(), start, 5, weights)
    found = ob.kmeans(points.tocoo(), init=start, weights=weights, max_iter=5, tol=0)
    np.testing.assert_allclose(found.centers, centers, atol=1e-14)
    distances = oracle.squared_distances(points.toarray(), centers).min(axis=1)
    assert (found.cost, found.iterations) == (pytest.approx(distances @ weights), iterations)


def test_sparse_points_are_never_made_dense():
    """As an array these would take 160 GB."""
    rows = np.arange(100_000)
    points = sparse.csr_array((np.ones(len(rows)), (rows, rows % 2 * 199_999)))
    assert ob.kmeans(points, "2..2").sizes.tolist() == [50_000, 50_000]


@pytest.mark.parametrize("options", [{}, {"standardize": True, "metric": "cosine"}])
def test_columns_of_zeros_change_nothing(options, monkeypatch):
    points = DOCUMENTS[:300] @ sparse.eye(2000, 6000, 3000, format="csr")
    start = points[:4].toarray() + (np.arange(6000) == 7)
    found = ob.kmeans(points, init=start, **options)
    assert np.array_equal(dense(found._clustered.sample.values) != 0, points.toarray() != 0)
    monkeypatch.setattr("orebody.clusters.used_columns._MOST_ENTRIES_A_COLUMN", 0)
    expected = ob.kmeans(points, init=start, **options)
    np.testing.assert_allclose(found.centers, expected.centers, atol=1e-14)
    assert (found.columns, found.iterations) == (expected.columns, expected.iterations)
    assert found.labels.tolist() == found.predict(points).tolist()


def test_no_cluster_of_directions_is_left_empty():
    points = np.random.default_rng(0).standard_normal((200, 1))
    with pytest.warns(ob.OrebodyWarning, match="distinct"):
        assert ob.kmeans(points, init=points[:50], metric="cosine").sizes.all()


def test_a_model_that_shifts_fills_in_few_sparse_rows_at_a_time():
    clusters = ob.kmeans(DOCUMENTS[:50].toarray(), 3, standardize=True)
    expected = clusters.predict(DOCUMENTS.toarray()).tolist()
    many = sparse.vstack([DOCUMENTS] * 4)
    tracemalloc.start()
    found = clusters.predict(many, engine=ob.Local(threads=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == expected * 4 and peak < 8 * 6000 * 2000 / 2


def test_a_sparse_flaw_is_named():
    with pytest.raises(ob.InputError, match=r"Row 3 .* column x1, is missing"):
        ob.kmeans(sparse.csr_array([[0, 0], [1, 0], [0, np.nan]]), 2)


@pytest.mark.parametrize(
    "baskets", [ob.as_baskets(BASKETS), {"items": [b + b[:1] for b in BASKETS]}]
)
def test_baskets_are_their_one_hot_matrix(baskets):
    found, expected = ob.kmeans(baskets, 3), ob.kmeans(ONE_HOT, 3)
    assert found.columns == ITEMS
    np.testing.assert_allclose(found.centers, expected.centers)
    assert found.label(baskets)["cluster"].to_pylist() == expected.labels.tolist()
    assert found.predict(ob.as_baskets([[*BASKETS[0], "new"]])).tolist() == [found.labels[0]]


def test_what_reading_baskets_skips_is_reported():
    with pytest.warns(ob.OrebodyWarning) as caught:
        ob.kmeans(ob.as_baskets([["a", None], None, ["b"]]), 2)
    assert [str(w.message) for w in caught] == [
        "Skipped 1 missing basket.",
        "Skipped 1 missing item.",
    ]


def test_a_category_weighs_as_much_as_one_standardized_number():
    assert ob.kmeans(PEOPLE, 1, categories=["city", "plan"]).cost == pytest.approx(3 * 900)
    assert ob.kmeans(PEOPLE, 1, columns="city", categories="city").cost == pytest.approx(900)
    found = ob.kmeans(PEOPLE, 3, columns="age", categories="city")
    for row in found:
        cities = np.array(PEOPLE["city"])[found.labels == row["cluster"]]
        assert row["city_share"] == pytest.approx(np.mean(cities == row["city"])) != 0
        assert row["age"] == pytest.approx(PEOPLE["age"][found.labels == row["cluster"]].mean())
    oldest = found.sort_by("age desc")["cluster"][0].as_py()
    new = pd.DataFrame({"city": pd.Categorical(["Rome", None], ordered=True), "age": [50, 50]})
    assert found.predict(new, skip_missing=True).tolist() == [oldest, -1]
    with pytest.raises(ob.InputError, match=r"Row 2 .* column city, is missing"):
        found.predict(new)


def test_a_category_has_one_spelling_whatever_its_type():
    found = ob.kmeans(frame := pd.DataFrame({"zip": [0, 7, 10**12]}), 3, categories=frame.columns)
    floats = pa.table({"zip": [-0.0, 7.0, 1e12, np.nan, None]})
    assert found.predict(floats, skip_missing=True).tolist() == [*found.labels, -1, -1]
    assert ob.kmeans(floats[:3], 3, categories="zip").columns == found.columns


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ([["a"]] * 900, {}, "Column extra .* one value"),
        ([{"a": 1}] * 900, {}, "Column extra .* one value"),
        ([f"c{row}" for row in range(900)], {}, "Column extra has another value in every row"),
        (["a"] * 900, {"weights": "extra"}, r"needs numbers, and cannot use extra \(text\)"),
        (pa.array([1, 2] * 450).dictionary_encode(), {"weights": "extra"}, r"extra \(categories\)"),
        (range(900), {"categories": "city"}, "leave ids out: --columns city\n"),
    ],
)
def test_what_cannot_be_a_category_is_named(extra, options, message):
    table = {"city": PEOPLE["city"], "extra": list(extra)}
    with pytest.raises(ob.InputError, match=message):
        ob.kmeans(table, 3, **{"categories": "city,extra"} | options)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_starts_from_its_saved_model(kind, tmp_path):
    points, options = KINDS[kind]
    found = ob.kmeans(points, 3, **options)
    found.save(tmp_path / "model.json")
    found.write(tmp_path / "model.parquet")
    for start in (tmp_path / "model.json", tmp_path / "model.parquet"):
        again = ob.kmeans(points, init=start, **options | {"max_iter": 0})
        np.testing.assert_allclose(again.centers, found.centers, atol=1e-12)


def test_a_start_may_know_other_items_or_be_rows():
    earlier = ob.kmeans(ob.as_baskets([["a", "b"], ["c"]]), init={"items": [["a", "b"], ["c"]]})
    later = ob.kmeans(ob.as_baskets([["b", "d"], ["c"]]), init=earlier, max_iter=0)
    assert (later.columns, later.centers.tolist()) == (["b", "c", "d"], [[1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_saves_and_is_drawn(kind, tmp_path):
    points, options = KINDS[kind]
    found = ob.kmeans(points, 3, **options)
    found.save(tmp_path / "model.json")
    found.write(tmp_path / "model.parquet")
    loaded = [ob.load(tmp_path / name) for name in ("model.json", "model.parquet")]
    for copy in [*loaded, pickle.loads(pickle.dumps(found))]:
        assert copy.to_arrow() == found.to_arrow()
        assert copy.predict(points).tolist() == found.labels.tolist()
    ob.clusters_report(found, tmp_path / "page.html")
    assert "stands out for" in (tmp_path / "page.html").read_text()


def test_every_kind_has_the_same_bits_on_every_engine(make_engine):
    for points, options in KINDS.values():
        options = options | {"max_iter": 2}
        expected = ob.kmeans(points, 3, engine=ob.Local(threads=1), **options)
        found = ob.kmeans(points, 3, engine=make_engine(partitions=3), **options)
        assert found._metadata() == expected._metadata()


def test_a_profile_speaks_of_the_columns_before_their_transform(tmp_path):
    people = ob.Table({**PEOPLE, "spend": np.exp(GROUPS + RANDOM.random(900) / 9)})
    logs = people.with_columns(ls="ln(spend)")
    clusters = ob.kmeans(logs, init=[0, 1, 2], columns="ls")
    for profile in (clusters.profile(), clusters.profile(people)):
        low, _, high = profile
        assert low["spend"] == pytest.approx(people["spend"].to_numpy()[GROUPS == 0].mean())
        assert set(high["stands_out_for"].split(", ")) == {"high spend", "high age", "city = Pune"}
        assert (high["city"], high["size"]) == ("Pune", np.sum(GROUPS == 2))
    ob.clusters_report(clusters, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "high spend" in page and "high ls" not in page


def test_a_profile_tells_the_rows_before_a_transform_from_as_many_other_rows():
    frame = pd.DataFrame({"spend": np.exp(3 + GROUPS + RANDOM.random(900) / 9)})
    means = frame.groupby(GROUPS).spend.mean().tolist()
    logs = ob.kmeans(np.log(frame), init=[3, 4, 5])
    assert logs.profile(frame)["spend"].to_pylist() == pytest.approx(means)
    others = frame.sample(frac=1, replace=True, random_state=0)
    found = ob.kmeans(frame, init=means).profile(others)
    assert found["size"].to_pylist() == np.bincount(GROUPS[others.index]).tolist()


def test_a_profiles_means_do_not_depend_on_partitions():
    table = {"x": GROUPS, "y": RANDOM.standard_normal(900) * 10.0 ** RANDOM.integers(9, size=900)}
    clusters = ob.kmeans(table, init=[0, 1, 2], columns="x")
    means = [math.fsum(table["y"][group == GROUPS]) / np.sum(group == GROUPS) for group in range(3)]
    for partitions in (1, 7):
        assert (
            clusters.profile(table, engine=ob.Local(partitions=partitions))["y"].to_pylist()
            == means
        )


def test_a_profile_skips_what_is_missing_or_infinite():
    table = pa.table({"x": [0, 0, 0, 9], "y": [1, np.nan, np.inf, 5], "t": ["a", "a ", None, "b"]})
    first, _ = ob.kmeans(table, init=[0, 9], columns="x").profile(table)
    assert (first["y"], first["t"], first["t_share"]) == (1, "a", 2 / 3)


def test_lifts_stay_exact_when_rare_items_are_left_out(monkeypatch):
    clusters = ob.kmeans(ob.as_baskets(BASKETS), 3)
    monkeypatch.setattr("orebody.clusters.profile._MOST_COUNTS", 3 * 12)
    for row in clusters.profile():
        has = ONE_HOT[:, [ITEMS.index(item) for item in row["items"]]]
        lifts = has[clusters.labels == row["cluster"]].mean(axis=0) / has.mean(axis=0)
        assert len(lifts) and row["items_lift"] == pytest.approx(lifts.tolist())


def test_a_profile_of_baskets_has_their_distinctive_items():
    clusters = ob.kmeans(ob.as_baskets([[*basket, "bag"] for basket in BASKETS]), 3)
    for row in clusters.profile():
        has = ONE_HOT[:, ITEMS.index(row["items"][0])]
        share = has[clusters.labels == row["cluster"]].mean()
        assert "bag" not in row["items"]
        assert row["items_lift"][0] == pytest.approx(share / has.mean()) and share > 2 * has.mean()


def test_order_lines_are_labelled_for_mining(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [{"who": who, "item": item} for who, basket in enumerate(BASKETS) for item in basket]
    lines = [line | {"who": f"{line['who']}.{'0' * (1 + line['who'] % 2)}"} for line in lines]
    Path("lines.csv").write_text("who,item\n" + "".join(f"{x['who']},{x['item']}\n" for x in lines))
    command = "kmeans lines.csv --basket who --item item"
    outputs = "--labels a.parquet --profile p.csv --save-model m.json -o c.csv"
    assert run(f"{command} -k 3 {outputs}".split()) == 0
    assert run(f"{command} --model m.json -o b.parquet".split()) == 0
    labels = ob.load("m.json").predict(ONE_HOT)
    expected = [line | {"cluster": labels[int(float(line["who"]))]} for line in lines]
    assert list(ob.read_table("a.parquet")) == list(ob.read_table("b.parquet")) == expected
    assert len(ob.read_table("p.csv")) == 3


def test_a_null_basket_is_empty_whatever_lies_under_it():
    """Arrow lets a null list span values, and masking a column leaves them there."""
    mask = pa.array([False, True, False, False])
    masked = {"items": pa.ListArray.from_arrays([0, 2, 4, 6, 8], list("abcdabef"), mask=mask)}
    plain = {"items": masked["items"].to_pylist()}
    found, expected = ob.kmeans(masked, 2), ob.kmeans(plain, 2)
    assert list(found) == list(expected)
    assert list(expected.profile(masked)) == list(expected.profile(plain))


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_a_basket_counts_once_for_an_item_that_it_spells_in_two_ways(kind):
    table = {"items": pa.array([["a", "a "], [" a"], ["c"], ["c"]], pa.list_(kind))}
    assert ob.kmeans(table, 2).profile(table)["items_share"].to_pylist() == [[1], [1]]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([b"a" * 16, b"b" * 16, b"a" * 16], pa.uuid()),
        pd.PeriodIndex(["2020", "2021", "2020"], freq="Y"),
    ],
)
def test_a_category_may_have_an_extension_type(values):
    found = ob.kmeans({"shop": pa.array(values)}, 2, categories="shop")
    assert found.labels[0] == found.labels[2] != found.labels[1]


def test_a_column_cannot_have_the_name_of_an_indicator():
    table = {"shop=a": [0.5, 3.5, 9.5], "shop": ["a", "b", "a"]}
    with pytest.raises(ob.UsageError, match="shop=a is both a column and a value"):
        ob.kmeans(table, 2, categories="shop")
