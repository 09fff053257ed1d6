"""What can be asked of rules, checked before any data is read, and what they remember of it."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from orebody._support import progress
from orebody.errors import UsageError
from orebody.patterns.items.item_table import CATEGORIES, ItemTable, checked_table
from orebody.patterns.items.lookup import item_names
from orebody.patterns.items.thresholds import Share, count_option, parse_share
from orebody.patterns.rules.measures import COUNTS, EXTRA, STANDARD, measure_names

Correction = Literal["bonferroni", "none"]

_USUAL_SIGNIFICANCE = 0.05
ADVICE = "Raise --min-support or --min-confidence, or try --max-size, --max-consequent 1 or --top."
TAKEN_NAMES = (
    *("antecedent", "consequent", "antecedent_names", "consequent_names", "items", "item_names"),
    *(*COUNTS, *STANDARD, *EXTRA, "family", "family_size"),
    *(f"new_{name}" for name in (*COUNTS, *STANDARD)),
    *("holds", "value", "basket_value", "customers"),
)
"""The columns of rules and itemsets, which a column of groups cannot be called."""


class RuleKeywords(TypedDict, total=False):
    """The keywords of `Itemsets.rules`. `association_rules` takes and describes them too."""

    min_confidence: Share
    min_lift: float | None
    max_consequent: int | None
    antecedent_items: Any
    consequent_items: Any
    measures: str | Iterable[str]
    prune: bool
    significance: Share
    correction: Correction
    families: bool
    per_family: int | None
    sort_by: str | None
    item_table: ItemTable | None
    cross_category: bool


class RuleOptions(NamedTuple):
    min_confidence: float
    min_lift: float | None
    max_consequent: int | None
    antecedent_items: list[str] | None
    consequent_items: list[str] | None
    measures: tuple[str, ...]
    significance: float | None
    """The level to prune at, or None to keep every rule."""
    correction: Correction
    families: bool
    per_family: int | None
    sort_by: str | None
    item_table: ItemTable | None
    cross_category: bool
    best: int | None = None
    """Keep only this many, by `sort_by`."""

    def comparisons(self, tested: int) -> int:
        """What a p-value is multiplied by, to allow for the number of rules."""
        return max(1, tested) if self.correction == "bonferroni" else 1

    def level(self, tested: int) -> float:
        """The highest p-value that survives pruning."""
        return (self.significance or 1) / self.comparisons(tested)


class Provenance(NamedTuple):
    """How some rules were made. It is saved with them, so its field names are a stored format."""

    n_baskets: int
    min_count: int
    min_confidence: float
    min_lift: float | None
    settings: dict[str, Any]
    """The other thresholds and constraints that were given."""
    n_items: int
    """The frequent ones."""
    commonest: list[tuple[str, int]]
    """The most frequent items, as they are shown, with their counts."""
    by_category: bool = False
    significance: float | None = None
    """The level that they were pruned at, if they were."""
    n_tested: int | None = None
    """The rules before pruning."""
    order: str | None = None
    """The column that they are ranked by, within their families if they have any."""
    new_n_baskets: int | None = None
    """The baskets that they were evaluated on."""
    trimmed: bool = False
    """Whether the items were trimmed and put in Unicode NFC, as those of files are."""
    ignore_case: bool = False
    """Whether letter case was ignored."""
    best_sellers: Sequence[str] = ()
    """More of the most frequent items than `commonest` has, as the baskets spell them."""
    best_seller_names: Sequence[str] = ()

    @property
    def noun(self) -> str:
        """What the counts are of."""
        return "sequence" if self.settings.get("sequential") else "basket"


def check_options(given: RuleKeywords) -> RuleOptions:
    if unknown := sorted(set(given) - RuleKeywords.__optional_keys__):
        known = ", ".join(RuleKeywords.__annotations__)
        raise UsageError(f"Rules have no option {unknown[0]!r}. Their options are: {known}.")
    lift, correction = given.get("min_lift"), given.get("correction", "bonferroni")
    if lift is not None and not (isinstance(lift, numbers.Real) and 0 <= lift < math.inf):
        raise UsageError(f"--min-lift (min_lift=) must be a number of at least 0, not {lift!r}.")
    if correction not in ("bonferroni", "none"):
        raise UsageError(f"correction must be bonferroni or none, not {correction!r}.")
    table, crossing = given.get("item_table"), given.get("cross_category", False)
    table = None if table is None else checked_table(table)
    if crossing and not (table and table.categories is not None):
        raise UsageError(f"--cross-category needs {CATEGORIES}.")

    asked, order = given.get("measures", ()), given.get("sort_by")
    asked = [asked] if isinstance(asked, str) else [] if asked is None else list(asked)
    if order is not None and order not in (sortable := (*COUNTS, *STANDARD, *EXTRA)):
        raise UsageError(
            f"Cannot sort by {order!r}. The best always come first, by one of: "
            f"{', '.join(sortable)}."
        )
    measures = measure_names([*asked, order] if order in EXTRA else asked)

    significance = parse_share(given.get("significance", _USUAL_SIGNIFICANCE), "significance")
    prune, per_family = given.get("prune", False), _limit(given.get("per_family"), "per_family")
    if significance != _USUAL_SIGNIFICANCE and not prune:
        progress.warn("--significance has no effect without --prune (prune=True).")
    return RuleOptions(
        min_confidence=parse_share(given.get("min_confidence", 0.5), "min_confidence", zero=True),
        min_lift=None if lift is None else float(lift),
        max_consequent=_limit(given.get("max_consequent"), "max_consequent"),
        antecedent_items=_side(given.get("antecedent_items")),
        consequent_items=_side(given.get("consequent_items")),
        measures=measures,
        significance=significance if prune else None,
        correction=correction,
        families=given.get("families", prune) or per_family is not None,
        per_family=per_family,
        sort_by=order,
        item_table=table,
        cross_category=crossing,
    )


def _limit(value: int | None, name: str) -> int | None:
    return None if value is None else count_option(value, name)


def _side(items: Any) -> list[str] | None:
    return None if items is None else item_names(items)
