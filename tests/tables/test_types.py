"""No value is changed or lost, wherever in the file it stands."""

import json
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob
from tests.tables.common import MANY, columns, read, rows, saved


def column(folder, values, **options):
    content = "n;x\n" + "".join(f"1;{value}\n" for value in values)
    return columns(read(folder, content, **options))["x"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", "-2", "", "0"], [1, -2, None, 0]),
        (["+1", "\u22122"], [1, -2]),
        (["1", ".5", "1e3", "-inf"], [1.0, 0.5, 1000.0, float("-inf")]),
        (["1.234,5", "2"], [1234.5, 2.0]),
        (["1,234.5", "2"], [1234.5, 2.0]),
        (["1\u00a0234,5"], [1234.5]),
        (["1,234,567", "12"], [1234567, 12]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-02-29"], [date(2024, 2, 29)]),
        (["2024/1/31"], [date(2024, 1, 31)]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["01/02/2024", "2/13/2024"], [date(2024, 1, 2), date(2024, 2, 13)]),
        (["1.2.2024"], [date(2024, 2, 1)]),
        (["31 Jan 2024"], [date(2024, 1, 31)]),
        (["1/13/2024 1:05 PM"], [datetime(2024, 1, 13, 13, 5)]),
        (
            ["2024-01-31", "2024-01-31T10:00:00.5"],
            [datetime(2024, 1, 31), datetime(2024, 1, 31, 10, 0, 0, 500_000)],
        ),
        (["2024-01-31T10:00:00+01:00"], [datetime(2024, 1, 31, 9, tzinfo=UTC)]),
        (["", " "], [None, None]),
    ],
)
def test_inferred_types(tmp_path, texts, expected):
    found = column(tmp_path, texts, header=True)
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


@pytest.mark.parametrize(
    "texts",
    [
        ["F", "F"],
        ["NA", "US"],
        ["007", "8"],
        ["-01", "8"],
        ["0x1F", "8"],
        ["1_000", "8"],
        ["+441234567890"],
        ["612 345 678"],
        ["192.168.100.200"],
        ["12345678901234567890"],
        ["9007199254740993", "0.5"],
        ["12E345", "1"],
        ["1,234", "5"],
        ["01/02/2024", "03/04/2024"],
        ["01/02/24", "13/02/24"],
        ["2023-02-29"],
        ["30/01/2023 10:00", "31/04/2023 10:00"],
    ],
)
def test_what_would_be_changed_or_guessed_stays_text(tmp_path, texts):
    assert column(tmp_path, texts, header=True) == texts


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("5", "1.7", [5.0, 1.7]),
        ("5", "1,7", [5.0, 1.7]),
        ("5", "007", ["5", "007"]),
        ("5", "12345678901234567890", ["5", "12345678901234567890"]),
        ("1.50", "soon", ["1.50", "soon"]),
        ("", "3", [None, 3]),
        ("01/02/2024", "02/13/2024", [date(2024, 1, 2), date(2024, 2, 13)]),
    ],
)
def test_a_late_value_widens_its_column(tmp_path, early, late, expected):
    found = column(tmp_path, [early] * MANY + [late], engine=ob.Local(partitions=4))
    assert (len(found), found[0], found[-1]) == (MANY + 1, *expected)
    assert type(found[0]) is type(expected[0])


@pytest.mark.parametrize(
    "last",
    [
        lambda table, folder: table.schema.field("x").type == pa.float64() and 1.7,
        lambda table, folder: list(table.batches())[-1]["x"][-1].as_py(),
        lambda table, folder: pa.table(table)["x"][-1].as_py(),
        lambda table, folder: table.to_pandas()["x"].iloc[-1],
        lambda table, folder: table.to_polars()["x"][-1],
        lambda table, folder: rows(table.agg("min(x)"))[0][0],
        lambda table, folder: rows(table.sort_by("x").limit(1))[0][0],
        lambda table, folder: rows(table.cache().rows(MANY))[0][0],
        lambda table, folder: (
            list(table.engine.collect(table._plan.partitions()))[-1].table["x"][-1].as_py()
        ),
        lambda table, folder: (
            table.write(folder / "o.parquet")
            and pq.read_table(folder / "o.parquet")["x"][-1].as_py()
        ),
    ],
)
def test_every_way_out_sees_the_wider_type(tmp_path, last):
    table = read(tmp_path, "x\n" + "5\n" * MANY + "1.7\n", engine=ob.Local(partitions=5))
    assert last(table, tmp_path) == 1.7


def test_a_type_mistake_is_checked_against_the_whole_file(tmp_path):
    content = "code,n\n" + "5,1\n" * MANY + "A7,2\n"
    assert rows(read(tmp_path, content).where("code = 'A7'")) == [("A7", 2)]
    assert read(tmp_path, content).select("type:text").columns == ["code"]
    with pytest.raises(ob.InputError, match="would leave out code"):
        read(tmp_path, content).select("type:number").to_arrow()
    with pytest.raises(ob.UsageError, match=r"holds 'A7'(.|\n)*--missing"):
        read(tmp_path, content).agg("sum(code)").to_arrow()


def test_missing_texts(tmp_path):
    assert rows(read(tmp_path, " 125, 125,   ?,1\n 3, 4, 1.5,?\n", missing="?")) == [
        (125, 125, None, 1),
        (3, 4, 1.5, None),
    ]


def test_ids_and_sums_stay_exact_in_parquet(tmp_path):
    content = (
        f"id,small,large\n12345678901234567890,{2**53},{2**63 - 1}\n12345678901234567890,1,2\n"
    )
    read(tmp_path, content).group_by("id").agg("sum(small)", "sum(large)").write(
        tmp_path / "o.parquet"
    )
    written = pq.read_table(tmp_path / "o.parquet")
    assert written.schema.types == [pa.string(), pa.int64(), pa.decimal128(38, 0)]
    assert list(written.to_pylist()[0].values()) == ["12345678901234567890", 2**53 + 1, 2**63 + 1]


@pytest.mark.parametrize(
    "use",
    [
        lambda table: table.where("d > '2024-01-15'"),
        lambda table: table.where("d = '2024-01-02'"),
        lambda table: table.where("d > date '2024-01-15'"),
        lambda table: table.with_columns(y="year(d)"),
        lambda table: table.with_columns(y="cast(d as date)"),
        lambda table: table.sort_by("d"),
        lambda table: table.agg("max(d)"),
    ],
)
def test_ambiguous_dates_cannot_be_used_as_dates(tmp_path, use):
    with pytest.raises(ob.UsageError, match="--type 'd=date:%d/%m/%Y'"):
        use(read(tmp_path, "d\n01/02/2024\n03/04/2024\n"))


def test_another_column_settles_the_decimal_mark(tmp_path):
    assert rows(read(tmp_path, "a;b\n1,234;2,5\n")) == [(1.234, 2.5)]
    assert rows(read(tmp_path, "a;b\n1,234;2.5\n")) == [(1234, 2.5)]
    with pytest.raises(ob.UsageError, match=r"1.234 could be a fraction or thousands"):
        read(tmp_path, "a;b\n1.234;2,5\n").agg("sum(a)")


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("text", "12", "12"),
        (str, "12", "12"),
        ("integer", "007", 7),
        ("integer", "17850.0", 17850),
        (float, "3", 3.0),
        ("number:,", "1.234", 1234.0),
        ("number:.", "1,234", 1234.0),
        ("number", "1,5", 1.5),
        ("boolean", "F", False),
        ("date:%m/%d/%y", "01/02/24", date(2024, 1, 2)),
        ("date:%Y%m%d", "20240102", date(2024, 1, 2)),
        ("date", "2024/01/02", date(2024, 1, 2)),
        ("timestamp", "2024-01-02", datetime(2024, 1, 2)),
        (
            "timestamp:%d.%m.%Y %H:%M%z",
            "02.01.2024 10:00+0100",
            datetime(2024, 1, 2, 9, tzinfo=UTC),
        ),
        (Decimal, "1.10", Decimal("1.10")),
        (time.fromisoformat, "10:30", time(10, 30)),
        (lambda text: timedelta(minutes=int(text)), "90", timedelta(minutes=90)),
        (str.split, "a b", ["a", "b"]),
    ],
)
def test_declared_types_survive_a_query(tmp_path, declared, text, expected):
    table = read(tmp_path, f"n;x\n2;{text}\n1;\n", types={"X": declared}, header=True)
    found = columns(table.sort_by("n"))["x"]
    assert (found, type(found[1])) == ([None, expected], type(expected))


def test_a_value_that_is_not_of_the_declared_type(tmp_path):
    path = saved(tmp_path, "n,x\n" + "1,5\n" * MANY + "\n2,1.7\n3,6\n")
    with pytest.raises(ob.InputError, match=rf"line {MANY + 3:,}, has '1.7' in column x"):
        ob.read_table(path, types={"x": "integer"}).to_arrow()
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        kept = ob.read_table(path, types={"x": "integer"}, skip_bad_rows=True)
        assert columns(kept.select("n"))["n"][-2:] == [1, 3]
    with pytest.raises(ob.UsageError, match="cannot have the type"):
        ob.read_table(path, types={"x": "money"})
    with pytest.raises(ob.UsageError, match="no column 'y'"):
        ob.read_table(path, types={"y": "text"})


def test_a_parser_may_widen_its_type_and_keeps_its_traceback(tmp_path):
    path = saved(tmp_path, "x\n" + "5\n" * MANY + "1.25\n")
    assert columns(ob.read_table(path, types={"x": json.loads}))["x"][-2:] == [5.0, 1.25]
    assert columns(ob.read_table(path, types={"x": Decimal}))["x"][-1] == Decimal("1.25")
    with pytest.raises(ob.UserFunctionError, match=r"column x failed on '1.25'") as failure:
        ob.read_table(path, types={"x": lambda text: int(text)}).to_arrow()
    assert isinstance(failure.value.__cause__, ValueError)


def test_json_lines(tmp_path):
    early = (
        '{"n": 1, "id": 5, "code": "007", "day": "2024-01-31", "when": "2024-01-31", "tags": []}\n'
    )
    late = '{"n": 1.5, "id": 12345678901234567890, "when": "soon", "tags": ["a"], "new": true}\n'
    path = saved(tmp_path, early * 8000 + "\n" + late, "rows.jsonl")
    found = rows(ob.read_table(path, engine=ob.Local(partitions=3)))
    assert found[0] == (1.0, "5", "007", date(2024, 1, 31), "2024-01-31", [], None)
    assert found[-1] == (1.5, "12345678901234567890", None, None, "soon", ["a"], True)
    assert len(ob.read_table(path).where("new")) == 1


def test_dates_in_json_are_read_as_in_other_files(tmp_path):
    early, late = '{"d": "01/02/2024"}\n', '{"d": "31/01/2024"}\n'
    table = read(tmp_path, early + late, "rows.jsonl")
    assert rows(table.where("d > '2024-01-31'")) == [(date(2024, 2, 1),)]
    with pytest.raises(ob.UsageError, match="--type 'd=date:%d/%m/%Y'"):
        read(tmp_path, early, "unclear.jsonl").sort_by("d").to_arrow()


def test_json_past_the_limits_is_refused(tmp_path):
    with pytest.raises(ob.InputError, match="different keys"):
        read(tmp_path, "".join(f'{{"id{n}": 1}}\n' for n in range(6000)), "keys.jsonl")
    for depth in (61, 900):
        with pytest.raises(ob.InputError, match="at most 60 deep"):
            read(tmp_path, f'{{"a": {"[" * depth}1{"]" * depth}}}\n', "deep.jsonl")
    assert len(read(tmp_path, f'{{"a": {"[" * 60}1{"]" * 60}}}\n', "deep.jsonl").to_arrow()) == 1


def test_a_line_that_is_not_json(tmp_path):
    path = saved(tmp_path, '{"n": 1}\n{"n": \n{"n": 3}\n', "rows.jsonl")
    with pytest.raises(ob.InputError, match="line 2, is not one JSON object"):
        ob.read_table(path).to_arrow()
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        assert rows(ob.read_table(path, skip_bad_rows=True)) == [(1,), (3,)]
    with pytest.raises(ob.InputError, match="one object a line"):
        read(tmp_path, '{"n": 1},', "rows.json")


def test_parquet_files(tmp_path):
    pq.write_table(pa.table({"a": range(100), "b": ["1"] * 100}), tmp_path / "1.parquet", 7)
    pq.write_table(pa.table({"B": ["2"], "a": [0.5]}), tmp_path / "2.parquet")
    table = ob.read_table(tmp_path, types={"b": "integer"}, engine=ob.Local(partitions=4))
    assert rows(table) == [*((n, 1) for n in range(100)), (0.5, 2)]
    with pytest.raises(ob.InputError, match="truncated"):
        read(tmp_path, (tmp_path / "1.parquet").read_bytes()[:-9], "3.parquet")
    saved(tmp_path, "a,b\n", "4.csv")
    with pytest.raises(ob.InputError, match="different formats"):
        ob.read_table(tmp_path)


def test_a_wide_table(tmp_path):
    lines = [",".join(["1"] * 599 + [" 2", "x"])] * 600 + [",".join(["1.5", "?", *"1" * 598, "y"])]
    table = read(tmp_path, "\r\n".join(lines), missing="?")
    totals = table.group_by("column601").agg(total="sum(row_sum('type:number'))")
    assert rows(totals) == [("x", 601 * 600), ("y", 599.5)]


def test_parquet_folders_name_columns(tmp_path):
    table = pa.table(
        {"x": [1.5, 2.5, 3.5], "year": [2023, 2024, None], "city": ["a b", "007", "c"]}
    )
    pq.write_to_dataset(table, tmp_path, ["year", "city"])
    assert ob.read_table(tmp_path).to_arrow() == table
    assert columns(ob.read_table(tmp_path).select("year")) == {"year": [2023, 2024, None]}


def test_json_values_that_arrow_would_change(tmp_path):
    content = '{"a": {"id": 12345678901234567890}, "n": 1}\n{"a": null, "n": "NA"}\n'
    table = read(tmp_path, content, "rows.jsonl", missing="NA")
    assert rows(table) == [('{"id": 12345678901234567890}', 1), (None, None)]


@pytest.mark.parametrize("value", ["[1.5, true]", "[[true], [1.5]]", '[{"a": 1.5}, {"a": false}]'])
def test_a_json_boolean_beside_numbers_is_not_a_number(tmp_path, value):
    assert rows(read(tmp_path, f'{{"x": {value}}}\n', "rows.jsonl")) == [(value,)]


def test_points_between_semicolons_could_be_thousands(tmp_path):
    content = "item;n\nA;1.500\nB;2.250\nC;750\n"
    for types in ({}, {"n": "number"}, {"n": "integer"}):
        with pytest.raises(ob.UsageError, match=r"1.500 could be a fraction or thousands"):
            read(tmp_path, content, types=types).agg("sum(n)")
    assert rows(read(tmp_path, content, types={"n": "number:,"}).agg("sum(n)")) == [(4500,)]
    for sep in ", ":
        decimals = content.replace(";", sep).replace("750", "7.500")
        assert rows(read(tmp_path, decimals).agg("sum(n)")) == [(11.25,)]
    assert rows(read(tmp_path, content + "D;0.250\n").agg("sum(n)")) == [(754,)]
    assert rows(read(tmp_path, "a;b\n1.500;2.5\n")) == [(1.5, 2.5)]


@pytest.mark.parametrize(
    ("values", "sums"),
    [
        (["1,50 €", "2,25 €"], [3.75]),
        (["1.000,50 €", "-2 €"], [998.5]),
        (["$1,000.50", "$2"], [1002.5]),
        (["1.500 kg", "750 kg"], [751.5, 2250]),
        (["1,500 kg", "750 kg"], [2250, 751.5]),
        (["1 kg", "750 g"], []),
    ],
)
def test_advice_on_units_keeps_the_amounts(tmp_path, values, sums):
    table = read(tmp_path, "a;p\n" + "".join(f"x;{value}\n" for value in values), header=True)
    with pytest.raises(ob.UsageError, match="p is text") as refusal:
        table.agg("sum(p)")
    advice = re.findall(r"--type 'p=(number.*?)'", str(refusal.value))
    tables = [ob.read_table(tmp_path / "table.csv", types={"p": kind}) for kind in advice]
    assert [rows(table.agg("sum(p)"))[0][0] for table in tables] == sums


def test_a_stray_unit_is_not_dropped_from_a_declared_number(tmp_path):
    with pytest.raises(ob.InputError, match="line 4, has '5k'"):
        read(tmp_path, "x\n1\n2\n5k\n", types={"x": "number"}).to_arrow()
