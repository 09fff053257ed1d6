"""Baskets that saved rules or itemsets are counted in: all together, or group by group."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import is_text, one_chunk, to_arrow
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.array_tables import table_of, total
from orebody.patterns.items.counts import count_items, drop_large
from orebody.patterns.items.groups import BasketGroups, check_group_name, find_groups
from orebody.patterns.items.remarks import on_spellings
from orebody.patterns.items.thresholds import count_option
from orebody.patterns.itemsets.candidates import SetList, count_codes
from orebody.patterns.itemsets.ranked_baskets import rank_baskets
from orebody.patterns.rules.apply import matching, money
from orebody.patterns.rules.request import TAKEN_NAMES

BasketLimit = int | Literal["mined", "none"] | None
Longs = NDArray[np.int64]

_BYTES_PER_ROW = 400
_FEW_SETS = 5000


def new_settings(mined: dict[str, Any], limit: BasketLimit, group: str | None) -> dict[str, Any]:
    """The settings of an evaluated result. They say if the limit on a basket's size was changed."""
    settings = {name: value for name, value in mined.items() if name != "new_max_basket_size"}
    if limit != "mined":
        lifted = limit in (None, 0, "none")
        settings["new_max_basket_size"] = (
            "none" if lifted else count_option(limit, "max_basket_size")
        )
    return settings | ({"group_by": group} if group else {})


def basket_limit(settings: dict[str, Any]) -> int | None:
    limit = settings.get("new_max_basket_size", settings.get("max_basket_size"))
    return None if limit == "none" else limit


@task("rules:count_cells", stage="counting in groups")
def count_cells(part: Partition, context: Context) -> Iterator[pa.Table]:
    baskets = matching.in_rule_codes(Coded.of(part.table), context)
    counts = np.zeros(matching.count_of_cells(context.shared), np.int64)
    for found in matching.in_cells(baskets, part.table, context):
        np.add.at(counts, found[2], 1)
    yield table_of("counts", counts)


class NewBaskets:
    """Sets are codes of `items`. With a `group`, that column's values are the baskets' ids."""

    def __init__(
        self, engine: Engine, baskets: Baskets, items: pa.Array, most: int | None, group: str | None
    ) -> None:
        self._engine, self._baskets, self._items = engine, baskets, items
        self._most, self._group = most, group

    @cached_property
    def _read(self) -> tuple[Partitions, BasketGroups | None]:
        engine, parts = self._engine, self._baskets.partitions(self._engine, ids=bool(self._group))
        if self._most:
            parts = engine.map(drop_large({"most": self._most}), parts)
        parts = engine.cache(parts)
        return find_groups(engine, parts, self._group) if self._group else (parts, None)

    @property
    def groups(self) -> BasketGroups:
        groups = self._read[1]
        assert groups is not None
        return groups

    def counts(self, lists: Sequence[SetList]) -> tuple[list[Longs], int]:
        """The counts of each list's sets in all the baskets, and the number of those."""
        engine, items, parts, small = self._engine, self._items, self._read[0], self._baskets.small
        if self._most:
            progress.note(
                f"Leaving out baskets of over {counted(self._most, 'item')}. To count them too, "
                "use --max-basket-size none."
            )
        item_counts = count_items(engine, parts, self._baskets.from_text, small)
        if self._baskets.from_text and is_text(item_counts.keys.type) and not item_counts.integers:
            on_spellings(item_counts.keys)
        wanted = matching.places_among(items, item_counts.keys) >= 0
        frequent = item_counts.at_least(1, among=wanted)
        other_case = bool(matching.in_other_case(items, item_counts.keys).any())
        matching.warn_of_mismatch(items, len(frequent.keys) > 0, other_case)
        codes = matching.places_among(frequent.keys, items)

        sizes = np.concatenate([np.diff(sets.offsets) for sets in lists])
        members = codes[np.concatenate([sets.ranks for sets in lists])]
        counts = np.zeros(len(sizes), np.int64)
        present = np.minimum.reduceat(members, np.cumsum(sizes) - sizes) >= 0
        if present.any():
            offsets = np.append(0, np.cumsum(sizes[present]))
            ranked = rank_baskets(engine, parts, frequent, small)
            members, few = members[present.repeat(sizes)], small and len(sizes) < _FEW_SETS
            counts[present] = count_codes(engine, ranked, offsets, members, few)
        ends = np.cumsum([len(sets.offsets) - 1 for sets in lists])
        return np.split(counts, ends[:-1]), item_counts.n_baskets

    def rows_by_group(self, table: pa.Table, own: str | None) -> tuple[pa.Table, Longs, Longs]:
        """A row for each row of `table` and each group, with the row's place and the group's.

        If the table's `own` groups are these, each row has only its own: -1 if it is absent.
        """
        keys, places = self.groups.keys, np.arange(len(table))
        if own == self._group:
            found = matching.places_among(keys, one_chunk(table.column(own)))
            return table, places, found.astype(np.int64)
        check_group_name(str(self._group), (*TAKEN_NAMES, *map(str.casefold, table.column_names)))
        if len(table) * len(keys) * _BYTES_PER_ROW > self._engine.memory:
            raise TooLargeError(
                f"{counted(len(table), 'row')} for each of {counted(len(keys), 'group')} are too "
                "many for the memory limit.\nEvaluate fewer at a time, or raise --memory."
            )
        groups, places = np.tile(np.arange(len(keys)), len(table)), places.repeat(len(keys))
        column = keys.take(to_arrow(groups))
        return table.take(to_arrow(places)).add_column(0, self._group, column), places, groups

    def sizes_of(self, groups: Longs) -> Longs:
        return np.asarray(np.append(self.groups.sizes, 0)[groups])

    def counts_in(self, sets: SetList, places: NDArray[Any], groups: Longs) -> Longs:
        """The count of the set at each place, in the group beside it."""
        shared, cells = self._cells(sets, places, groups)
        counting = count_cells({"group": "basket"}, shared)
        return total(self._engine, counting, self._read[0], len(shared["cells"])).take(cells)

    def figures(
        self, sets: SetList, places: NDArray[Any], groups: Longs | None, counts: Longs
    ) -> dict[str, pa.Array]:
        """The money and customers behind the set at each place, which has those `counts`."""
        if not money.has_figures(self._baskets):
            return {}
        shared, cells = self._cells(sets, places, groups)
        params = {"max_basket_size": self._most, "group": self._group}
        sums = money.behind_sets(self._engine, self._baskets, params, shared, int(counts.sum()))
        return {name: to_arrow(column[cells]) for name, column in sums.items()}

    def _cells(
        self, sets: SetList, places: NDArray[Any], groups: Longs | None
    ) -> tuple[dict[str, Any], NDArray[Any]]:
        """What `matching.in_cells` shares, and the cell of each place."""
        shared = matching.share(self._items, sets)
        if groups is None:
            return shared, places
        # An absent group gets a number that no basket has.
        keys = places.astype(np.int64) << 32 | np.where(groups < 0, len(self.groups.keys), groups)
        cells, inverse = np.unique(keys, return_inverse=True)
        return shared | {"groups": self.groups.keys, "cells": cells}, inverse.reshape(keys.shape)
