"""`kmeans`: check the call, prepare the points, and run Lloyd's algorithm for each k."""

from collections.abc import Iterable
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arguments import whole_number
from orebody._support.wording import counted, listed
from orebody.clusters.input import ColumnChoice, PointInput, as_input, column_list
from orebody.clusters.lloyd import Fit, lloyd
from orebody.clusters.model import Metric, Model, predict
from orebody.clusters.pitfalls import warn_of_pitfalls
from orebody.clusters.points import K_MEANS, Points
from orebody.clusters.preparing import (
    Scaling,
    copy_sample,
    open_points,
    refuse_ids,
    sample_size,
    scaling_of,
    transform,
    transformed,
)
from orebody.clusters.request import KMeansRequest, checked_start, checked_tol
from orebody.clusters.result import Clustered, Clusters
from orebody.clusters.silhouette import suggest
from orebody.clusters.sparse import dense
from orebody.clusters.starts import choose_start, evenly
from orebody.clusters.used_columns import UsedColumns
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError


def kmeans(
    points: Any,
    k: int | str | Iterable[int] | None = None,
    *,
    columns: ColumnChoice = None,
    categories: ColumnChoice = (),
    metric: Metric = "euclidean",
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

    Args:
        points: An array, a sparse matrix, baskets, a Table, a pandas, Polars, Arrow or Spark
            frame, or a path. For a file that needs reading options, pass `read_table(path, ...)`.
        k: The number of clusters. Given several, such as `range(2, 21)`, the result is the one
            with the best silhouette, and its `scores` list them all.
        columns: The coordinates, by name, selector or position. By default, all columns.
        categories: Columns of text that take part. Each weighs as much as one standardized number,
            and so the numbers beside them are standardized.
        metric: `"cosine"` clusters by direction. Centers then have length 1, the cost is the sum of
            1 - cosine, and a row of zeros counts as missing.
        weights: How much each row counts: a column's name, or one number a row.
        standardize: Give each column mean 0 and standard deviation 1. Centers keep their units.
        init: `"search"` (k-means++, then local search), `"k-means++"`, `"random"`, centers, or
            earlier clusters or their saved model.
        seed: Decides every random draw.
        max_iter: The most iterations over all the rows.
        tol: Stop when the centers' squared shifts add up to at most this share of their mean
            variance. 0 runs until no label changes.
        skip_missing: Leave out rows with a missing or infinite value, instead of refusing them.
        engine: Where to run. By default, where the points are.

    >>> kmeans([0, 1, 10, 11], init=[0, 1]).centers.ravel().tolist()
    [0.5, 10.5]
    """
    if metric not in get_args(Metric):
        raise UsageError(f"There is no metric {metric!r}.\nChoose from {listed(get_args(Metric))}.")
    categories = [] if categories is None else [one for one in column_list(categories) if one != ""]
    if categories and metric == "cosine":
        raise UsageError(
            "The cosine metric does not go with categories, whose centers are shares of values "
            "and not directions.\nLeave out one of the two."
        )
    given = as_input(points, columns, weights, categories=categories, engine=engine)
    request = KMeansRequest(
        *checked_start(k, init, given),
        whole_number(seed, "--seed", 0),
        whole_number(max_iter, "--max-iter", 0),
        checked_tol(tol),
        standardize or bool(categories),
        skip_missing,
        metric,
    )
    engine = engine_for(None, engine or given.engine())
    if used := UsedColumns.of(given, request):
        return used.widened(*_cluster(*used.narrowed(request, engine), engine))
    return Clusters(*_cluster(given, request, engine))


def _cluster(
    given: PointInput, request: KMeansRequest, engine: Engine
) -> tuple[Model, Fit, Clustered]:
    ks, standardize, skip_missing = request.ks, request.standardize, request.skip_missing
    cosine = request.metric == "cosine"
    with engine.job(K_MEANS, request.identity(given), given.source):
        # Standardizing shifts dense points, after which a row of zeros has a direction.
        directed = cosine and (given.sparse or not standardize)
        opened, input_rows, left_out = open_points(given, engine, skip_missing, directed)
        rows = opened.shape.rows
        if ks[-1] > rows:
            raise UsageError(
                f"k is {ks[-1]:,}, but the input has only {counted(rows, 'point')}.\n"
                f"Choose k from 1 to {rows:,}."
            )
        sample, scores = copy_sample(opened, request.seed), None
        refuse_ids(opened, given, sample)
        scaling = scaling_of(opened, given) if standardize else None
        opened = transform(opened, scaling, cosine)
        if given.sparse:
            opened.check_room(ks)
        sample = sample._replace(values=transformed(sample.values, scaling, cosine))
        if len(ks) == 1:
            fit, labels = _fit(opened, ks[0], request, scaling)
        else:
            fits = [_fit(opened, one, request, scaling)[0] for one in ks]
            scored = evenly(opened, sample_size(opened), np.random.default_rng([request.seed, 1]))
            (fit, scores), labels = suggest(ks, fits, scored), []
    model = Model(given.names, fit.centers, scaling, request.metric, given.indicators)
    if request.max_iter:
        warn_of_pitfalls(given, model, fit, sample)
    labels, later = _with_gaps(labels, left_out), None
    if not labels and given.in_memory and 4 * rows <= engine.memory // 4:
        # The caller may change these rows at any time, so their labels cannot wait.
        labels = [predict(model, given, engine.driver, skip_missing)]
    elif not labels:
        later = partial(predict, model, given, engine, skip_missing)
    unchanging = None if given.in_memory else given
    return model, fit, Clustered(sample, input_rows, labels, scores, later, unchanging)


def _with_gaps(
    labels: list[NDArray[np.int32]], left_out: NDArray[np.int64] | None
) -> list[NDArray[np.int32]]:
    """The points' labels, with -1 for each row that was left out. Empty if either is unknown."""
    if not labels or left_out is None:
        return []
    if not len(left_out):
        return labels
    return [np.insert(np.concatenate(labels), left_out - np.arange(len(left_out)), -1)]


def _fit(
    points: Points, k: int, request: KMeansRequest, scaling: Scaling | None
) -> tuple[Fit, list[NDArray[np.int32]]]:
    """The clusters, and each block's labels if the last pass left them in this process."""
    if isinstance(request.start, str):
        start = choose_start(points, k, request.start, request.seed)
    else:
        start = dense(transformed(request.start.copy(), scaling, cosine=False))
        if points.shape.spherical and not start.any(axis=1).all():
            raise UsageError("A center of the start is all zeros, so it has no direction.")
    tracker = points.tracker(start)
    fit = lloyd(points, tracker, request.max_iter, request.tol)
    if (whole := fit).too_few_points:
        # A tracker scales directions anew, which may make two of them equal and empty another.
        while not fit.masses.all():
            fit = lloyd(points, tracker := points.tracker(fit.centers[fit.masses > 0]))
        fit, kept = fit._replace(iterations=whole.iterations, converged=True), len(fit.centers)
        progress.warn(
            f"Only {counted(kept, 'point')} {'are' if kept > 1 else 'is'} distinct, so there "
            f"cannot be {k:,} clusters."
        )
    if points.shape.spherical:
        # Between vectors of length 1, half the squared distance is 1 - cosine.
        fit = fit._replace(costs=fit.costs / 2)
    return fit, tracker.labels()
