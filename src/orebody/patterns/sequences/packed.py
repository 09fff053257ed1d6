"""Patterns as packs, as lists of steps, and as Arrow's lists of lists.

`kernels.growth` describes a pack's records, and `kernels.steps` the steps.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import empty, frozen, one_chunk, to_arrow, to_numpy
from orebody.patterns.items.answer import Pack
from orebody.patterns.items.lookup import places_in
from orebody.patterns.items.packed_lines import BLOCK_BYTES, SPARE, LinePieces, Speller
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


def sliced(steps: NDArray[np.int32], starts: Longs, stops: Longs) -> StepLists:
    """Each span of `steps` as a pattern."""
    offsets = np.append(0, np.cumsum(stops - starts))
    places = np.repeat(starts - offsets[:-1], stops - starts) + np.arange(offsets[-1])
    return StepLists(offsets, steps[places])


def speller(pieces: LinePieces) -> Speller:
    opening = pieces.opening.letters[slice(*pieces.opening.ends)]

    def spell(packed: Pack) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        ending_of, endings = pieces.endings(packed.counts)
        longest = len(opening) + packed.longest * (pieces.items.widest + len("],[")) + 2 * SPARE
        text, ends = np.empty(longest, np.uint8), np.full(packed.longest + 1, len(opening))
        text[: len(opening)] = opening
        draft, given = records.LineDraft(text, ends, np.zeros(2, np.int64)), frozen(packed.records)
        while draft.cursor[0] < packed.patterns:
            out = empty(BLOCK_BYTES + longest + endings.widest, np.uint8)
            lines, used = records.spell_patterns(
                given, pieces.items, endings, ending_of, draft, out
            )
            yield lines, out[:used]

    return spell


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
