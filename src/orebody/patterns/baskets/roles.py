"""Baskets that bring more of their table along: a value, a customer, or a group."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.conversion import as_baskets
from orebody.patterns.baskets.list_columns import list_baskets, list_column
from orebody.tables.result import Result

if TYPE_CHECKING:
    from orebody.tables.table import Table

VALUE, CUSTOMER = "orebody value", "orebody customer"
"""The columns that the baskets' table gains."""
NO_LINES = (
    "A value, a customer or a group is a column of a table of order lines.\n"
    "Give that table with --basket COLUMN and --item COLUMN."
)


class Roles(NamedTuple):
    """Columns or expressions of a table of order lines, or of a table with a basket a row."""

    basket: str | Sequence[str] | None = None
    item: str | None = None
    value: str | None = None
    customer: str | None = None
    group: str | None = None


def with_roles(data: Any, roles: Roles, engine: Engine | None) -> Baskets:
    """Baskets whose table has their values and customers, and whose ids are their groups."""
    if not any(roles):
        return as_baskets(data)
    if bool(roles.basket) != bool(roles.item) or (isinstance(data, list | str) and not roles.item):
        raise UsageError(NO_LINES)
    coding = data.coding if isinstance(data, Baskets) else None
    if coding and "column" not in coding.params:
        return _a_row_each(data, coding.params["keys"], roles)
    if coding and "item_sep" in coding.params and (roles.value or roles.customer):
        raise UsageError("--value and --customer need a line for each item, so not --item-sep.")
    table, roles = order_lines(data, roles, engine)
    items = coding.params["column"] if coding else None
    if not (roles.item or items or (items := list_column(table._plan.guessed_schema))):
        raise UsageError(NO_LINES)
    table, group = _with_group(table, roles.group)
    table, added = _with_figures(table, roles, items)
    if roles.basket and roles.item:
        keys = [*_names(roles.basket), *group]
        table = table.nest(keys, [roles.item, *added]) if added else table.baskets(keys, roles.item)
        items = table.columns[-1 - len(added)]
    if added:
        table = table.cache()
        _check_numbers(table.schema, roles.value)
    if coding:
        params = {**coding.params, "column": items, "keys": group}
        return replace(as_baskets(data), origin=table, coding=coding._replace(params=params))
    baskets = list_baskets(
        table, str(items), group, ReadOptions() if table._plan.from_text else None
    )
    return replace(baskets, engine=engine_for(table, engine), ignore_case=table._plan.ignore_case)


def in_groups(
    data: Any, roles: Roles, mined_by: str | None, engine: Engine | None
) -> tuple[Baskets, str | None]:
    """Baskets to evaluate on, and their column of groups: by default any that was `mined_by`."""
    if mined_by and not roles.group:
        data = rereadable(data)
        with suppress(UsageError):  # the data has no such column
            return in_groups(data, roles._replace(group=mined_by), None, engine)
    baskets = with_roles(data, roles, engine)
    return baskets, group_name(baskets) if roles.group else None


def rereadable(data: Any) -> Any:
    """A stream of Arrow batches as a table, since a second reading would find it empty."""
    return pa.table(data) if hasattr(data, "read_next_batch") else data


def group_name(baskets: Baskets) -> str:
    """The column of groups, in baskets that `with_roles` was asked for them."""
    assert baskets.coding
    return str(baskets.coding.params["keys"][0])


def _a_row_each(baskets: Baskets, keys: list[str], roles: Roles) -> Baskets:
    """In a one-hot or categorical table, every column but the `keys` has become items."""
    group = roles.group or ""
    if roles != Roles(group=group):
        raise UsageError("A table in this layout has no order lines to take columns from.")
    if [key.casefold() for key in keys] != [group.casefold()]:
        raise UsageError(
            f"In this layout, {group} must be the only column that is set apart from the items.\n"
            f"Use --basket {group} (basket=), and --columns to leave out any others."
        )
    return baskets


def order_lines(data: Any, roles: Roles, engine: Engine | None) -> tuple["Table", Roles]:
    """The table as it was before baskets were made of it, while it had all its columns."""
    from orebody.tables.reading import read_table
    from orebody.tables.steps.column_steps import Select
    from orebody.tables.steps.nesting import Nest, NestCells
    from orebody.tables.table import Table

    if isinstance(data, Baskets) and (roles.basket or not isinstance(data.origin, Result)):
        raise UsageError(NO_LINES)
    if isinstance(data, str | PathLike):
        data = read_table(data, engine=engine)
    table = Table(data.origin if isinstance(data, Baskets) else data, engine=engine)
    step = table._plan.step
    if isinstance(step, NestCells):
        return table, roles
    if isinstance(step, Nest) and step.as_items and not roles.basket:
        roles = roles._replace(basket=step.by, item=step.selectors[0])
    elif not (isinstance(step, Select) and "item_sep" in _params(data)):
        return table, roles
    return Table(replace(table._plan, step=step.source)), roles


def _params(data: Any) -> Any:
    return data.coding.params if isinstance(data, Baskets) and data.coding else {}


def _with_group(table: "Table", group: str | None) -> tuple["Table", list[str]]:
    if not group:
        return table, []
    names = table.select(group).columns
    if len(names) != 1:
        raise UsageError(
            f"--group-by (group_by=) takes one column or expression, and {group!r} gives "
            f"{len(names)}.\nJoin them into one, as in \"place = concat(country, '/', store)\"."
        )
    is_column = names[0] in table.columns and names[0].casefold() == str(group).strip().casefold()
    return table if is_column else table.with_columns(group), names


def _with_figures(table: "Table", roles: Roles, items: str | None) -> tuple["Table", list[str]]:
    asked = {VALUE: roles.value, CUSTOMER: roles.customer}
    added = {name: source for name, source in asked.items() if source}
    # Ids are never read as numbers, since 1.1 and 1.10 are two.
    ids = (*_names(roles.basket), roles.item, items, roles.customer, roles.group)
    folded, value = {name.casefold() for name in ids if name}, (roles.value or "").casefold()
    if priced := [x for x in table.columns if x.casefold() in value and x.casefold() not in folded]:
        table = table.as_numbers(priced)
    for source in added.values():
        table.select(checked=source)  # An unknown name is refused among the user's own columns.
    return table.with_columns(**added) if added else table, list(added)


def _names(given: str | Sequence[str] | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or ()


def _check_numbers(schema: pa.Schema, value: str | None) -> None:
    if not value:
        return
    kind = schema.field(VALUE).type
    kind = kind.value_type if is_list(kind) else kind
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    if not any(test(kind) for test in tests):
        raise UsageError(
            f"--value {value!r} gives {kind}, not numbers.\n"
            "Say which text is missing with --missing, or find the value that is no number "
            "with --type COLUMN=number."
        )
