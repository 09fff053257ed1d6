"""Turns tables into flat arrays of numbers and back. Anything that could hold a name is refused."""

from collections import deque
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.boinc.envelope import is_numeric, require
from orebody.errors import EngineError

Nesting = list[str]
"""The kinds of list around a column's numbers, outermost first."""

_LISTS: dict[str, Any] = {
    "list": (pa.ListArray, np.int32),
    "large_list": (pa.LargeListArray, np.int64),
}
_MAX_NESTING = 4


def not_numbers(what: str) -> EngineError:
    return EngineError(
        f"Only numbers travel to and from volunteers, but this task has {what}.\n"
        "Run the job on the local or the Spark engine."
    )


def check_numbers(params: Any) -> None:
    if isinstance(params, dict):
        _check_names(list(params))
        params = list(params.values())
    if isinstance(params, list | tuple):
        for value in params:
            check_numbers(value)
    elif not isinstance(params, int | float | None):
        raise not_numbers(f"a parameter of type {type(params).__name__}")


def _check_names(names: list[Any]) -> None:
    if not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise not_numbers("a name that is not an identifier")


def flatten_shared(shared: dict[str, Any], flat: list[NDArray[Any]]) -> list[Any]:
    """Append the arrays' numbers to `flat`. Returns each name and its nesting (None for NumPy)."""
    _check_names(list(shared))
    layout: list[Any] = []
    for name, value in sorted(shared.items()):
        if isinstance(value, pa.Array):
            layout.append([name, _flatten(value, flat)])
        elif type(value) is np.ndarray and is_numeric(value):
            layout.append([name, None])
            flat.append(value)
        else:
            raise not_numbers(f"a shared {getattr(value, 'dtype', type(value).__name__)} value")
    return layout


def rebuild_shared(layout: list[Any], flat: deque[NDArray[Any]]) -> dict[str, Any]:
    return {
        name: flat.popleft() if nesting is None else _rebuild(nesting, flat)
        for name, nesting in layout
    }


def flatten_table(table: pa.Table, flat: list[NDArray[Any]]) -> list[Any]:
    """Append the columns' numbers to `flat`. Returns each column's name with its nesting."""
    _check_names(table.column_names)
    if table.schema.metadata:
        raise not_numbers("a table with metadata")
    return [
        [name, _flatten(one_chunk(column), flat)]
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]


def rebuild_table(layout: list[Any], flat: deque[NDArray[Any]]) -> pa.Table:
    """Take a table's numbers from the front of `flat`."""
    names = [name for name, _ in layout]
    require(all(name.isidentifier() for name in names) and len(set(names)) == len(names))
    return pa.Table.from_arrays([_rebuild(nesting, flat) for _, nesting in layout], names)


def _flatten(array: pa.Array, flat: list[NDArray[Any]]) -> Nesting:
    if array.null_count:
        raise not_numbers("missing values")
    for kind, (list_class, _) in _LISTS.items():
        if type(array) is list_class:
            # Lengths, unlike offsets, are small, and the same however the list was sliced.
            flat.append(np.diff(to_numpy(array.offsets)) if len(array) else np.zeros(0, np.int32))
            return [kind, *_flatten(array.flatten(), flat)]
    is_float = array.type in (pa.float32(), pa.float64())
    if not (is_float or pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        raise not_numbers(f"a column of type {array.type}")
    flat.append(to_numpy(array))
    return []


def _rebuild(nesting: Nesting, flat: deque[NDArray[Any]]) -> pa.Array:
    numbers = flat.popleft()
    require(numbers.ndim == 1 and len(nesting) <= _MAX_NESTING)
    if not nesting:
        return to_arrow(numbers)
    list_class, offset_type = _LISTS[nesting[0]]
    values = _rebuild(nesting[1:], flat)
    require(numbers.dtype.kind == "i" and bool(((numbers >= 0) & (numbers <= len(values))).all()))
    offsets = np.zeros(len(numbers) + 1, np.int64)
    np.cumsum(numbers, out=offsets[1:])
    require(offsets[-1] == len(values) <= np.iinfo(offset_type).max)
    return list_class.from_arrays(to_arrow(offsets.astype(offset_type)), values)
