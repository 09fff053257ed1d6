import csv
import datetime
import decimal
import io
import json
import math
import warnings

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orebody as ob
from orebody.files.result_files import read_saved
from orebody.files.write import xlsx as xlsx_output
from orebody.files.write.outgoing import Size
from tests.files.results import Held, coded

texts = st.text('ab ,\t"\\\n\r\x01\u00e9\U0001f95b[]', max_size=6)
integers = st.integers(0, 3) | st.integers(-(2**63), 2**63 - 1)
SCHEMA = pa.schema(
    {
        "names": pa.list_(pa.string()),
        "numbers": pa.large_list(pa.int64()),
        'odd, "name"': pa.large_string(),
        "whole": pa.int64(),
        "real": pa.float64(),
    }
)
rows = st.lists(
    st.tuples(
        st.none() | st.lists(st.none() | texts, max_size=3),
        st.none() | st.lists(integers, max_size=6),
        st.none() | texts,
        st.none() | integers,
        st.none() | st.floats(allow_nan=False, allow_infinity=False),
    ).map(lambda row: dict(zip(SCHEMA.names, row, strict=True))),
    max_size=6,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


def written(result, path):
    assert result.write(path) == len(result)
    return pa.input_stream(str(path)).read().decode()


@given(rows, st.sampled_from([("csv", ","), ("tsv", "\t"), ("csv.gz", ","), ("tsv.zst", "\t")]))
def test_csv_reads_back(folder, rows, form):
    result = Held(pa.Table.from_pylist(rows, SCHEMA).slice(1))
    text = io.StringIO(written(result, folder / f"out.{form[0]}"), newline="")
    header, *lines = csv.reader(text, delimiter=form[1])
    parsers = [json.loads, json.loads, str, int, float]
    found = [
        [parse(cell) if cell else "" for parse, cell in zip(parsers, line, strict=True)]
        for line in lines
    ]
    assert header == SCHEMA.names
    assert found == [["" if value is None else value for value in row.values()] for row in rows[1:]]


@given(rows)
def test_json_lines_read_back(folder, rows):
    text = written(Held(pa.Table.from_pylist(rows, SCHEMA).slice(1)), folder / "out.jsonl")
    assert list(map(json.loads, text.split("\n")[:-1])) == rows[1:]


def test_the_text_of_each_type(tmp_path):
    result = Held(
        {
            "items": coded([["a", "b,c"]]),
            "whole": [2.0],
            "infinite": [math.inf],
            "yes": [True],
            "day": [datetime.date(2024, 2, 1)],
            "time": [datetime.datetime(2024, 2, 1, 8, 30)],
            "id": [decimal.Decimal(10**19)],
            "empty": [""],
            "nothing": [None],
            "record": [{"a": 1}],
        }
    )
    assert written(result, tmp_path / "out.csv").splitlines()[1] == (
        '"[""a"",""b,c""]",2.0,inf,true,2024-02-01,2024-02-01 08:30:00,'
        '10000000000000000000,"",,"{""a"":1}"'
    )
    with pytest.warns(ob.OrebodyWarning, match="null in 1 cell"):
        assert written(result, tmp_path / "out.jsonl") == (
            '{"items":["a","b,c"],"whole":2.0,"infinite":null,"yes":true,"day":"2024-02-01",'
            '"time":"2024-02-01 08:30:00","id":10000000000000000000,"empty":"","nothing":null,'
            '"record":{"a":1}}\n'
        )


def test_many_batches_with_changing_dictionaries_keep_their_order(tmp_path):
    lists = [[[f"{batch}-{row % 7}"] * (row % 3) for row in range(30_000)] for batch in range(4)]
    reals = [row % 50 / 4 for row in range(120_000)]
    text = written(
        Held({"items": pa.chunked_array(map(coded, lists)), "x": reals}), tmp_path / "out.jsonl"
    )
    found = json.loads(f"[{','.join(text.splitlines())}]")
    assert [row["items"] for row in found] == [items for batch in lists for items in batch]
    assert [row["x"] for row in found] == reals


def test_a_lone_missing_value_is_not_a_blank_line(tmp_path):
    assert written(Held({"x": [1, None]}), tmp_path / "out.csv") == 'x\n1\n""\n'


def test_txt_holds_only_items(tmp_path):
    result = Held({"items": coded([["a"], ["a", "b, c"]]), "count": [2, 1]})
    assert written(result, tmp_path / "out.txt") == 'a\na,"b, c"\n'
    with pytest.raises(ob.UsageError, match="Only itemsets"):
        Held({"count": [2]}).write(tmp_path / "other.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["out.txt"]


RUN = [
    "=SUM(A1)",
    " =1",
    "\t=1",
    "@SUM(A1)",
    "+SUM(A1)",
    "-A1",
    "-2+3",
    "-1-A1",
    "@x|' /C calc'!A0",
]
KEPT = ["-5", "+44 20", "@name", "-", "=", "a=b", "-1.5e+3", "+44 (20) 7946-0000", "-5%", "-5 kg"]


def test_only_cells_that_would_run_get_an_apostrophe(tmp_path):
    with pytest.warns(ob.OrebodyWarning, match=f"before {len(RUN) + 1} cells"):
        text = written(Held({"=name": RUN + KEPT}), tmp_path / "out.csv")
    assert [cell for (cell,) in csv.reader(io.StringIO(text))] == [
        *(f"'{cell}" for cell in ["=name", *RUN]),
        *KEPT,
    ]


def test_xlsx_keeps_text_as_text_and_numbers_exact(tmp_path):
    markup = "<r><t>x</t></r>"
    columns = {
        "items": coded([["a"], ["b"], ["a", "b"]]),
        "text": ["=SUM(A1)", markup, "http://example.org"],
        "id": [10**18 + 1, 7, None],
        "real": [0.1, math.inf, None],
        "day": [datetime.date(2024, 2, 1), datetime.date(1850, 1, 1), None],
    }
    Held(columns).write(tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(sheet.values) == [
        tuple(columns),
        ('["a"]', "=SUM(A1)", "1000000000000000001", 0.1, datetime.datetime(2024, 2, 1)),
        ('["b"]', markup, 7, "inf", "1850-01-01"),
        ('["a","b"]', "http://example.org", None, None, None),
    ]
    assert sheet["B2"].data_type == "s"


def test_xlsx_counts_an_emoji_as_two_characters(tmp_path):
    Held({"x": [fits := "\U0001f95b" * 16_383]}).write(tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == fits
    with pytest.raises(ob.TooLargeError, match="32,768 characters"):
        Held({"x": ["\U0001f95b" * 16_384]}).write(tmp_path / "out.xlsx")


def test_xlsx_writes_times_that_it_would_cut_as_text(tmp_path):
    columns = {
        "time": pa.array([5_000_000, 5_000_001, None], pa.timestamp("ns")),
        "day": pa.array([0, 3_000_000, None], pa.date32()),
        "clock": pa.array([0, 1, 10**9], pa.time64("ns")),
    }
    Held(columns).write(tmp_path / "out.xlsx")
    epoch = datetime.datetime(1970, 1, 1)
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1:] == [
        (epoch.replace(microsecond=5000), epoch, "00:00:00"),
        ("1970-01-01 00:00:00.005000001", "10183-09-21", "00:00:00.000000001"),
        (None, None, "00:00:01"),
    ]


def test_wide_tables_keep_each_cell_in_its_place(tmp_path):
    kinds = [lambda n: [n, None], lambda n: [None, n + 0.5], lambda n: [f"a,{n}", "b"]]
    table = pa.table({f"c{n}": kinds[n % 3](n) for n in range(900)})
    Held(table).write(tmp_path / "out.csv")
    Held(table).write(tmp_path / "out.jsonl")
    rows = table.to_pylist()
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == rows
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1:] == [
        ["" if value is None else str(value) for value in row.values()] for row in rows
    ]


def test_json_lines_warn_of_infinity_in_a_list(tmp_path):
    with pytest.warns(ob.OrebodyWarning, match="null in 1 cell"):
        Held({"x": [[1.5, math.inf]]}).write(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == '{"x":[1.5,null]}\n'


def test_xlsx_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx_output, "MAX_ROWS", 2)
    Held({"x": [1, 2]}).write(tmp_path / "fits.xlsx")
    for result in (Held({"x": [1, 2, 3]}), Held({"x": [1]}, Size(3)), Held({"x": ["a" * 32_768]})):
        with pytest.raises(ob.TooLargeError, match=r"Write \.csv"):
            result.write(tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["fits.xlsx"]


@pytest.mark.parametrize("rows", [0, 1])
def test_parquet_has_ordinary_items_and_the_metadata(tmp_path, rows):
    columns = {"text": coded([["a", "b"]]), "small": pa.array([[1]], pa.list_(pa.int8()))}
    result = Held(pa.table(columns).slice(0, rows))
    result.write(tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert [kind.value_type for kind in table.schema.types] == [pa.string(), pa.int64()]
    assert table.to_pylist() == [{"text": ["a", "b"], "small": [1]}][:rows]
    assert read_saved(tmp_path / "out.parquet").metadata == {"n_baskets": 7}
    pq.write_table(table.replace_schema_metadata({"orebody": '{"version": 2}'}), tmp_path / "new")
    with pytest.raises(ob.InputError, match="newer"):
        read_saved(tmp_path / "new")


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "xlsx", "csv.gz"])
def test_equal_rows_give_equal_bytes_however_they_are_batched(tmp_path, extension):
    whole = pa.table({"items": coded([["a"], ["a", "b"], []]), "x": [0.5, 1.0, 2.0]})
    with warnings.catch_warnings(action="error"):
        Held(whole).write(one := tmp_path / f"one.{extension}")
        Held(pa.concat_tables([whole[:1], whole[1:]])).write(two := tmp_path / f"two.{extension}")
    assert pa.input_stream(str(one)).read() == pa.input_stream(str(two)).read()


@pytest.mark.parametrize(
    "names", [["id"], ["id", "price", "a.b", "gaps", "text"], ["a.b", "items"]]
)
def test_parquet_has_dictionaries_for_values_that_repeat(tmp_path, names):
    rows = range(10_000)
    columns = {
        "id": list(rows),
        "price": [row / 7 for row in rows],
        "a.b": [row % 50 for row in rows],
        "gaps": [row % 50 or None for row in rows],
        "text": [str(row % 50) for row in rows],
        "items": [[row % 50] for row in rows],
    }
    result = Held({name: columns[name] for name in names})
    result.write(tmp_path / "out.parquet")
    file = pq.ParquetFile(tmp_path / "out.parquet")
    assert file.read().to_pydict() == result.table.to_pydict()
    coded = [file.metadata.row_group(0).column(n).has_dictionary_page for n in range(len(names))]
    assert coded == [name not in ("id", "price") for name in names]


def test_a_workbooks_numbers_are_spelled_as_its_library_would(tmp_path, monkeypatch):
    from orebody.files.write import xlsx

    rules = ob.association_rules([[1, 2, 3], [1, 2], [3]], min_count=1, min_confidence=0.1)
    rules.write(quick := tmp_path / "quick.xlsx")
    monkeypatch.setattr(xlsx, "_QuickWorksheet", xlsx.Worksheet)
    rules.write(plain := tmp_path / "plain.xlsx")
    assert quick.read_bytes() == plain.read_bytes()


def test_json_lines_have_no_nan_in_structs_or_maps(tmp_path):
    maps = pa.array(
        [[("a", math.nan)], [("b", math.inf)], None], pa.map_(pa.string(), pa.float64())
    )
    table = pa.table({"s": [{"x": [math.inf]}, {"x": [1.5, math.nan]}, None], "m": maps})
    with pytest.warns(ob.OrebodyWarning, match="Wrote null in 2 cells"):
        ob.Table(table[1:]).write(path := tmp_path / "x.jsonl")
    assert path.read_text() == '{"s":{"x":[1.5,null]},"m":[["b",null]]}\n{"s":null,"m":null}\n'


def test_xlsx_has_numbers_for_padded_decimals_and_for_categories(tmp_path):
    amounts = list(map(decimal.Decimal, ["1.5", "-100", "0.1234567890123456"]))
    table = {
        "amount": pa.array(amounts, pa.decimal128(38, 18)),
        "size": pa.array([38, 40, 38]).dictionary_encode(),
    }
    ob.Table(table).write(path := tmp_path / "x.xlsx")
    found = list(openpyxl.load_workbook(path).active.values)[1:]
    assert found == [(1.5, 38), (-100, 40), ("0.123456789012345600", 38)]


@pytest.mark.parametrize("extension", ["csv", "jsonl", "xlsx", "parquet"])
def test_text_in_views_is_written(tmp_path, extension):
    names = ["tea", "a name too long for a view"]
    ob.Table({"name": pa.array(names, pa.string_view())}).write(path := tmp_path / f"x.{extension}")
    assert [row["name"] for row in ob.read_table(path)] == names
