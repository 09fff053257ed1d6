"""The centers of the moment, and a cache of each partition's assignment to earlier ones."""

import functools
import threading
import uuid
from typing import Any

import numpy as np

from orebody.clusters.assignment import Assignment, Frame
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles
from orebody.engines.tasks import Disposable


class Tracker(Disposable):
    """Passes ask it for their block's assignment. Those past its `budget` of bytes start anew.

    Only the centers travel with it. Each worker process keeps assignments of its own.
    """

    def __init__(self, frame: Frame, rounders: Doubles, budget: int, centers: Doubles) -> None:
        self.rounders = rounders
        self.targets = frame.targets(centers)
        self._frame, self._budget, self._token = frame, budget, uuid.uuid4().hex
        self._kept: dict[int, tuple[Assignment, int]] = {}
        self._used = 0
        self._lock = threading.Lock()

    @property
    def centers(self) -> Doubles:
        return self.targets.exact

    def aim(self, centers: Doubles) -> None:
        """Move to new centers. No pass may be running."""
        if not np.array_equal(centers, self.centers):
            self.targets = self._frame.targets(centers, self.targets)

    def assignment(self, block: Block) -> Assignment:
        # It is out of the cache while it changes, so an interrupted update is never seen again.
        assignment, size = self._kept.pop(block.first_row, (None, 0))
        assignment = assignment or Assignment(block.values.shape, len(self.centers), self.rounders)
        assignment.update(block, self.targets)
        with self._lock:
            self._used -= size
            if not block.stop[0] and self._used + (size := assignment.nbytes) <= self._budget:
                self._kept[block.first_row] = assignment, size
                self._used += size
        return assignment

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._token, self._frame, self.rounders, self._budget, self.centers)


@functools.lru_cache(maxsize=1)
def _latest(token: str) -> list[Tracker]:
    """Where a worker keeps its tracker, until one with another token arrives."""
    return []


def _arrived(token: str, frame: Frame, rounders: Doubles, budget: int, centers: Doubles) -> Tracker:
    place = _latest(token)
    if not place:
        place.append(Tracker(Frame(frame.origin.copy(), frame.scale), rounders, budget, centers))
    place[0].aim(centers)
    return place[0]
