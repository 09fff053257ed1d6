"""SON and Apriori on a cluster, where neither the candidates nor the answer reach the driver.

What the driver would hold is a single partition of sets, as keys, with their counts. To count
candidates, a shuffle puts a copy of them beside each task's baskets.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from orebody._support.arrays import one_chunk, summed, to_arrow
from orebody.engines.protocol import Cluster, Partition, Partitions
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, run_chain, task
from orebody.patterns.items.answer import Answer
from orebody.patterns.items.array_tables import table_of, unbundle, values_of
from orebody.patterns.itemsets.candidates import SetList, count_candidates, generate_candidates
from orebody.patterns.itemsets.plans import levels
from orebody.patterns.itemsets.plans.levels import OverBudget, in_order
from orebody.patterns.itemsets.plans.son import count_groups, deal_partition
from orebody.patterns.itemsets.ranked_baskets import RankedBaskets
from orebody.patterns.itemsets.request import Goal


class ExecutorLevels:
    """Call `son` or `apriori`, and then `add_to`."""

    def __init__(self, engine: Cluster, baskets: RankedBaskets, goal: Goal) -> None:
        self._engine, self._baskets, self._goal = engine, baskets, goal
        self._items, self._largest = len(baskets.codes), levels.largest_needed(baskets, goal)
        self._counted: list[Partitions] = []
        self.passes = self.candidates = self._frequent = 0

    def son(self) -> None:
        engine, baskets = self._engine, self._baskets
        if min(self._largest, self._items) >= 2:
            groups = count_groups(engine, baskets, self._goal)
            dealt = engine.map(deal_partition({"groups": groups}), baskets.parts)
            parts = engine.shuffle(dealt, "group", groups)
            share = -(-self._goal.min_count // groups)
            self._keep(self._count(self._locally_frequent(parts, share, self._largest)))
            self.passes = 2

    def apriori(self) -> None:
        engine, items, frequent = self._engine, self._items, self._items
        params = {"min_count": self._goal.min_count, "budget": levels.candidate_budget(engine)}
        singles = levels.single_items(self._baskets)
        last = engine.load(Units([_table(SetList.of_level(singles.sets), singles.counts)]))
        while len(self._counted) + 1 < self._largest and frequent > 1:
            if not self._counted and items * (items - 1) // 2 > params["budget"]:
                frequent = self._keep(self._locally_frequent(self._baskets.parts, 1, 2))
            else:
                frequent = self._keep(self._count(engine.map(next_level(params), last)))
            last = self._counted[-1]
            if self._frequent > params["budget"]:
                raise OverBudget

    def add_to(self, answer: Answer) -> None:
        engine, baskets, goal = self._engine, self._baskets, self._goal
        if not self._frequent:
            answer.hold(levels.wanted_packs([levels.single_items(baskets)], baskets, goal))
            return
        counted = engine.combined(engine.joined(self._counted), pa.concat_tables)
        shared = {"baskets": baskets._replace(parts=None)}
        answer.add(engine.map(pack_wanted({"goal": list(goal)}, shared), counted))

    def _locally_frequent(self, parts: Partitions, min_count: int, max_size: int) -> Partitions:
        engine = self._engine
        expanding, packs, add = levels.local_sets(engine, parts, self._items, min_count, max_size)
        return engine.combined(engine.map(expanding, packs), add)

    def _count(self, candidates: Partitions) -> Partitions:
        engine, counting = self._engine, count_shared({"items": self._items})
        counts = engine.map_with(counting, self._baskets.parts, engine.map(sort_sets(), candidates))
        return engine.combined(counts, _add_counts)

    def _keep(self, counted: Partitions) -> int:
        """Returns how many of these sets are frequent."""
        sizing = size_level({"min_count": self._goal.min_count})
        kept, sizes = self._engine.cache_and_reduce(counted, sizing, summed)
        self._counted.append(kept)
        candidates, frequent = (0, 0) if sizes is None else values_of(sizes).tolist()
        self.passes += candidates > 0
        self.candidates += candidates
        self._frequent += frequent
        return int(frequent)


def _table(sets: SetList, counts: np.ndarray) -> pa.Table:
    return pa.Table.from_arrays([sets.keys(), to_arrow(counts)], ["item", "count"])


def _add_counts(tables: Sequence[pa.Table]) -> pa.Table:
    counts = np.sum([values_of(table, "count") for table in tables], axis=0)
    return tables[0].set_column(1, "count", to_arrow(counts))


@task("itemsets:next_level", stage="finding candidates", kept=False)
def next_level(part: Partition, context: Context) -> Iterator[pa.Table]:
    sets, counts = in_order(part.table)
    level = sets.level(int(sets.offsets[1]), counts >= context.params["min_count"])[0]
    batches, room = [], context.params["budget"]
    for batch in generate_candidates(level, context.params["budget"]):
        if (room := room - len(batch)) < 0:
            raise OverBudget
        batches.append(batch)
    if len(larger := np.concatenate(batches)):
        yield _table(SetList.of_level(larger), np.zeros(len(larger), np.int64))


@task("itemsets:sort_sets", stage="sharing candidates", kept=False)
def sort_sets(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield _table(*in_order(part.table))


@task("itemsets:count_shared", stage="counting candidates", kept=False)
def count_shared(part: Partition, context: Context) -> Iterator[pa.Table]:
    candidates = context.shared["whole"]
    sets = SetList.of_keys(one_chunk(candidates.column("item")))
    for counts in run_chain([count_candidates(context.params, sets._asdict())], part, context.stop):
        yield candidates.set_column(1, "count", to_arrow(unbundle(counts.table, np.int64)[0]))


@task("itemsets:size_level", stage="counting candidates", kept=False)
def size_level(part: Partition, context: Context) -> Iterator[pa.Table]:
    frequent = values_of(part.table, "count") >= context.params["min_count"]
    yield table_of("sizes", np.array([len(frequent), frequent.sum()]))


@task("itemsets:pack_wanted", stage="keeping itemsets", kept=False)
def pack_wanted(part: Partition, context: Context) -> Iterator[pa.Table]:
    baskets, goal = context.shared["baskets"], Goal(*context.params["goal"])
    by_size = levels.by_size(baskets, goal, *in_order(part.table))
    return (packed.to_table() for packed in levels.wanted_packs(by_size, baskets, goal))
