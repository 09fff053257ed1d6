"""The corners of Arrow's formats: slices, chunks, views, 32-bit offsets and compressed members."""

import decimal
import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob
from orebody.files.write import batches, cells
from orebody.patterns.baskets import python_lists
from tests.baskets.views import sets


def one_basket(items):
    return pa.LargeListArray.from_arrays([0, len(items)], items)


@pytest.mark.parametrize("lists", [pa.list_, pa.large_list, pa.list_view, pa.large_list_view])
@pytest.mark.parametrize(
    "items", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]
)
def test_slices_and_chunks_of_every_kind_of_list(lists, items):
    head = pa.array([["z"], ["a", "b"], None], lists(items))
    tail = pa.array([["a", None], [], ["c"], ["z"]], head.type)
    column = pa.chunked_array([head[1:], head[:0], tail[:3]])
    assert sets(column) == sets(column, partitions=3) == [{"a", "b"}, {"a"}, set(), {"c"}]


def test_dictionaries_that_arrow_cannot_unify():
    names = [[f"{letter}{n}" for n in range(100)] for letter in "ab"]
    codes = pa.array(range(101), pa.int8())
    chunks = [one_basket(pa.DictionaryArray.from_arrays(codes, [*some, None])) for some in names]
    assert sets(pa.chunked_array(chunks)) == list(map(set, names))


def test_text_that_lies_past_two_gibibytes():
    letters = np.zeros(2**31 + 3, np.uint8)  # Pages that are never touched take no memory.
    letters[-3:] = list(b"abc")
    ends = np.array([0, 2**31, 2**31 + 2, 2**31 + 3])
    far = pa.LargeStringArray.from_buffers(3, pa.py_buffer(ends), pa.py_buffer(letters))[1:]
    assert sets(one_basket(far)) == [{"ab", "c"}]
    assert cells.plain_text(far).to_pylist() == ["ab", "c"]


def test_long_names_are_written_a_few_at_a_time():
    found = ob.frequent_itemsets([[letter * 10_000 for letter in "abcdefghijkl"]], min_count=1)
    for batch in batches.cut(found.batches(), 4 << 20):
        assert 10_000 * len(batch.column("items").flatten()) < 12 << 20


def test_long_python_baskets_are_converted_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(python_lists, "_CHUNK_ITEMS", 100)
    assert list(map(len, python_lists.arrow_chunks([["a"] * 60] * 5))) == [2, 2, 1]


@pytest.mark.skipif(not hasattr(pa, "decimal32"), reason="Arrow 19 added them")
def test_narrow_decimals():
    price = decimal.Decimal("1.5")
    assert sets(one_basket(pa.array([price], pa.decimal32(4, 1)))) == [{price}]


def test_what_arrow_would_fail_on_is_refused(tmp_path):
    not_text = one_basket(pa.array([b"\xff"]).view(pa.string()))
    pq.write_table(pa.table({"items": not_text}), path := tmp_path / "baskets.parquet")
    (far := tmp_path / "long.zst").write_bytes(b"\x28\xb5\x2f\xfd\x00\xa8\x21\0\0a,b\n")
    for data, cause in [
        (path, "UTF-8"),
        (far, "--long"),
        (one_basket(pa.array([pa.MonthDayNano([1, 1, 1])])), "cannot be mined"),
        (pa.table([[1], [["a"]]], ["x", "x"]), "several columns called x"),
    ]:
        with pytest.raises(ob.InputError, match=cause):
            sets(data)


@pytest.mark.parametrize("pack", [gzip.compress, pa.Codec("zstd").compress])
def test_a_line_may_span_compressed_members(tmp_path, pack):
    path = tmp_path / "baskets"
    path.write_bytes(b"".join(bytes(pack(part)) for part in (b"a,b\na", b"", b",c\n")))
    assert sets(path) == [{"a", "b"}, {"a", "c"}]
