"""Cuts whole records into trimmed columns of text."""

from collections.abc import Iterator, Sequence
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, texts, to_arrow
from orebody.files.read.layout import Layout
from orebody.files.read.quotes import delimiter
from orebody.files.types.strings import WIDE, bytes_and_offsets, together, trimmed, without

_NEWLINE, _RETURN = b"\n\r"


class Fields(NamedTuple):
    columns: list[pa.StringArray]
    bad_rows: int
    """Rows that were left out for having too many or too few values, or for being headers."""
    gaps: bool = False
    """Whether there may have been empty lines or rows."""


def fields_of(data: bytes, layout: Layout, places: Sequence[int], missing: Sequence[str]) -> Fields:
    """The columns at `places`, without the empty rows and repeats of the header."""
    columns, bad_rows, gaps = _cut(data, layout, places, missing)
    if len(layout.names) == 1:  # Here an empty line is how a missing value is written.
        return Fields(columns, bad_rows)
    name = layout.header_cells[places[0]] if layout.header_is_distinct else None
    if _blank_rows(columns) is not None or _may_hold(columns[0], name, missing):
        # Only a look at every column tells an empty row from a row with missing values.
        everything = _cut(data, layout, range(len(layout.names)), ()).columns
        unwanted = _blank_rows(everything)
        if name is not None and (headers := _header_rows(everything, layout)) is not None:
            bad_rows += headers.true_count
            unwanted = headers if unwanted is None else pc.or_(unwanted, headers)
        if unwanted is not None:
            columns = [column.filter(pc.invert(unwanted)) for column in columns]
            gaps = True
    return Fields(columns, bad_rows, gaps)


def _may_hold(column: pa.StringArray, name: str | None, missing: Sequence[str]) -> bool:
    """A quick test of one column, which spares nearly every block a look at the others."""
    if name is None:
        return False
    if column.null_count and (not name or name in missing):
        return True
    if not name:
        return False
    if bytes_and_offsets(column)[0].view(np.uint8).max(initial=0) < max(name.encode()):
        return False  # Digits sort below letters, so numbers and dates end here.
    return bool(pc.ends_with(column, name).true_count)


def _header_rows(columns: Sequence[pa.StringArray], layout: Layout) -> pa.BooleanArray | None:
    """Marks the headers of files that were joined end to end."""
    found = None
    for column, cell in zip(columns, layout.header_cells, strict=True):
        same = pc.is_in(column, texts([cell])) if cell else column.is_null()
        found = same if found is None else pc.and_(found, same)
        if not found.true_count:
            return None
    return found


def _cut(data: bytes, layout: Layout, places: Sequence[int], missing: Sequence[str]) -> Fields:
    if not data:
        return Fields([pa.nulls(0, pa.string())] * len(places), 0)
    if b'"' not in data:
        data = data if data.endswith(b"\n") else data + b"\n"
        if (ends := _value_ends(data, layout)) is not None:
            return Fields(_gathered(data, ends, places, missing), 0)
    return _parsed(data, layout, places, missing)


def _value_ends(data: bytes, layout: Layout) -> NDArray[np.intp] | None:
    """The byte after each value, a row a line, if every line has the table's width."""
    codes, width = np.frombuffer(data, np.uint8), len(layout.names)
    marks = codes == _NEWLINE
    rows = np.count_nonzero(marks)
    marks |= codes == ord(delimiter(layout.sep))
    ends = np.flatnonzero(marks)
    line_ends = ends[width - 1 :: width]
    if len(ends) != rows * width or (codes.take(line_ends) != _NEWLINE).any():
        return None
    if b"\r" in data:
        paired = np.count_nonzero(codes[line_ends - 1] == _RETURN)
        if not rows == paired == np.count_nonzero(codes == _RETURN):
            return None
    return ends.reshape(rows, width)


def _gathered(
    data: bytes, ends: NDArray[np.intp], places: Sequence[int], missing: Sequence[str]
) -> list[pa.StringArray]:
    """Touches only the wanted values, which makes it up to twice as fast as a parser."""
    rows, width = ends.shape
    windows = ends[0, -1] > 0 and data[ends[0, -1] - 1] == _RETURN
    by_column = cache(partial(_by_column, rows))
    columns = []
    for first, stop in _runs(places, 64 if len(places) >= WIDE else 1):
        bounds = np.empty((rows, stop - first, 2), np.int32)
        bounds[:, :, 1] = ends[:, first:stop]
        # A line's first value starts after the last one of the line before.
        np.add(ends[:, max(first - 1, 0) : stop - 1], 1, out=bounds[:, int(not first) :, 0])
        if not first:
            bounds[0, 0, 0], bounds[1:, 0, 0] = 0, ends[:-1, -1] + 1
        if windows and stop == width:
            bounds[:, -1, 1] -= 1
        # Read as offsets, the bounds make every other string a value. The rest stay untouched.
        spans = pa.StringArray.from_buffers(
            bounds.size - 1, pa.py_buffer(bounds), pa.py_buffer(data)
        )
        values = pc.take(spans, by_column(stop - first), boundscheck=False)
        values = trimmed(without(values, missing), missing)
        columns += [values.slice(start, rows) for start in range(0, len(values), rows)]
    return columns


def _runs(places: Sequence[int], longest: int) -> Iterator[tuple[int, int]]:
    """The places in order, as ranges of neighbours that one call can cut."""
    first = stop = places[0]
    for place in places:
        if place != stop or stop - first == longest:
            yield first, stop
            first = place
        stop = place + 1
    yield first, stop


def _by_column(rows: int, columns: int) -> pa.Array:
    """Every other index of a table that is stored row by row, a column at a time."""
    return to_arrow(
        np.arange(0, 2 * rows * columns, 2, dtype=np.int32).reshape(rows, columns).T.ravel()
    )


def _parsed(data: bytes, layout: Layout, places: Sequence[int], missing: Sequence[str]) -> Fields:
    bad_rows = 0

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        nonlocal bad_rows
        bad_rows += bool(row.text.replace(delimiter(layout.sep), "").replace('"', "").strip())
        return "skip"

    keys = [str(place) for place in places]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=len(data) + 1,
            column_names=[str(place) for place in range(len(layout.names))],
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter(layout.sep),
            newlines_in_values=True,
            ignore_empty_lines=len(layout.names) > 1,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(keys, pa.string()),
            include_columns=keys,
            null_values=["", *missing],
            strings_can_be_null=True,
        ),
    )
    columns = [one_chunk(column) for column in table.itercolumns()]
    lines = np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE)
    gaps = lines > table.num_rows + bad_rows and not layout.multiline
    return Fields(together(lambda values: trimmed(values, missing), columns), bad_rows, gaps)


def _blank_rows(columns: Sequence[pa.Array]) -> pa.BooleanArray | None:
    """Marks the rows that hold no value, if there are any."""
    if not all(column.null_count for column in columns):
        return None
    blank = reduce(pc.and_, map(pc.is_null, columns))
    return blank if blank.true_count else None
