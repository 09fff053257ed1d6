import pickle
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import orebody as ob
from orebody.patterns.rules.apply.scoring import draws
from tests.rules import oracle
from tests.rules.common import key, repeated

pytestmark = pytest.mark.kernels


def shop(seed, size):
    chance = random.Random(seed)
    weights = [1 / place for place in range(1, 13)]
    return [chance.choices("abcdefghijkl", weights, k=chance.randrange(6)) for _ in range(size)]


MINED, LATER = shop(1, 300), shop(2, 2500)
COUNTS = Counter(item for basket in MINED for item in set(basket))
POPULAR = sorted((item for item in COUNTS if COUNTS[item] >= 15), key=lambda x: (-COUNTS[x], x))
RANKED = oracle.ranked(oracle.rules(MINED, 15, 0.45), lambda both, left, _: Fraction(both, left))


@pytest.fixture(scope="module")
def rules():
    return ob.association_rules(MINED, min_count=15, min_confidence=0.45)


def advice(basket, n, ranked=RANKED, fill=False):
    given = [item for item, _ in oracle.recommend(ranked, basket, n)]
    return [*given, *(x for x in POPULAR * fill if x not in basket and x not in given)][:n]


@pytest.mark.parametrize("n", [1, 4, 100])
def test_short_lists_are_filled_with_best_sellers(rules, n):
    found = list(rules.recommend(LATER, n, fill="popular"))
    assert [(row["basket"], row["rank"], row["item"]) for row in found] == [
        (number, rank, item)
        for number, basket in enumerate(LATER, 1)
        for rank, item in enumerate(advice(basket, n, fill=True), 1)
    ]
    plain = [row | {"source": "rules"} for row in rules.recommend(LATER, n)]
    assert [row for row in found if row["source"] == "rules"] == plain
    filled = [row for row in found if row["source"] == "popular"]
    assert {(row["score"], row["antecedent"]) for row in filled} == {(None, None)}


@pytest.mark.parametrize(("fill", "seed", "partitions"), [(None, 0, 1), ("popular", 7, 5)])
def test_scores_match_the_oracle(rules, fill, seed, partitions):
    words = draws(np.arange(1, len(LATER) + 1), seed).tolist()
    cases = [
        (set(items) - {hidden}, hidden)
        for basket, word in zip(LATER, words, strict=True)
        if len(items := sorted(set(basket))) > 1 and (hidden := items[word % len(items)])
    ]
    scores = rules.score(LATER, 3, fill=fill, seed=seed, engine=ob.Local(partitions=partitions))
    for row, model in zip(scores, [(RANKED, bool(fill)), ([], True)], strict=True):
        lists = [(advice(rest, 3, *model), hidden) for rest, hidden in cases]
        ranks = [given.index(hidden) + 1 for given, hidden in lists if hidden in given]
        assert (row["baskets"], row["hits"]) == (len(cases), len(ranks))
        assert row["hit_rate"] == len(ranks) / len(cases)
        assert row["coverage"] == sum(bool(given) for given, _ in lists) / len(cases)
        assert row["reciprocal_rank"] == pytest.approx(sum(1 / r for r in ranks) / len(cases))
        assert row["distinct_items"] == len({item for given, _ in lists for item in given})


@pytest.mark.parametrize("n", [1, 3])
def test_evidence_adds_up_every_rule_that_offers_an_item(n):
    found, later = oracle.rules(MINED, 15, 0.1), LATER[:1100]
    rules = ob.association_rules(MINED, min_count=15, min_confidence=0.1)
    rows = {}
    for row in rules.recommend(later, n, by="evidence", fill="popular"):
        rows.setdefault(row["basket"], []).append(row)
    for number, basket in enumerate(later, 1):
        weights = {}
        for (left, right), (k, a, c) in found.items():
            for item in set(right) - set(basket) if set(left) <= set(basket) else ():
                weights.setdefault(item, {})[left, right] = k**4 / (a**3 * c)
        sums = {item: sum(each.values()) for item, each in weights.items()}
        given = [row for row in rows[number] if row["source"] == "rules"]
        assert [row["score"] for row in given] == pytest.approx(sorted(sums.values())[::-1][:n])
        assert [row["score"] for row in rows[number][len(given) :]] == [None] * (n - len(given))
        for row in given:
            assert row["score"] == pytest.approx(sums[row["item"]])
            assert weights[row["item"]][key(row)] == pytest.approx(
                max(weights[row["item"]].values())
            )


def test_equal_baskets_hide_each_item_equally_often():
    one_way = ob.association_rules(repeated(ab=9, b=90), min_count=5)
    assert one_way.score(repeated(ab=4000))["hit_rate"][0].as_py() == pytest.approx(0.5, abs=0.03)


def test_best_sellers_keep_their_type_and_names_through_a_file(tmp_path):
    names = ob.ItemTable.of(names={1: "Tea", 2: "Jam", 30: "Bag"})
    baskets = [[1, 2]] * 2 + [[30]] * 3
    ob.association_rules(baskets, min_count=2, item_table=names).write(tmp_path / "r.parquet")
    found = ob.load(tmp_path / "r.parquet").recommend([[1]], fill="popular")
    assert [(row["item"], row["item_name"]) for row in found] == [(2, "Jam"), (30, "Bag")]


def test_no_rules_at_all_still_have_a_baseline(rules):
    none, popular = rules.head(0).score(LATER)
    assert (none["coverage"], popular) == (0, list(rules.score(LATER))[1])


def test_what_cannot_be_scored_is_refused(rules):
    with pytest.raises(ob.InputError, match="two items or more"):
        rules.score([["a"], ["b", "b"], []])
    with pytest.raises(ob.UsageError, match="fill must be"):
        rules.recommend(LATER, fill="random")


def test_the_command_saves_what_python_gives(orebody, rules, tmp_path):
    rules.write("r.parquet")
    ob.Table({"items": LATER}).write("later.parquet")
    assert orebody("score", "r.parquet", "later.parquet", "-n", 2, "-o", "s.parquet").status == 0
    saved = pickle.loads(pickle.dumps(ob.load("s.parquet")))
    assert list(saved) == list(rules.score(LATER, 2))
    assert saved.where("model = 'popular'").settings["n"] == 2
    filled = orebody("recommend", "r.parquet", "later.parquet", "--fill", "popular")
    assert {row["source"] for row in filled.rows} == {"rules", "popular"}


@pytest.mark.parametrize("more", [{}, {"kind": "maximal"}, {"per_family": 2}, {"families": True}])
def test_top_with_a_threshold_keeps_the_best_by_the_measure(more):
    options = {"min_count": 4, "min_confidence": 0.2, "sort_by": "lift", **more}
    every = ob.association_rules(MINED, **options).sort_by("lift")
    best = ob.association_rules(MINED, top=3, **options)
    assert set(map(key, best)) == set(map(key, every.head(3)))
    if not more:
        found = oracle.rules(MINED, 4, 0.2)
        assert list(map(key, best)) == oracle.ranked(found, lambda k, a, c: Fraction(k, a * c))[:3]


def test_top_with_no_threshold_says_that_it_keeps_the_most_frequent():
    with pytest.warns(ob.OrebodyWarning, match="3 most frequent, in order of lift"):
        ob.association_rules(MINED, top=3, sort_by="lift")
