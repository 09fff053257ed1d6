import pickle
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import orebody as ob
from orebody.errors import AmbiguousError
from orebody.patterns.sequences import found
from tests.sequences.oracle import as_dict

VISITS = [[[1, 2], [3]], [[1], [3], [3]], [[2], [1]]]
TWICE = {((1,),): 3, ((2,),): 2, ((3,),): 2, ((1,), (3,)): 2}
LINES = [
    (who, 10 * day, x)
    for who, some in enumerate(VISITS)
    for day, event in enumerate(some)
    for x in event
]


def mined(data, **options):
    return as_dict(ob.frequent_sequences(data, **{"min_count": 2, **options}))


def from_lines(rows):
    columns = dict(
        zip(["sequence", "when", "item"], map(list, zip(*rows, strict=True)), strict=True)
    )
    return ob.Table(columns).sequences(sequence="sequence", time="when", item="item")


@pytest.mark.parametrize(
    "make",
    [
        iter,
        lambda visits: [[set(event) for event in some] for some in visits],
        lambda visits: [
            [event if len(event) > 1 else event[0] for event in some] for some in visits
        ],
        lambda visits: pd.DataFrame({"who": [7, 8, 9], "visits": visits}),
        lambda visits: pd.Series(visits),
        lambda visits: pl.DataFrame({"visits": visits}),
        lambda visits: pl.Series(visits),
        lambda visits: ob.as_sequences(visits).head(3),
        lambda visits: pickle.loads(pickle.dumps(ob.as_sequences(visits))),
    ],
)
def test_sequences_in_memory(make):
    assert mined(make(VISITS)) == TWICE


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("spmf.txt", "1 2 -1 3 -1 -2\n1 -1 3 -1 3 -1 -2\n2 -1 1 -1 -2\n"),
        ("bare.txt", "# visits\r\n2 1 1 -1 3 -1\r\n\r\n1 -1 3 -1 3 -1\r\n2 -1 1 -1"),
        ("tabs.txt", "1\t2\t-1\t3\t-2\n1\t-1\t3\t-1\t3\t-2\n2\t-1\t1\t-2\n"),
        ("timed.txt", "<0> 1 2 -1 <9> 3 -1 -2\n<4> 1 -1 <5> 3 -1 -2\n<0> 2 -1 <1> 1 -1 -2\n"),
        ("clicks.txt", "1 2 3\n1 3 3\n2 1\n"),
        ("clicks.csv", "1,2,3\n1,3,3\n2,1\n"),
        ("visits.jsonl", "".join(f'{{"who": 1, "visits": {some}}}\n' for some in VISITS)),
        ("bare.jsonl", "".join(f"{some}\n" for some in VISITS)),
    ],
)
def test_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert mined(ob.read_sequences(tmp_path / name)) == TWICE


def test_spmf_markers_between_words_are_not_items(tmp_path):
    (tmp_path / "words.txt").write_text("tea jam -1 pot -1 -2\njam -2\n")
    events = ob.read_sequences(tmp_path / "words.txt")["events"].to_pylist()
    assert events == [[["tea", "jam"], ["pot"]], [["jam"]]]


def test_spmf_names_and_times(tmp_path):
    text = "@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n@ITEM=2=pot\n@ITEM=-1=|\n<1> 1 -1 <9> 2 -1 -2\n"
    (tmp_path / "named.txt").write_text(text)
    assert list(ob.read_sequences(tmp_path / "named.txt")) == [
        {"events": [["tea"], ["pot"]], "times": [1, 9]}
    ]


def test_rows_in_any_order_and_a_saved_table_give_the_same_rows(tmp_path):
    rows = list(ob.frequent_sequences(VISITS, min_count=1))
    visits = from_lines(random.Random(0).sample(LINES * 2, 2 * len(LINES)))
    assert list(ob.frequent_sequences(visits, min_count=1)) == rows
    visits.write(tmp_path / "visits.parquet")
    assert mined(tmp_path / "visits.parquet", max_gap=10) == TWICE != mined(visits, max_gap=9)


def test_incomplete_rows_are_left_out_and_counted():
    rows = [*LINES, (None, 0, 1), (8, None, 1), (0, None, 3), (2, 90, None)]
    with pytest.warns(ob.OrebodyWarning) as warned:
        patterns = ob.frequent_sequences(from_lines(rows), min_count=2)
    assert (as_dict(patterns), patterns.n_sequences) == (TWICE, 3)
    assert {str(warning.message) for warning in warned} == {
        f"Left out {what}."
        for what in ("1 row with no sequence", "2 rows with no time", "1 row with no item")
    }


@pytest.mark.parametrize(
    ("first", "second", "gap", "less", "more"),
    [
        (date(2024, 2, 1), date(2024, 3, 2), "30d", 29, "30d1h"),
        (date(2024, 2, 1), date(2024, 2, 8), 7, "167h", "1.1w"),
        (datetime(2024, 2, 1), datetime(2024, 2, 1, 1, 30), "1h30m", "5399s", timedelta(hours=2)),
        (0.1, 0.4, 0.3, 0.29999, 0.30001),
        (0.1, 0.3, "0.2", 0.19999, 0.20001),
        (Decimal("0.1"), Decimal("0.4"), 0.3, 0.29, 0.31),
        (2**62, 2**62 + 3, 3, 2.5, 3.5),
        (-(2**62) - 1, 2**62, 2**63 + 1, 2**63, 2**63 + 2),
        (4e15, 4e15 + 2, 2, 1, 3),
        (Decimal("1700000000.123456781"), Decimal("1700000000.123456783"), 2e-9, 1e-9, 3e-9),
        (Decimal("0.1"), Decimal("40000000000000000000.1"), 4e19, 3.9e19, 4.1e19),
        (date(1500, 1, 1), date(2000, 1, 1), np.timedelta64(182621, "D"), "182620D", "30000W"),
    ],
)
def test_limits_are_inclusive_in_every_kind_of_time(first, second, gap, less, more):
    visits = from_lines([(1, first, 1), (1, second, 2)]).to_arrow()

    def linked(**limits):
        return ((1,), (2,)) in mined(visits, min_count=1, **limits)

    assert linked(min_gap=gap, max_gap=gap, within=gap)
    assert not (linked(max_gap=less) or linked(within=less) or linked(min_gap=more))


@pytest.mark.parametrize(
    ("times", "kind", "gap", "less", "wait"),
    [
        ([2**63 - 1, 2**63 + 1], pa.uint64(), 2, 1, 2),
        ([-(2**62), 2**62], pa.int64(), 2**63, 2**63 - 1, 2**63),
        ([1e7, 1e7 + 2], pa.float32(), 2, 1, 2),
        ([0.1, 0.4], pa.float32(), 0.3, 0.2999, pytest.approx(0.3)),
        ([Decimal("10.1"), Decimal("10.4")], pa.decimal128(38, 18), 0.3, 0.2999, 0.3),
        ([1, 3], pa.timestamp("ns", "Europe/Paris"), pd.Timedelta(2, "ns"), "1ns", 2e-9),
        ([0, 86_400_000], pa.date64(), timedelta(1), "23h", 1),
    ],
)
def test_gaps_and_waits_are_exact_in_every_type(times, kind, gap, less, wait):
    visits = pa.table({"events": [[1, 2]], "times": pa.array([times], pa.list_(kind))})
    (rule,) = ob.sequential_rules(visits, min_count=1, min_gap=gap, max_gap=gap)
    assert rule["median_wait"] == wait
    assert len(mined(visits, min_count=1, max_gap=less)) == 2


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (VISITS, {"max_gap": "2d"}, "have no dates"),
        (VISITS, {"max_gap": -1}, "at least 0"),
        (VISITS, {"within": "2 months"}, "The units are"),
        (VISITS, {"min_gap": 3, "max_gap": 2}, "no event could follow"),
        (VISITS, {"kind": "closed", "max_gap": 2}, "cannot be exact"),
        (["abc"], {}, "not be a str"),
        ([{"a", "b"}], {}, "in order, not be a set"),
        (VISITS, {"max_gap": np.timedelta64(1, "M")}, "The units are"),
        ({"events": [[1, 2]], "times": [[2, 1]]}, {}, "must not fall"),
        ({"events": [[1, 2]], "times": [[2]]}, {}, "a time for each event"),
        (
            {"events": [[1]], "times": [[datetime(2024, 1, 1)]]},
            {"max_gap": 3, "min_count": 1},
            "needs a unit",
        ),
        ({"who": [1], "item": [2]}, {}, "Table.sequences"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ob.OrebodyError, match=message):
        mined(data, **options)


@pytest.mark.parametrize("data", [[], [[]], [[[]], []]])
def test_no_events(data):
    patterns = ob.frequent_sequences(data, max_gap="2d")
    assert (len(patterns), patterns.n_sequences, len(patterns.rules())) == (0, len(data), 0)
    assert len(ob.sequential_rules(data, prune=True).evaluate(VISITS).recommend(VISITS)) == 0


def test_case_names_and_categories():
    visits = ob.as_sequences([["Tea", "pot"], ["TEA", "cup"], ["Tea"]], ignore_case=True)
    assert mined(visits) == {(("Tea",),): 3}
    table = ob.ItemTable.of(
        names={"pot": "Teapot"}, categories={"pot": "China", "cup": "China", "Tea": "Drink"}
    )
    assert mined(visits, item_table=table, by_category=True, min_size=2) == {
        (("Drink",), ("China",)): 2
    }
    assert (("Tea",), ("Teapot",)) in mined(
        visits, item_table=table, min_count=1, with_items="Teapot"
    )


def test_patterns_are_a_result(tmp_path):
    patterns = ob.frequent_sequences([["a", "b"], ["a", "b"], ["a"]], min_count=2, max_gap=1)
    patterns.sort_by("count").write(tmp_path / "saved.parquet")
    loaded = pickle.loads(pickle.dumps(ob.load(tmp_path / "saved.parquet")))
    assert (as_dict(loaded), loaded.settings) == (as_dict(patterns), patterns.settings)
    assert "{a} > {b}" in repr(loaded) and loaded.to_polars().shape == loaded.to_pandas().shape == (
        3,
        3,
    )
    assert patterns.where("length(sequence) > 1").rules()["antecedent_count"].to_pylist() == [3]
    with pytest.warns(ob.OrebodyWarning, match="no wait is known"):
        assert loaded.rules()["median_wait"].to_pylist() == [None]


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl"])
def test_lines_from_packs_are_those_from_rows(tmp_path, monkeypatch, name):
    patterns = ob.frequent_sequences([[['a "b"', "é,"], ["x" * 70], ["\t", "]"]]], min_count=1)
    patterns.write(tmp_path / name)
    from_rows = (tmp_path / name).read_bytes()
    monkeypatch.setattr(found, "_MANY_ITEMS", 0)
    monkeypatch.setattr(found.packed, "BLOCK_BYTES", 300)
    assert patterns.write(tmp_path / name) == 31
    assert (tmp_path / name).read_bytes() == from_rows


@pytest.mark.parametrize("header", ["", "who day what\n"])
def test_order_lines_are_refused_with_their_columns(tmp_path, header):
    (path := tmp_path / "in.txt").write_text(
        header + "".join(f"{a} {b} {c}\n" for a, b, c in LINES)
    )
    with pytest.raises(AmbiguousError) as refusal:
        ob.read_sequences(path)
    found = [mined(ob.read_sequences(path, **x)) for x in refusal.value.readings.values()]
    assert found[0] == TWICE


def test_an_item_a_line_is_refused(tmp_path):
    (path := tmp_path / "in.txt").write_text("START\ncd\nls\nEND\n" * 10)
    with pytest.raises(AmbiguousError, match="a sequence of one item"):
        ob.read_sequences(path)
    assert len(ob.read_sequences(path, layout="lines")) == 40
