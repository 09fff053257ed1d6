"""The first lines of basket files, from which their form is worked out."""

import re
from collections.abc import Iterator, Sequence

from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineBlock, LineRange

Row = Sequence[str]

SEPARATORS = "\t;,|"
"""Those that a file may use without being told, besides spaces."""

_SAMPLE_BYTES = 1 << 16
_LONGEST_SAMPLE = 1 << 20
_SEARCH_BYTES = 32 << 20
_LINE_END = re.compile(r"\r{0,2}\n|\r")
_BLANK = re.compile(r'[\s;,|"\x1a\ufeff]*+')
_QUOTED = re.compile(r'(?<![^\t;,| :])"((?:[^"]|"")*+)"')
_HIDDEN = str.maketrans(dict.fromkeys(SEPARATORS + " :", "_"))
_SPACED_NUMBERS = re.compile(r"-?\d++(?: ++-?\d++)++")


def hide_quoted(line: str) -> str:
    """The line without its quotes, and with nothing between them that could separate items."""
    return _QUOTED.sub(lambda found: found[1].translate(_HIDDEN), line) if '"' in line else line


def cells_of(line: str, sep: str) -> list[str]:
    hidden = hide_quoted(line)
    return (hidden.split() or [""]) if sep == " " else [cell.strip() for cell in hidden.split(sep)]


def is_blank(line: str) -> bool:
    return bool(_BLANK.fullmatch(line))


def is_spaced_numbers(line: str) -> bool:
    return bool(_SPACED_NUMBERS.fullmatch(line.strip()))


def _lines(data: bytes) -> list[str]:
    text = data[:_LONGEST_SAMPLE].decode(errors="ignore")
    return _LINE_END.split(text.removesuffix("\n").removesuffix("\r")) if text else []


def _blocks(files: Sequence[InputFile], encoding: str) -> Iterator[LineBlock]:
    for file in files:
        yield from LineRange(file, encoding).blocks(_SAMPLE_BYTES)


def sample_lines(files: Sequence[InputFile], encoding: str) -> list[str]:
    """The first lines; and if these hold single items, the first that hold a separator."""
    lines: list[str] = []
    seen, settled = 0, False
    for data, _ in _blocks(files, encoding):
        separated = any(sep.encode() in data for sep in SEPARATORS)
        if seen < _SAMPLE_BYTES or separated:
            lines += (more := _lines(data))
            numbers = list(filter(is_spaced_numbers, more[:100]))
            settled = settled or separated or len(numbers) >= 10 or sum(map(len, numbers)) > 1000
        seen += len(data)
        if seen >= _SEARCH_BYTES or (seen >= _SAMPLE_BYTES and settled):
            break
    return lines
