"""k-means, on points of each precision, and on sparse ones."""

from pathlib import Path

import numpy as np

import orebody as ob


def warm_up(folder: Path) -> None:
    random = np.random.default_rng(0)
    for precision in (np.float64, np.float32):
        ob.kmeans(random.random((400, 2), precision), [3, 20])
        # With many columns and centers, distances are first estimated from bytes.
        ob.kmeans(random.random((200, 32), precision), 64, init="random", max_iter=2)
        ob.kmeans(random.random((20, 3), precision), 2, metric="cosine")
    ob.kmeans({"size": [1.5, 2, 9], "kind": ["a", "b", "a"]}, 2, categories="kind")
