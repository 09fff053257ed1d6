"""The Spark engine: the same tasks, in Spark's Python workers."""

import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from orebody._support import threads
from orebody.engines import tasks
from orebody.engines.base import BaseEngine, fold, own
from orebody.engines.checkpoint.journal import journaled
from orebody.engines.checkpoint.keys import content_key, derived_key, task_key
from orebody.engines.local.engine import Local
from orebody.engines.machine import cores
from orebody.engines.memory import MB, CompilerRoom
from orebody.engines.protocol import Combine, Dialect, Partition, Query, Source, Task
from orebody.engines.sources import TableSplit
from orebody.engines.spark import (
    collection,
    dataframes,
    executor,
    fetching,
    records,
    results,
    startup,
)
from orebody.engines.spark.collection import SMALL_BYTES, Collection, Fetch, Lease
from orebody.engines.spark.executor import Ending
from orebody.engines.spark.links import Link, link_to, stop_session
from orebody.errors import EngineError, OrebodyError, UsageError, import_extra
from orebody.files.read.inputs import PathLike

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_DEFAULT_TASK_MEMORY = 512 * MB
_UNITS_A_TASK = 8
_BYTES_FOR_A_TASK = 16 * MB
_MOST_FETCHED_AT_CLOSE = 64 * MB
_starting = threading.Lock()


class Spark(BaseEngine):
    """Runs jobs on Spark.

    It uses `session`, or the one that is running, and leaves it as it was. Failing those, it
    starts one on `master`, by default on this machine's cores, which lasts until `close`.
    A session may be a classic one or Spark Connect's, whose `master` is like `sc://host:15002`.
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
        self._owns_session = self.closed = False
        self._outliving: weakref.WeakKeyDictionary[Fetch, bool] = weakref.WeakKeyDictionary()
        """What can outlive the session, and whether it now has."""

    @property
    def session(self) -> "SparkSession":
        """The session that jobs run in. Asking for it starts one, if need be."""
        with _starting:
            self.closed = False
            if self._session is None:
                self._session = startup.running(self._master)
            if self._session is None:
                self._session = startup.start(self._master, self.threads or cores(), self.limit)
                self._owns_session = True
            return self._session

    @property
    def slots(self) -> int:
        return link_to(self.session).slots()

    @property
    def checkpointed(self) -> bool:
        return self._journal.checkpoint is not None

    @property
    def driver(self) -> Local:
        return Local(self.limit, self.threads)

    def close(self) -> None:
        """Stop the session, if this engine started it. Results of modest size stay readable.

        >>> import orebody as ob
        >>> engine = ob.Spark()
        >>> engine.close()
        """
        try:
            for fetch in list(self._outliving) if self._owns_session else ():
                with suppress(OrebodyError):  # whoever reads the result will hear of it
                    self._outliving[fetch] = fetch() is not None
        finally:
            self._stop()

    def _stop(self) -> None:
        with _starting:
            if self._owns_session and self._session is not None:
                stop_session(self._session)
                self._session, self._owns_session, self.closed = None, False, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._stop() if error else self.close()

    def load(self, source: Source) -> Collection:
        self.closed = False
        if isinstance(source, dataframes.FrameSource):
            # Rows that Spark has shuffled come in another order each time, and so fall into other
            # partitions. With no key, what follows `cache` is filed under the content it finds.
            opener = source.opener(self._shares.partition, self.partitions)
            return Collection(source.rows, opener, None)
        splits = source.splits(self._shares.partition, self.partitions)
        held = [split.table.nbytes for split in splits if isinstance(split, TableSplit)]
        if len(held) == len(splits) and self._is_small(sum(held)):
            return self._held([part for each in enumerate(splits) for part in tasks.read(*each)])
        parts = collection.of_splits(self._link, splits, self._task_count(len(splits)))
        return parts._replace(key=self._journal.source_key(source), needs=(source,))

    def map(self, task: Task, parts: Any) -> Collection:
        given = own(Collection, parts)
        return given._replace(key=task_key(given.key, task), chain=(*given.chain, task))

    def shuffle(self, parts: Any, key: str, groups: int) -> Collection:
        given, link = own(Collection, parts), self._link
        pieces: executor.Opener = executor.open_records
        if given.fetch and given.small and given.light:
            # Every task gets all the input, and picks out its own groups.
            readers, whole = self._task_count(groups), collection.held(link, given.fetch(), 1)
            work = whole._replace(chain=given.chain).work()
            rows = collection.numbered(link, readers)
            pieces = partial(work.own_pieces, key, groups, readers)
        else:
            readers = self._task_count(groups, rounds=2)  # groups are uneven, unlike splits
            rows = given.dealt(link, partial(given.work().dealt, key, groups, readers), readers)
        opener = partial(executor.open_groups, key, groups, self.task_memory // 2, pieces)
        named = derived_key(given.key, "shuffle", key)
        return Collection(rows, opener, readers, named, needs=given.needs, made_by=given.stage)

    def cache(self, parts: Any) -> Collection:
        given = own(Collection, parts)
        if given.kept and not given.chain:
            return given
        if given.small and given.light:
            return self._held(list(self.collect(given)))
        return self._cached(given, given.work().records)[0]

    def cache_and_reduce(
        self, parts: Any, task: Task, combine: Combine
    ) -> tuple[Collection, pa.Table | None]:
        given = own(Collection, parts)
        if given.n_tasks is None or given.n_tasks > fetching.MOST_TOTALS:
            return (kept := self.cache(given)), self.reduce(task, kept, combine)
        ending = partial(given.work().records_and_total, tasks.definition(task.name), task, combine)
        kept, totals = self._cached(given, ending)
        return kept, fold(totals, combine)

    def _cached(self, given: Collection, ending: Ending) -> tuple[Collection, list[pa.Table]]:
        """Also the tables that `ending` addresses to the driver."""
        link, lease, name = self._link, Lease(), given.stage
        frame = cache(lambda: link.keep(given.through(link, ending), lease.later))
        with journaled(self._journal, name, None, None):  # only logged: it stays on the cluster
            reports, totals = fetching.reports_of(link, name, frame)
        rows = cache(lambda: frame().where(records.FOR_TASKS))
        count, key = max(reports, default=0) + 1, derived_key(given.key, "cache")
        needs, size = (*given.sources, lease), sum(report.nbytes for report in reports.values())
        kept = Collection(rows, executor.open_records, count, key, needs=needs, kept=True)
        if 2 * (enough := max(2 * self.slots, size // _BYTES_FOR_A_TASK)) < count:
            kept = kept._replace(enough=enough)
        if size <= _MOST_FETCHED_AT_CLOSE:
            read = partial(fetching.in_stretches, link, name, rows, reports, self.memory)
            self._outliving[fetch := cache(lambda: list(executor.open_records(0, read())))] = False
            kept = kept._replace(fetch=fetch, small=self._is_small(size))
        if self._journal.checkpoint and key is None:
            digests = fetching.fetched(link, name, partial(kept.through, link, kept.work().digests))
            kept = kept._replace(key=content_key(head for head, _ in records.read(digests)))
        return kept, totals

    def collect(self, parts: Any) -> Generator[Partition, None, None]:
        given = own(Collection, parts)
        if given.fetch and self._runs_in_driver(given):
            return (made for part in given.fetch() for made in tasks.run_chain(given.chain, part))
        return threads.in_own_context(
            fetching.partitions(self._link, given, self._journal, self.memory)
        )

    def reduce(self, task: Task, parts: Any, combine: Combine) -> pa.Table | None:
        mapped = self.map(task, parts)
        if self._runs_in_driver(mapped):
            return fold((part.table for part in self.collect(mapped)), combine)
        return fetching.total(self._link, mapped, combine, self._journal, self.memory)

    def combined(self, parts: Any, combine: Combine) -> Collection:
        return own(Collection, parts).totals(self._link, combine, 1)

    def map_with(self, task: Task, parts: Any, whole: Any) -> Collection:
        return own(Collection, parts).mapped_with(self._link, task, own(Collection, whole))

    def joined(self, several: Sequence[Any]) -> Collection:
        given = [own(Collection, parts) for parts in several]
        if len(given) <= 1:
            return given[0] if given else self._held([])
        given = [self.cache(parts) if parts.n_tasks is None else parts for parts in given]
        link, firsts = self._link, [0, *accumulate(parts.n_tasks or 0 for parts in given)]

        def rows_of(parts: Collection, first: int) -> "DataFrame":
            frame = parts.as_records(link)
            return frame.selectExpr(f"task + {first} as task", "place", "head", "data")

        rows = cache(lambda: collection.union(list(map(rows_of, given, firsts))))
        needs = tuple(need for parts in given for need in parts.needs)
        return Collection(rows, executor.open_renumbered, firsts[-1], needs=needs)

    def sql(self, query: Query) -> Collection:
        inputs = {name: own(Collection, given.parts) for name, given in query.inputs.items()}
        link, lease = self._link, Lease()

        @cache
        def rows() -> "DataFrame":
            tables = {
                name: results.frame_of(link, inputs[name], given.schema, given.position)
                for name, given in query.inputs.items()
            }
            return dataframes.with_row_ids(link.sql(query, tables, lease.later))

        needs = (lease, *(need for parts in inputs.values() for need in parts.needs))
        opener = partial(_open_answer, query.finish, self._shares.partition)
        return Collection(rows, opener, None, needs=needs)

    @property
    def _link(self) -> Link:
        if self.closed:
            raise EngineError(
                "These rows were on a Spark session that has been stopped.\n"
                "Write or collect a result before its engine is closed."
            )
        return link_to(self.session)

    def _is_small(self, nbytes: int) -> bool:
        """Data that the user has asked to cut, or to follow in a journal, stays with Spark."""
        return nbytes <= SMALL_BYTES and not (self.partitions or self._journal.enabled)

    def _runs_in_driver(self, parts: Collection) -> bool:
        outlived = parts.fetch is not None and self._outliving.get(parts.fetch, False)
        return outlived or (parts.small and parts.light)

    def _held(self, parts: list[Partition]) -> Collection:
        held = collection.held(self._link, parts, self._task_count(len(parts)))
        assert held.fetch
        self._outliving[held.fetch] = False
        return held

    def _task_count(self, units: int, rounds: int = 1) -> int:
        """A Spark task costs far more than a unit, so each takes several. Tasks come in whole
        rounds, at least `rounds` of them, so that the last leaves no core idle."""
        slots = self.slots
        return max(1, min(units, slots * max(rounds, -(-units // (_UNITS_A_TASK * slots)))))


def _open_answer(
    finish: Callable[[Iterator[pa.Table]], Iterator[pa.Table]],
    size: int,
    task: int,
    rows: executor.Batches,
) -> Iterator[Partition]:
    tables = (pa.Table.from_batches([batch]) for batch in rows)
    for number, table in enumerate(finish(executor.gathered(tables, size))):
        yield Partition((task, number), table)
