"""What a grid's structure says about its layout.

Baskets are sets drawn from one stock of items: an item turns up at several places in the rows, and
seldom twice in one. The columns of a table keep to their own values, and are independent.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, groupby, pairwise
from typing import Any

from orebody.errors import InputError
from orebody.files.read.grid import NO_VALUE, Values, form_of
from orebody.files.read.separators import list_separator
from orebody.patterns.baskets.items import BRACKETS

Cells = Sequence[str]

PRESENT = ("1", "1.0", "1,0", "true", "t", "yes", "y", "x")
ABSENT = ("0", "0.0", "0,0", "false", "f", "no", "n", "", "?")
FLAGS = {*PRESENT, *ABSENT}
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\(['\"].*\)|(?:frozen)?set\(.*\)", re.DOTALL)
_RESULT_COLUMNS = (
    {"items", "count", "support"},
    {"antecedent", "consequent", "confidence"},
    {"itemsets", "support"},
    {"antecedents", "consequents", "confidence"},
)
_SPMF_FORMATS = {
    "sequence format, in which -1 ends an itemset and -2 a sequence": r".*\d -1 +(-2|[\d<].*)",
    "utility format, items:total:utilities": r"\d[\d ]*:-?[\d.]+:[-\d. ]+(:\d+)?",
}
SOME_ROWS, MANY_ROWS = 10, 20


def refuse_results(name: str, columns: Sequence[object]) -> None:
    """Itemsets and rules, ours or mlxtend's, have lists of items too."""
    if any(map(set(columns).issuperset, _RESULT_COLUMNS)):
        raise InputError(
            f"{name} holds itemsets or rules, not baskets.\nGive the baskets that they came from. "
            'For the rules of itemsets saved as Parquet, call ob.load("FILE.parquet").rules().'
        )


def spmf_format(lines: Sequence[str]) -> str | None:
    """Which of SPMF's formats the lines are in, unless it is the one for baskets."""
    first = [line.strip() for line in lines[:MANY_ROWS] if " " in line.strip()]
    for name, pattern in _SPMF_FORMATS.items():
        if 2 * sum(bool(re.fullmatch(pattern, line)) for line in first) > len(first):
            return name
    return None


def item_separator_of(column: Values, marks: str = ",;|") -> str | None:
    """What separates the items within a column's cells, if they hold whole baskets."""
    cells = list(column.counts)[:500]
    lists = [cell for cell in cells if _BRACKETED.fullmatch(cell)]
    if lists and len(lists) == len(cells) and any(re.search("[,'\"]", cell) for cell in lists):
        return BRACKETS
    return list_separator(cells, marks)


def padding_of(rows: Sequence[Cells]) -> tuple[str, bool] | None:
    """A value that only ever trails rows of one width, and whether it surely is no item."""
    if len(rows) < 2 or len(set(map(len, rows))) > 1 or len(rows[0]) < 2:
        return None
    for pad, _ in Counter(row[-1] for row in rows).most_common(3):
        ends = [row[row.index(pad) :] for row in rows if pad in row]
        if not pad or any(len(set(end)) > 1 for end in ends):
            continue
        repeats = sum(1 < len(end) < len(rows[0]) for end in ends)
        stands_for_none = pad == "0" or bool(NO_VALUE.fullmatch(pad))
        if repeats > 1 or (repeats and stands_for_none):
            return pad, stands_for_none
        numbers = (cell.isdigit() and cell != pad for row in rows for cell in row)
        if stands_for_none and not (pad == "0" and any(numbers)):
            return pad, False
    return None


def are_itemsets(rows: Sequence[Cells]) -> bool:
    """No row repeats, and all but the shortest are another row with one more item."""
    sets = set(map(tuple, rows))
    if not 7 <= len(sets) == len(rows):
        return False
    shortest = min(map(len, sets))
    longer = [items for items in sets if len(items) > shortest]
    return len(longer) > 2 and all(
        any(items[:at] + items[at + 1 :] in sets for at in range(len(items))) for items in longer
    )


def _are_ordered(rows: Sequence[Cells]) -> bool:
    """Whether each row is sorted, by the numbers in its cells if they differ in nothing else."""
    filled = [list(filter(None, row[:50])) for row in rows[:40]]
    orders: list[Callable[[str], Any]] = [str, str.casefold]
    if len(set(map(form_of, set(chain.from_iterable(filled))))) == 1:
        orders.append(lambda cell: (len(cell), cell))
    return any(all(row == sorted(row, key=order) for row in filled) for order in orders)


def _share_within(column: Values, others: Counter[str]) -> float:
    return sum(n for cell, n in column.counts.items() if cell in others) / max(1, len(column))


def holds_no_items(column: Values, others: Values) -> bool:
    """Whether a column holds dates, amounts or ids, and the cells beside it are of another sort."""
    if len(column) < 2 or not others or all("=" in cell for cell in column.counts):
        return False
    if column.kind in ("date", "decimal") and 4 * others.kinds[column.kind] < others.kinds.total():
        return True
    alike = sum(others.forms[form] for form in column.forms)
    if column.kind == others.kind == "integer":  # Such as seconds since 1970.
        return min(map(len, column.counts)) > max(4, *map(len, others.counts)) + 2
    keys = len(column.counts) == len(column) >= 5 and all("0" in form for form in column.forms)
    if keys and not any("0" in form for form in others.forms):
        return True
    return (column.numbered or column.kind == "integer") and 10 * alike < others.forms.total()


def counts_up(column: Values) -> bool:
    """Whether the values number the rows."""
    numbers = [int(cell[:18]) for cell in column.cells if cell.isdecimal()]
    return len(numbers) == len(column) and all(b - a == 1 for a, b in pairwise(numbers))


def starts_with_ids(rows: Sequence[Cells], first: Values, others: Values) -> bool:
    """Whether the rows' first cells stand apart, also where they are spelled like the items."""
    if not others or holds_no_items(first, others):
        return bool(others)
    sizes = [str(sum(map(bool, row)) - 1) for row in rows]
    if len(rows) >= 5 and (counts_up(first) or (first.cells == sizes and len(first.counts) > 1)):
        return True  # They number the rows, or count each row's items.
    if len(rows) < MANY_ROWS or others.variety > 0.5 or "=" in first.cells[0]:
        return False
    if first.variety > 0.95 and others.variety < 0.3:
        return True
    # They may repeat, as customers do, but then they never stand among the items.
    varied = len(first.counts) > 1 and len(others.counts) > 2
    return varied and _share_within(first, others.counts) < 0.02 and not _are_ordered(rows)


def repeating_rows(rows: Sequence[Cells]) -> int:
    """How many hold some value twice."""
    return sum(len({"", *row}) - 1 < len(row) - row.count("") for row in rows)


def is_table(rows: Sequence[Cells], columns: Sequence[Values], headed: bool) -> bool:
    """Whether rows of one width have columns, and are not just baskets of one size."""
    columns = [column for column in columns if len(column) >= 0.9 * len(rows)]
    cells, count = Values(chain.from_iterable(column.cells for column in columns)), len(rows)
    if len(columns) < max(2, 0.6 * len(rows[0])) or all("=" in cell for cell in cells.counts):
        return False
    homes = Counter(chain.from_iterable(column.counts for column in columns))
    elsewhere = Counter({cell: n for cell, n in homes.items() if n > 1})
    if headed and not elsewhere and count >= 3 and cells.variety <= 0.75:
        return True
    repeats = repeating_rows(rows)
    ordered, difference = _are_ordered(rows), _difference(columns, cells)
    letters = len(columns) > 2 and max(map(len, cells.counts)) == 1 and cells.kind == "text"
    if letters and count > 1 and not ordered and any(len(x.counts) == 1 for x in columns[1:-1]):
        return True  # Letters that are typed as baskets would be in order.
    orders = Values(cell for cell, _ in groupby(columns[0].cells))
    if len(columns) == 2 and 3 <= len(orders) < count - 2 and counts_up(orders) and not ordered:
        return True  # Order lines, each order's together.
    # Independent columns would hold so many pairs of equal cells within their rows.
    within = sum(n * n for column in columns for n in column.counts.values())
    expected = (sum(n * n for n in cells.counts.values()) - within) / count / 2
    # Baskets that were drawn with repeats hold as many, but their columns are all alike.
    if 4 * repeats > min(expected, count) and not ordered:
        scale = 2 * repeats > count and len(cells.counts) < MANY_ROWS  # As a survey's answers have.
        return count >= 3 and (scale or difference > 3 * (count >= SOME_ROWS))
    if difference <= (3 if elsewhere or count < 5 else 1.5):
        return False
    if ordered and len(cells.forms) == 1 and len(columns) >= 5:
        return False  # A table whose values are numbered as items, as in FIMI's files.
    varying = [column for column in columns if len(column.counts) > 1 and column.variety < 0.8]
    if any(_share_within(column, elsewhere) < 0.05 for column in varying):
        return _share_within(cells, elsewhere) <= 0.25 or not (ordered or cells.kind == "text")
    # Ids of two kinds may be the same numbers, and yet seldom meet in a row.
    numbers = cells.kind != "text" and count >= MANY_ROWS and 0 < len(varying) <= 3
    return numbers and not ordered and expected < 5


def _difference(columns: Sequence[Values], cells: Values) -> float:
    """How unlike the columns' proportions of values are: chi-squared, in standard deviations."""
    squares = (n * n / cells.counts[x] for column in columns for x, n in column.counts.items())
    freedom = max(1, len(cells.counts) - 1) * (len(columns) - 1)
    return (len(columns) * sum(squares) - len(cells) - freedom) / math.sqrt(2 * freedom)


def is_continuous(column: Values) -> bool:
    """Whether a column's numbers or dates are too many for each to be an item."""
    many = len(column.counts) >= SOME_ROWS and column.variety > 0.5
    if column.kind == "integer":  # An id numbers the rows, and its items are too rare to matter.
        return many and not (column.variety == 1 and _are_ordered([column.cells]))
    return column.kind in ("date", "decimal") and (many or len(column.counts) > MANY_ROWS)
