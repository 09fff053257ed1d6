"""The local engine: threads in this process."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody.engines import tasks
from orebody.engines.protocol import JobKind, Partition, Source, Split, Task

Unit = Callable[[Any], Iterable[Partition]]


class Local:
    in_process = True

    def __init__(
        self, memory: int | None = None, threads: int | None = None, partitions: int | None = None
    ) -> None:
        limit = memory or 12 << 30
        self.memory, self.task_memory = limit // 2, limit // 8
        self.slots, self.partitions = threads or os.cpu_count() or 1, partitions

    @contextmanager
    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None = None
    ) -> Iterator[None]:
        yield

    def load(self, source: Source) -> list[Unit]:
        def read(index: int, split: Split, stop: Any) -> Iterator[Partition]:
            return (Partition((index, i), table) for i, table in enumerate(split.read()))

        splits = source.splits(min(self.task_memory // 8, 16 << 20), self.partitions)
        return [partial(read, index, split) for index, split in enumerate(splits)]

    def map(self, task: Task, parts: Any) -> list[Unit]:
        def apply(unit: Unit, stop: Any) -> Iterator[Partition]:
            for part in unit(stop):
                yield from tasks.run(task.name, part, tasks.Context(task.params, task.shared, stop))

        return [partial(apply, unit) for unit in parts]

    def shuffle(self, parts: Any, key: str, groups: int) -> list[Unit]:
        tables = [part.table for part in self.collect(parts)]
        if not tables:
            return []
        rows = pa.concat_tables(tables)
        grouped = [Partition((g,), rows.filter(pc.field(key) == g)) for g in range(groups)]
        return [partial(_held, part) for part in grouped if part.table.num_rows]

    def cache(self, parts: Any) -> list[Unit]:
        return [partial(_held, part) for part in self.collect(parts)]

    def collect(self, parts: Any) -> Iterator[Partition]:
        stop = np.zeros(1, np.uint8)
        with ThreadPoolExecutor(self.slots) as pool:
            try:
                for outputs in pool.map(lambda unit: list(unit(stop)), parts):
                    yield from outputs
            finally:
                stop[0] = 1


def _held(part: Partition, stop: Any) -> list[Partition]:
    return [part]
