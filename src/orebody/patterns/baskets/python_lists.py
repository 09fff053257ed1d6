"""Baskets from Python's own collections, which PyArrow converts without a Python loop."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from orebody.engines.sources import TableSplit, Units
from orebody.errors import InputError
from orebody.files.arrays import to_numpy
from orebody.patterns.baskets.coded import item_type
from orebody.patterns.baskets.matrices import row_cuts

_READ_DIRECTLY = {list, tuple, set, type(None)}
_CHUNK_BASKETS = 1 << 16


class ListTables(NamedTuple):
    """Tables in memory, cut by the number of items in their list column."""

    table: pa.Table
    column: str

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[TableSplit]:
        chunks = self.table.column(self.column).chunks
        lengths = [to_numpy(lists.value_lengths()) * to_numpy(lists.is_valid()) for lists in chunks]
        ends = np.cumsum(np.concatenate([[0], *lengths]))
        # Items weigh more here than the 4-byte codes that they become.
        heavier = max(1, self.table.nbytes // max(1, 4 * (int(ends[-1]) + len(ends))))
        cuts = row_cuts(ends, max(1, partition_bytes // heavier), partitions)
        return [TableSplit(self.table.slice(start, stop - start)) for start, stop in pairwise(cuts)]

    def fingerprint(self) -> str:
        return Units([self.table]).fingerprint()


def arrow_chunks(baskets: Iterable[Any]) -> Iterator[pa.Array]:
    """The baskets as Arrow lists, a bounded number at a time. Their types may differ."""
    remaining = iter(baskets)
    # A generator may hand out one list again and again, or groups that its next step ends.
    if not isinstance(baskets, Sequence):
        remaining = map(_as_list, remaining)
    while chunk := list(islice(remaining, _CHUNK_BASKETS)):
        yield arrow_lists(chunk)


def arrow_lists(baskets: list[Any]) -> pa.Array:
    """None and NaN become nulls, whether they stand for a basket or an item."""
    if not set(map(type, baskets)) <= _READ_DIRECTLY:
        baskets = list(map(_as_list, baskets))
    try:
        lists = pa.array(baskets, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        return _unusual_lists(baskets, error)
    if pa.types.is_null(lists.type):
        return pa.nulls(len(lists), pa.list_(pa.null()))
    kind = lists.type.value_type
    # Arrow would take True for 1.0 beside floats, and a datetime for its date beside dates.
    if not (pa.types.is_integer(kind) or pa.types.is_string(kind)):
        _check_one_kind(baskets)
    item_type(kind)
    return lists


def _as_list(basket: Any) -> list[Any] | None:
    if basket is None or (isinstance(basket, float) and basket != basket):
        return None
    if isinstance(basket, str | bytes | bytearray):
        raise InputError(
            f"Each basket must be a collection of items, and {basket[:40]!r} is one string.\n"
            'Write [["milk", "bread"], ["milk"]], or split each string into its items.'
        )
    if isinstance(basket, Mapping):
        raise InputError(
            "A basket is a dict.\nPass its keys or its values, whichever are the items."
        )
    if isinstance(basket, np.ndarray) and basket.ndim and basket.dtype.kind not in "mM":
        return list(basket.tolist())
    if not isinstance(basket, Iterable):
        raise InputError(
            f"Each basket must be a collection of items, and {basket!r} is not.\n"
            "Write [[1, 2], [1]] for two baskets."
        )
    return list(basket)


def _check_one_kind(baskets: list[Any]) -> None:
    examples = {}
    for item in chain.from_iterable(filter(None, baskets)):
        if item is not None and not (isinstance(item, float) and item != item):
            number = isinstance(item, numbers.Real) and not isinstance(item, bool)
            examples[numbers.Real if number else str if isinstance(item, str) else type(item)] = (
                item
            )
    if len(examples) > 1:
        one, other = list(examples.values())[:2]
        raise InputError(
            f"The items are of more than one type, such as {one!r} and {other!r}.\n"
            "Give them all one type, for example with str(item)."
        )


def _unusual_lists(baskets: list[Any], error: Exception) -> pa.Array:
    _check_one_kind(baskets)
    items = [item for item in chain.from_iterable(filter(None, baskets)) if item is not None]
    if all(isinstance(item, numbers.Integral) and 0 <= int(item) < 1 << 64 for item in items):
        return pa.array(baskets, pa.list_(pa.uint64()))
    raise InputError(
        f"The items cannot be mined as they are: {error}.\n"
        "Turn each into text or a 64-bit number, for example with str(item)."
    )


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The list type that holds the items of both."""
    schemas = [pa.schema({"items": kind}) for kind in (one, other)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        raise InputError(
            f"The items are of more than one type: {one.value_type} and {other.value_type}.\n"
            "Give them all one type, for example with str(item)."
        ) from None
