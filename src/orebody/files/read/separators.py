"""What separates the values of a row, and the items within a cell.

Each candidate is scored by the share of rows that it fits, plus the share of cells that it leaves
free of the other candidates. Where two fit alike, the file is refused.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from orebody.errors import AmbiguousError
from orebody.files.read.grid import Row, columns_of, excerpt, first_rows, rows_of, usual_width
from orebody.files.read.headers import is_header, table_start
from orebody.files.read.read_options import ReadOptions, as_typed, separator_name

MARKS = ("\t", ";", "|", ",", "::")
"""The separators that a file may use without being told, besides spaces."""

SPACED_NUMBERS = re.compile(r"-?[\d.]++(?: ++-?[\d.]++)++")
BRACKETS = "[]"
"""Stands for the separator of cells that are lists in brackets."""

NUMPY_NUMBERS = re.compile(r"\[\s*+(?:(?:-?\d[\d.e+-]*+|nan|\.\.\.)\s*+){2,}\]")
"""An array as NumPy prints it, with no commas: `[1 2 3]`, or `[1 2 ... 9]` if it is long."""
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\([^-\d].*\)|(?:frozen)?set\(.*\)", re.DOTALL)
_FOREIGN_MARKS = "\uff0c\uff1b\u3001\u060c"
"""The commas and semicolon of East Asian and Arabic text."""
_RARE_MARKS = [*"/+&~^:", " - ", " > ", "->", *_FOREIGN_MARKS]
_HINT = re.compile(r'"?sep=([\t -!#-~])["\t;,| ]*', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\t;,| :])"(?:[^"]|"")*+"')
_NUMBERS = re.compile(r"[-\d \t]*")
_COMMA_DECIMAL = re.compile(r"[-+]?\d[\d.]*,\d+")
_AMOUNT = re.compile(r"[-+]?[\d.]+(,\d+)?|\d{1,3}(,\d{3})+[.\d]*")
_COMMA_IN_A_NAME = re.compile(r", |(?<=\d),(?=\d)")
_TAB_AS_PADDING = re.compile(r"(?<=[,;|])\t|\t(?=[,;|])")
LEADING_ID = re.compile(r"^[^\W\d]{0,3}\d+:? ")
_DOMINANT = 5
_ROWS, _CELLS = 200, 20_000


def hinted_separator(line: str) -> str | None:
    """The one that a first line such as `sep=;` declares to Excel."""
    return found[1] if (found := _HINT.fullmatch(line)) else None


def without_quoted(line: str) -> str:
    return _QUOTED.sub("_", line) if '"' in line else line


def table_rows(text: str, sep: str) -> list[Row]:
    return first_rows(rows_of(text, sep), _ROWS, _CELLS)


def column_separator(text: str, name: str) -> str:
    """For a table: a separator fits the rows to which it gives the usual width."""
    lines = text[: 1 << 14].splitlines()
    if hint := hinted_separator(lines[0] if lines else ""):
        return hint
    scores: dict[str, tuple[float, float]] = {}
    settled, titled = False, []
    for sep in (*MARKS, " "):
        every = table_rows(text, sep) if sep in text and not (sep == " " and settled) else []
        start = table_start(every, ReadOptions()) if every else 0
        rows, width = every[start:], usual_width(x for x in every[start:] if len(x.cells) > 1)
        table = [row.cells for row in rows if len(row.cells) == width]
        if not table or len(rows[0].cells) == 1 or (start and _is_one_column(every, start, sep)):
            continue
        if sep != " " or _are_spaced_columns(table, len(rows), name):
            # Counting every row keeps a wrong separator from winning by calling most a title.
            scores[sep] = (len(table) / len(every), _clean_share(table, sep, names=sep == "\t"))
            titled += [sep] * bool(start)
            settled = settled or (scores[sep][1] == 1 and len(table) > max(start, 0.9 * len(rows)))
    if not scores:  # One column: any separator will do that its values do not hold.
        values = [line.strip() for line in lines[1:_ROWS] if "," in line]
        return ";" if values and all(map(_COMMA_DECIMAL.fullmatch, values)) else ","
    if any(fit == 1 for fit, _ in scores.values()):  # So the others took its header for a title.
        scores = {sep: scores[sep] for sep in scores if sep not in titled}
    best = max(scores, key=lambda sep: sum(scores[sep]))
    rivals = [sep for sep in scores if scores[sep] == scores[best] and sep != " "]
    if len(rivals) > 1 and best != "\t" and scores[best][1] < 1:
        raise _unclear(name, lines, rivals)
    return best


def item_separator(lines: Sequence[str], name: str) -> str:
    """For baskets: a separator fits the lines that it cuts. Single items get a comma."""
    text = "\n".join(map(without_quoted, lines))
    text = _TAB_AS_PADDING.sub("", text) if "\t" in text else text
    bare = list(map(str.strip, text.split("\n")))
    usage = Counter({sep: sum(sep in line for line in bare) for sep in MARKS if sep in text})
    numbers = list(filter(_NUMBERS.fullmatch, bare))
    if 2 * len(numbers) > len(bare) > 2 * (usage.total() - usage["\t"]):
        spaced = any(" " in line for line in numbers)
        if spaced and sum(line.count("\t") == 1 for line in numbers) >= 0.9 * len(numbers):
            return "\t"  # An id, and then its items.
        if spaced or len(numbers) == len(bare):
            return " "
    if not +usage:
        return "\t" if "\t\n" in text + "\n" else _spaces_or_none(lines, bare, name)
    cut = {sep: [line.split(sep) for line in bare if sep in line][:_ROWS] for sep in +usage}
    best = _best_of(cut, usage, bare, lines, name) if len(cut) > 1 else next(iter(cut))
    if usage[best] * _DOMINANT <= sum(" " in line for line in bare):
        # So rare a mark separates only if the names that it cuts out are seen elsewhere.
        seen = Counter(cell.strip() for line in bare for cell in line.split(best))
        names = [cell.strip() for row in cut[best] for cell in row if " " in cell.strip()]
        if 3 * sum(seen[cell] > 1 for cell in names) < len(names):
            raise _unclear(name, lines, [best, " "])
    return best


def _best_of(
    cut: dict[str, list[list[str]]],
    usage: Counter[str],
    bare: Sequence[str],
    lines: Sequence[str],
    name: str,
) -> str:
    """The mark with the best score, unless another is often used beside it or in its place."""
    best = max(cut, key=lambda sep: usage[sep] / len(bare) + _clean_share(cut[sep], sep))
    nearly_all = max(0.9 * len(bare) - 1, 0.9 * usage[best])
    regular = [sep for sep in cut if _is_regular(cut[sep]) and usage[sep] >= nearly_all]
    mixed = sum(any(_holds_another(cell, best) for cell in row) for row in cut[best])
    # Two columns, of which one holds lists, are no contradiction. Nor is anything between tabs.
    troubled = mixed * _DOMINANT > len(cut[best]) and regular != [best] and best != "\t"
    for rival in sorted(cut.keys() - {best}):
        apart = sum(rival in line and best not in line for line in bare)
        beside = troubled and usage[rival] * _DOMINANT > usage[best]
        if beside or (rival != "," and apart * _DOMINANT > usage[best] and not regular):
            raise _unclear(name, lines, [best, rival])
    return best


def list_separator(cells: Iterable[str], marks: Iterable[str] = ",;|") -> str | None:
    """What makes lists of the cells, as of `tea,jam` and `jam,tea`: a mark, or `BRACKETS`.

    A list's items turn up at several places, or alone. The parts of `Lee, Ann` keep to theirs.
    """
    distinct = set(cells)
    if all(map(_BRACKETED.fullmatch, distinct)) and (
        re.search("[,'\"]", "".join(distinct)) or any(map(NUMPY_NUMBERS.fullmatch, distinct))
    ):
        return BRACKETS
    for mark in marks:
        if 4 * sum(mark in cell for cell in distinct) < max(1, len(distinct)):
            continue
        if mark == "," and all(map(_AMOUNT.fullmatch, distinct)):
            continue
        places = defaultdict(list)
        for cell in distinct:
            for place, item in enumerate(cell.split(mark)):
                places[item.strip()].append(place if mark in cell else -1)
        moving = sum(len(some) for some in places.values() if len(set(some)) > 1)
        if moving >= 0.4 * sum(map(len, places.values())) and len(places.keys() - {""}) > 1:
            return mark
    return None


def _is_one_column(rows: Sequence[Row], start: int, sep: str) -> bool:
    """Whether what seems a title is the name of one column, whose values happen to hold `sep`."""
    title, table = rows[start - 1], rows[start:]
    if title.cells[0].startswith("#") or table[0].first_line > title.end_line:
        return False
    if sep == ",":
        return all(_AMOUNT.fullmatch(",".join(row.cells)) for row in table)
    worded = any(column.kind == "text" for column in columns_of([row.cells for row in table]))
    if sep == " ":
        return worded and is_header(table[0], table[1:], ReadOptions()) is False
    return sep == "::" and len(table[0].cells) == 2 and " " not in title.cells[0]


def _is_regular(rows: Sequence[Sequence[str]]) -> bool:
    return Counter(map(len, rows)).most_common(1)[0][1] >= 0.9 * len(rows)


def _clean_share(rows: Sequence[Sequence[str]], sep: str, names: bool = True) -> float:
    cells = Counter(cell for row in rows for cell in row)
    others = [cell for cell in cells if _holds_another(cell, sep, names)]
    return 1 - sum(cells[cell] for cell in others) / cells.total()


def _holds_another(cell: str, sep: str, names: bool = True) -> bool:
    """With `names`, the commas of `Lee, Ann` and `milk 1,5%` do not count."""
    if "," in cell and (_COMMA_DECIMAL.fullmatch(cell) or names):
        cell = _COMMA_IN_A_NAME.sub("", cell) if re.search(r"[^\d,]|^[^,]*,\d+$", cell) else cell
    return any(c in cell for c in "\t;|," if c != sep) or bool(SPACED_NUMBERS.fullmatch(cell))


def _is_named_csv(name: str) -> bool:
    return bool(re.search(r"\.([ct]sv|xls.?|ods)\b", name.lower()))


def _are_spaced_columns(table: Sequence[Sequence[str]], rows: int, name: str) -> bool:
    """Whether spaces separate columns, and not just the words of one column."""
    if any(column.kind != "text" for column in columns_of(table[1:] or table, _ROWS)):
        return 2 * len(table) > rows
    return len(table) == rows and not _is_named_csv(name)


def _spaces_or_none(lines: Sequence[str], bare: Sequence[str], name: str) -> str:
    """Items combine freely, while most words of a list of names belong to one name."""
    distinct = set(bare)
    unnumbered = (LEADING_ID.sub("", line) for line in distinct)
    words = Counter(word for line in unnumbered for word in set(line.split()))
    spaced, text = any(" " in line for line in distinct), "\n".join(distinct)
    for mark in filter(text.__contains__, _RARE_MARKS):
        names = {cell.strip() for line in distinct for cell in line.split(mark)}
        everywhere = mark in _FOREIGN_MARKS and all(mark in line for line in distinct)
        lists = list_separator(distinct, [mark]) == mark and (len(names) < len(words) or not spaced)
        if everywhere or lists:
            raise _unclear(name, lines, [mark, " "])
    if not spaced or all(map(LEADING_ID.match, distinct)) or any('"' in x for x in lines):
        return " "
    loyal = sum(count == 1 for count in words.values()) / len(words)
    if _is_named_csv(name) and loyal > 0.6:
        return ","
    repetitive = loyal > 0.6 and len(bare) >= max(20, 2 * len(distinct))
    if repetitive or (_is_named_csv(name) and loyal > 0.35 and len(distinct) >= 20):
        raise AmbiguousError(
            f"Each line of {name} could be one item, or several.{excerpt(lines)}",
            {"If a line is one item": {"sep": ","}, "If spaces separate": {"sep": "space"}},
        )
    return " "


def _unclear(name: str, lines: Sequence[str], rivals: Sequence[str]) -> AmbiguousError:
    return AmbiguousError(
        f"{name} could be separated by {' or by '.join(map(separator_name, rivals))}."
        + excerpt(lines),
        {f"For {separator_name(sep)}": {"sep": as_typed(sep)} for sep in rivals},
    )
