"""Each step against plain Python, on both engines."""

import random
import statistics
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import orebody as ob
from tests.tables.common import MANY, close, columns, read, rows


def sample(count, seed):
    pick = random.Random(seed).choice
    return [
        (n, pick([*"aBcé", None]), pick([*range(9), None]), pick([0.5, -2.25, 7.0, 1e6, None]))
        for n in range(count)
    ]


LEFT, RIGHT = sample(60, 1), [row for row in sample(25, 2) if row[1] != "c"] + [(99, "z", 3, 1.0)]


@pytest.fixture
def tables(make_engine):
    engine = make_engine(partitions=3)
    return [
        ob.Table(
            dict(zip(["n", "k", "v", "x"], zip(*data, strict=True), strict=True)), engine=engine
        )
        for data in (LEFT, RIGHT)
    ]


def ordered(data, index, descending=False):
    present = sorted(
        (r for r in data if r[index] is not None), key=lambda r: r[index], reverse=descending
    )
    return present + [row for row in data if row[index] is None]


def test_filter_sort_and_pick_rows(tables):
    kept = [row for row in LEFT if row[0] % 7]
    expected = ordered(ordered(ordered(kept, 3), 2, True), 1)
    table = tables[0].where("n % 7 <> 0").sort_by("x").sort_by("K, v desc")
    assert rows(table) == expected
    assert rows(table.rows(30, "0,5:8", range(40, 99, 4)).limit(6)) == [
        expected[n] for n in [0, 5, 6, 7, 30, 40]
    ]


def test_rows_in_file_order(tables):
    assert rows(tables[0].where("n > 2").rows("55:", 1)) == [LEFT[4], *LEFT[58:]]


def test_distinct(tables):
    assert rows(tables[0].sort_by("n desc").select("k", "x").distinct()) == list(
        dict.fromkeys((k, x) for _, k, _, x in LEFT[::-1])
    )
    assert rows(tables[0].distinct("k")) == sorted({row[1]: row for row in LEFT[::-1]}.values())


def test_concat(tables):
    left, right = tables
    both = left.select("n", "k").concat(right.sort_by("n desc").select(K="k", n="n / 2", extra="v"))
    assert both.columns == ["n", "k", "extra"]
    assert rows(both) == [(n, k, None) for n, k, _, _ in LEFT] + [
        (n / 2, k, v) for n, k, v, _ in RIGHT[::-1]
    ]


def skew(values):
    n, mean, spread = len(values), statistics.mean(values), statistics.stdev(values)
    return n / ((n - 1) * (n - 2)) * sum(((v - mean) / spread) ** 3 for v in values)


def test_aggregates(tables):
    expected = []
    for key in [*sorted("aBcé"), None]:
        group = [v for _, k, v, _ in LEFT if k == key]
        values = [v for v in group if v is not None]
        counts = [len(group), len(values), len(group) - len(values), len(set(values))]
        middles = [
            statistics.fmean(values),
            float(statistics.median(values)),
            min(statistics.multimode(values)),
        ]
        decile = float(statistics.quantiles(values, n=10, method="inclusive")[8])
        expected.append(
            (
                key,
                *counts,
                sum(values),
                min(values),
                max(values),
                *middles,
                decile,
                statistics.stdev(values),
                skew(values),
            )
        )
    functions = [
        "count",
        "count_missing",
        "count_distinct",
        "sum",
        "min",
        "max",
        "mean",
        "median",
        "mode",
    ]
    table = (
        tables[0]
        .group_by("k")
        .agg("count(*)", [f"{f}(V)" for f in functions], "quantile(v, 0.9), std(v), skew(v)")
    )
    assert table.columns == [
        "k",
        "count",
        *(f"v_{f}" for f in [*functions, "quantile", "std", "skew"]),
    ]
    assert rows(table) == close(expected)


def test_having_and_computed_groups(tables):
    table = tables[0].group_by(odd="n % 2").agg("total=sum(n)", share="sum(v > 3) / count(*)")
    share = sum((v or 0) > 3 for n, _, v, _ in LEFT if n % 2) / 30
    assert rows(table.having("total > 0").having("max(n) = 59")) == [(1, 900, share)]


def test_aggregates_of_no_rows(tables):
    nothing = tables[0].where("n < 0")
    assert rows(nothing.agg("count(*)", "sum(v)", "median(x)", "mode(k)", "std(x)")) == [
        (0, None, None, None, None)
    ]


def test_sums_past_64_bits(make_engine):
    table = ob.Table({"a": [2**63 - 1, 2], "b": [2**53, 1]}, engine=make_engine())
    assert rows(table.agg("sum(a)", "sum(b)")) == [(Decimal(2**63 + 1), 2**53 + 1)]


def test_quantiles_that_must_spill_equal_those_that_need_not():
    table = ob.generate(
        3_000, lambda indices, rng: {"k": indices % 7 == 0, "x": rng.normal(size=len(indices))}
    )
    wanted = ["median(x)", "quantile(x, 0)", "quantile(x, 0.123)", "quantile(x, 1)"]
    # Nothing is known of how many rows a function with a schema gives.
    unknown = table.map_batches(lambda batch: batch, table.schema)
    assert rows(unknown.group_by("k").agg(wanted)) == close(rows(table.group_by("k").agg(wanted)))
    assert table.agg(wanted).columns[1:] == ["x_quantile_0", "x_quantile_0.123", "x_quantile_1"]


def test_spread_far_from_zero_and_of_infinity():
    values = [0.0, 1.0, 1.0, 5.0]
    table = ob.Table(
        {"x": [1e12 + v for v in values], "same": [0.1] * 4, "y": [1, 2, 3, float("inf")]}
    )
    found = rows(table.agg("std(x)", "skew(x)", "skew(same)", "std(y)"))
    # A sum of squares would lose every digit here.
    assert found[0][0] == pytest.approx(statistics.stdev(values), rel=1e-4)
    assert found[0][1:] == close((skew(values), None, float("nan")))


@pytest.mark.parametrize("how", ["inner", "left", "right", "outer"])
def test_joins(tables, how):
    def matches(row, others):
        return [other for other in others if other[1:3] == row[1:3] and None not in row[1:3]]

    none = (None,) * 4
    if how == "right":
        pairs = [(left, right) for right in RIGHT for left in matches(right, LEFT) or [none]]
    else:
        pairs = [
            (left, right)
            for left in LEFT
            for right in matches(left, RIGHT) or [none] * (how != "inner")
        ]
        pairs += [(none, right) for right in RIGHT if how == "outer" and not matches(right, LEFT)]
    joined = tables[0].join(tables[1].rename(k="key"), ["k=key", "v"], how)
    assert joined.columns == ["n", "k", "v", "x", "n_right", "x_right"]
    assert rows(joined) == [
        (a[0], *(b if a is none else a)[1:3], a[3], b[0], b[3]) for a, b in pairs
    ]


def test_a_small_table_joins_a_large_one_and_itself():
    small, large = ob.Table({"k": [2, 9, 1]}), ob.Table({"k": [1, 2, 1, 3], "v": [*"abcd"]})
    assert rows(small.join(large, "k", "left")) == [(2, "b"), (9, None), (1, "a"), (1, "c")]
    assert len(large.join(large, "k")) == 6


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_as_of_join(tables, direction):
    expected = []
    for row in LEFT:
        same = (
            []
            if None in row[1:3]
            else [r for r in ordered(RIGHT, 2) if r[1] == row[1] and r[2] is not None]
        )
        near = (
            [r for r in same if r[2] <= row[2]][-1:]
            if direction == "backward"
            else [r for r in same if r[2] >= row[2]]
        )
        n, _, v, x = near[0] if near else (None,) * 4
        expected.append((*row, n, v, x))
    assert rows(tables[0].join_asof(tables[1], "v", by="k", direction=direction)) == expected


def test_baskets_report_what_they_leave_out(make_engine):
    lines = {"id": [3, 1, 1, 2, None, 2, 3], "item": ["z", "a", None, "a", "q", None, "b"]}
    with pytest.warns(ob.OrebodyWarning) as caught:
        found = rows(
            ob.Table(lines, engine=make_engine(partitions=2)).baskets(basket="id", item="item")
        )
    assert found == [(1, ["a"]), (2, ["a"]), (3, ["z", "b"])]
    assert [
        str(warning.message) for warning in caught if warning.category is ob.OrebodyWarning
    ] == [
        "Left out 1 row with no id.",
        "Left out 2 missing items in item.",
    ]


@pytest.mark.filterwarnings("ignore:Left out")
def test_nest(tables):
    keys = sorted({row[1:3] for row in LEFT if None not in row[1:3]})
    members = [[row for row in LEFT if row[1:3] == key] for key in keys]
    expected = [
        (*key, [r[0] for r in group], [r[3] for r in group])
        for key, group in zip(keys, members, strict=True)
    ]
    assert rows(tables[0].nest(["k", "v"], ["n", "x"])) == expected


def test_baskets_of_very_different_sizes_span_batches():
    table = ob.generate(600_000, lambda n, rng: {"id": (n % 2) * (n // 10), "item": n})
    sizes = Counter((n % 2) * (n // 10) for n in range(600_000))
    found = table.baskets("id", "item").to_arrow()
    assert (
        dict(
            zip(
                found["id"].to_pylist(),
                pa.compute.list_value_length(found["items"]).to_pylist(),
                strict=True,
            )
        )
        == sizes
    )
    assert found.num_rows == len(sizes)


def test_items_that_look_like_decimals_keep_their_identity(tmp_path):
    assert rows(read(tmp_path, "id,item\n1,1.1\n1,1.10\n").baskets("id", "item")) == [
        (1, ["1.1", "1.10"])
    ]


def test_files_are_read_inside_the_engine(make_engine, tmp_path):
    content = "Report\nk;x\n" + "a;5\n" * MANY + "b;1,5\n"
    table = read(
        tmp_path, content, types={"k": lambda text: text.upper()}, engine=make_engine(partitions=3)
    )
    assert rows(table.group_by("k").agg("sum(x)")) == [("A", 5.0 * MANY), ("B", 1.5)]
    with pytest.raises(ob.InputError, match=f"line {MANY + 4:,}, has 3 values"):
        len(read(tmp_path, content + "c;1;2\n", engine=make_engine(partitions=3)))


def test_every_type_survives(make_engine):
    values = {
        pa.int8(): 1,
        pa.uint64(): 2**64 - 1,
        pa.float32(): 0.1,
        pa.large_string(): "a",
        pa.dictionary(pa.int8(), pa.string()): "a",
        pa.decimal128(5, 2): Decimal("1.10"),
        pa.binary(): b"\0",
        pa.date64(): date(2024, 1, 31),
        pa.time32("s"): time(1, 2),
        pa.duration("ms"): timedelta(1),
        pa.timestamp("ns", "Europe/Oslo"): datetime(2024, 1, 31, tzinfo=UTC),
        pa.list_(pa.int16()): [1, None],
        pa.list_(pa.float32(), 2): [1.5, 2],
        pa.struct([("a", pa.uint8()), ("b", pa.null())]): {"a": 1},
        pa.null(): None,
    }
    data = pa.table(
        {"n": [2, 1]} | {str(kind): pa.array([v, None], kind) for kind, v in values.items()}
    )
    found = ob.Table(data, engine=make_engine()).sort_by("n").to_arrow()
    assert found.schema == data.schema
    assert found.to_pylist() == data.to_pylist()[::-1]


@pytest.mark.spark
def test_a_spark_frame_stays_on_its_cluster(spark):
    table = ob.Table(spark.createDataFrame([("a", 1), ("b", 2), ("a", 3)], "k string, v int"))
    assert isinstance(table.engine, ob.Spark)
    assert sorted(map(tuple, table.group_by("k").agg("sum(v)").to_spark().collect())) == [
        ("a", 4),
        ("b", 2),
    ]


def test_frames_in_memory():
    data = {"a": [1, 2], "b": ["x", None]}
    for frame in [
        pa.table(data),
        pa.record_batch(data),
        pd.DataFrame(data),
        pl.DataFrame(data),
        pa.table(data).to_pylist(),
        pd.DataFrame(data).set_index("a"),
    ]:
        assert columns(ob.Table(frame).where("A > 0")) == data
    with pytest.raises(ob.InputError, match="one length"):
        ob.Table({"a": [1], "b": [1, 2]})
    with pytest.raises(ob.UsageError, match="read_table"):
        ob.Table("sales.csv")


def test_categories_and_huge_sums_pass_through_later_steps():
    frame = pl.DataFrame(
        {"k": pl.Series(["b", "a", "b"], dtype=pl.Categorical), "n": [2**63 - 1, 1, 1]}
    )
    sums = ob.Table(frame).group_by("k").agg(total="sum(n)")
    assert sums.to_polars().schema["k"] == pl.Categorical
    assert rows(sums.nest("k", "total")) == [("a", [1]), ("b", [2**63])]


def test_choosing_columns():
    table = ob.Table({"id": [1], "q1": [2], "q2": [2.5], "a, b": ["x"], "a*": [True]})
    assert table.select("Q*", "id").columns == ["q1", "q2", "id"]
    assert table.select("q2..").columns == ["q2", "a, b", "a*"]
    assert table.select("type:integer, a*").columns == ["id", "q1", "a*"]
    assert table.drop("a, b", "type:number").columns == ["a*"]
    assert columns(table.select("twice=q1*2, q1 + 1")) == {"twice": [4], "q1 + 1": [3]}
    assert rows(table.with_columns(q1="q1 + 1", more="q1 * id").select("q1, more")) == [(3, 3)]
    assert columns(table.group_by("id").agg("sum(type:number)")) == {
        "id": [1],
        "q1_sum": [2],
        "q2_sum": [2.5],
    }
    assert table.columns[0] == "id" and len(table.columns) == 5


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.select("slary"), "Did you mean Salary"),
        (lambda t: t.select("z*"), "No column matches"),
        (lambda t: t.rename(Salary="name"), "Two columns"),
        (lambda t: t.drop("*"), "at least one column"),
        (lambda t: t.with_columns("Salary + 1"), "needs a name"),
        (lambda t: t.group_by("name").agg("Salary"), "inside an aggregate"),
        (lambda t: t.agg("total(Salary)"), "no function 'total'"),
        (lambda t: t.agg("quantile(Salary, 90)"), "from 0 to 1"),
        (lambda t: t.having("Salary > 1"), "use where"),
        (lambda t: t.sort_by("1"), "constant"),
        (lambda t: t.rows(-1), "count up from 0"),
        (lambda t: t.rows("1-3"), "0,5,10:20"),
        (lambda t: t.limit(-1), "whole number"),
        (lambda t: t.join(t), "Both tables have name, Salary"),
        (lambda t: t.join(t, "name=Salary"), "cannot mix"),
        (lambda t: t.concat({"name": [1]}), "cannot mix"),
        (lambda t: t.baskets("name", "name"), "both"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ob.UsageError, match=message):
        mistake(ob.Table({"name": ["a"], "Salary": [1]}))


def test_the_longest_plan_runs():
    table = ob.Table({"n": [0]})
    for _ in range(200):
        table = table.with_columns(n="n + 1")
    assert rows(table) == [(200,)]
    with pytest.raises(ob.UsageError, match="at most 200 steps"):
        table.where("n > 0")
    assert rows(table.cache().where("n > 0")) == [(200,)]


def test_order_holds_across_many_batches():
    table = ob.generate(1_200_000, lambda n, rng: {"n": n, "k": n % 10}, engine=ob.Local(threads=4))
    n = np.arange(1_200_000)
    listed = table.where("k in (0, 1, 2, 3, 5, 6, 7, 8)")
    expected = n[n % 5 != 4]
    assert np.array_equal(listed.concat(table).to_arrow()["n"], np.concatenate([expected, n]))
    assert np.array_equal(listed.rows(slice(5, None, 3)).to_arrow()["n"], expected[5::3])
    assert np.array_equal(table.sort_by("k").to_arrow()["n"], np.argsort(n % 10, kind="stable"))
    many = table.where(f"n % 100 in ({', '.join(map(str, range(70)))})")
    assert np.array_equal(many.to_arrow()["n"], n[n % 100 < 70])
    assert np.array_equal(many.rows("9:").to_arrow()["n"], n[n % 100 < 70][9:])
    sizes = {len(batch) for batch in list(listed.concat(table).batches())[:-1]}
    assert len(sizes) == 1, "a checkpoint needs the same partitions on every run"


def test_missing_values_may_sort_first():
    table = ob.Table({"x": [1, None, 2]}).sort_by("x desc nulls first")
    assert table.concat(table)["x"].to_pylist() == [None, 2, 1] * 2
    assert len(table.limit(2**40)) == 3


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda t: t.sort_by("k", "x", descending=[False, False]), "True or False"),
        (lambda t: t.group_by("k='a'").agg("count"), r"brackets: \(k = 'a'\)"),
        (lambda t: t.where("x = null"), "is null"),
        (lambda t: t.select("cast(x as decimal(5, 1))"), "round"),
        (lambda t: t.select("cast(x as day(5, 1))"), "day"),
        (lambda t: t.where("d > 2024-01-01"), "in quotes and year first"),
        (lambda t: t.where("(x > 1) & (x < 3)"), "with and, or and not"),
        (lambda t: t.agg("mean(d)"), "epoch"),
        (lambda t: t.agg("sum(x) as total"), "name first"),
        (lambda t: t.pivot("k", values="x"), r"aggregate, such as max\(x\)"),
    ],
)
def test_what_would_not_do_as_meant_is_refused_with_a_fix(step, message):
    with pytest.raises(ob.UsageError, match=message):
        step(ob.Table({"k": ["a"], "x": [1.25], "d": pa.array([0], pa.date32())}))
