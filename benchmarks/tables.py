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

from benchmarks import harness
from benchmarks.harness import OREBODY, ProcessRun, chosen, duration, run_process

JOBS = ["sort", "group", "median", "join", "baskets"]
SPEED_ROWS = int(os.environ.get("OREBODY_TABLE_ROWS", 10_000_000))
MEMORY_ROWS = 72_000_000
PROGRAM = [sys.executable, Path(__file__).with_name("table_jobs.py")]

DIGESTS = {
    "sort": "count(*), sum(hash(id, basket, item, price, store, day::DATE))",
    "group": "count(*), sum(hash(basket, count, round(price_sum, 2)))",
    "median": "max(price_median)",
    "join": "count(*), sum(hash(id, item, customer, channel))",
    "baskets": "count(*), sum(hash(basket, list_sort(items)))",
}
ORDERS = {"sort": "id", "group": "basket", "median": "1", "join": "id", "baskets": "basket"}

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
fields = pl.read_csv(sys.argv[1], has_header=False, schema=schema, null_values=["?", "   ?"])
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
            f"""SELECT i AS id, hash(i) % {rows // 8} AS basket, 'SKU' || hash(i, 1) % 20000 AS item,
            1 + hash(i, 2) % 20 AS quantity, hash(i, 3) % 100000 / 100 AS price,
            DATE '2020-01-01' + (hash(i, 4) % 1500)::INT AS day,
            'store number ' || hash(i, 5) % 500 AS store FROM range({rows}) t(i)"""
        ).write_csv(str(folder / "lines.csv"))
        duckdb.sql(
            f"""SELECT i AS basket, hash(i, 6) % 100000 AS customer,
            ['web', 'shop', 'phone'][1 + i % 3] AS channel FROM range({rows // 8}) t(i)"""
        ).write_csv(str(folder / "baskets.csv"))
    return folder


def answer(job: str, out: Path, ordered: bool = True) -> list[Any]:
    """A digest of the rows and of their order. The output is then removed."""
    name = job.partition(",")[0]
    files = sorted(out.glob("*.parquet"), key=lambda f: int(f.suffixes[0][1:])) or [out]
    rows = duckdb.read_parquet([str(file) for file in files])
    order = f", sum(hash(place, {ORDERS[name]}))" if ordered else ""
    digest = (
        rows.select("*, row_number() OVER () AS place").aggregate(DIGESTS[name] + order).fetchall()
    )
    shutil.rmtree(out) if out.is_dir() else out.unlink()
    return digest


def run_job(library: str, job: str, folder: Path, *memory: str) -> tuple[ProcessRun, list[Any]]:
    out = folder / f"{library}.parquet"
    run = run_process([*PROGRAM, library, job, folder, out, *memory])
    return run, answer(job, out, ordered="," not in job)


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
        harness.check(job, digest, run_job("duckdb", job, folder)[1])
        rows = 1 if job == "median" else digest[0][0]
        harness.row(job, f"{run.peak_bytes / 2**20:.0f} MiB", f"{rows:,}")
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


def main(wanted: list[str]) -> None:
    if chosen("wide", wanted):
        wide()
    if jobs := [job for job in [*JOBS, "join, any order"] if chosen(f"speed-{job}", wanted)]:
        speed(jobs)
    if jobs := [job for job in JOBS if chosen(f"memory-{job}", wanted)]:
        memory(jobs)
