"""How a basket file's lines are spelled: their separator, their ids, and quotes around them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orebody.files.read.grid import Row, rows_of
from orebody.files.read.read_options import separator_name
from orebody.files.read.separators import MARKS, SPACED_NUMBERS, item_separator, without_quoted

_ONE_QUOTED_CELL = re.compile(r'\s*"((?:[^"]|"")*+)"[\s,]*')
_ID_AND_COLON = re.compile(r"[^:,|]+:(?!\d\d:|:)")


class Dialect(NamedTuple):
    sep: str
    id_sep: str = ""
    wrapped: bool = False
    """Whether a line's items stand together in one quoted cell, as a spreadsheet saves them."""
    guessed: bool = True

    def describe(self) -> str:
        form = "an id and a basket a line" if self.id_sep else "a basket a line"
        return f"{form}, items separated by {separator_name(self.sep)}"

    def rows(self, lines: Sequence[str]) -> list[Row]:
        """The lines' cells, with any id as the first."""
        text = "\n".join(lines)
        text = unwrap(text.encode()).decode() if self.wrapped else text
        if self.id_sep not in ("", self.sep):
            first = rf'(?m)^ *("[^"\n]*"|.*?){re.escape(self.id_sep)}'
            text = re.sub(first, lambda x: '"' + x[1].strip('"') + '"' + self.sep, text)
        return list(rows_of(text, self.sep, spanning=False))


def find_dialect(lines: Sequence[str], name: str, sep: str | None, ids: bool) -> Dialect:
    """The dialect of lines that are not blank. With `ids`, each starts with its basket's id."""
    id_sep = _id_separator(lines, sep) if ids else ""
    if id_sep:
        lines = [line.strip(" ").partition(id_sep)[2] for line in lines]
    wrapped = sep is None and _are_wrapped(lines)
    if wrapped:
        lines = [unwrap(line.encode()).decode() for line in lines]
    if sep is None and len(id_sep) > 1:
        return Dialect(id_sep, id_sep, wrapped)
    if sep is None and id_sep == "," and not wrapped:
        # After `1,` a line of one item such as `whole milk` is not two.
        text = "\n".join(without_quoted(line).strip() for line in lines)
        unmarked = "," in text or not any(mark in text for mark in MARKS)
        if unmarked and not any(map(SPACED_NUMBERS.fullmatch, text.split("\n"))):
            return Dialect(",", id_sep)
    return Dialect(sep or item_separator(lines, name), id_sep, wrapped, sep is None)


def sheet_separator(lines: Sequence[str]) -> str | None:
    """A sheet's cells, which commas separate, are its items, unless its one column holds lists."""
    if any("," in without_quoted(line) for line in lines):
        return ","
    lists = any(any(mark in x for mark in MARKS) or SPACED_NUMBERS.fullmatch(x) for x in lines)
    return None if lists else ","


def unwrap(data: bytes) -> bytes:
    """Remove one level of quoting. Text holds no zero byte, so that can stand in for a quote."""
    return data.replace(b'""', b"\0").replace(b'"', b"").replace(b"\0", b'"')


def _are_wrapped(lines: Sequence[str]) -> bool:
    """Baskets of one item each are not worth mining, so quoted separators must be real ones."""
    if '"' not in "".join(lines):
        return False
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
    if sep and len(sep) > 1:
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
    firsts = Counter(found[0] for line in bare if (found := marks.search(line)))
    return firsts.most_common(1)[0][0] if firsts else " "
