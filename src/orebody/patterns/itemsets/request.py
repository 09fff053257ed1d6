"""What the caller of `frequent_itemsets` asked for, and the goal that it sets a search."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from orebody.patterns.items.answer import SizeLimit
from orebody.patterns.items.request import KINDS, PatternRequest
from orebody.patterns.items.thresholds import count_option
from orebody.patterns.itemsets.kernels.state import ALL

Algorithm = Literal["auto", "son", "apriori", "eclat"]
ANY_SIZE = 2**31 - 1
ADVICE = "Raise the threshold, or try --kind closed, --kind maximal, --max-size or --top."


class Goal(NamedTuple):
    """Which itemsets a search is after. All numbers, so that it can travel to volunteers."""

    min_count: int
    kind: int = ALL
    min_size: int = 1
    max_size: int = ANY_SIZE

    @property
    def guarded(self) -> bool:
        """Whether a set can be ruled out by items that its own search would never add."""
        return self.kind != ALL

    def limit(self, most: int) -> SizeLimit:
        advice = "Raise the threshold, or try --max-size." if self.guarded else ADVICE
        return SizeLimit(most, "itemsets", advice)


@dataclass
class Request(PatternRequest):
    max_basket_size: int | None = None
    algorithm: Algorithm = "auto"
    chunk_size: int | None = None
    max_itemsets: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole_numbers("max_basket_size", "chunk_size", "max_itemsets")
        self._check_choice("algorithm", get_args(Algorithm))

    def goal(self, n_baskets: int) -> Goal:
        sizes = min(self.min_size, ANY_SIZE), min(self.max_size or ANY_SIZE, ANY_SIZE)
        return Goal(self.threshold(n_baskets), KINDS.index(self.kind), *sizes)


def least_in_a_group(arguments: dict[str, Any]) -> int:
    """With groups, `min_count` may stand beside `min_support`, as a floor for the small ones.

    This takes it out of a call's `arguments`, since a request has only one threshold.
    """
    if None in (arguments["group_by"], arguments["min_support"], arguments["min_count"]):
        return 1
    least, arguments["min_count"] = arguments["min_count"], None
    return count_option(least, "min_count")
