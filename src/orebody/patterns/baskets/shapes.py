"""Files that would give a meaningless answer if each line were mined as a basket."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from orebody._support.wording import listed
from orebody.errors import InputError
from orebody.patterns.baskets.dialect import starts_with_ids
from orebody.patterns.baskets.headers import is_key_name
from orebody.patterns.baskets.sampling import Row
from orebody.patterns.baskets.wide import ABSENT, PRESENT

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_FENCE = re.compile(r"\s*(```|~~~)\w*[\s,;|]*")
_LIST_MARK = re.compile("[,;|]")
_DIGITS = re.compile(r"-?\d+")
_RESULT_COLUMNS = (
    {"items", "count", "support"},
    {"antecedent", "consequent", "confidence"},
    {"itemsets", "support"},
    {"antecedents", "consequents", "confidence"},
)
_TITLE_ROWS = 8
_MANY_ROWS = 20
_LEAST_ID_ROWS = 4
_AS_LINES = "If each line really is a basket, say so with --layout lines."


def refuse_results(name: str, columns: Iterable[object]) -> None:
    """Itemsets and rules, ours or mlxtend's, have lists of items too."""
    if any(map(set(columns).issuperset, _RESULT_COLUMNS)):
        raise InputError(
            f"{name} holds itemsets or rules, not baskets.\nGive the baskets that they came from. "
            'For the rules of itemsets saved as Parquet, call ob.load("FILE.parquet").rules().'
        )


def refuse_fence(name: str, lines: Sequence[str]) -> None:
    if fence := next(filter(_FENCE.fullmatch, lines[:_TITLE_ROWS]), None):
        raise InputError(
            f"{name} has the line {fence.strip()[:60]!r}, which opens a code block in Markdown.\n"
            "Keep only the lines within the block. To mine every line, use --no-header."
        )


def refuse_packed(name: str, lines: Sequence[str], sep: str) -> None:
    """A table in which one column holds whole baskets, as in `7,"tea,jam",checked`."""
    short = [line for line in lines[:200] if len(line) < csv.field_size_limit()]
    rows = [next(csv.reader([line], delimiter=sep)) for line in short]
    if len(set(map(len, rows))) != 1:
        return
    packed = [cells for cells in zip(*rows, strict=True) if any(map(_LIST_MARK.search, cells))]
    if len(packed) != 1 or len(rows[0]) == 1:
        return
    lists = [_LIST_MARK.split(cell) for cell in set(packed[0])]
    items = [item.strip() for some in lists for item in some]
    if len(set(map(len, lists))) > 2 and 3 * len(set(items)) <= 2 * len(items):
        raise InputError(
            f"One column of {name} holds whole baskets, such as {max(packed[0], key=len)[:60]!r}.\n"
            "Save just that column, or an id column and then that one for --layout id-lines.\n"
            "If each cell really is one item, name the separator with --sep."
        )


def refuse_lists(name: str, lines: Sequence[str], ids: bool) -> None:
    first = [line.strip(' "\t') for line in lines[:200]]
    if first and sum(map(_ends_in_a_list, first)) >= max(1, 0.9 * (len(first) - 1)):
        raise InputError(
            f"The lines of {name} hold lists in brackets, which would become part of the items.\n"
            "Remove the brackets and the items' quotes, or save JSON Lines in a .jsonl file."
            + ("" if ids else f"\n{_AS_LINES}")
        )


def _ends_in_a_list(line: str) -> bool:
    """`['a', 'b']`, `{a,b}`, `('a',)` or `7,"[a, b]"`; but not `(new) tea,jam (red)`."""
    opening = {"]": "[", "}": "{", ")": "("}.get(line[-1:])
    if opening is None or line.count(opening) != 1:
        return line.startswith('{"')
    before, _, inside = line.partition(opening)
    before = before.rstrip(" ")
    return not before or (before[-1] in ',;:\t"' and (opening != "(" or "," in inside))


def refuse_tables(name: str, rows: Sequence[Row], header: bool | None) -> None:
    """`header` is whether the first row is known to be one."""
    if len(rows) < 2:
        return
    width, regular = Counter(map(len, rows)).most_common(1)[0]
    start = next((at for at, row in enumerate(rows[:_TITLE_ROWS]) if _is_full(row, width)), 0)
    names = rows[start]
    body = [row for row in rows[start + 1 :] if len(row) == width and row != names]
    if width > 1 and body and len(names) == width and regular >= 0.9 * (len(rows) - start) - 1:
        if _is_one_hot(names, body):
            raise InputError(
                f"{name} looks like a one-hot table, with a column an item.\n"
                f"Read it with --layout one-hot.\n{_AS_LINES}"
            )
        if header is not False and _are_column_names(names, body):
            raise InputError(
                f"{name} looks like a table, with the columns {listed(names, 20)}.\n"
                "For order lines, one row per item bought, name the columns with --basket and "
                "--item.\nFor a basket a row, use --layout categorical or --layout id-lines.\n"
                f"{_AS_LINES}"
            )
        if _are_order_lines(body if header else [names, *body]):
            raise InputError(
                f"{name} looks like order lines: its first column repeats each id.\n"
                f"Name the columns with --basket and --item; `orebody describe` lists them.\n"
                f"{_AS_LINES}"
            )
    if any(len(some) >= _LEAST_ID_ROWS and have_id_column(some) for some in (rows[1:], rows)):
        raise starts_with_ids(name, _AS_LINES)


def _is_full(row: Row, width: int) -> bool:
    return len(row) == width and all(row[1:])


def _is_one_hot(names: Row, body: Sequence[Row]) -> bool:
    marks = {cell.lower() for row in body for cell in row[1:]}
    if not marks.issubset(PRESENT + ABSENT) or not marks.intersection(PRESENT):
        return False
    named = not any(
        cell.lower() in PRESENT + ABSENT or _NUMBER.fullmatch(cell) for cell in names[1:]
    )
    repeats = any(len(set(row) - {""}) < sum(map(bool, row)) for row in body)
    return (named and all(row[0].lower() in PRESENT + ABSENT for row in body)) or (
        len(names) > 2 and repeats
    )


def _are_column_names(names: Row, body: Sequence[Row]) -> bool:
    columns = [set(column) - {""} for column in zip(*body, strict=True)]
    values = set().union(*columns)
    if not all(names[1:]) or len(set(names)) < len(names) or any(map(_NUMBER.fullmatch, names)):
        return False
    if 2 * len(values.intersection(names)) >= len(names):
        return False
    if any(map(is_key_name, names)):
        return True
    unpadded = all(map(all, body[:3]))
    if any(column and all(map(_NUMBER.fullmatch, column)) for column in columns):
        return (len(body) > 2 and unpadded) or len(body) >= _MANY_ROWS
    # Where values recur this much, the first row's would too if they were items.
    cells = [cell for row in body for cell in row if cell]
    varied = len(names) < len(values) < len(cells) / 2
    return len(body) >= _MANY_ROWS and varied and unpadded and not values.intersection(names)


def _are_order_lines(rows: Sequence[Row]) -> bool:
    """Ids come in runs, never return, and differ in kind from the cells beside them."""
    runs = [first for first, _ in groupby(row[0] for row in rows)]
    grouped = len(set(runs)) == len(runs) and 1 < len(runs) <= 0.8 * len(rows)
    if not grouped or not all(map(all, (row[:2] for row in rows))):
        return False
    if not all(first[-1:].isdigit() for first in runs):
        return False
    if not any(row[1][-1:].isdigit() for row in rows):
        return len(rows) > 3
    return len(runs) >= _MANY_ROWS and (
        len(rows[0]) == 2 or not {row[1] for row in rows}.intersection(runs)
    )


def have_id_column(rows: Sequence[Row]) -> bool:
    """First cells never recur, and are numbered alike or are many beside items that do recur."""
    firsts = {row[0] for row in rows}
    others = [cell for row in rows for cell in row[1:] if cell]
    if not 2 <= len(rows) == len(firsts) or not others or firsts.intersection(others):
        return False
    forms = {_DIGITS.sub("0", first) for first in firsts}
    items = set(others)
    if forms.intersection(_DIGITS.sub("0", item) for item in items):
        return False
    return len(forms) == 1 or (len(rows) >= _MANY_ROWS and 2 * len(items) < len(others))
