"""Refusing, before the work is done, rules that have nowhere to go."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orebody._support.wording import counted, size_text
from orebody.engines.protocol import Engine
from orebody.errors import TooLargeError
from orebody.patterns.items.answer import storable_patterns
from orebody.patterns.itemsets.packed import CodedSets
from orebody.patterns.rules.kernels.split import ANTECEDENT, CONSEQUENT, Limits
from orebody.patterns.rules.request import ADVICE

ALWAYS_ALLOWED = 10_000_000
_BYTES_PER_SET, _BYTES_PER_CODE = 72, 8
"""What the table of itemsets takes while it is being built."""
_LONGEST_COUNTED = 300


def table_bytes(rows: int, codes: Any) -> Any:
    return _BYTES_PER_SET * rows + _BYTES_PER_CODE * codes


def most_rules(sizes: NDArray[np.int64], max_consequent: int) -> NDArray[np.float64]:
    """The ways to split a set of each size. Past 300 items it is the figure for 300."""
    sizes = np.minimum(sizes, _LONGEST_COUNTED)
    ways = [
        float(sum(math.comb(size, moved) for moved in range(1, min(size, max_consequent + 1))))
        for size in range(int(sizes.max(initial=0)) + 1)
    ]
    return np.array(ways)[sizes]


def least_rules(sets: CodedSets, item_counts: NDArray[np.int64], limits: Limits) -> float:
    """A lower bound that needs no lookups.

    If a set's rarest item is a confident antecedent alone, so is every subset that holds it.
    """
    offsets, codes, counts = sets
    unsure = np.where(limits.sides == ANTECEDENT | CONSEQUENT, 0, 1)
    rarest = np.minimum.reduceat(item_counts[codes], offsets[:-1])
    sure = (counts / rarest >= limits.min_confidence) & ~np.add.reduceat(
        unsure[codes], offsets[:-1]
    ).astype(bool)
    others = np.diff(offsets)[sure] - 1
    all_moved = (others > 0) & (others <= limits.max_consequent)
    return float(most_rules(others, limits.max_consequent).sum() + all_moved.sum())


class RuleCapacity:
    """What this machine has space for."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.memory = engine, engine.memory

    @cached_property
    def rules(self) -> int:
        """A rule's row is about twice as long as an itemset's."""
        return storable_patterns(self._engine) // 2

    def holds(self, rules: float) -> bool:
        return rules <= ALWAYS_ALLOWED or rules <= self.rules

    def check_rules(self, rules: float, certainty: str) -> None:
        if not self.holds(rules):
            raise TooLargeError(
                f"These thresholds give {certainty} {counted(int(rules), 'rule')}, too many to "
                f"hold or to write here.\n{ADVICE}"
            )

    def check_table(self, rows: int, codes: int) -> None:
        if table_bytes(rows, codes) > self.memory or rows >= 2**30:
            raise TooLargeError(
                f"Making these rules needs the counts of at least {counted(rows, 'itemset')} at "
                f"hand, and the {size_text(self.memory)} set aside for that is too little.\n"
                "Raise --min-support or --memory, or try --max-size or --top."
            )
