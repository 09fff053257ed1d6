"""Where DuckDB, Spark or Arrow, left to themselves, would change a value or disagree."""

import math
import warnings
from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import orebody as ob
from tests import needs
from tests.tables.common import columns, rows

TEXTS = ["\u00a0a\t", "x\n", "É&[", "12\n"]
EXPECTED = {
    "trim(s)": ["a\t", "x\n", "É&[", "12\n"],
    "substring(s, 3, 9999999999)": ["\t", "", "[", "\n"],
    "regexp_matches(s, '^x$')": [False] * 4,
    "regexp_matches(s, '(?m)^x$')": [False, True, False, False],
    "regexp_matches(s, '(?i)é[&&[]')": [False, False, True, False],
    "regexp_extract(s, '(?P<the_part>[[:digit:]$]+)', 1)": ["", "", "", "12"],
    "regexp_replace(s, '(x)', '\\10$')": ["\u00a0a\t", "x0$\n", "É&[", "12\n"],
    "try_cast(s as integer)": [None] * 4,
    "try_cast('2024-01-01 24:00' as timestamp)": [None] * 4,
    "try_cast(length(s) * 4e18 as integer)": [None, 8 * 10**18, None, None],
}


def test_text_means_the_same_on_both_engines(make_engine):
    named = {f"e{number}": text for number, text in enumerate(EXPECTED)}
    found = columns(ob.Table({"s": TEXTS}, engine=make_engine()).select(**named))
    assert {text: found[name] for name, text in named.items()} == EXPECTED


def test_patterns_mean_on_both_engines_what_they_do_in_re2(make_engine):
    texts = pa.array(["", "aab A\n", "é😀a\v1 \n\nb", "Ω{,2}(*]"])
    patterns = [
        *("(.*)", "a*", r"\s*$", r"\s", r"[^\s]", r"\S+", r"\v", r"\w+\b", r"a\B", "(?m)^"),
        *("(?m:b$)|A$", "(?m)(?-m)A$", "(?U)a+", "(?U)a+?", "((?U))a+", r"\141", r"[\101]"),
        *(r"\p{Greek}", r"\P{^Lu}", r"\p{Any}", "{", ".{,2}", r"\Q(*\E", r"\x{e9}{1,2}"),
    ]
    named = {f"e{n}": f"regexp_replace(s, '{text}', '<\\0>')" for n, text in enumerate(patterns)}
    found = columns(ob.Table({"s": texts}, engine=make_engine()).select(**named))
    assert dict(zip(patterns, found.values(), strict=True)) == {
        text: pc.replace_substring_regex(texts, text, r"<\0>").to_pylist() for text in patterns
    }


def test_a_group_that_the_pattern_lacks_is_refused():
    with pytest.raises(ob.UsageError, match="cannot use its pattern"):
        ob.Table({"s": TEXTS}).select("regexp_extract(s, 'a', 1)")


@pytest.mark.parametrize("text", ["cast(x as integer)", "floor(x)"])
def test_a_number_too_large_for_an_integer_is_not_dropped(text):
    with pytest.raises(ob.InputError, match="cannot cast 1e"):
        ob.Table({"x": [1e19]}).select(text).to_arrow()


def test_a_value_is_not_taken_for_an_error_message():
    with pytest.raises(ob.InputError, match="cannot cast No space left"):
        ob.Table({"s": ["No space left"]}).select("cast(s as integer)").to_arrow()


def test_units_of_time_are_converted():
    seconds = ob.Table({"d": pa.array([2], pa.duration("s")), "t": pa.array([2], pa.time32("s"))})
    finer = {"d": pa.array([5], pa.duration("ms")), "t": pa.array([5], pa.time64("us"))}
    assert rows(seconds.concat(finer).sort_by("d")) == [
        (timedelta(milliseconds=5), time(microsecond=5)),
        (timedelta(seconds=2), time(second=2)),
    ]


def test_decimals_of_two_scales_meet_exactly():
    near = [Decimal("12345678901234567.89"), Decimal("12345678901234567.88")]
    table, other = ob.Table({"d": near}), {"d": [Decimal("12345678901234567.890")]}
    assert columns(table.join(other, "d"))["d"] == near[:1]
    assert columns(table.concat(other).select("d=coalesce(d, 0)"))["d"] == [*near, near[0]]


def test_large_integers_are_not_rounded_to_meet_floats():
    ids = ob.Table({"k": [2**53 + 1]})
    for rounding in (ids.join({"k": [2.0**53]}, "k"), ids.concat({"k": [0.5]})):
        with pytest.raises(ob.InputError, match="would round 9007199254740993"):
            rounding.to_arrow()
    assert rows(ob.Table({"k": [2**53, None]}).concat({"k": [0.5]})) == [(2**53,), (None,), (0.5,)]


def test_nan_does_not_shift_a_median():
    [(median,)] = rows(ob.Table({"x": [1.0, 2.0, math.nan]}).agg("median(x)"))
    assert math.isnan(median)


def test_long_rows_come_out_in_small_batches_under_a_tight_limit():
    table = ob.Table({"k": range(40_000)}, engine=ob.Local(memory="500MB"))

    def measure(parts, schema):
        sizes = (part.table.get_total_buffer_size() for part in table.engine.collect(parts))
        return max(sizes)

    assert (
        table.select(s=f"k || '{'x' * 2000}'")._plan.consume(
            lambda rows: measure(rows.parts, rows.schema)
        )
        < 10 << 20
    )


@needs.duckdb_2
def test_medians_of_many_small_groups_fit_a_tight_limit():
    numbers = np.arange(1_000_000)
    table = ob.Table({"k": numbers, "x": numbers}, engine=ob.Local(memory="500MB"))
    medians = table.group_by("k").agg(m="median(x)").to_arrow()["m"]
    assert np.array_equal(medians.to_numpy(), numbers)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_float32_equals_the_number_that_it_is_shown_as():
    table = ob.Table({"f": pa.array([0.1, math.inf], pa.float32())})
    found = table.select(a="f = 0.1", b="0.1 = f", c="0.1 >= f", d="f > 1e300")
    assert rows(found) == [(True, True, True, False), (False, False, False, True)]


def test_rounding_gives_no_negative_zero(make_engine):
    table = ob.Table({"x": [-0.001]}, engine=make_engine())
    assert str(rows(table.select("round(x)", "round(x, 2)", "round(x, -1)"))) == "[(0.0, 0.0, 0.0)]"


def test_a_query_leaves_the_warning_filters_alone():
    table = ob.Table({"x": [1]}).where("x > 0")
    table.to_arrow()  # Libraries may add filters as they load.
    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        before = list(warnings.filters)
        table.to_arrow()
        assert warnings.filters == before
