"""From the items that a user names to their codes, and from codes back to items."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import frozen, is_text, texts, to_numpy
from orebody.files.numbering import quick_places
from orebody.patterns.baskets import Baskets
from orebody.tables.letter_case import caseless

_NEEDLESS_ZEROS = r" 00:00:00(?:\.0+)?$|(?:\.0+|(\.\d*[1-9])0+)(Z?)$"


def places_in(distinct: pa.Array, values: pa.Array) -> NDArray[np.int32]:
    """Where each value stands in `distinct`, or -1."""
    if (places := quick_places(distinct, values)) is not None:
        return frozen(places)
    found = pc.index_in(values, value_set=distinct)
    if not found.null_count:
        return to_numpy(found)
    return np.where(to_numpy(found.is_valid()), to_numpy(found), np.int32(-1))


def spellings(items: pa.Array) -> pa.Array:
    """Items as text, by which those of different types match: 5 finds "5".

    A timestamp has one spelling in any unit and zone, since a file need not keep those, and a
    midnight is its date, since pandas has no other type for one.
    """
    kind = items.type
    if not pa.types.is_timestamp(kind):
        return items.cast(pa.string())
    items = items.cast(pa.timestamp(kind.unit, "UTC")) if kind.tz else items
    return pc.replace_substring_regex(items.cast(pa.string()), _NEEDLESS_ZEROS, r"\1\2")


def find_items(keys: pa.Array, spelled: list[str], ignore_case: bool = False) -> NDArray[np.int64]:
    """Where each name stands in `keys`, or -1. Names match by spelling, so 5 finds "5"."""
    if ignore_case and is_text(keys.type) and spelled:
        exact = find_items(keys, spelled)
        return np.where(exact >= 0, exact, places_in(caseless(keys), caseless(texts(spelled))))
    if is_text(keys.type) or pa.types.is_integer(keys.type):
        return places_in(keys.cast(pa.string()), texts(spelled)).astype(np.int64)
    # Arrow spells floats, booleans and times in other ways than Python does.
    places = {str(key).removesuffix(".0"): place for place, key in enumerate(keys.to_pylist())}
    return np.array([places.get(name.removesuffix(".0"), -1) for name in spelled], np.int64)


def find_named(keys: pa.Array, names: Iterable[object], baskets: Baskets) -> NDArray[np.int64]:
    """Like `find_items`, for items as a user gave them: they are read as the baskets were."""
    return find_items(keys, [baskets._spelling(name) for name in names], baskets.ignore_case)


def item_names(items: Any) -> list[str]:
    """One item or several, by spelling."""
    several = isinstance(items, Iterable) and not isinstance(items, str | bytes)
    return list(dict.fromkeys(map(str, items if several else [] if items is None else [items])))


def _narrowest(values: NDArray[Any]) -> NDArray[Any]:
    bound = max(int(values.max(initial=0)), -1 - int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(-1 - bound))


def item_lookup(items: pa.Array) -> dict[str, Any]:
    """What rows hold for each code: its `values`, and the `names` that those point into, if any.

    Integers stand for themselves, in their narrowest type.
    """
    if pa.types.is_integer(items.type) and items.type != pa.uint64():
        return {"values": _narrowest(to_numpy(items))}
    return {"values": _narrowest(np.arange(len(items))), "names": items}
