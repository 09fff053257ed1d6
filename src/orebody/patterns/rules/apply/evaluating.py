"""Counting rules on other baskets than those they came from."""

from collections.abc import Sequence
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
from orebody.patterns.rules.apply import matching, money
from orebody.patterns.rules.measures import COUNTS, Contingency
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.sides import Sides


class HoldingLimits(NamedTuple):
    """What a rule must reach on the new baskets to hold, besides the lift it was mined with."""

    min_confidence: float
    min_count: int


def evaluate(
    rules: pa.Table,
    provenance: Provenance,
    data: Any,
    limits: HoldingLimits,
    item_table: ItemTable | None,
    engine: Engine,
) -> tuple[pa.Table, int]:
    """The rules with the new columns, in place of any earlier ones, and the number of baskets."""
    sides, most_items = Sides.of(rules), provenance.settings.get("max_basket_size")
    baskets = matching.like_the_mined(data, provenance, sides.items, item_table)
    with engine.job(MINING, {}):
        unions, places = sides.unions()
        (of_unions, of_sides), n_baskets = count_sets(
            engine, baskets, sides.items, [unions, sides.sets], most_items
        )
        shared = matching.share(sides.items, unions)
        sums = money.behind_sets(engine, baskets, shared, most_items, int(of_unions.sum()))

    counts = of_unions[places], of_sides[sides.antecedents], of_sides[sides.consequents]
    more = {name: to_arrow(column[places]) for name, column in sums.items()}
    return with_new_figures(rules, provenance, limits, counts, n_baskets, more), n_baskets


def with_new_figures(
    rules: pa.Table,
    provenance: Provenance,
    limits: HoldingLimits,
    counts: tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]],
    n_baskets: int,
    more: dict[str, pa.Array],
) -> pa.Table:
    """The rules with the columns that follow from their new `counts`, and then `more`."""
    earlier = ("holds", *money.COLUMNS, *(n for n in rules.column_names if n.startswith("new_")))
    rules = rules.select([name for name in rules.column_names if name not in earlier])
    measured = Contingency(*counts, n_baskets)
    shares = {name: measured.measure(name) for name in ("support", "confidence", "lift")}
    holds = (counts[0] >= limits.min_count) & (shares["confidence"] >= limits.min_confidence)
    holds &= shares["lift"] >= (provenance.min_lift or 0)
    columns = {
        **{f"new_{name}": to_arrow(count) for name, count in zip(COUNTS, counts, strict=True)},
        **{f"new_{name}": without_nan(share) for name, share in shares.items()},
        "holds": to_arrow(holds),
        **more,
    }
    for name, column in columns.items():
        rules = rules.append_column(name, column)
    progress.note(
        f"{int(holds.sum()):,} of {counted(len(holds), 'rule')} hold on "
        f"{counted(n_baskets, provenance.noun)}, at confidence {limits.min_confidence:.4g}."
    )
    return rules


def without_nan(values: NDArray[np.float64]) -> pa.Array:
    return nulled(to_arrow(values), to_arrow(np.isnan(values)))


def count_sets(
    engine: Engine,
    baskets: Baskets,
    items: pa.Array,
    lists: Sequence[SetList],
    max_basket_size: int | None,
) -> tuple[list[NDArray[np.int64]], int]:
    """The counts of each list's sets, which are codes of `items`, and the number of baskets."""
    parts = baskets.partitions(engine)
    if most := max_basket_size:
        progress.note(f"Leaving out baskets of over {counted(most, 'item')}, as mining did.")
        parts = engine.map(drop_large({"most": most}), parts)
    parts = engine.cache(parts)
    item_counts = count_items(engine, parts, baskets.from_text)
    wanted = pc.is_in(item_counts.keys.cast(pa.string()), items.cast(pa.string()))
    frequent = item_counts.at_least(1, among=to_numpy(wanted))
    other_case = bool(matching.in_other_case(items, item_counts.keys).any())
    matching.warn_of_mismatch(items, len(frequent.keys) > 0, other_case)
    codes = matching.places_among(frequent.keys, items)

    sizes = np.concatenate([np.diff(sets.offsets) for sets in lists])
    members = codes[np.concatenate([sets.ranks for sets in lists])]
    counts = np.zeros(len(sizes), np.int64)
    present = np.minimum.reduceat(members, np.cumsum(sizes) - sizes) >= 0
    if present.any():
        offsets = np.append(0, np.cumsum(sizes[present]))
        ranked = rank_baskets(engine, parts, frequent)
        counts[present] = count_codes(engine, ranked, offsets, members[present.repeat(sizes)])
    ends = np.cumsum([len(sets.offsets) - 1 for sets in lists])
    return np.split(counts, ends[:-1]), item_counts.n_baskets
