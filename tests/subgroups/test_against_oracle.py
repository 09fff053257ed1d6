"""Without pruning, the answer is exactly the best, however it is counted."""

import math

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from orebody.patterns.subgroups import counting, search
from tests.subgroups import oracle

TARGETS = {
    "binary": lambda random, signal: (random.random(len(signal)) < 0.2 + 0.5 * signal).tolist(),
    "signed": lambda random, signal: (random.normal(-1, 2, len(signal)) + 3 * signal).tolist(),
    "skewed": lambda random, signal: random.lognormal(signal, 3).tolist(),
    "offset": lambda random, signal: (
        10**15 + random.integers(0, 5, len(signal)) + signal
    ).tolist(),
}


def small_table(seed, target):
    random = np.random.default_rng(seed)
    rows = int(random.choice([7, 63, 64, 65, 130]))

    def with_gaps(values):
        return [None if n and random.random() < 0.1 else x for n, x in enumerate(values.tolist())]

    table = {
        "a": with_gaps(random.choice(list("pqr"), rows)),
        "b": with_gaps(np.round(random.normal(0, 3, rows), 1) + 0.0),
        "c": random.integers(-1, 2, rows).tolist(),
        "d": np.minimum(random.integers(0, 30, rows), 9).tolist(),
        "e": ["same"] * rows,
    }
    signal = np.array([a == "p" and c >= 0 for a, c in zip(table["a"], table["c"], strict=True)])
    return table | {"y": TARGETS[target](random, signal.astype(int))}


@pytest.mark.kernels
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(10))
def test_the_best_are_those_of_brute_force(target, seed, monkeypatch):
    table, lowest, top = small_table(seed, target), seed % 3 == 1, [1, 10, 10**6][seed // 2 % 3]
    options = {
        "size_weight": [0.5, 1, 0, 0.25, 0.75][seed % 5],
        "max_size": [3, 4, 2, 3][seed % 4],
        "min_count": [1, 1, 4][seed % 3],
        "bins": 4,
    }
    everything = oracle.every_subgroup(table, "y", **options)
    best = sorted((quality for *_, quality in everything.values()), reverse=not lowest)[:top]
    answers = []
    for word_cost, room in [(0, 1 << 17), (1e9, 50)]:  # by bitsets, and by cubes in many pieces
        monkeypatch.setattr(counting, "_WORD_COST", word_cost)
        monkeypatch.setattr(search, "_CACHED_CANDIDATES", room)
        answers.append(
            list(ob.subgroups(table, "y", top=top, lowest=lowest, prune=False, **options))
        )
    assert answers[0] == answers[1]
    assert [row["quality"] for row in answers[0]] == pytest.approx(best, rel=1e-9, abs=1e-12)
    assert len({row["condition"] for row in answers[0]}) == len(best)
    for row in answers[0]:
        figures = row["count"], row["mean"], row["quality"]
        assert figures == pytest.approx(everything[row["condition"]], rel=1e-12)


def test_of_equals_the_shorter_comes_first():
    table = {"a": list("xxyy"), "b": list("uuvv"), "y": [1, 1, 0, 0]}
    found = ob.subgroups(table, "y", top=3, prune=False)["condition"].to_pylist()
    assert found == ["a = 'x'", "b = 'u'", "a = 'x' and b = 'u'"]


def test_adult(data):
    adult, rich = ob.read_table(data / "tables/adult.csv.gz").cache(), "income = '>50K'"
    married = "marital_status = 'Married-civ-spouse'"
    (best,) = ob.subgroups(adult, rich, top=1, max_size=1, size_weight=1, prune=False)
    assert (best["condition"], round(best["quality"], 9)) == (married, 0.094777310)
    pairs = ob.subgroups(adult, rich, top=5, max_size=2, prune=False)
    qualities = {row["condition"]: round(row["quality"], 9) for row in pairs}
    assert qualities[f"education_num > 12 and {married}"] == 0.176839264


def test_quantiles_are_exact_when_a_sample_cannot_hold_a_column(monkeypatch):
    monkeypatch.setattr("orebody.patterns.subgroups.quantiles._LARGEST_SAMPLE", 16)
    random, rows = np.random.default_rng(0), 6000
    columns = {
        "spread": random.standard_cauchy(rows),
        "sorted": np.arange(rows) ** 2,
        "tied": np.where(random.random(rows) < 0.6, 5, random.integers(0, 1000, rows)),
        "zeros": (random.random(rows) < 0.03) * random.integers(1, 10**6, rows),
        "capped": np.where(random.random(rows) < 0.9, 999, random.integers(0, 30, rows)),
        "extreme": random.choice([-(2**63), -(2**63) + 1, *range(9), 2**63 - 1], rows),
    }
    table = {name: values.tolist() for name, values in columns.items()} | {"y": [0, 1] * 3000}
    found = ob.subgroups(
        table, "y", max_size=1, top=999, prune=False, engine=ob.Local(partitions=7)
    )
    expected = oracle.every_subgroup(table, "y", max_size=1)
    assert {row["condition"]: row["count"] for row in found} == {
        text: count for text, (count, *_) in expected.items()
    }


def test_a_mean_keeps_its_digits_beside_a_huge_outlier():
    numbers = [1e12, *np.random.default_rng(0).random(99).tolist()]
    found = ob.subgroups(pa.table({"k": ["a"] + ["b"] * 99, "y": numbers}), "y", prune=False)
    assert found["mean"].to_pylist() == [1e12, pytest.approx(math.fsum(numbers[1:]) / 99, 1e-15)]
