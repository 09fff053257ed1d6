"""Rows such as `,,` in one-hot files, which the table reader leaves out as padding."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from orebody._support import progress
from orebody._support.wording import counted
from orebody.errors import InputError
from orebody.files.read.excel import sheet_as_text
from orebody.files.read.inputs import InputFile
from orebody.files.read.lines import LineRange
from orebody.files.read.options import ReadOptions
from orebody.patterns.baskets.sampling import SEPARATORS, cells_of, is_blank, sample_lines
from orebody.patterns.baskets.wide import ABSENT, PRESENT

_BLANK_ROW = re.compile(rb'[\r\n][ "]*+[\t;,|][\t;,| "]*+(?![^\r\n])')
_BLOCK_BYTES = 1 << 22


def check_blank_rows(files: Sequence[InputFile], options: ReadOptions) -> None:
    """Where a blank spells absence, a blank row may as well be an empty basket."""
    for file in files:
        if file.format == "xlsx":
            count = _ambiguous_rows(sheet_as_text(file, options.sheet), "utf-8")
        else:
            count = _ambiguous_rows(file, options.encoding) if file.format == "text" else 0
        rows = counted(count, "blank row")
        if count and options.skip_bad_rows:
            progress.warn(f"Skipped {rows} in {file.name}.")
        elif count:
            raise InputError(
                f"{file.name} has {rows}, which could be empty baskets or padding.\n"
                "To count them, put 0 in a cell of each, or add an id column. "
                "To leave them out, use --skip-bad-rows (skip_bad_rows=True)."
            )


def _ambiguous_rows(file: InputFile, encoding: str) -> int:
    lines = sample_lines([file], encoding)
    sep = max(SEPARATORS, key="".join(lines).count)
    table = list(dropwhile(lambda line: sum(map(bool, cells_of(line, sep))) < 2, lines))
    marks = {
        cell.lower() for line in table[1:] if not is_blank(line) for cell in cells_of(line, sep)
    }
    # A row without its id, or without the zeros that the others have, is padding.
    if not marks.issubset(PRESENT + ABSENT) or ("" not in marks and not marks.issubset(PRESENT)):
        return 0
    above = "\n".join(lines[: len(lines) - len(table)]).encode()
    blocks = LineRange(file, encoding).blocks(_BLOCK_BYTES)
    return sum(_count(data) for data, _ in blocks) - _count(above)


def _count(lines: bytes) -> int:
    return len(_BLANK_ROW.findall(b"\n" + lines))
