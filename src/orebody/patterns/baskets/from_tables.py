"""Baskets from files with columns: order lines, one-hot tables and categorical ones."""

from dataclasses import replace
from typing import NamedTuple

from orebody._support.arrays import texts
from orebody._support.wording import counted, listed
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.files.read.inputs import InputFile
from orebody.files.read.options import ReadOptions
from orebody.patterns.baskets import wide
from orebody.patterns.baskets.blank_rows import check_blank_rows
from orebody.patterns.baskets.collection import Baskets, list_coding
from orebody.patterns.baskets.columns import list_column
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.shapes import refuse_results
from orebody.tables.reading import table_of
from orebody.tables.table import Table


class Columns(NamedTuple):
    keys: list[str]
    item: str | None
    where: str | None


def table_baskets(
    files: list[InputFile],
    options: ReadOptions,
    layout: str | None,
    columns: Columns,
    engine: Engine | None,
) -> Baskets:
    if layout is None:
        return _order_lines(table_of(files, options, engine), options, columns)
    if columns.item:
        raise UsageError(f"With --layout {layout}, every column gives items. Leave out --item.")
    table = table_of(files, options, engine)
    if layout == "categorical" and table._plan.from_text:
        # As text, 1.10 and 1.1 stay two values. A condition needs its columns' own types.
        condition = (columns.where or "").casefold()
        as_typed = {name: "text" for name in table.columns if name.casefold() not in condition}
        table = table_of(files, replace(options, types={**as_typed, **options.types}), engine)
    table = table.where(columns.where) if columns.where else table
    keys = table.select(*columns.keys).columns if columns.keys else []
    names = [name for name in table.columns if name not in keys]
    if layout == "one-hot":
        if not keys:
            check_blank_rows(files, options)
        labels = tidy(texts(names))
        coding = wide.code_one_hot({"keys": keys, "ignore_case": False}, {"labels": labels})
    else:
        coding = wide.code_categories({"keys": keys, "ignore_case": False})
    return Baskets(table, coding, True, f"a {layout} table of {counted(len(names), 'column')}")


def _order_lines(table: Table, options: ReadOptions, columns: Columns) -> Baskets:
    table = table.where(columns.where) if columns.where else table
    if not columns.item:
        refuse_results("The table", table.columns)
    if name := list_column(table._plan.guessed_schema):
        keys = table.select(*columns.keys).columns if columns.keys else []
        return Baskets(
            table, list_coding(name, keys, options), table._plan.from_text, f"lists in {name}"
        )
    if not (columns.keys and columns.item):
        raise UsageError(
            f"Order lines take both --basket and --item.\n"
            f"The columns are {listed(table.columns, 20)}."
        )
    grouped = table.baskets(basket=columns.keys, item=columns.item)
    keys = [name for name in grouped.columns if name != "items"]
    description = (
        f"order lines, with {columns.item} as the item and a basket for each {', '.join(keys)}"
    )
    return Baskets(grouped, list_coding("items", keys, options), table._plan.from_text, description)
