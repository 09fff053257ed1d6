"""Saved rules find their items in other baskets, however each side was read."""

from pathlib import Path

import pytest

import orebody as ob
from tests.rules.common import key

LINES = ("--basket", "order", "--item", "sku")


@pytest.fixture(autouse=True)
def files(orebody):
    Path("mined.csv").write_text("Tea,Jam\nTea,Jam\nSoap,Salt\n")
    Path("later.csv").write_text("order,sku,price\n1,TEA,1\n1,jam,2\n1,tea,4\n2,Tea,8\n")
    Path("items.csv").write_text("sku,name,category\nTea,Green,Drink\nJam,Plum,Food\n")


def new_counts(rules):
    return {key(row): (row["new_count"], row["new_antecedent_count"]) for row in rules}


@pytest.mark.parametrize("level", [[], ["--by-category"]])
@pytest.mark.parametrize("when", ["mining", "applying"])
def test_ignoring_case_once_is_enough(orebody, level, when):
    first, then = (["--ignore-case"] * (when == step) for step in ("mining", "applying"))
    mining = ("mined.csv", "--min-count=2", "--max-basket-size=2", "--item-table=items.csv")
    assert orebody("rules", *mining, *level, *first, "-o", "r.parquet").status == 0
    later = ("r.parquet", "later.csv", *LINES, "--item-table=items.csv", *then)

    checked = orebody("evaluate", *later, "--value=price", "--sort-by=new_antecedent_count")
    figures = [(r["new_count"], r["new_antecedent_count"], float(r["value"])) for r in checked.rows]
    assert figures == [("1", "2", 7), ("1", "1", 7)]
    (advice,) = orebody("recommend", *later).rows
    assert (advice["basket"], advice["item"]) == ("2", "Food" if level else "Jam")
    assert advice.get("item_name") == (None if level else "Plum")
    assert "Warning" not in checked.said


def test_baskets_from_python_are_tidied_as_the_mined_file_was():
    mined = ob.read_baskets("mined.csv", ignore_case=True)
    ob.frequent_itemsets(mined, min_count=2).write("sets.parquet")
    rules, later = ob.load("sets.parquet").rules(), [["TEA ", "Jam"], ["tEa"]]
    assert new_counts(rules.evaluate(later)) == {
        (("Tea",), ("Jam",)): (1, 2),
        (("Jam",), ("Tea",)): (1, 1),
    }
    assert [row["basket"] for row in rules.supporting(later)] == [1, 1]
    named = rules.named(ob.read_item_table("items.csv"))
    assert [(row["item"], row["item_name"]) for row in named.recommend(later)] == [("Jam", "Plum")]


def test_rules_from_python_keep_their_spelling_on_a_file():
    rules = ob.association_rules([["Tea ", "Jam"]], min_count=1)
    assert new_counts(rules.evaluate("mined.csv"))[("Tea ",), ("Jam",)] == (2, 2)
    with pytest.warns(ob.OrebodyWarning, match="outer spaces"):
        assert new_counts(rules.evaluate([["Tea", "Jam"]]))[("Tea ",), ("Jam",)] == (0, 0)


def test_rules_that_tell_cases_apart_refuse_baskets_that_do_not():
    rules = ob.association_rules([["Tea", "tea"]], min_count=1)
    with pytest.raises(ob.UsageError, match="'Tea' from 'tea'"):
        rules.evaluate(ob.read_baskets("mined.csv", ignore_case=True))


@pytest.mark.parametrize("use", ["evaluate", "recommend", "supporting"])
def test_items_in_another_case_are_pointed_out(use):
    rules = ob.association_rules([["TEA", "jam"]], min_count=1)
    with pytest.warns(ob.OrebodyWarning, match="only in letter case"):
        getattr(rules, use)([["Tea"], ["jam"]])


@pytest.mark.parametrize("use", ["evaluate", "recommend"])
def test_items_with_a_last_full_stop_are_pointed_out(use):
    rules = ob.association_rules([["milk", "jam"]], min_count=1)
    with pytest.warns(ob.OrebodyWarning, match="a last full stop"):
        getattr(rules, use)([["milk."], ["jam"]])


def test_a_cart_of_one_item_is_not_cut_at_its_spaces():
    rules = ob.association_rules([["oat milk", "oats"], ["milk", "tea"]], min_count=1)
    Path("cart.txt").write_text("oat milk\n")
    assert [row["item"] for row in rules.recommend("cart.txt")] == ["oats"]


def test_prices_may_be_spelled_in_two_ways(orebody):
    ob.association_rules([["a", "b"]]).write("r.parquet")
    Path("lines.csv").write_text("order,sku,price\n1,a,2.5\n1,b,2.50\n")
    for value, total in (("price", 5), ("2 * price", 10)):
        checked = orebody("evaluate", "r.parquet", "lines.csv", *LINES, "--value", value)
        assert [float(row["value"]) for row in checked.rows] == [total, total]
