"""The options of a call of `kmeans`, checked before any point is read."""

import hashlib
import math
import numbers
import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from orebody._support.arguments import whole_number
from orebody._support.wording import counted, listed
from orebody.clusters.block import LARGEST_VALUE, PointBlock
from orebody.clusters.input import ArrayInput, PointInput, as_input, is_table
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.model import Metric
from orebody.clusters.model_file import holds_model
from orebody.clusters.result import Clusters, load_clusters
from orebody.clusters.sparse import dense
from orebody.clusters.starts import StartMethod
from orebody.clusters.sums import Extent
from orebody.errors import UsageError

_MOST_CHOICES = 1000


class KMeansRequest(NamedTuple):
    ks: list[int]
    start: StartMethod | Doubles
    """Centers may be the caller's own array."""
    seed: int
    max_iter: int
    tol: float
    standardize: bool
    skip_missing: bool
    metric: Metric

    def identity(self, given: PointInput) -> dict[str, Any]:
        """As JSON, for a checkpoint."""
        options = self._asdict() | {"columns": given.names, "weights": given.weight_name}
        if not isinstance(self.start, str):
            options["start"] = hashlib.sha256(self.start.tobytes()).hexdigest()
        if self.metric == "euclidean":
            del options["metric"]
        return options


def checked_start(k: Any, init: Any, given: PointInput) -> tuple[list[int], StartMethod | Doubles]:
    """The values of k, and the start."""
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
    return ks, start


def checked_tol(tol: Any) -> float:
    if isinstance(tol, bool) or not (isinstance(tol, numbers.Real) and 0 <= float(tol) < math.inf):
        raise UsageError(f"--tol must be a number of at least 0, not {tol!r}.")
    return float(tol)


def _ks(k: Any) -> list[int]:
    """The values of k to try, ascending.

    >>> _ks(3), _ks("3"), _ks("2..4"), _ks("8, 4"), _ks(range(2, 4))
    ([3], [3], [2, 3, 4], [4, 8], [2, 3])
    """
    choices = k.tolist() if isinstance(k, np.ndarray) else k
    if isinstance(k, str):
        if span := re.fullmatch(r"\s*(\d{1,18})\s*\.\.\s*(\d{1,18})\s*", k):
            choices = range(int(span[1]), int(span[2]) + 1)
        elif re.fullmatch(r"\s*-?\d{1,18}(\s*,\s*\d{1,18})*\s*", k):
            choices = map(int, k.split(","))
        else:
            raise UsageError(f"Cannot read k from {k!r}.\nWrite it like 8, 2..20 or 4,8,16.")
    if not isinstance(choices, Iterable):
        choices = [choices]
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
    if not len(centers) or not Extent.of(centers).greatest <= LARGEST_VALUE:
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
        return np.ascontiguousarray(dense(rows.values), np.float64)
    engine = rows.engine()
    blocks = [
        dense(PointBlock.of(part.table).values) for part in engine.collect(rows.blocks(engine))
    ]
    return np.vstack([np.empty((0, len(rows.names))), *blocks])
