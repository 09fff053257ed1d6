"""The options that give items names and categories."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cyclopts import Group, Parameter

from orebody.cli.options import BasketInput, Flag, Reading
from orebody.errors import UsageError

if TYPE_CHECKING:
    from orebody.engines.protocol import Engine
    from orebody.patterns.baskets import Baskets
    from orebody.patterns.items.item_table import ItemTable
    from orebody.tables.table import Table

_GROUP = Group("Item table", sort_key=2)


def order_lines(
    inputs: list[str], source: BasketInput, reading: Reading, engine: "Engine"
) -> "Table":
    """The input as a table, before it is made into baskets."""
    from orebody.files.read.inputs import find_inputs
    from orebody.files.read.read_options import ReadOptions
    from orebody.tables.reading import table_of

    if source.layout:
        raise UsageError(f"--layout {source.layout} has no order lines to take columns from.")
    table = table_of(
        find_inputs(inputs, reading.encoding, engine.limit),
        ReadOptions(**reading.keywords()),
        engine,
    )
    for condition in source.where:
        table = table.where(condition)
    return table


def check_ungrouped(group_by: str | None, **others: object) -> None:
    for name, given in others.items():
        if group_by and given:
            raise UsageError(
                f"--{name} does not go with --group-by.\n"
                "Leave out --group-by, and choose one group's baskets with --where."
            )


def read_with_columns(
    inputs: list[str], source: BasketInput, reading: Reading, engine: "Engine", *columns: str | None
) -> "Baskets":
    """Baskets that keep their table, if any of `columns` is asked of it. The first is the group."""
    if not any(columns):
        return source.read(inputs, reading, engine)
    if source.layout in ("lines", "id-lines"):
        raise UsageError(f"--layout {source.layout} has no order lines to take columns from.")
    if source.layout:
        source = replace(source, basket=source.basket or columns[0])
    elif not source.item:
        from orebody.patterns.baskets import as_baskets
        from orebody.patterns.baskets.list_columns import list_column
        from orebody.patterns.baskets.roles import NO_LINES

        table = order_lines(inputs, source, reading, engine)
        if list_column(table._plan.guessed_schema) is None:
            raise UsageError(NO_LINES)
        return as_baskets(table, ignore_case=reading.ignore_case)
    elif not source.basket:
        # With a condition, a file of lists is read as a table, and not just for its items.
        source = replace(source, where=source.where or ("true",))
    return source.read(inputs, reading, engine)


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class Items:
    item_table: str | None = None
    """A file with a row for each item. By default, names and categories come from order lines."""
    item_key: str | None = None
    """The item table's column of items. By default the one named like --item, or the first."""
    item_name: str | None = None
    """The column of names to show."""
    item_category: str | None = None
    """The column of categories."""

    def read(
        self, inputs: list[str], source: BasketInput, reading: Reading, engine: "Engine"
    ) -> "ItemTable | None":
        if not any(vars(self).values()):
            return None
        from orebody.patterns.items.item_table import read_item_table
        from orebody.tables.reading import read_table

        key = self.item_key
        if self.item_table:
            table = read_table(
                self.item_table,
                header=True,
                encoding=reading.encoding,
                missing=reading.missing,
                engine=engine.driver,
            )
            alike = [name for name in table.columns if name.lower() == (source.item or "").lower()]
            key = key or next(iter(alike), None)
        elif source.item and "-" not in inputs:
            table, key = order_lines(inputs, source, reading, engine), key or source.item
        else:
            raise UsageError(
                "Names and categories come from --item-table FILE, or from files of order lines."
            )
        return read_item_table(
            table,
            item=key,
            name=self.item_name,
            category=self.item_category,
            ignore_case=reading.ignore_case,
        )


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class MinedItems(Items):
    by_category: Flag = False
    """Mine the items' categories, not the items."""
