"""The column types that Spark or Arrow refuses in Parquet, and what is written in their place."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from orebody._support.arrays import is_list, is_text
from orebody.files.types.arrow import mapped, without_views

_MOST_DIGITS = 38
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_NAMES = {
    "boolean": [pa.bool_()],
    "byte": [pa.int8()],
    "short": [pa.int16(), pa.uint8()],
    "integer": [pa.int32(), pa.uint16(), pa.null()],
    "long": [pa.int64(), pa.uint32(), *map(pa.duration, ("s", "ms", "us", "ns"))],
    "decimal(20,0)": [pa.uint64()],
    "float": [pa.float32()],
    "double": [pa.float64()],
    "date": [pa.date32(), pa.date64()],
}


class HasNanoseconds(Exception):
    """A column has times that microseconds cannot hold."""


def portable_schema(schema: pa.Schema, nanoseconds: bool) -> pa.Schema:
    """With `nanoseconds`, timestamps keep their unit, and the file needs `spark_entries`."""
    change = partial(_portable_type, nanoseconds=nanoseconds)
    return pa.schema(field.with_type(mapped(field.type, change)) for field in schema)


def _portable_type(kind: pa.DataType, nanoseconds: bool) -> pa.DataType:
    types = pa.types
    if types.is_timestamp(kind) and kind.unit == "ns" and not nanoseconds:
        return pa.timestamp("us", kind.tz)
    if types.is_time(kind) or (types.is_decimal(kind) and kind.precision > _MOST_DIGITS):
        return pa.string()
    if types.is_float16(kind):
        return pa.float32()
    if types.is_dictionary(kind):
        values = _portable_type(kind.value_type, nanoseconds)
        return pa.dictionary(kind.index_type, values, kind.ordered)
    return without_views(kind)


def spark_entries(schema: pa.Schema) -> dict[bytes, str]:
    """Spark has no type for nanoseconds, but it reads them as integers if the footer says so."""
    if portable_schema(schema, nanoseconds=False) == schema:
        return {}
    return {_SPARK_SCHEMA: json.dumps(_spark_type(pa.struct(schema)))}


def _spark_type(kind: pa.DataType) -> Any:
    """In the JSON of Spark's schemas."""
    types, kind = pa.types, getattr(kind, "storage_type", kind)
    if types.is_struct(kind):
        fields = [{"name": f.name, "type": _spark_type(f.type), "nullable": True} for f in kind]
        return {"type": "struct", "fields": fields}
    if types.is_map(kind):
        key, value = map(_spark_type, (kind.key_type, kind.item_type))
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if is_list(kind):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": True}
    if types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if types.is_timestamp(kind):
        return "long" if kind.unit == "ns" else "timestamp" if kind.tz else "timestamp_ntz"
    if types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    named = (name for name, kinds in _SPARK_NAMES.items() if kind in kinds)
    return next(named, "string" if is_text(kind) else "binary")


def portable_batches(
    schema: pa.Schema, portable: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The same values, in the `portable` types."""
    pairs = enumerate(zip(schema, portable, strict=True))
    changed = {place: new for place, (old, new) in pairs if old.type != new.type}
    for batch in batches:
        for place, field in changed.items():
            try:
                batch = batch.set_column(place, field, batch.column(place).cast(field.type))
            except pa.ArrowInvalid:
                raise HasNanoseconds from None
        yield batch
