"""Warnings for the two usual ways in which a table's clusters come out useless.

Either may be just what the user wants, so neither changes the result.
"""

import numpy as np

from orebody._support import progress
from orebody._support.wording import counted, listed
from orebody.clusters.block import PointBlock
from orebody.clusters.input import ArrayInput, PointInput
from orebody.clusters.lloyd import Fit
from orebody.clusters.model import Model
from orebody.clusters.sparse import dense

_NEGLIGIBLE = 1 / 30
"""Of the widest column's standard deviation: such a column has a thousandth of its say."""
_TINY = 1 / 20
"""Of an average cluster's weight."""
_TOO_MUCH = 1 / 4
"""Of the columns, for negligible ones; of the variance between clusters, for tiny ones."""


def warn_of_pitfalls(given: PointInput, model: Model, fit: Fit, sample: PointBlock) -> None:
    """Only for named columns of numbers. An array or an embedding is taken to be prepared."""
    named = given.implied if isinstance(given, ArrayInput) else given.columns == given.numbers
    if not (named and given.numbers) or model.metric == "cosine" or len(model.centers) < 2:
        return
    if not model.scaling:
        _warn_of_units(given.numbers, sample)
    _warn_of_outliers(given.numbers, fit)


def _warn_of_units(names: list[str], sample: PointBlock) -> None:
    values = dense(sample.values)
    spreads = np.subtract(values, values[0], dtype=np.float64).std(axis=0)
    negligible = np.flatnonzero((spreads > 0) & (spreads < _NEGLIGIBLE * spreads.max()))
    if len(negligible) >= max(1, _TOO_MUCH * np.count_nonzero(spreads)):
        progress.warn(
            f"The clusters all but ignore {listed([names[place] for place in negligible])}, since "
            f"{names[spreads.argmax()]} varies {spreads.max() / spreads[negligible].max():,.0f} "
            "times as much or more. If the columns have different units, add --standardize."
        )


def _warn_of_outliers(names: list[str], fit: Fit) -> None:
    shares = fit.masses / fit.masses.sum()
    if not (tiny := shares < _TINY / len(shares)).any():
        return
    between = shares[:, None] * np.square(fit.centers - shares @ fit.centers)
    by_column = between[tiny, : len(names)].sum(axis=0)
    if by_column.sum() > _TOO_MUCH * between.sum():
        progress.warn(
            f"Outliers in {names[by_column.argmax()]} decide these clusters: {tiny.sum():,} of the "
            f"{len(tiny):,} {'hold' if tiny.sum() > 1 else 'holds'} only "
            f"{counted(int(fit.sizes[tiny].sum()), 'row')} of {int(fit.sizes.sum()):,}. Unless you "
            "want to find outliers, cluster by that column's logarithm, or leave those rows out."
        )
