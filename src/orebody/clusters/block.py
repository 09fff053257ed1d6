"""A block: one partition of points as arrays. Between tasks it travels as an Arrow table."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.clusters.kernels.aliases import UNWEIGHTED, Doubles
from orebody.clusters.sparse import Matrix, SparseMatrix, stored
from orebody.engines.protocol import Engine
from orebody.errors import InputError, UsageError

LARGEST_VALUE = 1e100
"""Squared, weighted and summed, it stays within float64."""
NO_DIRECTION = -1
"""The column of a flaw that is a row of zeros, under the cosine metric."""
_SKIP = "leave such rows out with --skip-missing."
_NEVER_STOPPED = np.zeros(1, np.uint8)
_WORKING_BYTES_A_ROW = 96
_VALUES_AT_ONCE = 1 << 16


class Flaw(NamedTuple):
    """A value that cannot be clustered. The weight counts as the column after the coordinates."""

    row: int
    column: int
    value: float

    def error(self, names: list[str], weight_name: str | None) -> InputError:
        if self.column == NO_DIRECTION:
            return InputError(
                f"Row {self.row + 1:,} (index {self.row}) is all zeros or an empty basket, so it "
                f"has no direction for the cosine metric.\nRemove it, or {_SKIP}"
            )
        name = [*names, weight_name or "weight"][self.column]
        place = f"Row {self.row + 1:,} (index {self.row}), column {name}"
        if math.isfinite(self.value):
            negative = -LARGEST_VALUE <= self.value < 0
            rule = "cannot be negative" if negative else "must stay below 1e100"
            kind = "Weights" if self.column == len(names) else "Coordinates"
            return InputError(f"{place}, is {self.value:g}.\n{kind} {rule}.")
        return InputError(
            f"{place}, is {'missing' if math.isnan(self.value) else 'infinite'}.\n"
            f"Fill it in, or {_SKIP}"
        )


class PointBlock(NamedTuple):
    values: Matrix
    weights: Doubles = UNWEIGHTED
    first_row: int = 0
    """How many points come before these."""
    stop: NDArray[np.uint8] = _NEVER_STOPPED
    """The stop flag of the task that works on the block."""

    @staticmethod
    def of(
        table: pa.Table, first_row: int = 0, stop: NDArray[np.uint8] = _NEVER_STOPPED
    ) -> "PointBlock":
        names = table.column_names
        weights = to_numpy(one_chunk(table["weight"])) if names[-1] == "weight" else UNWEIGHTED
        values = SparseMatrix.from_table(table) if names[0] == "entries" else as_matrix(table)
        return PointBlock(values, weights, first_row, stop)

    def table(self) -> pa.Table:
        values = self.values
        table = values.table() if isinstance(values, SparseMatrix) else as_table(values)
        return table.append_column("weight", to_arrow(self.weights)) if self.weighted else table

    @property
    def weighted(self) -> bool:
        return len(self.weights) > 0

    def each_weight(self) -> Doubles:
        return self.weights if self.weighted else np.broadcast_to(1.0, len(self.values))

    def take(self, rows: Any) -> "PointBlock":
        weights = frozen(self.weights[rows]) if self.weighted else UNWEIGHTED
        values = self.values[rows]
        return PointBlock(values if isinstance(values, SparseMatrix) else frozen(values), weights)

    def cut(self, count: int) -> list["PointBlock"]:
        return [
            PointBlock(self.values[start:end], self.weights[start:end], self.first_row + start)
            for start, end in even_cuts(len(self.values), count)
        ]

    def usable(self, directed: bool = False) -> NDArray[np.bool_]:
        """Which rows have nothing missing or infinite, and, if `directed`, are not all zeros."""
        values = self.values
        usable = np.isfinite(self.weights) if self.weighted else np.ones(len(values), bool)
        # For narrow points this is several times quicker than a reduction along each row.
        usable[self._rows_of(np.flatnonzero(~np.isfinite(stored(values))))] = False
        if directed:
            usable[self._zero_rows()] = False
        return usable

    def _rows_of(self, places: Any) -> Any:
        """The rows that hold these places among the stored values."""
        if isinstance(self.values, SparseMatrix):
            return self.values.entries.offsets.searchsorted(places, "right") - 1
        return places // self.values.shape[1]

    def _zero_rows(self) -> NDArray[np.int64]:
        if isinstance(values := self.values, SparseMatrix):
            nonzero = np.append(0, np.cumsum(values.entries.values != 0))
            return np.flatnonzero(np.diff(nonzero[values.entries.offsets]) == 0)
        suspects = np.flatnonzero(values[:, 0] == 0)
        return suspects[~values[suspects].any(axis=1)]

    def first_flaw(self, greatest: float, directed: bool = False) -> Flaw | None:
        """`greatest` is the values' largest magnitude. Rows count from the block's first."""
        if greatest <= LARGEST_VALUE and not (directed or self.weighted):
            return None
        values, dims, flat = self.values, self.values.shape[1], stored(self.values).ravel()
        flaws = (
            [Flaw(int(row), NO_DIRECTION, 0) for row in self._zero_rows()[:1]] if directed else []
        )
        flaws += [Flaw(int(row), dims, self.weights[row]) for row in bad_weights(self.weights)[:1]]
        for start in range(0, 0 if greatest <= LARGEST_VALUE else len(flat), _VALUES_AT_ONCE):
            sound = np.abs(flat[start : start + _VALUES_AT_ONCE], dtype=np.float64) <= LARGEST_VALUE
            if not sound.all():
                place = start + int(sound.argmin())
                column = (
                    values.entries.columns[place]
                    if isinstance(values, SparseMatrix)
                    else place % dims
                )
                flaws.append(Flaw(int(self._rows_of(place)), int(column), float(flat[place])))
                break
        return min(flaws, default=None)


def bad_weights(weights: NDArray[Any]) -> NDArray[np.intp]:
    """The rows whose weight is missing, negative or too large."""
    return np.flatnonzero(~((weights >= 0) & (weights <= np.float64(LARGEST_VALUE))))


def as_table(matrix: NDArray[Any]) -> pa.Table:
    """One column that holds each row as a list, without a copy."""
    lists = pa.FixedSizeListArray.from_arrays(to_arrow(matrix.reshape(-1)), matrix.shape[1])
    return pa.Table.from_arrays([lists], ["point"])


def as_matrix(table: pa.Table) -> NDArray[Any]:
    lists = one_chunk(table.column(0))
    matrix = to_numpy(lists.values).reshape(-1, lists.type.list_size)
    return matrix[lists.offset : lists.offset + len(lists)]


def even_cuts(rows: int, count: int) -> Iterable[tuple[int, int]]:
    """The starts and ends of `count` ranges, or of single rows if there are fewer."""
    count = max(1, min(rows, count))
    return pairwise(rows * index // count for index in range(count + 1))


def most_threads(points: Matrix) -> int:
    """Each block has dense sums of its own, which outweigh a few sparse entries."""
    return max(1, stored(points).size // (4 * points.shape[1]))


def most_block_rows(engine: Engine) -> int:
    """Narrow points need more memory for their bounds and distances than for themselves."""
    return min(engine.task_memory // _WORKING_BYTES_A_ROW, 1 << 30)


def check_weight_count(weights: int, rows: int) -> None:
    if weights != rows:
        raise UsageError(
            f"There are {weights:,} weights for {rows:,} rows.\nGive one for each row."
        )
