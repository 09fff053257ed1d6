"""A typed piece of SQL, and the conversions between types that need no `cast`."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from orebody._spelling import option
from orebody._support.arrays import is_list
from orebody.errors import UsageError
from orebody.files.types.arrow import TYPES, common_type, type_name
from orebody.files.types.lookalikes import LookalikeError
from orebody.tables.dialects import TYPE_NAMES
from orebody.tables.expressions.time_zones import (
    has_nanoseconds,
    instant,
    whole_microseconds,
    zone_of,
)
from orebody.tables.relation import Column
from orebody.tables.run import QueryRun, TypeMismatchError
from orebody.tables.sql_types import VALUE, OrderedCategories, sql_type

_CONSTANTS = {
    "text": "text in 'single quotes'",
    "boolean": "true or false, without quotes",
    "date": "a date in quotes and year first, as in '2024-01-31'",
    "timestamp": "a time in quotes and year first, as in '2024-01-31 09:30'",
}
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Value(NamedTuple):
    sql: str
    type: pa.DataType
    literal: Any = None
    """What the user wrote, if this is a constant."""
    column: Column | None = None

    @classmethod
    def of(cls, column: Column) -> "Value":
        sql = f"{column.id}.{VALUE}" if column.categories else column.id
        return cls(sql, column.type, column=column)

    @property
    def categories(self) -> OrderedCategories | None:
        return self.column.categories if self.column else None

    @property
    def kind(self) -> str:
        return type_name(self.type)

    def __str__(self) -> str:
        if self.column:
            return f"{self.column.name} ({self.kind})"
        return self.kind if self.literal is None else f"{self.literal!r} ({self.kind})"


def cast_sql(run: QueryRun, sql: str, kind: pa.DataType, word: str = "CAST") -> str:
    held = sql_type(kind, run.engine.dialect)
    if pa.types.is_decimal(held):
        return f"{word}({sql} AS DECIMAL({held.precision}, {held.scale}))"
    if held not in TYPE_NAMES:
        raise TypeMismatchError(f"Nothing can be converted to {kind}.")
    return f"{word}({sql} AS {getattr(TYPE_NAMES[held], run.engine.dialect)})"


def null_sql(run: QueryRun, kind: pa.DataType) -> str:
    known = sql_type(kind, run.engine.dialect) in TYPE_NAMES
    return cast_sql(run, "NULL", kind) if known else "NULL"


def literal(run: QueryRun, value: str | int | float | bool, kind: pa.DataType) -> Value:
    huge = isinstance(value, int) and not -(2**63) <= value < 2**63
    return Value(cast_sql(run, run.parameter(str(value) if huge else value), kind), kind, value)


def mismatch(problem: str, values: Sequence[Value], fix: str) -> UsageError:
    """If a column was kept as text against appearances, that is the cause to name."""
    for value in values:
        if value.column and (lookalike := value.column.lookalike):
            return LookalikeError(f"{problem}\n{lookalike.reason}")
    return TypeMismatchError(f"{problem}\n{fix}")


def unsupported(what: str, fix: str = "docs/expressions.md lists what is.") -> UsageError:
    return UsageError(f"Expressions cannot hold {what}: that is SQL, but not supported.\n{fix}")


def check_count(name: str, values: Sequence[object], least: int, most: int | None) -> None:
    if len(values) < least or (most is not None and len(values) > most):
        span = (
            str(least) if least == most else f"{least} {'or' if most == least + 1 else 'to'} {most}"
        )
        wanted = f"at least {least}" if most is None else span
        plural = "s" * ((most or least) != 1)
        raise UsageError(f"{name} takes {wanted} argument{plural}, not {len(values)}.")


def required(run: QueryRun, value: Value, kind: str, user: str) -> Value:
    """The value as one of a kind. An integer is a number, and a date is a timestamp."""
    if value.kind == kind and (kind != "number" or pa.types.is_floating(value.type)):
        return value
    widens = (value.kind, kind) in [
        ("integer", "number"),
        ("number", "number"),
        ("date", "timestamp"),
    ]
    if widens or value.kind == "empty":
        return Value(cast_sql(run, value.sql, TYPES[kind]), TYPES[kind], value.literal)
    if read := from_text(run, value, kind):
        return read
    fix = _way_to(kind, value)
    if user == "cast":
        raise mismatch(f"A cast of {value} to {kind} is not supported.", [value], fix)
    article = "an " if kind == "integer" else "" if kind == "text" else "a "
    raise mismatch(f"{user} needs {article}{kind}, not {value}.", [value], fix)


def coarse(run: QueryRun, value: Value) -> Value:
    """The value, less the nanoseconds of a timestamp."""
    if not has_nanoseconds(run, value.type):
        return value
    return Value(whole_microseconds(value.sql), pa.timestamp("us", zone_of(value.type)))


def _way_to(kind: str, value: Value) -> str:
    if is_list(value.type):
        return "Use list_join(x, ', '), length(x) or 'item' in x, or explode the list."
    if kind == "boolean" and value.kind != "text":
        return "Compare it with a value, as in x <> 0."
    if value.kind in ("date", "timestamp") and kind != "text":
        return "Use epoch(t) for its seconds, or date_diff('day', '2024-01-01', t) for days."
    ways = [f"cast(... as {kind})"] * (value.kind == "text" or kind in ("text", "integer"))
    if value.column and value.column.origin:
        ways.append(option("types", {value.column.origin[1]: kind}))
    return f"Convert it with {' or '.join(ways)}." if ways else "Give it another column."


def from_text(run: QueryRun, value: Value, kind: str, zone: str | None = None) -> Value | None:
    """A quoted constant like '2024-01-31' takes the type that its place needs, as do codes.

    A time with an offset is an instant. It takes `zone`, that of the timestamps that it meets.
    """
    if kind in ("integer", "number") and value.column and value.column.holds_codes:
        return Value(cast_sql(run, value.sql, pa.float64()), pa.float64())
    if not isinstance(value.literal, str) or value.kind != "text":
        return None
    try:
        if kind in ("date", "timestamp"):
            time = datetime.datetime.fromisoformat(value.literal)
            target = pa.timestamp("us", zone if time.tzinfo else None)
            time = time.astimezone(datetime.UTC).replace(tzinfo=None) if time.tzinfo else time
            if kind == "date" and time.time() == datetime.time():
                return literal(run, time.date().isoformat(), TYPES["date"])
            return literal(run, time.isoformat(" "), target)
        if kind in ("integer", "number") and abs(number := float(value.literal)) < 2**53:
            whole = kind == "integer" and number.is_integer()
            return literal(
                run, int(number) if whole else number, TYPES[kind if whole else "number"]
            )
    except (ValueError, OverflowError):
        pass
    return None


def unified(
    run: QueryRun, values: Sequence[Value], user: str, lossless: bool = False
) -> list[Value]:
    """The values in the one type that holds them all.

    That of integers and floats is float. If it must be `lossless`, a rounded integer is an error.
    """
    fixed = [v for v in values if v.kind not in ("empty", "text")]
    if fixed:
        zone = next(filter(None, (zone_of(value.type) for value in fixed)), None)
        values = [
            from_text(run, v, "timestamp" if zone else fixed[0].kind, zone) or v for v in values
        ]
    kind = pa.null()
    for value in values:
        common = _common(kind, value.type)
        if common is None:
            first = next(other for other in values if other.kind != "empty")
            pair = [first, value]
            raise mismatch(f"{user} cannot mix {first} with {value}.", pair, _way_to_match(pair))
        kind = common
    if lossless and kind == pa.float64():
        values = [_exact_float(run, v) if v.kind == "integer" else v for v in values]
    return [converted(run, value, kind) for value in values]


def _way_to_match(pair: Sequence[Value]) -> str:
    """Where one of the two is not a column, say how a constant of the other's type is written."""
    columns = [value for value in pair if value.column]
    if len(columns) == 1 and (how := _CONSTANTS.get(columns[0].kind)):
        return f"Write {how}, or convert the column with cast."
    if any(is_list(value.type) for value in columns):
        return "To look in a list, write 'item' in x."
    return "Convert one with cast, or read its column with --type COLUMN=TYPE."


def _exact_float(run: QueryRun, value: Value) -> Value:
    fail = failure(run, "a column of decimal numbers would round", value.sql, "to fit it")
    fits = f"{value.sql} BETWEEN {-(2**53)} AND {2**53} OR {value.sql} IS NULL"
    return Value(f"CASE WHEN {fits} THEN CAST({value.sql} AS DOUBLE) ELSE {fail} END", pa.float64())


def _common(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    kinds = {type_name(one), type_name(other)}
    if one == other or "empty" in kinds:
        return common_type(one, other)
    one, other = (x.value_type if pa.types.is_dictionary(x) else x for x in (one, other))
    if kinds <= {"integer", "number"}:
        sql_types = [sql_type(kind, "duckdb") for kind in (one, other)]
        if pa.float64() in sql_types:
            return pa.float64()
        scales = [kind.scale for kind in sql_types if pa.types.is_decimal(kind)]
        return pa.decimal128(38, max(scales)) if scales else pa.int64()
    if kinds == {"timestamp"} and zone_of(one) != zone_of(other):
        return pa.timestamp("ns" if "ns" in (one.unit, other.unit) else "us", one.tz or other.tz)
    return common_type(one, other)


def converted(run: QueryRun, value: Value, kind: pa.DataType) -> Value:
    """To a type that is known to hold the value. A time with no zone is local to the type's."""
    dialect = run.engine.dialect
    if zone_of(kind) and value.kind in ("date", "timestamp") and not zone_of(value.type):
        return Value(instant(run, cast_sql(run, value.sql, kind), kind), kind)
    if _counts_ticks(value.type) and (factor := _TICKS[kind.unit] // _TICKS[value.type.unit]) > 1:
        return Value(cast_sql(run, f"CAST({value.sql} AS BIGINT) * {factor}", kind), kind)
    if sql_type(value.type, dialect) == sql_type(kind, dialect):
        return value._replace(type=kind)
    if value.kind == "empty" and null_sql(run, kind) == "NULL":
        return Value("NULL", kind)
    return Value(cast_sql(run, value.sql, kind), kind, value.literal)


def _counts_ticks(kind: pa.DataType) -> bool:
    """Whether SQL holds it as a bare integer, which knows nothing of its unit."""
    return bool(pa.types.is_duration(kind) or pa.types.is_time(kind))


def failure(run: QueryRun, before: str, sql: str, after: str) -> str:
    """SQL that stops the query with a message about a value."""
    return run.form("error", f"concat('{before} ', CAST({sql} AS STRING), ' {after}')")


def balanced(terms: Sequence[str], operator: str) -> str:
    """A long chain of one operator would be too deep for either engine."""
    if len(terms) <= 8:
        return f"({f' {operator} '.join(terms)})"
    half = len(terms) // 2
    return f"({balanced(terms[:half], operator)} {operator} {balanced(terms[half:], operator)})"
