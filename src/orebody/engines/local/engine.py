"""The local engine: threads in this process, and disk for what memory cannot hold."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from orebody._support import progress
from orebody._support.threads import each, in_own_context
from orebody._support.wording import size_text
from orebody.engines import tasks
from orebody.engines.base import BaseEngine, fold, own
from orebody.engines.checkpoint.journal import StageJournal, journaled
from orebody.engines.checkpoint.keys import (
    content_key,
    derived_key,
    partition_digest,
    stage_key,
    task_key,
)
from orebody.engines.local.shuffle import Groups, sort_by_key
from orebody.engines.local.storage import Fetch, Shelf, Storage, footprint
from orebody.engines.local.stream import Stream, Unit
from orebody.engines.machine import cores
from orebody.engines.memory import Trimmer, limit_for
from orebody.engines.protocol import (
    Combine,
    Dialect,
    JobKind,
    Partition,
    Position,
    Query,
    Source,
    Split,
    Task,
)
from orebody.engines.sources import TableSplit
from orebody.engines.tasks import StopFlag
from orebody.files.read.inputs import PathLike

Output = TypeVar("Output")
Reader = Callable[[], Iterable[Partition]]
_FEWEST_KEPT_SLOTS = 4
"""So that a crash loses little even on one thread, and more threads can share what is left."""


class Pipeline(NamedTuple):
    """A lazy collection: what its readers yield, passed through a chain of tasks."""

    readers: Callable[[], Sequence[Reader]]
    key: str | None
    chain: tuple[Task, ...] = ()
    at_hand: bool = False
    """The readers have nothing to compute: their tables are in memory or spilled."""


class Local(BaseEngine):
    """Runs jobs on this machine.

    Args:
        memory: A limit such as `"2GB"`. By default, 60% of what the machine or container allows.
        threads: The most tasks that run at once. By default, one for each core.
        partitions: Cut the input into at least this many pieces.
        checkpoint: A folder that keeps finished work, so that a stopped job resumes.
        log: A file that gets the job's events, as JSON Lines.

    >>> import orebody as ob
    >>> engine = ob.Local(memory="2GB", threads=4)
    >>> len(ob.frequent_itemsets([["tea", "milk"], ["tea"]], min_count=1, engine=engine))
    3
    """

    dialect: Dialect = "duckdb"

    def __init__(
        self,
        memory: str | int | None = None,
        threads: int | None = None,
        partitions: int | None = None,
        checkpoint: PathLike | None = None,
        log: PathLike | None = None,
    ) -> None:
        super().__init__(memory, threads, partitions, checkpoint, log)
        self._workers = min(self.threads or cores(), self._shares.lanes)
        self._capped = self._workers < (self.threads or cores())
        """Whether memory holds the threads back, and the user has yet to hear of it."""
        if self._journal.checkpoint:
            self._journal.checkpoint.new_slots = max(self._workers, _FEWEST_KEPT_SLOTS)
        self._log = log
        self._storage = Storage(self._shares.kept)

    @property
    def shares_memory(self) -> bool:
        """Releases before 0.3.0 cut a checkpointed job as for a cluster, and their finished units
        are found only by cutting it the same way."""
        checkpoint = self._journal.checkpoint
        return checkpoint is None or checkpoint.slots() is not None

    @property
    def slots(self) -> int:
        """A checkpointed job stays cut as it began, so that it resumes on any number of threads."""
        checkpoint = self._journal.checkpoint
        return (checkpoint and checkpoint.slots()) or self._workers

    @property
    def driver(self) -> "Local":
        return self._within(self.limit) if self._journal.checkpoint else self

    def _within(self, share: int) -> "Local":
        """An engine with no checkpoint, that takes a share of this one's limit."""
        engine = Local(share, self.threads)
        engine._compiler_room, engine._capped = self._compiler_room, False
        return engine

    def __reduce__(self) -> tuple[Any, ...]:
        checkpoint = self._journal.checkpoint and self._journal.checkpoint.folder
        return Local, (self.limit, self.threads, self.partitions, checkpoint, self._log)

    @contextmanager
    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None = None
    ) -> Iterator[None]:
        if self._capped:
            self._capped, wanted = False, self.threads or cores()
            (progress.warn if self.threads else progress.note)(
                f"Running {self._workers} threads, not {wanted}: no more tasks fit in "
                f"{size_text(self.limit)} at once. {wanted} would need "
                f"--memory {limit_for(wanted) // 10**9}GB (memory=)."
            )
        with super().job(kind, options, source):
            yield

    def load(self, source: Source) -> Pipeline:
        splits = source.splits(self._shares.partition, self.partitions)
        readers = [partial(_read, source, index, split) for index, split in enumerate(splits)]
        at_hand = all(isinstance(split, TableSplit) for split in splits)
        return Pipeline(lambda: readers, self._journal.source_key(source), at_hand=at_hand)

    def map(self, task: Task, parts: Any) -> Pipeline:
        parts = own(Pipeline, parts)
        return Pipeline(parts.readers, task_key(parts.key, task), (*parts.chain, task))

    def shuffle(self, parts: Any, key: str, groups: int) -> Pipeline:
        tables = self._compute(
            parts,
            lambda part: sort_by_key(part.table, key, groups),
            lambda table: table.rows.nbytes,
        )
        with closing(tables):
            grouped = Groups(tables, Shelf(self._storage), self._shares.in_flight)
        readers = [partial(grouped.read, group) for group in grouped.numbers()]
        return Pipeline(lambda: readers, derived_key(parts.key, "shuffle", key), at_hand=True)

    def cache(self, parts: Any) -> Pipeline:
        if (parts := own(Pipeline, parts)).at_hand:
            return parts
        shelf = Shelf(self._storage)

        def keep(part: Partition) -> list[Reader]:
            return [partial(_fetch, part.position, shelf.keep(part.table))]

        readers = list(self._compute(parts, keep, lambda reader: 0))
        kept = Pipeline(lambda: readers, derived_key(parts.key, "cache"), at_hand=True)
        if self._journal.checkpoint and kept.key is None:
            digests = self._compute(kept, lambda part: [partition_digest(part)], len)
            return kept._replace(key=content_key(digests))
        return kept

    def collect(self, parts: Any) -> Generator[Partition, None, None]:
        if (parts := own(Pipeline, parts)).at_hand:
            return (part for reader in parts.readers() for part in reader())
        outputs = self._compute(parts, lambda part: (part,), lambda part: footprint(part.table))
        return in_own_context(outputs) if self._journal.enabled else outputs

    def reduce(self, task: Task, parts: Any, combine: Combine) -> pa.Table | None:
        return fold((part.table for part in self.collect(self.map(task, parts))), combine)

    def sql(self, query: Query) -> Pipeline:
        from orebody.engines.local import duck

        def read() -> Iterator[Partition]:
            tables = duck.run(
                query, read=self.collect, memory=self._shares.usable, threads=self._workers
            )
            return (Partition((0, number), table) for number, table in enumerate(tables))

        return Pipeline(lambda: [read], key=None)

    def _compute(
        self,
        parts: Any,
        finish: Callable[[Partition], Iterable[Output]],
        size: Callable[[Output], int],
    ) -> Generator[Output, None, None]:
        """Stream what `finish`, on the tasks' threads, makes of each partition."""
        parts = own(Pipeline, parts)
        readers = parts.readers()
        if parts.chain and all(task.inline for task in parts.chain) and not self._journal.enabled:
            # Handing work to other threads and back would take longer than the work.
            for outputs in each(partial(_outputs, parts.chain, finish), readers, self._workers):
                yield from outputs
            return
        name = tasks.stage_name(parts.chain)
        trim = Trimmer(self.limit)

        def finished(unit: "Unit[Partition]", stop: StopFlag) -> "Iterator[Output]":
            for part in unit(stop):
                yield from finish(part)
                del part
                trim()

        def feed(index: int) -> "Iterator[Unit[Output]]":
            return map(partial(partial, finished), _units(index, readers[index], parts, stage))

        with ExitStack() as stack:
            stage = None
            if self._journal.enabled and parts.chain:
                key = stage_key(parts.key, parts.chain)
                stage = stack.enter_context(journaled(self._journal, name, key, len(readers)))
            yield from Stream(
                [partial(feed, index) for index in range(len(readers))],
                workers=self._workers,
                room=self._shares.in_flight,
                size=size,
                stage=name,
            ).run()


def computed_elsewhere(task: Task, parts: Any, readers: Callable[[], Sequence[Reader]]) -> Pipeline:
    """What `task` makes of `parts`, when `readers` can fetch that from other machines."""
    return Pipeline(readers, derived_key(task_key(own(Pipeline, parts).key, task), "adopt"))


def _read(source: Source, index: int, split: Split) -> Iterator[Partition]:
    """`source` is here to be kept alive: it may own the files that its splits read."""
    return tasks.read(index, split)


def _outputs(
    chain: Sequence[Task], finish: Callable[[Partition], Iterable[Output]], reader: Reader
) -> list[Output]:
    made = (output for part in reader() for output in tasks.run_chain(chain, part))
    return [output for part in made for output in finish(part)]


def _fetch(position: Position, fetch: Fetch) -> list[Partition]:
    return [Partition(position, fetch())]


def _units(
    index: int, reader: Reader, parts: Pipeline, stage: StageJournal | None
) -> Iterator[Unit[Partition]]:
    """A unit for each partition that `reader` yields. Finished units come from the journal."""
    if stage is None:
        yield from (partial(tasks.run_chain, parts.chain, part) for part in reader())
        return
    positions = stage.inputs(index)
    if positions is not None and all(map(stage.finished, positions)):
        yield from (partial(_replay, stage, position) for position in positions)
        return
    positions = []
    for part in reader():
        positions.append(part.position)
        if stage.finished(part.position):
            yield partial(_replay, stage, part.position)
        else:
            yield partial(_run_and_keep, stage, parts.chain, part)
    stage.note_inputs(index, positions)


def _replay(stage: StageJournal, position: Position, stop: StopFlag) -> Iterator[Partition]:
    return stage.replay(position)


def _run_and_keep(
    stage: StageJournal, chain: Sequence[Task], part: Partition, stop: StopFlag
) -> Iterator[Partition]:
    return stage.run(part.position, tasks.run_chain(chain, part, stop))
