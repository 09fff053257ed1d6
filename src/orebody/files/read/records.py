"""Blocks of delimited records, which can say on which line each of their rows stands."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from orebody._support.wording import counted
from orebody.files.read.fields import fields_of
from orebody.files.read.layout import Layout, records_of, split_lines
from orebody.files.read.lines import LineRange, line_number
from orebody.files.read.reader import Cells, position_of

_TOTAL = re.compile(rb'"? *((?:grand )?totals?):? *"?', re.IGNORECASE)
_TAIL_BYTES = 1 << 16


class Text(NamedTuple):
    """Whole records of one file."""

    data: bytes
    layout: Layout
    source: LineRange
    offset: int
    lines_before_offset: int
    cut_short: bool = False
    """Whether its part of the file ends inside a quoted value."""
    had_totals: bool = False
    """Whether a last row of totals was taken off."""

    def where(self, line: int) -> str:
        first = line_number(self.source.file, self.offset, self.source.encoding)
        return f"{self.source.file.name}, line {first - self.lines_before_offset + line:,}"


def without_totals(text: Text) -> Text:
    """The end of a file, less a row of totals, which would count every value twice."""
    sep, tail = text.layout.sep.encode(), text.data[-_TAIL_BYTES:]
    body = tail.rstrip(b' \t\r\n"' + sep)
    start = max(body.rfind(b"\n"), body.rfind(b"\r")) + 1
    label = _TOTAL.fullmatch(body[start:].partition(sep)[0])
    if (
        not label
        or len(text.layout.names) == 1
        or label[1] in body[:start]
        or tail[start:].count(b'"') % 2
    ):
        return text
    return text._replace(data=text.data[: len(text.data) - len(tail) + start], had_totals=True)


def cells_of(texts: Sequence[Text], names: Sequence[str], missing: Sequence[str]) -> Cells:
    """The named columns of texts that share a layout."""
    layout = texts[0].layout
    exact = {name: place for place, name in enumerate(layout.names)}
    places = [exact[name] if name in exact else position_of(name, layout.names) for name in names]
    data = b"".join(t.data if t.data[-1:] in b"\r\n" else t.data + b"\n" for t in texts)
    columns, bad_rows = fields_of(data, layout, places, missing)
    return Cells(
        pa.Table.from_arrays(columns, list(names)),
        partial(_where, texts),
        bad_rows + sum(text.had_totals for text in texts),
        partial(_first_fault, texts),
    )


def _lines_and_faults(text: Text) -> Iterator[tuple[int, str]]:
    layout = text.layout
    reader = records_of(split_lines(text.data), layout.sep)
    line, width = 0, len(layout.names)
    for record in reader:
        cells = tuple(cell.strip().removeprefix("\ufeff") for cell in record)
        if cells == layout.header_cells and layout.header_is_distinct:
            yield line, "repeats the header (--no-header reads both as rows)"
        elif any(cell.strip() for cell in record):
            misfit = f"has {counted(len(cells), 'value')}, but the table has {width:,}"
            yield line, "" if len(cells) == width else misfit
        line = reader.line_num


def _where(texts: Sequence[Text], row: int) -> str:
    rows = ((text, line) for text in texts for line, fault in _lines_and_faults(text) if not fault)
    text, line = next(islice(rows, row, None), (texts[0], 0))
    return text.where(line)


def _first_fault(texts: Sequence[Text]) -> str:
    names = texts[0].layout.names
    for text in texts:
        for line, fault in _lines_and_faults(text):
            if fault:
                return f"{text.where(line)}, {fault}"
        if text.had_totals:
            return (
                f"{text.where(len(text.data.splitlines()))}, looks like a footer of totals "
                f"(--type '{names[0]}=text' keeps it as a row)"
            )
    return f"{texts[0].source.file.name} has a row of another width than the table"
