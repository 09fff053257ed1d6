"""The K most frequent rules, for callers who do not want to guess a support."""

from typing import NamedTuple

import numpy as np

from orebody import progress
from orebody.errors import TooLargeError
from orebody.files.wording import counted
from orebody.patterns.goal import Goal
from orebody.patterns.job import Job
from orebody.patterns.plans.choice import Plan
from orebody.patterns.rules.building import Builder
from orebody.patterns.rules.options import RuleOptions
from orebody.patterns.rules.search import Found

_FIRST_SETS_PER_RULE = 8
_MOST_SETS_UNASKED = 1_000_000


class Top(NamedTuple):
    builder: Builder
    found: Found
    min_count: int
    plan: Plan


def top_rules(
    job: Job, floor: Goal, options: RuleOptions, top: int, min_size: int, asked: bool
) -> Top:
    """Mine ever more of the most frequent sets, until they give `top` rules.

    If the caller has not `asked` for that number, fewer rules are better than a long search.
    """
    sets = _FIRST_SETS_PER_RULE * top
    while True:
        count = job.count_of_top(sets, floor._replace(min_size=max(2, min_size)))
        try:
            best = _best_at(job, floor._replace(min_count=count), options, top, min_size)
        except TooLargeError:
            # Only the sets that tie at this count can be so many.
            best = _best_at(job, floor._replace(min_count=count + 1), options, top, min_size)
            if asked and best.found.total < top:
                raise
            break
        if best.found.total >= top or count <= floor.min_count:
            break
        if not asked and sets >= _MOST_SETS_UNASKED:
            break
        growth = 2 * top // max(1, best.found.total)
        sets = max(sets, len(best.builder.wholes)) * min(max(growth, 3), 16)

    if best.found.total < top and best.min_count > floor.min_count:
        progress.warn(
            f"Stopped at {counted(best.found.total, 'rule')}: below a count of {best.min_count:,} "
            "the itemsets are very many. To go on, give --min-count or lower --min-confidence."
        )
    return best


def _best_at(job: Job, goal: Goal, options: RuleOptions, top: int, min_size: int) -> Top:
    """The top rules among the sets that meet `goal`, or all their rules if those are fewer."""
    itemsets, plan = job.mine(goal)
    builder = Builder(itemsets, options, min_size)
    search = builder.search
    counts = search.space.table.counts[builder.wholes]
    descending = -np.sort(-counts)
    # A dense set has many rules, so the most frequent few are split first.
    taken = top
    while True:
        least = int(descending[taken - 1]) if taken < len(counts) else goal.min_count
        found = search.find(builder.wholes[counts >= least])
        if found.total >= top:
            break
        if least == goal.min_count:
            return Top(builder, found, least, plan)
        taken *= 16
    highest = np.empty(0, np.int64)
    for rules in found:
        highest = np.sort(np.append(highest, search.space.table.counts[rules[:, 0]]))[-top:]
    least = int(highest[0])
    return Top(builder, search.find(builder.wholes[counts >= least]), least, plan)
