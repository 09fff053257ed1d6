"""A model of the speed-up on many cores, for machines that have few. It is not a measurement.

A job is run with the threads of the modelled machine, and each unit's processor time is noted.
A stage then lasts as long as the longest of: its units, dealt in order to whichever thread is free;
reading any one input that cannot be cut; and the driver's own work meanwhile, such as writing. The
driver's work between stages is added, and the sum is set against the job's processor time on one
thread. Waiting for the interpreter's lock or for memory is left out, so real speed-ups are lower.
"""

import heapq
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa

import orebody as ob
from benchmarks.harness import chosen, compare, data_folder, duration, memory_folder, section
from benchmarks.programs import baskets_file
from orebody._support import threads
from orebody.engines.local import stream

MEMORY = "140GB"
"""Enough that memory does not limit the threads. No job here takes much of it."""
LONG_TARGET, SHORT_TARGET = 12, 6
RUNS = 2


@dataclass
class Stage:
    units: dict[int, float] = field(default_factory=dict)
    """By the order in which they began."""
    readers: list[list[float]] = field(default_factory=list)
    driver: float = 0

    def seconds(self, threads: int) -> float:
        free = [0.0] * threads
        for _, unit in sorted(self.units.items()):
            heapq.heapreplace(free, free[0] + unit)
        return max(*free, *map(sum, self.readers), self.driver)


class Trace:
    """The processor time of one job's units. A stage that feeds another is one with it."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._depth, self._units_in_driver = 0, 0.0
        self._driver, self._numbers = threading.current_thread(), count()

    def driver_time(self) -> float:
        return time.thread_time() - self._units_in_driver

    @contextmanager
    def stage(self) -> Iterator[None]:
        if threading.current_thread() is not self._driver:
            yield
            return
        if not self._depth:
            self.stages.append(Stage(driver=-self.driver_time()))
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self.stages[-1].driver += self.driver_time()

    def unit(self, function: Callable[..., Any], *args: Any) -> Any:
        units, number, start = self.stages[-1].units, next(self._numbers), time.thread_time()
        try:
            return function(*args)
        finally:
            units[number] = seconds = time.thread_time() - start
            self._units_in_driver += seconds * (threading.current_thread() is self._driver)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Watch every way in which Orebody gives work to threads."""
        each, in_order, units_of = threads.each, threads.begun_in_order, stream._units_of
        run_stream, run_unit = stream.Stream.run, stream.Stream._run

        def traced_each(function: Any, *args: Any) -> Any:
            with self.stage():
                return each(partial(self.unit, function), *args)

        def staged(outputs: Iterable[Any]) -> Iterator[Any]:
            with self.stage():
                yield from outputs

        def traced_units(feed: Any) -> Iterator[Any]:
            self.stages[-1].readers.append(times := [])
            start = time.thread_time()
            for unit in units_of(feed):
                times.append(time.thread_time() - start)
                yield unit
                start = time.thread_time()

        traced = {
            each: traced_each,
            in_order: lambda f, *args: staged(in_order(partial(self.unit, f), *args)),
            units_of: traced_units,
        }
        with ExitStack() as stack:
            for name, module in list(sys.modules.items()):
                for old, new in traced.items() if name.startswith("orebody.") else ():
                    if vars(module).get(old.__name__) is old:
                        stack.enter_context(patch.object(module, old.__name__, new))
            run, _run = (lambda s: staged(run_stream(s))), (lambda *a: self.unit(run_unit, *a))
            stack.enter_context(patch.multiple(stream.Stream, run=run, _run=_run))
            yield


Job = Callable[[ob.Local, Path], object]


def modelled(job: Job, cores: int, folder: Path) -> tuple[float, float]:
    """The job's seconds on so many cores, and those in which only the driver works."""
    pa.set_cpu_count(cores)
    for old in folder.iterdir():
        old.unlink()
    with (trace := Trace()).installed():
        start = trace.driver_time()
        job(ob.Local(MEMORY, cores), folder)
        serial = trace.driver_time() - start
    if cores == 1:
        return serial + sum(sum(stage.units.values()) for stage in trace.stages), serial
    between = serial - sum(stage.driver for stage in trace.stages)
    return between + sum(stage.seconds(cores) for stage in trace.stages), serial


def mined(function: str, source: Callable[[], Path], output: str, **options: Any) -> Job:
    mine = getattr(ob, function)
    return lambda engine, folder: mine(source(), engine=engine, **options).write(folder / output)


def itemsets(name: str, min_count: int, output: str, kind: str = "all") -> Job:
    source = partial(baskets_file, name)
    return mined("frequent_itemsets", source, output, min_count=min_count, kind=kind)


@cache
def points() -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.normal(0, 3, (32, 16))[rng.integers(32, size=10**6)] + rng.normal(size=(10**6, 16))


LONG_JOBS: dict[str, Job] = {
    "four million baskets to CSV": itemsets("sparse-4", 400, "sets.csv"),
    "closed sets of chess to Parquet": itemsets("chess", 1000, "sets.parquet", "closed"),
}
JOBS = LONG_JOBS | {
    "a million baskets to CSV": itemsets("sparse-1", 100, "sets.csv"),
    "retail to Parquet": itemsets("retail", 4, "sets.parquet"),
    "retail rules": mined(
        "association_rules", partial(baskets_file, "retail"), "rules.csv", min_count=9
    ),
    "connect.gz": mined(
        "frequent_itemsets",
        lambda: data_folder() / "fimi" / "connect.dat.gz",
        "sets.parquet",
        min_count=47290,
    ),
    "k-means, a million by 16": lambda engine, folder: ob.kmeans(points(), 32, engine=engine),
}


def main(wanted: list[str]) -> None:
    warnings.simplefilter("ignore", ob.OrebodyWarning)
    section("A model of 16 cores, from processor times: not a measurement")
    with memory_folder() as folder:
        for name, job in JOBS.items():
            if not chosen(name, wanted):
                continue
            job(ob.Local(MEMORY), Path(folder))  # loads its modules and kernels
            runs = 1 if name in LONG_JOBS else RUNS
            (one, _), (sixteen, serial), (many, _) = (
                min(modelled(job, cores, Path(folder)) for _ in range(runs))
                for cores in (1, 16, 64)
            )
            notes = f"Modelled. The driver's {duration(serial)} are serial; {one / many:.1f}x on 64"
            target = LONG_TARGET if name in LONG_JOBS else SHORT_TARGET
            compare(name, sixteen, "one thread", one, target, notes)
