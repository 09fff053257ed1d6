"""Input that could be taken for something that it is not."""

import io
import re
import string
import uuid
import warnings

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
        ("1: tea jam\n2: ham\n3: rum oil salt\n", "id-lines"),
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


def test_blank_one_hot_rows_in_a_table(saved):
    path = saved("tea,jam,ham\n1,,1\n,,\n,,\n1,1,\n")
    for table in (ob.read_table(path), ob.read_table(path).select("tea", "jam").cache()):
        with pytest.raises(ob.InputError, match="2 blank rows"):
            ob.as_baskets(table)
    with pytest.warns(ob.OrebodyWarning, match="2 blank rows"):
        assert len(ob.as_baskets(ob.read_table(path, skip_bad_rows=True))) == 2
    with_ids = ob.read_table(saved("id,tea,jam\n7,1,\n8,,\n9,1,1\n,,\n")).drop("id")
    assert sets(with_ids) == [{"tea"}, set(), {"tea", "jam"}]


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


BODY = "tea,jam\ntea\nham,jam,tea\n"
PADDED = "tea,jam,\ntea,,\nham,jam,tea\n"
CLEAN = [{"tea", "jam"}, {"tea"}, {"ham", "jam", "tea"}]
CELLS = ["tea,jam", "tea", "ham,jam,tea", "ham,tea", "jam"]


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("Sales report\n" + BODY, None),
        ("Sales report,,\n" + PADDED, "lines"),
        ("till export, north shop\n" + BODY * 10, None),
        ("retail data\n1 2\n1\n3 2 1\n", None),
        ("Sales report\n1,tea,jam\n2,tea\n", "id-lines"),
    ],
)
def test_a_title_directly_above_the_baskets_is_refused(saved, text, layout):
    with pytest.raises(ob.InputError, match=r"(?s)a title.*--header.*--no-header"):
        ob.read_baskets(saved(text), layout=layout)
    every = text.count("\n")
    assert len(ob.read_baskets(saved(text), layout=layout, header=False)) == every
    assert len(ob.read_baskets(saved(text), layout=layout, header=True)) == every - 1


def test_comments_are_left_out_wherever_they_stand(saved):
    assert sets(saved("tea\n# Source: till 4\n# Day: 7\n" + BODY)) == [{"tea"}, *CLEAN]


@pytest.mark.parametrize(
    "text",
    [
        "rye bread\n" + BODY,
        "Rye bread\n" + BODY.title(),
        "rum\n" + "".join(f"{letter * 3}\ntea,jam\n" for letter in string.ascii_lowercase),
        "7\n" + "1 2\n" * 40,
        "1,2\n2,3\n3,4\n",
        '"jam, red",tea\n"ham, hot, cut",tea\ntea,"jam, red"\njam,tea\n',
        "a\nb\nc\na,b\na,c\nb,c\na,b,c\na\n",
    ],
)
def test_clean_files_raise_no_doubt(saved, text):
    with warnings.catch_warnings(action="error"):
        assert len(sets(saved(text, "baskets.txt"))) == text.count("\n")


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("Sales report\nMay,,\nItem 1,Item 2,Item 3\n" + PADDED, None),
        ('Values,\nid,items\n1,"tea,jam"\n2,tea\n3,"ham,jam,tea"\n', "id-lines"),
    ],
)
def test_a_title_above_a_header_is_skipped(saved, text, layout):
    assert sets(ob.read_baskets(saved(text), layout=layout)) == CLEAN


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("Item 3,Item 2,Item 1\n" + PADDED, None),
        ("Item,Item.1,Item.2\n" + PADDED, None),
        ("Item 1,Item 2,Item 3,Remarks\n" + PADDED, None),
        ("sep=;\n1;tea,jam\n2;tea\n3;ham,jam,tea\n", "id-lines"),
        ('sep=,\nid,items\n1,"tea,jam"\n2,tea\n3,"ham,jam,tea"\n', "id-lines"),
        ('id,items,\n1,"tea,jam",\n2,tea,\n3,"ham,jam,tea",\n', "id-lines"),
    ],
)
def test_a_spreadsheets_additions(saved, text, layout):
    assert sets(ob.read_baskets(saved(text), layout=layout)) == CLEAN


@pytest.mark.parametrize(
    ("text", "layout", "cause"),
    [
        ("```csv\n" + BODY + "```\n", None, "a title"),
        ("Here it is:\n\n```\n1,tea\n2,tea,jam\n3,jam\n```\n", "id-lines", "a title|a footer"),
        ("Item 1,Item 2,Remarks\ntea,jam,checked\ntea,,\n", None, "under Remarks"),
        ("Item(s),Item 1,Item 2\n2,tea,jam\n1,tea\n2,ham,tea\n", None, r"under Item\(s\)"),
        ("id\titems\tRemarks\n1\ttea,jam\tchecked\n", "id-lines", "under Remarks"),
        ('items,id\n"tea,jam",1\ntea,2\n', "id-lines", "--basket id --item items"),
        ("".join(f'{n},"{x}",ok\n' for n, x in enumerate(CELLS)), "id-lines", "whole baskets"),
        ("".join(f"{cell}\tchecked\n" for cell in CELLS), None, "--item column1 --item-sep ,"),
    ],
)
def test_fences_and_other_columns_are_refused(saved, text, layout, cause):
    with pytest.raises(ob.InputError, match=cause):
        ob.read_baskets(saved(text), layout=layout)


@pytest.mark.parametrize(
    "text",
    ["1,tea,jam\n2,tea\n", "T7 tea\nT9 jam\nT4 tea jam\n", "1 5 7\n2 5\n3 1 5\n4 7\n5 2 7\n"],
)
def test_ids_that_could_be_items_are_refused(saved, text):
    with pytest.raises(ob.InputError, match="--layout id-lines"):
        ob.read_baskets(saved(text))
    as_items = [set(re.findall(r"\w+", line)) for line in text.splitlines()]
    assert sets(ob.read_baskets(saved(text), layout="lines")) == as_items
    assert ids(ob.read_baskets(saved(text), layout="id-lines")) == re.findall(r"(?m)^\w+", text)


@pytest.mark.parametrize("options", [{"min_count": 1}, {"top": 50}, {"top": 99, "min_size": 2}])
def test_itemsets_saved_as_text_are_refused(tmp_path, options):
    baskets = [[item for item in range(16) if (item + 1) * n % 7 > 1] for n in range(9)]
    ob.frequent_itemsets(baskets, **options).write(path := tmp_path / "sets.txt")
    with pytest.raises(ob.InputError, match="saved itemsets"):
        ob.read_baskets(path)


@pytest.mark.parametrize("use", ["evaluate", "recommend"])
def test_new_baskets_are_told_of_items_that_only_look_like_the_rules(saved, use):
    rules = ob.association_rules([["rye bread", "tea"]] * 3, min_count=1)
    with pytest.warns(ob.OrebodyWarning, match="no-break space"):
        getattr(rules, use)(saved("rye\u00a0bread,tea\ntea\n"))


def test_a_stray_full_stop_is_pointed_out(saved):
    with pytest.warns(ob.OrebodyWarning, match="'tea' and 'tea.'"):
        ob.frequent_itemsets(saved("tea,jam\njam,tea.\ntea\n"), min_count=1)
