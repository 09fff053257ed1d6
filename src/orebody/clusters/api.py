"""`kmeans`: check the call, open the points, and run the driver for each k."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import to_arrow
from orebody._support.wording import counted
from orebody.clusters.array_input import Columns
from orebody.clusters.blocks import Block
from orebody.clusters.inputs import as_input
from orebody.clusters.lloyd import Fit, lloyd
from orebody.clusters.model import Model
from orebody.clusters.points import K_MEANS, Partitioned, Points
from orebody.clusters.result import Clusters, Held, Origin
from orebody.clusters.samples import evenly
from orebody.clusters.scaling import Scaling, standardized
from orebody.clusters.settings import Settings
from orebody.clusters.silhouette import Silhouette
from orebody.clusters.starts import choose_start
from orebody.clusters.survey import open_points
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError

_SAMPLED_ROWS, _SAMPLED_VALUES = 4000, 1 << 18
_KEPT_VALUES = 1 << 21


def kmeans(
    points: Any,
    k: int | str | Iterable[int] | None = None,
    *,
    columns: Columns = None,
    weights: Any = None,
    standardize: bool = False,
    init: Any = "search",
    seed: int = 0,
    max_iter: int = 300,
    tol: float = 1e-4,
    skip_missing: bool = False,
    engine: Engine | None = None,
) -> Clusters:
    """Cluster points by exact Lloyd iterations over all the rows.

    `points` is an array, a Table, a pandas, Polars, Arrow or Spark frame, or a path. `columns`
    chooses its coordinates, and `weights` is a column's name or one number a row. Given several
    `k`, such as `range(2, 21)`, the result has the best silhouette, and `scores` lists them all.

    `init` is `"search"` (k-means++ and then local search), `"k-means++"`, `"random"`, or centers.
    Iterations end when no label changes, when the centers' squared shifts add up to at most `tol`
    times their mean variance, or at `max_iter`.

    >>> kmeans([0, 1, 10, 11], init=[0, 1]).centers.ravel().tolist()
    [0.5, 10.5]
    """
    given = as_input(points, columns, weights)
    settings = Settings.checked(k, init, seed, max_iter, tol, given.names)
    engine = engine_for(None, engine or given.engine())
    options = {
        **settings.identity(),
        "columns": given.names,
        "weights": given.weight_name,
        "standardize": standardize,
        "skip_missing": skip_missing,
    }
    with engine.job(K_MEANS, options, given.source):
        rows, scaling = open_points(given, engine, skip_missing), None
        if settings.ks[-1] > rows.shape.rows:
            raise UsageError(
                f"k is {settings.ks[-1]:,}, but the input has only "
                f"{counted(rows.shape.rows, 'point')}.\nChoose k from 1 to {rows.shape.rows:,}."
            )
        if standardize:
            rows, scaling = standardized(rows)
        origin = Origin(given, engine, skip_missing, _sampler(rows, settings.seed))
        fits = (_fit(rows, one, settings, scaling) for one in settings.ks)
        tried = [Clusters(Model(given.names, fit.centers, scaling), fit, origin) for fit in fits]
    return tried[0] if len(tried) == 1 else _suggest(settings.ks, tried, origin)


def _sampler(points: Partitioned, seed: int) -> Callable[[], Block]:
    """Draws the sample for plots when asked, unless keeping the points until then costs much."""
    rows, dims = points.shape.rows, points.shape.dims
    size = max(200, min(_SAMPLED_ROWS, _SAMPLED_VALUES // dims))
    if points.engine.shares_memory and rows * dims <= _KEPT_VALUES:
        return functools.cache(lambda: evenly(points, size, np.random.default_rng([seed, 1])))
    sample = evenly(points, size, np.random.default_rng([seed, 1]))
    return lambda: sample


def _fit(points: Points, k: int, settings: Settings, scaling: Scaling | None) -> Fit:
    if isinstance(settings.start, str):
        start = choose_start(points, k, settings.start, settings.seed)
    else:
        start = scaling.apply(settings.start) if scaling else settings.start
    fit = lloyd(points, points.tracker(start), settings.max_iter, settings.tol)
    if not fit.too_few_points:
        return fit
    kept = fit.masses > 0
    progress.warn(
        f"Only {counted(int(kept.sum()), 'point')} {'are' if kept.sum() > 1 else 'is'} distinct, "
        f"so there cannot be {k:,} clusters."
    )
    return lloyd(points, points.tracker(fit.centers[kept]))._replace(
        iterations=fit.iterations, converged=fit.converged
    )


def _suggest(ks: list[int], tried: list[Clusters], origin: Origin) -> Clusters:
    """The clustering with the best silhouette, or the first if none has one."""
    silhouette = Silhouette(origin.sample())
    labels = (one.model.nearest_in_sample(silhouette.sample) for one in tried)
    scores = np.array([silhouette.score(found) for found in labels], np.float64)
    best = int(np.nan_to_num(scores, nan=-2).argmax())
    columns = {
        "k": to_arrow(np.array(ks)),
        "cost": to_arrow(np.array([one.cost for one in tried])),
        "silhouette": pc.if_else(to_arrow(~np.isnan(scores)), to_arrow(scores), pa.nulls(len(ks))),
        "iterations": to_arrow(np.array([one.iterations for one in tried])),
        "suggested": to_arrow(np.arange(len(ks)) == best),
    }
    tried[best].scores = Held(pa.Table.from_arrays(list(columns.values()), list(columns)))
    progress.note(
        f"Suggested k: {ks[best]}, with the best silhouette ({scores[best]:.3f}) on "
        f"{counted(len(silhouette.sample.values), 'point')}."
    )
    if scores[best] < 0.25:
        progress.note("A silhouette below 0.25 means that the points show little structure.")
    return tried[best]
