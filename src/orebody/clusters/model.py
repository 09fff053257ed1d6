"""What it takes to label new points."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.assignment import Assignment, Frame
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.scaling import Scaling
from orebody.clusters.sums import Extent

_NO_SUMS = np.ones(1)


class Model(NamedTuple):
    columns: list[str]
    centers: Doubles
    """Standardized, if there is a scaling."""
    scaling: Scaling | None

    def nearest(self, block: Block, greatest: float) -> NDArray[np.int32]:
        """Each point's cluster. `greatest` is the largest magnitude in the block."""
        if self.scaling:
            block = block._replace(values=frozen(self.scaling.apply(block.values)))
            greatest = Extent.of(block.values).greatest
        assignment = Assignment(block.values.shape, len(self.centers), _NO_SUMS)
        assignment.update(block, Frame.around(self.centers, greatest).targets(self.centers))
        return assignment.labels.view(np.int32)

    def nearest_in_sample(self, sample: Block) -> NDArray[np.int32]:
        """As `nearest`, for points that are already in the space of the centers."""
        return self._replace(scaling=None).nearest(sample, Extent.of(sample.values).greatest)
