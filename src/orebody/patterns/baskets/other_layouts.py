"""Lines that would give a wrong answer if each were mined as a basket, and how to read them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress, pairwise, zip_longest
from typing import Any

import pyarrow as pa

from orebody._support.wording import listed
from orebody.errors import AmbiguousError
from orebody.files.read.column_names import unique_names
from orebody.files.read.grid import Row, Values, columns_of, excerpt, form_of
from orebody.files.read.layout import detect_layout
from orebody.files.read.margins import Body, is_header
from orebody.files.read.read_options import ReadOptions, as_typed
from orebody.patterns.baskets import evidence
from orebody.patterns.baskets.dialect import Dialect
from orebody.patterns.baskets.evidence import Cells
from orebody.patterns.baskets.items import BRACKETS
from orebody.patterns.baskets.line_sample import SampledFile
from orebody.patterns.baskets.readings import Readings, one_hot_readings, selectors, table_readings

Doubt = tuple[str, Readings]
"""What was seen, as the rest of a sentence about the file, and the readings that fit it."""

_MOST_COLUMNS, _MOST_CELLS = 30, 3000
_JUDGED_COLUMNS = 12


class LineGrid:
    """A sample of lines, without their title and footer.

    Args:
        file: The first file, whose header names the columns.
        rows: The rows of all sampled files.
        body: What they are like as baskets.
    """

    def __init__(
        self,
        file: SampledFile,
        rows: Sequence[Cells],
        body: Body,
        dialect: Dialect,
        options: ReadOptions,
    ) -> None:
        self._file, self._rows, self._body = file, rows, body
        self._dialect, self._options, self._ids = dialect, options, bool(dialect.id_sep)
        self._padding, self._surely_padded = evidence.padding_of(rows) or ("", False)
        blank = {self._padding, *options.missing}
        self._width = len(rows[len(rows) // 2]) if rows else 1
        few = rows[: _MOST_CELLS // min(_MOST_COLUMNS, self._width)]
        self._items = [["" if x in blank else x for x in row[:_MOST_COLUMNS]] for row in few]
        """Enough rows to judge by, with their padding emptied."""

    @property
    def padding(self) -> str:
        """The value that fills up short baskets, if there surely is one."""
        sure = self._surely_padded and self._padding not in self._options.missing
        return self._padding if sure else ""

    def wanted(self, columns: str | Sequence[str]) -> list[bool]:
        """Whether each place in a line is read. The last answer holds for all later places."""
        from orebody.tables.table import Table  # For its selectors.

        empty = pa.Table.from_arrays([pa.nulls(0, pa.string())] * len(self._names), self._names)
        picked = {*Table(empty).select(columns).columns, *self._names[: self._ids]}
        return [name in picked for name in self._names]

    def check(self, name: str) -> None:
        """Refuse the lines unless they are baskets."""
        if not self._rows:
            return
        tests = [self._lists, self._table] if not self._ids else [self._lists_after_ids]
        for test in [*tests, self._other_columns, self._last_values, self._saved_itemsets]:
            if doubt := test():
                lines = self._file.lines[self._file.above.first_line if self._file.above else 0 :]
                raise AmbiguousError(f"{name} {doubt[0]}.{excerpt(lines)}", doubt[1])

    @cached_property
    def _names(self) -> list[str]:
        labels = self._file.above.cells if self._file.above else []
        places = range(max(map(len, [labels, *self._rows])))
        return unique_names(cell for cell, _ in zip_longest(labels, places, fillvalue=""))

    @property
    def _as_baskets(self) -> Readings:
        if self._ids:
            return {"If all values after the id are items": {"columns": f"{self._names[0]}.."}}
        return {"If each line is a basket, and all its values are items": {"layout": "lines"}}

    def _lists(self) -> Doubt | None:
        lines = [line.strip(' "') for line in self._file.text()[len(self._file.title) :][:100]]
        if "\t" in "".join(lines) or not evidence.item_separator_of(Values(lines), ""):
            return None
        whole = {"sep": "tab", "header": bool(self._file.above), "item": self._names[0]}
        return "has a list in brackets on each line", {"To read the lists": whole}

    def _lists_after_ids(self) -> Doubt | None:
        rest = Values(",".join(filter(None, row[1:])) for row in self._items)
        columns = columns_of(self._items, _JUDGED_COLUMNS)
        if evidence.item_separator_of(rest, "") or any(map(evidence.item_separator_of, columns)):
            return "has whole baskets in one column", {"To read it as a table": {"layout": None}}
        return None

    def _header(self) -> tuple[bool, bool]:
        """Whether a table of these rows would have a header, and whether it is one of the rows."""
        above, options = self._file.above, self._options
        first, *below = (Row(row, 0, 0) for row in self._items[:50])
        fitting = (
            row.filled > 1
            and abs(len(row.cells) - self._width) < 2
            and is_header(row, below, options) is not False
            for row in self._file.title or filter(None, [above])
        )
        if above and (options.header or any(fitting)):
            return True, False
        named = options.header is None and is_header(first, below, options)
        named = self._body.is_stranger(first) if named is None else named
        return named, named

    def _table(self) -> Doubt | None:
        """Rows of one width, whose columns mean different things."""
        regular = [at for at in range(len(self._items)) if len(self._rows[at]) == self._width]
        if len(regular) < 0.9 * len(self._items):
            return None
        named, within = self._header()
        cells = [self._rows[at][:_MOST_COLUMNS] for at in regular[within:]]
        items, columns = [self._items[at] for at in regular[within:]], columns_of(cells)
        if not cells:
            return None
        marked = named or (len(cells) > 2 and evidence.repeating_rows(cells) > len(cells) / 2)
        if marked and one_hot_readings(self._names, columns, cells):
            return self._as_table(named, {}, {})
        gapped = any(not a and b for row in cells for a, b in pairwise(row))
        constant = all(len(column.counts) == 1 for column in columns)
        if gapped and constant and all(cells[0]) and self._options.header is None and not named:
            choice = {"If it names them": {"header": True}, "If it is one": {"header": False}}
            return "starts with a line of all items, which may not be a basket", choice
        lists = list(map(evidence.item_separator_of, columns[:_JUDGED_COLUMNS]))
        if any(lists) and (self._width == 1 or self._dialect.guessed):
            keyed = len(lists) == 2 and lists[1] not in (None, BRACKETS) and columns[0].variety == 1
            by_id = {"If each line is an id and a basket": {"layout": "id-lines"}} if keyed else {}
            return self._as_table(named, by_id, self._as_baskets)
        full, odd = all(map(all, items)), _odd_columns(items)
        table = evidence.is_table(items, columns_of(items), named)
        indented = 4 * sum(not row[0] for row in items) > len(items)
        if indented and evidence.holds_no_items(columns[0], columns[-1]):
            return self._as_table(named, {}, self._as_baskets)
        if not any(odd):
            # Two rows show nothing, but a doubtful line above them is likelier a table's header.
            tiny = named and not within and self._file.title and full and len(cells) < 3
            return self._as_table(named, {}, self._as_baskets) if table or tiny else None
        rest = [row[odd.count(True) :] for row in items]
        leading = not any(odd[odd.count(True) :]) and len(rest[0]) > 1
        baskets = leading and not evidence.is_table(rest, columns_of(rest), False)
        labelled = self._file.header and not self._options.header
        if not full and (labelled or (baskets and not table)):
            return None  # Padded baskets beside other columns.
        beside = self._other_columns() if baskets else None
        return self._as_table(named, beside[1] if beside else {}, self._as_baskets)

    def _as_table(self, named: bool, first: Readings, last: Readings) -> Doubt:
        """The readings of a table, each with what the table reader would not find unasked."""
        (file, head, _), sep = self._file.ends, self._dialect.sep
        options = replace(self._options, keep_totals=True)  # Each reading meets that doubt later.
        found = None
        with suppress(AmbiguousError):
            found = detect_layout(head.data, file.name, options)
        sep = "\t" if sep == " " and found and found.sep == "\t" else sep
        told = detect_layout(head.data, file.name, replace(options, sep=sep, header=named))
        assert told is not None
        more: dict[str, Any] = {}
        if found is None or found.sep != sep:
            more["sep"] = as_typed(sep)
        if options.header is None and (found is None or found.names != told.names):
            more["header"] = named
        if self._file.footer or any(
            len(x.cells) != self._width for x in self._file.last_rows()[:1]
        ):
            more["skip_bad_rows"] = True
        rows = [row for row in self._rows if len(row) == self._width]
        rows = rows[tuple(rows[0]) == told.header_cells[: self._width] :]
        readings = table_readings(told.names, columns_of(rows), rows)
        cause = f"looks like a table, with the columns {listed(told.names, 12)}"
        return cause, first | {meaning: more | x for meaning, x in readings.items()} | last

    def _other_columns(self) -> Doubt | None:
        """Ids, dates, counts or remarks that stand beside the items."""
        ids, names = self._ids, self._names
        odd = [False] * ids + _odd_columns([row[ids:] for row in self._items])
        if self._file.header and not self._options.header:
            # A header of `Item 1,Item 2` or `items` says which columns hold items.
            labels = [cell.rstrip("0123456789. ").lower() for cell in self._file.header.cells]
            stem = max(labels[::-1], key=lambda x: (bool(x), x == "items", labels.count(x)))
            if stem == "items" or labels.count(stem) > 1:
                placed = enumerate(zip(labels, columns_of(self._items), strict=False))
                unnamed = odd[:1] == [True] and not labels[0]  # As pandas and R head row numbers.
                odd = [at >= ids and x not in ("", stem) and bool(some) for at, (x, some) in placed]
                odd[0] = odd[0] or unnamed
        if not (others := list(compress(names, odd))):
            return None
        reading: dict[str, Any] = {"layout": "id-lines" if ids or odd[0] else "lines"}
        if others != names[:1]:
            wanted = [at >= ids and name not in others for at, name in enumerate(names)]
            reading["columns"] = selectors(names, wanted)
        cause = f"has values that do not look like items, under {listed(others)}"
        return cause, {"To leave them out of the baskets": reading} | self._as_baskets

    def _last_values(self) -> Doubt | None:
        """Padding, or a value of another sort, at the end of each line."""
        rows = [list(filter(None, row[self._ids :])) for row in self._items]
        last = Values(row[-1] for row in rows if row)
        before = Values(chain.from_iterable(row[:-1] for row in rows))
        coded = last.kind in ("integer", "text") and last.variety < 0.95  # Such as a zip code.
        if len(last) > 4 and not coded and evidence.holds_no_items(last, before):
            return (
                "ends each line with a date, amount or id, which you may remove",
                self._as_baskets,
            )
        extra = [self._padding] if self._padding and not self._surely_padded else []
        # A value that nearly every line has, even after empty cells, stands in a column of its own.
        apart = Counter(b for row in self._items for a, b in pairwise(row) if b and not a)
        for value, count in apart.most_common(1 if len(before.counts) > _MOST_COLUMNS else 0):
            if 4 * count > len(rows) and sum(value in row for row in rows) >= 0.9 * len(rows):
                extra = [value]
        if list(last.counts) == ["-1"] and before and not any(x[0] == "-" for x in before.counts):
            extra = ["-1"]
        if not extra or set(extra) <= set(self._options.missing):
            return None
        cause = f"has {listed(list(map(repr, extra)))} only at the ends of its lines"
        return cause, {"If that is padding or a remark": {"missing": extra}} | self._as_baskets

    def _saved_itemsets(self) -> Doubt | None:
        if ".txt" in self._file.ends.file.name.lower() and evidence.are_itemsets(self._rows):
            return "looks like saved itemsets: each line adds an item to another", self._as_baskets
        return None


def _odd_columns(rows: Sequence[Cells]) -> list[bool]:
    """Which of the first columns hold no items."""
    odd: list[bool] = []
    few = rows[:: 1 + len(rows) // 20]
    sample = set(chain.from_iterable(row[:_JUDGED_COLUMNS] for row in few)) - {""}
    alike = (
        len(set(map(form_of, sample))) == 1 and max(map(len, sample)) < min(map(len, sample)) + 3
    )
    for place in range(_JUDGED_COLUMNS):
        some = rows if all(odd) else few
        column = Values(row[place] for row in some if len(row) > place)
        if 2 * len(column) < len(some) or (alike and not all(odd)):
            break
        kept = [not is_odd for is_odd in odd] + [False] + [True] * _JUDGED_COLUMNS
        others = Values(chain.from_iterable(compress(row, kept) for row in some))
        if all(odd):
            odd.append(evidence.starts_with_ids([row[place:] for row in rows], column, others))
        else:
            odd.append(evidence.holds_no_items(column, others))
    return odd
