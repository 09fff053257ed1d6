"""The first pass: how many baskets there are, and how many hold each item."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import frozen, to_arrow
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.files.numbering import groups_of
from orebody.patterns.baskets.coded import Coded, dropped_from, report_dropped
from orebody.patterns.baskets.items import all_integers
from orebody.patterns.items.tallies import Room, RunningTotal, Tally
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs, count_items
from orebody.patterns.itemsets.packing import add_up, name_of, pack, unpack

_MERGING_COPIES = 8
"""Adding up item tables takes about this many times their size."""
_CACHED_BYTES = 2 << 20
"""Hashing is several times slower once the distinct items outgrow the processor's cache.

Integers seldom need hashing, so the driver takes on more of them.
"""
_MOST_BYTES = 1 << 30
"""The items become one Arrow array, whose text ends at 2 GiB."""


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
    inline: bool = False
    """Whether a pass over the baskets takes only milliseconds."""

    @property
    def n_baskets(self) -> int:
        return int(self.basket_sizes.sum())


def _count(table: pa.Table) -> tuple[Tally, Ints]:
    """Also how many distinct items each basket has."""
    offsets, codes, items, *_ = Coded.of(table)
    counts, sizes = np.zeros(len(items), np.int64), np.empty(len(offsets) - 1, np.int32)
    count_items(frozen(offsets), frozen(codes), counts, sizes, np.full(len(items), -1, np.int32))
    return Tally(items, counts), sizes


@task("patterns.census:drop_large", stage="dropping large baskets")
def drop_large(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield part.table.filter(to_arrow(_count(part.table)[1] <= context.params["most"]))


@task("items:count_partition", stage="counting items")
def count_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    """A summary; then the item counts, unless they are too many for the driver to add up."""
    tally, sizes = _count(part.table)
    too_many = tally.nbytes > Room(*context.params["room"]).of(tally)
    figures = [*dropped_from(part.table), tally.nbytes, too_many]
    yield pack("summary", np.bincount(sizes), np.array(figures, np.int64))
    if not too_many:
        # A copy, since the dictionary of a spilled partition keeps all of it in memory.
        yield Tally(pa.concat_arrays([tally.items]), tally.counts).table()


@task("items:spread_items", stage="grouping items")
def spread_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Counting again costs less than keeping every partition's counts would."""
    tally = _count(part.table)[0].at_least(1)
    groups = groups_of(tally.items, context.params["groups"])
    yield tally.table().append_column("group", to_arrow(groups))


@task("items:total_items", stage="adding up items")
def total_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield add_up([part.table])


def take_census(
    engine: Engine, baskets: Partitions, from_text: bool, inline: bool = False
) -> Census:
    """Add item counts up in the driver while the items are few, and otherwise by a shuffle."""
    room = min(engine.memory // _MERGING_COPIES, _MOST_BYTES)
    few = Room(integers=min(room // 2, 16 * _CACHED_BYTES), others=min(room // 2, _CACHED_BYTES))
    running = RunningTotal(few)
    sizes, figures = np.zeros(1, np.int64), np.zeros(5, np.int64)
    counting = count_partition({"room": list(few)}, inline=inline)
    for _, table in engine.collect(engine.map(counting, baskets)):
        if name_of(table) != "summary":
            running.add(Tally.of(table))
            continue
        more, more_figures = unpack(table, np.int64, np.int64)
        shorter, longer = (more, sizes) if len(more) < len(sizes) else (sizes, more.copy())
        longer[: len(shorter)] += shorter
        sizes, figures = longer, figures + more_figures
        running.outgrown |= bool(figures[-1])
    *dropped, all_bytes, _ = figures.tolist()
    report_dropped(dropped)

    totals: Iterable[Tally]
    if running.outgrown:
        groups = 1 + all_bytes // min(engine.task_memory // _MERGING_COPIES, 4 * _CACHED_BYTES)
        spread = engine.map(spread_items({"groups": groups}), baskets)
        summed = engine.map(total_items(), engine.shuffle(spread, "group", groups))
        totals = (Tally.of(part.table) for part in engine.collect(summed))
    else:
        totals = running.total()
    kept, floor, integers = _most_frequent(totals, room, from_text)
    return Census(*kept, floor, sizes, integers, inline)


def _most_frequent(totals: Iterable[Tally], room: int, integers: bool) -> tuple[Tally, int, bool]:
    """As many of the most frequent items as fit, the count from which none is missing, and
    whether all, kept or not, spell integers."""
    held: list[Tally] = []
    floor, nbytes = 1, 0
    for total in totals:
        used = total.at_least(1)
        integers = integers and all_integers(used.items)
        held.append(used.at_least(floor))
        if (nbytes := nbytes + held[-1].nbytes) > room:
            joined = Tally.joined(held)
            kept = len(joined.counts) * room * 3 // 4 // nbytes
            floor = int(np.sort(joined.counts)[-kept - 1]) + 1
            held = [joined.at_least(floor)]
            nbytes = held[0].nbytes
    if not held:
        return Tally(pa.nulls(0, pa.string()), np.zeros(0, np.int64)), floor, False
    return Tally.joined(held), floor, integers
