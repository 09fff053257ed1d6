"""The Spark engine: the same tasks, in Spark's Python workers."""

import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from orebody._support import threads
from orebody.engines import tasks
from orebody.engines.base import BaseEngine, own
from orebody.engines.checkpoint.journal import journaled
from orebody.engines.checkpoint.keys import content_key, derived_key, task_key
from orebody.engines.local.engine import Local
from orebody.engines.machine import cores
from orebody.engines.memory import MB, CompilerRoom
from orebody.engines.protocol import Combine, Dialect, Partition, Query, Source, Task
from orebody.engines.spark import bridge, dataframes, executor, rdds, results, startup
from orebody.engines.spark.rdds import Collection
from orebody.errors import UsageError, import_extra
from orebody.files.read.inputs import PathLike

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext
    from pyspark.sql import SparkSession

_DEFAULT_TASK_MEMORY = 512 * MB
_UNITS_A_TASK = 8
_LIGHT_SPLITS = 1 * MB
_starting = threading.Lock()


class Spark(BaseEngine):
    """Runs jobs on Spark.

    It uses `session`, or the one that is running, and leaves it as it was. Failing those, it
    starts one on `master`, by default on this machine's cores, which lasts until `close`.
    The other settings are `Local`'s; `memory` sizes tasks and the driver's share of a job.

    >>> import orebody as ob
    >>> with ob.Spark(master="local[2]") as engine:  # doctest: +SKIP
    ...     len(ob.frequent_itemsets([["tea", "milk"], ["tea"]], min_count=1, engine=engine))
    3
    """

    dialect: Dialect = "spark"
    shares_memory = False

    def __init__(
        self,
        session: "SparkSession | None" = None,
        master: str | None = None,
        memory: str | int | None = None,
        threads: int | None = None,
        partitions: int | None = None,
        checkpoint: PathLike | None = None,
        log: PathLike | None = None,
    ) -> None:
        import_extra("pyspark", "spark")
        super().__init__(memory, threads, partitions, checkpoint, log)
        if session is not None and master is not None:
            raise UsageError("Give Spark a session or a master, not both.")
        self._compiler_room = CompilerRoom(None)  # the compiling is the executors'
        if memory is None:  # the driver's size says nothing about the executors'
            self.task_memory = min(self.task_memory, _DEFAULT_TASK_MEMORY)
        self._session = None if session is None else startup.checked(session)
        self._master = master
        self._owns_session = False

    @property
    def session(self) -> "SparkSession":
        """The session that jobs run in. Asking for it starts one, if need be."""
        with _starting:
            if self._session is None:
                self._session = startup.running(self._master)
            if self._session is None:
                self._session = startup.start(self._master, self.threads or cores(), self.limit)
                self._owns_session = True
            return self._session

    @property
    def slots(self) -> int:
        return self._context.defaultParallelism

    @property
    def driver(self) -> Local:
        return Local(self.limit, self.threads)

    def close(self) -> None:
        """Stop the session, if this engine started it.

        >>> import orebody as ob
        >>> engine = ob.Spark()
        >>> engine.close()
        """
        with _starting:
            if self._owns_session and self._session is not None:
                self._session.stop()
                self._session, self._owns_session = None, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def load(self, source: Source) -> Collection:
        if isinstance(source, dataframes.FrameSource):
            opener = source.opener(self._shares.partition, self.partitions)
            # Rows that Spark has shuffled come in another order each time, and so fall into other
            # partitions. With no key, what follows `cache` is filed under the content it finds.
            return Collection(lambda: source.tables, opener, key=None)
        from pyspark import cloudpickle

        splits = [
            cloudpickle.dumps(s) for s in source.splits(self._shares.partition, self.partitions)
        ]
        count = self._task_count(len(splits), rounds=1)
        elements = partial(_distribute, self._context, splits, count)
        key = self._journal.source_key(source)
        return Collection(cache(elements), executor.open_splits, key, sources=(source,))

    def map(self, task: Task, parts: Any) -> Collection:
        given = own(Collection, parts)
        return given._replace(key=task_key(given.key, task), chain=(*given.chain, task))

    def shuffle(self, parts: Any, key: str, groups: int) -> Collection:
        given = own(Collection, parts)
        reducers = self._task_count(groups, rounds=2)  # groups are uneven, unlike splits

        @cache
        def elements() -> "RDD[Any]":
            pieces = given.through(partial(given.work().pieces, key, groups, reducers))
            return pieces.partitionBy(reducers, int)

        opener = partial(executor.open_groups, key, groups, self.task_memory // 2)
        named = derived_key(given.key, "shuffle", key)
        return given._replace(elements=elements, opener=opener, key=named, chain=())

    def cache(self, parts: Any) -> Collection:
        from pyspark import StorageLevel

        parts = own(Collection, parts)

        def persist() -> _Persisted:
            # The records are bytes already; Spark's own serialized level would compress them.
            persisted = _Persisted(parts.records().persist(StorageLevel.MEMORY_AND_DISK_DESER))
            persisted.rdd._jrdd.count()  # Python's count() would copy them back into Python
            return persisted

        name = tasks.stage_name(parts.chain)
        with journaled(self._journal, name, None, None):  # only logged: it stays on the cluster
            kept = bridge.act(self._context, name, persist)
        key = derived_key(parts.key, "cache")
        if self._journal.checkpoint and key is None:
            digests = kept.rdd.mapPartitions(bridge.shipped(self._context, executor.digests))
            key = content_key(bridge.act(self._context, name, digests.collect))
        return Collection(lambda: kept.rdd, executor.open_records, key, (), parts.sources, (kept,))

    def collect(self, parts: Any) -> Generator[Partition, None, None]:
        given = own(Collection, parts)
        return threads.in_own_context(
            rdds.partitions(self._context, given, self._journal, self.memory)
        )

    def reduce(self, task: Task, parts: Any, combine: Combine) -> pa.Table | None:
        mapped = self.map(task, parts)
        return rdds.total(self._context, mapped, combine, self._journal, self.memory)

    def sql(self, query: Query) -> Collection:
        inputs = {name: own(Collection, given.parts) for name, given in query.inputs.items()}

        @cache
        def elements() -> "RDD[bytes]":
            session = startup.for_queries(self.session)
            tables = {
                name: results.frame_of(session, inputs[name], given.schema, given.position)
                for name, given in query.inputs.items()
            }
            return dataframes.tables_of(session.sql(query.text, dict(query.parameters), **tables))

        opener = partial(_open_answer, query.finish, self._shares.partition)
        sources = tuple(source for parts in inputs.values() for source in parts.sources)
        caches = tuple(kept for parts in inputs.values() for kept in parts.caches)
        return Collection(elements, opener, None, (), sources, caches)

    @property
    def _context(self) -> "SparkContext":
        return bridge.alive(self.session.sparkContext)

    def _task_count(self, units: int, rounds: int) -> int:
        """A Spark task costs far more than a unit, so each takes several. Tasks come in whole
        rounds, at least `rounds` of them, so that the last leaves no core idle."""
        slots = self.slots
        return max(1, min(units, slots * max(rounds, -(-units // (_UNITS_A_TASK * slots)))))


class _Persisted:
    """A persisted RDD that is released once no collection needs it."""

    def __init__(self, rdd: "RDD[Any]") -> None:
        self.rdd = rdd
        # The collector may strike during a call to Java, so another thread makes this one.
        weakref.finalize(self, threads.start, partial(_unpersist, rdd)).atexit = False


def _unpersist(rdd: "RDD[Any]") -> None:
    if rdd.context._jsc is not None:
        with suppress(Exception):  # the session may be stopping
            rdd.unpersist()


def _distribute(context: "SparkContext", splits: list[bytes], count: int) -> "RDD[Any]":
    numbered = list(enumerate(splits))
    groups = [
        numbered[len(splits) * n // count : len(splits) * (n + 1) // count] for n in range(count)
    ]
    if max(sum(len(split) for _, split in group) for group in groups) <= _LIGHT_SPLITS:
        return context.parallelize(groups, count).flatMap(list)
    # Spark sends a parallelized partition again with every task that descends from it, cached or
    # not, and refuses large ones. A shuffle leaves data from the driver on the executors instead.
    addressed = [(n, split) for n, group in enumerate(groups) for split in group]
    moved = context.parallelize(addressed, len(addressed)).partitionBy(count, int)
    return moved.values().mapPartitions(sorted)


def _open_answer(
    finish: Callable[[Iterator[pa.Table]], Iterator[pa.Table]],
    size: int,
    index: int,
    tables: Iterable[bytes],
) -> Iterator[Partition]:
    for number, table in enumerate(finish(dataframes.gathered(tables, size))):
        yield Partition((index, number), table)
