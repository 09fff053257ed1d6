"""Loading the rules and itemsets that `write` saved as Parquet."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orebody.errors import InputError
from orebody.files.read.inputs import PathLike
from orebody.files.result_files import read_saved
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.result import Itemsets
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.measures import COUNTS, STANDARD
from orebody.patterns.rules.result import HeldRules, Rules
from orebody.patterns.rules.sides import SIDES

_KINDS = ("rules", "itemsets")
_HOW_TO_SAVE = 'Save the result with -o FILE.parquet, or write("FILE.parquet"), and give that file.'


def load(path: PathLike) -> Rules | Itemsets:
    """Rules or itemsets from a Parquet file, with their thresholds and basket count."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {path}.\n{_HOW_TO_SAVE}")
    if (saved := read_saved(path)) is None or saved.metadata.get("result") not in _KINDS:
        raise InputError(
            f"Cannot load {path}. It holds no rules or itemsets that Orebody saved. A file "
            f"that is not Parquet cannot keep their settings.\n{_HOW_TO_SAVE}"
        )
    table, facts = saved
    kind = facts.pop("result")
    try:
        return _rules(table, facts) if kind == "rules" else _itemsets(table, facts)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} has been changed since it was saved: {error}") from None


def load_rules(path: PathLike) -> Rules:
    """A command's first argument."""
    try:
        loaded = load(path)
    except InputError as error:
        raise InputError(f"{error}\nThe rules come first, and then the baskets.") from None
    if not isinstance(loaded, Rules):
        raise InputError(f"{path} holds itemsets, not rules.\nMake rules with `orebody rules`.")
    return loaded


def _rules(table: pa.Table, facts: dict[str, Any]) -> Rules:
    _check_columns(table, SIDES, COUNTS, STANDARD)
    return HeldRules(table, Facts(**facts))


def _itemsets(table: pa.Table, settings: dict[str, Any]) -> Itemsets:
    _check_columns(table, ("items",), ("count",), ())
    return Itemsets(FoundItemsets.from_table(table, settings.pop("n_baskets"), settings))


def _check_columns(
    table: pa.Table, lists: tuple[str, ...], counts: tuple[str, ...], measures: tuple[str, ...]
) -> None:
    """The kernels trust their input, so the columns must be as they were written."""
    for name in (*lists, *counts, *measures):
        if name not in table.column_names:
            raise ValueError(f"it has no column {name}.")
        column = table.column(name)
        if name in lists:
            sound = (
                pa.types.is_list(column.type)
                and not pc.list_flatten(column).null_count
                and pc.min(pc.list_value_length(column)).as_py() != 0
            )
        else:
            sound = column.type == (pa.int64() if name in counts else pa.float64())
        if column.null_count or not sound:
            raise ValueError(f"its column {name} has gaps, or another type.")
