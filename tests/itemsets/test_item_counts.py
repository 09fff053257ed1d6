"""Counting items, however many there are."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import orebody as ob
from orebody.files.numbering import groups_of, numbered
from orebody.patterns.items import counts
from orebody.patterns.items.lookup import places_in

SPELLINGS = {
    "text": lambda n: "\0" * (n % 3) + "x" * (n % 19) + str(n // 57) * (n > 56),
    "integers": lambda n: n * 10**6,
    "decimals": lambda n: n / 4,
}


def test_the_kernel_numbers_texts_as_arrow_does():
    numbers = np.random.default_rng(0).integers(90_000, size=200_000).tolist()
    values = pa.array(map(SPELLINGS["text"], numbers)).slice(5)
    codes, distinct = numbered(values)
    expected = values.dictionary_encode()
    assert distinct == expected.dictionary
    assert codes.tolist() == expected.indices.to_pylist()
    groups = groups_of(distinct, 300)
    assert (groups_of(values, 300) == groups[codes]).all()
    assert np.bincount(groups).max() < 1.5 * len(distinct) / 300


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("cached_bytes", [100, 1500, 1 << 20])
def test_the_driver_and_the_shuffle_count_alike(monkeypatch, spelling, cached_bytes):
    monkeypatch.setattr(counts, "_CACHED_BYTES", cached_bytes)
    rows = np.random.default_rng(0).integers(300, size=(200, 3)).tolist()
    baskets = [list(map(SPELLINGS[spelling], row)) for row in rows]
    found = ob.frequent_itemsets(baskets, min_count=1, max_size=1, engine=ob.Local(partitions=20))
    expected = Counter(item for basket in baskets for item in set(basket))
    assert {row["items"][0]: row["count"] for row in found} == expected


def test_many_frequent_names_are_ranked():
    baskets = [[f"item {n}", f"item {n + 1}", f"rare {n}"] for n in range(40_000)]
    found = ob.frequent_itemsets([*baskets, ["item 8", "item 7"]], min_count=2, min_size=2)
    assert [(row["items"], row["count"]) for row in found] == [(["item 7", "item 8"], 2)]


@pytest.mark.parametrize(
    ("least", "most", "dtype"),
    [(-128, 127, "i1"), (-5000, 9000, "i4"), (2**63 - 9000, 2**63 - 1, "i8"), (-(2**63), 9, "i8")],
)
def test_integers_are_numbered_and_found_as_arrow_does(least, most, dtype):
    numbers = np.random.default_rng(0).integers(least, most, 6000, dtype, endpoint=True)
    values = pa.array(numbers)
    codes, distinct = numbered(values)
    assert distinct.take(codes) == values
    assert len(distinct) == len(set(numbers))
    expected = pc.index_in(values, value_set=values[:200]).fill_null(-1)
    assert places_in(values[:200], values).tolist() == expected.to_pylist()
