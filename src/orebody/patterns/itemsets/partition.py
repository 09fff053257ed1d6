"""The two halves of classic SON, for a program that runs them on partitions of its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from orebody.engines.default import engine_for
from orebody.patterns.baskets import as_baskets
from orebody.patterns.items.answer import storable_patterns
from orebody.patterns.items.counts import count_items
from orebody.patterns.items.lookup import find_named
from orebody.patterns.items.thresholds import Share
from orebody.patterns.itemsets.candidates import count_codes
from orebody.patterns.itemsets.job import MiningJob
from orebody.patterns.itemsets.plans.apriori import apriori
from orebody.patterns.itemsets.ranked_baskets import rank_baskets
from orebody.patterns.itemsets.request import Request
from orebody.patterns.jobs import MINING

Itemset = tuple[Any, ...]


def apriori_partition(
    baskets: Any,
    min_support: Share | None = None,
    *,
    min_count: int | None = None,
    max_size: int | None = None,
    max_itemsets: int = 1_000_000,
) -> list[Itemset]:
    """Run Apriori: the sets that are frequent in these baskets, as tuples, smallest first.

    More than `max_itemsets` is refused. A set that meets `min_support` over all the data meets it
    in at least one partition.

    >>> apriori_partition([[1, 2], [1, 2], [3]], 0.5)
    [(1,), (2,), (1, 2)]
    """
    request = Request(min_support, min_count, max_size=max_size, max_itemsets=max_itemsets)
    baskets = as_baskets(baskets)
    engine = engine_for(baskets, baskets.engine)
    with engine.job(MINING, {}):
        job = MiningJob(engine, baskets, request)
        goal = request.goal(job.item_counts.n_baskets)
        if request.top:
            goal = goal._replace(min_count=job.count_of_top(request.top, goal))
        frequent, ranked = job.rank(goal.min_count)
        limit = goal.limit(request.max_itemsets or storable_patterns(engine))
        limit = limit._replace(advice="Raise the threshold, or set max_size=.")
        levels = [level.sets for level in apriori(engine, ranked, goal, limit).by_size]
    limit.check(sum(map(len, levels)))
    items = np.fromiter(frequent.items.to_pylist(), object)
    return [
        tuple(row)
        for sets in levels
        for row in items[np.unique(np.sort(ranked.codes[sets]), axis=0)].tolist()
    ]


def count_itemsets(baskets: Any, itemsets: Iterable[Iterable[Any]]) -> list[tuple[Itemset, int]]:
    """Each itemset, as a tuple, with the number of baskets that hold all of it.

    >>> count_itemsets([[1, 2], [1, 2], [3]], [[1, 2], [2, 3], [4]])
    [((1, 2), 2), ((2, 3), 0), ((4,), 0)]
    """
    itemsets = [tuple(items) for items in itemsets]
    names = list({item for items in itemsets for item in items})
    baskets = as_baskets(baskets)
    engine = engine_for(baskets, baskets.engine)
    with engine.job(MINING, {}):
        parts = engine.cache(baskets.partitions(engine))
        counted = count_items(engine, parts, baskets.from_text, baskets.small)
        wanted = np.isin(np.arange(len(counted.keys)), find_named(counted.keys, names, baskets))
        frequent = counted.at_least(1, among=wanted)
        code_of = dict(zip(names, find_named(frequent.keys, names, baskets).tolist(), strict=True))
        coded = [{code_of[item] for item in items} for items in itemsets]
        known = [codes for codes in coded if -1 not in codes]
        offsets = np.cumsum([0, *map(len, known)])
        members = np.array([code for codes in known for code in codes], np.int32)
        ranked = rank_baskets(engine, parts, frequent, baskets.small)
        counts = iter(count_codes(engine, ranked, offsets, members).tolist())
    return [
        (items, 0 if -1 in codes else next(counts))
        for items, codes in zip(itemsets, coded, strict=True)
    ]
