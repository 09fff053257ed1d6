"""Table queries as whole processes, from CSV to Parquet.

Cases: `wide`, `speed-JOB`, `memory-JOB` and `shape-NAME`, where JOB is sort, group, median, join
or baskets. $OREBODY_TABLE_ROWS sets the rows for `speed`.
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
from benchmarks.harness import OREBODY, ProcessRun, chosen, duration, run_process

JOBS = ["sort", "group", "median", "join", "baskets"]
SPEED_ROWS = int(os.environ.get("OREBODY_TABLE_ROWS", 5_000_000))
MEMORY_ROWS = 72_000_000
PROGRAM = [sys.executable, Path(__file__).with_name("table_jobs.py")]

DIGESTS = {
    "sort": "count(*), sum(hash(id, basket, item, price, store, day::DATE))",
    "group": "count(*), sum(hash(basket, count, round(price_sum, 2)))",
    "median": "count(*), max(price_median)",
    "join": "count(*), sum(hash(id, item, customer, channel))",
    "baskets": "count(*), sum(hash(basket, list_sort(items)))",
}
ORDERS = {"sort": "(price, id)", "group": "basket", "join": "id", "baskets": "basket"}

SHAPES = {
    "gzip": "lines.csv.gz",
    "all quoted": "quoted.csv",
    "Parquet": "lines.parquet",
    "JSON Lines": "lines.jsonl",
    "5,000 files": "many/*.csv",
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


def run_job(library: str, job: str, folder: Path, *memory: str) -> tuple[ProcessRun, Any]:
    """The run, and a digest of its rows, whose order is checked."""
    out = folder / f"{library}.parquet"
    run = run_process([*PROGRAM, library, job, folder, out, *memory])
    files = sorted(out.glob("*.parquet"), key=lambda file: int(file.suffixes[0][1:])) or [out]
    rows = duckdb.read_parquet([str(file) for file in files])
    if key := ORDERS.get(job):
        steps = rows.select(f"{key} <= lag({key}) OVER () AND row_number() OVER () > 1 AS back")
        harness.check(f"{job}, {library}: rows out of order", steps.filter("back").shape[0], 0)
    digest = rows.aggregate(DIGESTS[job.partition(",")[0]]).fetchall()[0]
    shutil.rmtree(out) if out.is_dir() else out.unlink()
    return run, digest


def speed(jobs: Sequence[str]) -> None:
    folder = order_lines(SPEED_ROWS)
    size = (folder / "lines.csv").stat().st_size / 1e6
    harness.header(
        f"{SPEED_ROWS:,} rows, {size:.0f} MB",
        "Orebody",
        "DuckDB",
        "Dask",
        "Orebody / DuckDB",
        "Dask / Orebody",
    )
    for job in jobs:
        runs = {library: run_job(library, job, folder) for library in ("orebody", "duckdb", "dask")}
        for library in ("duckdb", "dask"):
            harness.check(f"{job}, {library}", runs["orebody"][1], runs[library][1])
        ours, duck, dask = (run.seconds for run, _ in runs.values())
        harness.row(
            job, *map(duration, (ours, duck, dask)), f"{ours / duck:.2f}", f"{dask / ours:.1f}"
        )


def memory(jobs: Sequence[str]) -> None:
    folder = order_lines(MEMORY_ROWS)
    size = (folder / "lines.csv").stat().st_size / 2**30
    harness.header(f"{size:.1f} GiB of CSV, limit 1 GiB", "Peak resident memory", "Rows out")
    for job in jobs:
        run, digest = run_job("orebody", job, folder, "1GB")
        unordered = table_jobs.connect(folder).sql(table_jobs.SQL[job].partition(" ORDER BY")[0])
        harness.check(job, digest, unordered.aggregate(DIGESTS[job]).fetchall()[0])
        harness.row(job, f"{run.peak_bytes / 2**20:.0f} MiB", f"{digest[0]:,}")
        harness.check(f"{job} stays under the limit", run.peak_bytes < 2**30, True)


def fastest(command: Sequence[str | Path], runs: int = 3) -> ProcessRun:
    return min(run_process(command) for _ in range(runs))


def wide() -> None:
    path = harness.scratch_folder() / "ad.data"
    path.write_bytes(gzip.decompress((harness.data_folder() / "tables/ad.data.gz").read_bytes()))
    total = "total=sum(row_sum('type:number'))"
    commands = {
        "examples/ad_totals.py": [
            sys.executable,
            Path(__file__).parents[1] / "examples/ad_totals.py",
            path,
        ],
        "orebody query": [
            *OREBODY,
            "query",
            path,
            "--missing",
            "?",
            "--group-by",
            "column1559",
            "--agg",
            total,
        ],
        "Polars, reading text and casting": [sys.executable, "-c", POLARS_TOTALS, path],
        "Polars, given the types": [sys.executable, "-c", POLARS_TYPED_TOTALS, path],
    }
    harness.header("ad.data, 1,559 columns", "Time")
    for name, command in commands.items():
        run = fastest(command)
        totals = [
            round(float(line.replace(",", " ").split()[1]), 4)
            for line in run.output.splitlines()
            if "ad." in line
        ]
        harness.check(name, totals, [162549.9005, 410103.515])
        harness.row(name, duration(run.seconds))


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
    harness.header(
        "Median by store, as CSV", "Orebody", "DuckDB, guessing types", "Orebody / DuckDB"
    )
    for name in names:
        path, ours, theirs = folder / SHAPES[name], folder / "ours.csv", folder / "theirs.csv"
        query = ["query", path, "--group-by", "store", "--agg", "m=median(price)", "-o", ours]
        times = [
            fastest(c, 2).seconds
            for c in ([*OREBODY, *query], [sys.executable, "-c", DUCKDB_MEDIANS, path, theirs])
        ]
        found = [
            duckdb.read_csv(str(out)).select("store, round(m, 6)").fetchall()
            for out in (ours, theirs)
        ]
        harness.check(name, found[0] == found[1], True)
        harness.row(name, *map(duration, times), f"{times[0] / times[1]:.2f}")


def main(wanted: list[str]) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    if chosen("wide", wanted):
        wide()
    if jobs := [job for job in [*JOBS, "join, any order"] if chosen(f"speed-{job}", wanted)]:
        speed(jobs)
    if names := [name for name in SHAPES if chosen(f"shape-{name}", wanted)]:
        shapes(names)
    if jobs := [job for job in JOBS if chosen(f"memory-{job}", wanted)]:
        memory(jobs)
