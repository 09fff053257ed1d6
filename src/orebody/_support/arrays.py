"""Arrow arrays from and to plain values. `pa.array` and `pa.scalar` would import pandas."""

import functools
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_POOLED_BYTES = 1 << 17
_DTYPES = {
    pa.from_numpy_dtype(np.dtype(code)).id: code
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """A one-dimensional array of numbers, without a copy, or of booleans."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """A read-only view of numbers, or a copy of booleans. A null reads as any value."""
    kind, end = array.type, array.offset + len(array)
    data = array.buffers()[1] or b""
    if pa.types.is_boolean(kind):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=end, bitorder="little")
        return bits[array.offset :].view(bool)
    view = np.frombuffer(data, _DTYPES.get(kind.id) or f"i{kind.byte_width}", end)[array.offset :]
    view.setflags(write=False)
    return view


def frozen(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """A read-only view, like Arrow's. Numba would compile again for a writable array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def empty(length: int, dtype: Any) -> NDArray[Any]:
    """Large arrays come from Arrow's allocator, which reuses pages where NumPy's takes new ones."""
    nbytes = length * np.dtype(dtype).itemsize
    if nbytes < _POOLED_BYTES:
        return np.empty(length, dtype)
    return np.frombuffer(pa.allocate_buffer(nbytes), dtype)


def texts(values: Sequence[str]) -> pa.StringArray:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )


@functools.lru_cache(maxsize=256)
def text(value: str) -> pa.StringScalar:
    """A scalar for compute functions."""
    return texts([value])[0]


def one_chunk(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """The column as one array, copied only if it is in pieces."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def text_bytes(cells: pa.StringArray) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """The cells' bytes end to end, and the offsets into them, which start at 0."""
    if not len(cells):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    _, offset_buffer, data = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(cells) + 1, 4 * cells.offset)
    used = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), used


def normalized(cells: pa.StringArray, form: Literal["NFC", "NFKC"] = "NFC") -> pa.StringArray:
    """Text in one Unicode form. Arrow 18's own function takes letters apart and leaves them so."""
    if unicodedata.is_normalized(form, str(text_bytes(cells)[1].data, "utf-8", "replace")):
        return cells
    normal = texts([unicodedata.normalize(form, cell or "") for cell in cells.to_pylist()])
    return pc.if_else(cells.is_valid(), normal, cells)


def size_of(table: pa.Table) -> int:
    """The table's bytes. Arrow 18 cannot measure a slice of views, so whole buffers count there."""
    try:
        return int(table.nbytes)
    except pa.ArrowTypeError:
        return int(table.get_total_buffer_size())


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    views = pa.ListViewType | pa.LargeListViewType
    return isinstance(kind, lists | views) and not pa.types.is_map(kind)


def summed(tables: Sequence[pa.Table]) -> pa.Table:
    """Add up tables of one integer column, row by row. It suits `Engine.reduce`."""
    total = sum(to_numpy(one_chunk(table.column(0))) for table in tables)
    return pa.Table.from_arrays([to_arrow(np.asarray(total))], schema=tables[0].schema)
