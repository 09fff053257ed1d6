"""Assigning sparse points. See `kernels.sparse`."""

import math
from typing import NamedTuple

import numpy as np

from orebody._support.arrays import frozen
from orebody._support.simd import LANES
from orebody.clusters.block import PointBlock
from orebody.clusters.kernels.aliases import Doubles, Singles
from orebody.clusters.kernels.assign import ClusterSums
from orebody.clusters.kernels.sparse import (
    Margins,
    SparseTargets,
    aim_sparse,
    assign_sparse,
    measure_wear,
)
from orebody.clusters.sparse import SparseMatrix
from orebody.engines.tasks import Stopped

_ROWS_AT_ONCE = 2048


class SparseFrame(NamedTuple):
    """Like `CoordinateFrame`, but its origin stays at 0, so that zeros stay zeros."""

    scale: float

    @staticmethod
    def around(centers: Doubles, greatest: float) -> "SparseFrame":
        exponent = math.frexp(max(greatest, centers.max(), -centers.min()))[1]
        return SparseFrame(math.ldexp(1, min(30 - exponent, 100)))

    def targets(self, centers: Doubles) -> SparseTargets:
        """Prepare centers for a pass. They must not change afterwards."""
        (k, dims), groups = centers.shape, -(-len(centers) // LANES)
        width = next((cells for cells in (4, 8) if k <= cells), groups * LANES)
        doubled = _aligned_zeros(dims * width + (1 + groups) * LANES)
        nonzero = np.zeros(dims * groups, np.uint16)
        targets = SparseTargets(frozen(centers), np.zeros(k), self.scale, width, doubled, nonzero)
        aim_sparse(targets)
        return targets


def _aligned_zeros(count: int) -> Singles:
    """They start on a cache line, so that each group of centers lies in one."""
    cells = np.zeros(count + LANES, np.float32)
    return cells[-cells.ctypes.data // 4 % LANES :][:count]


class SparseAssignment:
    """One block's labels and cluster sums, as `Assignment` keeps them for dense points."""

    def __init__(self, shape: tuple[int, ...], k: int, rounders: Doubles) -> None:
        rows, dims = shape
        self.labels = np.full(rows, k, np.uint32)
        self.sums = np.zeros((k * (len(rounders) - 1), dims + 1))
        self._margins = Margins(
            self.labels,
            bounds=np.zeros((rows, 2), np.float32),
            wear=np.zeros((k, 2)),
            doubtful=np.zeros(_ROWS_AT_ONCE + 2, np.uint32),
            scores=np.empty((-(-k // LANES), LANES), np.float32),
        )
        self.nbytes = sum(array.nbytes for array in (*self._margins, self.sums))
        self._rounders = np.array(rounders)
        self._targets: SparseTargets | None = None

    def is_for(self, targets: SparseTargets) -> bool:
        return self._targets is targets

    def update(self, block: PointBlock, targets: SparseTargets) -> None:
        """Assign the block to `targets`. If this raises, the assignment must be thrown away."""
        if self.is_for(targets):
            return
        assert isinstance(block.values, SparseMatrix)
        if self._targets is not None:
            measure_wear(self._targets, targets, self._margins.wear)
        sums = ClusterSums(self.sums, block.weights, self._rounders)
        assign_sparse(block.values.entries, targets, self._margins, sums, block.stop)
        if block.stop[0]:
            raise Stopped
        self._targets = targets
