"""Pivots, explode, samples, and semi and anti joins, on both engines."""

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from tests.tables.common import MANY, columns, command, read, rows, saved

SALES = {"shop": [*"baab", None], "kind": ["tea", "tea", "jam", "tea", None], "n": [1, 2, 3, 4, 5]}


def test_pivot(make_engine):
    sales = ob.Table(SALES, engine=make_engine(partitions=2))
    assert list(columns(sales.pivot("kind", index="shop", values="sum(n)")).items()) == [
        ("shop", ["a", "b", None]),
        ("jam", [3, None, None]),
        ("tea", [2, 5, None]),
        ("null", [None, None, 5]),
    ]
    both = sales.pivot("n * 4 % 8 + 6", values=["count(*)", "top=max(n)"], fill=0)
    assert list(both) == [{"6_count": 2, "6_top": 4, "10_count": 3, "10_top": 5}]


def test_a_pivot_survives_a_late_change_of_type(tmp_path):
    table = read(tmp_path, "k,n\n" + "a,1\n" * MANY + "b,0.5\n")
    assert list(table.pivot("k", values="sum(n)")) == [{"a": MANY, "b": 0.5}]


def test_unpivot_and_explode(make_engine):
    data = {"id": [2, 1, 3], "a": [1, None, 3], "b": [0.5, 2.0, None], "l": [["y", "x"], [], None]}
    table = ob.Table(data, engine=make_engine(partitions=2))
    assert rows(table.explode("l").select("id,l")) == [(2, "y"), (2, "x"), (1, None), (3, None)]
    long = [(2, "b", 0.5), (2, "a", 1), (1, "b", 2), (1, "a", None), (3, "b", None), (3, "a", 3)]
    assert rows(table.unpivot("b,a", index="id")) == long
    assert rows(table.select("id,b,a").unpivot(index="id").sort_by("id").limit(2)) == long[2:4]


def test_exploded_rows_keep_their_order_across_partitions():
    numbers = np.arange(3 * MANY)
    table = ob.Table(dict(zip("abc", numbers.reshape(-1, 3).T, strict=True)))
    assert (table.on(ob.Local(partitions=7)).unpivot()["value"].to_numpy() == numbers).all()


def test_semi_and_anti_joins(make_engine):
    sales, open = ob.Table(SALES, engine=make_engine(partitions=2)), {"name": ["b", "b", None]}
    assert columns(sales.join(open, "shop=name", "semi")) == {
        "shop": ["b", "b"],
        "kind": ["tea", "tea"],
        "n": [1, 4],
    }
    assert sales.join(open, "shop=name", "anti")["n"].to_pylist() == [2, 3, 5]


def test_a_sample_depends_only_on_its_seed(make_engine):
    table = ob.Table({"n": range(4000)}).where("n % 2 = 0")
    split = table.on(make_engine(partitions=5))
    for size in ({"n": 50}, {"fraction": 0.1}):
        drawn = rows(table.sample(**size, seed=3))
        assert rows(split.sample(**size, seed=3)) == drawn == sorted(set(drawn))
        assert drawn != rows(table.sample(**size, seed=4))
    assert [len(table.sample(n)) for n in (0, 50, 9999)] == [0, 50, 2000]


def test_samples_are_even_and_independent():
    table = ob.Table({"n": np.arange(100_000)})
    one, other = (table.sample(fraction=0.1, seed=seed)["n"].to_numpy() for seed in (0, 1))
    for counts in (np.bincount(one // 10_000), np.bincount(one % 10)):
        assert abs(counts - 1000).max() < 120
    assert abs(len(np.intersect1d(one, other)) - 1000) < 120
    assert abs((np.diff(one) == 1).sum() - 1000) < 120


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda t: t.explode("shop"), "column of lists"),
        (lambda t: t.unpivot("kind,n"), "cannot mix"),
        (lambda t: t.pivot("shop", index="shop"), "not in its index"),
        (lambda t: t.pivot("knd"), "Did you mean kind"),
        (lambda t: len(ob.Table({"n": range(5001)}).pivot("n")), "over 5,000 columns"),
        (lambda t: t.sample(), "number of rows or a fraction"),
        (lambda t: t.sample(fraction=2), "from 0 to 1"),
    ],
)
def test_mistakes(step, message):
    with pytest.raises(ob.UsageError, match=message):
        step(ob.Table(SALES))


def test_as_options_of_query(tmp_path, capsys):
    def query(*options):
        status, out, err = command(capsys, "query", *options)
        assert status == 0, err
        return out.split()

    wide = saved(tmp_path, "shop,jam,tea\na,3,2\nb,,5\n")
    pivot = ["--pivot", "variable", "--index", "shop", "--values", "sum(value)", "--fill", 0]
    assert query(wide, "--unpivot", "jam..", *pivot) == ["shop,jam,tea", "a,3,2", "b,0,5"]
    best = ["--group-by", "shop", "--agg", "n=sum(tea)", "--qualify", "n = max(n) over ()"]
    assert query(wide, *best) == ["shop,n", "b,5"]
    assert len(query(wide, "--sample", 1, "--seed", 2)) == 2
    assert len(query(wide, "--sample", "100%")) == 3
    lists = saved(tmp_path, '{"shop": "a", "l": [7, 8]}\n', "lists.jsonl")
    assert query(lists, "--explode", "l") == ["shop,l", "a,7", "a,8"]
    assert query(wide, "--join", lists, "--on", "shop", "--how", "anti")[1:] == ["b,,5"]


def test_a_pivot_takes_any_index_and_names_every_column(make_engine):
    sizes = pa.DictionaryArray.from_arrays([1, 0, 1], ["small", "large"], ordered=True)
    data = {"items": [["a"], None, ["a"]], "k": ["items", "", "null"], "size": sizes}
    table = ob.Table(data | {"x": [-0.0, 0.0, 2.5]}, engine=make_engine(partitions=2))
    assert list(table.pivot("k", "items", "max(size)")) == [
        {"items": ["a"], "empty": None, "items_2": "large", "null": "large"},
        {"items": None, "empty": "small", "items_2": None, "null": None},
    ]
    by_number = table.pivot("x", "size", fill=np.int64(0))
    assert columns(by_number) == {"size": ["small", "large"], "0": [1, 1], "2.5": [0, 1]}


def test_a_wide_pivot():
    order, item = np.divmod(np.random.default_rng(0).permutation(3000 * 800)[:50_000], 800)
    table = ob.Table({"order": order, "item": item}).pivot("item", "order", "max(item)", fill=-1)
    expected = np.full((3000, 800), -1)
    expected[order, item] = item
    assert np.array_equal(np.column_stack(table.to_arrow().columns[1:]), expected)


def test_joins_follow_an_order_that_has_missing_values(make_engine):
    left = ob.Table({"k": [None, 2], "a": [1, 2]}, engine=make_engine()).group_by("k").agg("sum(a)")
    right = ob.Table({"k": [1, None], "b": [3, 4]}).group_by("k").agg("sum(b)")
    outer = [(2, 2, None), (None, 1, None), (1, None, 3), (None, None, 4)]
    assert rows(left.join(right, "k", "outer")) == outer
    prices = ob.Table({"k": [3, 3], "price": [None, 9]}).sort_by("price")
    assert left.join_asof(prices, "k", direction="forward")["price"].to_pylist() == [9, None]


def test_a_name_may_clash_in_two_joins():
    table = ob.Table({"k": [1], "x": [2]})
    assert table.join(table, "k").join(table, "k").columns == ["k", "x", "x_right", "x_right_2"]
