"""A result says which plan made it, and Python users hear what changes its meaning."""

import warnings

import numpy as np
import pandas as pd
import pytest

import orebody as ob
from orebody.mlxtend import fpgrowth
from orebody.patterns.itemsets import candidates, search
from orebody.patterns.itemsets.plans import balance, eclat
from tests.itemsets import oracle
from tests.itemsets.test_against_oracle import shop

BASKETS = shop(1, 600, 25, 7)


@pytest.mark.parametrize(
    ("asked", "ran"), [("auto", "eclat"), ("son", "son"), ("apriori", "apriori")]
)
def test_the_settings_name_the_plan_that_ran(asked, ran):
    with warnings.catch_warnings(action="error"):
        found = ob.frequent_itemsets(BASKETS, min_count=5, algorithm=asked)
    assert found.settings["algorithm"] == ran


@pytest.mark.parametrize("algorithm", ["son", "apriori"])
def test_a_plan_that_gives_way_to_eclat_warns_and_says_so_when_saved(
    algorithm, make_engine, monkeypatch, tmp_path
):
    monkeypatch.setattr("orebody.patterns.itemsets.plans.levels._MOST_CANDIDATES", 100)
    with pytest.warns(ob.OrebodyWarning, match=f"The {algorithm} plan .* eclat runs in its place"):
        found = ob.frequent_itemsets(
            BASKETS, min_count=5, algorithm=algorithm, engine=make_engine(partitions=2)
        )
    assert oracle.rows(found) == oracle.itemsets(BASKETS, 5)
    found.write(tmp_path / "sets.parquet")
    assert ob.load(tmp_path / "sets.parquet").settings["algorithm"] == "eclat"


def by_size(sets):
    return sorted(sets, key=lambda items: (len(items), items))


def test_apriori_partition_counts_candidates_a_size_at_a_time(monkeypatch):
    counted, count_sets = [], candidates.count_sets

    def spy(block, length, items, offsets, *rest):
        counted.append(int(offsets[1]))
        count_sets(block, length, items, offsets, *rest)

    monkeypatch.setattr(candidates, "count_sets", spy)
    monkeypatch.delattr(search, "search")  # Eclat's kernel
    found = ob.apriori_partition(BASKETS, min_count=5)
    assert found == by_size(oracle.itemsets(BASKETS, 5))
    assert counted == list(range(2, len(counted) + 2)) and counted[-1] >= len(found[-1])


def test_apriori_partition_goes_on_past_the_budget_up_to_its_own_limit(monkeypatch):
    monkeypatch.setattr("orebody.patterns.itemsets.plans.levels._MOST_CANDIDATES", 100)
    expected = by_size(oracle.itemsets(BASKETS, 5))
    assert ob.apriori_partition(BASKETS, min_count=5, max_itemsets=len(expected)) == expected
    with pytest.raises(ob.TooLargeError, match="max_size="):
        ob.apriori_partition(BASKETS, min_count=5, max_itemsets=len(expected) - 1)


@pytest.mark.parametrize("baskets", [[], [[]], [["a"], ["b"]]])
def test_apriori_partition_of_nothing_frequent(baskets):
    assert ob.apriori_partition(baskets, 0.9) == []


def test_rules_warn_of_giant_baskets_too():
    with pytest.warns(ob.OrebodyWarning, match=r"1 basket of over 2 items .*--max-basket-size"):
        ob.association_rules([[1, 2]] * 99 + [range(50)], min_count=2)


def test_mlxtend_is_not_advised_of_options_that_it_lacks():
    frame = pd.DataFrame([[True] * 2 + [False] * 48] * 99 + [[True] * 50])
    with warnings.catch_warnings(action="error"):
        assert len(fpgrowth(frame, 0.5)) == 3


def test_top_k_comes_most_frequent_first_beyond_memory(monkeypatch):
    monkeypatch.setattr("orebody.patterns.itemsets.found._SORTING_BYTES", 2**50)
    found = oracle.rows(ob.frequent_itemsets(BASKETS, top=200))
    assert found == oracle.itemsets(BASKETS, top=200)
    assert list(found.values()) == sorted(found.values(), reverse=True)


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
def test_a_heavy_item_is_shared_among_threads_without_changing_the_rows(monkeypatch, kind):
    monkeypatch.setattr(balance, "_MANY_SETS", 0)
    monkeypatch.setattr(balance, "_SETS_FOR_A_SHARE", 1)
    made = []

    def noted(*args, **options):
        made.append(balance.balanced_units(*args, **options))
        return made[-1]

    monkeypatch.setattr(eclat, "balanced_units", noted)
    baskets = np.random.default_rng(0).random((150, 12)) < np.linspace(0.5, 1, 12)
    alone, shared = (
        ob.frequent_itemsets(baskets, min_count=12, kind=kind, engine=ob.Local("9GB", threads))
        for threads in (1, 16)
    )
    assert max(unit.shares for unit in made[0]) + 5 < max(unit.shares for unit in made[1])
    assert list(alone) == list(shared)


@pytest.mark.parametrize(("partitions", "expected"), [(None, 1), (3, 3)])
def test_tiny_input_is_one_partition_unless_more_are_asked_for(partitions, expected):
    baskets, engine = (
        np.random.default_rng(0).random((9000, 30)) < 0.5,
        ob.Local(None, 2, partitions),
    )
    found = ob.frequent_itemsets(baskets, min_support=0.2, engine=engine)._found
    assert len(list(engine.collect(found.baskets.parts))) == expected
    assert len(found) == 30 + 30 * 29 // 2
