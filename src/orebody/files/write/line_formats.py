"""What the formats with a line for each row share."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple, Protocol

import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import text_bytes
from orebody._support.threads import in_order
from orebody._support.wording import counted
from orebody.files.write import cells

_FRAME_BYTES = 2 << 20


class Lines(NamedTuple):
    """Rows as text."""

    data: pa.Buffer | memoryview
    rows: int
    changed_cells: int = 0
    """How many cells the format could not keep as they are."""

    @classmethod
    def of(cls, rows: pa.StringArray, changed_cells: int = 0) -> "Lines":
        return cls(pa.py_buffer(text_bytes(rows)[1]), len(rows), changed_cells)


class LineFormat(Protocol):
    header: Lines
    warning: str
    """Explains the cells that were not written as they are. Their number goes in its braces."""
    joiners: list[cells.ListJoiner]
    """For each column, in case it holds lists."""
    opening: str
    """What stands before the items in a line that starts with a list."""
    ending: str | None
    """What follows them, if the format leaves out the other columns."""

    def lines(self, batch: pa.RecordBatch) -> Lines: ...


def write_lines(
    stream: IO[bytes], form: LineFormat, blocks: Iterable[Lines], codec: str | None, threads: int
) -> None:
    """One thread writes, since file systems take one write to a file at a time."""
    changed = 0

    def texts() -> Iterator[Any]:
        nonlocal changed
        for block in chain([form.header], blocks):
            changed += block.changed_cells
            yield block.data

    for data in _compressed(texts(), codec, threads) if codec else texts():
        stream.write(data)
    if changed:
        progress.warn(form.warning.format(counted(changed, "cell")))


def _compressed(texts: Iterable[Any], codec: str, threads: int) -> Iterator[pa.Buffer]:
    """Both gzip and zstd allow one frame after another."""

    def compress(frame: list[Any]) -> pa.Buffer:
        return pa.Codec(codec, 3).compress(b"".join(frame))

    return in_order(compress, _frames(texts), threads)


def _frames(texts: Iterable[Any]) -> Iterator[list[Any]]:
    """Slices that add up to a fixed length, so that a file does not show how its rows were cut."""
    frame: list[Any] = []
    room = _FRAME_BYTES
    for text in texts:
        while len(text) > room:
            yield [*frame, text[:room]]
            text, frame, room = text[room:], [], _FRAME_BYTES
        frame.append(text)
        room -= len(text)
    yield frame
