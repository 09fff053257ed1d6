"""The options of a k-means job, checked before any data is read."""

import hashlib
import math
import numbers
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from orebody._support.arguments import option, whole_number
from orebody._support.wording import counted, listed
from orebody.clusters.blocks import Block
from orebody.clusters.flaws import LARGEST_VALUE
from orebody.clusters.inputs import as_input
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.result import Clusters
from orebody.clusters.starts import Method
from orebody.errors import UsageError

_MOST_CHOICES = 1000


class Settings(NamedTuple):
    ks: list[int]
    start: Method | Doubles
    seed: int
    max_iter: int
    tol: float

    @staticmethod
    def checked(
        k: Any, init: Any, seed: Any, max_iter: Any, tol: Any, names: list[str]
    ) -> "Settings":
        start = _start(init, names)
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
        return Settings(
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
    """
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


def _start(init: Any, names: list[str]) -> Method | Doubles:
    if init is None:
        return "search"
    if isinstance(init, str) and init in get_args(Method):
        return cast(Method, init)
    if isinstance(init, str) and not re.search(r"[./\\]", init):
        raise UsageError(
            f"There is no start named {init!r}.\n"
            f"Choose from {listed(get_args(Method))}, or give centers or the path of their file."
        )
    if isinstance(init, Clusters):
        init = init.centers if init.columns == names else init.to_arrow()
    given = as_input(init, usual=names, or_all=True)
    engine = given.engine()
    blocks = [Block.of(part.table).values for part in engine.collect(given.blocks(engine))]
    centers = np.vstack([np.empty((0, len(given.names))), *blocks])
    if not len(centers) or not (np.abs(centers) <= LARGEST_VALUE).all():
        raise UsageError(
            "The start is empty, or has a value that is missing, infinite or over 1e100."
        )
    return centers
