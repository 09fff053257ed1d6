"""The rows around the data: titles and headers above it, and footers below.

A table's rows are told by their width and by the kinds of their columns. Baskets have neither, so
a row is told by sharing no item with the others, and by being unlike them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise, takewhile

from orebody.files.read.grid import NO_VALUE, Row, Values, columns_of, form_of, kind_of, usual_width
from orebody.files.read.read_options import ReadOptions

EDGE_ROWS = 10
"""The most rows that a title or footer of baskets may have."""

_TITLE_ROWS, _MOST_COLUMNS = 50, 200
_NUMBERED = re.compile(r"(\D*?)(\d{1,9})")
_LETTER = re.compile(r"[^\W\d_]")
_NAME_PUNCTUATION = set("-'&._/%+ ")
_UNLIKELY = 0.01


def table_start(rows: Sequence[Row], options: ReadOptions) -> int:
    """The first row of the table. Rows above it are dropped, so they must not look like data."""
    width = usual_width(rows[len(rows) // 2 :])
    filled = sorted(row.filled for row in rows if len(row.cells) == width)
    usual = filled[len(filled) * 3 // 4]
    for index, row in enumerate(islice(rows, _TITLE_ROWS)):
        above, body = rows[:index], rows[index + 1 :]
        comment = row.cells[0].startswith("#") and len(row.cells) != width
        # A header may leave its first columns blank, but then no other header follows it.
        sparse = row.filled <= usual / 2 and bool(
            row.cells[0] or (body[1:] and is_header(body[0], body[1:], options))
        )
        if comment or sparse or len(fitted(row.cells, body)) != width:
            continue
        if not above:
            return _below_details(rows, options)
        if all(other.cells[0].startswith("#") for other in above):
            return index
        set_apart = row.first_line > above[-1].end_line
        header = is_header(row, body, options) if options.header is None else options.header
        brief = all(other.filled <= max(1, width / 2) for other in above)
        if header or (header is None and (set_apart or brief)):
            return index
        prose = all(other.filled == 1 and kind_of(other.cells[0]) == "text" for other in above)
        narrow = all(len(other.cells) == 1 for other in above)
        return index if prose and (set_apart or narrow) else 0
    return 0


def _below_details(rows: Sequence[Row], options: ReadOptions) -> int:
    """Skip lines like `Exported,2024-01-31` that are as wide as the table, up to an empty row."""
    for index, (above, row) in enumerate(pairwise(rows[:12]), 1):
        if row.first_line > above.end_line and options.header is not False:
            new_names = row.cells != rows[0].cells and row.filled == len(row.cells)
            details = all(other.filled <= 2 for other in rows[:index])
            header = is_header(row, rows[index + 1 :], options)
            already = is_header(rows[0], rows[1:index], options)
            return index if details and new_names and header and not already else 0
    return 0


def fitted(header: list[str], body: Sequence[Row]) -> list[str]:
    """The header, where only it or only the rows end with a separator."""
    width = usual_width(body)
    if width == len(header) - 1 > 0 and not header[-1]:
        return header[:-1]
    if width == len(header) + 1 and not any(any(row.cells[width - 1 :]) for row in body):
        return [*header, ""]
    return header


def is_header(row: Row, body: Sequence[Row], options: ReadOptions) -> bool | None:
    """Whether a row names the columns below it, or None if nothing tells."""
    below = [x.cells for x in body if len(x.cells) >= len(row.cells) and x.cells != row.cells]
    columns = columns_of(below or [[""] * len(row.cells)], _MOST_COLUMNS)
    names = values = repeats = 0
    for cell, column in zip(row.cells, columns, strict=False):
        if cell in ("", *options.missing):
            continue
        if options.missing:
            column = Values(x for x in column.cells if x not in options.missing)
        kind, usual, known = kind_of(cell), column.kind, cell in column.counts
        repeats += known
        if usual == "text" and column.numbered:
            values += form_of(cell) in column.forms
            names += "0" not in form_of(cell) and not known and not NO_VALUE.fullmatch(cell)
        elif kind == "text" or (kind == "date" and usual == "integer"):
            names += usual != "text" and not known and not NO_VALUE.fullmatch(cell)
        else:
            values += usual != "text" or not column
    if names:
        return names >= values or (len(set(row.cells)) == len(row.cells) and not repeats)
    if values:
        return _numbers_as_names(row.cells, below, columns)
    unnamed, width = len(row.cells) - row.filled, len(row.cells)
    if is_series(row.cells):  # Numbers above text.
        return not repeats
    return False if 2 * repeats >= min(width, _MOST_COLUMNS) or 2 * unnamed > width else None


def is_second_header(rows: Sequence[Row], options: ReadOptions) -> bool:
    """Whether the second row holds units or types: words where numbers belong.

    One such word may as well be a missing value, unless blanks or repeats stand beside it.
    """
    if len(rows) < 4 or any(kind_of(cell) != "text" for cell in rows[1].cells):
        return False
    header, row, *body = rows
    pairs = zip(row.cells, columns_of([x.cells for x in body], _MOST_COLUMNS), strict=False)
    words = sum(
        column.kind != "text" and cell not in column.counts and not NO_VALUE.fullmatch(cell)
        for cell, column in pairs
        if cell not in ("", *options.missing)
    )
    irregular = "" in header.cells[1:] + row.cells or len(set(row.cells)) < len(row.cells)
    return words + irregular > 1


def second_table(rows: Sequence[Row], options: ReadOptions) -> Row | None:
    """A header other than the first row, below the only empty line among the rows."""
    gaps = [at for at, (a, b) in enumerate(pairwise(rows), 1) if b.first_line > a.end_line]
    if len(gaps) != 1 or gaps[0] < 2 or (row := rows[gaps[0]]).cells == rows[0].cells:
        return None
    words = row.filled > 1 and all(kind_of(cell) == "text" for cell in row.cells)
    return row if words and is_header(row, rows[gaps[0] + 1 :], options) else None


def is_series(cells: Sequence[str]) -> bool:
    """Whether a row's numbers count columns, as pandas' `0,1,2` do, or are successive years."""
    numbers = [int(cell[:9]) for cell in cells if cell.isdecimal()]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if len(numbers) < 2 or any(kind_of(cell) not in ("integer", "text") for cell in cells):
        return False
    if min(numbers) >= 1900 and max(numbers) <= 2100:
        one_way = min(steps) > 0 or max(steps) < 0
        return one_way and (len(numbers) < len(cells) or max(map(abs, steps)) <= 10)
    return steps == {1} and numbers[0] <= (len(numbers) > 3) and not any(cells[: -len(numbers)][1:])


def _numbers_as_names(
    cells: list[str], below: Sequence[list[str]], columns: Sequence[Values]
) -> bool | None:
    """A series is a header above other kinds of number, and data above more of its like."""
    if not below or not is_series(cells):
        numbers = [
            int(x[:9]) for x, column in zip(cells, columns, strict=False) if _stands_out(x, column)
        ]
        if len(numbers) == len(cells) > 2 and all(b - a == 1 for a, b in pairwise(numbers)):
            return None
        # Numbered items above a column of marks each.
        pairs = zip(cells, columns, strict=False)
        marks = all(cell not in x.counts and x.variety <= 0.2 for cell, x in pairs)
        return marks and len(below) >= EDGE_ROWS and len(set(cells)) == len(cells) > 2
    named = [(x, column) for x, column in zip(cells, columns, strict=False) if x.isdecimal()]
    values = Values(chain.from_iterable(column.cells for _, column in named))
    if int(named[0][0][:9]) >= 1900:
        alike = sum(bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in values.cells)
        if 4 * alike <= len(values):
            return True
        return False if alike == len(values) else None
    if not values.kinds["integer"]:
        return True
    usual = all(8 * column.counts[cell] >= len(column) for cell, column in named)
    return False if usual or (named[0][0] == "1" and len(below) < 2 * EDGE_ROWS) else None


def _stands_out(cell: str, column: Values) -> bool:
    """Whether a whole number has a length that none of several below it has."""
    return cell.isdecimal() and len(column) >= 5 and len(cell) not in map(len, column.counts)


def counts_places(rows: Sequence[Row]) -> bool:
    """Whether the first row is `0,1,2` above rows just as wide, as pandas would head baskets."""
    first = rows[0].cells if len(rows) > 2 else []
    counting = len(first) > 1 and first == list(map(str, range(len(first))))
    return counting and usual_width(rows[1:]) == len(first) == max(len(x.cells) for x in rows)


def _traits(cells: Iterable[str]) -> set[str]:
    """The classes of character that the cells hold, and those that they start with."""

    def named(character: str) -> str:
        if character.isalnum():
            return "0" if character.isdigit() else "A" if character.isupper() else "a"
        return character if character.isascii() else "a"

    distinct = set(cells) - {""}
    within = set(map(named, set("".join(distinct)) - _NAME_PUNCTUATION))
    return within | {"^" + named(first) for first in {cell[0] for cell in distinct}}


class Body:
    """What the baskets of some files are like, so that a row at either end can be judged.

    Args:
        tops: The first rows of each file, from the top.
        bottoms: Any further rows from the end of each.
    """

    def __init__(self, tops: Sequence[Sequence[Row]], bottoms: Sequence[Sequence[Row]]) -> None:
        self._files = len(tops)
        self._rows = Counter(tuple(row.cells) for rows in (*tops, *bottoms) for row in rows)
        firsts = {tuple(rows[0].cells) for rows in tops if rows}
        # Files' headers share labels with each other, so all the first rows count as one.
        self._rows_with = Counter(chain.from_iterable(map(set, self._rows.keys() - firsts)))
        self._rows_with.update(set(chain.from_iterable(firsts)))
        ends = [*tops, *(rows[::-1] for rows in (*tops, *bottoms))]
        self._edges = [tuple(row.cells) for rows in ends for row in self._strangers(rows)]

    @cached_property
    def _inner(self) -> Counter[tuple[str, ...]]:
        return self._rows - Counter(self._edges)

    @cached_property
    def _values(self) -> Values:
        return Values(chain.from_iterable(self._inner.elements()))

    @cached_property
    def _numeric(self) -> bool:
        lettered = sum(n for row, n in self._rows.items() if _LETTER.search("".join(row)))
        return lettered < min(self._rows.total() / 2, 2 * EDGE_ROWS * self._files)

    def is_stranger(self, row: Row) -> bool:
        """Whether a row shares no item with another, or has words among baskets of numbers."""
        if all(self._rows_with[cell] <= 1 for cell in filter(None, row.cells)):
            return self._rows[tuple(row.cells)] <= max(self._files, 2, self._rows.total() / 10)
        words = list(filter(_LETTER.search, row.cells))
        return bool(words) and all(self._rows_with[x] <= 3 for x in words) and self._numeric

    def _strangers(self, rows: Sequence[Row]) -> list[Row]:
        return list(takewhile(self.is_stranger, rows[: min(EDGE_ROWS, len(rows) // 2)]))

    def strays(self, rows: Sequence[Row]) -> int:
        """How many of `rows`, which run inwards from an end of a file, seem not to be baskets."""
        odd = (n for n, row in enumerate(self._strangers(rows), 1) if self._is_odd(row, n == 1))
        return max(odd, default=0)

    def _is_odd(self, row: Row, outermost: bool) -> bool:
        """Whether a stranger is spelled as no basket is, or is too unlikely to be chance."""
        values, baskets = self._values, self._inner.total()
        if not values or (values.variety == 1 and not self._numeric):
            return False
        # An export pads all of its baskets to one width, or none of them.
        widths, padded = set(map(len, self._inner)), any(not cells[-1] for cells in self._inner)
        unfit = len(row.cells) not in widths if len(widths) == 1 else padded < (not row.cells[-1])
        if _traits(row.cells) - _traits(values.counts) or (unfit and baskets >= 2 * EDGE_ROWS):
            return not (self._numeric and all(kind_of(x) != "text" for x in row.cells if x))
        if self._numeric or baskets < 5 or self._rows[tuple(row.cells)] > self._files:
            return False
        # The share of items that occur once is the chance that the next item is new.
        new = (1 + sum(count == 1 for count in values.counts.values())) / len(values)
        as_short = sum(n for x, n in self._inner.items() if len(x) - x.count("") <= row.filled)
        chance = new ** min(row.filled, 1.5) * (as_short + 1) / (baskets + 1)
        # Further lines, and the ends of many files, give chance more tries.
        once = outermost and self._rows[tuple(row.cells)] == self._files
        return bool(chance < _UNLIKELY / (1 if once else 10 * self._files))

    def titles(self, rows: Sequence[Row], spaced: bool) -> int:
        """How many strangers at the top an empty line sets apart from unbroken baskets."""
        gaps = [at for at, (a, b) in enumerate(pairwise(rows), 1) if b.first_line > a.end_line]
        apart = max((at for at in gaps if at <= len(self._strangers(rows))), default=0)
        below = len(rows) - apart
        if not apart or sum(at > apart for at in gaps) > below // 20:
            return 0
        brief = spaced or all(row.filled <= 2 for row in rows[:apart])
        prose = brief and all(_LETTER.search("".join(row.cells)) for row in rows[:apart])
        lone = below >= 20 and all(row.filled == 1 for row in rows[:apart])
        return apart if prose and (lone or self.strays(rows) >= apart) else 0

    def labels(self, rows: Sequence[Row]) -> int:
        """How many rows lead down to a header, if there is one below any title."""
        places = range(min(len(self._strangers(rows)) + 1, len(rows)))
        return next((at + 1 for at in places if self._has_labels(rows[at:])), 0)

    def _has_labels(self, rows: Sequence[Row]) -> bool:
        """Whether the first row labels the places in a basket, as `Item 1,Item 2` does."""
        first, body = rows[0], rows[1:]
        labels = list(filter(None, first.cells))
        numbered = [found for label in labels if (found := _NUMBERED.fullmatch(label))]
        if counts_places(rows) and any(x.endswith(".0") for row in body for x in row.cells):
            return True  # pandas would have spelled a basket's last number that way too.
        if not labels or not self.is_stranger(first):
            return False
        if len(labels) <= 2 and labels[-1].lower() == "items":  # As Orebody names the column.
            return True
        if not (numbered and (body or self._files > 1)) or any(
            any(row.cells[len(first.cells) :]) for row in body
        ):
            return False
        stem = numbered[-1][1]
        places = sorted(int(found[2]) for found in numbered if found[1] == stem)
        if places[0] > 2:
            return False
        rest = (row for row in self._rows if not set(labels[:2]).intersection(row))
        if any(form_of(cell) == f"{stem}0" for row in islice(rest, 200) for cell in row):
            return False
        padded = sum(len(row.cells) == len(first.cells) for row in body) >= 0.9 * len(body)
        # A code like `A1` may as well be an item, unless the file is a grid that it heads.
        worded = len(_LETTER.findall(stem)) > 3 and (len(places) > 1 or self._files > 1)
        counting = len(places) == places[-1] - places[0] + 1 > 1
        return worded or (counting and (places[0] == 0 or (padded and len(places) > 2)))
