"""Finds the separator, the header and any title above it, from the start of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

from orebody.errors import InputError
from orebody.files.read.names import unique_names
from orebody.files.read.options import SEPARATORS, ReadOptions
from orebody.files.read.quotes import strict_records
from orebody.files.read.reader import MAX_COLUMNS

if TYPE_CHECKING:
    from _csv import Reader

_ROWS, _CELLS, _TITLE_ROWS = 200, 20_000, 50
_VALUE = re.compile(
    r"[-+\u2212]?[.,]?\d[\d.,:/\u00a0\u202f-]*(?:[eE][-+]?\d+)?(?:[T ]\d+:[\d:.+Z-]+(?: ?[AP]M)?)?"
    r"|(?i:true|false|-?inf|nan)"
)
_NO_VALUE = re.compile(r"[?.-]|#?n/?a|null|none", re.IGNORECASE)
_COMMA_DECIMAL = re.compile(r"[-+]?\d[\d.]*,\d+")
_NUMBERS = re.compile(r"[-+]?[\d.]+ +[-+]?[\d.]+")


class Layout(NamedTuple):
    sep: str
    names: tuple[str, ...]
    header: bool
    title_lines: int
    lines_before_rows: int
    spare: bool
    """Whether the last column may be only a separator that ends each line."""
    multiline: bool
    """Whether a value holds a line end, so that the file cannot be cut at just any line."""
    header_cells: tuple[str, ...]
    """The header as it is written, with any blank or repeated names."""

    @property
    def header_is_distinct(self) -> bool:
        """Whether a row that equals the header is more than a coincidence."""
        cells = self.header_cells
        return len(cells) > 1 and any(cell and not _VALUE.fullmatch(cell) for cell in cells)


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    end_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def detect_layout(head: bytes, name: str, options: ReadOptions) -> Layout | None:
    """The layout of a file that starts with `head`, or None if that holds no value."""
    sep = options.sep or _separator(head, name)
    rows = _rows(head, sep)
    if not rows:
        return None
    start = _table_start(rows, options)
    first, body = rows[start], rows[start + 1 :]
    header = options.header
    if header is None:
        header = _is_header(first, body, options) is not False
    cells = _fitted(first.cells, body) if header else [""] * len(first.cells)
    if len(cells) > MAX_COLUMNS:
        raise InputError(
            f"{name} has {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}.\n"
            "Check its separator (--sep) and line ends."
        )
    return Layout(
        sep=sep,
        names=tuple(unique_names(cells)),
        header=header,
        title_lines=rows[start - 1].end_line if start else 0,
        lines_before_rows=first.end_line if header else first.first_line,
        spare=len(cells) > 1 and not cells[-1],
        multiline=any(row.end_line - row.first_line > 1 for row in body),
        header_cells=tuple(cells) if header else (),
    )


def split_lines(data: bytes) -> list[str]:
    """Lines as the parser sees them: `str.splitlines` would also cut at form feeds."""
    return [line.decode() for line in data.splitlines(keepends=True)]


def records_of(lines: Sequence[str], sep: str) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    return csv.reader(lines, delimiter=sep)


def _rows(head: bytes, sep: str) -> list[_Row]:
    """The first rows that hold any value."""
    reader = records_of(split_lines(strict_records(head, sep).closed), sep)
    rows: list[_Row] = []
    line = cells = 0
    for record in reader:
        row = _Row([cell.strip() for cell in record], line, reader.line_num)
        line, cells = reader.line_num, cells + len(record)
        if any(row.cells):
            rows.append(row)
        if len(rows) == _ROWS or (cells > _CELLS and len(rows) > 8):
            break
    return rows


def _width(rows: Sequence[_Row]) -> int:
    """The usual number of cells. One-cell rows may be a title, so they lose a tie."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1), default=0)


def _separator(head: bytes, name: str) -> str:
    """The one that gives most rows the same width, and leaves no other one inside the values."""
    if declared := re.match(rb'"?sep=([\t;|,])"?[\r\n]', head):
        return declared.group(1).decode()
    scores: dict[str, tuple[float, float]] = {}
    for sep in SEPARATORS:
        if sep.encode() not in head or (sep == " " and any(s >= (1, 1) for s in scores.values())):
            continue
        every = _rows(head, sep)
        rows = every[_table_start(every, ReadOptions()) :] if every else []
        width = _width([row for row in rows if len(row.cells) > 1])
        table = [row for row in rows if len(row.cells) == width]
        if not table or len(rows[0].cells) == 1 or (sep == " " and not _spaced(table, rows, name)):
            continue
        cells = Counter(cell for row in table for cell in row.cells)
        clean = (
            sum(n for cell, n in cells.items() if not _holds_separator(cell, sep)) / cells.total()
        )
        # Counting lines keeps a wrong separator from winning by calling most of them a title.
        scores[sep] = (len(table) / len(every), clean)
    if not scores:
        return _unused_separator(head)
    best = max(scores, key=lambda sep: sum(scores[sep]))
    rivals = [sep for sep in scores if scores[sep] == scores[best] and sep != " "]
    if len(rivals) > 1 and best != "\t" and scores[best][1] < 1:
        raise InputError(
            f"{name} could be separated by {' or by '.join(SEPARATORS[sep] for sep in rivals)}.\n"
            f"Say which, as in --sep '{best}'."
        )
    return best


def _unused_separator(head: bytes) -> str:
    """For one column: a comma, unless its values are numbers that hold one."""
    values = [line.strip() for line in split_lines(head)[1:_ROWS] if "," in line]
    return ";" if values and all(map(_COMMA_DECIMAL.fullmatch, values)) else ","


def _spaced(table: Sequence[_Row], rows: Sequence[_Row], name: str) -> bool:
    """Whether spaces separate columns, and not just the words of one column."""
    columns = zip(*(row.cells for row in table[1:] or table), strict=True)
    if any(
        sum(bool(_VALUE.fullmatch(cell)) for cell in cells) >= len(cells) / 2 for cells in columns
    ):
        return len(table) > len(rows) / 2
    return len(table) == len(rows) and not re.search(r"\.[ct]sv\b", name.lower())


def _holds_separator(cell: str, sep: str) -> bool:
    if _COMMA_DECIMAL.fullmatch(cell):
        return False
    return bool(_NUMBERS.fullmatch(cell)) or any(c in cell for c in "\t;|," if c != sep)


def _table_start(rows: Sequence[_Row], options: ReadOptions) -> int:
    """The first row of the table. Rows above it are dropped, so they must not look like data."""
    width = _width(rows[len(rows) // 2 :])
    filled = sorted(row.filled for row in rows if len(row.cells) == width)
    usual = filled[len(filled) * 3 // 4]
    for index, row in enumerate(islice(rows, _TITLE_ROWS)):
        above, body = rows[:index], rows[index + 1 :]
        comment = row.cells[0].startswith("#") and len(row.cells) != width
        sparse = row.filled <= usual / 2 and bool(row.cells[0])
        if comment or sparse or len(_fitted(row.cells, body)) != width:
            continue
        if not above:
            return _below_details(rows, options)
        if all(other.cells[0].startswith("#") for other in above):
            return index
        set_apart = row.first_line > above[-1].end_line
        header = options.header or _is_header(row, body, options)
        brief = all(other.filled <= max(1, width / 2) for other in above)
        if header or (header is None and (set_apart or brief)):
            return index
        prose = all(other.filled == 1 and not _VALUE.fullmatch(other.cells[0]) for other in above)
        return index if prose and set_apart else 0
    return 0


def _below_details(rows: Sequence[_Row], options: ReadOptions) -> int:
    """Skip lines like `Exported,2024-01-31` that are as wide as the table, up to an empty row."""
    for index, (above, row) in enumerate(pairwise(rows[:12]), 1):
        if row.first_line > above.end_line:
            new_names = row.cells != rows[0].cells and row.filled == len(row.cells)
            details = all(other.filled <= 2 for other in rows[:index])
            header = _is_header(row, rows[index + 1 :], options)
            already = _is_header(rows[0], rows[1:index], options)
            return index if details and new_names and header and not already else 0
    return 0


def _fitted(header: list[str], body: Sequence[_Row]) -> list[str]:
    """The header, where only it or only the rows end with a separator."""
    width = _width(body)
    if width == len(header) - 1 > 0 and not header[-1]:
        return header[:-1]
    if width == len(header) + 1 and not any(any(row.cells[width - 1 :]) for row in body):
        return [*header, ""]
    return header


def _is_header(row: _Row, body: Sequence[_Row], options: ReadOptions) -> bool | None:
    """Whether a row names the columns below it, or None if nothing tells."""
    rows = [other.cells for other in body if len(other.cells) >= len(row.cells) > 0]
    rows = [cells for cells in rows if cells != row.cells]
    missing = {"", *options.missing}
    words = values = repeats = 0
    for cell, *below in zip(row.cells, *rows, strict=False):
        present = [other for other in below if other not in missing]
        typed = sum(bool(_VALUE.fullmatch(other)) for other in present) > len(present) / 2
        if cell not in missing:
            is_value = bool(_VALUE.fullmatch(cell))
            values += is_value and (typed or not present)
            words += (
                typed and not is_value and cell not in present and not _NO_VALUE.fullmatch(cell)
            )
            repeats += cell in present
    if words:
        return words >= values or (len(set(row.cells)) == len(row.cells) and not repeats)
    if values:
        return _numbers_as_names(row.cells, rows)
    unnamed = len(row.cells) - row.filled
    return False if max(repeats, unnamed) > len(row.cells) / 2 else None


def _numbers_as_names(cells: list[str], rows: Sequence[list[str]]) -> bool:
    """Recognize `0,1,2` above decimals, as pandas writes, and `region,2023,2024`."""
    places = [index for index, cell in enumerate(cells) if _VALUE.fullmatch(cell)]
    if len(places) < 2 or not rows or not all(cells[index].isdecimal() for index in places):
        return False
    numbers = [int(cells[index][:9]) for index in places]
    below = [row[index] for row in rows for index in places if row[index]]
    if numbers == list(range(len(numbers))):
        return not any(cell.lstrip("-").isdecimal() for cell in below)
    years = numbers == sorted(set(numbers)) and numbers[0] >= 1900 and numbers[-1] <= 2100
    alike = sum(bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in below) > len(below) / 4
    return years and len(places) < len(cells) and not alike
