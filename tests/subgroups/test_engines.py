"""The same rows however the work is cut, wherever it runs, and after it was stopped."""

import _thread
import json
import time

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from orebody.patterns.subgroups import counting, search
from orebody.patterns.subgroups.kernels import bitsets, cubes
from tests.subgroups import oracle


@pytest.fixture(scope="module")
def table():
    columns, random = oracle.mixed(20_000, 0), np.random.default_rng(1)
    effect = (columns["plan"] == "pro") & (columns["balance"] > 0)
    spend = random.lognormal(effect + 0.4 * columns["member"], 1)
    return pa.table(columns | {"spend": spend})


@pytest.mark.parametrize("target", ["spend", "spend > 3"])
@pytest.mark.parametrize("prune", [True, False])
def test_any_partitions_threads_memory_and_order(table, target, prune):
    expected = list(ob.subgroups(table, target, prune=prune, engine=ob.Local(threads=1)))
    assert len(expected) > 1
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    for engine in (ob.Local(partitions=3), ob.Local("320MB", threads=2, partitions=23)):
        assert list(ob.subgroups(shuffled, target, prune=prune, engine=engine)) == expected


def test_rows_that_wait_on_disk(table, tmp_path):
    expected, log = list(ob.subgroups(table, "spend")), tmp_path / "log"
    engine = ob.Local(partitions=16, log=log)
    engine._storage.capacity = 0
    assert list(ob.subgroups(table, "spend", engine=engine)) == expected
    assert "spill" in log.read_text()


@pytest.mark.spark
def test_spark(table, spark):
    options = {"max_size": 2, "top": 2}
    expected = ob.subgroups(table, "spend * 2", **options)
    frame = spark.createDataFrame(table)
    found = ob.subgroups(frame, "spend * 2", **options, engine=ob.Spark(spark, partitions=9))
    assert list(found) == list(expected)
    assert list(found.evaluate(frame)) == list(expected.evaluate(table))


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("module", "kernel", "target"),
    [(cubes, "fill", "spend"), (bitsets, "add_terms", "spend"), (bitsets, "count_hits", "member")],
)
def test_a_job_interrupted_within_a_kernel_resumes(
    table, tmp_path, monkeypatch, module, kernel, target
):
    expected = list(ob.subgroups(table, target, prune=False))
    real, calls = getattr(module, kernel), iter(range(10**6))

    def interrupted(*arguments):
        """On its fifth call, the kernel runs with Ctrl-C already pressed."""
        if next(calls) == 4:
            _thread.interrupt_main()
            deadline = time.monotonic() + 30
            while not arguments[-1][0] and time.monotonic() < deadline:
                time.sleep(0.005)
        real(*arguments)

    def find():
        engine = ob.Local(partitions=3, checkpoint=tmp_path / "job", log=tmp_path / "log")
        return list(ob.subgroups(table, target, prune=False, engine=engine))

    monkeypatch.setattr(module, kernel, interrupted)
    monkeypatch.setattr(counting, "_WORD_COST", 1e9 if module is cubes else 0)
    with pytest.raises(KeyboardInterrupt):
        find()
    assert find() == expected
    events = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert any(e.get("state") == "reused" and e["stage"] == "counting subgroups" for e in events)


def test_a_search_too_deep_for_memory_is_refused(table, monkeypatch):
    monkeypatch.setattr(search.SubgroupLevel, "working_bytes", 1 << 24)
    with pytest.raises(ob.TooLargeError, match="--max-size"):
        ob.subgroups(table, "spend", max_size=6, engine=ob.Local("400MB"))
