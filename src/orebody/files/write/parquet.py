"""Parquet, with ordinary item types and a result's settings in the footer."""

import math
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orebody._support.arrays import one_chunk, to_numpy
from orebody._support.threads import in_order
from orebody.errors import UsageError
from orebody.files.result_files import MAGIC, footer_entries, joined_checksum, seal
from orebody.files.write.batches import least_rows, plain_schema, weight, widened
from orebody.files.write.outgoing import Outgoing
from orebody.files.write.parquet_lists import encoded_lists
from orebody.files.write.parquet_metadata import Columns, file_ending, row_group
from orebody.files.write.parquet_types import portable_batches, portable_schema, spark_entries

_ROW_GROUP_BYTES = 8 << 20
_GROUP_COPIES = 8
"""A thread's memory must hold a row group this many times, for the copies that encoding makes."""
_CELL_BYTES, _ITEM_BYTES = 2, 5
"""What encoding takes for each cell, and for each item of a list."""
_DICTIONARY_BYTES = 256 << 10
"""Arrow tries a dictionary on every column. This makes it give up early on one of unique values."""
_SAMPLE_ROWS = 8192
_ENCODING_BATCH = 8192
"""Arrow encodes lists a little faster in batches larger than its default."""


def write_parquet(stream: IO[bytes], rows: Outgoing) -> None:
    """Row groups are encoded apart, on any thread, and joined.

    Those of a mined result with lists have one length, so that its bytes do not depend on the
    memory limit or on how the threads cut it into batches.
    """
    schema, metadata, size = rows.schema, rows.metadata, rows.size
    items_in_a_row = size.values / max(1, size.rows) if size and metadata else 0
    portable = portable_schema(schema, rows.nanoseconds)
    batches = portable_batches(schema, portable, rows.batches)
    plain = plain_schema(portable).with_metadata(
        {**footer_entries(metadata), **spark_entries(portable)}
    )
    try:
        empty_file = _as_file(pa.Table.from_batches([], plain), store_schema=True)
    except pa.ArrowNotImplementedError as error:
        cause = str(error).partition(". ")[0]
        raise UsageError(
            f"Parquet has no type for one of the columns: {cause}.\nLeave that column out."
        ) from None
    groups, n_rows, written, checksum = [], 0, stream.write(MAGIC), zlib.crc32(MAGIC)

    def encode(group: list[pa.RecordBatch]) -> tuple[int, list[Columns], int]:
        parts, own_checksum = _encoded_group(plain, group, joined=bool(items_in_a_row)), 0
        for part in parts if metadata else ():
            own_checksum = zlib.crc32(part.pages, own_checksum)
        return sum(map(len, group)), parts, own_checksum

    most_rows, most_bytes = sys.maxsize, min(_ROW_GROUP_BYTES, rows.task_memory // _GROUP_COPIES)
    if items_in_a_row:
        most_rows = math.ceil(_ROW_GROUP_BYTES / (8 * len(schema) + _ITEM_BYTES * items_in_a_row))
        most_bytes = 4 * _ROW_GROUP_BYTES  # Only rows far longer than the mean reach this.
    row_groups = _row_groups(batches, most_rows, most_bytes)
    for count, parts, own_checksum in in_order(encode, row_groups, rows.threads):
        groups.append(row_group(parts, count, written))
        n_bytes = sum(stream.write(part.pages) for part in parts)
        n_rows, written = n_rows + count, written + n_bytes
        checksum = joined_checksum(checksum, own_checksum, n_bytes)
    end = file_ending(empty_file, groups, n_rows)
    if metadata:
        stream.write(seal(zlib.crc32(end, checksum)))
    stream.write(end)


def _encoded_group(plain: pa.Schema, group: list[pa.RecordBatch], joined: bool) -> list[Columns]:
    """Arrow encodes all but lists of coded items. Its pages follow the batches, unless `joined`."""
    columns = zip(plain, zip(*(batch.columns for batch in group), strict=True), strict=True)
    tried = [(field, chunks, encoded_lists(field, chunks)) for field, chunks in columns]
    parts: list[Columns] = []
    for done, run in groupby(tried, lambda column: column[2] is not None):
        fields, chunks, encoded = zip(*run, strict=True)
        if done:
            parts += encoded
        else:
            arrays = list(map(_widened, chunks, fields))
            table = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
            parts.append(Columns.of_file(_as_file(table.combine_chunks() if joined else table)))
    return parts


def _widened(chunks: Sequence[pa.Array], field: pa.Field) -> pa.ChunkedArray:
    return pa.chunked_array([widened(chunk, field.type) for chunk in chunks])


def _as_file(table: pa.Table, store_schema: bool = False) -> pa.Buffer:
    # Nobody filters on the least and greatest item of a list, and finding them is slow.
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    coded: bool | list[str] = True
    # A list of names would leave every nested column without a dictionary.
    if flat == table.column_names:
        coded = [name for name, c in zip(flat, table.columns, strict=True) if not _varied(c)]
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        table.schema,
        use_dictionary=coded,
        write_statistics=flat,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        store_schema=store_schema,
        write_page_index=False,
        write_page_checksum=True,
        write_batch_size=_ENCODING_BATCH,
    ) as writer:
        if table.num_rows:
            writer.write_table(table, row_group_size=table.num_rows)
    return sink.getvalue()


def _varied(column: pa.ChunkedArray) -> bool:
    """Whether numbers repeat so seldom that a dictionary would cost both time and space."""
    numbers = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not numbers or column.null_count or len(column) < _SAMPLE_ROWS:
        return False
    sample = np.sort(to_numpy(one_chunk(column[:_SAMPLE_ROWS])))
    return bool(np.count_nonzero(sample[1:] != sample[:-1]) > 0.9 * _SAMPLE_ROWS)


def _row_groups(
    batches: Iterable[pa.RecordBatch], most_rows: int, most_bytes: int
) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    rows, size = 0, 0.0
    for batch in filter(len, batches):
        row_bytes = max(1, weight(batch, _CELL_BYTES, _ITEM_BYTES)) / len(batch)
        row_bytes = min(row_bytes, most_bytes / least_rows(batch))
        while len(batch):
            taken = min(len(batch), most_rows - rows, math.ceil((most_bytes - size) / row_bytes))
            group.append(batch[:taken])
            batch, rows, size = batch[taken:], rows + taken, size + taken * row_bytes
            if rows == most_rows or size >= most_bytes:
                yield group
                group, rows, size = [], 0, 0
    if group:
        yield group
