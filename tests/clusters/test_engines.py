"""One seed gives the same bits on any engine, partitioning and memory limit."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob
from orebody.clusters import assignment
from orebody.clusters.points import EnginePoints
from tests.clusters import oracle

POINTS = oracle.blobs(12_000, 3, 6, spread=4)
TABLE = pa.table({"x": POINTS[:, 0], "y": POINTS[:, 1], "z": POINTS[:, 2]})


def test_every_engine_gives_the_same_bits(make_engine, tmp_path):
    pq.write_table(TABLE.append_column("w", [np.arange(12_000) % 5 / 3]), tmp_path / "p.parquet")
    options = {"weights": "w", "standardize": True, "max_iter": 3}
    expected = ob.kmeans(tmp_path / "p.parquet", 6, engine=ob.Local(threads=1), **options)
    found = ob.kmeans(tmp_path / "p.parquet", 6, engine=make_engine(partitions=3), **options)
    assert found._metadata() == expected._metadata()
    assert found.labels.tolist() == expected.labels.tolist()


@pytest.mark.spark
def test_a_spark_frame_stays_on_its_cluster(spark):
    frame, start = spark.createDataFrame(TABLE), [*POINTS[:4], (99, 99, 99)]
    found = ob.kmeans(frame, init=start, max_iter=4, engine=ob.Spark(spark, partitions=2))
    assert isinstance(found.label(frame).engine, ob.Spark)
    assert found._clustered.labels == []  # they stay on the executors until they are asked for
    assert found._metadata() == ob.kmeans(TABLE, init=start, max_iter=4)._metadata()
    labelled = found.label(frame).to_arrow()
    assert labelled["cluster"].to_pylist() == oracle.nearest(POINTS, found.centers).tolist()


@pytest.mark.parametrize("partitions", [2, 7, 50])
@pytest.mark.parametrize("init", ["search", "k-means++", "random", [(99, 99, 99)] * 6])
def test_partitions_change_nothing(partitions, init):
    expected = ob.kmeans(POINTS, 6, init=init, max_iter=9, engine=ob.Local(threads=1))
    found = ob.kmeans(POINTS, 6, init=init, max_iter=9, engine=ob.Local(partitions=partitions))
    assert found._metadata() == expected._metadata()


def test_the_driver_gets_only_totals(monkeypatch):
    """And they come out the same in whatever order executors add them up."""

    def reduce(engine, task, parts, combine):
        tables = [part.table for part in collect(engine, engine.map(task, parts))][::-1]
        total = combine([combine(tables[::2]), combine(tables[1::2])])
        sizes.append(total.nbytes)
        return total

    expected, collect, traffic = ob.kmeans(POINTS, 6, max_iter=1), ob.Local.collect, []
    monkeypatch.setattr(EnginePoints, "fits_driver", False)
    monkeypatch.setattr(ob.Local, "collect", None)
    monkeypatch.setattr(ob.Local, "reduce", reduce)
    for partitions in (4, 104):
        sizes, engine = [], ob.Local(partitions=partitions)
        assert ob.kmeans(POINTS, 6, max_iter=1, engine=engine)._metadata() == expected._metadata()
        traffic.append(sum(sizes))
    assert traffic[1] - traffic[0] < 100 * 30


def test_more_partitions_than_rows():
    assert ob.kmeans([0, 1, 10, 11], 2, engine=ob.Local(partitions=9)).cost == 1


def test_points_and_bounds_beyond_the_memory_limit():
    def rows(indices, random):
        return {"x": random.random(len(indices)), "y": random.random(len(indices))}

    points = ob.generate(2_000_000, rows)
    small, ample = (ob.kmeans(points, 5, engine=ob.Local(memory)) for memory in ("320MB", "4GB"))
    assert small._metadata() == ample._metadata()


def test_a_stopped_job_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    def run():
        engine = ob.Local(checkpoint=tmp_path, partitions=2, threads=1)
        return ob.kmeans(POINTS, init=POINTS[:6], max_iter=6, tol=0, engine=engine)

    def counted(*args):
        if len(calls) == limit:
            raise KeyboardInterrupt
        calls.append(None)
        return assign(*args)

    expected = ob.kmeans(POINTS, init=POINTS[:6], max_iter=6, tol=0)
    assign, calls, limit = assignment.assign, [], 8
    monkeypatch.setattr(assignment, "assign", counted)
    with pytest.raises(KeyboardInterrupt):
        run()
    limit = None
    assert run()._metadata() == expected._metadata()
    assert len(calls) == 2 * 7


def test_calls_from_several_threads():
    def cost(k):
        return ob.kmeans(POINTS, k).cost

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(cost, range(2, 10))) == list(map(cost, range(2, 10)))


UNTOUCHED = """
import csv, gc, os, random, signal
import duckdb, numba, numpy as np, pandas as pd, pyarrow as pa, scipy.linalg, threadpoolctl
import orebody as ob

def state():
    return {
        "environment": dict(os.environ),
        "signals": [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)],
        "arrow": [pa.default_memory_pool().backend_name, pa.cpu_count(), pa.io_thread_count()],
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "numpy": [np.geterr(), np.random.get_state()[1].tolist()],
        "python": [csv.field_size_limit(), gc.get_freeze_count(), gc.isenabled(), os.getcwd()],
        "random": random.getstate(),
        "threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
    }

frame = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=list("abc"))
frame.to_csv("points.csv", index=False)
before = state()
clusters = ob.kmeans("points.csv", "2..3", standardize=True, engine=ob.Local("1GB"))
clusters.label("points.csv").write("labels.parquet")
ob.kmeans(frame, 3).predict(frame)
after = state()
assert not (changed := [name for name in before if before[name] != after[name]]), changed
"""


def test_the_callers_process_is_left_as_it_was(tmp_path):
    subprocess.run([sys.executable, "-c", UNTOUCHED], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("power", "standardize"), [(9, True), (90, True), (90, False)])
def test_sums_of_many_partitions_have_the_same_bits(power, standardize):
    """So many that their folds are condensed on the way."""
    points = POINTS[:2000] * 10.0 ** np.random.default_rng(0).integers(-power, power, (2000, 1))
    options = {"init": points[:3], "standardize": standardize, "max_iter": 1}
    many = ob.kmeans(points, engine=ob.Local(partitions=150), **options)
    assert many._metadata() == ob.kmeans(points, **options)._metadata()
