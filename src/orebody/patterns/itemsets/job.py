"""One mining job: the counted baskets, and the searches made in them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from orebody._support import progress
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partitions
from orebody.patterns.baskets import Baskets
from orebody.patterns.items import remarks
from orebody.patterns.items.answer import MOST_ON_A_CLUSTER, Answer, storable_patterns
from orebody.patterns.items.counts import FrequentItems, ItemCounts, count_items, drop_large
from orebody.patterns.items.lookup import find_named
from orebody.patterns.items.top_k import falling_thresholds
from orebody.patterns.items.units import SearchBounds, kth_count
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.kernels.state import ALL, MAXIMAL
from orebody.patterns.itemsets.packed import CodedSets, counts_of, pack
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
from orebody.patterns.itemsets.tiny_input import uncut_if_tiny
from orebody.patterns.jobs import MINING


class _Prepared(NamedTuple):
    frequent: FrequentItems
    whole: RankedBaskets
    to_search: Iterable[RankedBaskets]
    """The parts of the whole that hold the wanted sets."""
    partial: bool = False
    """Whether they leave out sets for the sake of `one_of`."""


class MiningJob:
    """Counts the items once, and then searches at any number of thresholds."""

    def __init__(
        self, engine: Engine, baskets: Baskets, request: Request, one_of: Sequence[list[str]] = ()
    ) -> None:
        """The searches may skip a set that has no item of some list in `one_of`."""
        self._engine, self._baskets, self._request = engine, baskets, request
        # Only Eclat tells guards from the items that extend a set, which skipping needs.
        self._one_of = one_of if request.algorithm in ("auto", "eclat") else ()
        to_read = uncut_if_tiny(engine, baskets) if request.algorithm == "auto" else baskets
        self._parts = small_baskets(engine, to_read.partitions(engine), request)
        counts = count_input(engine, self._parts, baskets, request)
        self.item_counts, self._allowed = counts, request.allowed(counts.keys, baskets)

    def mine(self, goal: Goal, most_sets: int | None = None) -> tuple[FoundItemsets, PlanReport]:
        """An answer of over `most_sets`, by default the request's limit, is refused."""
        engine, request = self._engine, self._request
        asked = most_sets or request.max_itemsets
        most = asked or storable_patterns(engine)
        answer = Answer(engine, goal.limit(most))
        plan = PlanReport("eclat" if request.algorithm == "auto" else request.algorithm, 0)
        whole, partial = None, False
        if goal.max_size == 1 and not goal.guarded and not request.with_items:
            # Every plan starts from the item counts, and these are the whole answer.
            frequent = self.item_counts.at_least(goal.min_count, among=self._allowed)
            codes = frequent.ranked_codes()
            answer.hold(pack(CodedSets(np.arange(len(codes) + 1), codes, frequent.counts[codes])))
        else:
            frequent, whole, to_search, partial = self._prepare(goal)
            algorithm = "eclat" if partial else request.algorithm
            options = eclat.SearchOptions(
                SearchBounds(most), asked or MOST_ON_A_CLUSTER, request.chunk_size
            )
            for ranked in to_search:
                last = run_plan(engine, ranked, goal, algorithm, options, answer)
                plan = last._replace(passes=plan.passes + last.passes)
        settings = mined_settings(request, self._baskets, goal.min_count, plan.name)
        settings |= {"partial": True} if partial else {}
        return FoundItemsets(answer, goal, frequent, whole, settings), plan

    def summarize(self, plan: PlanReport, min_count: int, top: int | None) -> None:
        if top:
            remarks.on_top(top, min_count, self.item_counts.n_baskets)
        progress.event(
            "summary",
            text=str(plan),
            plan=plan.name,
            passes=plan.passes,
            candidates=plan.candidates,
        )

    def count_of_top(self, top: int, goal: Goal) -> int:
        """The count of the `top`-th most frequent set, or `goal`'s own if there are fewer sets."""
        if goal.kind == MAXIMAL:
            goal = goal._replace(kind=ALL)
        for count in falling_thresholds(self.item_counts, self._allowed, top, goal.min_count):
            if found := self._kth_count(top, goal._replace(min_count=count)):
                return found
        return goal.min_count

    def _kth_count(self, top: int, goal: Goal) -> int | None:
        engine = self._engine

        def searches(bounds: SearchBounds) -> Iterator[Partitions]:
            for ranked in self._prepare(goal).to_search:
                plan = eclat.in_memory if eclat.fits_in_memory(engine, ranked) else eclat.by_shuffle
                yield from plan(engine, ranked, goal, eclat.SearchOptions(bounds, 0))

        return kth_count(engine, top, searches, lambda packed: counts_of(packed, goal))

    def rank(self, min_count: int) -> tuple[FrequentItems, RankedBaskets]:
        frequent = self.item_counts.at_least(min_count, among=self._allowed)
        return frequent, rank_baskets(self._engine, self._parts, frequent, self._baskets.small)

    def _prepare(self, goal: Goal) -> _Prepared:
        engine, (frequent, whole) = self._engine, self.rank(goal.min_count)
        ranked: RankedBaskets | None = whole
        if names := self._request.with_items:
            ranked = with_all(engine, whole, find_named(frequent.keys, names, self._baskets), goal)
        if ranked is None:
            return _Prepared(frequent, whole, [])
        choices = [find_named(frequent.keys, names, self._baskets) for names in self._one_of]
        if (ranks := rarest_choice(engine, ranked, choices)) is None:
            return _Prepared(frequent, whole, [ranked])
        return _Prepared(frequent, whole, with_any(engine, ranked, ranks, goal), True)


def small_baskets(engine: Engine, parts: Partitions, request: Request) -> Partitions:
    """The baskets within the request's limit on their size, cached."""
    if most := request.max_basket_size:
        parts = engine.map(drop_large({"most": most}), parts)
    return engine.cache(parts)


def count_input(
    engine: Engine, parts: Partitions, baskets: Baskets, request: Request
) -> ItemCounts:
    """Count the items, and tell the user what was found."""
    counts, most = (
        count_items(engine, parts, baskets.from_text, baskets.small),
        request.max_basket_size,
    )
    kept = f" with at most {counted(most, 'item')} each" if most else ""
    remarks.on_input(counts, baskets, request, counted(counts.n_baskets, "basket") + kept)
    if not most and request.max_size != 1:
        remarks.on_giant_baskets(counts)
    return counts


def mined_settings(request: Request, baskets: Baskets, min_count: int, plan: str) -> dict[str, Any]:
    read_as = {"trimmed": baskets.trimmed, "ignore_case": baskets.ignore_case}
    return {**vars(request), **read_as, "min_count": min_count, "algorithm": plan}


def mine(
    engine: Engine, baskets: Baskets, request: Request, one_of: Sequence[list[str]] = ()
) -> FoundItemsets:
    """See `MiningJob` for `one_of`."""
    with engine.job(MINING, {**vars(request), "baskets": baskets.settings}, baskets.source):
        job = MiningJob(engine, baskets, request, one_of)
        goal = request.goal(job.item_counts.n_baskets)
        if request.top:
            goal = goal._replace(min_count=job.count_of_top(request.top, goal))
        found, plan = job.mine(goal)
        job.summarize(plan, goal.min_count, request.top)
        if not len(found):
            remarks.on_empty_answer(job.item_counts, goal.min_count)
        return found
