"""Points that are the rows of an array."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.blocks import Block, even_cuts
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partitions, Source, Split
from orebody.engines.sources import TableSplit
from orebody.errors import InputError, UsageError

Columns = str | int | Sequence[str | int] | None


_WORTH_A_THREAD = 1 << 15
"""Values in the smallest block that is worth handing to another thread."""
_WORKING_BYTES_A_ROW = 96


def most_rows(engine: Engine) -> int:
    """Narrow points need more room for their bounds and distances than for themselves."""
    return min(engine.task_memory // _WORKING_BYTES_A_ROW, 1 << 30)


def numbers(data: Any, what: str, most_dims: int) -> NDArray[Any]:
    """An array of real numbers, or a refusal. None and masked entries become NaN."""
    try:
        array = np.asanyarray(data)
        if array.dtype.kind == "O" or np.ma.is_masked(array):
            array = np.ma.filled(array.astype(np.float64), np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} must be numbers, in rows of one length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {array.dtype.name} values.")
    if not 1 <= array.ndim <= most_dims:
        expected = "rows of numbers" if most_dims == 2 else "one number a row"
        raise InputError(f"{what} must be {expected}, not an array of shape {array.shape}.")
    return np.asarray(array)


class _Slice(NamedTuple):
    """Rows of an array that have to be copied into a block."""

    values: NDArray[Any]
    weights: NDArray[Any] | None

    def block(self) -> Block:
        single = self.values.dtype.kind == "f" and self.values.itemsize <= 4
        block = Block(frozen(self.values, np.float32 if single else np.float64))
        if self.weights is None:
            return block
        return block._replace(weights=frozen(self.weights, np.float64))

    def read(self) -> Iterable[pa.Table]:
        return [self.block().table()]


class _ArraySource(NamedTuple):
    values: NDArray[Any]
    weights: NDArray[Any] | None
    engine: Engine | None = None
    """Blocks may suit its threads, because no answer depends on where they are cut."""

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        values, weights, engine = self
        ready = values.dtype in (np.float32, np.float64) and values.flags.c_contiguous
        count = -(-8 * values.size // partition_bytes)
        if engine is not None:
            if ready and engine.shares_memory:
                count = -(-values.nbytes // (engine.task_memory // 4))
            count = max(count, -(-len(values) // most_rows(engine)))
            threads = max(1, min(engine.slots, values.size // _WORTH_A_THREAD))
            count = -(-count // threads) * threads
        cuts = even_cuts(len(values), max(count, partitions or 1))
        slices = [_Slice(values[a:b], None if weights is None else weights[a:b]) for a, b in cuts]
        return [TableSplit(piece.block().table()) for piece in slices] if ready else slices

    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self.values.shape} {self.values.dtype}".encode())
        for split in self._replace(engine=None).splits(8 << 20, None):
            for block in map(Block.of, split.read()):
                digest.update(block.values.data)
                digest.update(block.weights.data)
        return digest.hexdigest()


class ArrayInput(NamedTuple):
    """An array's columns are named x0, x1 and so on."""

    values: NDArray[Any]
    weights: NDArray[Any] | None
    names: list[str]
    weight_name: str | None = None

    @staticmethod
    def of(data: Any, columns: Columns, weights: Any) -> "ArrayInput":
        values = numbers(data, "Points", most_dims=2)
        values = values[:, None] if values.ndim == 1 else values
        places = {f"x{place}": place for place in range(values.shape[1])}
        if columns is not None:
            wanted = [columns] if isinstance(columns, str | int) else columns
            names = [name if isinstance(name, str) else f"x{name}" for name in wanted]
            if unknown := [name for name in names if name not in places]:
                raise UsageError(
                    f"The array has no column {unknown[0]}.\nIt has x0 to x{len(places) - 1}."
                )
            places = {name: places[name] for name in names}
            values = values[:, list(places.values())]
        if not values.size:
            raise InputError(f"There are no points: the array's shape is {values.shape}.")
        if weights is not None:
            weights = numbers(weights, "Weights", most_dims=1)
            check_weight_count(len(weights), len(values))
        return ArrayInput(values, weights, list(places))

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def source(self) -> Source:
        return _ArraySource(self.values, self.weights)

    def engine(self) -> Engine:
        return engine_for(None, None)

    def blocks(self, engine: Engine) -> Partitions:
        return engine.load(_ArraySource(self.values, self.weights, engine))


def check_weight_count(weights: int, rows: int) -> None:
    if weights != rows:
        raise UsageError(
            f"There are {weights:,} weights for {rows:,} rows.\nGive one for each row."
        )
