"""What the caller of `frequent_itemsets` asked for, checked before any data is read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from orebody.errors import UsageError
from orebody.patterns.items.thresholds import Share, count_option, least_count, parse_share
from orebody.patterns.itemsets.goal import ANY_SIZE, KINDS, Goal, Kind
from orebody.patterns.itemsets.plans.choice import ALGORITHMS, Algorithm

DEFAULT_TOP = 100
_WHOLE_NUMBERS = (
    "min_count",
    "top",
    "min_size",
    "max_size",
    "max_basket_size",
    "chunk_size",
    "max_itemsets",
)


def item_names(items: Any) -> list[str]:
    """One item or several, by spelling."""
    several = isinstance(items, Iterable) and not isinstance(items, str | bytes)
    return list(dict.fromkeys(map(str, items if several else [] if items is None else [items])))


@dataclass
class Request:
    """Fields are given as callers write them, and become JSON values, because together they
    identify a checkpointed job."""

    min_support: Share | None
    min_count: int | None
    top: int | None
    kind: Kind
    min_size: int
    max_size: int | None
    algorithm: Algorithm
    with_items: list[str]
    without_items: list[str]
    only_items: list[str] | None
    max_basket_size: int | None
    chunk_size: int | None
    max_itemsets: int | None

    def __post_init__(self) -> None:
        if self.min_support is not None:
            self.min_support = parse_share(self.min_support, "min_support")
        self.with_items = item_names(self.with_items)
        self.without_items = item_names(self.without_items)
        if self.only_items is not None:
            self.only_items = item_names(self.only_items)
        for name in _WHOLE_NUMBERS:
            if (value := getattr(self, name)) is not None:
                setattr(self, name, count_option(value, name))
        for name, choices in (("kind", KINDS), ("algorithm", ALGORITHMS)):
            if getattr(self, name) not in choices:
                raise UsageError(
                    f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}."
                )
        if self.min_support is not None and self.min_count is not None:
            raise UsageError("Give --min-support or --min-count, not both.")
        if self.max_size is not None and self.min_size > self.max_size:
            raise UsageError(
                f"--min-size {self.min_size} is above --max-size {self.max_size}. Change one."
            )
        if both := [name for name in self.with_items if name in self.without_items]:
            raise UsageError(
                f"The item {both[0]!r} is both required and excluded. Keep one of the two."
            )
        if not self.has_threshold and self.top is None:
            self.top = DEFAULT_TOP

    @property
    def has_threshold(self) -> bool:
        return self.min_support is not None or self.min_count is not None

    def goal(self, n_baskets: int) -> Goal:
        """With `top` alone, the count is still to be found, and this is its floor."""
        min_count = least_count(self.min_support, n_baskets) if self.min_support else self.min_count
        sizes = min(self.min_size, ANY_SIZE), min(self.max_size or ANY_SIZE, ANY_SIZE)
        return Goal(min_count or 1, KINDS.index(self.kind), *sizes)
