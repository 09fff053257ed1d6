"""What is particular to Spark: its frames, its failures, and the caller's session."""

import gc
import os
import signal
import threading
import time
from datetime import UTC, date, datetime, timedelta
from queue import SimpleQueue

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from orebody.engines.default import engine_for, source_of
from orebody.engines.protocol import Query, SqlInput
from orebody.engines.sources import TableSource
from orebody.engines.spark import bridge, executor
from orebody.engines.spark.engine import Spark
from orebody.engines.spark.results import to_frame
from orebody.patterns.jobs import MINING
from tests import needs
from tests.engines import probes, programs
from tests.engines.probes import numbers, table, values

pytestmark = pytest.mark.spark


def rows(engine, parts):
    return [row for part in engine.collect(parts) for row in part.table.to_pylist()]


def loaded(data, **settings):
    source, _ = source_of(data)
    engine = Spark(source.session, **settings)
    return list(engine.collect(engine.load(source)))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_a_frame_is_read_in_order_on_its_own_cluster(spark):
    frame = spark.range(0, 50, numPartitions=2).withColumnRenamed("id", "x")
    assert engine_for(frame, None).session is spark
    parts = loaded(frame, partitions=7)
    assert values(parts) == list(range(50)) and len(parts) >= 7
    with pytest.raises(ob.UsageError, match="stays on its cluster"):
        ob.Local().load(source_of(frame)[0])


def test_a_frame_may_have_any_names_and_columns_that_are_never_null(spark):
    frame = spark.sql("select 1 as `a.b`, 'x' as `c``d`, timestamp'2024-01-01 09:00:00+09:00' as t")
    midnight = datetime(2024, 1, 1, tzinfo=UTC)
    assert ob.Table(frame).to_arrow().to_pylist() == [{"a.b": 1, "c`d": "x", "t": midnight}]


def test_mllib_vectors_are_lists(spark):
    from pyspark.ml.linalg import Vectors

    vectors = [(Vectors.dense(1, 2),), (Vectors.sparse(2, {0: 3}),)]
    points = ob.Table(spark.createDataFrame(vectors, ["features"])).to_arrow()
    assert points["features"].to_pylist() == [[1, 2], [3, 0]]


def test_frames_that_cannot_be_read_are_explained(spark):
    with pytest.raises(ob.InputError, match="column span, which holds interval"):
        ob.Table(spark.sql("select make_interval(1, 2) as span"))
    with pytest.raises(ob.InputError, match="more than one column named a"):
        ob.Table(spark.sql("select 1 as a, 2 as a"))
    with pytest.raises(ob.UsageError, match="foreachBatch"):
        ob.Table(spark.readStream.format("rate").load())


def test_a_resumed_job_mixes_no_units_of_rows_that_came_in_another_order(spark, tmp_path):
    def sums(groups):
        source, _ = source_of(spark.sparkContext.parallelize(groups, 2))
        engine = Spark(spark, checkpoint=tmp_path)
        source.fingerprint = lambda: "the same, since that is taken in a pass of its own"
        with engine.job(MINING, {}, source):
            cached = engine.cache(engine.map(probes.flatten(), engine.load(source)))
            return sorted(values(engine.collect(engine.map(probes.add(), cached))))

    assert sums([[1], [2]]) == [1, 2]
    next(tmp_path.glob("stages/*/1.*.unit")).unlink()
    assert sums([[2], [1]]) == [1, 2]


def test_a_large_result_comes_in_waves_that_fit_and_keep_the_users_broadcasts(spark, monkeypatch):
    engine, rows, waves = Spark(spark, memory="320MB"), spark.sparkContext.broadcast(750_000), []

    def run_job(*arguments, run=spark.sparkContext.runJob):
        waves.append(sum(map(executor.size_of, filter(None, units := run(*arguments)))))
        return units

    def swell(part, context):
        return [table(x=np.full(rows.value, probes.first(part)))]

    monkeypatch.setattr(spark.sparkContext, "runJob", run_job)
    parts = engine.collect(
        engine.map(probes.call({}, {"function": swell}), engine.load(numbers(4)))
    )
    assert [(probes.first(part), len(part.table)) for part in parts] == [
        (number, 750_000) for number in range(4)
    ]
    assert len(waves) > 1 and max(waves) <= engine.memory


def test_an_rdd_of_baskets_becomes_a_list_column(spark):
    rdd = spark.sparkContext.parallelize([[], ("a", "b"), {"c"}], 3)
    assert [part.table["items"].to_pylist() for part in loaded(rdd)] == [
        [[]],
        [["a", "b"]],
        [["c"]],
    ]


@pytest.mark.parametrize(
    ("baskets", "message"), [(["milk"], "must be a list of items"), ([[1], [1.5]], "all text or")]
)
def test_an_rdd_of_anything_else_is_refused(spark, baskets, message):
    with pytest.raises(ob.InputError, match=message):
        loaded(spark.sparkContext.parallelize(baskets, len(baskets)))


def test_a_large_table_from_the_driver_keeps_its_order(spark):
    engine = Spark(spark, partitions=9)
    parts = engine.collect(engine.load(TableSource(table(x=np.arange(10**6)))))
    assert np.array_equal(pa.concat_tables(p.table for p in parts)["x"], np.arange(10**6))


def test_rows_become_a_frame_from_the_executors_or_the_driver(spark):
    given = pa.table(
        {
            "items": pa.array([["a", "b"], []], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
            "count": pa.array([2**32 - 1, None], pa.uint32()),
            "when": [datetime(2024, 3, 31, 2, 30), None],
            "day": pa.array([date(2024, 1, 2), None], pa.date64()),
            "span": pa.array([timedelta(seconds=5), None], pa.duration("s")),
            "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint8(), 2)),
        }
    )
    engine = Spark(spark)
    for home in [(engine, engine.load(TableSource(given))), None]:
        frame = to_frame(given.schema, home, given.to_batches, spark)
        assert [row.asDict() for row in frame.collect()] == given.to_pylist()


def query(engine, text, **parameters):
    given = pa.table({"c0": [3, 1, 3, 2], "c1": [date(2024, 1, day) for day in (1, 2, 3, 4)]})
    inputs = {"t0": SqlInput(engine.load(TableSource(given)), given.schema, "place")}
    return rows(engine, engine.sql(Query(text, parameters, inputs, iter)))


def test_sql_keeps_its_order_and_leaves_the_session_as_it_was(spark):
    context, engine = spark.sparkContext, Spark(spark, partitions=3)
    before = dict(spark.conf.getAll), context.getJobTags()
    text = "select day(c1) as d from {t0} where c0 > :p0 order by c0 desc, place desc"
    assert query(engine, text, p0=1) == [{"d": 3}, {"d": 1}, {"d": 4}]
    with pytest.raises(ob.InputError, match="overflow"):
        query(engine, "select c0 * 9223372036854775807 as big from {t0}")
    with pytest.raises(ob.InputError, match="computed: no date"):
        query(engine, "select raise_error('no date') as c from {t0}")
    assert (dict(spark.conf.getAll), context.getJobTags()) == before
    assert not spark.catalog.listTables()
    assert context.parallelize([(1,)], 1).toDF("a int").sparkSession is spark


def test_a_cache_is_released_with_its_last_user(spark):
    engine = Spark(spark)
    cached = engine.cache(engine.load(numbers(2)))
    number, mapped = cached.elements().id(), engine.map(probes.add(), cached)

    def persisted():
        return spark.sparkContext._jsc.getPersistentRDDs().containsKey(number)

    del cached
    gc.collect()
    assert values(engine.collect(mapped)) == [0, 1] and persisted()
    del mapped
    assert eventually(lambda: not persisted())


def test_a_different_or_missing_orebody_is_explained(spark, monkeypatch):
    engine = Spark(spark)
    with monkeypatch.context() as patch, pytest.raises(ob.EngineError, match=r"but this is 9\.9"):
        patch.setattr(bridge, "release", lambda: "9.9")
        list(engine.collect(engine.load(numbers(1))))

    def without_orebody(elements, run=bridge.shipped(spark.sparkContext, iter)):  # noqa: B008
        import sys
        from unittest import mock

        loaded = [name for name in sys.modules if name.startswith("orebody.")]
        with mock.patch.dict(sys.modules, dict.fromkeys(["orebody", *loaded])):
            return list(run(elements))

    rdd = spark.sparkContext.parallelize([1], 1).mapPartitions(without_orebody)
    with pytest.raises(ob.EngineError, match=r"cannot import Orebody.*\n.*every executor"):
        bridge.act(spark.sparkContext, None, rdd.collect)


def test_a_function_that_cannot_travel_is_explained(spark):
    engine = Spark(spark)
    with pytest.raises(ob.UserFunctionError, match="Cannot send"):
        engine.cache(
            engine.map(probes.call({}, {"lock": threading.Lock()}), engine.load(numbers(1)))
        )


def test_ctrl_c_cancels_the_job(spark, tmp_path):
    engine, runs = Spark(spark), tmp_path / "runs"
    slow = engine.map(probes.add({"seconds": 600, "runs": str(runs)}), engine.load(numbers(1)))
    interrupt = lambda: eventually(runs.exists) and os.kill(os.getpid(), signal.SIGINT)  # noqa: E731
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # not PySpark's own
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            list(engine.collect(slow))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert eventually(lambda: not spark.sparkContext.statusTracker().getActiveJobsIds())


def test_ctrl_c_cancels_a_job_that_had_yet_to_start(spark):
    context, ending = spark.sparkContext, SimpleQueue()

    def late():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.5)
        try:
            context.parallelize([600], 1).foreach(time.sleep)
        except Exception as error:
            ending.put(str(error))

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            bridge.act(context, None, late)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "cancelled" in ending.get(timeout=30)


def test_spark_connect_is_refused_and_hinders_no_local_job(monkeypatch):
    import pyspark

    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.delattr(pyspark, "RDD")  # as in the package that its clients install
    assert len(ob.frequent_itemsets([["a"]], min_count=1)) == 1
    with pytest.raises(ob.EngineError, match="Spark Connect does not offer"):
        ob.frequent_itemsets([["a"]], engine=Spark())


def test_missing_java_is_explained(tmp_path):
    program = """
        try:
            ob.Spark().session
        except ob.EngineError as error:
            print(error)
    """
    assert "Install Java 17" in programs.run(program, tmp_path, JAVA_HOME=str(tmp_path))


def test_a_session_of_its_own_is_quiet_on_loopback_and_leaves_nothing(tmp_path_factory):
    needs.program("java")
    program = """
        import ipaddress, psutil
        with ob.Spark(threads=1) as engine:
            print(values(engine.collect(engine.map(add({"by": 1}), engine.load(numbers(2))))))
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            ports = [c for p in family for c in p.net_connections() if c.status == "LISTEN"]
            hosts = {c.laddr.ip.removeprefix("::ffff:") for c in ports}
            print(bool(hosts) and all(ipaddress.ip_address(host).is_loopback for host in hosts))
    """
    temporary = tmp_path_factory.mktemp("t")
    with programs.start(program, temporary) as process:
        assert process.communicate(timeout=120) == ("[1, 2]\nTrue\n", "")
    assert eventually(lambda: not list(temporary.iterdir()))
