"""The first pass: how many baskets there are, and how many hold each item."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.files.arrays import one_chunk, to_arrow
from orebody.patterns.baskets.coded import Coded, dropped_from, report_dropped
from orebody.patterns.baskets.items import all_integers
from orebody.patterns.kernels.ranking import Ints, Longs, count_items
from orebody.patterns.packing import add_up, frozen, name_of, pack, unpack, values_of

_MERGING_COPIES = 8
"""Adding up item tables takes about this many times their size."""
_SMALL_TABLES = 32 << 20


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


def _item_table(items: pa.Array, counts: Longs, rows: NDArray[Any]) -> pa.Table:
    return pa.Table.from_arrays(
        [items.take(to_arrow(rows)), to_arrow(counts[rows])], ["item", "count"]
    )


@task("dropping large baskets")
def drop_large(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield part.table.filter(to_arrow(_count(part.table)[2] <= context.params["most"]))


@task("counting items")
def count_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    items, counts, sizes = _count(part.table)
    table = _item_table(items, counts, np.flatnonzero(counts))
    integers = context.params["from_text"] and all_integers(one_chunk(table.column("item")))
    yield pack("summary", np.bincount(sizes), dropped_from(part.table), np.array([integers]))
    yield table


@task("grouping items")
def spread_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Item counts, with a group that depends on the item's spelling alone."""
    items, counts, _ = _count(part.table)
    table = _item_table(items, counts, np.flatnonzero(counts))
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
    """Add item counts up in the driver while they fit, and otherwise by a shuffle."""
    room = engine.memory // _MERGING_COPIES
    sizes, dropped, integers = np.zeros(1, np.int64), np.zeros(3, np.int64), from_text
    held: list[pa.Table] = []
    held_bytes = merged_bytes = all_bytes = 0
    for _, table in engine.collect(engine.map(count_partition({"from_text": from_text}), baskets)):
        if name_of(table) == "summary":
            more, more_dropped, plain = unpack(table, np.int64, np.int64, bool)
            dropped += more_dropped
            sizes = np.append(sizes, np.zeros(max(0, len(more) - len(sizes)), np.int64))
            sizes[: len(more)] += more
            integers = integers and bool(plain[0])
            continue
        all_bytes += (nbytes := table.nbytes)
        if merged_bytes <= room // 2:
            held.append(table)
            held_bytes += nbytes
            if held_bytes > min(room, 2 * merged_bytes + _SMALL_TABLES):
                held = [add_up(held)]
                held_bytes = merged_bytes = held[0].nbytes

    report_dropped(dropped)
    if not held:
        return Census(pa.nulls(0, pa.string()), sizes[:0], 1, sizes, False)
    if merged_bytes <= room // 2:
        table, floor = add_up(held), 1
    else:
        held.clear()
        groups = 1 + all_bytes * _MERGING_COPIES // engine.task_memory
        spread = engine.map(spread_items({"groups": groups}), baskets)
        totals = engine.map(total_items(), engine.shuffle(spread, "group", groups))
        table, floor = _most_frequent(engine, totals, room)
    counts = values_of(table, "count")
    return Census(one_chunk(table.column("item")), counts, floor, sizes, integers)


def _most_frequent(engine: Engine, totals: Partitions, room: int) -> tuple[pa.Table, int]:
    """As many of the most frequent items as fit, and the count from which none is missing."""
    held: list[pa.Table] = []
    floor = 1
    with closing(engine.collect(totals)) as parts:
        for part in parts:
            table = pa.concat_tables([*held, part.table])
            counts = values_of(table, "count")
            if table.nbytes > room:
                fitting = len(counts) * room // table.nbytes
                floor = max(floor, int(np.sort(counts)[-fitting - 1]) + 1)
            held = [table.filter(to_arrow(counts >= floor))]
    return held[0], floor
