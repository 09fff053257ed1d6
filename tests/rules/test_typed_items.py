"""Items and groups that are not text still find each other after a change of type."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import orebody as ob

MOMENTS = [datetime(2024, 1, 1), datetime(2024, 1, 2, 3), datetime(2024, 1, 3, 0, 0, 10)]
VALUES = {
    "seconds": pa.array(MOMENTS, pa.timestamp("s")),
    "nanoseconds": pa.array([*MOMENTS[:2], datetime(2024, 1, 3, 0, 0, 0, 500)], pa.timestamp("ns")),
    "zoned": pa.array([m.replace(tzinfo=UTC) for m in MOMENTS], pa.timestamp("s", "Asia/Tokyo")),
    "dates": pa.array([date(2024, 1, day) for day in (1, 2, 3)]),
    "times": pa.array([time(0), time(1), time(2, 30)]),
    "durations": pa.array([timedelta(days) for days in (1, 2, 3)]),
    "floats": pa.array([1.0, 2.5, 1e21]),
    "decimals": pa.array([Decimal("1.50"), Decimal("2.00"), Decimal("10.25")]),
}
typed = pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)


def baskets_of(values, items=None):
    lines = {
        "order": [1, 1, 2, 2, 2, 3, 3, 4, 4],
        "item": items or values.take([0, 1, 0, 1, 2, 0, 1, 0, 2]),
        "group": values.take([0, 0, 0, 0, 0, 1, 1, 1, 1]),
    }
    return ob.Table(lines).baskets("order", "item")


@typed
@pytest.mark.parametrize("group_by", [None, "group"])
def test_saved_rules_have_their_own_counts_in_their_own_baskets(tmp_path, values, group_by):
    baskets = baskets_of(values)
    rules = ob.association_rules(baskets, min_count=2, min_confidence=0.1, group_by=group_by)
    rules.write(tmp_path / "rules.parquet")
    checked = ob.load(tmp_path / "rules.parquet").evaluate(baskets)
    assert len(checked) >= 2
    assert checked["new_count"].to_pylist() == rules["count"].to_pylist()


@pytest.mark.parametrize("kind", ["seconds", "nanoseconds", "zoned"])
def test_saved_rules_recommend_timestamps(tmp_path, kind):
    first, second, third = VALUES[kind].to_pylist()
    rules = ob.association_rules(baskets_of(VALUES[kind]), min_count=2, min_confidence=0.7)
    rules.write(tmp_path / "rules.parquet")
    advice = ob.load(tmp_path / "rules.parquet").recommend([[second]], n=2, fill="popular")
    assert advice["item"].to_pylist() == [first, third]


def test_the_days_of_pandas_find_dates():
    days, items = VALUES["dates"], list("xyxyzxyxz")
    mined = baskets_of(days.cast(pa.timestamp("ns")), items)
    rules = ob.association_rules(mined, min_count=2, group_by="group")
    assert rules.evaluate(baskets_of(days, items))["new_count"].to_pylist() == [2, 2]


@typed
def test_names_from_a_dict_find_their_items(values):
    names = ob.ItemTable.of(names=dict(zip(values.to_pylist(), "ABC", strict=True)))
    sets = ob.frequent_itemsets(baskets_of(values), min_count=2, max_size=1, item_table=names)
    assert sorted(sets["items"].to_pylist()) == [["A"], ["B"], ["C"]]


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_a_name_may_be_missing_or_a_number(form):
    table = ob.ItemTable.of(names=form({1.0: float("nan"), 2.0: 501, 3.0: "Tea"}))
    assert table.names_of(pa.array([1, 2, 3])).to_pylist() == ["1", "501", "Tea"]
