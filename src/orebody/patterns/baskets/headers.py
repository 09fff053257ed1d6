"""The row of labels that may stand above a file's baskets."""

import re
from collections.abc import Sequence

from orebody._support.wording import listed
from orebody.errors import InputError
from orebody.patterns.baskets.sampling import Row

NUMBERED = re.compile(r"(\D*?)(\d+)")
_KEY_NAME = re.compile(
    r"(^|[\W_])(order|invoice|transaction|trans|basket|receipt|bill|ticket|cart|session|customer|"
    r"member|user|t?id)s?[\W_]*(id|no|nr|num|number|key)?\W*$|(^|[\W_])t?id$",
    re.IGNORECASE,
)
_ITEMS_NAME = re.compile(r"(item|product|basket|transaction|article|sku)(s|\(s\))?", re.IGNORECASE)
_MOST_ROWS_ABOVE = 5
_LONGEST_LABEL = 200


def is_key_name(label: str) -> bool:
    # The search takes quadratic time, and no label is long.
    return len(label) < _LONGEST_LABEL and bool(_KEY_NAME.search(label))


def find_header(rows: Sequence[Row], ids: bool) -> int | None:
    """The header's place among the rows. Only a title's lone, unknown cells may lie above it."""
    for place, row in enumerate(rows[:_MOST_ROWS_ABOVE]):
        if (_has_id_header if ids else _has_header)(rows[place:]):
            return place
        cells = [cell for cell in row if cell]
        if len(cells) != 1 or not any(map(str.isalpha, cells[0])):
            break
        if any(cells[0] in other for other in rows[place + 1 :]):
            break
    return None


def _has_header(rows: Sequence[Row]) -> bool:
    """Whether the first row only labels the positions, as `items` and `Item 1,Item 2` do."""
    labels = [cell for cell in rows[0] if cell] if len(rows) > 1 else []
    below = {cell for row in rows[1:] if row != rows[0] for cell in row if cell}
    if not labels or not below or below.intersection(labels):
        return False
    if len(labels) == 1:
        return bool(_ITEMS_NAME.fullmatch(labels[0]))
    numbered = [found for label in labels if (found := NUMBERED.fullmatch(label))]
    if len(numbered) < 2 or len(rows) < 3 or max(map(len, rows)) > len(rows[0]):
        return False
    prefix, first = numbered[0][1], numbered[0][2]
    if any((found := NUMBERED.fullmatch(cell)) and found[1] == prefix for cell in below):
        return False
    if _ITEMS_NAME.fullmatch(prefix.strip(" _.#")) and numbered[1][1] == prefix:
        return True
    if len(numbered) < len(labels) - 1 or first not in ("0", "1") or not (prefix or first == "0"):
        return False
    return all(found[0] == f"{prefix}{n}" for n, found in enumerate(numbered, int(first)))


def _has_id_header(rows: Sequence[Row]) -> bool:
    """Whether the first of some id lines is `id;items` or the like, in any order."""
    first, *others = rows[0]
    if _ITEMS_NAME.fullmatch(first) and any(map(is_key_name, others)):
        return True
    keyed = is_key_name(first) and not first[-1:].isdigit()
    return keyed and (len(rows) > 1 or any(map(_ITEMS_NAME.fullmatch, others)))


def refuse_other_columns(name: str, rows: Sequence[Row], ids: bool) -> None:
    """The first row is a header. Where it tells which columns hold items, no other may be mined."""
    labels = {place: label for place, label in enumerate(rows[0]) if label and place >= ids}
    if ids and not is_key_name(rows[0][0]):
        raise InputError(
            f"The first column of {name} is {rows[0][0]!r}, and id lines start with the id.\n"
            "Put the id first and the items after it."
        )
    stems = [found[1] for label in labels.values() if (found := NUMBERED.fullmatch(label))]
    if len(stems) > 1:
        # pandas numbers repeated labels as Item, Item.1, Item.2.
        items = {x for x in labels.values() if NUMBERED.fullmatch(x) or stems[0].startswith(x)}
    else:
        items = set(filter(_ITEMS_NAME.fullmatch, labels.values()))
    others = [
        repr(label)
        for place, label in labels.items()
        if items and label not in items and any(any(row[place : place + 1]) for row in rows[1:])
    ]
    if others:
        raise InputError(
            f"Besides its items, {name} has values under {listed(others)}.\n"
            "Save the file without them. If they are items too, say so with --header."
        )
