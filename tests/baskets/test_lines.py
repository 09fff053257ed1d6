import gzip
import io
import os
import random
import sys
import threading

import pyarrow as pa
import pytest

import orebody as ob
from orebody.files.read import lines
from orebody.patterns.baskets.line_files import with_spaces_in_items
from tests.baskets.views import ids, partitions, sets

SHOP = [{"whole milk", "rye bread"}, {"whole milk"}, {"jam", "rye bread", "tea"}]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="baskets.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "whole milk,rye bread\nwhole milk\njam,rye bread,tea\n",
        "whole milk;rye bread\nwhole milk\njam;rye bread;tea",
        "whole milk\trye bread\r\nwhole milk\r\njam\trye bread\ttea\r\n",
        "whole milk|rye bread\rwhole milk\rjam|rye bread|tea\r",
        '"whole milk" "rye bread"\n"whole milk"\njam  "rye bread" tea\n',
        "\ufeffwhole milk,rye bread,\n\n,,\nwhole milk,,\n  \njam,rye bread,tea\n\x1a",
        ' whole milk , "rye bread" \n\u00a0whole milk\njam,\trye bread,tea,jam\n',
        '"whole milk","rye bread",""\n"","",""\n"whole milk","",""\n"jam","rye bread","tea"\n',
        '"whole milk,rye bread"\nwhole milk\n"jam,rye bread,tea"\n',
        "sep=;\nwhole milk;rye bread\nwhole milk\njam;rye bread;tea\n",
        "Item 1,Item 2,Item 3\nwhole milk,rye bread,\nwhole milk,,\njam,rye bread,tea\n",
        "0,1,2\nwhole milk,rye bread,\nwhole milk,,\njam,rye bread,tea\n",
        "items\nwhole milk,rye bread\nwhole milk\njam,rye bread,tea\n",
        "whole milk,rye bread\n\ufeffwhole milk\njam,rye bread,tea\n",
    ],
)
@pytest.mark.parametrize("parts", [None, 50])
def test_files_as_people_save_them(saved, text, parts):
    assert sets(saved(text), partitions=parts) == SHOP


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2 3 \n2\t3\n", [{"1", "2", "3"}, {"2", "3"}]),
        ('"a,b",c\nc,"say ""hi"""\n', [{"a,b", "c"}, {"c", 'say "hi"'}]),
        ('12" pizza,cola\n"big" box,cola\n', [{'12" pizza', "cola"}, {'"big" box', "cola"}]),
        ("milk 1,5%;tea\ntea;jam\n", [{"milk 1,5%", "tea"}, {"tea", "jam"}]),
        (
            "Ray, A\tLee, B\nLee, B\tKim, C\tRay, A\n",
            [{"Ray, A", "Lee, B"}, {"Lee, B", "Kim, C", "Ray, A"}],
        ),
        ("caf\u00e9,tea\ncafe\u0301\n", [{"caf\u00e9", "tea"}, {"caf\u00e9"}]),
        ("item1,item2\nitem3\nitem2,item3\n", [{"item1", "item2"}, {"item3"}, {"item2", "item3"}]),
        ("a,b\nc,d\n", [{"a", "b"}, {"c", "d"}]),
        ("0,1\n1,0\n", [{"0", "1"}, {"0", "1"}]),
        (
            "tea (green),jam (red)\n(new) tea,jam (red)\n",
            [{"tea (green)", "jam (red)"}, {"(new) tea", "jam (red)"}],
        ),
        ("", []),
        ("\n,,\n", []),
    ],
)
def test_items_keep_their_identity(saved, text, expected):
    assert sets(saved(text)) == expected


@pytest.mark.parametrize(
    "top", ["Sales report,,\n,,\n", "Shop\nMay 2024\n\n", "# Source: till 4\n"]
)
def test_a_comment_or_a_title_that_is_set_apart_is_left_out(saved, top):
    path = saved(top + "tea,jam\ntea\n" * 10)
    assert sets(path, partitions=9) == [{"tea", "jam"}, {"tea"}] * 10
    assert len(ob.read_baskets(path, header=False)) > 20


@pytest.mark.parametrize(
    ("text", "count"), [("tea\n\n" + "tea,jam\n" * 30, 31), ("rum\n\ntea\n", 2)]
)
def test_a_first_basket_before_a_blank_line_is_no_title(saved, text, count):
    assert len(sets(saved(text))) == count


def test_first_lines_with_one_item_do_not_make_spaces_separate(saved):
    found = sets(saved("whole milk\n" * 50_000 + "whole milk,rye bread\n"))
    assert (found[0], found[-1], len(found)) == ({"whole milk"}, SHOP[0], 50_001)


@pytest.mark.parametrize(
    ("text", "kind"),
    [("1,-2\n30\n", pa.int64()), ("1,007\n", pa.string()), (f"1,{10**19}\n", pa.string())],
)
def test_only_plain_integers_become_integers(saved, text, kind):
    assert ob.read_baskets(saved(text)).to_arrow().schema.types == [pa.list_(kind)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("InvoiceNo,StockCode\n1,a\n1,b\n", "--basket InvoiceNo --item StockCode"),
        ("Sales,,\n,,\nbon,ware,menge\n1,a,2\n1,b,1\n2,a,1\n", "bon, ware, menge"),
        ("1,a\n1,b\n2,a\n2,c\n3,a\n", "--basket column1 --item column2"),
        ("".join(f"{n // 3} {n * 7 % 11}\n" for n in range(90)), "--basket column1 --item column2"),
        ("colour,shape\n" + "red,round\nblue,flat\n" * 15, "--layout categorical"),
        ("tea,jam\n1,0\n1,1\n", "--layout one-hot"),
        ("1;a,b\n2;a\n", "--layout id-lines"),
        ("1,a,b\n2,a\n3,c\n4,a,c\n5,b\n", "--layout id-lines"),
        ("a,b;c\na;b,c\nb,c;a;d\n", "--sep ';'.*--sep ,"),
        ("a b c\n" * 30 + "x y, z w\n", "--sep ,.*--sep space"),
        ("1 2\n" * 40_000 + "1,2\n", "a later line has '1,2'.*--sep"),
        ("['a', 'b']\n['a']\n", "brackets"),
        ('a,b\r\n\r\nc,"d\r\n', "line 3, opens a quote.*--skip-bad-rows"),
        (b"a,b\ncaf\xe9\n", "line 2, is not UTF-8.*--encoding"),
        ("a,b\n".encode("utf-16-le"), "--encoding"),
    ],
    ids=range(15),
)
def test_what_is_not_plainly_baskets_is_refused(saved, text, message):
    with pytest.raises(ob.InputError, match=f"(?s){message}"):
        sets(saved(text))


def test_naming_the_layout_or_separator_settles_it(saved):
    assert sets(ob.read_baskets(saved("id,item\n1,a\n"), layout="lines")) == [
        {"id", "item"},
        {"1", "a"},
    ]
    assert sets(ob.read_baskets(saved("a,b;c\n"), sep=";")) == [{"a,b", "c"}]
    assert sets(ob.read_baskets(saved("rye bread\n"), sep=",")) == [{"rye bread"}]
    assert sets(ob.read_baskets(saved("items\na,b\n"), header=False)) == [{"items"}, {"a", "b"}]
    assert sets(ob.read_baskets(saved("\nx,y\na,b,c\n"), header=True)) == [{"a", "b", "c"}]


@pytest.mark.parametrize(
    "text",
    [
        "1;a,b\n2;a\n3;\n",
        "id;items\n1;a, b\n\n;\n2; a\n3;\n",
        "1,a,b\n2,a,\n,,\n3\n",
        "1\ta,b\n2\ta\n3\t\n",
        "1: a,b\n2: a\n3:\n",
        'order_id,items\n1,"a,b"\n2,a\n3,\n',
        '"1";"a","b"\n"2";"a"\n"3";\n',
    ],
)
def test_id_lines(saved, text):
    baskets = ob.read_baskets(saved(text), layout="id-lines")
    assert sets(baskets, partitions=3) == [{"a", "b"}, {"a"}, set()]
    assert ids(baskets) == ["1", "2", "3"]


def test_bad_lines_are_skipped_and_counted_on_request(saved):
    path = saved('1;a,b\nc,d\n2;"x\n3;a\n')
    with pytest.raises(ob.InputError, match="line 2, does not start with an id"):
        sets(ob.read_baskets(path, layout="id-lines"))
    baskets = ob.read_baskets(path, layout="id-lines", skip_bad_rows=True)
    with pytest.warns(ob.OrebodyWarning, match="Skipped 2 bad lines"):
        assert ob.frequent_itemsets(baskets, min_count=2).to_polars()["items"].to_list() == [["a"]]


def test_missing_and_ignore_case(saved):
    baskets = ob.read_baskets(
        saved("Tea,TEA,NA\nNA\n\u00c4l,\u00e4l\n"), missing="NA", ignore_case=True, header=False
    )
    with pytest.warns(ob.OrebodyWarning, match="Skipped 2 missing items"):
        assert [set(row["items"]) for row in baskets] == [{"TEA"}, set(), {"\u00c4l"}]


def test_a_named_item_is_spelled_as_reading_spelled_it(saved):
    path = saved("Caf\u00e9,tea\n")
    assert ob.read_baskets(path)._spelling(" Cafe\u0301") == "Caf\u00e9"
    assert ob.as_baskets([[" a"]])._spelling(" a") == " a"


def test_trimming_does_not_depend_on_the_other_items_of_a_partition(saved):
    path = saved("\x0b\na\x1c,b\n\u00e9,b\n")
    assert sets(path, partitions=1) == sets(path, partitions=9) == [{"a", "b"}, {"\u00e9", "b"}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_other_encodings(saved, encoding):
    path = saved("caf\u00e9,\u20ac\n".encode(encoding))
    assert sets(ob.read_baskets(path, encoding=encoding)) == [{"caf\u00e9", "\u20ac"}]


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bz2"])
def test_compressed_files_and_truncated_ones(saved, codec):
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, codec) as stream:
        stream.write("".join(f"{n},{n * n},x\n" for n in range(20_000)).encode())
    packed = sink.getvalue().to_pybytes()
    whole = ob.read_baskets(saved(packed + packed), layout="lines")
    assert len(whole) == 40_000
    assert len(partitions(whole)) > 1
    for cut in (0, 1, 12, len(packed) // 2, len(packed) - 3):
        with pytest.raises(ob.InputError, match="truncated"):
            len(ob.read_baskets(saved(packed[:cut], "cut.gz"), layout="lines"))


def test_folders_and_globs(saved, tmp_path):
    saved("items\nwhole milk,rye bread", "days/1.csv")
    saved(gzip.compress(b"items\nwhole milk"), "days/2.csv.gz")
    saved("jam,rye bread,tea\n", "days/3.csv")
    saved("", "days/4.csv")
    for name in (".hidden", "_SUCCESS", "README.md", "~$1.xlsx"):
        saved("junk", f"days/{name}")
    days = tmp_path / "days"
    for paths in (days, f"{days}/*", f"{tmp_path}/**"):
        assert sets(ob.read_baskets(paths)) == SHOP
    with pytest.warns(ob.OrebodyWarning, match="each file once"):
        assert sets(ob.read_baskets([days / "1.csv", days])) == SHOP
    assert len(partitions(ob.read_baskets(days))) == 1
    for name in ("nothing.csv", "*.tsv"):
        with pytest.raises(ob.InputError, match="spelling"):
            ob.read_baskets(days / name)


def test_files_with_different_separators_are_refused(saved):
    paths = [saved("a,b\n" * 50, "1.csv"), saved("a;b\n", "2.csv")]
    with pytest.raises(ob.InputError, match=r"2\.csv has 'a;b'"):
        sets(ob.read_baskets(paths))


def test_standard_input_and_pipes_can_be_read_twice(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a,b\n"))))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["c\n"], daemon=True).start()
    baskets = ob.read_baskets(["-", pipe])
    assert sets(baskets) == sets(baskets) == [{"a", "b"}, {"c"}]


def test_the_name_table_grows(saved):
    rows = [[f"{n}", f"product-{n}", f"a long name that ends in {n % 1000}"] for n in range(60_000)]
    path = saved("".join(",".join(row) + "\n" for row in rows))
    assert sets(ob.read_baskets(path, layout="lines"), partitions=1) == list(map(set, rows))


def test_a_line_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 20)
    assert len(sets(saved("a," * 400_000))) == 1
    with pytest.raises(ob.InputError, match="line of over 1 MB"):
        ob.read_baskets(saved("a," * 2_000_000))
    for parts in (3, 9):
        with pytest.raises(ob.InputError, match="line of over 1 MB"):
            sets(saved("a,b\n" * 50_000 + "a," * 530_000 + "\na\n"), partitions=parts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Whole Milk\ntea\n", [{"Whole Milk"}, {"tea"}]),
        ("tea jam\ntea\n", [{"tea", "jam"}, {"tea"}]),
        ('"whole milk" tea\n"whole milk"\n', [{"whole milk", "tea"}, {"whole milk"}]),
    ],
)
def test_known_names_tell_that_spaces_do_not_separate(saved, text, expected):
    baskets = ob.read_baskets(saved(text, "cart.txt"), ignore_case=True)
    assert sets(with_spaces_in_items(baskets, pa.array(["whole milk", "tea"]))) == expected


def test_a_long_first_cell_is_no_label(saved):
    assert len(sets(saved("id" + " " * 500_000 + "x,b\nc,d\ne,f\ng,h\n" * 2))) == 8


def test_the_fingerprint_follows_the_bytes(saved):
    before = ob.read_baskets(saved("a,b\n")).source.fingerprint()
    assert ob.read_baskets(saved("a,b\n", "copy.csv")).source.fingerprint() == before
    assert ob.read_baskets(saved("a,c\n")).source.fingerprint() != before


@pytest.mark.parametrize(
    ("name", "count"),
    [("baskets/groceries.csv", 9835), ("fimi/mushroom.dat.gz", 8124), ("fimi/chess.dat.gz", 3196)],
)
def test_public_files_match_a_plain_split(data, name, count):
    with (gzip.open if name.endswith("gz") else open)(data / name, "rt") as file:
        expected = [
            {item.strip() for item in line.split("," if "csv" in name else None)} for line in file
        ]
    assert len(expected) == count
    assert sets(data / name) == expected


@pytest.mark.kernels
def test_odd_items_anywhere_in_long_lines(tmp_path):
    chance = random.Random(0)
    odd = {'"x,y"': "x,y", " padded ": "padded", "a\tb": "a\tb", "z" * 70: "z" * 70, "": ""}
    spellings = odd | {name: name for n in range(40) for name in [f"i{n}" * (1 + n % 3)]}
    lines = [["i0", *chance.sample([*spellings], chance.randint(1, 40))] for _ in range(300)]
    (path := tmp_path / "lines.csv").write_bytes("\r\n".join(map(",".join, lines)).encode())
    read = ob.read_baskets(path, layout="lines", sep=",")["items"].to_pylist()
    assert [*map(set, read)] == [{spellings[item] for item in line} - {""} for line in lines]
