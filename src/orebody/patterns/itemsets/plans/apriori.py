"""Split by level (Agrawal and Srikant): generate the candidates of one size, count them, repeat."""

from contextlib import nullcontext, suppress

import numpy as np

from orebody.engines.protocol import Engine
from orebody.patterns.items.answer import SizeLimit
from orebody.patterns.itemsets.candidates import SetList, count_everywhere, generate_candidates
from orebody.patterns.itemsets.plans.levels import (
    Counted,
    FrequentLevels,
    OverBudget,
    candidate_budget,
    largest_needed,
    locally_frequent,
    single_items,
)
from orebody.patterns.itemsets.ranked_baskets import RankedBaskets
from orebody.patterns.itemsets.request import Goal


def apriori(
    engine: Engine, baskets: RankedBaskets, goal: Goal, limit: SizeLimit | None = None
) -> FrequentLevels:
    """Given a `limit` on the frequent sets, it goes on up to that, whatever its budget."""
    by_size, largest = [single_items(baskets)], largest_needed(baskets, goal)
    items, budget = len(baskets.codes), candidate_budget(engine)
    passes = candidates = 0
    if largest >= 2 and items * (items - 1) // 2 > budget:
        # Most pairs of so many items never meet, so each partition counts just those that do.
        with suppress(OverBudget) if limit else nullcontext():
            pairs, counts = locally_frequent(engine, baskets.parts, items, 1, 2)
            sets, rows = pairs.level(2, counts >= goal.min_count)
            by_size.append(Counted(sets, counts[rows]))
            passes, candidates = 1, len(counts)

    while len(by_size) < largest and len(by_size[-1].sets) > 1:
        found = []
        for sets in generate_candidates(by_size[-1].sets, budget):
            counts = count_everywhere(engine, baskets.parts, items, SetList.of_level(sets))
            frequent = counts >= goal.min_count
            found.append(Counted(sets[frequent], counts[frequent]))
            passes, candidates = passes + (len(sets) > 0), candidates + len(sets)
            held = sum(len(level.sets) for level in by_size + found)
            if limit:
                limit.check(held)
            elif held > budget:
                raise OverBudget
        by_size.append(Counted(*map(np.concatenate, zip(*found, strict=True))))
    return FrequentLevels(by_size, passes, candidates)
