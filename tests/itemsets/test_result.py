"""Itemsets stay itemsets through `where`, `sort_by`, `head`, saving and pickling; item tables."""

import csv
import pickle

import pytest

import orebody as ob
from orebody.cli.app import run
from tests.itemsets import oracle
from tests.itemsets.test_against_oracle import shop

NUMBERS = shop(5, 400, 12, 6)
NAMES = [[f"item {item:02}" for item in basket] for basket in NUMBERS]


def rule_rows(rules):
    return sorted(tuple(map(str, rule.values())) for rule in rules)


@pytest.mark.parametrize("baskets", [NUMBERS, NAMES])
def test_chosen_sets_keep_their_order_and_settings_when_saved_or_pickled(
    baskets, make_engine, tmp_path
):
    sets = ob.frequent_itemsets(baskets, min_count=4, engine=make_engine(partitions=2))
    chosen = sets.where("length(items) = 2").sort_by("count").head(20)
    pairs = [row for row in oracle.rows(sets).items() if len(row[0]) == 2]
    chosen.write(tmp_path / "sets.parquet")
    for copy in chosen, pickle.loads(pickle.dumps(chosen)), ob.load(tmp_path / "sets.parquet"):
        assert isinstance(copy, ob.Itemsets) and (copy.n_baskets, copy.min_count) == (400, 4)
        assert list(oracle.rows(copy).items()) == sorted(pairs, key=lambda row: row[1])[:20]
        assert copy["count"].to_pylist() == sorted(count for _, count in pairs)[:20]
        assert copy.size() == (20, 40)


def test_the_rules_of_chosen_sets_are_those_that_split_them(make_engine):
    sets = ob.frequent_itemsets(NAMES, min_count=4, engine=make_engine())
    every = list(sets.rules(min_confidence=0.2))
    of_triples = [rule for rule in every if len(rule["antecedent"] + rule["consequent"]) == 3]
    triples = sets.where("length(items) = 3")
    assert rule_rows(triples.rules(min_confidence=0.2)) == rule_rows(of_triples) != []
    with pytest.raises(ob.UsageError, match="lack some of their subsets"):
        pickle.loads(pickle.dumps(triples)).rules(min_confidence=0.2)
    common = pickle.loads(pickle.dumps(sets.where("count >= 9")))
    assert rule_rows(common.rules(min_confidence=0.2)) == rule_rows(
        rule for rule in every if rule["count"] >= 9
    )


def test_choosing_no_sets(tmp_path):
    none = ob.frequent_itemsets(NAMES, min_count=4).where("count < 0")
    none.write(tmp_path / "sets.parquet")
    assert len(none) == len(none.rules()) == len(ob.load(tmp_path / "sets.parquet")) == 0


def test_an_answer_beyond_memory_is_filtered_and_sorted():
    engine = ob.Local(memory="320MB")
    sets = ob.frequent_itemsets([range(20), range(5)], min_count=1, engine=engine)
    chosen = sets.where("length(items) > 2").sort_by("count desc")
    assert 4 * chosen.size().values > engine.memory
    assert len(chosen) == 2**20 - 1 - 20 - 190
    assert chosen.head(17)["count"].to_pylist() == [2] * 16 + [1]


def test_tab_completion_offers_only_what_users_call():
    public = {name for name in dir(ob.frequent_itemsets(NAMES)) if not name.startswith("_")}
    assert public - set(dir(ob.Itemsets.__base__)) == {
        "evaluate",
        *("rules", "size", "settings", "n_baskets", "min_count", "kind", "items", "item_counts"),
    }


TABLE = ob.ItemTable.of(names={1: "Tea", 2: "Jam", 3: "Jam"}, categories={1: "drink", 2: "food"})


@pytest.mark.parametrize("option", ["with_items", "without_items", "only_items"])
def test_an_item_table_shows_names_and_options_take_items_or_names(option):
    baskets, named = [[1, 2], [1, 3], [2]], [["Tea", "Jam (2)"], ["Tea", "Jam (3)"], ["Jam (2)"]]
    expected = oracle.rows(ob.frequent_itemsets(named, min_count=1, **{option: "Tea"}))
    for tea in 1, "Tea":
        found = ob.frequent_itemsets(baskets, min_count=1, item_table=TABLE, **{option: tea})
        assert oracle.rows(found) == expected


def test_an_item_that_the_table_lacks_stands_for_itself():
    with pytest.warns(ob.OrebodyWarning, match="lacks 1 frequent item, left unchanged: 9"):
        found = ob.frequent_itemsets([[1, 9]], min_count=1, min_size=2, item_table=TABLE)
    assert oracle.rows(found) == {("9", "Tea"): 1}


def test_the_rules_of_categories_can_be_checked_on_items():
    sets = ob.frequent_itemsets([[1, 2], [1]], min_count=1, item_table=TABLE, by_category=True)
    assert oracle.rows(sets) == {("drink",): 2, ("food",): 1, ("drink", "food"): 1}
    checked = sets.rules(min_confidence=1).evaluate([[2], [1, 2]], item_table=TABLE)
    assert checked["new_confidence"].to_pylist() == [0.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"by_category": True}, "needs categories"), ({"item_table": {}}, "an ItemTable")],
)
def test_a_missing_or_wrong_item_table_is_refused(options, message):
    with pytest.raises(ob.UsageError, match=message):
        ob.frequent_itemsets([[1]], **options)


def test_the_command_shows_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.csv").write_text("order,sku,name\n1,A,Tea\n1,B,Jam\n2,A,Tea\n")
    command = "itemsets orders.csv --basket order --item sku --item-name name --with-item B"
    assert run([*command.split(), "-o", "sets.csv"]) == 0
    with (tmp_path / "sets.csv").open() as file:
        assert [row["items"] for row in csv.DictReader(file)] == ['["Jam"]', '["Jam","Tea"]']
