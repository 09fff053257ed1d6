"""For each basket, the best items that it lacks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arguments import whole_number
from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded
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
from orebody.patterns.rules.kernels.match import BLOCK, WORDS, Advice, advise
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.sides import NAMES, Places, Sides, only_used, picked

_BATCH_ROWS = 1 << 16
_SUBSETS_TRIED = 8
_SHOWN = ("confidence", "lift", "median_wait")


@task("rules:recommend_items", stage="recommending")
def recommend_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table)
    baskets = matching.in_rule_codes(coded, context)
    sets, offers = matching.shared_sets(context), matching.shared_array(context, "offers")
    n, rows = context.params["n"], len(baskets.offsets) - 1
    span = BLOCK * max(1, _BATCH_ROWS // (BLOCK * n))
    advice = Advice(np.empty((span, n), np.int32), np.zeros(span, np.int32))
    advised = np.zeros((len(context.shared["items"]), WORDS), np.uint64)
    for run, block in matching.blocks(baskets, context):
        first = run.start - run.start % span
        here = slice(run.start - first, run.stop - first)
        advise(sets, offers, block, advised, Advice(advice.offers[here], advice.filled[here]))
        if here.stop == span or run.stop == rows:
            given = np.arange(n) < advice.filled[:, None]
            places, ranks = np.nonzero(given)
            _, items, rules = offers[:, advice.offers[given]]
            yield found_rows(coded, places + first, rank=ranks + 1, item=items, rule=rules)
            advice.filled[:] = 0
    yield end_of_partition(coded, baskets, context.shared["items"])


class Recommender:
    """Rules made ready to recommend by one measure."""

    _task = recommend_items

    def __init__(
        self, rules: pa.Table, provenance: Provenance, by: str, item_table: ItemTable | None
    ) -> None:
        self.by, self.item_table, self._provenance = by, item_table, provenance
        table = rules.combine_chunks()
        sides = Sides.of(table)
        self._items, self._names = sides.items, _item_names(table, sides)
        self._shown = {"score": table.column(by), **rule_columns(table, _SHOWN)}
        self._shared = self._share(table, sides, rank.best_first(table, sides, by))

    def _share(self, rules: pa.Table, sides: Sides, order: NDArray[np.int64]) -> dict[str, Any]:
        """The task's shared arrays. `order` has the best rule first."""
        antecedents, offers = _offers(sides, order)
        return {**matching.share(sides.items, antecedents), "offers": offers}

    def recommend(self, data: Any, n: int, engine: Engine | None) -> BasketRows:
        most = max(1, min(whole_number(n, "-n (n=)"), len(self._items)))
        step = self._task({"n": most}, self._shared)
        return rows_for_baskets(
            self._provenance, data, step, self._expand, "recommendation", self.item_table, engine
        )

    def _expand(self, found: pa.Table) -> dict[str, Any]:
        item, rule = found.column("item"), found.column("rule")
        return {
            "rank": found.column("rank"),
            "item": self._items.take(item),
            **({} if self._names is None else {"item_name": self._names.take(item)}),
            **{name: column.take(rule) for name, column in self._shown.items()},
        }


def _offers(sides: Sides, order: NDArray[np.int64]) -> tuple[SetList, NDArray[np.int32]]:
    """Each rule offers each item of its consequent to the baskets that hold its antecedent.

    Returns the antecedents, and the offers, best first, as three rows: antecedent, item and rule.
    An offer is left out if a better one has the same item, and the same antecedent or a subset.
    """
    consequents = picked(sides.sets, sides.consequents[order])
    rules = np.repeat(order, np.diff(consequents.offsets))
    offers = np.array([sides.antecedents[rules], consequents.ranks, rules], np.int32)
    pairs = _pairs(offers[0], offers[1]).dictionary_encode()
    # Codes are given out in order of appearance, so a new pair's is above all before it.
    offers = offers[:, np.diff(np.maximum.accumulate(to_numpy(pairs.indices)), prepend=-1) > 0]

    useful, sizes = np.ones(offers.shape[1], np.bool_), np.diff(sides.sets.offsets)[offers[0]]
    for dropped in range(min(sizes.max(initial=0), _SUBSETS_TRIED)):
        rows = np.flatnonzero(useful & (sizes > dropped))
        parts = _less_one_item(sides.sets, dropped)[offers[0, rows]]
        earlier = places_in(pairs.dictionary, _pairs(parts, offers[1, rows]))
        useful[rows] = (earlier < 0) | (earlier > rows)
    offers = np.ascontiguousarray(offers[:, useful])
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
    """The names of the items that are in some consequent, by code."""
    if NAMES[1] not in rules.column_names:
        return None
    places, members = np.zeros(len(sides.items), np.int64), picked(sides.sets, sides.consequents)
    places[members.ranks] = np.arange(len(members.ranks))
    return one_chunk(rules.column(NAMES[1])).flatten().take(to_arrow(places)).cast(pa.string())
