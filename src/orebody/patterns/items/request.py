"""What every miner can be asked for, checked before any data is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.errors import UsageError
from orebody.patterns.baskets import Baskets
from orebody.patterns.items.lookup import find_named, item_names
from orebody.patterns.items.thresholds import Share, count_option, least_count, parse_share

Kind = Literal["all", "closed", "maximal"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DEFAULT_TOP = 100


@dataclass
class PatternRequest:
    """A miner adds its own fields in a subclass.

    Fields are given as callers write them, and become JSON values, because together they
    identify a checkpointed job.
    """

    min_support: Share | None = None
    min_count: int | None = None
    top: int | None = None
    kind: Kind = "all"
    min_size: int = 1
    max_size: int | None = None
    with_items: list[str] = field(default_factory=list)
    without_items: list[str] = field(default_factory=list)
    only_items: list[str] | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The request in a call's `locals()`, which has an argument for each field."""
        return cls(**{known.name: arguments[known.name] for known in fields(cls)})

    def __post_init__(self) -> None:
        if self.min_support is not None:
            self.min_support = parse_share(self.min_support, "min_support")
        self.with_items = item_names(self.with_items)
        self.without_items = item_names(self.without_items)
        if self.only_items is not None:
            self.only_items = item_names(self.only_items)
        self._check_whole_numbers("min_count", "top", "min_size", "max_size")
        self._check_choice("kind", KINDS)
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

    def take_top(self, sort_by: str | None) -> int | None:
        """How many to keep by `sort_by`, if the search must first find all above the threshold.

        The request then loses its `top`, which would have the search keep the most frequent.
        """
        if sort_by in (None, "count", "support") or not self.has_threshold:
            return None
        top, self.top = self.top, None
        return top

    def threshold(self, total: int) -> int:
        """The least count among `total` baskets. With `top` alone it is 1, until that is found."""
        return least_count(self.min_support, total) if self.min_support else self.min_count or 1

    def allowed(self, keys: pa.Array, baskets: Baskets) -> NDArray[np.bool_]:
        """Which of the baskets' `keys` a pattern may hold."""
        allowed = np.full(len(keys), self.only_items is None)
        named = [*(self.only_items or []), *self.with_items]
        for names, verdict in ((named, True), (self.without_items, False)):
            if names:
                rows = find_named(keys, names, baskets)
                allowed[rows[rows >= 0]] = verdict
        return allowed

    def _check_whole_numbers(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                setattr(self, name, count_option(value, name))

    def _check_choice(self, name: str, choices: tuple[str, ...]) -> None:
        if (value := getattr(self, name)) not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
