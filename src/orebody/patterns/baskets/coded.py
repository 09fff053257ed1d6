"""The form of every partition of baskets: one column `items`, of lists of dictionary codes.

The dictionary is free of repeats and nulls, and may hold items that no basket uses.
A basket may repeat its items, in any order. Sequences add a column `times`, of lists as long.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import is_list, is_text, one_chunk, texts, to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError
from orebody.files.numbering import numbered
from orebody.files.write import cells
from orebody.patterns.baskets.items import item_type, items_within, tidy
from orebody.tables.letter_case import caseless

Ints = NDArray[np.int32]

_DROPPED = b"dropped"
_DIRECT_CODES = 1 << 16


class Coded(NamedTuple):
    offsets: Ints
    codes: Ints
    items: pa.Array
    ids: pa.Array | None = None
    dropped: tuple[int, int, int] = (0, 0, 0)
    """Bad lines, missing baskets and missing items that were left out."""
    times: pa.Array | None = None
    """For sequences: the time of each entry of `codes`."""

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        lists = one_chunk(table.column("items"))
        offsets = to_numpy(lists.offsets)
        values = lists.values.slice(offsets[0], offsets[-1] - offsets[0])
        ids = one_chunk(table.column("basket")) if "basket" in table.schema.names else None
        offsets = offsets - offsets[0] if offsets[0] else offsets
        times = one_chunk(table["times"]).flatten() if "times" in table.schema.names else None
        codes = to_numpy(values.indices)
        return cls(offsets, codes, values.dictionary, ids, dropped_from(table), times)

    def table(self) -> pa.Table:
        values = pa.DictionaryArray.from_arrays(to_arrow(self.codes), self.items, safe=False)
        buffers = [None, pa.py_buffer(self.offsets)]
        rows = len(self.offsets) - 1
        lists = pa.Array.from_buffers(pa.list_(values.type), rows, buffers, children=[values])
        columns = {"items": lists} if self.ids is None else {"items": lists, "basket": self.ids}
        if self.times is not None:
            columns["times"] = pa.ListArray.from_arrays(to_arrow(self.offsets), self.times)
        metadata = {_DROPPED: " ".join(map(str, self.dropped))} if any(self.dropped) else None
        return pa.Table.from_arrays(list(columns.values()), list(columns), metadata=metadata)

    def renamed(self, items: pa.Array) -> Self:
        """Give each dictionary entry a new name. Equal names merge, and null ones go."""
        distinct = items.dictionary_encode()
        if len(distinct.dictionary) == len(items):
            return self._replace(items=items)
        codes = np.where(to_numpy(items.is_valid()), to_numpy(distinct.indices), -1)[self.codes]
        merged = self._replace(codes=codes, items=distinct.dictionary)
        return merged.keeping(codes >= 0) if items.null_count else merged

    def expanded(self, lists: pa.ListArray) -> Self:
        """Put the items of a list in the place of each dictionary entry."""
        taken = lists.take(to_arrow(self.codes))
        codes, items = encode(taken.flatten())
        return self._replace(
            offsets=to_numpy(taken.offsets)[self.offsets], codes=codes, items=items
        )

    def keeping(self, entries: NDArray[np.bool_]) -> Self:
        """Only the chosen entries of `codes`. Every basket stays, if only as an empty one."""
        gone = np.searchsorted(np.flatnonzero(~entries), self.offsets).astype(np.int32)
        times = None if self.times is None else self.times.filter(to_arrow(entries))
        return self._replace(offsets=self.offsets - gone, codes=self.codes[entries], times=times)

    def without_empty(self) -> Self:
        kept = np.diff(self.offsets) > 0
        ids = None if self.ids is None else self.ids.filter(to_arrow(kept))
        return self._replace(offsets=self.offsets[np.append(True, kept)], ids=ids)

    def without_missing(self, items: pa.Array) -> Self:
        """Rename, and count the entries that go for being null or NaN."""
        if pa.types.is_floating(items.type):
            items = nulled(pc.add(items, to_arrow(np.zeros(1))[0]), pc.is_nan(items))  # -0.0 is 0.0
        result = self.renamed(items)
        return result.counting(items=len(self.codes) - len(result.codes))

    def tidied(self, missing: Sequence[str]) -> Self:
        """For items from a file, where an empty text is a missing item too."""
        try:
            self.items.validate(full=True)  # Arrow's Parquet reader does not.
        except pa.ArrowInvalid:
            raise InputError("Some items are not UTF-8 text.\nWrite the file again.") from None
        items = tidy(self.items)
        if is_text(items.type):
            items = nulled(items, pc.is_in(items, tidy(texts(["", *missing]))))
        return self.without_missing(items)

    def counting(self, lines: int = 0, baskets: int = 0, items: int = 0) -> Self:
        before = self.dropped
        return self._replace(dropped=(before[0] + lines, before[1] + baskets, before[2] + items))


def nulled(items: pa.Array, chosen: pa.BooleanArray) -> pa.Array:
    return pc.if_else(chosen, pa.nulls(1, items.type)[0], items)


def dropped_from(table: pa.Table) -> tuple[int, int, int]:
    """What reading left out of a partition. A job adds these up for `report_dropped`."""
    stored = (table.schema.metadata or {}).get(_DROPPED)
    lines, baskets, items = map(int, stored.split()) if stored else (0, 0, 0)
    return lines, baskets, items


def report_dropped(totals: Iterable[int]) -> None:
    for total, noun in zip(totals, ("bad line", "missing basket", "missing item"), strict=True):
        if total:
            progress.warn(f"Skipped {counted(int(total), noun)}.")


def from_lists(lists: pa.Array | pa.ChunkedArray) -> Coded:
    """Code any Arrow lists. The dictionary may still hold repeats and nulls."""
    sizes = pc.list_value_length(lists).drop_null()
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(to_numpy(one_chunk(sizes)), out=offsets[1:])
    return Coded(offsets, *encode(pc.list_flatten(lists)), dropped=(0, lists.null_count, 0))


def encode(values: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Codes for the values, and the dictionary that they point into."""
    kind = item_type(values.type)
    if pa.types.is_dictionary(values.type) and len(getattr(values, "chunks", ())) > 1:
        # Arrow cannot unify dictionaries that hold nulls or that outgrow their type of index.
        codes, dictionaries = zip(*map(encode, values.chunks), strict=True)
        firsts = accumulate(map(len, dictionaries), initial=0)
        shifted = [some + np.int32(first) for some, first in zip(codes, firsts, strict=False)]
        return np.concatenate(shifted), pa.concat_arrays(dictionaries)
    values = one_chunk(values)
    if pa.types.is_dictionary(values.type):
        items = values.dictionary.cast(kind)
        if not values.null_count and len(items) <= len(values):
            return to_numpy(values.indices).astype(np.int32, copy=False), items
        values = items.take(values.indices)
    if pa.types.is_integer(values.type) and len(values) and not values.null_count:
        numbers = to_numpy(values)
        # Small numbers are their own codes, which saves hashing them.
        if numbers.min() >= 0 and (top := int(numbers.max())) < min(_DIRECT_CODES, len(numbers)):
            return numbers.astype(np.int32, copy=False), to_arrow(np.arange(top + 1)).cast(kind)
        codes, items = numbered(values)
        return codes, items.cast(kind)
    # Large text is cast last: Arrow refuses to narrow a slice that lies past 2 GiB of its array.
    values = values if values.type == pa.large_string() else values.cast(kind)
    coded = values.dictionary_encode(null_encoding="encode")
    return to_numpy(coded.indices), coded.dictionary.cast(kind)


def basket_ids(table: pa.Table) -> pa.Array | None:
    """The table's one column, or its several joined as text."""
    columns = [one_chunk(column) for column in table.columns]
    if len(columns) < 2:
        return columns[0] if columns else None
    spelled = [cells.or_else(cells.plain_text(column), "") for column in columns]
    return cells.join(*[piece for column in spelled for piece in (",", column)][1:])


@task("baskets:drop_in_any_case", stage="reading baskets", light=True)
def drop_in_any_case(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Leave out the items that spell one of `missing` in some letter case."""
    coded, missing = Coded.of(part.table), caseless(texts(context.params["missing"]))
    if is_text(coded.items.type):
        coded = coded.without_missing(nulled(coded.items, pc.is_in(caseless(coded.items), missing)))
    yield coded.table()


@task("patterns.baskets.coded:code_lists", stage="reading baskets", light=True)
def code_lists(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Code the list column `column`. Text from files is tidied, and may spell a missing item."""
    params = context.params
    lists = part.table.column(params["column"])
    if "item_sep" not in params or is_list(lists.type):
        coded = from_lists(lists)
    else:
        coded = Coded(np.arange(len(lists) + 1, dtype=np.int32), *encode(lists))
    if "item_sep" in params:
        coded = coded.without_missing(coded.items)
        coded = coded.expanded(items_within(cells.plain_text(coded.items), params["item_sep"]))
    if params["ids"] and params["keys"]:
        ids = basket_ids(part.table.select(params["keys"]))
        coded = coded._replace(ids=None if ids is None else ids.filter(one_chunk(lists.is_valid())))
    if params["from_file"]:
        coded = coded.tidied(params["missing"])
    else:
        coded = coded.without_missing(coded.items)
    yield coded.table()
