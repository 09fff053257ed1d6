"""A model, which is all that it takes to label new points, and labelling an input with one."""

import json
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.clusters.assignment import Assignment, CoordinateFrame
from orebody.clusters.block import Flaw, PointBlock
from orebody.clusters.distances import all_distances
from orebody.clusters.indicators import Indicators
from orebody.clusters.input import ArrayInput, PointInput
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.points import K_MEANS, is_brief
from orebody.clusters.preparing import Scaling, transformed
from orebody.clusters.sparse import SparseMatrix, for_kernels, stored
from orebody.clusters.sparse_assignment import SparseAssignment, SparseFrame
from orebody.clusters.sums import Extent
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task

Metric = Literal["euclidean", "cosine"]

_VALUES_AT_ONCE, _FEW_ROWS = 1 << 20, 1000
_WORTH_ESTIMATES = 6
"""Fewer dense rows are compared exactly in less time than it takes to prepare the centers."""
_NO_SUMS = np.ones(1)
"""Rounders for no folds at all."""


class Model(NamedTuple):
    columns: list[str]
    centers: Doubles
    """Standardized, if there is a scaling."""
    scaling: Scaling | None
    metric: Metric = "euclidean"
    indicators: Indicators | None = None

    def features(self) -> tuple[str, list[str]]:
        """What was clustered by, as the user knows it: columns or items, and their names."""
        if self.indicators is None or self.indicators.baskets:
            return "item" if self.indicators else "column", self.columns
        return "column", [*self.columns[: -len(self.indicators.names)], *self.indicators.values]

    def label(self, block: PointBlock, skip_missing: bool) -> NDArray[np.int32] | Flaw:
        """Each point's cluster, or -1 for a skipped one; or else the block's first flaw."""
        greatest, cosine = Extent.of(stored(block.values)).greatest, self.metric == "cosine"
        sparse = isinstance(block.values, SparseMatrix)
        shifted = self.scaling is not None and bool(self.scaling.means.any())
        directed = cosine and (not shifted if sparse else not self.scaling)
        if skip_missing and (directed or not math.isfinite(greatest)):
            usable = block.usable(directed)
            found = self.label(block.take(usable)._replace(stop=block.stop), skip_missing=False)
            if isinstance(found, Flaw):
                return found._replace(row=int(np.flatnonzero(usable)[found.row]))
            labels = np.full(len(usable), -1, np.int32)
            labels[usable] = found
            return labels
        if flaw := block.first_flaw(greatest, directed):
            return flaw
        if not (self.scaling or cosine):
            return nearest(block, self.centers, greatest)
        # A model of dense points shifts sparse ones, which fills in their zeros.
        filled = math.prod(block.values.shape) if sparse and shifted and not self.indicators else 0
        pieces = (
            block._replace(values=transformed(piece.values, self.scaling, cosine))
            for piece in block.cut(1 + filled // _VALUES_AT_ONCE)
        )
        return np.concatenate([nearest(piece, self.centers) for piece in pieces])


def nearest(block: PointBlock, centers: Doubles, greatest: float = 0) -> NDArray[np.int32]:
    """Each point's nearest center. `greatest` is the block's largest magnitude, if it is known."""
    (rows, dims), sparse = block.values.shape, isinstance(block.values, SparseMatrix)
    if rows <= _FEW_ROWS and stored(block.values).size < dims * (1 if sparse else _WORTH_ESTIMATES):
        return np.asarray(all_distances(block.values, centers).argmin(axis=1), np.int32)
    greatest = greatest or Extent.of(stored(block.values)).greatest
    frame, kind = (SparseFrame, SparseAssignment) if sparse else (CoordinateFrame, Assignment)
    targets: Any = frame.around(centers, greatest).targets(centers)
    assignment = kind(block.values.shape, len(centers), _NO_SUMS)
    assignment.update(block, targets)
    return assignment.labels.view(np.int32)


@task("clusters:label_block", stage="labelling")
def _label_block(part: Partition, context: Context) -> Iterator[pa.Table]:
    """A column of labels; or a flaw in the table's metadata, since only the driver counts rows."""
    block = PointBlock(PointBlock.of(part.table).values, stop=context.stop)
    labels = context.shared["model"].label(block, context.params["skip_missing"])
    if isinstance(labels, Flaw):
        yield pa.schema([], {"flaw": json.dumps(labels)}).empty_table()
    else:
        yield pa.Table.from_arrays([to_arrow(labels)], ["label"])


def predict(
    model: Model, given: PointInput, engine: Engine | None, skip_missing: bool
) -> NDArray[np.int32]:
    """Each row's cluster, or -1 for a skipped one. The default engine is where the rows are."""
    width = stored(given.values).size // given.rows if isinstance(given, ArrayInput) else 0
    inline = is_brief(given.rows, width, len(model.centers))
    if inline and isinstance(given, ArrayInput) and given.rows <= _FEW_ROWS:
        # A job would take longer than labelling so few.
        found = model.label(PointBlock(for_kernels(given.values)), skip_missing)
        if isinstance(found, Flaw):
            raise found.error(given.sources, None)
        return found
    engine = engine_for(None, engine or given.engine())
    labels, rows = [np.empty(0, np.int32)], 0
    with engine.job(K_MEANS, {}):
        labelling = _label_block({"skip_missing": skip_missing}, {"model": model}, inline=inline)
        for _, table in engine.collect(engine.map(labelling, given.blocks(engine))):
            if flaw := (table.schema.metadata or {}).get(b"flaw"):
                row, column, value = json.loads(flaw)
                raise Flaw(rows + row, column, value).error(given.sources, None)
            labels.append(to_numpy(one_chunk(table.column(0))))
            rows += table.num_rows
    return np.concatenate(labels)
