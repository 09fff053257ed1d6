"""A model, which is all that it takes to label new points, and labelling an input with one."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.clusters.assignment import Assignment, CoordinateFrame
from orebody.clusters.block import LARGEST_VALUE, Flaw, PointBlock, as_matrix
from orebody.clusters.input import PointInput
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.points import K_MEANS, is_brief
from orebody.clusters.preparing import Scaling
from orebody.clusters.sums import Extent
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task

_NO_SUMS = np.ones(1)
"""Rounders for no folds at all."""


class Model(NamedTuple):
    columns: list[str]
    centers: Doubles
    """Standardized, if there is a scaling."""
    scaling: Scaling | None

    def label(self, block: PointBlock, skip_missing: bool) -> pa.Array | Flaw:
        """Each point's cluster, or null for a skipped one; or else the block's first flaw."""
        greatest, usable = Extent.of(block.values).greatest, None
        if skip_missing and not math.isfinite(greatest):
            usable = block.usable()
            block = block._replace(values=frozen(np.where(usable[:, None], block.values, 0)))
            greatest = Extent.of(block.values).greatest
        if not greatest <= LARGEST_VALUE:
            return block.first_flaw()
        if self.scaling:
            scaled = block._replace(values=self.scaling.apply(block.values))
            labels = to_arrow(nearest(scaled, self.centers))
        else:
            labels = to_arrow(nearest(block, self.centers, greatest))
        if usable is None:
            return labels
        return pc.if_else(to_arrow(usable), labels, pa.nulls(len(usable)))


def nearest(block: PointBlock, centers: Doubles, greatest: float = 0) -> NDArray[np.int32]:
    """Each point's nearest center. `greatest` is the block's largest magnitude, if it is known."""
    frame = CoordinateFrame.around(centers, greatest or Extent.of(block.values).greatest)
    assignment = Assignment(block.values.shape, len(centers), _NO_SUMS)
    assignment.update(block, frame.targets(centers))
    return assignment.labels.view(np.int32)


@task("clusters:label_block", stage="labelling")
def _label_block(part: Partition, context: Context) -> Iterator[pa.Table]:
    """A column of labels; or a flaw in the table's metadata, since only the driver counts rows."""
    block = PointBlock(as_matrix(part.table), stop=context.stop)
    labels = context.shared["model"].label(block, context.params["skip_missing"])
    if isinstance(labels, Flaw):
        yield pa.schema([], {"flaw": json.dumps(labels)}).empty_table()
    else:
        yield pa.Table.from_arrays([labels], ["label"])


def predict(model: Model, given: PointInput, engine: Engine, skip: bool) -> NDArray[np.int32]:
    """Each row's cluster; with `skip`, -1 for a row with a missing value."""
    labels, rows = [np.empty(0, np.int32)], 0
    inline = is_brief(given.rows, len(given.names), len(model.centers))
    with engine.job(K_MEANS, {}):
        labelling = _label_block({"skip_missing": skip}, {"model": model}, inline=inline)
        for _, table in engine.collect(engine.map(labelling, given.blocks(engine))):
            if flaw := (table.schema.metadata or {}).get(b"flaw"):
                row, column, value = json.loads(flaw)
                raise Flaw(rows + row, column, value).error(given.names, None)
            found = one_chunk(table.column(0))
            labels.append(to_numpy(found))
            if found.null_count:
                labels[-1] = np.where(to_numpy(found.is_valid()), labels[-1], -1)
            rows += len(found)
    return np.concatenate(labels)


def unused_name(wanted: str, taken: Sequence[str]) -> str:
    """A name for a new column, which differs from those `taken` in more than letter case.

    >>> unused_name("size", ["Size", "size_2"])
    'size_3'
    """
    folded = {name.casefold() for name in taken}
    names = (f"{wanted}_{number}" if number > 1 else wanted for number in range(1, len(taken) + 2))
    return next(name for name in names if name.casefold() not in folded)
