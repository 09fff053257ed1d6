"""Rows that are no data: totals, units, notes, cut lines and empty lines."""

import gzip
import random

import pytest

import orebody as ob
from tests.tables.common import columns, command, read, rows, saved

SMALL = "shop,item,amount\na,tea,10\nb,jam,20\nc,egg,30\n"


def sales(count):
    amounts = random.Random(count).choices(range(1, 9000), k=count)
    lines = [f"s{n % 7},item {n},{amount / 100:.2f}\n" for n, amount in enumerate(amounts)]
    return "shop,item,amount\n" + "".join(lines), sum(amounts) / 100


@pytest.mark.parametrize("note", ["", "\nSource: the till\n", "Quelle: Kasse 2,,\n,,\n"])
@pytest.mark.parametrize("label", ["Summe,", ",", ",Total", "Yhteensä,", "all shops,all items"])
@pytest.mark.parametrize(("count", "partitions"), [(3, None), (3, 9), (400, 50), (20_000, 3)])
def test_a_row_of_totals_is_never_added_in(tmp_path, count, partitions, label, note):
    body, total = sales(count)
    path = saved(tmp_path, f"{body}{label},{total:.2f}\n{note}")
    engine = ob.Local(partitions=partitions)
    with pytest.raises(ob.InputError, match=f"line {count + 2:,}, is a row of totals"):
        ob.read_table(path, engine=engine).select("shop").to_arrow()
    with pytest.warns(ob.OrebodyWarning, match=f"Skipped {1 + bool(note)} bad row"):
        table = ob.read_table(path, skip_bad_rows=True, engine=engine)
        assert rows(table.agg("sum(amount)", "count(*)")) == [(pytest.approx(total), count)]


@pytest.mark.parametrize(
    "content",
    [
        "a;b\nx;1.000,50\ny;2,25\nz;10\nΣ;1.012,75\n",
        'a,b\nx,"$1,000.50"\ny,$2.25\nz,$10.00\nAll,"$1,012.75"\n',
        "a,b,c\nx,u,-50\ny,v,100\nz,w,-70\n,,-20\n",
        "id,units,price\n1,10,2.5\n2,20,3.5\n3,5,3\nGesamtergebnis,35,3\n",
        "id,units,price\n1,10,2.5\n2,20,3.5\n3,5,3\n,35,\n",
        "a b\n1 10\n2 20\n4 40\n7 70\n",
        "a,b\nx,10.33\ny,10.33\nz,10.33\nall,31.00\n",
        "a,b\nx,1\ny,2\nSumme,3\n",
        SMALL + ",,60\nSource:,the till,2024\n",
        SMALL + ",,60\nSource,the till,by hand\n",
        SMALL + ",,60\nMean,,20\n",
        SMALL + "a,Alles,60\n",
        SMALL + "Average,,20\n",
        "k,n\nTee,10\nMilch,20\nBrot,30\nYhteensä,60\n",
        "amount\n12\n7\n30\n49\n",
        gzip.compress(f"{sales(20_000)[0]},,{sales(20_000)[1]}\n".encode()),
    ],
    ids=range(16),
)
def test_totals_in_other_spellings(tmp_path, content):
    with pytest.raises(ob.InputError, match="is a row of totals"):
        read(tmp_path, content).to_arrow()


@pytest.mark.parametrize("count", [3, 20_000])
@pytest.mark.parametrize("note", ["Source: the till", "Exported by the till on Monday"])
def test_a_padded_note_below_the_table_is_no_row(tmp_path, note, count):
    path = saved(tmp_path, f"{sales(count)[0]},,\n{note},,\n")
    with pytest.raises(ob.InputError, match=f"line {count + 3:,}, is a note below the table"):
        len(ob.read_table(path))
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        assert len(ob.read_table(path, skip_bad_rows=True)) == count


@pytest.mark.parametrize("count", [3, 900])
@pytest.mark.parametrize("label", ["Subtotal,all", "North Total,x", ",", "Yhteensä,"])
@pytest.mark.parametrize("skip", [False, True])
def test_a_subtotal_is_never_added_in(tmp_path, count, label, skip):
    body, total = sales(count)
    text = f"{body}{label},{total:.2f}\nd,tea,5\n"
    with pytest.raises(ob.InputError, match=f"Row {count + 1} of .* is the total of other rows"):
        read(tmp_path, text, skip_bad_rows=skip)
    assert len(read(tmp_path, text, keep_totals=True)) == count + 2


def test_a_total_above_its_rows_is_never_added_in(tmp_path):
    with pytest.raises(ob.InputError, match=r"Row 1 of .* is the total of other rows"):
        read(tmp_path, SMALL.replace("\n", "\nTotal,all,60\n", 1))


@pytest.mark.parametrize("units", [",,kg", "text,text,EUR", "---,---,---", "-,,[m/s]", ",,-"])
def test_a_row_of_units_is_no_data(tmp_path, units):
    text = SMALL.replace("\n", f"\n{units}\n", 1)
    with pytest.raises(ob.InputError, match="line 2, looks like units"):
        read(tmp_path, text)
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        table = read(tmp_path, text, skip_bad_rows=True)
    assert rows(table.agg("sum(amount)", "count(*)")) == [(60, 3)]
    assert len(read(tmp_path, text, keep_totals=True)) == 4


@pytest.mark.parametrize("first", ["d,tea,unknown", "d,,NA", "d,,", "tea,tea,"])
def test_a_first_row_with_missing_values_is_data(tmp_path, first):
    assert len(read(tmp_path, SMALL.replace("\n", f"\n{first}\n", 1))) == 4


def test_a_remark_beside_and_above_the_header_is_a_title(tmp_path):
    text = ",,,,Date,2020-01-01\nid,item,amount,shop,,Notes\n" + "7,tea,20,a,,\n" * 3
    assert rows(read(tmp_path, text).agg("sum(amount)", "count(*)")) == [(60, 3)]


@pytest.mark.parametrize("first", ["1,2,3", "202401,202402,202403"])
def test_successive_numbers_unlike_their_columns_may_be_a_header(tmp_path, first):
    with pytest.raises(ob.InputError, match="could name the columns"):
        read(tmp_path, f"{first}\n" + "169,457,63\n53,475,131\n303,39,46\n" * 2)


def test_a_second_table_is_no_part_of_the_first(tmp_path):
    with pytest.raises(ob.InputError, match="line 6, starts a second table"):
        read(tmp_path, SMALL + "\nshop,town,staff\na,Rome,3\nb,Oslo,4\n")
    assert len(read(tmp_path, SMALL + "\nd,tea,5\ne,jam,7\n")) == 5


def test_a_separator_may_be_any_character(tmp_path):
    assert rows(read(tmp_path, 'a§b\n"x§y"§1\né§2\n', sep="§")) == [("x§y", 1), ("é", 2)]


def test_each_file_of_a_folder_has_its_own_totals(tmp_path):
    for name in "abc":
        saved(tmp_path, SMALL + "Summe,,60\n", f"{name}.csv")
    with pytest.warns(ob.OrebodyWarning, match="Skipped 3 bad rows"):
        assert rows(ob.read_table(tmp_path, skip_bad_rows=True).agg("sum(amount)")) == [(180,)]


def test_only_its_own_option_keeps_a_row_of_totals(tmp_path, capsys):
    query = ["query", saved(tmp_path, SMALL + ",,60\n"), "--agg", "sum(amount)"]
    status, _, err = command(capsys, *query, "--type", "shop=text")
    assert status == 1 and "--keep-totals" in err
    assert command(capsys, *query, "--keep-totals")[:2] == (0, "amount_sum\n120\n")


@pytest.mark.parametrize(
    "content",
    [
        SMALL,
        SMALL + ",,61\n",
        SMALL + "new shop,,\n",
        SMALL + "Total,all,59\nd,tea,5\n",
        SMALL + "d,egg,60\nd,tea,5\n",
        "a,b,c\nx,u,10\ny,v,20\nz,,30\nw,v,40\n",
        SMALL + "a,tea,60\n",
        "a,b,c\nx,1,10\ny,2,20\nz,3,30\n",
        "a,b\nx,1\ny,2\n,3\n",
        "a,b\nx,1\ny,1\nz,1\nw,3\n",
        "a,b\nx,0\ny,0\nz,0\n,0\n",
        "rating,n\nGood,10\nBad,5\nAverage,20\n",
        "firm,price\nShell,31\nBP,45\nTotal,38\n",
        "kind,n\nMen,1\nTotal,4\nMen,2\nTotal,5\n",
        "id,b,c\n1,x,10\n2,y,20\n3,,30\n",
        "n\n10\n20\n30\n60\n",
        "k,n\na,10\nb,20\nc,30\nd,60\n",
        "who,item\n1,a\n1,b\n,a\n2,\n2,c\n3,a\n",
    ],
    ids=range(18),
)
def test_an_ordinary_last_row_is_kept(tmp_path, content):
    assert len(read(tmp_path, content).to_arrow()) == content.count("\n") - 1


@pytest.mark.parametrize("count", [2, 20_000])
@pytest.mark.parametrize("cut", ['z,"unfinis', 'z,x,"1\n'])
def test_a_last_line_cut_inside_a_quote(tmp_path, count, cut):
    path = saved(tmp_path, sales(count)[0] + cut)
    with pytest.raises(ob.InputError, match=rf"line {count + 2:,}, opens a quote(.|\n)*--skip-bad"):
        len(ob.read_table(path))
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        assert len(ob.read_table(path, skip_bad_rows=True)) == count


def test_an_open_quote_is_not_skipped_with_the_rows_below_it(tmp_path):
    with pytest.raises(ob.InputError, match="line 3, opens a quote"):
        read(tmp_path, 'a,b\n1,x\n2,"y\n3,z\n', skip_bad_rows=True).to_arrow()


@pytest.mark.parametrize("partitions", [None, 6])
@pytest.mark.parametrize("values", [[5, None, 7], [None, 5, None, None, 7] * 200, ["a", None, "b"]])
def test_a_missing_value_in_one_column_is_a_row(tmp_path, values, partitions):
    ob.Table({"x": values}).write(path := tmp_path / "one.csv")
    engine = ob.Local(partitions=partitions)
    assert columns(ob.read_table(path, engine=engine)) == {"x": values}
    lines = "".join(f"{value or ''}\n" for value in ["x", *values, "", ""])
    assert columns(read(tmp_path, lines, engine=engine)) == {"x": values}


@pytest.mark.parametrize("partitions", [None, 7])
@pytest.mark.parametrize("label", ["Subtotal,all", "Yhteensä,", '"North, total",x'])
def test_a_subtotal_far_down_is_never_added_in(tmp_path, label, partitions):
    body, total = sales(40_000)
    text = f"{body}{label},{total:.2f}\n" + sales(9000)[0].partition("\n")[2]
    table = read(tmp_path, text, engine=ob.Local(partitions=partitions))
    with pytest.raises(ob.InputError, match="line 40,002, is the total of other rows"):
        table.agg("sum(amount)").to_arrow()
    assert len(read(tmp_path, text, keep_totals=True).to_arrow()) == 49_001


def test_one_very_large_amount_is_no_subtotal(tmp_path):
    body, total = sales(40_000)
    table = read(tmp_path, f"{body}s1,yacht,9000000\ns2,tea,5\n")
    assert rows(table.agg("sum(amount)")) == [(pytest.approx(total + 9_000_005),)]


@pytest.mark.parametrize("last", ["x,fee,2024-01-31,,9000000", "x,,2024-01-31,7,9000000"])
def test_a_very_large_amount_beside_a_missing_value_is_no_subtotal(tmp_path, last):
    body = "".join(f"s{n % 9},tea,2024-01-30,{n % 7},2\n" for n in range(40_000))
    table = read(tmp_path, f"shop,item,day,buyer,amount\n{body}{last}\n{body}")
    assert rows(table.agg("sum(amount)")) == [(9_160_000,)]


@pytest.mark.parametrize("count", [400, 40_000])
@pytest.mark.parametrize(
    ("between", "column"),
    [
        ("\nfirm,town,staff", "shop"),
        (',,\n"firm","town","staff"', "item"),
        ("firm,town,staff", "amount"),
        ("amount,shop,item", "amount"),
    ],
)
def test_a_second_table_is_found_far_down(tmp_path, count, between, column):
    text = f"{sales(count)[0]}{between}\n" + "a,Rome,3\nb,Oslo,4\n" * 9
    line = count + 2 + between.count("\n")
    with pytest.raises(ob.InputError, match=f"line {line:,}, starts a second table"):
        read(tmp_path, text, engine=ob.Local(partitions=3)).select(column).to_arrow()


def test_a_word_among_numbers_starts_no_table(tmp_path):
    assert len(read(tmp_path, f"{sales(400)[0]}\ns1,soap,unknown\ns2,tea,5\n").to_arrow()) == 402


@pytest.mark.parametrize(
    "between", ["d\td\tc\n\tclass\t", "discrete\tdiscrete\tcontinuous\nmeta\t\tclass"]
)
def test_a_header_of_three_rows(tmp_path, between):
    text = f"kind\tsize\tn\n{between}\n" + "cat\tS\t1\ndog\tL\t2\n" * 6
    with pytest.raises(ob.InputError, match="line 2, looks like units"):
        read(tmp_path, text)
    with pytest.warns(ob.OrebodyWarning, match="Skipped 2 bad rows"):
        assert rows(read(tmp_path, text, skip_bad_rows=True).agg("sum(n)", "count(*)")) == [
            (18, 12)
        ]


@pytest.mark.parametrize("groups", ["Who,,Sales", "Who,Who,Sales"])
def test_the_lower_of_two_headers_names_the_columns(tmp_path, groups):
    with pytest.raises(ob.InputError, match="line 2, looks like units or a second header"):
        read(tmp_path, f"{groups}\n{SMALL}")
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        table = read(tmp_path, f"{groups}\n{SMALL}", skip_bad_rows=True)
    assert rows(table.agg("sum(amount)", "count(*)")) == [(60, 3)]
