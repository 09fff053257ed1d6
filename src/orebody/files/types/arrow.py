"""Arrow types: their names in messages, and how two of them become one without loss."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from orebody._support.arrays import is_text
from orebody.errors import InputError

TYPES = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "text": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
"""The types that the manual names."""
_WITHOUT_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def type_name(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return type_name(kind.value_type)
    if pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0):
        return "integer"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    if pa.types.is_date(kind):
        return "date"
    if pa.types.is_timestamp(kind):
        return "timestamp"
    if is_text(kind):
        return "text"
    return {pa.bool_(): "boolean", pa.null(): "empty"}.get(kind) or str(kind)


def is_ordered(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) and kind.ordered)


def mapped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `change` made to each type within its structs, maps and lists."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(mapped(field.type, change))

    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return change(kind)


def without_views(kind: pa.DataType) -> pa.DataType:
    """Polars holds text in views, which Arrow cannot take, filter or decode."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    return _WITHOUT_VIEWS.get(kind.id, kind)


def usable(kind: pa.DataType, keep_order: bool = False) -> pa.DataType:
    """The type without views. An order needs all batches to share their levels."""
    if is_ordered(kind) and not keep_order:
        kind = pa.dictionary(kind.index_type, kind.value_type)
    return mapped(kind, without_views)


def usable_table(table: pa.Table, keep_order: bool = False) -> pa.Table:
    columns = [conformed(column, usable(column.type, keep_order)) for column in table.columns]
    return pa.Table.from_arrays(columns, table.column_names) if columns else table


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """The type that holds the values of both, if there is one."""
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    names = {type_name(one), type_name(other)}
    if names == {"text"}:
        return pa.string()
    if names == {"date", "timestamp"}:
        return one if pa.types.is_timestamp(one) else other
    try:
        schemas = [pa.schema([("x", kind)]) for kind in (one, other)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def common_schema(schemas: Iterable[pa.Schema], what: str) -> pa.Schema:
    """Every column of any of the schemas, in the type that holds all its values."""
    types: dict[str, pa.DataType] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, map(usable, schema.types), strict=True):
            known = types.get(name, kind)
            if (common := common_type(known, kind)) is None:
                raise InputError(
                    f"Column {name} is {type_name(known)} in some of {what} and "
                    f"{type_name(kind)} in others.\nGive it one type throughout."
                )
            types[name] = common
    return pa.schema(types.items())


def conformed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values in a type that is at least as wide as theirs, or else `ValueError`."""
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if common_type(kind, usable(values.type, is_ordered(kind))) != kind:
        raise ValueError(f"{values.type} is not {kind}")
    return values.cast(kind)


def conformed_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns, with missing values for any that the table lacks."""
    if table.schema.equals(schema):
        return table.replace_schema_metadata()
    present = dict(zip(table.column_names, table.columns, strict=True))
    absent = pa.nulls(table.num_rows)
    columns = [conformed(present.get(field.name, absent), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)
