"""The first pass: keep the points on the engine, count them, and refuse unusable ones."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody import progress
from orebody.clusters.blocks import Block, as_matrix, as_table
from orebody.clusters.inputs import ArrayInput, Input
from orebody.clusters.kernels.arrays import Doubles, Values, frozen
from orebody.clusters.points import Partitioned, Shape
from orebody.clusters.sums import Extent
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.wording import counted

LARGEST_VALUE = 1e100
"""Squared, weighted and summed, it stays within float64."""
_MOST_DIMS = 250_000
"""Float32 estimates of a distance have no useful error bound far beyond this."""
_SMALL_BLOCK_BYTES = 256 << 10


class Scaling(NamedTuple):
    """Standardizing: each column less its mean, over its standard deviation."""

    means: Doubles
    deviations: Doubles

    def apply(self, values: Values) -> Doubles:
        scaled = values - self.means
        scaled /= self.deviations
        return np.asarray(scaled, np.float64)

    def undo(self, values: Doubles) -> Doubles:
        return values * self.deviations + self.means


class Flaw(NamedTuple):
    """A value that cannot be clustered. The weight counts as the column after the coordinates."""

    row: int
    column: int
    value: float

    def error(self, given: Input) -> InputError:
        name = [*given.names, given.weight_name or "weight"][self.column]
        place = f"Row {self.row + 1:,} (index {self.row}), column {name}"
        if math.isfinite(self.value):
            rule = (
                "cannot be negative"
                if -LARGEST_VALUE <= self.value < 0
                else "must stay below 1e100"
            )
            kind = "Weights" if self.column == len(given.names) else "Coordinates"
            return InputError(f"{place}, is {self.value:g}.\n{kind} {rule}.")
        return InputError(
            f"{place}, is {'missing' if math.isnan(self.value) else 'infinite'}.\n"
            "Fill it in, or leave such rows out with --skip-missing (in Python, skip_missing=True)."
        )


def first_flaw(block: Block) -> Flaw:
    weights = block.each_weight()
    wrong = np.column_stack(
        [
            ~(np.abs(block.values) <= np.float64(LARGEST_VALUE)),
            ~((weights >= 0) & (weights <= LARGEST_VALUE)),
        ]
    )
    row, column = divmod(int(wrong.argmax()), wrong.shape[1])
    return Flaw(row, column, float(np.append(block.values[row], weights[row])[column]))


@task("Reading")
def _survey(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Rows, item size, the extents of values and of weights, and the first flaw or row -1."""
    block = Block.of(part.table)
    values, weights = Extent.of(block.values), Extent.of(block.weights)
    sound = values.greatest <= LARGEST_VALUE and weights.greatest <= LARGEST_VALUE
    flaw = Flaw(-1, 0, 0) if sound and not (block.weights < 0).any() else first_flaw(block)
    facts = [len(block.values), block.values.itemsize, block.weighted, *values, *weights, *flaw]
    yield as_table(np.array([facts], np.float64))


@task("Reading")
def _drop_missing(part: Partition, context: Context) -> Iterator[pa.Table]:
    block = Block.of(part.table)
    if (usable := block.usable()).any():
        yield block.take(usable).table()


@task("Standardizing")
def _rescale(part: Partition, context: Context) -> Iterator[pa.Table]:
    block, scaling = Block.of(part.table), Scaling(**context.shared)
    yield block._replace(values=frozen(scaling.apply(block.values))).table()


def open_points(given: Input, engine: Engine, skip_missing: bool) -> Partitioned:
    if len(given.names) > _MOST_DIMS:
        raise InputError(
            f"The points have {len(given.names):,} columns, and k-means takes {_MOST_DIMS:,}.\n"
            "Give one row for each point."
        )
    parts = engine.cache(given.blocks(engine))
    points, flaw = _surveyed(engine, parts, len(given.names))
    rows = points.shape.rows
    if flaw and skip_missing:
        parts = engine.cache(engine.map(_drop_missing(), parts))
        points, flaw = _surveyed(engine, parts, len(given.names))
    if flaw:
        raise flaw.error(given)
    if skipped := rows - points.shape.rows:
        progress.warn(f"Left out {counted(skipped, 'row')} with a missing or infinite value.")
    if not points.shape.rows:
        raise InputError("There are no points to cluster.")
    if points.shape.weights and not points.shape.weights.greatest:
        raise InputError("All weights are zero.\nAt least one must be positive.")
    return points if isinstance(given, ArrayInput) else _recut(points)


def standardized(points: Partitioned) -> tuple[Partitioned, Scaling]:
    means = points.moment(np.zeros(1), 1)
    deviations = np.sqrt(points.moment(means, 2))
    # A constant column is left at zero, even where its mean is off by a rounding.
    scaling = Scaling(means, np.where(deviations > 2.0**-50 * np.abs(means), deviations, 1))
    engine = points.engine
    parts = engine.cache(engine.map(_rescale({}, scaling._asdict()), points.parts))
    return _surveyed(engine, parts, len(means))[0], scaling


def _surveyed(engine: Engine, parts: Partitions, dims: int) -> tuple[Partitioned, Flaw | None]:
    first_rows, rows, flaw, found = {}, 0, None, []
    for position, table in engine.collect(engine.map(_survey(), parts)):
        size, *facts, row, column, value = as_matrix(table)[0].tolist()
        if row >= 0 and not flaw:
            flaw = Flaw(rows + int(row), int(column), value)
        first_rows[str(position[:-1])] = rows
        rows += int(size)
        found.append(facts)
    itemsize, weighted, least, greatest, lightest, heaviest = np.reshape(found, (-1, 6)).T
    shape = Shape(
        rows,
        dims,
        np.dtype(np.float32 if 4 in itemsize else np.float64),
        Extent(least.min(initial=math.inf), greatest.max(initial=0)),
        Extent(lightest.min(), heaviest.max()) if weighted.any() else None,
    )
    return Partitioned(shape, engine, parts, first_rows), flaw


def _recut(points: Partitioned) -> Partitioned:
    """Give each thread an even share of points that came in a few large or many tiny blocks."""
    engine, (rows, dims, dtype, _, weights) = points.engine, points.shape
    size, blocks = rows * (dims * dtype.itemsize + 8), len(points.first_rows)
    awkward = blocks < 4 * engine.slots or size < blocks * _SMALL_BLOCK_BYTES
    if not (awkward and engine.in_process and size <= engine.memory // 4):
        return points
    table = pa.concat_tables(part.table for part in engine.collect(points.parts))
    whole = Block.of(table)
    given = ArrayInput(whole.values, whole.weights if weights else None, names=[])
    return _surveyed(engine, given.blocks(engine), dims)[0]
