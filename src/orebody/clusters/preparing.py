"""From an input to points that are fit to cluster: cached, counted, checked and standardized."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import frozen
from orebody._support.wording import counted
from orebody.clusters import ids, passes
from orebody.clusters.block import LARGEST_VALUE, Flaw, PointBlock, as_matrix, as_table
from orebody.clusters.input import ArrayInput, PointInput
from orebody.clusters.kernels.aliases import Doubles, Values
from orebody.clusters.points import EnginePoints, Shape, is_brief
from orebody.clusters.starts import evenly
from orebody.clusters.sums import Extent
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import InputError

_MOST_DIMS = 250_000
"""Float32 estimates of a distance have no useful error bound far beyond this."""
_SMALL_BLOCK_BYTES = 256 << 10
_ID_VALUES_AT_ONCE = 1 << 20
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def open_points(
    given: PointInput, engine: Engine, skip_missing: bool
) -> tuple[EnginePoints, NDArray[np.int64] | None]:
    """The points, kept on the engine, and the numbers of the rows that were left out.

    Those are None if they could be too many for the driver to hold.
    """
    if len(given.names) > _MOST_DIMS:
        raise InputError(
            f"The points have {len(given.names):,} columns, and k-means takes {_MOST_DIMS:,}.\n"
            "Give one row for each point."
        )
    parts = engine.cache(given.blocks(engine))
    points, flaw = _surveyed(engine, parts, len(given.names), given.rows)
    rows = points.shape.rows
    left_out: NDArray[np.int64] | None = np.empty(0, np.int64)
    if flaw and skip_missing:
        left_out = points.run(passes.unusable)[:, 0].astype(int) if points.fits_driver else None
        parts = engine.cache(engine.map(_drop_missing(), parts))
        points, flaw = _surveyed(engine, parts, len(given.names), rows)
    if flaw:
        raise flaw.error(given.names, given.weight_name)
    if skipped := rows - points.shape.rows:
        progress.warn(f"Left out {counted(skipped, 'row')} with a missing or infinite value.")
    if not points.shape.rows:
        raise InputError("There are no points to cluster.")
    if points.shape.weights and not points.shape.weights.greatest:
        raise InputError("All weights are zero.\nAt least one must be positive.")
    return points if isinstance(given, ArrayInput) else _recut(points), left_out


@task("clusters:survey", stage="reading points")
def _survey(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Rows, item size, the extents of values and of weights, and the first flaw or row -1."""
    block = PointBlock.of(part.table)
    values, weights = Extent.of(block.values), Extent.of(block.weights)
    sound = values.greatest <= LARGEST_VALUE and weights.greatest <= LARGEST_VALUE
    flaw = Flaw(-1, 0, 0) if sound and not (block.weights < 0).any() else block.first_flaw()
    facts = [len(block.values), block.values.itemsize, block.weighted, *values, *weights, *flaw]
    yield as_table(np.array([facts], np.float64))


@task("clusters:drop_missing", stage="reading points")
def _drop_missing(part: Partition, context: Context) -> Iterator[pa.Table]:
    block = PointBlock.of(part.table)
    if (usable := block.usable()).any():
        yield block.take(usable).table()


def _surveyed(
    engine: Engine, parts: Partitions, dims: int, known_rows: int | None
) -> tuple[EnginePoints, Flaw | None]:
    """Each block reports to the driver, which numbers the rows."""
    survey = _survey(inline=is_brief(known_rows, dims, 0))
    first_rows, rows, flaw, found = {}, 0, None, []
    for position, table in engine.collect(engine.map(survey, parts)):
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
    return EnginePoints(shape, engine, parts, first_rows), flaw


def _recut(points: EnginePoints) -> EnginePoints:
    """Give each thread an even share of points that came in a few large or many tiny blocks."""
    engine, shape, blocks = points.engine, points.shape, len(points.first_rows)
    awkward = blocks < 4 * engine.slots or shape.nbytes < blocks * _SMALL_BLOCK_BYTES
    if not (awkward and points.fits_driver):
        return points
    whole = PointBlock.of(pa.concat_tables(part.table for part in engine.collect(points.parts)))
    given = ArrayInput(whole.values, whole.weights if shape.weights else None, names=[])
    return _surveyed(engine, given.blocks(engine), shape.dims, shape.rows)[0]


def copy_sample(points: EnginePoints, size: int, seed: int) -> PointBlock:
    """A copy of about `size` points, or of all if there are no more."""
    if points.shape.weights:
        return evenly(points, size, np.random.default_rng([seed, 1]))
    rows, dims = points.shape[:2]
    picked = np.arange(min(size, rows))
    if rows > size:
        # One row from each of equal stretches, so that no other row is looked at. Its place there
        # steps by the golden ratio, which keeps in time with no pattern in the rows.
        offsets = (np.modf(picked * _GOLDEN_RATIO)[0] * (rows // size)).astype(int)
        picked = picked * rows // size + offsets
    return PointBlock(frozen(points.run(passes.take, picked, np.arange(dims))))


def refuse_ids(points: EnginePoints, given: PointInput, sample: PointBlock) -> None:
    """Refuse ids among the columns that the caller did not name, unless nothing else is left."""
    if not given.implied:
        return
    few = sample.values[:: 1 + len(sample.values) // 64]
    suspects = np.intersect1d(np.flatnonzero(ids.may_be_ids(few)), given.implied)
    if not len(suspects):
        return
    # Evenly spread rows would make a sorted column look evenly spaced, so these are random.
    size = min(points.shape.rows, ids.sample_size(points.shape.rows))
    rows = np.sort(np.random.default_rng(0).choice(points.shape.rows, size, replace=False))
    found: list[str] = []
    width = 1 + _ID_VALUES_AT_ONCE // len(rows)
    for columns in np.split(suspects, range(width, len(suspects), width)):
        are_ids = ids.are_ids(points.run(passes.take, rows, columns), len(given.names))
        found += [given.names[column] for column in columns[are_ids]]
    if 0 < len(found) < len(given.names):
        raise ids.refusal(found, given.names, given.header)


class Scaling(NamedTuple):
    """Standardizing: each column less its mean, over its standard deviation."""

    means: Doubles
    deviations: Doubles

    def apply(self, values: Values) -> Doubles:
        scaled = values - self.means
        scaled /= self.deviations
        return frozen(scaled, np.float64)

    def undo(self, values: Doubles) -> Doubles:
        return values * self.deviations + self.means


@task("clusters:rescale", stage="standardizing")
def _rescale(part: Partition, context: Context) -> Iterator[pa.Table]:
    block, scaling = PointBlock.of(part.table), Scaling(**context.shared)
    yield block._replace(values=scaling.apply(block.values)).table()


def standardized(points: EnginePoints) -> tuple[EnginePoints, Scaling]:
    means = points.moment(np.zeros(1), 1)
    deviations = np.sqrt(points.moment(means, 2))
    # A constant column is left at zero, even where its mean is off by a rounding.
    scaling = Scaling(means, np.where(deviations > 2.0**-50 * np.abs(means), deviations, 1))
    engine = points.engine
    parts = engine.cache(engine.map(_rescale({}, scaling._asdict()), points.parts))
    return _surveyed(engine, parts, len(means), points.shape.rows)[0], scaling
