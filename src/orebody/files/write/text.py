"""The formats that have a line a row: CSV, TSV, JSON Lines and plain itemsets."""

import json
from collections.abc import Iterable
from typing import IO, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import is_list, is_text, text_bytes, texts
from orebody._support.threads import in_order
from orebody._support.wording import counted
from orebody.files.write import cells


class Lines(NamedTuple):
    data: pa.Buffer
    changed_cells: int = 0

    @classmethod
    def of(cls, rows: pa.StringArray, changed_cells: int = 0) -> "Lines":
        return cls(pa.py_buffer(text_bytes(rows)[1]), changed_cells)


class LineFormat(Protocol):
    header: Lines
    warning: str
    """Explains the cells that were not written as they are. Their number goes in its braces."""
    joiners: list[cells.ListJoiner]
    """For each column, in case it holds lists."""
    opening: str
    """What stands before the items in a line that starts with a list."""

    def lines(self, batch: pa.RecordBatch) -> Lines: ...


class Delimited:
    """CSV or TSV. A list is a JSON array in one cell, and a missing value is an empty cell."""

    warning = (
        "Put an apostrophe before {} that a spreadsheet would run as a formula. "
        "Parquet, JSON Lines and xlsx keep such text as it is."
    )

    def __init__(self, schema: pa.Schema, sep: str) -> None:
        self._sep, self.opening = sep, '"['
        self.joiners = [cells.ListJoiner(_quoted_json) for _ in schema]
        names, changed = self._cells(texts(schema.names))
        self.header = Lines.of(texts([sep.join(names.to_pylist()) + "\n"]), changed)

    def lines(self, batch: pa.RecordBatch) -> Lines:
        pieces: list[str | pa.StringArray] = []
        changed = 0
        for column, joiner in zip(batch.columns, self.joiners, strict=True):
            if is_list(column.type) and not column.null_count:
                pieces += ['"[', joiner(column), ']"', self._sep]
            else:
                spelled, count = self._cells(column)
                # A row of one missing value would be a blank line, which readers skip.
                pieces += [cells.or_else(spelled, '""' * (batch.num_columns == 1)), self._sep]
                changed += count
        return Lines.of(cells.join(*pieces[:-1], "\n"), changed)

    def _cells(self, column: pa.Array) -> tuple[pa.StringArray, int]:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        spelled, changed = cells.plain_text(column), 0
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return spelled, 0
        if is_text(kind):
            spelled, changed = cells.defuse_formulas(spelled)
        return cells.quote_where_needed(spelled, self._sep), changed


def _quoted_json(items: pa.Array) -> pa.StringArray:
    return cells.double_quotes(cells.json_text(items))


def _quoted_text(items: pa.Array) -> pa.StringArray:
    return cells.quote_where_needed(cells.plain_text(items), ",")


class JsonLines:
    warning = (
        "Wrote null in {} that held infinity or NaN, which JSON lacks. CSV and Parquet keep them."
    )

    def __init__(self, schema: pa.Schema) -> None:
        self._keys = [json.dumps(name, ensure_ascii=False) + ":" for name in schema.names]
        self.opening = "{" + "".join(self._keys[:1]) + "["
        self.joiners = [cells.ListJoiner(cells.json_text) for _ in schema]
        self.header = Lines.of(texts([]))

    def lines(self, batch: pa.RecordBatch) -> Lines:
        pieces: list[str | pa.StringArray] = []
        changed = 0
        for key, column, joiner in zip(self._keys, batch.columns, self.joiners, strict=True):
            if is_list(column.type) and not column.null_count:
                pieces += [key, "[", joiner(column), "]", ","]
            else:
                pieces += [key, cells.json_text(column), ","]
            if pa.types.is_floating(column.type):
                changed += pc.is_finite(column).false_count
        return Lines.of(cells.join("{", *pieces[:-1], "}\n"), changed)


class ItemLines:
    """The first column's lists, joined by commas. An item that holds a comma is quoted."""

    warning = ""

    def __init__(self) -> None:
        self.joiners, self.opening = [cells.ListJoiner(_quoted_text)], ""
        self.header = Lines.of(texts([]))

    def lines(self, batch: pa.RecordBatch) -> Lines:
        return Lines.of(cells.join(cells.or_else(self.joiners[0](batch.column(0)), ""), "\n"))


def write_lines(
    stream: IO[bytes], form: LineFormat, batches: Iterable[pa.RecordBatch], codec: str | None
) -> None:
    """Format and compress on threads. Both gzip and zstd allow one frame after another."""

    def encode(lines: Lines) -> Lines:
        return lines._replace(data=pa.Codec(codec, 3).compress(lines.data)) if codec else lines

    data, changed = encode(form.header)
    stream.write(data)
    for data, count in in_order(lambda batch: encode(form.lines(batch)), batches):
        stream.write(data)
        changed += count
    if changed:
        progress.warn(form.warning.format(counted(changed, "cell")))
