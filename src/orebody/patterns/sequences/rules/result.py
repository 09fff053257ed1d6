"""`SequentialRules`: association rules whose antecedents are lists of events."""

from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.baskets import Baskets
from orebody.patterns.items.counts import count_items
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.items.thresholds import Share, count_option, parse_share
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.apply import evaluating, matching
from orebody.patterns.rules.apply.per_basket import rows_for_baskets, rule_columns
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.sides import SIDES
from orebody.patterns.sequences.inputs import as_sequences
from orebody.patterns.sequences.packed import StepLists, flattened, items_in, joined
from orebody.patterns.sequences.rules.advice import NextRecommender, list_support
from orebody.patterns.sequences.rules.matcher import Matcher, matching_params, shared_patterns
from orebody.tables.result import Result


class SequentialRules(Rules):
    """Rules of the form "sequences with these events, in this order, go on to have those items".

    They have the columns and methods of `Rules`, counted in sequences. An `antecedent` is a list
    of events. `median_wait` is the usual time from its last event to the `consequent`: in days for
    dates, and in seconds for timestamps.

    >>> import orebody as ob
    >>> rules = ob.sequential_rules([["tea", "cup", "pot"], ["tea", "pot"]], min_count=2)
    >>> [(rule["antecedent"], rule["consequent"], rule["median_wait"]) for rule in rules]
    [([['tea']], ['pot'], 1.5)]
    """

    def evaluate(  # type: ignore[override]
        self,
        sequences: Any,
        *,
        ignore_case: bool = False,
        min_confidence: Share | None = None,
        min_count: int = 1,
        holding: bool = False,
        per_family: int | None = None,
        sort_by: str | None = None,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
        **others: Any,
    ) -> Rules:
        """Like `Rules.evaluate`, on other sequences. It also adds `new_median_wait`.

        >>> import orebody as ob
        >>> rules = ob.sequential_rules([["tea", "pot"]], min_count=1)
        >>> rules.evaluate([["tea", "pot"], ["pot", "tea"]])["new_confidence"].to_pylist()
        [0.5]
        """
        _refuse(others)
        least = self.min_confidence if min_confidence is None else min_confidence
        limits = evaluating.HoldingLimits(
            parse_share(least, "min_confidence", zero=True), count_option(min_count, "min_count")
        )
        table, baskets = self._collected(), _as_read(sequences, ignore_case)
        items, patterns = _patterns(table)
        engine = matching.engine_of(baskets, engine)
        baskets = matching.like_the_mined(baskets, self._provenance, items, item_table)
        with engine.job(MINING, {}):
            parts = engine.cache(baskets.partitions(engine))
            seen = count_items(engine, parts, baskets.from_text)
            matcher = Matcher(engine, parts, items, self.settings)
            both, antecedents, consequents = matcher.counts(joined(patterns)).reshape(3, -1)
            waits = {"new_median_wait": evaluating.without_nan(matcher.waits(patterns[0], both)[0])}
        matched = bool((matching.places_among(items, seen.keys) >= 0).any())
        other_case = bool(matching.in_other_case(items, seen.keys).any())
        matching.warn_of_mismatch(items, matched, other_case)
        counts, total = (both, antecedents, consequents), seen.n_baskets
        table = evaluating.with_new_figures(table, self._provenance, limits, counts, total, waits)
        rules = self._evaluated(table, total, holding, per_family, sort_by)
        return rules.named(item_table) if item_table else rules

    def recommend(  # type: ignore[override]
        self,
        sequences: Any,
        n: int = 5,
        *,
        by: str = "confidence",
        ignore_case: bool = False,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
        **others: Any,
    ) -> Result:
        """For each sequence, up to `n` items that are likely to come next, each with its rule.

        A rule applies if the sequence holds its antecedent, the item has not come since, and the
        time limits still leave room for it after the sequence's last event.

        >>> import orebody as ob
        >>> rules = ob.sequential_rules([["tea", "pot"]], min_count=1)
        >>> [(row["sequence"], row["item"]) for row in rules.recommend([["tea", "pot"], ["tea"]])]
        [(2, 'pot')]
        """
        _refuse(others)
        return self._ready(by, item_table, False).recommend(
            _as_read(sequences, ignore_case), n, engine
        )

    def score(self, *arguments: Any, **options: Any) -> NoReturn:
        """Only for association rules. Use `evaluate` on later sequences.

        >>> import orebody as ob
        >>> ob.sequential_rules([["tea", "pot"]]).score([["tea", "pot"]])  # doctest: +SKIP
        """
        raise UsageError(
            "Only association rules can be scored.\nUse evaluate for sequential rules."
        )

    def _recommender_type(self) -> type[NextRecommender]:
        return NextRecommender

    def supporting(  # type: ignore[override]
        self,
        sequences: Any,
        *,
        ignore_case: bool = False,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
        **others: Any,
    ) -> Result:
        """A row for each sequence and each rule that it holds.

        >>> import orebody as ob
        >>> rules = ob.sequential_rules([["tea", "pot"]], min_count=1)
        >>> list(rules.supporting([["pot", "tea"], ["tea", "pot"]]))
        [{'sequence': 2, 'antecedent': [['tea']], 'consequent': ['pot']}]
        """
        _refuse(others)
        table = (self.named(item_table) if item_table else self)._collected().combine_chunks()
        (items, patterns), shown = _patterns(table), rule_columns(table)
        step = list_support(matching_params(self.settings), shared_patterns(items, patterns[0]))

        def expand(found: pa.Table) -> dict[str, Any]:
            return {name: column.take(found.column("rule")) for name, column in shown.items()}

        data, provenance = _as_read(sequences, ignore_case), self._provenance
        return rows_for_baskets(
            provenance, data, step, expand, "supported rule", item_table, engine
        )


def _refuse(options: dict[str, Any]) -> None:
    for name in (name for name, value in options.items() if value):
        raise UsageError(f"--{name.replace('_', '-')} ({name}=) is not for sequential rules.")


def _as_read(sequences: Any, ignore_case: bool) -> Baskets:
    return as_sequences(sequences, ignore_case=ignore_case)._baskets


def _patterns(rules: pa.Table) -> tuple[pa.Array, list[StepLists]]:
    """The rules' items; and in their codes the whole rules, the antecedents and the consequents."""
    items = items_in(*rules.select(SIDES).columns)
    before, after = (flattened(rules.column(side), items) for side in SIDES)
    places = np.repeat(before.offsets[1:], np.diff(after.offsets))
    whole = StepLists(before.offsets + after.offsets, np.insert(before.ranks, places, after.ranks))
    return items, [whole, before, after]
