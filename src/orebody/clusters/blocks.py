"""A partition of points as arrays, and its form as an Arrow table."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.clusters.kernels.arrays import UNWEIGHTED, Doubles, Values, frozen
from orebody.files.arrays import one_chunk, to_arrow, to_numpy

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

    def usable(self) -> NDArray[np.bool_]:
        """The rows with nothing missing or infinite."""
        return np.asarray(np.isfinite(self.values).all(axis=1) & np.isfinite(self.each_weight()))


def as_table(matrix: NDArray[Any]) -> pa.Table:
    """One column that holds each row as a list, without a copy."""
    lists = pa.FixedSizeListArray.from_arrays(to_arrow(matrix.reshape(-1)), matrix.shape[1])
    return pa.Table.from_arrays([lists], ["point"])


def as_matrix(table: pa.Table) -> NDArray[Any]:
    lists = one_chunk(table.column(0))
    matrix = to_numpy(lists.values).reshape(-1, lists.type.list_size)
    return matrix[lists.offset : lists.offset + len(lists)]
