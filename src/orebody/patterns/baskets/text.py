"""Text files as partitions. Splits only read, so that even one .gz is parsed on all threads."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import texts
from orebody.files.read.inputs import InputFile, fingerprint
from orebody.files.read.lines import LineRange, line_number, line_splits, text_size
from orebody.files.read.options import ReadOptions

_PADDING = b"\n" * 16
_LEAST_BLOCK = 1 << 18
_LEAST_SHARES = 4


class Piece(NamedTuple):
    """The part of a block that comes from one file."""

    file: InputFile
    encoding: str
    offset: int
    start: int
    end: int


class TextBlock(NamedTuple):
    """Whole lines from one or more files, followed by spare line ends."""

    data: pa.Buffer
    pieces: list[Piece]

    @classmethod
    def of(cls, table: pa.Table) -> "TextBlock":
        stored = json.loads(table.column("pieces")[0].as_py())
        pieces = [Piece(InputFile(*file), *rest) for file, *rest in stored]
        return cls(table.column("text")[0].as_buffer(), pieces)

    def table(self) -> pa.Table:
        ends = pa.py_buffer(np.array([0, self.data.size], np.int64))
        text = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, self.data])
        return pa.Table.from_arrays([text, texts([json.dumps(self.pieces)])], ["text", "pieces"])

    def place(self, line: int) -> str:
        """The file and line number of the block's line that has `line` line-end bytes before it."""
        data = np.frombuffer(self.data, np.uint8)
        at = int(np.flatnonzero((data == 10) | (data == 13))[line - 1]) + 1 if line else 0
        piece = next(piece for piece in self.pieces if at < piece.end)
        number = line_number(piece.file, piece.offset + at - piece.start, piece.encoding)
        return f"{piece.file.name}, line {number:,}"


class TextSplit(NamedTuple):
    ranges: Sequence[LineRange]
    bodies: Sequence[int]
    """For each range, where its file's baskets start: after any header."""
    block_bytes: int

    def read(self) -> Iterator[pa.Table]:
        parts: list[bytes] = []
        pieces: list[Piece] = []
        size = 0
        for lines, body in zip(self.ranges, self.bodies, strict=True):
            for data, offset in lines.blocks(self.block_bytes):
                data, offset = data[max(0, body - offset) :], max(body, offset)
                pieces.append(Piece(lines.file, lines.encoding, offset, size, size + len(data)))
                parts += [data, b"\n"]
                size += len(data) + 1
                del data
                if size >= self.block_bytes:
                    yield _join(parts, pieces)
                    size = 0
        if parts:
            yield _join(parts, pieces)


def _join(parts: list[bytes], pieces: list[Piece]) -> pa.Table:
    """Empties both lists, so that a paused split does not hold the text twice."""
    table = TextBlock(pa.py_buffer(b"".join([*parts, _PADDING])), pieces).table()
    parts.clear()
    pieces.clear()
    return table


class TextFiles(NamedTuple):
    files: Sequence[InputFile]
    encoding: str
    bodies: dict[str, int]

    @property
    def nbytes(self) -> int:
        return sum(map(text_size, self.files))

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[TextSplit]:
        total = self.nbytes
        share = (
            -(-total // partitions) if partitions else max(_LEAST_BLOCK, total // _LEAST_SHARES + 1)
        )
        # Parsed, a file of one-digit items takes twice its size.
        block_bytes = max(1, min(partition_bytes // 2, share))
        return [
            TextSplit(
                ranges, [self.bodies.get(lines.file.path, 0) for lines in ranges], block_bytes
            )
            for ranges in line_splits(self.files, block_bytes, None, self.encoding)
        ]

    def fingerprint(self) -> str:
        return f"{fingerprint(self.files)} {self.encoding} {sum(self.bodies.values())}"


def text_params(options: ReadOptions) -> dict[str, Any]:
    """What a task that parses blocks needs of the options."""
    return {
        "skip_bad_rows": options.skip_bad_rows,
        "ignore_case": False,  # Unused, but part of the keys that checkpoints store.
        "missing": list(options.missing),
    }
