"""Python's and pandas' values, where Arrow's own conversion would change them."""

import math
from datetime import UTC, date, datetime

import pandas as pd
import pytest

import orebody as ob
from tests.tables.common import columns

DAY, TIME = date(2024, 1, 31), datetime(2024, 1, 31, 9, 30)


@pytest.mark.parametrize("form", [dict, lambda data: pd.DataFrame(data, dtype=object)])
@pytest.mark.parametrize(
    "cells", [[DAY, TIME], [TIME, DAY], [DAY, 5], [TIME, 5], [TIME, TIME.replace(tzinfo=UTC)]]
)
def test_a_time_does_not_decide_the_type_of_the_values_after_it(cells, form):
    assert columns(ob.Table(form({"x": [*cells, None]}))) == {"x": [*map(str, cells), None]}


@pytest.mark.parametrize("gap", [math.nan, pd.NaT, pd.NA])
@pytest.mark.parametrize("value", ["a", TIME])
def test_the_gaps_of_pandas_are_missing_in_a_list_too(value, gap):
    assert columns(ob.Table({"x": [value, gap]})) == {"x": [value, None]}
    assert columns(ob.Table({"x": [1, "b", gap]})) == {"x": ["1", "b", None]}


def test_a_mixed_iterator_keeps_its_values():
    assert columns(ob.Table({"x": iter([1, "a"])})) == {"x": ["1", "a"]}


@pytest.mark.parametrize("column", [{0: "tea", 1: "jam"}, ["\ud800"]])
def test_what_is_no_column_is_refused(column):
    with pytest.raises(ob.InputError, match="not a table"):
        ob.Table({"x": column})


def test_an_index_that_partly_repeats_the_columns():
    frame = (
        pd.DataFrame({"k": ["a"], "x": [1]}).set_index("k").set_index("x", drop=False, append=True)
    )
    assert columns(ob.Table(frame)) == {"k": ["a"], "x": [1]}
