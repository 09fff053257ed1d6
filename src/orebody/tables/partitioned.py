"""Rows as an engine's partitions: the form in which they pass between results and queries."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from orebody._support.arrays import is_list, summed, to_arrow
from orebody.engines.protocol import Engine, Partition, Partitions, Task
from orebody.engines.sources import Streamed
from orebody.engines.tasks import Context, task
from orebody.files.write.batches import cut
from orebody.files.write.outgoing import Size

Batches = Callable[[], Iterable[pa.RecordBatch]]


class Partitioned(NamedTuple):
    engine: Engine
    parts: Partitions
    schema: pa.Schema

    @staticmethod
    def of(engine: Engine, schema: pa.Schema, batches: Batches) -> "Partitioned":
        """The rows that each call of `batches` yields, on an engine that runs in this process."""

        def tables(most_bytes: int) -> Iterator[pa.Table]:
            return (pa.Table.from_batches([batch]) for batch in cut(batches(), most_bytes))

        return Partitioned(engine, engine.load(Streamed(tables)), schema)

    def cached(self) -> "Partitioned":
        return self._replace(parts=self.engine.cache(self.parts))

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        with closing(self.engine.collect(self.parts)) as parts:
            for part in parts:
                yield from (batch for batch in part.table.to_batches() if batch.num_rows)

    def size(self) -> Size:
        return Size(*total(self.engine, measure(), self.parts) or [0])


def size_of(table: pa.Table) -> Size:
    lists = (column for column in table.columns if is_list(column.type))
    values = sum(pc.sum(pc.list_value_length(column), min_count=0).as_py() for column in lists)
    return Size(table.num_rows, values)


@task("tables:measure", stage="counting rows")
def measure(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield counts_table(size_of(part.table))


def total(engine: Engine, counting: Task, parts: Partitions) -> list[int]:
    """The sums of the `counts_table`s that a task yields. Empty if there are no partitions."""
    table = engine.reduce(counting, parts, summed)
    return [] if table is None else list(table.column(0).to_pylist())


def counts_table(counts: ArrayLike) -> pa.Table:
    return pa.Table.from_arrays([to_arrow(np.array(counts, np.int64))], ["counts"])
