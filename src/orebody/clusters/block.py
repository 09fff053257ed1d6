"""A block: one partition of points as arrays. Between tasks it travels as an Arrow table."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.clusters.kernels.aliases import UNWEIGHTED, Doubles, Values
from orebody.engines.protocol import Engine
from orebody.errors import InputError, UsageError

LARGEST_VALUE = 1e100
"""Squared, weighted and summed, it stays within float64."""
_NEVER_STOPPED = np.zeros(1, np.uint8)
_WORKING_BYTES_A_ROW = 96
_VALUES_SEARCHED_AT_ONCE = 1 << 16


class Flaw(NamedTuple):
    """A value that cannot be clustered. The weight counts as the column after the coordinates."""

    row: int
    column: int
    value: float

    def error(self, names: list[str], weight_name: str | None) -> InputError:
        name = [*names, weight_name or "weight"][self.column]
        place = f"Row {self.row + 1:,} (index {self.row}), column {name}"
        if math.isfinite(self.value):
            negative = -LARGEST_VALUE <= self.value < 0
            rule = "cannot be negative" if negative else "must stay below 1e100"
            kind = "Weights" if self.column == len(names) else "Coordinates"
            return InputError(f"{place}, is {self.value:g}.\n{kind} {rule}.")
        return InputError(
            f"{place}, is {'missing' if math.isnan(self.value) else 'infinite'}.\n"
            "Fill it in, or leave such rows out with --skip-missing (in Python, skip_missing=True)."
        )


class PointBlock(NamedTuple):
    values: Values
    weights: Doubles = UNWEIGHTED
    first_row: int = 0
    """How many points come before these."""
    stop: NDArray[np.uint8] = _NEVER_STOPPED
    """The stop flag of the task that works on the block."""

    @staticmethod
    def of(
        table: pa.Table, first_row: int = 0, stop: NDArray[np.uint8] = _NEVER_STOPPED
    ) -> "PointBlock":
        weights = to_numpy(one_chunk(table.column(1))) if table.num_columns > 1 else UNWEIGHTED
        return PointBlock(as_matrix(table), weights, first_row, stop)

    def table(self) -> pa.Table:
        table = as_table(self.values)
        return table.append_column("weight", to_arrow(self.weights)) if self.weighted else table

    @property
    def weighted(self) -> bool:
        return len(self.weights) > 0

    def each_weight(self) -> Doubles:
        return self.weights if self.weighted else np.broadcast_to(1.0, len(self.values))

    def take(self, rows: Any) -> "PointBlock":
        weights = frozen(self.weights[rows]) if self.weighted else UNWEIGHTED
        return PointBlock(frozen(self.values[rows]), weights)

    def cut(self, count: int) -> list["PointBlock"]:
        return [
            PointBlock(self.values[start:end], self.weights[start:end], self.first_row + start)
            for start, end in even_cuts(len(self.values), count)
        ]

    def usable(self) -> NDArray[np.bool_]:
        """Which rows have nothing missing or infinite."""
        usable = np.isfinite(self.weights) if self.weighted else np.ones(len(self.values), bool)
        # For narrow points this is several times quicker than a reduction along each row.
        usable[np.flatnonzero(~np.isfinite(self.values)) // self.values.shape[1]] = False
        return usable

    def first_flaw(self) -> Flaw:
        """Call it only for a block that has one. Rows count from the block's first."""
        for piece in self._replace(first_row=0).cut(self.values.size // _VALUES_SEARCHED_AT_ONCE):
            cells = np.column_stack([piece.values, piece.each_weight()])
            sound = np.abs(cells) <= LARGEST_VALUE
            sound[:, -1] &= cells[:, -1] >= 0
            if not sound.all():
                row, column = divmod(int(sound.argmin()), sound.shape[1])
                return Flaw(piece.first_row + row, column, float(cells[row, column]))
        raise AssertionError("the block has no flaw")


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


def most_block_rows(engine: Engine) -> int:
    """Narrow points need more memory for their bounds and distances than for themselves."""
    return min(engine.task_memory // _WORKING_BYTES_A_ROW, 1 << 30)


def check_weight_count(weights: int, rows: int) -> None:
    if weights != rows:
        raise UsageError(
            f"There are {weights:,} weights for {rows:,} rows.\nGive one for each row."
        )
