import math
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlxtend import frequent_patterns
from scipy import stats

import orebody as ob
from orebody.patterns.rules.measures import Contingency
from orebody.patterns.rules.rank import lexical_order
from tests.rules import oracle
from tests.rules.common import key

_random = random.Random(3)
BASKETS = [_random.sample("abcdef", _random.randint(1, 5)) for _ in range(60)]


@pytest.fixture(scope="module")
def rules():
    return ob.association_rules(BASKETS, min_count=3, min_confidence=0.2, measures="all")


def test_against_scipy(rules):
    assert len(rules) > 100
    for row in list(rules)[::5]:
        both, left, right = row["count"], row["antecedent_count"], row["consequent_count"]
        table = [[both, left - both], [right - both, 60 - left - right + both]]
        odds, p_value = stats.fisher_exact(table, alternative="greater")
        expected = {
            "odds_ratio": odds,
            "p_value": p_value,
            "p_adjusted": min(1, p_value * len(rules)),
            "chi_squared": stats.chi2_contingency(table, correction=False).statistic,
            "cosine": both / math.sqrt(left * right),
            "imbalance": abs(left - right) / (left + right - both),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_against_mlxtend(rules):
    frame = pd.DataFrame([{item: item in basket for item in "abcdef"} for basket in BASKETS])
    sets = frequent_patterns.apriori(frame, 0.04, use_colnames=True)
    theirs = frequent_patterns.association_rules(sets, min_threshold=0)
    by_rule = {
        (tuple(sorted(row["antecedents"])), tuple(sorted(row["consequents"]))): row
        for row in theirs.rename(columns={"zhangs_metric": "zhang"}).to_dict("records")
    }
    names = [*rules.schema.names[5:10], "jaccard", "kulczynski", "zhang", "certainty"]
    for row in rules:
        expected = [by_rule[key(row)][name] for name in names]
        assert [row[name] for name in names] == pytest.approx(expected, abs=1e-12)


def p_value(both, left, right, total):
    return Contingency(*np.array([[both], [left], [right]]), total).measure("p_value")[0]


@given(st.lists(st.integers(0, 40), min_size=4, max_size=4))
def test_fisher_on_any_table(cells):
    both, left, right, total = cells[0], cells[0] + cells[1], cells[0] + cells[2], sum(cells)
    exact = oracle.fisher(both, left, right, total)
    assert p_value(both, left, right, total) == pytest.approx(exact, rel=1e-10)


@pytest.mark.parametrize("both", [59_500, 60_000, 60_500, 62_000])
def test_fisher_on_ten_million_baskets(both):
    expected = stats.hypergeom.sf(both - 1, 10**7, 300_000, 2_000_000)
    assert p_value(both, 2_000_000, 300_000, 10**7) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("by", ["lift", "count", "p_value", "odds_ratio"])
def test_the_best_are_the_start_of_the_sorted(rules, by, monkeypatch):
    ranked = rules.sort_by(by).to_arrow()
    assert ranked[by].to_pylist() == sorted(ranked[by].to_pylist(), reverse=by != "p_value")
    batches = rules.to_arrow().to_batches(7)
    monkeypatch.setattr(rules, "batches", lambda: iter(batches))
    assert list(rules.best(2, by)) == ranked.slice(0, 2).to_pylist()


@pytest.mark.parametrize("rows", [0, 1, 1024, 5000])
def test_lexical_order_is_numpys(rows):
    random = np.random.default_rng(rows)
    widths = [64, 1, 0, 40, 53, 13]
    keys = [random.choice(random.integers(2**w, size=3, dtype=np.uint64), rows) for w in widths]
    assert lexical_order(*keys).tolist() == np.lexsort(keys[::-1]).tolist()


@pytest.mark.parametrize(("by", "sign"), [("leverage", -1), ("conviction", -1), ("imbalance", 1)])
def test_sorting_puts_the_best_first(by, sign):
    baskets = np.random.default_rng(0).random((12, 6)) < 0.5
    rules = ob.association_rules(baskets, min_count=1, min_confidence=0, measures="imbalance")
    ranked = list(rules.sort_by(by))
    assert [sign * row[by] for row in ranked] == sorted(sign * row[by] for row in rules)
    assert list(rules.sort_by("count").sort_by(by)) == ranked
