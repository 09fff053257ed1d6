"""Reads CSV, TSV, space-separated columns and workbooks into columns of text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import pyarrow as pa

from orebody._support.wording import listed
from orebody.errors import InputError
from orebody.files.read.excel import sheet_as_text
from orebody.files.read.inputs import InputFile
from orebody.files.read.layout import Layout, detect_layout
from orebody.files.read.lines import MAX_LINE_BYTES, LineRange, line_splits
from orebody.files.read.names import matching
from orebody.files.read.options import ReadOptions, separator_name
from orebody.files.read.quotes import strict_records
from orebody.files.read.reader import (
    SAMPLE_BYTES,
    Cells,
    FirstRows,
    check_same_columns,
)
from orebody.files.read.records import Text, cells_of, without_totals

_SAMPLE_FILES = 8
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|\Z)")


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
        sep = separator_name(layout.sep)
        facts = ["a workbook" if self.files[0].format == "xlsx" else f"separated by {sep}"]
        facts.append("with a header" if layout.header else "with no header (--header overrides)")
        if layout.title_lines:
            facts.append(f"below a title that ends on line {layout.title_lines}")
        return ", ".join(facts)

    def sample(self) -> FirstRows:
        tables, size, clean = [_empty(self.layout.names)], 0, True
        pieces = [LineRange(file, self.options.encoding) for file in self.files[:_SAMPLE_FILES]]
        for cells in self.read(pieces, self.layout.names, SAMPLE_BYTES):
            tables.append(cells.table)
            clean = clean and not cells.bad_rows
            if (size := size + cells.table.get_total_buffer_size()) > SAMPLE_BYTES:
                return FirstRows(pa.concat_tables(tables), False)
        return FirstRows(pa.concat_tables(tables), len(self.files) <= _SAMPLE_FILES, clean)

    def pieces(self, target_bytes: int, partitions: int | None) -> list[list[LineRange]]:
        splits = line_splits(self.files, target_bytes, partitions, self.options.encoding)
        if not self.layout.multiline and all(file.format == "text" for file in self.files):
            return splits
        whole = [[part._replace(end=None) for part in split if not part.start] for split in splits]
        return [split for split in whole if split]

    def revised(self, revision: str) -> Self:
        return replace(self, layout=self.layout._replace(multiline=True))

    def read(
        self, pieces: Sequence[LineRange], names: Sequence[str], block_bytes: int
    ) -> Iterator[Cells]:
        """Small files are parsed together, since each call has a cost of its own."""
        held: list[Text] = []
        size = 0
        for text in (text for piece in pieces for text in self._texts(piece, block_bytes)):
            if held and (text.cut_short or text.layout != held[0].layout):
                yield cells_of(held, names, self.options.missing)
                held, size = [], 0
            if text.cut_short:
                yield Cells(_empty(names), text.where, revision="a value spans lines")
                return
            held.append(text)
            if (size := size + len(text.data)) >= block_bytes // 2:
                yield cells_of(held, names, self.options.missing)
                held, size = [], 0
        if held:
            yield cells_of(held, names, self.options.missing)

    def _texts(self, piece: LineRange, block_bytes: int) -> Iterator[Text]:
        source = _as_text(piece, self.options)
        blocks = source.blocks(block_bytes)
        if (block := next(blocks, None)) is None:
            return
        known = self.layout.header and not source.start and block.data.startswith(self.head)
        layout, body = (self.layout, block.offset + len(self.head)) if known else self._own(source)
        ends_file = source.end is None or source.end >= source.file.size
        rest = b""
        while layout and block:
            following = next(blocks, None)
            skip, before = max(0, body - block.offset), len(rest.splitlines())
            closed, rest = strict_records(rest + block.data[skip:], layout.sep)
            text = Text(closed, layout, source, block.offset + skip, before)
            if rest and following is None and not ends_file:
                yield text._replace(cut_short=True)
                return
            if rest and (following is None or len(rest) > MAX_LINE_BYTES):
                raise InputError(
                    f"{text.where(len(closed.splitlines()))}, opens a quote that is never closed."
                    '\nClose it, or double it ("") if it is a part of the text.'
                )
            last = ends_file and following is None
            keeps_totals = not last or matching(layout.names[0], list(self.options.types))
            yield text if keeps_totals else without_totals(text)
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


def _empty(names: Sequence[str]) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(0, pa.string())] * len(names), list(names))
