"""The centers of the moment, and a cache of each partition's assignment to earlier ones."""

import functools
import os
import threading
from typing import Any, NamedTuple

import numpy as np

from orebody.clusters.assignment import Assignment, Frame
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.kernels.bounds import measure_apart
from orebody.engines.tasks import SharedState

_FEW_CENTERS = 256
_SMALL_TABLE_BYTES = 16 << 20


class Setup(NamedTuple):
    """What stays the same while centers move."""

    frame: Frame
    rounders: Doubles
    rows: int
    budget: int
    """Bytes for bounds, in each process."""


class Tracker(SharedState):
    """Passes ask it for their block's assignment. Those past the budget start anew.

    Only the centers travel with it. Each worker process keeps assignments of its own.
    """

    def __init__(self, setup: Setup, centers: Doubles) -> None:
        self.rounders, self.k = setup.rounders, len(centers)
        self.targets = setup.frame.targets(centers)
        self._setup, self._token = setup, os.urandom(16)
        self._kept: dict[int, tuple[Assignment, int]] = {}
        self._used = 0
        self._lock = threading.Lock()

    @property
    def centers(self) -> Doubles:
        return self.targets.exact

    def aim(self, centers: Doubles) -> None:
        """Move to new centers. No pass may be running."""
        if centers.tobytes() == self.centers.tobytes():
            return
        apart, before = self.targets.apart, self.centers
        if not len(apart) and self._gaps_pay():
            apart = np.zeros((self.k, self.k), np.float32)
        self.targets = self._setup.frame.targets(centers, apart)
        measure_apart(self.centers, before, self.targets.scale, apart)

    def _gaps_pay(self) -> bool:
        """Whether a table of the distances between centers has room, and is worth its making."""
        k, dims = self.k, int(self.centers.shape[1])
        fits = 4 * k * k <= max(_SMALL_TABLE_BYTES, self._setup.budget // 4)
        return k <= _FEW_CENTERS or (fits and self._setup.rows >= k * max(8, dims // 2))

    def assignment(self, block: Block) -> Assignment:
        # It is out of the cache while it changes, so an interrupted update is never seen again.
        assignment, size = self._kept.pop(block.first_row, (None, 0))
        assignment = assignment or Assignment(block.values.shape, self.k, self.rounders)
        assignment.update(block, self.targets)
        with self._lock:
            self._used -= size
            if not block.stop[0] and self._used + (size := assignment.nbytes) <= self._setup.budget:
                self._kept[block.first_row] = assignment, size
                self._used += size
        return assignment

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._token, self._setup, self.centers)


@functools.lru_cache(maxsize=1)
def _latest(token: bytes) -> list[Tracker]:
    """Where a worker keeps its tracker, until one with another token arrives."""
    return []


def _arrived(token: bytes, setup: Setup, centers: Doubles) -> Tracker:
    place = _latest(token)
    if not place:
        # An unpickled array may be read-only, for which the kernels would compile again.
        frame = setup.frame._replace(origin=setup.frame.origin.copy())
        place.append(Tracker(setup._replace(frame=frame), centers))
    place[0].aim(centers)
    return place[0]
