"""Data in memory, in the forms that users hold it, as an Arrow table."""

import datetime
import numbers
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.errors import InputError, UsageError
from orebody.files.read.column_names import unique_names
from orebody.files.types.arrow import conformed, is_ordered, usable

_SINGLE_VALUES = (
    str,
    numbers.Number,
    np.bool_,
    np.datetime64,
    datetime.date,
    datetime.time,
    type(None),
)


def arrow_table(data: Any) -> pa.Table:
    """From a dict of columns, a list of dicts, pandas, or anything that exports Arrow.

    The chunks of an ordered categorical share one dictionary. Views stay, so that no text is
    copied before a step reads it.
    """
    try:
        table = _converted(data)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        raise InputError(
            f"The data is not a table: {error}.\n"
            "Give columns of one length, each with values of one type."
        ) from error
    return pa.Table.from_arrays([*map(_decodable, table.columns)], unique_names(table.column_names))


def _decodable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_run_end_encoded(column.type):
        return pc.run_end_decode(column)
    if pa.types.is_dictionary(column.type):
        column = conformed(column, usable(column.type, keep_order=True))
    return column.unify_dictionaries() if is_ordered(column.type) else column


def is_pandas(data: Any) -> bool:
    """Whether it is a pandas DataFrame, told without importing pandas."""
    return any(
        kind.__module__.startswith("pandas") and kind.__name__ == "DataFrame"
        for kind in type(data).__mro__
    )


def _converted(data: Any) -> pa.Table:
    if is_pandas(data):
        named = any(name is not None and name not in data.columns for name in data.index.names)
        repeated = [name for name in data.index.names if name in data.columns]
        frame = data.droplevel(repeated).reset_index() if named else data
        frame = frame.set_axis(unique_names(map(str, frame.columns)), axis=1)
        for name, kind in frame.dtypes.items():
            # Arrow would make pairs of numbers of the bins of `pd.cut`.
            if hasattr(getattr(kind, "categories", None), "closed"):
                frame[name] = frame[name].cat.rename_categories(str)
        with suppress(pa.ArrowException, OverflowError):
            table = pa.Table.from_pandas(frame, preserve_index=False)
            times = (field.name for field in table.schema if pa.types.is_temporal(field.type))
            if not any(_forced_into_times(frame[name], table[name]) for name in times):
                return table
        return pa.table({name: _column(values) for name, values in frame.items()})
    if isinstance(data, Mapping):
        return pa.Table.from_arrays([_column(v) for v in data.values()], [str(key) for key in data])
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return _converted({name: [row.get(name) for row in data] for name in names})
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):  # Polars' LazyFrame
        data = data.collect()
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        return data if isinstance(data, pa.Table) else _with_enums_ordered(pa.table(data))
    raise UsageError(
        f"A {type(data).__name__} is not a table.\nGive a dict of columns, or an Arrow, pandas or "
        "Polars table. Files are read with read_table."
    )


def _with_enums_ordered(table: pa.Table) -> pa.Table:
    """Polars 1 marks an Enum only in its field's metadata."""
    for place, field in enumerate(table.schema):
        if any(key.startswith(b"_PL_ENUM_VALUES") for key in field.metadata or ()):
            ordered = pa.dictionary(field.type.index_type, pa.large_string(), ordered=True)
            table = table.set_column(place, field.name, table[place].cast(ordered))
    return table


def _column(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping):
        raise TypeError("a column is a list of values, not one text or a dict")
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and values.dtype.isnative:
        if values.ndim == 1:
            return to_arrow(values)
        if values.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(to_arrow(values.ravel()), values.shape[1])
    values = list(values) if isinstance(values, Iterator) else values
    # Among floats a NaN is a value. Elsewhere it is a gap, as are pandas' NaT and NA.
    for from_pandas in (None, True):
        with suppress(ValueError, pa.ArrowTypeError, OverflowError):
            array = pa.array(values, from_pandas=from_pandas)
            if not (pa.types.is_temporal(array.type) and _forced_into_times(values, array)):
                return array
    return _as_text(values)


def _forced_into_times(values: Any, times: pa.Array | pa.ChunkedArray) -> bool:
    """Arrow follows the first value: it cuts a time to its date, and counts a number from 1970."""
    if getattr(values, "dtype", object) != np.dtype(object):
        return False
    cells = list(compress(values, to_numpy(one_chunk(times.is_valid())).tolist()))
    kinds = {
        (kind is datetime.date, issubclass(kind, numbers.Real)) for kind in set(map(type, cells))
    }
    return len(kinds) > 1 or len({getattr(cell, "tzinfo", None) is None for cell in cells}) > 1


def _as_text(values: Any) -> pa.Array:
    """A column that mixes numbers, dates and text, as a sheet that pandas has read often does."""
    pandas = sys.modules.get("pandas")
    cells = [None if (pandas and v is pandas.NA) or _is_nan(v) else v for v in values]
    if not all(isinstance(cell, _SINGLE_VALUES) for cell in cells):
        raise TypeError("a column mixes lists or other objects with single values")
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _is_nan(value: Any) -> bool:
    return isinstance(value, _SINGLE_VALUES) and bool(value != value)
