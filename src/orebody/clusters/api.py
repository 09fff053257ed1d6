"""`kmeans`: check the call, prepare the points, and run Lloyd's algorithm for each k."""

import hashlib
import math
import numbers
import os
import re
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, cast, get_args

import numpy as np
from numpy.typing import NDArray

from orebody._spelling import option
from orebody._support import progress
from orebody._support.arguments import whole_number
from orebody._support.wording import counted, listed
from orebody.clusters.block import LARGEST_VALUE, PointBlock
from orebody.clusters.input import ArrayInput, ColumnChoice, PointInput, as_input, is_table
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.lloyd import Fit, lloyd
from orebody.clusters.model import Metric, Model, predict
from orebody.clusters.model_file import holds_model
from orebody.clusters.points import K_MEANS, Points
from orebody.clusters.preparing import (
    Scaling,
    copy_sample,
    open_points,
    refuse_ids,
    scaling_of,
    transform,
    transformed,
)
from orebody.clusters.result import Clustered, Clusters, load_clusters
from orebody.clusters.silhouette import suggest
from orebody.clusters.sparse import dense
from orebody.clusters.starts import StartMethod, choose_start, evenly
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError

_MOST_CHOICES = 1000
_SAMPLED_ROWS, _SAMPLED_VALUES = 4000, 1 << 18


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
    if not isinstance(categories, str | None):
        categories = list(categories) if isinstance(categories, Iterable) else [categories]
    if categories and metric == "cosine":
        raise UsageError(
            "The cosine metric does not go with categories, whose centers are shares of values "
            "and not directions.\nLeave out one of the two."
        )
    given = as_input(points, columns, weights, categories=categories, engine=engine)
    standardize, cosine = standardize or bool(categories), metric == "cosine"
    options = _KMeansOptions.checked(k, init, seed, max_iter, tol, given)
    engine = engine_for(None, engine or given.engine())
    identity = {
        **options.identity(),
        "columns": given.names,
        "weights": given.weight_name,
        "standardize": standardize,
        "skip_missing": skip_missing,
        **({"metric": metric} if cosine else {}),
    }
    with engine.job(K_MEANS, identity, given.source):
        # Standardizing shifts dense points, after which a row of zeros has a direction.
        directed = cosine and (given.sparse or not standardize)
        opened, input_rows, left_out = open_points(given, engine, skip_missing, directed)
        rows = opened.shape.rows
        if options.ks[-1] > rows:
            raise UsageError(
                f"k is {options.ks[-1]:,}, but the input has only {counted(rows, 'point')}.\n"
                f"Choose k from 1 to {rows:,}."
            )
        sample_size = max(200, min(_SAMPLED_ROWS, _SAMPLED_VALUES // opened.shape.width))
        sample, scores = copy_sample(opened, sample_size, options.seed), None
        refuse_ids(opened, given, sample)
        scaling = scaling_of(opened, given) if standardize else None
        opened = transform(opened, scaling, cosine)
        if given.sparse:
            opened.check_room(options.ks)
        sample = sample._replace(values=transformed(sample.values, scaling, cosine))
        if len(options.ks) == 1:
            fit, labels = _fit(opened, options.ks[0], options, scaling)
        else:
            fits = [_fit(opened, one, options, scaling)[0] for one in options.ks]
            scored = evenly(opened, sample_size, np.random.default_rng([options.seed, 1]))
            (fit, scores), labels = suggest(options.ks, fits, scored), []
    model = Model(given.names, fit.centers, scaling, metric, given.indicators)
    labels, later = _with_gaps(labels, left_out), None
    if not labels and given.in_memory and 4 * rows <= engine.memory // 4:
        # The caller may change these rows at any time, so their labels cannot wait.
        labels = [predict(model, given, engine.driver, skip_missing)]
    elif not labels:
        later = partial(predict, model, given, engine, skip_missing)
    unchanging = None if given.in_memory else given
    return Clusters(model, fit, Clustered(sample, input_rows, labels, scores, later, unchanging))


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
    points: Points, k: int, options: "_KMeansOptions", scaling: Scaling | None
) -> tuple[Fit, list[NDArray[np.int32]]]:
    """The clusters, and each block's labels if the last pass left them in this process."""
    if isinstance(options.start, str):
        start = choose_start(points, k, options.start, options.seed)
    else:
        start = dense(transformed(options.start, scaling, cosine=False))
        if points.shape.spherical and not start.any(axis=1).all():
            raise UsageError("A center of the start is all zeros, so it has no direction.")
    tracker = points.tracker(start)
    fit = lloyd(points, tracker, options.max_iter, options.tol)
    if fit.too_few_points:
        kept = fit.masses > 0
        progress.warn(
            f"Only {counted(int(kept.sum()), 'point')} {'are' if kept.sum() > 1 else 'is'} "
            f"distinct, so there cannot be {k:,} clusters."
        )
        tracker = points.tracker(fit.centers[kept])
        fit = lloyd(points, tracker)._replace(iterations=fit.iterations, converged=fit.converged)
    if points.shape.spherical:
        # Between vectors of length 1, half the squared distance is 1 - cosine.
        fit = fit._replace(costs=fit.costs / 2)
    return fit, tracker.labels()


class _KMeansOptions(NamedTuple):
    """The options of a job, checked before any data is read."""

    ks: list[int]
    start: StartMethod | Doubles
    seed: int
    max_iter: int
    tol: float

    @staticmethod
    def checked(
        k: Any, init: Any, seed: Any, max_iter: Any, tol: Any, given: PointInput
    ) -> "_KMeansOptions":
        start, names = _start(init, given), given.names
        if k is None and isinstance(start, str):
            raise UsageError("Say how many clusters to make: -k 8, or -k 2..20 to compare several.")
        ks = [len(start)] if k is None else _ks(k)
        if not isinstance(start, str) and (ks != [len(start)] or start.shape[1] != len(names)):
            raise UsageError(
                f"The start has {counted(len(start), 'center')} of "
                f"{counted(start.shape[1], 'column')}, but k is {listed(ks)} and the points have "
                f"{counted(len(names), 'column')}.\nGive one row for each center, with the "
                f"columns {listed(names)}."
            )
        if isinstance(tol, bool) or not (
            isinstance(tol, numbers.Real) and 0 <= float(tol) < math.inf
        ):
            raise UsageError(f"{option('tol')} must be a number of at least 0, not {tol!r}.")
        return _KMeansOptions(
            ks,
            start,
            whole_number(seed, option("seed"), 0),
            whole_number(max_iter, option("max_iter"), 0),
            float(tol),
        )

    def identity(self) -> dict[str, Any]:
        """As JSON, for a checkpoint."""
        start = self.start
        named = start if isinstance(start, str) else hashlib.sha256(start.tobytes()).hexdigest()
        return {**self._asdict(), "start": named}


def _ks(k: Any) -> list[int]:
    """The values of k to try, ascending.

    >>> _ks(3), _ks("3"), _ks("2..4"), _ks("8, 4"), _ks(range(2, 4))
    ([3], [3], [2, 3, 4], [4, 8], [2, 3])
    """
    choices = k
    if isinstance(k, str):
        if span := re.fullmatch(r"\s*(\d{1,18})\s*\.\.\s*(\d{1,18})\s*", k):
            choices = range(int(span[1]), int(span[2]) + 1)
        elif re.fullmatch(r"\s*-?\d{1,18}(\s*,\s*\d{1,18})*\s*", k):
            choices = map(int, k.split(","))
        else:
            raise UsageError(f"Cannot read k from {k!r}.\nWrite it like 8, 2..20 or 4,8,16.")
    if not isinstance(choices, Iterable):
        choices = [k]
    ks = [whole_number(one, "k") for one, _ in zip(choices, range(_MOST_CHOICES + 1), strict=False)]
    if not 1 <= len(ks) <= _MOST_CHOICES:
        raise UsageError(f"k must name from 1 to {_MOST_CHOICES:,} values, and {k!r} does not.")
    return sorted(set(ks))


def _start(init: Any, points: PointInput) -> StartMethod | Doubles:
    if init is None:
        return "search"
    if isinstance(init, str) and init in get_args(StartMethod):
        return cast(StartMethod, init)
    if isinstance(init, str) and not re.search(r"[./\\]", init):
        raise UsageError(
            f"There is no start named {init!r}.\n"
            f"Choose from {listed(get_args(StartMethod))}, or give centers, or a file of them."
        )
    centers = _given_centers(init, points)
    if not len(centers) or not (np.abs(centers) <= LARGEST_VALUE).all():
        raise UsageError(
            "The start is empty, or has a value that is missing, infinite or over 1e100."
        )
    return centers


def _given_centers(init: Any, points: PointInput) -> Doubles:
    """Those of a model, or else the rows of `init`, read as the points are."""
    names, indicators = points.names, points.indicators
    # A table of centers serves as it is, but has too little of their categories and items.
    path = str(init) if isinstance(init, str | os.PathLike) else ""
    if path and (indicators or path.endswith(".json")) and holds_model(init):
        init = load_clusters(init)
    if isinstance(init, Clusters):
        places = {name: place for place, name in enumerate(init.columns)}
        if all(name in places for name in points.numbers) and any(n in places for n in names):
            # A value or an item that the model has not seen is 0 in its centers.
            return np.pad(init.centers, ((0, 0), (0, 1)))[:, [places.get(n, -1) for n in names]]
        init = init.to_arrow()
    rows = as_input(
        init, wanted=names, or_all=True, categories=indicators if is_table(init) else None
    )
    if isinstance(rows, ArrayInput):
        return np.array(dense(rows.values), np.float64, order="C")
    engine = rows.engine()
    blocks = [
        dense(PointBlock.of(part.table).values) for part in engine.collect(rows.blocks(engine))
    ]
    return np.vstack([np.empty((0, len(rows.names))), *blocks])
