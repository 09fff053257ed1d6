import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orebody as ob
from tests.itemsets import oracle

items = st.integers(0, 8)
baskets = st.lists(st.tuples(st.lists(items, max_size=8), st.sampled_from([1, 1, 1, 2, 70]))).map(
    lambda repeated: [basket for basket, times in repeated for _ in range(times)]
)
kinds = st.sampled_from(["all", "closed", "maximal"])
algorithms = st.sampled_from(["auto", "son", "apriori", "eclat"])
engines = st.sampled_from([None, 2, 7]).map(lambda partitions: ob.Local(partitions=partitions))
constraints = st.fixed_dictionaries(
    {},
    optional={
        "min_size": st.integers(1, 3),
        "max_size": st.integers(3, 5),
        "with_items": st.sets(st.integers(0, 2), max_size=2),
        "without_items": st.sets(st.integers(7, 8)),
        "max_basket_size": st.integers(2, 6),
    },
)

pytestmark = pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")


@settings(max_examples=300)
@given(baskets, st.sampled_from([1, 2, 3, 5, 71]), kinds, constraints, algorithms, engines)
def test_every_plan_gives_the_defined_sets(
    baskets, min_count, kind, constraints, algorithm, engine
):
    asked = {"min_count": min_count, "kind": kind, **constraints}
    found = ob.frequent_itemsets(baskets, **asked, algorithm=algorithm, engine=engine)
    assert oracle.rows(found) == oracle.itemsets(baskets, **asked)


@settings(max_examples=150)
@given(baskets, st.integers(1, 40), st.sampled_from(["all", "closed"]), constraints, engines)
def test_top_k_keeps_ties_and_comes_sorted(baskets, top, kind, constraints, engine):
    found = oracle.rows(
        ob.frequent_itemsets(baskets, top=top, kind=kind, **constraints, engine=engine)
    )
    assert found == oracle.itemsets(baskets, top=top, kind=kind, **constraints)
    assert list(found) == sorted(found, key=lambda items: (-found[items], len(items), items))


@pytest.mark.kernels
@given(baskets, st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=5)))
def test_counting_given_sets(baskets, sets):
    expected = [sum(set(items) <= set(basket) for basket in baskets) for items in sets]
    assert ob.count_itemsets(baskets, sets) == list(zip(map(tuple, sets), expected, strict=True))


def shop(seed, baskets, items, size):
    """Enough rows and items to reach nested row lists, wide bitsets and ranks past 64 and 4096."""
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(3, items + 3)
    drawn = rng.choice(items, (baskets, size), p=weights / weights.sum())
    return [row[: rng.integers(size + 1)].tolist() for row in drawn]


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize(
    ("shape", "min_count"), [((6000, 300, 7), 2), ((9000, 9000, 6), 1), ((5000, 12, 9), 3)]
)
def test_larger_shops(shape, min_count, kind):
    baskets = shop(0, *shape)
    expected = oracle.itemsets(baskets, min_count, kind)
    for algorithm in ["auto", "son", "apriori", "eclat"]:
        found = ob.frequent_itemsets(
            baskets,
            min_count=min_count,
            kind=kind,
            algorithm=algorithm,
            engine=ob.Local(partitions=3),
        )
        assert oracle.rows(found) == expected


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize("algorithm", ["auto", "apriori", "eclat"])
def test_tiny_memory_splits_units_again_and_keeps_the_rows(kind, algorithm):
    baskets = shop(1, 1500, 40, 7)
    engine = ob.Local()
    engine.memory, engine.task_memory = 20_000, 20_000
    found = ob.frequent_itemsets(
        baskets, min_count=4, kind=kind, algorithm=algorithm, engine=engine
    )
    assert oracle.rows(found) == oracle.itemsets(baskets, 4, kind)


@pytest.mark.parametrize("spell", [int, "item {}".format])
def test_a_dictionary_beyond_memory_is_counted_by_a_shuffle(spell):
    baskets = [[spell(item) for item in basket] for basket in shop(2, 4000, 5000, 5)]
    engine = ob.Local(partitions=5)
    engine.memory, engine.task_memory = 60_000, 200_000
    found = ob.frequent_itemsets(baskets, min_count=8, engine=engine)
    assert oracle.rows(found) == oracle.itemsets(baskets, 8)
    with pytest.raises(ob.TooLargeError, match="--memory"):
        ob.frequent_itemsets(baskets, min_count=1, engine=engine)


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
def test_bitsets_at_the_root(monkeypatch, kind):
    monkeypatch.setattr("orebody.patterns.itemsets.search._SMALL_BYTES", 0)
    baskets = shop(3, 5000, 12, 9)
    for algorithm in ["auto", "eclat"]:
        found = ob.frequent_itemsets(
            baskets, min_count=5, kind=kind, algorithm=algorithm, engine=ob.Local(partitions=3)
        )
        assert oracle.rows(found) == oracle.itemsets(baskets, 5, kind)


@pytest.mark.kernels
@pytest.mark.parametrize("asked", [{"min_count": 3}, {"top": 900}, {"top": 90, "with_items": [3]}])
def test_near_duplicates_are_merged_without_their_rare_items(monkeypatch, asked):
    monkeypatch.setattr("orebody.patterns.itemsets.plans.eclat._SHORT_JOB_BYTES", 0)
    monkeypatch.setattr("orebody.patterns.itemsets.search._SMALL_BYTES", 0)
    rng = np.random.default_rng(0)
    models = rng.integers(30, size=(12, 6))
    copies = np.column_stack([models[rng.integers(12, size=2000)], rng.integers(30, 130, 2000)])
    found = ob.frequent_itemsets(copies.tolist(), **asked, engine=ob.Local(partitions=3))
    assert oracle.rows(found) == oracle.itemsets(copies.tolist(), **asked)
