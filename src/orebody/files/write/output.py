"""Writing a stream of record batches in the format that a path's extension names."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import is_list
from orebody._support.threads import in_order
from orebody._support.wording import counted, size_text
from orebody.errors import TooLargeError, UsageError
from orebody.files.places import locate
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import atomic_file, free_bytes, is_stream
from orebody.files.write.batches import cut
from orebody.files.write.delimited import DelimitedFormat
from orebody.files.write.jsonl import JsonLinesFormat
from orebody.files.write.line_formats import LineFormat, Lines, write_lines
from orebody.files.write.outgoing import Outgoing
from orebody.files.write.parquet_types import HasNanoseconds
from orebody.files.write.txt import TxtFormat

MAX_STREAM_BYTES = 1 << 40
"""What a pipe or a device is taken to have room for."""

_BATCH_BYTES = 4 << 20
_LINE_FORMATS = (".csv", ".tsv", ".jsonl", ".txt")
_CODECS = {".gz": "gzip", ".zst": "zstd"}
_SAMPLE_BYTES = 32 << 20


class Format(NamedTuple):
    extension: str
    codec: str | None = None


def check_format(path: str) -> Format:
    name = Path(path.lower())
    codec = _CODECS.get(name.suffix)
    extension = Path(name.stem).suffix if codec else name.suffix
    if extension in _LINE_FORMATS or (extension in (".parquet", ".xlsx") and not codec):
        return Format(extension, codec)
    if is_stream(path):
        return Format(".csv")
    raise UsageError(
        f"Cannot tell the format of {path} from its name.\n"
        "End it with .csv, .tsv, .parquet, .jsonl, .xlsx or, for itemsets, .txt."
    )


def write_file(path: PathLike, rows: Callable[[], Outgoing]) -> int:
    """Write all the rows or leave `path` as it was. Returns their number."""
    form = check_format(path := locate(path))

    def write(nanoseconds: bool) -> int:
        outgoing = rows()._replace(nanoseconds=nanoseconds)
        with atomic_file(path) as stream:
            room = MAX_STREAM_BYTES if is_stream(path) else free_bytes(path)
            return write_stream(stream, outgoing, form, room)

    with suppress(HasNanoseconds):
        # What went down a pipe cannot be written again.
        return write(nanoseconds=is_stream(path))
    return write(nanoseconds=True)


def write_stream(
    stream: IO[bytes], rows: Outgoing, form: Format, room: int = MAX_STREAM_BYTES
) -> int:
    """Write to an open stream, unless the rows need more than `room` bytes."""
    meter = _Meter(stream, rows, room)
    meter.refuse_over(_least_bytes(rows, form), "at least")
    blocks: Iterable[Lines] = ()
    try:
        if form.extension == ".parquet":
            from orebody.files.write.parquet import write_parquet

            write_parquet(stream, rows._replace(batches=meter.batches(rows.batches)))
        elif form.extension == ".xlsx":
            from orebody.files.write.xlsx import check_fits, write_xlsx

            check_fits(rows.size.rows if rows.size else 0, len(rows.schema))
            batches = meter.batches(cut(rows.batches, _BATCH_BYTES))
            write_xlsx(stream, rows.schema, batches, rows.legend())
        else:
            line_format = _line_format(rows.schema, form.extension)
            if rows.lines:
                blocks = rows.lines(line_format)
            else:
                blocks = in_order(line_format.lines, cut(rows.batches, _BATCH_BYTES), rows.threads)
            write_lines(stream, line_format, meter.blocks(blocks), form.codec, rows.threads)
    finally:
        # Closing the producers stops their tasks now, and not when the traceback is dropped.
        for producer in (blocks, rows.batches):
            getattr(producer, "close", lambda: None)()
    return meter.done


def _line_format(schema: pa.Schema, extension: str) -> LineFormat:
    if extension == ".jsonl":
        return JsonLinesFormat(schema)
    if extension != ".txt":
        return DelimitedFormat(schema, "," if extension == ".csv" else "\t")
    if not is_list(schema.types[0]) or (schema.names[0] != "items" and len(schema) > 1):
        raise UsageError(
            "Only itemsets can be written as .txt.\nUse .csv, .tsv, .parquet, .jsonl or .xlsx."
        )
    return TxtFormat()


def _least_bytes(rows: Outgoing, form: Format) -> int:
    if rows.size is None:
        return 0
    cells = rows.size.values + rows.size.rows * (form.extension != ".txt") * (len(rows.schema) - 1)
    return 2 * cells if form.extension in _LINE_FORMATS and not form.codec else cells // 1000


class _Meter:
    """Counts rows, and stops a write whose pace shows that it will fill the disk."""

    def __init__(self, stream: IO[bytes], rows: Outgoing, room: int) -> None:
        self._stream, self._rows, self._room = stream, rows, room
        self.done = 0

    def batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            yield batch
            self._advance(batch.num_rows)

    def blocks(self, blocks: Iterable[Lines]) -> Iterator[Lines]:
        for block in blocks:
            yield block
            self._advance(block.rows)

    def _advance(self, rows: int) -> None:
        total = self._rows.size.rows if self._rows.size else None
        self.done += rows
        progress.advance("Writing", self.done, total)
        if total and self._stream.seekable() and self._stream.tell() > _SAMPLE_BYTES:
            expected = self._stream.tell() * total // self.done
            # Later rows may be shorter, so only a wide margin is proof.
            if expected > 2 * self._room:
                self.refuse_over(expected, "about")

    def refuse_over(self, needed: int, certainty: str) -> None:
        if self._rows.size and needed > self._room:
            raise TooLargeError(
                f"The answer has {counted(self._rows.size.rows, 'row')} and needs {certainty} "
                f"{size_text(needed)}, but the output has room for {size_text(self._room)}.\n"
                f"{self._rows.advice} Or free some space, or write to another disk."
            )
