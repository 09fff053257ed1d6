"""Arrays as tables, which is how they travel, and as kernels like them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import empty, one_chunk, summed, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partitions, Task

_WORD = 8


def table_of(name: str, values: NDArray[Any]) -> pa.Table:
    return pa.Table.from_arrays([to_arrow(values)], [name])


def values_of(table: pa.Table, column: int | str = 0) -> NDArray[Any]:
    """A read-only view."""
    return to_numpy(one_chunk(table.column(column)))


def name_of(table: pa.Table) -> str:
    return str(table.schema.names[0])


def total(engine: Engine, task: Task, parts: Partitions, length: int) -> NDArray[np.int64]:
    """The sum of the columns of `length` integers that `task` yields."""
    table = engine.reduce(task, parts, summed)
    return np.zeros(length, np.int64) if table is None else values_of(table)


def row_of(arrays: Sequence[NDArray[Any] | pa.Array]) -> pa.Table:
    """Arrays of any types and lengths as one row of lists, which can be stacked and shuffled."""
    cells = [
        pa.LargeListArray.from_arrays(
            to_arrow(np.array([0, len(array)])),
            to_arrow(array) if isinstance(array, np.ndarray) else array,
        )
        for array in arrays
    ]
    return pa.Table.from_arrays(cells, [str(number) for number in range(len(cells))])


def cells_of(table: pa.Table) -> list[pa.Array]:
    """The arrays of a `row_of`. Those of several rows come end to end."""
    return [one_chunk(column).flatten() for column in table.columns]


def bundle(name: str, *arrays: NDArray[Any]) -> pa.Table:
    """Arrays of any lengths as one column of words: the lengths, and then each array, padded.

    List columns would do, at ten times the cost, which a job of milliseconds notices.
    """
    sizes = [-(-array.nbytes // _WORD) for array in arrays]
    words = empty(len(arrays) + sum(sizes), np.int64)
    at = len(arrays)
    for number, (array, size) in enumerate(zip(arrays, sizes, strict=True)):
        words[at + size - 1 : at + size][:size] = 0
        words[number] = len(array)
        words[at : at + size].view(array.dtype)[: len(array)] = array
        at += size
    return table_of(name, words)


def unbundle(table: pa.Table, *dtypes: Any) -> list[NDArray[Any]]:
    words, arrays, at = values_of(table), [], len(dtypes)
    for length, dtype in zip(words[:at].tolist(), dtypes, strict=True):
        arrays.append(words[at:].view(dtype)[:length])
        at += -(-arrays[-1].nbytes // _WORD)
    return arrays


def is_bundle(table: pa.Table, name: str, *dtypes: Any) -> bool:
    """Whether a stranger's table is what `bundle` would make of arrays of these types."""
    return bool(
        table.schema == bundle(name).schema
        and len(table) >= len(dtypes)
        and table == bundle(name, *unbundle(table, *dtypes))
    )
