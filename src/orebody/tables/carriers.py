"""The few types in which SQL engines carry columns, and the way back to each column's own."""

import pyarrow as pa

from orebody._support.arrays import is_list, is_text
from orebody.engines.protocol import Dialect

BIG_INTEGER = pa.decimal128(38, 0)


def carrier(kind: pa.DataType, dialect: Dialect) -> pa.DataType:
    """A type that both engines know, and that keeps every value and its order."""
    types = pa.types
    if kind in (pa.int64(), pa.float64(), pa.string()):
        return kind
    if isinstance(kind, pa.BaseExtensionType):
        return carrier(kind.storage_type, dialect)
    if types.is_dictionary(kind):
        return carrier(kind.value_type, dialect)
    if types.is_uint64(kind):
        return pa.decimal128(20, 0)
    if types.is_integer(kind) or types.is_time64(kind) or types.is_duration(kind):
        return pa.int64()
    if types.is_time32(kind):
        return pa.int32()
    if types.is_floating(kind):
        return pa.float64()
    if is_text(kind) or types.is_null(kind):
        return pa.string()
    if types.is_date(kind):
        return pa.date32()
    if types.is_timestamp(kind):
        return pa.timestamp("ns" if kind.unit == "ns" and dialect == "duckdb" else "us")
    if types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if kind in (pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return pa.binary()
    if is_list(kind):
        return pa.list_(carrier(kind.value_type, dialect))
    if types.is_struct(kind):
        return pa.struct([(field.name, carrier(field.type, dialect)) for field in kind])
    return kind


def restored(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Carried values in their column's type."""
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if pa.types.is_dictionary(kind):
        return restored(values, kind.value_type).dictionary_encode().cast(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(restored(values, kind.storage_type))
    if isinstance(kind, pa.ListType | pa.LargeListType) and not values.offset:
        items = restored(values.values, kind.value_type)
        values = type(values).from_arrays(values.offsets, items, mask=values.is_null())
    elif pa.types.is_struct(kind):
        fields = [restored(v, field.type) for v, field in zip(values.flatten(), kind, strict=True)]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=values.is_null())
    return values.cast(kind)
