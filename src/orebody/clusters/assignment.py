"""Assigning points to their nearest centers, and keeping what speeds up the next assignment."""

import functools
import math
import os
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody._support.simd import LANES, has_dot_bytes
from orebody.clusters.block import PointBlock
from orebody.clusters.kernels import estimates
from orebody.clusters.kernels.aliases import Doubles, Singles, Values
from orebody.clusters.kernels.assign import ClusterSums, RowQueue, assign
from orebody.clusters.kernels.bounds import DistanceBounds, measure_apart
from orebody.clusters.kernels.estimates import STRETCH, ByteOperands, ByteVectors, Targets
from orebody.clusters.kernels.tiles import Tile
from orebody.clusters.sparse import SparseMatrix
from orebody.clusters.sparse_assignment import SparseAssignment, SparseFrame
from orebody.engines.tasks import SharedState, Stopped

_LEAST_SINGLE = 2.0**-126
_UNMEASURED = np.empty((0, 0), np.float32)
_FEW_CENTERS = 256
_MEAN_ROWS, _MEDIAN_CENTERS = 4096, 9
_REPAID_AT_ONCE = 48
"""With this many centers and points, bytes repay their coding in one pass."""
_UNSETTLED = 0.01
"""While this share of the points changes cluster in a pass, many more passes are to come."""
_SMALL_TABLE_BYTES = 16 << 20


class CoordinateFrame(NamedTuple):
    """Where estimates are made: see `kernels.estimates`. It changes speed, never an answer."""

    shifts: Singles
    scale: float
    slop: np.float32

    @staticmethod
    def around(centers: Doubles, greatest: float) -> "CoordinateFrame":
        """For points whose coordinates are at most `greatest` in magnitude."""
        exponent = math.frexp(max(greatest, centers.max(), -centers.min()))[1]
        scale = math.ldexp(1, min(40 - exponent, 100))
        some = centers[:: 1 + len(centers) // _MEDIAN_CENTERS]
        medians = np.sort(some, axis=0)[len(some) // 2]
        dims = centers.shape[1]
        slop = np.float32((min(dims, STRETCH) + dims // STRETCH + 16) * 2.0**-23)
        return CoordinateFrame((medians * -scale).astype(np.float32), scale, slop)

    def targets(self, centers: Doubles, apart: Singles = _UNMEASURED) -> Targets:
        """Prepare centers for a pass. They must not change afterwards."""
        k, dims = centers.shape
        targets = Targets(
            frozen(centers),
            self.shifts,
            self.scale,
            self.slop,
            np.zeros((k + 1, dims), np.float32),
            np.empty(k + 1, np.float32),
            apart,
        )
        estimates.aim(targets)
        return targets


class Assignment:
    """One block's labels, distance bounds and cluster sums, which follow the centers as they move.

    A new assignment gives the same results as one that has followed them, only more slowly.
    """

    def __init__(self, shape: tuple[int, ...], k: int, rounders: Doubles) -> None:
        rows, dims = shape
        self._bounds = DistanceBounds(
            centers=np.zeros((k, dims)),
            labels=np.full(rows, k, np.uint32),
            upper=np.zeros(rows, np.float32),
            lower=np.empty(rows, np.float32),
        )
        self._queue, self._tile = RowQueue.empty(rows, k), Tile.empty(k, dims)
        self._rounders = np.array(rounders)
        self._wants_bytes, self._codes_now = _bytes_pay(dims, k), min(k, rows) >= _REPAID_AT_ONCE
        self._coded: ByteVectors | None = None
        self._centers: weakref.ref[Doubles] | None = None
        self.labels = self._bounds.labels
        self.sums = np.zeros((k * (len(rounders) - 1), dims + 1))
        arrays = (*self._bounds, *self._queue, *self._tile, self.sums)
        coded_bytes = self._wants_bytes * rows * (2 * _coded_bytes(dims) + 16)
        self.nbytes = sum(array.nbytes for array in arrays) + coded_bytes

    def is_for(self, targets: Targets) -> bool:
        return self._centers is not None and self._centers() is targets.exact

    def update(self, block: PointBlock, targets: Targets) -> None:
        """Assign the block to `targets`. If this raises, the assignment must be thrown away."""
        if self.is_for(targets):
            return
        points, k = block.values, len(targets.exact)
        assert not isinstance(points, SparseMatrix)
        if targets.scale < _LEAST_SINGLE:
            points = frozen(points, np.float64)
        coded = self._bytes(points, targets) if self._wants_bytes and self._codes_now else None
        undecided = self._wants_bytes and coded is None and self._centers is not None
        before = self.labels.copy() if undecided else None
        sums = ClusterSums(self.sums, block.weights, self._rounders)
        scored, compared = assign(
            points, coded, targets, self._bounds, sums, self._queue, self._tile, block.stop
        )
        if block.stop[0]:
            # The rows that the kernel did not reach may have the label k, which indexes nothing.
            raise Stopped
        if before is not None and scored > len(points) * k // 2:
            # Bounds skip little here, so the passes to come will repay the coding.
            self._codes_now = bool(np.mean(before != self.labels) > _UNSETTLED)
        self._centers = weakref.ref(targets.exact)
        if coded is not None and compared > len(points) * (1 + k / 16):
            # Bytes are too coarse for these points: float32 leaves less to settle.
            self._wants_bytes, self._coded = False, None

    def _bytes(self, points: Values, targets: Targets) -> ByteOperands:
        if self._coded is None:
            # Errors grow with a center's distance from the origin, so that is the mean.
            self._origin = points[:: 1 + len(points) // _MEAN_ROWS].mean(axis=0, dtype=np.float64)
            self._coded = _encode(points, self._origin, targets.scale)
        centers = _encode(targets.exact, self._origin, targets.scale)
        bias = centers.facts[:, estimates.SQUARE] * (1 - targets.slop)
        bias[-1] = np.inf
        errors, lengths = centers.facts[:, estimates.ERROR], centers.facts[:, estimates.LENGTH]
        coarseness = (errors / np.maximum(lengths, np.finfo(np.float32).tiny)).max()
        tile = np.empty((-(-points.shape[1] // 4), LANES), np.int32)
        return ByteOperands(self._coded, centers, bias, coarseness, tile)


@functools.lru_cache(maxsize=64)
def _bytes_pay(dims: int, k: int) -> bool:
    """With fewer columns or centers, coding and settling cost more than bytes save."""
    return 32 <= dims <= estimates.MOST_CODED_DIMS and (k + 8) * dims >= 2048 and has_dot_bytes()


def _encode(points: Values, origin: Doubles, scale: float) -> ByteVectors:
    """One row longer than `points`, for the center that pads lists of rivals."""
    rows, width = len(points) + 1, _coded_bytes(points.shape[1])
    codes, facts = np.zeros((2, rows, width), np.int8), np.zeros((rows, 4), np.float32)
    estimates.encode(points, origin[None] * -scale, scale, codes, facts)
    words, rests = codes.view(np.int32)
    return ByteVectors(words, words.reshape(-1, LANES), rests.reshape(-1, LANES), facts)


def _coded_bytes(dims: int) -> int:
    return dims + -dims % (4 * LANES)


class TrackerSetup(NamedTuple):
    """What stays the same while centers move."""

    frame: CoordinateFrame | SparseFrame
    rounders: Doubles
    rows: int
    budget: int
    """Bytes for assignments, in each process."""


class Tracker(SharedState):
    """The centers of the moment, and a cache of each block's assignment to earlier ones.

    Blocks past the budget are assigned anew each time. Pickling sends only the centers, so each
    worker process keeps assignments of its own.
    """

    def __init__(self, setup: TrackerSetup, centers: Doubles) -> None:
        self.rounders, self.k = setup.rounders, len(centers)
        self.targets: Any = setup.frame.targets(centers)
        """Of the kind that the frame makes and the assignments take."""
        self._kind = SparseAssignment if isinstance(setup.frame, SparseFrame) else Assignment
        self._setup, self._token = setup, os.urandom(16)
        self._kept: dict[int, Assignment | SparseAssignment] = {}
        self._admitted: set[int] = set()
        self._free_bytes = setup.budget
        self._lock = threading.Lock()

    @property
    def centers(self) -> Doubles:
        centers: Doubles = self.targets.exact
        return centers

    def aim(self, centers: Doubles) -> bool:
        """Move to new centers, and say whether they differ. No pass may be running."""
        frame, before = self._setup.frame, self.centers
        if (centers == before).all():
            return False
        if isinstance(frame, SparseFrame):
            self.targets = frame.targets(centers)
            return True
        apart = self.targets.apart
        if not len(apart) and self._gaps_pay():
            apart = np.zeros((self.k, self.k), np.float32)
        self.targets = frame.targets(centers, apart)
        measure_apart(self.centers, before, frame.scale, apart)
        return True

    def _gaps_pay(self) -> bool:
        """Whether a table of the distances between centers fits, and is worth its making."""
        k, dims = self.k, int(self.centers.shape[1])
        fits = 4 * k * k <= max(_SMALL_TABLE_BYTES, self._setup.budget // 4)
        return k <= _FEW_CENTERS or (fits and self._setup.rows >= k * max(8, dims // 2))

    def assignment(self, block: PointBlock) -> Assignment | SparseAssignment:
        # It is out of the cache while it changes, so an interrupted update is never seen again.
        assignment = self._kept.pop(block.first_row, None)
        assignment = assignment or self._kind(block.values.shape, self.k, self.rounders)
        assignment.update(block, self.targets)
        with self._lock:
            if block.first_row not in self._admitted and assignment.nbytes <= self._free_bytes:
                self._admitted.add(block.first_row)
                self._free_bytes -= assignment.nbytes
            if block.first_row in self._admitted:
                self._kept[block.first_row] = assignment
        return assignment

    def labels(self) -> list[NDArray[np.int32]]:
        """Each block's labels for the present centers; or none, unless this process has all."""
        kept = (self._kept[first_row] for first_row in sorted(self._kept))
        labels = [one.labels.view(np.int32) for one in kept if one.is_for(self.targets)]
        return labels if sum(map(len, labels)) == self._setup.rows else []

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_tracker, (self._token, self._setup, self.centers)


@functools.lru_cache(maxsize=1)
def _latest(token: bytes) -> list[Tracker]:
    """Where a worker keeps its tracker, until one with another token arrives."""
    return []


def _unpickled_tracker(token: bytes, setup: TrackerSetup, centers: Doubles) -> Tracker:
    place = _latest(token)
    # An unpickled array may be read-only or unaligned, for which the kernels would compile again.
    centers = centers.copy()
    if not place:
        if isinstance(setup.frame, CoordinateFrame):
            setup = setup._replace(frame=setup.frame._replace(shifts=setup.frame.shifts.copy()))
        place.append(Tracker(setup, centers))
    place[0].aim(centers)
    return place[0]
