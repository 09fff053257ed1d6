"""Tables with a row for each cluster, whose other columns are named by the user's data."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody.clusters.kernels.aliases import Doubles


def cluster_table(
    numbers: NDArray[np.int64], sizes: NDArray[np.int64], columns: list[tuple[str, pa.Array]]
) -> pa.Table:
    """`cluster`, `size` and the columns, of which one that repeats a name gets another."""
    table = {"cluster": to_arrow(numbers.copy()), "size": to_arrow(sizes.copy())}
    wanted = [name for name, _ in columns]
    for name, values in columns:
        clashes = name in table or name.casefold() in ("cluster", "size")
        table[unused_name(name, [*table, *wanted]) if clashes else name] = values
    return pa.Table.from_arrays(list(table.values()), list(table))


def leading(values: pa.Array, scores: Doubles, most: int) -> pa.ListArray:
    """For each row of `scores`, a list of the `most` values with the highest positive ones."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :most]
    kept = np.take_along_axis(scores, order, axis=1) > 0
    offsets = np.append(0, np.cumsum(kept.sum(axis=1))).astype(np.int32)
    return pa.ListArray.from_arrays(to_arrow(offsets), values.take(to_arrow(order[kept])))


def or_null(values: pa.Array, present: NDArray[np.bool_]) -> pa.Array:
    if present.all():
        return values
    return pc.if_else(to_arrow(present), values, pa.nulls(len(values), values.type))


def unused_name(wanted: str, taken: Sequence[str]) -> str:
    """A name for a new column, which differs from those `taken` in more than letter case.

    >>> unused_name("size", ["Size", "size_2"])
    'size_3'
    """
    folded = {name.casefold() for name in taken}
    names = (f"{wanted}_{number}" if number > 1 else wanted for number in range(1, len(taken) + 2))
    return next(name for name in names if name.casefold() not in folded)
