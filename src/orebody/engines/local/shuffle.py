"""Regrouping rows by an integer key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import to_arrow, to_numpy
from orebody.engines.local.storage import Shelf
from orebody.engines.protocol import Partition
from orebody.errors import EngineError


class Sorted(NamedTuple):
    """Rows in order of key: those of `keys[i]` lie between `bounds[i]` and `bounds[i + 1]`."""

    rows: pa.RecordBatch
    keys: NDArray[np.int64]
    bounds: NDArray[np.int64]

    def pieces(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        bounds = self.bounds.tolist()
        for key, start, end in zip(self.keys.tolist(), bounds, bounds[1:], strict=False):
            yield key, self.rows.slice(start, end - start)


def sort_by_key(table: pa.Table, key: str, groups: int) -> Iterator[Sorted]:
    """Sort stably. Rows that arrive in order are not copied."""
    for rows in table.to_batches():
        if not rows.num_rows:
            continue
        keys = to_numpy(rows.column(key))
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys, kind="stable")
            keys, rows = keys[order], rows.take(to_arrow(order))
        if keys[0] < 0 or keys[-1] >= groups:
            raise EngineError(f"Keys from {keys[0]} to {keys[-1]} do not fit {groups} groups.")
        bounds = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
        yield Sorted(rows, keys[bounds[:-1]].astype(np.int64), bounds)


class Groups:
    """Sorted tables, gathered in order and read back a group at a time.

    Tables stay in memory while the shelf has room. Beyond that they are written in runs, each
    group's rows together, so that reading a group takes one read a run and not one a table.
    """

    def __init__(self, tables: Iterable[Sorted], shelf: Shelf, run_bytes: int) -> None:
        self._shelf = shelf
        self._spilled: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._held: dict[int, list[pa.RecordBatch]] = defaultdict(list)
        unreserved = 0
        for table in tables:
            size = table.rows.nbytes + len(table.keys) * _slice_bytes(table.rows)
            for key, piece in table.pieces():
                self._held[key].append(piece)
            if not shelf.reserve(size):
                unreserved += size
                if shelf.held + unreserved >= run_bytes:
                    self._write_run()
                    unreserved = 0
        if self._spilled or unreserved:
            self._write_run()

    def numbers(self) -> list[int]:
        return sorted(self._spilled or self._held)

    def read(self, key: int) -> list[Partition]:
        if self._spilled:
            file = self._shelf.file()
            table = pa.concat_tables(file.read(*extent) for extent in self._spilled[key])
        else:
            table = pa.Table.from_batches(self._held[key])
        return [Partition((key,), table.combine_chunks())]

    def _write_run(self) -> None:
        file, written = self._shelf.file(), 0
        while self._held:
            key, pieces = self._held.popitem()
            start, end = file.append(pa.Table.from_batches(pieces).combine_chunks())
            self._spilled[key].append((start, end))
            written += end - start
        self._shelf.held = 0
        progress.event("spill", bytes=written)


def _slice_bytes(rows: pa.RecordBatch) -> int:
    """What a slice takes besides its rows. It adds up when there are thousands of groups."""
    return 200 * (1 + int(rows.num_columns))
