"""For each basket, the best items that it lacks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arguments import whole_number
from orebody._support.arrays import one_chunk, texts, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.errors import UsageError
from orebody.patterns.baskets.coded import Coded, nulled
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.items.lookup import places_in
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.rules import rank
from orebody.patterns.rules.apply import matching
from orebody.patterns.rules.apply.per_basket import (
    BasketRows,
    end_of_partition,
    found_rows,
    rows_for_baskets,
    rule_columns,
)
from orebody.patterns.rules.kernels.match import (
    BLOCK,
    WORDS,
    Advice,
    Lists,
    advise,
    advise_by_sums,
    fill_up,
)
from orebody.patterns.rules.measures import COUNTS, EVIDENCE, Contingency
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.sides import NAMES, Places, Sides, only_used, picked

_BATCH_ROWS = 1 << 16
_SUBSETS_TRIED = 8
_SHOWN = ("confidence", "lift", "median_wait")


def advice_for(baskets: Lists, context: Context, fill: bool) -> Iterator[tuple[int, Advice]]:
    """Runs of baskets: where each starts, and its advice, which the next run overwrites."""
    sets, offers = matching.shared_sets(context), matching.shared_array(context, "offers")
    n, rows = context.params["n"], len(baskets.offsets) - 1
    span = BLOCK * max(1, _BATCH_ROWS // (BLOCK * n))
    advice, tally, summed = _no_advice(span, n), _no_advice(BLOCK, 1), "weights" in context.shared
    weights = matching.shared_array(context, "weights") if summed else np.empty(0)
    advised = np.zeros((len(context.shared["items"]), WORDS), np.uint64)
    for run, block in matching.blocks(baskets, context):
        first = run.start - run.start % span
        here = slice(run.start - first, run.stop - first)
        own = _some(advice, here)
        if summed:
            advise_by_sums(sets, offers, weights, block, tally, own)
        else:
            advise(sets, offers, block, advised, own)
        if here.stop == span or run.stop == rows:
            done = _some(advice, slice(here.stop))
            if fill:
                add_best_sellers(baskets, first, done, context)
            yield first, done
            advice.filled[:] = 0


def _no_advice(baskets: int, n: int) -> Advice:
    shape = (baskets, n)
    return Advice(np.empty(shape, np.int32), np.zeros(baskets, np.int32), np.zeros(shape))


def _some(advice: Advice, baskets: slice) -> Advice:
    return Advice(advice.offers[baskets], advice.filled[baskets], advice.scores[baskets])


def add_best_sellers(baskets: Lists, first: int, advice: Advice, context: Context) -> None:
    """Top up the advice of the baskets from number `first` on."""
    offers = matching.shared_array(context, "offers")
    some = baskets._replace(offsets=baskets.offsets[first : first + len(advice.filled) + 1])
    marks = np.full(len(context.shared["items"]), -1, np.int32)
    fill_up(some, offers, offers.shape[1] - context.params["best_sellers"], marks, advice)


def given_items(advice: Advice) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
    """For each item that was given: its basket, its rank from 0, and its offer."""
    given = np.arange(advice.offers.shape[1]) < advice.filled[:, None]
    places, ranks = np.nonzero(given)
    return places, ranks, advice.offers[given]


@task("rules:recommend_items", stage="recommending")
def recommend_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table)
    baskets = matching.in_rule_codes(coded, context)
    for first, advice in advice_for(baskets, context, context.params["best_sellers"] > 0):
        places, ranks, offers = given_items(advice)
        _, items, rules = context.shared["offers"][:, offers]
        sums = {"score": advice.scores[places, ranks]} if "weights" in context.shared else {}
        yield found_rows(coded, places + first, rank=ranks + 1, item=items, rule=rules, **sums)
    yield end_of_partition(coded, baskets, context.shared["items"])


class Recommender:
    """Rules made ready to recommend by one measure; and best sellers too, if `popular`."""

    _task = recommend_items

    def __init__(
        self,
        rules: pa.Table,
        provenance: Provenance,
        by: str,
        item_table: ItemTable | None,
        popular: bool = False,
    ) -> None:
        self.by, self.item_table, self.provenance = by, item_table, provenance
        self.popular, self._best_sellers = popular, 0
        table = rules.combine_chunks()
        if by == EVIDENCE:
            table = table.append_column(by, to_arrow(_evidence(table)))
        sides = Sides.of(table)
        self._items, self._names = sides.items, _item_names(table, sides)
        self._shown = {"score": table.column(by), **rule_columns(table, _SHOWN)}
        self.shared = self._share(table, sides, rank.best_first(table, sides, by))

    def _share(self, rules: pa.Table, sides: Sides, order: NDArray[np.int64]) -> dict[str, Any]:
        """The task's shared arrays. `order` has the best rule first."""
        summed = self.by == EVIDENCE
        antecedents, offers = _all_offers(sides, order) if summed else _offers(sides, order)
        weights = {"weights": values_of(rules, EVIDENCE)[offers[2]]} if summed else {}
        if self.popular:
            offers = np.hstack([offers, self._offer_best_sellers()])
        return {**matching.share(self._items, antecedents), "offers": offers, **weights}

    def params(self, n: int) -> dict[str, int]:
        """For a task that calls `advice_for`."""
        most = max(1, min(whole_number(n, "-n (n=)"), len(self._items)))
        return {"n": most, "best_sellers": self._best_sellers}

    def recommend(self, data: Any, n: int, engine: Engine | None) -> BasketRows:
        step = self._task(self.params(n), self.shared)
        return rows_for_baskets(
            self.provenance, data, step, self._expand, "recommendation", self.item_table, engine
        )

    def _offer_best_sellers(self) -> NDArray[np.int32]:
        """Offers with no antecedent and no rule. Items that no rule has get codes of their own."""
        spelled, names = map(texts, _best_sellers(self.provenance, self._names is not None))
        items = spelled.cast(self._items.type)
        new = to_arrow(places_in(self._items, items) < 0)
        self._items = pa.concat_arrays([self._items, items.filter(new)])
        if self._names is not None:
            names = self.item_table.names_of(items) if self.item_table else names
            others = names.take(pc.index_in(self._items, value_set=items))
            unnamed = pa.nulls(len(self._items) - len(self._names), pa.string())
            self._names = pc.coalesce(pa.concat_arrays([self._names, unnamed]), others)
        self._best_sellers, none = len(items), np.full(len(items), -1)
        return np.array([none, places_in(self._items, items), none], np.int32)

    def _expand(self, found: pa.Table) -> dict[str, Any]:
        item, rule = found.column("item"), found.column("rule")
        columns = {"rank": found.column("rank"), "item": self._items.take(item)}
        if self._names is not None:
            columns["item_name"] = self._names.take(item)
        if self.popular:
            filled = values_of(found, "rule") < 0
            columns["source"] = texts(["rules", "popular"]).take(to_arrow(filled.view(np.int8)))
            rule = nulled(one_chunk(rule), to_arrow(filled))
        columns |= {name: column.take(rule) for name, column in self._shown.items()}
        if "score" in found.column_names:
            columns["score"] = nulled(one_chunk(found.column("score")), one_chunk(rule.is_null()))
        return columns


def _evidence(rules: pa.Table) -> NDArray[np.float64]:
    """What each rule adds to an item's score.

    The cosine discounts items that go with everything, and squaring keeps a large basket's many
    weak rules from outweighing a strong one. Plain sums of confidence do worse than the best rule.
    """
    both, left, right = (values_of(rules, name) for name in COUNTS)
    counts = Contingency(both, left, right, 0)
    weights = (counts.measure("confidence") * counts.measure("cosine")) ** 2
    return np.fmax(weights, np.finfo(float).tiny)  # The kernel takes 0 for no offer.


def _best_sellers(provenance: Provenance, named: bool) -> tuple[Sequence[str], Sequence[str]]:
    """The items and their names. Files from before 0.3.0 have only the commonest, as shown."""
    if provenance.best_sellers or not provenance.commonest:
        return provenance.best_sellers, provenance.best_seller_names or provenance.best_sellers
    if named:
        raise UsageError(
            "These rules were saved with their best sellers' names, but not the items.\n"
            "Mine them again with this version."
        )
    items = [item for item, _ in provenance.commonest]
    return items, items


def _offers(sides: Sides, order: NDArray[np.int64]) -> tuple[SetList, NDArray[np.int32]]:
    """Each rule offers each item of its consequent to the baskets that hold its antecedent.

    Returns the antecedents, and the offers, best first, as three rows: antecedent, item and rule.
    An offer is left out if a better one has the same item, and the same antecedent or a subset.
    """
    offers = _in_order(sides, order)
    pairs = _pairs(offers[0], offers[1]).dictionary_encode()
    # Codes are given out in order of appearance, so a new pair's is above all before it.
    offers = offers[:, np.diff(np.maximum.accumulate(to_numpy(pairs.indices)), prepend=-1) > 0]

    useful, sizes = np.ones(offers.shape[1], np.bool_), np.diff(sides.sets.offsets)[offers[0]]
    for dropped in range(min(sizes.max(initial=0), _SUBSETS_TRIED)):
        rows = np.flatnonzero(useful & (sizes > dropped))
        parts = _less_one_item(sides.sets, dropped)[offers[0, rows]]
        earlier = places_in(pairs.dictionary, _pairs(parts, offers[1, rows]))
        useful[rows] = (earlier < 0) | (earlier > rows)
    return _with_antecedents(sides, offers[:, useful])


def _all_offers(sides: Sides, order: NDArray[np.int64]) -> tuple[SetList, NDArray[np.int32]]:
    """Like `_offers`, but none is left out, and they come item by item."""
    offers = _in_order(sides, order)
    return _with_antecedents(sides, offers[:, rank.lexical_order(offers[1])])


def _in_order(sides: Sides, order: NDArray[np.int64]) -> NDArray[np.int32]:
    consequents = picked(sides.sets, sides.consequents[order])
    rules = np.repeat(order, np.diff(consequents.offsets))
    return np.array([sides.antecedents[rules], consequents.ranks, rules], np.int32)


def _with_antecedents(sides: Sides, offers: NDArray[np.int32]) -> tuple[SetList, NDArray[np.int32]]:
    offers = np.ascontiguousarray(offers)
    antecedents, offers[0] = only_used(sides.sets, offers[0])
    return antecedents, offers


def _pairs(sets: Places, items: NDArray[np.int32]) -> pa.Array:
    return to_arrow(sets.astype(np.int64) << 32 | items)


def _less_one_item(sets: SetList, dropped: int) -> Places:
    """Where each set stands among the others without its item number `dropped`, or -1."""
    long = np.diff(sets.offsets) > dropped
    codes = np.delete(sets.ranks, sets.offsets[:-1][long] + dropped)
    smaller = SetList(sets.offsets - np.append(0, np.cumsum(long)), codes)
    return places_in(sets.keys(), smaller.keys())


def _item_names(rules: pa.Table, sides: Sides) -> pa.Array | None:
    """The items' names by code. Those that are in no consequent are null."""
    if NAMES[1] not in rules.column_names:
        return None
    places, members = np.full(len(sides.items), -1), picked(sides.sets, sides.consequents)
    places[members.ranks] = np.arange(len(members.ranks))
    names = one_chunk(rules.column(NAMES[1])).flatten().cast(pa.string())
    return names.take(nulled(to_arrow(places), to_arrow(places < 0)))
