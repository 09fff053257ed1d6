"""What a caller may give as points. Arrays are handled here, and tables in `table_input`."""

import functools
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.block import (
    PointBlock,
    check_weight_count,
    even_cuts,
    most_block_rows,
    most_threads,
)
from orebody.clusters.indicators import Indicators
from orebody.clusters.sparse import SparseMatrix, as_csr, for_kernels, stored
from orebody.engines.default import engine_for, is_spark
from orebody.engines.protocol import Engine, Partitions, Source, Split
from orebody.engines.sources import TableSplit
from orebody.errors import InputError, UsageError

if TYPE_CHECKING:
    from orebody.clusters.table_input import TableInput

ColumnChoice = str | int | Sequence[str | int] | None
PointInput: TypeAlias = "ArrayInput | TableInput"
"""Rows, with the columns chosen that are their coordinates."""

_WORTH_A_THREAD = 1 << 15
"""Values in the smallest block that is worth handing to another thread."""


def as_input(
    data: Any,
    columns: ColumnChoice = None,
    weights: Any = None,
    wanted: Sequence[str] = (),
    or_all: bool = False,
    categories: list[str | int] | Indicators | None = None,
    engine: Engine | None = None,
) -> PointInput:
    """With no `columns`, a table gives the `wanted` ones; if it lacks them, it is refused, or with
    `or_all` it gives all of its own. `categories` may be a model's indicators."""
    chosen = None if columns is None else column_list(columns)
    if not is_table(data):
        if categories and not (isinstance(categories, Indicators) and categories.baskets):
            raise UsageError("Categories are columns of a table.\nGive a table or a frame.")
        return ArrayInput.of(data, chosen, weights)
    # Imported late, so that clustering an array does not load the query machinery.
    from orebody.clusters.table_input import TableInput, wrapped_array_names

    if hasattr(type(data), "partitions") and hasattr(type(data), "settings"):
        from orebody.clusters.basket_rows import basket_table

        data = basket_table(data, engine)
    plain = columns is None and weights is None and not categories
    names = wrapped_array_names(data) if plain else None
    if names and list(wanted) in ([], names):
        return ArrayInput(data.to_numpy(), None, names, implied=range(len(names)))
    if weights is not None and not isinstance(weights, str):
        weights = _numbers(weights, "Weights", most_dims=1)
    return TableInput.of(data, chosen, weights, wanted, or_all, categories, engine)


def column_list(choice: Any) -> list[str | int]:
    """One name or position, or several, as a list."""
    several = isinstance(choice, Iterable) and not isinstance(choice, str)
    chosen = list(choice) if several else [choice]
    if any(isinstance(one, bool | np.bool_) for one in chosen):
        raise UsageError(
            "Columns are chosen by name or position, not by True and False.\n"
            "Give their names, or for a mask np.flatnonzero(mask)."
        )
    return chosen


def is_table(data: Any) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    # SciPy's DOK format is a dict.
    named = isinstance(first, str | os.PathLike | Mapping) and not hasattr(first, "tocsr")
    return named or is_spark(data) or any(hasattr(type(data), a) for a in ("schema", "columns"))


class ArrayInput(NamedTuple):
    """Points that are the rows of an array or a sparse matrix."""

    values: NDArray[Any] | SparseMatrix
    weights: NDArray[Any] | None
    names: list[str]
    """Of the coordinates: x0, x1 and so on, unless the array came in a frame."""
    implied: Sequence[int] = ()
    """The places in `names` of a frame's columns, which the caller did not name."""
    weight_name: None = None
    in_memory: bool = True
    indicators: None = None

    @staticmethod
    def of(data: Any, columns: list[str | int] | None, weights: Any) -> "ArrayInput":
        sparse = hasattr(data, "tocsr")
        values = as_csr(data) if sparse else _numbers(data, "Points", most_dims=2)
        values = values[:, None] if values.ndim == 1 else values
        names = position_names(values.shape[-1])
        if columns is not None:
            places = {name: place for place, name in enumerate(names)}
            names = [*dict.fromkeys(one if isinstance(one, str) else f"x{one}" for one in columns)]
            if unknown := [name for name in names if name not in places]:
                raise UsageError(
                    f"The array has no column {unknown[0]}.\nIt has x0 to x{len(places) - 1}."
                )
            values = values[:, [places[name] for name in names]]
        values = SparseMatrix.from_scipy(values) if sparse else values
        if 0 in values.shape:
            raise InputError(f"There are no points: the array's shape is {values.shape}.")
        weights = None if weights is None else checked_weights(weights, len(values))
        return ArrayInput(values, weights, names)

    @property
    def header(self) -> list[str]:
        return self.names

    @property
    def numbers(self) -> list[str]:
        return self.names

    @property
    def sources(self) -> list[str]:
        return self.names

    @property
    def sparse(self) -> bool:
        return isinstance(self.values, SparseMatrix)

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def source(self) -> Source:
        return _ArraySource(self.values, self.weights)

    def engine(self) -> Engine:
        return engine_for(None, None)

    def blocks(self, engine: Engine) -> Partitions:
        """Every row, in order, as tables that `PointBlock.of` reads. A missing value is NaN."""
        return engine.load(_ArraySource(self.values, self.weights, engine))


@functools.lru_cache(maxsize=1)
def position_names(count: int) -> list[str]:
    """Those of an array's columns. Sparse points may have millions, so callers share the list."""
    return [f"x{place}" for place in range(count)]


def checked_weights(weights: Any, rows: int) -> NDArray[Any]:
    array = _numbers(weights, "Weights", most_dims=1)
    check_weight_count(len(array), rows)
    return array


def _numbers(data: Any, what: str, most_dims: int) -> NDArray[Any]:
    """An array of real numbers, or a refusal. None and masked entries become NaN."""
    advice = "\nFor lists of items, pass ob.as_baskets(lists)." if most_dims == 2 else ""
    try:
        array = np.asanyarray(data)
        if array.dtype.kind == "O" or np.ma.is_masked(array):
            array = np.ma.filled(array.astype(np.float64), np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{what} must be numbers, in rows of one length: {error}{advice}"
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {array.dtype.name} values.{advice}")
    if not 1 <= array.ndim <= most_dims:
        expected = "rows of numbers" if most_dims == 2 else "one number a row"
        raise InputError(f"{what} must be {expected}, not an array of shape {array.shape}.")
    return np.asarray(array)


class _ArraySplit(NamedTuple):
    """Rows of an array, which are copied only if their type or layout does not suit the kernels."""

    values: NDArray[Any] | SparseMatrix
    weights: NDArray[Any] | None

    def table(self) -> pa.Table:
        values = for_kernels(self.values)
        if self.weights is None:
            return PointBlock(values).table()
        return PointBlock(values, frozen(self.weights, np.float64)).table()

    def read(self) -> Iterable[pa.Table]:
        return [self.table()]


class _ArraySource(NamedTuple):
    values: NDArray[Any] | SparseMatrix
    weights: NDArray[Any] | None
    engine: Engine | None = None
    """Blocks may suit its threads, because no answer depends on where they are cut."""

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        values, weights, engine = self
        numbers = stored(values)
        ready = numbers.dtype in (np.float32, np.float64) and numbers.flags.c_contiguous
        if isinstance(values, SparseMatrix):
            ready = numbers.dtype == np.float64 and values.entries.columns.itemsize == 4
        count = -(-8 * numbers.size // partition_bytes)
        if engine is not None:
            if ready and engine.shares_memory:
                # Scaling sparse values takes several arrays of their size.
                share = 8 if isinstance(values, SparseMatrix) else 4
                count = -(-numbers.nbytes // (engine.task_memory // share))
            count = max(count, -(-len(values) // most_block_rows(engine)))
            threads = max(
                1, min(engine.slots, most_threads(values), numbers.size // _WORTH_A_THREAD)
            )
            count = -(-count // threads) * threads
        splits = [
            _ArraySplit(values[start:end], None if weights is None else weights[start:end])
            for start, end in even_cuts(len(values), max(count, partitions or 1))
        ]
        return [TableSplit(split.table()) for split in splits] if ready else splits

    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self.values.shape} {stored(self.values).dtype}".encode())
        for split in self._replace(engine=None).splits(8 << 20, None):
            for block in map(PointBlock.of, split.read()):
                values = block.values
                for array in values.entries if isinstance(values, SparseMatrix) else [values]:
                    digest.update(array.data)
                digest.update(block.weights.data)
        return digest.hexdigest()
