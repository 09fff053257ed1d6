"""Bringing a collection to the driver, in order and a few partitions at a time."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from orebody._support import progress
from orebody.engines import tasks
from orebody.engines.checkpoint.journal import Journal
from orebody.engines.checkpoint.keys import stage_key
from orebody.engines.checkpoint.stage import journaled
from orebody.engines.memory import MB
from orebody.engines.protocol import Partition, Position
from orebody.engines.spark import bridge, executor
from orebody.engines.spark.collection import Collection

if TYPE_CHECKING:
    from pyspark import SparkContext

_LARGEST_WAVE = 512 * MB


def partitions(
    context: "SparkContext", parts: Collection, journal: Journal, memory: int
) -> Generator[Partition, None, None]:
    name = tasks.stage_name(parts.chain)
    with ExitStack() as stack:
        stage = None
        if journal.enabled and parts.chain:
            key = stage_key(parts.key, parts.chain)
            stage = stack.enter_context(journaled(journal, name, key, None))
        finished = frozenset(stage.all_finished() if stage else ())
        units = _in_waves(context, name, parts, finished, memory)
        for position, records, seconds in units:
            if stage and records is None:
                yield from stage.replay(position)
                continue
            outputs = [executor.partition(record) for record in records or ()]
            if stage:
                stage.keep(position, outputs, seconds)
            yield from outputs


def _in_waves(
    context: "SparkContext",
    name: str,
    parts: Collection,
    finished: frozenset[Position],
    memory: int,
) -> Iterator[executor.Unit]:
    """The units, from jobs over as many of Spark's partitions as the driver can take at once.

    Collecting all at once could exhaust the driver, and Spark's own iterator runs one partition
    at a time. Most collections take a single wave.
    """
    # Java holds a job's results twice over, and may run out before it checks maxResultSize.
    heap = context._jvm.Runtime.getRuntime().maxMemory()  # type: ignore[union-attr]
    room = min(memory, _LARGEST_WAVE, heap // 4)
    done, width = 0, 4 * context.defaultParallelism
    total = bridge.act(context, name, lambda: parts.elements().getNumPartitions())

    def run() -> list[executor.Unit | None]:
        units = partial(parts.work().units, finished)
        bounded = partial(executor.within, room // width, units)
        # It is built for each wave, since PySpark notes the broadcasts that a user's function
        # refers to as it is pickled, and for the next job only.
        rdd = parts.through(bounded if width > 1 else units)
        return context.runJob(rdd, iter, range(done, done + width))

    while done < total:
        width = min(width, total - done)
        try:
            units = bridge.act(context, name, run)
        except bridge.ResultTooLargeError:
            if width == 1:
                raise
            units = [None]
        if None in units:
            width = max(1, width // 4)
            continue
        done += width
        progress.advance(name, done, total)
        size = sum(map(executor.size_of, filter(None, units)))
        yield from filter(None, units)
        del units
        # Aiming at half the room leaves some for uneven partitions.
        width = max(1, min(4 * width, width * room // max(2 * size, 1)))
