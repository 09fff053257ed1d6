"""Rows in the midst of a table that are no data: subtotals, and the header of a second table.

A cheap sign picks a few suspects from each block, and each is judged by the rows around it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.errors import InputError
from orebody.files.read.grid import NO_VALUE, Row, excerpt, rows_of
from orebody.files.read.headers import names_in
from orebody.files.read.layout import Layout
from orebody.files.read.quotes import delimiter
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.totals import LABEL
from orebody.files.types.formats import ValueFormat
from orebody.files.types.strings import bytes_and_offsets

_SUMMED_COLUMNS, _MOST_SUSPECTS, _NEARBY_BYTES = 12, 8, 4096
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_WORDS_AFTER_GAP = re.compile(rb'\n[ \t\r,;|"]*+\n((?:[^\d\r\n]|(?<=[A-Za-z_])\d++)++)[\r\n]')


def second_table(
    data: bytes, layout: Layout, columns: Sequence[pa.Array], gaps: bool
) -> Iterator[tuple[int, str]]:
    """The offset of each header among whole records, and the rest of a refusal.

    The suspects are rows of words after an empty line, and words in a column of numbers.
    """
    after_gaps = (x.start(1) for x in _WORDS_AFTER_GAP.finditer(data if gaps else b""))
    among_numbers = (at for word in _words(columns) for at in _places(word, data, layout))
    for at in chain(islice(after_gaps, _MOST_SUSPECTS), among_numbers):
        row, above, below = _around(data, at, layout)
        # A repeat of the header is left to `fields_of`, since it may be skipped.
        full = row.filled >= max(2, len(layout.names) - layout.spare)
        if not (full and above) or tuple(row.cells) == layout.header_cells:
            continue
        names = names_in(row, above + below, ReadOptions())
        set_apart = row.first_line > above[-1].end_line
        reordered = set(row.cells) == set(layout.header_cells)
        if reordered or (names is not None and names + set_apart > 1):
            yield (
                at,
                (
                    f"starts a second table.{excerpt(', '.join(x.cells) for x in [row, *below])}\n"
                    "Save each table in a file of its own, or add --keep-totals to read all as one."
                ),
            )


def _words(columns: Sequence[pa.Array]) -> list[str]:
    """A few words from the last column that starts with a number."""
    firsts = ((column, column[0].as_py() or "") for column in columns[::-1][:64] if len(column))
    column = next((x for x, first in firsts if first[:1] in "-0123456789" and first), None)
    if column is None:
        return []
    letters, offsets = bytes_and_offsets(column)
    letters = letters.view(np.uint8)
    if letters[offsets[0] : offsets[-1]].max() < ord("A"):
        return []
    words = column.filter(to_arrow(letters.take(offsets[1:] - 1, mode="clip") >= ord("A"))).unique()
    words = words.filter(pc.match_substring_regex(words, r"^\D+$"))[:_MOST_SUSPECTS]
    return [word for word in words.to_pylist() if not NO_VALUE.fullmatch(word)]


def _places(cell: str, data: bytes, layout: Layout) -> Iterator[int]:
    """Where the first few cells stand that hold this text."""
    text, ends = re.escape(cell.encode()), re.escape(delimiter(layout.sep).encode()) + rb"\r\n"
    found = re.finditer(rb'%b(?<![^ "%b]%b)(?=[ "]*[%b])' % (text, ends, text, ends), data)
    return (match.start() for match in islice(found, 3))


def _around(data: bytes, at: int, layout: Layout) -> tuple[Row, list[Row], list[Row]]:
    """The row that holds a byte, and those of the table's width just above and below it."""
    start = max(0, at - _NEARBY_BYTES)
    text = data[start : at + _NEARBY_BYTES].decode(errors="ignore").replace("\ufeff", "")
    line, width = len(data[start : at + 1].splitlines()) - 1, len(layout.names)
    rows = [x for x in rows_of(text, delimiter(layout.sep), False) if len(x.cells) == width]
    above = [row for row in rows[bool(start) :] if row.first_line < line]
    row = next((row for row in rows if row.first_line == line), Row([], line, line))
    return row, above, [row for row in rows if row.first_line > line]


def _is_marked(cells: Sequence[str], filled_above: Sequence[bool]) -> bool:
    """Sums can be chance, so a subtotal must also have a label, or a blank below filled cells."""
    blank = any(filled and not cell for cell, filled in zip(cells, filled_above, strict=False))
    return blank or any(map(LABEL.search, cells))


def _as_subtotal(cells: Sequence[str]) -> str:
    return (
        f"is the total of other rows, which would count twice:{excerpt([', '.join(cells)])}\n"
        "Remove such rows. Or add --keep-totals to read them as data, and leave them out with "
        "--where."
    )


def check_sample(name: str, rows: pa.Table, formats: Mapping[str, ValueFormat]) -> dict[str, float]:
    """Refuse a table whose first rows hold one that adds up those above it, or those below.

    Returns the least size that a later subtotal would have in each column of numbers.
    """
    numeric = [x for x in formats if formats[x].type in (pa.int64(), pa.float64())]
    filled, matches, large = np.zeros((3, rows.num_rows), int)
    least = {}
    for column in numeric[-_SUMMED_COLUMNS:] if rows.num_rows > 2 else ():
        with suppress(ValueError), np.errstate(all="ignore"):  # A declared type may not fit.
            amounts = _amounts(formats[column].parse(one_chunk(rows[column])))
            sums, slack = np.cumsum(amounts), np.abs(amounts) * 1e-9 + 0.02 * (amounts % 1 != 0)
            equal = np.abs(sums - 2 * amounts) <= slack
            equal[0] = (np.abs(sums[2:] - 2 * amounts[0]) <= slack[0]).any()
            filled, matches = filled + (amounts != 0), matches + (equal & (amounts != 0))
            large |= equal & (np.abs(amounts) >= 10)  # Small sums are often chance.
            least[column] = float(max(abs(sums[-1]) / 2, 4 * np.abs(amounts).max()))
    for at in np.flatnonzero((matches > 0) & (2 * matches >= filled))[:_MOST_SUSPECTS].tolist():
        cells = [column[at].as_py() or "" for column in rows.columns]
        above = [at > 2 and large[at] and not column[:at].null_count for column in rows.columns]
        if at != 1 and _is_marked(cells, above):
            raise InputError(f"Row {at + 1:,} of {name} {_as_subtotal(cells)}")
    return {column: size for column, size in least.items() if size > 0}


def _amounts(values: pa.Array) -> np.ndarray:
    numbers = to_numpy(values)
    valid = to_numpy(values.is_valid()) if values.null_count else True
    return np.where(valid, numbers, 0.0)


def outlier(values: pa.Array, least: float) -> int | None:
    """The place of a number that is large enough to be a subtotal, and dwarfs the others."""
    numbers = to_numpy(values)
    if not len(numbers) or (numbers.max() < least and numbers.min() > -least):
        return None
    sizes = np.nan_to_num(np.abs(_amounts(values)), posinf=0)
    large = np.flatnonzero(sizes >= max(least, min(20, len(sizes) / 4) * sizes.mean()))
    return int(large[0]) if len(large) else None


def subtotals(data: bytes, layout: Layout, number: str) -> Iterator[tuple[int, str]]:
    """As `second_table`, for the rows that hold an outlying number."""
    for at in _places(number, data, layout):
        row, above, below = _around(data, at, layout)
        filled = list(map(all, zip(*(other.cells for other in above + below), strict=True)))
        # No sum vouches for this row, and clean data has outliers that lack a value or two.
        bare = 2 * row.cells.count("") >= sum(not _NUMBER.fullmatch(cell) for cell in row.cells)
        if number in row.cells and _is_marked(row.cells, filled if bare else []):
            yield at, _as_subtotal(row.cells)
