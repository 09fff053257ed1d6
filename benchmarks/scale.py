"""Mining beyond memory, across partitions, and on Spark beside MLlib's FPGrowth.

Cases: `drift`, `plans`, and on Spark `partitions`, `driver-CASE` and `mllib-DATA`.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import orebody as ob
from benchmarks import generate
from benchmarks.harness import (
    OREBODY,
    ProcessRun,
    best_of,
    check,
    chosen,
    compare,
    data_folder,
    duration,
    megabytes,
    record,
    run_process,
    scratch_folder,
    section,
)

DRIFT_SUPPORT = "0.05%"
PLANS = ("auto", "eclat", "son", "apriori")
# At the lower counts, `son` would pass its budget of candidates and give way to `eclat`.
PARTITIONED = [
    ("BMS-WebView-1", 60, ("auto", "apriori")),
    ("retail", 9, ("auto",)),
    ("retail", 300, PLANS),
    ("T10I4D100K", 300, PLANS),
]
THROUGH_THE_DRIVER = {
    "son": "Itemsets by `son`, to `to_spark()`",
    "rules": "Rules by `eclat`, to `to_spark()`",
    "kmeans": "One k-means iteration, k=100",
}
MLLIB_SECONDS = 120
BESIDE_MLLIB = [("retail", 9, 10), ("T10I4D100K", 10, 10), ("sparse-10", 10_000, 5)]


def totals(sets: pa.Table) -> tuple[int, int]:
    return sets.num_rows, pc.sum(sets["count"]).as_py()


def drifting(millions: int) -> Path:
    blocks = generate.sparse_blocks(millions * 10**6, drift=True)
    return generate.write_lines(scratch_folder() / f"drift-{millions}.txt", blocks)


def mine_file(path: Path, memory: str) -> tuple[ProcessRun, tuple[int, int]]:
    output = scratch_folder() / "scale.parquet"
    options = ["--min-support", DRIFT_SUPPORT, "--memory", memory, "-o", output]
    return run_process([*OREBODY, "itemsets", path, *options]), totals(pq.read_table(output))


def beyond_memory() -> None:
    section("Drifting baskets under `--memory 512MB`, whole process")
    for memory in ("512MB", "16GB"):  # so that no timed run compiles
        mine_file(drifting(5), memory)
    seconds = []
    for millions in (5, 50):
        path = drifting(millions)
        (tight, answer), (ample, expected) = mine_file(path, "512MB"), mine_file(path, "16GB")
        check(path.name, answer, expected)
        seconds.append(tight.seconds)
        case = f"{millions} million, {megabytes(path.stat().st_size)}"
        notes = f"{answer[0]:,} sets; peak {megabytes(ample.peak_bytes)} under 16GB"
        compare(case, tight.seconds, "`--memory 16GB`", ample.seconds, 1 / 3, notes)
        compare("Its peak memory", tight.peak_bytes, "The limit", 512e6, 1, unit=megabytes)
    compare("Ten times the data", seconds[1], "Ten runs of 5 million", 10 * seconds[0], 10 / 12)


def in_partitions(engine: Any, name: str, count: int, plans: Sequence[str]) -> None:
    baskets = ob.read_baskets(data_folder() / "fimi" / f"{name}.dat.gz")
    expected = totals(ob.frequent_itemsets(baskets, min_count=count).to_arrow())

    def mine(plan: str) -> tuple[str, tuple[int, int]]:
        sets = ob.frequent_itemsets(baskets, min_count=count, algorithm=plan, engine=engine)
        return sets.settings["algorithm"], totals(sets.to_arrow())

    for plan in plans:
        seconds, (ran, answer) = best_of(partial(mine, plan), runs=3, budget=30)
        case = f"{name}, {count}, {type(engine).__name__}, `{plan}`"
        check(case, (ran, answer), (ran if plan == "auto" else plan, expected))
        record(case, duration(seconds), f"Ran `{ran}`; {answer[0]:,} sets")


@contextmanager
def spark_session() -> Iterator[Any]:
    """A session as a user would start it, with none of Orebody's own settings."""
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "12g",
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as spark:
        yield spark


def cached_frame(spark: Any, name: str) -> Any:
    path = scratch_folder() / f"{name}-lists.parquet"
    if not path.exists():
        matrix = generate.matrix(name)
        items = pa.ListArray.from_arrays(matrix.indptr, matrix.indices)
        pq.write_table(pa.table({"items": items}), path, row_group_size=250_000)
    frame = spark.read.parquet(str(path)).repartition(spark.sparkContext.defaultParallelism).cache()
    frame.count()
    return frame


def mllib_totals(frame: Any, count: int) -> tuple[int, int]:
    from pyspark.ml.fpm import FPGrowth

    # MLlib rounds support times baskets up, so half a basket less gives exactly `count`.
    model = FPGrowth(minSupport=(count - 0.5) / frame.count()).fit(frame)
    return tuple(model.freqItemsets.selectExpr("count(*)", "sum(freq)").first())


def beside_mllib(spark: Any, name: str, count: int, target: float) -> None:
    frame = cached_frame(spark, name)

    def mine() -> pa.Table:
        return ob.frequent_itemsets(frame, min_count=count).to_arrow()

    mine()
    ours = best_of(mine, totals, runs=3, budget=8)
    local = ob.frequent_itemsets(generate.matrix(name), min_count=count).to_arrow()
    check(name, ours.answer, totals(local))
    limit = threading.Timer(MLLIB_SECONDS, spark.sparkContext.cancelAllJobs)
    start, stopped = time.perf_counter(), False
    limit.start()
    try:
        check(name, ours.answer, mllib_totals(frame, count))
    except Exception:
        if time.perf_counter() - start < MLLIB_SECONDS:
            raise
        stopped = True
    finally:
        limit.cancel()
    seconds = min(time.perf_counter() - start, MLLIB_SECONDS)
    case, sets = f"{name}, {count:,}", f"{ours.answer[0]:,} sets"
    compare(case, ours.seconds, "MLlib FPGrowth", seconds, target, sets, stopped=stopped)
    frame.unpersist()


def fetches(spark: Any, call: Callable[[], Any]) -> list[int]:
    """The bytes of each table that Spark's jobs hand to Python in the driver."""
    frame, sizes = type(spark.range(1)), []

    def to_arrow(self: Any, run: Any = frame.toArrow) -> pa.Table:
        sizes.append((table := run(self)).nbytes)
        return table

    with mock.patch.object(frame, "toArrow", to_arrow):
        call()
    return sizes


def driver_bytes(spark: Any, case: str, partitions: int) -> tuple[int, str]:
    engine = ob.Spark(spark, partitions=partitions)
    if case == "kmeans":
        points = np.random.default_rng(0).random((200_000, 4))
        fit = partial(ob.kmeans, points, init=points[:100], max_iter=1, engine=engine)
        *start, iteration, costs = fetches(spark, fit)
        return iteration, f"and {kilobytes(sum(start) + costs)} once"
    mine = partial(ob.frequent_itemsets, min_support="1%", algorithm="son")
    if case == "rules":
        mine = partial(ob.association_rules, min_support="0.5%", algorithm="eclat")
    path = generate.write_lines(scratch_folder() / "driver.txt", generate.sparse_blocks(10**6))
    found, counts = partial(mine, ob.read_baskets(path), engine=engine), []
    sizes = fetches(spark, lambda: counts.append(found().to_spark().count()))
    return sum(sizes), f"{counts[0]:,} rows"


def through_the_driver(spark: Any, cases: Sequence[str]) -> None:
    section("Bytes that reach Spark's driver from 1,600 partitions")
    for case in cases:
        (few, notes), (many, more) = (driver_bytes(spark, case, count) for count in (16, 1600))
        notes = f"From 16: {notes}. From 1,600: {more}"
        compare(THROUGH_THE_DRIVER[case], many, "From 16", few, 0.9, notes, unit=kilobytes)


def kilobytes(size: float) -> str:
    return f"{size / 1000:,.1f} KB"


def main(wanted: list[str]) -> None:
    if chosen("drift", wanted):
        beyond_memory()
    if chosen("plans", wanted):
        section("Itemsets by each plan, in 16 partitions, Python")
        for case in PARTITIONED:
            in_partitions(ob.Local(partitions=16), *case)
    if measured := [case for case in THROUGH_THE_DRIVER if chosen(f"driver-{case}", wanted)]:
        with ob.Spark() as engine:
            through_the_driver(engine.session, measured)
    cases = [case for case in BESIDE_MLLIB if chosen(f"mllib-{case[0]}", wanted)]
    if not cases and not chosen("partitions", wanted):
        return
    with spark_session() as spark:
        if chosen("partitions", wanted):
            section("Itemsets by each plan, in 16 partitions on Spark, Python")
            for case in PARTITIONED:
                in_partitions(ob.Spark(spark, partitions=16), *case)
        if cases:
            mllib_totals(cached_frame(spark, "retail"), 100)  # warms MLlib's code
            section("Itemsets on Spark, Python")
            for case in cases:
                beside_mllib(spark, *case)
