"""Which of a table's columns are its coordinates."""

import re
from collections.abc import Sequence

import numpy as np

from orebody._support import progress
from orebody._support.arrays import is_list
from orebody._support.wording import counted, listed
from orebody.errors import InputError, UsageError
from orebody.files.read.names import matching, resolve
from orebody.tables.table import Table

_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")


def chosen_columns(table: Table, columns: str | int | Sequence[str | int]) -> list[str]:
    present, wanted = table.columns, []
    for column in [columns] if isinstance(columns, str | int) else columns:
        if isinstance(column, int | np.integer) and 0 <= column < len(present):
            column = present[column]
        wanted.append(str(column))
    chosen = table.select(wanted).columns if wanted else []
    if computed := [name for name in chosen if name not in present]:
        raise UsageError(
            f"{computed[0]} is not a column of the input.\n"
            "Compute it first, with `orebody query --with` or Table.with_columns."
        )
    return chosen


def is_row_label(name: str) -> bool:
    """Whether pandas made this name up for an index that it saved."""
    return _PANDAS_INDEX.fullmatch(name) is not None


def default_columns(table: Table, weight: str | None, index: Sequence[str]) -> list[str]:
    """Every column but the weights, a frame's `index`, and row labels that were saved with one."""
    names = [name for name in table.columns if name != weight]
    labels = [
        name for name in names if name in index or name in table._plan.unnamed or is_row_label(name)
    ]
    if labels:
        progress.note(f"Leaving out the row labels in {listed(labels)} (--columns overrides).")
    return [name for name in names if name not in labels]


def usual_columns(present: list[str], usual: Sequence[str], or_all: bool) -> list[str]:
    """The columns that stand for a model's. A start may be a table of centers that we wrote."""
    if or_all and present[:2] == ["cluster", "size"] and len(present) > 2:
        present = present[2:]
    stem = usual[0].removesuffix("[0]") if usual else ""
    if list(usual) == _numbered(stem, len(usual)) and matching(stem, present):
        return [resolve(stem, present)]
    if all(matching(name, present) for name in usual):
        return [resolve(name, present) for name in usual]
    if or_all or (len(present) == len(usual) and (_unnamed(usual) or _unnamed(present))):
        return present
    missing = [name for name in usual if not matching(name, present)]
    raise InputError(
        f"The model needs {listed(missing)}, but the columns are {listed(present, 20)}.\n"
        f"Name the {counted(len(usual), 'column')} to use, in the model's order, with --columns."
    )


def _unnamed(names: Sequence[str]) -> bool:
    """Whether these are the names that an array's or a headerless file's columns get."""
    places = range(len(names))
    return list(names) in ([f"x{i}" for i in places], [f"column{i + 1}" for i in places])


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}[{place}]" for place in range(count)]


def coordinate_names(table: Table, columns: list[str]) -> list[str]:
    if (
        len(columns) > 1
        or table._plan.from_text
        or not is_list((only := table.select(columns)).schema.types[0])
    ):
        return columns
    lists = only.limit(1000).to_arrow().column(0).drop_null()
    if not len(lists) or not len(lists[0]):
        raise InputError(f"Column {columns[0]} starts with no list of numbers.")
    return _numbered(columns[0], len(lists[0]))
