"""Ids like 1.1 and 1.10 stay apart, amounts stay numbers, and ambiguous text is never guessed."""

import pytest

import orebody as ob
from tests.tables.common import MANY, columns, command, read, rows, saved

ORDERS = "order,item\n1.1,a\n1.10,b\n1.2,c\n1.1,d\n"


def test_codes_stay_apart_on_every_way_out(tmp_path, capsys):
    table = read(tmp_path, ORDERS)
    assert columns(table.cache())["order"] == ["1.1", "1.10", "1.2", "1.1"]
    assert rows(table.group_by("order").agg("count(*)")) == [("1.1", 2), ("1.10", 1), ("1.2", 1)]
    assert rows(table.agg("count_distinct(order)")) == [(3,)]
    assert len(table.cache().baskets("order", "item")) == 3
    assert rows(table.where("order = '1.10'")) == [("1.10", "b")]
    status, out, err = command(capsys, "query", saved(tmp_path, ORDERS))
    assert (status, out) == (0, ORDERS)
    assert "1.1 and 1.10 stay apart" in err


def test_codes_serve_as_numbers_where_numbers_are_needed(tmp_path, make_engine):
    table = read(tmp_path, "price\n10.5\n2.5\n2.50\n", engine=make_engine()).cache()
    assert rows(table.agg("sum(type:number)", "max(price)")) == [(15.5, 10.5)]
    assert rows(table.where("price > 2").sort_by("price")) == [("2.5",), ("2.50",), ("10.5",)]


def test_codes_can_be_made_numbers_where_other_text_stays(tmp_path):
    assert rows(read(tmp_path, ORDERS).as_numbers("*").rows(1)) == [(1.1, "b")]


def test_codes_meet_another_file_as_they_are_written(tmp_path):
    orders, notes = read(tmp_path, ORDERS), read(tmp_path, "order,note\n1.10,late\n", "notes.csv")
    assert rows(orders.join(notes, "order")) == [("1.10", "b", "late")]
    assert columns(notes.concat(orders))["order"] == ["1.10", "1.1", "1.10", "1.2", "1.1"]


@pytest.mark.parametrize(
    "texts",
    [
        ["1.5", "2.50", "3"],
        ["2", "2.0"],
        ["1.5", "1.50", "1.05"],
        ["1.5", "1.50", "-2"],
        ["1.5", "1.50", "2.00"],
        ["2.5", "3.25"] * MANY,
        ["2.50", "3.25", "7"] * MANY,
        ["2.5", "2.50"] * MANY + ["2.05"],
    ],
    ids=lambda texts: " ".join(texts[-3:]),
)
def test_amounts_stay_numbers(tmp_path, texts):
    assert columns(read(tmp_path, "\n".join(["x", *texts])))["x"] == list(map(float, texts))


@pytest.mark.parametrize("partitions", [1, 5])
@pytest.mark.parametrize(
    ("early", "late"), [("1.1", ["1.10"]), ("1.10", ["1.1"]), ("7", ["1.1", "1.10"])]
)
def test_a_late_twin_is_noticed(tmp_path, early, late, partitions):
    texts = [early] * MANY + late
    table = read(tmp_path, "\n".join(["x", *texts]), engine=ob.Local(partitions=partitions))
    assert columns(table)["x"] == texts


@pytest.mark.parametrize("cast", ["cast(n as number)", "try_cast(n as integer)", "n::number"])
@pytest.mark.parametrize(
    "step",
    [
        lambda table: table,
        lambda table: table.cache(),
        lambda table: table.concat(table),
        lambda table: table.join(table, "n", "outer"),
        lambda table: table.nest("n", "item"),
    ],
)
def test_a_cast_does_not_guess_the_decimal_mark(tmp_path, step, cast):
    table = step(read(tmp_path, "item;n\nA;1.500\nB;750\n"))
    with pytest.raises(ob.UsageError, match=r"1.500 could be a fraction or thousands"):
        table.select(v=cast)
    assert rows(table.select(v="cast(replace(n, '.', '') as integer)"))[0] == (1500,)


@pytest.mark.parametrize("header", ['"id","name"', "id,name", '"",name'])
def test_a_header_repeated_after_a_byte_order_mark(tmp_path, header):
    content = f"\ufeff{header}\r\n1,a\r\n\ufeff{header}\r\n2,b\r\n"
    with pytest.raises(ob.InputError, match="line 3, repeats the header"):
        read(tmp_path, content).to_arrow()
    with pytest.warns(ob.OrebodyWarning, match="Skipped 1 bad row"):
        assert rows(read(tmp_path, content, skip_bad_rows=True)) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("line", ["1,2", '"1","2"'])
def test_files_with_no_header_joined_with_their_marks(tmp_path, line):
    assert rows(read(tmp_path, f"\ufeff{line}\n" * 3)) == [(1, 2)] * 3


@pytest.mark.parametrize(
    ("ids", "keys"), [(["7.0", "8.0"], [7, 8]), (["7.5", "8.25"], ["7.5", "8.25"])]
)
def test_baskets_join_to_their_table_on_a_key_of_decimals(tmp_path, ids, keys):
    table = read(tmp_path, f"who,item\n{ids[0]},tea\n{ids[0]},jam\n{ids[1]},tea\n")
    baskets = table.baskets("who", "item")
    assert columns(baskets)["who"] == keys
    assert len(baskets.join(table, "who")) == len(table.join(baskets.cache(), "who")) == 3
    assert len(baskets.join(ob.Table({"who": [float(ids[1])], "age": [30]}), "who")) == 1


@pytest.mark.parametrize("partitions", [None, 3])
def test_baskets_from_cells_of_several_items(tmp_path, partitions):
    text = "order,items\n1,tea; jam\n2,Tea;\n1,ham\n3,;\n4,tea\n"
    table = read(tmp_path, text, sep=",", engine=ob.Local(partitions=partitions))
    baskets = table.baskets("order", "items", item_sep=";", ignore_case=True)
    assert rows(baskets) == [(1, ["tea", "jam", "ham"]), (2, ["tea"]), (3, []), (4, ["tea"])]
    with pytest.raises(ob.UsageError, match="item_sep cuts text"):
        table.baskets("items", "order", item_sep=";")
