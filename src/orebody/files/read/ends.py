"""The two ends of text files, which is as much as the sniffer reads of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineBlock, LineRange, line_splits

HEAD_BYTES = 1 << 16
_TAIL_BYTES = 1 << 12
_LEAST_LINES = 12
_MOST_BYTES = 1 << 20
_QUICK_TO_UNPACK = 1 << 18
_SEARCH_BYTES = 32 << 20
_PLAIN_LINE = re.compile(rb"(?<![^\r\n])[^@#%\r\n][^\r\n]*+")


class Ends(NamedTuple):
    file: InputFile
    head: LineBlock
    tail: LineBlock | None
    """The last lines: `head` if that is all, or None if the file would have to be unpacked."""


def ends_of(file: InputFile, encoding: str, size: int = HEAD_BYTES, unpack: bool = False) -> Ends:
    """`size` bytes from the start, or more if they hold few lines besides comments."""
    ((whole,),) = line_splits([file], 1 << 62, None, encoding)
    blocks = whole.blocks(size)
    data, offset = next(blocks, (b"", 0))
    plain = _plain_lines(data)
    while plain < _LEAST_LINES and len(data) < (_MOST_BYTES if plain else _SEARCH_BYTES):
        if (block := next(blocks, None)) is None:
            break
        data, plain = data + block.data, plain + _plain_lines(block.data)
    head = read = LineBlock(data, offset)
    if plain and len(data) > _MOST_BYTES:  # Its last line is very long.
        head = LineBlock(data[:_MOST_BYTES].decode(errors="ignore").encode(), offset)
    if whole.end is not None and offset + len(data) < file.size:
        tail = last_lines(whole._replace(start=file.size - _TAIL_BYTES).blocks(_TAIL_BYTES))
    elif whole.end is not None or unpack or file.size < _QUICK_TO_UNPACK:
        tail = last_lines(chain([read], blocks))
    else:
        return Ends(file, head, None)
    same_end = tail.offset + len(tail.data) == offset + len(head.data)
    return Ends(file, head, head if same_end or not data else tail)


def _plain_lines(data: bytes) -> int:
    return len(list(islice(_PLAIN_LINE.finditer(data, 0, _MOST_BYTES), _LEAST_LINES)))


def last_lines(blocks: Iterable[LineBlock]) -> LineBlock:
    """The whole lines within the last few thousand bytes of consecutive blocks."""
    tail, end, cut = b"", 0, False
    for data, offset in blocks:
        cut = cut or len(tail) + len(data) > _TAIL_BYTES
        tail, end = (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:], offset + len(data)
    tail = tail[LineBlock(tail, 0).span_of(1)[0] :] if cut else tail
    return LineBlock(tail, end - len(tail))


def lines_of(block: LineBlock) -> list[str]:
    text = block.data.decode()
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text.replace("\ufeff", "").replace("\x1a", "").removesuffix("\n").split("\n")


def lines_with(marks: Sequence[str], files: Sequence[InputFile], encoding: str) -> Iterator[str]:
    """The lines that hold one of `marks`, in the first block that has any."""
    blocks = chain.from_iterable(LineRange(file, encoding).blocks(HEAD_BYTES) for file in files)
    searched = 0
    for block in blocks:
        if any(mark.encode() in block.data for mark in marks):
            lines = lines_of(block) if len(block.data) < _MOST_BYTES else []
            return (line for line in lines if any(mark in line for mark in marks))
        if (searched := searched + len(block.data)) > _SEARCH_BYTES:
            break
    return iter(())
