"""The first pass: how many baskets there are, and how many hold each item."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.files.arrays import one_chunk, to_arrow
from orebody.patterns.baskets.coded import Coded, dropped_from, report_dropped
from orebody.patterns.baskets.items import all_integers
from orebody.patterns.kernels.ranking import Ints, Longs, count_items
from orebody.patterns.packing import add_up, frozen, name_of, pack, unpack, values_of

_MERGING_COPIES = 8
"""Adding up item tables takes about this many times their size."""
_CACHED_BYTES = 2 << 20
"""Hashing is several times slower once the distinct items outgrow the processor's cache."""


class Census(NamedTuple):
    keys: pa.Array
    """Items as the partitions spell them."""
    counts: Longs
    floor: int
    """Items with a lower count were left out, for lack of memory."""
    basket_sizes: Longs
    """How many baskets there are of each size."""
    integers: bool
    """Whether the items are text, and every one spells an integer plainly."""

    @property
    def n_baskets(self) -> int:
        return int(self.basket_sizes.sum())


def _count(table: pa.Table) -> tuple[pa.Array, Longs, Ints]:
    offsets, codes, items, *_ = Coded.of(table)
    counts, sizes = np.zeros(len(items), np.int64), np.empty(len(offsets) - 1, np.int32)
    count_items(frozen(offsets), frozen(codes), counts, sizes, np.full(len(items), -1, np.int32))
    return items, counts, sizes


def _item_table(items: pa.Array, counts: Longs) -> pa.Table:
    rows = np.flatnonzero(counts)
    return pa.Table.from_arrays(
        [items.take(to_arrow(rows)), to_arrow(counts[rows])], ["item", "count"]
    )


@task("dropping large baskets")
def drop_large(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield part.table.filter(to_arrow(_count(part.table)[2] <= context.params["most"]))


@task("counting items")
def count_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    items, counts, sizes = _count(part.table)
    yield pack("summary", np.bincount(sizes), dropped_from(part.table))
    yield _item_table(items, counts)


@task("grouping items")
def spread_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Item counts, with a group that depends on the item's spelling alone."""
    items, counts, _ = _count(part.table)
    table = _item_table(items, counts)
    spelled = one_chunk(table.column("item")).cast(pa.large_string())
    ends = np.frombuffer(spelled.buffers()[1], np.int64, len(spelled) + 1)
    letters = np.frombuffer(spelled.buffers()[2] or b"", np.uint8, ends[-1])
    random = np.random.default_rng(0).integers(2**32, size=256, dtype=np.uint32)
    sums = np.cumsum(np.append(random[:1], random[letters]), dtype=np.uint32)[ends]
    yield table.append_column("group", to_arrow(np.diff(sums) % context.params["groups"]))


@task("adding up items")
def total_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield add_up([part.table])


def take_census(engine: Engine, baskets: Partitions, from_text: bool) -> Census:
    """Add item counts up in the driver while the items are few, and otherwise by a shuffle."""
    room = engine.memory // _MERGING_COPIES
    few = min(room // 2, _CACHED_BYTES)
    sizes, dropped = np.zeros(1, np.int64), np.zeros(3, np.int64)
    held: list[pa.Table] = []
    held_bytes = merged_bytes = all_bytes = 0
    for _, table in engine.collect(engine.map(count_partition(), baskets)):
        if name_of(table) == "summary":
            more, more_dropped = unpack(table, np.int64, np.int64)
            sizes = np.append(sizes, np.zeros(max(0, len(more) - len(sizes)), np.int64))
            sizes[: len(more)] += more
            dropped += more_dropped
            continue
        all_bytes += (nbytes := table.nbytes)
        if merged_bytes <= few:
            held.append(table)
            held_bytes += nbytes
            if held_bytes > 2 * few:
                held = [add_up(held)]
                held_bytes = merged_bytes = held[0].nbytes
    report_dropped(dropped)
    if not held:
        return Census(pa.nulls(0, pa.string()), sizes[:0], 1, sizes, False)

    totals: Iterable[pa.Table]
    if merged_bytes <= few or merged_bytes == all_bytes:
        totals = held if len(held) == 1 else [add_up(held)]
    else:
        groups = 1 + all_bytes // min(engine.task_memory // _MERGING_COPIES, 4 * _CACHED_BYTES)
        spread = engine.shuffle(
            engine.map(spread_items({"groups": groups}), baskets), "group", groups
        )
        totals = (part.table for part in engine.collect(engine.map(total_items(), spread)))
    table, floor, integers = _most_frequent(totals, room, from_text)
    return Census(
        one_chunk(table.column("item")), values_of(table, "count"), floor, sizes, integers
    )


def _most_frequent(
    totals: Iterable[pa.Table], room: int, integers: bool
) -> tuple[pa.Table, int, bool]:
    """As many of the most frequent items as fit, the count from which none is missing, and
    whether all, kept or not, spell integers."""
    held: list[pa.Table] = []
    floor, nbytes = 1, 0
    for table in totals:
        integers = integers and all_integers(one_chunk(table.column("item")))
        held.append(
            table if floor == 1 else table.filter(to_arrow(values_of(table, "count") >= floor))
        )
        if (nbytes := nbytes + held[-1].nbytes) > room:
            table = pa.concat_tables(held)
            counts = values_of(table, "count")
            floor = int(np.sort(counts)[-(len(counts) * room * 3 // 4 // nbytes) - 1]) + 1
            held = [table.filter(to_arrow(counts >= floor))]
            nbytes = held[0].nbytes
    return pa.concat_tables(held), floor, integers
