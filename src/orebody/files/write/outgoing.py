"""What a result hands to the writer of any format."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from orebody.files.write.legend import Legend
from orebody.files.write.line_formats import LineFormat, Lines


class Size(NamedTuple):
    """A result's size, where that is known before its rows are made."""

    rows: int
    values: int = 0
    """The entries of all its lists."""


class Outgoing(NamedTuple):
    """A result on its way out."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    metadata: Mapping[str, Any] = {}
    size: Size | None = None
    advice: str = "Ask for fewer rows."
    """How to ask for less."""
    threads: int = 1
    """The most that may encode it at once."""
    lines: Callable[[LineFormat], Iterable[Lines]] | None = None
    """Makes the rows' lines faster than they can be made from `batches`."""
    legend: Callable[[], Legend | None] = lambda: None
    nanoseconds: bool = False
    """Whether Parquet keeps them. Otherwise it has microseconds, which Spark can open."""
    task_memory: int = sys.maxsize
    """What each of the threads may take."""
