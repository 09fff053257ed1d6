"""A workbook's sheet as CSV, so that titles, headers and types are found in the usual way."""

import csv
import datetime
import functools
from pathlib import Path
from typing import Any

from orebody._support import progress
from orebody._support.scratch import Scratch, disk_errors
from orebody.errors import InputError, UsageError
from orebody.files.read.inputs import InputFile


def sheet_as_text(file: InputFile, sheet: str | None) -> InputFile:
    """A private copy, made once in each process that reads the sheet."""
    path = _copy(file, sheet, Path(file.path).stat().st_mtime_ns).path / "sheet.csv"
    return file._replace(path=str(path), size=path.stat().st_size)


@functools.cache
def _copy(file: InputFile, sheet: str | None, modified: int) -> Scratch:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with Path(file.path).open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        cells = book.get_sheet_by_name(
            _chosen(file, book.sheet_names, sheet), load_merged_cells=False
        )
    except CalamineError as error:
        raise InputError(
            f"{file.name} is not a workbook that can be read: {error}.\nSave it again as .xlsx."
        ) from error
    scratch = Scratch()
    target = scratch.path / "sheet.csv"
    with disk_errors(scratch.path), target.open("w", encoding="utf-8", newline="") as out:
        if cells.height:
            csv.writer(out).writerows(map(_cell_text, row) for row in cells.iter_rows())
    return scratch


def _chosen(file: InputFile, sheets: list[str], sheet: str | None) -> str:
    if sheet is None:
        if len(sheets) > 1:
            progress.warn(
                f"{file.name} has the sheets {', '.join(sheets)}. Reading the first; "
                "--sheet picks another."
            )
        return sheets[0]
    for name in sheets:
        if name.casefold() == sheet.casefold():
            return name
    raise UsageError(f"{file.name} has no sheet {sheet!r}.\nIts sheets are {', '.join(sheets)}.")


def _cell_text(cell: Any) -> Any:
    # A workbook stores every number as a float, and does not say which are integers.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return cell.isoformat() if isinstance(cell, datetime.date) else cell
