"""Finds a table's separator, its header and any title above it, from the start of a text file."""

from collections.abc import Sequence
from typing import NamedTuple

from orebody._support import progress
from orebody._support.wording import counted
from orebody.errors import AmbiguousError, InputError
from orebody.files.read.column_names import unique_names
from orebody.files.read.grid import Row, excerpt, kind_of
from orebody.files.read.headers import (
    fitted,
    further_headers,
    is_header,
    is_series,
    names_all,
    table_start,
)
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.reader import MAX_COLUMNS
from orebody.files.read.separators import column_separator, table_rows

_LONG = 4 << 20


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
        return len(cells) > 1 and any(cell and kind_of(cell) == "text" for cell in cells)


def detect_layout(head: bytes, name: str, options: ReadOptions) -> Layout | None:
    """The layout of a file that starts with `head`, or None if that holds no value."""
    if len(head) > _LONG:  # Cutting millions of cells would take long.
        line, marks = head[:_LONG].splitlines()[0], options.sep or "\t;|, "
        if b'"' not in line:
            _check_width(name, max(map(line.count, marks.encode())) + 1)
    # Files that were joined end to end keep their byte order marks.
    text = head.decode().replace("\ufeff", "")
    sep = options.sep or column_separator(text, name)
    rows = table_rows(text, sep)
    if not rows:
        return None
    start = table_start(rows, options)
    first, body = rows[start], rows[start + 1 :]
    if options.header is not False:
        first = rows[start] = first._replace(cells=fitted(first.cells, body))
    header = is_header(first, body, options) if options.header is None else options.header
    if header is None and (is_series(first.cells) or "".join(first.cells).isdecimal()):
        if sep != " ":
            raise AmbiguousError(
                f"The first row of {name} could name the columns, or be data."
                + excerpt(text.splitlines()[first.first_line :]),
                {"If it names them": {"header": True}, "If it is data": {"header": False}},
            )
        header = False  # Programs that number their columns do not separate them by spaces.
    header = header is not False
    _check_width(name, len(first.cells))
    last = _last_of_header(rows[start:], text, name, options) if header else first
    # The upper of two rows of names may only group the columns, as merged cells do.
    named = body[0] if last is not first and names_all(body[0]) > names_all(first) else first
    cells = named.cells if header else [""] * len(first.cells)
    return Layout(
        sep=sep,
        names=tuple(unique_names(cells)),
        header=header,
        title_lines=rows[start - 1].end_line if start else 0,
        lines_before_rows=last.end_line if header else first.first_line,
        spare=len(cells) > 1 and not cells[-1],
        multiline=any(row.end_line - row.first_line > 1 for row in body),
        header_cells=tuple(cells) if header else (),
    )


def _last_of_header(rows: Sequence[Row], text: str, name: str, options: ReadOptions) -> Row:
    """The header, or the last of the rows of units that are skipped with it."""
    if further := 0 if options.keep_totals else further_headers(rows, options):
        fault = f"{name}, line {rows[1].first_line + 1}, looks like units or a second header"
        if not options.skip_bad_rows:
            raise AmbiguousError(
                f"{fault}.{excerpt(text.splitlines()[rows[0].first_line :])}",
                {"To skip it": {"skip_bad_rows": True}, "If it is data": {"keep_totals": True}},
            )
        progress.warn(f"Skipped {counted(further, 'bad row')}: {fault}.")
    return rows[further]


def _check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns or more, and the limit is {MAX_COLUMNS:,}.\n"
            "Check its separator (--sep) and line ends."
        )
