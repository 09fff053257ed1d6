"""From an input to points that are fit to cluster: cached, counted, checked and standardized."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import frozen
from orebody._support.wording import counted
from orebody.clusters import passes
from orebody.clusters.block import Flaw, PointBlock
from orebody.clusters.distances import directions
from orebody.clusters.input import ArrayInput, PointInput
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.points import EnginePoints
from orebody.clusters.sparse import Matrix, SparseMatrix, dense
from orebody.clusters.starts import evenly
from orebody.clusters.survey import surveyed
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.tables import ids

_MOST_DIMS = 250_000
"""Float32 estimates of a distance have no useful error bound far beyond this."""
_SMALL_BLOCK_BYTES = 256 << 10
_ID_VALUES_AT_ONCE = 1 << 20
_SAMPLED_ROWS, _SAMPLED_VALUES, _SAMPLED_ENTRIES = 4000, 1 << 18, 1 << 16
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def open_points(
    given: PointInput, engine: Engine, skip_missing: bool, directed: bool
) -> tuple[EnginePoints, int, NDArray[np.int64] | None]:
    """The points, kept on the engine; the input's rows; and the numbers of those left out.

    The numbers are None if they could be too many for the driver to hold. If points are
    `directed`, a row of zeros counts as missing.
    """
    if len(given.names) > _MOST_DIMS and not given.sparse:
        raise InputError(
            f"The points have {len(given.names):,} columns, and k-means takes {_MOST_DIMS:,}.\n"
            "Give one row for each point."
        )
    parts = engine.cache(given.blocks(engine))
    points, flawed = surveyed(engine, parts, len(given.names), given.rows, directed)
    rows = points.shape.rows
    left_out: NDArray[np.int64] | None = np.empty(0, np.int64)
    if flawed and skip_missing:
        left_out = None
        if points.fits_driver:
            left_out = points.run(passes.unusable, np.array([directed]))[:, 0].astype(int)
        parts = engine.cache(engine.map(_drop_missing({"directed": directed}), parts))
        points, flawed = surveyed(engine, parts, len(given.names), rows)
    if flawed:
        row, column, value = points.run(passes.first_flaw, np.array([directed]))[0].tolist()
        raise Flaw(int(row), int(column), value).error(given.sources, given.weight_name)
    if skipped := rows - points.shape.rows:
        zeros = ", or with only zeros" if directed else ""
        progress.warn(
            f"Left out {counted(skipped, 'row')} with a missing or infinite value{zeros}."
        )
    if not points.shape.rows:
        raise InputError("There are no points to cluster.")
    if points.shape.weights and not points.shape.weights.greatest:
        raise InputError("All weights are zero.\nAt least one must be positive.")
    return points if isinstance(given, ArrayInput) else _recut(points), rows, left_out


@task("clusters:drop_missing", stage="reading points", light=True)
def _drop_missing(part: Partition, context: Context) -> Iterator[pa.Table]:
    block = PointBlock.of(part.table)
    if (usable := block.usable(context.params["directed"])).any():
        yield block.take(usable).table()


def _recut(points: EnginePoints) -> EnginePoints:
    """Give each thread an even share of points that came in a few large or many tiny blocks."""
    engine, shape, blocks = points.engine, points.shape, len(points.first_rows)
    awkward = blocks < 4 * engine.slots or shape.nbytes < blocks * _SMALL_BLOCK_BYTES
    # Each block of sparse points has sums for every column, so the fewer the better.
    awkward |= shape.entries is not None
    if not (awkward and points.fits_driver):
        return points
    whole = PointBlock.of(pa.concat_tables(part.table for part in engine.collect(points.parts)))
    given = ArrayInput(whole.values, whole.weights if shape.weights else None, names=[])
    return surveyed(engine, given.blocks(engine), shape.dims, shape.rows)[0]


def sample_size(points: EnginePoints, values: int = _SAMPLED_VALUES) -> int:
    """Rows enough for a picture or a silhouette, with about so many `values` at most."""
    return max(200, min(_SAMPLED_ROWS, values // points.shape.width))


def copy_sample(points: EnginePoints, seed: int) -> PointBlock:
    """A copy of some points, or of all if they are few."""
    size = sample_size(points, _SAMPLED_ENTRIES if points.shape.entries else _SAMPLED_VALUES)
    if points.shape.weights or points.shape.entries is not None:
        return evenly(points, size, np.random.default_rng([seed, 1]))
    rows, dims = points.shape[:2]
    picked = np.arange(min(size, rows))
    if rows > size:
        # One row from each of equal stretches, so that no other row is looked at. Its place there
        # steps by the golden ratio, which keeps in time with no pattern in the rows.
        steps = picked * _GOLDEN_RATIO
        offsets = ((steps - np.floor(steps)) * (rows // size)).astype(int)
        picked = picked * rows // size + offsets
    return PointBlock(frozen(points.run(passes.take, picked, np.arange(dims))))


def refuse_ids(points: EnginePoints, given: PointInput, sample: PointBlock) -> None:
    """Refuse ids among the columns that the caller did not name, unless nothing else is left."""
    if given.indicators and not given.indicators.baskets:
        for name, values in given.indicators.values.items():
            if len(values) >= max(ids.LEAST_ROWS, points.shape.rows):
                raise InputError(
                    f"Column {name} has another value in every row, so it cannot group rows.\n"
                    "Leave it out of --categories and --columns."
                )
    if not given.implied:
        return
    implied, known, step = np.array(given.implied), given.names, 1 + len(sample.values) // 64
    few = dense(sample.values[np.arange(0, len(sample.values), step)], implied)
    suspects = implied[ids.may_be_ids(few, [known[place] for place in given.implied])]
    if not len(suspects):
        return
    # Evenly spread rows would make a sorted column look evenly spaced, so these are random.
    size = min(points.shape.rows, ids.sample_size(points.shape.rows))
    rows = np.sort(np.random.default_rng(0).choice(points.shape.rows, size, replace=False))
    found: list[str] = []
    width = 1 + _ID_VALUES_AT_ONCE // len(rows)
    for columns in np.split(suspects, range(width, len(suspects), width)):
        taken, names = points.run(passes.take, rows, columns), [known[place] for place in columns]
        found += compress(names, ids.id_columns(taken, names, len(known)))
    if 0 < len(found) < len(known):
        raise ids.refusal(found, list(dict.fromkeys(given.sources)), given.header)


class Scaling(NamedTuple):
    """Standardizing: each column less its mean, over its standard deviation."""

    means: Doubles
    deviations: Doubles

    def apply(self, values: Matrix) -> Matrix:
        """Sparse points stay so if every row stores each column that has a mean."""
        if isinstance(values, SparseMatrix):
            _, columns, entries = values.entries
            shifts = self.means[columns]
            if np.count_nonzero(shifts) == np.count_nonzero(self.means) * len(values):
                return values.with_values((entries - shifts) / self.deviations[columns])
        scaled = dense(values) - self.means
        scaled /= self.deviations
        return frozen(scaled, np.float64)

    def undo(self, values: Doubles) -> Doubles:
        return values * self.deviations + self.means


def scaling_of(points: EnginePoints, given: PointInput) -> Scaling:
    means = points.moment(np.zeros(points.shape.dims), 1)
    variances = points.moment(means, 2)
    if given.indicators and not given.indicators.baskets:
        # A category's indicators share one scale, under which their variances add up to 1.
        for span in given.indicators.spans(len(means)).values():
            variances[span] = math.fsum(variances[span])
    deviations = np.sqrt(variances)
    # A constant column is left at zero, even where its mean is off by a rounding.
    deviations = np.where(deviations > 2.0**-50 * np.abs(means), deviations, 1)
    if given.sparse:
        # Shifting changes no distance, and would fill in the zeros.
        means[len(given.numbers) if given.indicators else 0 :] = 0
    return Scaling(means, deviations)


def transformed(values: Matrix, scaling: Scaling | None, cosine: bool) -> Matrix:
    """Points as they are clustered."""
    values = scaling.apply(values) if scaling else values
    return directions(values) if cosine else values


@task("clusters:transform", stage="scaling points", light=True)
def _transform(part: Partition, context: Context) -> Iterator[pa.Table]:
    block = PointBlock.of(part.table)
    scaling = Scaling(**context.shared) if context.shared else None
    values = transformed(block.values, scaling, context.params["cosine"])
    yield block._replace(values=values).table()


def transform(points: EnginePoints, scaling: Scaling | None, cosine: bool) -> EnginePoints:
    if not (scaling or cosine):
        return points
    engine = points.engine
    step = _transform({"cosine": cosine}, scaling._asdict() if scaling else {})
    parts = engine.cache(engine.map(step, points.parts))
    points = surveyed(engine, parts, points.shape.dims, points.shape.rows)[0]
    points.shape = points.shape._replace(spherical=cosine)
    return points
