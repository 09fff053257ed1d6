"""Join the two sides of each rule into one set."""

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import lean_kernel


@lean_kernel
def merge_sides(
    offsets: NDArray[np.int64],
    codes: NDArray[np.int32],
    sides: NDArray[np.int32],
    out: NDArray[np.int32],
) -> None:
    """Write the ascending union of the two sets `sides[rule]`, rule after rule."""
    used = 0
    for rule in range(len(sides)):
        left, left_end = offsets[sides[rule, 0]], offsets[sides[rule, 0] + 1]
        right, right_end = offsets[sides[rule, 1]], offsets[sides[rule, 1] + 1]
        while left < left_end or right < right_end:
            from_left = right == right_end or (left < left_end and codes[left] < codes[right])
            out[used] = codes[left if from_left else right]
            left, right, used = left + from_left, right + 1 - from_left, used + 1
