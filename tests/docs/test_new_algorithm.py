"""The miner that the architecture page walks through runs everywhere, with no change to Orebody."""

import json
from collections import Counter
from itertools import combinations
from pathlib import Path

import orebody as ob
from examples import pairs

SHOP = Path(pairs.__file__).with_name("shop.csv")


def expected():
    baskets = [sorted(set(line.split(","))) for line in SHOP.read_text("utf-8").splitlines()]
    counts = Counter(pair for basket in baskets for pair in combinations(basket, 2))
    return sorted((*pair, count) for pair, count in counts.items() if count >= 50)


def mined(engine):
    return [tuple(row.values()) for row in pairs.frequent_pairs(ob.read_baskets(SHOP), 50, engine)]


def test_it_is_short_and_gives_the_right_pairs_on_each_engine(make_engine):
    assert len(Path(pairs.__file__).read_text("utf-8").splitlines()) < 100
    assert mined(make_engine(partitions=3)) == expected() != []


def test_it_resumes_from_a_checkpoint(make_engine, tmp_path):
    def states(log):
        engine = make_engine(partitions=3, checkpoint=tmp_path / "job", log=tmp_path / log)
        assert mined(engine) == expected()
        events = map(json.loads, (tmp_path / log).read_text("utf-8").splitlines())
        return {e["state"] for e in events if "unit" in e and e["stage"] == "counting pairs"}

    assert "done" in states("first.jsonl")
    assert states("second.jsonl") == {"reused"}
