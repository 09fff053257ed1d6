"""The functions that expressions may call. Each means the same on DuckDB and on Spark."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody.errors import UsageError
from orebody.files.types.arrow import TYPES, type_name
from orebody.tables.expressions import dates, regexes
from orebody.tables.expressions.ordering import ordered
from orebody.tables.expressions.time_zones import local_time
from orebody.tables.expressions.values import (
    Value,
    balanced,
    cast_sql,
    check_count,
    coarse,
    failure,
    literal,
    mismatch,
    required,
    unified,
    unsupported,
)
from orebody.tables.run import QueryRun

Function = Callable[[QueryRun, str, Sequence[Value]], Value]


@dataclass(frozen=True)
class Template:
    """A function with fixed kinds of argument. The last may be left out if it has a default.

    A timestamp that has a time zone is given as its local time.
    """

    arguments: str
    result: str
    sql: str | None = None
    """None if the engines differ, and `dialects.FORMS` has it under the function's name."""
    default: str | None = None

    def __call__(self, run: QueryRun, name: str, values: Sequence[Value]) -> Value:
        kinds = self.arguments.split()
        check_count(name, values, len(kinds) - (self.default is not None), len(kinds))
        typed = [required(run, v, kind, name) for v, kind in zip(values, kinds, strict=False)]
        typed = [coarse(run, value) for value in typed]
        parts = [*(local_time(run, value.sql, value.type) for value in typed), self.default]
        sql = self.sql.format(*parts) if self.sql else run.form(name, *parts)
        return Value(cast_sql(run, sql, TYPES[self.result]), TYPES[self.result])


def numeric(run: QueryRun, value: Value, user: str) -> Value:
    """An integer stays exact, a boolean counts as 0 or 1, and any other number is a float."""
    if value.kind == "boolean":
        return Value(cast_sql(run, value.sql, pa.int64()), pa.int64())
    if value.kind in ("integer", "empty"):
        run.may_overflow |= pa.types.is_decimal(value.type) or value.type == pa.uint64()
        return required(run, value, "integer", user)._replace(type=pa.int64())
    return required(run, value, "number", user)._replace(type=pa.float64())


def _abs(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 1, 1)
    value = numeric(run, values[0], name)
    return Value(f"abs({value.sql})", value.type)


def _round(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 1, 2)
    value, digits = numeric(run, values[0], name), values[1].literal if values[1:] else 0
    if type(digits) is not int or abs(digits) > 15:
        raise UsageError("round takes its digits as a whole number from -15 to 15.")
    if value.kind == "integer":
        return Value(f"round({value.sql}, {digits})" if digits < 0 else value.sql, value.type)
    # The engines' own rounding to digits differs at halves; rounding to a whole number does not.
    there, back = ("*", "/") if digits >= 0 else ("/", "*")
    scale = f"1e{abs(digits)}"
    # Adding zero turns DuckDB's -0.0 into the 0.0 that Spark gives.
    rounded = f"round({value.sql} {there} {scale}) {back} {scale} + 0e0"
    return Value(
        f"(CASE WHEN abs({value.sql}) < 1e290 THEN {rounded} ELSE {value.sql} END)", value.type
    )


def _whole(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 1, 1)
    if (value := numeric(run, values[0], name)).kind == "integer":
        return Value(value.sql, value.type)
    return as_integer(run, value, f"{name}({value.sql})")


def as_integer(run: QueryRun, number: Value, rounded: str, strict: bool = True) -> Value:
    """A number's `rounded` form. NaN and infinities are missing, and an overflow is an error."""
    size = f"abs(CAST({number.sql} AS DOUBLE))"
    fail = failure(run, "cannot cast", number.sql, "to integer") if strict else "NULL"
    sql = (
        f"CASE WHEN {size} < {2.0**63!r} THEN CAST({rounded} AS BIGINT) "
        f"WHEN {size} < CAST('inf' AS DOUBLE) THEN {fail} END"
    )
    return Value(cast_sql(run, sql, pa.int64()), pa.int64())


def _of_one_type(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 2, 2 if name == "nullif" else None)
    if name in ("greatest", "least"):
        if any(value.categories and not value.categories.ascend for value in values):
            raise UsageError(f"{name} cannot follow a categorical's order.\nUse if(a < b, ...).")
        values = ordered(run, values, name)
    same = unified(run, values, name)
    return Value(f"{name}({', '.join(value.sql for value in same)})", same[0].type)


def _if(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 3, 3)
    test, (yes, no) = required(run, values[0], "boolean", name), unified(run, values[1:], name)
    return Value(f"(CASE WHEN {test.sql} THEN {yes.sql} ELSE {no.sql} END)", yes.type)


def as_text(run: QueryRun, value: Value, user: str) -> Value:
    """Each engine spells floats in its own way, so they are refused."""
    if value.kind in ("integer", "boolean", "date", "timestamp"):
        return Value(
            cast_sql(run, local_time(run, value.sql, value.type), pa.string()), pa.string()
        )
    if value.kind == "number":
        raise UsageError(
            f"{user} cannot spell {value} as text.\n"
            "Cast it to an integer first, or read its column with --type COLUMN=text."
        )
    return required(run, value, "text", user)


def _concat(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 1, None)
    parts = [f"coalesce({as_text(run, value, name).sql}, '')" for value in values]
    return Value(balanced(parts, "||"), pa.string())


def _length(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    if len(values) == 1 and is_list(values[0].type):
        return Value(cast_sql(run, run.form("list_length", values[0].sql), pa.int64()), pa.int64())
    return Template("text", "integer", "length({0})")(run, name, values)


def _contains(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    if len(values) == 2 and is_list(values[0].type):
        return in_list(run, values[0], values[1], name)
    return Template("text text", "boolean", "contains({0}, {1})")(run, name, values)


def in_list(run: QueryRun, items: Value, item: Value, user: str) -> Value:
    if not is_list(items.type):
        raise mismatch(f"{user} needs a list, not {items}.", [], "Write values as in ('a', 'b').")
    _, item = unified(run, [Value("NULL", items.type.value_type), item], user)
    return Value(run.form("list_contains", items.sql, item.sql), pa.bool_())


def _list_join(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    check_count(name, values, 2, 2)
    items, separator = values
    if not is_list(items.type) or type_name(items.type.value_type) not in (
        "text",
        "integer",
        "empty",
    ):
        raise mismatch(
            f"{name} needs a list of text or integers, not {items}.",
            [],
            "For values of one row, use concat.",
        )
    if not isinstance(separator.literal, str):
        raise UsageError("list_join takes a constant separator, as in list_join(items, ', ').")
    return Value(f"({run.form(name, items.sql, separator.sql)})", pa.string())


def _with_pattern(template: Template) -> Function:
    def call(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
        check_count(name, values, 2, 3)
        if not all(isinstance(value.literal, str | int) for value in values[1:]):
            raise UsageError(f"{name} takes constants after its first argument.")
        text, pattern, *rest = values
        extra = rest[0].literal if rest else ""
        regexes.check(name, str(pattern.literal), extra)
        if run.spark and isinstance(pattern.literal, str):
            java = regexes.java_pattern(pattern.literal, every_match=name == "regexp_replace")
            pattern = literal(run, java, pa.string())
            if rest and isinstance(extra, str):
                rest = [literal(run, regexes.java_replacement(extra), pa.string())]
        return template(run, name, [text, pattern, *rest])

    return call


def _across_row(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    """`row_sum` and its kin, which leave missing values out."""
    check_count(name, values, 1, None)
    present = balanced([f"CAST({value.sql} IS NOT NULL AS INT)" for value in values], "+")
    if name == "row_count":
        return Value(cast_sql(run, present, pa.int64()), pa.int64())
    if name in ("row_min", "row_max"):
        return _of_one_type(run, "least" if name == "row_min" else "greatest", [*values, values[0]])
    numbers = [numeric(run, value, name) for value in values]
    total = balanced([f"coalesce({value.sql}, 0)" for value in numbers], "+")
    if name == "row_mean":
        return Value(f"(CAST({total} AS DOUBLE) / nullif({present}, 0))", pa.float64())
    return Value(total, pa.float64() if any(v.kind == "number" for v in numbers) else pa.int64())


def _part(function: str) -> Template:
    return Template("timestamp", "integer", f"{function}({{0}})")


_FIRST, _SECOND = (f"CAST(least({{{n}}}, 1000000000) AS INT)" for n in (1, 2))
"""Spark counts characters in 32 bits."""
_SLICE = f"CASE WHEN {{1}} >= 1 AND {{2}} >= 0 THEN substring({{0}}, {_FIRST}, {_SECOND}) END"

FUNCTIONS: dict[str, Function] = {
    "abs": _abs,
    "round": _round,
    "floor": _whole,
    "ceil": _whole,
    "sign": Template("number", "integer", "CASE WHEN NOT isnan({0}) THEN sign({0}) END"),
    "sqrt": Template("number", "number", "CASE WHEN {0} >= 0 THEN sqrt({0}) END"),
    "exp": Template("number", "number", "exp({0})"),
    **{
        f: Template("number", "number", f"CASE WHEN {{0}} > 0 THEN {f}({{0}}) END")
        for f in ("ln", "log10", "log2")
    },
    "power": Template("number number", "number", "power({0}, {1})"),
    "is_nan": Template("number", "boolean", "coalesce(isnan({0}), false)"),
    **dict.fromkeys(["coalesce", "nullif", "greatest", "least"], _of_one_type),
    "if": _if,
    **{f: Template("text", "text", f"{f}({{0}})") for f in ("lower", "upper")},
    **dict.fromkeys(["trim", "ltrim", "rtrim"], Template("text", "text")),
    "length": _length,
    "concat": _concat,
    "substring": Template("text integer integer", "text", _SLICE, default="1000000000"),
    **{
        side: Template(
            "text integer", "text", f"CASE WHEN {{1}} >= 0 THEN {side}({{0}}, {_FIRST}) END"
        )
        for side in ("left", "right")
    },
    "replace": Template("text text text", "text", "replace({0}, {1}, {2})"),
    "contains": _contains,
    **dict.fromkeys(["starts_with", "ends_with"], Template("text text", "boolean")),
    "split_part": Template(
        "text text integer",
        "text",
        "CASE WHEN {0} IS NOT NULL AND {1} <> '' AND {2} <> 0 "
        "THEN split_part({0}, {1}, CAST({2} AS INT)) END",
    ),
    "regexp_matches": _with_pattern(Template("text text", "boolean")),
    "regexp_extract": _with_pattern(
        Template(
            "text text integer", "text", "regexp_extract({0}, {1}, CAST({2} AS INT))", default="0"
        )
    ),
    "regexp_replace": _with_pattern(Template("text text text", "text")),
    **{
        part: _part(part)
        for part in ("year", "quarter", "month", "day", "hour", "minute", "second")
    },
    "week": _part("weekofyear"),
    "weekday": Template("timestamp", "integer"),
    "day_of_year": _part("dayofyear"),
    "date": Template("timestamp", "date", "{0}"),
    "date_trunc": dates.date_trunc,
    "date_diff": dates.date_diff,
    "strftime": dates.strftime,
    "epoch": dates.epoch,
    "list_join": _list_join,
    **dict.fromkeys(["row_sum", "row_mean", "row_min", "row_max", "row_count"], _across_row),
}
_ALIASES = {
    "pow": "power",
    "substr": "substring",
    "ceiling": "ceil",
    "ifnull": "coalesce",
    "isnan": "is_nan",
    "datediff": "date_diff",
    **dict.fromkeys(["len", "array_length"], "length"),
    **dict.fromkeys(["list_contains", "array_contains"], "contains"),
    **dict.fromkeys(["array_to_string", "array_join"], "list_join"),
}


def function_named(name: str, others: Sequence[str], is_sql: bool) -> str:
    """The name in `FUNCTIONS`. `others` are further names to offer for one that is unknown."""
    name = _ALIASES.get(name, name)
    if name not in FUNCTIONS:
        near = difflib.get_close_matches(name[:100], [*FUNCTIONS, *others])
        near = ["ln", "log10"] if name == "log" else near
        guess = f"Did you mean {' or '.join(near)}? " if near else ""
        if is_sql:
            raise unsupported(
                f"the function {name}", f"{guess}docs/expressions.md lists those that are."
            )
        raise UsageError(
            f"There is no function {name[:100]!r}.\n{guess}docs/expressions.md lists them."
        )
    return name


def call(run: QueryRun, name: str, values: Sequence[Value]) -> Value:
    return FUNCTIONS[name](run, name, values)
