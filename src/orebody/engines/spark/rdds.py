"""A lazy collection as an RDD, and the two ways that it reaches the driver: whole, or added up."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from orebody._support import progress
from orebody.engines import tasks
from orebody.engines.base import fold
from orebody.engines.checkpoint.journal import Journal, journaled
from orebody.engines.checkpoint.keys import derived_key, stage_key
from orebody.engines.memory import MB
from orebody.engines.protocol import Combine, Partition, Position, Task
from orebody.engines.spark import bridge, executor
from orebody.engines.spark.executor import ExecutorPass, Opener, UnitOutcome

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

_LARGEST_WAVE = 512 * MB
_FAN_IN = 64
"""The most totals that the driver, or a task in the tree, adds up. Each level is a Spark stage."""
_MOST_ROUNDS = 8


class Collection(NamedTuple):
    """What `opener` makes of an RDD's elements, passed through a chain of tasks.

    Spark's partitions, taken in order, hold Orebody's partitions in order.
    """

    elements: Callable[[], "RDD[Any]"]
    """It may run jobs, so it is called inside `bridge.act`."""
    opener: Opener
    key: str | None
    chain: tuple[Task, ...] = ()
    sources: tuple[object, ...] = ()
    """Kept alive, since they may own the files that Spark would read again after a failure."""
    caches: tuple[object, ...] = ()
    """Kept alive, since each is unpersisted when it is dropped."""

    def work(self) -> ExecutorPass:
        definitions = [tasks.definition(task.name) for task in self.chain]
        return ExecutorPass(self.opener, self.chain, definitions)

    def through(self, ending: Callable[[int, Iterable[Any]], Iterable[Any]]) -> "RDD[Any]":
        """The RDD that one of `work()`'s methods yields."""
        elements = self.elements()
        return elements.mapPartitionsWithIndex(bridge.shipped(elements.context, ending))

    def records(self) -> "RDD[Any]":
        return self.through(self.work().records)

    def totals(self, combine: Combine) -> "Collection":
        """One partition for each of Spark's: the total of those that it holds."""
        return self._replace(opener=partial(self.work().total, combine), chain=(), key=None)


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
        units = _in_waves(
            context, name, parts, range(_count(context, name, parts)), memory, finished
        )
        for position, records, seconds in units:
            if stage and records is None:
                yield from stage.replay(position)
                continue
            outputs = [executor.partition(record) for record in records or ()]
            if stage:
                stage.keep(position, outputs, seconds)
            yield from outputs


def total(
    context: "SparkContext", parts: Collection, combine: Combine, journal: Journal, memory: int
) -> pa.Table | None:
    """Add the partitions up on the executors.

    With a checkpoint this takes a few rounds, and each round's total is kept as a unit. Its
    position holds the number of Spark's partitions, how many a round takes, and the round's first.
    """
    name = tasks.stage_name(parts.chain)
    count = _count(context, name, parts)
    add = partial(_total_of, context, name, parts.totals(combine), combine, memory)
    if not journal.enabled:
        return add(range(count))
    key = derived_key(stage_key(parts.key, parts.chain), "reduce", getattr(combine, "__name__", ""))
    width = max(1, count)
    if journal.claimed and key:
        width = max(4 * context.defaultParallelism, -(-count // _MOST_ROUNDS))
    with journaled(journal, name, key, None) as stage:
        finished = stage.all_finished()
        # A pass that was completed stands, even if the cluster has changed size since.
        for (then, taken), kept in Counter(position[:2] for position in finished).items():
            if kept * taken >= then:
                count, width = then, taken

        def round_total(first: int) -> Iterable[Partition]:
            if (position := (count, width, first)) in finished:
                return stage.replay(position)
            started = time.perf_counter()
            table = add(range(count)[first : first + width])
            outputs = [] if table is None else [Partition(position, table)]
            stage.keep(position, outputs, time.perf_counter() - started)
            return outputs

        rounds = map(round_total, range(0, count, width))
        return fold((part.table for outputs in rounds for part in outputs), combine)


def _total_of(
    context: "SparkContext",
    name: str,
    totals: Collection,
    combine: Combine,
    memory: int,
    indexes: range,
) -> pa.Table | None:
    """The total of Spark's partitions `indexes`. If they are many, a tree of tasks adds them."""
    while len(indexes) > _FAN_IN:
        groups = -(-len(indexes) // _FAN_IN)
        elements = cache(partial(_regrouped, totals, indexes, groups))
        totals = Collection(elements, executor.open_records, None).totals(combine)
        indexes = range(groups)
    units = _in_waves(context, name, totals, indexes, memory)
    records = (record for _, outputs, _ in units for record in outputs or ())
    return fold((executor.partition(record).table for record in records), combine)


def _regrouped(totals: Collection, indexes: range, groups: int) -> "RDD[Any]":
    """The totals at `indexes`, dealt out to `groups` of Spark's partitions."""
    from pyspark import RDD

    keyed = totals.records().map(lambda record: (record[0][0], record))
    # A shuffle computes all of its parent, and only Spark's Java side can leave a part out.
    java: Any = keyed.context._jvm
    wanted = java.PythonUtils.toSeq(list(indexes)).toSet()
    pruned = java.org.apache.spark.rdd.PartitionPruningRDD.create(keyed._jrdd.rdd(), wanted)
    some: RDD[Any] = RDD(pruned.toJavaRDD(), keyed.context, keyed._jrdd_deserializer)
    return some.partitionBy(groups, int).values()


def _count(context: "SparkContext", name: str, parts: Collection) -> int:
    return bridge.act(context, name, lambda: parts.elements().getNumPartitions())


def _in_waves(
    context: "SparkContext",
    name: str,
    parts: Collection,
    indexes: range,
    memory: int,
    finished: frozenset[Position] = frozenset(),
) -> Iterator[UnitOutcome]:
    """The units in Spark's partitions `indexes`, as many at a time as the driver can take.

    Collecting all at once could exhaust the driver, and Spark's own iterator runs one partition
    at a time. Most collections take a single wave.
    """
    # Java holds a job's results twice over, and may run out before it checks maxResultSize.
    heap = context._jvm.Runtime.getRuntime().maxMemory()  # type: ignore[union-attr]
    room = min(memory, _LARGEST_WAVE, heap // 4)
    done, width, total = 0, 4 * context.defaultParallelism, len(indexes)

    def run() -> list[UnitOutcome | None]:
        units = partial(parts.work().units, finished)
        bounded = partial(executor.within, room // width, units)
        # It is built for each wave, since PySpark notes the broadcasts that a user's function
        # refers to as it is pickled, and for the next job only.
        rdd = parts.through(bounded if width > 1 else units)
        return context.runJob(rdd, iter, indexes[done : done + width])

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
