"""Timestamps that have a time zone.

SQL holds such a timestamp as its instant in UTC, with no zone. Only its column's type knows the
zone. Functions that read or set the clock convert between that instant and the local time.
"""

import re
from collections.abc import Callable

import pyarrow as pa

from orebody.tables.run import QueryRun
from orebody.tables.sql_types import sql_type

_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)")
_DAY = 86_400


def zone_of(kind: pa.DataType) -> str | None:
    return getattr(kind.value_type if pa.types.is_dictionary(kind) else kind, "tz", None)


def local_time(run: QueryRun, sql: str, kind: pa.DataType) -> str:
    """What the clock shows at an instant, in the zone of its type."""
    zone = zone_of(kind)
    if zone is None or zone == "UTC":
        return sql
    return to_the_nanosecond(run, sql, kind, lambda time: _from_utc(run, time, zone))


def instant(run: QueryRun, sql: str, kind: pa.DataType) -> str:
    """When the clock shows a local time, in the zone of `kind`.

    Of a time that comes twice, this is the first. One that the clocks skip moves on by the gap.
    """
    zone = zone_of(kind)
    if zone is None or zone == "UTC":
        return sql
    return to_the_nanosecond(run, sql, kind, lambda time: _to_utc(run, time, zone))


def has_nanoseconds(run: QueryRun, kind: pa.DataType) -> bool:
    return bool(sql_type(kind, run.engine.dialect) == pa.timestamp("ns"))


def whole_microseconds(sql: str) -> str:
    """A time that has nanoseconds, without them. DuckDB would round it, perhaps to the next day."""
    return f"make_timestamp((epoch_ns({sql}) - {spare_nanoseconds(sql)}) // 1000)"


def spare_nanoseconds(sql: str) -> str:
    return f"((epoch_ns({sql}) % 1000 + 1000) % 1000)"


def _from_utc(run: QueryRun, sql: str, zone: str) -> str:
    if (seconds := _fixed_offset(zone)) is not None:
        return run.form("add_seconds", sql, seconds)
    return run.form("from_utc", sql, run.parameter(zone))


def _to_utc(run: QueryRun, sql: str, zone: str) -> str:
    if (seconds := _fixed_offset(zone)) is not None:
        return run.form("add_seconds", sql, -seconds)
    name = run.parameter(zone)
    direct = run.form("to_utc", sql, name)
    if run.spark:
        return direct
    # DuckDB takes the second of a time that comes twice. The day before has the first's offset.
    day_before = run.form("to_utc", run.form("add_seconds", sql, -_DAY), name)
    first = run.form("add_seconds", day_before, _DAY)
    return f"(CASE WHEN {_from_utc(run, first, zone)} = {sql} THEN {first} ELSE {direct} END)"


def _fixed_offset(zone: str) -> int | None:
    """The seconds of a zone like `+05:30`, which DuckDB does not know."""
    if not (match := _OFFSET.fullmatch(zone)):
        return None
    return int(f"{match[1]}1") * (3600 * int(match[2]) + 60 * int(match[3]))


def to_the_nanosecond(
    run: QueryRun, sql: str, kind: pa.DataType, convert: Callable[[str], str]
) -> str:
    """DuckDB converts only whole microseconds, so a finer time is moved by as much as those are."""
    if not has_nanoseconds(run, kind):
        return convert(sql)
    whole = convert(whole_microseconds(sql))
    return f"make_timestamp_ns(epoch_us({whole}) * 1000 + {spare_nanoseconds(sql)})"
