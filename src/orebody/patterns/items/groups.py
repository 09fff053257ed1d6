"""The groups that baskets fall into, such as stores. A basket's id is its group's key."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import UsageError
from orebody.patterns.baskets.coded import Coded, nulled
from orebody.patterns.baskets.items import item_type
from orebody.patterns.items import remarks
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.lookup import places_in


class BasketGroups(NamedTuple):
    """In ascending order of key. A group's place here is its number."""

    keys: pa.Array
    sizes: NDArray[np.int64]
    """In baskets."""
    entries: NDArray[np.int64]
    """The items in all its baskets."""


def find_groups(engine: Engine, parts: Partitions, name: str) -> tuple[Partitions, BasketGroups]:
    """The baskets of `parts` that have a group, and the groups. `parts` should be cached."""
    table = engine.reduce(count_groups(), parts, _add_groups)
    if table is None:
        return parts, BasketGroups(pa.nulls(0, pa.string()), *np.zeros((2, 0), np.int64))
    keys, sizes, entries = one_chunk(table.column(0)), values_of(table, 1), values_of(table, 2)
    order = to_numpy(pc.array_sort_indices(keys))
    if keys.null_count:
        progress.warn(f"Left out {counted(int(sizes[order[-1]]), 'basket')} with no {name}.")
        parts, order = engine.map(drop_ungrouped(), parts), order[:-1]
    remarks.on_group_spellings(keys := keys.take(to_arrow(order)), name)
    return parts, BasketGroups(keys, sizes[order], entries[order])


def group_numbers(keys: pa.Array, ids: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    """Each basket's group, or -1."""
    return places_in(keys, _as_keys(ids))


def first_of_each(groups: NDArray[Any], order: NDArray[Any], top: int | None) -> NDArray[Any]:
    """The rows group by group, each group's in `order`, and at most `top` of them."""
    order = order[np.argsort(groups[order], kind="stable")]
    places = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order if top is None else order[places < top]


def check_group_name(name: str, taken: Iterable[str]) -> None:
    if name.casefold() in taken:
        raise UsageError(
            f"The groups cannot be called {name}, since results use that name for another column."
            f'\nGive them another, as in --group-by "my_{name} = {name}".'
        )


def check_one_group(table: pa.Table, group: str | None, noun: str, also: str = "") -> None:
    """Patterns of several groups cannot stand as one list."""
    if group and len(keys := table.column(group).unique()) > 1:
        key = keys[0].as_py()
        shown = key if isinstance(key, int | float) else f"'{key}'"
        name = group if group.isidentifier() else f'\\"{group}\\"'
        raise UsageError(
            f"These {noun}s are those of {len(keys):,} groups, by {group}.\n"
            f'Choose one first, as in .where("{name} = {shown}"){also}.'
        )


def _as_keys(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    keys = one_chunk(ids.cast(item_type(ids.type)))
    return nulled(keys, pc.is_nan(keys)) if pa.types.is_floating(keys.type) else keys


def _totals(keys: pa.Array, sizes: NDArray[Any], entries: NDArray[Any]) -> pa.Table:
    coded = keys.dictionary_encode(null_encoding="encode")
    sums = [
        np.bincount(to_numpy(coded.indices), some).astype(np.int64) for some in (sizes, entries)
    ]
    return pa.Table.from_arrays(
        [coded.dictionary, *map(to_arrow, sums)], list(BasketGroups._fields)
    )


def _add_groups(tables: Sequence[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    return _totals(one_chunk(table.column(0)), values_of(table, 1), values_of(table, 2))


@task("items:count_groups", stage="counting groups", light=True)
def count_groups(part: Partition, context: Context) -> Iterator[pa.Table]:
    if part.table.num_rows:
        entries = np.diff(Coded.of(part.table).offsets)
        yield _totals(_as_keys(part.table.column("basket")), np.ones(len(entries)), entries)


@task("items:drop_ungrouped", stage="counting groups", kept=False, light=True)
def drop_ungrouped(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield part.table.filter(_as_keys(part.table.column("basket")).is_valid())
