import json
from pathlib import Path

import pytest

import orebody as ob

ORDERS = [(["T1", "J1"], 30), (["T1"], 5), (["S1", "S2"], 20), (["J1"], 10), (["X"], 30)]
NAMES = {"T1": "Tea", "J1": "Jam", "S1": "Soap", "S2": "Soap", "X": ""}
LINES = ("orders.csv", "--basket", "order", "--item", "sku")


@pytest.fixture(autouse=True)
def files(orebody):
    baskets = [basket for basket, times in ORDERS for _ in range(times)]
    lines = [
        f"o{n},{sku},{NAMES[sku]},2,c{n % 7}" for n, skus in enumerate(baskets) for sku in skus
    ]
    lines[0] = lines[0].replace("Tea", "damaged")
    Path("orders.csv").write_text("\n".join(["order,sku,title,price,buyer", *lines]))
    Path("items.csv").write_text("category,sku\nfood, T1\nfood,J1\nbath,S1\ngifts,S2\n")


def sides(rows, suffix=""):
    return [
        [json.loads(row[side + suffix]) for side in ("antecedent", "consequent")] for row in rows
    ]


def test_with_no_threshold_the_summary_states_one(orebody):
    found = orebody("rules", *LINES)
    assert (found.status, len(found.rows)) == (0, 4)
    assert "top 100 came to support" in found.said


def test_mine_prune_evaluate_recommend(orebody):
    mined = orebody(
        "rules", *LINES, "--min-count=5", "--prune", "--item-name=title", "-o=r.parquet"
    )
    assert mined.status == 0

    checked = orebody(
        *("evaluate", "r.parquet", *LINES, "--value=price", "--customer=buyer", "--holding"),
        *("--per-family=1", "--sort-by=value", "--supporting=baskets.jsonl"),
    )
    assert sides(checked.rows, "_names") == [[["Tea"], ["Jam"]], [["Soap"], ["Soap"]]]
    assert [(float(row["value"]), row["customers"]) for row in checked.rows] == [
        (120, "7"),
        (80, "7"),
    ]
    listed = list(map(json.loads, Path("baskets.jsonl").read_text().splitlines()))
    assert {row["basket"] for row in listed} == {f"o{n}" for n in [*range(30), *range(35, 55)]}
    piped = orebody("evaluate", "r.parquet", *LINES, "--supporting=-")
    assert {row["basket"] for row in piped.rows} >= {row["basket"] for row in listed}

    Path("carts.txt").write_text("first;T1\nsecond;T1,J1\nthird;S2,J1\n")
    advice = orebody("recommend", "r.parquet", "carts.txt", "--layout=id-lines", "-n", 1)
    assert [(row["basket"], row["item"], row["item_name"]) for row in advice.rows] == [
        ("first", "J1", "Jam"),
        ("third", "S1", "Soap"),
    ]


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--cross-category", [[["S1"], ["S2"]], [["S2"], ["S1"]]]),
        ("--by-category", [[["bath"], ["gifts"]], [["gifts"], ["bath"]]]),
        ("--consequent=J1", [[["T1"], ["J1"]]]),
        ("--antecedent=J1", [[["J1"], ["T1"]]]),
    ],
)
def test_narrowing(orebody, option, expected):
    found = orebody("rules", *LINES, "--min-count=5", "--item-table=items.csv", option)
    assert sorted(sides(found.rows)) == expected
    assert "lacks 1 frequent item, left unchanged: X" in found.said


def test_items_that_share_a_name_stay_apart():
    table = ob.read_item_table("orders.csv", item="sku", name="title")
    sets = ob.frequent_itemsets(table.by_name([["S1", "S2", "T1", "X"]]), min_count=1, min_size=4)
    assert [row["items"] for row in sets] == [["Soap (S1)", "Soap (S2)", "Tea", "X"]]


def test_categories_that_differ_in_case():
    columns = {"sku": ["a", "b"], "category": ["Food", "food"]}
    with pytest.warns(ob.OrebodyWarning, match="'Food' and 'food'"):
        ob.read_item_table(columns)
    assert ob.read_item_table(columns, ignore_case=True).categories.to_pylist() == ["Food"] * 2


def test_an_item_in_two_categories_is_refused(orebody):
    refused = orebody("rules", *LINES, "--item-category=title", "--by-category")
    assert refused.status == 1 and "'T1' in several categories" in refused.said


def test_a_misspelled_side_is_pointed_out(orebody):
    found = orebody("rules", *LINES, "--consequent=J1", "--consequent=T7")
    assert len(found.rows) == 1 and "'T7'" in found.said


def test_a_side_is_spelled_as_the_items_were_read(orebody):
    found = orebody("rules", *LINES, "--ignore-case", "--consequent= J1")
    assert sides(found.rows) == [[["T1"], ["J1"]]]


def test_items_may_be_given_by_name(orebody):
    named = (*LINES, "--item-name=title", "--min-count=5")
    assert sides(orebody("rules", *named, "--consequent=Jam").rows) == [[["T1"], ["J1"]]]
    assert len(orebody("rules", *named, "--without-item=Soap").rows) == 2
    for item in ("J1", "Jam"):
        found = orebody("itemsets", *named, "--with-item", item)
        assert sorted(row["items"] for row in found.rows) == ['["Jam","Tea"]', '["Jam"]']


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("rules orders.csv --consequent T1 J1", "repeat an option"),
        ("rules carts.txt --sort-by Lift", "by one of: count"),
        ("rules absent.csv -o r.txt", "Only itemsets can be written as .txt"),
        ("rules orders.csv --report r.pdf", "End its name with .html"),
        ("recommend orders.csv r.parquet", "The rules come first"),
        ("recommend r.parquet carts.txt --by jaccard", "--measures jaccard"),
        ("evaluate r.parquet carts.txt --value price", "--basket COLUMN and --item COLUMN"),
    ],
)
def test_usual_mistakes_are_told_their_fix(orebody, line, words):
    ob.association_rules([["T1", "J1"]]).write("r.parquet")
    Path("carts.txt").write_text("T1,S1\nJ1,S1\n")
    refused = orebody(*line.split())
    assert refused.status and words in refused.said


def test_refusals(orebody):
    assert orebody("itemsets", *LINES, "-o", "sets.parquet").status == 0
    refused = orebody("recommend", "sets.parquet", *LINES)
    assert refused.status == 1 and "sets.parquet holds itemsets" in refused.said
    assert orebody("rules", *LINES, "--min-confidence=80").status == 2
    assert orebody("rules", *LINES, "--report=orders.csv").status != 0
    assert Path("orders.csv").read_text().startswith("order,")


def test_groups_and_value_from_order_lines(orebody):
    by = ("--group-by", "buyer")
    mined = orebody("rules", *LINES, *by, "--min-support=20%", "--item-name=title", "--ignore-case")
    assert {row["buyer"] for row in mined.rows} == {f"c{n}" for n in range(7)}
    alone = orebody(
        "rules", *LINES, "--where=buyer = 'c3'", "--min-support=20%", "--item-name=title"
    )
    assert [row for row in mined.rows if row.pop("buyer") == "c3"] == alone.rows

    orebody("rules", *LINES, "--min-count=5", "-o=r.parquet")
    assert len(orebody("evaluate", "r.parquet", *LINES, *by).rows) == 4 * 7
    assert (
        "does not go with" in orebody("evaluate", "r.parquet", *LINES, *by, "--report=r.html").said
    )

    bundles = ("--min-count=5", "--value=price", "--top=2", "--sort-by=value", "--item-name=title")
    assert orebody("itemsets", *LINES, *bundles, "-o=s.parquet").status == 0
    assert [(row["items"], row["value"]) for row in ob.load("s.parquet")] == [
        (["Jam", "Tea"], 120),
        (["Jam"], 80),
    ]
    checked = orebody("evaluate", "s.parquet", *LINES, "--item-name=title", "--value=price * 2")
    assert [(row["new_count"], float(row["value"])) for row in checked.rows] == [
        ("30", 240),
        ("40", 160),
    ]
    assert "is for rules" in orebody("evaluate", "s.parquet", *LINES, "--per-family=1").said


def test_groups_in_files_of_lists_and_of_flags(orebody):
    ob.Table({"shop": [1, 2, 2], "items": [["a"]] * 3}).write("lists.parquet")
    Path("flags.csv").write_text("shop,a,b\n1,1,0\n2,1,0\n2,1,0\n")
    for reading in (["lists.parquet"], ["flags.csv", "--layout=one-hot"]):
        found = orebody("itemsets", *reading, "--group-by=shop", "--min-count=1")
        assert [(row["shop"], row["count"]) for row in found.rows] == [("1", "1"), ("2", "2")]


def test_evaluate_lifts_an_inherited_limit(orebody):
    Path("orders.csv").write_text(Path("orders.csv").read_text() + "\no0,X,,2,c0")
    orebody("rules", *LINES, "--min-count=25", "--max-basket-size=2", "-o=r.parquet")
    for more, count in (([], "29"), (["--max-basket-size=none"], "30")):
        assert {
            row["new_count"] for row in orebody("evaluate", "r.parquet", *LINES, *more).rows
        } == {count}
