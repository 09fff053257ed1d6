"""The rows above a table's data: a title, the header, and further rows of units or types.

A cell is a name if it is unlike the values of its column, and a row of names is a header.
"""

import re
from collections.abc import Sequence
from itertools import chain, dropwhile, islice, pairwise

from orebody.files.read.grid import NO_VALUE, Row, Values, columns_of, form_of, kind_of, usual_width
from orebody.files.read.read_options import ReadOptions

_TITLE_ROWS, _MOST_COLUMNS, _SOME_ROWS = 50, 200, 10
_MOST_HEADERS = 4
_YEAR = re.compile(r"(19|20)\d\d")


def table_start(rows: Sequence[Row], options: ReadOptions) -> int:
    """The first row of the table. Rows above it are dropped, so they must not look like data."""
    width = usual_width(rows[len(rows) // 2 :])
    filled = sorted(row.filled for row in rows if len(row.cells) == width)
    usual = filled[len(filled) * 3 // 4]
    for index, row in enumerate(islice(rows, _TITLE_ROWS)):
        above, body = rows[:index], rows[index + 1 :]
        comment = row.cells[0].startswith("#") and len(row.cells) != width
        # A header may leave its first columns blank, but then no other header follows it.
        full = dropwhile(lambda other: other.filled <= usual / 2, body)
        sparse = row.filled <= usual / 2 and bool(
            row.cells[0] or is_header(next(full, row), [*full], options)
        )
        if comment or sparse or len(cells := fitted(row.cells, body)) != width:
            continue
        if not above:
            return _below_details(rows, options)
        if all(other.cells[0].startswith("#") for other in above):
            return index
        set_apart = row.first_line > above[-1].end_line
        header = is_header(row._replace(cells=cells), body, options)
        header = header if options.header is None else options.header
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
    """The header, as wide as rows that differ by a last separator, or by R's row names."""
    width = usual_width(body)
    if width == len(header) - 1 > 0 and not header[-1]:
        return header[:-1]
    if width == len(header) + 1 and not any(any(row.cells[width - 1 :]) for row in body):
        return [*header, ""]
    if width == len(header) + 1 > 2 and all(cell and kind_of(cell) == "text" for cell in header):
        firsts = Values(row.cells[0] for row in body)
        worded = firsts.kind == "text" and is_header(body[0], body[1:], ReadOptions()) is False
        if firsts.variety == 1 and (worded or firsts.cells[:2] == ["1", "2"]):
            return ["", *header]
    return header


def _placed(row: Row, body: Sequence[Row], options: ReadOptions) -> list[tuple[str, Values]]:
    """Each cell of the row that holds a value, with the other values of its column."""
    below = [x.cells for x in body if len(x.cells) >= len(row.cells) and x.cells != row.cells]
    if options.missing:
        below = [["" if cell in options.missing else cell for cell in cells] for cells in below]
    columns = columns_of(below or [[""] * len(row.cells)], _MOST_COLUMNS)
    pairs = zip(row.cells, columns, strict=False)
    return [(cell, column) for cell, column in pairs if cell not in ("", *options.missing)]


def _is_name(cell: str, column: Values) -> bool | None:
    """True if a cell is unlike its column's values, and False if it is like them."""
    kind, new = kind_of(cell), cell not in column.counts and not NO_VALUE.fullmatch(cell)
    if column.kind != "text":
        unlike = kind == "text" or (kind, column.kind) == ("date", "integer")
        return unlike and (new or None)
    if column.numbered:
        return form_of(cell) not in column.forms and ((new and "0" not in form_of(cell)) or None)
    return None if column or kind == "text" else False


def is_header(row: Row, body: Sequence[Row], options: ReadOptions) -> bool | None:
    """Whether a row names the columns below it, or None if nothing tells."""
    placed, width = _placed(row, body, options), len(row.cells)
    votes = [_is_name(cell, column) for cell, column in placed]
    repeats = sum(cell in column.counts for cell, column in placed)
    if True in votes:
        distinct = len(set(row.cells)) == width and not repeats
        return distinct or votes.count(True) >= votes.count(False)
    if False in votes:
        return _are_numbered_names(row.cells, placed)
    if is_series(row.cells):  # Numbers above text.
        return not repeats
    return False if 2 * repeats >= min(width, _MOST_COLUMNS) or 2 * row.filled < width else None


def names_in(row: Row, others: Sequence[Row], options: ReadOptions) -> int | None:
    """How many cells of a row among a table's data are unlike the values of their columns.

    None if the row is surely data: it holds a number, or a value that its column has.
    """
    if any(kind_of(cell) != "text" for cell in row.cells):
        return None
    placed = _placed(row, others, options)
    if all(cell in ("", "-") for cell in row.cells):  # Units, of which no column has one.
        return None if any(cell in some.counts for cell, some in placed) else min(1, len(placed))
    placed = [(cell, some) for cell, some in placed if not NO_VALUE.fullmatch(cell)]
    if any(x in some.counts for x, some in placed) or any(x.cells == row.cells for x in others):
        return None
    return sum(_is_name(x, some) or (len(placed) > 1 and _is_closed(some)) for x, some in placed)


def further_headers(rows: Sequence[Row], options: ReadOptions) -> int:
    """How many rows below the header hold units, types or more names.

    One word among numbers may as well be a missing value, unless blanks or repeats are beside it.
    """
    count = 0
    for row in rows[1 : min(_MOST_HEADERS, len(rows) - 2)]:
        names = names_in(row, rows[count + 2 :], options)
        irregular = not (names_all(rows[0]) and names_all(row) and row.cells[0])
        if names is None or names + irregular + bool(count) < 2:
            break
        count += 1
    return count


def names_all(row: Row) -> bool:
    """Whether a row has another name for each column. Row labels in the first need none."""
    return all(row.cells[1:]) and len(set(row.cells)) == len(row.cells)


def _is_closed(column: Values) -> bool:
    """Whether a column's values repeat so often that a new one would be a surprise."""
    return len(column) >= _SOME_ROWS and list(column.counts.values()).count(1) <= 1


def is_series(cells: Sequence[str]) -> bool:
    """Whether a row's numbers count columns, as pandas' `0,1,2` do, or are years in order."""
    numbers = [int(cell[:9]) for cell in cells if cell.isdecimal()]
    steps = _steps(numbers)
    if not numbers or cells[1:] == [] or not {*map(kind_of, cells)} <= {"integer", "text"}:
        return False
    if min(numbers) >= 1900 and max(numbers) <= 2100:
        one_way = all(step > 0 for step in steps) or max(steps) < 0
        return one_way and (len(numbers) < len(cells) or max(map(abs, steps)) <= 10)
    return steps == {1} and numbers[0] <= (len(numbers) > 3) and not any(cells[: -len(numbers)][1:])


def _steps(numbers: Sequence[int]) -> set[int]:
    return {later - earlier for earlier, later in pairwise(numbers)}


def _are_numbered_names(cells: list[str], placed: list[tuple[str, Values]]) -> bool | None:
    """A series of numbers is a header above other sorts of number, and data among its like."""
    numbers = [(cell, column) for cell, column in placed if cell.isdecimal()]
    values = Values(chain.from_iterable(column.cells for _, column in numbers))
    if not (is_series(cells) and numbers and any(column for _, column in placed)):
        if len(set(cells)) < max(3, len(cells)):
            return False
        odd = [x for x, some in numbers if len(some) > 4 and len(x) not in map(len, some.counts)]
        if odd == cells and _steps([int(cell[:9]) for cell in odd]) == {1}:
            return None
        # Numbered items, above a column of marks each.
        return all(x not in y.counts and y.variety <= 0.2 and y.cells[9:] for x, y in placed)
    if len(numbers) == 1 and values.kind == "integer":  # A year, or just the first of its column?
        alike = 4 * sum(len(cell) == 4 for cell in values.cells) >= len(values)
        return False if alike or any(x in column.counts for x, column in placed) else None
    if _YEAR.fullmatch(numbers[0][0]):
        years = sum(map(bool, map(_YEAR.fullmatch, values.cells)))
        return 4 * years <= len(values) or (None if years < len(values) else False)
    if not values.kinds["integer"] or len(values.counts) <= 2 < len(numbers) - 1:  # Words or marks.
        return True
    few = numbers[0][0] == "1" and len(numbers[0][1]) < 2 * _SOME_ROWS
    return False if few or _is_among_its_like(numbers, values) else None


def _is_among_its_like(numbers: list[tuple[str, Values]], values: Values) -> bool:
    """Whether every column counts on from the row, or a fair share of the rows lie next to it."""
    columns = [[int(x[:9]) for x in [cell, *some.cells] if x.isdecimal()] for cell, some in numbers]
    if all(len(column) > 2 and len(_steps(column)) == 1 for column in columns):
        return True
    first, *others = zip(*columns, strict=False)
    near = sum(all(abs(a - b) <= 1 for a, b in zip(first, row, strict=True)) for row in others)
    return 8 * near >= len(numbers[0][1]) and all(cell in values.counts for cell, _ in numbers)
