"""Split by level (Agrawal and Srikant): generate the candidates of one size, count them, repeat."""

import numpy as np

from orebody.engines.protocol import Engine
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


def apriori(engine: Engine, database: RankedBaskets, goal: Goal) -> FrequentLevels:
    by_size, largest = [single_items(database)], largest_needed(database, goal)
    items, budget = len(database.codes), candidate_budget(engine)
    passes = candidates = 0
    if largest >= 2 and items * (items - 1) // 2 > budget:
        # Most pairs of so many items never meet, so each partition counts just those that do.
        pairs, counts = locally_frequent(engine, database.streams, items, 1, 2)
        sets, rows = pairs.level(2, counts >= goal.min_count)
        by_size.append(Counted(sets, counts[rows]))
        passes, candidates = 1, len(counts)

    while len(by_size) < largest and len(by_size[-1].sets) > 1:
        found = []
        for sets in generate_candidates(by_size[-1].sets, budget):
            counts = count_everywhere(engine, database.streams, items, SetList.of_level(sets))
            frequent = counts >= goal.min_count
            found.append(Counted(sets[frequent], counts[frequent]))
            passes, candidates = passes + (len(sets) > 0), candidates + len(sets)
            if sum(len(level.sets) for level in by_size + found) > budget:
                raise OverBudget
        by_size.append(Counted(*map(np.concatenate, zip(*found, strict=True))))
    return FrequentLevels(by_size, passes, candidates)
