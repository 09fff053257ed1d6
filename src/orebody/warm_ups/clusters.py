"""k-means, on points of each precision."""

from pathlib import Path

import numpy as np

import orebody as ob


def warm_up(folder: Path) -> None:
    random = np.random.default_rng(0)
    for precision in (np.float64, np.float32):
        ob.kmeans(random.random((400, 2), precision), [3, 12])
        # With many columns and centers, distances are first estimated from bytes.
        ob.kmeans(random.random((200, 32), precision), 64, init="random", max_iter=2)
