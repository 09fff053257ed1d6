"""Inputs that miners often get wrong, and the counts of public data sets."""

import math
from datetime import date
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orebody as ob
from orebody.engines import ipc
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context
from orebody.patterns.items.counts import count_partition
from orebody.patterns.items.thresholds import least_count, parse_share
from tests.itemsets.oracle import rows


def mine(baskets, *threshold, **options):
    found = rows(ob.frequent_itemsets([list(basket) for basket in baskets], *threshold, **options))
    return {"".join(items): count for items, count in found.items()}


def test_ten_baskets_at_three_tenths():
    baskets = ["123", "125", "134", "234", "1234", "235", "124", "12", "123", "12345"]
    assert " ".join(sorted(mine(baskets, ".3"))) == "1 12 123 124 13 134 14 2 23 234 24 25 3 34 4 5"


@pytest.mark.parametrize(
    "support", [0.07, "7%", "7/100", "7e-2", Fraction(7, 100), np.float32(0.07)]
)
def test_a_count_exactly_at_the_threshold_is_frequent(support):
    assert mine(["ab"] * 7 + ["c"] * 93, support) == {"a": 7, "b": 7, "ab": 7, "c": 93}


def test_a_typed_percentage_is_exact():
    assert mine(["a"] * 11 + ["b"] * 10 + [""] * 979, "1.1%") == {"a": 11}


@given(st.integers(1, 10**12), st.floats(1e-12, 1))
def test_least_count_is_the_first_that_meets_the_division(total, share):
    count = least_count(share, total)
    assert (count - 1) / total < share <= count / total


@given(st.text("0123456789.%/e+- ", max_size=8))
def test_any_text_is_a_share_or_is_refused(text):
    try:
        assert 0 < parse_share(text, "min_support") <= 1
    except ob.UsageError as error:
        assert "--min-support" in str(error)


@pytest.mark.parametrize("support", [0, -1, 5, math.nan, math.inf, "1/0", "many", "101%", True])
def test_impossible_supports_are_refused(support):
    with pytest.raises(ob.UsageError, match="above 0 and at most 1"):
        mine(["a"], support)


def test_a_support_of_five_offers_both_readings():
    with pytest.raises(ob.UsageError, match=r"5%.*--min-count 5"):
        mine(["a"], "5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_count": 0}, "--min-count"),
        ({"min_count": 2.5}, "whole number"),
        ({"min_count": 1, "min_support": 0.5}, "not both"),
        ({"min_size": 3, "max_size": 2}, "--min-size 3 is above --max-size 2"),
        ({"kind": "max"}, "all, closed, maximal"),
        ({"algorithm": "fpgrowth"}, "auto, son, apriori, eclat"),
        ({"with_items": "a", "without_items": ["a"]}, "both required and excluded"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ob.UsageError, match=message):
        mine(["a"], **options)


def test_a_repeated_item_counts_once():
    assert mine(["aab", "b", "c", "c"], min_count=2) == {"b": 2, "c": 2}


def test_an_item_in_every_basket_is_reported():
    assert mine(["ab", "ac", "ab"], min_count=1) == {"a": 3, "b": 2, "c": 1, "ab": 2, "ac": 1}
    assert mine(["ab", "ac", "ab"], min_count=1, kind="closed") == {"a": 3, "ab": 2, "ac": 1}


@pytest.mark.parametrize("items", [11, 19])
def test_one_basket_gives_all_its_subsets(items):
    table = ob.frequent_itemsets([range(items)], min_count=1).to_arrow()
    sizes = np.bincount(pc.list_value_length(table["items"]))
    assert sizes.tolist() == [0, *(math.comb(items, size) for size in range(1, items + 1))]


@pytest.mark.parametrize("algorithm", ["auto", "son", "eclat"])
@pytest.mark.parametrize("items", [60, 3000])
def test_an_impossible_answer_is_refused_with_its_size(items, algorithm):
    with pytest.raises(ob.TooLargeError, match=r"(?s)at least .*--kind closed.*--max-size"):
        ob.frequent_itemsets([range(items)], min_count=1, algorithm=algorithm)


def test_size_limits_make_a_long_basket_possible():
    assert len(rows(ob.frequent_itemsets([range(60)], min_count=1, max_size=3))) == 36_050
    assert len(rows(ob.frequent_itemsets([range(60)], min_count=1, min_size=59))) == 61


@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("items", [60, 20_000])
def test_a_long_basket_is_one_closed_set(items, kind):
    found = ob.frequent_itemsets([range(items, 0, -1)], min_count=1, kind=kind)
    assert rows(found) == {tuple(range(1, items + 1)): 1}


def test_top_k_passes_over_a_long_basket_that_it_does_not_need():
    baskets = [range(100, 160), *[[1, 2]] * 3, *[[3]] * 2]
    assert rows(ob.frequent_itemsets(baskets, top=4)) == {(1,): 3, (2,): 3, (1, 2): 3, (3,): 2}


def test_the_callers_limit_on_the_answer():
    assert len(ob.frequent_itemsets([range(5)], min_count=1, max_itemsets=31)) == 31
    with pytest.raises(ob.TooLargeError, match="at least 31 itemsets"):
        ob.frequent_itemsets([range(5)], min_count=1, max_itemsets=30)


def test_an_empty_answer_keeps_its_columns_and_names_the_best_support():
    with pytest.warns(ob.OrebodyWarning, match="best support is 0.5"):
        table = ob.frequent_itemsets([["a"], ["b"]], 0.9).to_arrow()
    assert (table.num_rows, table.column_names) == (0, ["items", "count", "support"])


@pytest.mark.parametrize("baskets", [[], [[]], [[], []]])
def test_no_items_give_no_sets(baskets):
    assert rows(ob.frequent_itemsets(baskets, 0.5)) == rows(ob.frequent_itemsets(baskets)) == {}


@pytest.mark.parametrize("pair", [(-(2**63), 2**63 - 1), (-128, 127), (-1, 128), (0, 2**40)])
def test_integer_items_keep_their_values(pair):
    assert set(rows(ob.frequent_itemsets([pair[::-1]], min_count=1))) == {pair[:1], pair[1:], pair}


def test_an_unknown_item_gets_the_nearest_name():
    with pytest.warns(ob.OrebodyWarning, match="No basket holds 'Milk'. Nearest: 'milk'"):
        assert not len(ob.frequent_itemsets([["milk", "tea"]], min_count=1, with_items="Milk"))


def test_giant_baskets_are_pointed_out():
    with pytest.warns(ob.OrebodyWarning, match="--max-basket-size 2"):
        ob.frequent_itemsets([[1, 2]] * 99 + [range(50)], min_count=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("others", [[[1, 2]], [[1, 2], range(6)], [range(50)]])
def test_the_only_baskets_with_pairs_are_not_called_giant(others):
    ob.frequent_itemsets([[1]] * 99 + others, min_count=2)


@pytest.mark.parametrize(
    ("file", "min_count", "sets", "total", "closed", "maximal"),
    [
        ("baskets/groceries.csv", 10, 13_492, 339_547, 13_464, 7_794),
        ("baskets/groceries.csv", 28, 2_475, 179_574, 2_475, 1_637),
        ("fimi/retail.dat.gz", 44, 19_836, 2_594_976, 19_698, 8_365),
        ("fimi/retail.dat.gz", 9, 240_852, 5_779_263, 189_077, 75_200),
        ("fimi/retail.dat.gz", 4, 4_106_008, 23_353_976, 732_061, 319_380),
        ("fimi/T10I4D100K.dat.gz", 10, 411_365, 14_180_121, 283_397, 127_264),
        ("fimi/chess.dat.gz", 2_238, 48_731, 117_572_401, 23_892, 891),
        ("fimi/chess.dat.gz", 1_598, 1_272_932, 2_285_602_435, 369_450, 11_463),
        ("fimi/mushroom.dat.gz", 407, 3_755_511, 2_111_146_492, 12_843, 1_442),
        ("fimi/connect.dat.gz", 54_046, 533_975, 30_159_601_779, 15_107, 673),
        ("fimi/connect.dat.gz", 47_290, 4_129_839, 208_968_058_299, 35_875, 1_220),
        ("fimi/BMS-WebView-1.dat.gz", 60, 3_991, 489_207, 3_974, 2_067),
        ("fimi/BMS-WebView-1.dat.gz", 36, 461_521, 17_524_930, 64_762, 15_179),
    ],
)
def test_public_data(data, file, min_count, sets, total, closed, maximal):
    baskets = ob.read_baskets(data / file)
    table = ob.frequent_itemsets(baskets, min_count=min_count).to_arrow()
    assert (len(table), pc.sum(table["count"]).as_py()) == (sets, total)
    assert len(ob.frequent_itemsets(baskets, min_count=min_count, kind="closed")) == closed
    assert len(ob.frequent_itemsets(baskets, min_count=min_count, kind="maximal")) == maximal


def test_top_100_of_groceries_includes_the_tie(data):
    found = ob.frequent_itemsets(ob.read_baskets(data / "baskets/groceries.csv"))
    assert (len(found), found.min_count) == (101, 228)


@pytest.mark.parametrize("algorithm", ["auto", "son", "apriori", "eclat"])
@pytest.mark.parametrize(
    ("name", "min_count", "sets"), [("BMS-WebView-1", 60, 3_991), ("retail", 9, 240_852)]
)
def test_data_that_explodes_textbook_son(data, name, min_count, sets, algorithm):
    baskets, engine = ob.read_baskets(data / f"fimi/{name}.dat.gz"), ob.Local(partitions=16)
    assert (
        len(ob.frequent_itemsets(baskets, min_count=min_count, algorithm=algorithm, engine=engine))
        == sets
    )


@pytest.mark.parametrize("name", ["retail", "mushroom"])
def test_row_order_does_not_depend_on_threads(data, name):
    baskets = ob.read_baskets(data / f"fimi/{name}.dat.gz")
    support = {"retail": 20 / 88_162, "mushroom": 0.2}[name]
    one, five = (ob.frequent_itemsets(baskets, support, engine=ob.Local(threads=n)) for n in (1, 5))
    assert one.to_arrow().equals(five.to_arrow())


def test_a_huge_answer_with_no_long_set_is_refused_by_samples():
    coin_flips = np.random.default_rng(0).random((2_000, 100)) < 0.5
    with pytest.raises(ob.TooLargeError, match=r"at least .* judged by samples, over 10\^1[0-2] "):
        ob.frequent_itemsets(coin_flips, min_count=10, max_itemsets=10**8)


@pytest.mark.parametrize("pair", [(1.0, 2.5), (False, True), (date(2024, 1, 2), date(2024, 3, 4))])
def test_items_of_other_types_can_be_named(pair):
    assert ob.count_itemsets([pair, pair[:1]], [pair, pair[:1]]) == [(pair, 1), (pair[:1], 2)]
    assert set(rows(ob.frequent_itemsets([pair], min_count=1, with_items=pair[1]))) == {
        pair,
        pair[1:],
    }


def test_named_items_follow_ignore_case(tmp_path):
    (tmp_path / "baskets.csv").write_text("Milk,tea\nmilk,Jam\n")
    baskets = ob.read_baskets(tmp_path / "baskets.csv", ignore_case=True)
    found = ob.frequent_itemsets(baskets, min_count=1, with_items="MILK", without_items="Jam")
    assert rows(found) == {("Milk",): 2, ("Milk", "tea"): 1}
    assert ob.count_itemsets(baskets, [["Milk", "TEA"]]) == [(("Milk", "TEA"), 1)]


def test_order_lines_with_a_column_of_integers(tmp_path):
    (tmp_path / "orders.csv").write_text("order,sku\n1,101\n1,102\n2,101\n")
    baskets = ob.read_baskets(tmp_path / "orders.csv", basket="order", item="sku")
    assert rows(ob.frequent_itemsets(baskets, min_count=1)) == {(101,): 2, (102,): 1, (101, 102): 1}


@pytest.mark.parametrize("twin", ["whole\u00a0milk", "\uff57hole milk"])
def test_look_alike_items_are_named(tmp_path, twin):
    (path := tmp_path / "shop.csv").write_text(f"tea,whole milk\ntea,{twin}\n", encoding="utf-8")
    with pytest.warns(ob.OrebodyWarning, match="form of a character.*'whole milk' and"):
        assert len(ob.frequent_itemsets(path, min_count=2)) == 1


def test_item_counts_do_not_keep_a_spilled_partition_in_memory():
    names = pa.DictionaryArray.from_arrays(np.arange(100_000, dtype=np.int32) % 2, ["jam", "tea"])
    baskets = pa.table({"items": pa.ListArray.from_arrays(np.arange(100_001), names)})
    spilled = pa.py_buffer(ipc.encode(baskets))
    part = Partition((0,), ipc.decode(spilled))
    (summary,) = count_partition.function(part, Context({"room": 1 << 20}, {}))
    assert summary.select(["keys", "counts"]).to_pylist() == [
        {"keys": ["jam", "tea"], "counts": [50_000, 50_000]}
    ]
    letters = summary["keys"].chunk(0).values.buffers()[2]
    assert not spilled.address <= letters.address < spilled.address + spilled.size
