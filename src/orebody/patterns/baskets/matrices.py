"""Baskets from a matrix with a row a basket and a column an item."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody.engines.protocol import Split
from orebody.engines.sources import TableSplit, Units
from orebody.errors import InputError
from orebody.patterns.baskets.coded import Coded, encode
from orebody.patterns.baskets.cutting import SMALL_BYTES, row_cuts

_NARROW = 1 << 16


class SparseRows(NamedTuple):
    """A CSR matrix's arrays, or some rows' part of them. It is both a source and its splits."""

    ends: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[Any]
    width: int
    labels: pa.Array | None = None

    @property
    def nbytes(self) -> int:
        return self.ends.nbytes + self.columns.nbytes

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        splits = []
        for start, stop in pairwise(row_cuts(self.ends, partition_bytes, partitions)):
            ends = self.ends[start : stop + 1]
            entries = slice(ends[0], ends[-1])
            splits.append(SparseRows(ends, self.columns[entries], self.values[entries], *self[3:]))
        return _at_hand(splits) if self.nbytes < SMALL_BYTES else splits

    def read(self) -> Iterator[pa.Table]:
        offsets = (self.ends - self.ends[0]).astype(np.int32, copy=False)
        self._check_structure(offsets)
        if self.labels is None and self.width > max(_NARROW, len(self.columns)):
            coded = Coded(offsets, *encode(to_arrow(self.columns)))
        else:
            items = to_arrow(np.arange(self.width)) if self.labels is None else self.labels
            coded = Coded(offsets, np.ascontiguousarray(self.columns, np.int32), items)
        least = self.values.min(initial=1)
        if not least >= 0:
            raise InputError(
                f"The matrix holds {least}, which is neither absence nor presence of an item.\n"
                "Pass `matrix > 0`."
            )
        yield (coded if least else coded.keeping(self.values != 0)).table()

    def _check_structure(self, offsets: NDArray[np.int32]) -> None:
        """SciPy lets these faults through, and the kernels would read out of bounds."""
        unsigned = self.columns.view(f"u{self.columns.itemsize}")
        outside = len(unsigned) and unsigned.max() >= self.width
        if outside or offsets[-1] != len(unsigned) or (offsets[1:] < offsets[:-1]).any():
            raise InputError("The sparse matrix is damaged.\nSee what its check_format() reports.")

    def fingerprint(self) -> str:
        labels = (
            "" if self.labels is None else Units([pa.table([self.labels], ["x"])]).fingerprint()
        )
        return _digest(self.ends, self.columns, self.values != 0) + labels


class DenseRows(NamedTuple):
    """A matrix of 0 and 1, or some of its rows."""

    matrix: NDArray[Any]

    @property
    def nbytes(self) -> int:
        return self.matrix.nbytes

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        rows, width = self.matrix.shape
        cuts = row_cuts(np.arange(rows + 1) * width, partition_bytes, partitions)
        splits = [DenseRows(self.matrix[start:stop]) for start, stop in pairwise(cuts)]
        return _at_hand(splits) if self.nbytes < SMALL_BYTES else splits

    def read(self) -> Iterator[pa.Table]:
        rows, width = self.matrix.shape
        places = np.flatnonzero(self.matrix.astype(bool, copy=False))
        if self.matrix.dtype != bool and np.count_nonzero(self.matrix == 1) != len(places):
            odd = self.matrix[(self.matrix != 0) & (self.matrix != 1)][0]
            raise InputError(
                f"A matrix of baskets holds only 0 and 1, and this one holds {odd}.\n"
                "If its values are quantities, pass `matrix > 0`; if items, `matrix.tolist()`."
            )
        offsets = np.searchsorted(places, np.arange(rows + 1) * width).astype(np.int32)
        codes = (places % max(1, width)).astype(np.int32)
        yield Coded(offsets, codes, to_arrow(np.arange(width))).table()

    def fingerprint(self) -> str:
        return _digest(np.array(self.matrix.shape), self.matrix)


def _at_hand(splits: Sequence[Split]) -> list[TableSplit]:
    """Reading a small matrix now takes less time than handing it to threads."""
    return [TableSplit(table) for split in splits for table in split.read()]


def _digest(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        for start in range(0, len(array), 1 << 16):
            digest.update(array[start : start + (1 << 16)].tobytes())
    return digest.hexdigest()


def sparse_rows(matrix: Any) -> SparseRows:
    """Any SciPy sparse matrix. One in CSR form is not copied."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            "A sparse matrix of baskets has two dimensions and real values, and this one has "
            f"shape {matrix.shape} and type {matrix.dtype}."
        )
    rows = matrix.tocsr()
    return SparseRows(rows.indptr, rows.indices, rows.data, rows.shape[1])
