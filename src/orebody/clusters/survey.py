"""The first pass: keep the points on the engine, count them, and refuse unusable ones."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.wording import counted
from orebody.clusters.array_input import ArrayInput
from orebody.clusters.blocks import Block, as_matrix, as_table
from orebody.clusters.flaws import LARGEST_VALUE, Flaw, first_flaw
from orebody.clusters.inputs import Input
from orebody.clusters.points import Partitioned, Shape, is_brief
from orebody.clusters.sums import Extent
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import InputError

_MOST_DIMS = 250_000
"""Float32 estimates of a distance have no useful error bound far beyond this."""
_SMALL_BLOCK_BYTES = 256 << 10


@task("clusters:survey", stage="reading points")
def _survey(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Rows, item size, the extents of values and of weights, and the first flaw or row -1."""
    block = Block.of(part.table)
    values, weights = Extent.of(block.values), Extent.of(block.weights)
    sound = values.greatest <= LARGEST_VALUE and weights.greatest <= LARGEST_VALUE
    flaw = Flaw(-1, 0, 0) if sound and not (block.weights < 0).any() else first_flaw(block)
    facts = [len(block.values), block.values.itemsize, block.weighted, *values, *weights, *flaw]
    yield as_table(np.array([facts], np.float64))


@task("clusters:drop_missing", stage="reading points")
def _drop_missing(part: Partition, context: Context) -> Iterator[pa.Table]:
    block = Block.of(part.table)
    if (usable := block.usable()).any():
        yield block.take(usable).table()


def open_points(given: Input, engine: Engine, skip_missing: bool) -> Partitioned:
    if len(given.names) > _MOST_DIMS:
        raise InputError(
            f"The points have {len(given.names):,} columns, and k-means takes {_MOST_DIMS:,}.\n"
            "Give one row for each point."
        )
    parts = engine.cache(given.blocks(engine))
    points, flaw = surveyed(engine, parts, len(given.names), given.rows)
    rows = points.shape.rows
    if flaw and skip_missing:
        parts = engine.cache(engine.map(_drop_missing(), parts))
        points, flaw = surveyed(engine, parts, len(given.names), rows)
    if flaw:
        raise flaw.error(given)
    if skipped := rows - points.shape.rows:
        progress.warn(f"Left out {counted(skipped, 'row')} with a missing or infinite value.")
    if not points.shape.rows:
        raise InputError("There are no points to cluster.")
    if points.shape.weights and not points.shape.weights.greatest:
        raise InputError("All weights are zero.\nAt least one must be positive.")
    return points if isinstance(given, ArrayInput) else _recut(points)


def surveyed(
    engine: Engine, parts: Partitions, dims: int, known_rows: int | None
) -> tuple[Partitioned, Flaw | None]:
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
    return Partitioned(shape, engine, parts, first_rows), flaw


def _recut(points: Partitioned) -> Partitioned:
    """Give each thread an even share of points that came in a few large or many tiny blocks."""
    engine, shape, blocks = points.engine, points.shape, len(points.first_rows)
    awkward = blocks < 4 * engine.slots or shape.nbytes < blocks * _SMALL_BLOCK_BYTES
    if not (awkward and points.fits_driver):
        return points
    table = pa.concat_tables(part.table for part in engine.collect(points.parts))
    whole = Block.of(table)
    given = ArrayInput(whole.values, whole.weights if shape.weights else None, names=[])
    return surveyed(engine, given.blocks(engine), shape.dims, shape.rows)[0]
