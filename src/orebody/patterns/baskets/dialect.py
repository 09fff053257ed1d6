"""How a basket file's lines are spelled. What cannot be told from them is refused, not guessed."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orebody.errors import InputError
from orebody.files.read.options import separator_name
from orebody.patterns.baskets.sampling import SEPARATORS, cells_of, hide_quoted, is_spaced_numbers

_ONE_QUOTED_CELL = re.compile(r'\s*"((?:[^"]|"")*+)"[\s,]*')
_COMMA_IN_A_NAME = re.compile(r", |(?<=\d),(?=\d)")
_TAB_AS_PADDING = re.compile(r"(?<=[,;|])\t|\t(?=[,;|])")
_NUMBERS = re.compile(r"[-\d \t]*")
_ID_AND_COLON = re.compile(r"[^:,|]+:(?!\d\d:)")
_DOMINANT = 5


class Dialect(NamedTuple):
    sep: str
    id_sep: str = ""
    wrapped: bool = False
    """Whether a line's items stand together in one quoted cell, as a spreadsheet saves them."""
    guessed: bool = True

    def describe(self) -> str:
        form = "an id and a basket a line" if self.id_sep else "a basket a line"
        return f"{form}, items separated by {separator_name(self.sep)}"


def find_dialect(name: str, lines: Sequence[str], sep: str | None, ids: bool) -> Dialect:
    id_sep = _id_separator(lines, sep) if ids else ""
    if id_sep:
        lines = [line.strip(" ").partition(id_sep)[2] for line in lines]
    wrapped = sep is None and _are_wrapped(lines)
    if wrapped:
        lines = [unwrap(line.encode()).decode() for line in lines]
    # After `1,` a line of one item such as `whole milk` is not two.
    marks = set(SEPARATORS).intersection("".join(hide_quoted(line).strip() for line in lines))
    by_commas = id_sep == "," and ("," in marks or not marks) and not wrapped
    usual = "," if by_commas and not any(map(is_spaced_numbers, lines)) else None
    return Dialect(sep or usual or _separator(name, lines, id_sep), id_sep, wrapped, sep is None)


def sheet_separator(lines: Sequence[str]) -> str | None:
    """A sheet's cells, which commas separate, are its items, unless its one column holds lists."""
    if any("," in hide_quoted(line) for line in lines):
        return ","
    lists = any(set(SEPARATORS).intersection(line) or is_spaced_numbers(line) for line in lines)
    return None if lists else ","


def unwrap(data: bytes) -> bytes:
    """Remove one level of quoting. Text holds no zero byte, so that can stand in for a quote."""
    return data.replace(b'""', b"\0").replace(b'"', b"").replace(b"\0", b'"')


def _are_wrapped(lines: Sequence[str]) -> bool:
    """Baskets of one item each are not worth mining, so quoted separators must be real ones."""
    several = False
    for line in lines:
        if found := _ONE_QUOTED_CELL.fullmatch(line):
            several = several or any(sep in found[1] for sep in SEPARATORS)
        elif '"' in line or any(sep in line.strip().rstrip(",") for sep in SEPARATORS):
            return False
    return several and len(lines) > 1


def _id_separator(lines: Sequence[str], sep: str | None) -> str:
    """The mark that ends most ids. An id may hold spaces, or be a time."""
    hidden = [hide_quoted(line).strip(" ") for line in lines]
    if any(line.count(";") != 1 for line in hidden):
        for mark in "\t,|":  # Two columns, with semicolons between the second one's items.
            if all(line.count(mark) == 1 and mark in line.partition(";")[0] for line in hidden):
                return mark
    if 2 * sum(";" in line for line in hidden) >= len(hidden):
        return ";"
    if all(_ID_AND_COLON.match(line) and "\t" not in line for line in hidden):
        return ":"
    marks = re.compile(f"[{re.escape(SEPARATORS + (sep or '').strip())}]")
    firsts = Counter(found[0] for line in hidden if (found := marks.search(line)))
    return firsts.most_common(1)[0][0] if firsts else " "


def _separator(name: str, lines: Sequence[str], id_sep: str) -> str:
    hidden = [_TAB_AS_PADDING.sub("", hide_quoted(line).strip()) for line in lines]
    if all(_NUMBERS.fullmatch(line) for line in hidden) and (id_sep or not _has_ids(hidden, "\t")):
        return " "
    usage = Counter({sep: sum(sep in line for line in hidden) for sep in SEPARATORS})
    (best, most), (second, fewer) = usage.most_common(2)
    if not most:
        return "\t" if any(line.endswith("\t") for line in lines) else " "
    if not id_sep and any(_has_ids(hidden, mark) for mark in ";\t|"):
        raise starts_with_ids(name, "If the first value is an item, name the separator with --sep.")
    if 2 * usage["\t"] >= most:
        return "\t"
    other = second if best == "," else best
    if 2 * usage[other] >= usage[","] > 0 and _commas_are_in_names(hidden):
        return other
    if fewer * _DOMINANT > most:
        raise _unclear(name, best, second)
    if _is_stray(hidden, best):
        raise _unclear(name, best, " ")
    return best


def _commas_are_in_names(lines: Sequence[str]) -> bool:
    """Whether each comma is a decimal one or is followed by a space, and names have letters."""
    with_commas = [line for line in lines if "," in line]
    lettered = any(character.isalpha() for line in with_commas for character in line)
    return lettered and not any("," in _COMMA_IN_A_NAME.sub("", line) for line in with_commas)


def _is_stray(lines: Sequence[str], sep: str) -> bool:
    """Whether `sep` is rare among lines with spaces, and cuts out names seen nowhere else."""
    cut = [line for line in lines if sep in line]
    if len(cut) * _DOMINANT > sum(" " in line for line in lines):
        return False
    seen = Counter(cell for line in lines for cell in cells_of(line, sep))
    pieces = [cell for line in cut for cell in cells_of(line, sep) if " " in cell]
    return 3 * sum(seen[cell] > 1 for cell in pieces) < len(pieces)


def _has_ids(lines: Sequence[str], mark: str) -> bool:
    """`1;a,b` over `2;a`: one mark a line, after a value that never repeats, and lists beyond."""
    parts = [line.split(mark) for line in lines]
    firsts = {cells[0] for cells in parts}
    return (
        min(sum(len(cells) == 2 for cells in parts), len(firsts)) >= 0.9 * len(lines)
        and any("," in cells[-1] or is_spaced_numbers(cells[-1]) for cells in parts)
        and not any("," in first or is_spaced_numbers(first) for first in firsts)
    )


def starts_with_ids(name: str, otherwise: str) -> InputError:
    return InputError(
        f"Each line of {name} seems to start with the basket's id.\n"
        f"Read it with --layout id-lines.\n{otherwise}"
    )


def _unclear(name: str, one: str, other: str) -> InputError:
    first, second = ({" ": "space", "\t": "tab"}.get(sep, f"'{sep}'") for sep in (one, other))
    return InputError(
        f"The items of {name} could be separated by {separator_name(one)} "
        f"or by {separator_name(other)}.\n"
        f"Say which, with --sep {first} or --sep {second}."
    )
