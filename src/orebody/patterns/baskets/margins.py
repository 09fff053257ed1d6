"""The lines around a file's baskets: a title or header above them, and a footer below.

Such a line is a stranger, which shares no item with the others, and it is also unlike them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise, takewhile

from orebody.files.read.grid import Row, Values, form_of, usual_width

EDGE_ROWS = 10
"""The most rows that a title or footer may have."""

_NUMBERED = re.compile(r"(\D*?)(\d{1,9})")
_NUMBERS = re.compile(r"[-.,: ]*+\d[-.,: \d]*+")
_LETTER = re.compile(r"[^\W\d_]")
_NAME_PUNCTUATION = set("-'&._/%+ ")
_UNLIKELY = 0.01


class MarginJudge:
    """Judges the rows at the ends of some files by what the other rows are like.

    Args:
        files: The first and last rows of each.
        ids: Whether each basket's first cell is its id.
    """

    def __init__(self, files: Sequence[Sequence[Row]], ids: bool) -> None:
        self._files = files
        # Files' headers share labels with each other, so no first row vouches for another.
        self._later = [row.cells for rows in files for row in rows[1:]]
        middles = (rows[len(rows) // 4 : len(rows) - len(rows) // 4] for rows in files)
        middle = "".join("".join(row.cells) for row in chain.from_iterable(middles))
        self.numeric = bool(_NUMBERS.fullmatch(middle))
        forms = Counter(form_of(row.cells[0]) for rows in files for row in rows if ids)
        usual = {form for form, n in forms.items() if "0" in form and (n > 1 or " " not in form)}
        self._id_forms = usual if 2 * sum(map(forms.__getitem__, usual)) >= forms.total() else set()

    def is_stranger(self, row: Row) -> bool:
        """Where ids or items are numbered, it is enough that the row's are not."""
        if self._id_forms:
            return form_of(row.cells[0]) not in self._id_forms
        if self.numeric:
            return not _NUMBERS.fullmatch("".join(row.cells))
        items = set(filter(None, row.cells))
        most_copies = max(len(self._files), 2, len(self._later) // 10)
        sharing = enumerate(cells for cells in self._later if not items.isdisjoint(cells))
        return all(cells == row.cells and copies < most_copies for copies, cells in sharing)

    def strangers(self, rows: Sequence[Row]) -> list[Row]:
        """Here and below, `rows` run inwards from an end of a file."""
        return list(takewhile(self.is_stranger, rows[: min(EDGE_ROWS, len(rows) // 2)]))

    def strays(self, rows: Sequence[Row]) -> int:
        """How many rows seem not to be baskets."""
        odd = (n for n, row in enumerate(self.strangers(rows), 1) if self._is_odd(row, n == 1))
        return max(odd, default=0)

    @cached_property
    def _baskets(self) -> Counter[tuple[str, ...]]:
        ends = [*self._files, *(rows[::-1] for rows in self._files)]
        every = Counter(tuple(row.cells) for rows in self._files for row in rows)
        return every - Counter(tuple(row.cells) for rows in ends for row in self.strangers(rows))

    @cached_property
    def _items(self) -> Values:
        return Values(chain.from_iterable(self._baskets.elements()))

    def _is_odd(self, row: Row, outermost: bool) -> bool:
        """Whether a stranger is spelled or padded as no basket is, or is too unlikely."""
        if self._id_forms or self.numeric:
            return True
        baskets, items, files = self._baskets, self._items, len(self._files)
        if not items or items.variety == 1:  # Every row is a stranger.
            return False
        # An export pads all of its baskets to one width, or none of them.
        widths, padded = set(map(len, baskets)), any(not cells[-1] for cells in baskets)
        unfit = len(row.cells) not in widths if len(widths) == 1 else padded < (not row.cells[-1])
        if _traits(row.cells) - _traits(items.counts) or (unfit and baskets.total() >= 20):
            return True
        copies = sum(other.cells == row.cells for rows in self._files for other in rows)
        if baskets.total() < 5 or copies > files:
            return False
        # The share of items that occur once is the chance that the next item is new.
        new = (1 + list(items.counts.values()).count(1)) / len(items)
        as_short = sum(n for cells, n in baskets.items() if sum(map(bool, cells)) <= row.filled)
        chance = new ** min(row.filled, 1.5) * (as_short + 1) / (baskets.total() + 1)
        # Further lines, and the ends of many files, give chance more tries.
        return bool(chance < _UNLIKELY / (1 if outermost and copies == files else 10 * files))

    def titles(self, rows: Sequence[Row], spaced: bool) -> int:
        """How many brief strangers an empty line sets apart from unbroken baskets."""
        gaps = [at for at, (a, b) in enumerate(pairwise(rows), 1) if b.first_line > a.end_line]
        apart = max((at for at in gaps[:EDGE_ROWS] if at <= len(self.strangers(rows))), default=0)
        top, below = rows[:apart], len(rows) - apart
        if sum(at > apart for at in gaps) > below // 20:
            return 0
        prose = all((spaced or x.filled <= 2) and _LETTER.search("".join(x.cells)) for x in top)
        lone = below >= 20 and all(row.filled == 1 for row in top)
        return apart if top and prose and (lone or self.strays(rows) >= apart) else 0

    def headers(self, rows: Sequence[Row]) -> int:
        """How many rows lead down to a header, if there is one below any title."""
        strangers = self.strangers(rows)
        if self._id_forms and strangers and strangers[-1].filled > 1:
            return len(strangers)
        if counts_places(rows) and any(x.endswith(".0") for row in rows for x in row.cells):
            return 1  # pandas would have spelled a basket's last number that way too.
        top = takewhile(self.is_stranger, rows[: len(strangers) + 1])
        return next((n for n, row in enumerate(top, 1) if self._has_labels(row, rows[n:])), 0)

    def _has_labels(self, row: Row, below: Sequence[Row]) -> bool:
        """Whether a stranger labels the places in a basket, as `Item 1,Item 2` does."""
        labels, several = list(filter(None, row.cells)), len(self._files) > 1
        if len(labels) <= 2 and labels[-1].lower() == "items":  # As Orebody names the column.
            return True
        numbered = list(filter(None, map(_NUMBERED.fullmatch, labels)))
        if not (numbered and (below or several)) or any(
            any(other.cells[len(row.cells) :]) for other in below
        ):
            return False
        stem = numbered[-1][1]
        places = sorted(int(found[2]) for found in numbered if found[1] == stem)
        others = islice((cells for cells in self._later if labels[0] not in cells), 200)
        if places[0] > 2 or f"{stem}0" in map(form_of, chain.from_iterable(others)):
            return False
        padded = sum(len(other.cells) == len(row.cells) for other in below) >= 0.9 * len(below)
        # A code like `A1` may as well be an item, unless the file is a grid that it heads.
        worded = len(_LETTER.findall(stem)) > 3 and (len(places) > 1 or several)
        counting = len(places) == places[-1] - places[0] + 1 > 1
        return worded or (counting and (places[0] == 0 or (padded and len(places) > 2)))


def counts_places(rows: Sequence[Row]) -> bool:
    """Whether the first row is `0,1,2` above rows just as wide, as pandas would head baskets."""
    first = rows[0].cells if len(rows) > 2 else []
    counting = len(first) > 1 and first == list(map(str, range(len(first))))
    return counting and usual_width(rows[1:]) == len(first) == max(len(x.cells) for x in rows)


def _traits(cells: Iterable[str]) -> set[str]:
    """The classes of character that the cells hold, and those that they start with."""

    def named(character: str) -> str:
        if character.isalnum():
            return "0" if character.isdigit() else "A" if character.isupper() else "a"
        return character if character.isascii() else "a"

    distinct = set(cells) - {""}
    within = set(map(named, set("".join(distinct)) - _NAME_PUNCTUATION))
    return within | {"^" + named(first) for first in {cell[0] for cell in distinct}}
