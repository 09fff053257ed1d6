"""One mining job: the counted baskets, and the searches made in them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from orebody._support import progress
from orebody.engines.protocol import Engine
from orebody.patterns.baskets import Baskets
from orebody.patterns.items import remarks
from orebody.patterns.items.counts import FrequentItems, count_items, drop_large
from orebody.patterns.items.lookup import find_items
from orebody.patterns.itemsets.answer import Answer
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.kernels.state import ALL, MAXIMAL
from orebody.patterns.itemsets.packed import CodedSets, PackedItemsets, pack
from orebody.patterns.itemsets.plans import eclat
from orebody.patterns.itemsets.plans.choice import PlanReport, run_plan
from orebody.patterns.itemsets.ranked_baskets import (
    RankedBaskets,
    rank_baskets,
    rarest_choice,
    with_all,
    with_any,
)
from orebody.patterns.itemsets.request import Goal, Request
from orebody.patterns.itemsets.top_k import Best
from orebody.patterns.jobs import MINING

_COMMON_SUPPORT = 0.3


class _Prepared(NamedTuple):
    frequent: FrequentItems
    whole: RankedBaskets
    databases: Iterable[RankedBaskets]
    """The parts of the whole that hold the wanted sets."""
    partial: bool = False
    """Whether they leave out sets for the sake of `one_of`."""


class MiningJob:
    def __init__(
        self, engine: Engine, baskets: Baskets, request: Request, one_of: Sequence[list[str]] = ()
    ) -> None:
        """The searches may skip a set that has no item of some list in `one_of`."""
        self._engine, self._request = engine, request
        self._one_of = one_of if request.algorithm in ("auto", "eclat") else ()
        self._ignore_case = baskets.ignore_case
        self._tidying = {"trimmed": baskets.trimmed, "ignore_case": baskets.ignore_case}
        parts = baskets.partitions(engine)
        if request.max_basket_size is not None:
            parts = engine.map(drop_large({"most": request.max_basket_size}), parts)
        self._baskets = engine.cache(parts)
        self.item_counts = item_counts = count_items(
            engine, self._baskets, baskets.from_text, baskets.small
        )
        remarks.on_input(
            item_counts,
            baskets,
            request.with_items + request.without_items,
            request.max_basket_size,
        )
        self._required = [baskets.spelling(name) for name in request.with_items]

        self._allowed = np.full(len(item_counts.keys), request.only_items is None)
        named = [*(request.only_items or []), *request.with_items]
        for names, allowed in ((named, True), (request.without_items, False)):
            if names:
                rows = find_items(
                    item_counts.keys,
                    [baskets.spelling(name) for name in names],
                    baskets.ignore_case,
                )
                self._allowed[rows[rows >= 0]] = allowed

    def mine(self, goal: Goal, most_sets: int | None = None) -> tuple[FoundItemsets, PlanReport]:
        """An answer of over `most_sets`, by default the request's limit, is refused."""
        request = self._request
        answer = Answer(self._engine, goal, most_sets or request.max_itemsets)
        settings = {**vars(request), **self._tidying, "min_count": goal.min_count}
        options, plan = (
            eclat.SearchOptions(answer.most_sets, request.chunk_size),
            PlanReport("eclat", 0),
        )
        if goal.max_size == 1 and not goal.guarded and not self._required:
            frequent = self.item_counts.at_least(goal.min_count, among=self._allowed)
            codes = frequent.ranked_codes()
            answer.hold(pack(CodedSets(np.arange(len(codes) + 1), codes, frequent.counts[codes])))
            return FoundItemsets(answer, frequent, None, settings), plan
        frequent, whole, databases, partial = self._prepare(goal)
        for database in databases:
            # Only Eclat tells guards from the items that extend a set.
            algorithm = "eclat" if partial else request.algorithm
            last = run_plan(self._engine, database, algorithm, options, answer)
            plan = last._replace(passes=plan.passes + last.passes)
        if partial:
            settings["partial"] = True
        return FoundItemsets(answer, frequent, whole, settings), plan

    def summarize(self, plan: PlanReport, min_count: int) -> None:
        if top := self._request.top:
            support = min_count / max(1, self.item_counts.n_baskets)
            came_to = f"top {top:,} came to support {support:.4g} (count {min_count:,})"
            progress.event("summary", text=came_to)
        progress.event(
            "summary",
            text=str(plan),
            plan=plan.name,
            passes=plan.passes,
            candidates=plan.candidates,
        )

    def count_of_top(self, top: int, goal: Goal) -> int:
        """The count of the `top`-th most frequent set, or `goal`'s own if there are fewer sets.

        Each round takes in more items. Within a round, the search raises its own threshold.
        """
        if goal.kind == MAXIMAL:
            goal = goal._replace(kind=ALL)
        counts = -np.sort(-self.item_counts.counts[self._allowed])
        common = int((counts > _COMMON_SUPPORT * self.item_counts.n_baskets).sum())
        # Where many items are common, the top sets are combinations of a few.
        # Otherwise one round is enough, since the top items alone are `top` sets.
        few = 2 * top.bit_length()
        items = few if common > few // 2 else max(top, few)
        floor, tried = max(goal.min_count, self.item_counts.floor), None
        while tried != floor:
            count = max(int(counts[items]), floor) if items < len(counts) else floor
            if count != tried and (found := self._best_count(top, goal._replace(min_count=count))):
                return found
            tried, items = count, items * (2 if items < 2 * common else 4)
        return goal.min_count

    def _best_count(self, top: int, goal: Goal) -> int | None:
        engine, best = self._engine, Best(top, goal)
        for database in self._prepare(goal).databases:
            search = eclat.in_memory if eclat.fits_in_memory(engine, database) else eclat.by_shuffle
            for parts in search(engine, database, goal, eclat.SearchOptions(0, best=best)):
                for _, table in engine.collect(parts):
                    best.add(PackedItemsets.from_table(table))
        return best.last()

    def _prepare(self, goal: Goal) -> _Prepared:
        engine, frequent = (
            self._engine,
            self.item_counts.at_least(goal.min_count, among=self._allowed),
        )
        database: RankedBaskets | None
        database = whole = rank_baskets(engine, self._baskets, frequent)
        if self._required:
            codes = find_items(frequent.keys, self._required, self._ignore_case)
            database = with_all(engine, whole, codes, goal)
        if database is None:
            return _Prepared(frequent, whole, [])
        choices = [find_items(frequent.keys, names, self._ignore_case) for names in self._one_of]
        if (ranks := rarest_choice(engine, database, choices)) is None:
            return _Prepared(frequent, whole, [database])
        return _Prepared(frequent, whole, with_any(engine, database, ranks, goal), True)


def mine(
    engine: Engine, baskets: Baskets, request: Request, one_of: Sequence[list[str]] = ()
) -> FoundItemsets:
    """See `MiningJob` for `one_of`."""
    with engine.job(MINING, {**vars(request), "baskets": baskets.settings}, baskets.source):
        job = MiningJob(engine, baskets, request, one_of)
        goal = request.goal(job.item_counts.n_baskets)
        if request.top:
            goal = goal._replace(min_count=job.count_of_top(request.top, goal))
        sets, plan = job.mine(goal)
        job.summarize(plan, goal.min_count)
        if not len(sets):
            remarks.on_empty_answer(job.item_counts, goal.min_count)
        return sets.sorted_by_count() if request.top else sets
