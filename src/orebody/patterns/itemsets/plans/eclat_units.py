"""What one unit of Eclat does: search a range of ranks, within the answer's limit or the top K."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Partition, Task
from orebody.engines.tasks import Context, StopFlag, task
from orebody.patterns.items.units import SearchBounds, SearchSpace, Unit
from orebody.patterns.itemsets.kernels.state import SearchIndex
from orebody.patterns.itemsets.packed import could_be_packed
from orebody.patterns.itemsets.plans.balance import SearchUnit
from orebody.patterns.itemsets.ranked_baskets import ranked_in
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.itemsets.search import ItemsetSearch, index_of


def space_of(index: SearchIndex, ranks: range, goal: Goal, prefix: Sequence[int]) -> SearchSpace:
    def search(unit: Unit, stop: StopFlag) -> ItemsetSearch:
        first, end, share, shares = unit
        running = ItemsetSearch(index, range(first, end), goal, prefix, stop)
        running.keep_to(share, shares)
        return running

    return SearchSpace(search, SearchUnit(ranks.start, ranks.stop))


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
    items = None if (goal := Goal(*params["goal"])).guarded else ranks.stop
    codes, counts = shared["codes"][:items], shared["counts"][:items]
    index = index_of(ranked_in(part.table), codes, counts, params["density"])
    space = space_of(index, ranks, goal, params["prefix"])
    return space.packs(space.whole, SearchBounds.of(context, params["most_sets"]), context)
