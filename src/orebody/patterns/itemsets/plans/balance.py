"""Cutting a search of one shared index into units, so that the threads end together.

The units' sets, end to end, are the same however the search is cut.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody.patterns.itemsets.ranked_baskets import RankedBaskets
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import DENSE

_STEPS = 64
"""How finely the chance of a set is told apart."""
_MANY_SETS = 1 << 16
"""From here on, the sets of dense baskets cost more than the first pass over each item's rows."""
_SETS_FOR_A_SHARE = 5_000
_MOST_DENSE_ITEMS = 2_000


class SearchUnit(NamedTuple):
    """A range of ranks, or one of several shares of a single rank."""

    start: int
    stop: int
    share: int = 0
    shares: int = 1


def balanced_units(
    baskets: RankedBaskets, goal: Goal, first: int, wanted: int, divisible: bool
) -> list[SearchUnit]:
    """About `wanted` units for the ranks from `first` on, with less and less work.

    If ranks are `divisible`, those that would hold the threads up are cut into further units.
    """
    # An item's first pass grows with its rows and their length.
    counts = baskets.counts[: baskets.extensions]
    work = counts * np.sqrt(np.cumsum(counts) / counts[0])
    work, shares = (work + work.mean() / 8)[first:], np.ones(len(counts), np.int64)
    if baskets.density > DENSE and _MANY_SETS.bit_length() <= len(counts) <= _MOST_DENSE_ITEMS:
        sets = _sets_by_chance(baskets, goal)[first:]
        if sets.sum() > _MANY_SETS:
            # Real items are not independent, so this guess gets no more than most of the weight.
            work = work / work.sum() + 3 * sets / sets.sum()
            fair = np.minimum(sets / sets.sum() * wanted * 2, sets / _SETS_FOR_A_SHARE)
            shares[first:] = np.clip(fair, 1, np.arange(first, len(counts)) + 1) if divisible else 1
    from_end = np.cumsum(work[::-1])
    sizes = from_end.searchsorted(from_end[-1] * (np.arange(1, wanted + 1) / wanted) ** 2) + 1
    divided = np.flatnonzero(shares > 1)
    cuts = {len(counts), *np.concatenate([len(counts) - sizes, divided, divided + 1]).tolist()}
    return [
        SearchUnit(start, stop, share, int(shares[start]))
        for start, stop in pairwise(sorted(cuts))
        for share in range(shares[start])
    ]


def _sets_by_chance(baskets: RankedBaskets, goal: Goal) -> NDArray[np.float64]:
    """How many frequent sets would end at each rank if the items were independent."""
    counts = baskets.counts[: baskets.extensions]
    # Each item uses up part of the fall from all baskets to the least count.
    fall = np.log(baskets.support / counts) / np.log((baskets.support + 1) / goal.min_count)
    # Entry s: how many sets of the items so far use up s steps or fewer.
    within, sets = np.ones(_STEPS + 1), []
    for step in np.clip(np.rint(fall * _STEPS), 1, _STEPS).astype(int).tolist():
        sets.append(within[_STEPS - step])
        within[step:] = within[step:] + within[:-step]
    # Short sets are never many, whatever their chance.
    return np.minimum(sets, (np.arange(len(counts)) + 1.0) ** min(goal.max_size - 1, 30) / 2)
