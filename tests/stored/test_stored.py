"""What each release stored still opens, and its jobs finish with the answers that it gave."""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import orebody as ob
from orebody.cli.app import run
from orebody.engines.boinc.ledger import Ledger
from orebody.engines.checkpoint.history import read_status
from tests.boinc.double import KEY, Batch, Double
from tests.stored.jobs import CHECKPOINTED, MEMORY, MODELS_SINCE_0_3, ON_BOINC, RESULTS_SINCE_0_3

RELEASES = sorted(path.name.removesuffix(".tar.xz") for path in Path(__file__).parent.glob("*.xz"))
since_0_3 = pytest.mark.parametrize("stored", RELEASES[RELEASES.index("0.3.0") :], indirect=True)


@pytest.fixture(autouse=True, params=RELEASES)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def rows(name):
    """A k-means run may number its clusters in any order, so the numbers are left out."""
    with Path(name).open(encoding="utf-8") as file:
        return sorted([*(row | {"cluster": ""}).items()] for row in csv.DictReader(file))


def unordered(table):
    return sorted(map(repr, table.to_pylist()))


def test_saved_itemsets_load_and_give_rules():
    sets = ob.load("itemsets.parquet")
    assert unordered(sets.to_arrow()) == unordered(pq.read_table("itemsets.parquet"))
    assert (sets.n_baskets, sets.min_count) == (60, 6)
    made = sets.rules(min_confidence=0.4).to_arrow()
    assert unordered(made) == unordered(pq.read_table("rules.parquet"))


def test_saved_rules_load_and_apply():
    rules, table = ob.load("rules.parquet"), pq.read_table("rules.parquet")
    assert rules.to_arrow().to_pylist() == table.to_pylist()
    assert (rules.n_baskets, rules.min_count, rules.min_confidence) == (60, 6, 0.4)
    assert run(["evaluate", "rules.parquet", "baskets.txt", "-o", "again.parquet", *MEMORY]) == 0
    again = pq.read_table("again.parquet")
    assert sorted(again["count"].to_pylist()) == sorted(table["count"].to_pylist())


@pytest.mark.parametrize("name", ["model.json", "centers.parquet"])
def test_a_saved_model_keeps_its_centers_and_scaling(name):
    model, table = ob.load_clusters(name), pq.read_table("centers.parquet")
    assert np.allclose(model.centers, np.column_stack([table["x"], table["y"]]))
    assert model.predict("points.csv").tolist() == [0, 2, 1] * 20
    assert model.predict([[15, -0.5]]).tolist() == [0]  # unscaled, it is nearest to center 2


@since_0_3
@pytest.mark.parametrize("name", RESULTS_SINCE_0_3)
def test_a_saved_result_loads_as_it_is_mined_today(name):
    assert run([*RESULTS_SINCE_0_3[name], "-o", "now.parquet", *MEMORY]) == 0
    saved, now = ob.load(name), ob.load("now.parquet")
    assert type(saved) is type(now) and len(saved) > 0
    assert unordered(saved.to_arrow()) == unordered(now.to_arrow())


@since_0_3
@pytest.mark.parametrize("name", MODELS_SINCE_0_3)
def test_a_saved_model_labels_its_points_as_it_did(name):
    again = ["--init", name, "--max-iter", "0", "--labels", "now.csv"]
    assert run([*MODELS_SINCE_0_3[name], *again, *MEMORY]) == 0
    assert Path("now.csv").read_bytes() == Path(f"{name}.csv").read_bytes()


@pytest.mark.parametrize("state", ["interrupted", "finished"])
@pytest.mark.parametrize("name", CHECKPOINTED)
def test_a_checkpoint_shows_its_units_and_finishes(name, state):
    folder = Path(f"{name}-{state}")
    before, kept = read_status(folder), {p: p.read_bytes() for p in folder.glob("stages/*/*.unit")}
    done = [u for stage in before.stages for u in stage.units.values() if u.state == "done"]
    assert before.state == {"finished": "done"}.get(state, state) and len(done) == len(kept) > 5
    assert run([*CHECKPOINTED[name], *MEMORY, "--checkpoint", str(folder), "-o", "now.csv"]) == 0
    assert rows("now.csv") == rows(f"{name}.csv")
    assert {stage.state for stage in read_status(folder).stages} == {"done"}
    assert all(path.read_bytes() == data for path, data in kept.items())


def test_finished_searches_of_eclat_are_not_redone():
    searched = next(s for s in read_status(Path("eclat-finished")).stages if s.name == "searching")
    folder = ["--checkpoint", "eclat-finished", "--log", "log.jsonl", "-o", "now.csv"]
    assert run([*CHECKPOINTED["eclat"], *MEMORY, *folder]) == 0
    events = map(json.loads, Path("log.jsonl").read_text(encoding="utf-8").splitlines())
    searches = (event for event in events if event.get("stage") == "searching")
    reused = {event["unit"] for event in searches if event.get("state") == "reused"}
    assert reused == searched.units.keys()


@pytest.mark.parametrize("state", ["interrupted", "finished"])
def test_a_boinc_job_finishes_and_leaves_no_batch_running(state, monkeypatch, request):
    monkeypatch.setenv("OREBODY_BOINC_KEY", KEY)
    project, ledger = Double(), Ledger(folder := Path(f"boinc-{state}"))
    request.addfinalizer(project.close)
    assert len(ledger.stages()[0].units) == 3
    assert read_status(folder).options["engine"] == "Boinc"
    for record in ledger.stages():  # the project has moved to another port since
        record.url = project.url
        ledger.save(record)
        project.batches |= {batch.id: Batch(batch.id, batch.name, 1) for batch in record.open}
    paths = ["--master", project.url, "--checkpoint", str(folder), "-o", "now.csv"]
    assert run([*ON_BOINC, *MEMORY, *paths]) == 0
    assert rows("now.csv") == rows("boinc.csv")
    assert state == "interrupted" or not project.batches  # Volunteers redo nothing.
    assert all(batch.state == 4 for batch in project.batches.values())
    assert not any(record.open for record in ledger.stages())
