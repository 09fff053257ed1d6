"""How the rows of a table become blocks of points."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import frozen, is_list, one_chunk, to_numpy
from orebody.clusters.block import PointBlock
from orebody.clusters.indicators import Indicators
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError


class BlockReader(NamedTuple):
    """How a task makes blocks of a table's rows."""

    columns: list[str]
    weight: str | None
    dims: int
    most_rows: int
    plain: bool
    """Whether Arrow can make a matrix of the columns in one call, as wide tables need."""
    texts: list[str]
    indicators: Indicators | None

    def pieces(self, table: pa.Table) -> Iterator[pa.Table]:
        for start in range(0, table.num_rows, self.most_rows):
            yield table.slice(start, self.most_rows)

    def block(self, table: pa.Table) -> PointBlock:
        coordinates = table.select(self.columns)
        values: Any = np.empty((table.num_rows, 0))
        if self.columns and is_list(coordinates.field(0).type):
            values = _vectors(one_chunk(coordinates.column(0)), self.dims, self.columns[0])
        elif self.columns and self.plain:
            (batch,) = coordinates.combine_chunks().to_batches()
            # One transposition is several times quicker than writing each column across the rows.
            values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        elif self.columns:
            values = matrix_of(coordinates)
        indicators = self.indicators
        values = indicators.points(table, self.texts, values) if indicators else frozen(values)
        if self.weight is None:
            return PointBlock(values)
        weights = as_floats(one_chunk(table.column(self.weight)))
        return PointBlock(values, frozen(weights, np.float64))


def matrix_of(table: pa.Table) -> NDArray[np.float64]:
    return np.array([as_floats(one_chunk(column)) for column in table.columns], np.float64).T


def as_floats(column: pa.Array) -> NDArray[Any]:
    """Numbers, with NaN for a missing one."""
    if not (pa.types.is_integer(kind := column.type) or kind in (pa.float64(), pa.float32())):
        column = column.cast(pa.float64())
    values = to_numpy(column)
    return np.where(to_numpy(column.is_valid()), values, np.nan) if column.null_count else values


def _vectors(lists: pa.Array, dims: int, name: str) -> NDArray[Any]:
    present = to_numpy(lists.is_valid())
    lengths = to_numpy(pc.list_value_length(lists))[present]
    if (lengths != dims).any():
        raise InputError(
            f"Column {name} holds lists of {dims} and of {lengths[lengths != dims][0]} numbers.\n"
            "Every point must have the same number of coordinates."
        )
    single = lists.type.value_type == pa.float32()
    values = np.full((len(lists), dims), np.nan, np.float32 if single else np.float64)
    values[present] = as_floats(lists.flatten()).reshape(-1, dims)
    return values


@task("clusters:to_blocks", stage="reading points")
def to_blocks(part: Partition, context: Context) -> Iterator[pa.Table]:
    reader = BlockReader(**context.params)
    if reader.indicators:  # as JSON, it has become a list
        reader = reader._replace(indicators=Indicators(*reader.indicators))
    return (reader.block(rows).table() for rows in reader.pieces(part.table))
