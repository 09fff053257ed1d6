"""Functions that cut, compare and spell dates and timestamps."""

import re
from collections.abc import Sequence

import pyarrow as pa

from orebody.errors import UsageError
from orebody.files.types.arrow import TYPES
from orebody.tables.expressions.time_zones import instant, local_time, zone_of
from orebody.tables.expressions.values import (
    Value,
    cast_sql,
    check_count,
    coarse,
    literal,
    required,
    unified,
    unsupported,
)
from orebody.tables.run import QueryRun

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_SPARK_CODES = {
    "%Y": "format_string('%04d', year({0}))",
    "%y": "format_string('%02d', year({0}) % 100)",
    "%m": "format_string('%02d', month({0}))",
    "%d": "format_string('%02d', day({0}))",
    "%H": "format_string('%02d', hour({0}))",
    "%M": "format_string('%02d', minute({0}))",
    "%S": "format_string('%02d', second({0}))",
    "%j": "format_string('%03d', dayofyear({0}))",
    "%G": "format_string('%04d', extract(YEAROFWEEK FROM {0}))",
    "%V": "format_string('%02d', weekofyear({0}))",
    "%u": "CAST(weekday({0}) + 1 AS STRING)",
    "%B": "date_format(CAST({0} AS DATE), 'MMMM')",
    "%b": "date_format(CAST({0} AS DATE), 'MMM')",
    "%A": "date_format(CAST({0} AS DATE), 'EEEE')",
    "%a": "date_format(CAST({0} AS DATE), 'EEE')",
    "%%": "'%'",
}
"""Spark's own formatting would move a time that its session's zone skips."""


def _unit(name: str, value: Value) -> str:
    units = [*_MONTHS, *_DAYS, *_SECONDS]
    if (unit := str(value.literal).lower()) not in units:
        raise UsageError(f"{name} first takes one of {', '.join(map(repr, units))}.")
    return unit


def date_trunc(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 2, 2)
    unit, time = _unit(name, values[0]), coarse(run, required(run, values[1], "timestamp", name))
    kind = TYPES["date"] if values[1].kind == "date" else pa.timestamp("us", zone_of(time.type))
    local = local_time(run, time.sql, time.type)
    start = cast_sql(run, f"date_trunc('{unit}', {local})", kind)
    if zone_of(kind) and unit in _SECONDS:
        # When the clocks go back an hour comes twice, and each keeps its own start.
        return Value(cast_sql(run, f"{start} + ({time.sql} - {local})", kind), kind)
    return Value(instant(run, start, kind), kind)


def date_diff(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    """How many starts of a unit lie after the first time, up to and including the second."""
    check_count(name, values, 3, 3)
    unit = _unit(name, values[0])
    times = [coarse(run, value) for value in values[1:]]
    times = times if times[0].kind == times[1].kind else unified(run, times, name)
    times = unified(run, [required(run, time, "timestamp", name) for time in times], name)
    local = (local_time(run, time.sql, time.type) for time in times)
    first, last = (f"CAST(date_trunc('{unit}', {time}) AS DATE)" for time in local)
    if unit in _MONTHS:
        months = f"12 * (year({last}) - year({first})) + month({last}) - month({first})"
        count = f"({months}) / {_MONTHS[unit]}"
    elif unit in _DAYS:
        count = f"({run.form('days_between', last, first)}) / {_DAYS[unit]}"
    else:
        starts = (date_trunc(run, name, [values[0], time]) for time in times)
        first, last = (run.form("microseconds", start.sql) for start in starts)
        count = f"round(({last} - {first}) / {_SECONDS[unit]}e6)"
    return Value(cast_sql(run, count, pa.int64()), pa.int64())


def epoch(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 1, 1)
    microseconds = run.form("microseconds", required(run, values[0], "timestamp", name).sql)
    return Value(cast_sql(run, f"{microseconds} / 1e6", pa.float64()), pa.float64())


def strftime(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 2, 2)
    if not isinstance(pattern := values[1].literal, str) or not pattern:
        raise UsageError("strftime takes a time and then a format, as in strftime(t, '%Y-%m').")
    pieces = re.findall("%.?|[^%]+", pattern, re.DOTALL)
    if unknown := [piece for piece in pieces if piece[0] == "%" and piece not in _SPARK_CODES]:
        raise unsupported(f"the format {unknown[0]}", f"strftime knows {' '.join(_SPARK_CODES)}.")
    time = required(run, values[0], "timestamp", name)
    local = local_time(run, time.sql, time.type)
    if not run.spark:
        return Value(f"strftime({local}, {values[1].sql})", pa.string())
    parts = [
        _SPARK_CODES[piece].format(local)
        if piece[0] == "%"
        else literal(run, piece, pa.string()).sql
        for piece in pieces
    ]
    return Value(
        f"(CASE WHEN {local} IS NOT NULL THEN concat({', '.join(parts)}) END)", pa.string()
    )
