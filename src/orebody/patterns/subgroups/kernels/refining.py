"""Joining subgroups of one size into the candidates of the next, as Apriori does with itemsets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel

Numbers = NDArray[np.int32]


class Lattice(NamedTuple):
    """The subgroups of one size. A *parent* is a subgroup less one of its conditions."""

    conjunctions: Numbers
    runs: NDArray[np.int64]
    """Where each run of subgroups on the same features starts, and where the last ends."""
    children: Numbers
    """The subgroups' numbers, ordered by their last parent and then by their last condition."""
    added: Numbers
    """The last condition of each of `children`."""
    unread: Numbers
    """For each subgroup and parent: the first of that parent's `children` not yet passed."""
    ends: Numbers
    """And the end of them."""


@inline
def _may_follow(ranges: Numbers, last: int, new: int) -> bool:
    """Conditions ascend, and two on one feature must be the two ends of an interval."""
    if ranges[new, 0] != ranges[last, 0]:
        return new > last
    return bool(ranges[new, 1] < ranges[last, 1] <= ranges[new, 2] < ranges[last, 2])


@inline
def _find_parents(lattice: Lattice, subgroup: int, new: int, parents: Numbers, row: int) -> bool:
    """Whether all parents of the subgroup with `new` are in the lattice. It notes their numbers."""
    size = lattice.conjunctions.shape[1]
    for dropped in range(size):
        at, end = lattice.unread[subgroup, dropped], lattice.ends[subgroup, dropped]
        while at < end and lattice.added[at] < new:
            at += 1
        lattice.unread[subgroup, dropped] = at
        if at == end or lattice.added[at] != new:
            return False
        parents[row, dropped] = lattice.children[at]
    parents[row, size] = subgroup
    return True


@lean_kernel
def refine(
    lattice: Lattice,
    ranges: Numbers,
    place: NDArray[np.int64],
    candidates: Numbers,
    parents: Numbers,
) -> int:
    """Fill in the next candidates and their parents, and return how many; 0 once all are made.

    Those on the same features come together, so that one cube can count them. `place` is the run,
    the feature and the subgroup to go on from. It and `lattice.unread` are kept up to date.
    """
    last, made = lattice.conjunctions.shape[1] - 1, 0
    run, feature, subgroup = place[0], place[1], place[2]
    while run < len(lattice.runs) - 1:
        while subgroup < lattice.runs[run + 1]:
            at, end = lattice.unread[subgroup, last], lattice.ends[subgroup, last]
            while at < end and ranges[lattice.added[at], 0] <= feature:
                if made == len(candidates):
                    lattice.unread[subgroup, last] = at
                    place[0], place[1], place[2] = run, feature, subgroup
                    return made
                new = lattice.added[at]
                if _may_follow(ranges, lattice.conjunctions[subgroup, last], new) and _find_parents(
                    lattice, subgroup, new, parents, made
                ):
                    for position in range(last + 1):
                        candidates[made, position] = lattice.conjunctions[subgroup, position]
                    candidates[made, last + 1] = new
                    made += 1
                at += 1
            lattice.unread[subgroup, last] = at
            subgroup += 1
        feature += 1
        if feature > ranges[-1, 0]:
            run, feature = run + 1, 0
        subgroup = lattice.runs[run]
    place[0] = run
    return made
