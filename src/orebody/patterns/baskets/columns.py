"""Which of a table's columns hold the items, and which the ids."""

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody.errors import InputError
from orebody.files.read.column_names import matching
from orebody.patterns.baskets.evidence import refuse_results
from orebody.patterns.baskets.items import item_type


def list_column(schema: pa.Schema, item: str | None = None, name: str = "The table") -> str | None:
    """The name of the one column of lists, or of the one that `item` names, if there is any."""
    names: list[str] = [field.name for field in schema if is_list(field.type)]
    if item:
        names = matching(item, names)
    elif names:
        refuse_results(name, schema.names)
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


def key_columns(schema: pa.Schema, lists: str) -> list[str]:
    """The columns that identify a basket: those before its list."""
    before = list(schema)[: schema.names.index(lists)]
    return [field.name for field in before if not pa.types.is_nested(field.type)]
