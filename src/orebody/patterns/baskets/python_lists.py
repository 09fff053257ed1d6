"""Baskets from Python's own collections, converted without a Python step for each item."""

import numbers
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, islice
from operator import length_hint
from typing import Any

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_arrow, to_numpy
from orebody.errors import InputError
from orebody.patterns.baskets.items import item_type

_COLLECTIONS = {list, tuple, set, frozenset}
_CHUNK_BASKETS = 1 << 12
_CHUNK_ITEMS = 1 << 22


def arrow_chunks(baskets: Iterable[Any]) -> Iterator[pa.Array]:
    """The baskets as Arrow lists, a bounded number at a time. Their types may differ."""
    remaining = iter(baskets)
    # A generator may hand out one list again and again, or groups that its next step ends.
    if not isinstance(baskets, Sequence):
        remaining = map(as_list, remaining)
    while chunk := list(islice(remaining, _CHUNK_BASKETS)):
        # Long baskets go fewer at a time, since an Arrow array holds 2 GiB of text at most.
        step = 1 + _CHUNK_ITEMS // (1 + max(map(length_hint, chunk[::64])))
        yield from (arrow_lists(chunk[at : at + step]) for at in range(0, len(chunk), step))


def arrow_lists(baskets: list[Any]) -> pa.Array:
    """None and NaN become nulls, whether they stand for a basket or an item."""
    absent = None
    if not set(map(type, baskets)) <= _COLLECTIONS:
        baskets = list(map(as_list, baskets))
        absent = to_arrow(np.array([basket is None for basket in baskets]))
        baskets = [basket or () for basket in baskets]
    items: list[Any] = []
    deque(map(items.extend, baskets), maxlen=0)
    offsets = np.zeros(len(baskets) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, baskets), np.int32, len(baskets)), out=offsets[1:])
    return pa.ListArray.from_arrays(to_arrow(offsets), arrow_items(items), mask=absent)


def arrow_items(items: list[Any]) -> pa.Array:
    if items and isinstance(items[0], int | np.integer) and not isinstance(items[0], bool):
        # Twice as fast as Arrow, and like it refuses anything but integers.
        with suppress(struct.error, TypeError):
            return to_arrow(np.frombuffer(struct.Struct(f"{len(items)}i").pack(*items), np.int32))
    try:
        values = pa.array(items, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        return _unusual_items(items, error)
    # Arrow would take a string for its bytes beside bytes, and a datetime for its date.
    if not (pa.types.is_integer(values.type) or pa.types.is_string(values.type)):
        _check_one_kind(compress(items, to_numpy(values.is_valid())))
    item_type(values.type)
    return values


def as_list(basket: Any) -> list[Any] | None:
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


def _check_one_kind(items: Iterable[Any]) -> None:
    examples = {}
    for item in items:
        number = isinstance(item, numbers.Real) and not isinstance(item, bool)
        examples[numbers.Real if number else str if isinstance(item, str) else type(item)] = item
    if len(examples) > 1:
        one, other = list(examples.values())[:2]
        raise InputError(
            f"The items are of more than one type, such as {one!r} and {other!r}.\n"
            "Give them all one type, for example with str(item)."
        )


def _unusual_items(items: list[Any], error: Exception) -> pa.Array:
    present = [item for item in items if item is not None]
    _check_one_kind(present)
    if all(isinstance(item, numbers.Integral) and 0 <= int(item) < 1 << 64 for item in present):
        return pa.array(items, pa.uint64())
    raise InputError(
        f"The items cannot be mined as they are: {error}.\n"
        "Turn each into text or a 64-bit number, for example with str(item)."
    )
