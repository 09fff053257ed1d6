"""Text that stands for numbers gives the numbers' result, or a refusal whose hints work."""

import re
import shlex
from datetime import date

import pandas as pd
import pytest

import orebody as ob
from tests.tables.common import MANY, columns, command, read, rows, saved


def text_of(values, sep="\t"):
    return f"shop{sep}unit price\n" + "".join(f"s{n % 3}{sep}{v}\n" for n, v in enumerate(values))


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize("mark", ["NA", "N/A", "#N/A", "NULL", "None", "?", "\\N", "-", "<NA>"])
def test_a_mark_among_numbers_is_a_missing_value(tmp_path, mark, repeats):
    table = read(tmp_path, text_of([1, mark, 10, 9] * repeats), header=True).rename(
        **{"unit price": "x"}
    )
    assert rows(table.agg("max(x)", "count_missing(x)")) == [(10, repeats)]


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("NA", "2.5", [None, 2.5]),
        ("7", "NA", [7, None]),
        ("NA", "US", ["NA", "US"]),
        ("NA", "NA", ["NA", "NA"]),
        ("2024-01-31", "NaT", [date(2024, 1, 31), None]),
        ("TRUE", "NA", [True, None]),
    ],
)
def test_a_mark_takes_its_meaning_from_the_whole_column(tmp_path, early, late, expected):
    found = columns(read(tmp_path, "n,x\n" + f"1,{early}\n" * MANY + f"1,{late}\n"))["x"]
    assert [found[0], found[-1]] == expected


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize(
    ("values", "sep", "answers"),
    [
        (["$9.00", "$100.00"], ",", ["100.0"]),
        (["$9.00", "NA", "($200.00)", "100"], ",", ["100.0"]),
        (["9,00 €", "1.100,50 €"], ";", ["1100.5"]),
        (["USD 9", "USD 100"], "|", ["100.0"]),
        (["R$ 9,5", "-R$ 200", "R$ 100"], ";", ["100.0"]),
        (["'54", "'100"], ",", ["100.0"]),
        (["'54'", "'100'"], ",", ["100.0"]),
        (["9%", "100%"], ",", ["100.0"]),
        (["9kg", "100kg"], ",", ["100.0"]),
        (["9", "1 000"], ",", ["1000.0"]),
        (["980", "1.234.567"], ";", ["1234567.0"]),
        (["$1,500", "$980"], "\t", ["1500.0", "980.0"]),
        (["1.500", "soon", "980"], ";", ["980.0", "1500.0"]),
        (["1", "unknown", "10", "9"], ",", ["10.0"]),
        (["1", "a", "b", "c", "d", "10", "9", "8"], ",", ["10.0"]),
        (["1", "10", "9", *["to come"] * 9], ",", ["10.0"]),
        (["1/31/24", "2/1/24"], ",", ["2024-02-01"]),
        (["31-Jan-24", "01-Feb-24"], ",", ["2024-02-01", "2031-01-24"]),
        (["31/01/2024", "soon", "01/02/2024"], ",", ["2024-02-01"]),
        *((["1.234", "12.500", "980"], sep, ["980.0", "12500.0"]) for sep in "\t|;,"),
    ],
)
def test_a_wrong_order_is_refused_and_each_hint_works(
    tmp_path, capsys, values, sep, answers, repeats
):
    path = saved(tmp_path, text_of(values * repeats, sep))
    query = ["query", path, "--header", "--agg", 'top=max("unit price")']
    status, _, err = command(capsys, *query)
    assert status == 1
    option = r"--(?:type '[^']*'|missing (?:'[^']*'|\w+)|skip-bad-rows)"
    hints = re.findall(rf"{option}(?: {option})*", err.splitlines()[-1])
    found = [command(capsys, *query, *shlex.split(hint))[:2] for hint in hints]
    assert found == [(0, f"top\n{answer}\n") for answer in [*answers, found[-1][1][4:-1]]]
    assert found[-1][1][4:-1].strip('"') == max(values)


@pytest.mark.parametrize(
    "use",
    [
        lambda table: table.sort_by("x"),
        lambda table: table.where("x > '$50'"),
        lambda table: table.agg("sum(type:number)"),
    ],
)
def test_only_the_wrong_use_of_a_lookalike_is_refused(tmp_path, use):
    table = read(tmp_path, "n,x\n1,$9.00\n2,$100.00\n")
    assert rows(table.agg("sum(n)", "count_distinct(x)")) == [(3, 2)]
    with pytest.raises(ob.InputError, match="have a unit"):
        use(table)


@pytest.mark.parametrize(
    "values",
    [
        ["536365", "C536379", "536366"],
        ["007", "12"],
        ['="007"', '="12"'],
        ["US", "NA"],
        ["1.2.3", "1.10.0"],
        ["a", "b", "3"],
    ],
)
def test_codes_and_words_sort_as_text(tmp_path, values):
    table = read(tmp_path, "\n".join(["x", *values]), header=True)
    assert columns(table.sort_by("x"))["x"] == sorted(values)


def test_describe_gives_no_range_in_the_order_of_text(tmp_path):
    facts = read(tmp_path, "name,x\na,$9.00\nb,$100.00\n").describe()
    assert rows(facts.select("min", "max")) == [("a", "b"), (None, None)]


def test_one_named_decimal_mark_settles_every_column(tmp_path):
    content = "a\tb\n1.234\t2.500\n"
    assert rows(read(tmp_path, content, types={"a": "number:."})) == [(1.234, 2.5)]
    assert rows(read(tmp_path, content, types={"a": "number:,"})) == [(1234, 2500)]


@pytest.mark.parametrize("between", [0, MANY])
@pytest.mark.parametrize(("last", "counts"), [("4", {3: 2}), ("1.10", {}), ("007", {})])
def test_whole_numbers_are_one_item_however_they_are_spelled(tmp_path, between, last, counts):
    content = "order,item\n1,3\n2.0,3.0\n" + "2,5\n" * between + f"2,{last}\n"
    baskets = ob.read_baskets(saved(tmp_path, content), basket="order", item="item")
    found = ob.frequent_itemsets(baskets, min_count=2)
    assert ({row["items"][0]: row["count"] for row in found}, found.n_baskets) == (counts, 2)


@pytest.mark.parametrize(("order", "before"), [("17", 0), ("17", MANY), ("C17", MANY)])
@pytest.mark.parametrize("rounded", ["4.68769E+17", "4,68769E+17", "1.23457e+11"])
def test_ids_that_a_spreadsheet_rounded_are_refused_as_keys(tmp_path, rounded, order, before):
    content = "order;item\n" + f"{order};tea\n" * before + f"{rounded};tea\n{rounded};jam\n"
    for use in (
        lambda t: t.baskets("order", "item"),
        lambda t: t.group_by("order").agg("count(*)"),
    ):
        with pytest.raises(ob.InputError, match="a spreadsheet has rounded"):
            use(read(tmp_path, content)).to_arrow()
    kept = read(tmp_path, content, types={"order": "text"}).baskets("order", "item")
    assert len(kept) == 1 + bool(before)


@pytest.mark.parametrize("between", [0, MANY])
@pytest.mark.parametrize("other", ["１７", "١٧"])
def test_ids_in_two_kinds_of_digits_are_refused_as_keys(tmp_path, other, between):
    content = "order,item\n17,tea\n" + "18,thé\n" * between + f"{other},jam\n"
    with pytest.raises(ob.InputError, match=f"{other} among ids in the digits 0 to 9"):
        read(tmp_path, content).baskets("order", "item").to_arrow()
    kept = read(tmp_path, content, types={"order": "text"}).baskets("order", "item")
    assert len(kept) == 2 + bool(between)
    alike = read(tmp_path, f"order,item\n{other},tea\n{other},jam\n", header=True)
    assert len(alike.baskets("order", "item")) == 1


def test_a_column_that_mixes_numbers_and_text_is_text():
    frame = pd.DataFrame({"code": [71053, "85123A", None, 2.5, float("nan")], "n": range(5)})
    expected = {"code": ["71053", "85123A", None, "2.5", None], "n": [0, 1, 2, 3, 4]}
    assert columns(ob.Table(frame)) == expected
    assert columns(ob.Table({"x": ["a", 1, None]})) == {"x": ["a", "1", None]}


@pytest.mark.parametrize("repeats", [1, MANY])
def test_a_lazy_table_follows_its_file(tmp_path, repeats):
    table = read(tmp_path, "a,b\n" + "1,2\n" * repeats)
    sums = table.agg("sum(a)", "sum(b)")
    assert rows(sums) == [(repeats, 2 * repeats)]
    saved(tmp_path, "b,a\n" + "2,1\n" * repeats)
    assert rows(sums) == [(repeats, 2 * repeats)]
    saved(tmp_path, "b,a\n" + "2,1\n" * repeats + "0.5,7\n")
    assert rows(sums) == [(repeats + 7, 2 * repeats + 0.5)]


def test_numbers_that_a_formula_keeps_as_text_are_not_ordered_as_text(tmp_path):
    content = 'k,n\na,="54"\nb,="100"\n'
    with pytest.raises(ob.InputError, match="--type 'n=number'"):
        read(tmp_path, content).agg("max(n)")
    assert rows(read(tmp_path, content, types={"n": "number"}).agg("max(n)")) == [(100,)]


def test_three_decimals_between_tabs_are_fractions_unless_they_look_like_thousands(tmp_path):
    assert rows(read(tmp_path, "x\ty\n3.313\t8.614\n2.900\t7.533\n"))[1] == (2.9, 7.533)
    for last in ("2.900\t7.530", "980\t7.533"):
        with pytest.raises(ob.InputError, match="a fraction or thousands"):
            read(tmp_path, f"x\ty\n3.313\t8.614\n{last}\n").agg("max(y)")


def test_subgroups_do_not_take_numbers_for_categories(tmp_path):
    content = "price,sold\n" + "".join(f"${n}.00,{int(n > 20)}\n" for n in range(40))
    with pytest.raises(ob.InputError, match=r"(?s)price would give no ranges.*price=number"):
        ob.subgroups(read(tmp_path, content), "sold = 1")
    found = ob.subgroups(read(tmp_path, content, types={"price": "number"}), "sold = 1")
    assert found["condition"].to_pylist()[0].startswith("price > ")


def test_kmeans_takes_twelve_consecutive_numbers_for_ids(tmp_path):
    content = "nr,a,b\n" + "".join(f"{n},{n % 3}.5,{n % 5}.25\n" for n in range(1, 13))
    with pytest.raises(ob.InputError, match="Column nr looks like ids"):
        ob.kmeans(saved(tmp_path, content), 2)
