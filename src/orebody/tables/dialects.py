"""Where DuckDB's SQL and Spark's differ. Everything else is written once, for both."""

from typing import NamedTuple

import pyarrow as pa


class PerDialect(NamedTuple):
    duckdb: str
    spark: str


TYPE_NAMES = {
    pa.int64(): PerDialect("BIGINT", "BIGINT"),
    pa.int32(): PerDialect("INT", "INT"),
    pa.float64(): PerDialect("DOUBLE", "DOUBLE"),
    pa.string(): PerDialect("VARCHAR", "STRING"),
    pa.bool_(): PerDialect("BOOLEAN", "BOOLEAN"),
    pa.date32(): PerDialect("DATE", "DATE"),
    pa.timestamp("us"): PerDialect("TIMESTAMP", "TIMESTAMP_NTZ"),
    pa.timestamp("ns"): PerDialect("TIMESTAMP_NS", "TIMESTAMP_NTZ"),
}

_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
"""What DuckDB trims. Spark would trim only the first."""

FORMS = {
    "parameter": PerDialect("${0}", ":{0}"),
    "error": PerDialect("error({0})", "raise_error({0})"),
    # Aggregates and windows
    "sum_of_floats": PerDialect("fsum({0})", "sum({0})"),
    # DuckDB sums in 128 bits unasked. {1} is the number of decimal places.
    "exact_sum": PerDialect("sum({0})", "sum(CAST({0} AS DECIMAL(38, {1})))"),
    "last_present": PerDialect("last_value({0} IGNORE NULLS)", "last_value({0}) IGNORE NULLS"),
    "box": PerDialect("struct_pack(v := {0})", "named_struct('v', {0})"),
    "pair": PerDialect("struct_pack(a := {0}, b := {1})", "named_struct('a', {0}, 'b', {1})"),
    # Joins
    "semi": PerDialect("SEMI", "LEFT SEMI"),
    "anti": PerDialect("ANTI", "LEFT ANTI"),
    # Bits
    "xor": PerDialect("xor({0}, {1})", "({0} ^ {1})"),
    "shift_right": PerDialect("({0} >> {1})", "shiftright({0}, {1})"),
    # Text
    "trim": PerDialect("trim({0})", f"trim(BOTH '{_SPACES}' FROM {{0}})"),
    "ltrim": PerDialect("ltrim({0})", f"trim(LEADING '{_SPACES}' FROM {{0}})"),
    "rtrim": PerDialect("rtrim({0})", f"trim(TRAILING '{_SPACES}' FROM {{0}})"),
    "starts_with": PerDialect("starts_with({0}, {1})", "startswith({0}, {1})"),
    "ends_with": PerDialect("ends_with({0}, {1})", "endswith({0}, {1})"),
    # Spark reads a backslash as an escape; standard SQL does not.
    "like_pattern": PerDialect("{0}", "replace({0}, chr(92), repeat(chr(92), 2))"),
    "regexp_matches": PerDialect("regexp_matches({0}, {1})", "regexp_like({0}, {1})"),
    "regexp_replace": PerDialect(
        "regexp_replace({0}, {1}, {2}, 'g')", "regexp_replace({0}, {1}, {2})"
    ),
    # Lists
    "list_length": PerDialect("len({0})", "array_size({0})"),
    # Spark's array_contains is null, not false, for a list that has a missing item.
    # DuckDB's is false, not null, for a missing value and an empty list.
    "list_contains": PerDialect(
        "(CASE WHEN {1} IS NOT NULL THEN list_contains({0}, {1}) END)",
        "(array_position({0}, {1}) > 0)",
    ),
    "list": PerDialect("[{0}]", "array({0})"),
    "list_item": PerDialect("({0})[{1}]", "element_at({0}, {1})"),
    "list_join": PerDialect(
        "CASE WHEN {0} IS NOT NULL THEN coalesce(array_to_string({0}, {1}), '') END",
        "array_join(CAST({0} AS ARRAY<STRING>), {1})",
    ),
    # The rows of {0}, with each `item` of the list {1}, of length {2}, and its `place`.
    # An empty list keeps its row: DuckDB pads the shorter of two lists.
    "explode": PerDialect(
        "(SELECT *, unnest({1}) AS item, "
        "unnest(generate_series(1, greatest({2}, 1))) AS place FROM {0})",
        "{0} LATERAL VIEW OUTER posexplode({1}) exploded AS place, item",
    ),
    "exploded_place": PerDialect("place", "place + 1"),
    # Dates and times
    "weekday": PerDialect("isodow({0})", "weekday({0}) + 1"),
    "microseconds": PerDialect("epoch_us({0})", "unix_micros(CAST({0} AS TIMESTAMP_LTZ))"),
    "days_between": PerDialect("{0} - {1}", "datediff({0}, {1})"),
    "add_months": PerDialect("({0} + to_months({1}))", "timestampadd(MONTH, {1}, {0})"),
    "add_seconds": PerDialect("({0} + to_seconds({1}))", "timestampadd(SECOND, {1}, {0})"),
    # {1} is a time zone.
    "from_utc": PerDialect(
        "timezone({1}, timezone('UTC', {0}))", "convert_timezone('UTC', {1}, {0})"
    ),
    "to_utc": PerDialect(
        "timezone('UTC', timezone({1}, {0}))", "convert_timezone({1}, 'UTC', {0})"
    ),
}
"""SQL with numbered places for its arguments, for `QueryRun.form`."""
