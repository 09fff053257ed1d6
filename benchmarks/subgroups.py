"""Subgroups: the exact search beside pysubgroup's, the default list, and a table beyond memory."""

import contextlib
import io
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import orebody as ob
from benchmarks.harness import (
    OREBODY,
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

RICH = "income = '>50K'"
PLANTED = ["x0 > 49 and k0 = 'a'", "x1 <= 24 and k1 = 'b' and k2 = 'c'"]


def selectors(frame: Any) -> list[Any]:
    """Orebody's own conditions, for pysubgroup. Adult's numbers are all whole."""
    import pysubgroup as ps

    made = []
    for row in ob.subgroups(frame, "rich", max_size=1, top=9999, prune=False):
        name, operator, value = row["condition"].split(" ", 2)
        if operator == "=":
            made.append(ps.EqualitySelector(name, value[1:-1]))
        elif operator == "is":
            made.append(ps.NegatedSelector(ps.IntervalSelector(name, -np.inf, np.inf)))
        else:
            cut = int(value) + 0.5
            ends = (cut, np.inf) if operator == ">" else (-np.inf, cut)
            made.append(ps.IntervalSelector(name, *ends))
    return made


def peer_best(frame: Any, conditions: list[Any], depth: int, use_numba: bool) -> float:
    import pysubgroup as ps

    target, quality = ps.BinaryTarget("rich", True), ps.StandardQF(0.5)
    task = ps.SubgroupDiscoveryTask(frame, target, conditions, quality, 10, depth)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return round(float(ps.Apriori(use_numba=use_numba).execute(task).results[0][0]), 9)


def beside_pysubgroup(adult: Any) -> None:
    section("The 10 best subgroups of adult, from a pandas frame")
    frame = adult.drop(columns="income").assign(rich=adult.income == ">50K")
    conditions = selectors(frame)
    for depth in (3, 4):
        search = partial(ob.subgroups, top=10, max_size=depth, prune=False)
        ours = best_of(partial(search, frame, "rich"), lambda found: found["quality"][0].as_py())
        runs = (partial(peer_best, frame, conditions, depth, numba) for numba in (False, True))
        theirs = min(map(best_of, runs))
        check(f"depth {depth}", round(ours.answer, 9), theirs.answer)
        by_expression = best_of(partial(search, adult, RICH)).seconds
        notes = f"{len(conditions)} conditions; {duration(by_expression)} with the target as SQL"
        compare(f"Depth {depth}", ours.seconds, "pysubgroup's Apriori", theirs.seconds, 10, notes)


def default_lists(adult: Any) -> None:
    from sklearn.datasets import load_breast_cancer

    section("The default list of subgroups")
    cancer = load_breast_cancer(as_frame=True).frame
    for name, table, target in [
        ("adult", adult, RICH),
        ("adult", adult, "hours_per_week"),
        ("breast cancer", cancer, "target = 0"),
    ]:
        timing = best_of(partial(ob.subgroups, table, target), len, runs=3)
        record(f"{name}, `{target}`", duration(timing.seconds), f"{timing.answer} subgroups")


def planted_table(millions: int) -> Path:
    """20 columns of numbers and 10 of text. Two subgroups have a higher risk, and spend more."""
    path = scratch_folder() / f"planted-{millions}.parquet"
    if path.exists():
        return path
    random, rows, letters = np.random.default_rng(0), 250_000, pa.array(list("abcdef"))
    with contextlib.ExitStack() as stack:
        writer = None
        for _ in range(4 * millions):
            numbers = [random.permutation(rows) % 100 for _ in range(2)]
            numbers += [random.normal(size=rows) for _ in range(18)]
            codes = random.integers(0, len(letters), (10, rows))
            effect = (numbers[0] > 49) & (codes[0] == 0)
            effect |= (numbers[1] <= 24) & (codes[1] == 1) & (codes[2] == 2)
            columns = {f"x{n}": values for n, values in enumerate(numbers)}
            columns |= {f"k{n}": letters.take(values) for n, values in enumerate(codes)}
            columns["left"] = random.random(rows) < 0.1 + 0.2 * effect
            columns["spend"] = random.lognormal(0.5 * effect)
            table = pa.table(columns)
            writer = writer or stack.enter_context(
                pq.ParquetWriter(path.with_suffix(".part"), table.schema)
            )
            writer.write_table(table)
    return path.with_suffix(".part").rename(path)


def beyond_memory(target: str) -> None:
    path, output = planted_table(10), scratch_folder() / "subgroups.parquet"
    ob.subgroups(ob.read_table(path).head(50_000), target)  # so that the timed run compiles nothing
    options = ["--target", target, "--columns", "x0..k9", "--memory", "1GB", "-o", output]
    run = run_process([*OREBODY, "subgroups", path, *options])
    check(target, ob.load(output)["condition"].to_pylist(), PLANTED)
    record(f"Target `{target}`", duration(run.seconds), "Finds just the two planted subgroups")
    compare("Its peak memory", run.peak_bytes, "The limit", 1e9, 1, unit=megabytes)


def main(wanted: list[str]) -> None:
    for name, run in [("pysubgroup", beside_pysubgroup), ("default", default_lists)]:
        if chosen(name, wanted):
            run(ob.read_table(data_folder() / "tables/adult.csv.gz").to_pandas())
    if targets := [target for target in ("left", "spend") if chosen(f"large-{target}", wanted)]:
        section("Subgroups of 10 million rows by 30 columns under `--memory 1GB`, whole process")
        for target in targets:
            beyond_memory(target)
