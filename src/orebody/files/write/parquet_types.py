"""The column types that Spark refuses in a Parquet file, and what is written in their place."""

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

_MOST_DIGITS = 38


class HasNanoseconds(Exception):
    """The named column has times that microseconds cannot hold."""


def portable_schema(schema: pa.Schema, nanoseconds: bool) -> pa.Schema:
    """With `nanoseconds`, timestamps keep their unit, though Spark will refuse it."""
    return pa.schema(_portable_field(field, nanoseconds) for field in schema)


def _portable_field(field: pa.Field, nanoseconds: bool) -> pa.Field:
    return field.with_type(_portable_type(field.type, nanoseconds))


def _portable_type(kind: pa.DataType, nanoseconds: bool) -> pa.DataType:
    types, inner = pa.types, partial(_portable_field, nanoseconds=nanoseconds)
    if types.is_timestamp(kind) and kind.unit == "ns" and not nanoseconds:
        return pa.timestamp("us", kind.tz)
    if types.is_time(kind) or (types.is_decimal(kind) and kind.precision > _MOST_DIGITS):
        return pa.string()
    if types.is_float16(kind):
        return pa.float32()
    if types.is_dictionary(kind):
        values = _portable_type(kind.value_type, nanoseconds)
        return pa.dictionary(kind.index_type, values, kind.ordered)
    if types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if types.is_map(kind):
        key, item = map(inner, (kind.key_field, kind.item_field))
        return pa.map_(key, item, kind.keys_sorted)
    if types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return kind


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
                raise HasNanoseconds(field.name) from None
        yield batch
