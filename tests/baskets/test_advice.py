"""Files that are not plainly baskets: each is refused, and the first command offered reads it."""

import ast
import csv
import gzip
import json
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import orebody as ob
from orebody.cli.app import run
from tests.baskets.views import ids, sets

MINE = ["itemsets", "in.csv", "--min-count", "1", "--max-size", "1", "-o", "out.csv", "-q"]
BODY = "tea,jam\ntea\nham,jam,tea\n"
SHOP = {"tea": 3, "jam": 2, "ham": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="in.csv"):
    (path := Path(name)).parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return path


def written():
    with Path("out.csv").open() as file:
        return {str(json.loads(x["items"])[0]): int(x["count"]) for x in csv.DictReader(file)}


def counts(baskets):
    return Counter(str(item) for basket in sets(baskets) for item in basket)


def times(counted, factor):
    return {item: count * factor for item, count in counted.items()}


def ratings(users):
    rows = (
        (1 + n * 7 % users, 50 + n % 3, 1 + n % 5, 881250949 + n * 97) for n in range(3 * users)
    )
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


REFUSED = {
    "order lines": ("tea,1001\njam,1002\njam,1001\n", [], {"tea": 1, "jam": 2}),
    "ratings": (ratings(100), [], {"50": 100, "51": 100, "52": 100}),
    "a few numbered orders": (
        "1,9\n1,5\n2,1\n2,9\n3,5\n3,2\n",
        [],
        {"9": 2, "5": 2, "1": 1, "2": 1},
    ),
    "an id, a space and a list": (
        "".join(f"{n} {line}\n" for n, line in enumerate(BODY.split() * 2, 1)),
        [],
        times(SHOP, 2),
    ),
    "two ids for each order": (
        "".join(f"{n // 3} {n // 3} {n * 7 % 12}\n" for n in range(3, 63)),
        [],
        {str(n): 5 for n in range(12)},
    ),
    "a few orders of a few items": (
        "".join(f"{n // 4},{n % 4}\n" for n in range(4, 28)),
        [],
        dict.fromkeys("0123", 6),
    ),
    "orders that mostly have one line": (
        "".join(f"{1 + 2 * (n * 5 // 6)},{n * 7 % 48}\n" for n in range(48)),
        [],
        {str(n): 1 for n in range(48)},
    ),
    "a count, ids and sizes": (
        "24\n" + "".join(f"{n}\t2\t7 9\n{n + 1}\t3\t7 8 9\n" for n in range(1, 25, 2)),
        [],
        {"7": 24, "8": 12, "9": 24},
    ),
    "two numbers before words": (
        "".join(f"{n // 2} {n * 5} {x}\n" for n, x in enumerate(["a b", "a", "c b a"] * 2)),
        [],
        {"a": 6, "b": 4, "c": 2},
    ),
    "a count of many lines": (
        "60000 3\n" + "1 2\n1\n1 2 3\n" * 20_000,
        [],
        {"1": 60_000, "2": 40_000, "3": 20_000},
    ),
    "numbered sets from R": (
        '"","items"\n"1","{tea,jam}"\n"2","{tea}"\n"3","{ham,jam,tea}"\n',
        [],
        SHOP,
    ),
    "lists in round brackets": ("(tea,jam)\n(tea)\n(ham,jam,tea)\n", [], SHOP),
    "numbered marks between spaces": (
        "1 2 3 4\n" + "1 0 1 0\n0 1 1 0\n0 0 1 1\n" * 9,
        [],
        {"1": 9, "2": 9, "3": 27, "4": 9},
    ),
    "days before quantities, most of them 1": (
        "day,tea,jam,ham\n" + "20240131,0,1,2\n20240201,1,0,0\n20240201,0,1,0\n" * 9,
        [],
        {"tea": 9, "jam": 18, "ham": 9},
    ),
    "ids before words": ("1: tea jam\n2: tea\n3: ham jam tea\n", [], SHOP),
    "hashes": (
        "".join(f"{x},tea,jam\n" for x in ["a1", "2b", "c3c", "4d4", "e5e5"]) + "6f6f,tea\n",
        [],
        {"tea": 6, "jam": 5},
    ),
    "slashes": (
        "order,products\n1,tea / jam\n2,tea\n3,ham / jam / tea\n",
        ["--item", "products"],
        SHOP,
    ),
    "slashes in a table": ("order,products\n1,tea / jam\n2,tea\n3,ham / jam / tea\n", [], SHOP),
    "slashes in lines": ("tea / jam\ntea\nham / jam / tea\n", [], SHOP),
    "ids last": ("tea,jam,T1\ntea,T2\nham,jam,tea,T3\n", [], SHOP),
    "dates last, padded": ("tea;jam;1.2.2024;\ntea;1.2.2024;;\nham;jam;tea;2.2.2024\n", [], SHOP),
    "two rows of names": (
        "Order,Product\nnumber,name\n" + "".join(f"{n},tea\n{n},jam\n" for n in range(100, 130)),
        [],
        {"tea": 30, "jam": 30},
    ),
    "three rows of names": (
        "tea\tjam\nd\td\n\tclass\n" + "1\t1\n1\t0\n0\t0\n" * 2,
        [],
        {"tea": 4, "jam": 2},
    ),
    "units above two orders": (
        "bon,item,n\n,,kg\n1001,tea,1\n1001,jam,3\n1002,tea,4\n1002,ham,2\n",
        [],
        {"tea": 2, "jam": 1, "ham": 1},
    ),
    "two lines of wide commas": (
        "tea\uff0cjam\nham\uff0crum\n",
        [],
        dict.fromkeys([*SHOP, "rum"], 1),
    ),
    "quantities before items": (
        "".join(f"{n // 2},{1 + n % 3},{n % 10}\n" for n in range(2, 62)),
        [],
        dict.fromkeys("0123456789", 6),
    ),
    "orders numbered below their items": (
        "".join(f"{1 + n // 3} {100 + n * 7 % 60}\n" for n in range(60)),
        [],
        {str(100 + n): 1 for n in range(60)},
    ),
    "row numbers last": (
        "".join(f"{'70 80' if n % 2 else 70} {n}\n" for n in range(1, 7)),
        [],
        {"70": 6, "80": 3},
    ),
    "long baskets after their sizes": (
        "".join(" ".join(map(str, [n, *range(100, 100 + n)])) + "\n" for n in (2, 40, 2, 1, 40)),
        [],
        {"100": 5, "101": 4} | {str(n): 2 for n in range(102, 140)},
    ),
    "slashes between rare items": (
        "order,products\n1,tea / jam\n2,ham / rum\n",
        ["--item", "products"],
        dict.fromkeys([*SHOP, "rum"], 1),
    ),
    "units": (
        "bon,item,n\n,,kg\n" + "".join(f"{n},tea,1\n{n},jam,2\n" for n in range(100, 130)),
        [],
        {"tea": 30, "jam": 30},
    ),
    "wide commas": ("tea\uff0cjam\ntea\njam\uff0cham\uff0ctea\n", [], SHOP),
    "ends marked by -1": ("4 7 -1\n4 -1\n9 7 4 -1\n", [], {"4": 3, "7": 2, "9": 1}),
    "ends marked by 0": ("4 7 0\n4 0\n9 7 4 0\n" * 4, [], {"4": 12, "7": 8, "9": 4}),
    "items in order, and their places": (
        "order,product,place,again\n"
        + "".join(f"{n // 12},{100 + n % 24},{1 + n % 12},{n % 5 % 2}\n" for n in range(120)),
        [],
        {str(100 + n): 5 for n in range(24)},
    ),
    "a short event log": (
        "case,step,day,cost,who\n"
        + "".join(f"{n // 6},{'abc'[n % 3]},2024-01-{1 + n:02},5.5,x\n" for n in range(30)),
        [],
        dict.fromkeys("abc", 5),
    ),
    "names in a comment": (
        "# 30 nodes\n# from\tto\n" + "".join(f"{n // 3}\t{50 + n % 3}\n" for n in range(90)),
        [],
        dict.fromkeys(["50", "51", "52"], 30),
    ),
    "row names from R": (
        '"tea";"jam"\n' + "".join(f'"{n}";1;{n % 2}\n' for n in range(1, 9)),
        [],
        {"tea": 8, "jam": 4},
    ),
    "order lines in ARFF": (
        "@relation r\n@attribute bon numeric\n@attribute ware string\n@data\n"
        "1,tea\n1,jam\n2,tea\n3,ham\n3,jam\n3,tea\n",
        [],
        SHOP,
    ),
    "order lines in ARFF, with the id last": (
        "@relation r\n@attribute ware string\n@attribute bon numeric\n@data\n"
        "tea,1\njam,1\ntea,2\nham,3\njam,3\ntea,3\n",
        [],
        SHOP,
    ),
    "order lines with ids as floats": (
        "bon,ware\n" + "".join(f"{1 + n // 3}.0,{'abcdef'[n % 6]}\n" for n in range(60)),
        [],
        dict.fromkeys("abcdef", 10),
    ),
    "a count of lines": ("30 3\n" + "1 2\n1\n1 2 3\n" * 10, [], {"1": 30, "2": 20, "3": 10}),
    "ids under a header": (
        "TID,Items\nT1,tea,jam\nT2,tea,ham,jam\n",
        [],
        {"tea": 2, "jam": 2, "ham": 1},
    ),
    "two rows of letters": (
        "p,x,s\ne,x,p\n",
        [],
        {"column2=x": 2} | dict.fromkeys(["column1=p", "column1=e", "column3=s", "column3=p"], 1),
    ),
    "two colons": ("7::tea\n7::jam\n9::tea\n", [], {"tea": 2, "jam": 1}),
    "categories": (
        "p,x,s\ne,x,p\ne,b,s\np,x,p\n" * 50,
        [],
        {"column1=p": 100, "column1=e": 100, "column2=x": 150, "column2=b": 50}
        | {"column3=s": 100, "column3=p": 100},
    ),
    "foreign marks": (
        "tea,jam\nWAHR,FALSCH\nFALSCH,FALSCH\nFALSCH,WAHR\n",
        [],
        {"tea": 1, "jam": 1},
    ),
    "names before marks": ("who,town,tea,jam\nann,Rom,1,0\nbo,Rio,1,1\n", [], {"tea": 2, "jam": 1}),
    "quantities": ("id,tea,jam\n7,2,0\n8,0,3\n9,1.5,1\n", [], {"tea": 2, "jam": 2}),
    "lists in cells": (
        'order,products\n1,"tea,jam"\n2,"jam,tea"\n',
        ["--item", "products"],
        {"tea": 2, "jam": 2},
    ),
    "lists beside an id": (
        "order,products\n1,tea;jam\n2,jam;tea\n2,ham\n",
        ["--basket", "order", "--item", "products"],
        {"tea": 2, "jam": 2, "ham": 1},
    ),
    "lists in brackets": ("['tea', 'jam']\n['tea']\n", [], {"tea": 2, "jam": 1}),
    "sets from R": ('items\n"{tea,jam}"\n"{tea}"\n', [], {"tea": 2, "jam": 1}),
    "row numbers from R": (
        '"","V1","V2","V3"\n"1","tea","jam",NA\n"2","tea",NA,NA\n"3","ham","jam","tea"\n',
        [],
        SHOP,
    ),
    "names as ids": ("ann,tea\nann,jam\nbob,tea\ncy,jam\ncy,tea\n", [], {"tea": 3, "jam": 2}),
    "numbered marks": ("71,85,93\n" + "1,0,1\n1,1,0\n" * 9, [], {"71": 18, "85": 9, "93": 9}),
    "padding with -1": ("0,2,-1\n2,-1,-1\n3,2,0\n" * 9, [], {"0": 18, "2": 27, "3": 9}),
    "title": ("Sales report\n" + BODY, [], SHOP),
    "foreign header": ("artikel\n" + BODY * 100, [], times(SHOP, 100)),
    "footer": (BODY + "Total: 3 baskets\n", [], SHOP),
    "far footer": (BODY * 9000 + "\nende\n", [], times(SHOP, 9000)),
    "title, ids and footer": ("Till 4\nT1,tea,jam\nT2,tea\nT3,ham,jam,tea\n(3 rows)\n", [], SHOP),
    "dates": ("2024-01-31,tea,jam\n2024-01-31,tea\n2024-02-01,ham,jam,tea\n", [], SHOP),
    "id and date": ("7,1.2.2024,tea,jam\n8,1.2.2024,tea\n9,2.2.2024,ham,jam,tea\n", [], SHOP),
    "remarks": ("Item 1,Item 2,Note\ntea,jam,ok\ntea,,late\n", [], {"tea": 2, "jam": 1}),
    "remarks with no header": (
        "tea,jam,,ok\njam,,,ok\nham,tea,jam,ok\ntea,,,ok\n",
        [],
        {"tea": 3, "jam": 3, "ham": 1},
    ),
    "remarks after lines of several lengths": (
        "tea,jam,ok\njam,ok\nham,tea,ok\nrye,ok\negg,jam,ham,ok\n" * 5,
        [],
        times({"tea": 2, "jam": 3, "ham": 2, "rye": 1, "egg": 1}, 5),
    ),
    "remarks after lines of one length": (
        "tea,jam,ok\njam,rye,ok\nham,tea,ok\nrye,egg,ok\negg,ham,ok\n" * 5,
        [],
        dict.fromkeys(["tea", "jam", "ham", "rye", "egg"], 10),
    ),
    "remarks among the items": (
        "tea,jam,ok\njam,rye,ok,egg\nham,tea,ok\nrye,egg,ok,tea,ham\negg,ham,ok,jam\n" * 5,
        [],
        {"tea": 15, "jam": 15, "ham": 15, "rye": 10, "egg": 15},
    ),
    "unsure padding": ("tea,NA\ntea,jam\njam,NA\n", [], {"tea": 2, "jam": 2}),
    "codes or a header": ("A1,A2\nB,C\nB,D\nC\n", [], {"B": 2, "C": 2, "D": 1}),
    "continuous": (
        "x,kind\n" + "".join(f"{n}.5,a\n" for n in range(40)),
        ["--layout", "categorical"],
        {"kind=a": 40} | {f"x={n}.5..{n + 9}.5": 10 for n in range(0, 40, 10)},
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_each_printed_command_works_and_the_first_is_right(case, capsys):
    text, options, expected = REFUSED[case]
    saved(text)
    assert run([*MINE, *options]) == 1
    commands = re.findall(r"(?m)^  orebody (.*)", capsys.readouterr().err)
    for command in reversed(commands):
        assert run(shlex.split(command)) == 0, command
    assert written() == expected


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("case", [case for case in REFUSED if not REFUSED[case][1]])
def test_python_is_given_keywords(case, in_python):
    text, _, expected = REFUSED[case]
    with pytest.raises(ob.InputError) as refusal:
        ob.read_baskets(path := saved(text))
    call = ast.parse(re.search(r"ob\.read_baskets.*", str(refusal.value))[0], mode="eval").body
    keywords = {given.arg: ast.literal_eval(given.value) for given in call.keywords}
    assert counts(ob.read_baskets(path, **keywords)) == expected


@pytest.mark.parametrize("repeat", [1, 300])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (f"tea,jam,{x}\ntea,{x},{x}\n", {"tea": 2, "jam": 1})
            for x in ("NA", "nan", "0", "NULL")
        ),
        ("1,2,3.0\n2,3,\n3,,\n", {"1": 1, "2": 2, "3": 3}),
        ("3.0,1.10\n3,007\n1.1\n", dict.fromkeys(["3.0", "1.10", "3", "007", "1.1"], 1)),
        ("whole milk\nrye bread\n", {"whole milk": 1, "rye bread": 1}),
        ("'tea','jam, red'\n'Ben''s', 'tea'\n'tea'\n", {"tea": 3, "jam, red": 1, "Ben's": 1}),
        ("tea,'rye bread',Ben's\n'rye bread'\n", {"tea": 1, "rye bread": 2, "Ben's": 1}),
        (
            "egg,jam,tea\nham,tea\njam,rye,tea\noat,tea\nrye,tea\n",
            {"tea": 5, "egg": 1, "jam": 2, "ham": 1, "rye": 2, "oat": 1},
        ),
        ("tea::jam\ntea\n", {"tea": 2, "jam": 1}),
        ("age=old,sex=f\nage=young,sex=f\n", {"age=old": 1, "age=young": 1, "sex=f": 2}),
        ("tea,jam\njam,ham\nham,tea\n", {"tea": 2, "jam": 2, "ham": 2}),
    ],
)
def test_what_needs_no_option(text, expected, repeat):
    assert counts(saved(text * repeat)) == times(expected, repeat)


@pytest.mark.parametrize(
    ("text", "keywords", "cause"),
    [
        (
            "bon,item\n" + "".join(f"{n},tea\n,jam\n,ham\n" for n in range(9)),
            {},
            "looks like a table",
        ),
        (
            "bon,item\n7,tea\n,jam\n,ham\n8,tea\n,jam\n",
            {"basket": "bon", "item": "item"},
            "Fill it down",
        ),
        ("tea\njam\n\ntea\n\nham\ntea\n", {}, "empty lines that may end baskets"),
        ('"","order","basket"\n"1",2,\n', {}, "looks like a table"),
        ("<!DOCTYPE html>\n<html>\n<p>tea, jam</p>\n", {}, "a web page"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12345\n", {}, "Git LFS pointer"),
        ("[\n['tea', 'jam'],\n['tea'],\n]\n", {}, "cannot be read as a JSON array"),
        ("tea,2,jam,1\ntea,1\nham,3,jam,1,tea,2\njam,2,ham,1\n", {}, "pairs each item"),
        ("1 3:1 7:2\n0 3:2\n1 2:1 3:1 7:1 9:4\n0 1:1 2:5 7:1\n1 1:2 3:1 9:1\n", {}, "pairs each"),
        ('tea,"jam,ham"\n"ham,tea",jam\nham\n', {}, "cells that hold several items"),
        ("<(tea,jam),ham>\n<tea,jam>\n<ham,(jam,tea)>\n", {}, "groups in brackets"),
        (
            "".join(f"case,u{n}\nvisit,p{n},x{n}\nvisit,q{n},y{n}\n" for n in range(40)),
            {},
            "do not look like items, under column1",
        ),
        ("1 5 tea,jam\n1 6 jam,tea\n2 5 tea\n", {"layout": "id-lines"}, "first item"),
    ],
    ids=range(13),
)
def test_what_no_option_can_read(text, keywords, cause):
    with pytest.raises(ob.InputError, match=cause):
        ob.read_baskets(saved(text), **keywords)


def test_the_advice_for_a_log_names_its_separator():
    with pytest.raises(ob.InputError) as refusal:
        ob.read_baskets(path := saved("ls\n|\nwc\n\ncd\nls\n\nls\ncd\n", "in.txt"))
    (keywords,) = refusal.value.readings.values()
    assert counts(ob.read_baskets(path, **keywords))["ls"] == 3


def test_ids_may_end_at_a_separator_of_several_bytes():
    path = saved('7\uff0c"a;b"\uff0cc\n')
    assert sets(ob.read_baskets(path, layout="id-lines", sep="\uff0c")) == [{"a;b", "c"}]


def test_several_lists_are_not_one_basket():
    with pytest.raises(ob.InputError, match="holds several"):
        sets(ob.read_baskets(saved('id,items\n1,"{a,b}"\n2,"{a,b}{c}"\n'), item="items"))


def test_baskets_of_one_size_may_repeat_their_items():
    rng = random.Random(1)
    rows = [[int(rng.expovariate(0.05)) for _ in range(12)] for _ in range(600)]
    path = saved("".join(" ".join(map(str, row)) + "\n" for row in rows), "in.txt")
    assert counts(ob.read_baskets(path)) == Counter(str(x) for row in rows for x in set(row))


def test_a_later_item_that_is_not_whole_is_refused():
    path = saved("1,2.0\n2,\n" * 20_000 + "1,2.5\n" + "1,2.0\n2,\n" * 20_000)
    with pytest.raises(ob.InputError, match=r"(?s)'2\.5'.*--type items=text"):
        sets(path)
    assert counts(ob.read_baskets(path, types={"items": "text"}))["2.0"] == 40_000


def test_the_footer_of_a_long_packed_file():
    lines = "".join(f"{n * 7919 % 100_003} {n * n % 99_991}\n" for n in range(90_000))
    path = saved(lines + "90000 rows exported\n", "in.txt.gz")
    with pytest.raises(ob.InputError, match=r"(?s)a footer.*rows exported.*--skip-bad-rows"):
        len(ob.read_baskets(path))
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad line"):
        assert len(ob.read_baskets(path, skip_bad_rows=True)) == 90_000


@pytest.mark.parametrize("files", [2, 120])
def test_each_file_of_a_folder_has_its_own_header(files):
    texts = ["Item 1,Item 2\ntea,jam\ntea\n", "Item 1,Item 2,Item 3\nham,jam,tea\n"]
    for number in range(files):
        saved(texts[number % 2], f"days/{number:03}.csv")
    assert counts("days") == times(SHOP, files // 2)


def test_files_that_were_joined_repeat_their_header():
    assert counts(saved(("Item 1,Item 2,Item 3\n" + BODY * 5000) * 2)) == times(SHOP, 10_000)


def test_spmf_names_its_items():
    path = saved("@CONVERTED_FROM_TEXT\n@ITEM=1=apple\n@ITEM=3=red wine\n1 3 4\n1\n", "in.txt")
    assert sets(path) == [{"apple", "red wine", "4"}, {"apple"}]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("3 5:9:4 5\n3:1:1\n", "utility"),
        ("3\t5:9:4\t5\n3:1:1\n", "utility"),
        ("3 5 #SUP: 2\n3 #SUP: 4\n", "output"),
        *((x, "sequence") for x in ("1 -1 2 -1 -2\n", "a b -1 c -2\n", "1\t-1\t2\t-1\t-2\n")),
    ],
)
def test_spmfs_other_formats_are_named(text, name):
    with pytest.raises(ob.InputError, match=f"SPMF's {name} format"):
        ob.read_baskets(saved(text, "in.txt"))


@pytest.mark.parametrize("spell", [str, json.dumps, lambda x: "{" + ",".join(x) + "}"])
def test_a_list_in_a_cell_needs_no_separator(spell):
    frame = pd.DataFrame(
        {"order": [1, 2, 3], "products": map(spell, [["tea", "jam"], [], ["tea"]])}
    )
    frame.to_csv("in.csv", index=False)
    expected = [{"tea", "jam"}, set(), {"tea"}]
    assert sets(ob.read_baskets("in.csv", item="products")) == expected
    keyed = ob.as_baskets(frame, basket="order", item="products")
    assert (sets(keyed), ids(keyed)) == (expected, [1, 2, 3])


def test_names_with_commas_are_no_lists():
    path = saved('book,author\n1,"Lee, Ann"\n1,"Kim, Bo"\n2,"Lee, Bo"\n')
    assert counts(ob.read_baskets(path, basket="book", item="author"))["Lee, Ann"] == 1


def test_a_frame_of_categories_is_told_its_layout(in_python):
    frame = pd.DataFrame(
        {"size": ["S", "M", "S"], "colour": ["red", "red", "blue"]}, dtype="category"
    )
    with pytest.raises(ob.InputError, match=r'ob\.as_baskets\(\.\.\., layout="categorical"\)'):
        ob.association_rules(frame)
    assert counts(ob.as_baskets(frame, layout="categorical", columns="size"))["size=S"] == 2


def test_the_layouts_of_frames():
    amounts = pd.DataFrame({"id": [7, 8], "tea": [2, 0], "jam": [0.5, None], "ham": [-1, 1]})
    found = ob.as_baskets(amounts, layout="quantities", basket="id")
    assert (sets(found), ids(found)) == ([{"tea", "jam"}, {"ham"}], [7, 8])
    ragged = pd.DataFrame([[1, 2, 3], [2, 3, None], [3, None, None]])
    assert counts(ob.as_baskets(ragged, layout="lines")) == {"1": 1, "2": 2, "3": 3}
    assert sets(ob.as_baskets(amounts[["tea", "ham"]].to_numpy(), layout="quantities")) == [
        {0},
        {1},
    ]


@pytest.mark.filterwarnings("ignore:Skipped 1 missing item")
def test_bins_have_about_equal_counts_and_keep_ties_together():
    rows = [f"{x},2024-01-{1 + n:02},{n % 2}\n" for n, x in enumerate([1, 1, 1, 1, 2, 3, 4, 9, ""])]
    path = saved("x,day,flag\n" + "".join(rows))
    found = counts(ob.read_baskets(path, layout="categorical", bins=3))
    days = {f"day=2024-01-{n:02}..2024-01-{n + 2:02}": 3 for n in (1, 4, 7)}
    assert found == {"x=1": 4, "x=2": 1, "x=3..9": 3, "flag=0": 5, "flag=1": 4, **days}


def test_a_line_too_long_for_the_memory_limit_is_refused_with_one_that_would_do():
    path = saved("a,b\n" * 50_000 + "ab," * 4_000_000 + "\n")
    with pytest.raises(ob.TooLargeError, match=r"--memory \d+MB"):
        ob.frequent_itemsets(path, min_count=1, engine=ob.Local(memory="400MB"))


def test_reading_leaves_the_csv_modules_limit_alone():
    before = csv.field_size_limit()
    path = saved('id,text\n1,"' + "x" * 200_000 + '"\n')
    assert len(ob.read_table(path)) == len(ob.read_baskets(path, layout="id-lines")) == 1
    assert csv.field_size_limit() == before


def test_files_as_people_saved_them(data, capsys):
    """Each gives its known counts with its options; with none, it gives them or is refused."""
    with (data / "saved" / "expected.tsv").open() as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    for case in cases:
        command = [*MINE[:1], str(data / "saved" / case["file"]), *MINE[2:-1]]
        for options in {"", case["options"]} - {"-"}:
            status, said = run([*command, *shlex.split(options)]), capsys.readouterr().err
            assert "Unexpected" not in said
            if status or case["bare"] == "refuses":
                assert (status, options) == (1, "") and case["bare"] != "reads", said
                continue
            found = written()
            assert f"{int(case['baskets']):,} baskets" in said, said
            assert (len(found), sum(found.values())) == (
                int(case["items"]),
                int(case["occurrences"]),
            )


def test_two_spellings_of_a_categorys_number_are_named():
    path = saved("floor,lift\n1.0,x\n2.0,y\n1,x\n")
    with pytest.warns(ob.OrebodyWarning, match=r"'floor=1' and 'floor=1\.0'"):
        ob.frequent_itemsets(ob.read_baskets(path, layout="categorical"))
    found = counts(ob.read_baskets(path, layout="categorical", types={"floor": "number"}))
    assert found["floor=1.0"] == 2
