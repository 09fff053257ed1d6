"""Puts a block of delimited text in the strict form that Arrow's parser reads correctly."""

import codecs
import re
from typing import NamedTuple

import numpy as np

_QUOTE, _SPACE, _TAB, _NEWLINE, _RETURN = b'" \t\n\r'
_QUOTED = rb'"(?:[^"]++|"")*+'
_BLANKS = re.compile(rb"(?<!\S)(" + _QUOTED + rb'(?:"|\Z))|[ \t]++')


class Records(NamedTuple):
    closed: bytes
    """Whole records."""
    rest: bytes
    """The start of a record with a quote that is still open where the block ends."""


def delimiter(sep: str) -> str:
    """The one byte that separates the values of strict records."""
    return sep if len(sep.encode()) == 1 else "\x1f"


def strict_records(data: bytes, sep: str) -> Records:
    """Tidy a block that starts at a record. Its line ends stay as they are."""
    if sep == " ":
        data = _single_spaces(data)
    elif sep != delimiter(sep):
        data, sep = _delimited(data, sep.encode()), delimiter(sep)
    if b'"' not in data:
        return Records(data, b"")
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    boundary = np.zeros(256, bool)
    boundary[[ord(sep), _QUOTE, _NEWLINE, _RETURN]] = True
    before = codes.take(quotes[0::2] - 1, mode="clip")
    after = codes.take(quotes[1::2] + 1, mode="clip")
    if not (boundary[before].all() and boundary[after].all()):
        return _repaired(data, sep.encode())
    if len(quotes) % 2 == 0:
        return Records(data, b"")
    line_ends = np.flatnonzero((codes == _NEWLINE) | (codes == _RETURN))
    outside = line_ends[np.searchsorted(quotes, line_ends) % 2 == 0]
    cut = int(outside[-1]) + 1 if len(outside) else 0
    return Records(data[:cut], data[cut:])


def _repaired(data: bytes, sep: bytes) -> Records:
    """Drop the spaces before a quoted value, and keep every other quote as a part of its text.

    Arrow would keep the quotes of ` "a, b"`, and lose those of `"Hi" he said`.
    """
    ends = re.escape(sep) + rb"\r\n"
    padding = b"" if sep == b" " else b" "
    quoted = re.compile(_QUOTED + rb'(?:(")[ ]*(?![^' + ends + rb"])|\Z)")
    literal = re.compile(rb"[^" + ends + rb"]*")
    pieces: list[bytes] = []
    copied = position = record = 0
    while (quote := data.find(b'"', position)) >= 0:
        line_end = max(data.rfind(b"\n", position, quote), data.rfind(b"\r", position, quote))
        record = max(record, line_end + 1)
        field = max(data.rfind(sep, position, quote) + 1, record, position)
        at_start = not data[field:quote].removeprefix(codecs.BOM_UTF8).strip(padding)
        value = quoted.match(data, quote) if at_start else None
        if value and not value.group(1):
            return Records(_repaired(data[:record], sep).closed, data[record:])
        match = value or literal.match(data, quote)
        assert match is not None
        position = match.end()
        if at_start and not (value and field == quote):
            text = match.group() if value else b'"%b"' % match.group().replace(b'"', b'""')
            pieces += [data[copied:field], text]
            copied = position
    return Records(b"".join([*pieces, data[copied:]]), b"")


def _delimited(data: bytes, sep: bytes) -> bytes:
    """The delimiter in place of a longer separator, except within quoted values."""
    if b'"' not in data:
        return data.replace(sep, b"\x1f")
    value = rb'(?:(?<![^\r\n\x1f])|(?<=%b))(%b(?:"|\Z))' % (re.escape(sep), _QUOTED)
    return re.sub(value + b"|" + re.escape(sep), lambda found: found[1] or b"\x1f", data)


def _single_spaces(data: bytes) -> bytes:
    """One space between the values of a line, and none around them."""
    codes = np.frombuffer(data, np.uint8)
    gap = codes <= _SPACE
    if not len(codes) or not (
        gap[0] or codes[-1] == _SPACE or (gap[1:] & gap[:-1]).any() or b"\t" in data
    ):
        return data
    if b'"' in data:
        return _BLANKS.sub(_one_space, data)
    blank = (codes == _SPACE) | (codes == _TAB)
    keep = ~blank
    keep[:-1] |= ~gap[1:]  # Of each run of blanks, only the last, and only before a value.
    spaced: bytes = codes[keep].tobytes().replace(b"\t", b" ")
    return spaced.replace(b"\n ", b"\n").replace(b"\r ", b"\r").removeprefix(b" ")


def _one_space(match: re.Match[bytes]) -> bytes:
    data, (start, end) = match.string, match.span()
    inside_line = data[start - 1 : start] not in b"\r\n" and data[end : end + 1] not in b"\r\n"
    return match.group(1) or (b" " if inside_line else b"")
