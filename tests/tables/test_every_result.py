"""The interface that all kinds of result share."""

import copy
import pickle
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from orebody._support import progress
from orebody.tables.result import Result

BASKETS = [list(basket) for basket in ["abc", "ab", "abd", "ac", "a", "bcd", "abc"]]
NUMBERED = [[ord(item) for item in basket] for basket in BASKETS]
POINTS = np.array([[0.0], [0.1], [0.2], [5], [5.1], [9]])
MAKERS = {
    "itemsets": (lambda: ob.frequent_itemsets(BASKETS, min_count=1), "count", 2),
    "numbered itemsets": (lambda: ob.frequent_itemsets(NUMBERED, min_count=1), "count", 2),
    "rules": (lambda: rules(), "count", 2),
    "clusters": (lambda: ob.kmeans(POINTS, 3), "size", 1),
    "recommendations": (lambda: rules().recommend(BASKETS), "basket", 3),
    "table": (lambda: ob.Table({"n": [1, 3, 2], "tags": [["x"], [], None]}), "n", 1),
}


def rules():
    return ob.association_rules(BASKETS, min_count=1, min_confidence=0.3)


def kind_of(result):
    kinds = (ob.Itemsets, ob.Rules, ob.Clusters, ob.Table, Result)
    return next(kind for kind in kinds if isinstance(result, kind))


@pytest.mark.parametrize(("make", "column", "bar"), MAKERS.values(), ids=MAKERS)
def test_every_result_is_filtered_sorted_cut_and_pickled(make, column, bar):
    result = make()
    rows = list(result)
    descending = sorted(rows, key=lambda row: -row[column])
    ordered = result.sort_by(f"{column} desc")
    for derived, expected in [
        (result.where(f"{column} > {bar}"), [row for row in rows if row[column] > bar]),
        (result.where(f"{column} < 0"), []),
        (result.head(0), []),
        (result.head(2), rows[:2]),
        (result.head(10**9), rows),
        (ordered, descending),
        (ordered.where(f"{column} > {bar}").head(2), descending[:2]),
        (copy.deepcopy(result), rows),
    ]:
        for version in (derived, pickle.loads(pickle.dumps(derived))):
            assert (list(version), len(version)) == (expected, len(expected))
            assert (kind_of(version), version.schema) == (kind_of(result), result.schema)
            assert version[column].to_pylist() == [row[column] for row in expected]
            assert repr(version)
    assert list(pickle.loads(pickle.dumps(result))) == rows


def test_a_sorted_result_is_shown_in_its_order():
    for result in (rules(), ob.frequent_itemsets(BASKETS, min_count=1)):
        rarest = pickle.loads(pickle.dumps(result.sort_by("count asc").head(100)))
        assert rarest._preview(100)["count"].to_pylist() == sorted(result["count"].to_pylist())


def test_chosen_rules_can_be_saved_evaluated_and_reported(tmp_path):
    best = rules().where("lift > 1").head(5)
    best.write(tmp_path / "best.parquet")
    loaded = ob.load(tmp_path / "best.parquet")
    assert (list(loaded), loaded.n_baskets) == (list(best), 7)
    assert best.evaluate(BASKETS)["new_count"].equals(best["count"])
    ob.rules_report(best, tmp_path / "best.html")


def test_chosen_itemsets_give_rules_with_the_right_counts():
    chosen = ob.frequent_itemsets(BASKETS, min_count=1).where("count = 2")
    expected = [rule for rule in rules() if rule["count"] == 2]
    assert sorted(chosen.rules(min_confidence=0.3), key=str) == sorted(expected, key=str)


def test_a_column_has_ordinary_items_and_a_wrong_name_is_explained():
    assert rules()["antecedent"].type == pa.list_(pa.string())
    with pytest.raises(ob.UsageError, match="confidence"):
        rules()["confidense"]
    with pytest.raises(ob.UsageError, match="head"):
        rules()[0]


def test_head_loads_no_sql_engine():
    script = (
        "import sys, orebody as ob; ob.frequent_itemsets([[1, 2]], min_count=1).head(1)['count']; "
        "print({'duckdb', 'sqlglot', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_conditions_can_search_and_measure_lists(make_engine):
    table = ob.Table({"items": [["a", "b"], ["b", None], [], None]}, engine=make_engine())
    found = table.select(has="'a' in items", lacks="not contains(items, 'a')", n="length(items)")
    assert found.to_arrow().to_pydict() == {
        "has": [True, False, False, None],
        "lacks": [False, True, True, None],
        "n": [2, 2, 0, None],
    }


@pytest.mark.parametrize(("baskets", "item"), [(BASKETS, "d"), (NUMBERED, 100)])
def test_itemsets_are_chosen_by_their_items(baskets, item):
    sets = ob.frequent_itemsets(baskets, min_count=1)
    expected = [row for row in sets if item in row["items"] and len(row["items"]) == 2]
    chosen = sets.where(f"{item!r} in items and length(items) = 2")
    assert list(chosen.sort_by("items")) == sorted(expected, key=lambda row: row["items"])
    assert len(expected) == 3


def test_a_result_larger_than_its_memory_is_sorted_on_disk():
    events = []
    listener = Mock(event=lambda name, *_, **__: events.append(name))
    sets = ob.frequent_itemsets([range(20), range(3)], min_count=1, engine=ob.Local(memory="400MB"))
    with progress.listening(listener):
        ordered = sets.sort_by("count desc")
    assert "spill" in events
    assert (len(ordered), ordered.size()) == (2**20 - 1, sets.size())
    assert ordered.head(8)["count"].to_pylist() == [2] * 7 + [1]


def test_a_description_shows_every_column(capsys):
    described = ob.Table({f"x{n}": [n] for n in range(30)}).describe()
    described.show()
    for view in (repr(described), described._repr_html_(), capsys.readouterr().out):
        assert "x29" in view
