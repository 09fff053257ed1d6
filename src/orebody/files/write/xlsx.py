"""Excel workbooks, in which text is always text."""

import datetime
import decimal
import inspect
import io
import math
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from orebody._support.arrays import is_list, to_arrow, to_numpy
from orebody._support.scratch import Scratch, disk_errors
from orebody._version import __version__
from orebody.errors import TooLargeError
from orebody.files.read.excel import ABOUT_SHEET
from orebody.files.write import cells
from orebody.files.write.legend import Digits, Legend, items_text

MAX_ROWS = 1_048_575
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
"""In UTF-16, where an emoji counts as two."""
_EXACT_DIGITS = 15
_DATES = (np.datetime64("1900-03-01", "ms"), np.datetime64("10000-01-01", "ms"))
"""Excel has no others, and takes 1900 for a leap year."""
_DATE_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
_HEADING = {"bold": True, "font_color": "#FFFFFF", "bg_color": "#2F6690"}
_WRAPPED = {"text_wrap": True, "valign": "top"}
_WIDEST, _FILTER_BUTTON, _GENERAL_NUMBER = 60, 3, 11
"""Widths, in characters."""

_SheetCell = tuple[Callable[..., None], Any, Any]
"""The function that writes it, its value and its format."""


def check_fits(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise TooLargeError(
            f"A worksheet holds {MAX_ROWS:,} rows under its header and {MAX_COLUMNS:,} columns, "
            "and the result has more.\nWrite .csv or .parquet instead."
        )


def write_xlsx(
    stream: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], legend: Legend | None
) -> None:
    """Without a legend the columns stay as they are. With one, a second sheet explains them."""
    check_fits(0, len(schema))
    with Scratch() as scratch, disk_errors():
        options = {"constant_memory": True, "tmpdir": scratch.path, "use_zip64": True}
        # An archive that fails on a full disk would fail again, noisily, when it is dropped.
        archive = io.BytesIO()
        book = xlsxwriter.Workbook(archive, options)
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # Equal rows, equal bytes.
        try:
            sheet = _RowSheet(book, schema, legend)
            for batch in batches:
                check_fits(sheet.rows + batch.num_rows, len(schema))
                sheet.append(batch)
            sheet.finish()
            if legend:
                _write_about(book, legend, legend.order(schema.names))
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            # A workbook that is never finished would leave its scratch files open.
            for each in book.worksheets():
                each.row_data_fh.close()
    stream.write(archive.getbuffer())


def _values(column: pa.Array) -> list[Any]:
    kind = column.type
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz):
        return _dates(column)
    native = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
    if not native or pa.types.is_temporal(kind):
        column = cells.plain_text(column)
    values: list[Any] = column.to_pylist()
    return values


def _dates(column: pa.Array) -> list[Any]:
    """Excel keeps milliseconds. A finer time is written as text, as is a date that it lacks."""
    times = column.cast(pa.timestamp("ms"), safe=False)
    ticks = to_numpy(times.cast(pa.int64())).view("datetime64[ms]")
    in_range = to_arrow((ticks >= _DATES[0]) & (ticks < _DATES[1]))
    exact = pc.and_(in_range, pc.equal(times.cast(column.type, safe=False), column))
    kept = column if pa.types.is_date(column.type) else times
    dates = pc.if_else(exact, kept, pa.nulls(len(kept), kept.type)).to_pylist()
    texts = cells.plain_text(column).to_pylist()
    return [date or text for date, text in zip(dates, texts, strict=True)]


class _SheetColumn:
    """One column's formats, and the width that its values have needed so far."""

    def __init__(self, book: Any, sheet: Any, field: pa.Field, legend: Legend | None) -> None:
        self._sheet, self._spelled = sheet, bool(legend) and is_list(field.type)
        self._digits = digits = legend.meaning(field.name).digits if legend else None
        self.width = len(field.name) + _FILTER_BUTTON
        style: dict[str, Any] = _WRAPPED if legend else {}
        if digits:
            style = style | {"num_format": _number_format(digits), "align": "right"}
        self._style = book.add_format(style) if style else None
        self._with_format = cache(lambda code: book.add_format(style | {"num_format": code}))

    def cells(self, column: pa.Array) -> Iterable[_SheetCell]:
        column = items_text(column) if self._spelled else column
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        values = _values(column)
        self.width = max(self.width, self._needed(column, values))
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            return map(self._cell, values)
        # Most cells are ordinary numbers, which this spares the other checks.
        write, style = self._sheet.write_number, self._style
        least, most = self._digits.least if self._digits else 0, 10**_EXACT_DIGITS
        return (
            (write, value, style) if value and least <= abs(value) < most else self._cell(value)
            for value in values
        )

    def _cell(self, value: Any) -> _SheetCell:
        sheet, style = self._sheet, self._style
        if value is None:
            return sheet.write_blank, None, None
        if isinstance(value, bool):
            return sheet.write_boolean, value, style
        if type(value) in _DATE_FORMATS:
            return sheet.write_datetime, value, self._with_format(_DATE_FORMATS[type(value)])
        if not _is_exact_number(value):
            return partial(_write_text, sheet), str(value), style
        tiny = self._digits and 0 < abs(value) < self._digits.least
        return sheet.write_number, value, self._with_format("0.0E+00") if tiny else style

    def _needed(self, column: pa.Array, values: list[Any]) -> int:
        if self._digits:
            finite = filter(math.isfinite, filter(None, values))
            return len(self._digits.text(-max(1, max(map(abs, finite), default=1))))
        if pa.types.is_floating(column.type):
            return _GENERAL_NUMBER
        return int(pc.max(pc.utf8_length(cells.plain_text(column))).as_py() or 0)


def _number_format(digits: Digits) -> str:
    return f"#,##0.{'0' * digits.decimals}".rstrip(".") + "%" * digits.percent


class _QuickWorksheet(Worksheet):  # type: ignore[misc]
    """Writes the same bytes as XlsxWriter's own, without checks that cost much for every cell."""

    # Their wrappers only look for an address such as "A1".
    write_number = inspect.unwrap(Worksheet.write_number)
    write_string = inspect.unwrap(Worksheet.write_string)

    def _escape_attributes(self, attribute: Any) -> Any:
        return attribute if isinstance(attribute, int) else super()._escape_attributes(attribute)

    def _xml_number_element(self, number: Any, attributes: Iterable[tuple[str, Any]] = ()) -> None:
        """A cell's address and style number need no escaping."""
        tag = "<c"
        for key, value in attributes:
            tag += f' {key}="{value}"'
        self.fh.write(f"{tag}><v>{number:.16G}</v></c>")


class _RowSheet:
    def __init__(self, book: Any, schema: pa.Schema, legend: Legend | None) -> None:
        self._sheet = book.add_worksheet(legend and legend.name, _QuickWorksheet)
        self.rows, names = 0, schema.names
        self._places = [*map(names.index, legend.order(names))] if legend else range(len(names))
        fields = [schema.field(place) for place in self._places]
        self._columns = [_SheetColumn(book, self._sheet, field, legend) for field in fields]
        self._sheet.freeze_panes(1, 0)
        heading = book.add_format(_HEADING)
        for index, field in enumerate(fields):
            _write_text(self._sheet, 0, index, field.name, heading)

    def append(self, batch: pa.RecordBatch) -> None:
        arrays = map(batch.column, self._places)
        columns = map(_SheetColumn.cells, self._columns, arrays)
        for row, line in enumerate(zip(*columns, strict=True), self.rows + 1):
            for index, (write, value, style) in enumerate(line):
                write(row, index, value, style)
        self.rows += batch.num_rows

    def finish(self) -> None:
        for index, column in enumerate(self._columns):
            # A width counts digits, and most letters are wider.
            self._sheet.set_column(index, index, min(_WIDEST, round(1.15 * column.width) + 1))
        if self._columns:
            self._sheet.autofilter(0, 0, self.rows, len(self._columns) - 1)
        # Excel would flag every code such as 22910, and offer to turn it into a number.
        self._sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        self._sheet.repeat_rows(0)


def _write_about(book: Any, legend: Legend, names: list[str]) -> None:
    sheet = book.add_worksheet(ABOUT_SHEET)
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, 28)
    sheet.set_column(1, 1, 110)
    heading, plain = book.add_format(_HEADING), book.add_format(_WRAPPED)
    made = [("Result", legend.title), *legend.facts, ("Made with", f"Orebody {__version__}")]
    meanings = [(name, legend.meaning(name).sentence) for name in names]
    row = 0
    for lines in ([("What was mined", ""), *made], [("Column", "What it means"), *meanings]):
        for number, line in enumerate(lines):
            for index, words in enumerate(line):
                _write_text(sheet, row + number, index, words, plain if number else heading)
        row += len(lines) + 1


def _write_text(sheet: Any, row: int, column: int, value: str, style: Any) -> None:
    if (length := len(value.encode("utf-16-le")) // 2) > MAX_CELL_CHARACTERS:
        raise TooLargeError(
            f"Row {row:,} has a cell of {length:,} characters, and a worksheet "
            f"allows {MAX_CELL_CHARACTERS:,}. An emoji counts as two.\n"
            "Write .csv or .parquet instead."
        )
    if value.startswith("<r>") and value.endswith("</r>"):
        # XlsxWriter would copy such a string into the sheet as markup.
        parts = [value[0], value[1], value[2:], style]
        sheet.write_rich_string(row, column, *filter(None, parts))
    else:
        sheet.write_string(row, column, value, style)


def _is_exact_number(value: Any) -> bool:
    """Whether Excel shows the value unchanged. It keeps 15 digits and has no infinity."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | decimal.Decimal):
        whole, _, fraction = format(decimal.Decimal(value), "f").partition(".")
        return len((whole + fraction.rstrip("0")).lstrip("-0")) <= _EXACT_DIGITS
    return False
