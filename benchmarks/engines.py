"""Every feature from file to file: in memory, under a tight limit, and on Spark.

Cases: `python-FEATURE` and `command-FEATURE`. Each answer is checked against Python's in memory.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import orebody as ob
from benchmarks import generate, harness
from benchmarks.harness import OREBODY, Timing, check, chosen, compare, duration, megabytes, section
from benchmarks.scale import spark_session
from orebody.engines.memory import parse_size

AMPLE, TIGHT = "8GB", "400MB"
BASKETS, ORDERS, POINTS = 200_000, 50_000, 200_000
SCALES = (1, 10)
WITHIN_3X = 1 / 3
# Starting Spark takes most of a command's time, so one feature of each family stands for it.
COMMANDS_ON_SPARK = ("all itemsets", "k-means with labels", "join")

Timings = dict[tuple[str, int], Timing]


class Files(NamedTuple):
    baskets: Path
    lines: Path
    orders: Path
    points: Path
    rules: Path
    out: Path


class Feature(NamedTuple):
    call: Callable[[Files, Any], Any]
    command: str | None
    ordered: bool = False


def mined(function: str, **options: Any) -> Callable[[Files, Any], Any]:
    return lambda f, e: getattr(ob, function)(ob.read_baskets(f.baskets), engine=e, **options)


def lines(files: Files, engine: Any) -> Any:
    return ob.read_table(files.lines, engine=engine)


def labelled(files: Files, engine: Any) -> Any:
    return ob.kmeans(files.points, 20, engine=engine).label(files.points, engine=engine)


def cents_by_item(batch: pa.Table) -> Any:
    sums = batch.group_by("item", use_threads=False).aggregate([("cents", "sum")])
    return zip(sums["item"].to_pylist(), sums["cents_sum"].to_pylist(), strict=True)


ITEMSETS = "itemsets {baskets} --min-support 0.1%"
RULES = "rules {baskets} --min-support 0.1%"
FEATURES = {
    "all itemsets": Feature(mined("frequent_itemsets", min_support="0.1%"), ITEMSETS),
    "closed itemsets": Feature(
        mined("frequent_itemsets", min_support="0.1%", kind="closed"), f"{ITEMSETS} --kind closed"
    ),
    "maximal itemsets": Feature(
        mined("frequent_itemsets", min_support="0.1%", kind="maximal"), f"{ITEMSETS} --kind maximal"
    ),
    "top 10,000 itemsets": Feature(
        mined("frequent_itemsets", top=10_000), "itemsets {baskets} --top 10000"
    ),
    "all rules": Feature(mined("association_rules", min_support="0.1%"), RULES),
    "pruned rules": Feature(
        mined("association_rules", min_support="0.1%", prune=True), f"{RULES} --prune", True
    ),
    "evaluate": Feature(
        lambda f, e: ob.load(f.rules).evaluate(ob.read_baskets(f.baskets), engine=e),
        "evaluate {rules} {baskets}",
        True,
    ),
    "recommend": Feature(
        lambda f, e: ob.load(f.rules).recommend(ob.read_baskets(f.baskets), n=1, engine=e),
        "recommend {rules} {baskets} -n 1",
        True,
    ),
    "order lines to rules": Feature(
        lambda f, e: ob.association_rules(lines(f, e).baskets("order", "item"), "0.1%"),
        "rules {lines} --basket order --item item --min-support 0.1%",
    ),
    "k-means with labels": Feature(labelled, "kmeans {points} -k 20 --labels", True),
    "group-by": Feature(
        lambda f, e: lines(f, e).group_by("order").agg("sum(cents)", "count(*)"),
        "query {lines} --group-by order --agg sum(cents) --agg count(*)",
        True,
    ),
    "sort": Feature(
        lambda f, e: lines(f, e).sort_by("cents"), "query {lines} --sort-by cents", True
    ),
    "join": Feature(
        lambda f, e: lines(f, e).join(ob.read_table(f.orders, engine=e), "order"),
        "query {lines} --join {orders} --on order",
        True,
    ),
    "describe": Feature(lambda f, e: lines(f, e).describe(), "describe {lines}", True),
    "map_reduce": Feature(lambda f, e: lines(f, e).map_reduce(cents_by_item, operator.add), None),
}


def files_of(scale: float) -> Files:
    folder = harness.scratch_folder() / f"engines-{scale}"
    names = "baskets.txt lines.csv orders.csv points.parquet rules.parquet out.parquet"
    return Files(*(folder / name for name in names.split()))


def make_files(scale: float) -> None:
    files, rng = files_of(scale), np.random.default_rng(0)
    if files.rules.exists():
        return
    baskets, orders, points = (int(scale * size) for size in (BASKETS, ORDERS, POINTS))
    files.out.parent.mkdir(exist_ok=True)
    generate.write_lines(files.baskets, generate.sparse_blocks(baskets))
    blocks = [block.tocoo() for block in generate.sparse_blocks(orders)]
    order = np.concatenate([n * generate.BLOCK + block.row for n, block in enumerate(blocks)])
    item = np.char.add("sku-", np.concatenate([block.col for block in blocks]).astype(str))
    table = pa.table({"order": order, "item": item, "cents": rng.integers(10**5, size=len(item))})
    plain = pa.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pa.csv.write_csv(table.take(rng.permutation(len(table))), files.lines, plain)
    customers = {"order": np.arange(orders), "customer": rng.integers(orders // 5, size=orders)}
    pa.csv.write_csv(pa.table(customers), files.orders, plain)
    values = rng.normal(0, 3, (20, 8))[rng.integers(20, size=points)] + rng.normal(size=(points, 8))
    pq.write_table(pa.table({f"x{n}": column for n, column in enumerate(values.T)}), files.points)
    sample = next(generate.sparse_blocks(BASKETS))
    ob.association_rules(sample, "0.1%", max_size=3).write(files.rules)


def digest(path: Path, ordered: bool) -> tuple[int, int]:
    """Floats count to single precision, since engines add them up in different orders."""
    rows = duckdb.read_parquet(str(path), file_row_number=ordered)
    types = zip(rows.columns, map(str, rows.types), strict=True)
    columns = ", ".join(f'"{name}"' + "::FLOAT" * (kind == "DOUBLE") for name, kind in types)
    return rows.aggregate(f"count(*), sum(hash({columns}))").fetchall()[0]


def run_call(name: str, files: Files, engine: Any) -> None:
    result = FEATURES[name].call(files, engine)
    if isinstance(result, dict):
        result = ob.Table({"key": list(result), "value": list(result.values())})
    result.write(files.out)


def time_calls(where: str, names: list[str]) -> Timings:
    """In a process of its own, so that one engine's leftovers do not slow the next."""
    timings = {}
    with ExitStack() as stack:
        on_spark = where == "Spark"
        engine = ob.Spark(stack.enter_context(spark_session())) if on_spark else ob.Local(where)
        for name in names:
            run_call(name, files_of(0.1), engine)  # loads the kernels, and warms Java
            for scale in SCALES:
                files = files_of(scale)
                call = partial(run_call, name, files, engine)
                timing = harness.best_of(call, runs=2, budget=2 if on_spark else 60)
                answer = digest(files.out, FEATURES[name].ordered)
                timings[name, scale] = Timing(timing.seconds, answer)
    return timings


def at_both_sizes(seconds: Sequence[float], baseline: Sequence[float]) -> str:
    growth = seconds[1] / seconds[0]
    return f"A tenth: {duration(seconds[0])} against {duration(baseline[0])}; grows {growth:.1f}x"


def through_python(where: str, names: list[str], in_memory: Timings) -> None:
    timings = harness.isolated(time_calls, where, names, limit=1800)
    place = "on Spark, in a warm session" if where == "Spark" else f"under `memory={where}`"
    section(f"Every feature {place}: Python, file to file")
    for name in names:
        for scale in SCALES:
            check(name, timings[name, scale].answer, in_memory[name, scale].answer)
        ours, base = ([t[name, scale].seconds for scale in SCALES] for t in (timings, in_memory))
        target = WITHIN_3X if where == TIGHT else None
        compare(name, ours[1], "in memory", base[1], target, at_both_sizes(ours, base))


def through_commands(names: list[str], in_memory: Timings) -> None:
    def run(name: str, scale: int, *options: str) -> harness.ProcessRun:
        feature, files = FEATURES[name], files_of(scale)
        words = [word.format(**files._asdict()) for word in feature.command.split()]
        output = [files.out] if words[-1] == "--labels" else ["-o", files.out]
        done = harness.run_process([*OREBODY, *words, *output, *options])
        check(name, digest(files.out, feature.ordered), in_memory[name, scale].answer)
        return done

    section(f"Every command under `--memory {TIGHT}`: whole process")
    for name in names:
        tight, ample = ([run(name, s, "--memory", m) for s in SCALES] for m in (TIGHT, AMPLE))
        peak = max(done.peak_bytes for done in tight)
        notes = [
            f"Peak {megabytes(peak)}{', **over**' * (peak > parse_size(TIGHT))} "
            f"against {megabytes(ample[1].peak_bytes)}",
            at_both_sizes(*([done.seconds for done in runs] for runs in (tight, ample))),
        ]
        compare(name, tight[1].seconds, "in memory", ample[1].seconds, WITHIN_3X, ". ".join(notes))
    if on_spark := [name for name in names if name in COMMANDS_ON_SPARK]:
        section("Commands with `--engine spark`, on a tenth: whole process, starting Spark")
    for name in on_spark:
        spark, local = run(name, 1, "--engine", "spark"), run(name, 1, "--memory", AMPLE)
        compare(name, spark.seconds, "in memory", local.seconds)


def main(wanted: list[str]) -> None:
    calls = [name for name in FEATURES if chosen(f"python-{name}", wanted)]
    commands = [n for n, f in FEATURES.items() if f.command and chosen(f"command-{n}", wanted)]
    for scale in (0.1, *SCALES):
        make_files(scale)
    in_memory = harness.isolated(time_calls, AMPLE, sorted({*calls, *commands}), limit=1800)
    for where in (TIGHT, "Spark") if calls else ():
        through_python(where, calls, in_memory)
    if commands:
        through_commands(commands, in_memory)
