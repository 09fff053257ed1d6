"""What runs in Spark's Python workers."""

import gc
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple
from zipimport import zipimporter

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_numpy
from orebody.engines import ipc, tasks
from orebody.engines.base import fold
from orebody.engines.checkpoint.keys import partition_digest
from orebody.engines.local.shuffle import Groups, sort_by_key
from orebody.engines.local.storage import Shelf, Storage
from orebody.engines.protocol import Combine, Partition, Position, Task
from orebody.engines.sources import TableSplit
from orebody.engines.spark import records
from orebody.engines.spark.records import Record

Batches = Iterable[pa.RecordBatch]
Opener = Callable[[int, Batches], Iterable[Partition]]
"""Makes partitions of the rows of the Spark task with a given number."""
Ending = Callable[[int, Batches], Iterable[Record]]
ROW_ID = "row_id"
"""The column of `monotonically_increasing_id()`, which leads rows that are not records."""
ROW_ID_BITS = 33
"""Below these it counts rows, and above them partitions."""
_DEALT_BYTES = 16 << 20
"""Small partitions are dealt together, since each piece costs a record."""
_SECONDS_BETWEEN_COLLECTIONS = 3
_next_collection = 0.0


class UnitEnd(NamedTuple):
    """The head of the record that follows a unit's outputs."""

    position: Position
    seconds: float | None
    """None if the driver has the outputs already."""


def tidy_worker() -> None:
    """Spare this worker's next task two chores that would take longer than most tasks do.

    Between tasks PySpark collects garbage, which walks all of Numba and pandas. Most times we hide
    them from that one collection. It also has each cached zip importer read its archive again.
    """
    global _next_collection
    if time.monotonic() < _next_collection:
        gc.freeze()
        gc.callbacks.append(_unfreeze)
    else:
        _next_collection = time.monotonic() + _SECONDS_BETWEEN_COLLECTIONS
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            sys.path_importer_cache.pop(path, None)


def _unfreeze(phase: str, collection: dict[str, Any]) -> None:
    if phase == "stop" and collection["generation"] == 2:
        gc.unfreeze()
        gc.callbacks.remove(_unfreeze)


def sent_file(name: str) -> str:
    """The path of this executor's copy of a file from the driver."""
    from pyspark import SparkFiles

    return SparkFiles.get(name)


def by_task(batches: Batches) -> Iterator[tuple[int, Batches]]:
    """The rows of a Spark partition, which are nearly always those of a single task."""
    from pyspark import TaskContext

    batches = (batch for batch in batches if len(batch))
    if (first := next(batches, None)) is None:
        return
    if first.schema.names[0] != ROW_ID:
        for task, runs in groupby(_runs(chain([first], batches)), itemgetter(0)):
            yield task, map(itemgetter(1), runs)
        return
    task, row = divmod(first[0][0].as_py(), 1 << ROW_ID_BITS)
    if row and (context := TaskContext.get()):  # Spark numbers local rows before it deals them out
        task = context.partitionId()
    yield task, (batch.drop_columns(ROW_ID) for batch in chain([first], batches))


def _runs(batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        numbers = to_numpy(batch.column("task"))
        for start, end in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(numbers)]):
            yield int(numbers[start]), batch.slice(start, end - start)


def gathered(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Small tables, joined into tables of about `size` bytes."""
    waiting: list[pa.Table] = []
    held = 0
    for table in tables:
        if waiting and held + table.nbytes > size:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, held = [], 0
        waiting.append(table)
        held += table.nbytes
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def written(ending: Ending, batches: Batches) -> Iterator[pa.RecordBatch]:
    for task, rows in by_task(batches):
        yield from records.write(task, ending(task, rows))


def open_records(task: int, rows: Batches) -> Iterator[Partition]:
    return (Partition(position, ipc.decode(data)) for position, data in records.read(rows))


def open_renumbered(task: int, rows: Batches) -> Iterator[Partition]:
    return (Partition((task, n), part.table) for n, part in enumerate(open_records(task, rows)))


def open_with_shared(
    definition: tasks.Definition, call: Task, task: int, rows: Batches
) -> Iterator[Partition]:
    """Run `call` on the partitions, sharing the table that comes before them, if one does."""
    parts = open_records(task, rows)
    if (first := next(parts, None)) and not first.position:
        call = call._replace(shared={**call.shared, "whole": first.table})
        yield from (made for part in parts for made in tasks.run_chain([call], part))


def open_held(
    shares: Sequence[Sequence[tuple[Position, TableSplit]]], task: int, rows: Batches
) -> Iterator[Partition]:
    return (Partition(position, split.table) for position, split in shares[task])


def open_splits(
    shares: Sequence[Sequence[tuple[int, bytes]]] | None, task: int, rows: Batches
) -> Iterator[Partition]:
    """Read pickled splits: this task's share, or else those in its rows."""
    for number, split in shares[task] if shares else records.read(rows):
        yield from tasks.read(number, pickle.loads(split))


def open_groups(
    key: str, groups: int, memory: int, pieces: Opener, task: int, rows: Batches
) -> Iterator[Partition]:
    ordered = (s for piece in pieces(task, rows) for s in sort_by_key(piece.table, key, groups))
    grouped = Groups(ordered, Shelf(Storage(memory)), memory)
    for group in grouped.numbers():
        yield from grouped.read(group)


class ExecutorPass(NamedTuple):
    """One pass over a task's rows. Each method that yields records is a way for it to end."""

    opener: Opener
    chain: tuple[Task, ...]
    definitions: Sequence[tasks.Definition]
    """Unpickling these registers the chain's tasks in the worker."""

    def outputs(self, task: int, rows: Batches) -> Iterator[Partition]:
        for part in self.opener(task, rows):
            yield from tasks.run_chain(self.chain, part)

    def total(self, combine: Combine, task: int, rows: Batches) -> Iterator[Partition]:
        """The outputs added up into one partition, or none if there are none."""
        table = fold((part.table for part in self.outputs(task, rows)), combine)
        if table is not None:
            yield Partition((task,), table)

    def records(self, task: int, rows: Batches, readers: int | None = None) -> Iterator[Record]:
        """For the task of the same number, or else dealt out to so many `readers`."""
        for position, table in self.outputs(task, rows):
            yield Record(task % readers if readers else task, position, ipc.encode(table))

    def shared(self, task: int, rows: Batches) -> Iterator[Record]:
        return (record._replace(head=()) for record in self.records(task, rows))

    def records_and_total(
        self,
        definition: tasks.Definition,
        counting: Task,
        combine: Combine,
        task: int,
        rows: Batches,
    ) -> Iterator[Record]:
        """Unpickling the `definition` registers `counting`, whose total goes to the driver."""
        counts: list[pa.Table] = []
        for part in self.outputs(task, rows):
            yield Record(task, part.position, ipc.encode(part.table))
            counts += (made.table for made in tasks.run_chain([counting], part))
        if (total := fold(counts, combine)) is not None:
            yield Record(records.DRIVER, (), ipc.encode(total))

    def digests(self, task: int, rows: Batches) -> Iterator[Record]:
        return (Record(task, partition_digest(part)) for part in self.outputs(task, rows))

    def units(
        self, finished: frozenset[Position], after: Position, task: int, rows: Batches
    ) -> Iterator[Record]:
        """Each unit's outputs and then its end, for the units that come `after` a position."""
        for part in (part for part in self.opener(task, rows) if part.position > after):
            started, wanted = time.perf_counter(), part.position not in finished
            for position, table in tasks.run_chain(self.chain, part) if wanted else ():
                yield Record(task, position, ipc.encode(table))
            seconds = time.perf_counter() - started if wanted else None
            yield Record(task, UnitEnd(part.position, seconds))

    def dealt(
        self, key: str, groups: int, readers: int, task: int, rows: Batches
    ) -> Iterator[Record]:
        for reader, piece in self._pieces(key, groups, readers, task, rows):
            yield Record(reader, (), ipc.encode(piece))

    def own_pieces(
        self, key: str, groups: int, readers: int, task: int, rows: Batches
    ) -> Iterator[Partition]:
        """For an input that is all in task 0, and that every reader has."""
        pieces = self._pieces(key, groups, readers, 0, ())
        return (Partition((), piece) for reader, piece in pieces if reader == task)

    def _pieces(
        self, key: str, groups: int, readers: int, task: int, rows: Batches
    ) -> Iterator[tuple[int, pa.Table]]:
        """Rows for each reader. A reader owns a range of groups, which keeps them in order."""
        firsts = np.arange(readers + 1) * groups // readers
        for some in gathered((part.table for part in self.outputs(task, rows)), _DEALT_BYTES):
            for table in sort_by_key(some, key, groups):
                cuts = table.bounds[np.searchsorted(table.keys, firsts)].tolist()
                for reader, (start, end) in enumerate(pairwise(cuts)):
                    if end > start:
                        yield reader, pa.Table.from_batches([table.rows.slice(start, end - start)])


def within(room: int, width: int, ending: Ending, task: int, rows: Batches) -> Iterator[Record]:
    """A task's records while they fit in its share of `room`, and then one whose head is None.

    The first of the `width` tasks has half, so that a preview needs no other.
    """
    room //= 2 * (width - 1) if task else min(2, width)
    for record in ending(task, rows):
        if (room := room - len(record.data)) < 0:
            yield Record(task, None)
            return
        yield record
