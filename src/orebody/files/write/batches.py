"""Streams of record batches on their way out: cut to size, and with ordinary items."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from orebody._support.arrays import is_list, size_of, text_bytes, to_numpy
from orebody._support.threads import in_order

_BYTES_PER_ITEM = 16


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """Lists of narrow integers or of dictionary codes become lists of ordinary values."""
    return pa.schema([field.with_type(_plain_type(field.type)) for field in schema])


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        return kind
    item = kind.value_type
    item = item.value_type if pa.types.is_dictionary(item) else _plain_type(item)
    item = pa.int64() if pa.types.is_integer(item) and item != pa.uint64() else item
    return pa.list_(item) if pa.types.is_list(kind) else pa.large_list(item)


def plain_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows, under `plain_schema(schema)`."""
    plain = plain_schema(schema)
    if plain.equals(schema):
        return iter(batches)

    def widen(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = list(map(widened, batch.columns, plain.types))
        return pa.RecordBatch.from_arrays(columns, schema=plain)

    return in_order(widen, cut(batches, 4 << 20))


def widened(column: pa.Array, plain: pa.DataType) -> pa.Array:
    """Casting a slice of lists would also convert the items that lie beyond it, so copy first."""
    return column if column.type == plain else pa.concat_arrays([column]).cast(plain)


def weight(batch: pa.RecordBatch, cell_bytes: int = 8, item_bytes: int = _BYTES_PER_ITEM) -> int:
    """About the bytes that a batch takes once each cell, and each item or code, has grown by so
    many. The defaults are for text."""
    total = cell_bytes * batch.num_rows * batch.num_columns
    for column in batch.columns:
        values = column
        while is_list(values.type):
            values = values.flatten()
        coded = values is not column or pa.types.is_dictionary(values.type)
        total += _long_names(values) if pa.types.is_dictionary(values.type) else size_of(values)
        total += item_bytes * len(values) if coded else 0
    return int(total)


def _long_names(coded: pa.DictionaryArray) -> int:
    """Left uncounted, they could take a batch's text past the 2 GiB of an Arrow array."""
    if coded.type.value_type != pa.string():
        return 0
    lengths = np.diff(text_bytes(coded.dictionary)[0])
    if lengths.max(initial=0) <= 4 * _BYTES_PER_ITEM:
        return 0
    return int(lengths.take(to_numpy(coded.indices), mode="clip").sum())


def least_rows(batch: pa.RecordBatch) -> int:
    """A slice of a wide batch needs enough rows to pay for the calls that each column costs."""
    return max(1, min(int(batch.num_columns), 512))


def cut(batches: Iterable[pa.RecordBatch], target_bytes: int) -> Iterator[pa.RecordBatch]:
    """Slices that weigh about `target_bytes` at most. Empty batches are dropped."""
    for batch in batches:
        rows = max(batch.num_rows * target_bytes // max(1, weight(batch)), least_rows(batch))
        pieces = -(-batch.num_rows // rows)
        for index in range(pieces):
            start = batch.num_rows * index // pieces
            yield batch.slice(start, batch.num_rows * (index + 1) // pieces - start)


def first(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """The first `rows` rows. Reads no further than it must."""
    for batch in batches if rows else ():
        yield batch.slice(0, rows)
        rows -= batch.num_rows
        if rows <= 0:
            return
