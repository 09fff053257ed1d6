"""A workbook's sheet as CSV, so that titles, headers and types are found in the usual way."""

import csv
import datetime
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from orebody._support.wording import listed
from orebody.errors import AmbiguousError, InputError, UsageError
from orebody.files.read.copies import CopyPath, private_copy
from orebody.files.read.inputs import InputFile, open_input
from orebody.files.read.read_options import ReadOptions

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_SHEETS_OFFERED = 5
ABOUT_SHEET = "About this result"
"""The sheet that explains a result that Orebody wrote. It is read only when asked for."""
_MIDNIGHT = datetime.time()
"""All that calamine gives of a date before 1900, and of the zero date that stands for none."""
_ZERO_DATE = "1900-01-00"
"""How Excel shows the zero date."""

_copies: "weakref.WeakValueDictionary[object, CopyPath]" = weakref.WeakValueDictionary()


def sheet_as_text(file: InputFile, options: ReadOptions) -> InputFile:
    """A private copy, which is made again only after nothing has held on to the result."""
    key = file, options.sheet, _ZERO_DATE in options.missing
    if (path := _copies.get(key)) is None:
        path = _copies[key] = private_copy(partial(_write_sheet, *key))
    return file._replace(path=path, size=Path(path).stat().st_size, encoding="utf-8")


def _write_sheet(file: InputFile, sheet: str | None, as_missing: bool, target: CopyPath) -> None:
    from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

    try:
        with open_input(file) as stream:
            book = CalamineWorkbook.from_filelike(stream)
        name = _chosen(file, book, sheet)
        try:
            cells = book.get_sheet_by_name(name, load_merged_cells=True)
            rows = _without_lost_dates(file, cells, as_missing) if cells.height else iter(())
        except MergedCellsNotSupported:  # An .ods file, whose dates are whole in any year.
            rows = iter(book.get_sheet_by_name(name, load_merged_cells=False).to_python())
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{file.name} is not a workbook that can be read: {error}.\nSave it again as .xlsx."
        ) from error
    spell = partial(_cell_text, target)
    with Path(target).open("w", encoding="utf-8", newline="") as out:
        try:
            csv.writer(out).writerows(map(spell, row) for row in rows)
        except OverflowError as error:
            raise InputError(
                f"{file.name} has a number that is too large for its cell's format of time.\n"
                "Format that column as numbers."
            ) from error


def _chosen(file: InputFile, book: "CalamineWorkbook", sheet: str | None) -> str:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    if sheet is None and names:
        shown = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible] or names
        shown = [name for name in shown if name != ABOUT_SHEET] or shown
        cells = partial(book.get_sheet_by_name, load_merged_cells=False)
        filled = (name for name in shown if len(shown) == 1 or cells(name).height)
        if len(first := list(islice(filled, 2))) < 2:
            return (first or shown)[0]
        raise AmbiguousError(
            f"{file.name} has the sheets {listed(shown, 50)}.",
            {f"To read {name}": {"sheet": name} for name in shown[:_SHEETS_OFFERED]},
        )
    for name in names:
        if sheet and name.casefold() == sheet.casefold():
            return name
    raise UsageError(f"{file.name} has no sheet {sheet!r}.\nIts sheets are {listed(names, 50)}.")


def _without_lost_dates(
    file: InputFile, cells: "CalamineSheet", as_missing: bool
) -> Iterator[list[Any]]:
    """The rows. A date that calamine lost is refused, or left empty if `as_missing`."""
    dated = cache(partial(_date_columns, cells))
    for number, row in enumerate(_unmerged(cells), 1):
        columns = dated() if _MIDNIGHT in row else []
        for column in (column for column in columns if row[column] == _MIDNIGHT):
            if not as_missing:
                raise AmbiguousError(
                    f"{file.name}, row {number:,}, has a date of zero or before 1900, which "
                    "cannot be read from a workbook.\nTo keep such dates, save the sheet as CSV.",
                    {"To read them as missing": {"missing": [_ZERO_DATE]}},
                )
            row[column] = ""
        yield row


def _date_columns(cells: "CalamineSheet") -> list[int]:
    """Where `_MIDNIGHT` is a lost date: in the columns that have dates, or no other time."""
    dates, times = set(), set()
    for row in cells.iter_rows():
        for column, cell in enumerate(row):
            if isinstance(cell, datetime.date):
                dates.add(column)
            elif isinstance(cell, datetime.time) and cell != _MIDNIGHT:
                times.add(column)
    return [column for column in range(cells.width) if column in dates or column not in times]


def _unmerged(cells: "CalamineSheet") -> Iterator[list[Any]]:
    """The rows, with a cell that is merged over several of them repeated in each."""
    left = (cells.start or (0, 0))[1]
    spans = defaultdict[int, dict[int, int]](dict)
    for (top, column), (bottom, _) in cells.merged_cell_ranges:
        if bottom > top and 0 <= column - left < cells.width:
            spans[top][column - left] = bottom
    repeated: dict[int, tuple[Any, int]] = {}
    for number, row in enumerate(cells.iter_rows()):
        for column, (value, bottom) in repeated.items():
            if number <= bottom:
                row[column] = value
        if number in spans:
            ongoing = [column for column, (_, bottom) in repeated.items() if number <= bottom]
            for column in _labels(row, [*ongoing, *spans[number]]):
                if column in spans[number]:
                    repeated[column] = row[column], spans[number][column]
        yield row


def _labels(row: list[Any], merged: Iterable[int]) -> Iterator[int]:
    """The merged columns that name their rows. An amount, if repeated, would be summed twice.

    A number counts as an id only if it is whole, and in the first run of merged columns.
    """
    for index, column in enumerate(columns := sorted(merged)):
        value, leads = row[column], column - index == columns[0]
        if not isinstance(value, float | int) or (leads and value == int(value)):
            yield column


def _cell_text(target: CopyPath, cell: Any) -> Any:
    if not isinstance(cell, float):
        return cell.isoformat() if isinstance(cell, datetime.date) else cell
    # A workbook stores every number as a float, and does not say which are integers.
    if not cell.is_integer():
        target.decimal_mark = "."
        return cell
    # Excel keeps 15 digits, so a longer number may be an id that it has rounded.
    exact = abs(cell) < 1e15 or (abs(cell) < 2**53 and cell % 10)
    return int(cell) if exact else np.format_float_scientific(cell, trim="-")
