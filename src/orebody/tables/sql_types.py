"""The few types that SQL engines hold columns in, and the way to them and back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import is_list, is_text, one_chunk
from orebody.engines.protocol import Dialect, Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.read.reader import WrongGuess
from orebody.files.types.arrow import TYPES, is_ordered, type_name

Tables = Iterator[pa.Table]
RANK, VALUE = "r", "v"
BIG_INTEGER = pa.decimal128(38, 0)


def sql_type(kind: pa.DataType, dialect: Dialect) -> pa.DataType:
    """A type that both engines know, and that keeps every value and its order."""
    types = pa.types
    if kind in (pa.int64(), pa.float64(), pa.string()):
        return kind
    if isinstance(kind, pa.BaseExtensionType):
        return sql_type(kind.storage_type, dialect)
    if types.is_dictionary(kind):
        return sql_type(kind.value_type, dialect)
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
        return pa.list_(sql_type(kind.value_type, dialect))
    if types.is_struct(kind):
        return pa.struct([(field.name, sql_type(field.type, dialect)) for field in kind])
    return kind


def restored(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Values from SQL, in their column's type."""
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


@dataclass(frozen=True, eq=False)
class OrderedCategories:
    """The order of a categorical. SQL holds each value as a struct that sorts by its rank."""

    type: pa.DictionaryType
    values: pa.Array
    """Every category, used or not, from the least."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "OrderedCategories | None":
        """For a column whose chunks share their dictionary."""
        if not is_ordered(column.type):
            return None
        return cls(column.type, one_chunk(column[:1]).dictionary)

    @property
    def ascend(self) -> bool:
        """Whether the values' own order is the same, so that a comparison needs no ranks."""
        values = self.values.to_pylist()
        return type_name(self.type) in TYPES and values == sorted(values)

    def same_as(self, other: "OrderedCategories | None") -> bool:
        return other is not None and self.values.equals(other.values)

    def sql_type(self, dialect: Dialect) -> pa.DataType:
        return pa.struct([(RANK, pa.int64()), (VALUE, sql_type(self.type, dialect))])

    def ranked(self, column: pa.DictionaryArray, kind: pa.StructType) -> pa.StructArray:
        ranks = column.indices
        if not column.dictionary.equals(self.values):
            ranks = pc.index_in(column.dictionary, self.values).take(ranks)
        if ranks.null_count > column.null_count:
            raise pa.ArrowInvalid("an ordered categorical has a value that is not in its order")
        values = getattr(self.values, "storage", self.values).cast(kind[VALUE].type).take(ranks)
        return pa.StructArray.from_arrays(
            [ranks.cast(pa.int64()), values], fields=list(kind), mask=ranks.is_null()
        )

    def restored(self, held: pa.Array) -> pa.DictionaryArray:
        missing = held.null_count == len(held)
        ranks = pa.nulls(len(held)) if missing else held.flatten()[0]
        values = self.values.cast(self.type.value_type)
        return pa.DictionaryArray.from_arrays(
            ranks.cast(self.type.index_type), values, ordered=True
        )


@task("tables.crossing:carry", stage="reading")
def to_sql_types(part: Partition, context: Context) -> Tables:
    table, schema = part.table, context.shared["schema"]
    try:
        for id, categories in context.shared["categories"].items():
            ranked = categories.ranked(one_chunk(table[id]), schema.field(id).type)
            table = table.set_column(schema.get_field_index(id), id, ranked)
        yield table.cast(schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"This engine cannot hold a column's values exactly: {error}.\n"
            "Leave the column out, or give it another type."
        ) from error


class Overflow(WrongGuess):
    """An exact integer, in the column whose id is the message, does not fit in 64 bits."""


@dataclass(frozen=True)
class Restore:
    """Gives a query's tables their names and types."""

    ids: Sequence[str]
    schema: pa.Schema
    categories: Mapping[str, OrderedCategories] = field(default_factory=dict)

    def __call__(self, tables: Tables) -> Tables:
        return map(self.table, tables)

    def table(self, table: pa.Table) -> pa.Table:
        held = dict(zip(table.column_names, table.columns, strict=True))
        columns = []
        for id, name, kind in zip(self.ids, self.schema.names, self.schema.types, strict=True):
            values, categories = one_chunk(held[id]), self.categories.get(id)
            try:
                columns.append(
                    categories.restored(values) if categories else restored(values, kind)
                )
            except pa.ArrowInvalid as error:
                if kind == pa.int64():
                    raise Overflow(id) from None
                raise InputError(f"Column {name} cannot hold a value: {error}.") from error
        return pa.Table.from_arrays(columns, schema=self.schema)
