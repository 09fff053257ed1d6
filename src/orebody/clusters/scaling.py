"""Standardizing: each column less its mean, over its standard deviation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import frozen
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles, Values
from orebody.clusters.points import Partitioned
from orebody.clusters.survey import surveyed
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task


class Scaling(NamedTuple):
    means: Doubles
    deviations: Doubles

    def apply(self, values: Values) -> Doubles:
        scaled = values - self.means
        scaled /= self.deviations
        return np.asarray(scaled, np.float64)

    def undo(self, values: Doubles) -> Doubles:
        return values * self.deviations + self.means


@task("clusters:rescale", stage="standardizing")
def _rescale(part: Partition, context: Context) -> Iterator[pa.Table]:
    block, scaling = Block.of(part.table), Scaling(**context.shared)
    yield block._replace(values=frozen(scaling.apply(block.values))).table()


def standardized(points: Partitioned) -> tuple[Partitioned, Scaling]:
    means = points.moment(np.zeros(1), 1)
    deviations = np.sqrt(points.moment(means, 2))
    # A constant column is left at zero, even where its mean is off by a rounding.
    scaling = Scaling(means, np.where(deviations > 2.0**-50 * np.abs(means), deviations, 1))
    engine = points.engine
    parts = engine.cache(engine.map(_rescale({}, scaling._asdict()), points.parts))
    return surveyed(engine, parts, len(means), points.shape.rows)[0], scaling
