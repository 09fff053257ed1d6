"""A file as people really save it gives the clean file's table, or a message with the cause."""

import csv
import gzip
import io
import warnings
from datetime import date, time

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orebody as ob
from tests.tables.common import MANY, columns, read, rows, saved

CLEAN = "id,name,price\n1,Ann Lee,1.5\n2,Bob,2.25\n"
TABLE = {"id": [1, 2], "name": ["Ann Lee", "Bob"], "price": [1.5, 2.25]}

UNTIDY = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,name,price\n1,Ann Lee,"1,5"\n2,Bob,"2,25"\n',
    "aligned": '  id  name      price\n   1  "Ann Lee"   1.5 \n\t2 Bob\t2.25\n',
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": "id,name,price\r\n1,Ann Lee,1.5\r2,Bob,2.25\n",
    "no last line end": CLEAN.rstrip(),
    "byte order mark": "\ufeff" + CLEAN,
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": '"id", "name", "price"\n1,  "Ann Lee" , 1.5\n2, "Bob", "2.25"\n',
    "empty rows": "\n\nid,name,price\n,,\n1,Ann Lee,1.5\n\n  \n2,Bob,2.25\n , ,\n\n",
    "title": "Sales report\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "title with commas": "Sales, north, all shops, 2024\n\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Finance\n\n" + CLEAN,
    "comments": "# made by a script\n# twice\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "separator ends the header": CLEAN.replace("\n", ",\n", 1),
    "separator ends the rows": "id,name,price\n1,Ann Lee,1.5,\n2,Bob,2.25,\n",
}


@pytest.mark.parametrize("partitions", [None, 7])
@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_files_give_the_clean_table(tmp_path, form, partitions):
    table = read(tmp_path, UNTIDY[form], engine=ob.Local(partitions=partitions))
    assert columns(table) == TABLE
    assert columns(table.select("price")) == {"price": TABLE["price"]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;1,5\ny;2,25\n", {"column1": ["x", "y"], "column2": [1.5, 2.25]}),
        ("1,5;2,5\n3,5;4,5\n", {"column1": [1.5, 3.5], "column2": [2.5, 4.5]}),
        ("1,5 2,5\n3,5 4,5\n", {"column1": [1.5, 3.5], "column2": [2.5, 4.5]}),
        ("1,5\n2,3\n", {"column1": [1, 2], "column2": [5, 3]}),
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}),
        ("1.5 2\n3 4\n", {"column1": [1.5, 3.0], "column2": [2, 4]}),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("full name\nAnn Lee\nBo Ek\n", {"full name": ["Ann Lee", "Bo Ek"]}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": [1, 2], "tags": ["a;b", "c;d"]}),
        ("0,1\n0.5,1.5\n", {"0": [0.5], "1": [1.5]}),
        ("area,2023,2024\nnorth,5,6\n", {"area": ["north"], "2023": [5], "2024": [6]}),
        (",a,a\n0,x,y\n", {"column1": [0], "a": ["x"], "a_2": ["y"]}),
        (
            "x,,\ny,1,2\nz,3,4\n",
            {"column1": [*"xyz"], "column2": [None, 1, 3], "column3": [None, 2, 4]},
        ),
        ("a,b\n", {"a": [], "b": []}),
        ("1,?\n2,5\n3,6\n", {"column1": [1, 2, 3], "column2": [None, 5, 6]}),
        ("# made by a script\n1 2\n3 4\n", {"column1": [1, 3], "column2": [2, 4]}),
        ("Sales report,,\n,,\na,b,c\nx,y,z\n", {"a": ["x"], "b": ["y"], "c": ["z"]}),
        (
            'n,text\n1,5" nail\n2,"Hi" he said\n3,"a ""b"", c"\n',
            {"n": [1, 2, 3], "text": ['5" nail', '"Hi" he said', 'a "b", c']},
        ),
    ],
)
def test_separator_and_header_are_told_from_the_file(tmp_path, content, expected):
    assert columns(read(tmp_path, content)) == expected


def test_options_override_what_the_file_suggests(tmp_path):
    assert rows(read(tmp_path, "a,b\nc,d\n", header=False)) == [("a", "b"), ("c", "d")]
    assert columns(read(tmp_path, "1,2\n3,4\n", header=True)) == {"1": [3], "2": [4]}
    with pytest.raises(ob.InputError, match=r"semicolons or by commas(.|\n)*--sep"):
        read(tmp_path, "1,a;b\n2,c;d\n")
    assert rows(read(tmp_path, "1,a;b\n2,c;d\n", sep=",")) == [(1, "a;b"), (2, "c;d")]


@pytest.mark.parametrize("before", [2, MANY])
@pytest.mark.parametrize(
    ("bad", "after"),
    [("7,8\n", 2), ("7,8,9,10\n", 2), ("7,8,9,10\n", 0), ("End of report\n", 0), ("Total,,9\n", 0)],
)
def test_a_bad_row_is_refused_with_its_line_or_skipped_and_counted(tmp_path, bad, before, after):
    path = saved(tmp_path, "a,b,c\n\n" + "1,2,3\n" * before + bad + "4,5,6\n" * after)
    engine = ob.Local(partitions=3)
    with pytest.raises(
        ob.InputError, match=rf"table.csv, line {before + 3:,},(.|\n)*--skip-bad-rows"
    ):
        ob.read_table(path, engine=engine).select("a").to_arrow()
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        assert len(ob.read_table(path, skip_bad_rows=True, engine=engine)) == before + after


@pytest.mark.parametrize(
    "content", ["a,b\n1,2,3\n4,5,6\n", "a,b,c\n1,2\n3,4\n", "a,b\nx,y,z\nu,v,w\n"]
)
def test_a_header_of_another_width_is_not_taken_for_a_title(tmp_path, content):
    with pytest.raises(ob.InputError, match="line 2"):
        read(tmp_path, content).to_arrow()


def test_line_ends_in_values_that_start_late(tmp_path):
    late = [f'{n},"first\n{n},second"\n' for n in range(2000)]
    content = "n,text\n" + "1,plain words\n" * 40_000 + "".join(late)
    table = read(tmp_path, content, engine=ob.Local(partitions=100))
    assert columns(table)["text"][39_999:] == [
        "plain words",
        *(f"first\n{n},second" for n in range(2000)),
    ]


def test_a_quote_that_never_closes(tmp_path):
    with pytest.raises(ob.InputError, match="line 3, opens a quote"):
        read(tmp_path, 'a,b\n1,x\n2,"y\n3,z\n').to_arrow()


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_compressed_files_are_read_whole_or_refused(tmp_path, codec):
    content = "n\n" + "".join(f"{n}\n" for n in range(MANY))
    packed = pa.compress(content.encode(), codec, asbytes=True)
    assert len(read(tmp_path, packed, "table.csv.z")) == MANY
    with pytest.raises(ob.InputError, match="truncated"):
        read(tmp_path, packed[:-20], "table.csv.z").write(tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    content = ("n,name\n" + "1,plain\n" * 50_000 + "2,Zoë\n").encode(encoding)
    with pytest.raises(ob.InputError, match="--encoding"):
        len(read(tmp_path, content))
    assert rows(read(tmp_path, content, encoding=encoding))[-1] == (2, "Zoë")


def test_several_files_are_matched_by_name(tmp_path):
    saved(tmp_path, "", "0.csv")
    saved(tmp_path, "a,b\n1,x\n", "1.csv")
    saved(tmp_path, "Report\n\nB;a\ny;2\n", "2.csv")
    saved(tmp_path, gzip.compress(b"a,b\n"), "3.csv.gz")
    for number in range(4, 20):
        saved(tmp_path, "a,b\n3,z\n", f"4-{number:02}.csv")
    saved(tmp_path, "b,a\nw,4.5\n", "5.csv")
    assert rows(ob.read_table(tmp_path)) == [(1, "x"), (2, "y"), *[(3, "z")] * 16, (4.5, "w")]
    saved(tmp_path, "a,c\n1,2\n", "6.csv")
    with pytest.raises(ob.InputError, match=r"6.csv has other columns .* lacks b and adds c"):
        len(ob.read_table(tmp_path))


def test_a_value_in_the_spare_last_column_is_kept(tmp_path):
    table = read(tmp_path, "a,\n" + "1,\n" * MANY + "2,note\n")
    assert rows(table)[-1] == (2, "note")


def test_a_number_too_large_for_a_format_of_time_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.cell(1, 1, 1e15).number_format = "[h]:mm"
    book.save(path := tmp_path / "times.xlsx")
    with pytest.raises(ob.InputError, match="too large for its cell's format"):
        list(ob.read_table(path))


@pytest.mark.parametrize("born", [date(1950, 1, 2), date(1850, 1, 2)])
def test_a_workbooks_date_before_1900_is_refused_or_missing(tmp_path, born):
    book = openpyxl.Workbook()
    for row in [("id", "born", "at"), (1, born, time(9, 30)), (2, date(1885, 6, 1), time(0, 0))]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    known = born if born.year > 1900 else None
    with pytest.raises(ob.InputError, match=f"row {3 if known else 2}, has a date") as refusal:
        ob.read_table(path).to_arrow()
    (keywords,) = refusal.value.readings.values()
    found = columns(ob.read_table(path, **keywords))
    assert found == {"id": [1, 2], "born": [known, None], "at": ["09:30:00", "00:00:00"]}


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Sales report"],
        [],
        ["id", "name", "price"],
        [1, "Ann Lee", 1.5],
        [2, "Bob", 2.25],
    ]:
        book.active.append(row)
    codes = book.create_sheet("Codes")
    for row in [["code", "note"], ["007", "a;b"], [12, "c;d"]]:
        codes.append(row)
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(ob.InputError, match=r"(?s)--sheet Sheet\n.*--sheet Codes"):
        ob.read_table(path)
    assert columns(ob.read_table(path, sheet="Sheet", engine=ob.Local(partitions=4))) == TABLE
    assert rows(ob.read_table(path, sheet="codes")) == [("007", "a;b"), ("12", "c;d")]
    book.remove(codes)
    book.create_sheet("Empty", 0)
    book.save(path)
    assert columns(ob.read_table(path)) == TABLE


@pytest.mark.parametrize("content", ["", "\n\n", ",,\n"])
def test_an_empty_file(tmp_path, content):
    with pytest.raises(ob.InputError, match="is empty"):
        read(tmp_path, content)


def test_too_many_columns(tmp_path):
    with pytest.raises(ob.InputError, match="limit is 50,000"):
        read(tmp_path, "1," * 60_000)


cells = st.text('ab1,;"\n\r\t |é', max_size=5).map(lambda text: f"x{text}y")


@settings(max_examples=120)
@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([None, 5]),
)
def test_whatever_python_writes_is_read_back(
    tmp_path_factory, pairs, sep, end, quoting, partitions
):
    table = [(number, *pair) for number, pair in enumerate(pairs)]
    text = io.StringIO()
    for row in [("n", "p", "q"), *table]:
        # Python quotes only the line ends that it is told to write.
        line = io.StringIO()
        csv.writer(line, delimiter=sep, quoting=quoting).writerow(row)
        text.write(line.getvalue()[:-2] + end)
    engine = ob.Local(partitions=partitions)
    assert rows(read(tmp_path_factory.getbasetemp(), text.getvalue(), engine=engine)) == table


@settings(max_examples=400)
@given(st.text('a1.,;"\n\r\t -#é', max_size=40), st.booleans())
def test_any_text_is_read_the_same_however_it_is_cut_or_else_refused(tmp_path_factory, text, skip):
    def outcome(partitions):
        try:
            engine = ob.Local(partitions=partitions)
            return columns(
                read(tmp_path_factory.getbasetemp(), text, skip_bad_rows=skip, engine=engine)
            )
        except ob.InputError:
            return "refused"

    with warnings.catch_warnings(action="ignore"):
        assert outcome(None) == outcome(4)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("header", ["who,item", ",item"])
def test_a_repeated_header_is_no_row(tmp_path, header, mark):
    content = f"{header}\nann,tea\nbob,item\n{mark}{header}\ncy,jam\n"
    with pytest.raises(ob.InputError, match="line 4, repeats the header"):
        rows(read(tmp_path, content, header=True))
    table = read(tmp_path, content, header=True, skip_bad_rows=True)
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        assert rows(table) == [("ann", "tea"), ("bob", "item"), ("cy", "jam")]
    assert rows(table.select(table.columns[0])) == [("ann",), ("bob",), ("cy",)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_lines_are_known_by_their_start(tmp_path, monkeypatch, pack):
    content = pack(b'{"a":1,"b":2}\n{"a":3,"b":4}\n')
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    for path in ("-", saved(tmp_path, content, "a.txt"), saved(tmp_path, content, "a.json")):
        assert columns(ob.read_table(path)) == {"a": [1, 3], "b": [2, 4]}


def test_a_table_in_memory_is_no_path():
    table = pa.table({"a": [1]})
    for data in (table, table.to_pandas(), table.to_pydict()):
        with pytest.raises(ob.UsageError, match=r"ob\.Table\(data\)"):
            ob.read_table(data)


@pytest.mark.parametrize("count", [3, 300])
def test_numbers_as_a_header(tmp_path, count):
    body = "".join(f"{10 + n % 7},{n % 11},{n * 3}\n" for n in range(count))
    assert read(tmp_path, "2022,2023,2024\n" + body).columns == ["2022", "2023", "2024"]
    with pytest.raises(ob.InputError, match=r"(?s)could name the columns.*--header.*--no-header"):
        read(tmp_path, "0,1,2\n" + body)
    assert len(read(tmp_path, "0,1,2\n" + body, header=True)) == count
    assert len(read(tmp_path, "0,1\n" + "1,1\n0,0\n0,1\n" * count)) == 1 + 3 * count


def test_a_short_first_row_is_no_title_without_a_header(tmp_path):
    assert len(read(tmp_path, "alice,,,\nbob,x,y,z\ncy,1,2,3\ndi,4,5,6\n", header=False)) == 4


def test_two_colons_separate(tmp_path):
    assert rows(read(tmp_path, "1::F::25\n2::M::56\n")) == [(1, "F", 25), (2, "M", 56)]


def test_a_value_that_recurs_in_its_column_is_no_name(tmp_path):
    assert len(read(tmp_path, "ham\tsee you\nspam\twin now\nham\tok then\n")) == 3


@pytest.mark.parametrize("body", ["1,0\n5,5\n6,5\n", "2,3\n4,5\n", "0,0\n1,1\n9,8\n8,9\n"])
def test_points_may_start_with_0_and_1(tmp_path, body):
    assert rows(read(tmp_path, "0,1\n" + body))[0] == (0, 1)
    with pytest.raises(ob.InputError, match="could name the columns"):
        read(tmp_path, "0,1\n1,2\n3,4\n5,6\n")


def test_an_address_is_no_name(tmp_path):
    assert len(read(tmp_path, "ann@x.org,Oslo\nbo@y.org,Rome\ncy@x.org,Rome\n")) == 3


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("land,2021\nPeru,1.5\nMali,2.25\n", {"land": "Peru", "2021": 1.5}),
        ("Ann,2021\nBob,1800\nCy,2500\n", {"column1": "Ann", "column2": 2021}),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', {"column1": 1, "x": 5, "y": 6}),
        ("x,y\nfiat,5,6\nford,7,8\nseat,1,2\n", {"column1": "fiat", "x": 5, "y": 6}),
        ("k\tv\n" + "a\tone, two or 3\n" * 30, {"k": "a", "v": "one, two or 3"}),
        ("k;v\n" + "a;b,c,d\n" * 30, {"k": "a", "v": "b,c,d"}),
        (",Sales,,\n,May,,\na,b,c,d\n" + "1,2,3,4\n" * 4, {"a": 1, "b": 2, "c": 3, "d": 4}),
    ],
    ids=["a year", "no year", "R's numbers", "R's names", "tabs", "semicolons", "indented titles"],
)
def test_the_first_row_of_data(tmp_path, text, first):
    (path := tmp_path / "in.txt").write_text(text)
    assert next(iter(ob.read_table(path))) == first


def test_one_year_above_other_whole_numbers_is_refused(tmp_path):
    (path := tmp_path / "in.csv").write_text("land,2021\nPeru,33000000\nMali,21000000\n")
    with pytest.raises(ob.InputError, match="could name the columns"):
        ob.read_table(path)


@pytest.mark.parametrize("weights", [[1.125, 250, 2.375], ["1.125", 250, "2.375"]])
def test_only_a_workbooks_text_can_be_thousands_or_fractions(tmp_path, weights):
    book = openpyxl.Workbook()
    for row in [("item", "weight"), *zip(["tea", "jam", "pot"], weights, strict=True)]:
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    expected = list(map(type(weights[0]), weights))
    assert columns(ob.read_table(path))["weight"] == expected
