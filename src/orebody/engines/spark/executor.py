"""What runs in Spark's Python workers.

Between stages a partition travels as a record: its position and its table as Arrow bytes.
"""

import functools
import gc
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from zipimport import zipimporter

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody.engines import ipc, tasks
from orebody.engines.base import fold
from orebody.engines.checkpoint.keys import partition_digest
from orebody.engines.local.shuffle import Groups, sort_by_key
from orebody.engines.local.storage import Shelf, Storage
from orebody.engines.protocol import Combine, Partition, Position, Task

EncodedPartition = tuple[Position, bytes]
Opener = Callable[[int, Iterable[Any]], Iterable[Partition]]
"""Makes partitions of the elements of the Spark partition with a given index."""
UnitOutcome = tuple[Position, list[EncodedPartition] | None, float]
"""An input's position, outputs and seconds; no outputs if the driver has them."""
Message = tuple[str, tuple[Any, ...]]


class Relay(progress.Listener):
    """Keeps a task's messages, for the driver to repeat."""

    def __init__(self) -> None:
        self.messages: list[Message] = []

    def note(self, text: str) -> None:
        self.messages.append(("note", (text,)))

    def warn(self, text: str) -> None:
        self.messages.append(("warn", (text,)))

    def event(self, kind: str, fields: dict[str, Any]) -> None:
        self.messages.append(("event", (kind, fields)))


def tidy_worker(ours: bool) -> None:
    """Spare this worker's next task two chores that would take longer than most tasks do.

    Between tasks PySpark collects garbage, which walks all of Numba and pandas, and it has
    every cached zip importer read its archive again. Freezing would change how the user's own
    tasks are collected, so it is only for a session that Orebody started.
    """
    if ours:
        _freeze_after_imports(len(sys.modules))
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            sys.path_importer_cache.pop(path, None)


@functools.lru_cache(maxsize=1)
def _freeze_after_imports(modules: int) -> None:
    gc.collect()
    gc.freeze()


def record(part: Partition) -> EncodedPartition:
    return part.position, ipc.encode(part.table).to_pybytes()


def partition(record: EncodedPartition) -> Partition:
    return Partition(record[0], ipc.decode(record[1]))


def size_of(unit: UnitOutcome) -> int:
    return sum(len(data) for _, data in unit[1] or ())


def within(
    room: int, units: Callable[..., Iterable[UnitOutcome]], index: int, elements: Iterable[Any]
) -> Sequence[UnitOutcome | None]:
    """A Spark partition's units, or just None as soon as they pass `room` bytes."""
    held = []
    for unit in units(index, elements):
        if (room := room - size_of(unit)) < 0:
            return [None]
        held.append(unit)
    return held


def digests(records: Iterable[EncodedPartition]) -> Iterator[str]:
    return map(partition_digest, map(partition, records))


def open_records(index: int, records: Iterable[EncodedPartition]) -> Iterator[Partition]:
    return map(partition, records)


def open_splits(index: int, splits: Iterable[tuple[int, bytes]]) -> Iterator[Partition]:
    for number, split in splits:
        yield from tasks.read(number, pickle.loads(split))


def open_groups(
    key: str, groups: int, memory: int, index: int, pieces: Iterable[tuple[int, EncodedPartition]]
) -> Iterator[Partition]:
    """Pieces arrive in any order, so they wait on a shelf until all are here."""
    shelf = Shelf(Storage(memory))
    waiting = {position: shelf.keep(ipc.decode(data)) for _, (position, data) in pieces}
    del shelf
    tables = (waiting.pop(position)() for position in sorted(waiting))
    ordered = (rows for table in tables for rows in sort_by_key(table, key, groups))
    grouped = Groups(ordered, Shelf(Storage(memory)), memory)
    for group in grouped.numbers():
        yield from grouped.read(group)


class ExecutorPass(NamedTuple):
    """One pass over a Spark partition. Each method is a way for the pass to end."""

    opener: Opener
    chain: tuple[Task, ...]
    definitions: Sequence[tasks.Definition]
    """Unpickling these registers the chain's tasks in the worker."""

    def outputs(self, index: int, elements: Iterable[Any]) -> Iterator[Partition]:
        return self._run(self.opener(index, elements))

    def records(self, index: int, elements: Iterable[Any]) -> Iterator[EncodedPartition]:
        return map(record, self.outputs(index, elements))

    def total(self, combine: Combine, index: int, elements: Iterable[Any]) -> Iterator[Partition]:
        """The outputs added up into one partition, or none if there are none."""
        table = fold((part.table for part in self.outputs(index, elements)), combine)
        if table is not None:
            yield Partition((index,), table)

    def units(
        self, finished: frozenset[Position], index: int, elements: Iterable[Any]
    ) -> Iterator[UnitOutcome]:
        for part in self.opener(index, elements):
            started = time.perf_counter()
            wanted = part.position not in finished
            outputs = [record(output) for output in self._run([part])] if wanted else None
            yield part.position, outputs, time.perf_counter() - started

    def pieces(
        self, key: str, groups: int, reducers: int, index: int, elements: Iterable[Any]
    ) -> Iterator[tuple[int, EncodedPartition]]:
        """Rows for each reducer. A reducer owns a range of groups, which keeps them in order."""
        firsts = np.arange(reducers + 1) * groups // reducers
        for part in self.outputs(index, elements):
            for number, table in enumerate(sort_by_key(part.table, key, groups)):
                cuts = table.bounds[np.searchsorted(table.keys, firsts)].tolist()
                for reducer, (start, end) in enumerate(pairwise(cuts)):
                    if end > start:
                        rows = pa.Table.from_batches([table.rows.slice(start, end - start)])
                        yield reducer, record(Partition((*part.position, number), rows))

    def _run(self, parts: Iterable[Partition]) -> Iterator[Partition]:
        for part in parts:
            yield from tasks.run_chain(self.chain, part)
