"""Text files as blocks of whole lines, which any thread or machine can read for itself."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.wording import size_text
from orebody.errors import InputError
from orebody.files.read.inputs import InputFile, not_text, open_input, read_plain

MAX_LINE_BYTES = 64 << 20
_COST_OF_LINE = 32
"""The most memory that a byte of a long line has been seen to take, over all threads."""
_EXPANSION = 4
_SMALL_FILE_BYTES = _LONG_LINE_BYTES = 1 << 20
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_LINE_END = re.compile(rb"\r\n|\r|\n")


class LineBlock(NamedTuple):
    """Whole lines of valid UTF-8, and where they start in the decoded file."""

    data: bytes
    offset: int

    def span_of(self, line: int) -> tuple[int, int]:
        """Where a line starts and ends in the file, without its line end. Lines count from 0."""
        found = next(islice(_LINE.finditer(self.data), line, None), None)
        start, end = found.span(1) if found else [len(self.data)] * 2
        return self.offset + start, self.offset + end


class LineRange(NamedTuple):
    """The lines of a file that start at a byte in `range(start, end)`, or all of them."""

    file: InputFile
    encoding: str = "utf-8"
    start: int = 0
    end: int | None = None

    def blocks(self, block_bytes: int) -> Iterator[LineBlock]:
        """Blocks of `block_bytes` and the rest of a line. A byte order mark is left out."""
        if self.start == 0 and self.end == self.file.size <= min(block_bytes, _SMALL_FILE_BYTES):
            self._check_size(len(data := read_plain(self.file)))
            yield self._checked(data, 0)
            return
        with open_input(self.file, self.encoding) as stream:
            if self.end is None:
                yield from self._streamed(stream, block_bytes)
                return
            offset = self._line_start(stream, self.start)
            while offset < self.end:
                stop = self._line_start(stream, min(offset + block_bytes, self.end))
                self._check_size(stream.size())
                if stop - offset - block_bytes > MAX_LINE_BYTES:  # Refuse it before it is read.
                    check_length(self.file, stop - offset)
                yield self._checked(stream.read_at(stop - offset, offset), offset)
                offset = stop

    def _check_size(self, size: int) -> None:
        if size < self.file.size:
            raise InputError(f"{self.file.name} shrank while it was being read.")

    def _line_start(self, stream: pa.NativeFile, at: int) -> int:
        """Where the first line starts that does so at `at` or later."""
        position, size = at - 1, 4096
        while at and (data := stream.read_at(size, position)):
            if end := _line_end(data, final=len(data) < size):
                return position + end
            position, size = position + len(data) - 1, min(2 * size, 1 << 20)
        return 0 if at == 0 else int(stream.size())

    def _streamed(self, stream: pa.NativeFile, block_bytes: int) -> Iterator[LineBlock]:
        offset, ahead = 0, b""
        while True:
            head, ahead = ahead[: block_bytes - 1], ahead[block_bytes - 1 :]
            body = stream.read(block_bytes - 1 - len(head))
            tail, ahead = self._finish_line(stream, ahead)
            data = b"".join([head, body, tail])
            del body
            if not data:
                return
            yield self._checked(data, offset)
            offset += len(data)

    def _finish_line(self, stream: pa.NativeFile, ahead: bytes) -> tuple[bytes, bytes]:
        """The bytes through the next line end, and those that were read beyond it."""
        while not (end := _line_end(ahead, final=False)):
            if len(ahead) > MAX_LINE_BYTES or not (more := stream.read(max(4096, len(ahead) // 2))):
                return ahead, b""
            ahead += more
        return ahead[:end], ahead[end:]

    def _checked(self, data: bytes, offset: int) -> LineBlock:
        if len(data) > _LONG_LINE_BYTES:  # Only its last line can be longer than the block size.
            feed = data.rfind(b"\n", 0, -2)
            check_length(self.file, len(data) - 1 - max(feed, data.rfind(b"\r", feed + 1, -2)))
        # UTF-16 without a byte order mark is valid UTF-8, but for its zero bytes.
        fault = data.find(b"\0")
        if fault < 0 and not data.isascii():
            fault = _first_invalid_byte(data)
        if fault >= 0:
            line = line_number(self.file, offset + fault, self.encoding)
            raise not_text(self.file, f", line {line:,},", self.encoding)
        if offset == 0 and data.startswith(codecs.BOM_UTF8):
            return LineBlock(data[len(codecs.BOM_UTF8) :], len(codecs.BOM_UTF8))
        return LineBlock(data, offset)


def _line_end(data: bytes, final: bool) -> int:
    """Where the first line ends, or 0 if more bytes are needed to tell."""
    # `find` is twenty times as fast as a search, which tells on long lines.
    starts = [at for at in map(data.find, b"\r\n") if at >= 0]
    found = _LINE_END.match(data, min(starts)) if starts else None
    # A carriage return at the very end may be the first half of a Windows line end.
    if found and (found.end() < len(data) or data.endswith(b"\n")):
        return found.end()
    return len(data) if final else 0


def check_length(file: InputFile, length: int, what: str = "a line") -> None:
    if length > MAX_LINE_BYTES:
        raise InputError(
            f"{file.name} has {what} of over {MAX_LINE_BYTES >> 20} MB.\n"
            "Check that it is a text file with line ends."
        )
    if length > _LONG_LINE_BYTES:
        file.require(_COST_OF_LINE * length, f"{what} of {size_text(length)}")


def _first_invalid_byte(data: bytes) -> int:
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        # Arrow checks without the GIL or a copy, but does not say where the fault is.
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            return error.start
    return -1


def text_size(file: InputFile) -> int:
    """The size of the file's text, which is only a guess if it is compressed."""
    return file.size * (_EXPANSION if file.compression else 1)


def line_splits(
    files: Sequence[InputFile], target_bytes: int, partitions: int | None, encoding: str = "utf-8"
) -> list[list[LineRange]]:
    """Share the files' lines, in order, among splits of about `target_bytes`.

    Small files share a split. A compressed or recoded file cannot be cut, and stays in one.
    """
    sizes = list(map(text_size, files))
    total = max(1, sum(sizes))
    count = min(total, max(partitions or 1, -(-total // target_bytes)))
    splits: list[list[LineRange]] = [[] for _ in range(count)]
    before = 0
    for file, size in zip(files, sizes, strict=True):
        first = min(count - 1, before * count // total)
        if file.compression or (file.encoding or encoding) != "utf-8" or not size:
            splits[first].append(LineRange(file, encoding))
        else:
            last = (before + size - 1) * count // total
            cuts = [-(-index * total // count) - before for index in range(first + 1, last + 1)]
            for index, (start, end) in enumerate(pairwise([0, *cuts, size]), first):
                splits[index].append(LineRange(file, encoding, start, end))
        before += size
    return [split for split in splits if split]


def line_number(file: InputFile, offset: int, encoding: str = "utf-8") -> int:
    """The line, from 1, that holds a byte of the decoded file. Only messages need it."""
    line, last = 1, b""
    with open_input(file, encoding) as stream:
        while offset > 0 and (data := stream.read(min(offset, 1 << 22))):
            line += data.count(b"\n") + data.count(b"\r") - (last + data).count(b"\r\n")
            offset, last = offset - len(data), data[-1:]
    return line
