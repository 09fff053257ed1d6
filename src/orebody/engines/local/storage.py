"""Where cached and shuffled tables wait: in memory while they fit, and on disk beyond."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import size_of
from orebody._support.scratch import Scratch, disk_errors
from orebody.engines import ipc
from orebody.engines.memory import CompilerRoom

Fetch = Callable[[], pa.Table]


def footprint(table: pa.Table) -> int:
    """The table's bytes, and those of the objects around them, which add up in tiny tables."""
    return size_of(table) + 500 * (1 + int(table.num_columns))


class SpillFile:
    """Tables on disk, in a file that goes with this object or with the process.

    It is read by copying, since mapped pages would count against the memory limit.
    """

    def __init__(self) -> None:
        scratch = Scratch()
        with disk_errors():
            self._writer = pa.OSFile(str(scratch.path / "tables"), "w")
            self._reader = pa.OSFile(str(scratch.path / "tables"))
        if os.name == "posix":  # an open file needs no name, so even a killed run leaves nothing
            scratch.close()
        weakref.finalize(self, _close, self._writer, self._reader, scratch)
        self._lock = threading.Lock()
        self._end = 0

    def append(self, table: pa.Table) -> tuple[int, int]:
        """Write `table`, and return where it starts and ends. Reading must wait for all writes."""
        with self._lock, disk_errors():
            start, sink = self._end, pa.BufferedOutputStream(self._writer, 1 << 16)
            ipc.write(table, sink)
            sink.detach()
            self._end = self._writer.tell()
            return start, self._end

    def read(self, start: int, end: int) -> pa.Table:
        # glibc seldom reuses Arrow's aligned blocks, so a quick pass would outrun the `Trimmer`.
        data = np.empty(end - start, np.uint8)
        self._reader.get_stream(start, len(data)).readinto(data)
        return ipc.decode(pa.py_buffer(data))


def _close(*files: Any) -> None:
    for file in files:
        file.close()


class Storage:
    """An engine's allowance of memory for all the collections that it keeps."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.lock = threading.Lock()
        self.shelves: weakref.WeakSet[Shelf] = weakref.WeakSet()

    def free(self) -> int:
        with self.lock:
            return self.capacity - CompilerRoom.taken - sum(shelf.held for shelf in self.shelves)


class Shelf:
    """One collection's tables. Its memory and disk are free again once nothing refers to it."""

    def __init__(self, storage: Storage) -> None:
        self.held = 0
        self._storage = storage
        self._lock = threading.Lock()
        self._file: SpillFile | None = None
        with storage.lock:
            storage.shelves.add(self)

    def reserve(self, size: int) -> bool:
        """Count `size` more bytes as held in memory, if there is room."""
        with self._lock:
            fits = size <= self._storage.free()
            self.held += size if fits else 0
            return fits

    def file(self) -> SpillFile:
        with self._lock:
            self._file = self._file or SpillFile()
            return self._file

    def keep(self, table: pa.Table) -> Fetch:
        if self.reserve(footprint(table)):
            return partial(self._held, table)
        start, end = self.file().append(table)
        progress.event("spill", bytes=end - start)
        return partial(self.file().read, start, end)

    def _held(self, table: pa.Table) -> pa.Table:
        """Going through the shelf keeps it, and so its reservation, alive."""
        return table
