"""Rows for each sequence: what it is likely to do next, and the rules that it supports."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.rules.apply.per_basket import end_of_partition, found_rows
from orebody.patterns.rules.apply.recommending import Recommender
from orebody.patterns.rules.kernels.match import Lists
from orebody.patterns.rules.sides import Sides, distinct, picked
from orebody.patterns.sequences.kernels.following import Offers, choose_offers
from orebody.patterns.sequences.packed import flattened
from orebody.patterns.sequences.rules.matcher import (
    PartitionMatches,
    matching_params,
    shared_patterns,
)


def _end(coded: Coded, matches: PartitionMatches, context: Context) -> pa.Table:
    in_rule_codes = Lists(coded.offsets.astype(np.int64), matches.recoded[coded.codes])
    return end_of_partition(coded, in_rule_codes, context.shared["items"])


@task("sequences:list_support", stage="finding supporting sequences")
def list_support(part: Partition, context: Context) -> Iterator[pa.Table]:
    matches = PartitionMatches(coded := Coded.of(part.table), context)
    for rows in matches:
        order = np.lexsort((rows[:, 1], rows[:, 0]))
        yield found_rows(coded, rows[order, 0], rule=rows[order, 1])
    yield _end(coded, matches, context)


@task("sequences:recommend_next", stage="recommending")
def recommend_next(part: Partition, context: Context) -> Iterator[pa.Table]:
    shared, n = context.shared, context.params["n"]
    matches = PartitionMatches(coded := Coded.of(part.table), context, still_open=True)
    by_pattern, numbers, codes = (
        frozen(shared[name], np.int32) for name in ("by_pattern", "numbers", "codes")
    )
    offers = Offers(by_pattern, numbers, codes, repeats=not context.params["first_only"])
    scratch = np.full((3, len(shared["items"])), -1, np.int32)
    for rows in matches:
        most = min(
            n * len(np.unique(rows[:, 0])), int(np.diff(offers.by_pattern)[rows[:, 1]].sum())
        )
        out = np.empty((most, 3), np.int32)
        size = choose_offers(matches.data.steps, matches.headers, rows, offers, n, scratch, out)
        places, ranks, chosen = out[:size].T.astype(np.int64)
        item, rule = offers.items[chosen], shared["rules"][chosen]
        yield found_rows(coded, places, rank=ranks.copy(), item=item, rule=rule)
    yield _end(coded, matches, context)


class NextRecommender(Recommender):
    """A rule applies while its antecedent's latest match can still go on."""

    _task = recommend_next

    def params(self, n: int) -> dict[str, Any]:
        return super().params(n) | matching_params(self.provenance.settings)

    def _share(self, rules: pa.Table, sides: Sides, order: NDArray[np.int64]) -> dict[str, Any]:
        antecedents, places = distinct(flattened(rules.column("antecedent"), sides.items))
        consequents = picked(sides.sets, sides.consequents[order])
        offering = np.repeat(order, np.diff(consequents.offsets))
        numbers = np.argsort(places[offering], kind="stable")
        return {
            **shared_patterns(sides.items, antecedents),
            "by_pattern": places[offering][numbers].searchsorted(range(len(antecedents.offsets))),
            "numbers": numbers,
            "codes": consequents.ranks,
            "rules": offering,
        }
