"""Bringing a collection to the driver, in order and a few partitions at a time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from orebody import progress
from orebody.engines import tasks
from orebody.engines.journal import Journal
from orebody.engines.memory import MB
from orebody.engines.protocol import Partition
from orebody.engines.spark import bridge, executor
from orebody.engines.spark.collection import Collection

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

_LARGEST_WAVE = 256 * MB


def partitions(
    context: "SparkContext", parts: Collection, journal: Journal, memory: int
) -> Generator[Partition, None, None]:
    name = tasks.stage_name(parts.chain)
    with ExitStack() as stack:
        stage = None
        if journal.enabled and parts.chain:
            stage = stack.enter_context(journal.stage(name, parts.key, None))
        ending = partial(parts.work().units, frozenset(stage.all_finished() if stage else ()))
        units = _in_waves(context, name, partial(parts.through, ending), min(memory, _LARGEST_WAVE))
        for position, records, seconds in units:
            if stage and records is None:
                yield from stage.replay(position)
                continue
            outputs = [executor.partition(record) for record in records]
            if stage:
                stage.keep(position, outputs, seconds)
            yield from outputs


def _in_waves(
    context: "SparkContext", name: str, build: Callable[[], "RDD[Any]"], room: int
) -> Iterator[Any]:
    """An RDD's units, from jobs over as many partitions as should yield about `room` bytes.

    Collecting all at once could exhaust the driver, and Spark's own iterator runs one partition
    at a time. Most collections take a single wave.
    """
    slots = context.defaultParallelism
    built: list[RDD[Any]] = []
    done, width = 0, 8 * slots

    def run() -> tuple[list[Any], int]:
        built[:] = built or [build()]
        total = built[0].getNumPartitions()
        wave = range(done, min(done + width, total))
        return context.runJob(built[0], iter, wave) if wave else [], total

    while True:
        try:
            units, total = bridge.act(context, name, run)
        except bridge.ResultTooLargeError:
            if width == 1:
                raise
            width = max(1, min(width, built[0].getNumPartitions() - done) // 4)
            continue
        done = min(done + width, total)
        progress.advance(name, done, total)
        size = sum(len(data) for _, records, _ in units for _, data in records or ())
        yield from units
        del units
        if done == total:
            return
        width = max(1, min(4 * width, width * room // max(size, 1)))
