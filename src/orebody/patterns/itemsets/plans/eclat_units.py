"""What one unit of Eclat does: search a range of ranks, within the answer's limit or the top K."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Partition, Partitions, Task
from orebody.engines.tasks import Context, SharedState, task
from orebody.patterns.items.answer import Pack
from orebody.patterns.items.array_tables import name_of, table_of, values_of
from orebody.patterns.items.top_k import TopK
from orebody.patterns.items.units import (
    SearchBounds,
    estimate_patterns,
    raising_the_threshold,
    within_limit,
)
from orebody.patterns.itemsets.kernels.ranking import Longs
from orebody.patterns.itemsets.kernels.state import SearchIndex
from orebody.patterns.itemsets.packed import could_be_packed, counts_of
from orebody.patterns.itemsets.plans.balance import SearchUnit
from orebody.patterns.itemsets.ranked_baskets import ranked_in
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import ItemsetSearch, index_of

_LONG_SEARCH = 5_000_000


@dataclass
class SharedIndex(SharedState):
    index: SearchIndex
    made_from: Partitions | None = None
    unsampled: list[range] = field(default_factory=list)
    """All the ranks, until the first unit that runs long takes them to estimate the answer."""


@task("itemsets:search_shared", stage="searching", lasting=True)
def search_shared(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Packs; or, for the top K, just the counts that beat the bar."""
    shared, bounds = context.shared["index"], context.shared["bounds"]
    unit = SearchUnit(*context.params["units"][part.position[0]])
    for packed, beating in _search(shared.index, unit, bounds, shared.unsampled, context):
        yield packed.to_table() if beating is None else table_of("counts", beating)


def _packs_could_be_true(call: Task, part: Partition, tables: list[pa.Table]) -> bool:
    start, end = call.params["ranges"][part.position[0]]
    most, goal = int(call.shared["counts"][start:end].max()), Goal(*call.params["goal"])
    codes = np.append(call.shared["codes"], call.params["prefix"])
    return all(could_be_packed(table, goal, codes, most) for table in tables)


@task(
    "patterns.plans.eclat:search_chunk",
    stage="searching",
    portable=True,
    plausible=_packs_could_be_true,
    lasting=True,
)
def search_chunk(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Packs, from the baskets of this unit's own ranks."""
    params, shared = context.params, context.shared
    ranks = range(*params["ranges"][part.position[0]])
    items = None if Goal(*params["goal"]).guarded else ranks.stop
    codes, counts = shared["codes"][:items], shared["counts"][:items]
    index = index_of(ranked_in(part.table), codes, counts, params["density"])
    own = SearchBounds(params["most_sets"], TopK(params["top"]) if params["top"] else None)
    unit = SearchUnit(ranks.start, ranks.stop)
    for packed, _ in _search(index, unit, shared.get("bounds", own), [ranks], context):
        yield packed.to_table()


def counts_in(table: pa.Table, goal: Goal) -> Longs:
    """The counts in a table that a search for the top K yielded."""
    if name_of(table) == "counts":
        return values_of(table)
    return counts_of(Pack.from_table(table), goal)


def _search(
    index: SearchIndex,
    unit: SearchUnit,
    bounds: SearchBounds,
    unsampled: list[range],
    context: Context,
) -> Iterator[tuple[Pack, Longs | None]]:
    goal, ranks = Goal(*context.params["goal"]), range(unit.start, unit.stop)
    search = ItemsetSearch(index, ranks, goal, context.params["prefix"], context.stop)
    search.keep_to(unit.share, unit.shares)

    def estimate(sets: int, records: int) -> float:
        long = records + sets // 32 > _LONG_SEARCH
        return estimate_patterns(search.sample, unsampled) if long else 0

    for found in (
        raising_the_threshold(search, goal.min_count, bounds.top, lambda x: counts_of(x, goal))
        if bounds.top
        else within_limit(search, goal.limit(bounds.most), bounds, estimate)
    ):
        yield found
        context.report((search.rank - ranks.start) / len(ranks))
