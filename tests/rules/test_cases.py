import math
import random
import re

import numpy as np
import pytest

import orebody as ob
from orebody.patterns.rules import generate
from tests.rules import oracle
from tests.rules.common import counts_of, key, repeated

COLUMNS = [
    *("antecedent", "consequent", "count", "antecedent_count", "consequent_count"),
    *("support", "confidence", "lift", "leverage", "conviction"),
]


@pytest.mark.parametrize("confidence", [0.75, "75%", "3/4"])
def test_a_confidence_on_the_threshold_holds(confidence):
    rules = ob.association_rules(repeated(ab=3, a=1, c=1), min_count=1, min_confidence=confidence)
    assert {key(row): row["confidence"] for row in rules} == {
        (("a",), ("b",)): 0.75,
        (("b",), ("a",)): 1,
    }


def test_rules_from_maximal_sets():
    sets = ob.frequent_itemsets(repeated(ab=3, a=2, c=5), 0.2, kind="maximal")
    assert {key(row): (row["confidence"], row["conviction"]) for row in sets.rules()} == {
        (("b",), ("a",)): (1, math.inf),
        (("a",), ("b",)): (0.6, 1.75),
    }


@pytest.mark.parametrize("baskets", [repeated(a=1, b=1), [], [[]]])
@pytest.mark.parametrize("options", [{}, {"prune": True}, {"sort_by": "lift"}, {"top": 3}])
def test_no_rules_is_a_table_with_its_columns(baskets, options):
    rules = ob.association_rules(baskets, 0.9, **options)
    assert len(rules) == 0 and "0 rules" in repr(rules)
    assert list(rules.to_pandas().columns)[:10] == COLUMNS
    assert len(rules.recommend([["a"]])) == len(rules.supporting([["a"]])) == 0
    assert len(rules.evaluate([["a"]])) == 0


@pytest.mark.parametrize(("size", "kind"), [(25, "all"), (60, "closed"), (400, "maximal")])
def test_too_many_rules_are_refused(size, kind):
    with pytest.raises(ob.TooLargeError, match=r"at least .* rules(.|\n)*--max-consequent"):
        ob.association_rules([range(size)], min_count=1, kind=kind)


def test_too_many_rules_are_refused_from_a_sample(monkeypatch):
    """No single item is a confident antecedent here, so the quick bound sees nothing."""
    monkeypatch.setattr("orebody.patterns.rules.sizing.RuleCapacity.rules", 20_000_000)
    baskets = [range(18), *([item] for item in range(18))]
    with pytest.raises(ob.TooLargeError, match="estimate"):
        ob.association_rules(baskets, min_count=1, min_confidence=1)


def test_itemsets_past_the_memory_limit_are_refused():
    with pytest.raises(ob.TooLargeError, match="--memory"):
        ob.association_rules(
            [range(21)], min_count=1, max_consequent=1, engine=ob.Local(memory="512MB")
        )


def test_a_long_closed_set_has_its_one_item_consequents():
    rules = ob.association_rules([range(100)], min_count=1, kind="closed", max_consequent=1)
    assert sorted(row["consequent"][0] for row in rules) == list(range(100))


def test_the_default_stops_above_a_basket_that_would_explode():
    baskets = [*repeated(ab=3), [f"rare{n}" for n in range(60)]]
    with pytest.warns(ob.OrebodyWarning, match="Stopped at 2 rules"):
        assert len(ob.association_rules(baskets)) == 2
    assert len(ob.association_rules(baskets, top=2)) == 2
    with pytest.raises(ob.TooLargeError):
        ob.association_rules(baskets, top=3)
    with pytest.raises(ob.TooLargeError):
        ob.association_rules(baskets[3:])


def test_the_default_goes_on_until_pruning_leaves_enough():
    """The most frequent rules are among staples that everyone buys, and none of them survives."""
    baskets = [[*"abcdef", f"x{n % 60}", f"y{n % 60}"] for n in range(600)]
    options = {"prune": True, "max_size": 3}
    with pytest.warns(ob.OrebodyWarning, match="Pruning kept 0 of"):
        assert len(ob.association_rules(baskets, top=100, **options)) == 0
    rules = ob.association_rules(baskets, **options)
    assert len(rules) >= 120
    assert list(rules) == list(ob.association_rules(baskets, min_count=rules.min_count, **options))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"min_count": 3}, "lower.*min.count"),
        ({"min_support": 0.6}, "lower.*min.support"),
        ({"min_support": 0.6, "min_count": 1, "group_by": "shop"}, "lower.*min.support"),
        ({"min_support": 0.1, "min_count": 3, "group_by": "shop"}, "lower.*min.count"),
        ({"min_count": 1, "min_confidence": 0, "min_lift": 9}, "lower [^ ]*min.lift"),
        ({"min_count": 1, "without_items": "a"}, "No basket holds items"),
    ],
)
def test_an_empty_answer_names_the_threshold_that_binds(options, advice):
    lines = {"shop": [1] * 5, "items": repeated(ab=2, a=2, b=1)}
    with pytest.warns(ob.OrebodyWarning) as caught:
        assert len(ob.association_rules(ob.Table(lines), prune=True, **options)) == 0
    assert any(re.search(advice, str(warning.message)) for warning in caught)


def test_names_and_categories_come_from_the_order_lines():
    lines = {"order": [1, 1, 2], "sku": [7, 8, 7], "name": ["Tea", "Jam", "Tea"], "aisle": [*"DFD"]}
    keys = {"basket": "order", "item": "sku"}
    rules = ob.association_rules(lines, **keys, item_name="name", consequent_items="Tea")
    assert rules["antecedent_names"].to_pylist() == [["Jam"]]
    orders = ob.Table(lines).baskets(**keys)
    sets = ob.frequent_itemsets(orders, min_size=2, item_category="aisle", by_category=True)
    assert sets["items"].to_pylist() == [["D", "F"]]
    names = ob.read_item_table(lines, item="sku")
    from_sets = ob.frequent_itemsets(orders).rules(item_table=names, consequent_items="Tea")
    assert list(from_sets) == list(rules)
    with pytest.raises(ob.UsageError, match="order lines"):
        ob.frequent_itemsets([[7, 8]], item_name="name")


def test_the_default_stops_above_a_flood_of_ties():
    baskets = [*repeated(ab=3), list("cdefghijklm")]
    with pytest.warns(ob.OrebodyWarning, match="Stopped at 2 rules"):
        assert len(ob.association_rules(baskets)) == 2
    assert len(ob.association_rules(baskets, top=100)) == 2 + 3**11 - 2**12 + 1


@pytest.mark.parametrize("kind", ["all", "closed"])
def test_small_buffers_and_any_threads_give_one_order(monkeypatch, kind):
    pick = random.Random(0)
    baskets = [pick.sample(range(9), pick.randint(2, 8)) for _ in range(25)]
    options = {"min_count": 2, "min_confidence": 0.4, "kind": kind}
    usual = ob.association_rules(baskets, **options, engine=ob.Local(threads=1))
    assert counts_of(usual) == oracle.rules(baskets, 2, 0.4, kind)
    monkeypatch.setattr(generate, "BATCH_RULES", 4)
    monkeypatch.setattr(generate, "_UNIT_STEPS", 512)
    monkeypatch.setattr(generate, "_HELD_BYTES", 1 << 60)
    assert list(ob.association_rules(baskets, **options, engine=ob.Local(threads=3))) == list(usual)


def test_colliding_keys_are_drawn_again(monkeypatch):
    real, draws = np.random.default_rng(0), []

    class Unlucky:
        def integers(self, high, size):
            draws.append(size)
            return np.array([1, 2, 3]) << 40 if len(draws) == 1 else real.integers(high, size=size)

    sets = ob.frequent_itemsets(baskets := repeated(abc=2, ab=1, c=4), min_count=1)
    monkeypatch.setattr(generate.np.random, "default_rng", lambda seed: Unlucky())
    assert counts_of(sets.rules()) == oracle.rules(baskets, 1, 0.5)
    assert len(draws) == 2


def test_a_simpler_version_two_items_away_can_win():
    """{a, b, c} beats its three parents and the base rate, but not {a} alone."""
    baskets = repeated(abcy=80, abc=20, ab=100, ac=100, bc=100, ay=2000, z=4000)
    options = {"min_count": 50, "consequent_items": "y", "correction": "none"}
    assert (tuple("abc"), ("y",)) in counts_of(ob.association_rules(baskets, **options))
    pruned = ob.association_rules(baskets, prune=True, **options)
    assert list(counts_of(pruned)) == [(("a",), ("y",))]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_confidence": 50}, "50%"),
        ({"min_lift": math.nan}, "--min-lift"),
        ({"max_consequent": 0}, "--max-consequent"),
        ({"measures": "jacard"}, "jaccard"),
        ({"sort_by": "all"}, "Cannot sort by .all.*lift"),
        ({"significance": 0}, "--significance"),
        ({"cross_category": True}, "--item-category"),
        ({"by_category": True}, "--item-category"),
        ({"confidence": 0.5}, "min_confidence"),
        ({"kind": "maximal"}, "--min-support"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(ob.UsageError, match=words):
        ob.association_rules([["a", "b"]], **options)


@pytest.mark.parametrize(("confidence", "rules", "single"), [(0.5, 5829, 5668), (0.75, 783, 777)])
def test_groceries(data, confidence, rules, single):
    sets = ob.frequent_itemsets(ob.read_baskets(data / "baskets/groceries.csv"), min_count=10)
    assert len(sets.rules(min_confidence=confidence)) == rules
    assert len(sets.rules(min_confidence=confidence, max_consequent=1)) == single


def test_a_known_groceries_rule(data):
    rules = ob.association_rules(ob.read_baskets(data / "baskets/groceries.csv"), 0.01)
    known = (("citrus fruit", "root vegetables"), ("other vegetables",))
    assert counts_of(rules)[known] == (102, 174, 1903)
    (best,) = rules.best(1)
    assert (key(best), round(best["lift"], 6)) == (known, 3.029608)


def test_online_retail(data, orebody):
    found = orebody(
        *("rules", data / "baskets/online-retail/*.csv.gz", "--min-support", "1%"),
        *("--basket", "InvoiceNo", "--item", "StockCode", "--where", "Quantity > 0"),
    )
    assert len(found.rows) == 825
    assert sum("," not in row["consequent"] for row in found.rows) == 775
