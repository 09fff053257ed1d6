import random

import pytest

import orebody as ob
from orebody.patterns.sequences import search
from tests.sequences import oracle
from tests.sequences.oracle import as_dict, as_table

pytestmark = pytest.mark.filterwarnings("ignore::orebody.OrebodyWarning")

LIMITS = [
    {"max_gap": 3},
    {"min_gap": 3},
    {"within": 5},
    {"min_gap": 2, "max_gap": 4},
    {"min_gap": 2, "max_gap": 4, "within": 7},
    {"max_gap": 3, "first_only": True},
]
KINDS = [{}, {"kind": "closed"}, {"kind": "maximal"}, {"first_only": True}]


def cases(number, **shape):
    for seed in range(number):
        rng = random.Random(seed)
        yield oracle.random_sequences(rng, width=rng.choice([1, 2, 3]), **shape), rng.randint(2, 3)


@pytest.mark.kernels
@pytest.mark.parametrize("options", KINDS + LIMITS, ids=str)
def test_random_sequences(options):
    for sequences, least in cases(12):
        found = ob.frequent_sequences(as_table(sequences), min_count=least, **options)
        assert as_dict(found) == oracle.frequent(sequences, least, **options)


@pytest.mark.kernels
@pytest.mark.parametrize("options", KINDS[:3], ids=str)
def test_with_tiny_tables_and_stacks(options, monkeypatch):
    """Most nodes then scan, and every array has to grow."""
    for name, size in {
        "_TABLE_EVENTS": range(12, 12),
        "_BATCH_CELLS": 4,
        "_RECORD_INTS": 9,
        "_MATCH_INTS": 0,
    }.items():
        monkeypatch.setattr(search, name, size)
    for sequences, least in cases(8):
        found = ob.frequent_sequences(as_table(sequences), min_count=least, **options)
        assert as_dict(found) == oracle.frequent(sequences, least, **options)


@pytest.mark.parametrize("steps", [12, 40])
@pytest.mark.parametrize("options", [*KINDS[:3], LIMITS[4]], ids=str)
def test_beyond_memory(options, steps, monkeypatch):
    """With room for so few steps, prefixes are split again and again."""
    monkeypatch.setattr("orebody.patterns.sequences.prefixes._MOST_STEPS", steps)
    monkeypatch.setattr("orebody.patterns.sequences.prefixes._FEW_MEMORYFULS", 2)
    for sequences, least in cases(3, events=5):
        found = ob.frequent_sequences(as_table(sequences), min_count=least, **options)
        assert as_dict(found) == oracle.frequent(sequences, least, **options)


@pytest.mark.parametrize("options", [*KINDS[:3], LIMITS[0]], ids=str)
def test_constraints_only_pick_rows(options):
    for sequences, least in cases(5):
        every, table = oracle.frequent(sequences, least, **options), as_table(sequences)
        found = ob.frequent_sequences(table, min_count=least, min_size=2, max_size=3, **options)
        assert as_dict(found) == {p: n for p, n in every.items() if 2 <= oracle.size(p) <= 3}
        found = ob.frequent_sequences(table, min_count=least, with_items=[1, 2], **options)
        assert as_dict(found) == {p: n for p, n in every.items() if {1, 2} <= set(sum(p, ()))}
        rest = [[(time, items - {0}) for time, items in sequence] for sequence in sequences]
        found = ob.frequent_sequences(table, min_count=least, without_items=0, **options)
        assert as_dict(found) == oracle.frequent(rest, least, **options)


@pytest.mark.parametrize("options", [{}, {"kind": "closed"}, {"max_gap": 2}], ids=str)
def test_the_top_keeps_ties_and_is_sorted(options):
    for sequences, _ in cases(4, events=4):
        every = oracle.frequent(sequences, 1, **options)
        for top in (1, 7, 10**4):
            bar = sorted(every.values(), reverse=True)[:top][-1]
            found = ob.frequent_sequences(as_table(sequences), top=top, **options)
            assert as_dict(found) == {p: n for p, n in every.items() if n >= bar}
            assert found["count"].to_pylist() == sorted(found["count"].to_pylist(), reverse=True)


@pytest.mark.kernels
@pytest.mark.parametrize("options", LIMITS[:5], ids=str)
def test_evenly_spaced_items(options):
    rng = random.Random(0)
    letters = [rng.choices(range(2), k=length) for length in (0, 1, 4, 7, 8, 9, 9)]
    sequences = [[(time, {item}) for time, item in enumerate(some)] for some in letters]
    found = ob.frequent_sequences(letters, min_count=2, **options)
    assert as_dict(found) == oracle.frequent(sequences, 2, **options)


def test_the_first_match_is_not_enough():
    late = [(0, {1}), (5, {1}), (6, {2}), (8, {2}), (10, {3})]
    for limits in ({"max_gap": 3}, {"within": 5}, {"min_gap": 2, "max_gap": 3, "within": 5}):
        found = as_dict(ob.frequent_sequences(as_table([late]), min_count=1, **limits))
        assert found[(1,), (2,), (3,)] == 1
    found = as_dict(ob.frequent_sequences(as_table([late]), min_count=1, max_gap=3))
    assert ((1,), (3,)) not in found


@pytest.mark.parametrize(
    ("name", "options", "patterns", "total"),
    [
        ("sign", {"min_count": 37}, 944_486, 50_267_489),
        ("sign", {"min_count": 146, "kind": "closed"}, 9_717, 1_864_610),
        ("bms2", {"min_count": 24}, 353_513, 14_504_265),
        ("bms2", {"min_count": 200, "kind": "closed"}, 1_954, 666_440),
        ("kosarak", {"min_count": 140}, 15_010, 3_841_824),
        ("kosarak", {"min_count": 70, "max_gap": 3}, 39_451, 4_207_814),
        ("gen10k", {"min_count": 400}, 16_022, 9_945_391),
    ],
)
def test_reference_answers(data, name, options, patterns, total):
    found = ob.frequent_sequences(data / "sequences" / f"{name}.txt.gz", **options)
    assert (len(found), found["count"].to_numpy().sum()) == (patterns, total)


def test_reference_answers_from_order_lines(data):
    lines = ob.read_table(data / "baskets" / "online-retail").where("Quantity > 0")
    visits = lines.sequences(sequence="CustomerID", time="date(InvoiceDate)", item="StockCode")
    visits = visits.to_arrow()
    found = ob.frequent_sequences(visits, min_count=65)
    assert (found.n_sequences, len(found)) == (4_339, 22_025)
    assert found["count"].to_numpy().sum() == 1_889_675
    found = ob.frequent_sequences(visits["events"], min_count=65, max_gap=2)
    assert (len(found), found["count"].to_numpy().sum()) == (9_873, 937_761)
