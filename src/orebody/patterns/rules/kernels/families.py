"""Group ranked rules into families of related items."""

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import lean_kernel


@lean_kernel
def assign_families(
    offsets: NDArray[np.int64],
    codes: NDArray[np.int32],
    sides: NDArray[np.int32],
    owners: NDArray[np.int32],
    votes: NDArray[np.int32],
    out: NDArray[np.int64],
) -> None:
    """Give each rule, best first, a family numbered from 1. `sides[rule]` are its two sets.

    An item belongs to the family of the best rule that holds it. A rule founds a family if most of
    its items belong to none; otherwise it joins the one with most of them, the earlier on a tie.
    `owners` is by item and `votes` by family, and both start as 0.
    """
    founded = 0
    for rule in range(len(sides)):
        size = family = most = 0
        for side in sides[rule]:
            size += offsets[side + 1] - offsets[side]
            for at in range(offsets[side], offsets[side + 1]):
                owner = owners[codes[at]]
                votes[owner] += 1
                if owner and (votes[owner] > most or (votes[owner] == most and owner < family)):
                    family, most = owner, votes[owner]
        if 2 * votes[0] > size:
            founded += 1
            family = founded
        out[rule] = family
        for side in sides[rule]:
            for at in range(offsets[side], offsets[side + 1]):
                votes[owners[codes[at]]] = 0
                if owners[codes[at]] == 0:
                    owners[codes[at]] = family
