"""Parquet, with ordinary item types and the result's own facts in the footer."""

import json
from collections.abc import Iterable, Mapping
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from orebody.errors import InputError
from orebody.files.batches import plain_batches, plain_schema

_KEY = b"orebody"
_VERSION = 1
_ROW_GROUP_BYTES = 24 << 20


def write_parquet(
    stream: IO[bytes],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    metadata: Mapping[str, Any],
) -> None:
    plain = stored_schema(schema, metadata)
    with pq.ParquetWriter(stream, plain) as writer:
        group: list[pa.RecordBatch] = []
        size = 0
        for batch in plain_batches(schema, batches):
            group.append(batch)
            size += batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group, plain))
                group, size = [], 0
        if size:
            writer.write_table(pa.Table.from_batches(group, plain))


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
