"""What is particular to Spark: its frames, its failures, and the caller's session."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from datetime import UTC, date, datetime, timedelta
from queue import SimpleQueue

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from orebody.engines.default import engine_for, source_of
from orebody.engines.protocol import Query, SqlInput
from orebody.engines.sources import TableSource
from orebody.engines.spark import bridge
from orebody.engines.spark.collection import shuffle_keys
from orebody.engines.spark.engine import Spark
from orebody.engines.spark.links import link_to
from orebody.engines.spark.results import to_frame
from orebody.patterns.jobs import MINING
from tests import needs
from tests.engines import clusters, probes, programs
from tests.engines.probes import numbers, table, values

pytestmark = pytest.mark.spark


@pytest.fixture(params=["spark", "connect"])
def either(request):
    return request.getfixturevalue(request.param)


def rows(engine, parts):
    return [row for part in engine.collect(parts) for row in part.table.to_pylist()]


def loaded(data, **settings):
    source, _ = source_of(data)
    engine = Spark(source.session, **settings)
    return list(engine.collect(engine.load(source)))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.05)
    return condition()


def views(session):
    """Spark's `listTables` fails if a view is dropped while it describes them."""
    return session.sql("show views").collect()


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


def test_a_missing_struct_may_have_fields_that_are_never_null(spark):
    pair = "if(id = 0, null, named_struct('a', 1))"
    frame = spark.range(2, numPartitions=1).selectExpr(f"{pair} as one", f"array({pair}) as some")
    expected = [{"one": None, "some": [None]}, {"one": {"a": 1}, "some": [{"a": 1}]}]
    assert list(ob.Table(frame)) == expected


def test_the_values_of_a_map_take_the_types_that_spark_has(spark):
    noon = datetime(2024, 1, 1, 12)
    maps = pa.array([[(200, noon)]], pa.map_(pa.uint8(), pa.timestamp("ms")))
    table = ob.Table({"x": [1], "maps": maps}, engine=Spark(spark)).sort_by("x")
    assert table.to_spark().collect()[0]["maps"] == {200: noon}


@pytest.mark.parametrize("kind", [pa.month_day_nano_interval(), pa.decimal256(50), pa.uuid()])
def test_a_type_that_spark_lacks_is_refused(spark, kind):
    with pytest.raises(ob.InputError, match=r"column odd.*\nLeave"):
        ob.Table({"odd": pa.nulls(1, kind)}).to_spark(spark)


def test_mllib_vectors_are_lists(spark):
    from pyspark.ml.linalg import Vectors

    vectors = [(Vectors.dense(1, 2),), (Vectors.sparse(2, {0: 3}),)]
    points = ob.Table(spark.createDataFrame(vectors, ["features"])).to_arrow()
    assert points["features"].to_pylist() == [[1, 2], [3, 0]]


def test_frames_that_cannot_be_read_are_explained(spark):
    with pytest.raises(ob.InputError, match="column span, which holds interval"):
        ob.Table(spark.sql("select make_interval(1, 2) as span"))
    with pytest.raises(ob.InputError, match="column none, which holds array<void>"):
        ob.Table(spark.sql("select array() as none"))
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


def test_a_large_result_comes_in_stretches_and_only_as_far_as_it_is_read(spark, fetches, tmp_path):
    engine, rows = Spark(spark, memory="320MB"), spark.sparkContext.broadcast(750_000)

    def swell(part, context):
        probes.mark(tmp_path / "runs", probes.first(part))
        return [table(x=np.full(rows.value, probes.first(part)))]

    swelling = probes.call({}, {"function": swell})
    parts = engine.collect(engine.map(swelling, engine.load(numbers(8))))
    assert probes.first(next(parts)) == 0 and len(probes.marks(tmp_path / "runs")) < 8
    assert [(probes.first(part), len(part.table)) for part in parts] == [
        (number, 750_000) for number in range(1, 8)
    ]
    assert len(fetches) > 3 and max(fetches) <= 1.01 * engine.memory


def test_a_preview_reads_only_the_start_of_a_frame(spark):
    basket = "array(if(id % 90000 < 50000, id, raise_error('too far'))) as items"
    baskets = ob.as_baskets(spark.range(0, 180_000, 1, 2).selectExpr(basket))
    assert baskets.schema.types == [pa.list_(pa.int64())] and baskets.to_text(2).count("\n") == 4


def test_a_shuffle_gives_each_task_a_partition_of_its_own(spark):
    for count in (1, 7, 1600):
        keys = spark.sql(f"select explode(array({str(shuffle_keys(count))[1:-1]})) as key")
        places = keys.selectExpr(f"pmod(hash(int(key)), {count})").collect()
        assert [place for (place,) in places] == list(range(count))


def test_small_input_takes_one_python_job_to_read_and_none_to_prepare(spark, monkeypatch):
    stages = []

    def counting(link, frame, function, schema, run=bridge.map_in_arrow):
        stages.append(function)
        return run(link, frame, function, schema)

    frame = spark.sql("select array(id % 3, 5) as items from range(0, 9, 1, 2)")
    monkeypatch.setattr(bridge, "map_in_arrow", counting)
    assert len(ob.frequent_itemsets(frame, min_count=3).to_arrow()) == 7
    assert len(stages) == 2  # to read, and to search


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
    parts = engine.collect(engine.load(TableSource(table(x=np.arange(1_200_000)))))
    assert np.array_equal(pa.concat_tables(p.table for p in parts)["x"], np.arange(1_200_000))


def test_rows_become_a_frame_from_the_executors_or_the_driver(spark):
    given = pa.table(
        {
            "items": pa.array([["a", "b"], []], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
            "count": pa.array([2**32 - 1, None], pa.uint32()),
            "when": [datetime(2024, 3, 31, 2, 30), None],
            "day": pa.array([date(2024, 1, 2), None], pa.date64()),
            "span": pa.array([timedelta(seconds=5), None], pa.duration("s")),
            "hash": pa.array([b"ab", None], pa.binary(2)),
            "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint8(), 2)),
        }
    )
    engine = Spark(spark, partitions=1)
    for home in [(engine, engine.load(TableSource(given))), None]:
        frame = to_frame(given.schema, home, given.to_batches, spark)
        assert [row.asDict() for row in frame.collect()] == given.to_pylist()


def query(engine, text, **parameters):
    given = pa.table({"c0": [3, 1, 3, 2], "c1": [date(2024, 1, day) for day in (1, 2, 3, 4)]})
    inputs = {"t0": SqlInput(engine.load(TableSource(given)), given.schema, "place")}
    return rows(engine, engine.sql(Query(text, parameters, inputs, iter)))


def test_sql_keeps_its_order_and_leaves_the_session_as_it_was(spark):
    context, engine = spark.sparkContext, Spark(spark, partitions=3)
    before = spark.sql("set").collect(), context.getJobTags()
    text = "select day(c1) as d from {t0} where c0 > :p0 order by c0 desc, place desc"
    assert query(engine, text, p0=1) == [{"d": 3}, {"d": 1}, {"d": 4}]
    with pytest.raises(ob.InputError, match="overflow"):
        query(engine, "select c0 * 9223372036854775807 as big from {t0}")
    with pytest.raises(ob.InputError, match="computed: no date"):
        query(engine, "select raise_error('no date') as c from {t0}")
    assert (spark.sql("set").collect(), context.getJobTags()) == before
    assert not views(spark)
    assert context.parallelize([(1,)], 1).toDF("a int").sparkSession is spark


def test_a_cache_is_released_with_its_last_user(spark):
    def persisted():
        return set(spark.sparkContext._jsc.getPersistentRDDs())

    engine, before = Spark(spark), persisted()
    cached = engine.cache(engine.map(probes.add(), engine.load(numbers(2))))
    own, mapped = persisted() - before, engine.map(probes.add(), cached)
    del cached
    gc.collect()
    assert values(engine.collect(mapped)) == [0, 1] and own and own <= persisted()
    del mapped
    assert eventually(lambda: not own & persisted())


def test_a_derived_frame_keeps_the_answer_that_was_mined(either, spark):
    def baskets(item):
        either.sql(f"select array('{item}') as items").createOrReplaceTempView("baskets")
        return either.table("baskets")

    def persisted():
        return set(spark.sparkContext._jsc.getPersistentRDDs())

    before = persisted()
    found = ob.frequent_itemsets(baskets("tea"), min_count=1, engine=Spark(either, partitions=1))
    derived = found.to_spark().select("items")
    del found
    gc.collect()
    assert derived.collect() == [(["tea"],)] and persisted() - before
    baskets("jam")
    assert derived.collect() == [(["tea"],)]
    del derived
    either.catalog.dropTempView("baskets")
    assert eventually(lambda: persisted() <= before)
    assert eventually(lambda: not views(either))


def test_a_result_outlasts_a_write_to_its_input(spark, tmp_path):
    def append():
        rows = spark.sql("select array('tea') as items")
        rows.write.mode("append").parquet(str(tmp_path))

    append()
    found = ob.frequent_itemsets(
        spark.read.parquet(str(tmp_path)), 1, engine=Spark(spark, partitions=1)
    )
    append()
    assert list(found) == [{"items": ["tea"], "count": 1, "support": 1}]


def test_the_small_partitions_of_a_shuffle_are_merged(either):
    engine, before = Spark(either), either.sql("set").collect()
    shuffled = either.range(0, 50, 1, 2).selectExpr("id % 40").distinct()
    assert engine.cache(engine.load(source_of(shuffled)[0])).n_tasks == 1
    assert either.sql("set").collect() == before


def test_few_rows_in_many_partitions_take_few_tasks(spark):
    engine = Spark(spark, partitions=1)
    thin = engine.cache(engine.load(source_of(spark.range(0, 50, 1, 10).toDF("x"))[0]))
    assert thin.coalesced.rows().rdd.getNumPartitions() < thin.n_tasks == 10
    assert values(engine.collect(thin)) == list(range(50))
    total = engine.reduce(probes.add(), thin, pa.concat_tables)
    assert sorted(total["x"].to_pylist()) == list(range(50))


def test_a_connect_server_that_refuses_caches_and_some_settings_will_do(connect, monkeypatch):
    from pyspark.errors import AnalysisException

    def refuse(*_):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS]")

    def guarded(method):
        hidden = ("spark.sql.parser.escapedStringLiterals", "spark.sql.timestampType")
        return lambda conf, name, *rest: (refuse if name in hidden else method)(conf, name, *rest)

    monkeypatch.setattr(type(connect.range(1)), "persist", refuse)
    for name in ("get", "set"):
        monkeypatch.setattr(type(connect.conf), name, guarded(getattr(type(connect.conf), name)))
    engine = Spark(connect, partitions=2)
    cached = engine.cache(engine.map(probes.add({"by": 1}), engine.load(numbers(2))))
    assert values(engine.collect(cached)) == [1, 2]
    assert query(engine, "select sum(c0) as s from {t0}") == [{"s": 9}]
    del cached
    assert eventually(lambda: not views(connect))


def test_a_large_closure_goes_to_a_connect_server_as_a_file(connect, monkeypatch):
    link, sent = link_to(connect), []
    monkeypatch.setattr(type(link), "largest_closure", 100_000)
    monkeypatch.setattr(type(link), "send", lambda _, f, run=link.send: sent.append(run(f)))
    engine = Spark(connect)
    adding = engine.map(probes.add({}, {"by": np.arange(20_000)}), engine.load(numbers(1)))
    assert values(engine.collect(adding)) == list(range(20_000)) and len(sent) == 1


def test_a_command_sends_its_standard_input_to_a_connect_server(connect_address, spark, tmp_path):
    cached = set(spark._jsc.getPersistentRDDs())
    options = ["--min-count", "2", "--engine", "spark", "--master", connect_address, "--quiet"]
    command = [sys.executable, "-m", "orebody", "itemsets", "-", *options, "-o", "sets.csv"]
    no_java = {**os.environ, "JAVA_HOME": str(tmp_path)}
    done = subprocess.run(
        command, input=b"1 2\n2 1\n3 4\n", cwd=tmp_path, env=no_java, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert ob.read_table(tmp_path / "sets.csv")["count"].to_pylist() == [2, 2, 2]
    assert set(spark._jsc.getPersistentRDDs()) <= cached, "its rows stayed on the server"


def test_a_different_or_missing_orebody_is_explained(spark, monkeypatch):
    engine = Spark(spark)
    with monkeypatch.context() as patch, pytest.raises(ob.EngineError, match=r"but this is 9\.9"):
        patch.setattr(bridge, "release", lambda: "9.9")
        list(engine.collect(engine.map(probes.add(), engine.load(numbers(1)))))

    def without_orebody(elements, run=bridge.shipped(link_to(spark), iter)):  # noqa: B008
        import sys
        from unittest import mock

        loaded = [name for name in sys.modules if name.startswith("orebody.")]
        with mock.patch.dict(sys.modules, dict.fromkeys(["orebody", *loaded])):
            return list(run(elements))

    rdd = spark.sparkContext.parallelize([1], 1).mapPartitions(without_orebody)
    with pytest.raises(ob.EngineError, match=r"cannot import Orebody.*\n.*every executor"):
        bridge.act(link_to(spark), None, rdd.collect)


def test_a_workers_error_is_named_whatever_its_class_is_called(spark):
    rdd = spark.sparkContext.parallelize(["tea"], 1).map(lambda x: pa.array([x]).cast("int8"))
    with pytest.raises(ob.EngineError, match=r"ArrowInvalid: .*'tea'"):
        bridge.act(link_to(spark), None, rdd.collect)
    frame = spark.range(1).mapInArrow(lambda _: [pa.array(["tea"]).cast("int8")], "id long")
    with pytest.raises(ob.EngineError, match=r"ArrowInvalid: .*'tea'"):
        bridge.act(link_to(spark), None, frame.collect)


def test_a_refusal_keeps_its_kind_whatever_it_quotes(spark, tmp_path):
    logs = ob.Table({"line": ["java.lang.OutOfMemoryError"]}, engine=Spark(spark))
    with pytest.raises(ob.InputError, match="cannot be computed"):
        list(logs.select(n="cast(line as integer)"))
    absent = tmp_path / "absent"
    with pytest.raises(ob.UserFunctionError, match="FileNotFoundError"):
        list(ob.Table(spark.range(1)).map_batches(lambda _: absent.stat(), schema=logs.schema))


def test_a_function_that_cannot_travel_is_explained(spark):
    engine = Spark(spark)
    with pytest.raises(ob.UserFunctionError, match="Cannot send"):
        engine.cache(
            engine.map(probes.call({}, {"lock": threading.Lock()}), engine.load(numbers(1)))
        )


def test_ctrl_c_cancels_the_job(either, spark, tmp_path):
    engine, runs = Spark(either), tmp_path / "runs"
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
            bridge.act(link_to(spark), None, late)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "cancelled" in ending.get(timeout=30)


def test_a_connect_client_hinders_no_local_job(monkeypatch):
    import pyspark

    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.delattr(pyspark, "RDD")  # as in the package that its clients install
    assert len(ob.frequent_itemsets([["a"]], min_count=1)) == 1


@pytest.mark.parametrize("address", ["127.0.0.1:port", "127.0.0.1:9/x", "127.0.0.1:9/;Secret"])
def test_a_wrong_connect_address_is_explained_and_not_shown(address):
    if not clusters.has_connect_server():
        pytest.skip("this PySpark has no Connect server")
    with pytest.raises(ob.UsageError, match="sc://host:15002") as refusal:
        _ = Spark(master=f"sc://{address}").session
    assert "Secret" not in "".join(traceback.format_exception(refusal.value))


def test_java_is_given_a_temporary_folder_whose_path_has_backslashes(tmp_path):
    needs.program("java")
    program = """
        with ob.Spark(threads=1) as engine:
            print(engine.session.sparkContext._jvm.System.getProperty("java.io.tmpdir"))
    """
    (temporary := tmp_path / "Users\\a b").mkdir(parents=True)
    assert programs.run(program, temporary).startswith(str(temporary))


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
        import ipaddress, psutil, sys, pandas, pyspark.sql
        from tests.engines.test_callers_process import settings
        os.environ.pop("SPARK_LOCAL_IP", None), os.environ.pop("PYSPARK_PYTHON", None)
        before = settings()
        with ob.Spark(threads=1) as engine:
            print(values(engine.collect(engine.map(add({"by": 1}), engine.load(numbers(2))))))
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            ports = [c for p in family for c in p.net_connections() if c.status == "LISTEN"]
            hosts = {c.laddr.ip.removeprefix("::ffff:") for c in ports}
            print(bool(hosts) and all(ipaddress.ip_address(host).is_loopback for host in hosts))
            sys.path.remove(pyspark.SparkFiles.getRootDirectory())  # any session adds this
            print([name for name, value in settings().items() if value != before[name]])
            baskets = [["tea", "jam"], ["tea", "jam"], ["tea"]]
            rules = ob.association_rules(baskets, min_count=2, engine=engine)
            sets = ob.frequent_itemsets(baskets, min_count=2, algorithm="son", engine=engine)
        print(len(rules.where("confidence = 1")), sorted(sets["count"].to_pylist()))
        print(engine._session)
    """
    temporary = tmp_path_factory.mktemp("t")
    with programs.start(program, temporary) as process:
        assert process.communicate(timeout=120) == ("[1, 2]\nTrue\n[]\n1 [2, 2, 3]\nNone\n", "")
    assert eventually(lambda: not list(temporary.iterdir()))
