"""How a basket file's lines are spelled: their separator, their ids, and their quotes."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from orebody.errors import AmbiguousError, InputError
from orebody.files.read.grid import Row, excerpt, rows_of
from orebody.files.read.read_options import separator_name
from orebody.files.read.separators import (
    LEADING_ID,
    MARKS,
    SPACED_NUMBERS,
    item_separator,
    without_quoted,
)
from orebody.patterns.baskets.evidence import ends_with_ids

_ONE_QUOTED_CELL = re.compile(r'\s*"((?:[^"]|"")*+)"[\s,]*')
_ID_AND_COLON = re.compile(r"[^:,|]+:(?!\d\d:|:)")
_QUOTED_CELL = re.compile(
    rb"""(?<![^\s,;|:])(?:"(?:[^"\r\n]|"")*+"|'((?:[^'\\\r\n]|''|\\.)*+)')(?![^\s,;|:])"""
)


class Dialect(NamedTuple):
    sep: str
    id_sep: str = ""
    wrapped: bool = False
    """Whether a line's items stand together in one quoted cell, as a spreadsheet saves them."""
    guessed: bool = True
    single_quotes: bool = False
    id_last: bool = False

    def as_params(self) -> list[Any]:
        """Stored checkpoint keys hold the first four fields."""
        return list(self if any(self[4:]) else self[:4])

    def describe(self) -> str:
        form = "an id and a basket a line" if self.id_sep else "a basket a line"
        return f"{form}, items separated by {separator_name(self.sep)}"

    @property
    def is_standard(self) -> bool:
        return not (self.wrapped or self.single_quotes or self.id_last)

    def standard(self, text: bytes) -> bytes:
        """The same lines with any id first, and with only double quotes, around single items."""
        if self.wrapped:  # Text holds no zero byte, so that can stand in for a quote.
            text = text.replace(b'""', b"\0").replace(b'"', b"").replace(b"\0", b'"')
        if self.single_quotes:
            text = _QUOTED_CELL.sub(_in_double_quotes, text)
        if self.id_last:
            sep = re.escape(self.sep.encode())
            line = rb'(?<![^\r\n])([^\r\n]*)(%b)((?!(?:%b|[ "])*(?![^\r\n]))[^\r\n]+)' % (sep, sep)
            text = re.sub(line, rb"\3\2\1", text)
        return text

    def rows(self, lines: Sequence[str]) -> list[Row]:
        """The lines' cells, with any id as the first."""
        text = self.standard("\n".join(lines).encode()).decode()
        if self.id_sep not in ("", self.sep):
            first = rf'(?m)^ *("[^"\n]*"|.*?){re.escape(self.id_sep)}'
            text = re.sub(first, lambda x: '"' + x[1].strip('"') + '"' + self.sep, text)
        return list(rows_of(text, self.sep, spanning=False))


def _in_double_quotes(found: re.Match[bytes]) -> bytes:
    if found[1] is None:
        return found[0]
    return b'"%b"' % re.sub(rb"['\\]'", b"'", found[1]).replace(b'"', b'""')


def find_dialect(lines: Sequence[str], name: str, sep: str | None, ids: bool) -> Dialect:
    """The dialect of lines that are not blank. With `ids`, each holds its basket's id."""
    with suppress(AmbiguousError):
        bare = find_dialect(lines, name, sep, False) if ids else None
        if bare and ends_with_ids([row.cells for row in bare.rows(lines)]):
            return bare._replace(id_sep=bare.sep, id_last=True)
    id_sep = _id_separator(lines, sep) if ids else ""
    if id_sep:
        lines = [line.strip(" ").partition(id_sep)[2] for line in lines]
    text = "\n".join(lines).encode()
    singles = b"'" in text and not re.search(rb"[\[({]'", text)  # Lists are read as a table's.
    singles = singles and 10 * sum(map(bool, _QUOTED_CELL.findall(text))) > len(lines)
    wrapped = sep is None and b'"' in text and _are_wrapped(lines)
    dialect = Dialect(sep or id_sep, id_sep, wrapped, sep is None and len(id_sep) < 2, singles)
    if not dialect.guessed:
        return dialect._replace(guessed=sep is None)
    lines = dialect.standard(text).decode().split("\n") if lines else []
    if id_sep == "," and not wrapped:
        # After `1,` a line of one item such as `whole milk` is not two.
        items = [without_quoted(line).strip() for line in lines]
        marks = {mark for mark in MARKS if mark in "\n".join(items)}
        if ("," in marks or not marks) and not any(map(SPACED_NUMBERS.fullmatch, items)):
            return dialect
    sep = item_separator(lines, name)
    # After the id, a further tab may set apart a count of the numbers that follow it.
    lasts = (line.rpartition("\t")[2].strip() for line in lines if ids and sep == "\t")
    return dialect._replace(sep=" " if any(map(SPACED_NUMBERS.fullmatch, lasts)) else sep)


def sheet_separator(lines: Sequence[str]) -> str | None:
    """A sheet's cells, which commas separate, are its items, unless its one column holds lists."""
    if any("," in without_quoted(line) for line in lines):
        return ","
    return None if any(map(holds_list, lines)) else ","


def holds_list(line: str) -> bool:
    """Whether a line plainly has several items, whatever separates them."""
    return any(mark in line for mark in MARKS) or bool(SPACED_NUMBERS.fullmatch(line.strip()))


def _are_wrapped(lines: Sequence[str]) -> bool:
    """Baskets of one item each are not worth mining, so quoted separators must be real ones."""
    several = False
    for line in lines:
        if found := _ONE_QUOTED_CELL.fullmatch(line):
            several = several or any(mark in found[1] for mark in MARKS)
        elif '"' in line or any(mark in line.strip().rstrip(",") for mark in MARKS):
            return False
    return several and len(lines) > 1


def _id_separator(lines: Sequence[str], sep: str | None) -> str:
    """The mark that ends most ids. An id may hold spaces, or be a time."""
    bare = [without_quoted(line).strip(" ") for line in lines]
    if sep and len(sep.encode()) > 1:
        return sep
    if any(line.count(";") != 1 for line in bare):
        for mark in "\t,|":  # Two columns, with semicolons between the second one's items.
            if all(line.count(mark) == 1 and mark in line.partition(";")[0] for line in bare):
                return mark
    if 2 * sum(";" in line for line in bare) >= len(bare):
        return ";"
    if all(_ID_AND_COLON.match(line) and "\t" not in line for line in bare):
        return ":"
    marks = re.compile("|".join(map(re.escape, filter(None, [*MARKS, (sep or "").strip()]))))
    if _ids_end_at_a_space(bare, marks):
        return " "
    if _ids_end_at_a_space([LEADING_ID.sub("", line) for line in bare], marks):
        raise InputError(
            f"An id would take in each line's first item.{excerpt(lines)}\n"
            "Put the same separator after the numbers as between the items."
        )
    firsts = Counter(found[0] for line in bare if (found := marks.search(line)))
    return firsts.most_common(1)[0][0] if firsts else " "


def _ids_end_at_a_space(lines: Sequence[str], marks: re.Pattern[str]) -> bool:
    """Whether what follows the numbers that start the lines are items, as in `7 tea,jam`."""
    rows = [marks.split(LEADING_ID.sub("", line)) for line in lines if LEADING_ID.match(line)]
    later = {cell.strip() for row in rows for cell in row[1:]} - {""}
    return 3 * sum(row[0].strip() in later for row in rows) > len(lines)
