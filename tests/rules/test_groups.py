"""Mining and evaluating by group, and the value of itemsets, against loops over plain rows."""

import pickle
import random

import numpy as np
import openpyxl
import pytest
from scipy.stats import fisher_exact

import orebody as ob
from orebody.patterns.itemsets import by_group, group_units
from tests.rules import oracle
from tests.rules.common import counts_of, key

pytestmark = pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")

STORES = {"west": 40, "east": 90, "kiosk": 2, "north": 25, "south": 12}
ORDER = {"basket": "order", "item": "sku"}


def order_lines(seed):
    """Each store has its own best sellers, and numbers its orders from 0."""
    chance, lines = random.Random(seed), []
    for store, size in STORES.items():
        weights = chance.sample(range(1, 8), 7)
        for order in range(size):
            for sku in chance.choices("abcdefg", weights, k=chance.randint(1, 6)):
                price, buyer = chance.randrange(20) / 4, order % 5
                lines.append(
                    {"store": store, "order": order, "sku": sku, "price": price, "buyer": buyer}
                )
    return chance.sample(lines, len(lines))


LINES, LATER = order_lines(1), order_lines(2)


def table(lines=LINES):
    return ob.Table({name: [line[name] for line in lines] for name in lines[0]})


def orders(lines, store=None):
    found = {}
    for line in lines:
        if store in (None, line["store"]):
            found.setdefault((line["store"], line["order"]), []).append(line)
    return list(found.values())


def baskets(lines, store=None):
    return [[line["sku"] for line in order] for order in orders(lines, store)]


def holding(lines, items, store=None):
    return [order for order in orders(lines, store) if set(items) <= {x["sku"] for x in order}]


def worth(lines, items, store=None):
    return sum(x["price"] for o in holding(lines, items, store) for x in o if x["sku"] in items)


def check_against_a_loop(mine, options, **more):
    found = list(mine(table(), **ORDER, group_by="store", **options, **more))
    expected = [
        {"store": store} | row
        for store in sorted(STORES)
        for row in mine(baskets(LINES, store), **options)
    ]
    assert [row["store"] for row in found] == [row["store"] for row in expected]
    in_order = list if "sort_by" in options and mine is ob.association_rules else sorted
    assert in_order(map(str, found)) == in_order(map(str, expected))
    return found


BOTH = [
    {"min_support": 0.15},
    {"min_count": 5, "kind": "closed", "max_size": 3},
    {"min_support": 0.2, "kind": "maximal", "min_size": 2},
    {"min_count": 3, "with_items": "a", "without_items": "b"},
    {"min_support": 0.1, "without_items": "c", "max_basket_size": 3, "min_size": 3},
    {"top": 4},
]
CATEGORIES = ob.ItemTable.of({"a": "Tea"}, dict(zip("abcdefg", "xxyyzzz", strict=True)))


@pytest.mark.kernels
@pytest.mark.parametrize("options", [*BOTH, {"min_count": 4, "item_table": CATEGORIES}], ids=str)
def test_itemsets_by_group(options):
    assert check_against_a_loop(ob.frequent_itemsets, options)


@pytest.mark.parametrize(
    "options",
    [
        *BOTH,
        {"min_support": 0.1, "min_lift": 1.2, "measures": "p_value,zhang"},
        {"min_count": 2, "top": 3, "sort_by": "lift"},
        {"min_count": 2, "prune": True, "correction": "none", "item_table": CATEGORIES},
        {"min_count": 3, "consequent_items": ["a", "b"], "measures": "p_adjusted"},
        {"min_count": 3, "item_table": CATEGORIES, "cross_category": True},
        {"min_count": 3, "item_table": CATEGORIES, "by_category": True},
    ],
    ids=str,
)
def test_rules_by_group(options):
    assert check_against_a_loop(ob.association_rules, options)


def test_a_group_has_the_oracles_rules():
    found = ob.association_rules(table(), 0.1, **ORDER, group_by="store").where("store = 'west'")
    counts = {key(r): (r["count"], r["antecedent_count"], r["consequent_count"]) for r in found}
    assert counts == oracle.rules(baskets(LINES, "west"), 4, 0.5)


def test_every_step_on_each_engine(make_engine, monkeypatch):
    """Here the largest store is mined by a job of its own, and small tables cut groups apart."""
    monkeypatch.setattr(by_group, "_MOST_SMALL_ENTRIES", 300)
    monkeypatch.setattr(group_units, "PACK_PATTERNS", 40)
    engine = make_engine(partitions=2)
    check_against_a_loop(ob.association_rules, {"min_support": 0.15}, engine=engine)
    sets = ob.frequent_itemsets(
        table(), 0.3, **ORDER, group_by="store", value="price", engine=engine
    )
    assert [row["value"] for row in sets] == [worth(LINES, x["items"], x["store"]) for x in sets]

    rules = ob.association_rules(baskets(LINES), 0.1, top=6, sort_by="lift", engine=engine)
    roles = {**ORDER, "value": "price", "customer": "buyer", "group_by": "store"}
    check_evaluation(rules.evaluate(table(LATER), **roles, engine=engine), 6 * len(STORES))
    later = baskets(LATER)
    assert list(rules.score(later, engine=engine)) == list(rules.score(later))
    filled = rules.recommend(later, by="evidence", fill="popular", engine=engine)
    assert list(filled) == list(rules.recommend(later, by="evidence", fill="popular"))


def check_evaluation(found, rows):
    assert len(found) == len({(row["store"], key(row)) for row in found}) == rows
    tested = sum(row["group_p_value"] is not None for row in found)
    for row in found:
        (left, right), store = key(row), row["store"]
        both, own = holding(LATER, left + right, store), baskets(LATER, store)
        hits, tries = len(both), oracle.count(own, left)
        assert (row["new_count"], row["new_antecedent_count"]) == (hits, tries)
        assert row["new_support"] == hits / len(own)
        assert row["new_consequent_count"] == oracle.count(own, right)
        assert row["value"] == worth(LATER, left + right, store)
        assert row["customers"] == len({order[0]["buyer"] for order in both})
        rest = len(holding(LATER, left + right)) - hits, len(holding(LATER, left)) - tries
        assert row["other_confidence"] == (rest[0] / rest[1] if rest[1] else None)
        if tries and rest[1]:
            p = fisher_exact([[hits, tries - hits], [rest[0], rest[1] - rest[0]]]).pvalue
            assert row["group_p_value"] == pytest.approx(p)
            assert row["group_p_adjusted"] == pytest.approx(min(1, p * tested))
        else:
            assert row["group_p_value"] is None


@pytest.mark.kernels
def test_each_groups_rules_are_evaluated_in_that_group(tmp_path):
    ob.association_rules(table(), 0.2, **ORDER, group_by="store").write(tmp_path / "r.parquet")
    rules = ob.load(tmp_path / "r.parquet")
    roles = {**ORDER, "value": "price", "customer": "buyer", "group_by": "store"}
    check_evaluation(rules.evaluate(table(LATER), **roles), len(rules))
    closed = rules.evaluate(table(LATER).where("store <> 'east'"), **roles).where("store = 'east'")
    assert {(row["new_count"], row["new_support"], row["holds"]) for row in closed} == {
        (0, None, False)
    }


@pytest.mark.parametrize("step", ["recommend", "score", "evaluate", "supporting"])
def test_rules_of_several_groups_are_applied_one_group_at_a_time(step):
    rules = pickle.loads(
        pickle.dumps(ob.association_rules(table(), 0.2, **ORDER, group_by="store"))
    )
    with pytest.raises(ob.UsageError, match=r"""where\("store = 'east'"\)"""):
        getattr(rules, step)(baskets(LATER))
    alone = ob.association_rules(baskets(LINES, "east"), 0.2)
    own, plain = (getattr(x, step)(baskets(LATER)) for x in (rules.where("store = 'east'"), alone))
    assert len(own) == len(plain) > 0


def test_grouped_itemsets_save_filter_and_give_one_groups_rules(tmp_path):
    ob.frequent_itemsets(table(), 0.2, **ORDER, group_by="store").write(tmp_path / "s.parquet")
    sets = pickle.loads(pickle.dumps(ob.load(tmp_path / "s.parquet")))
    assert isinstance(sets.head(2), ob.Itemsets) and sets.head(2).settings["group_by"] == "store"
    with pytest.raises(ob.UsageError, match="5 groups"):
        sets.rules()
    own, alone = (
        sets.where("store = 'west'").rules(),
        ob.association_rules(baskets(LINES, "west"), 0.2),
    )
    assert sorted(map(str, own)) == sorted(map(str, alone))


def test_a_floor_keeps_tiny_groups_from_exploding():
    lines = {
        "store": [1] * 60 + [2] * 4,
        "order": [0] * 60 + [1, 2, 3, 4],
        "sku": [*range(60), *[7] * 4],
    }
    with pytest.raises(ob.TooLargeError, match=r"(?s)For store 1: .*--min-count"):
        ob.frequent_itemsets(lines, 0.5, **ORDER, group_by="store", max_itemsets=10**7)
    found = ob.frequent_itemsets(lines, 0.5, min_count=2, **ORDER, group_by="store")
    assert list(found) == [{"store": 2, "items": [7], "count": 4, "support": 1.0}]


@pytest.mark.parametrize("other", ["Café", "cafe\u0301", "café."])
def test_groups_that_are_spelled_almost_alike_are_named(other):
    lines = {"store": ["café", other], "order": [1, 2], "sku": [7, 7]}
    with pytest.warns(ob.OrebodyWarning, match=f"Values of store .*'{other}'"):
        ob.frequent_itemsets(lines, 0.5, **ORDER, group_by="store")


def test_groups_from_every_form_of_table():
    expected = [{"shop": n, "items": ["a"], "count": n, "support": 1.0} for n in (1, 2)]
    lines = ob.Table({"shop": [2, 1, 2], "order": [1, 2, 3], "sku": ["a"] * 3})
    for data in (
        lines.baskets("order", "sku"),
        lines.baskets(["shop", "order"], "sku").cache(),
        ob.as_baskets(lines, **ORDER),
        ob.as_baskets({"shop": [2, 1, 2], "a": [1, 1, 1]}, layout="one-hot", basket="shop"),
        ob.as_baskets({"shop": [2, 1, 2], "cell": ["a;a"] * 3}, item="cell", item_sep=";"),
        {"bought": [["a"]] * 4, "shop": [2, 1, None, 2]},
    ):
        assert list(ob.frequent_itemsets(data, 0.5, group_by="shop")) == expected
    odd = ob.frequent_itemsets(lines, 0.5, **ORDER, group_by="odd = shop % 2")
    assert [(row["odd"], row["count"]) for row in odd] == [(0, 2), (1, 1)]
    none = ob.association_rules(lines, 0.5, **ORDER, group_by="shop")
    assert (len(none), none.schema.names[:2]) == (0, ["shop", "antecedent"])
    with pytest.raises(ob.UsageError, match="cannot be called count"):
        ob.frequent_itemsets(lines, **ORDER, group_by="count = shop")
    with pytest.raises(ob.UsageError, match="order lines"):
        ob.frequent_itemsets([["a"]], group_by="shop")


@pytest.mark.kernels
def test_an_interrupt_stops_the_groups(monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(group_units, "rank_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ob.frequent_itemsets(table(), 0.2, **ORDER, group_by="store")


def test_the_most_valuable_itemsets():
    made = table().baskets(["store", "order"], "sku")
    every = ob.frequent_itemsets(made, min_count=5, min_size=2, value="price")
    values = [worth(LINES, row["items"]) for row in every]
    assert every["value"].to_pylist() == values
    best = ob.frequent_itemsets(
        made, min_count=5, min_size=2, value="price", top=3, sort_by="value"
    )
    assert best["value"].to_pylist() == sorted(values)[:-4:-1]
    plain = ob.association_rules(made, min_count=5, min_confidence=0)
    assert counts_of(every.rules(min_confidence=0)) == counts_of(plain) != {}
    each = ob.frequent_itemsets(
        made, min_count=2, value="price", top=1, sort_by="value", group_by="store"
    )
    for row in each:
        frequent = oracle.itemsets(baskets(LINES, row["store"]), 2)
        assert row["value"] == max(worth(LINES, items, row["store"]) for items in frequent)


def test_saved_itemsets_are_evaluated_under_their_names(tmp_path):
    names = ob.ItemTable.of(names={sku: sku.upper() * 2 for sku in "abcdefg"})
    ob.frequent_itemsets(baskets(LINES), 0.1, item_table=names).write(tmp_path / "s.parquet")
    sets, later = ob.load(tmp_path / "s.parquet"), table(LATER).baskets(["store", "order"], "sku")
    with pytest.raises(ob.UsageError, match="names in place of items"):
        sets.evaluate(later)
    for group_by in (None, "store"):
        found = sets.evaluate(later, value="price", item_table=names, group_by=group_by)
        assert len(found) == len(sets) * (len(STORES) if group_by else 1)
        for row in found:
            items, store = [name[0].lower() for name in row["items"]], row.get("store")
            assert row["new_count"] == len(holding(LATER, items, store))
            assert row["value"] == worth(LATER, items, store)
            assert row["holds"] == (row["new_count"] / len(orders(LATER, store)) >= 0.1)


@pytest.mark.parametrize(("given", "most"), [("mined", 2), (None, 99), (0, 99), (3, 3)])
def test_an_inherited_limit_on_baskets_can_be_changed(given, most):
    rules = ob.association_rules(baskets(LINES), min_count=2, min_confidence=0, max_basket_size=2)
    small = [x for order in orders(LATER) for x in order if len({y["sku"] for y in order}) <= most]
    found = rules.evaluate(
        table(LATER), basket=["store", "order"], item="sku", value="price", max_basket_size=given
    )
    for row in found:
        assert row["value"] == worth(small, row["antecedent"] + row["consequent"])
    assert len(found.supporting(baskets(LATER))) == sum(found["new_count"].to_pylist()) > 0
    assert found.evaluate(baskets(LINES))["new_count"] == found["count"]


@pytest.mark.parametrize("group_by", [None, "store"])
def test_sets_matched_in_bands_have_the_value_of_their_own_lines(monkeypatch, group_by):
    monkeypatch.setattr("orebody.patterns.rules.apply.matching._BAND_SETS", 20)
    rng = np.random.default_rng(0)
    order = np.arange(1500).repeat(rng.integers(1, 6, 1500))
    sku, price = (rng.random(len(order)) ** 2 * 40).astype(int), rng.integers(1, 9, len(order))
    lines = {"store": order % 2, "order": order, "sku": sku, "price": price}
    roles = {"basket": "order", "item": "sku", "value": "price", "group_by": group_by}
    sets = list(ob.frequent_itemsets(lines, min_count=4, **roles))
    assert len(sets) > 200
    paid = np.zeros((1500, 40), int)
    np.add.at(paid, (order, sku), price)
    for row in sets:
        own = paid[row["store"] :: 2, row["items"]] if group_by else paid[:, row["items"]]
        assert row["value"] == own[own.all(axis=1)].sum()


@pytest.mark.parametrize("mine", [ob.association_rules, ob.frequent_itemsets])
def test_what_was_mined_by_group_is_evaluated_in_its_own_group_unasked(mine):
    found = mine(table(), 0.2, group_by="store", **ORDER)
    asked = found.evaluate(table(LATER), group_by="store", **ORDER)
    assert list(found.evaluate(table(LATER), **ORDER)) == list(asked)
    east = "store = 'east'"
    alone = found.where(east).evaluate(table(LATER), **ORDER)
    assert alone["new_support"].to_pylist() == asked.where(east)["new_support"].to_pylist()


def test_a_workbook_of_pruned_groups_states_each_groups_threshold(tmp_path):
    pairs = [
        {"store": store, "order": order, "sku": sku}
        for store in "nw"
        for order in range(60)
        for sku in ("ab", "cd")[order % 2]
    ]
    rules = ob.association_rules(table(pairs), 0.2, group_by="store", prune=True, **ORDER)
    assert rules.write(tmp_path / "rules.xlsx") == 8
    about = openpyxl.load_workbook(tmp_path / "rules.xlsx").worksheets[1]
    facts = {row[0]: row[1] for row in about.values}
    assert facts["Baskets mined"] == "120, in all groups"
    assert facts["Least support"] == "20% of its group, and at least 12 baskets"
