"""The two halves of classic SON, for a program that runs them on partitions of its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from orebody.engines.default import engine_for
from orebody.patterns.baskets import as_baskets
from orebody.patterns.items.counts import count_items
from orebody.patterns.items.lookup import find_items
from orebody.patterns.items.thresholds import Share
from orebody.patterns.itemsets.api import frequent_itemsets
from orebody.patterns.itemsets.candidates import count_codes
from orebody.patterns.itemsets.ranked_baskets import rank_baskets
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
    """The sets that are frequent in these baskets, as tuples. More than `max_itemsets` is refused.

    A set that meets `min_support` over all the data meets it in at least one partition.

    >>> apriori_partition([[1, 2], [1, 2], [3]], 0.5)
    [(1,), (2,), (1, 2)]
    """
    sets = frequent_itemsets(
        baskets, min_support, min_count=min_count, max_size=max_size, max_itemsets=max_itemsets
    )
    return [tuple(items) for items in sets.to_arrow().column("items").to_pylist()]


def count_itemsets(baskets: Any, itemsets: Iterable[Iterable[Any]]) -> list[tuple[Itemset, int]]:
    """Each itemset, as a tuple, with the number of baskets that hold all of it.

    >>> count_itemsets([[1, 2], [1, 2], [3]], [[1, 2], [2, 3], [4]])
    [((1, 2), 2), ((2, 3), 0), ((4,), 0)]
    """
    itemsets = [tuple(items) for items in itemsets]
    names = list({item for items in itemsets for item in items})
    baskets = as_baskets(baskets)
    spelled = [baskets.spelling(name) for name in names]
    engine = engine_for(baskets, baskets.engine)
    with engine.job(MINING, {}):
        parts = engine.cache(baskets.partitions(engine))
        item_counts = count_items(engine, parts, baskets.from_text, baskets.small)
        wanted = np.isin(
            np.arange(len(item_counts.keys)),
            find_items(item_counts.keys, spelled, baskets.ignore_case),
        )
        frequent = item_counts.at_least(1, among=wanted)
        code_of = dict(
            zip(
                names, find_items(frequent.keys, spelled, baskets.ignore_case).tolist(), strict=True
            )
        )
        coded = [{code_of[item] for item in items} for items in itemsets]
        known = [codes for codes in coded if -1 not in codes]
        offsets = np.cumsum([0, *map(len, known)])
        members = np.array([code for codes in known for code in codes], np.int32)
        counts = iter(
            count_codes(engine, rank_baskets(engine, parts, frequent), offsets, members).tolist()
        )
    return [
        (items, 0 if -1 in codes else next(counts))
        for items, codes in zip(itemsets, coded, strict=True)
    ]
