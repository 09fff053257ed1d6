"""`frequent_sequences`, the way in to mining sequences."""

from typing import Any

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.items.item_table import ItemTable, checked_table, with_item_table
from orebody.patterns.items.request import Kind
from orebody.patterns.items.thresholds import Share
from orebody.patterns.sequences.inputs import as_sequences
from orebody.patterns.sequences.job import mine
from orebody.patterns.sequences.request import SequenceRequest
from orebody.patterns.sequences.result import SequentialPatterns
from orebody.patterns.sequences.times import Span


def frequent_sequences(
    sequences: Any,
    min_support: Share | None = None,
    *,
    min_count: int | None = None,
    top: int | None = None,
    kind: Kind = "all",
    min_size: int = 1,
    max_size: int | None = None,
    min_gap: Span | None = None,
    max_gap: Span | None = None,
    within: Span | None = None,
    first_only: bool = False,
    with_items: Any = None,
    without_items: Any = None,
    only_items: Any = None,
    item_table: ItemTable | None = None,
    by_category: bool = False,
    max_patterns: int | None = None,
    engine: Engine | None = None,
) -> SequentialPatterns:
    """Every list of itemsets that enough sequences hold in that order, with its exact count.

    >>> visits = [[["tea", "jam"], ["pot"]], [["tea"], ["cup"], ["pot"]]]
    >>> [(row["sequence"], row["count"]) for row in frequent_sequences(visits, min_count=2)]
    [([['pot']], 2), ([['tea']], 2), ([['tea'], ['pot']], 2)]
    >>> len(frequent_sequences(visits, min_count=2, max_gap=1))
    2

    The arguments that are not listed here are those of `frequent_itemsets`. A pattern's size is its
    number of items.

    Args:
        sequences: From `read_sequences` or `Table.sequences`, or whatever `as_sequences` takes.
        min_support: The least share of sequences: `0.01`, `"1%"` or `"28/9835"`.
        min_gap: The least time between neighbouring matched events. Like the next two, it is
            inclusive, and is a number in the time's units or a duration such as `"30d"` or `"2h"`.
        max_gap: The most time between them.
        within: The most time from the first matched event to the last.
        first_only: Keep only each item's first event in each sequence.
        max_patterns: Refuse an answer with more. By default, what this machine could store.
    """
    request = SequenceRequest.of(locals())
    if request.top and request.has_threshold and kind == "maximal":
        raise UsageError("With --kind maximal, --top sets the threshold. Give one or the other.")
    baskets = as_sequences(sequences)._baskets
    engine = engine_for(baskets, engine or baskets.engine)
    table = None if item_table is None else checked_table(item_table)
    if table:
        table = table._ignoring_case(baskets.ignore_case)
        baskets = with_item_table(table, by_category, baskets, request)
    elif by_category:
        raise UsageError("--by-category needs --item-category COLUMN (item_table=).")
    found = mine(engine, baskets, request)
    if table:
        table._check_covers(found.frequent.items, by_category, by_name=not by_category)
        found.settings["by_category"] = by_category
    if request.top and found.fits_in_memory:
        return SequentialPatterns(found.sorted_by_count())
    patterns = SequentialPatterns(found)
    return patterns.sort_by("count desc") if request.top else patterns
