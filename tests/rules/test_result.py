"""Choosing, ordering, showing and pickling rules, and what is made from them."""

import pickle
import random

import pandas as pd
import pyarrow.compute as pc
import pytest

import orebody as ob
from tests.rules.common import key

_random = random.Random(3)
BASKETS = [_random.sample("abcdef", _random.randint(1, 4)) for _ in range(80)]
NAMES = ob.ItemTable.of(names={letter: letter * 3 for letter in "abcdef"})


@pytest.fixture(scope="module")
def rules():
    return ob.association_rules(BASKETS, min_count=4, min_confidence=0.3)


@pytest.fixture
def strong(rules):
    rows = [row for row in rules if row["lift"] > 1]
    assert 5 < len(rows) < len(rules) - 5
    return rows


@pytest.mark.parametrize(
    "mask",
    [
        lambda frame: frame.lift > 1,
        lambda frame: frame.sort_values("lift").lift > 1,
        lambda frame: frame[::-1].lift > 1,
        lambda frame: frame.sample(frac=1, random_state=0).eval("lift > 1"),
        lambda frame: (frame.copy().assign(x=1).lift > 1) & (frame["count"] > 0),
        lambda frame: frame.apply(lambda row: row.lift > 1, axis=1),
        lambda frame: (frame.lift > 1).astype("boolean"),
        lambda frame: (frame.lift > 1).to_numpy(),
        lambda frame: pd.Series(list(frame.lift > 1)),
        lambda frame: pc.field("lift") > 1,
    ],
)
def test_a_mask_picks_the_rules_that_it_was_computed_on(rules, strong, mask):
    assert list(rules.filter(mask(rules.to_pandas()))) == strong


def test_a_mask_may_come_from_the_same_rules_with_more_columns(rules, strong):
    assert list(rules.filter(rules.evaluate(BASKETS).to_pandas().new_lift > 1)) == strong


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (lambda r: r.to_pandas().sort_values("lift").reset_index().lift > 1, "was reset"),
        (lambda r: r.to_pandas().sort_values("lift", ignore_index=True).lift > 1, "was reset"),
        (lambda r: r.to_pandas().query("lift > 1").lift > 1, "each once"),
        (lambda r: r.to_pandas().iloc[[0] * len(r)].lift > 1, "each once"),
        (lambda r: r.to_pandas().set_index("lift")["count"] > 1, "each once"),
        (lambda r: r.sort_by("lift").to_pandas().lift > 1, "another order"),
        (lambda r: r.to_polars().sort("lift")["lift"] > 1, "Polars"),
        (lambda r: r.to_pandas().lift, "a boolean for each"),
        (lambda r: "lift > 1", "use where"),
        (lambda r: [True], "a boolean for each"),
        (lambda r: 3, "a boolean for each"),
    ],
)
def test_a_mask_that_cannot_be_aligned_is_refused(rules, mask, words):
    with pytest.raises(ob.UsageError, match=words):
        rules.filter(mask(rules))


def test_chosen_rules_are_saved_evaluated_and_reported(rules, strong, tmp_path):
    chosen = rules.where("lift > 1").head(5)
    chosen.write(tmp_path / "chosen.parquet")
    loaded = ob.load(tmp_path / "chosen.parquet")
    assert list(loaded) == strong[:5] and loaded.min_confidence == 0.3
    assert chosen.evaluate(BASKETS)["new_count"] == chosen["count"]
    ob.rules_report(chosen.sort_by("count desc"), tmp_path / "report.html")
    assert "5 association rules" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("keys", "options", "signs"),
    [
        (["count"], {}, (-1, 0)),
        (["COUNT"], {}, (-1, 0)),
        (["count desc"], {}, (-1, 0)),
        (["count asc"], {}, (1, 0)),
        (["count"], {"descending": False}, (1, 0)),
        (["count", "lift"], {}, (-1, -1)),
        ([["count asc", "lift"]], {}, (1, -1)),
    ],
)
def test_a_measure_with_no_direction_puts_the_best_first(rules, keys, options, signs):
    rows = rules.sort_by(*keys, **options)
    figures = [(signs[0] * row["count"], signs[1] * row["lift"]) for row in rows]
    assert figures == sorted(figures) and len(figures) == len(rules)


def test_the_best_are_rules(rules):
    best = rules.best(3, by="confidence")
    assert list(best) == list(rules.sort_by("confidence").head(3))
    assert best.evaluate(BASKETS)["holds"].to_pylist() == [True] * 3


def test_the_report_shows_leaders_of_families_that_were_sorted_apart(rules):
    from orebody.patterns.rules.rank import leading

    mixed = rules.families().sort_by("count asc")
    count = len(set(mixed["family"].to_pylist()))
    assert leading(mixed.to_arrow(), count)["family"].to_pylist() == list(range(1, count + 1))


MADE = {
    "mined": lambda rules: rules,
    "named": lambda rules: rules.named(NAMES),
    "evaluated": lambda rules: rules.families().evaluate(BASKETS[:40]),
    "recommended": lambda rules: rules.recommend(BASKETS, item_table=NAMES),
    "supporting": lambda rules: rules.supporting(BASKETS),
}


@pytest.mark.parametrize("make", MADE.values(), ids=MADE)
def test_every_result_keeps_its_kind(rules, make):
    result = make(rules)
    rows = list(result)
    copy = pickle.loads(pickle.dumps(result))
    assert list(copy) == rows and repr(copy) == repr(result)
    column = "basket" if "basket" in rows[0] else "count"
    chosen = result.where(f"{column} > 4").sort_by(f"{column} desc").head(3)
    expected = sorted((row for row in rows if row[column] > 4), key=lambda row: -row[column])
    assert list(chosen) == expected[:3]
    assert type(chosen) is type(result) and chosen.n_baskets == result.n_baskets
    assert result[column].to_pylist() == [row[column] for row in rows]


def test_the_text_of_evaluated_rules_shows_the_new_columns(rules, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    long = ob.ItemTable.of(names={letter: letter * 50 for letter in "abcdef"})
    header = rules.evaluate(BASKETS, item_table=long).to_text().splitlines()[0].split()
    assert {"holds", "new_confidence", "new_lift"} <= set(header)


def test_evaluate_ranks_and_groups_as_its_command_does(rules):
    later = BASKETS[:30]
    ranked = rules.evaluate(later, holding=True, sort_by="new_lift")
    assert ranked["new_lift"].to_pylist() == sorted(ranked["new_lift"].to_pylist(), reverse=True)
    leaders = rules.evaluate(later, holding=True, sort_by="new_lift", per_family=1)
    assert list(map(key, leaders)) == list(map(key, ranked.families(1, by="new_lift")))


@pytest.mark.parametrize("use", ["evaluate", "recommend", "supporting"])
def test_case_can_be_ignored_from_python(rules, use):
    shouted = [[item.upper() for item in basket] for basket in BASKETS]
    apply = getattr(rules, use)
    assert list(apply(shouted, ignore_case=True)) == list(apply(BASKETS))
