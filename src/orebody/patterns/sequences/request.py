"""What the caller of `frequent_sequences` asked for."""

from dataclasses import dataclass
from typing import Any

from orebody.errors import UsageError
from orebody.patterns.items.request import PatternRequest
from orebody.patterns.sequences.times import TimeLimits

ADVICE = "Raise the threshold, or try --max-size, --max-gap, --first-only, --kind closed or --top."


@dataclass
class SequenceRequest(PatternRequest):
    min_gap: Any = None
    max_gap: Any = None
    within: Any = None
    first_only: bool = False
    max_patterns: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole_numbers("max_patterns")
        self.min_gap, self.max_gap, self.within = TimeLimits.of(*self.limits)
        self.first_only = bool(self.first_only)
        if any(self.limits) and self.kind != "all":
            raise UsageError(
                f"--kind {self.kind} cannot be exact together with --min-gap, --max-gap or "
                "--within. A longer pattern may then be frequent where a part of it is not, so "
                "trying one more item does not settle it.\nDrop the time limits, or use --kind all."
            )

    @property
    def limits(self) -> TimeLimits:
        return TimeLimits(self.min_gap, self.max_gap, self.within)
