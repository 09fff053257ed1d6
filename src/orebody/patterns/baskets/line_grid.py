"""Lines that would give a wrong answer if each were mined as a basket, and how to read them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import Any

import pyarrow as pa

from orebody._support import progress
from orebody._support.wording import listed
from orebody.errors import AmbiguousError
from orebody.files.read.column_names import unique_names
from orebody.files.read.grid import Row, Values, columns_of, excerpt
from orebody.files.read.headers import is_header
from orebody.files.read.layout import detect_layout
from orebody.files.read.read_options import ReadOptions, as_typed
from orebody.files.read.separators import BRACKETS, list_separator
from orebody.patterns.baskets import evidence
from orebody.patterns.baskets.dialect import Dialect
from orebody.patterns.baskets.evidence import JUDGED_COLUMNS, Rows
from orebody.patterns.baskets.items import WHOLE_NUMBER
from orebody.patterns.baskets.line_sample import SampledFile, find_margins
from orebody.patterns.baskets.readings import Readings, one_hot_readings, selectors, table_readings

Doubt = tuple[str, Readings]
"""What was seen, as the rest of a sentence about the file, and the readings that fit it."""

_MOST_COLUMNS, _MOST_CELLS = 30, 3000


class LineGrid:
    """The sampled lines of some files, cut into cells, and without their margins.

    Attributes:
        first: The first file that has lines. Its header names the columns.
        whole_numbers: Whether all items are, and some are spelled like `3.0`, as pandas does.
        padding: The value that fills up short baskets, if there surely is one.
    """

    def __init__(self, files: list[SampledFile], dialect: Dialect, options: ReadOptions) -> None:
        self.files, self.dialect, self._options = files, dialect, options
        self.margins, self._ids = find_margins(files, dialect, options), bool(dialect.id_sep)
        self.first = next((file for file in files if file.rows), files[0])
        headers = [file.header.cells for file in files if file.header]
        rows = [row.cells for file in files for row in file.rows if row.cells not in headers]
        self.whole_numbers = self._are_whole_numbers(rows)
        if self.whole_numbers:
            rows = [[cell.removesuffix(".0") for cell in row] for row in rows]
        self._trailing, sure = evidence.padding_of(rows)
        self.padding = self._trailing if sure and self._trailing not in options.missing else ""
        self._rows, self._width = rows, len(rows[len(rows) // 2]) if rows else 1
        self._items = rows[: _MOST_CELLS // min(_MOST_COLUMNS, self._width)]
        """Enough rows to judge by, with their padding emptied."""
        if blank := {self._trailing, *options.missing} - {""}:
            self._items = [["" if cell in blank else cell for cell in row] for row in self._items]

    def _are_whole_numbers(self, rows: Sequence[list[str]]) -> bool:
        if not any(b"." in file.ends.head.data for file in self.files):
            return False
        items = set(chain.from_iterable(row[self._ids :] for row in rows))
        items -= {"", evidence.padding_of(rows)[0], *self._options.missing}
        return "." in "".join(items) and all(map(re.compile(WHOLE_NUMBER).match, items))

    def wanted(self, columns: str | Sequence[str]) -> list[bool]:
        """Whether each place in a line is read. The last answer holds for all later places."""
        from orebody.tables.table import Table  # For its selectors.

        empty = pa.Table.from_arrays([pa.nulls(0, pa.string())] * len(self._names), self._names)
        picked = {*Table(empty).select(columns).columns, *self._names[: self._ids]}
        return [name in picked for name in self._names]

    def check(self, name: str) -> None:
        """Refuse the lines unless they are baskets."""
        tests = [self._lists, self._table, self._groups, self._other_columns]
        tests += [self._last_values, self._blocks, self._itemsets]
        for test in tests if self._rows else ():
            if doubt := test():
                lines = self.first.lines[
                    self.first.above[-1].first_line if self.first.above else 0 :
                ]
                raise AmbiguousError(f"{name} {doubt[0]}.{excerpt(lines)}", doubt[1])

    @cached_property
    def _names(self) -> list[str]:
        labels = self.first.above[-1].cells if self.first.above else []
        return unique_names(labels + [""] * (max(map(len, [[], *self._rows])) - len(labels)))

    @cached_property
    def _odd(self) -> list[bool]:
        rows = [row[1:] for row in self._items] if self._ids else self._items
        return [False] * self._ids + evidence.other_columns(rows)

    @property
    def _as_baskets(self) -> Readings:
        if self._ids:
            return {"If all values after the id are items": {"columns": f"{self._names[0]}.."}}
        reading = {"layout": "lines"}
        if self.dialect.sep == " " and re.search(rb"[,;|]", self.first.ends.head.data):
            reading["sep"] = "space"
        return {"If each line is a basket, and all its values are items": reading}

    def _lists(self) -> Doubt | None:
        """Whole baskets, where single items belong."""
        if self._ids:
            rests = filter(None, (",".join(filter(None, row[1:])) for row in self._items))
            columns = [column.counts for column in columns_of(self._items, JUDGED_COLUMNS)]
            if list_separator(rests, "") or any(map(list_separator, columns)):
                return "has whole baskets in one column", {"To read a table": {"layout": None}}
            return None
        lines = [self.first.lines[row.first_line].strip(' "') for row in self.first.rows]
        if not list_separator(lines, "") or "\t" in "".join(lines):
            return None
        whole = {"sep": "tab", "header": bool(self.first.above), "item": self._names[0]}
        return "has a list in brackets on each line", {"To read the lists": whole}

    def _header(self) -> tuple[bool, bool]:
        """Whether a table of these rows would have a header, and whether it is one of the rows."""
        above, options = self.first.above, self._options
        first, *below = (Row(row[:_MOST_COLUMNS], 0, 0) for row in self._items[:50])
        # pandas and R leave the column of row numbers unnamed.
        labels = (row for row in above if any(row.cells[1:]))
        wide = (row for row in labels if abs(len(row.cells) - self._width) < 2)
        if options.header or any(is_header(row, below, options) is not False for row in wide):
            return True, False
        named = options.header is None and is_header(first, below, options)
        if named is None:
            values = chain.from_iterable(row.cells for row in below)
            named = not first.cells[0] or set(first.cells).isdisjoint(values)
        return named, named

    def _table(self) -> Doubt | None:
        """Rows of one width, whose columns mean different things."""
        regular = [at for at in range(len(self._items)) if len(self._rows[at]) == self._width]
        if self._ids or len(regular) < 0.9 * len(self._items):
            return None
        if not any(self._odd) and evidence.are_numbered_items(self._items):
            return None
        named, within = self._header()
        if not (regular := regular[within:]):
            return None
        cells, items = (
            [x[at][:_MOST_COLUMNS] for at in regular] for x in (self._rows, self._items)
        )
        columns = columns_of(cells)
        return (
            self._item_columns(cells, columns, named)
            or self._list_columns(columns, named)
            or self._plain_columns(items, named, within)
        )

    def _item_columns(self, rows: Rows, columns: list[Values], named: bool) -> Doubt | None:
        """A column for each item, whose cells hold marks, quantities or the item's own name."""
        marked = named or (len(rows) > 2 and evidence.repeating_rows(rows) > len(rows) / 2)
        if marked and one_hot_readings(self._names, columns, rows):
            return self._as_table(named, {}, {})
        gapped = any(not a and b for row in rows for a, b in pairwise(row))
        constant = all(len(column.counts) == 1 for column in columns)
        if gapped and constant and all(rows[0]) and self._options.header is None and not named:
            choice = {"If it names them": {"header": True}, "If it is one": {"header": False}}
            return "starts with a line of all items, which may not be a basket", choice
        return None

    def _list_columns(self, columns: list[Values], named: bool) -> Doubt | None:
        """A column whose cells are whole baskets."""
        lists = [list_separator(column.counts) for column in columns[:JUDGED_COLUMNS]]
        if not (any(lists) and (self._width == 1 or self.dialect.guessed)):
            return None
        keyed = len(lists) == 2 and lists[1] not in (None, BRACKETS) and columns[0].variety == 1
        by_id = {"If each line is an id and a basket": {"layout": "id-lines"}} if keyed else {}
        return self._as_table(named, by_id, self._as_baskets)

    def _plain_columns(self, rows: Rows, named: bool, within: bool) -> Doubt | None:
        """Order lines or categories. Where padded baskets fit better, it is left to later tests."""
        odd, full = evidence.other_columns(rows) if within else self._odd, all(map(all, rows))
        if not any(odd):
            # Two rows show little, but words above them are likelier a table's header.
            words = within and not "".join(self._rows[0]).isdecimal()
            kinds = [column.kind for column in columns_of(rows) if column]
            numbers = "text" not in kinds and 2 * len(kinds) > self._width
            headed = (words and numbers) or (named and not within and full and self.first.title)
            table = (headed and len(rows) < 3) or evidence.is_table(rows, named)
            return self._as_table(named, {}, self._as_baskets) if table else None
        if self.first.header and not self._options.header and not full:
            return None
        rest = [row[odd.count(True) :] for row in rows]
        leading = not any(odd[odd.count(True) :]) and len(rest[0]) > 1
        if not (leading and (beside := self._other_columns())):
            return self._as_table(named, {}, self._as_baskets)
        if evidence.is_table(rest, False):  # A row that repeats its values may be a sequence.
            repeats = 2 * evidence.repeating_rows(rest) > len(rest)
            return self._as_table(named, {}, beside[1] if repeats else self._as_baskets)
        table = full or evidence.is_table(rows, named)
        return self._as_table(named, beside[1], {}) if table else beside

    def _as_table(self, named: bool, first: Readings, last: Readings) -> Doubt:
        """The readings of a table, each with what the table reader would not find unasked."""
        (file, head, _), sep, found = self.first.ends, self.dialect.sep, None
        options = replace(self._options, skip_bad_rows=True)  # Each reading meets that doubt later.
        with progress.listening(progress.Silence()):
            with suppress(AmbiguousError):
                found = detect_layout(head.data, file.name, options)
            sep = "\t" if sep == " " and found and found.sep == "\t" else sep
            if found and found.header and found.lines_before_rows == self.first.start:
                named = True  # A comment may name the columns.
            told = detect_layout(head.data, file.name, replace(options, sep=sep, header=named))
        assert told is not None
        more: dict[str, Any] = {}
        if found is None or found.sep != sep:
            more["sep"] = as_typed(sep)
        if options.header is None and (found is None or found.names != told.names):
            more["header"] = named
        if self.first.footer or len(self.first.rows[-1].cells) != self._width:
            more["skip_bad_rows"] = True
        above = sum(row.first_line < told.lines_before_rows for row in self.first.rows)
        rows = [row for row in self._rows[above:] if len(row) == self._width]
        readings = table_readings(told.names, rows)
        cause = f"looks like a table, with the columns {listed(told.names, 12)}"
        if named and not self.first.above and options.header is None:
            last = {meaning: x | {"header": True} for meaning, x in last.items()}
        return cause, first | {meaning: more | x for meaning, x in readings.items()} | last

    def _groups(self) -> Doubt | None:
        """Cells that are not each an item: several belong together, or one holds several."""
        cells, marks = chain.from_iterable(self._items), ",;|" + " " * self.margins.numeric
        if evidence.cuts_brackets(self._items):
            seen = "has groups in brackets. Take the brackets out, or save a row for each item"
        elif evidence.are_pairs(self._items):
            seen = "pairs each item with a number. Save a row for each pair"
        elif self.dialect.guessed and list_separator(filter(None, cells), marks):
            seen = "has cells that hold several items. Save a row for each item"
        else:
            return None
        return seen, self._as_baskets

    def _other_columns(self) -> Doubt | None:
        """Ids, dates, counts or remarks that stand beside the items."""
        ids, names, odd = self._ids, self._names, self._odd
        if self.first.header and not self._options.header:
            # A header of `Item 1,Item 2` or `items` says which columns hold items.
            labels = [cell.rstrip("0123456789. ").lower() for cell in self.first.header.cells]
            stem = max(labels[::-1], key=lambda x: (bool(x), x == "items", labels.count(x)))
            if stem == "items" or labels.count(stem) > 1:
                placed = enumerate(zip(labels, columns_of(self._items), strict=False))
                unnamed = odd[:1] == [True] and not labels[0]  # As pandas and R head row numbers.
                odd = [at >= ids and x not in ("", stem) and bool(some) for at, (x, some) in placed]
                odd[0] = odd[0] or unnamed
        if not any(odd):
            return None
        others = list(compress(names, odd))
        reading: dict[str, Any] = {"layout": "id-lines" if ids or odd[0] else "lines"}
        if others != names[:1]:
            wanted = [at >= ids and name not in others for at, name in enumerate(names)]
            reading["columns"] = selectors(names, wanted)
        cause = f"has values that do not look like items, under {listed(others)}"
        return cause, {"To leave them out of the baskets": reading} | self._as_baskets

    def _last_values(self) -> Doubt | None:
        """An id, padding or a remark that each line has after its first items."""
        rows = [row[self._ids :] for row in self._items]
        if evidence.ends_with_ids(rows):
            as_id = {} if self._ids else {"To leave it out": {"layout": "id-lines"}}
            return "ends each line with an id, date or amount", as_id | self._as_baskets
        extra = "" if self.padding else self._trailing
        # A value that nearly every line has, even after empty cells, stands in a column of its own.
        apart = Counter(b for row in rows if "" in row for a, b in pairwise(row) if b and not a)
        for value, count in apart.most_common(1):
            everywhere = sum(value in row for row in rows) >= 0.9 * len(rows)
            moving = any(len(column.counts) > 2 for column in columns_of(rows, 2))
            if everywhere and moving and 4 * count > len(rows):
                extra = value
        for end in ["-1"] + ["0"] * (len(rows) >= evidence.SOME_ROWS):
            if all(row[-1:] == [end] and end not in row[:-1] for row in rows):
                extra = end
        where = "only at the ends of its lines" if extra else "at one place in every line"
        extra = extra or evidence.remark_of(rows)
        if extra in ("", *self._options.missing):
            return None
        cause = f"has {extra!r} {where}"
        return cause, {"If that is padding or a remark": {"missing": [extra]}} | self._as_baskets

    def _blocks(self) -> Doubt | None:
        rows = self.first.rows
        gaps = sum(b.first_line > a.end_line for a, b in pairwise(rows))
        if not (1 < gaps < 0.8 * (len(rows) - 1) and all(row.filled == 1 for row in rows)):
            return None
        cause = "has an item a line, and empty lines that may end baskets. Put each on one line"
        return cause, self._as_baskets

    def _itemsets(self) -> Doubt | None:
        rows = [row.cells for row in self.first.rows if row.first_line < self.first.unbroken]
        if ".txt" in self.first.ends.file.name.lower() and evidence.are_itemsets(rows):
            return "looks like saved itemsets: each line adds an item to another", self._as_baskets
        return None
