"""Evaluation and recommendation on more baskets than a block holds, on each engine."""

import random
from fractions import Fraction

import pytest

import orebody as ob
from tests.rules import oracle
from tests.rules.common import counts_of, key, repeated

_random = random.Random(5)
LINES = [
    {
        "order": order,
        "sku": _random.choice([*"abcde", None]),
        "price": _random.choice([1, 2.5, 40, None]),
        "buyer": f"c{order % 701}" if order % 5 else None,
    }
    for order in range(1500)
    for _ in range(_random.randint(1, 6))
]
ORDERS = {}
for line in LINES:
    ORDERS.setdefault(line["order"], []).append(line)
COLUMNS = {name: [line[name] for line in LINES] for name in LINES[0]}
BASKETS = [[line["sku"] for line in lines if line["sku"]] for lines in ORDERS.values()]
MINED = repeated(abc=4, ab=3, de=2, ae=1, c=2)

pytestmark = pytest.mark.filterwarnings("ignore:Skipped", "ignore:Left out", "ignore:Counted")


def check_money(rules, most=99, level=lambda item: item):
    assert len(rules) > 1
    for row in rules:
        items = set(row["antecedent"] + row["consequent"])
        held = [
            lines
            for lines, basket in zip(ORDERS.values(), BASKETS, strict=True)
            if items <= set(map(level, basket)) and len(set(basket)) <= most
        ]
        lines = [line for lines in held for line in lines]
        assert row["new_count"] == len(held)
        assert row["basket_value"] == sum(2 * (line["price"] or 0) for line in lines)
        assert row["value"] == sum(2 * (x["price"] or 0) for x in lines if level(x["sku"]) in items)
        assert row["customers"] == len({line["buyer"] for line in lines} - {None})


ROLES = {"basket": "order", "item": "sku", "value": "price * 2", "customer": "buyer"}


def test_every_step_on_each_engine(make_engine):
    engine = make_engine(partitions=3)
    rules = ob.association_rules(MINED, top=50, kind="closed", max_basket_size=3, engine=engine)
    expected = oracle.rules(MINED, 1, 0.5, "closed")
    assert counts_of(rules) == expected

    check_money(rules.evaluate(ob.Table(COLUMNS), **ROLES, engine=engine), most=3)

    order = oracle.ranked(expected, lambda both, left, right: Fraction(both, left * right))
    advice = rules.recommend(BASKETS, 2, by="lift", engine=engine)
    assert [(row["basket"], row["item"], key(row)) for row in advice] == [
        (number, *given)
        for number, basket in enumerate(BASKETS, 1)
        for given in oracle.recommend(order, basket, 2)
    ]
    listed = rules.supporting(ob.Table(COLUMNS).baskets("order", "sku"), engine=engine)
    assert [(row["basket"], key(row)) for row in listed] == [
        (number, rule)
        for number, basket in enumerate(BASKETS)
        for rule in counts_of(rules)
        if oracle.count([basket], *rule) and len(set(basket)) <= 3
    ]


def test_recommending_for_many_blocks_of_one_partition():
    rules = ob.association_rules(MINED, min_count=1)
    once = rules.recommend(BASKETS, 3).to_arrow()
    # Blocks of empty baskets in between must find nothing left over from the others.
    often = rules.recommend((BASKETS + [[]] * 2500) * 8, 3, engine=ob.Local(partitions=1))
    often = often.to_arrow().to_pydict()
    assert often["item"] == once["item"].to_pylist() * 8
    assert often["basket"] == [4000 * n + b for n in range(8) for b in once["basket"].to_pylist()]


def test_money_by_category():
    category = {"a": "x", "b": "x", "c": "y", "d": "y", "e": "z"}
    table = ob.ItemTable.of(categories=category)
    rules = ob.association_rules(MINED, min_count=1, item_table=table, by_category=True)
    check_money(rules.evaluate(COLUMNS, **ROLES, item_table=table), level=category.get)
    with pytest.raises(ob.UsageError, match="categories"):
        rules.evaluate(BASKETS)


def test_missing_values_are_pointed_out():
    missing = sum(line["price"] is None for line in LINES)
    with pytest.warns(ob.OrebodyWarning, match=f"Counted {missing:,} missing values"):
        ob.association_rules(MINED, min_count=1).evaluate(COLUMNS, **ROLES)


def test_a_table_with_a_basket_a_row():
    frame = {"items": [["a", "b"], None, ["a"], ["b", "a"]], "total": [5, 6, 7, 8], "who": [1] * 4}
    rules = ob.association_rules(repeated(ab=1), min_count=1)
    (row, _) = rules.evaluate(frame, value="total", customer="who")
    assert (row["basket_value"], row["customers"], "value" in row) == (13, 1, False)


def test_holding_keeps_the_rules_that_still_meet_their_confidence():
    rules = ob.association_rules(repeated(ab=3, cd=3), min_count=1, families=True)
    later = repeated(cd=2, c=3, z=5)
    figures = {key(row): (row["new_confidence"], row["holds"]) for row in rules.evaluate(later)}
    assert figures == {
        (("a",), ("b",)): (None, False),
        (("b",), ("a",)): (None, False),
        (("c",), ("d",)): (0.4, False),
        (("d",), ("c",)): (1, True),
    }
    (kept,) = rules.evaluate(later).evaluate(later, holding=True)
    assert (kept["family"], kept["family_size"], kept["new_lift"]) == (1, 1, 2)
    assert len(rules.evaluate(later, holding=True, min_confidence=0.4)) == 2
    assert len(rules.evaluate(later, holding=True, min_count=3)) == 0


def test_integer_items_match_their_text():
    rules = ob.association_rules([[1, 2]], min_count=1)
    assert [row["item"] for row in rules.recommend([["1", "x"]])] == [2]
    with pytest.warns(ob.OrebodyWarning, match="No basket holds any item"):
        rules.evaluate([["x"]])


@pytest.mark.parametrize(
    ("roles", "error", "words"),
    [
        ({**ROLES, "value": "buyer"}, ob.UsageError, "not numbers"),
        ({**ROLES, "customer": "sku"}, ob.InputError, "two customers"),
        ({"value": "price"}, ob.UsageError, "--basket"),
    ],
)
def test_wrong_columns(roles, error, words):
    with pytest.raises(error, match=words):
        ob.association_rules(MINED, min_count=1).evaluate(COLUMNS, **roles)


def test_recommending_again_by_another_measure():
    rules = ob.association_rules(repeated(ab=3, ac=2, b=9), min_count=1, min_confidence=0.3)
    firsts = [next(iter(rules.recommend([["a"]], by=by))) for by in ("confidence", "lift", "count")]
    assert [row["item"] for row in firsts] == ["b", "c", "b"]


def test_a_side_may_name_a_float():
    (rule,) = ob.association_rules([[1.0, 2.0]], consequent_items=[2.0])
    assert key(rule) == ((1,), (2,))


def test_a_dict_is_no_item_table():
    with pytest.raises(ob.UsageError, match=r"ItemTable\.of"):
        ob.association_rules(MINED, item_table={"a": "Apple"})


def test_a_pruned_rule_whose_sides_now_avoid_each_other_does_not_hold():
    before = [["a", "m"]] * 95 + [["a"]] * 5 + [["m"]] * 500 + [["x"]] * 400
    after = [["a", "m"]] * 50 + [["a"]] * 50 + [["m"]] * 700 + [["x"]] * 200
    (rule,) = ob.association_rules(before, min_count=5, prune=True).evaluate(after)
    assert (rule["new_confidence"], rule["holds"]) == (0.5, False)
