"""The two ends of text files, which is as much as the sniffer reads of them."""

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


class Ends(NamedTuple):
    file: InputFile
    head: LineBlock
    tail: LineBlock | None
    """The last lines beyond the head, or None if the file would have to be unpacked for them."""


def ends_of(file: InputFile, encoding: str, size: int = HEAD_BYTES, unpack: bool = False) -> Ends:
    """`size` bytes from the start, or more if they hold few lines besides comments."""
    ((whole,),) = line_splits([file], 1 << 62, None, encoding)
    blocks = whole.blocks(size)
    data, offset = next(blocks, (b"", 0))
    plain = _plain_lines(data)
    while plain < _LEAST_LINES and len(data) < (_MOST_BYTES if plain else _SEARCH_BYTES):
        if (block := next(blocks, None)) is None:
            return Ends(file, LineBlock(data, offset), LineBlock(b"", offset + len(data)))
        data, plain = data + block.data, plain + _plain_lines(block.data)
    end, tail = offset + len(data), None
    if whole.end is not None:
        rest = whole._replace(start=max(end, file.size - _TAIL_BYTES))
        tail = last_lines(rest.blocks(_TAIL_BYTES) if end < file.size else ())
    elif unpack or file.size < _QUICK_TO_UNPACK:
        tail = last_lines(blocks)
    if plain and len(data) > _MOST_BYTES:  # Its last line is very long.
        data = data[:_MOST_BYTES].decode(errors="ignore").encode()
    return Ends(file, LineBlock(data, offset), tail)


def _plain_lines(data: bytes) -> int:
    plain = (line for line in data[:_MOST_BYTES].splitlines() if line[:1] not in b"@#%")
    return len(list(islice(plain, _LEAST_LINES)))


def last_lines(blocks: Iterable[LineBlock]) -> LineBlock:
    """The whole lines within the last few thousand bytes of consecutive blocks."""
    tail, end, cut = b"", 0, False
    for data, offset in blocks:
        cut = cut or len(tail) + len(data) > _TAIL_BYTES
        tail, end = (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:], offset + len(data)
    tail = tail[LineBlock(tail, 0).span_of(1)[0] :] if cut else tail
    return LineBlock(tail, end - len(tail))


def lines_of(block: LineBlock) -> list[str]:
    text = block.data.decode().replace("\r\n", "\n").replace("\r", "\n")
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
