"""Baskets from a column of lists: which column that is, and which others hold the ids."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody.engines.protocol import Source
from orebody.errors import InputError
from orebody.files.read.column_names import matching
from orebody.files.read.read_options import ReadOptions
from orebody.patterns.baskets.coded import code_lists
from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.evidence import refuse_results
from orebody.patterns.baskets.items import item_type
from orebody.tables.result import Result

if TYPE_CHECKING:
    from orebody.tables.table import Table


def list_baskets(
    origin: "Source | Table",
    column: str,
    keys: Sequence[str] = (),
    file: ReadOptions | None = None,
    item_sep: str = "",
) -> Baskets:
    """`file` is how the lists were read, if from a file. With `item_sep`, their items are cut."""
    trimmed = file is not None or bool(item_sep)
    params = {
        "column": column,
        "keys": list(keys),
        "from_file": trimmed,
        "ignore_case": False,  # Unused, but part of the keys that checkpoints store.
        "missing": list(file.missing if file else ()),
    }
    coding = code_lists(params | ({"item_sep": item_sep} if item_sep else {}))
    from_text = bool(item_sep) or (isinstance(origin, Result) and origin._plan.from_text)
    return Baskets(origin, coding, from_text, f"lists in {column}", trimmed=trimmed)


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
