"""Telling which items of other baskets are the rules' own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import is_text
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import UsageError
from orebody.patterns.baskets import Baskets, as_baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.baskets.items import tidy
from orebody.patterns.baskets.line_files import with_spaces_in_items
from orebody.patterns.items.item_table import ItemTable, rename_items
from orebody.patterns.items.lookup import places_in
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.options import checked_table
from orebody.tables.letter_case import caseless


def places_among(known: pa.Array, items: pa.Array) -> NDArray[np.int32]:
    """Where each item stands, or -1. Items match by spelling, so 5 finds "5"."""
    return places_in(known.cast(pa.string()), items.cast(pa.string()))


def like_the_mined(
    data: Any, facts: Facts, items: pa.Array, item_table: ItemTable | None
) -> Baskets:
    """The baskets, at the level that the rules were mined at, and spelled as their `items` are.

    Differences of case or spacing count for nothing if either reading passed over them.
    """
    if facts.by_category and item_table is None:
        raise UsageError(
            "These rules are about categories.\n"
            "Give the item table and --item-category that they were mined with (item_table=)."
        )
    categories = checked_table(item_table) if facts.by_category else None
    baskets = as_baskets(data, ignore_case=facts.ignore_case)
    baskets = with_spaces_in_items(baskets, categories.items if categories else items)
    ignore_case = baskets.ignore_case
    # The rules' spellings are the ones to use, so the baskets' own need not be counted.
    baskets = replace(baskets, ignore_case=False)
    read_alike = facts.trimmed == baskets.trimmed and not ignore_case
    if not read_alike:
        baskets = baskets.mapped(tidy_items({"ignore_case": ignore_case}))
    if categories:
        baskets = categories.ignoring_case(ignore_case).by_category(baskets)
        if not ignore_case:
            return baskets
        baskets = baskets.mapped(tidy_items({"ignore_case": True}))
    elif read_alike:
        return baskets
    return _respelled(baskets, items.cast(pa.string()), ignore_case)


def _respelled(baskets: Baskets, items: pa.Array, ignore_case: bool) -> Baskets:
    """Tidied baskets, with the spellings of `items` put back."""
    if (keys := (caseless if ignore_case else tidy)(items)).equals(items):
        return baskets
    for twin in np.flatnonzero((firsts := places_in(keys, keys)) != np.arange(len(keys)))[:1]:
        raise UsageError(
            f"The rules tell {items[firsts[twin]].as_py()!r} from {items[twin].as_py()!r}, and "
            "these baskets were read in a way that does not.\nRead them as the mined baskets were "
            "read, or mine again with the same options, such as --ignore-case."
        )
    return baskets.mapped(rename_items({"ignore_case": False}, {"old": keys, "new": items}))


@task("rules:tidy_items", stage="renaming items")
def tidy_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table)
    ignore_case = context.params["ignore_case"] and is_text(coded.items.type)
    yield coded.renamed((caseless if ignore_case else tidy)(coded.items)).table()


def check_overlap(known: int, items: pa.Array) -> None:
    """Baskets with none of the rules' items were most likely read in another way."""
    if len(items) and not known:
        progress.warn(
            f"No basket holds any item of the rules, such as {items[0].as_py()!r}. Read them "
            "as the mined baskets were read: with the same --item and --layout."
        )


def in_other_case(known: pa.Array, items: pa.Array) -> NDArray[np.bool_]:
    """Which items would be among the known ones only if letter case were ignored."""
    if not (is_text(items.type) and is_text(known.type)):
        return np.zeros(len(items), np.bool_)
    lowered = map(caseless, (known, items))
    return (places_among(known, items) < 0) & (places_among(*lowered) >= 0)


def check_case(any_in_other_case: bool) -> None:
    if any_in_other_case:
        progress.warn(
            "Some items differ from the rules' only in letter case or outer spaces, and were not "
            "matched. To match them, read these baskets with --ignore-case (ignore_case=True)."
        )
