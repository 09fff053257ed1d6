"""What a grid's structure says about its layout.

Baskets are sets drawn from one stock of items: an item turns up at several places in the rows, and
seldom twice in one. A column of ids or dates stands apart from that stock, and the columns of a
table each keep to their own values.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, compress, groupby, islice, pairwise

from orebody.errors import InputError
from orebody.files.read.grid import NO_VALUE, Values, columns_of, form_of

Rows = Sequence[Sequence[str]]

PRESENT = ("1", "1.0", "1,0", "true", "t", "yes", "y", "x")
ABSENT = ("0", "0.0", "0,0", "false", "f", "no", "n", "", "?")
FLAGS = {*PRESENT, *ABSENT}
FEW_ROWS, SOME_ROWS, MANY_ROWS = 5, 10, 20
JUDGED_COLUMNS = 12
_SORTED_CELLS = 800
_CUT_BRACKETS = re.compile(r"[(\[{][^()\[\]{}\n]*+\n[^()\[\]{}]*+[)\]}]|^<.*\n(?s:.*)>$")
_WITH_NUMBER = re.compile(r".+(:[-\d.e]+|\[[\d.]+\])")
_RESULT_COLUMNS = (
    {"items", "count", "support"},
    {"antecedent", "consequent", "confidence"},
    {"itemsets", "support"},
    {"antecedents", "consequents", "confidence"},
)
_SPMF_FORMATS = {
    "sequence format, in which -1 ends an itemset and -2 a sequence": r".*\s(-2|-1\s+[\d<].*)",
    "utility format, items:total:utilities": r"\d[\d\s]*+:-?[\d.]+:[-\d.\s]+(:\d+)?",
    "output format, which holds patterns and their counts": r".*#SUP: .*",
}


def refuse_results(name: str, columns: Sequence[object]) -> None:
    """Itemsets and rules, ours or mlxtend's, have lists of items too."""
    if any(map(set(columns).issuperset, _RESULT_COLUMNS)):
        raise InputError(
            f"{name} holds itemsets or rules, not baskets.\nGive the baskets that they came from. "
            'For the rules of itemsets saved as Parquet, call ob.load("FILE.parquet").rules().'
        )


def spmf_format(lines: Sequence[str]) -> str | None:
    """Which of SPMF's formats the lines are in, unless it is the one for baskets."""
    first = [line.strip() for line in lines[:MANY_ROWS] if line.split(None, 1)[1:]]
    marked = [line for line in first if "-" in line or ":" in line]
    for name, pattern in _SPMF_FORMATS.items():
        if 2 * sum(bool(re.fullmatch(pattern, line)) for line in marked) > len(first):
            return name
    return None


def are_itemsets(rows: Rows) -> bool:
    """No row repeats, and all but the shortest are another row with one more item."""
    sets = set(map(tuple, rows))
    shortest = min(map(len, sets), default=0)
    longer = [items for items in sets if len(items) > shortest]
    grown = (any(x[:at] + x[at + 1 :] in sets for at in range(len(x))) for x in longer)
    return 7 <= len(sets) == len(rows) and len(longer) > 2 and all(grown)


def padding_of(rows: Rows) -> tuple[str, bool]:
    """A value that only ever trails rows of one width, or "", and whether it surely is no item."""
    regular = len(rows) > 1 and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    for pad, _ in Counter(row[-1] for row in rows if regular).most_common(3):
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
    return "", False


def remark_of(rows: Rows) -> str:
    """A value that every row has last, or in the same column, though the rows are unsorted; or "".

    The first row is passed over, since it may be a header. Some true items keep their place too,
    and are let be: one that starts every row, as a home page does, and one such as `veil=p`.
    """
    rows = list(filter(any, rows[1:]))
    if len(rows) < MANY_ROWS or len({row[0] for row in rows}) < FEW_ROWS:
        return ""
    ends = [next(filter(None, reversed(row))) for row in rows]
    columns = [*islice(zip(*rows, strict=False), 1, JUDGED_COLUMNS), ends]
    constant = [x[0] for x in columns if x[0] and "=" not in x[0] and len(set(x)) == 1]
    return constant[0] if constant and not are_sorted(rows) else ""


def are_sorted(rows: Rows) -> bool:
    """Whether each row is in order: of its numbers, of its text, or of either reversed."""
    filled = [list(filter(None, row)) for row in rows[:: 1 + sum(map(len, rows)) // _SORTED_CELLS]]
    orders: list[Callable[[list[str]], list[str]]] = [sorted, partial(sorted, key=str.casefold)]
    if len(set(map(form_of, {cell for row in filled[:3] for cell in row}))) == 1:
        orders.insert(0, lambda row: sorted(sorted(row), key=len))
    steps = (1, -1) if len(filled) >= SOME_ROWS else (1,)
    return any(
        all(row[::step] == order(row) for row in filled) for step in steps for order in orders
    )


def are_numbered_items(rows: Rows) -> bool:
    """Whether a table's values have been numbered as items already, as in FIMI's files."""
    first = rows[0]
    numbered = len(set(first)) == len(first) >= 5 and len(set(map(form_of, first))) == 1
    return numbered and not repeating_rows(rows[:MANY_ROWS]) and are_sorted(rows)


def repeating_rows(rows: Rows) -> int:
    """How many hold some value twice."""
    return sum(len({"", *row}) - 1 < len(row) - row.count("") for row in rows)


def counts_up(cells: Sequence[str]) -> bool:
    """Whether the values number the rows. A sample skips once, to the end of its file."""
    numbers = [int(cell[:18]) for cell in cells if cell.isdecimal()]
    skips = sum(b - a != 1 for a, b in pairwise(numbers))
    return len(numbers) == len(cells) and skips <= (len(cells) > MANY_ROWS)


def differs_in_form(column: Values, others: Values) -> bool:
    """Whether a column holds dates, amounts or ids, and the cells beside it are of another sort."""
    if len(column) < 2 or not others or all("=" in cell for cell in column.counts):
        return False
    if column.kind in ("date", "decimal") and 4 * others.kinds[column.kind] < others.kinds.total():
        return True
    if column.kind == others.kind == "integer":  # Such as seconds since 1970.
        return min(map(len, column.counts)) > max(4, *map(len, others.counts)) + 2
    if not any("0" in form for form in others.forms) and column.variety == 1:
        return all("0" in form for form in column.forms) and (
            len(column) >= FEW_ROWS or column.numbered
        )
    alike = sum(others.forms[form] for form in column.forms)
    return (column.numbered or column.kind == "integer") and 10 * alike < others.forms.total()


def _keeps_to_itself(column: Values, others: Values) -> bool:
    """Whether a column's many cells hardly ever turn up among others, though values repeat."""
    shared = sum(n for cell, n in column.counts.items() if cell in others.counts)
    repeating = others.variety <= 0.5 or column.variety <= 0.05
    varied = len(column.counts) > 1 and len(others.counts) > 2 and repeating
    return varied and len(column) >= MANY_ROWS and shared < 0.02 * len(column)


def _starts_with_ids(rows: Rows, first: Values, others: Values) -> bool:
    """Whether first cells that are spelled like the items stand apart all the same."""
    if len(rows) < FEW_ROWS or "=" in first.cells[0] or not others:
        return False
    if counts_up(first.cells):
        return True
    if len(rows) >= MANY_ROWS and first.variety > 0.95 and others.variety < 0.3:
        return True
    return _keeps_to_itself(first, others) and not are_sorted(rows)


def _leading_numbers(rows: Rows) -> int:
    """How many numbers start rows of several sizes, and end with that size or before all words."""
    filled = [list(filter(None, row)) for row in rows[: 5 * MANY_ROWS]]
    if len(filled) < FEW_ROWS or len(set(map(len, filled))) == 1:
        return 0
    for count in range(1, min(FEW_ROWS, 1 + min(map(len, filled)))):
        if not all(row[count - 1].isdecimal() for row in filled):
            break
        later = (cell for row in filled for cell in row[count:])
        sized = all(row[count - 1] == str(len(row) - count) for row in filled)
        if sized or (count > 1 and not any(cell[0].isdigit() for cell in later)):
            return count
    return 0


def are_pairs(rows: Rows) -> bool:
    """Whether each item has a quantity or a time: in the next cell, or as in libsvm's `7:2`."""
    filled = [list(filter(None, row))[1:] for row in rows[:MANY_ROWS]]
    joined = all(map(_WITH_NUMBER.fullmatch, chain(*filled))) and len(set(map(len, filled))) > 1
    turns = {(at + cell.isdecimal()) % 2 for row in filled for at, cell in enumerate(row)}
    return (joined or len(turns) == 1) and sum(len(row) > 2 for row in filled) > 2


def cuts_brackets(rows: Rows) -> bool:
    """Whether many rows have brackets that open in one cell, and close in a later one."""
    lines = ["\n".join(row) for row in rows[:MANY_ROWS]]
    return 4 * sum(map(bool, map(_CUT_BRACKETS.search, lines))) > len(lines)


def other_columns(rows: Rows) -> list[bool]:
    """Which of the first columns hold no items."""
    odd = [True] * _leading_numbers(rows)
    few = rows[:: 1 + len(rows) // MANY_ROWS]
    alike = all(cell.isdecimal() and len(cell) < 7 for row in few for cell in row[:JUDGED_COLUMNS])
    for place in range(len(odd), JUDGED_COLUMNS):
        leading = all(odd)
        some = rows if leading else few
        column = Values(row[place] for row in some if len(row) > place)
        if 2 * len(column) < max(1, len(some)) or (alike and not leading):
            break
        kept = [not is_odd for is_odd in odd] + [False] + [True] * JUDGED_COLUMNS
        others = Values(chain.from_iterable(compress(row, kept) for row in some))
        ids = leading and _starts_with_ids([row[place:] for row in rows], column, others)
        odd.append(ids or differs_in_form(column, others))
    return odd


def ends_with_ids(rows: Rows) -> bool:
    """Whether the last cells of rows, and not their first ones, are ids, dates or amounts."""
    filled = [cells for row in rows if (cells := list(filter(None, row)))]
    last = Values(row[-1] for row in filled)
    coded = last.kind in ("integer", "text") and last.variety < 0.95  # Such as a zip code.
    if coded or len(last) < 3 or max(map(len, filled)) < 3:
        return False
    before = Values(chain.from_iterable(row[:-1] for row in filled))
    numbered = len(last) >= FEW_ROWS and counts_up(last.cells)
    return (numbered or differs_in_form(last, before)) and not any(other_columns(rows)[:1])


def is_table(rows: Rows, headed: bool) -> bool:
    """Whether rows of one width have columns, and are not just baskets of one size."""
    count, columns = len(rows), columns_of(rows)
    if headed and len({x.kind == "text" for x in columns if 2 * len(x) > count}) > 1:
        return True  # Words in one column, and numbers in another.
    if 4 * len(columns[0]) < 3 * count and differs_in_form(columns[0], columns[-1]):
        return True  # Order lines with each id on its first line only.
    columns = [column for column in columns if len(column) >= 0.9 * count]
    cells = Values(chain.from_iterable(column.cells for column in columns))
    if len(columns) < max(2, 0.6 * len(rows[0])) or all("=" in cell for cell in cells.counts):
        return False
    in_order = are_sorted(rows)
    if not in_order and _repeats_like_a_table(rows, columns, cells):
        return True
    homes = Counter(chain.from_iterable(column.counts for column in columns))
    recurring = [cell for cell, n in cells.counts.items() if n > 1]
    moving = sum(homes[cell] > 1 for cell in recurring)
    if headed and count > 2 and not moving and cells.variety <= 0.75:
        return True
    # Baskets in one order may keep their items apart for a while, but not for long.
    one_series = cells.kind == "text" and len(cells.forms) == 1
    least = MANY_ROWS if one_series else FEW_ROWS
    long = (count >= least and cells.variety <= 0.6) or len(recurring) >= 2 * MANY_ROWS
    if long and len(recurring) > len(columns) and 20 * moving <= len(recurring):
        return True
    kinds = {next(iter(x.kinds)) == "text" for x in columns if len(x.kinds) == 1}
    if len(kinds) > 1 and count > 2 and not in_order:
        return True
    grouping = (x for x in columns if not in_order or all(homes[cell] == 1 for cell in x.counts))
    if any(map(_groups_the_rows, grouping)):
        return True
    return not in_order and any(_is_apart(column, columns, cells) for column in columns)


def _repeats_like_a_table(rows: Rows, columns: Sequence[Values], cells: Values) -> bool:
    """Independent columns often hold equal cells in one row."""
    count, repeats = len(rows), repeating_rows(rows)
    within = sum(n * n for column in columns for n in column.counts.values())
    expected = (sum(n * n for n in cells.counts.values()) - within) / count / 2
    if 4 * repeats <= min(expected, count):
        return False
    # So do baskets that were drawn with repeats, but their columns are all alike, by chi-squared.
    squares = (n * n / cells.counts[x] for column in columns for x, n in column.counts.items())
    freedom = max(1, len(cells.counts) - 1) * (len(columns) - 1)
    deviations = (len(columns) * sum(squares) - len(cells) - freedom) / math.sqrt(2 * freedom)
    scale = 2 * repeats > count and len(cells.counts) < MANY_ROWS  # As a survey's answers have.
    return count > 2 and (scale or deviations > 3 * (count >= SOME_ROWS))


def _groups_the_rows(column: Values) -> bool:
    """Whether each value's rows stand together, as an order's lines do."""
    runs = [cell for cell, _ in groupby(column.cells)]
    if len(runs) >= MANY_ROWS and are_sorted([runs]):
        return True
    longer = len(runs) - list(column.counts.values()).count(1)
    telling = counts_up(runs) or (longer > 2 and len(column) >= len(runs) + 2 * FEW_ROWS)
    return 2 < len(runs) == len(column.counts) < 0.7 * len(column) and telling


def are_order_ids(column: Values) -> bool:
    """Whether a column numbers short runs of rows. A table sorted by a category has long ones."""
    short = len(column.counts) >= min(SOME_ROWS, len(column) / SOME_ROWS)
    return short and column.numbered and column.kind != "decimal" and _groups_the_rows(column)


def _is_apart(column: Values, columns: Sequence[Values], cells: Values) -> bool:
    """Whether a column of unsorted rows has a range of numbers or some values of its own."""
    if all(map(str.isdecimal, cells.counts)):
        greatest = max((len(cell), cell) for cell in column.counts)
        above = sum((len(cell), cell) > greatest for cell in cells.counts)
        # Were there one stock, its greatest numbers would hardly all miss this column.
        missed = (1 - 1 / len(columns)) ** above
        if max(missed, (1 - above / len(cells.counts)) ** len(column.counts)) < 1e-5:
            return True
    others = Values(chain.from_iterable(other.cells for other in columns if other is not column))
    # In any order of the items, those in the middle would soonest change their places.
    enough = len(column) >= FEW_ROWS or (max(map(len, cells.counts)), cells.kind) == (1, "text")
    if enough and column in columns[1:-1] and column.variety <= 0.5:
        return others.counts.keys().isdisjoint(column.counts)
    return len(column.counts) > 2 and column.variety < 0.8 and _keeps_to_itself(column, others)


def is_continuous(column: Values) -> bool:
    """Whether a column's numbers or dates are too many for each to be an item."""
    many = len(column.counts) >= SOME_ROWS and column.variety > 0.5
    if column.kind == "integer":  # An id numbers the rows, and its items are too rare to matter.
        return many and not (column.variety == 1 and are_sorted([column.cells]))
    return column.kind in ("date", "decimal") and (many or len(column.counts) > MANY_ROWS)
