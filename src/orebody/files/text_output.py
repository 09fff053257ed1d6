"""The formats that have a line a row: CSV, TSV, JSON Lines and plain itemsets."""

import json
from collections.abc import Iterable
from typing import IO, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from orebody import progress
from orebody.files import cells
from orebody.files.arrays import is_list, is_text, text_bytes, texts
from orebody.files.batches import map_on_threads
from orebody.files.wording import counted


class Lines(NamedTuple):
    rows: pa.StringArray
    changed_cells: int = 0


class LineFormat(Protocol):
    header: Lines
    warning: str
    """Explains the cells that were not written as they are. Their number goes in its braces."""

    def lines(self, batch: pa.RecordBatch) -> Lines: ...


class Delimited:
    """CSV or TSV. A list is a JSON array in one cell, and a missing value is an empty cell."""

    warning = (
        "Put an apostrophe before {} that a spreadsheet would run as a formula. "
        "Parquet, JSON Lines and xlsx keep such text as it is."
    )

    def __init__(self, schema: pa.Schema, sep: str) -> None:
        self._sep = sep
        self._joiners = [cells.ListJoiner(_quoted_json) for _ in schema]
        names, changed = self._cells(texts(schema.names))
        self.header = Lines(texts([sep.join(names.to_pylist()) + "\n"]), changed)

    def lines(self, batch: pa.RecordBatch) -> Lines:
        pieces: list[str | pa.StringArray] = []
        changed = 0
        for column, joiner in zip(batch.columns, self._joiners, strict=True):
            if is_list(column.type) and not column.null_count:
                pieces += ['"[', joiner(column), ']"', self._sep]
            else:
                spelled, count = self._cells(column)
                # A row of one missing value would be a blank line, which readers skip.
                pieces += [cells.or_else(spelled, '""' * (batch.num_columns == 1)), self._sep]
                changed += count
        return Lines(cells.join(*pieces[:-1], "\n"), changed)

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


class JsonLines:
    warning = (
        "Wrote null in {} that held infinity or NaN, which JSON lacks. CSV and Parquet keep them."
    )

    def __init__(self, schema: pa.Schema) -> None:
        self._keys = [json.dumps(name, ensure_ascii=False) + ":" for name in schema.names]
        self._joiners = [cells.ListJoiner(cells.json_text) for _ in schema]
        self.header = Lines(texts([]))

    def lines(self, batch: pa.RecordBatch) -> Lines:
        pieces: list[str | pa.StringArray] = []
        changed = 0
        for key, column, joiner in zip(self._keys, batch.columns, self._joiners, strict=True):
            if is_list(column.type) and not column.null_count:
                pieces += [key, "[", joiner(column), "]", ","]
            else:
                pieces += [key, cells.json_text(column), ","]
            if pa.types.is_floating(column.type):
                changed += pc.is_finite(column).false_count
        return Lines(cells.join("{", *pieces[:-1], "}\n"), changed)


class ItemLines:
    """The first column's lists, joined by commas. An item that holds a comma is quoted."""

    warning = ""

    def __init__(self) -> None:
        self._joiner = cells.ListJoiner(
            lambda items: cells.quote_where_needed(cells.plain_text(items), ",")
        )
        self.header = Lines(texts([]))

    def lines(self, batch: pa.RecordBatch) -> Lines:
        return Lines(cells.join(cells.or_else(self._joiner(batch.column(0)), ""), "\n"))


def write_lines(
    stream: IO[bytes], form: LineFormat, batches: Iterable[pa.RecordBatch], codec: str | None
) -> None:
    """Format and compress on threads. Both gzip and zstd allow one frame after another."""

    def encode(lines: Lines) -> tuple[pa.Buffer, int]:
        data = pa.py_buffer(text_bytes(lines.rows)[1])
        return (pa.Codec(codec, 3).compress(data) if codec else data), lines.changed_cells

    data, changed = encode(form.header)
    stream.write(data)
    for data, count in map_on_threads(lambda batch: encode(form.lines(batch)), batches):
        stream.write(data)
        changed += count
    if changed:
        progress.warn(form.warning.format(counted(changed, "cell")))
