"""Counting the items of encoded baskets."""

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import lean_kernel

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]


@lean_kernel
def count_occurrences(offsets: Ints, codes: Ints, counts: Longs, sizes: Ints, seen: Ints) -> None:
    """Add each basket's distinct items to `counts`, and write their number to `sizes`.

    `seen` is scratch, an entry per item, and starts negative.
    """
    for basket in range(len(offsets) - 1):
        size = 0
        items = codes[offsets[basket] : offsets[basket + 1]]
        for index in range(len(items)):
            code = np.uint32(items[index])
            fresh = seen[code] != basket
            seen[code] = basket
            counts[code] += fresh
            size += fresh
        sizes[basket] = size
