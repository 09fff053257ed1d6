"""Records: how tables travel between Spark's stages, as the rows of a DataFrame.

A record is a small Python value, its head, and some bytes. The bytes are cut into short rows,
since Spark sizes its batches by rows and limits the size of a message. The last row has the head.
"""

import functools
import pickle
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support import progress

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

ROW_BYTES = 2048
ARROW = pa.schema({"task": "int32", "place": "int64", "head": "binary", "data": "binary"})
"""`task` numbers the task that is to read the row. `place` holds the number of the task that
wrote it and then, in `PLACE_BITS`, its number among that task's rows."""
PLACE_BITS = 32
DRIVER = -1
"""As a row's `task`."""
FOR_TASKS = f"data is not null and task != {DRIVER}"
FOR_DRIVER = f"not ({FOR_TASKS})"
_BATCH_BYTES = 1 << 20
Message = tuple[str, tuple[Any, ...]]


class Record(NamedTuple):
    task: int
    head: Any
    data: bytes | pa.Buffer = b""


class Report(NamedTuple):
    """A task's last row has this head and no data, which lets Spark pick it out."""

    rows: int
    nbytes: int
    messages: list[Message]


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


@functools.cache
def schema() -> "StructType":
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(ARROW)


def write(task: int, records: Iterable[Record]) -> Iterator[pa.RecordBatch]:
    """The rows of one task's records, and then its report if it has anything to tell."""
    first, rows, nbytes, reader = task << PLACE_BITS, 0, 0, 0
    with progress.listening(relay := Relay()):
        for some in _in_runs(records):
            yield (batch := _rows_of(some, first + rows))
            rows, reader = rows + len(batch), some[-1].task
            nbytes += sum(len(record.data) for record in some)
    if rows or relay.messages:
        report = pickle.dumps((rows, nbytes, relay.messages))
        yield pa.record_batch([[reader], [first + rows], [report], [None]], schema=ARROW)


def _in_runs(records: Iterable[Record]) -> Iterator[list[Record]]:
    run, room = [], _BATCH_BYTES
    for record in records:
        run.append(record)
        if (room := room - len(record.data) - ROW_BYTES) < 0:
            yield run
            run, room = [], _BATCH_BYTES
    if run:
        yield run


def _rows_of(records: list[Record], place: int) -> pa.RecordBatch:
    tasks, heads, pieces = zip(*records, strict=True)
    sizes = np.array(list(map(len, pieces)))
    counts = np.maximum(1, -(-sizes // ROW_BYTES))
    last, rows = np.cumsum(counts) - 1, int(counts.sum())
    lengths, head_at = np.full(rows, ROW_BYTES), np.full(rows, len(records))
    lengths[last], head_at[last] = sizes - (counts - 1) * ROW_BYTES, np.arange(len(records))
    ends = np.append(0, np.cumsum(lengths)).astype(np.int32)
    data = pieces[0] if len(pieces) == 1 else b"".join(pieces)
    columns = [
        np.repeat(np.array(tasks, np.int32), counts),
        place + np.arange(rows),
        pa.array([*map(pickle.dumps, heads), None]).take(head_at),
        pa.Array.from_buffers(pa.binary(), rows, [None, pa.py_buffer(ends), pa.py_buffer(data)]),
    ]
    return pa.record_batch(columns, schema=ARROW)


def read(
    batches: Iterable[pa.RecordBatch], reports: dict[int, Report] | None = None
) -> Iterator[tuple[Any, bytes]]:
    """Each record's head and bytes. Reports go to `reports`, and their messages are repeated."""
    pieces: list[pa.Buffer] = []
    said: set[Message] = set()
    for batch in batches:
        heads, data, start = batch.column("head"), batch.column("data"), 0
        for row in heads.is_valid().to_numpy(False).nonzero()[0].tolist():
            head = pickle.loads(heads[row].as_py())
            if data[row].is_valid:
                whole, pieces = b"".join([*pieces, _span(data, start, row + 1)]), []
                yield head, whole
            else:
                _repeat((report := Report(*head)).messages, said)
                if reports is not None:
                    reports[batch.column("place")[row].as_py() >> PLACE_BITS] = report
            start = row + 1
        pieces += [_span(data, start, len(batch))] if start < len(batch) else []


def _span(data: pa.Array, start: int, stop: int) -> pa.Buffer:
    """The bytes of some rows, with no copy."""
    _, offsets, values = data.buffers()
    ends = memoryview(offsets).cast("B").cast("q" if data.type == pa.large_binary() else "i")
    return (values or pa.py_buffer(b""))[ends[data.offset + start] : ends[data.offset + stop]]


def _repeat(messages: list[Message], said: set[Message]) -> None:
    for method, arguments in messages:
        if method == "event":
            progress.event(arguments[0], **arguments[1])
        elif (method, arguments) not in said:  # every task may have said the same
            said.add((method, arguments))
            getattr(progress, method)(*arguments)
