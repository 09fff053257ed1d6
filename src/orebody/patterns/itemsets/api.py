"""`frequent_itemsets`, the way in to mining."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.roles import Roles, group_name, rereadable, with_roles
from orebody.patterns.items import remarks
from orebody.patterns.items.groups import check_group_name
from orebody.patterns.items.item_table import (
    CATEGORIES,
    ItemTable,
    checked_table,
    table_of_lines,
    with_item_table,
)
from orebody.patterns.items.request import Kind
from orebody.patterns.items.thresholds import Share
from orebody.patterns.itemsets.job import mine
from orebody.patterns.itemsets.request import Algorithm, Request, least_in_a_group
from orebody.patterns.itemsets.result import ItemsetRows, Itemsets
from orebody.tables.result import held


def frequent_itemsets(
    baskets: Any,
    min_support: Share | None = None,
    *,
    min_count: int | None = None,
    top: int | None = None,
    kind: Kind = "all",
    min_size: int = 1,
    max_size: int | None = None,
    with_items: Any = None,
    without_items: Any = None,
    only_items: Any = None,
    max_basket_size: int | None = None,
    group_by: str | None = None,
    value: str | None = None,
    sort_by: str | None = None,
    basket: str | Sequence[str] | None = None,
    item: str | None = None,
    item_name: str | None = None,
    item_category: str | None = None,
    item_table: ItemTable | None = None,
    by_category: bool = False,
    algorithm: Algorithm = "auto",
    chunk_size: int | None = None,
    max_itemsets: int | None = None,
    engine: Engine | None = None,
) -> Itemsets:
    """Every set of items that enough baskets hold, with its exact count.

    >>> sets = frequent_itemsets([["a", "b"], ["a", "c"], ["a", "b"]], min_count=2)
    >>> [(row["items"], row["count"]) for row in sets]
    [(['a'], 3), (['b'], 2), (['a', 'b'], 2)]

    Args:
        baskets: From `read_baskets` or `Table.baskets`, or lists of items, a 0/1 matrix, or
            whatever else `as_baskets` takes.
        min_support: The least share of baskets: `0.01`, `"1%"` or `"28/9835"`.
        min_count: The least number of baskets.
        top: Keep this many of the most frequent sets, and all that tie with the last. With no
            threshold at all, it is 100. With a threshold and `sort_by="value"`, keep
            this many of the most valuable.
        kind: `"closed"` keeps a set only if no larger one has the same count, and `"maximal"`
            only if no larger one is frequent.
        min_size: The fewest items in a set.
        max_size: The most items in a set.
        with_items: Items that every set must hold.
        without_items: Items to leave out of the baskets.
        only_items: If given, all other items are left out.
        max_basket_size: Leave out baskets with more distinct items than this.
        group_by: A column or expression of the baskets' table. Each group is mined by itself, and
            the result has that column. `min_count` may then be a floor under `min_support`.
        value: A column or expression of the order lines. Adds `value`, its sum over a set's own
            lines in the baskets that hold the set.
        sort_by: `"count"` or `"value"`, highest first.
        basket: With `item`, the columns that make a table of order lines into baskets.
        item_name: A column of the order lines. The sets then show its names in place of items, and
            the arguments that name items take either.
        item_category: Their column of categories.
        item_table: From `read_item_table`, for names and categories that are in another table.
        by_category: Replace each item by its category.
        algorithm: How to spread the work over partitions. All give the same rows. The result's
            `settings` say which one ran.
        chunk_size: Items per unit of work under `"eclat"`; by default, sized by their rows.
        max_itemsets: Refuse an answer with more sets. By default, what this machine could store.
        engine: Where to run: `Local`, `Spark` or `Boinc`.
    """
    arguments = dict(locals())
    least, request = least_in_a_group(arguments), Request.of(arguments)
    if sort_by not in (None, "count", "support", *["value"] * bool(value)):
        raise UsageError(f"Itemsets sort by count, or with --value by value; not by {sort_by!r}.")
    best = request.take_top(sort_by)
    if top:
        remarks.on_sorted_top(request, sort_by)
    if request.top and request.has_threshold and kind == "maximal":
        raise UsageError("With --kind maximal, --top sets the threshold. Give one or the other.")
    if item_name or item_category:
        baskets, roles = rereadable(baskets), Roles(basket, item)
        item_table = table_of_lines(baskets, roles, item_name, item_category, item_table, engine)
    if item_table is None and by_category:
        raise UsageError(f"--by-category needs {CATEGORIES}.")
    baskets = lines = with_roles(baskets, Roles(basket, item, value, group=group_by), engine)
    engine = engine_for(baskets, engine or baskets.engine)
    if item_table is not None:
        item_table = checked_table(item_table)._ignoring_case(baskets.ignore_case)
        baskets = with_item_table(item_table, by_category, baskets, request)
    if group_by:
        sets, items = _by_group(engine, baskets, request, least)
    else:
        sets = _itemsets(engine, baskets, request)
        items = sets.items
    if item_table is not None:
        item_table._check_covers(items, by_category, by_name=not by_category)
        sets.settings["by_category" if by_category else "by_name"] = True
    if value or (group_by and sort_by):
        return _valued(sets, lines if value else None, item_table, engine, sort_by, best)
    return sets.sort_by("count desc") if sort_by and not request.top else sets


def _itemsets(engine: Engine, baskets: Baskets, request: Request) -> Itemsets:
    found = mine(engine, baskets, request)
    if not request.top:
        return Itemsets(found)
    in_order = found.sorted_by_count()
    return Itemsets(found).sort_by("count desc") if in_order is None else Itemsets(in_order)


def _by_group(
    engine: Engine, baskets: Baskets, request: Request, least: int
) -> tuple[Itemsets, pa.Array]:
    """The sets, and the items that may be in them."""
    from orebody.patterns.itemsets.by_group import grouping, itemset_rows
    from orebody.patterns.rules.request import TAKEN_NAMES

    check_group_name(group_name(baskets), TAKEN_NAMES)
    with grouping(engine, baskets, request, least) as job:
        rows = job.rows(_itemsets, itemset_rows)
        return ItemsetRows(rows, job.frequent.n_baskets, job.settings), job.frequent.items


def _valued(
    sets: Itemsets,
    lines: Baskets | None,
    item_table: ItemTable | None,
    engine: Engine,
    sort_by: str | None,
    best: int | None,
) -> Itemsets:
    """The sets with their value in any `lines`, and ranked if that was asked."""
    from orebody.patterns.itemsets.evaluating import SetCounter, best_sets

    table, settings, group = sets._collected(), sets.settings, sets.settings.get("group_by")
    if lines is not None:
        table = SetCounter(engine, table, settings, lines, item_table, group).with_value()
    if sort_by:
        by = table.column_names[-1] if sort_by == "value" else sort_by
        table = best_sets(table, by, best, group)
    chosen = {"top": best, "partial": True} if len(table) < len(sets) else {}
    return ItemsetRows(held(table), sets.n_baskets, settings | chosen, sets._mined)
