"""What it takes to label new points."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody.clusters.assignment import Assignment, Frame
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles, frozen
from orebody.clusters.sums import Extent
from orebody.clusters.survey import Scaling

_NO_SUMS = np.ones(1)


class Model(NamedTuple):
    columns: list[str]
    centers: Doubles
    """Standardized, if there is a scaling."""
    scaling: Scaling | None

    def scaled(self, values: Any) -> Any:
        """Points in the space of the centers."""
        return self.scaling.apply(values) if self.scaling else values

    def nearest(self, block: Block) -> NDArray[np.int32]:
        """Each point's cluster."""
        block = Block(frozen(self.scaled(block.values)), stop=block.stop)
        assignment = Assignment(block.values.shape, len(self.centers), _NO_SUMS)
        if len(block.values):
            frame = Frame.around(self.centers, Extent.of(block.values).greatest)
            assignment.update(block, frame.targets(self.centers))
        return assignment.labels.view(np.int32)
