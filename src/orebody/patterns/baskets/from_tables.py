"""Baskets from tables: order lines, lists in cells, and tables with a row a basket."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import one_chunk, texts
from orebody._support.wording import counted, listed, shortened
from orebody.errors import AmbiguousError, InputError, UsageError
from orebody.files.read.dataset import Dataset
from orebody.files.read.delimited import Delimited
from orebody.files.read.excel import sheet_as_text
from orebody.files.read.grid import NO_VALUE, Values, excerpt, kind_of
from orebody.files.read.lines import LineRange
from orebody.files.read.read_options import ReadOptions, as_meant, as_typed
from orebody.files.read.separators import BRACKETS, list_separator
from orebody.files.write.cells import or_else, plain_text
from orebody.patterns.baskets import evidence, wide
from orebody.patterns.baskets.bins import ranges_of
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.list_columns import key_columns, list_baskets, list_column
from orebody.patterns.baskets.readings import Readings, selectors, table_readings
from orebody.patterns.baskets.request import BasketRequest
from orebody.tables.reading import table_of
from orebody.tables.table import Table

_ROWS, _CELLS = 500, 20_000
_BLANK_ROW = re.compile(rb'[\r\n][ "]*+[\t;,|][\t;,| "]*+(?![^\r\n])')


def table_baskets(table: Table, request: BasketRequest, file: ReadOptions | None) -> Baskets:
    """`file` is how the table was read, if it is a file's and has been through no step."""
    if request.layout is None:
        return _listed(table, request, file)
    keys = table.select(*request.keys).columns if request.keys else []
    keys = keys or table.columns[: request.layout == "id-lines"]
    picked = table.select(request.columns).columns if request.columns else table.columns
    names = [name for name in picked if name not in keys]
    params = {"keys": keys, "ignore_case": False}
    if request.layout in ("one-hot", "quantities"):
        if not keys:
            check_blank_rows(table)
        if request.layout == "quantities":
            params["quantities"] = True
        elif file and file.missing and (mark := _only_mark(_sample(table, names, file))):
            params["present"] = mark
        if file and table._plan.from_text and not request.where:
            _check_marks(_first(table, names[:_ROWS], file), request.layout, params.get("present"))
        coding = wide.code_one_hot(params, {"labels": tidy(texts(names))})
    elif request.layout == "categorical":
        if not request.bins:
            _refuse_continuous(_sample(table, names, file), names, file)
        ranges = ranges_of(_rows(table, request), names, request.bins) if request.bins else {}
        # As text, 1.10 and 1.1 stay two values. A condition needs its columns' own types.
        condition = (request.where or "").casefold()
        free = (x for x in table.columns if x.casefold() not in condition and x not in ranges)
        table = as_spelled(table, free, file)
        table = table.as_numbers(list(ranges)) if ranges else table
        shared = {
            f"{x} {part}": getattr(ranges[x], part) for x in ranges for part in ranges[x]._fields
        }
        coding = wide.code_categories(params | ({"bins": request.bins} if ranges else {}), shared)
    else:
        coding = wide.code_categories(params | {"bare": True})
    table = _rows(table, request)
    table = table.select(*keys, *names) if request.columns else table
    description = f"a {request.layout} table of {counted(len(names), 'column')}"
    from_text = file is not None or table._plan.from_text
    return Baskets(table, coding, from_text, description, trimmed=True)


def _rows(table: Table, request: BasketRequest) -> Table:
    return table.where(request.where) if request.where else table


def _listed(table: Table, request: BasketRequest, file: ReadOptions | None) -> Baskets:
    """A list column's lists, the baskets within a column's cells, or order lines."""
    rows, schema = _rows(table, request), table._plan.guessed_schema
    keys = table.select(*request.keys).columns if request.keys else []
    if name := list_column(schema, request.item):
        return list_baskets(rows, name, keys if file or keys else key_columns(schema, name), file)
    if not request.item:
        if keys or request.where or not file:
            raise _need_both(table)
        raise no_baskets(table._plan.datasets[0].files[0].name, table, file)
    item = table.select(request.item).columns[0]
    sep = cell_separator(table, item, keys, file, request.item_sep)
    if not (sep or keys):
        raise _need_both(table)
    if sep:  # `1,2` is two items here, and no number.
        rows = _rows(as_spelled(table, [item], file), request)
    if not keys:
        return list_baskets(rows.select(item), item, (), file, sep)
    rows = rows.baskets(basket=request.keys, item=request.item)
    keys = [name for name in rows.columns if name != "items"]
    description = f"order lines, with {item} as the item and a basket for each {', '.join(keys)}"
    return replace(list_baskets(rows, "items", keys, file, sep), description=description)


def as_spelled(table: Table, names: Iterable[str], file: ReadOptions | None) -> Table:
    """A text file's table, with these columns as text unless the user gave their types."""
    if not (file and table._plan.from_text):
        return table
    options = replace(file, types={**dict.fromkeys(names, "text"), **file.types})
    return table_of(table._plan.datasets[0].files, options, table._plan.engine)


def _need_both(table: Table) -> UsageError:
    return UsageError(
        "Order lines take both --basket and --item, and a cell of several items takes --item-sep."
        f"\nThe columns are {listed(table.columns, 20)}."
    )


def cell_separator(
    table: Table, item: str, keys: Sequence[str], file: ReadOptions | None, given: str | None
) -> str:
    """What separates the items within a cell of `item`, or "" if each cell is one item."""
    sample = _sample(table, [item, *keys], file)
    cells, unique = sample[item], len(keys) == 1 and sample[keys[0]].variety == 1
    alone = (unique or not keys) and len(cells) > 1
    found = list_separator(cells.counts, ",;|" + "/+" * alone)
    if found == BRACKETS and given != "":
        return found
    if alone and not found:  # Baskets of one item each would not be worth mining.
        common = (x for x in ",;|/+" if 2 * sum(x in cell for cell in cells.cells) > len(cells))
        found = next(common, None) or list_separator(cells.counts, " ")
    ids = len(sample[keys[0]]) if unique and not given else 0
    if ids > 1 and len(cells) - ids >= max(3, ids / 2):
        raise InputError(
            f"Column {keys[0]} has each id on one row only, and is empty on the others."
            "\nFill it down, so that every row names its basket."
        )
    if given is not None or not found:
        return as_meant(given or "")
    raise AmbiguousError(
        f"The cells of {item} look like whole baskets.{excerpt(cells.cells)}",
        {
            "To cut them into items": {"item_sep": as_typed(found)},
            "If each is one item": {"item_sep": ""},
        },
    )


def _first(table: Table, names: Sequence[str], file: ReadOptions | None) -> pa.Table:
    """The first rows. A text file's are at hand, as they are spelled."""
    rows = max(10, min(_ROWS, _CELLS // max(1, len(names))))
    if file and table._plan.from_text:
        return table._plan.datasets[0].sample.select(names).slice(0, rows)
    return table.limit(rows).select(*names).to_arrow()


def _cells(sample: pa.Table) -> list[list[str]]:
    return [or_else(plain_text(one_chunk(column)), "").to_pylist() for column in sample.columns]


def _sample(table: Table, names: Sequence[str], file: ReadOptions | None) -> dict[str, Values]:
    names = list(dict.fromkeys(names))
    return dict(zip(names, map(Values, _cells(_first(table, names, file))), strict=True))


def no_baskets(name: str, table: Table, file: ReadOptions | None) -> AmbiguousError:
    """The refusal of a table that has no list of items, and whose layout has not been named."""
    names, rows = table.columns, sampled_rows(table, file)
    readings = table_readings(names, rows)
    readings.setdefault("If each cell is the item column=value", {"layout": "categorical"})
    readings["If each row is a basket, and its cells are the items"] = {"layout": "lines"}
    shown = excerpt(map(", ".join, [names, *rows[:3]]))
    return AmbiguousError(f"{name} is a table, with no column of lists.{shown}", readings)


def sampled_rows(table: Table, file: ReadOptions | None) -> evidence.Rows:
    return list(zip(*_cells(_first(table, table.columns, file)), strict=True))


def _check_marks(sample: pa.Table, layout: str, present: object) -> None:
    """Refuse at once what the first rows show, so that no such reading is ever advised."""
    for name, cells in zip(sample.column_names, _cells(sample), strict=True):
        words = [x for x in set(cells) if kind_of(x) == "text" and not NO_VALUE.fullmatch(x)]
        wide.rows_with_item(name, texts(sorted(words)), layout == "quantities", str(present or "1"))


def _only_mark(sample: dict[str, Values]) -> str | None:
    """Once the spelling of absence is named as missing, any one other spelling marks an item."""
    marks = {cell.lower() for column in sample.values() for cell in column.counts}
    return marks.pop() if len(marks) == 1 and marks.isdisjoint(evidence.FLAGS) else None


def _refuse_continuous(
    sample: dict[str, Values], names: Sequence[str], file: ReadOptions | None
) -> None:
    declared = {name.casefold() for name in (file.types if file else ())}
    odd = [x for x in names if x.casefold() not in declared and evidence.is_continuous(sample[x])]
    if not odd:
        return
    readings: Readings = {"To cut numbers and dates into 4 ranges each": {"bins": 4}}
    if len(odd) < len(names):
        wanted = selectors(names, [name not in odd for name in names])
        readings["To leave those columns out"] = {"columns": wanted}
    if file and len(odd) <= 3:
        readings["To keep each value as an item"] = {"types": dict.fromkeys(odd, "text")}
    example = shortened(f"{odd[0]}={sample[odd[0]].cells[0]}")
    raise AmbiguousError(
        f"The values of {listed(odd)} are continuous: each would be an item, as in {example}.",
        readings,
    )


def check_blank_rows(table: Table) -> None:
    """The table reader leaves out rows such as `,,`. Where a blank spells absence in a one-hot
    file, they may as well be empty baskets."""
    for dataset in table._plan.datasets:
        for name, count in _blank_rows(dataset).items():
            if dataset.options.skip_bad_rows:
                progress.warn(f"Skipped {counted(count, 'blank row')} in {name}.")
                continue
            raise InputError(
                f"{name} has {counted(count, 'blank row')}, which could be empty baskets or "
                "padding.\nTo count them, put 0 in a cell of each, or add an id column. "
                "To leave them out, use --skip-bad-rows (skip_bad_rows=True)."
            )


def _blank_rows(dataset: Dataset) -> dict[str, int]:
    if not isinstance(dataset.reader, Delimited):
        return {}
    sample = dataset.sample.select(dataset.names[:_ROWS]).slice(0, _CELLS // _ROWS)
    marks = {cell.lower() for column in _cells(sample) for cell in column}
    # A row without its id, or without the zeros that the others have, is padding.
    if not marks <= evidence.FLAGS or ("" not in marks and not marks <= set(evidence.PRESENT)):
        return {}
    counts = {}
    for file in dataset.files:
        text = sheet_as_text(file, dataset.options) if file.format == "xlsx" else file
        blocks = LineRange(text, dataset.options.encoding).blocks(1 << 22)
        found = sum(len(_BLANK_ROW.findall(b"\n" + data)) for data, _ in blocks)
        counts[file.name] = found - len(_BLANK_ROW.findall(b"\n" + dataset.reader.head))
    return {name: count for name, count in counts.items() if count > 0}
