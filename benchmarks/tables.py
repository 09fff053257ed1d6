"""Table queries as whole processes, from CSV to Parquet.

Cases: `wide`, `speed-JOB`, `memory-JOB` and `shape-NAME`, where JOB is sort, group, median, join
or baskets; and `step-NAME` and `tight-NAME`, for the speed and the memory of windows and
reshaping. $OREBODY_TABLE_ROWS sets the rows for
`speed` and `step`.
"""

import gzip
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

import orebody as ob
from benchmarks import harness, table_jobs
from benchmarks.harness import OREBODY, ProcessRun, chosen, run_process

JOBS = ["sort", "group", "median", "join", "baskets"]
SPEED_ROWS = int(os.environ.get("OREBODY_TABLE_ROWS", 10_000_000))
MEMORY_ROWS = 72_000_000
PROGRAM = [sys.executable, Path(__file__).with_name("table_jobs.py")]

DIGESTS = {
    "sort": "count(*), sum(hash(id, basket, item, price, store, day::DATE))",
    "group": "count(*), sum(hash(basket, count, round(price_sum, 2)))",
    "median": "count(*), max(price_median)",
    "join": "count(*), sum(hash(id, item, customer, channel))",
    "baskets": "count(*), sum(hash(basket, list_sort(items)))",
}
STEP_DIGESTS = {
    "window": "count(*), sum(hash(id, place))",
    "running": "count(*), sum(hash(id, total))",
    "arg_max": "count(*), sum(hash(basket, dearest))",
    "semi": "count(*), sum(hash(id, item))",
    "pivot": 'count(*), sum(hash(item, "1", "7", "20"))',
    "unpivot": "count(*), sum(hash(id, variable, value))",
    # The two draw different rows, so only the share can agree.
    "sample": f"round(count(*) / {SPEED_ROWS}, 2)",
}
ORDERS = {"sort": "(price, id)", "group": "basket", "join": "id", "baskets": "basket"}

SHAPES = {
    "gzip": "lines.csv.gz",
    "all quoted": "quoted.csv",
    "Parquet": "lines.parquet",
    "JSON Lines": "lines.jsonl",
    "5,000 files of 20 rows": "many/*.csv",
    "a million Unicode groups": "unicode.csv",
    "90% of 5 million rows in one group": "skewed.csv",
}
DUCKDB_MEDIANS = """
import sys, duckdb
rows = duckdb.sql(f"SELECT store, median(price) AS m FROM '{sys.argv[1]}' GROUP BY 1 ORDER BY 1")
rows.write_csv(sys.argv[2])
"""
POLARS_TOTALS = """
import sys, polars as pl
fields = pl.read_csv(sys.argv[1], has_header=False, infer_schema=False)
numbers = pl.exclude(fields.columns[-1]).str.strip_chars().cast(pl.Float64, strict=False)
rows = fields.select(label=pl.nth(-1), total=pl.sum_horizontal(numbers))
for label, total in rows.group_by("label").sum().sort("label").rows():
    print(f"{label},{total}")
"""
POLARS_TYPED_TOTALS = """
import sys, polars as pl
schema = {f"c{n}": pl.Float64 for n in range(1558)} | {"label": pl.String}
missing = ["?", "   ?", "     ?"]
fields = pl.read_csv(sys.argv[1], has_header=False, schema=schema, null_values=missing)
rows = fields.select("label", total=pl.sum_horizontal(pl.exclude("label")))
for label, total in rows.group_by("label").sum().sort("label").rows():
    print(f"{label},{total}")
"""


def order_lines(rows: int) -> Path:
    """A folder with lines.csv, in no useful order, and baskets.csv, an eighth as long."""
    folder = harness.scratch_folder() / f"order-lines-{rows}"
    if not (folder / "baskets.csv").exists():
        folder.mkdir(exist_ok=True)
        duckdb.sql(
            f"""SELECT i AS id, hash(i) % {rows // 8} AS basket,
            'SKU' || hash(i, 1) % 20000 AS item,
            1 + hash(i, 2) % 20 AS quantity, hash(i, 3) % 100000 / 100 AS price,
            DATE '2020-01-01' + (hash(i, 4) % 1500)::INT AS day,
            'store number ' || hash(i, 5) % 500 AS store FROM range({rows}) t(i)"""
        ).write_csv(str(folder / "lines.csv"))
        duckdb.sql(
            f"""SELECT i AS basket, hash(i, 6) % 100000 AS customer,
            ['web', 'shop', 'phone'][1 + i % 3] AS channel FROM range({rows // 8}) t(i)"""
        ).write_csv(str(folder / "baskets.csv"))
    return folder


def run_job(
    library: str, job: str, folder: Path, *memory: str, runs: int = 1
) -> tuple[ProcessRun, Any]:
    """The fastest run, and a digest of its rows, whose order is checked."""
    out = folder / f"{library}.parquet"
    run = fastest([*PROGRAM, library, job, folder, out, *memory], runs, out)
    files = sorted(out.glob("*.parquet"), key=lambda file: int(file.suffixes[0][1:])) or [out]
    rows = duckdb.read_parquet([str(file) for file in files])
    if key := ORDERS.get(job):
        steps = rows.select(f"{key} <= lag({key}) OVER () AND row_number() OVER () > 1 AS back")
        harness.check(f"{job}, {library}: rows out of order", steps.filter("back").shape[0], 0)
    digest = rows.aggregate((DIGESTS | STEP_DIGESTS)[job.partition(",")[0]]).fetchall()[0]
    shutil.rmtree(out) if out.is_dir() else out.unlink()
    return run, digest


def speed(jobs: Sequence[str]) -> None:
    folder = order_lines(SPEED_ROWS)
    size = (folder / "lines.csv").stat().st_size / 1e6
    harness.section(f"Tables: {SPEED_ROWS:,} rows ({size:.0f} MB), CSV to Parquet, whole process")
    for job in jobs:
        ours, answer = run_job("orebody", job, folder, runs=2)
        for peer, runs, target in [("DuckDB", 2, 0.8), ("Dask", 1, 2.0)]:
            theirs, digest = run_job(peer.lower(), job, folder, runs=runs)
            harness.check(f"{job}, {peer}", answer, digest)
            harness.compare(
                job, ours.seconds, peer, theirs.seconds, target if job in JOBS else None
            )


def steps(jobs: Sequence[str]) -> None:
    folder = order_lines(SPEED_ROWS)
    harness.section(f"Tables: windows and reshaping of {SPEED_ROWS:,} rows, whole process")
    for job in jobs:
        (ours, answer), (theirs, digest) = (
            run_job(name, job, folder) for name in ("orebody", "duckdb")
        )
        harness.check(job, answer, digest)
        harness.compare(job, ours.seconds, "DuckDB", theirs.seconds, 0.8)


def tight(jobs: Sequence[str]) -> None:
    folder = order_lines(SPEED_ROWS)
    harness.section(f"Tables: peak memory of windows and reshaping of {SPEED_ROWS:,} rows")
    for job in jobs:
        run, digest = run_job("orebody", job, folder, "500MB")
        harness.check(job, digest, run_job("duckdb", job, folder)[1])
        notes, size = harness.duration(run.seconds), harness.megabytes
        harness.compare(job, run.peak_bytes, "its limit", 500 * 10**6, 1, notes, unit=size)


def memory(jobs: Sequence[str]) -> None:
    folder = order_lines(MEMORY_ROWS)
    size = (folder / "lines.csv").stat().st_size / 2**30
    harness.section(f"Tables: peak memory on {size:.1f} GiB of CSV, whole process")
    for job in jobs:
        run, digest = run_job("orebody", job, folder, "1GB")
        unordered = table_jobs.connect(folder).sql(table_jobs.SQL[job].partition(" ORDER BY")[0])
        harness.check(job, digest, unordered.aggregate(DIGESTS[job]).fetchall()[0])
        notes = f"{run.seconds:.0f} s; rows out: {digest[0]:,}"
        harness.compare(job, run.peak_bytes, "its limit", 10**9, 1, notes, unit=harness.megabytes)


def fastest(command: Sequence[str | Path], runs: int = 3, out: Path | None = None) -> ProcessRun:
    """An earlier run's `out` is removed, since Orebody would sync the disk before replacing it."""
    timings = []
    for _ in range(runs):
        if out and out.is_file():
            out.unlink()
        timings.append(run_process(command))
    return min(timings)


def wide() -> None:
    path = harness.scratch_folder() / "ad.data"
    path.write_bytes(gzip.decompress((harness.data_folder() / "tables/ad.data.gz").read_bytes()))
    total = "total=sum(row_sum('type:number'))"
    query = ["query", path, "--missing", "?", "--group-by", "column1559", "--agg", total]
    example = Path(__file__).parents[1] / "examples/ad_totals.py"
    harness.section("Tables: totals of ad.data's 1,558 numeric columns, whole process")
    polars = min(
        time_totals("Polars", [sys.executable, "-c", script, path])
        for script in (POLARS_TOTALS, POLARS_TYPED_TOTALS)
    )
    for name, command in [
        ("examples/ad_totals.py", [sys.executable, example, path]),
        ("orebody query", [*OREBODY, *query]),
    ]:
        harness.compare(name, time_totals(name, command), "Polars", polars)


def time_totals(name: str, command: Sequence[str | Path]) -> float:
    run = fastest(command)
    lines = [line.replace(",", " ").split() for line in run.output.splitlines() if "ad." in line]
    harness.check(name, [round(float(words[1]), 4) for words in lines], [162549.9005, 410103.515])
    return run.seconds


def shape_inputs() -> Path:
    """A million order lines in each format, and some in awkward shapes."""
    folder = harness.scratch_folder() / "table-shapes"
    if not (folder / "skewed.csv").exists():
        (folder / "many").mkdir(parents=True, exist_ok=True)
        lines = duckdb.read_csv(str(order_lines(1_000_000) / "lines.csv"))
        lines.write_csv(str(folder / "lines.csv.gz"))
        lines.write_csv(str(folder / "quoted.csv"), quoting="all")
        lines.write_parquet(str(folder / "lines.parquet"))
        ob.read_table(folder / "lines.parquet").write(folder / "lines.jsonl")
        head, *rest = (order_lines(1_000_000) / "lines.csv").read_text().splitlines(keepends=True)
        for number in range(5000):
            text = "".join([head, *rest[number * 20 : number * 20 + 20]])
            (folder / "many" / f"{number:04}.csv").write_text(text)
        unicode = "'Žluťoučký 商品 ' || id AS store, price"
        lines.select(unicode).write_csv(str(folder / "unicode.csv"))
        skewed = "if(id % 10 > 0, 'one big store', store) AS store, price FROM lines, range(5)"
        duckdb.sql(f"SELECT {skewed}").write_csv(str(folder / "skewed.csv"))
    return folder


def shapes(names: Sequence[str]) -> None:
    folder = shape_inputs()
    harness.section("Tables: median by store, a million rows unless stated, command line")
    for name in names:
        path, ours, theirs = folder / SHAPES[name], folder / "ours.csv", folder / "theirs.csv"
        query = ["query", path, "--group-by", "store", "--agg", "m=median(price)", "-o", ours]
        times = [
            fastest([*OREBODY, *query], out=ours).seconds,
            fastest([sys.executable, "-c", DUCKDB_MEDIANS, path, theirs], out=theirs).seconds,
        ]
        found = [
            duckdb.read_csv(str(out)).select("store, round(m, 6)").fetchall()
            for out in (ours, theirs)
        ]
        harness.check(name, found[0] == found[1], True)
        harness.compare(name, times[0], "DuckDB", times[1])


def main(wanted: list[str]) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    if chosen("wide", wanted):
        wide()
    if jobs := [job for job in [*JOBS, "join, any order"] if chosen(f"speed-{job}", wanted)]:
        speed(jobs)
    if jobs := [job for job in STEP_DIGESTS if chosen(f"step-{job}", wanted)]:
        steps(jobs)
    if jobs := [job for job in STEP_DIGESTS if chosen(f"tight-{job}", wanted)]:
        tight(jobs)
    if names := [name for name in SHAPES if chosen(f"shape-{name}", wanted)]:
        shapes(names)
    if jobs := [job for job in JOBS if chosen(f"memory-{job}", wanted)]:
        memory(jobs)
