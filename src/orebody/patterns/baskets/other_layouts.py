"""Lines that would give a wrong answer if each were mined as a basket, and how to read them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress, pairwise, zip_longest
from typing import Any, NamedTuple

import pyarrow as pa

from orebody._support.wording import listed
from orebody.errors import AmbiguousError
from orebody.files.read.column_names import unique_names
from orebody.files.read.ends import Ends
from orebody.files.read.grid import Row, Values, columns_of, excerpt, form_of
from orebody.files.read.layout import detect_layout
from orebody.files.read.margins import Body, is_header
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets import evidence
from orebody.patterns.baskets.dialect import Dialect
from orebody.patterns.baskets.evidence import Cells, Readings
from orebody.patterns.baskets.items import BRACKETS
from orebody.patterns.baskets.request import BasketRequest

_MOST_COLUMNS, _MOST_CELLS = 30, 3000
_JUDGED_COLUMNS = 12


class LineGrid(NamedTuple):
    """A sample of lines, without their title and footer."""

    ends: Ends
    lines: Sequence[str]
    rows: Sequence[Cells]
    above: Row | None
    """The last row above the others, if there is one."""
    headed: bool
    """Whether that is known to be a header."""
    dialect: Dialect

    def settle(
        self, name: str, options: ReadOptions, request: BasketRequest, body: Body, footer: bool
    ) -> dict[str, Any]:
        """The parser's further params, if the lines are baskets. Otherwise they are refused."""
        params: dict[str, Any] = {}
        if request.columns:
            params["columns"] = self._wanted(request.columns)
        if not self.rows:
            return params
        padding, sure = evidence.padding_of(self.rows) or ("", False)
        blank = {"", padding, *options.missing}
        some = self.rows[: _MOST_CELLS // min(_MOST_COLUMNS, len(self.rows[-1]))]
        rows = [[x if x not in blank else "" for x in row[:_MOST_COLUMNS]] for row in some]
        doubt = None
        if request.layout != "lines" and not request.columns:
            doubt = None if request.layout else self._as_table(rows, options, body, footer)
            doubt = doubt or self._other_columns(rows, options)
            if not doubt and padding and not sure and padding not in options.missing:
                cause = f"has {padding!r} only at the ends of its lines, where it could be padding"
                doubt = cause, {"If it is": {"missing": [padding]}} | self._as_baskets()
            if not doubt and ".txt" in name.lower() and evidence.are_itemsets(self.rows):
                cause = "looks like saved itemsets: each line adds an item to another"
                doubt = cause, self._as_baskets()
        if doubt:
            start = self.above.first_line if self.above else 0
            raise AmbiguousError(f"{name} {doubt[0]}.{excerpt(self.lines[start:])}", doubt[1])
        return params | ({"padding": padding} if sure and padding not in options.missing else {})

    def _names(self) -> list[str]:
        labels = self.above.cells if self.above else []
        places = range(max(map(len, [labels, *self.rows])))
        return unique_names(cell for cell, _ in zip_longest(labels, places, fillvalue=""))

    def _wanted(self, columns: str | Sequence[str]) -> list[bool]:
        """Whether each place in a line is read. The last answer holds for all later places."""
        from orebody.tables.table import Table  # For its selectors.

        names = self._names()
        empty = pa.Table.from_arrays([pa.nulls(0, pa.string())] * len(names), names)
        picked = {*Table(empty).select(columns).columns, *names[: bool(self.dialect.id_sep)]}
        return [name in picked for name in names]

    def _as_baskets(self) -> Readings:
        if self.dialect.id_sep:
            return {"If all values after the id are items": {"columns": f"{self._names()[0]}.."}}
        return {"If each line is a basket, and all its values are items": {"layout": "lines"}}

    def _as_table(
        self, rows: list[list[str]], options: ReadOptions, body: Body, footer: bool
    ) -> tuple[str, Readings] | None:
        """`rows` lack the padding, which a table would hold as values."""
        texts = [x.strip() for x in self.lines[:100] if x.strip()][bool(self.above) :]
        if evidence.item_separator_of(Values(texts), "") and "\t" not in "".join(texts):
            whole = {"sep": "tab", "header": bool(self.above), "item": self._names()[0]}
            return "has a list in brackets on each line", {"To read the lists": whole}
        width = len(self.rows[len(rows) // 2])
        regular = [at for at, row in enumerate(self.rows[: len(rows)]) if len(row) == width]
        if len(regular) < 0.9 * len(rows):
            return None
        first, below = Row(rows[0], 0, 0), [Row(row, 0, 0) for row in rows[1:50]]
        above = self.above if self.above and abs(len(self.above.cells) - width) < 2 else None
        header = above and above.filled > 1 and is_header(above, below, options) is not False
        header = header or (above and options.header)
        named = True if header else options.header is None and is_header(first, below, options)
        named = body.is_stranger(first) if named is None else named
        regular = regular[named and not header :]
        cells = [self.rows[at][:_MOST_COLUMNS] for at in regular]
        if not cells:
            return None
        columns, items = columns_of(cells), [rows[at] for at in regular]
        marked = named or (len(cells) > 2 and evidence.repeating_rows(cells) > len(cells) / 2)
        if marked and evidence.one_hot_readings(self._names(), columns, cells):
            return self._table(options, named, footer, {})
        gapped = any(not a and b for row in cells for a, b in pairwise(row))
        fixed = gapped and all(len(column.counts) == 1 for column in columns)
        if fixed and all(cells[0]) and options.header is None and not named:
            choice = {"If it names them": {"header": True}, "If it is one": {"header": False}}
            return "starts with a line of all items, which may not be a basket", choice
        packed = any(map(evidence.item_separator_of, columns[:_JUDGED_COLUMNS]))
        keyed = width == 2 and columns[0].variety == 1 and self.dialect.guessed
        if keyed and evidence.item_separator_of(columns[1]) not in (None, BRACKETS):
            return "has an id before each basket", {"To read it so": {"layout": "id-lines"}}
        odd = _odd_columns(items)
        rest = [row[odd.count(True) :] for row in items]
        led = any(odd) and not any(odd[odd.count(True) :]) and len(rest[0]) > 1 and not packed
        if led and not evidence.is_table(rest, columns_of(rest), False):
            if not all(map(all, items)):
                return None  # Baskets after an id.
            cause, readings = self._table(options, named, footer, {})
            return cause, (self._other_columns(rows, options) or ("", {}))[1] | readings
        if any(odd) and not all(map(all, items)) and self.headed and not options.header:
            return None  # Labelled baskets beside other columns.
        lists = packed and (width == 1 or self.dialect.guessed)
        alone = header and not self.headed and len(cells) < 3 and all(map(all, cells))
        if lists or alone or any(odd) or evidence.is_table(items, columns_of(items), named):
            return self._table(options, named, footer, self._as_baskets())
        return None

    def _table(
        self,
        options: ReadOptions,
        named: bool,
        footer: bool,
        last: Readings,
    ) -> tuple[str, Readings]:
        """The readings of a table, each with what the table reader would not find unasked."""
        head, name, sep = self.ends.head.data, self.ends.file.name, self.dialect.sep
        found = None
        with suppress(AmbiguousError):
            found = detect_layout(head, name, options)
        sep = "\t" if sep == " " and found and found.sep == "\t" else sep
        told = detect_layout(head, name, replace(options, sep=sep, header=named))
        assert told is not None
        more: dict[str, Any] = {"skip_bad_rows": True} if footer else {}
        if found is None or found.sep != sep:
            more["sep"] = {" ": "space", "\t": "tab"}.get(sep, sep)
        if options.header is None and (found is None or found.names != told.names):
            more["header"] = named
        rows = [row for row in self.rows if len(row) == len(self.rows[len(self.rows) // 2])]
        rows = rows[tuple(rows[0]) == told.header_cells[: len(rows[0])] :]
        readings = evidence.table_readings(told.names, columns_of(rows), rows)
        cause = f"looks like a table, with the columns {listed(told.names, 12)}"
        return cause, {meaning: more | given for meaning, given in readings.items()} | last

    def _other_columns(
        self, rows: list[list[str]], options: ReadOptions
    ) -> tuple[str, Readings] | None:
        """Ids, dates, counts or remarks that stand beside the items."""
        ids, names = bool(self.dialect.id_sep), self._names()
        odd = [False] * ids + _odd_columns([row[ids:] for row in rows])
        if self.above and self.headed and not options.header:
            # A header of `Item 1,Item 2` or `items` says which columns hold items.
            labels = [x.rstrip("0123456789. ").lower() for x in self.above.cells]
            stem = max(labels[::-1], key=lambda x: (bool(x), x == "items", labels.count(x)))
            if stem == "items" or labels.count(stem) > 1:
                unlike = (bool(x) and x != stem for x in labels)
                placed = zip(unlike, columns_of(rows), strict=False)
                odd = [at >= ids and x and bool(cells) for at, (x, cells) in enumerate(placed)]
        if any(odd):
            others = [name for name, is_odd in zip(names, odd, strict=False) if is_odd]
            wanted = [not is_odd for _, is_odd in zip_longest(names, odd)]
            wanted[0] = wanted[0] and not ids
            keyed = ids or odd[0]
            reading: dict[str, Any] = {"layout": "id-lines" if keyed else "lines"}
            if others != names[:1]:
                reading["columns"] = evidence.selectors(names, wanted)
            cause = f"has values that do not look like items, under {listed(others)}"
            return cause, {"To leave them out of the baskets": reading} | self._as_baskets()
        filled = [list(filter(None, row[ids:])) for row in rows]
        last = Values(row[-1] for row in filled if row)
        before = Values(chain.from_iterable(row[:-1] for row in filled))
        coded = last.kind in ("integer", "text") and last.variety < 0.95  # Such as a zip code.
        if len(last) > 4 and not coded and evidence.holds_no_items(last, before):
            cause = "ends each line with a date, amount or id. Remove those, or put them first"
            return cause, self._as_baskets()
        cells = [Values(map(",".join, filled)), *columns_of(rows, _JUDGED_COLUMNS)] if ids else []
        if any(evidence.item_separator_of(x, ",;|" * bool(at)) for at, x in enumerate(cells)):
            return "has whole baskets in one column", {"To see how to read it": {"layout": None}}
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
