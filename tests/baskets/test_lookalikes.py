"""Input that could be taken for something that it is not."""

import io
import uuid

import pandas as pd
import pytest
import xlsxwriter

import orebody as ob
from tests.baskets.views import ids, sets


@pytest.fixture
def saved(tmp_path):
    def save(text, name="baskets.csv"):
        (path := tmp_path / name).write_text(text)
        return path

    return save


@pytest.mark.parametrize("mine", [ob.frequent_itemsets, ob.association_rules])
def test_results_are_not_baskets(tmp_path, mine):
    result = mine([["a", "b"], ["a"], ["b"]], min_count=1)
    paths = [tmp_path / f"result.{end}" for end in ("parquet", "csv", "tsv", "jsonl", "xlsx")]
    for path in paths:
        result.write(path)
    for form in (*paths, result, result.to_pandas(), result.to_arrow(), ob.read_table(paths[0])):
        with pytest.raises(ob.InputError, match=r"(?s)not baskets.*ob\.load"):
            ob.as_baskets(form)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("tea,jam,ham\nY,N,N\nY,Y,N\nN,Y,Y\n", "one-hot"),
        ("tea,jam,ham\nx,,\nX,x,\n,x,x\n", "one-hot"),
        ("T1,milk,tea\nT2,milk\nT3,tea\nT4,jam,tea\n", "id-lines"),
        ("".join(f"{uuid.uuid5(uuid.NAMESPACE_OID, str(n))},a,b\n" for n in range(30)), "layout"),
    ],
)
def test_other_layouts_are_not_lines(saved, text, advice):
    with pytest.raises(ob.InputError, match=advice):
        ob.read_baskets(saved(text))


def test_blank_one_hot_rows(saved):
    path = saved("tea,jam,ham\n1,,\n,,\n,,\n1,1,\n")
    with pytest.raises(ob.InputError, match="2 blank rows"):
        ob.read_baskets(path, layout="one-hot")
    with pytest.warns(ob.OrebodyWarning, match="2 blank rows"):
        assert len(ob.read_baskets(path, layout="one-hot", skip_bad_rows=True)) == 2
    assert len(ob.read_baskets(saved("a,b\n1,\n0,\n1,1\n"), layout="one-hot")) == 3
    assert len(ob.read_baskets(saved("a,b\n1,0\n1,1\n,\n"), layout="one-hot")) == 2


def test_numbered_one_hot_columns(saved):
    path = saved("101,102,103\n1,0,1\n0,1,1\n")
    with pytest.raises(ob.InputError, match="--header"):
        sets(ob.read_baskets(path, layout="one-hot"))
    assert sets(ob.read_baskets(path, layout="one-hot", header=True))[0] == {"101", "103"}


def test_id_lines_with_brackets(saved):
    with pytest.raises(ob.InputError, match="brackets"):
        ob.read_baskets(saved("order,items\n1,\"['a', 'b']\"\n"), layout="id-lines")


@pytest.mark.parametrize("more", [0, 3])
@pytest.mark.parametrize("mark", ",\t")
def test_id_lines_with_semicolons_between_items(saved, mark, more):
    text = "Transaction,Items\nT1,milk;tea\nT2,milk\n" + "T3,a;b\n" * more
    baskets = ob.read_baskets(saved(text.replace(",", mark)), layout="id-lines")
    assert sets(baskets) == [{"milk", "tea"}, {"milk"}] + [{"a", "b"}] * more


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["whole milk"], ["tea"]], [{"whole milk"}, {"tea"}]),
        ([["a;b", "c"], ["a;b", "d|e"]], [{"a;b", "c"}, {"a;b", "d|e"}]),
        ([["whole milk,tea"], ["tea"]], [{"whole milk", "tea"}, {"tea"}]),
    ],
)
def test_a_sheets_cells(tmp_path, rows, expected):
    with xlsxwriter.Workbook(path := tmp_path / "baskets.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    assert sets(path) == expected


def test_json_ids(saved):
    text = '{"id":"o7","items":["a"]}\n{"id":8,"items":null}\n{"items":[],"id":9}\n'
    assert ids(saved(text, "baskets.jsonl")) == ["o7", "9"]


def test_json_on_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'["a","b"]\n["a"]\n')))
    assert sets(ob.read_baskets("-")) == [{"a", "b"}, {"a"}]


def test_a_frame_is_not_a_path():
    with pytest.raises(ob.UsageError, match="Pass a frame straight"):
        ob.read_baskets(pd.DataFrame({"order": [1], "item": ["a"]}), basket="order", item="item")
