"""A sample of a text file as a grid: its rows, and what kind of values each column holds.

This is the base of the sniffer. `separators` finds what cuts the rows, `headers` finds the rows
above a table's data, and `layout` puts these together.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import zip_longest
from typing import Literal, NamedTuple, TypeVar

from orebody.files.types.strings import MISSING_MARKS

Class = TypeVar("Class")
Kind = Literal["integer", "decimal", "date", "truth", "text"]

NO_VALUE = re.compile("|".join(map(re.escape, ["nan", *MISSING_MARKS])), re.IGNORECASE)

_TIME = r"\d{1,2}:\d\d[\d:.+Z-]*(?: ?[AP]M)?"
_DAY = r"\d{1,4}([-/.])\d\d?\3\d{1,4}|\d{4}[-/]\d\d|\d\d?[- ][^\W\d]{3}[- ]\d{2,4}"
_KINDS = re.compile(
    r"(?P<integer>[-+\u2212]?\d+)"
    rf"|(?P<date>(?:{_DAY})(?:[T ]{_TIME})?|{_TIME})"
    r"|(?P<decimal>[-+\u2212]?[.,]?\d[\d.,:/\u00a0\u202f-]*(?:[eE][-+]?\d+)?|(?i:-?inf|nan))"
    r"|(?P<truth>(?i:true|false))"
)
_SERIAL = re.compile(r"-?\d+|^(?:[^\s@]++@|https?://)\S++$")
_SHOWN_ROWS, _SHOWN_WIDTH = 4, 90


def kind_of(cell: str) -> Kind:
    """
    >>> [kind_of(cell) for cell in ("12", "1,5", "31.01.2024", "TRUE", "A1")]
    ['integer', 'decimal', 'date', 'truth', 'text']
    """
    found = _KINDS.fullmatch(cell)
    return found.lastgroup if found else "text"  # type: ignore[return-value]


def form_of(cell: str) -> str:
    """What ids of one series have in common: `T7` and `T120` both have the form `T0`.

    An address, of mail or of a web page, counts as a number.
    """
    return _SERIAL.sub("0", cell)


class Row(NamedTuple):
    cells: list[str]
    """Trimmed, and without their quotes."""
    first_line: int
    end_line: int
    """Lines count from 0, and this is the first one after the row."""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@cache
def _patterns(sep: str, spanning: bool) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One for a whole row, and one for each cell with the separator before it."""
    gap, padding = (r"[ \t]+", "") if sep == " " else (re.escape(sep), " *")
    inside = r'(?:[^"]++|"")*+' if spanning else r'(?:[^"\n]++|"")*+'
    cell = rf'(?:{padding}"({inside})"{padding}(?={gap}|$)|((?:(?!{gap}).)*+))'
    return re.compile(rf"{cell}(?:{gap}{cell})*+", re.M), re.compile(gap + cell, re.M)


def rows_of(text: str, sep: str, spanning: bool = True, empty: bool = False) -> Iterator[Row]:
    """The rows, but those with no value only if `empty`. A quoted value may be `spanning` lines.

    >>> [row.cells for row in rows_of('a::"b::c"\\n\\n12" nail::', "::")]
    [['a', 'b::c'], ['12" nail', '']]
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text and text.removesuffix("\n") + "\n"
    at = line = 0
    while at < len(text):
        record, lines = text[at : text.index("\n", at)], 1
        if '"' in record:
            whole, each = _patterns(sep, spanning)
            record = next(whole.finditer(text, at))[0]
            lines += record.count("\n")
            found = each.findall(sep + (record.strip() if sep == " " else record))
            cells = [(plain or quoted.replace('""', '"')).strip() for quoted, plain in found]
        else:
            cells = record.split() if sep == " " else list(map(str.strip, record.split(sep)))
        if empty or any(cells):
            yield Row(cells, line, line + lines)
        at, line = at + len(record) + 1, line + lines


def first_rows(rows: Iterable[Row], most: int, most_cells: int) -> list[Row]:
    """Enough rows to judge by, and few enough to judge quickly."""
    taken: list[Row] = []
    for row in rows:
        taken.append(row)
        most_cells -= len(row.cells)
        if len(taken) == most or (most_cells < 0 and len(taken) > 8):
            break
    return taken


def usual_width(rows: Iterable[Row]) -> int:
    """The most common number of cells. One-cell rows may be a title, so they lose a tie."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1), default=0)


def excerpt(lines: Iterable[str]) -> str:
    """The first lines that are not empty, indented for a message."""
    first = [line for _, line in zip(range(_SHOWN_ROWS), filter(None, lines), strict=False)]
    return "".join(f"\n  {x[:_SHOWN_WIDTH]}{'...' * (len(x) > _SHOWN_WIDTH)}" for x in first)


class Values:
    """The cells of a column, or of several, without the empty ones."""

    def __init__(self, cells: Iterable[str]) -> None:
        self.cells = list(filter(None, cells))
        self.counts = Counter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    def _tally(self, classify: Callable[[str], Class]) -> Counter[Class]:
        """How many of some evenly spread cells fall in each class."""
        classes: Counter[Class] = Counter()
        for cell, count in Counter(self.cells[:: 1 + len(self.cells) // 60]).items():
            classes[classify(cell)] += count
        return classes

    @cached_property
    def kinds(self) -> Counter[Kind]:
        return self._tally(kind_of)

    @cached_property
    def forms(self) -> Counter[str]:
        return self._tally(form_of)

    @property
    def kind(self) -> Kind:
        """That of most values. Decimals may have whole numbers among them."""
        kinds = self.kinds
        if kinds["decimal"] and 2 * (kinds["decimal"] + kinds["integer"]) > kinds.total():
            return "decimal"
        return next((kind for kind, n in kinds.items() if 2 * n > kinds.total()), "text")

    @property
    def numbered(self) -> bool:
        """Whether the values differ only in their digits, with a few forms at most, as ids do."""
        common = sum(n for form, n in self.forms.most_common(2) if "0" in form and n > 1)
        total = self.forms.total()
        return len(self.counts) > 1 and common >= min(0.9 * total, max(3, total - 1))

    @property
    def variety(self) -> float:
        """Distinct values for each cell: 1 if none repeats."""
        return len(self.counts) / max(1, len(self))


def columns_of(rows: Sequence[Sequence[str]], most: int | None = None) -> list[Values]:
    return [Values(cells) for cells in zip_longest(*(row[:most] for row in rows), fillvalue="")]
