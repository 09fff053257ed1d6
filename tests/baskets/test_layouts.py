"""Files with columns or real lists."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import orebody as ob
from tests.baskets.views import ids, sets


def counts(baskets):
    found = ob.frequent_itemsets(baskets, min_count=1)
    return {"".join(map(str, row["items"])): row["count"] for row in found}


def test_order_lines(tmp_path):
    (path := tmp_path / "orders.csv").write_text("order,item,n\n1,a,1\n2,A,1\n1,b,1\n3,z,-1\n")
    baskets = ob.read_baskets(path, basket="ORDER", item="item", where="n > 0", ignore_case=True)
    assert counts(baskets) == {"A": 2, "b": 1, "Ab": 1}
    assert ids(baskets) == [1, 2]


@pytest.mark.parametrize("options", [{"basket": "order"}, {"item": "item"}, {"where": "n > 0"}])
def test_order_lines_need_both_columns(tmp_path, options):
    (path := tmp_path / "orders.csv").write_text("order,item,n\n1,a,1\n")
    with pytest.raises(ob.UsageError, match="both --basket and --item"):
        ob.read_baskets(path, **options)


@pytest.mark.parametrize(
    "body",
    [
        "1,1\n1,0\n0,0\n",
        "True,True\nTrue,False\nFalse,False\n",
        "t,t\nt,?\n?,?\n",
        "1.0,1\n1.0,\n0.0,\n",
    ],
)
def test_one_hot(tmp_path, body):
    (path := tmp_path / "hot.csv").write_text("a,b\n" + body)
    assert sets(ob.read_baskets(path, layout="one-hot", header=True)) == [{"a", "b"}, {"a"}, set()]


def test_one_hot_with_an_id_column(tmp_path):
    (path := tmp_path / "hot.csv").write_text("id,a,b\n7,1,1\n8,1,0\n")
    with pytest.raises(ob.InputError, match=r"(?s)'id' holds 7.*--basket"):
        sets(ob.read_baskets(path, layout="one-hot"))
    baskets = ob.read_baskets(path, layout="one-hot", basket="id")
    assert sets(baskets) == [{"a", "b"}, {"a"}]
    assert ids(baskets) == [7, 8]


def test_categorical(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y\na,b\nb,a\n")
    baskets = ob.read_baskets(path, layout="categorical")
    assert sets(baskets) == [{"x=a", "y=b"}, {"x=b", "y=a"}]
    assert {"items": ["x=a"], "count": 1, "support": 0.5} in list(
        ob.frequent_itemsets(baskets, 0.5)
    )


def test_categories_stay_as_typed(tmp_path):
    (path := tmp_path / "rows.csv").write_text("version,n\n1.10,1\n1.1,2\n,3\n2,0\n")
    baskets = ob.read_baskets(path, layout="categorical", where="n > 0")
    assert sets(baskets) == [{"version=1.10", "n=1"}, {"version=1.1", "n=2"}, {"n=3"}]


def test_parquet_lists(tmp_path):
    path = tmp_path / "baskets.parquet"
    pq.write_table(
        pa.table({"id": [1, 2, 3], "things": [[" a", "b"], [], ["a"]]}), path, row_group_size=2
    )
    for parts in (None, 5):
        assert sets(path, partitions=parts) == [{"a", "b"}, set(), {"a"}]
    assert sets(ob.read_baskets(path, where="id > 2")) == [{"a"}]
    assert ids(path) == [1, 2, 3]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ob.InputError, match="truncated"):
        ob.read_baskets(path)


def test_parquet_order_lines_name_the_options(tmp_path):
    pq.write_table(pa.table({"id": [1], "item": ["a"]}), path := tmp_path / "orders.parquet")
    with pytest.raises(ob.InputError, match=r"(?s)id, item.*--basket id --item item"):
        ob.read_baskets(path)


@pytest.mark.parametrize(
    "text", ["[1,2]\n\n[]\n[1]", '{"id":1,"x":[1,2]}\r\n{"x":[]}\r\n{"x":["1"]}\r\n']
)
def test_json_lines(tmp_path, text):
    (path := tmp_path / "baskets.jsonl").write_text(text)
    assert [row["items"] for row in ob.read_baskets(path)] == [[1, 2], [], [1]]


def test_bad_json_names_its_line(tmp_path):
    (path := tmp_path / "baskets.jsonl").write_bytes(b'["a"]\r\n["b"\r\n[["c"]]\r\n')
    with pytest.raises(ob.InputError, match="line 2, is not JSON"):
        sets(path)
    with pytest.warns(ob.OrebodyWarning, match="2 bad lines"):
        assert counts(ob.read_baskets(path, skip_bad_rows=True)) == {"a": 1}


def test_a_sheet_with_a_basket_a_row(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "baskets.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["whole milk", "jam, red"])
        sheet.write_row(2, 0, [7])
    assert sets(path) == [{"whole milk", "jam, red"}, {"7"}]


@pytest.mark.filterwarnings("ignore:Skipped . missing item")
@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("""["Ben's" 'tea'\n 'jam']""", {"Ben's", "tea", "jam"}),
        ("['jam' nan None 'tea']", {"jam", "tea"}),
        ("['jam', nan, 'None']", {"jam", "None"}),
        ("[1, null]", {"1"}),
        ("[  3 -53\n 112 nan]", {"3", "-53", "112"}),
        ("['a ... b' 'c']", {"a ... b", "c"}),
        ('{jam,"tea, iced",NULL}', {"jam", "tea, iced"}),
        ("{banana,nan bread,Ben's,12\" pizza}", {"banana", "nan bread", "Ben's", '12" pizza'}),
        ("['a', ' ', 'b']", {"a", "b"}),
        ('["a", 1.10]', {"a", "1.10"}),
        (r'["\ud83e\udd5b", "a\"]", "\ud83e"]', {"\U0001f95b", 'a"]', r"\ud83e"}),
        (r"(u'caf\xe9', 'Ben\'s',)", {"café", "Ben's"}),
        ("[('a', 1), ('b', 2)]", {"('a', 1)", "('b', 2)"}),
    ],
)
def test_the_items_of_a_list_in_a_cell(cell, items):
    baskets = ob.as_baskets({"cell": [cell, "['x', 'y']"]}, item="cell")
    assert sets(baskets) == [items, {"x", "y"}]


def test_arrays_of_numbers_as_pandas_saves_them(tmp_path):
    (path := tmp_path / "orders.csv").write_text("order,items\n1,[1 2 3]\n2,[ 3 10]\n3,[7]\n")
    assert sets(ob.read_baskets(path, item="items")) == [{"1", "2", "3"}, {"3", "10"}, {"7"}]
    path.write_text("items\n" + "[1 2 3]\n[2 3]\n[ 3 10]\n" * 5)
    with pytest.raises(ob.InputError, match="list in brackets"):
        sets(ob.read_baskets(path))


@pytest.mark.parametrize("cell", ["[  0   1 ... 998 999]", "['a' 'b' ... 'y' 'z']"])
def test_an_array_that_was_saved_in_short_is_refused(cell):
    with pytest.raises(ob.InputError, match="without the items in its middle"):
        sets(ob.as_baskets({"cell": [cell]}, item="cell"))


def test_nan_is_no_category():
    baskets = ob.as_baskets(pa.table({"x": [1.5, float("nan"), None]}), layout="categorical")
    with pytest.warns(ob.OrebodyWarning, match="Skipped 2 missing items"):
        assert [row["items"] for row in baskets] == [["x=1.5"], [], []]
