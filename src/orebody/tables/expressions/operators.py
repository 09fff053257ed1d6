"""Arithmetic, comparisons and casts, with the same results on DuckDB and on Spark."""

import numpy as np
import pyarrow as pa

from orebody.errors import UsageError
from orebody.files.types.arrow import TYPES
from orebody.tables.expressions.functions import as_integer, as_text, call, numeric
from orebody.tables.expressions.ordering import ordered, ranks, unambiguous
from orebody.tables.expressions.time_zones import (
    has_nanoseconds,
    instant,
    local_time,
    spare_nanoseconds,
    to_the_nanosecond,
)
from orebody.tables.expressions.values import (
    Value,
    cast_sql,
    coarse,
    failure,
    literal,
    mismatch,
    required,
    unified,
)
from orebody.tables.run import QueryRun

_TIMES = ("date", "timestamp")
_UNITS = {
    "year": 12,
    "month": 1,
    "week": 604_800,
    "day": 86_400,
    "hour": 3600,
    "minute": 60,
    "second": 1,
}
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_SPELLINGS = {
    "integer": "[-+]?[0-9]+",
    "number": "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?",
    "boolean": "(?i:true|false)",
    "date": _DAY,
    "timestamp": _DAY + "([ T]([01][0-9]|2[0-3]):[0-9]{2}(:[0-9]{2}([.][0-9]{1,6})?)?)?",
}


def arithmetic(run: QueryRun, operator: str, left: Value, right: Value) -> Value:
    if operator == "||":
        return Value(
            f"({as_text(run, left, '||').sql} || {as_text(run, right, '||').sql})", pa.string()
        )
    if operator in "+-" and (left.kind in _TIMES or right.kind in _TIMES):
        return _days(run, operator, left, right)
    left, right = (numeric(run, value, f"The operator {operator}") for value in (left, right))
    exact = left.kind == right.kind == "integer" and operator != "/"
    if not exact:
        left, right = (required(run, value, "number", operator) for value in (left, right))
    divisor = f"nullif({right.sql}, 0)" if operator in "/%" else right.sql
    return Value(f"({left.sql} {operator} {divisor})", left.type)


def _days(run: QueryRun, operator: str, left: Value, right: Value) -> Value:
    if operator == "+" and left.kind == "integer":
        left, right = right, left
    if left.kind == "date" and right.kind in ("integer", "empty"):
        return Value(f"({left.sql} {operator} CAST({right.sql} AS INT))", pa.date32())
    if operator == "-":
        left, right = unified(run, [left, right], "The operator -")
        if left.kind == "date":
            days = run.form("days_between", left.sql, right.sql)
            return Value(cast_sql(run, days, pa.int64()), pa.int64())
    raise mismatch(
        f"The operator {operator} cannot take {left} and {right}.",
        [left, right],
        "Add an interval, as in t + interval 2 hour, or subtract seconds with epoch(a) - epoch(b).",
    )


def shifted(run: QueryRun, time: Value, count: int, unit: str) -> Value:
    """`time + interval count unit`. Whole days keep the time of day, and a date stays a date."""
    unit = unit.lower().removesuffix("s")
    if unit not in _UNITS or abs(count) > 10**9:
        raise UsageError(f"An interval is up to a billion of one unit: {', '.join(_UNITS)}.")
    start = required(run, time, "timestamp", "An interval")
    form, amount = (
        "add_months" if unit in ("year", "month") else "add_seconds",
        count * _UNITS[unit],
    )
    elapsed = unit in ("hour", "minute", "second") or (not count and time.kind != "date")
    clock = TYPES["timestamp"] if elapsed else coarse(run, start).type

    def shift(sql: str) -> str:
        return instant(run, run.form(form, local_time(run, sql, clock), amount), clock)

    kind = time.type if time.kind == "date" and not elapsed else start.type
    return Value(cast_sql(run, to_the_nanosecond(run, start.sql, start.type, shift), kind), kind)


def comparable(run: QueryRun, values: list[Value], user: str, by_size: bool) -> list[str]:
    if next((v.type for v in values if v.literal is None), None) == pa.float32():
        # Or no float32 would equal the 0.1 that it is shown as.
        values = [
            literal(run, float(np.float32(v.literal)), pa.float64())
            if type(v.literal) is float and abs(v.literal) <= _LARGEST_FLOAT32
            else v
            for v in values
        ]
    if by_size:
        values = ranks(values, user) or ordered(run, values, user)
    elif _has_iso(values):
        for value in values:
            unambiguous(value, user)
    same = unified(run, values, user)
    if has_nanoseconds(run, same[0].type) and not all(_fits_nanoseconds(run, v) for v in values):
        return _in_wide_nanoseconds(run, values, user)
    return [value.sql for value in same]


def _fits_nanoseconds(run: QueryRun, time: Value) -> bool:
    return has_nanoseconds(run, time.type) or "1678" <= str(time.literal) < "2262"


def _in_wide_nanoseconds(run: QueryRun, times: list[Value], user: str) -> list[str]:
    """As 128-bit integers, since 64 bits do not reach an open end like 9999-12-31."""
    wholes = unified(run, [coarse(run, time) for time in times], user)
    spares = [spare_nanoseconds(t.sql) if has_nanoseconds(run, t.type) else 0 for t in times]
    return [
        f"(CAST(epoch_us({whole.sql}) AS HUGEINT) * 1000 + {spare})"
        for whole, spare in zip(wholes, spares, strict=True)
    ]


def _has_iso(values: list[Value]) -> bool:
    return any(isinstance(value.literal, str) and value.literal[4:5] == "-" for value in values)


def cast(run: QueryRun, value: Value, kind: str, strict: bool) -> Value:
    """Text that does not spell the type is an error, or missing if the cast is not `strict`."""
    if kind not in TYPES:
        raise UsageError(f"There is no type {kind!r}.\nThe types are {', '.join(TYPES)}.")
    target = TYPES[kind]
    if kind == "text":
        return as_text(run, value, "cast")._replace(column=None)
    if value.kind == "text":
        unambiguous(value, "cast")
        return _parsed(run, value, kind, strict)
    if (value.kind, kind) == ("number", "integer"):
        cut = f"CASE WHEN {value.sql} < 0 THEN ceil({value.sql}) ELSE floor({value.sql}) END"
        return as_integer(run, value, cut, strict)
    if (value.kind, kind) == ("timestamp", "date"):
        return call(run, "date", [value])
    if (value.kind, kind) in [
        ("boolean", "integer"),
        ("boolean", "number"),
        ("integer", "boolean"),
    ]:
        return Value(cast_sql(run, value.sql, target), target)
    return required(run, value, kind, "cast")._replace(column=None)


def _parsed(run: QueryRun, value: Value, kind: str, strict: bool) -> Value:
    """Each engine's own cast takes text that the other's refuses, or rounds `1.7` to 2."""
    target = TYPES[kind]
    pattern = literal(run, f"^(?:{_SPELLINGS[kind]})$", pa.string())
    spelled = call(run, "regexp_matches", [value, pattern]).sql
    result = f"CASE WHEN {spelled} THEN {cast_sql(run, value.sql, target, 'TRY_CAST')} END"
    if not strict:
        return Value(f"({result})", target)
    fail = failure(run, "cannot cast", value.sql, f"to {kind}")
    return Value(f"(CASE WHEN {value.sql} IS NOT NULL THEN coalesce({result}, {fail}) END)", target)
