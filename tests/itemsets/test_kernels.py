"""The kernels' bit tricks against plain Python, and the checks on what strangers return."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orebody as ob
from orebody.patterns.items.answer import Pack
from orebody.patterns.items.array_tables import table_of, values_of
from orebody.patterns.items.request import KINDS
from orebody.patterns.itemsets.kernels.bitsets import intersect
from orebody.patterns.itemsets.packed import (
    CodedSets,
    could_be_packed,
    expand,
    pack,
)
from orebody.patterns.itemsets.ranked_baskets import as_bitsets, rank_rows
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import ItemsetSearch, _side_by_side, index_of
from tests.itemsets import oracle


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize("seed", range(3))
def test_compacting_wide_bitsets_of_several_planes(seed, kind):
    rng = np.random.default_rng(seed)
    distinct = rng.random((30_000, 18)) < rng.uniform(0.1, 0.45, 18)
    matrix = np.repeat(distinct, rng.choice([1, 1, 2, 5, 40], len(distinct)), axis=0)
    # The count of every subset, by summing over supersets one item at a time.
    counts = np.bincount(matrix @ (1 << np.arange(18)), minlength=1 << 18)
    masks, best_superset = np.arange(1 << 18), np.zeros(1 << 18, int)
    for item in range(18):
        lacking = masks[masks >> item & 1 == 0]
        counts[lacking] += counts[lacking | 1 << item]
    for item in range(18):
        lacking = masks[masks >> item & 1 == 0]
        best_superset[lacking] = np.maximum(best_superset[lacking], counts[lacking | 1 << item])
    limit = {"all": np.inf, "closed": counts, "maximal": 150}[kind]
    wanted = masks[(counts >= 150) & (best_superset < limit) & (masks > 0)]

    found = oracle.rows(ob.frequent_itemsets(matrix, min_count=150, kind=kind))
    by_mask = {sum(1 << item for item in items): count for items, count in found.items()}
    assert by_mask == dict(zip(wanted.tolist(), counts[wanted].tolist(), strict=True))


@pytest.mark.kernels
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight", [1, 5, 40_000])
def test_links_keep_every_frequent_pair_at_any_weight(kind, weight):
    rng = np.random.default_rng(0)
    baskets = [sorted({*rng.integers(150, size=6).tolist(), 150}) for _ in range(2500)]
    codes, offsets = np.concatenate(baskets), np.cumsum([0, *map(len, baskets)])
    items, weights = np.arange(151, dtype=np.int32), np.full(len(baskets), weight, np.int32)
    ranked = rank_rows(offsets, codes, items, len(items), weights)
    root = index_of(ranked, items, np.bincount(codes) * weight, density=0)
    goal, found = Goal(3 * weight, KINDS.index(kind)), {}
    for packed in ItemsetSearch(root, range(len(items)), goal, (), np.zeros(1, np.uint8)):
        rows = expand(packed, items, goal, 1)
        sets = map(tuple, np.split(rows.items, rows.offsets[1:-1]))
        found.update(zip(sets, rows.counts / weight, strict=True))
    assert found == oracle.itemsets(baskets, 3, kind)


SOUND = next(pack(CodedSets(np.array([0, 1, 3]), np.array([0, 0, 2]), np.array([5, 3]))))


def test_a_sound_pack_passes_and_impossible_ones_do_not():
    assert could_be_packed(SOUND.to_table(), Goal(2), np.arange(3), 5)
    assert not could_be_packed(SOUND.to_table(), Goal(4), np.arange(3), 5)
    assert not could_be_packed(SOUND.to_table(), Goal(2), np.arange(3), 4)
    assert not could_be_packed(SOUND.to_table(), Goal(2), np.arange(2), 5)
    assert not could_be_packed(SOUND._replace(items=2).to_table(), Goal(2), np.arange(3), 5)


@pytest.mark.kernels
@given(
    st.lists(st.tuples(st.integers(0, 23), st.integers(-4, 9) | st.integers(-(2**31), 2**31 - 1)))
)
def test_a_damaged_pack_that_passes_is_safe_to_expand(edits):
    words = values_of(SOUND.to_table()).copy()
    for place, value in edits:
        words.view(np.int32)[place] = value
    table = table_of("piece", words)
    if could_be_packed(table, Goal(2), np.arange(3), 5):
        rows = expand(Pack.from_table(table), np.arange(3, dtype=np.int8), Goal(2), 5)
        assert rows.offsets[-1] == len(rows.items)
        assert set(rows.items.tolist()) <= {0, 1, 2}


def test_kernels_as_plain_python_stay_in_bounds():
    """With the JIT off, NumPy checks every index, and intrinsics run their Python bodies."""
    program = """
import orebody as ob
from tests.itemsets import oracle
from tests.itemsets.test_against_oracle import shop
for baskets in shop(0, 300, 90, 6), shop(1, 700, 10, 7):
    for kind in "all", "closed", "maximal":
        for algorithm in "auto", "son", "eclat":
            asked = {"kind": kind, "algorithm": algorithm, "engine": ob.Local(partitions=2)}
            found = ob.frequent_itemsets(baskets, min_count=3, **asked)
            assert oracle.rows(found) == oracle.itemsets(baskets, 3, kind)
"""
    subprocess.run(
        [sys.executable, "-W", "ignore:overflow", "-c", program],
        env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
        check=True,
    )


@pytest.mark.kernels
def test_bitsets_of_short_partitions_keep_their_weights_side_by_side():
    """Each partition has a few words in two planes, so runs of words would straddle them."""
    rng = np.random.default_rng(0)
    distinct = rng.random((12, 150, 9)) < 0.6
    weights = rng.choice([1, 2], (12, 150)).astype(np.int32)
    bitsets = []
    for rows, own in zip(distinct, weights, strict=True):
        offsets, codes = np.append(0, rows.sum(1).cumsum()), np.nonzero(rows)[1]
        bitsets.append(as_bitsets(rank_rows(offsets, codes, np.arange(9), 9, own), 9))
    planes, first, second, *_ = words = _side_by_side(bitsets)
    assert len(set(planes)) > 1 and (np.diff(planes.astype(int)) >= 0).all()
    both = weights[distinct[..., 0] & distinct[..., 1]].sum()
    intersecting = numba.njit(lambda a, b, c, d: intersect(a, b, c, d))
    assert intersecting(first, second, planes, words[3]) == both
    assert (words[3] == first & second).all()
