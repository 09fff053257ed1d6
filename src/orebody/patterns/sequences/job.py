"""One mining job: the counted sequences, and the searches made in them."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partitions
from orebody.errors import TooLargeError
from orebody.patterns.baskets import Baskets
from orebody.patterns.items import remarks
from orebody.patterns.items.answer import MOST_ON_A_CLUSTER, Answer, storable_patterns
from orebody.patterns.items.counts import FrequentItems, count_items
from orebody.patterns.items.lookup import find_named
from orebody.patterns.items.top_k import falling_thresholds
from orebody.patterns.items.units import SearchBounds, kth_count
from orebody.patterns.jobs import MINING
from orebody.patterns.sequences.found import FoundPatterns
from orebody.patterns.sequences.kernels.growth import ALL, MAXIMAL
from orebody.patterns.sequences.prefixes import PrefixPlan
from orebody.patterns.sequences.ranked_sequences import RankedSequences, measured, rank_partition
from orebody.patterns.sequences.request import SequenceRequest
from orebody.patterns.sequences.search import Target


class SequenceJob:
    """Counts the items once, and then searches at any number of thresholds."""

    def __init__(self, engine: Engine, baskets: Baskets, request: SequenceRequest) -> None:
        self._engine, self._baskets, self._request = engine, baskets, request
        self._parts = engine.cache(baskets.partitions(engine))
        counts = count_items(engine, self._parts, baskets.from_text, baskets.small)
        remarks.on_input(counts, baskets, request, counted(counts.n_baskets, "sequence"))
        self.item_counts, self._allowed = counts, request.allowed(counts.keys, baskets)
        self.floor = request.threshold(counts.n_baskets)

    def mine(self, min_count: int, budget: int | None = None) -> FoundPatterns:
        """An answer of more patterns than the `budget`, or than the request allows, is refused."""
        engine, request, baskets = self._engine, self._request, self._baskets
        frequent, target, ranked = self._prepare(min_count)
        asked = min(filter(None, (budget, request.max_patterns)), default=None)
        most = asked or storable_patterns(engine)
        answer = Answer(engine, target.limit(most))
        plan = PrefixPlan(engine, target, SearchBounds(most), asked or MOST_ON_A_CLUSTER)
        for parts in plan.packs(ranked) if ranked else ():
            answer.add(parts)
        settings = {
            **vars(request),
            "trimmed": baskets.trimmed,
            "ignore_case": baskets.ignore_case,
            "min_count": min_count,
        }
        return FoundPatterns(answer, frequent, settings, self._parts, engine)

    def count_of_top(self, top: int) -> int:
        """The count of the `top`-th most frequent pattern, or the floor if there are fewer."""
        for count in falling_thresholds(self.item_counts, self._allowed, top, self.floor):
            searches = partial(self._searches, count)
            if kth := kth_count(self._engine, top, searches, lambda packed: packed.counts):
                return kth
        return self.floor

    def _searches(self, min_count: int, bounds: SearchBounds) -> Iterable[Partitions]:
        _, target, ranked = self._prepare(min_count)
        target = target._replace(kind=ALL) if target.kind == MAXIMAL else target
        return PrefixPlan(self._engine, target, bounds, 0).packs(ranked) if ranked else ()

    def _prepare(self, min_count: int) -> tuple[FrequentItems, Target, RankedSequences | None]:
        engine, request, small = self._engine, self._request, self._baskets.small
        frequent = self.item_counts.at_least(min_count, among=self._allowed)
        names = request.with_items
        required = np.unique(find_named(frequent.keys, names, self._baskets)) if names else ()
        target = Target.of(request, min_count, list(map(int, required)))
        if -1 in target.required or not len(frequent.keys):
            return frequent, target, None
        params = {"limits": list(request.limits), "first_only": request.first_only}
        ranking = rank_partition(
            params | {"required": target.required}, {"keys": frequent.keys}, inline=small
        )
        parts = engine.cache(engine.map(ranking, self._parts))
        size, timed = measured(engine, parts, small), any(request.limits)
        return frequent, target, RankedSequences(parts, len(frequent.keys), size, timed)


def mine(engine: Engine, baskets: Baskets, request: SequenceRequest) -> FoundPatterns:
    options = {**vars(request), "sequences": baskets.settings}
    with engine.job(MINING, options, baskets.source):
        job = SequenceJob(engine, baskets, request)
        least = job.count_of_top(request.top) if request.top else job.floor
        try:
            found = job.mine(least)
        except TooLargeError as error:
            if not request.top:
                raise
            raise TooLargeError(
                f"{str(error).splitlines()[0]}\nThe top {request.top:,} keep all that tie with the "
                f"last, at count {least:,}. Try --max-size, --max-gap or --first-only."
            ) from None
        if request.top:
            remarks.on_top(request.top, found.min_count, found.n_sequences)
        if not len(found):
            remarks.on_empty_answer(job.item_counts, found.min_count, "sequence")
        return found
