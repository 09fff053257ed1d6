"""Lines that may not be baskets. A clean file can look the same, so these only give warnings."""

import re
from collections import Counter
from collections.abc import Sequence

from orebody._support import progress
from orebody.patterns.baskets.headers import NUMBERED
from orebody.patterns.baskets.sampling import Row
from orebody.patterns.baskets.shapes import have_id_column

_TITLE_ROWS = 5
_ROWS_PER_STRANGER = 20
_LEAST_COUNTED_ROWS = 5
_LEAST_ITEMSETS = 7
_FOOTER = re.compile(r"\b(totals?|rows|end of|exported|generated|source)\b", re.IGNORECASE)


def warn_of_title(name: str, lines: Sequence[str], rows: Sequence[Row], ids: bool) -> None:
    """A line of words near either end that shares nothing with the others, and is unlike them."""
    if len(rows) < 3:
        return
    baskets = [set(row) - {""} for row in rows]
    seen = Counter(item for basket in baskets for item in basket)
    strangers = [all(seen[item] == 1 for item in basket) for basket in baskets]

    def is_words(place: int) -> bool:
        line, lone = lines[place], len(baskets[place]) == 1
        return strangers[place] and (lone or " " in line) and any(map(str.isalpha, line))

    if top := list(filter(is_words, range(min(_TITLE_ROWS, len(rows) // 2)))):
        below = {cell for row in rows[top[-1] + 1 :] for cell in (row[:1] if ids else row)}
        styles = set(map(_style, below))
        rare = top[0] == 0 and not ids and sum(strangers) <= len(rows) / _ROWS_PER_STRANGER
        if odd := [place for place in top if rare or _style(rows[place][0]) not in styles]:
            fix = "Remove it" if odd != [0] else "Skip it with --header"
            _warn_of_line(name, lines[odd[0]], "title", fix)
    if is_words(-1) and _FOOTER.search(lines[-1]):
        _warn_of_line(name, lines[-1], "footer", "Remove it")


def _warn_of_line(name: str, line: str, kind: str, fix: str) -> None:
    progress.warn(
        f"The line {line[:60]!r} of {name} is mined as a basket but could be a {kind}. "
        f"{fix}, or confirm it with --no-header."
    )


def _style(cell: str) -> tuple[bool, ...]:
    return cell[:1].isupper(), any(map(str.islower, cell)), any(map(str.isdigit, cell)), ":" in cell


def warn_of_layout(name: str, rows: Sequence[Row]) -> None:
    if have_id_column(rows) or _count_up(rows):
        progress.warn(
            f"The first value on each line of {name} is mined as an item but could be the basket's "
            "id. Say which, with --layout id-lines or --layout lines."
        )
    elif ".txt" in name.lower() and _are_itemsets(rows):
        progress.warn(
            f"The lines of {name} are mined as baskets but could be saved itemsets: each adds an "
            "item to another. Give the baskets that they came from, or confirm with --layout lines."
        )


def _count_up(rows: Sequence[Row]) -> bool:
    """Whether the first cells number the lines, which shows even among items that are numbers."""
    first = NUMBERED.fullmatch(rows[0][0][:20]) if len(rows) >= _LEAST_COUNTED_ROWS else None
    if not first or not any(any(row[1:]) for row in rows):
        return False
    numbers = enumerate(rows, int(first[2]))
    return all(row[0] == f"{first[1]}{n:0{len(first[2])}}" for n, row in numbers)


def _are_itemsets(rows: Sequence[Row]) -> bool:
    """No line repeats, and all but the shortest are another line with one more item."""
    sets = {tuple(row) for row in rows}
    if not _LEAST_ITEMSETS <= len(sets) == len(rows):
        return False
    shortest, lengths = min(map(len, sets)), set(map(len, sets))
    longer = [items for items in sets if len(items) > shortest]
    return (
        len(longer) > 2
        and lengths == set(range(shortest, shortest + len(lengths)))
        and all(
            any(items[:at] + items[at + 1 :] in sets for at in range(len(items)))
            for items in longer
        )
    )
