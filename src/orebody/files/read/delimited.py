"""Reads CSV, TSV, space-separated columns and workbooks into columns of text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import pyarrow as pa

from orebody._support.wording import counted, listed
from orebody.errors import InputError
from orebody.files.read.excel import sheet_as_text
from orebody.files.read.fields import fields_of
from orebody.files.read.grid import rows_of
from orebody.files.read.inputs import InputFile
from orebody.files.read.layout import Layout, detect_layout
from orebody.files.read.lines import LineBlock, LineRange, check_length, line_number, line_splits
from orebody.files.read.quotes import delimiter, strict_records
from orebody.files.read.read_options import ReadOptions, separator_name
from orebody.files.read.reader import (
    SAMPLE_BYTES,
    Cells,
    FirstRows,
    check_same_columns,
    positions_of,
)
from orebody.files.read.strays import second_table, subtotals
from orebody.files.read.totals import ends_in_data, find_footer

_TAIL_BYTES = 1 << 16
_SAMPLE_FILES = 8


class _Text(NamedTuple):
    """Whole records of one file, which can say on which line each of them stands."""

    data: bytes
    layout: Layout
    source: LineRange
    offset: int
    lines_before_offset: int = 0
    cut_short: bool = False
    """Whether its part of the file ends inside a quoted value."""
    left_out: int = 0
    """The bad rows that followed it, up to the end of the file."""
    fault: str = ""
    """What is wrong with the first of those."""

    @property
    def lines(self) -> bytes:
        return self.data if self.data[-1:] in b"\r\n" else self.data + b"\n"

    def where(self, line: int) -> str:
        first = line_number(self.source.file, self.offset, self.source.encoding)
        return f"{self.source.file.name}, line {first - self.lines_before_offset + line:,}"

    def faults(self) -> Iterator[tuple[int, str]]:
        """Each row's line, and what is wrong with it, if anything."""
        layout, width = self.layout, len(self.layout.names)
        text = self.data.decode().replace("\ufeff", "")
        for cells, line, _ in rows_of(text, delimiter(layout.sep), empty=True):
            if tuple(cells) == layout.header_cells and layout.header_is_distinct:
                yield line, "repeats the header (--no-header reads both as rows)"
            elif any(cells) or width == 1 >= len(cells):
                misfit = f"has {counted(len(cells), 'value')}, but the table has {width:,}"
                yield line, "" if max(1, len(cells)) == width else misfit
        if self.left_out:
            yield len(self.data.splitlines()), self.fault


class _Sheets(dict[InputFile, InputFile]):
    """Keeps each workbook's copy for as long as its reader. Another process makes its own."""

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


@dataclass(frozen=True)
class Delimited:
    files: tuple[InputFile, ...]
    options: ReadOptions
    layout: Layout
    """That of the first file. Any other that does not start with `head` gets its own."""
    head: bytes
    sheets: _Sheets = field(default_factory=_Sheets, repr=False, compare=False)

    @classmethod
    def open(cls, files: Sequence[InputFile], options: ReadOptions) -> Self:
        sheets = _Sheets()
        for index, file in enumerate(files):
            source = _as_text(LineRange(file, options.encoding), options, sheets)
            start = _start(source)
            if layout := _detect(start, file, options):
                head = start[: _length_of(start, layout.lines_before_rows)]
                return cls(tuple(files[index:]), options, layout, head, sheets)
        raise InputError(f"{listed([file.name for file in files])} is empty.\nCheck the export.")

    @property
    def decimal_mark(self) -> str | None:
        """Known if the first file is a workbook that has fractions in cells of numbers."""
        sheet = self.sheets.get(self.files[0])
        return getattr(sheet.path, "decimal_mark", None) if sheet else None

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
        held: list[_Text] = []
        size = 0
        for text in (text for piece in pieces for text in self._texts(piece, block_bytes)):
            if held and (text.cut_short or text.layout != held[0].layout):
                yield self._cells(held, names)
                held, size = [], 0
            if text.cut_short:
                yield Cells(_empty(names), text.where, revision="a value spans lines")
                return
            held.append(text)
            if (size := size + len(text.data)) >= block_bytes // 2:
                yield self._cells(held, names)
                held, size = [], 0
        if held:
            yield self._cells(held, names)

    def _cells(self, texts: Sequence[_Text], names: Sequence[str]) -> Cells:
        """The named columns of texts that share a layout."""
        layout = texts[0].layout
        data = b"".join(text.lines for text in texts)
        places = positions_of(names, layout.names)
        columns, bad_rows, gaps = fields_of(data, layout, places, self.options.missing)
        if len(layout.names) > 1 and not self.options.keep_totals:
            _refuse(texts, second_table(data, layout, columns, gaps))
        return Cells(
            pa.Table.from_arrays(columns, list(names)),
            partial(_where, texts),
            bad_rows + sum(text.left_out for text in texts),
            partial(_first_fault, texts),
            check_total=lambda number: _refuse(texts, subtotals(data, layout, number)),
        )

    def _texts(self, piece: LineRange, block_bytes: int) -> Iterator[_Text]:
        source = _as_text(piece, self.options, self.sheets)
        layout, body, rest = None, 0, b""
        size = source.file.size
        ends_file = source.end is None or source.end >= size
        for block, last in _with_last(source.blocks(block_bytes), block_bytes):
            if layout is None:
                known = self.layout.header and not source.start and block.data.startswith(self.head)
                own = (self.layout, block.offset + len(self.head)) if known else self._own(source)
                if (layout := own[0]) is None:
                    return
                body = own[1]
            start, stop = max(body, block.offset), block.offset + len(block.data)
            data, footer, fault = block.data[start - block.offset :], 0, ""
            near_end = last if source.end is None else stop > size - _TAIL_BYTES
            whole_rows = last and ends_file and len(layout.names) > 1
            if near_end and not (whole_rows and ends_in_data(data, layout.sep)):
                end, footer, fault = self._end(source, layout, body, block)
                data, footer = data[: max(0, end - start)], footer * (start <= end < stop)
            if len(layout.names) == 1:  # Python's csv module doubles the line ends on Windows.
                data = data.replace(b"\r\r\n", b"\r\n")
            before = len(rest.splitlines())
            closed, rest = strict_records(rest + data, layout.sep)
            if not rest:
                yield _Text(closed, layout, source, start, before, False, footer, fault)
                continue
            text = _Text(closed, layout, source, start, before, last and not ends_file)
            if last and ends_file:
                text = text._replace(left_out=1, fault="opens a quote that is never closed")
                if len(rest.strip().splitlines()) > 1:  # Skipping it could lose sound rows.
                    raise InputError(
                        f"{_first_fault([text])}.\n"
                        'Close it, or double it ("") if it is a part of the text.'
                    )
            check_length(source.file, len(rest), "a quoted value, perhaps never closed,")
            yield text

    def _end(
        self, source: LineRange, layout: Layout, body: int, block: LineBlock
    ) -> tuple[int, int, str]:
        """Where the file's rows end, how many lines of a footer follow, and what is wrong with it.

        Each block near the end asks, so the answer does not depend on how the file was cut.
        """
        first, size = max(body, source.file.size - _TAIL_BYTES), source.file.size
        if source.end is not None and (
            block.offset > first or block.offset + len(block.data) < size
        ):
            tail = source._replace(start=min(first, block.offset), end=size)
            block = next(tail.blocks(size), block)
        start = max(body, block.offset)
        data = block.data[start - block.offset :]

        def above(offset: int, places: Sequence[int]) -> Iterator[list[pa.Array]]:
            rest, end = b"", start + offset
            for text, at in LineRange(source.file, source.encoding).blocks(4 * SAMPLE_BYTES):
                rows = text[max(0, body - at) : max(0, end - at)]
                closed, rest = strict_records(rest + rows, layout.sep)
                yield fields_of(closed, layout, places, self.options.missing).columns

        sought = not (self.options.keep_totals or ends_in_data(data, layout.sep))
        if sought and (footer := find_footer(data, layout.sep, len(layout.names), above)):
            blank, (offset, what) = b' \t"' + layout.sep.encode(), footer
            lines = sum(bool(line.strip(blank)) for line in data[offset:].splitlines())
            return start + offset, lines, f"is {what} (--keep-totals reads it as data)"
        if len(layout.names) > 1:
            return start + len(data), 0, ""
        # In one column an empty line is a missing value, unless only empty lines follow it.
        filled = len(data.rstrip())
        return start + (filled and filled + _length_of(data[filled:], 1)), 0, ""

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


def _as_text(piece: LineRange, options: ReadOptions, sheets: _Sheets) -> LineRange:
    if piece.file.format != "xlsx":
        return piece
    sheets[piece.file] = sheet_as_text(piece.file, options)
    return LineRange(sheets[piece.file])


def _with_last(blocks: Iterator[LineBlock], block_bytes: int) -> Iterator[tuple[LineBlock, bool]]:
    """Each block, and whether it is the last. A few lines at the end join the block before."""
    block = next(blocks, None)
    while block is not None:
        following = next(blocks, None)
        if following and len(following.data) < min(block_bytes - 1, _TAIL_BYTES):
            block = block._replace(data=block.data + following.data)
            continue
        yield block, following is None
        block = following


def _where(texts: Sequence[_Text], row: int) -> str:
    rows = ((text, line) for text in texts for line, fault in text.faults() if not fault)
    text, line = next(islice(rows, row, None), (texts[0], 0))
    return text.where(line)


def _refuse(texts: Sequence[_Text], strays: Iterator[tuple[int, str]]) -> None:
    for offset, cause in strays:
        for text in texts:
            if offset < len(text.lines):
                line = len(text.lines[: offset + 1].splitlines()) - 1
                raise InputError(f"{text.where(line)}, {cause}")
            offset -= len(text.lines)


def _first_fault(texts: Sequence[_Text]) -> str:
    faults = (f"{t.where(line)}, {fault}" for t in texts for line, fault in t.faults() if fault)
    return next(faults, f"{texts[0].source.file.name} has a row of another width than the table")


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
    return LineBlock(data, 0).span_of(lines)[0]


def _empty(names: Sequence[str]) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(0, pa.string())] * len(names), list(names))
