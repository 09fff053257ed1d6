"""`frequent_itemsets`, the way in to mining."""

from typing import Any

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.baskets import as_baskets
from orebody.patterns.items.item_table import ItemTable, checked_table, with_item_table
from orebody.patterns.items.request import Kind
from orebody.patterns.items.thresholds import Share
from orebody.patterns.itemsets.job import mine
from orebody.patterns.itemsets.request import Algorithm, Request
from orebody.patterns.itemsets.result import Itemsets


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
        baskets: From `read_baskets`, or lists of items, a 0/1 matrix, or a table of lists.
        min_support: The least share of baskets: `0.01`, `"1%"` or `"28/9835"`.
        min_count: The least number of baskets.
        top: Keep this many of the most frequent sets, and all that tie with the last. With no
            threshold at all, it is 100.
        kind: `"closed"` keeps a set only if no larger one has the same count, and `"maximal"`
            only if no larger one is frequent.
        min_size: The fewest items in a set.
        max_size: The most items in a set.
        with_items: Items that every set must hold.
        without_items: Items to leave out of the baskets.
        only_items: If given, all other items are left out.
        max_basket_size: Leave out baskets with more distinct items than this.
        item_table: From `read_item_table`. The sets then show names in place of items, and the
            arguments that name items take either.
        by_category: Replace each item by its category in `item_table`.
        algorithm: How to spread the work over partitions. All give the same rows. The result's
            `settings` say which one ran.
        chunk_size: Items per unit of work under `"eclat"`; by default, sized by their rows.
        max_itemsets: Refuse an answer with more sets. By default, what this machine could store.
        engine: Where to run: `Local`, `Spark` or `Boinc`.
    """
    request = Request.of(locals())
    if request.top and request.has_threshold and kind == "maximal":
        raise UsageError("With --kind maximal, --top sets the threshold. Give one or the other.")
    baskets = as_baskets(baskets)
    engine = engine_for(baskets, engine or baskets.engine)
    if item_table is None:
        if by_category:
            raise UsageError("--by-category needs --item-category COLUMN (item_table=).")
        found = mine(engine, baskets, request)
    else:
        table = checked_table(item_table)._ignoring_case(baskets.ignore_case)
        found = mine(engine, with_item_table(table, by_category, baskets, request), request)
        table._check_covers(found.items, by_category, by_name=not by_category)
        if by_category:
            found.settings["by_category"] = True
    if not request.top:
        return Itemsets(found)
    in_order = found.sorted_by_count()
    return Itemsets(found).sort_by("count desc") if in_order is None else Itemsets(in_order)
