"""Counting rules on other baskets than those they came from."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.protocol import Engine
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.coded import nulled
from orebody.patterns.items.counts import count_items, drop_large
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.itemsets.candidates import SetList, count_codes
from orebody.patterns.itemsets.ranked_baskets import rank_baskets
from orebody.patterns.jobs import MINING
from orebody.patterns.rules import identity, matching, money
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.measures import COUNTS, Contingency
from orebody.patterns.rules.result import HeldRules, Rules
from orebody.patterns.rules.sides import Sides

Counts = NDArray[np.int64]


class Bar(NamedTuple):
    """What a rule must reach to hold."""

    confidence: float
    baskets: int


def evaluate(
    rules: Rules, data: Any, bar: Bar, item_table: ItemTable | None, engine: Engine
) -> Rules:
    facts = rules.facts
    table = rules.collected()
    earlier = ("holds", *money.COLUMNS, *(n for n in table.column_names if n.startswith("new_")))
    table = table.select([name for name in table.column_names if name not in earlier])
    sides = Sides.of(table)
    baskets = identity.like_the_mined(data, facts, sides.items, item_table)
    with engine.job(MINING, {}):
        unions, places = sides.unions()
        (of_unions, of_sides), n_baskets = _count(engine, baskets, sides, unions, facts)
        shared = matching.share(sides.items, unions)
        sums = money.behind_sets(engine, baskets, shared, facts, int(of_unions.sum()))

    counts = of_unions[places], of_sides[sides.antecedents], of_sides[sides.consequents]
    measured = Contingency(*counts, n_baskets)
    shares = {name: measured.measure(name) for name in ("support", "confidence", "lift")}
    holds = (counts[0] >= bar.baskets) & (shares["confidence"] >= bar.confidence)
    holds &= shares["lift"] >= (facts.min_lift or 0)
    columns = {
        **{f"new_{name}": to_arrow(count) for name, count in zip(COUNTS, counts, strict=True)},
        **{f"new_{name}": _without_nan(share) for name, share in shares.items()},
        "holds": to_arrow(holds),
        **{name: to_arrow(column[places]) for name, column in sums.items()},
    }
    for name, column in columns.items():
        table = table.append_column(name, column)
    progress.note(
        f"{int(holds.sum()):,} of {counted(len(holds), 'rule')} hold on "
        f"{counted(n_baskets, 'basket')}, at confidence {bar.confidence:.4g}."
    )
    return HeldRules(table, facts._replace(new_n_baskets=n_baskets))


def _without_nan(values: NDArray[np.float64]) -> pa.Array:
    return nulled(to_arrow(values), to_arrow(np.isnan(values)))


def _count(
    engine: Engine, baskets: Baskets, sides: Sides, unions: SetList, facts: Facts
) -> tuple[list[Counts], int]:
    """The counts of the unions and of the sides, and the number of baskets."""
    parts = baskets.partitions(engine)
    if most := facts.settings.get("max_basket_size"):
        progress.note(f"Leaving out baskets of over {counted(most, 'item')}, as mining did.")
        parts = engine.map(drop_large({"most": most}), parts)
    parts = engine.cache(parts)
    item_counts = count_items(engine, parts, baskets.from_text)
    wanted = pc.is_in(item_counts.keys.cast(pa.string()), sides.items.cast(pa.string()))
    frequent = item_counts.at_least(1, among=to_numpy(wanted))
    identity.check_overlap(len(frequent.keys), sides.items)
    identity.check_case(bool(identity.in_other_case(sides.items, item_counts.keys).any()))
    codes = identity.places_among(frequent.keys, sides.items)

    every = [unions, sides.sets]
    sizes = np.concatenate([np.diff(sets.offsets) for sets in every])
    members = codes[np.concatenate([sets.ranks for sets in every])]
    counts = np.zeros(len(sizes), np.int64)
    present = np.minimum.reduceat(members, np.cumsum(sizes) - sizes) >= 0
    if present.any():
        offsets = np.append(0, np.cumsum(sizes[present]))
        database = rank_baskets(engine, parts, frequent)
        counts[present] = count_codes(engine, database, offsets, members[present.repeat(sizes)])
    return np.split(counts, [len(unions.offsets) - 1]), item_counts.n_baskets
