"""The K most frequent rules, for callers who do not want to guess a support.

Each round mines at a lower threshold, until there are K rules. At first the thresholds are guesses,
and a round gives up if it finds too many itemsets. If the guesses keep failing, each threshold is
the count of the top so many itemsets, which is slower to find but never too low.

The most frequent rules are the likeliest to be pruned, so by default pruning gets more of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.wording import counted
from orebody.errors import TooLargeError
from orebody.patterns.items.top_k import first_guess
from orebody.patterns.itemsets.job import MiningJob
from orebody.patterns.itemsets.plans.choice import PlanReport
from orebody.patterns.itemsets.request import Request
from orebody.patterns.rules.build import RuleBuilder
from orebody.patterns.rules.generate import FoundRules
from orebody.patterns.rules.request import RuleOptions

_SETS_PER_RULE = 8
_LEAST_BUDGET = 200_000
_MOST_SETS_UNASKED = 1_000_000
_MOST_TIES_UNASKED = 100_000
_ENOUGH_FOR_A_TREND = 8
_MOST_LOW_GUESSES = 2
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 16
_PRUNING_GROWTH, _MOST_TO_PRUNE = 4, 100_000


class TopRules(NamedTuple):
    builder: RuleBuilder
    found: FoundRules
    """Most frequent first."""
    min_count: int
    plan: PlanReport
    stopped: bool = False
    """Whether they are fewer than were wanted, because the next would be very many."""


def top_rules(
    job: MiningJob, request: Request, options: RuleOptions, min_size: int, asked: bool
) -> tuple[TopRules, int]:
    """The rules, and the K that they are the top of: the request's, if the caller `asked` for it.

    Otherwise K grows until pruning leaves as many rules, or more rules would leave it fewer.
    """
    wanted = top = request.top or 1
    best = _TopSearch(job, request, options, top, min_size).run(asked)
    if options.significance is not None and not asked:
        last, tried, most = best, top, _survivors(best, options)
        while most < wanted and tried <= last.found.total < _MOST_TO_PRUNE and not last.stopped:
            tried = _PRUNING_GROWTH * last.found.total
            try:
                last = _TopSearch(job, request, options, tried, min_size).run(asked)
                kept = _survivors(last, options)
            except TooLargeError:
                break
            if kept < most:
                break
            if kept > most:
                best = last._replace(stopped=last.stopped and kept < wanted)
                top, most = min(tried, last.found.total), kept
    if best.stopped:
        progress.warn(
            f"Stopped at {counted(best.found.total, 'rule')}: below a count of {best.min_count:,} "
            "there are very many itemsets to split. To go on, give --min-count or --min-support."
        )
    return best, top


def _survivors(rules: TopRules, options: RuleOptions) -> int:
    return rules.builder.splitter.prune(rules.found, options.level(rules.found.total)).total


class _TopSearch:
    def __init__(
        self, job: MiningJob, request: Request, options: RuleOptions, top: int, min_size: int
    ) -> None:
        self._job, self._options = job, options
        self._floor = request.goal(job.item_counts.n_baskets)
        self._top, self._min_size = top, max(2, min_size)
        self._budget = max(_LEAST_BUDGET, _SETS_PER_RULE * top)
        self._most_sets = request.max_itemsets or 2**62

    def run(self, asked: bool) -> TopRules:
        """Unless the caller `asked` for this many, fewer rules are better than a long search."""
        best, sets = self._guessed_rounds(), 0
        while best is None or not self._done(best):
            sets = max(
                4 * sets, _SETS_PER_RULE * self._top, 4 * len(best.builder.wholes) if best else 0
            )
            if best and not asked and sets > _MOST_SETS_UNASKED:
                return best._replace(stopped=True)
            count = self._job.count_of_top(sets, self._floor._replace(min_size=self._min_size))
            try:
                best = self._best_at(count)
            except TooLargeError:
                # The sets that tie at this count can be any number. Those above it are few.
                best = self._best_at(count + 1)
                if not self._done(best) and (asked or not best.found.total):
                    raise
                return best._replace(stopped=not self._done(best))
        if not asked and best.found.total > _MOST_TIES_UNASKED:
            above = self._best_at(best.min_count + 1)
            return above._replace(stopped=True) if above.found.total else best
        return best

    def _done(self, best: TopRules) -> bool:
        return best.found.total >= self._top or best.min_count <= self._floor.min_count

    def _guessed_rounds(self) -> TopRules | None:
        counts = self._job.item_counts.counts
        count = max(first_guess(self._job.item_counts, self._top), self._floor.min_count)
        best, too_low = None, [0]
        while True:
            # Single items cannot explode, however many they are.
            budget = self._budget + int((counts >= count).sum())
            try:
                best = self._best_at(count, min(budget, self._most_sets))
            except TooLargeError:
                too_low.append(count)
            else:
                if self._done(best):
                    return best
                found = _counts(best.builder, best.found, self._top)
                count = max(_extrapolate(found, best.min_count, self._top), self._floor.min_count)
            if count <= too_low[-1]:
                too_high = best.min_count if best else int(counts.max(initial=0))
                count = math.isqrt(too_low[-1] * too_high)
                if len(too_low) > _MOST_LOW_GUESSES or count <= too_low[-1]:
                    return best

    def _best_at(self, count: int, budget: int | None = None) -> TopRules:
        """The top rules among the sets of this count, or all their rules if those are fewer."""
        itemsets, plan = self._job.mine(self._floor._replace(min_count=count), budget)
        builder = RuleBuilder(itemsets, self._options, self._min_size)
        splitter = builder.splitter
        counts = splitter.space.table.counts[builder.wholes]
        order = np.argsort(-counts, kind="stable")
        wholes, negated = builder.wholes[order], -counts[order]

        least = count
        # The sets are split a run at a time, to find the count at which the rules are enough.
        start, end, rules = 0, self._top // splitter.space.longest + 1, 0
        while start < len(wholes):
            found = splitter.find(wholes[start:end])
            if rules + found.total >= self._top:
                least = int(_counts(builder, found, self._top - rules)[-1])
                break
            rules += found.total
            # Rarer sets are longer and have more rules, so the shortfall overstates the need.
            growth = min(_LEAST_GROWTH * math.sqrt(self._top / (rules + 1)), _MOST_GROWTH)
            start, end = end, math.ceil(end * growth)
        found = splitter.find(wholes[: np.searchsorted(negated, -least, "right")])
        return TopRules(builder, found, least, plan)


def _counts(builder: RuleBuilder, found: FoundRules, first: int) -> NDArray[np.int64]:
    """The counts of the first rules."""
    counts = [np.empty(0, np.int64)]
    for rules in found:
        counts.append(builder.splitter.space.table.counts[rules[:first, 0]])
        if (first := first - len(rules)) <= 0:
            break
    return np.concatenate(counts)


def _extrapolate(counts: NDArray[np.int64], threshold: int, top: int) -> int:
    """A threshold for somewhat over `top` rules, if they go on doubling as they last did."""
    if len(counts) < _ENOUGH_FOR_A_TREND:
        return threshold // 2
    step = threshold / max(counts[len(counts) // 2], threshold + 1)
    doublings = math.log2(1.5 * top / len(counts))
    return max(int(threshold * step**doublings), threshold // 4)
