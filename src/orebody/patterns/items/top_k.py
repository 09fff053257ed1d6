"""The K best patterns, for callers who do not want to guess a threshold."""

import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody.engines.tasks import SharedState
from orebody.patterns.items.counts import ItemCounts

_COMMON_SUPPORT = 0.3
"""Items above this support combine into many patterns that are nearly as frequent as they are."""


class TopK(SharedState):
    """The K highest scores so far, such as counts. Units that share one raise each other's bar.

    Such units must also yield every score that they add, and the driver must take the K-th from
    what they yield, in a `TopK` of its own: a replayed unit adds nothing to the shared one.
    """

    def __init__(self, k: int) -> None:
        self.k = k
        self.step = k // 8
        """The bar is worked out anew once this many scores have beaten it."""
        self.bar: float = -math.inf
        """A score must be above this to change the K-th."""
        self._scores: list[NDArray[Any]] = []
        self._held = 0
        self._lock = threading.RLock()

    def add(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Take scores in, and return those that beat the bar."""
        with self._lock:
            self._scores.append(scores := scores[scores > self.bar])
            self._held += len(scores)
            if self._held >= self.k + self.step:
                self.kth()
        return scores

    def kth(self) -> Any:
        """The K-th highest score, or None if there have been fewer."""
        with self._lock:
            if self._held < self.k:
                return None
            best = np.partition(np.concatenate(self._scores), -self.k)[-self.k :]
            self._scores, self._held, self.bar = [best], self.k, best[0].item()
            return self.bar


def falling_thresholds(
    item_counts: ItemCounts, among: NDArray[np.bool_], k: int, floor: int
) -> Iterator[int]:
    """Least counts to search at, until one gives `k` patterns. The last is `floor`.

    Each takes in more items. Where many are common, the top patterns are combinations of a few.
    Otherwise the first is enough, since the top items alone are `k` patterns.
    """
    counts, common = _by_count(item_counts.counts[among], item_counts.n_baskets)
    few = 2 * k.bit_length()
    items = few if common > k.bit_length() else max(k, few)
    floor, tried = max(floor, item_counts.floor), None
    while tried != floor:
        count = max(int(counts[items]), floor) if items < len(counts) else floor
        if count != tried:
            yield count
        tried, items = count, items * (2 if items < 2 * common else 4)


def first_guess(item_counts: ItemCounts, k: int) -> int:
    """A least count that gives about `k` rules, for a search that cannot raise its threshold.

    It errs on the high side, since such a search may explode.
    """
    counts, common = _by_count(np.append(item_counts.counts, 0), item_counts.n_baskets)
    few = min(k.bit_length(), len(counts) // 2)
    return int(counts[few if common > few else min(k, len(counts) // 2)])


def _by_count(counts: NDArray[np.int64], n_baskets: int) -> tuple[NDArray[np.int64], int]:
    """The counts from the highest, and how many of them are those of common items."""
    return -np.sort(-counts), int((counts > _COMMON_SUPPORT * n_baskets).sum())
