"""The two sides of a table of rules: as lists of item codes, and as they are shown."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.threads import in_order
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.itemsets.candidates import SetList
from orebody.tables.result import Result

SIDES = ("antecedent", "consequent")
NAMES = ("antecedent_names", "consequent_names")

_SHOWN_FIRST = (
    *("basket", "sequence", "rank", "item", "source", "score", "family", *SIDES),
    *(
        "holds",
        "new_confidence",
        "other_confidence",
        "group_p_adjusted",
        "new_lift",
        "new_count",
        "value",
        "customers",
    ),
    *("count", "confidence", "lift", "median_wait", "family_size", "support"),
)

Places = NDArray[np.int32]


class Sides(NamedTuple):
    items: pa.Array
    """Ascending. An item's code is its place here."""
    sets: SetList
    """Every side once, in lexical order. Many rules share each."""
    places: Places
    """[rule, side]: a row of `sets`."""

    @property
    def antecedents(self) -> Places:
        return self.places[:, 0]

    @property
    def consequents(self) -> Places:
        return self.places[:, 1]

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The items in each rule."""
        sizes = np.diff(self.sets.offsets)
        return np.asarray(sizes.take(self.antecedents) + sizes.take(self.consequents))

    @staticmethod
    def of(rules: pa.Table) -> "Sides":
        chunks = [_flat(chunk) for side in SIDES for chunk in rules.column(side).chunks]
        lists = pa.chunked_array(chunks, rules.schema.field(SIDES[1]).type)
        items, sets, places = coded_sets(lists)
        return Sides(items, sets, np.column_stack(np.split(places, 2)))

    def unions(self) -> tuple[SetList, Places]:
        """The sets that the rules' two sides make together, as `distinct` gives them."""
        from orebody.patterns.rules.kernels.merge import merge_sides

        offsets = _offsets(self.sizes)
        codes = np.empty(offsets[-1], np.int32)
        merge_sides(*self.sets, self.places, codes)
        return distinct(SetList(offsets, codes))


def coded_sets(column: pa.ChunkedArray) -> tuple[pa.Array, SetList, Places]:
    """The items of some lists, ascending; and in their codes, what `distinct` gives."""
    lists = one_chunk(column)
    members = lists.flatten().dictionary_encode()
    entries = to_numpy(members.indices)
    used = np.flatnonzero(np.bincount(entries))
    used = used[to_numpy(pc.array_sort_indices(members.dictionary.take(to_arrow(used))))]
    codes = np.empty(len(members.dictionary), np.int32)
    codes[used] = np.arange(len(used))
    items = members.dictionary.take(to_arrow(used))
    if pa.types.is_signed_integer(items.type):
        items = items.cast(pa.int64())
    return items, *distinct(SetList(_offsets(to_numpy(lists.value_lengths())), codes[entries]))


def _flat(side: pa.ListArray) -> pa.ListArray:
    """A sequential rule's antecedent is a list of events. This gives their items in one list."""
    if not pa.types.is_list(side.type.value_type):
        return side
    ends = side.values.offsets.take(side.offsets)
    return pa.ListArray.from_arrays(ends, side.values.values, type=side.type.value_type)


def distinct(sets: SetList) -> tuple[SetList, Places]:
    """The different sets in lexical order, and the place of each given one among them."""
    coded = sets.keys().dictionary_encode()
    order = pc.array_sort_indices(coded.dictionary)
    places = np.empty(len(order), np.int32)
    places[to_numpy(order)] = np.arange(len(order))
    return SetList.of_keys(coded.dictionary.take(order)), places[to_numpy(coded.indices)]


def picked(sets: SetList, places: Places) -> SetList:
    return SetList.of_keys(sets.keys().take(to_arrow(places)))


def only_used(sets: SetList, places: Places) -> tuple[SetList, Places]:
    """The sets at some of these places, in their order, and the places among those."""
    used = np.zeros(len(sets.offsets) - 1, np.bool_)
    used[places] = True
    kept = picked(sets, np.flatnonzero(used).astype(np.int32))
    return kept, (np.cumsum(used, dtype=np.int32) - 1)[places]


class NamedRules(Result):
    """The rows of rules, with their items' names added as they are read."""

    def __init__(self, rows: Result, item_table: ItemTable) -> None:
        self._rows, self._item_table, self._engine = rows, item_table, rows._engine

    @cached_property
    def schema(self) -> pa.Schema:
        kept = [field for field in self._rows.schema if field.name not in NAMES]
        sides = [pa.nulls(0, self._rows.schema.field(side).type) for side in SIDES]
        kinds = [self._item_table._name_lists(side).type for side in sides]
        return pa.schema([*kept, *zip(NAMES, kinds, strict=True)])

    def batches(self) -> Iterator[pa.RecordBatch]:
        return in_order(partial(_named, self._item_table, self.schema), self._rows.batches())

    def __len__(self) -> int:
        return len(self._rows)

    def _distributed(self) -> tuple[Engine, Partitions] | None:
        if (home := self._rows._distributed()) is None:
            return None
        naming = name_rules({}, {"item_table": self._item_table, "schema": self.schema})
        return home[0], home[0].map(naming, home[1])


def _named(item_table: ItemTable, schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    names = [item_table._name_lists(batch.column(side)) for side in SIDES]
    kept = batch.select(schema.names[:-2])
    return pa.RecordBatch.from_arrays([*kept.columns, *names], schema=schema)


@task("rules:name_rules", stage="writing out rules", kept=False)
def name_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    for batch in part.table.to_batches():
        yield pa.Table.from_batches([_named(**context.shared, batch=batch)])


def for_reading(rules: pa.Table, group: str | None = None) -> pa.Table:
    """Names in place of items where there are any, and the main columns first."""
    for names, items in zip((*NAMES, "item_name"), (*SIDES, "item"), strict=True):
        if names in rules.column_names:
            rules = rules.drop_columns(items).rename_columns({names: items})
    first = [name for name in (group, *_SHOWN_FIRST) if name in rules.column_names]
    return rules.select(list(dict.fromkeys([*first, *rules.column_names])))


def _offsets(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))
