"""A partition of points as arrays, and its form as an Arrow table."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.clusters.kernels.arrays import UNWEIGHTED, Doubles, Values

RUNNING = np.zeros(1, np.uint8)
"""A stop flag that nobody sets."""


class Block(NamedTuple):
    values: Values
    weights: Doubles = UNWEIGHTED
    first_row: int = 0
    """How many points come before these."""
    stop: NDArray[np.uint8] = RUNNING

    @staticmethod
    def of(table: pa.Table, first_row: int = 0, stop: NDArray[np.uint8] = RUNNING) -> "Block":
        weights = to_numpy(one_chunk(table.column(1))) if table.num_columns > 1 else UNWEIGHTED
        return Block(as_matrix(table), weights, first_row, stop)

    def table(self) -> pa.Table:
        table = as_table(self.values)
        return table.append_column("weight", to_arrow(self.weights)) if self.weighted else table

    @property
    def weighted(self) -> bool:
        return len(self.weights) > 0

    def each_weight(self) -> Doubles:
        return self.weights if self.weighted else np.broadcast_to(1.0, len(self.values))

    def take(self, rows: Any) -> "Block":
        weights = frozen(self.weights[rows]) if self.weighted else UNWEIGHTED
        return Block(frozen(self.values[rows]), weights)

    def cut(self, count: int) -> list["Block"]:
        cuts = even_cuts(len(self.values), count)
        return [Block(self.values[a:b], self.weights[a:b], self.first_row + a) for a, b in cuts]

    def usable(self) -> NDArray[np.bool_]:
        """The rows with nothing missing or infinite."""
        return np.asarray(np.isfinite(self.values).all(axis=1) & np.isfinite(self.each_weight()))


def even_cuts(rows: int, count: int) -> Iterable[tuple[int, int]]:
    """The starts and ends of `count` ranges, or of single rows if there are fewer."""
    count = max(1, min(rows, count))
    return pairwise(rows * index // count for index in range(count + 1))


def as_table(matrix: NDArray[Any]) -> pa.Table:
    """One column that holds each row as a list, without a copy."""
    lists = pa.FixedSizeListArray.from_arrays(to_arrow(matrix.reshape(-1)), matrix.shape[1])
    return pa.Table.from_arrays([lists], ["point"])


def as_matrix(table: pa.Table) -> NDArray[Any]:
    lists = one_chunk(table.column(0))
    matrix = to_numpy(lists.values).reshape(-1, lists.type.list_size)
    return matrix[lists.offset : lists.offset + len(lists)]
