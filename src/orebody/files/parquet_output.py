"""Parquet, with ordinary item types and the result's own facts in the footer."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orebody.errors import InputError
from orebody.files.arrays import to_numpy
from orebody.files.batches import map_on_threads, plain_schema, weight, widen

_KEY = b"orebody"
_VERSION = 1
_ROW_GROUP_BYTES = 8 << 20
_DICTIONARY_BYTES = 256 << 10
"""Arrow tries a dictionary on every column. This makes it give up early on one of unique values."""
_SAMPLE_ROWS = 8192


def write_parquet(
    stream: IO[bytes],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    metadata: Mapping[str, Any],
) -> None:
    plain = stored_schema(schema, metadata)
    # Nobody filters on the least and greatest item of a list, and finding them is slow.
    flat = [field.name for field in plain if not pa.types.is_nested(field.type)]

    def as_table(group: list[pa.RecordBatch]) -> pa.Table:
        return pa.Table.from_batches([widen(batch, plain) for batch in group])

    batches = iter(batches)
    coded: bool | list[str] = True
    # A list of names would leave every nested column without a dictionary.
    if flat == plain.names and (first := next(batches, None)) is not None:
        coded = [name for name, c in zip(flat, first.columns, strict=True) if not _varied(c)]
        batches = chain(iter([first]), batches)
        del first  # It may be a slice of something large.
    with pq.ParquetWriter(
        stream,
        plain,
        use_dictionary=coded,
        write_statistics=flat,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
    ) as writer:
        for table in map_on_threads(as_table, _row_groups(batches), most_threads=1):
            writer.write_table(table)


def _varied(column: pa.Array) -> bool:
    """Whether numbers repeat so seldom that a dictionary would cost both time and space."""
    numbers = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not numbers or column.null_count or len(column) < _SAMPLE_ROWS:
        return False
    sample = np.sort(to_numpy(column)[:_SAMPLE_ROWS])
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


def stored_schema(schema: pa.Schema, metadata: Mapping[str, Any]) -> pa.Schema:
    """The schema of the file that holds a result."""
    footer = {_KEY: json.dumps({"version": _VERSION, "metadata": metadata})} if metadata else {}
    return plain_schema(schema).with_metadata(footer)


def read_metadata(schema: pa.Schema) -> dict[str, Any]:
    """What `write_parquet` was given, from a file's schema. It is empty for others' files."""
    stored = (schema.metadata or {}).get(_KEY)
    if stored is None:
        return {}
    try:
        footer = json.loads(stored)
        if footer["version"] == _VERSION:
            return dict(footer["metadata"])
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(
        "This Parquet file is damaged, or comes from a newer Orebody.\nWrite it again, or upgrade."
    )
