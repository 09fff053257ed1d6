"""Counting rules on other baskets than those they came from."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import to_arrow
from orebody._support.wording import counted
from orebody.engines.protocol import Engine
from orebody.patterns.baskets.coded import nulled
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.apply import matching, money
from orebody.patterns.rules.apply.new_baskets import Longs, NewBaskets, basket_limit
from orebody.patterns.rules.measures import COUNTS, Contingency
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.sides import Sides

_ADDED = (
    *(f"new_{name}" for name in (*COUNTS, "support", "confidence", "lift", "median_wait")),
    *("holds", "other_confidence", "other_support", "group_p_value", "group_p_adjusted"),
    *money.COLUMNS,
)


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
    own_group: str | None,
    by_group: bool,
) -> tuple[pa.Table, int]:
    """The rules with the new columns, in place of any earlier ones, and the number of baskets.

    `provenance` has the `new_settings`. `own_group` is any column of groups that the rules have.
    """
    sides, settings = Sides.of(rules), provenance.settings
    baskets = matching.like_the_mined(data, provenance, sides.items, item_table)
    group, groups = settings["group_by"] if by_group else None, None
    with engine.job(MINING, {}):
        new = NewBaskets(engine, baskets, sides.items, basket_limit(settings), group)
        unions, places = sides.unions()
        (of_unions, of_sides), n_baskets = new.counts([unions, sides.sets])
        counts = of_unions[places], of_sides[sides.antecedents], of_sides[sides.consequents]
        sizes: int | Longs = n_baskets
        tests = {}
        if group:
            rules, rows, groups = new.rows_by_group(rules, own_group)
            places, sizes, overall = places[rows], new.sizes_of(groups), counts
            left, right = new.counts_in(sides.sets, sides.places[rows].T, groups)
            counts = new.counts_in(unions, places, groups), left, right
            tests = against_the_rest("confidence", counts[:2], (overall[0][rows], overall[1][rows]))
        more = tests | new.figures(unions, places, groups, counts[0])
    return with_new_figures(rules, provenance, limits, counts, sizes, more), n_baskets


def against_the_rest(
    measure: str, own: tuple[Longs, Longs], overall: tuple[Longs, Longs]
) -> dict[str, pa.Array]:
    """Test a share in each row's group against that in all the others. Pairs are hits and tries."""
    (hits, tries), (all_hits, all_tries) = own, overall
    p_values = Contingency(hits, tries, all_hits, all_tries).fisher(two_sided=True)
    p_values[untested := (tries == 0) | (tries == all_tries)] = np.nan
    with np.errstate(invalid="ignore"):
        columns = {
            f"other_{measure}": (all_hits - hits) / (all_tries - tries),
            "group_p_value": p_values,
            "group_p_adjusted": np.minimum(p_values * np.count_nonzero(~untested), 1),
        }
    return {name: without_nan(column) for name, column in columns.items()}


def with_columns(table: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    """The table with these columns, in place of all that an earlier evaluation added."""
    table = table.select([name for name in table.column_names if name not in _ADDED])
    for name, column in columns.items():
        table = table.append_column(name, column)
    return table


def with_new_figures(
    rules: pa.Table,
    provenance: Provenance,
    limits: HoldingLimits,
    counts: tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]],
    n_baskets: int | Longs,
    more: dict[str, pa.Array],
) -> pa.Table:
    """The rules with the columns that follow from their new `counts`, and then `more`."""
    measured = Contingency(*counts, n_baskets)
    shares = {name: measured.measure(name) for name in ("support", "confidence", "lift")}
    holds = (counts[0] >= limits.min_count) & (shares["confidence"] >= limits.min_confidence)
    holds &= shares["lift"] >= (provenance.min_lift or 0)
    if provenance.significance is not None and provenance.noun == "basket":
        holds &= shares["lift"] > 1  # what pruning claimed, at the least
    columns = {
        **{f"new_{name}": to_arrow(count) for name, count in zip(COUNTS, counts, strict=True)},
        **{f"new_{name}": without_nan(share) for name, share in shares.items()},
        "holds": to_arrow(holds),
        **more,
    }
    where = (
        f"on {counted(n_baskets, provenance.noun)}"
        if isinstance(n_baskets, int)
        else "in their groups"
    )
    untried = np.count_nonzero(counts[1] == 0)
    progress.note(
        f"{int(holds.sum()):,} of {counted(len(holds), 'rule')} hold {where}, at confidence "
        f"{limits.min_confidence:.4g}."
        + f" For {untried:,} of the others, the antecedent never occurs."
        * bool(untried)
    )
    return with_columns(rules, columns)


def without_nan(values: NDArray[np.float64]) -> pa.Array:
    return nulled(to_arrow(values), to_arrow(np.isnan(values)))
