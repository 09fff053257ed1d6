"""Each format and wrapping gives the plain file's table, and leaves nothing behind."""

import csv
import datetime
import gc
import gzip
import io
import json
import lzma
import re
import tempfile
import zipfile

import openpyxl
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orebody as ob
from orebody.files.read.conversions import json_array_to_lines
from orebody.files.read.dataset import Dataset
from orebody.files.read.grid import rows_of
from orebody.files.read.inputs import find_inputs
from orebody.files.read.jsonl import read_lists
from orebody.files.read.read_options import ReadOptions
from orebody.files.read.scan import Output
from tests.tables.common import columns, read, rows, saved

ROWS = [{"n": n, "name": f"Zoë {n}"} for n in range(900)]
TABLE = pa.Table.from_pylist(ROWS)
TEXT = "n,name\n" + "".join(f"{row['n']},{row['name']}\n" for row in ROWS)


def written(write):
    write(TABLE, stream := io.BytesIO())
    return stream.getvalue()


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(lines, merged=(), hidden=None):
    book = openpyxl.Workbook()
    sheet = book.active
    if hidden:
        sheet.append(["secret"])
        sheet.sheet_state, sheet = hidden, book.create_sheet("Shown")
    for line in lines:
        sheet.append(line)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


FORMS = {
    "unicode.txt": TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian.csv": f"\ufeff{TEXT}".encode("utf-16-be"),
    "unicode.csv.gz": gzip.compress(TEXT.encode("utf-16")),
    "unicode.jsonl": "\n".join(map(json.dumps, ROWS)).encode("utf-16"),
    "table.csv.xz": lzma.compress(TEXT.encode()),
    "table.zip": zipped({"a/": "", "a/t.csv": TEXT, "__MACOSX/a/._t.csv": "x", "README": "x"}),
    "parquet.zip": zipped({"t.parquet": written(pq.write_table)}),
    "book.xlsx.zip": zipped(
        {"t.xlsx": workbook([["n", "name"], *(list(r.values()) for r in ROWS)])}
    ),
    "table.feather": written(pyarrow.feather.write_feather),
    "array.json": json.dumps(ROWS).encode(),
    "indented.json.gz": gzip.compress(json.dumps(ROWS, indent=2).encode()),
    "array.zip": zipped({"t.json": json.dumps(ROWS)}),
    "colons.dat": TEXT.replace(",", "::").encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, name):
    sep = "::" if name == "colons.dat" else None
    table = read(tmp_path, FORMS[name], name, sep=sep, engine=ob.Local(partitions=3))
    assert table.to_arrow().to_pylist() == ROWS


@pytest.mark.parametrize("name", ["table.csv.xz", "table.zip", "table.feather", "array.json"])
def test_a_truncated_file_is_refused(tmp_path, name):
    with pytest.raises(ob.InputError, match=rf"{name} (is truncated|cannot be read as)"):
        read(tmp_path, FORMS[name][:-40], name).to_arrow()


def test_a_zip_of_several_tables_is_refused(tmp_path):
    with pytest.raises(ob.InputError, match=r"holds a.csv, b.csv"):
        read(tmp_path, zipped({"a.csv": TEXT, "b.csv": TEXT}), "two.zip")


def test_a_long_separator_stays_within_quotes(tmp_path):
    table = read(tmp_path, 'a::b\n"x::y"::1:2\n', sep="::", header=True)
    assert rows(table) == [("x::y", "1:2")]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_of_baskets(tmp_path, indent):
    path = saved(tmp_path, json.dumps([["tea", "jam"], ["tea"]], indent=indent), "baskets.json")
    found = ob.frequent_itemsets(ob.read_baskets(path), min_count=2)
    assert [(row["items"], row["count"]) for row in found] == [(["tea"], 2)]
    assert columns(ob.read_table(path)) == {"items": [["tea", "jam"], ["tea"]]}


def test_json_lists_keep_their_spelling():
    found = read_lists(b'{"id":1,"x":[1.10,"a",null]}\n\n{"x":null}\n{"x":7}\n', "x", ["id"])
    assert found.lists.to_pylist() == [["1.10", "a", None], None]
    assert (found.ids.to_pylist(), found.bad_lines) == (["1"], [3])
    assert read_lists(b"[1,2]\n[]\n", None).lists.to_pylist() == [[1, 2], []]


ARFF = """% A comment
@RELATION weather
@attribute\t'the sky'\t{sunny, 'very wet'}
@attribute degrees integer [0,40]
@attribute day date "yyyy-MM-dd"
@data
"""


def test_a_comma_may_follow_the_name_of_an_arff_attribute(tmp_path):
    (path := tmp_path / "x.arff").write_text("@relation r\n@attribute tea, {y,n}\n@data\ny\n")
    assert list(ob.read_table(path)) == [{"tea": "y"}]


def test_arff_dense_and_sparse(tmp_path):
    data = "'very wet',1.5,2024-01-31\n?,?,?\n% skip\n{1 7, 2 2024-02-01}\n"
    assert columns(read(tmp_path, ARFF + data, "weather.txt")) == {
        "the sky": ["very wet", None, "sunny"],
        "degrees": [1.5, None, 7],
        "day": ["2024-01-31", None, "2024-02-01"],
    }
    with pytest.raises(ob.InputError, match=r"cannot be read as ARFF.*foggy"):
        read(tmp_path, ARFF + "foggy,1,?\n", "weather.arff")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_passed_over(tmp_path, state, recwarn):
    content = workbook([["a", "b"], [1, 2]], hidden=state)
    assert rows(read(tmp_path, content, "book.xlsx")) == [(1, 2)]
    assert not recwarn


@pytest.mark.parametrize("margin", [0, 2])
def test_a_merged_id_is_on_every_line_but_a_merged_amount_is_not(tmp_path, margin):
    lines = [["order", "item", "fee"], [7, "tea", 5], [None, "jam"], [None, "egg"], [8, "tea", 4]]
    lines = [[]] * margin + [[None] * margin + line for line in lines]
    merged = ["C4:C6", "E4:E6"] if margin else ["A2:A4", "C2:C4"]
    table = read(tmp_path, workbook(lines, merged), "book.xlsx")
    assert rows(table) == [(7, "tea", 5), (7, "jam", None), (7, "egg", None), (8, "tea", 4)]


@pytest.mark.parametrize("name", ["book.xlsx", "array.json", "parquet.zip"])
def test_copies_share_one_folder_and_go_with_their_table(tmp_path, monkeypatch, name):
    content = FORMS.get(name) or workbook([["a", "b"], [1, 2]])
    (inputs := tmp_path / "inputs").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    for number in range(30):
        saved(inputs, content, f"{number}-{name}")
    gc.collect()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = len(psutil.Process().open_files())
    table = ob.read_table(inputs)
    assert len(table) % 30 == 0
    assert len(list(scratch.iterdir())) <= 2 and len(psutil.Process().open_files()) <= before + 2
    del table
    gc.collect()
    assert not [path for path in scratch.rglob("*") if path.is_file()]


def test_a_long_value_leaves_the_csv_module_alone(tmp_path):
    limit, value = csv.field_size_limit(), "x" * 200_000
    with pytest.raises(ob.InputError, match="line 3, has 3 values"):
        read(tmp_path, f'a,b\n1,"{value}"\n1,2,3\n4,5\n').to_arrow()
    assert csv.field_size_limit() == limit < len(value)


@given(st.lists(st.lists(st.text('a,"\r\n ', max_size=4), max_size=3), max_size=4))
def test_records_are_cut_as_the_csv_module_writes_them(table):
    csv.writer(text := io.StringIO()).writerows(table)
    tidy = [[re.sub("\r\n?", "\n", cell).strip() for cell in row] or [""] for row in table]
    assert [row.cells for row in rows_of(text.getvalue(), ",", empty=True)] == tidy


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n" + "1,x\n" * 100_000 + f"2,{'y' * 9_000_000}\n", "a line of"),
        (",".join(f"c{n}" for n in range(6000)) + ("\n1" + ",1" * 5999) * 3, "6,000 columns"),
    ],
    ids=["long", "wide"],
)
def test_what_memory_cannot_hold_is_refused_with_a_limit_that_can(tmp_path, content, cause, pack):
    path = saved(tmp_path, pack(content.encode()))
    with pytest.raises(ob.TooLargeError, match=cause) as refusal:
        ob.read_table(path, engine=ob.Local(memory="400MB")).to_arrow()
    enough = ob.Local(memory=re.search(r"--memory (\w+)", str(refusal.value))[1])
    assert ob.read_table(path, engine=enough).to_arrow().num_rows == len(content.splitlines()) - 1


def test_a_very_wide_table_is_read_in_blocks_of_many_rows(tmp_path):
    header = ",".join(f"c{n}" for n in range(20_000))
    path = saved(tmp_path, header + ("\n1" + ",1" * 19_999) * 128)
    table = ob.read_table(path, engine=ob.Local(memory="400MB"))
    assert len(list(table.select("c7").batches())) <= 4


def test_a_scan_keeps_the_fingerprint_that_stored_checkpoints_hold(tmp_path):
    path = saved(tmp_path, "tea\n1\n")
    dataset = Dataset(find_inputs(path), ReadOptions())
    scan = dataset.scan([Output("tea", "tea", dataset.formats["tea"])])
    file = f"InputFile(path={str(path)!r}, name={str(path)!r}, size=6, compression=None, "
    file += "format='text')"
    assert scan.fingerprint().partition(" ")[2] == (
        f"Scan(files=[{file}], reader=Delimited(files=({file},), options=ReadOptions(sep=None, "
        "encoding='utf-8', header=None, missing=(), types={}, skip_bad_rows=False, "
        "skip_missing=False, ignore_case=False, sheet=None), layout=Layout(sep=',', "
        "names=('tea',), header=True, title_lines=0, lines_before_rows=1, spare=False, "
        "multiline=False, header_cells=('tea',)), head=b'tea\\n'), outputs=[Output(name='tea', "
        "column='tea', format=Number(type=DataType(int64), decimal=None, group=''))], checks={}, "
        "declared={}, skip_bad_rows=False, survey=False, enough_rows=None)"
    )


def test_a_damaged_parquet_page_is_refused(tmp_path):
    pq.write_table(
        TABLE, path := tmp_path / "t.parquet", write_page_checksum=True, compression="none"
    )
    path.write_bytes(path.read_bytes().replace(b" 450", b" 451", 1))
    with pytest.raises(ob.InputError, match="damaged"):
        ob.read_table(path).to_arrow()


@pytest.mark.parametrize("store_schema", [False, True])
def test_sparks_timestamps_keep_their_year(tmp_path, store_schema):
    times = {"t": [datetime.datetime.max, datetime.datetime(1600, 1, 1)]}
    path = tmp_path / "x.parquet"
    pq.write_table(
        pa.table(times), path, use_deprecated_int96_timestamps=True, store_schema=store_schema
    )
    assert columns(ob.read_table(path)) == times


@pytest.mark.parametrize(("names", "cause"), [("", "no columns"), ("aba", "columns called a")])
def test_parquet_needs_a_name_for_each_column(tmp_path, names, cause):
    pq.write_table(pa.table([[1]] * len(names), list(names)), path := tmp_path / "x.parquet")
    with pytest.raises(ob.InputError, match=cause):
        ob.read_table(path)


def test_a_folders_name_may_be_escaped_or_lack_its_value(tmp_path):
    for name in ("shop%20id=", "shop%20id=7"):
        (tmp_path / name).mkdir()
        pq.write_table(pa.table({"n": [1]}), tmp_path / name / "x.parquet")
    assert columns(ob.read_table(tmp_path)) == {"n": [1, 1], "shop id": [None, 7]}


def test_polars_categories_are_read_from_feather_and_written_to_parquet(tmp_path):
    data = {"name": ["a", "b"], "size": ["S", "M"], "items": [["tea"], ["jam", "tea"]]}
    kinds = {"name": pl.String, "size": pl.Enum(["S", "M"]), "items": pl.List(pl.Categorical)}
    (frame := pl.DataFrame(data, kinds)).write_ipc(path := tmp_path / "x.arrow")
    assert columns(ob.read_table(path)) == data
    ob.Table(frame).write(path := tmp_path / "x.parquet")
    assert pq.read_table(path).to_pydict() == data


def test_a_type_that_parquet_lacks_is_refused(tmp_path):
    table = pa.table({"tags": [{}]})
    with pytest.raises(ob.UsageError, match=r"Parquet has no type.*tags"):
        ob.Table(table).write(tmp_path / "x.parquet")
    pyarrow.feather.write_feather(table, tmp_path / "x.feather")
    with pytest.raises(ob.InputError, match=r"cannot be read as Feather.*tags"):
        ob.read_table(tmp_path / "x.feather")


def test_arff_as_weka_reads_it(tmp_path):
    text = r"""@relation r % A shop's
@attribute 'Ben\'s cut' { '5 % off', 'none' } % It's {new}
@attribute Ann's string
@data
'5 % off',50% % The first
none,'a\' % b'
"""
    assert columns(read(tmp_path, text, "x.arff")) == {
        "Ben's cut": ["5 % off", "none"],
        "Ann's": ["50%", "a' % b"],
    }


@pytest.mark.parametrize(
    ("values", "row", "cause"),
    [
        ("a,b", "'5% off'", "line 5: Data value 5% off not found"),
        ("a,b", "a,5%s", "line 5: Bad @DATA instance format: a,5%s"),
        ("a,b", "x" * 200_000, "line 5: field larger"),
        ("a," * 40 + "not quoted", "a", "line 2: Bad @ATTRIBUTE type"),
    ],
    ids=range(4),
)
def test_bad_arff_is_refused_with_its_line(tmp_path, values, row, cause):
    with pytest.raises(ob.InputError, match=cause):
        read(tmp_path, f"@relation r\n@attribute x {{{values}}}\n@data\na\n{row}\n", "x.arff")


def test_half_a_surrogate_pair_makes_a_bad_line_of_baskets(tmp_path):
    (path := tmp_path / "x.jsonl").write_text('["tea"]\n["\\uD83E"]\n')
    with pytest.raises(ob.InputError, match="line 2, is not JSON"):
        list(ob.read_baskets(path))


def test_a_list_among_texts_keeps_its_letters(tmp_path):
    assert columns(read(tmp_path, '{"a":"é"}\n{"a":["é"]}\n', "x.jsonl")) == {"a": ["é", '["é"]']}


@pytest.mark.parametrize("text", ['[{"a":1},\n{"a":2},\n', "[[1],[2],", "[[1],[2]"])
def test_a_json_array_that_was_cut_short_is_refused(tmp_path, text):
    with pytest.raises(ob.InputError, match="cannot be read as a JSON array"):
        read(tmp_path, text, "x.json")


def test_a_temporary_folders_name_adds_nothing_to_a_json_array(tmp_path):
    (folder := tmp_path / "job=7").mkdir()
    (folder / "array").write_text('[{"a":1}]')
    json_array_to_lines(str(folder / "array"), str(folder / "lines"))
    assert (folder / "lines").read_text() == '{"a":1}\n'
