"""A condition's text selects, in `Table.where`, exactly the rows that were counted."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sqlglot import Tokenizer

import orebody as ob
from orebody._support import progress
from orebody.tables.expressions.spelling import name_text

START = 1_700_000_000
NUMBERS = [-np.inf, -1e-7, -0.0, 0.0, 0.1, 1 / 3, 1e22, np.inf, None]
TICKS = [-5, 0, *(START + 3607 * n for n in range(4)), None]
COLUMNS = {
    "text": pa.array(
        ["it's", 'a "b"', "", " ", "back\\", "a\nb", "--x", "`é`", "{0}", "$p0", None]
    ),
    "double": pa.array(NUMBERS),
    "single": pa.array(NUMBERS, pa.float32()),
    "half": pa.array([0.1, 0.3, 7, None], pa.float32()).cast(pa.float16()),
    "small": pa.array([-128, 0, 127, None], pa.int8()),
    "large": pa.array([-(2**63), 2**62, 2**62 + 1, 2**63 - 1]),
    "unsigned": pa.array([0, 2**63, 2**63 + 1, 2**64 - 1], pa.uint64()),
    "truth": pa.array([True, False, None]),
    "decimal": pa.array([*map(Decimal, ["19.99", "0.07", "3"]), None], pa.decimal128(38, 18)),
    "day": pa.array([datetime.date(1, 1, 1), datetime.date(2024, 2, 29), datetime.date.max, None]),
    "long day": pa.array([0, 86_400_000, None], pa.date64()),
    "second": pa.array(TICKS, pa.timestamp("s")),
    "zoned": pa.array(TICKS, pa.timestamp("ms", "America/New_York")),
    "nanosecond": pa.array([START * 10**9 + 700 * n for n in range(6)], pa.timestamp("ns")),
    "coded": pa.array(["u", None, "v"]).dictionary_encode(),
    "coded integer": pa.array([10, -2, None]).dictionary_encode(),
    "coded single": pa.array([0.1, 0.7, None], pa.float32()).dictionary_encode(),
    "coded truth": pa.array([True, False, None]).dictionary_encode(),
    "coded day": pa.array([0, 19_000, None], pa.date32()).dictionary_encode(),
    "coded second": pa.array(TICKS, pa.timestamp("s")).dictionary_encode(),
    "ordered": pa.array(pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)),
    "view": pa.array(["u", "v", None], pa.string_view()),
}


def assert_selects_counted_rows(table, **options):
    found = list(ob.subgroups(table, "y", prune=False, **{"top": 999, "max_size": 1} | options))
    tests = {f"n{n}": f"sum(if({row['condition']}, 1, 0))" for n, row in enumerate(found)}
    tests |= {f"y{n}": f"mean(if({row['condition']}, y, null))" for n, row in enumerate(found)}
    (selected,) = table.agg(**tests)
    counted = [row[name] for name in ("count", "mean") for row in found]
    assert list(selected.values()) == pytest.approx(counted)
    assert len(table.where(found[0]["condition"])) == found[0]["count"]
    return [row["condition"] for row in found]


@pytest.mark.parametrize("name", COLUMNS)
def test_every_type(name):
    values = COLUMNS[name]
    table = ob.Table({name: values, "y": np.arange(len(values)) ** 2})
    assert len(assert_selects_counted_rows(table)) >= min(len(values), 4)


def test_nan_is_the_greatest_number_as_in_where():
    table = ob.Table({"x": np.array([1, 2, np.nan, -np.nan, 3]), "y": [0, 0, 1, 1, 0]})
    with pytest.warns(ob.OrebodyWarning, match="x holds NaN"):
        assert assert_selects_counted_rows(table)[0] == "x > 3.0"


def test_odd_column_names():
    names = [
        "two words",
        'in "',
        "it's",
        "a.b",
        "1st",
        "é",
        "A",
        "a",
        "end",
        "null",
        "show",
        "target",
    ]
    names += ["x, y", "a*", "`", "type:number", "{0}", "c0", " pad "]
    table = {name: [n, None, n + 1] for n, name in enumerate(names)} | {"y": [1, 2, 4]}
    assert len(assert_selects_counted_rows(ob.Table(table))) == 3 * len(names)


def test_any_keyword_may_name_a_column():
    names = sorted({word.lower() for word in Tokenizer.KEYWORDS if word.isidentifier()})
    for name in names:
        table, text = ob.Table({name: [1]}), name_text(name)
        table.where(f"{text} is null and {text} <= 1 and {text} > '0' and {text} = 1")
    assert [name_text(name) for name in ("date", "order", "case")] == ["date", "order", '"case"']


def test_columns_of_a_file(tmp_path):
    lines = [f"1.{n % 12},0{n % 3}1,2024-01-{n % 28 + 1:02},{n % 7}" for n in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["version,zip,day,y", *lines]))
    found = assert_selects_counted_rows(ob.read_table(tmp_path / "t.csv"), max_size=2, top=60)
    assert {"version", "zip", "day"} <= {text.split()[0] for text in found}


@pytest.mark.kernels
@pytest.mark.parametrize("partitions", [1, 9])
def test_of_very_many_values_only_the_common_give_conditions(partitions):
    rows = 5000
    shops = [f"shop{n}" for n in range(rows - 11)] + ["five"] * 5 + ["six"] * 6
    table = {
        "id": [f"row{n}" for n in range(rows)],
        "shop": np.random.default_rng(0).permutation(shops),
        "town": [f"town{n % 1000}" for n in range(rows)],
        "y": np.arange(rows),
    }
    notes = []
    with progress.listening(listener := progress.Listener()):
        listener.note = notes.append
        engine = ob.Local(partitions=partitions)
        found = ob.subgroups(table, "y", prune=False, top=9999, max_size=2, engine=engine)
    singles = {text for text in found["condition"].to_pylist() if " and " not in text}
    assert singles == {"shop = 'six'", *(f"town = 'town{n}'" for n in range(1000))}
    assert len(found) == 1001 + 6
    assert "many values in id, shop," in notes[0]


def test_the_bins_of_pandas_give_conditions():
    frame = pd.DataFrame({"band": pd.cut(np.arange(1, 201), [0, 50, 200])})
    found = ob.subgroups(frame.assign(y=np.arange(200) < 50), "y")
    assert found["condition"].to_pylist() == ["band = '(0, 50]'"]
    assert isinstance(frame.band[0], pd.Interval)
