"""A partition's labels, bounds and sums, which carry over from one set of centers to the next."""

import math
import weakref
from typing import NamedTuple

import numpy as np

from orebody._support.arrays import frozen
from orebody._support.simd import LANES, has_dot_bytes
from orebody.clusters.blocks import Block
from orebody.clusters.kernels import estimates
from orebody.clusters.kernels.arrays import Doubles, Singles, Values
from orebody.clusters.kernels.assign import Queue, Tally, assign
from orebody.clusters.kernels.bounds import Bounds
from orebody.clusters.kernels.estimates import ERROR, LENGTH, MOST_CODED_DIMS, Bytes, Coded, Targets
from orebody.clusters.kernels.ranking import Tile

_LEAST_SINGLE = 2.0**-126
_UNMEASURED = np.empty((0, 0), np.float32)


class Frame(NamedTuple):
    """Where estimates are made: see `kernels.estimates`. It changes speed, never an answer."""

    origin: Doubles
    scale: float

    @staticmethod
    def around(centers: Doubles, greatest: float) -> "Frame":
        """For points whose coordinates are at most `greatest` in magnitude."""
        exponent = math.frexp(max(greatest, np.abs(centers).max()))[1]
        scale = math.ldexp(1, min(40 - exponent, 100))
        medians = np.sort(centers, axis=0)[len(centers) // 2]
        # In the frame the origin is a float32, so that float32 points need no widening.
        return Frame((medians * scale).astype(np.float32).astype(np.float64) / scale, scale)

    def targets(self, centers: Doubles, apart: Singles = _UNMEASURED) -> Targets:
        """Prepare a copy of centers for a pass."""
        k, dims = centers.shape
        targets = Targets(
            frozen(centers.copy()),
            self.origin,
            self.scale,
            np.float32((dims + 16) * 2.0**-23),
            np.zeros((k + 1, dims), np.float32),
            np.empty(k + 1, np.float32),
            apart,
        )
        estimates.aim(targets)
        return targets


class Assignment:
    """Follows centers over a fixed set of points. A new one gives the same results, more slowly."""

    def __init__(self, shape: tuple[int, ...], k: int, rounders: Doubles) -> None:
        rows, dims = shape
        self._bounds = Bounds(
            centers=np.zeros((k, dims)),
            labels=np.full(rows, k, np.uint32),
            upper=np.zeros(rows, np.float32),
            lower=np.empty(rows, np.float32),
        )
        self._queue, self._tile = Queue.empty(rows, k), Tile.empty(k, dims)
        self._rounders = np.array(rounders)
        self._wants_bytes = _bytes_pay(dims, k)
        self._coded: Coded | None = None
        self._served: weakref.ref[Doubles] | None = None
        self.labels = self._bounds.labels
        self.sums = np.zeros((k * (len(rounders) - 1), dims + 1))
        arrays = (*self._bounds, *self._queue, *self._tile, self.sums)
        self.nbytes = sum(array.nbytes for array in arrays) + self._wants_bytes * rows * (dims + 19)

    def update(self, block: Block, targets: Targets) -> None:
        if self._served and self._served() is targets.exact:
            return
        self._served = weakref.ref(targets.exact)
        points, k = block.values, len(targets.exact)
        if targets.scale < _LEAST_SINGLE:
            points = frozen(points, np.float64)
        coded = self._bytes(points, targets) if self._wants_bytes else None
        tally = Tally(self.sums, block.weights, self._rounders)
        compared = assign(
            points, coded, targets, self._bounds, tally, self._queue, self._tile, block.stop
        )
        if coded is not None and compared > len(points) * (1 + k / 16):
            # Bytes are too coarse for these points: float32 leaves less to settle.
            self._wants_bytes, self._coded = False, None

    def _bytes(self, points: Values, targets: Targets) -> Bytes:
        self._coded = self._coded or _encode(points, targets)
        centers = _encode(targets.exact, targets)
        errors, lengths = centers.facts[:, ERROR], centers.facts[:, LENGTH]
        coarseness = (errors / np.maximum(lengths, np.finfo(np.float32).tiny)).max()
        tile = np.empty((centers.words.shape[1], LANES), np.int32)
        return Bytes(self._coded, centers, coarseness, tile)


def _bytes_pay(dims: int, k: int) -> bool:
    """With fewer columns or centers, coding and settling cost more than bytes save."""
    return 32 <= dims <= MOST_CODED_DIMS and k >= 64 and has_dot_bytes()


def _encode(points: Values, targets: Targets) -> Coded:
    """One row longer than `points`, for the center that pads lists of rivals."""
    rows, words = len(points) + 1, -(-points.shape[1] // 4)
    coded = Coded(np.zeros((rows, words), np.int32), np.zeros((rows, 4), np.float32))
    estimates.encode(points, targets.origin, targets.scale, coded.words.view(np.int8), coded.facts)
    return coded
