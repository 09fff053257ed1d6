"""Putting rules in order, and in families. The order never depends on how they were found."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.threads import in_order
from orebody.errors import UsageError
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.rules.measures import EXTRA, LOWER_IS_BETTER
from orebody.patterns.rules.sides import Sides

FAMILY_COLUMNS = ("family", "family_size")


class Rankable(NamedTuple):
    """What it takes to put rules in order, which is less than their rows."""

    figures: pa.Table
    """At least `count`, `antecedent_count` and the measure to rank by."""
    sides: Sides
    rows: Callable[[NDArray[np.int64]], pa.Table]
    """The whole rows at some places."""

    @staticmethod
    def of(rules: pa.Table) -> "Rankable":
        return Rankable(rules, Sides.of(rules), partial(_take, _without_families(rules)))


def measures_in(schema: pa.Schema) -> list[str]:
    """The columns that rules can be ranked by."""
    return [
        field.name
        for field in schema
        if field.type in (pa.int64(), pa.float64()) and field.name != "family"
    ]


def check_measure(schema: pa.Schema, by: str) -> None:
    if by not in (measures := measures_in(schema)):
        more = f" Or mine them with --measures {by} (measures=)." * (by in EXTRA)
        raise UsageError(
            f"These rules have no measure named {by!r}.\nChoose from: {', '.join(measures)}.{more}"
        )


def merits_of(rules: pa.Table, by: str) -> NDArray[np.float64]:
    """Higher is better. A value that is missing or undefined is worst."""
    column = one_chunk(rules.column(by))
    merits = to_numpy(column) * (-1.0 if by in LOWER_IS_BETTER else 1.0)
    return np.where(np.isnan(merits) | to_numpy(column.is_null()), -np.inf, merits)


def best_first(rules: pa.Table, sides: Sides, by: str) -> NDArray[np.int64]:
    """Ties go to the higher count, then confidence, the fewer items, and the items."""
    counts = values_of(rules, "count")
    bits = (0.0 - merits_of(rules, by)).view(np.int64)
    return lexical_order(
        # Floats sort as their bits do, once the negative ones are inverted and moved to the front.
        bits ^ (bits >> 63 | np.int64(-(2**63))),
        counts.max(initial=0) - counts,
        values_of(rules, "antecedent_count"),
        sides.sizes,
        sides.antecedents,
        sides.consequents,
    )


def lexical_order(*keys: NDArray[Any]) -> NDArray[np.int64]:
    """The stable order by unsigned keys, of which the first counts most.

    It is a radix sort whose digits are sorted as plain numbers, each above its row's place. That
    is vectorized, and several times as fast as any sort that compares rows.

    >>> lexical_order(np.array([1, 0, 1]), np.array([7, 9, 2])).tolist()
    [1, 2, 0]
    """
    places = np.arange(len(keys[0]), dtype=np.uint64)
    order, words, low = places.view(np.int64), places.copy(), len(places).bit_length()
    # Fresh arrays cost more in page faults than in arithmetic, so these few are used again.
    used, rest, digits = low, np.empty_like(places), np.empty_like(places)

    def by_words() -> NDArray[np.int64]:
        words.sort()
        return order.take(np.bitwise_and(words, (1 << low) - 1, out=words).view(np.int64))

    for key in reversed(keys):
        rest[:] = key
        left = int(rest.max(initial=0)).bit_length()
        while True:
            words |= np.left_shift(rest.take(order, out=digits, mode="clip"), used, out=digits)
            if (taken := 64 - used) >= left:
                used += left
                break
            order, left, used = by_words(), left - taken, low
            rest >>= taken
            words[:] = places
    return by_words()


def _take(rules: pa.Table, rows: NDArray[np.int64]) -> pa.Table:
    columns = in_order(lambda column: column.take(to_arrow(rows)), rules.columns)
    return pa.Table.from_arrays(list(columns), schema=rules.schema)


def ranked(rules: Rankable, by: str) -> pa.Table:
    return rules.rows(best_first(rules.figures, rules.sides, by))


def best_of(schema: pa.Schema, batches: Iterable[pa.RecordBatch], rows: int, by: str) -> pa.Table:
    """The first `rows` of the ranking, holding little more than that."""
    best = pa.Table.from_batches([], schema)
    bar = -np.inf
    for batch in batches:
        table = pa.Table.from_batches([batch])
        merits = merits_of(table, by)
        if len(merits) > rows:
            bar = max(bar, np.partition(merits, -rows)[-rows])
        if (contenders := merits >= bar).any():
            best = pa.concat_tables([best, table.filter(to_arrow(contenders))])
        if best.num_rows > 8 * rows:
            best = _first(best, rows, by)
            bar = max(bar, merits_of(best, by)[-1])
    return _first(best, rows, by)


def _first(rules: pa.Table, rows: int, by: str) -> pa.Table:
    return _take(rules, best_first(rules, Sides.of(rules), by)[:rows])


def in_families(rules: Rankable, by: str, per_family: int | None = None) -> pa.Table:
    """Family by family, each best first, with the columns `family` and `family_size` added."""
    from orebody.patterns.rules.kernels.families import assign_families

    sides, order = rules.sides, best_first(rules.figures, rules.sides, by)
    families = np.empty(len(order), np.int64)
    owners, votes = np.zeros((2, len(sides.items) + 1), np.int32)
    assign_families(*sides.sets, sides.places.take(order, axis=0), owners, votes, families)
    sizes = np.bincount(families)
    # NumPy sorts narrow integers by radix.
    grouping = np.argsort(families.astype(np.min_scalar_type(len(sizes))), kind="stable")
    if per_family is not None:
        grouping = grouping[_places(families[grouping]) < per_family]
    table, families = rules.rows(order[grouping]), families[grouping]
    for name, column in zip(FAMILY_COLUMNS, (families, sizes[families]), strict=True):
        table = table.append_column(name, to_arrow(column))
    return table


def _without_families(rules: pa.Table) -> pa.Table:
    return rules.select([name for name in rules.column_names if name not in FAMILY_COLUMNS])


def _places(families: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each rule's place in its family, among rules that come family by family."""
    return np.arange(len(families)) - np.searchsorted(families, families)


def leading(rules: pa.Table, rows: int) -> pa.Table:
    """So many rows in all: the families' leaders, then their seconds, and so on."""
    by_family = lexical_order(families := values_of(rules, "family"))
    return rules.take(to_arrow(by_family[lexical_order(_places(families[by_family]))[:rows]]))
