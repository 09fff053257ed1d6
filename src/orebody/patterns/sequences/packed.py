"""Patterns as packs, as lists of steps, and as Arrow's lists of lists.

`kernels.growth` describes a pack's records, and `kernels.steps` the steps.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.patterns.items.answer import Pack
from orebody.patterns.items.array_tables import empty
from orebody.patterns.items.lookup import places_in
from orebody.patterns.itemsets import packed as itemsets
from orebody.patterns.itemsets.candidates import SetList as StepLists
from orebody.patterns.sequences.kernels import records
from orebody.patterns.sequences.kernels.steps import Longs

__all__ = ["StepLists"]


def pack(patterns: StepLists, counts: Longs) -> Iterator[Pack]:
    """Records that share nothing are the same for itemsets and for patterns."""
    return itemsets.pack(itemsets.CodedSets(*patterns, counts))


def unpacked(packed: Pack) -> StepLists:
    patterns = StepLists(empty(packed.patterns + 1, np.int64), empty(packed.items, np.int32))
    patterns.offsets[0] = 0
    records.list_steps(frozen(packed.records), *patterns)
    return patterns


def joined(several: Sequence[StepLists]) -> StepLists:
    sizes = np.concatenate([[0], *(np.diff(lists.offsets) for lists in several)])
    steps = np.concatenate([np.zeros(0, np.int32), *(lists.ranks for lists in several)])
    return StepLists(np.cumsum(sizes), steps)


def could_be_packed(table: pa.Table, n_items: int, counts: range) -> bool:
    """Whether a volunteer's table is a sound pack, of these items and with possible counts."""
    if (packed := Pack.from_volunteer(table)) is None or len(packed.counts) != packed.patterns:
        return False
    possible = (packed.counts >= counts.start) & (packed.counts < counts.stop)
    return records.audit(packed.records, 2 * n_items) == packed[2:5] and bool(possible.all())


def nested(patterns: StepLists, lookup: Mapping[str, Any]) -> pa.ListArray:
    """Each pattern as a list of events. `lookup` is an `item_lookup`."""
    values: NDArray[Any] = frozen(lookup["values"])
    offsets, steps = frozen(patterns.offsets, np.int64), frozen(patterns.ranks, np.int32)
    outer, inner = empty(len(offsets), np.int32), empty(len(steps) + 1, np.int32)
    items = empty(len(steps), values.dtype)
    events = records.nest_steps(offsets, steps, values, outer, inner, items)
    members = to_arrow(items)
    if "names" in lookup:
        members = pa.DictionaryArray.from_arrays(members, lookup["names"], safe=False)
    itemsets = pa.ListArray.from_arrays(to_arrow(inner[: events + 1]), members)
    return pa.ListArray.from_arrays(to_arrow(outer), itemsets)


def items_in(*columns: pa.ChunkedArray) -> pa.Array:
    """The distinct items of lists, or of lists of lists, ascending."""
    found = []
    for members in map(one_chunk, columns):
        while pa.types.is_list(members.type):
            members = members.flatten()
        plain = members.dictionary_decode() if pa.types.is_dictionary(members.type) else members
        found.append(plain.cast(pa.int64()) if pa.types.is_signed_integer(plain.type) else plain)
    return pa.concat_arrays(found).unique().sort()


def flattened(column: pa.ChunkedArray | pa.Array, items: pa.Array) -> StepLists:
    """The opposite of `nested`. A list of items is a pattern of one event."""
    lists = one_chunk(column)
    events = lists.flatten() if pa.types.is_list(lists.type.value_type) else lists
    starts = np.append(0, np.cumsum(to_numpy(events.value_lengths()), dtype=np.int64))
    steps = 2 * places_in(items, events.flatten().cast(items.type)) + 1
    steps[starts[:-1]] -= 1
    if events is lists:
        return StepLists(starts, steps)
    return StepLists(starts[np.append(0, np.cumsum(to_numpy(lists.value_lengths())))], steps)
