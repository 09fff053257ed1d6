"""Split by basket (Savasere, Omiecinski and Navathe): find candidates, then count them.

A set with count c has at least c / g in one of g groups, so mining each group at that share
misses nothing. Baskets are first dealt out evenly, because in file order a group that holds a
season or a shop has far more locally frequent sets than the whole has frequent ones.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.itemsets.candidates import count_everywhere
from orebody.patterns.itemsets.kernels.routing import deal
from orebody.patterns.itemsets.plans.levels import (
    FrequentLevels,
    by_size,
    largest_needed,
    locally_frequent,
    single_items,
)
from orebody.patterns.itemsets.ranked_baskets import RankedBaskets, grouped, ranked_in
from orebody.patterns.itemsets.request import Goal

_GROUP_COPIES = 4
_LARGEST_GROUP = 32 << 20


@task("itemsets:deal_partition", stage="dealing baskets", light=True)
def deal_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    ranked, groups = ranked_in(part.table), context.params["groups"]
    # Small partitions would otherwise all fill the first groups.
    turn = int(np.random.default_rng(part.position).integers(groups))
    sizes = np.zeros(groups, np.int64)
    deal(ranked, turn, sizes, np.empty(0, np.int32))
    bounds = np.append(0, np.cumsum(sizes))
    rows = np.empty(bounds[-1], np.int32)
    deal(ranked, turn, bounds[:-1].copy(), rows)
    yield grouped(np.arange(groups), bounds, rows)


def count_groups(engine: Engine, baskets: RankedBaskets, goal: Goal) -> int:
    """As many as were asked for, but merged while their share of the threshold would be 1, when
    every subset of every basket is a candidate; and at least as many as memory needs."""
    room = min(engine.task_memory // _GROUP_COPIES, _LARGEST_GROUP)
    return max(
        min(engine.partitions or 1, (goal.min_count + 1) // 2), -(-baskets.most_bytes // room)
    )


def son(engine: Engine, baskets: RankedBaskets, goal: Goal) -> FrequentLevels:
    largest = largest_needed(baskets, goal)
    items, groups = len(baskets.codes), count_groups(engine, baskets, goal)
    if largest < 2 or items < 2:
        return FrequentLevels([single_items(baskets)], 0, 0)
    dealt = engine.map(deal_partition({"groups": groups}), baskets.parts)
    parts = engine.cache(engine.shuffle(dealt, "group", groups))
    candidates, _ = locally_frequent(engine, parts, items, -(-goal.min_count // groups), largest)
    counts = count_everywhere(engine, parts, items, candidates)
    return FrequentLevels(by_size(baskets, goal, candidates, counts), 2, len(counts))
