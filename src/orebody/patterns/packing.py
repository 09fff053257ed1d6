"""Named arrays as a one-row table, which is how a task's odds and ends travel."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.files.arrays import one_chunk, to_arrow, to_numpy


def lists(offsets: NDArray[Any], values: NDArray[Any]) -> pa.LargeListArray:
    return pa.LargeListArray.from_arrays(to_arrow(offsets.astype(np.int64)), to_arrow(values))


def pack(**arrays: NDArray[Any]) -> pa.Table:
    cells = [lists(np.array([0, len(array)]), array) for array in arrays.values()]
    return pa.Table.from_arrays(cells, list(arrays))


def unpack(table: pa.Table, name: str) -> NDArray[Any]:
    """A read-only view of a list column's values, the rows end to end."""
    column = one_chunk(table.column(name))
    offsets = to_numpy(column.offsets)
    return to_numpy(column.values)[offsets[0] : offsets[-1]]


def frozen(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """A read-only view, like Arrow's. Numba would compile again for a writable array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def empty(length: int, dtype: Any) -> NDArray[Any]:
    """From Arrow's allocator, which reuses pages where NumPy's would fault in new ones."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def has_columns(table: pa.Table, **dtypes: Any) -> bool:
    """Whether a stranger's table is what `pack` would make of such arrays."""
    expected = pack(**{name: np.empty(0, dtype) for name, dtype in dtypes.items()})
    return bool(table.schema == expected.schema and table.num_rows == 1)
