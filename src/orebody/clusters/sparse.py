"""Sparse points: rows that store only some of their coordinates, the others being 0."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.clusters.kernels.aliases import Values
from orebody.clusters.kernels.sparse import Entries
from orebody.errors import InputError

Matrix: TypeAlias = "Values | SparseMatrix"


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed sparse rows, with the length, shape and choice of rows that an array has."""

    entries: Entries
    dims: int

    @staticmethod
    def of(offsets: Any, columns: Any, values: Any, dims: int) -> "SparseMatrix":
        """`offsets` start at 0, and each row's columns ascend."""
        arrays = frozen(offsets, np.int64), frozen(columns, np.uint32), frozen(values, np.float64)
        return SparseMatrix(Entries(*arrays), dims)

    @staticmethod
    def from_scipy(data: Any) -> "SparseMatrix":
        """It and its slices keep the caller's arrays, so that a large one is never copied whole."""
        data = as_csr(data)
        columns, dims = data.indices[: data.nnz], data.shape[1]
        inside = not len(columns) or 0 <= columns.min() <= columns.max() < dims
        if not inside or (np.diff(data.indptr) < 0).any():
            raise InputError("The sparse matrix has entries outside its shape.\nBuild it again.")
        if not data.has_canonical_format:
            data = data.copy()
            data.sum_duplicates()
        columns = data.indices[: data.nnz].view(f"u{data.indices.itemsize}")
        return SparseMatrix(Entries(data.indptr, columns, data.data[: data.nnz]), dims)

    @staticmethod
    def from_table(table: pa.Table) -> "SparseMatrix":
        values, columns = (one_chunk(table.column(place)) for place in (0, 1))
        offsets, dims = to_numpy(values.offsets), int(table.column_names[1])
        flat = (to_numpy(lists.flatten()) for lists in (columns, values))
        return SparseMatrix.of(offsets - offsets[0], next(flat), next(flat), dims)

    def table(self) -> pa.Table:
        """Each row's values, and their columns, under the number of columns as a name."""
        offsets, columns, values = (to_arrow(np.asarray(array)) for array in self.entries)
        lists = [pa.LargeListArray.from_arrays(offsets, flat) for flat in (values, columns)]
        return pa.Table.from_arrays(lists, ["entries", str(self.dims)])

    def __len__(self) -> int:
        return len(self.entries.offsets) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.dims

    def __getitem__(self, rows: Any) -> "SparseMatrix":
        """Rows by a slice without a step, by a mask, or by their numbers."""
        offsets, columns, values = self.entries
        if isinstance(rows, slice):
            start, end, _ = rows.indices(len(self))
            span = slice(offsets[start], offsets[end])
            ends = frozen(offsets[start : end + 1] - offsets[start])
            return SparseMatrix(Entries(ends, columns[span], values[span]), self.dims)
        starts = offsets[:-1][rows]
        lengths = offsets[1:][rows] - starts
        ends = np.append(0, np.cumsum(lengths))
        places = np.arange(ends[-1]) + np.repeat(starts - ends[:-1], lengths)
        return SparseMatrix.of(ends, columns[places], values[places], self.dims)

    def row_of_each(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self)), np.diff(self.entries.offsets))

    def with_values(self, values: Values) -> "SparseMatrix":
        return SparseMatrix.of(*self.entries[:2], values, self.dims)


def as_csr(data: Any) -> Any:
    """A SciPy matrix of any format as compressed rows, or a refusal."""
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise InputError(f"Points must be rows of real numbers, not {data!r}.")
    return data.tocsr()


def for_kernels(points: Matrix) -> Matrix:
    """In the types and layout that the kernels take, copied only if they have others."""
    if isinstance(points, SparseMatrix):
        return SparseMatrix.of(*points.entries, points.dims)
    single = points.dtype.kind == "f" and points.itemsize <= 4
    return frozen(points, np.float32 if single else np.float64)


def stored(points: Matrix) -> Values:
    """The numbers that the points hold in memory."""
    return points.entries.values if isinstance(points, SparseMatrix) else points


def dense(points: Matrix, columns: NDArray[np.int64] | None = None) -> NDArray[Any]:
    """As an array, which suits only a few rows or a few distinct `columns`."""
    if not isinstance(points, SparseMatrix):
        return points if columns is None else points.take(columns, axis=1)
    width = points.dims if columns is None else len(columns)
    places = np.full(points.dims, width)
    places[slice(None) if columns is None else columns] = np.arange(width)
    matrix = np.zeros((len(points), width + 1))
    matrix[points.row_of_each(), places[points.entries.columns]] = points.entries.values
    return frozen(matrix[:, :width])
