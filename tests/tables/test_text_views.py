"""Polars gives its text as views, which Arrow cannot take or filter. Nothing may depend on that."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob

LINES = {
    "order": [f"an order with a long id, {n // 3}" for n in range(60)],
    "customer": [f"c{n // 12}" for n in range(60)],
    "store": ["north"] * 30 + ["south"] * 30,
    "item": ["tea", "jam", "pot", "tea", "jam", None] * 10,
    "day": [n // 3 for n in range(60)],
    "tags": [["new", "sale"], ["sale"], None] * 20,
    "maker": [{"name": "Ash"}, {"name": None}] * 30,
}
ROLES = {"basket": "order", "item": "item"}


def rules(lines):
    return ob.association_rules(lines, min_count=2, min_confidence=0.5, **ROLES)


def histories(lines):
    return ob.Table(lines).sequences("customer", "day", item="item")


JOBS = {
    "itemsets": lambda lines: ob.frequent_itemsets(lines, min_count=2, **ROLES),
    "groups": lambda lines: ob.frequent_itemsets(lines, min_count=2, group_by="store", **ROLES),
    "customers": lambda lines: rules(lines).evaluate(
        ob.Table(lines).baskets(**ROLES), customer="customer"
    ),
    "sequences": lambda lines: ob.frequent_sequences(histories(lines), min_count=5, max_size=2),
    "nest": lambda lines: ob.Table(lines).nest("order", ["tags", "maker"]),
    "pivot": lambda lines: ob.Table(lines).pivot("store", "customer"),
    "describe": lambda lines: ob.Table(lines).describe().drop("type"),
    "subgroups": lambda lines: ob.subgroups(lines, "day", columns=["store", "item"]),
    "k-means": lambda lines: ob.kmeans(lines, 2, columns="day", categories="store").profile(lines),
}


def in_parquet(folder):
    pq.write_table(pa.table(pl.DataFrame(LINES)), folder / "lines.parquet")
    return ob.read_table(folder / "lines.parquet")


SOURCES = {
    "frame": lambda folder: pl.DataFrame(LINES),
    "function": lambda folder: ob.Table(LINES).map_batches(pl.from_arrow),
    "function with a schema": lambda folder: ob.Table(LINES).map_batches(
        pl.from_arrow, pa.table(pl.DataFrame(LINES)).schema
    ),
    "generated": lambda folder: ob.generate(60, lambda rows, rng: pl.DataFrame(LINES)[rows]),
    "parquet": in_parquet,
}


@pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("job", JOBS)
def test_views_give_the_rows_that_plain_text_gives(tmp_path, job, source):
    expected = JOBS[job](pa.table(LINES)).to_arrow().to_pylist()
    assert expected
    assert JOBS[job](SOURCES[source](tmp_path)).to_arrow().to_pylist() == expected


@pytest.mark.parametrize("form", [pl.Series, lambda s: pa.table(pl.DataFrame({"events": s}))])
def test_sequences_of_views(form):
    visits = [[["tea", "jam"], ["pot"]], [["tea"], ["cup"], ["pot"]]]
    found = ob.frequent_sequences(form(visits), min_count=2)
    assert found["sequence"].to_pylist() == [[["pot"]], [["tea"]], [["tea"], ["pot"]]]
