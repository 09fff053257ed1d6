"""Which itemsets a search is after."""

from typing import Literal, NamedTuple

Kind = Literal["all", "closed", "maximal"]
KINDS: tuple[Kind, ...] = ("all", "closed", "maximal")
ALL, CLOSED, MAXIMAL = range(3)
ANY_SIZE = 2**31 - 1


class Goal(NamedTuple):
    """All numbers, so that it can travel to volunteers."""

    min_count: int
    kind: int = ALL
    min_size: int = 1
    max_size: int = ANY_SIZE

    @property
    def guarded(self) -> bool:
        """Whether a set can be ruled out by items that its own search would never add."""
        return self.kind != ALL
