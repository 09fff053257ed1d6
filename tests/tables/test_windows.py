"""Windows, and the aggregates and functions that go with them, against pandas."""

import math
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import orebody as ob
from orebody.tables.expressions.aggregates import Aggregation
from tests import needs
from tests.tables.common import close, columns, rows

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "k": RNG.choice([*"abc"], 90),
        "order": RNG.integers(0, 6, 90),
        "rows": np.where(RNG.random(90) < 0.2, np.nan, RNG.integers(0, 9, 90) / 2),
        "n": np.arange(90),
    }
)


def values(series):
    return close([None if pd.isna(value) else value for value in series.sort_index().tolist()])


def test_windows_break_ties_by_the_order_of_the_table(make_engine):
    over = "over (partition by k order by order desc"
    ordered = FRAME.sort_values("order", ascending=False, kind="stable")
    by, whole = ordered.groupby("k"), FRAME.groupby("k")["rows"]
    place, size = by.cumcount(), by["n"].transform("size")
    tiles = place.groupby(ordered.k).transform(
        lambda p: np.repeat([1, 2, 3, 4], [len(part) for part in np.array_split(p.values, 4)])
    )
    running = by["n"].cumsum()
    expected = {
        f"row_number() {over})": place + 1,
        f"rank() {over})": by["order"].rank(method="min", ascending=False),
        f"dense_rank() {over})": by["order"].rank(method="dense", ascending=False),
        f"cume_dist() {over})": by["order"].rank(method="max", ascending=False) / size,
        f"ntile(4) {over})": tiles,
        f"lag(rows) {over})": by["rows"].shift(),
        f"lead(n, 2, -1) {over})": by["n"].shift(-2, fill_value=-1),
        f"sum(n) {over} rows unbounded preceding)": running,
        f"sum(n) {over})": running.groupby([ordered.k, ordered.order]).transform("max"),
        f"sum(n) {over} rows between current row and unbounded following)": (
            by["n"].transform("sum") - running + ordered.n
        ),
        f"mean(rows) {over} rows between 2 preceding and current row)": by["rows"].transform(
            lambda x: x.rolling(3, min_periods=1).mean()
        ),
        f"last(rows) {over} rows unbounded preceding)": by["rows"].ffill(),
        "rank() over (order by rows)": FRAME["rows"].rank(method="min", na_option="bottom"),
        "rank() over (order by rows nulls first)": FRAME["rows"].rank(
            method="min", na_option="top"
        ),
        "sum(n) over (rows 1 preceding)": FRAME.n.rolling(2, min_periods=1).sum(),
        "n / sum(n) over ()": FRAME.n / FRAME.n.sum(),
        "count(distinct rows) over (partition by k)": whole.transform("nunique"),
        **{
            f"{name}(rows) over (partition by k)": whole.transform(name)
            for name in ("count", "median", "var", "skew", "first", "max")
        },
    }
    table = ob.Table(FRAME, engine=make_engine(partitions=3))
    found = columns(table.select(**{text: text for text in expected}))
    for text, series in expected.items():
        assert found[text] == values(series), text


def test_windows_use_earlier_columns_and_the_order_so_far(make_engine):
    table = ob.Table({"x": [1, 2, 4, 8]}, engine=make_engine(partitions=2)).sort_by("x desc")
    gaps = table.with_columns(y="x * 2", gap="y - lag(y) over ()", r="rank() over (order by gap)")
    assert rows(gaps) == [(8, 16, None, 4), (4, 8, -8, 1), (2, 4, -4, 2), (1, 2, -2, 3)]
    assert rows(table.where("x > mean(x) over ()")) == [(8,), (4,)]


def test_a_window_follows_the_order_of_a_categorical():
    sizes = pd.Categorical(["large", "small"], ["small", "large"], ordered=True)
    table = ob.Table(pd.DataFrame({"size": sizes}))
    found = table.select(r="rank() over (order by size)", top="arg_max(size, size) over ()")
    assert rows(found) == [(2, "large"), (1, "large")]


@pytest.mark.parametrize("key", [None, "order"])
def test_aggregates_of_order_and_of_two_columns(make_engine, key):
    table = ob.Table(FRAME, engine=make_engine(partitions=3))
    table = table.sort_by(key) if key else table
    found = table.group_by("k").agg(
        "first(rows), last(rows), arg_min(n, rows), arg_max(n, rows), var(rows), corr(n, rows)",
        constant="corr(n, 1)",
    )
    frame = FRAME.sort_values(key, kind="stable") if key else FRAME
    assert rows(found) == close(
        [
            (k, x.iloc[0], x.iloc[-1], x.idxmin(), x.idxmax(), x.var(), x.corr(group.n), None)
            for k, group in frame.groupby("k")
            for x in [group["rows"].dropna()]
        ]
    )


def test_an_infinity_makes_moments_nan():
    table = ob.Table({"x": [1.0, 2.0, 4.0, math.inf], "y": [1, 2, 3, 4]})
    assert all(map(math.isnan, rows(table.agg("var(x)", "corr(x, y)"))[0]))


def test_dates_and_lists(make_engine):
    time, codes = (
        datetime(2021, 1, 3, 23, 59, 7),
        "%Y %y %m %d %H:%M:%S %j %G %V %u %B %b %A %a %% {'",
    )
    data = {
        "t": [time, None],
        "z": pa.array([time, None], pa.timestamp("us", "Asia/Tokyo")),
        "d": [date(2022, 4, 4), None],
        "items": [["a", None, "b"], None],
        "none": pa.array([[], [1, 2]], pa.list_(pa.int64())),
    }
    units = {"year": 1, "quarter": 5, "month": 15, "week": 66, "day": 456, "hour": 455 * 24 + 1}
    expected = {
        **{f"date_diff('{unit}', t, d)": [count, None] for unit, count in units.items()},
        "date_diff('second', '2021-01-04', t)": [-53, None],
        "date_diff('day', z, '2021-01-05')": [1, None],
        f"strftime(t, '{codes}'')": [time.strftime(codes), None],
        "strftime(z, '%d %H')": ["04 08", None],
        "list_join(items, '+')": ["a+b", None],
        "list_join(none, ', ')": ["", "1, 2"],
    }
    table = ob.Table(data, engine=make_engine())
    assert columns(table.select(**{text: text for text in expected})) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n in (select 1)", "SQL, but not supported"),
        ("sum(n) filter (where n > 1)", "SQL, but not supported"),
        ("lag(n) ignore nulls over ()", "SQL, but not supported"),
        ("sum(n) over w", "SQL, but not supported"),
        ("sum(n) over (order by n range 2 preceding)", "the frame .* not supported"),
        ("median(n) over (order by n)", "part of a partition"),
        ("nth_value(n, 2) over ()", "nth_value over a window"),
        ("sum(rank() over (order by n)) over ()", "Make it a column first"),
        ("md5(n)", "the function md5.* not supported"),
        ("cast(items as text)", "(?s)not supported.*list_join"),
        ("cast(n as text[])", "SQL, but not supported"),
        ("strftime(date('2024-01-01'), '%Q')", "the format %Q"),
        ("rank()", "needs a window"),
        ("rank() over ()", "needs an order"),
        ("ntile(0) over ()", "whole number from 1"),
        ("sum(n) over (rows between 1 following and 1 preceding)", "ends before it starts"),
    ],
)
def test_what_is_not_supported_is_named(text, message):
    with pytest.raises(ob.UsageError, match=message):
        ob.Table({"n": [1], "items": [["a"]]}).with_columns(v=text)


@needs.duckdb_2
def test_a_window_that_cannot_share_the_memory_with_its_sort_runs_in_stages():
    numbers = np.arange(4_000_000)
    columns = {"k": numbers % 20_000, "s": pa.array(numbers).cast(pa.string())}
    table = ob.Table(columns, engine=ob.Local(memory="400MB")).with_columns(s="'long enough ' || s")
    seen = table.with_columns(n="count(*) over (partition by k rows unbounded preceding)")
    assert np.array_equal(seen.to_arrow()["n"].to_numpy(), numbers // 20_000 + 1)


@pytest.mark.parametrize("few_rows", [True, False])
def test_many_distinct_counts_fit_in_little_memory(few_rows, monkeypatch):
    if not few_rows:
        monkeypatch.setattr(Aggregation, "_has_room", lambda *_: False)
    data = {f"x{n}": [None, *(row % (n + 1) for row in range(60))] for n in range(40)}
    table = ob.Table(data | {"none": [None] * 61}, engine=ob.Local(memory="500MB"))
    assert rows(table.agg("count_distinct(*)")) == [(*range(1, 41), 0)]
