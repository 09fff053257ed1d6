"""The K highest counts seen so far, which is all that raising a threshold needs."""

import numpy as np

from orebody.patterns.goal import Goal
from orebody.patterns.pieces import PIECE_SETS, Piece, spell


class Best:
    def __init__(self, top: int, goal: Goal) -> None:
        self._top, self._goal = top, goal
        self._counts = np.empty(0, np.int64)
        self.last: int | None = None
        """The K-th highest count, once K sets have been seen."""
        self.pace = min(max(top // 2, 512), PIECE_SETS)
        """How many sets to find between two looks."""

    def add(self, piece: Piece) -> int:
        """Take in a piece, and return the least count that could still change the K-th."""
        if self.last is None or piece.counts.max() > self.last:
            labels = np.zeros(np.abs(piece.records).max() + 1, np.int32)
            counts = np.append(self._counts, spell(piece, labels, self._goal, 1).counts)
            if len(counts) >= self._top:
                counts = np.partition(counts, -self._top)[-self._top :]
                self.last = int(counts[0])
            self._counts = counts
        return self._goal.min_count if self.last is None else self.last + 1
