"""Runs a query in DuckDB, fed by the local engine's partitions and held to a memory limit."""

import errno
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from contextvars import copy_context
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import to_arrow
from orebody._support.scratch import Scratch, disk_errors
from orebody._support.threads import in_own_context
from orebody._support.wording import FULL_DISK, size_text
from orebody.engines.local.stream import when_stopped
from orebody.engines.protocol import Partition, Partitions, Query, QueryMemoryError, SqlInput
from orebody.engines.tasks import Stopped
from orebody.errors import EngineError, InputError, TooLargeError

_THREAD_BYTES = 96 << 20
"""A thread that sorts or groups fails with much less."""
_BATCH_ROWS = 1 << 17
_BATCH_VALUES = 1 << 20
_ROW_BYTES = 32 << 10
"""What a row of a result is allowed, since its batches are sized before any is seen."""
_VECTOR_ROWS = 2048
_TABLE_BYTES = 8 << 20
_FULL_DISK = ("max_temp_directory_size", *map(os.strerror, FULL_DISK))
_PARAMETER = re.compile(r"\$(p\d+)\b")
_HARMLESS = re.compile(r"[\w .+-]*")

Read = Callable[[Partitions], Iterator[Partition]]


class _Feed:
    """An input as an Arrow stream. DuckDB would reduce its exception to text, so it is kept."""

    def __init__(self, source: SqlInput, read: Read, cleanup: ExitStack) -> None:
        self._source, self._read, self._cleanup = source, read, cleanup
        self.schema = source.schema
        if source.position:
            self.schema = self.schema.append(pa.field(source.position, pa.int64()))
        self._context = copy_context()
        self.error: BaseException | None = None
        # DuckDB forgets an interrupt that comes before its query has started.
        self._stopped = threading.Event()
        when_stopped(self._stopped.set)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        # DuckDB asks for the stream, and reads it, on threads of its own.
        batches = self._context.copy().run(in_own_context, self._batches())
        self._cleanup.enter_context(closing(batches))
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__()

    def _batches(self) -> Any:
        rows = 0
        try:
            if self._stopped.is_set():
                raise Stopped
            for _, table in self._read(self._source.parts):
                for batch in table.to_batches(_BATCH_ROWS):
                    columns = batch.columns
                    if self._source.position:
                        columns.append(to_arrow(np.arange(rows, rows + len(batch), dtype=np.int64)))
                    rows += len(batch)
                    yield pa.RecordBatch.from_arrays(columns, schema=self.schema)
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error
            raise EngineError("An input failed.") from None


def run(query: Query, *, read: Read, memory: int, threads: int) -> Iterator[pa.Table]:
    """The query's rows. `memory` is for DuckDB and for the partitions on their way in and out."""
    return query.finish(_tables(query, read, memory, threads))


def _tables(query: Query, read: Read, memory: int, threads: int) -> Iterator[pa.Table]:
    # DuckDB runs over its own limit, and what it reads and writes is not counted in it.
    # By measurement, that takes about 160 MiB, and less under the lowest limits.
    limit = max(64 << 20, int(memory * 0.42), int(memory * 0.75) - (160 << 20))
    threads = threads if query.stages is None else 1
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(Scratch())
        feeds = {
            name: _Feed(source, read, cleanup.enter_context(ExitStack()))
            for name, source in query.inputs.items()
        }
        connection = cleanup.enter_context(_connect(limit, threads, scratch))
        when_stopped(connection.interrupt)
        try:
            for name, feed in feeds.items():
                connection.register(name, feed)
            for name, stage in (query.stages or {}).items():
                connection.execute(f"CREATE TEMP TABLE {name} AS {_filled_in(stage, query)}")
            result = connection.sql(_filled_in(query.text, query))
            rows = min(_BATCH_ROWS // 4, _BATCH_VALUES // len(result.columns), limit // _ROW_BYTES)
            # DuckDB 1.3 has only the second name, which 2.0 deprecates.
            stream = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader
            with stream(max(_VECTOR_ROWS, rows)) as reader:
                for number, table in enumerate(_evenly(reader, min(_TABLE_BYTES, limit // 32))):
                    if number == 0:
                        _report_spill(scratch)
                    yield table
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            for feed in feeds.values():
                if feed.error:
                    raise feed.error from feed.error.__cause__
            _refuse(error, limit)


def _filled_in(text: str, query: Query) -> str:
    text = text.format_map({name: name for name in query.inputs})
    return _PARAMETER.sub(lambda found: _constant(query.parameters[found[1]]), text)


def _constant(value: object) -> str:
    """SQL for a parameter's text, which the query casts. Nothing in it can end the quotes.

    Given parameters to bind, DuckDB 1.3 holds the whole result in memory, and may deadlock.
    """
    text = str(value)
    return f"'{text}'" if _HARMLESS.fullmatch(text) else f"decode(unhex('{text.encode().hex()}'))"


def _evenly(reader: pa.RecordBatchReader, target_bytes: int) -> Iterator[pa.Table]:
    """DuckDB's batches depend on its threads. Partitions must depend only on the rows."""
    held = pa.Table.from_batches([], reader.schema)
    rows = 0
    for batch in reader:
        held = pa.concat_tables([held, pa.Table.from_batches([batch])])
        if not rows and held.num_rows >= _VECTOR_ROWS:
            first = held.slice(0, _VECTOR_ROWS).take(to_arrow(np.arange(_VECTOR_ROWS)))
            # A power of two, so that a few bytes of padding cannot change it.
            rows = 1 << max(1, target_bytes * _VECTOR_ROWS // max(1, first.nbytes)).bit_length() - 1
        while 0 < rows <= held.num_rows:
            yield held.slice(0, rows)
            held = held.slice(rows)
    if held.num_rows:
        yield held


def _connect(limit: int, threads: int, scratch: Scratch) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "memory_limit": f"{limit}B",
            "threads": max(1, min(threads, limit // _THREAD_BYTES)),
            "temp_directory": str(scratch.path),
            "allocator_flush_threshold": f"{limit // 16}B",
            "allocator_bulk_deallocation_flush_threshold": f"{limit // 16}B",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # It cannot know the sizes of streams, so the query's order of joins must stand.
            # And it must not turn a list of values into a join, which would shuffle the rows.
            "disabled_optimizers": "join_order,build_side_probe_side,in_clause",
        }
    )
    connection.execute("SET enable_external_access = false; SET max_expression_depth = 10000")
    # In a notebook without ipywidgets the bar is off already, and DuckDB refuses to set it.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def _report_spill(scratch: Scratch) -> None:
    """Sorts, groups and joins have spilled all that they will by their first row of output."""
    if spilled := sum(path.stat().st_size for path in scratch.path.iterdir() if path.exists()):
        progress.event("spill", bytes=spilled)


def _refuse(error: Exception, limit: int) -> None:
    """Errors that arrive through an Arrow stream have lost their class, so their text decides."""
    text = str(error)
    kind, _, cause = text.partition("\n")[0].partition(" Error: ")
    # DuckDB calls it a lack of memory when the disk has no room for what it spills.
    if any(sign in text for sign in _FULL_DISK):
        with disk_errors():
            raise OSError(errno.ENOSPC, text)
    if "Out of Memory" in kind:
        raise QueryMemoryError(
            f"The query does not fit in the {size_text(limit)} that the memory limit leaves it.\n"
            "Raise --memory, or select fewer columns."
        ) from error
    if cause.startswith("Arrow Appender"):
        raise TooLargeError(
            "A batch of the result holds over 2 GiB of one column's text.\n"
            "Leave that column out, or lower --memory, which makes the batches smaller."
        ) from error
    if any(name in kind for name in ("Conversion", "Out of Range", "Invalid Input")):
        raise InputError(
            f"The query cannot be computed: {cause}\n"
            "Filter such rows out, use try_cast, or cast large integers to number."
        ) from error
    raise EngineError(f"DuckDB failed: {text}") from error
