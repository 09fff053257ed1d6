"""Baskets from whatever form the caller holds them in."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from orebody._support.arrays import is_list, texts, to_arrow
from orebody.engines.default import source_of
from orebody.engines.protocol import Source
from orebody.engines.sources import TableSource
from orebody.errors import AmbiguousError, InputError, UsageError
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets import wide
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.cutting import ListTables
from orebody.patterns.baskets.evidence import refuse_results
from orebody.patterns.baskets.from_files import read_baskets
from orebody.patterns.baskets.items import item_type
from orebody.patterns.baskets.list_columns import key_columns, list_baskets, list_column
from orebody.patterns.baskets.matrices import DenseRows, SparseRows, sparse_rows
from orebody.patterns.baskets.python_lists import arrow_chunks, arrow_items
from orebody.patterns.baskets.request import BasketLayout, BasketRequest, Names
from orebody.patterns.baskets.spooling import hold, spool
from orebody.tables.result import Result

if TYPE_CHECKING:
    from orebody.tables.table import Table


def as_baskets(
    data: Any,
    *,
    layout: BasketLayout | None = None,
    basket: Names = None,
    item: str | None = None,
    item_sep: str | None = None,
    columns: Names = None,
    bins: int | None = None,
    ignore_case: bool = False,
) -> Baskets:
    """Baskets from a path, an iterable of iterables, a matrix, or a frame.

    A frame must be one-hot or have one list column, unless the keywords, which are those of
    `read_baskets`, name its layout. A matrix's items are its column numbers.

    >>> [row["items"] for row in as_baskets([["Tea"], ["TEA"], ["Tea"]], ignore_case=True)]
    [['Tea'], ['Tea'], ['Tea']]
    >>> list(as_baskets({"size": ["S"], "colour": ["red"]}, layout="categorical"))
    [{'items': ['size=S', 'colour=red']}]
    """
    request = BasketRequest(layout, basket, item, item_sep, columns, bins)
    if isinstance(data, str | os.PathLike):
        return read_baskets(data, **vars(request), ignore_case=ignore_case)
    try:
        baskets = _as_they_are(data) if request == BasketRequest() else _in_layout(data, request)
    except AmbiguousError as error:
        raise AmbiguousError(error.cause, error.readings, "ob.as_baskets") from None
    return baskets._ignoring_case() if ignore_case else baskets


def _in_layout(data: Any, request: BasketRequest) -> Baskets:
    from orebody.patterns.baskets.from_tables import table_baskets
    from orebody.tables.table import Table

    request.check_columns()
    if isinstance(data, np.ndarray) or _is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        if request in (BasketRequest("quantities"), BasketRequest("one-hot")):
            return _as_they_are(data > 0 if request.layout == "quantities" else data)
        if isinstance(data, np.ndarray) and data.ndim == 2:
            data = {f"column{number}": column for number, column in enumerate(data.T, 1)}
    table = Table(data)
    baskets = table_baskets(table, request, None)
    return replace(baskets, engine=table._plan.engine, ignore_case=table._plan.ignore_case)


def _as_they_are(data: Any) -> Baskets:
    if isinstance(data, Baskets):
        return data
    if _is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        return Baskets(sparse_rows(data))
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf":
        return Baskets(DenseRows(np.asarray(np.ma.filled(data, 0))))
    if isinstance(data, Result) and hasattr(data, "baskets"):
        return _from_table(cast("Table", data))
    if on_cluster := source_of(data):
        return _from_columns(data, *on_cluster)
    if _is_instance(data, "pandas", "DataFrame"):
        return _from_pandas(data)
    if _is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    if arrow and not _is_instance(data, "pandas", "Series"):
        return _from_arrow(data)
    if isinstance(data, Mapping):
        raise UsageError(
            "A dict is not baskets.\nPass its values if each is a basket, or ob.Table(data) "
            "if they are columns."
        )
    if not isinstance(data, Iterable):
        raise UsageError(
            f"Cannot take baskets from {type(data).__name__}.\n"
            "Pass lists of items, a 0/1 matrix, a table with a list column, or a path."
        )
    keep = hold if hasattr(data, "__len__") else spool
    return replace(list_baskets(keep(arrow_chunks(data)), "items"), description="data in memory")


def _is_instance(data: Any, module: str, *classes: str) -> bool:
    """An object cannot come from a module that nobody has imported."""
    home = sys.modules.get(module)
    return isinstance(data, tuple(getattr(home, name) for name in classes if hasattr(home, name)))


def _from_table(table: "Table") -> Baskets:
    from orebody.patterns.baskets.from_tables import check_blank_rows

    schema = table._plan.guessed_schema
    baskets = _from_columns(table, table, schema, ReadOptions() if table._plan.from_text else None)
    if not any(map(is_list, schema.types)):
        check_blank_rows(table)
    return replace(baskets, engine=table.engine, ignore_case=table._plan.ignore_case)


def _from_arrow(data: Any) -> Baskets:
    if isinstance(data, pa.Table):
        table = data
    else:
        column = pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])
        if pa.types.is_struct(column.type):
            table = pa.Table.from_arrays(column.flatten(), [field.name for field in column.type])
        elif is_list(column.type):
            table = pa.Table.from_arrays([column], ["items"])
        else:
            raise InputError(
                f"Each basket must be a list of items, and this column holds {column.type}.\n"
                "Split each value into its items, or group the items by basket."
            )
    if name := list_column(table.schema):
        return _from_columns(table, ListTables(table, name), table.schema)
    return _from_columns(table, TableSource(table), table.schema)


def _from_columns(
    frame: Any, origin: "Source | Table", schema: pa.Schema, file: ReadOptions | None = None
) -> Baskets:
    if name := list_column(schema):
        return list_baskets(origin, name, key_columns(schema, name), file)
    if not all(map(_is_flag, schema.types)):
        raise _no_baskets(frame)
    coding = wide.code_one_hot({"keys": []}, {"labels": texts(schema.names)})
    return Baskets(origin, coding, file is not None, "a one-hot table")


def _is_flag(kind: pa.DataType) -> bool:
    tests = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_null)
    return any(test(kind) for test in tests)


def _no_baskets(frame: Any) -> AmbiguousError:
    from orebody.patterns.baskets.from_tables import no_baskets
    from orebody.tables.table import Table

    return no_baskets("The table", Table(frame), None)


def _from_pandas(frame: Any) -> Baskets:
    columns = [column for _, column in frame.items()]
    lists = [column for column in columns if _holds_collections(column)]
    if lists:
        refuse_results("The frame", list(frame.columns))
    if len(lists) > 1:
        list_column(pa.schema([(str(column.name), pa.list_(pa.null())) for column in lists]))
    if lists:
        return as_baskets(lists[0].array.__arrow_array__() if _arrow_type(lists[0]) else lists[0])
    columns = [column.infer_objects() if column.dtype == object else column for column in columns]
    if not all(map(_holds_flags, columns)):
        raise _no_baskets(frame.head(1000).rename(columns=str))
    labels = arrow_items(list(frame.columns))
    coded = wide.one_hot(
        list(map(_marked_rows, columns)), len(frame), labels.cast(item_type(labels.type))
    )
    present = np.broadcast_to(True, len(coded.codes))
    rows = SparseRows(coded.offsets, coded.codes, present, len(coded.items), coded.items)
    return Baskets(rows, description="a one-hot table")


def _arrow_type(column: Any) -> pa.DataType | None:
    return getattr(column.dtype, "pyarrow_dtype", None)


def _holds_collections(column: Any) -> bool:
    if column.dtype != object:
        return is_list(_arrow_type(column))
    first = next(
        (value for value in column if value is not None and not isinstance(value, float)), ""
    )
    return isinstance(first, Iterable) and not isinstance(first, str | bytes)


def _holds_flags(column: Any) -> bool:
    if column.dtype == object:
        return all(isinstance(value, bool | np.bool_ | int | float) for value in column.dropna())
    return column.dtype.kind in "biuf"


def _marked_rows(column: Any) -> Any:
    values = column.array
    if hasattr(values, "sp_index") and not abs(values.fill_value) > 0:
        return values.sp_index.indices[wide.rows_with_item(column.name, to_arrow(values.sp_values))]
    plain = column.dtype == bool
    numbers = column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan)
    return wide.rows_with_item(column.name, to_arrow(numbers))
