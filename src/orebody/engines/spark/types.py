"""Column types, between Arrow and Spark."""

import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import pyarrow as pa

from orebody._support.arrays import is_list, is_text
from orebody.engines.spark.links import own_settings
from orebody.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
    from pyspark.sql.types import DataType, StructType

_LEAVE_OUT = "Leave the column out, or give it another type."
_NEAREST = {
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}
_SHORT_ZONES = dict(
    pair.split("=")
    for pair in """
    ACT=Australia/Darwin AET=Australia/Sydney AGT=America/Argentina/Buenos_Aires ART=Africa/Cairo
    AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare
    CNT=America/St_Johns CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa
    ECT=Europe/Paris IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo
    MIT=Pacific/Apia NET=Asia/Yerevan NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix
    PRT=America/Puerto_Rico PST=America/Los_Angeles SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh
    """.split()  # noqa: SIM905
)
"""Java's own names."""


def arrow_type(column: str, kind: "DataType", zone: str) -> pa.DataType:
    from pyspark.sql.pandas.types import to_arrow_type

    # Older versions of PySpark always give UTC, and have no such argument.
    asks = "timezone" in inspect.signature(to_arrow_type).parameters
    try:
        found = to_arrow_type(kind, timezone=zone) if asks else to_arrow_type(kind)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Spark cannot hand over column {column}, which holds {kind.simpleString()}.\n"
            "Drop it, or cast it to a string."
        ) from error
    return _retyped(found, lambda t: pa.timestamp(t.unit, zone) if getattr(t, "tz", None) else t)


def _retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """`kind` with each type that it nests changed, and allowed to be null.

    Spark fills a missing struct's fields with nulls, even those that it declares never are.
    """
    if pa.types.is_dictionary(kind):
        return _retyped(kind.value_type, change)
    if is_list(kind):
        return pa.list_(pa.field("element", _retyped(kind.value_type, change)))
    if pa.types.is_map(kind):
        return pa.map_(_retyped(kind.key_type, change), _retyped(kind.item_type, change))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _retyped(field.type, change)) for field in kind])
    return change(kind)


def session_zone(session: "SparkSession") -> str:
    """The session's time zone as Arrow names it. Spark also takes `PST`, `GMT+8` and `Z`."""
    with own_settings:
        zone = str(session.conf.get("spark.sql.session.timeZone"))
    if offset := re.fullmatch(r"(?:GMT|UTC?)?([-+])(\d\d?):?(\d\d?)?", zone):
        zone = f"{offset[1]}{offset[2]:0>2}:{offset[3] or 0:0>2}"
    if re.fullmatch(r"(Etc/)?(UTC?|UCT|GMT0?|Z|Zulu|Universal)|[-+]00:00", zone):
        return "UTC"
    return _SHORT_ZONES.get(zone, zone)


def spark_schema(schema: pa.Schema) -> "StructType":
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(_storable(schema), prefer_timestamp_ntz=True)


def _storable(schema: pa.Schema) -> pa.Schema:
    from pyspark.sql.pandas.types import from_arrow_type

    columns = []
    for field in schema:
        try:
            from_arrow_type(kind := _retyped(field.type, _storable_type))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Spark cannot hold column {field.name}, whose type is {field.type}.\n{_LEAVE_OUT}"
            ) from error
        columns.append((field.name, kind))
    return pa.schema(columns)


def stored(table: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        return table.cast(_storable(schema))
    except pa.ArrowException as error:
        raise InputError(
            f"Spark cannot hold a column's values exactly: {error}.\n{_LEAVE_OUT}"
        ) from error


def _storable_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Spark has. It has none for a time of day, which becomes text."""
    types = pa.types
    if kind in _NEAREST:
        return _NEAREST[kind]
    if types.is_fixed_size_binary(kind):
        return pa.binary()
    if types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_unsigned_integer(kind):
        return pa.int64()
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_duration(kind):
        return pa.duration("us")
    return pa.string() if is_text(kind) or types.is_time(kind) else kind
