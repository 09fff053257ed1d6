import pickle
import random
from datetime import date, datetime, timedelta

import pyarrow as pa
import pytest
from scipy.stats import hypergeom

import orebody as ob
from tests.sequences import oracle
from tests.sequences.oracle import as_pattern, as_table
from tests.sequences.test_against_oracle import LIMITS, cases

pytestmark = pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")
FIGURES = ("count", "antecedent_count", "consequent_count", "median_wait")


def by_pattern(rules, prefix=""):
    return {
        as_pattern([*rule["antecedent"], rule["consequent"]]): [rule[prefix + x] for x in FIGURES]
        for rule in rules
    }


def figures(sequences, pattern, first_only=False, **limits):
    sequences = list(map(oracle.firsts, sequences)) if first_only else sequences
    counts = [oracle.count(sequences, p, **limits) for p in (pattern, pattern[:-1], pattern[-1:])]
    return [*counts, oracle.median_wait(sequences, pattern, **limits) if counts[0] else None]


def expected(sequences, least, confidence, kind="all", **options):
    patterns = [p for p in oracle.frequent(sequences, least, kind, **options) if len(p) > 1]
    every = {pattern: figures(sequences, pattern, **options) for pattern in patterns}
    return {p: known for p, known in every.items() if known[0] / known[1] >= confidence}


@pytest.mark.kernels
@pytest.mark.parametrize("options", [{}, *LIMITS], ids=str)
def test_rules_and_their_figures_on_new_sequences(options):
    (sequences, least), (others, _) = cases(2, number_of_sequences=14)
    rules = ob.frequent_sequences(as_table(sequences), min_count=least, **options).rules(
        min_confidence=0.3
    )
    assert by_pattern(rules) == expected(sequences, least, 0.3, **options) != {}
    assert by_pattern(rules.evaluate(as_table(others)), "new_") == {
        pattern: figures(others, pattern, **options) for pattern in by_pattern(rules)
    }
    assert len(rules.supporting(as_table(sequences))) == sum(rules["count"].to_pylist())


def test_sides_that_were_not_mined_are_counted():
    sequences, least = next(cases(1, number_of_sequences=12))
    rules = ob.sequential_rules(as_table(sequences), min_count=least, kind="maximal")
    assert by_pattern(rules) == expected(sequences, least, 0.5, "maximal") != {}


def test_the_top_rules_and_the_sides():
    sequences, _ = next(cases(1, number_of_sequences=12, events=4))
    every, table = expected(sequences, 1, 0.5), as_table(sequences)
    bar = sorted((known[0] for known in every.values()), reverse=True)[2]
    assert by_pattern(ob.sequential_rules(table, top=3)) == {
        p: known for p, known in every.items() if known[0] >= bar
    }
    some = ob.sequential_rules(table, min_count=1, consequent_items=1, antecedent_items=[0, 2])
    wanted = {p for p in every if p[-1] == (1,) and set(sum(p[:-1], ())) <= {0, 2}}
    assert set(by_pattern(some)) == wanted != set()


@pytest.mark.kernels
@pytest.mark.parametrize("kind", [pa.int64(), pa.float64()], ids=str)
@pytest.mark.parametrize("limits", [{}, {"max_gap": 3}, {"min_gap": 3, "within": 7}], ids=str)
def test_recommendations(limits, kind):
    (sequences, _), (others, _) = cases(2, number_of_sequences=30)
    rules = ob.sequential_rules(as_table(sequences), min_count=2, min_confidence=0.1, **limits)
    best = {}
    for number, sequence in enumerate(filter(None, others), 1):
        future = [(sequence[-1][0] + wait, {"next"}) for wait in (1, 2, 3)]
        for rule in rules:
            ways = oracle.matches(sequence + future, [*rule["antecedent"], ["next"]], **limits)
            if (last := max((times[-2] for times in ways), default=None)) is None:
                continue
            for item in set(rule["consequent"]).difference(*(x for t, x in sequence if t > last)):
                best[number, item] = max(best.get((number, item), 0), rule["confidence"])
    table = as_table(list(filter(None, others)), kind)
    advice = list(rules.recommend(table, n=9))
    assert {(row["sequence"], row["item"]): row["score"] for row in advice} == best != {}
    assert list(rules.recommend(table, n=1)) == [x for x in advice if x["rank"] == 1]


def test_nothing_is_recommended_that_the_least_gap_would_put_outside_the_window():
    rules = ob.sequential_rules(
        as_table([[(0, {1}), (3, {2}), (6, {3})]]), min_count=1, min_size=3, min_gap=3, within=6
    )
    started = as_table([[(0, {1}), (second, {2})] for second in (3, 4)])
    assert [(row["sequence"], row["item"]) for row in rules.recommend(started)] == [(1, 3)]


def test_pruning_keeps_what_beats_every_simpler_version():
    rng, sequences = random.Random(0), []
    for _ in range(400):
        start = rng.sample("abxy", 3)
        sequences.append(
            [*start, *"z" * (rng.random() < (0.9 if start[0] + start[1] == "ab" else 0.1))]
        )
    every = ob.sequential_rules(sequences, min_count=10, min_confidence=0)
    counts = oracle.as_dict(ob.frequent_sequences(sequences, min_count=1)) | {(): 400}

    def beats_all(p):
        simpler = [q for q in counts if q == () or oracle.is_part(q, p[:-1])]
        return all(
            hypergeom.sf(counts[p] - 1, counts[q], counts[*q, p[-1]], counts[p[:-1]])
            <= 0.05 / len(every)
            for q in simpler
        )

    pruned = ob.sequential_rules(sequences, min_count=10, min_confidence=0, prune=True)
    assert set(by_pattern(pruned)) == set(filter(beats_all, by_pattern(every)))
    assert (("a",), ("b",), ("z",)) in by_pattern(pruned) and "family" in pruned.schema.names


@pytest.mark.parametrize(
    ("start", "unit", "wait"),
    [(date(2024, 1, 1), "days", 3), (datetime(2024, 1, 1), "seconds", 259200)],
)
def test_saved_rules_keep_their_kind_names_and_limits(tmp_path, start, unit, wait):
    days = [start + timedelta(days=n) for n in (0, 2, 0, 4, 0, 30)]
    lines = ob.Table({"who": [1, 1, 2, 2, 3, 3], "day": days, "sku": [7, 8] * 3})
    visits, names = (
        lines.sequences("who", "day", item="sku"),
        ob.ItemTable.of(names={7: "Tea", 8: "<b>Pot"}),
    )
    rules = ob.sequential_rules(visits, min_count=2, max_gap="1w", item_table=names)
    rules.write(tmp_path / "rules.parquet")
    for same in (ob.load(tmp_path / "rules.parquet"), pickle.loads(pickle.dumps(rules.head(1)))):
        (rule,) = same.where("lift > 0").sort_by("confidence").evaluate(visits)
        assert (rule["antecedent_names"], rule["consequent_names"]) == ([["Tea"]], ["<b>Pot"])
        assert (rule["new_count"], rule["median_wait"], same.settings["time_unit"]) == (
            2,
            wait,
            unit,
        )
    ob.rules_report(rules, tmp_path / "rules.html")
    page = (tmp_path / "rules.html").read_text("utf-8")
    assert "Leading paths" in page and "&lt;b&gt;Pot" in page and " days</text>" in page
