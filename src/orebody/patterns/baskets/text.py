"""Text files as partitions. Splits only read, so that even one .gz is parsed on all threads."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import empty, one_chunk, texts
from orebody.engines.protocol import Engine
from orebody.files.read.ends import last_lines
from orebody.files.read.inputs import InputFile, fingerprint
from orebody.files.read.lines import LineBlock, LineRange, line_number, line_splits, text_size
from orebody.files.read.read_options import ReadOptions

_PADDING = b"\n" * 16
_LEAST_BLOCK = 1 << 18
_LEAST_SHARES = 4
_FINE_BLOCK, _FINE_SHARES = 4 << 20, 16
"""Each partition has a dictionary of its own, so smaller ones would slow few threads down."""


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
    header: str = ""
    """The files' header, which may stand again where files were joined end to end."""

    @classmethod
    def of(cls, table: pa.Table) -> "TextBlock":
        stored, header = json.loads(table.column("pieces")[0].as_py())
        pieces = [Piece(InputFile(*file), *rest) for file, *rest in stored]
        text = one_chunk(table.column("text"))  # Taking its one cell would copy it.
        start, end = np.frombuffer(text.buffers()[1], np.int64, 2, 8 * text.offset).tolist()
        return cls(text.buffers()[2][start:end], pieces, header)

    def table(self) -> pa.Table:
        ends = pa.py_buffer(np.array([0, self.data.size], np.int64))
        text = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, self.data])
        return pa.Table.from_arrays([text, texts([json.dumps(self[1:])])], ["text", "pieces"])

    def place(self, at: int) -> str:
        """The file and line number of a byte."""
        piece = next(piece for piece in self.pieces if at < piece.end)
        number = line_number(piece.file, piece.offset + at - piece.start, piece.encoding)
        return f"{piece.file.name}, line {number:,}"


class TextSplit(NamedTuple):
    ranges: Sequence[LineRange]
    block_bytes: int
    source: "TextFiles"
    """With only this split's spans, and none of its files."""

    def read(self) -> Iterator[pa.Table]:
        parts: list[bytes] = []
        pieces: list[Piece] = []
        size = 0
        for lines in self.ranges:
            for data, offset in self._baskets(lines):
                pieces.append(Piece(lines.file, lines.encoding, offset, size, size + len(data)))
                parts += [data, b"\n"]
                size += len(data) + 1
                del data
                if size >= self.block_bytes:
                    yield _join(parts, pieces, self.source.header)
                    size = 0
        if parts:
            yield _join(parts, pieces, self.source.header)

    def _baskets(self, lines: LineRange) -> Iterator[LineBlock]:
        """The range's blocks, without what lies above and below the baskets."""
        start, end = self.source.spans.get(lines.file.path, (0, None))
        check_tail = self.source.check_tail if lines.end is None else None
        tail: list[LineBlock] = []
        for data, offset in lines.blocks(self.block_bytes):
            data = data[max(0, start - offset) : None if end is None else max(0, end - offset)]
            data = blanked(data, b"# [^\r\n]*") if self.source.comments else data
            held = [LineBlock(data, max(start, offset))]
            del data
            tail = [last_lines(tail + held)] if check_tail else []
            yield held.pop()  # A paused split must not hold the text twice.
        if check_tail and tail:
            check_tail(lines.file, tail[0])


def blanked(data: bytes, pattern: bytes) -> bytes:
    """Spaces for each line that matches as a whole, so that later lines keep their places."""

    def spaces(found: re.Match[bytes]) -> bytes:
        before = data[max(0, found.start() - 4) : found.start()].removesuffix(BOM_UTF8)
        return b" " * len(found[0]) if before[-1:] in b"\r\n" else found[0]

    return re.sub(pattern + b"(?![^\r\n])", spaces, data)


def _join(parts: list[bytes], pieces: list[Piece], header: str) -> pa.Table:
    """Empties both lists, so that a paused split does not hold the text twice."""
    runs = [np.frombuffer(part, np.uint8) for part in (*parts, _PADDING)]
    # Unlike `join`, this reuses pages and lets other threads run.
    text = np.concatenate(runs, out=empty(sum(map(len, runs)), np.uint8))
    table = TextBlock(pa.py_buffer(text), pieces, header).table()
    parts.clear()
    pieces.clear()
    return table


class TextFiles(NamedTuple):
    files: Sequence[InputFile]
    encoding: str
    spans: Mapping[str, tuple[int, int | None]]
    """By path, where the baskets start and end, unless that is with the file."""
    header: str = ""
    comments: bool = False
    """Whether lines that start with `# ` stand among the baskets."""
    check_tail: Callable[[InputFile, LineBlock], None] | None = None
    """Takes the last lines of each file that must be read from its start."""
    finely: bool = False
    """Whether to cut for many threads. Earlier releases' finished searches need the coarse cut."""

    @property
    def nbytes(self) -> int:
        return sum(map(text_size, self.files))

    def cut_for(self, engine: Engine) -> "TextFiles":
        """The same files, in which a line that is too long for the engine's memory is refused."""
        files = self.files
        if files[0].memory != engine.limit:
            files = [file._replace(memory=engine.limit) for file in files]
        return self._replace(files=files, finely=engine.shares_memory)

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[TextSplit]:
        total = self.nbytes
        share = max(_LEAST_BLOCK, total // _LEAST_SHARES + 1)
        if partitions:
            share = -(-total // partitions)
        elif self.finely:
            # An even number of shares keeps two threads busy to the end.
            shares = min(_FINE_SHARES, max(1, total // _FINE_BLOCK // 2 * 2))
            share = min(share, total // shares + 1)
        # Parsed, a file of one-digit items takes twice its size.
        block_bytes = max(1, min(partition_bytes // 2, share))
        if self.finely and not partitions and total > _FINE_SHARES * block_bytes:
            rounds = -(-total // (_FINE_SHARES * block_bytes))  # No thread idles in the last one.
            block_bytes = total // (rounds * _FINE_SHARES) + 1
        splits = []
        for ranges in line_splits(self.files, block_bytes, None, self.encoding):
            paths = self.spans.keys() & {lines.file.path for lines in ranges}
            own = self._replace(files=(), spans={path: self.spans[path] for path in paths})
            splits.append(TextSplit(ranges, block_bytes, own))
        return splits

    def fingerprint(self) -> str:
        starts = sum(start for start, _ in self.spans.values())
        ends = "".join(f" {end}" for _, end in self.spans.values() if end is not None)
        return f"{fingerprint(self.files)} {self.encoding} {starts}{ends}" + "#" * self.comments


def text_params(options: ReadOptions) -> dict[str, Any]:
    """What a task that parses blocks needs of the options."""
    return {
        "skip_bad_rows": options.skip_bad_rows,
        "ignore_case": False,  # Unused, but part of the keys that checkpoints store.
        "missing": list(options.missing),
    }
