"""A retailer's usual questions, answered with no pandas and checked against it."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import orebody as ob
from tests.tables.common import close, columns, rows


@pytest.fixture(scope="module")
def lines(data):
    table = ob.read_table(data / "baskets/online-retail").where("Quantity > 0")
    return table.with_columns(value="Quantity * UnitPrice").cache()


@pytest.fixture(scope="module")
def frame(data):
    files = sorted((data / "baskets/online-retail").glob("*.csv.gz"))
    frame = pd.concat(pd.read_csv(f, dtype={"InvoiceNo": str, "StockCode": str}) for f in files)
    return frame[frame.Quantity > 0].assign(
        value=lambda f: f.Quantity * f.UnitPrice, time=lambda f: pd.to_datetime(f.InvoiceDate)
    )


@pytest.fixture(scope="module")
def scores(lines):
    customers = lines.where("CustomerID is not null").group_by("CustomerID")
    return customers.agg(
        recency="date_diff('day', max(InvoiceDate), '2011-12-10')",
        frequency="count(distinct InvoiceNo)",
        spend="round(sum(value), 3)",
    ).with_columns(
        r="ntile(5) over (order by recency desc)",
        f="ntile(5) over (order by frequency)",
        m="ntile(5) over (order by spend)",
    )


@pytest.fixture(scope="module")
def expected_scores(frame):
    by = frame.groupby("CustomerID")
    recency = (pd.Timestamp("2011-12-10") - by.time.max().dt.normalize()).dt.days
    frequency, spend = by.InvoiceNo.nunique(), by.value.sum().round(3)
    fifths = np.repeat(range(1, 6), [len(part) for part in np.array_split(spend.values, 5)])
    r, f, m = (fifths[x.rank(method="first").astype(int) - 1] for x in (-recency, frequency, spend))
    return pd.DataFrame({"recency": recency, "frequency": frequency, "spend": spend}).assign(
        r=r, f=f, m=m
    )


def test_recency_frequency_and_spend_quintiles(scores, expected_scores):
    assert rows(scores) == close(list(expected_scores.itertuples(name=None)))


def test_the_top_three_products_of_each_country(lines, frame):
    sold = lines.group_by("Country", "StockCode").agg(units="sum(Quantity)")
    best = sold.where("row_number() over (partition by Country order by units desc) <= 3")
    units = frame.groupby(["Country", "StockCode"]).Quantity.sum()
    top = units.sort_values(ascending=False, kind="stable").groupby("Country").head(3)
    assert rows(best) == [(*key, count) for key, count in top.sort_index().items()]


def test_revenue_by_month_and_country(lines, frame):
    table = lines.pivot("Country", "month=strftime(InvoiceDate, '%Y-%m')", "sum(value)", fill=0)
    months = frame.assign(month=frame.time.dt.to_period("M").astype(str))
    expected = months.pivot_table("value", "month", "Country", "sum", fill_value=0).reset_index()
    assert list(columns(table).items()) == close(list(expected.to_dict("list").items()))


@pytest.mark.parametrize("name", ["champions", "at risk"])
def test_named_segments_and_their_rules(lines, frame, scores, expected_scores, name):
    named = scores.with_columns(
        segment="case when r >= 4 and f >= 4 then 'champions' "
        "when r <= 2 and f >= 3 then 'at risk' end"
    )
    theirs = lines.join(named.where(f"segment = '{name}'"), "CustomerID", "semi")
    rules = ob.association_rules(
        theirs.baskets("InvoiceNo", "StockCode"), min_count=40, min_confidence=0.5, max_size=2
    )
    found = ob.Table(rules.to_arrow()).select(
        "list_join(antecedent, '')", "list_join(consequent, '')", "count"
    )

    test = {"champions": "r >= 4 and f >= 4", "at risk": "r <= 2 and f >= 3"}[name]
    bought = frame[frame.CustomerID.isin(expected_scores.query(test).index)]
    baskets = {item: set(orders) for item, orders in bought.groupby("StockCode").InvoiceNo}
    frequent = [item for item, orders in baskets.items() if len(orders) >= 40]
    pairs = ((a, b, len(baskets[a] & baskets[b])) for a, b in permutations(frequent, 2))
    expected = {(a, b, n) for a, b, n in pairs if n >= max(40, len(baskets[a]) / 2)}
    assert set(rows(found)) == expected != set()
