"""Choosing a plan, running it, and moving to Eclat when candidates pass their budget."""

from typing import NamedTuple

from orebody._support import progress
from orebody.engines.protocol import Engine
from orebody.patterns.items.answer import Answer
from orebody.patterns.itemsets.plans import eclat
from orebody.patterns.itemsets.plans.apriori import apriori
from orebody.patterns.itemsets.plans.executor_levels import ExecutorLevels
from orebody.patterns.itemsets.plans.levels import (
    OverBudget,
    candidate_budget,
    on_executors,
    wanted_packs,
)
from orebody.patterns.itemsets.plans.son import count_groups, son
from orebody.patterns.itemsets.ranked_baskets import RankedBaskets
from orebody.patterns.itemsets.request import Algorithm, Goal

_SAFE_LOCAL_COUNT = 20
"""From about here, chance makes few sets frequent in a group that are not nearly so overall."""
_FEWEST_GROUPS = 3


class PlanReport(NamedTuple):
    """What ran. Passes are over the ranked baskets, after the two that count and rank items."""

    name: str
    passes: int
    candidates: int = 0

    def __str__(self) -> str:
        passes = "1 pass" if self.passes == 1 else f"{self.passes} passes"
        return f"plan {self.name}, {passes}, {self.candidates:,} candidates"


def run_plan(
    engine: Engine,
    baskets: RankedBaskets,
    goal: Goal,
    algorithm: Algorithm,
    options: eclat.SearchOptions,
    answer: Answer,
) -> PlanReport:
    say = progress.note if algorithm == "auto" else progress.warn
    wants_chunks = options.chunk_size or (algorithm == "eclat" and engine.partitions)
    in_memory = not wants_chunks and eclat.fits_in_memory(engine, baskets)
    if algorithm == "auto":
        by_basket = not in_memory and not wants_chunks and _suits_son(engine, baskets, goal)
        algorithm = "son" if by_basket else "eclat"

    if algorithm != "eclat":
        try:
            return _by_levels(engine, baskets, goal, algorithm, answer)
        except OverBudget:
            say(
                f"The {algorithm} plan passed its budget of {candidate_budget(engine):,} "
                "candidates, so eclat runs in its place. The rows are the same."
            )

    added = 0
    search = eclat.in_memory if in_memory else eclat.by_shuffle
    for parts in search(engine, baskets, goal, options):
        answer.add(parts)
        added += 1
    return PlanReport("eclat", 1 if in_memory else 2 * added)


def _by_levels(
    engine: Engine, baskets: RankedBaskets, goal: Goal, algorithm: Algorithm, answer: Answer
) -> PlanReport:
    if on_executors(engine):
        plans = ExecutorLevels(engine, baskets, goal)
        (plans.son if algorithm == "son" else plans.apriori)()
        plans.add_to(answer)
        return PlanReport(algorithm, plans.passes, plans.candidates)
    levels = (son if algorithm == "son" else apriori)(engine, baskets, goal)
    answer.hold(wanted_packs(levels.by_size, baskets, goal))
    return PlanReport(algorithm, levels.passes, levels.candidates)


def _suits_son(engine: Engine, baskets: RankedBaskets, goal: Goal) -> bool:
    """SON moves each basket once, where Eclat moves it once for each chunk that it touches.

    Each group is a fair sample, so if SON is going to explode, the first one shows it.
    """
    groups = count_groups(engine, baskets, goal)
    return groups >= _FEWEST_GROUPS and goal.min_count >= _SAFE_LOCAL_COUNT * groups
