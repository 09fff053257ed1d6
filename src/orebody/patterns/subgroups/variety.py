"""Picking a varied list: each subgroup must tell something that no better one has told."""

import numpy as np
from numpy.typing import NDArray

from orebody.patterns.subgroups.coded_rows import CodedRows
from orebody.patterns.subgroups.conditions import ALWAYS, Conjunctions
from orebody.patterns.subgroups.counting import count
from orebody.patterns.subgroups.significance import CHANCE, evidence
from orebody.patterns.subgroups.target import COUNT, SCORE, SCORE_SQUARED

Places = NDArray[np.intp]
_MOST_OVERLAP = 0.4
"""The share of two subgroups' rows that may be in both (their Jaccard index)."""


def varied(rows: CodedRows, ranked: Conjunctions, top: int) -> Conjunctions:
    """Take the best of `ranked`, strike out those that repeat the list so far, and go on to `top`.

    A subgroup stays if it overlaps little with each in the list, and is either *fresh*, still
    significant in the rows that the list leaves, or *sharper*: significantly better than the rest
    of the listed subgroup that it shares most rows with.
    """
    if not len(ranked):
        return ranked
    ranks = _counting_order(rows, ranked)
    subgroups, picked = ranked[ranks], list[int]()
    # All have passed the search's own test, so these tests allow only for their number.
    needed = np.log(len(ranked) / CHANCE)
    parents, parents_of = _parents(rows, subgroups)
    sums = count(rows, subgroups, SCORE_SQUARED)
    means = rows.target.mean_values(sums)
    most_shared, sharper = np.zeros(len(ranks), np.int64), np.zeros(len(ranks), bool)
    left = np.arange(len(ranks))
    while len(left):
        picked.append(best := left[ranks[left].argmin()])
        if len(picked) == top:
            break
        shared = count(rows, subgroups[left], SCORE, within=subgroups[[best]])
        closer = shared[COUNT] > most_shared[left]
        stands_out = evidence(rows.target, shared, sums[:, [best]]) >= needed
        sharper[left[closer]] = (stands_out & (means[left] > means[best]))[closer]
        most_shared[left[closer]] = shared[COUNT, closer]
        either = sums[COUNT, left] + sums[COUNT, best] - shared[COUNT]
        left = left[shared[COUNT] <= _MOST_OVERLAP * either]

        doubted = left[~sharper[left]]
        used, places = np.unique(parents_of[doubted].ravel(), return_inverse=True)
        own = count(rows, subgroups[doubted], SCORE, without=subgroups[picked])
        simpler = count(rows, parents[used], SCORE_SQUARED, without=subgroups[picked])
        each = places.reshape(len(doubted), ranked.shape[1]).T
        weakest = np.min([evidence(rows.target, own, simpler[:, some]) for some in each], axis=0)
        left = np.setdiff1d(left, doubted[weakest < needed])
    return subgroups[picked]


def _counting_order(rows: CodedRows, subgroups: Conjunctions) -> Places:
    return np.lexsort([*subgroups.T[::-1], *rows.conditions.feature_of[subgroups].T[::-1]])


def _parents(rows: CodedRows, subgroups: Conjunctions) -> tuple[Conjunctions, Places]:
    """The distinct parents, and the places of each subgroup's. A short one repeats its last."""
    width, sizes = subgroups.shape[1], (subgroups != ALWAYS).sum(axis=1)
    padded = np.pad(subgroups, [(0, 0), (0, 1)], constant_values=ALWAYS)
    dropped = np.minimum(np.arange(width), sizes[:, None] - 1)
    kept = np.arange(width) + (np.arange(width) >= dropped[:, :, None])
    every = np.take_along_axis(padded[:, None], kept, axis=2).reshape(-1, width)
    parents, places = np.unique(every, axis=0, return_inverse=True)
    order = _counting_order(rows, parents)
    return parents[order], np.argsort(order)[places].reshape(-1, width)
