"""Parquet, with ordinary item types and a result's settings in the footer."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.threads import in_order
from orebody.files.result_files import MAGIC, footer_entries, seal
from orebody.files.write.batches import plain_schema, weight, widened
from orebody.files.write.parquet_footer import shifted

_LENGTH_BYTES = 4
_ROW_GROUP_BYTES = 8 << 20
_DICTIONARY_BYTES = 256 << 10
"""Arrow tries a dictionary on every column. This makes it give up early on one of unique values."""
_SAMPLE_ROWS = 8192
_ENCODING_BATCH = 8192
"""Arrow encodes lists a little faster in batches larger than its default."""


def write_parquet(
    stream: IO[bytes],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    metadata: Mapping[str, Any],
    threads: int = 1,
) -> None:
    """Each row group is encoded as a file of its own, on any thread, and these are joined."""
    plain = plain_schema(schema).with_metadata(footer_entries(metadata))
    whole = _metadata(_encoded(pa.Table.from_batches([], plain), store_schema=True).footer)
    encode = partial(_encoded_group, plain)
    written, checksum = 0, zlib.crc32(MAGIC)
    stream.write(MAGIC)
    for pages, footer in in_order(encode, _row_groups(batches), threads):
        whole.append_row_groups(_metadata(shifted(footer, written) if written else footer))
        stream.write(pages)
        written += pages.size
        checksum = zlib.crc32(pages, checksum) if metadata else 0
    ending = pa.BufferOutputStream()
    whole.write_metadata_file(ending)
    end = ending.getvalue()[len(MAGIC) :]
    if metadata:
        stream.write(seal(zlib.crc32(end, checksum)))
    stream.write(end)


class _Encoded(NamedTuple):
    pages: pa.Buffer
    footer: bytes


def _encoded_group(plain: pa.Schema, group: list[pa.RecordBatch]) -> _Encoded:
    chunks = zip(*(batch.columns for batch in group), strict=True)
    columns = list(map(_storable, chunks, plain.types))
    fields = [field.with_type(column.type) for field, column in zip(plain, columns, strict=True)]
    return _encoded(pa.Table.from_arrays(columns, schema=pa.schema(fields)))


def _encoded(table: pa.Table, store_schema: bool = False) -> _Encoded:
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
            writer.write_table(table)
    file = sink.getvalue()
    end = file.size - _LENGTH_BYTES - len(MAGIC)
    start = end - int.from_bytes(file[end : end + _LENGTH_BYTES], "little")
    return _Encoded(file[len(MAGIC) : start], file[start:end].to_pybytes())


def _metadata(footer: bytes) -> pq.FileMetaData:
    file = b"".join([MAGIC, footer, len(footer).to_bytes(_LENGTH_BYTES, "little"), MAGIC])
    return pq.read_metadata(pa.BufferReader(file))


def _storable(chunks: Sequence[pa.Array], plain: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Lists of coded text stay coded, since the encoder would only code them again."""
    if plain == pa.list_(pa.string()) and _share_dictionary([chunk.values for chunk in chunks]):
        lists = pa.concat_arrays(chunks)
        items = _without_unused(lists.values)
        return pa.ListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
    return pa.chunked_array([widened(chunk, plain) for chunk in chunks])


def _share_dictionary(arrays: Sequence[pa.Array]) -> bool:
    return all(
        pa.types.is_dictionary(array.type)
        and array.type == arrays[0].type
        and not (array.null_count or array.dictionary.null_count)
        and array.dictionary.equals(arrays[0].dictionary)
        for array in arrays
    )


def _without_unused(items: pa.DictionaryArray) -> pa.DictionaryArray:
    """The file would hold the whole dictionary, with names that are not in the result."""
    codes, used = to_numpy(items.indices), np.zeros(len(items.dictionary), bool)
    used[codes] = True
    places = np.cumsum(used, dtype=np.int32) - 1
    return pa.DictionaryArray.from_arrays(
        to_arrow(places.take(codes)), items.dictionary.filter(to_arrow(used)), safe=False
    )


def _varied(column: pa.ChunkedArray) -> bool:
    """Whether numbers repeat so seldom that a dictionary would cost both time and space."""
    numbers = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not numbers or column.null_count or len(column) < _SAMPLE_ROWS:
        return False
    sample = np.sort(to_numpy(one_chunk(column[:_SAMPLE_ROWS])))
    return bool(np.count_nonzero(sample[1:] != sample[:-1]) > 0.9 * _SAMPLE_ROWS)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        group.append(batch)
        size += weight(batch)
        if size >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
