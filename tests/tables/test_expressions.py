"""Every operator and function, on both engines, against values worked out by hand."""

import math
import re
from datetime import date, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orebody as ob
from orebody.tables.expressions.aggregates import AGGREGATES
from orebody.tables.expressions.functions import FUNCTIONS
from tests.tables.common import close, columns, rows

DATA = {
    "words": [["a", "b"], [], None],
    "i": [7, -7, None],
    "x": [2.5, -0.125, None],
    "s": [" Añb-c ", "a\\%", None],
    "b": [True, False, None],
    "d": [date(2024, 1, 31), date(2021, 1, 3), None],
    "t": [datetime(2024, 3, 10, 2, 30, 15, 500_000), datetime(1969, 12, 31, 23, 59, 59), None],
    "Unit Price": [1, 2, 3],
    "order": [1, 2, 3],
    "Sepal.Length": [1, 2, 3],
    "nothing": [None, None, None],
}
NAN = float("nan")
EXPECTED = {
    "i + 1 - 2 * 3": [2, -12, None],
    "i*1e3+1-2E-1-1": [6999.8, -7000.2, None],
    "'1e3+1'": ["1e3+1"] * 3,
    "i / 2": [3.5, -3.5, None],
    "i / 0": [None, None, None],
    "i % 4": [3, -3, None],
    "x % 2": [0.5, -0.125, None],
    "i % 0": [None, None, None],
    "1 + i % 4": [4, -2, None],
    "i % 4 * 2 % 5": [1, -1, None],
    "-x + b": [-1.5, 0.125, None],
    "0.1 + 0.2 = 0.3": [False] * 3,
    "i < 12345678901234567890": [True, True, None],
    "i > x and not b or s is null": [False, False, True],
    "i between -7 and 0": [False, True, None],
    "i not in (7, 8.5)": [False, True, None],
    "i = '7'": [True, False, None],
    "(i = nothing) is null and b = (i is not null)": [True, False, None],
    "b is not true": [False, True, True],
    "i is distinct from 7": [False, True, True],
    "s like '%b_c%'": [True, False, None],
    "s like 'a\\%'": [False, True, None],
    "s not ilike ' a%'": [False, True, None],
    "s || i || d": [" Añb-c 72024-01-31", "a\\%-72021-01-03", None],
    "case when i > 0 then 1 when i < 0 then x end": [1.0, -0.125, None],
    "case i when 7 then 'it''s' else '{0} $p0 :p0' end": ["it's", "{0} $p0 :p0", "{0} $p0 :p0"],
    '"unit price" + `Unit Price` + Order + sepal.length': [4, 8, 12],
    "nothing in words": [None, None, None],
    "nothing + 1": [None, None, None],
    "coalesce(nothing, d) = d": [True, True, None],
    "abs(i) + abs(x)": [9.5, 7.125, None],
    "round(x)": [3.0, 0.0, None],
    "round(x, 2)": [2.5, -0.13, None],
    "round(i * 5, -1)": [40, -40, None],
    "floor(x)": [2, -1, None],
    "ceil(x)": [3, 0, None],
    "floor(x * 1e300 * 1e300)": [None, None, None],
    "sign(x)": [1, -1, None],
    "sqrt(x)": [math.sqrt(2.5), None, None],
    "exp(x)": [math.exp(2.5), math.exp(-0.125), None],
    "ln(x) + log10(100) + log2(8)": [math.log(2.5) + 5, None, None],
    "power(i, 2)": [49.0, 49.0, None],
    "power(x, 0.5)": [math.sqrt(2.5), NAN, None],
    "is_nan(power(x, 0.5))": [False, True, False],
    "nullif(i, 7)": [None, -7, None],
    "greatest(i, x, 0)": [7.0, 0.0, 0.0],
    "least(s, 'B')": [" Añb-c ", "B", "B"],
    "if(b, 'y', null)": ["y", None, None],
    "lower(s) || upper(s)": [" añb-c  AÑB-C ", "a\\%A\\%", None],
    "trim(s) || ltrim(s) || rtrim(s)": ["Añb-cAñb-c  Añb-c", "a\\%" * 3, None],
    "length(s)": [7, 3, None],
    "concat(s, i, b)": [" Añb-c 7true", "a\\%-7false", ""],
    "substring(s, 2, 2)": ["Añ", "\\%", None],
    "substring(s, 3)": ["ñb-c ", "%", None],
    "left(s, 3) || right(s, 1)": [" Añ ", "a\\%%", None],
    "replace(s, 'ñ', 'nn')": [" Annb-c ", "a\\%", None],
    "contains(s, '%')": [False, True, None],
    "starts_with(s, 'a') and ends_with(s, '%')": [False, True, None],
    "split_part(s, '-', 2)": ["c ", "", None],
    "regexp_matches(s, '^a\\W')": [False, True, None],
    "regexp_extract(s, '(b)-(c)', 2)": ["c", "", None],
    "regexp_replace(s, '([a-c])', '$\\1')": [" Añ$b-$c ", "$a\\%", None],
    "year(d) * 100 + month(d)": [202401, 202101, None],
    "quarter(t) * 100 + day(t)": [110, 431, None],
    "hour(t) * 10000 + minute(t) * 100 + second(t)": [23015, 235959, None],
    "week(d) * 10 + weekday(d)": [53, 537, None],
    "day_of_year(t)": [70, 365, None],
    "extract(year from t)": [2024, 1969, None],
    "epoch(t)": [1710037815.5, -1.0, None],
    "date(t)": [date(2024, 3, 10), date(1969, 12, 31), None],
    "date_trunc('week', d)": [date(2024, 1, 29), date(2020, 12, 28), None],
    "date_diff('year', t, '2025-01-01')": [1, 56, None],
    "strftime(t, '%Y/%m %H')": ["2024/03 02", "1969/12 23", None],
    "list_join(words, '-')": ["a-b", "", None],
    "date_trunc('hour', t)": [datetime(2024, 3, 10, 2), datetime(1969, 12, 31, 23), None],
    "d + 1": [date(2024, 2, 1), date(2021, 1, 4), None],
    "d - date '2021-01-01'": [1125, 2, None],
    "d + interval 1 month": [date(2024, 2, 29), date(2021, 2, 3), None],
    "d - interval '2 hours'": [datetime(2024, 1, 30, 22), datetime(2021, 1, 2, 22), None],
    "d < t and t >= '2024-03-10 02:30'": [True, False, None],
    "cast(x * 3 as integer)": [7, 0, None],
    "i::number": [7.0, -7.0, None],
    "cast(t as text)": ["2024-03-10 02:30:15.5", "1969-12-31 23:59:59", None],
    "cast('12' || abs(i) as integer)": [127, 127, None],
    "try_cast('1.7' as integer)": [None] * 3,
    "try_cast('2023-02-29' as date)": [None] * 3,
    "cast('TRUE' as boolean) and cast(i as boolean)": [True, True, None],
    "row_sum(i, x, 'Unit*')": [10.5, -5.125, 3.0],
    "row_mean('i..x')": [4.75, -3.5625, None],
    "row_min(i, x) + row_max(i, x)": [9.5, -7.125, None],
    "row_count('*')": [10, 10, 3],
}


def test_every_expression(make_engine):
    named = {f"e{number}": text for number, text in enumerate(EXPECTED)}
    found = columns(ob.Table(DATA, engine=make_engine(partitions=2)).select(**named))
    found = {text: found[name] for name, text in named.items()}
    assert found == {text: close(values) for text, values in EXPECTED.items()}
    assert {t: list(map(type, v)) for t, v in found.items()} == {
        t: list(map(type, v)) for t, v in EXPECTED.items()
    }


def test_every_function_is_tested_and_documented():
    manual = (Path(__file__).parents[2] / "docs/expressions.md").read_text(encoding="utf-8")
    assert set(FUNCTIONS) <= set(re.findall(r"(\w+)\(", " ".join(EXPECTED)))
    assert {*FUNCTIONS, *AGGREGATES} <= set(re.findall(r"`(\w+)[(`]", manual))


@pytest.mark.parametrize("text", ["cast(s as integer)", "i * 9223372036854775807"])
def test_a_value_that_cannot_be_computed_is_refused(make_engine, text):
    with pytest.raises(ob.InputError):
        ob.Table(DATA, engine=make_engine()).select(v=text).to_arrow()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ordr > 1", "Did you mean order"),
        ('s = "a"', "single quotes"),
        ("i >", "Cannot read"),
        ("b = nothing is null", "Put the comparison in brackets"),
        ("i > 1 is not true", "Put the comparison in brackets"),
        ("b = b is distinct from b", "Put the comparison in brackets"),
        ("Unit Price > 1", "double quotes"),
        ("i = 1; drop table t", "Cannot read"),
        ("i = 1 -- and x = 2", "Cannot read"),
        ("i in (select 1)", "Cannot read|cannot hold"),
        ("read_text('x') = ''", "no function 'read_text'"),
        ("log(x) > 1", "ln or log10"),
        ("i = 'a'", "cannot mix i \\(integer\\) with 'a'"),
        ("s + 1 > 0", "needs a number, not s"),
        ("i", "needs a boolean"),
        ("sum(i) > 1", "is an aggregate"),
        ("left(s) = ''", "takes 2 arguments"),
        ("regexp_matches(s, '(')", "pattern"),
        ("(" * 31 + "b" + ")" * 31, "at most 30 deep"),
        ("+".join("i" * 300) + " > 0", "row_sum"),
        ("not " * 5000 + "b", "Cannot read|too deep"),
        ("round(" * 25 + "x" + ")" * 25 + " > 0", "too deep"),
    ],
    ids=lambda text: text[:24],
)
def test_mistakes_are_named_where_they_are_made(text, message):
    with pytest.raises(ob.UsageError, match=message):
        ob.Table(DATA).where(text)


def test_long_lists_and_chains():
    table = ob.Table({"n": range(5)})
    assert len(table.where(f"n in ({', '.join(map(str, range(3, 2000)))})")) == 2
    assert len(table.where(" or ".join(f"n = {n}" for n in range(3, 1200)))) == 2
    assert len(table.where("(" * 30 + "n > 2" + ")" * 30)) == 2


def test_long_runs_of_spaces_do_not_make_patterns_backtrack():
    with pytest.raises(ob.UsageError):
        ob.Table({"a": [1]}).agg("sum(" + " " * 50_000 + "a" + ", " * 20_000)


def test_names_and_values_are_never_read_as_sql(make_engine):
    odd = 'x"; DROP TABLE t0; -- {t0} `$p0`'
    table = ob.Table({odd: [odd, "b"], "c0": [1, 2]}, engine=make_engine())
    quoted = odd.replace('"', '""')
    assert rows(table.where(f"\"{quoted}\" = '{odd}'").group_by(odd).agg("sum(c0)")) == [(odd, 1)]
    for text in ["it's') OR ('a", "a\\", "a\0b", "\u00a0$$ /* é"]:
        table, spelled = ob.Table({"s": [text, "b"]}, engine=make_engine()), text.replace("'", "''")
        assert rows(table.where(f"s = '{spelled}'")) == [(text,)]


WORDS = [
    *["i", "x", "s", "b", "d", "t", "nothing", "1", "2.5", "'a'", "'2024-01-01'", "null", "*", "."],
    *["+", "-", "/", "%", "||", "=", "<", "(", ")", ",", "::", "[", "'", "and", "not", "in", "is"],
    *["between", "like", "case", "when", "then", "end", "cast(", "as", "date", "interval", "day"],
    *["distinct", "from", "extract(", "escape", "sum(", "quantile(", "round(", "row_sum("],
]
atoms = st.sampled_from([*WORDS[:12], "true", "-3", "1e308", "''"])
well_formed = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["+", "-", "/", "%", "||", "=", "<", "and", "like"]),
            inner,
        ),
        st.builds(
            "cast({} as {})".format,
            inner,
            st.sampled_from(["integer", "number", "text", "date", "timestamp", "boolean"]),
        ),
        st.builds(
            lambda f, args: f"{f}({', '.join(args)})",
            st.sampled_from([*FUNCTIONS, *AGGREGATES]),
            st.lists(inner, max_size=3),
        ),
    ),
    max_leaves=5,
)


@settings(max_examples=700)
@given(
    st.one_of(well_formed, st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join)),
    st.booleans(),
)
def test_any_text_is_computed_or_refused(text, grouped):
    table = ob.Table(DATA)
    try:
        found = (
            table.group_by("order").agg(v=text) if grouped else table.select(v=text)
        ).to_arrow()
    except (ob.UsageError, ob.InputError):
        return
    assert found.num_rows == 3
