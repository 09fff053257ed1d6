"""Ordered categoricals keep their order through every step, and follow it."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob
from tests.tables.common import columns, rows

SIZES = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
FRAME = pd.DataFrame(
    {"size": pd.Series(["large", None, "small", "medium", "small"], dtype=SIZES), "n": range(5)}
)


def test_sorts_groups_and_comparisons_follow_the_order(make_engine):
    table = ob.Table(FRAME, engine=make_engine(partitions=2))
    assert columns(table.sort_by("size desc"))["n"] == [0, 3, 2, 4, 1]
    groups = table.group_by("size").agg("count(*)").to_pandas()
    assert (groups["size"].dtype, list(groups["count"])) == (SIZES, [2, 1, 1, 1])
    assert rows(table.where("size >= 'medium'").agg("min(size)", "max(size)")) == [
        ("medium", "large")
    ]


@pytest.mark.parametrize(
    "step",
    [
        lambda table: table,
        lambda table: table.cache().rename(n="m"),
        lambda table: table.where("size <> 'huge' and length(size) > 0 or size is null"),
        lambda table: table.with_columns(size="size").distinct(),
        lambda table: table.limit(2).concat(table.rows(range(2, 5))),
        lambda table: table.join(table.select("size").distinct().limit(1), "size", "outer"),
        lambda table: table.select("n").join(table, "n"),
        lambda table: table.select("n").join_asof(table, "n"),
    ],
)
def test_the_order_survives(step):
    pd.testing.assert_series_equal(step(ob.Table(FRAME)).to_pandas()["size"], FRAME["size"])


def test_what_is_computed_has_no_false_order():
    table = ob.Table(FRAME).where("size is not null")
    for made in (table.select(size="coalesce(size, size)"), table.map_batches(lambda batch: batch)):
        assert not made.schema.field("size").type.ordered
    assert rows(table.nest("size", "n").limit(1)) == [("large", [0])]
    assert rows(table.baskets("n", "size").limit(1)) == [(0, ["large"])]


def test_a_comparison_with_no_place_in_the_order_is_refused():
    with pytest.raises(ob.UsageError, match="small, medium, large"):
        ob.Table(FRAME).where("size > 'tiny'")
    numbers = ob.Table(pd.DataFrame({"n": pd.Categorical([3, 1, 2], ordered=True)}))
    assert rows(numbers.where("n > 1.5")) == [(3,), (2,)]


def test_parquet_polars_and_describe(tmp_path):
    enum = pl.DataFrame({"size": pl.Series(["large", "small"], dtype=pl.Enum(SIZES.categories))})
    assert rows(ob.Table(enum).sort_by("size")) == [("small",), ("large",)]
    pq.write_table(pa.Table.from_pandas(FRAME), tmp_path / "in.parquet", row_group_size=2)
    ob.read_table(tmp_path / "in.parquet").sort_by("size").write(tmp_path / "out.parquet")
    back = ob.read_table(tmp_path / "out.parquet")
    assert (back.to_pandas()["size"].dtype, columns(back)["n"]) == (SIZES, [2, 4, 3, 0, 1])
    assert rows(back.describe().select("min", "max"))[0] == ("small", "large")


def test_files_whose_orders_differ_have_none(tmp_path):
    for name, levels in [("1", ["b", "a"]), ("2", ["a", "b"])]:
        frame = pd.DataFrame({"k": pd.Categorical(["a", "b"], levels, ordered=True)})
        frame.to_parquet(tmp_path / f"{name}.parquet")
    assert columns(ob.read_table(tmp_path).sort_by("k"))["k"] == [*"aabb"]


def test_bins_from_pandas():
    frame = pd.DataFrame({"bin": pd.cut([5, 1, 9, 1], [0, 2, 6, 10])})
    groups = ob.Table(frame).group_by("bin").agg("count(*)")
    assert rows(groups)[0] == ("(0, 2]", 2)
    assert columns(groups)["count"] == [2, 1, 1]
