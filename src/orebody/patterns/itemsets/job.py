"""One mining job: the counted baskets, and the searches made in them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from orebody._support import progress
from orebody.engines.protocol import Engine
from orebody.patterns.baskets import Baskets
from orebody.patterns.items.catalog import Catalog, find_items, make_catalog, rank_baskets
from orebody.patterns.items.census import drop_large, take_census
from orebody.patterns.itemsets import remarks, required
from orebody.patterns.itemsets.answer import Answer
from orebody.patterns.itemsets.best import Best
from orebody.patterns.itemsets.database import Database
from orebody.patterns.itemsets.goal import ALL, MAXIMAL, Goal
from orebody.patterns.itemsets.pieces import CodedSets, Piece, pieces_of
from orebody.patterns.itemsets.plans import eclat
from orebody.patterns.itemsets.plans.choice import Plan, run_plan
from orebody.patterns.itemsets.request import Request
from orebody.patterns.itemsets.result import Itemsets

_COMMON_SUPPORT = 0.3


class _Prepared(NamedTuple):
    catalog: Catalog
    whole: Database
    databases: Iterable[Database]
    """The parts of the whole that hold the wanted sets."""
    partial: bool = False
    """Whether they leave out sets for the sake of `one_of`."""


class Job:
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
        self.census = census = take_census(engine, self._baskets, baskets.from_text, baskets.small)
        remarks.on_input(census, request, baskets)
        self._required = [baskets.spelling(name) for name in request.with_items]

        self._allowed = np.full(len(census.keys), request.only_items is None)
        named = [*(request.only_items or []), *request.with_items]
        for names, allowed in ((named, True), (request.without_items, False)):
            if names:
                rows = find_items(
                    census.keys, [baskets.spelling(name) for name in names], baskets.ignore_case
                )
                self._allowed[rows[rows >= 0]] = allowed

    def mine(self, goal: Goal, most_sets: int | None = None) -> tuple[Itemsets, Plan]:
        """An answer of over `most_sets`, by default the request's limit, is refused."""
        request = self._request
        answer = Answer(self._engine, goal, most_sets or request.max_itemsets)
        settings = {**vars(request), **self._tidying, "min_count": goal.min_count}
        options, plan = eclat.Options(answer.most_sets, request.chunk_size), Plan("eclat", 0)
        if goal.max_size == 1 and not goal.guarded and not self._required:
            catalog = make_catalog(self.census, self._allowed, goal.min_count)
            codes = catalog.ranked_codes()
            answer.hold(
                pieces_of(CodedSets(np.arange(len(codes) + 1), codes, catalog.counts[codes]))
            )
            return Itemsets(answer, catalog, None, settings), plan
        catalog, whole, databases, partial = self._prepare(goal)
        for database in databases:
            # Only Eclat tells guards from the items that extend a set.
            algorithm = "eclat" if partial else request.algorithm
            last = run_plan(self._engine, database, algorithm, options, answer)
            plan = last._replace(passes=plan.passes + last.passes)
        if partial:
            settings["partial"] = True
        return Itemsets(answer, catalog, whole, settings), plan

    def summarize(self, plan: Plan, min_count: int) -> None:
        if top := self._request.top:
            support = min_count / max(1, self.census.n_baskets)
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
        counts = -np.sort(-self.census.counts[self._allowed])
        common = int((counts > _COMMON_SUPPORT * self.census.n_baskets).sum())
        # Where many items are common, the top sets are combinations of a few.
        # Otherwise one round is enough, since the top items alone are `top` sets.
        few = 2 * top.bit_length()
        items = few if common > few // 2 else max(top, few)
        floor, tried = max(goal.min_count, self.census.floor), None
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
            for parts in search(engine, database, goal, eclat.Options(0, best=best)):
                for _, table in engine.collect(parts):
                    best.add(Piece.from_table(table))
        return best.last()

    def _prepare(self, goal: Goal) -> _Prepared:
        engine, catalog = self._engine, make_catalog(self.census, self._allowed, goal.min_count)
        database: Database | None
        database = whole = rank_baskets(engine, self._baskets, catalog)
        if self._required:
            codes = find_items(catalog.keys, self._required, self._ignore_case)
            database = required.with_all(engine, whole, codes, goal)
        if database is None:
            return _Prepared(catalog, whole, [])
        choices = [find_items(catalog.keys, names, self._ignore_case) for names in self._one_of]
        if (ranks := required.rarest_choice(engine, database, choices)) is None:
            return _Prepared(catalog, whole, [database])
        return _Prepared(catalog, whole, required.with_any(engine, database, ranks, goal), True)
