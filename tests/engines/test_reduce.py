"""Adding a task's outputs up, on every engine."""

import pytest

import orebody as ob
from orebody.engines.spark import collection
from orebody.patterns.jobs import MINING
from tests.engines import probes
from tests.engines.probes import numbers, summed


def total(engine, source, task):
    with engine.job(MINING, {}, source):
        found = engine.reduce(task, engine.load(source), summed)
    return found and found["x"].to_pylist()


def test_every_output_is_added_once(make_engine):
    engine = make_engine()
    assert total(engine, numbers(20), probes.repeat({"times": 3})) == [3 * 190]
    assert total(engine, numbers(3), probes.repeat({"times": 0})) is None
    assert total(engine, numbers(0), probes.add()) is None


def test_boinc_adds_up_the_tasks_that_stay_with_the_submitter():
    engine = ob.Boinc(None)
    found = engine.reduce(probes.add({"by": 1}), engine.load(numbers(4)), summed)
    assert found["x"].to_pylist() == [10]


@pytest.mark.spark
def test_executors_add_up_within_each_task_and_then_in_a_tree(spark, fetches, monkeypatch):
    engine = ob.Spark(spark)
    assert total(engine, numbers(8), probes.add()) == [28]
    monkeypatch.setattr(collection, "_FAN_IN", 4)
    assert total(engine, numbers(100), probes.add()) == [4950]
    two_totals, one_total = fetches
    assert one_total < two_totals


def test_a_checkpoint_resumes_a_total_midway(make_engine, tmp_path, monkeypatch):
    runs, trap = tmp_path / "runs", tmp_path / "trap"
    task = probes.add({"runs": str(runs), "trap": str(trap)})
    monkeypatch.setattr(ob.Spark, "_task_count", lambda self, units: units)

    def job():
        runs.unlink(missing_ok=True)
        return total(make_engine(checkpoint=tmp_path / "job", threads=1), numbers(10), task)

    trap.write_text("9")
    with pytest.raises(ob.InputError, match="trapped"):
        job()
    trap.unlink()
    assert job() == [45]
    assert "9" in probes.marks(runs) and set(probes.marks(runs)) <= {"8", "9"}
    monkeypatch.setattr(ob.Spark, "_task_count", lambda self, units: 3)
    assert job() == [45]
    assert not probes.marks(runs)
