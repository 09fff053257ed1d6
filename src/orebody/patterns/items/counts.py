"""The first pass: how many baskets there are, how many hold each item, and which are frequent."""

from collections.abc import Iterable, Iterator, Sequence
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
from orebody.patterns.items.array_tables import bundle, name_of, unbundle, values_of
from orebody.patterns.items.kernels.occurrences import Ints, Longs, count_occurrences


class _Counts(NamedTuple):
    items: pa.Array
    counts: Longs

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(one_chunk(table.column("item")), values_of(table, "count"))

    @classmethod
    def joined(cls, tallies: Sequence[Self]) -> Self:
        if len(tallies) == 1:
            return tallies[0]
        return cls.of(pa.concat_tables(tally.table() for tally in tallies))

    @property
    def nbytes(self) -> int:
        return int(self.items.nbytes) + self.counts.nbytes

    def table(self) -> pa.Table:
        return pa.Table.from_arrays([self.items, to_arrow(self.counts)], ["item", "count"])

    def at_least(self, count: int) -> Self:
        (rows,) = (self.counts >= count).nonzero()
        if len(rows) == len(self.counts):
            return self
        return type(self)(self.items.take(to_arrow(rows)), self.counts[rows])


class _DriverRoom(NamedTuple):
    """The bytes of tallies that the driver adds up faster than a shuffle would."""

    integers: int
    others: int

    def of(self, tally: _Counts) -> int:
        return self.integers if pa.types.is_integer(tally.items.type) else self.others


class _RunningTotal:
    """Adds up partitions' tallies, until their distinct items outgrow `room`."""

    def __init__(self, room: _DriverRoom) -> None:
        self._room = room
        self.outgrown = False
        self._held: list[_Counts] = []
        self._held_bytes = 0

    def add(self, tally: _Counts) -> None:
        if self.outgrown:
            return
        # A matrix's partitions share one dictionary, so nothing need be hashed.
        if self._held and self._held[-1].items.equals(tally.items):
            self._held[-1] = _Counts(tally.items, self._held[-1].counts + tally.counts)
            return
        self._held.append(tally)
        self._held_bytes += tally.nbytes
        if self._held_bytes > 2 * self._room.of(tally):
            self._held = self.total()
            self._held_bytes = self._held[0].nbytes
            self.outgrown = self._held_bytes > self._room.of(tally)

    def total(self) -> list[_Counts]:
        """One tally, or none if none was added."""
        if len(self._held) < 2:
            return self._held
        return [_Counts.of(add_up(tally.table() for tally in self._held))]


def add_up(tables: Iterable[pa.Table]) -> pa.Table:
    """The total `count` of each distinct `item`."""
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise InputError(f"The items are of more than one type: {error}") from None
    codes, items = numbered(one_chunk(table.column("item")))
    totals = np.zeros(len(items), np.int64)
    np.add.at(totals, codes, values_of(table, "count"))
    return pa.Table.from_arrays([items, to_arrow(totals)], ["item", "count"])


class FrequentItems(NamedTuple):
    items: pa.Array
    keys: pa.Array
    """The same items as the partitions spell them: integers from a file are still text there."""
    counts: NDArray[np.int64]
    n_baskets: int
    inline: bool = False

    def ranked_codes(self) -> NDArray[np.int32]:
        """Each rank's code, from the most frequent item."""
        return np.argsort(-self.counts, kind="stable").astype(np.int32)


_MERGING_COPIES = 8
"""Adding up item tables takes about this many times their size."""
_CACHED_BYTES = 2 << 20
"""Hashing is several times slower once the distinct items outgrow the processor's cache.

Integers seldom need hashing, so the driver takes on more of them.
"""
_MOST_BYTES = 1 << 30
"""The items become one Arrow array, whose text ends at 2 GiB."""


class ItemCounts(NamedTuple):
    keys: pa.Array
    """Items as the partitions spell them."""
    counts: Longs
    floor: int
    """Items with a lower count were left out, for lack of memory."""
    basket_sizes: Longs
    """How many baskets there are of each size."""
    integers: bool
    """Whether the items are text, and every one spells an integer plainly."""
    inline: bool = False
    """Whether a pass over the baskets takes only milliseconds."""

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
        keys, counts = _Counts(self.keys, self.counts * among).at_least(max(1, min_count))
        items = keys.cast(pa.int64()) if self.integers else keys
        order = pc.array_sort_indices(items)
        items = items.take(order)
        keys = keys.take(order) if self.integers else items
        return FrequentItems(items, keys, counts[to_numpy(order)], self.n_baskets, self.inline)


def _count(table: pa.Table) -> tuple[_Counts, Ints]:
    """Also how many distinct items each basket has."""
    offsets, codes, items, *_ = Coded.of(table)
    counts, sizes = np.zeros(len(items), np.int64), np.empty(len(offsets) - 1, np.int32)
    count_occurrences(
        frozen(offsets), frozen(codes), counts, sizes, np.full(len(items), -1, np.int32)
    )
    return _Counts(items, counts), sizes


@task("patterns.census:drop_large", stage="dropping large baskets")
def drop_large(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield part.table.filter(to_arrow(_count(part.table)[1] <= context.params["most"]))


@task("items:count_partition", stage="counting items")
def count_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    """A summary; then the item counts, unless they are too many for the driver to add up."""
    tally, sizes = _count(part.table)
    too_many = tally.nbytes > _DriverRoom(*context.params["room"]).of(tally)
    figures = [*dropped_from(part.table), tally.nbytes, too_many]
    yield bundle("summary", np.bincount(sizes), np.array(figures, np.int64))
    if not too_many:
        # A copy, since the dictionary of a spilled partition keeps all of it in memory.
        yield _Counts(pa.concat_arrays([tally.items]), tally.counts).table()


@task("items:spread_items", stage="grouping items")
def spread_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Counting again costs less than keeping every partition's counts would."""
    tally = _count(part.table)[0].at_least(1)
    groups = groups_of(tally.items, context.params["groups"])
    yield tally.table().append_column("group", to_arrow(groups))


@task("items:total_items", stage="adding up items")
def total_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield add_up([part.table])


def count_items(
    engine: Engine, baskets: Partitions, from_text: bool, inline: bool = False
) -> ItemCounts:
    """Add item counts up in the driver while the items are few, and otherwise by a shuffle."""
    room = min(engine.memory // _MERGING_COPIES, _MOST_BYTES)
    few = _DriverRoom(
        integers=min(room // 2, 16 * _CACHED_BYTES), others=min(room // 2, _CACHED_BYTES)
    )
    running = _RunningTotal(few)
    sizes, figures = np.zeros(1, np.int64), np.zeros(5, np.int64)
    counting = count_partition({"room": list(few)}, inline=inline)
    for _, table in engine.collect(engine.map(counting, baskets)):
        if name_of(table) != "summary":
            running.add(_Counts.of(table))
            continue
        more, more_figures = unbundle(table, np.int64, np.int64)
        shorter, longer = (more, sizes) if len(more) < len(sizes) else (sizes, more.copy())
        longer[: len(shorter)] += shorter
        sizes, figures = longer, figures + more_figures
        running.outgrown |= bool(figures[-1])
    *dropped, all_bytes, _ = figures.tolist()
    report_dropped(dropped)

    totals: Iterable[_Counts]
    if running.outgrown:
        groups = 1 + all_bytes // min(engine.task_memory // _MERGING_COPIES, 4 * _CACHED_BYTES)
        spread = engine.map(spread_items({"groups": groups}), baskets)
        summed = engine.map(total_items(), engine.shuffle(spread, "group", groups))
        totals = (_Counts.of(part.table) for part in engine.collect(summed))
    else:
        totals = running.total()
    kept, floor, integers = _most_frequent(totals, room, from_text)
    return ItemCounts(*kept, floor, sizes, integers, inline)


def _most_frequent(
    totals: Iterable[_Counts], room: int, integers: bool
) -> tuple[_Counts, int, bool]:
    """As many of the most frequent items as fit, the count from which none is missing, and
    whether all, kept or not, spell integers."""
    held: list[_Counts] = []
    floor, nbytes = 1, 0
    for total in totals:
        used = total.at_least(1)
        integers = integers and all_integers(used.items)
        held.append(used.at_least(floor))
        if (nbytes := nbytes + held[-1].nbytes) > room:
            joined = _Counts.joined(held)
            kept = len(joined.counts) * room * 3 // 4 // nbytes
            floor = int(np.sort(joined.counts)[-kept - 1]) + 1
            held = [joined.at_least(floor)]
            nbytes = held[0].nbytes
    if not held:
        return _Counts(pa.nulls(0, pa.string()), np.zeros(0, np.int64)), floor, False
    return _Counts.joined(held), floor, integers
