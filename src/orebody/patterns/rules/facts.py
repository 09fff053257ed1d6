"""What a set of rules remembers of how it was made. It is saved with them, as JSON."""

from typing import Any, NamedTuple


class Facts(NamedTuple):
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
