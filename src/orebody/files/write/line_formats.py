"""What the formats with a line for each row share."""

from collections.abc import Iterable
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import text_bytes, to_arrow
from orebody._support.wording import counted
from orebody.files.write import cells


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

    def lines(self, batch: pa.RecordBatch) -> Lines: ...


class LineWriter:
    """Makes a format's lines, whole or in parts, and writes them.

    The parts are those of a row that has a list and then numbers. A result that joins them itself
    gets the same bytes as from `lines`.
    """

    def __init__(self, form: LineFormat, codec: str | None) -> None:
        self._form, self._codec = form, codec
        self.opening = form.opening

    def items(self, items: pa.Array) -> pa.StringArray:
        """Each item as it stands in the list, with a comma after it."""
        return self._form.joiners[0].tokens(items)[: len(items)]

    def endings(self, numbers: pa.RecordBatch) -> pa.StringArray:
        """For each row of the other columns, all that follows the list's last item."""
        offsets = to_arrow(np.zeros(len(numbers) + 1, np.int32))
        rows = numbers.add_column(0, "list", pa.ListArray.from_arrays(offsets, offsets[:0]))
        text = (b"\n" + self._form.lines(rows).data).replace(f"\n{self.opening}".encode(), b"\n")
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")).astype(np.int32)
        return pa.StringArray.from_buffers(len(rows), pa.py_buffer(ends), pa.py_buffer(text[1:]))

    def compressed(self, text: Any) -> Any:
        """Bytes as the file holds them. Both gzip and zstd allow one frame after another."""
        return pa.Codec(self._codec, 3).compress(text) if self._codec else text

    def lines(self, batch: pa.RecordBatch) -> Lines:
        """Any rows, as the file holds them."""
        lines = self._form.lines(batch)
        return lines._replace(data=self.compressed(lines.data))

    def write(self, stream: IO[bytes], blocks: Iterable[Lines]) -> None:
        """One thread writes, since file systems take one write to a file at a time."""
        stream.write(self.compressed(self._form.header.data))
        changed = self._form.header.changed_cells
        for block in blocks:
            stream.write(block.data)
            changed += block.changed_cells
        if changed:
            progress.warn(self._form.warning.format(counted(changed, "cell")))
