"""Excel workbooks, in which text is always text."""

import datetime
import decimal
import io
import math
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from orebody._support.arrays import to_arrow, to_numpy
from orebody._support.scratch import Scratch, disk_errors
from orebody.errors import TooLargeError
from orebody.files.write import cells

MAX_ROWS = 1_048_575
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
"""In UTF-16, where an emoji counts as two."""
_EXACT_DIGITS = 15
_DATES = (np.datetime64("1900-03-01", "ms"), np.datetime64("10000-01-01", "ms"))
"""Excel has no others, and takes 1900 for a leap year."""


def check_fits(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise TooLargeError(
            f"A worksheet holds {MAX_ROWS:,} rows under its header and {MAX_COLUMNS:,} columns, "
            "and the result has more.\nWrite .csv or .parquet instead."
        )


def write_xlsx(stream: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    check_fits(0, len(schema))
    with Scratch() as scratch, disk_errors(scratch.path):
        options = {"constant_memory": True, "tmpdir": scratch.path, "use_zip64": True}
        # An archive that fails on a full disk would fail again, noisily, when it is dropped.
        archive = io.BytesIO()
        book = xlsxwriter.Workbook(archive, options)
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # Equal rows, equal bytes.
        sheet = _Sheet(book, schema)
        try:
            for batch in batches:
                check_fits(sheet.rows + batch.num_rows, len(schema))
                for values in zip(*map(_values, batch.columns), strict=True):
                    sheet.append(values)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            sheet.close()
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


class _Sheet:
    def __init__(self, book: Any, schema: pa.Schema) -> None:
        self._sheet = book.add_worksheet()
        self._dates = {
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        self.rows = 0
        bold = book.add_format({"bold": True})
        self._sheet.freeze_panes(1, 0)
        for column, field in enumerate(schema):
            width = 40 if pa.types.is_nested(field.type) else max(19, len(field.name) + 2)
            self._sheet.set_column(column, column, width)
            self._write_text(column, field.name, bold)

    def append(self, values: Iterable[Any]) -> None:
        self.rows += 1
        for column, value in enumerate(values):
            if isinstance(value, bool):
                self._sheet.write_boolean(self.rows, column, value)
            elif _is_exact_number(value):
                self._sheet.write_number(self.rows, column, value)
            elif type(value) in self._dates:
                self._sheet.write_datetime(self.rows, column, value, self._dates[type(value)])
            elif value is not None:
                self._write_text(column, str(value))

    def _write_text(self, column: int, value: str, style: Any = None) -> None:
        if (length := len(value.encode("utf-16-le")) // 2) > MAX_CELL_CHARACTERS:
            raise TooLargeError(
                f"Row {self.rows:,} has a cell of {length:,} characters, and a worksheet "
                f"allows {MAX_CELL_CHARACTERS:,}. An emoji counts as two.\n"
                "Write .csv or .parquet instead."
            )
        if value.startswith("<r>") and value.endswith("</r>"):
            # XlsxWriter would copy such a string into the sheet as markup.
            self._sheet.write_rich_string(self.rows, column, value[0], value[1], value[2:])
        else:
            self._sheet.write_string(self.rows, column, value, style)

    def close(self) -> None:
        """Release the scratch file, which a workbook that is never finished would leave open."""
        self._sheet.row_data_fh.close()


def _is_exact_number(value: Any) -> bool:
    """Whether Excel shows the value unchanged. It keeps 15 digits and has no infinity."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | decimal.Decimal):
        return len(str(value).lstrip("-0.").replace(".", "")) <= _EXACT_DIGITS
    return False
