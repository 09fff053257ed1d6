"""The default list: what was planted is found, and what is chance or a repeat is not."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import hypergeom
from sklearn.datasets import load_breast_cancer

import orebody as ob
from orebody.patterns.subgroups.significance import evidence
from orebody.patterns.subgroups.target import CodedTarget
from tests.subgroups import oracle

NOISE = {
    "even": lambda random, rows: random.random(rows) < 0.5,
    "rare": lambda random, rows: random.random(rows) < 0.01,
    "normal": lambda random, rows: random.normal(size=rows),
    "lognormal": lambda random, rows: random.lognormal(0, 2.5, rows),
    "pareto": lambda random, rows: random.pareto(0.8, rows),
    "mostly zero": lambda random, rows: (
        random.exponential(size=rows) * (random.random(rows) < 0.02)
    ),
    "few low": lambda random, rows: 5.0 - (random.random(rows) < 0.02),
}
EFFECTS = {
    "binary": lambda random, effect: random.random(len(effect)) < 0.1 + 0.3 * effect,
    "normal": lambda random, effect: random.normal(effect),
    "skewed": lambda random, effect: random.lognormal(1.5 * effect, 1.2),
}


@pytest.mark.parametrize("noise", NOISE)
def test_a_random_target_gives_none(noise):
    lengths = []
    for seed in range(20):
        rows = [150, 2000][seed % 2]
        table = oracle.mixed(rows, seed) | {
            "y": NOISE[noise](np.random.default_rng(99 + seed), rows)
        }
        table["y"][:2] = 0, 1
        lengths.append(len(ob.subgroups(table, "y")))
    assert lengths.count(0) >= 19


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("rows", [8000, 100_000])
def test_planted_subgroups_are_found_without_their_echoes(effect, rows):
    table = oracle.mixed(rows, 1)
    table["age"] = np.arange(rows) % 8
    first = (table["plan"] == "pro") & (table["age"] > 3)
    second = (table["region"] == "n") & (table["calls"] > 0) & table["member"]
    table["y"] = EFFECTS[effect](np.random.default_rng(2), np.maximum(1.5 * first, 1.2 * second))
    assert ob.subgroups(table, "y")["condition"].to_pylist() == [
        "plan = 'pro' and age > 3",
        "region = 'n' and calls > 0 and member = true",
    ]
    lowest = ob.subgroups(table | {"y": 1 - table["y"]}, "y", lowest=True, top=1)
    assert lowest["condition"].to_pylist() == ["plan = 'pro' and age > 3"]
    assert lowest["quality"][0].as_py() < 0


def test_conditions_that_matter_only_together_are_found():
    table = oracle.mixed(2000, 3)
    table["y"] = table["member"] == (table["calls"] > 0)
    assert set(ob.subgroups(table, "y")["condition"].to_pylist()) == {
        "calls > 0 and member = true",
        "calls <= 0 and member = false",
    }


def test_on_breast_cancer_each_beats_its_simpler_versions_and_differs_from_the_rest():
    frame = load_breast_cancer(as_frame=True).frame
    found = ob.subgroups(frame, "target = 0")
    assert 3 <= len(found) <= 20
    assert found["mean"][0].as_py() > 0.95

    def rows_of(parts):
        return frame.query(" and ".join(parts).replace('"', "`")) if parts else frame

    covered = []
    for row in found:
        parts = row["condition"].split(" and ")
        own = rows_of(parts)
        covered.append(set(own.index))
        for size in range(len(parts)):
            for simpler in map(rows_of, itertools.combinations(parts, size)):
                hits, all_hits = (own.target == 0).sum(), (simpler.target == 0).sum()
                assert hypergeom.sf(hits - 1, len(simpler), all_hits, len(own)) < 0.05 / 1000
    assert all(len(a & b) <= len(a | b) / 2 for a, b in itertools.combinations(covered, 2))


def test_evidence_never_exceeds_that_of_fishers_exact_test():
    target = CodedTarget(True, 1, 0, 0, 0, (0, 1), [])
    for rows, hits, count in itertools.product([40, 5000], [1, 7, 33], [1, 5, 20, 39]):
        shared = np.arange(max(0, hits + count - rows), min(hits, count) + 1)
        part, group = np.array([np.full(len(shared), count), shared]), np.array([[rows], [hits]])
        exact = -hypergeom.logsf(shared - 1, rows, hits, count)
        found = evidence(target, part, group)
        assert (found <= exact + 1e-9).all()
        assert (found >= exact - math.log(rows) - 1).all()


def test_a_column_that_is_mostly_zero_is_cut_among_its_other_values():
    gain = np.append(np.zeros(1930, int), np.arange(1, 71) ** 2)
    found = ob.subgroups({"gain": gain, "y": gain > 50**2}, "y")
    assert found["condition"].to_pylist() == ["gain > 2500"]


@pytest.mark.parametrize("partitions", [1, 7])
def test_ids_are_not_cut(partitions):
    random, rows = np.random.default_rng(0), 3000
    store = random.integers(1, 40, rows)
    table = {
        "line": np.sort(random.choice(2 * rows, rows, replace=False)),
        "store_id": store,
        "TillID": np.where(store == 7, np.nan, random.integers(0, 30, rows)),
        "paid": random.integers(0, 10**6, rows),
    }
    table["y"] = (store == 20) | (table["TillID"] == 3) | (np.arange(rows) < 400)
    engine = ob.Local(partitions=partitions)
    with pytest.warns(ob.OrebodyWarning, match=r"Left out line: .*\n.*--columns 'line,\*'"):
        found = ob.subgroups(table, "y", engine=engine)["condition"].to_pylist()
    assert sorted(found) == ["TillID = 3", "store_id = 20"]
    assert len(ob.Table(table).where("TillID = 3")) == (table["TillID"] == 3).sum()
    for options in ({"columns": "line,*"}, {"prune": False, "columns": "line..store_id"}):
        assert ob.subgroups(table, "y", **options)["condition"][0].as_py().startswith("line <= ")


def test_a_column_that_repeats_the_target_is_pointed_out():
    table = oracle.mixed(1000, 0)
    left, reasons = table.pop("member"), table.pop("region").tolist()
    table |= {"why": [x if gone else None for x, gone in zip(reasons, left, strict=True)]}
    with pytest.warns(ob.OrebodyWarning, match="why gives the target away.*\n.*plan,age,balance"):
        ob.subgroups(table | {"y": left}, "y")


def test_a_few_values_with_units_are_categories(tmp_path):
    (tmp_path / "t.csv").write_text("deck,saved\n" + "1st,1\n2nd,0\n3rd,0\n" * 30)
    assert ob.subgroups(tmp_path / "t.csv", "saved")["condition"].to_pylist() == ["deck = '1st'"]
