"""Ignoring case shows each item as the data most often spells it."""

import random
from collections import Counter
from pathlib import Path

import pytest

import orebody as ob

BASKETS = [["85099b", "jam"], ["85099B", "Jam"], ["85099B", "JAM"], ["Äl", "Jam"], ["äl"]]
COUNTS = {"85099B": 3, "Jam": 4, "Äl": 2}
LINES = {
    "order": [order for order, basket in enumerate(BASKETS) for _ in basket],
    "item": [item for basket in BASKETS for item in basket],
}


def item_counts(baskets, **options):
    sets = ob.frequent_itemsets(baskets, min_count=1, max_size=1, **options)
    return {row["items"][0]: row["count"] for row in sets}


@pytest.mark.parametrize("name", ["baskets.parquet", "baskets.jsonl", "baskets.txt", "lines.csv"])
def test_every_kind_of_file(tmp_path, name):
    path, columns = tmp_path / name, {}
    if name == "lines.csv":
        ob.Table(LINES).write(path)
        columns = {"basket": "order", "item": "item"}
    elif name == "baskets.txt":
        path.write_text("".join(",".join(basket) + "\n" for basket in BASKETS), encoding="utf-8")
    else:
        ob.Table({"items": BASKETS}).write(path)
    assert item_counts(ob.read_baskets(path, ignore_case=True, **columns)) == COUNTS


def test_lists_and_tables():
    assert item_counts(ob.as_baskets(BASKETS, ignore_case=True)) == COUNTS
    assert item_counts(ob.as_baskets([[1, 2], [1]], ignore_case=True)) == {1: 2, 2: 1}
    table = ob.Table(LINES).baskets(basket="order", item="item", ignore_case=True)
    assert Counter(item for row in table for item in row["items"]) == COUNTS
    rules = ob.association_rules(table.where("order < 3"), min_count=3, consequent_items="jAM")
    assert [(r["antecedent"], r["new_count"]) for r in rules.evaluate(BASKETS[:1])] == [
        (["85099B"], 1)
    ]


@pytest.mark.parametrize(("partitions", "task_memory"), [(1, 1 << 20), (7, 1 << 20), (7, 60_000)])
def test_partitions_do_not_change_the_spelling(partitions, task_memory):
    rng = random.Random(0)
    baskets = [
        [rng.choice(["ab", "Ab", "AB"]) + str(n) for n in rng.sample(range(150), 3)]
        for _ in range(300)
    ]
    seen, expected = Counter(item for basket in baskets for item in basket), Counter()
    for item, count in seen.items():
        twins = sorted(other for other in seen if other.lower() == item.lower())
        expected[max(twins, key=seen.get)] += count
    engine = ob.Local(partitions=partitions)
    engine.task_memory = task_memory
    assert item_counts(ob.as_baskets(baskets, ignore_case=True), engine=engine) == expected
    lines = {"order": [n // 3 for n in range(900)], "item": [i for b in baskets for i in b]}
    table = ob.Table(lines, engine=engine).baskets("order", "item", ignore_case=True)
    assert Counter(item for row in table for item in row["items"]) == expected


def test_a_missing_item_is_missing_in_any_case(tmp_path):
    (path := tmp_path / "baskets.txt").write_text("tea,na\ntea,NA\n")
    with pytest.warns(ob.OrebodyWarning, match="Skipped 2 missing items"):
        assert item_counts(ob.read_baskets(path, missing="NA", ignore_case=True)) == {"tea": 2}


def test_recommendations_join_back_to_the_data(orebody):
    ob.Table(LINES).write("lines.csv")
    Path("cart.txt").write_text("JAM,soap\n")
    lines = ("lines.csv", "--basket=order", "--item=item", "--ignore-case")
    assert orebody("rules", *lines, "--min-count=3", "-o", "r.parquet").status == 0
    assert [row["item"] for row in orebody("recommend", "r.parquet", "cart.txt").rows] == ["85099B"]


def test_rules_that_were_saved_in_lower_case_still_match():
    mined = ob.as_baskets([["85099b", "jam"]], ignore_case=True)
    rules = ob.association_rules(mined, min_count=1).evaluate(BASKETS)
    assert [row["new_count"] for row in rules] == [3, 3]


def test_item_tables_keep_the_commonest_spelling():
    rows = {"sku": ["T1", "t1", "T1", "J1"], "category": ["Food", "FOOD", "Food", "food"]}
    table = ob.read_item_table(rows, ignore_case=True)
    assert table.items.to_pylist() == ["J1", "T1"]
    assert table.categories.to_pylist() == ["Food", "Food"]


def test_options_that_name_one_item_in_two_ways_agree():
    sides = {"antecedent_items": ["jam", "Jam"], "consequent_items": ["85099b", "85099B"]}
    baskets = ob.as_baskets(BASKETS, ignore_case=True)
    rules = ob.association_rules(baskets, min_count=1, only_items=["JAM", "85099B"], **sides)
    assert [(r["antecedent"], r["consequent"]) for r in rules] == [(["Jam"], ["85099B"])]


def test_every_engine_chooses_the_same_spelling(make_engine):
    engine = make_engine(partitions=3)
    assert item_counts(ob.as_baskets(BASKETS, ignore_case=True), engine=engine) == COUNTS
    table = ob.Table(LINES, engine=engine).baskets("order", "item", ignore_case=True)
    assert Counter(item for row in table for item in row["items"]) == COUNTS
