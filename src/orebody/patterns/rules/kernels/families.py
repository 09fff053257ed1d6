"""Group ranked rules into families of related items."""

import numpy as np
from numpy.typing import NDArray

from orebody.jit import lean_kernel


@lean_kernel
def assign_families(
    offsets: NDArray[np.int64],
    codes: NDArray[np.int32],
    order: NDArray[np.int64],
    owners: NDArray[np.int32],
    out: NDArray[np.int32],
) -> None:
    """Give each rule, in `order`, a family numbered from 1. `owners` starts as 0 for each item.

    An item belongs to the family of the best rule that holds it. A rule founds a family if most of
    its items belong to none; otherwise it joins the one with most of them, the earlier on a tie.
    """
    founded = 0
    for rule in order:
        start, end = offsets[rule], offsets[rule + 1]
        owned = family = most = 0
        for at in range(start, end):
            owner, votes = owners[codes[at]], 0
            owned += owner != 0
            if owner and owner != family:
                for other in range(start, end):
                    votes += owners[codes[other]] == owner
                if votes > most or (votes == most and owner < family):
                    family, most = owner, votes
        if 2 * owned < end - start:
            founded += 1
            family = founded
        out[rule] = family
        for at in range(start, end):
            if owners[codes[at]] == 0:
                owners[codes[at]] = family
