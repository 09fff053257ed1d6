import datetime
import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import orebody as ob
from orebody.patterns.baskets import python_lists, spooling
from tests.baskets.views import partitions, sets

LISTS = [["a", "b"], [], ["c", "a", "a"]]
MATRIX = np.array([[1, 1, 0], [0, 0, 0], [1, 0, 1]])
FRAME = pd.DataFrame(MATRIX, columns=list("abc"))

NAMED = {
    "lists": lambda: LISTS,
    "tuples": lambda: tuple(map(tuple, LISTS)),
    "sets": lambda: list(map(set, LISTS)),
    "frozensets": lambda: list(map(frozenset, LISTS)),
    "generators": lambda: (iter(basket) for basket in LISTS),
    "arrays": lambda: [np.array(basket) for basket in LISTS],
    "dict values": lambda: dict(enumerate(LISTS)).values(),
    "arrow array": lambda: pa.array([["x"], *LISTS]).slice(1),
    "arrow chunks": lambda: pa.chunked_array([LISTS[:1], LISTS[1:]]),
    "arrow views": lambda: pa.array(LISTS, pa.list_view(pa.string_view())),
    "arrow codes": lambda: pa.ListArray.from_arrays(
        [0, 2, 2, 5], pa.DictionaryArray.from_arrays([0, 1, 2, 3, 0], list("abca"))
    ),
    "arrow table": lambda: pa.table({"id": [1, 2, 3], "things": LISTS}),
    "arrow batch": lambda: pa.record_batch({"things": LISTS}),
    "arrow reader": lambda: pa.table({"things": LISTS}).to_reader(),
    "arrow one-hot": lambda: pa.table(FRAME),
    "pandas series": lambda: pd.Series(list(map(set, LISTS))),
    "pandas lists": lambda: pd.DataFrame({"id": list("xyz"), "things": LISTS}),
    "pandas arrow": lambda: pa.table({"things": LISTS}).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas 0/1": lambda: FRAME,
    "pandas booleans": lambda: FRAME.astype(bool),
    "pandas objects": lambda: FRAME.astype(bool).astype(object).where(FRAME > 0, None),
    "pandas nullable": lambda: FRAME.astype("boolean").where(FRAME > 0),
    "pandas NaN": lambda: FRAME.where(FRAME > 0),
    "pandas sparse": lambda: FRAME.astype(pd.SparseDtype(bool, False)),
    "pandas sparse ones": lambda: FRAME.astype(pd.SparseDtype(int, 1)),
    "pandas sparse NaN": lambda: FRAME.where(FRAME > 0).astype(pd.SparseDtype(float)),
    "polars series": lambda: pl.Series(LISTS),
    "polars lists": lambda: pl.DataFrame({"things": LISTS}),
    "polars categories": lambda: pl.Series(LISTS, dtype=pl.List(pl.Categorical)),
    "polars lazy": lambda: pl.LazyFrame({"things": LISTS}),
    "polars one-hot": lambda: pl.from_pandas(FRAME > 0),
    "table": lambda: ob.Table({"things": LISTS}),
    "one-hot table": lambda: ob.Table(FRAME),
}


@pytest.mark.parametrize("form", NAMED)
@pytest.mark.parametrize("parts", [None, 7])
def test_every_form_gives_the_same_baskets(form, parts):
    assert sets(NAMED[form](), partitions=parts) == list(map(set, LISTS))


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        lambda matrix: matrix.astype(bool),
        lambda matrix: matrix.astype(np.float32),
        pd.DataFrame,
        scipy.sparse.csr_matrix,
        scipy.sparse.csc_array,
        scipy.sparse.coo_array,
        scipy.sparse.dok_array,
        lambda matrix: scipy.sparse.csr_array(matrix * 2.5),
    ],
)
@pytest.mark.parametrize("parts", [None, 2, 7])
def test_a_matrix_has_its_column_numbers_as_items(convert, parts):
    assert sets(convert(MATRIX), partitions=parts) == [{0, 1}, set(), {0, 2}]


def test_explicit_zeros_are_no_items_and_the_matrix_is_untouched():
    matrix = scipy.sparse.csr_array(([1, 0, 0, 1], [2, 0, 1, 1], [0, 2, 3, 4]), shape=(3, 3))
    assert sets(matrix, partitions=2) == [{2}, set(), {1}]
    assert matrix.indices.tolist() == [2, 0, 1, 1]


def test_a_large_csr_matrix_is_shared_among_threads_without_a_copy():
    matrix = scipy.sparse.csr_array(np.ones((3000, 100), bool))
    tables = partitions(matrix, threads=1)
    assert [len(table) for table in tables] == [750] * 4
    assert tables[0]["items"].chunk(0).values.buffers()[1].address == matrix.indices.ctypes.data
    split = ob.as_baskets(matrix).source.splits(1 << 30, 100)[0]
    assert len(pickle.dumps(split)) < matrix.indices.nbytes / 20


def test_a_matrix_may_be_wider_than_memory():
    matrix = scipy.sparse.csr_array(([1, 1], [5, 1 << 40], [0, 2]), shape=(1, 1 << 41))
    assert sets(matrix) == [{5, 1 << 40}]


@pytest.mark.parametrize(
    "baskets",
    [
        [],
        [[], []],
        [[1.5, 2], [2.0]],
        [[-1, 1 << 62]],
        [[1, (1 << 64) - 1]],
        [[True], [False, True]],
        [[" a", "a", "A", ""], ["1"]],
        [[datetime.date(2024, 2, 1)]],
        [[np.int32(1), 2], range(3)],
        [[0.0], [-0.0]],
        [[2, True], [1]],
    ],
    ids=repr,
)
def test_items_from_python_stay_as_they_are(baskets):
    assert sets(baskets) == list(map(set, baskets))


def test_missing_items_and_baskets_are_skipped_and_reported():
    baskets = [["a", None], None, [float("nan"), "a", pd.NA], [None]]
    assert sets(baskets) == [{"a"}, {"a"}, set()]
    with pytest.warns(ob.OrebodyWarning) as caught:
        assert ob.frequent_itemsets(baskets, min_count=1).n_baskets == 3
    assert {str(warning.message) for warning in caught} == {
        "Skipped 1 missing basket.",
        "Skipped 4 missing items.",
    }


def test_groups_that_end_when_the_next_begins():
    groups = (group for _, group in itertools.groupby([1, 2, 11, 12], lambda n: n // 10))
    assert sets(groups) == [{1, 2}, {11, 12}]


def test_a_long_generator_goes_to_disk(monkeypatch):
    monkeypatch.setattr(python_lists, "_CHUNK_BASKETS", 10)
    monkeypatch.setattr(spooling, "HELD_BYTES", 200)
    expected = [set()] * 10 + [{n, n + 1} for n in range(100)]
    baskets = ob.as_baskets(iter(expected))
    assert all(Path(chunk.path).exists() for chunk in baskets.source.chunks)
    assert sets(baskets) == sets(baskets, partitions=30) == expected
    with pytest.raises(ob.InputError, match="more than one type"):
        ob.as_baskets(iter([*expected, ["a"]]))


def damaged_matrix():
    matrix = scipy.sparse.csr_array(MATRIX)
    matrix.indices[0] = 99
    return matrix


@pytest.mark.parametrize(
    ("baskets", "message"),
    [
        (["milk", "bread"], "'milk' is one string"),
        ([["a"], "milk"], "'milk' is one string"),
        (pd.Series(["a,b"]), "one string"),
        (pl.Series(["a,b"]), "must be a list"),
        ([1, 2], "1 is not"),
        (np.arange(3), "is not"),
        ([{"a": 1}], "is a dict"),
        ({"x": ["a"]}, "dict is not baskets"),
        (None, "from NoneType"),
        ([[1, "1"]], "more than one type"),
        ([["a", b"a"]], "more than one type"),
        ([[1.5, True]], "more than one type"),
        ([[0.5, (1 << 60) + 1]], r"str\(item\)"),
        ([[1 << 70]], r"str\(item\)"),
        ([[("a", "b")]], "text or a number"),
        ([[object()]], r"str\(item\)"),
        ([["\ud800"]], r"str\(item\)"),
        (np.array([[1, 2]]), "holds 2"),
        (np.array([[1, np.nan]]), "holds nan"),
        (scipy.sparse.csr_array([[1, -1]]), "holds -1"),
        (scipy.sparse.csr_array([[1, np.nan]]), "holds nan"),
        (damaged_matrix(), "damaged"),
        (pd.DataFrame({"order": [1, 2], "tea": [1, 0]}), "'order' holds 2"),
        (pd.DataFrame({"order": [1], "item": ["a"]}), 'as_baskets.*basket="order", item="item"'),
        (pd.DataFrame({"x": [[1]], "y": [[2]]}), "several list columns: x, y"),
        (pl.DataFrame({"x": [[1]], "y": [[2]]}), "several list columns: x, y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_baskets_is_refused(baskets, message, in_python):
    with pytest.raises(ob.OrebodyError, match=message):
        sets(baskets)


def test_baskets_show_themselves():
    baskets = ob.as_baskets(LISTS * 5)
    assert len(baskets) == 15
    assert repr(baskets).splitlines()[3:6] == ["{a, b}", "{}", "{c, a, a}"]
    assert repr(ob.as_baskets([])).startswith("Baskets")


@pytest.mark.parametrize("make", [np.array, scipy.sparse.csr_array, pd.DataFrame, list])
def test_fingerprints_follow_the_data(make):
    prints = [
        ob.as_baskets(make(rows)).source.fingerprint() for rows in (MATRIX, MATRIX, MATRIX[::-1])
    ]
    assert prints[0] == prints[1] != prints[2]
