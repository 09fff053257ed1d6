"""What BOINC costs besides waiting: the worker's size and start, and submitting 1,000 units."""

import os
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np

import orebody as ob
from benchmarks.harness import (
    check,
    chosen,
    data_folder,
    duration,
    megabytes,
    record,
    run_process,
    section,
)
from orebody._support import progress
from orebody.engines.boinc.kit import write_kit
from tests.boinc.double import KEY, Double


def _worker(folder: Path) -> None:
    """The frozen worker on one unit: all of groceries at count 28, under eclat."""
    (folder / "key").write_text(KEY)
    project = Double()
    engine = ob.Boinc(project.url, key_file=folder / "key", partitions=1, poll=0.01)
    baskets = ob.read_baskets(data_folder() / "baskets/groceries.csv")
    ob.frequent_itemsets(baskets, min_count=28, algorithm="eclat", chunk_size=200, engine=engine)
    project.close()
    (job,) = project.jobs.values()
    for link, name in job.files.items():
        (folder / link).write_bytes(project.files[name])

    version = write_kit(folder / "kit")
    (archive,), (launcher,) = version.glob("*.tar.gz"), version.glob("*.sh")
    with chdir(folder):
        first, *later = (run_process([launcher]) for _ in range(4))
    check("worker", (folder / "output").read_bytes(), project.honest(job))
    unpacked = sum(file.lstat().st_size for file in version.glob("*/**/*"))
    sizes = f"{megabytes(archive.stat().st_size)} to download, {megabytes(unpacked)} unpacked"
    peak = f"Peak {megabytes(first.peak_bytes)}"
    record("The worker's first unit", duration(first.seconds), f"{sizes}. {peak}")
    record("Its later units", duration(min(run.seconds for run in later)))


class _Submitted(Exception):
    pass


class _StopOnceSent(progress.Listener):
    def event(self, kind: str, fields: dict[str, object]) -> None:
        if kind == "batch":
            check("units in the batch", fields["units"], 1000)
            raise _Submitted


def _submission(folder: Path, url: str) -> None:
    """One unit for each of 1,000 items. The baskets are unseeded, so every file is new there."""
    baskets = np.random.default_rng().random((10_000, 1000)) < 0.01
    engine = ob.Boinc(url, folder / "job")
    start = time.perf_counter()
    with suppress(_Submitted), progress.listening(_StopOnceSent()):
        ob.frequent_itemsets(baskets, min_count=5, algorithm="eclat", chunk_size=1, engine=engine)
    seconds = time.perf_counter() - start
    check("batches", len(engine.cancel()), 1)
    record("Submitting 1,000 units", duration(seconds), "From the call until the batch is sent")


def main(wanted: list[str]) -> None:
    """Submitting needs a project with the kit: $OREBODY_BOINC_URL and $OREBODY_BOINC_KEY."""
    section("BOINC, besides waiting for volunteers")
    with tempfile.TemporaryDirectory() as folder:
        if chosen("worker", wanted):
            _worker(Path(folder))
        if chosen("submission", wanted) and (url := os.environ.get("OREBODY_BOINC_URL")):
            _submission(Path(folder), url)
