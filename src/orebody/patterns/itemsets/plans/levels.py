"""What SON and Apriori share: a budget, sets found within partitions, and the final filter."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import (
    Cluster,
    Combine,
    Engine,
    Partition,
    Partitions,
    Task,
    is_cluster,
)
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.patterns.items.answer import Pack
from orebody.patterns.items.array_tables import table_of
from orebody.patterns.items.counts import add_up
from orebody.patterns.itemsets.candidates import Level, SetList, subset_rows
from orebody.patterns.itemsets.kernels.ranking import Longs
from orebody.patterns.itemsets.kernels.routing import measure_items
from orebody.patterns.itemsets.kernels.state import ALL, CLOSED
from orebody.patterns.itemsets.packed import CodedSets, could_be_packed, expand, pack
from orebody.patterns.itemsets.ranked_baskets import RankedBaskets, ranked_in
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import ItemsetSearch, index_of

_BYTES_PER_CANDIDATE = 160
_MOST_CANDIDATES = 4_000_000
_OVER_BUDGET = table_of("over_budget", np.ones(1, np.int64))


class OverBudget(TooLargeError):
    """There are too many candidates to go on with this plan."""


class Counted(NamedTuple):
    sets: Level
    counts: Longs


class FrequentLevels(NamedTuple):
    """All frequent sets by size, from 1, and the work that it took to find them."""

    by_size: list[Counted]
    passes: int
    candidates: int


def on_executors(engine: Engine) -> TypeGuard[Cluster]:
    """Whether candidates stay off the driver. A checkpoint keeps only what reaches it."""
    return is_cluster(engine) and not engine.checkpointed


def candidate_budget(engine: Engine) -> int:
    memory = engine.task_memory if on_executors(engine) else engine.memory
    return min(memory // _BYTES_PER_CANDIDATE, _MOST_CANDIDATES)


def largest_needed(baskets: RankedBaskets, goal: Goal) -> int:
    """Without the prefix. To know that a set is closed takes the sets one item larger."""
    return goal.max_size - len(baskets.prefix) + goal.guarded


def single_items(baskets: RankedBaskets) -> Counted:
    return Counted(np.arange(len(baskets.counts), dtype=np.int32)[:, None], baskets.counts)


def _local_sets_could_be_true(call: Task, part: Partition, tables: list[pa.Table]) -> bool:
    if len(tables) == 1 and tables[0] == _OVER_BUDGET:
        return True
    ranked, goal = ranked_in(part.table), Goal(*call.params["goal"])
    ranks, baskets = np.arange(call.params["items"]), -int(ranked[ranked < 0].sum())
    return all(could_be_packed(table, goal, ranks, baskets) for table in tables)


@task(
    "patterns.plans.levels:search_partition",
    stage="finding candidates",
    portable=True,
    plausible=_local_sets_could_be_true,
)
def search_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    """The sets that are frequent within this partition, or a mark that they are over budget."""
    ranked, items = ranked_in(part.table), context.params["items"]
    counts, volumes = np.zeros((2, items), np.int64)
    measure_items(ranked, False, counts, volumes)
    density = counts.sum() / (-ranked[ranked < 0].sum() * items)
    index = index_of(ranked, np.arange(items, dtype=np.int32), counts, density)
    goal, packs, sets = Goal(*context.params["goal"]), [], 0
    for packed in ItemsetSearch(index, range(items), goal, (), context.stop):
        sets += packed.patterns
        if max(sets, packed.at_least) > context.params["budget"]:
            yield _OVER_BUDGET
            return
        packs.append(packed.to_table())
    yield from packs


@task("itemsets:expand_candidates", stage="finding candidates")
def expand_candidates(part: Partition, context: Context) -> Iterator[pa.Table]:
    if part.table == _OVER_BUDGET:
        raise OverBudget
    # Complements ascend as ranks descend.
    values = ~np.arange(context.params["items"], dtype=np.int32)
    rows = expand(Pack.from_table(part.table), values, Goal(*context.params["goal"]), 1)
    keys = SetList(rows.offsets.astype(np.int64), ~rows.items).keys()
    yield pa.Table.from_arrays([keys, to_arrow(rows.counts)], ["item", "count"])


def _add_candidates(budget: int, tables: Sequence[pa.Table]) -> pa.Table:
    if len(union := add_up(tables)) > budget:
        raise OverBudget
    return union


def local_sets(
    engine: Engine, parts: Partitions, items: int, min_count: int, max_size: int
) -> tuple[Task, Partitions, Combine]:
    """What `Engine.reduce` takes to find the sets of `locally_frequent`."""
    budget = candidate_budget(engine)
    params = {"items": items, "goal": list(Goal(min_count, ALL, 2, max_size)), "budget": budget}
    found = engine.map(search_partition(params), parts)
    return expand_candidates(params), found, partial(_add_candidates, budget)


def locally_frequent(
    engine: Engine, parts: Partitions, items: int, min_count: int, max_size: int
) -> tuple[SetList, Longs]:
    """The sorted sets of two items or more that reach `min_count` in some partition, and the sum
    of their counts in those partitions."""
    union = engine.reduce(*local_sets(engine, parts, items, min_count, max_size))
    if union is None:
        return SetList(np.zeros(1, np.int64), np.empty(0, np.int32)), np.empty(0, np.int64)
    return in_order(union)


def in_order(table: pa.Table) -> tuple[SetList, Longs]:
    """The sets whose keys are in the column `item`, sorted, and their counts."""
    table = table.take(pc.sort_indices(table.column("item")))
    keys, counts = one_chunk(table.column("item")), one_chunk(table.column("count"))
    return SetList.of_keys(keys), to_numpy(counts)


def by_size(baskets: RankedBaskets, goal: Goal, sets: SetList, counts: Longs) -> list[Counted]:
    """The single items, and then the frequent ones among these sorted sets."""
    found = [single_items(baskets)]
    while len(found[-1].sets):
        level, rows = sets.level(len(found) + 1, counts >= goal.min_count)
        found.append(Counted(level, counts[rows]))
    return found


def wanted_packs(frequent: Sequence[Counted], baskets: RankedBaskets, goal: Goal) -> Iterator[Pack]:
    """Of all the frequent sets, those of the wanted kind and sizes, each with the prefix."""
    empty_set = Counted(np.empty((1, 0), np.int32), np.array([baskets.support]))
    levels = [empty_set, *frequent]
    for size, (sets, counts) in enumerate(levels):
        if not goal.min_size <= size + len(baskets.prefix) <= goal.max_size:
            continue
        wanted = np.ones(len(sets), bool)
        if goal.guarded and size + 1 < len(levels):
            larger = levels[size + 1]
            for dropped in range(size + 1):
                rows = subset_rows(larger.sets, sets, dropped)
                wanted[rows[counts[rows] == larger.counts] if goal.kind == CLOSED else rows] = False
        prefixes = np.tile(np.array(baskets.prefix, np.int32), (int(wanted.sum()), 1))
        codes = np.column_stack([prefixes, baskets.codes[sets[wanted]]])
        yield from pack(CodedSets(*SetList.of_level(codes), counts[wanted]))
