"""What BOINC costs besides waiting: the worker's size and start, and submitting 1,000 units."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

import orebody as ob
from benchmarks.harness import check, chosen, duration, header, row, run_process
from orebody import progress, worker
from orebody.engines.boinc import units
from orebody.engines.boinc.kit import write_kit
from orebody.engines.protocol import Partition
from orebody.engines.sources import Units
from orebody.patterns.packing import pack
from orebody.patterns.plans.levels import search_partition

_TASK = search_partition({"items": 3, "goal": [1, 0, 2, 3], "budget": 100})


def _tiny_partitions(count: int) -> Iterator[pa.Table]:
    """One basket, with a weight that makes its file new to the project."""
    for weight in np.random.default_rng().choice(2**30, count, replace=False):
        yield pack(stream=np.array([-1 - weight, 0, 1, 2], np.int32))


def _worker(folder: Path) -> None:
    version = write_kit(folder / "kit")
    (archive,), (launcher,) = version.glob("*.tar.gz"), version.glob("*.sh")
    order = units.encode_order(units.Order(_TASK, 1 << 20))
    partition = units.encode_partition(Partition((0,), next(_tiny_partitions(1))))
    (folder / "order_0").write_bytes(order)
    (folder / "partition_0").write_bytes(partition)
    with chdir(folder):
        first, *later = (run_process([launcher]) for _ in range(4))
    check("worker", (folder / "output").read_bytes(), worker.compute(order, partition))
    unpacked = sum(file.lstat().st_size for file in version.glob("*/**/*"))
    header("Download", "Unpacked", "First unit", "Later units", "Peak memory")
    row(
        f"{archive.stat().st_size / 1e6:.0f} MB",
        f"{unpacked / 1e6:.0f} MB",
        duration(first.seconds),
        duration(min(run.seconds for run in later)),
        f"{first.peak_bytes / 1e6:.0f} MB",
    )


class _Submitted(Exception):
    pass


class _StopOnceSent(progress.Listener):
    def event(self, kind: str, fields: dict[str, object]) -> None:
        if kind == "batch":
            check("units in the batch", fields["units"], 1000)
            raise _Submitted


def _submission(folder: Path, url: str) -> None:
    engine, source = ob.Boinc(url, folder / "job"), Units(list(_tiny_partitions(1000)))
    start = time.perf_counter()
    with (
        suppress(_Submitted),
        progress.listening(_StopOnceSent()),
        engine.job("mining", {}, source),
    ):
        engine.cache(engine.map(_TASK, engine.load(source)))
    seconds = time.perf_counter() - start
    header("Units", "Batches", "Frame, upload and submit")
    row("1,000", len(engine.cancel()), duration(seconds))


def main(wanted: list[str]) -> None:
    """Submitting needs a project with the kit: $OREBODY_BOINC_URL and $OREBODY_BOINC_KEY."""
    with tempfile.TemporaryDirectory() as folder:
        if chosen("worker", wanted):
            _worker(Path(folder))
        if chosen("submission", wanted) and (url := os.environ.get("OREBODY_BOINC_URL")):
            _submission(Path(folder), url)
