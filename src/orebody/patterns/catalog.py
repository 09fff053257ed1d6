"""The frequent items in ascending order. An item's place in the catalog is its code."""

import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody.errors import TooLargeError
from orebody.files.arrays import texts, to_arrow, to_numpy
from orebody.patterns.census import Census


class Catalog(NamedTuple):
    items: pa.Array
    keys: pa.Array
    """The same items as the partitions spell them: integers from a file are still text there."""
    counts: NDArray[np.int64]
    n_baskets: int


def make_catalog(census: Census, allowed: NDArray[np.bool_], min_count: int) -> Catalog:
    if min_count < census.floor:
        raise TooLargeError(
            f"More than {len(census.keys):,} items are frequent, and their names do not fit in "
            f"memory.\nRaise --memory, or use --min-count {census.floor} or more."
        )
    rows = np.flatnonzero(allowed & (census.counts >= min_count))
    keys = census.keys.take(to_arrow(rows))
    items = keys.cast(pa.int64()) if census.integers else keys
    order = pc.array_sort_indices(items)
    counts = census.counts[rows][to_numpy(order)]
    return Catalog(items.take(order), keys.take(order), counts, census.n_baskets)


def find_items(keys: pa.Array, names: Iterable[Any], from_text: bool) -> NDArray[np.int64]:
    """Where each name stands in `keys`, or -1. Names match by spelling, so 5 finds "5"."""
    spelled = [str(name) for name in names]
    if from_text:
        spelled = [unicodedata.normalize("NFC", name.strip()) for name in spelled]
    found = pc.index_in(texts(spelled), value_set=keys.cast(pa.string()))
    return np.where(to_numpy(found.is_valid()), to_numpy(found), np.int64(-1))
