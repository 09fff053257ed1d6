"""What a result tells a person about itself: how it was made, and what its columns mean.

Workbooks and reports are laid out from it. Other formats are for programs, and ignore it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import is_list, text
from orebody.files.write.cells import plain_text

Facts = list[tuple[str, str]]
"""Labels, each with its value."""


class Digits(NamedTuple):
    """How a number is shown. What is stored is not rounded to this."""

    decimals: int
    percent: bool = False

    @property
    def least(self) -> float:
        """A smaller number would be mistaken for 0, and so is shown with an exponent."""
        return 0.5 / 10.0 ** (self.decimals + 2 * self.percent)

    def text(self, number: float) -> str:
        """
        >>> PERCENT.text(0.5432), AMOUNT.text(1234.5), AMOUNT.text(0.00012)
        ('54.3%', '1,234.50', '1.2e-04')
        """
        fixed = f",.{self.decimals}{'%' if self.percent else 'f'}"
        return format(number, ".1e" if 0 < abs(number) < self.least else fixed)


WHOLE, AMOUNT, FINE = Digits(0), Digits(2), Digits(4)
PERCENT, FINE_PERCENT = Digits(1, percent=True), Digits(2, percent=True)


class Meaning(NamedTuple):
    sentence: str
    digits: Digits | None = None


def with_checked(name: str, meaning: Meaning) -> dict[str, Meaning]:
    """A mined figure, and beside it the one that `evaluate` adds."""
    checked = meaning._replace(sentence=f"The same as {name}, in the data that it was checked on.")
    return {name: meaning, f"new_{name}": checked}


class Legend(NamedTuple):
    name: str
    """What the rows are, such as "Rules"."""
    title: str
    facts: Facts
    columns: Mapping[str, Meaning]
    """In the order to show them. The result need not have them all."""

    def with_source(self, source: str | None) -> "Legend":
        """`source` says what was read, which a result does not know."""
        return self._replace(facts=[("Read", source), *self.facts]) if source else self

    def order(self, names: Sequence[str]) -> list[str]:
        known = [name for name in self.columns if name in names]
        return known + [name for name in names if name not in self.columns]

    def meaning(self, name: str) -> Meaning:
        return self.columns.get(name, Meaning(""))


def items_text(column: pa.Array) -> pa.StringArray:
    """Itemsets as "a + b", and sequences of them as "a + b → c"."""
    if not is_list(column.type):
        return plain_text(column)
    lists = pa.concat_arrays([column])  # Drops the items that lie beyond a slice.
    members = pc.fill_null(items_text(lists.values), text(""))
    spelled = pa.ListArray.from_arrays(lists.offsets, members, mask=lists.is_null())
    return pc.binary_join(spelled, text(" → " if is_list(column.type.value_type) else " + "))
