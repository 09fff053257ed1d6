"""What the formats with a line for each row share."""

from collections.abc import Iterable
from typing import IO, NamedTuple, Protocol

import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import text_bytes
from orebody._support.threads import in_order
from orebody._support.wording import counted
from orebody.files.write import cells


class Lines(NamedTuple):
    """Rows as text, and the number of their cells that the format could not keep as they are."""

    data: pa.Buffer
    changed_cells: int = 0

    @classmethod
    def of(cls, rows: pa.StringArray, changed_cells: int = 0) -> "Lines":
        return cls(pa.py_buffer(text_bytes(rows)[1]), changed_cells)


class LineFormat(Protocol):
    header: Lines
    warning: str
    """Explains the cells that were not written as they are. Their number goes in its braces."""
    joiners: list[cells.ListJoiner]
    """For each column, in case it holds lists."""
    opening: str
    """What stands before the items in a line that starts with a list."""

    def lines(self, batch: pa.RecordBatch) -> Lines: ...


def write_lines(
    stream: IO[bytes], form: LineFormat, batches: Iterable[pa.RecordBatch], codec: str | None
) -> None:
    """Format and compress on threads. Both gzip and zstd allow one frame after another."""

    def encode(lines: Lines) -> Lines:
        return lines._replace(data=pa.Codec(codec, 3).compress(lines.data)) if codec else lines

    data, changed = encode(form.header)
    stream.write(data)
    for data, count in in_order(lambda batch: encode(form.lines(batch)), batches):
        stream.write(data)
        changed += count
    if changed:
        progress.warn(form.warning.format(counted(changed, "cell")))
