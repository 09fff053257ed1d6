"""Sources over tables that are already in memory."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from orebody._support.arrays import size_of
from orebody.engines import ipc


class TableSplit(NamedTuple):
    table: pa.Table

    def read(self) -> Iterable[pa.Table]:
        return [self.table]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle would copy the whole table that a slice was cut from."""
        return _decoded, (ipc.encode(self.table).to_pybytes(),)


def _decoded(data: bytes) -> TableSplit:
    return TableSplit(ipc.decode(data))


class Units(NamedTuple):
    """Tables that are partitions just as they stand."""

    tables: Sequence[pa.Table]

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[TableSplit]:
        return [TableSplit(table) for table in self.tables]

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for table in self.tables:
            digest.update(ipc.encode(table))
        return digest.hexdigest()


class Streamed(NamedTuple):
    """Tables that the driver makes one after another, for an engine in its process.

    It is a source of one split, which is itself.
    """

    tables: Callable[[int], Iterable[pa.Table]]
    """Takes the bytes that a partition should have at most."""
    partition_bytes: int = 0

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence["Streamed"]:
        return [self._replace(partition_bytes=partition_bytes)]

    def read(self) -> Iterable[pa.Table]:
        return self.tables(self.partition_bytes)

    def fingerprint(self) -> str:
        raise TypeError("rows in the driver are never read under a checkpoint")


class TableSource(NamedTuple):
    """One table, cut into even slices without copying."""

    table: pa.Table

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[TableSplit]:
        rows = self.table.num_rows
        count = max(1, min(rows, max(partitions or 1, -(-size_of(self.table) // partition_bytes))))
        cuts = [rows * index // count for index in range(count + 1)]
        return [TableSplit(self.table.slice(start, end - start)) for start, end in pairwise(cuts)]

    def fingerprint(self) -> str:
        return Units([split.table for split in self.splits(8 << 20, None)]).fingerprint()
