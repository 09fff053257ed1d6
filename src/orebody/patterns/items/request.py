"""What every miner can be asked for, checked before any data is read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args

from orebody.errors import UsageError
from orebody.patterns.items.lookup import item_names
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

    min_support: Share | None
    min_count: int | None
    top: int | None
    kind: Kind
    min_size: int
    max_size: int | None
    with_items: list[str]
    without_items: list[str]
    only_items: list[str] | None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The request in a call's `locals()`, which has an argument for each field."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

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

    def threshold(self, total: int) -> int:
        """The least count among `total` baskets. With `top` alone it is 1, until that is found."""
        return least_count(self.min_support, total) if self.min_support else self.min_count or 1

    def _check_whole_numbers(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                setattr(self, name, count_option(value, name))

    def _check_choice(self, name: str, choices: tuple[str, ...]) -> None:
        if (value := getattr(self, name)) not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
