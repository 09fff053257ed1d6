"""`load`: opening any result that was saved. A new kind of result adds a line to `_OPENERS`.

Each opener imports its own miner, so that loading one kind does not pay for the others.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from orebody.errors import InputError
from orebody.files.places import locate, status_of
from orebody.files.read.inputs import PathLike
from orebody.files.result_files import read_saved
from orebody.tables.result import Result, held

if TYPE_CHECKING:
    from orebody.patterns.rules.result import Rules

_HOW_TO_SAVE = (
    'Save it with -o FILE.parquet (in Python, write("FILE.parquet")), and give that file.'
)


def load(path: PathLike) -> Any:
    """Open itemsets, rules, sequences, subgroups or clusters that `write` saved as Parquet.

    They keep their settings. It also opens a k-means model saved as .json. A damaged file is
    refused.

    >>> import tempfile
    >>> import orebody as ob
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     written = ob.association_rules([["tea", "jam"]]).write(f"{folder}/rules.parquet")
    ...     rules = ob.load(f"{folder}/rules.parquet")
    >>> len(rules), rules.n_baskets
    (2, 1)
    """
    try:
        path, size, _ = status_of(path := locate(path))
    except OSError:
        size = None
    if size is None:
        raise InputError(f"There is no file {path}.\n{_HOW_TO_SAVE}")
    table, settings = read_saved(path) or (None, {})
    if settings.get("format") == "orebody-kmeans" or Path(path).suffix == ".json":
        from orebody.clusters.result import load_clusters

        return load_clusters(path)
    if (opener := _OPENERS.get(str(settings.pop("result", None)))) is None:
        raise InputError(
            f"Cannot load {path}. It holds no result that Orebody saved. A file that is not "
            f"Parquet cannot keep a result's settings.\n{_HOW_TO_SAVE}"
        )
    try:
        return opener(table, settings)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} has been changed since it was saved: {error}") from None


def load_first(path: PathLike) -> Any:
    """A command's first argument."""
    try:
        return load(path)
    except InputError as error:
        raise InputError(f"{error}\nThe rules come first, and then the baskets.") from None


def load_rules(path: PathLike) -> "Rules":
    return only_rules(load_first(path), path)


def only_rules(loaded: Result, path: PathLike) -> "Rules":
    from orebody.patterns.rules.result import Rules

    if not isinstance(loaded, Rules):
        kind = type(loaded).__name__.lower()
        raise InputError(f"{path} holds {kind}, not rules.\nMake rules with `orebody rules`.")
    return loaded


def _rules(table: pa.Table, settings: dict[str, Any]) -> Result:
    from orebody.patterns.rules.measures import COUNTS, STANDARD
    from orebody.patterns.rules.request import Provenance
    from orebody.patterns.rules.result import Rules
    from orebody.patterns.rules.sides import SIDES

    _check_columns(table, SIDES, COUNTS, STANDARD)
    provenance = Provenance(**settings)
    if provenance.noun == "sequence":
        from orebody.patterns.sequences.rules.result import SequentialRules

        return SequentialRules(held(table), provenance)
    return Rules(held(table), provenance)


def _itemsets(table: pa.Table, settings: dict[str, Any]) -> Result:
    from orebody.patterns.itemsets.found import FoundItemsets
    from orebody.patterns.itemsets.result import ItemsetRows, Itemsets

    _check_columns(table, ("items",), ("count",), ())
    if table.num_columns > 3:
        _check_columns(table, (), (), ("support",))
        return ItemsetRows(held(table), settings.pop("n_baskets"), settings)
    return Itemsets(FoundItemsets.from_table(table, settings.pop("n_baskets"), settings))


def _sequences(table: pa.Table, settings: dict[str, Any]) -> Result:
    from orebody.patterns.sequences.found import FoundPatterns
    from orebody.patterns.sequences.result import SequentialPatterns

    _check_columns(table, ("sequence",), ("count",), ())
    return SequentialPatterns(
        FoundPatterns.from_table(table, settings.pop("n_sequences"), settings)
    )


def _scores(table: pa.Table, settings: dict[str, Any]) -> Result:
    from orebody.patterns.rules.apply.scoring import Scores

    return Scores(held(table), settings)


def _subgroups(table: pa.Table, settings: dict[str, Any]) -> Result:
    from orebody.patterns.subgroups.result import saved_subgroups

    _check_columns(table, (), ("count",), ("support", "mean", "quality"))
    return saved_subgroups(table, settings)


_OPENERS: dict[str, Callable[[pa.Table, dict[str, Any]], Result]] = {
    "rules": _rules,
    "scores": _scores,
    "itemsets": _itemsets,
    "sequences": _sequences,
    "subgroups": _subgroups,
}
"""By the name that a result's `_metadata` gives as "result"."""


def _check_columns(
    table: pa.Table, lists: tuple[str, ...], counts: tuple[str, ...], measures: tuple[str, ...]
) -> None:
    """The kernels trust their input, so the columns must be as they were written."""
    for name in (*lists, *counts, *measures):
        if name not in table.column_names:
            raise ValueError(f"it has no column {name}.")
        column = table.column(name)
        if name in lists:
            sound = _are_full_lists(column)
        else:
            sound = column.type == (pa.int64() if name in counts else pa.float64())
        if column.null_count or not sound:
            raise ValueError(f"its column {name} has gaps, or another type.")


def _are_full_lists(column: pa.ChunkedArray) -> bool:
    """Whether no list, at any depth, is empty or has a gap."""
    if not pa.types.is_list(column.type) or pc.min(pc.list_value_length(column)).as_py() == 0:
        return False
    inner = pc.list_flatten(column)
    return not inner.null_count and (not pa.types.is_list(inner.type) or _are_full_lists(inner))
