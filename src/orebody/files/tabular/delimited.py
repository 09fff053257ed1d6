"""Reads CSV, TSV, space-separated columns and workbooks into columns of text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import pyarrow as pa

from orebody.errors import InputError
from orebody.files.inputs import InputFile
from orebody.files.lines import MAX_LINE_BYTES, LineRange, line_number, line_splits
from orebody.files.options import ReadOptions
from orebody.files.tabular.cells import (
    SAMPLE_BYTES,
    Cells,
    Sample,
    check_same_columns,
    position_of,
)
from orebody.files.tabular.excel import sheet_as_text
from orebody.files.tabular.fields import fields_of
from orebody.files.tabular.layout import SEPARATORS, Layout, detect_layout, records_of, split_lines
from orebody.files.tabular.names import matching
from orebody.files.tabular.quotes import strict_records
from orebody.files.wording import listed

_SAMPLE_FILES = 8
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_TOTAL = re.compile(rb'"? *((?:grand )?totals?):? *"?', re.IGNORECASE)


class _Text(NamedTuple):
    """Whole records of one file."""

    data: bytes
    source: LineRange
    offset: int
    lines_before_offset: int

    def where(self, line: int) -> str:
        first = line_number(self.source.file, self.offset, self.source.encoding)
        return f"{self.source.file.name}, line {first - self.lines_before_offset + line:,}"


@dataclass(frozen=True)
class Delimited:
    files: tuple[InputFile, ...]
    options: ReadOptions
    layout: Layout
    """That of the first file. Any other that does not start with `head` gets its own."""
    head: bytes

    @classmethod
    def open(cls, files: Sequence[InputFile], options: ReadOptions) -> Self:
        for index, file in enumerate(files):
            source = _as_text(LineRange(file, options.encoding), options)
            start = _start(source)
            if layout := _detect(start, file, options):
                head = start[: _length_of(start, layout.lines_before_rows)]
                return cls(tuple(files[index:]), options, layout, head)
        raise InputError(f"{listed([file.name for file in files])} is empty.\nCheck the export.")

    def describe(self) -> str:
        layout = self.layout
        sep = SEPARATORS.get(layout.sep, repr(layout.sep))
        facts = ["a workbook" if self.files[0].format == "xlsx" else f"separated by {sep}"]
        facts.append("with a header" if layout.header else "with no header (--header overrides)")
        if layout.title_lines:
            facts.append(f"below a title that ends on line {layout.title_lines}")
        return ", ".join(facts)

    def sample(self) -> Sample:
        tables, size, clean = [_empty(self.layout.names)], 0, True
        for file in self.files[:_SAMPLE_FILES]:
            piece = LineRange(file, self.options.encoding)
            for cells in self.read(piece, self.layout.names, SAMPLE_BYTES):
                tables.append(cells.table)
                clean = clean and not cells.bad_rows
                size += cells.table.get_total_buffer_size()
                if size > SAMPLE_BYTES:
                    return Sample(pa.concat_tables(tables), False)
        return Sample(pa.concat_tables(tables), clean and len(self.files) <= _SAMPLE_FILES)

    def pieces(self, target_bytes: int, partitions: int | None) -> list[list[LineRange]]:
        splits = line_splits(self.files, target_bytes, partitions, self.options.encoding)
        if not self.layout.multiline and all(file.format == "text" for file in self.files):
            return splits
        whole = [[part._replace(end=None) for part in split if not part.start] for split in splits]
        return [split for split in whole if split]

    def revised(self, lesson: str) -> Self:
        return replace(self, layout=self.layout._replace(multiline=True))

    def read(self, piece: LineRange, names: Sequence[str], block_bytes: int) -> Iterator[Cells]:
        source = _as_text(piece, self.options)
        blocks = source.blocks(block_bytes)
        block = next(blocks, None)
        if block is None:
            return
        whole_start = not source.start and (source.end is None and block_bytes >= len(self.head))
        known = self.layout.header and whole_start and block.data.startswith(self.head)
        layout, body = (self.layout, block.offset + len(self.head)) if known else self._own(source)
        if layout is None:
            return
        ends_file = source.end is None or source.end >= source.file.size
        rest = b""
        while block is not None:
            following = next(blocks, None)
            skip = max(0, body - block.offset)
            data, before = rest + block.data[skip:], len(rest.splitlines())
            closed, rest = strict_records(data, layout.sep)
            text = _Text(closed, source, block.offset + skip, before)
            if rest and following is None and not ends_file:
                yield Cells(_empty(names), text.where, lesson="a value spans lines")
                return
            if closed:
                yield self._parse(text, layout, names, last=ends_file and following is None)
            if rest and (following is None or len(rest) > MAX_LINE_BYTES):
                raise InputError(
                    f"{text.where(len(closed.splitlines()))}, opens a quote that is never closed."
                    '\nClose it, or double it ("") if it is a part of the text.'
                )
            block = following

    def _own(self, source: LineRange) -> tuple[Layout | None, int]:
        """A file's layout, and the offset of its first row."""
        whole = LineRange(source.file, source.encoding)
        offset, start = next(
            ((b.offset, b.data) for b in whole.blocks(len(self.head) + 1)), (0, b"")
        )
        same_file = source.file.path == self.files[0].path
        if same_file or (self.layout.header and start.startswith(self.head)):
            return self.layout, offset + len(self.head)
        start = _start(whole)
        layout = _detect(start, source.file, replace(self.options, header=self.layout.header))
        if layout is None:
            return None, 0
        check_same_columns(self.files[0].name, self.layout.names, source.file.name, layout.names)
        return layout, offset + _length_of(start, layout.lines_before_rows)

    def _parse(self, text: _Text, layout: Layout, names: Sequence[str], last: bool) -> Cells:
        places = range(len(names)) if tuple(names) == layout.names else _places(names, layout)
        footer = self._footer(text.data, layout) if last else None
        columns, bad_rows = fields_of(text.data[:footer], layout, places, self.options.missing)
        return Cells(
            pa.Table.from_arrays(columns, list(names)),
            partial(_where, text, layout),
            bad_rows + (footer is not None),
            partial(_first_fault, text, layout, footer),
        )

    def _footer(self, data: bytes, layout: Layout) -> int | None:
        """Where a last row of totals starts. It would count every value twice."""
        tail = data[-(1 << 16) :]
        body = tail.rstrip(b' \t\r\n"' + layout.sep.encode())
        start = max(body.rfind(b"\n"), body.rfind(b"\r")) + 1
        label = _TOTAL.fullmatch(body[start:].partition(layout.sep.encode())[0])
        if not label or len(layout.names) == 1 or label.group(1) in body[:start]:
            return None
        if matching(layout.names[0], list(self.options.types)):
            return None
        return len(data) - len(tail) + start


def _as_text(piece: LineRange, options: ReadOptions) -> LineRange:
    if piece.file.format != "xlsx":
        return piece
    return LineRange(sheet_as_text(piece.file, options.sheet))


def _detect(start: bytes, file: InputFile, options: ReadOptions) -> Layout | None:
    from_sheet = file.format == "xlsx"
    return detect_layout(start, file.name, replace(options, sep=",") if from_sheet else options)


def _start(source: LineRange) -> bytes:
    """Enough of a file to show its layout, however long its lines are."""
    start = b""
    for block in source.blocks(SAMPLE_BYTES // 4):
        start += block.data
        if len(start) > 16 * SAMPLE_BYTES or len(start.strip().splitlines()) > 60:
            break
    return start


def _length_of(data: bytes, lines: int) -> int:
    return sum(len(line.group()) for line in islice(_LINE.finditer(data), lines))


def _places(names: Sequence[str], layout: Layout) -> list[int]:
    exact = {name: place for place, name in enumerate(layout.names)}
    return [exact[name] if name in exact else position_of(name, layout.names) for name in names]


def _empty(names: Sequence[str]) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(0, pa.string())] * len(names), list(names))


def _lines_and_widths(text: _Text, layout: Layout) -> Iterator[tuple[int, int]]:
    reader = records_of(split_lines(text.data), layout.sep)
    line = 0
    for record in reader:
        if any(cell.strip() for cell in record):
            yield line, len(record)
        line = reader.line_num


def _where(text: _Text, layout: Layout, row: int) -> str:
    lines = (line for line, width in _lines_and_widths(text, layout) if width == len(layout.names))
    return text.where(next(islice(lines, row, None), 0))


def _first_fault(text: _Text, layout: Layout, footer: int | None) -> str:
    for line, width in _lines_and_widths(text, layout):
        if width != len(layout.names):
            values = "1 value" if width == 1 else f"{width:,} values"
            return f"{text.where(line)}, has {values}, but the table has {len(layout.names):,}"
    return (
        f"{text.where(len(text.data[:footer].splitlines()))}, looks like a footer of totals "
        f"(--type '{layout.names[0]}=text' keeps it as a row)"
    )
