"""The column types that Spark refuses in a Parquet file, and what is written in their place."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from orebody._support import progress

_MOST_DIGITS = 38


def portable_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(map(_portable_field, schema))


def _portable_field(field: pa.Field) -> pa.Field:
    return field.with_type(_portable_type(field.type))


def _portable_type(kind: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if types.is_time(kind) or (types.is_decimal(kind) and kind.precision > _MOST_DIGITS):
        return pa.string()
    if types.is_float16(kind):
        return pa.float32()
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _portable_type(kind.value_type), kind.ordered)
    if types.is_struct(kind):
        return pa.struct(map(_portable_field, kind))
    if types.is_map(kind):
        key, item = map(_portable_field, (kind.key_field, kind.item_field))
        return pa.map_(key, item, kind.keys_sorted)
    if types.is_large_list(kind):
        return pa.large_list(_portable_field(kind.value_field))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(_portable_field(kind.value_field), getattr(kind, "list_size", -1))
    return kind


def portable_batches(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The same rows, under `portable_schema(schema)`. Only nanoseconds can be lost."""
    pairs = enumerate(zip(schema, portable_schema(schema), strict=True))
    changed = {place: new for place, (old, new) in pairs if old.type != new.type}
    cut_short: set[int] = set()
    for batch in batches:
        for place, field in changed.items():
            try:
                column = batch.column(place).cast(field.type, safe=place not in cut_short)
            except pa.ArrowInvalid:
                column = batch.column(place).cast(field.type, safe=False)
                cut_short.add(place)
                progress.warn(
                    f"Dropped the nanoseconds of column {field.name}, since Spark cannot open "
                    "Parquet with times finer than microseconds. CSV and JSON Lines keep them."
                )
            batch = batch.set_column(place, field, column)
        yield batch
