"""The first pass: how many baskets there are, how many hold each item, and which are frequent."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import InputError, TooLargeError
from orebody.files.numbering import groups_of, numbered
from orebody.patterns.baskets.coded import Coded, dropped_from, report_dropped
from orebody.patterns.baskets.items import all_integers
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.kernels.occurrences import Ints, Longs, count_occurrences

_MERGING_COPIES = 8
"""Adding up item counts takes about this many times their size."""
_CACHED_BYTES = 2 << 20
"""Hashing is several times slower once the distinct items outgrow the processor's cache."""
_GROUP_BYTES = 4 * _CACHED_BYTES
_MOST_BYTES = 1 << 30
"""The items become one Arrow array, whose text ends at 2 GiB."""


class FrequentItems(NamedTuple):
    """In ascending order. An item's place here is its code."""

    items: pa.Array
    keys: pa.Array
    """The same items as the partitions spell them: integers from a file are still text there."""
    counts: Longs
    n_baskets: int

    def ranked_codes(self) -> Ints:
        """Each rank's code, from the most frequent item."""
        return np.argsort(-self.counts, kind="stable").astype(np.int32)


class ItemCounts(NamedTuple):
    """How many baskets hold each item, in no fixed order."""

    keys: pa.Array
    counts: Longs
    floor: int
    """Items with a lower count were left out, for lack of memory."""
    basket_sizes: Longs
    """How many baskets there are of each size."""
    integers: bool
    """Whether the keys are text, and every one spells an integer plainly."""

    @property
    def n_baskets(self) -> int:
        return int(self.basket_sizes.sum())

    def at_least(self, min_count: int, among: NDArray[np.bool_]) -> FrequentItems:
        """The items with this count or more, of those that `among` marks."""
        if min_count < self.floor:
            raise TooLargeError(
                f"More than {len(self.keys):,} items are frequent, and their names do not fit in "
                f"memory.\nRaise --memory, or use --min-count {self.floor} or more."
            )
        keys, counts = _KeyCounts(self.keys, self.counts * among).at_least(max(1, min_count))
        items = keys.cast(pa.int64()) if self.integers else keys
        order = pc.array_sort_indices(items)
        items = items.take(order)
        keys = keys.take(order) if self.integers else items
        return FrequentItems(items, keys, counts[to_numpy(order)], self.n_baskets)


def count_items(
    engine: Engine, baskets: Partitions, from_text: bool, inline: bool = False
) -> ItemCounts:
    """Count encoded baskets: in one pass while the items are few, and otherwise by a shuffle.

    Keys `from_text` become integers if they all spell one. For `inline`, see `Task`.
    """
    room = min(engine.memory // _MERGING_COPIES, _MOST_BYTES)
    counting = count_partition({"room": room}, inline=inline)
    table = engine.reduce(counting, baskets, partial(_add_summaries, room))
    nothing = _Summary(np.zeros(1, np.int64), np.zeros(4, np.int64), None)
    summary = nothing if table is None else _Summary.of(table)
    *dropped, all_bytes = summary.figures.tolist()
    report_dropped(dropped)

    totals: Iterable[_KeyCounts] = [summary.counts] if summary.counts else []
    if all_bytes and not summary.counts:
        groups = 1 + all_bytes // min(engine.task_memory // _MERGING_COPIES, _GROUP_BYTES)
        spread = engine.map(spread_items({"groups": groups}), baskets)
        summed = engine.map(total_items(), engine.shuffle(spread, "group", groups))
        totals = (_KeyCounts.of(part.table) for part in engine.collect(summed))
    kept, floor, integers = _most_frequent(totals, room, from_text)
    return ItemCounts(*kept, floor, summary.basket_sizes, integers)


def add_up(tables: Iterable[pa.Table]) -> pa.Table:
    """The total `count` of each distinct `item`."""
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise InputError(f"The items are of more than one type: {error}") from None
    codes, items = numbered(one_chunk(table.column("item")))
    totals = np.zeros(len(items), np.int64)
    np.add.at(totals, codes, values_of(table, "count"))
    return _KeyCounts(items, totals).table()


class _KeyCounts(NamedTuple):
    keys: pa.Array
    counts: Longs

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(one_chunk(table.column("item")), values_of(table, "count"))

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        """For counts that have no key in common."""
        if len(several) == 1:
            return several[0]
        return cls.of(pa.concat_tables(counts.table() for counts in several))

    @classmethod
    def added(cls, several: Sequence[Self]) -> Self:
        keys = several[0].keys
        # A matrix's partitions share one dictionary, so nothing need be hashed.
        if all(keys.equals(other.keys) for other in several[1:]):
            return cls(keys, np.sum([other.counts for other in several], axis=0))
        return cls.of(add_up(counts.table() for counts in several))

    @property
    def nbytes(self) -> int:
        return int(self.keys.nbytes) + self.counts.nbytes

    def table(self) -> pa.Table:
        return pa.Table.from_arrays([self.keys, to_arrow(self.counts)], ["item", "count"])

    def at_least(self, count: int) -> Self:
        (rows,) = (self.counts >= count).nonzero()
        if len(rows) == len(self.counts):
            return self
        return type(self)(self.keys.take(to_arrow(rows)), self.counts[rows])

    def if_few(self, room: int) -> Self | None:
        """None if a shuffle would add these up faster. Integers seldom need hashing."""
        cached = _CACHED_BYTES * (16 if pa.types.is_integer(self.keys.type) else 1)
        return self if self.nbytes <= min(room // 2, cached) else None


class _Summary(NamedTuple):
    """What is known of some partitions. It travels as one row of lists."""

    basket_sizes: Longs
    figures: Longs
    """What reading dropped, and then the bytes of each partition's counts, added up."""
    counts: _KeyCounts | None

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        sizes, figures, *rest = (one_chunk(column).values for column in table.columns)
        counts = _KeyCounts(rest[0], to_numpy(rest[1])) if rest else None
        return cls(to_numpy(sizes), to_numpy(figures), counts)

    def table(self) -> pa.Table:
        arrays = {"sizes": to_arrow(self.basket_sizes), "figures": to_arrow(self.figures)}
        if self.counts is not None:
            arrays |= {"keys": self.counts.keys, "counts": to_arrow(self.counts.counts)}
        lists = [
            pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(array)])), array)
            for array in arrays.values()
        ]
        return pa.Table.from_arrays(lists, list(arrays))


def _add_summaries(room: int, tables: Sequence[pa.Table]) -> pa.Table:
    all_sizes, figures, counts = zip(*map(_Summary.of, tables), strict=True)
    sizes = np.zeros(max(map(len, all_sizes)), np.int64)
    for more in all_sizes:
        sizes[: len(more)] += more
    totals = np.sum(figures, axis=0)
    # While a shuffle would make only one group, it would be no quicker.
    one_group = totals[-1] <= min(room, _GROUP_BYTES)
    worth_adding = all(some and (one_group or some.if_few(room)) for some in counts)
    return _Summary(sizes, totals, _KeyCounts.added(counts) if worth_adding else None).table()


def _count(table: pa.Table) -> tuple[_KeyCounts, Ints]:
    """A partition's item counts, and how many distinct items each of its baskets has."""
    offsets, codes, keys, *_ = Coded.of(table)
    counts, sizes = np.zeros(len(keys), np.int64), np.empty(len(offsets) - 1, np.int32)
    seen = np.full(len(keys), -1, np.int32)
    count_occurrences(frozen(offsets), frozen(codes), counts, sizes, seen)
    return _KeyCounts(keys, counts), sizes


@task("patterns.census:drop_large", stage="dropping large baskets", light=True)
def drop_large(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield part.table.filter(to_arrow(_count(part.table)[1] <= context.params["most"]))


@task("items:count_partition", stage="counting items", light=True)
def count_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    counts, sizes = _count(part.table)
    figures = np.array([*dropped_from(part.table), counts.nbytes], np.int64)
    if few := counts.if_few(context.params["room"]):
        # A copy, since the dictionary of a spilled partition keeps all of it in memory.
        few = few._replace(keys=pa.concat_arrays([few.keys]))
    yield _Summary(np.bincount(sizes, minlength=1), figures, few).table()


@task("items:spread_items", stage="grouping items")
def spread_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Counting again costs less than keeping every partition's counts would."""
    counts = _count(part.table)[0].at_least(1)
    groups = groups_of(counts.keys, context.params["groups"])
    yield counts.table().append_column("group", to_arrow(groups))


@task("items:total_items", stage="adding up items")
def total_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield add_up([part.table])


def _most_frequent(
    totals: Iterable[_KeyCounts], room: int, integers: bool
) -> tuple[_KeyCounts, int, bool]:
    """The most frequent items that fit in `room`, and the count from which none is missing.

    Also whether `integers` holds for every key, kept or not.
    """
    held: list[_KeyCounts] = []
    floor, nbytes = 1, 0
    for total in totals:
        used = total.at_least(1)
        integers = integers and all_integers(used.keys)
        held.append(used.at_least(floor))
        if (nbytes := nbytes + held[-1].nbytes) > room:
            joined = _KeyCounts.joined(held)
            kept = len(joined.counts) * room * 3 // 4 // nbytes
            floor = int(np.sort(joined.counts)[-kept - 1]) + 1
            held = [joined.at_least(floor)]
            nbytes = held[0].nbytes
    if not held:
        return _KeyCounts(pa.nulls(0, pa.string()), np.zeros(0, np.int64)), floor, False
    return _KeyCounts.joined(held), floor, integers
