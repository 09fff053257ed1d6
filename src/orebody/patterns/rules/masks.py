"""Lining a column of booleans up with the rules that it was computed from.

A frame from `Rules.to_pandas` is stamped, and so is every Series made from it. That shows whether a
mask comes from these rules, and whether its index still holds their row numbers.
"""

import functools
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.wording import counted
from orebody.errors import UsageError, import_extra
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.rules.measures import COUNTS

_STAMP = "orebody_rules"
_FIX = 'Compute it from these rules\' to_pandas() and keep the index, or use where("lift > 2").'


def stamped(frame: Any) -> Any:
    frame.attrs[_STAMP] = _checksum(frame[name].to_numpy() for name in COUNTS)
    frame.index = _row_numbers(len(frame)).view()
    return frame


def in_rule_order(mask: Any, rules: pa.Table) -> pa.Array | pa.ChunkedArray:
    """A pandas Series aligned by its index, and any plain array as it is."""
    library = type(mask).__module__.partition(".")[0]
    if library == "polars":
        raise UsageError(
            "A Polars mask has no index, so nothing shows that it is still in the rules' order.\n"
            'Use where("lift > 2"), or pass mask.to_numpy() if the frame was not reordered.'
        )
    if isinstance(mask, pa.ChunkedArray):
        return mask
    return pa.array(_aligned(mask, rules) if library == "pandas" and _is_series(mask) else mask)


def _is_series(mask: Any) -> bool:
    return isinstance(mask, import_extra("pandas", "pandas").Series)


def _aligned(mask: Any, rules: pa.Table) -> Any:
    index, numbers = mask.index, _row_numbers(len(rules))
    if _STAMP in mask.attrs:
        if mask.attrs[_STAMP] != _checksum(values_of(rules, name) for name in COUNTS):
            raise UsageError(f"The mask comes from other rules, or from another order.\n{_FIX}")
        # Only a view of the stamped index passes `is_`. A reset one merely equals it.
        if type(index) is type(numbers) and index.equals(numbers) and not index.is_(numbers):
            raise UsageError(f"The mask's index was reset, so it no longer names rules.\n{_FIX}")
    if index.dtype.kind not in "iu" or not np.array_equal(np.sort(index), np.arange(len(rules))):
        raise UsageError(
            f"The mask's index must number the {counted(len(rules), 'rule')} from 0, each once.\n"
            f"{_FIX}"
        )
    return mask.sort_index()


@functools.lru_cache(maxsize=256)
def _row_numbers(rows: int) -> Any:
    return import_extra("pandas", "pandas").RangeIndex(rows)


def _checksum(columns: Iterable[NDArray[np.int64]]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(column).data) for column in columns]
