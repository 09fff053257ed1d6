"""The K highest counts seen so far, which is all that raising a threshold needs."""

import threading
from collections.abc import Iterator

import numpy as np

from orebody.patterns.itemsets.kernels.ranking import Longs
from orebody.patterns.itemsets.packed import PACK_SETS, PackedItemsets, expand
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import ItemsetSearch

_LOOKS = 8
"""The K-th count is worked out anew once an eighth as many sets have beaten it."""
_LEAST_PACE = 1024


class Best:
    """Units that run in the driver's process share one."""

    def __init__(self, top: int, goal: Goal) -> None:
        self.top, self._goal = top, goal
        self._counts: list[Longs] = [np.empty(0, np.int64)]
        self._held = 0
        self._lock = threading.Lock()
        self._bar = goal.min_count
        """A set with a lower count cannot change the K-th."""

    def rivals(self, search: ItemsetSearch) -> Iterator[PackedItemsets]:
        """The search's pieces, each taken in, with its threshold kept at the bar."""
        pace = min(max(self.top // _LOOKS, _LEAST_PACE), PACK_SETS)
        search.raise_threshold(self._bar, pace)
        for piece in search:
            self.add(piece)
            search.raise_threshold(self._bar, pace)
            yield piece

    def add(self, piece: PackedItemsets) -> None:
        if piece.counts.max() < self._bar:
            return
        labels = np.zeros(np.abs(piece.records).max() + 1, np.int32)
        counts = expand(piece, labels, self._goal, 1).counts
        with self._lock:
            self._counts.append(counts[counts >= self._bar])
            self._held += len(self._counts[-1])
            if self._held >= self.top + self.top // _LOOKS:
                self.last()

    def last(self) -> int | None:
        """The K-th highest count, if there have been K sets."""
        if self._held < self.top:
            return None
        counts = np.partition(np.concatenate(self._counts), -self.top)[-self.top :]
        self._counts, self._held, self._bar = [counts], self.top, int(counts[0]) + 1
        return int(counts[0])
