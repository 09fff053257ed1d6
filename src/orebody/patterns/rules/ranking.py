"""Putting rules in order, and in families. The order never depends on how they were found."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody.errors import UsageError
from orebody.files.arrays import one_chunk, to_arrow, to_numpy
from orebody.files.batches import map_on_threads
from orebody.patterns.packing import values_of
from orebody.patterns.rules.measures import LOWER_IS_BETTER
from orebody.patterns.rules.sides import Sides

FAMILY_COLUMNS = ("family", "family_size")


def check_score(schema: pa.Schema, by: str) -> None:
    scores = [
        field.name
        for field in schema
        if field.type in (pa.int64(), pa.float64()) and field.name != "family"
    ]
    if by not in scores:
        raise UsageError(
            f"These rules have no measure named {by!r}.\nChoose from: {', '.join(scores)}."
        )


def _merits(rules: pa.Table, by: str) -> NDArray[np.float64]:
    """Higher is better. A value that is missing or undefined is worst."""
    column = one_chunk(rules.column(by))
    merits = to_numpy(column) * (-1.0 if by in LOWER_IS_BETTER else 1.0)
    return np.where(np.isnan(merits) | to_numpy(column.is_null()), -np.inf, merits)


def _order(rules: pa.Table, sides: Sides, by: str) -> NDArray[np.int64]:
    """Best first. Ties go to the higher count, then confidence, the fewer items, and the items."""
    keys = {
        "merit": to_arrow(-_merits(rules, by)),
        "count": to_arrow(-values_of(rules, "count")),
        "antecedent_count": rules.column("antecedent_count"),
        "size": to_arrow(np.diff(sides.antecedents.offsets + sides.consequents.offsets)),
        "antecedent": sides.antecedents.keys(),
        "consequent": sides.consequents.keys(),
    }
    table = pa.Table.from_arrays(list(keys.values()), list(keys))
    return to_numpy(pc.sort_indices(table, [(name, "ascending") for name in keys])).astype(np.int64)


def _take(rules: pa.Table, rows: NDArray[np.int64]) -> pa.Table:
    columns = map_on_threads(lambda column: column.take(to_arrow(rows)), rules.columns)
    return pa.Table.from_arrays(list(columns), schema=rules.schema)


def ranked(rules: pa.Table, by: str) -> pa.Table:
    return _take(rules, _order(rules, Sides.of(rules), by))


def best_of(schema: pa.Schema, batches: Iterable[pa.RecordBatch], rows: int, by: str) -> pa.Table:
    """The first `rows` of the ranking, holding little more than that."""
    best = pa.Table.from_batches([], schema)
    bar = -np.inf
    for batch in batches:
        table = pa.Table.from_batches([batch])
        merits = _merits(table, by)
        if len(merits) > rows:
            bar = max(bar, np.partition(merits, -rows)[-rows])
        if (contenders := merits >= bar).any():
            best = pa.concat_tables([best, table.filter(to_arrow(contenders))])
        if best.num_rows > 8 * rows:
            best = ranked(best, by).slice(0, rows)
            bar = max(bar, _merits(best, by)[-1])
    return ranked(best, by).slice(0, rows)


def in_families(rules: pa.Table, by: str) -> pa.Table:
    """Family by family, each best first, with the columns `family` and `family_size` added."""
    from orebody.patterns.rules.kernels.families import assign_families

    sides = Sides.of(rules)
    order, families = _order(rules, sides, by), np.empty(rules.num_rows, np.int32)
    assign_families(*sides.joined(), order, np.zeros(len(sides.items), np.int32), families)
    rules = without_families(rules)
    columns = (families.astype(np.int64), np.bincount(families)[families])
    for name, column in zip(FAMILY_COLUMNS, columns, strict=True):
        rules = rules.append_column(name, to_arrow(column))
    # NumPy sorts narrow integers by radix.
    narrow = families[order].astype(np.min_scalar_type(families.max(initial=0)))
    return _take(rules, order[np.argsort(narrow, kind="stable")])


def without_families(rules: pa.Table) -> pa.Table:
    return rules.select([name for name in rules.column_names if name not in FAMILY_COLUMNS])


def _places(rules: pa.Table) -> NDArray[np.int64]:
    """Each rule's place in its family, in a table that `in_families` made."""
    families = values_of(rules, "family")
    return np.arange(len(families)) - np.searchsorted(families, families)


def first_of_families(rules: pa.Table, each: int) -> pa.Table:
    return rules.filter(to_arrow(_places(rules) < each))


def leading(rules: pa.Table, rows: int) -> pa.Table:
    """So many rows in all: the families' leaders, then their seconds, and so on."""
    return rules.take(to_arrow(np.argsort(_places(rules), kind="stable")[:rows]))
