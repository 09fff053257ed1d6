"""The readings that fit a table, as the keywords that a refusal offers for each."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

from orebody.files.read.grid import Values, columns_of
from orebody.files.read.read_options import as_typed
from orebody.files.read.separators import BRACKETS, list_separator
from orebody.patterns.baskets import evidence
from orebody.patterns.baskets.evidence import FLAGS, JUDGED_COLUMNS, MANY_ROWS, SOME_ROWS, Rows

Readings = dict[str, dict[str, Any]]
"""What each reading means, and its keywords."""

_ZEROS = {"", "0", "0.0"}


def table_readings(names: Sequence[str], rows: Rows) -> Readings:
    """Every reading that fits, the likeliest first."""
    columns = columns_of(rows := _with_whole_numbers(rows))
    named = {name: column for name, column in zip(names, columns, strict=False) if column}
    ids = [name for name in named if named[name].variety == 1 and _is_id(named[name])]
    readings = one_hot_readings(names, columns, rows)
    layouts = {keywords["layout"] for keywords in readings.values()}
    for name, column in named.items():
        # Words in a cell are a list only if nothing else could be the items.
        marks = ",;|" + "/+" * (column.kind == "text") + " " * (len(ids) == len(names) - 1)
        if mark := list_separator(column.counts, marks):
            keys = {"basket": ids[0]} if ids and ids[0] != name else {}
            within = {} if mark == BRACKETS else {"item_sep": as_typed(mark)}
            readings[f"If each cell of {name} is a basket"] = {**keys, "item": name, **within}
    if not layouts or (layouts == {"quantities"} and len(names) <= 4):
        readings |= _order_line_readings(named, len(rows))
    if len(names) > 1:
        keys = {"basket": names[0]} if names[0] in ids[:1] else {}
        readings["If each cell is the item column=value"] = {"layout": "categorical", **keys}
    return readings


def are_order_lines(rows: Rows) -> bool:
    """Whether some column numbers orders, so that a row is no basket."""
    return any(map(evidence.are_order_ids, columns_of(_with_whole_numbers(rows), JUDGED_COLUMNS)))


def _with_whole_numbers(rows: Rows) -> Rows:
    """Ids are floats in ARFF, and in pandas if they have gaps."""
    return [[cell.removesuffix(".0") for cell in row] for row in rows]


def _is_id(column: Values) -> bool:
    return column.numbered and column.kind not in ("date", "decimal")


def _order_line_readings(named: dict[str, Values], rows: int) -> Readings:
    """The basket is a numbered column that repeats, and the item the most varied one of words."""
    few = rows < MANY_ROWS  # Too few to show that an id repeats.
    plain = {name: x for name, x in named.items() if x.kind not in ("date", "decimal")}
    distinct = {name: len(column.counts) for name, column in plain.items()}
    repeating = [name for name in plain if few or 1 < distinct[name] < rows]
    numbered = [name for name in repeating if "0" in plain[name].forms.most_common(1)[0][0]]
    keys = [name for name in numbered if not evidence.counts_up(plain[name].cells)]
    keys = keys or [name for name in repeating if numbered or 1 < distinct[name] < rows]
    if not keys or len(plain) < 2:
        return {}
    most = max(map(distinct.__getitem__, keys))
    in_runs = [x for x in keys if len(list(groupby(plain[x].cells))) == distinct[x] < rows]
    key = (in_runs or [name for name in keys if 4 * distinct[name] >= most])[0]

    def baskets_with(name: str) -> int:
        return len(set(zip(plain[key].cells, named[name].cells, strict=False)))

    # What is the same throughout each basket is another of its ids.
    others = [name for name in (*repeating, *plain) if name != key]
    others = [name for name in others if baskets_with(name) > distinct[key]] or others
    # Of two columns that rise within each basket, the items are more varied than the times.
    beside = [x for x in list(plain)[list(plain).index(key) : -1][:3] if x in others and in_runs]
    rising = (name for name in beside if _rises_within(plain[key], plain[name]))
    times = sorted(rising, key=distinct.__getitem__)[:1]
    worded = [name for name in others if not plain[name].numbered]
    item = max(worded, key=distinct.__getitem__, default=min(others, key=times.__contains__))
    if not worded and distinct[item] < SOME_ROWS:  # It may be a quantity.
        item = next((x for x in others if 3 * distinct[item] <= distinct[x] < rows / 2), item)
    narrow = len(named) <= 3 and key in numbered and (in_runs or plain[item].numbered)
    varied = few or narrow or max(distinct[key], distinct[item]) >= SOME_ROWS
    varied = varied or evidence.are_order_ids(plain[key])
    if not varied or not (len(named) <= 4 or in_runs or MANY_ROWS < most < 0.9 * rows):
        return {}  # Its columns are categories.
    readings: Readings = {"If each row is one item of a basket": {"basket": key, "item": item}}
    dates = [name for name in named if named[name].kind == "date"]
    time = max(dates or times or [key], key=baskets_with)
    if time != item and baskets_with(time) > distinct[key]:
        by_time = {"basket": [key, time], "item": item}
        readings[f"If a basket is the rows of one {key} and one {time}"] = by_time
    return readings


def _rises_within(key: Values, column: Values) -> bool:
    """Whether a column's numbers never fall while the key stays the same, as times do."""
    steps = pairwise(zip(key.cells, column.cells, strict=False))
    return column.kind == "integer" and all(
        (len(a), a) <= (len(b), b) for (one, a), (other, b) in steps if one == other
    )


def one_hot_readings(names: Sequence[str], columns: Sequence[Values], rows: Rows) -> Readings:
    """For a table in which most columns are items, and their cells marks or quantities."""
    cells = Counter[str]()
    for column in columns:
        cells.update(column.counts)
    two = [cell for cell, _ in cells.most_common(2)][::-1]
    gaps = sum(len(rows) - len(c) + c.counts["0"] + c.counts["0.0"] for c in columns)
    holed = sum(any(a in _ZEROS and b not in _ZEROS for a, b in pairwise(row)) for row in rows)
    flags = [c for c in columns if all(cell.lower() in FLAGS for cell in c.counts)]
    marks = [c for c in columns if c.counts.keys() <= set(two) and c.kind == "text"]
    amounts = [c for c in columns if not c or c.kind in ("integer", "decimal")]
    sparse = 4 * holed > len(rows) and 5 * gaps >= len(rows) * len(columns)
    paired = len(two) == 2 and evidence.repeating_rows(rows) > 0
    if sparse and any(x not in flags and 2 * x.counts["0"] > len(rows) for x in amounts):
        flags = []  # They are quantities that happen to stay below 2.
    for items in (flags, marks if paired else [], amounts if sparse else []):
        used = sum(map(bool, items))
        if used < 2 or 2 * used < sum(map(bool, columns)) + (items is amounts):
            continue
        if items is amounts:
            runs = (list(run) for numbers, run in groupby(columns, amounts.__contains__) if numbers)
            items = max(runs, key=len)
            items = items[_is_no_quantity(items[0], cells, len(rows)) :]
        chosen = _chosen(names, [any(column is item for item in items) for column in columns])
        if items is marks:
            both = {f"If {a} marks an item": [b] for a, b in (two, two[::-1])}
            return {x: {"layout": "one-hot", **chosen, "missing": both[x]} for x in both}
        layout = "one-hot" if items is flags else "quantities"
        return {"If each column is an item": {"layout": layout, **chosen}}
    return {}


def _is_no_quantity(column: Values, cells: Counter[str], rows: int) -> bool:
    """An id or a time is a number too, but is seldom absent, and has values of its own."""
    own = sum(cells[cell] == count for cell, count in column.counts.items())
    present = len(column) - column.counts["0"] >= 0.9 * rows and rows >= MANY_ROWS
    return (column.variety == 1 and len(column) == rows > 2) or (
        present and 2 * own > len(column.counts)
    )


def _chosen(names: Sequence[str], wanted: Sequence[bool]) -> dict[str, Any]:
    """The keywords that leave only the wanted columns to give items."""
    if all(wanted):
        return {}
    if all(wanted[1:]):
        return {"basket": names[0]}
    return {"columns": selectors(names, wanted)}


def selectors(names: Sequence[str], wanted: Sequence[bool]) -> list[str]:
    """Names and ranges such as `c..f` for the wanted columns. A last range is left open."""
    runs = groupby(zip(names, wanted, strict=False), lambda pair: pair[1])
    spans = [[name for name, _ in run] for keep, run in runs if keep]
    return [f"{x[0]}.." + x[-1] * (x[-1] != names[-1]) if len(x) > 1 else x[0] for x in spans]
