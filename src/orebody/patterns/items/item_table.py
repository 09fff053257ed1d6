"""Display names and categories for items."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import one_chunk, text, texts, to_arrow, to_numpy
from orebody._support.wording import counted, listed
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError, UsageError
from orebody.patterns.baskets import Baskets, as_baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.roles import Roles, order_lines
from orebody.patterns.items.lookup import item_names, spellings
from orebody.patterns.items.request import PatternRequest
from orebody.tables.letter_case import caseless, commonest

CATEGORIES = "categories: give --item-category COLUMN (in Python, item_category= or item_table=)"
"""For a message on what an option needs."""


@dataclass(frozen=True, repr=False)
class ItemTable:
    """Items' names and categories, as text. An item with no name or no category stands for itself.

    >>> ItemTable.of(names={1: "Tea"}, categories={2: "Food"})
    ItemTable of 2 items
    """

    items: pa.Array
    names: pa.Array | None
    categories: pa.Array | None
    ignore_case: bool = False
    """Whether `items` match in any letter case."""

    @staticmethod
    def of(names: Mapping[Any, str] = {}, categories: Mapping[Any, str] = {}) -> "ItemTable":
        """An item table from a dict of each item's name, or of its category, or both.

        >>> ItemTable.of(names={1: "Tea", 2: "Jam"}).names.to_pylist()
        ['Tea', 'Jam']
        """
        given = [
            {_as_text(item): _as_text(value) for item, value in dict(known).items()}
            for known in (names, categories)
        ]
        items = [item for item in given[0] | given[1] if item is not None]
        columns = [
            pa.array(map(known.get, items), pa.string()) if known else None for known in given
        ]
        return ItemTable(texts(items), columns[0], columns[1])

    def __repr__(self) -> str:
        return f"ItemTable of {counted(len(self.items), 'item')}"

    def _ignoring_case(self, ignore: bool = True) -> "ItemTable":
        return replace(self, ignore_case=self.ignore_case or ignore)

    def names_of(self, items: pa.Array) -> pa.Array:
        """The name of each item in an Arrow array.

        >>> ItemTable.of(names={1: "Tea"}).names_of(pa.array([1, 2])).to_pylist()
        ['Tea', '2']
        """
        return self._look_up(items, self.names)

    def _items_meant(self, typed: Sequence[str]) -> list[str]:
        """Each text as it is, unless it is no item but the name of some."""
        if self.names is None or not typed:
            return list(typed)
        known = to_numpy(pc.is_in(self._keys(texts(typed)), self._own_keys))
        meant: list[str] = []
        for word, is_item in zip(typed, known, strict=True):
            named = self.items.filter(pc.is_in(self.names, texts([word]))).to_pylist()
            meant += named if named and not is_item else [word]
        return meant

    def _as_shown(self, typed: Sequence[str]) -> list[str]:
        """Items, or their names, as `by_name` spells them."""
        shown = self._distinct_names()
        words = texts(typed)
        by_item = self._look_up(words, shown)
        return list(pc.if_else(pc.is_in(words, shown), words, by_item).to_pylist())

    def _name_lists(self, lists: pa.ListArray) -> pa.ListArray:
        members, offsets = lists.flatten(), to_numpy(lists.offsets)
        if pa.types.is_list(members.type):
            names = self._name_lists(members)
        else:
            members = members.dictionary_encode()
            names = self.names_of(members.dictionary).take(members.indices)
        return pa.ListArray.from_arrays(to_arrow(offsets - offsets[0]), names)

    def _categories_of(self, items: pa.Array) -> pa.Array:
        return self._look_up(items, self.categories)

    def _check_covers(self, items: pa.Array, by_category: bool, by_name: bool = False) -> None:
        """Warn of a result's items that are not in the table. They may be categories or names."""
        known = self._distinct_names() if by_name else self.items
        known = self.categories if by_category else known
        unknown = items.filter(pc.invert(pc.is_in(self._keys(items), self._keys(known))))
        if len(unknown):
            progress.warn(
                f"The item table lacks {counted(len(unknown), 'frequent item')}, left unchanged: "
                f"{listed(unknown[:5].to_pylist())}{' and more' * (len(unknown) > 5)}."
            )

    def by_category(self, baskets: Any) -> Baskets:
        """The baskets with each item replaced by its category.

        >>> import orebody as ob
        >>> baskets = ItemTable.of(categories={1: "Food", 2: "Food"}).by_category([[1], [2]])
        >>> list(ob.frequent_itemsets(baskets))
        [{'items': ['Food'], 'count': 2, 'support': 1.0}]
        """
        if self.categories is None:
            raise UsageError(f"--by-category needs {CATEGORIES}.")
        return self._renamed(baskets, self.categories)

    def by_name(self, baskets: Any) -> Baskets:
        """The baskets with each item replaced by its name. Items that share one stay apart.

        >>> import orebody as ob
        >>> baskets = ItemTable.of(names={1: "Tea", 2: "Tea"}).by_name([[1], [2]])
        >>> ob.frequent_itemsets(baskets)["items"].to_pylist()
        [['Tea (1)'], ['Tea (2)']]
        """
        return self._renamed(baskets, self._distinct_names())

    def _distinct_names(self) -> pa.Array:
        if self.names is None:
            raise UsageError("This item table has no names: give --item-name COLUMN.")
        names = self.names_of(self.items)
        codes = to_numpy(names.dictionary_encode().indices)
        spelled_out = pc.binary_join_element_wise(
            names, text(" ("), self.items, text(")"), text("")
        )
        return pc.if_else(to_arrow(np.bincount(codes)[codes] > 1), spelled_out, names)

    def _renamed(self, data: Any, new: pa.Array) -> Baskets:
        baskets = as_baskets(data)
        table = self._ignoring_case(baskets.ignore_case)
        params = {"ignore_case": table.ignore_case}
        return baskets._mapped(rename_items(params, {"old": table.items, "new": new}))

    @cached_property
    def _own_keys(self) -> pa.Array:
        return self._keys(self.items)

    def _keys(self, items: pa.Array) -> pa.Array:
        return caseless(spellings(items)) if self.ignore_case else spellings(items)

    def _look_up(self, items: pa.Array, values: pa.Array | None) -> pa.Array:
        spelled = spellings(items)
        if values is None:
            return spelled
        return pc.coalesce(values.take(pc.index_in(self._keys(items), self._own_keys)), spelled)


def _as_text(value: Any) -> str | None:
    """As `spellings` has it. NaN is pandas' missing value."""
    if isinstance(value, str | Integral) and not isinstance(value, bool):
        return str(value)
    try:
        return cast(str | None, spellings(pa.array([value], from_pandas=True))[0].as_py())
    except pa.ArrowException:
        return str(value)


@task("patterns.rules.item_table:rename_items", stage="renaming items", light=True)
def rename_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table)
    old, new = context.shared["old"], context.shared["new"]
    table = ItemTable(old, new, None, context.params["ignore_case"])
    yield coded.renamed(table.names_of(coded.items)).table()


def checked_table(given: object) -> ItemTable:
    if not isinstance(given, ItemTable):
        raise UsageError(
            f"item_table must be an ItemTable, not {type(given).__name__}.\n"
            "Make one with ob.read_item_table(FILE), or ob.ItemTable.of(names={...})."
        )
    return given


def with_item_table(
    table: ItemTable, by_category: bool, baskets: Baskets, request: PatternRequest
) -> Baskets:
    """The baskets with their items' categories, or else names. `request` is reworded to match."""
    if by_category:
        return table.by_category(baskets)
    request.with_items = item_names(table._as_shown(request.with_items))
    request.without_items = item_names(table._as_shown(request.without_items))
    if request.only_items is not None:
        request.only_items = item_names(table._as_shown(request.only_items))
    return table.by_name(baskets)


def read_item_table(
    source: Any,
    *,
    item: str | None = None,
    name: str | None = None,
    category: str | None = None,
    ignore_case: bool = False,
) -> ItemTable:
    """An item table from a file, a `Table` or a frame. The order lines themselves will do.

    >>> table = read_item_table({"sku": [1, 2], "name": ["Tea", "Jam"]})
    >>> table.names_of(pa.array([2, 3])).to_pylist()
    ['Jam', '3']

    Args:
        item: The column of items; by default the first.
        name: The column of display names. An item with several gets its most common one.
        category: The column of categories. If neither this nor `name` is given, the columns
            called "name" and "category" are used.
        ignore_case: Match baskets that were read with `ignore_case`.
    """
    from orebody.tables.reading import read_table
    from orebody.tables.table import Table

    table = read_table(source) if isinstance(source, str | PathLike) else Table(source)
    columns = table.schema.names
    if name is None and category is None:
        known = {column.lower(): column for column in columns}
        name, category = known.get("name"), known.get("category")
    if name is None and category is None:
        raise UsageError(
            f"Say which column of the item table to use. Its columns are {listed(columns)}.\n"
            "Give --item-name COLUMN or --item-category COLUMN."
        )
    chosen = {"name": name, "category": category}
    given = {role: column for role, column in chosen.items() if column is not None}
    rows = table.group_by(item=item or columns[0], **given).agg(rows="count(*)").to_arrow()
    cells = {role: tidy(spellings(one_chunk(rows[role]))) for role in ("item", *given)}
    counts = one_chunk(rows["rows"])
    for role in cells.keys() - {"name"} if ignore_case else ():
        written = pc.coalesce(cells[role], text(""))
        usual = commonest(caseless(written), written, counts)
        cells[role] = pc.if_else(cells[role].is_valid(), usual, cells[role])
    keys = cells["item"]
    items = pc.drop_null(keys).unique()
    if category is not None:
        _check_letter_case(cells["category"])
    found = {role: _commonest(items, keys, cells[role], counts, role) for role in given}
    return ItemTable(items, found.get("name"), found.get("category"), ignore_case)


def table_of_lines(
    data: Any,
    roles: Roles,
    name: str | None,
    category: str | None,
    given: ItemTable | None,
    engine: Engine | None,
) -> ItemTable:
    """The item table in some columns of the order lines that `data` is, or was made from."""
    lines = None
    if given is None and (roles.item or not isinstance(data, list | str | PathLike)):
        with suppress(UsageError):
            lines, roles = order_lines(data, roles, engine)
    if lines is None or not roles.item:
        raise UsageError(
            "item_name= and item_category= are columns of a table of order lines, given with "
            "basket= and item=.\nFor another table's, give only "
            "item_table=ob.read_item_table(FILE, name=..., category=...)."
        )
    any_case = data.ignore_case if isinstance(data, Baskets) else lines._plan.ignore_case
    return read_item_table(
        lines, item=roles.item, name=name, category=category, ignore_case=any_case
    )


def _check_letter_case(categories: pa.Array) -> None:
    seen: dict[str, str] = {}
    for name in pc.drop_null(categories).unique().to_pylist():
        if (twin := seen.setdefault(name.lower(), name)) != name:
            progress.warn(
                f"Categories that differ only in letter case, such as {twin!r} and {name!r}, are "
                "kept apart. To count them as one, use --ignore-case (ignore_case=True)."
            )
            return


def _commonest(
    items: pa.Array, keys: pa.Array, values: pa.Array, rows: pa.Array, role: str
) -> pa.Array:
    """The value that most rows give each of `items`, or null."""
    pairs = pa.table({"item": keys, "value": values, "rows": rows})
    pairs = pairs.filter(pc.and_(keys.is_valid(), pc.not_equal(values, text(""))))
    pairs = pairs.group_by(["item", "value"]).aggregate([("rows", "sum")])
    pairs = pairs.sort_by(
        [("item", "ascending"), ("rows_sum", "descending"), ("value", "ascending")]
    )
    found = pc.value_counts(pairs["item"])
    if several := found.field("values").filter(pc.greater(found.field("counts"), 1)).to_pylist():
        if role == "category":
            both = pairs.filter(pc.equal(pairs["item"], several[0]))["value"].to_pylist()
            raise InputError(
                f"The item table puts {several[0]!r} in several categories: {listed(both)}.\n"
                "Keep one category for each item."
            )
        progress.note(
            f"Using the most common name for {counted(len(several), 'item')} with several."
        )
    return one_chunk(pairs["value"]).take(pc.index_in(items, value_set=one_chunk(pairs["item"])))
