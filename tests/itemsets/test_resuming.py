"""A checkpoint keeps the in-memory search's units, whatever the threads and the release."""

import json
import random
import tarfile
from pathlib import Path

import pytest

import orebody as ob
from orebody.engines.checkpoint.history import read_status
from tests.itemsets import oracle
from tests.itemsets.test_against_oracle import shop

BASKETS = shop(4, 3000, 60, 7)
ASKED = [
    {"min_count": 4},
    {"min_count": 4, "kind": "closed", "with_items": [1]},
    {"top": 300},
    {"top": 300, "kind": "closed"},
]


def mine(baskets, folder, asked, **settings):
    """The rows, and the states in which the units of each stage ended."""
    log = folder.with_suffix(".jsonl")
    log.unlink(missing_ok=True)
    engine = ob.Local(memory="1GB", checkpoint=folder, log=log, **settings)
    rows = oracle.rows(ob.frequent_itemsets(baskets, **asked, engine=engine))
    states = {}
    for event in map(json.loads, log.read_text(encoding="utf-8").splitlines()):
        if event["event"] == "unit" and event["state"] != "running":
            states.setdefault(event["stage"], []).append(event["state"])
    return rows, states


def searches(folder):
    keys = {
        event["key"]
        for event in map(json.loads, (folder / "history.jsonl").read_text("utf-8").splitlines())
        if event.get("stage") == "searching"
    }
    return sorted(path for key in keys for path in (folder / "stages" / key).glob("*.unit"))


@pytest.mark.parametrize("asked", ASKED, ids=str)
def test_any_finished_units_are_reused_on_other_threads(tmp_path, asked):
    folder, expected = tmp_path / "job", oracle.itemsets(BASKETS, **asked)
    assert mine(BASKETS, folder, asked, threads=1)[0] == expected
    for seed, threads in enumerate([2, 5, 1]):
        units = searches(folder)
        lost = random.Random(seed).sample(units, len(units) // 2)
        for path in lost:
            path.unlink()
        rows, states = mine(BASKETS, folder, asked, threads=threads)
        assert rows == expected
        assert states["searching"].count("done") == len(lost) > 2
        assert states["searching"].count("reused") == len(units) - len(lost)


def test_a_checkpoint_neither_shuffles_the_baskets_nor_keeps_the_expanded_rows(tmp_path):
    baskets = [range(18)] * 2
    engine = ob.Local(checkpoint=tmp_path)
    assert ob.frequent_itemsets(baskets, min_count=2, engine=engine).to_arrow().nbytes > 4 << 20
    assert "projecting baskets" not in {stage.name for stage in read_status(tmp_path).stages}
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.unit")) < 100_000


def test_units_are_not_reused_for_other_baskets_with_the_same_item_counts(tmp_path):
    """Another version cannot tell a changed input from a reworded fingerprint, so keys must."""
    folder = tmp_path / "job"
    mine([[1, 2], [3, 4]], folder, {"min_count": 1})
    manifest = json.loads((folder / "checkpoint.json").read_text("utf-8"))
    manifest["job"]["version"] = "9.9"
    (folder / "checkpoint.json").write_text(json.dumps(manifest), "utf-8")
    assert mine([[1, 3], [2, 4]], folder, {"min_count": 1})[0] == oracle.itemsets([[1, 3], [2, 4]])


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("job", [*range(len(ASKED)), "orders"])
def test_searches_that_an_earlier_release_finished_are_reused(tmp_path, monkeypatch, release, job):
    """The archive has each release's checkpoints, on 2 threads, of `ASKED` on `baskets.txt`, and
    of the first of them on the same baskets as order lines."""
    with tarfile.open(Path(__file__).with_name("checkpoints.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    lines = Path("baskets.txt").read_text("utf-8").splitlines()
    if job == "orders":
        baskets, asked = ob.read_baskets("orders.csv", basket="order", item="item"), ASKED[0]
    else:
        baskets, asked = ob.read_baskets("baskets.txt"), ASKED[job]
    expected = oracle.itemsets([list(map(int, line.split())) for line in lines], **asked)
    folder = tmp_path / f"{release}-{job}"
    before = searches(folder)
    rows, states = mine(baskets, folder, asked, threads=1)
    assert rows == expected
    assert states["searching"].count("reused") >= 4
    assert searches(folder) == before
