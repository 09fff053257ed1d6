"""Which of a table's columns hold the items, and which the ids."""

from collections.abc import Sequence

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody._support.wording import listed
from orebody.errors import InputError
from orebody.patterns.baskets.items import item_type


def list_column(schema: pa.Schema) -> str | None:
    """The name of the one column of lists, if there is any."""
    names: list[str] = [field.name for field in schema if is_list(field.type)]
    if len(names) > 1:
        raise InputError(
            f"The table has several list columns: {', '.join(names)}.\n"
            "Keep only the one that holds the items, or name it with --item."
        )
    if names and schema.names.count(names[0]) > 1:
        raise InputError(f"The table has several columns called {names[0]}.\nRename the others.")
    if names:
        item_type(schema.field(names[0]).type.value_type)
    return names[0] if names else None


def no_list_column(name: str, columns: Sequence[str]) -> InputError:
    return InputError(
        f"{name} has no list of items. Its columns are {listed(columns, 20)}.\n"
        "For order lines, one row per item bought, name the columns with --basket and --item.\n"
        "For a basket a row, use --layout one-hot or --layout categorical."
    )


def key_columns(schema: pa.Schema, lists: str) -> list[str]:
    """The columns that identify a basket: those before its list."""
    before = list(schema)[: schema.names.index(lists)]
    return [field.name for field in before if not pa.types.is_nested(field.type)]
