"""Order lines give one answer in any form. Polars' text is views, which Arrow cannot take."""

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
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


def segments(table):
    return ob.kmeans(table, 2, columns="day", categories="store").profile(table)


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
    "subgroups": lambda lines: ob.subgroups(ob.Table(lines), "day", columns=["store", "item"]),
    "k-means": lambda lines: segments(ob.Table(lines)),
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
    "lazy frame": lambda folder: pl.LazyFrame(LINES),
    "rows": lambda folder: pa.table(LINES).to_pylist(),
    "runs": lambda folder: LINES | {"store": pc.run_end_encode(pa.array(LINES["store"]))},
    "NaN in text": lambda folder: LINES | {"item": [x or float("nan") for x in LINES["item"]]},
}


@pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("job", JOBS)
def test_every_form_gives_the_same_rows(tmp_path, job, source):
    expected = JOBS[job](pa.table(LINES)).to_arrow().to_pylist()
    assert expected
    assert JOBS[job](SOURCES[source](tmp_path)).to_arrow().to_pylist() == expected


@pytest.mark.parametrize("form", [pl.Series, lambda s: pa.table(pl.DataFrame({"events": s}))])
def test_sequences_of_views(form):
    visits = [[["tea", "jam"], ["pot"]], [["tea"], ["cup"], ["pot"]]]
    found = ob.frequent_sequences(form(visits), min_count=2)
    assert found["sequence"].to_pylist() == [[["pot"]], [["tea"]], [["tea"], ["pot"]]]


def test_nan_is_missing_in_a_mixed_column_and_a_value_among_numbers():
    nan = float("nan")
    table = ob.Table({"mixed": [1, "two", nan], "numbers": [1.0, 2.0, nan]}).to_arrow()
    assert table["mixed"].to_pylist() == ["1", "two", None]
    assert table["numbers"].null_count == 0


@pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")
@pytest.mark.parametrize("mine", [ob.frequent_itemsets, ob.association_rules])
def test_a_stream_or_a_path_gives_both_baskets_and_names(tmp_path, mine):
    lines = ob.Table(LINES).select("order", "item", name="upper(item)")
    lines.write(path := tmp_path / "lines.csv")
    expected = list(mine(lines, min_count=2, item_name="name", **ROLES))
    assert expected
    for form in (lines.to_arrow().to_reader(7), path, str(path)):
        assert list(mine(form, min_count=2, item_name="name", **ROLES)) == expected


@pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")
def test_grouped_rules_are_counted_in_a_stream_without_their_groups():
    found = ob.association_rules(pa.table(LINES), min_count=2, group_by="store", **ROLES)
    stream = pa.table({"items": [["tea", "jam"]] * 3}).to_reader()
    assert max(found.where("store = 'north'").evaluate(stream)["new_count"].to_pylist()) == 3
