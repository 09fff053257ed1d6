"""What a user should be told about the baskets and the answer.

Whatever changes how a result must be read is a warning, since Python shows no notes by default.
"""

import difflib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import is_text, to_arrow
from orebody._support.wording import counted, listed
from orebody.files.numbering import numbered
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.items import plainly_spelled
from orebody.patterns.items.counts import ItemCounts
from orebody.patterns.items.lookup import find_named
from orebody.patterns.items.request import PatternRequest

_GIANT_SHARE, _LEAST_GIANT = 0.03, 20
"""A giant basket is among this share of the largest, and has at least so many items."""
_MOST_NAMES_TO_COMPARE = 20_000


def on_input(
    item_counts: ItemCounts, baskets: Baskets, request: PatternRequest, counted_as: str
) -> None:
    """`counted_as` says what was counted, as in "9,835 baskets"."""
    keys = item_counts.keys
    over = "over " * (item_counts.floor > 1)
    progress.note(f"{counted_as}, {over}{counted(len(keys), 'distinct item')}.")
    if baskets.from_text and is_text(keys.type) and not item_counts.integers:
        on_spellings(keys)
    if (names := request.with_items + request.without_items) and item_counts.floor == 1:
        for name, row in zip(names, find_named(keys, names, baskets), strict=True):
            if row < 0:
                _on_unknown_item(item_counts, baskets._spelling(name))


def on_giant_baskets(item_counts: ItemCounts) -> None:
    baskets, sizes = item_counts.basket_sizes, np.arange(len(item_counts.basket_sizes))
    giant = baskets[::-1].cumsum()[::-1] <= _GIANT_SHARE * item_counts.n_baskets
    giant &= sizes >= _LEAST_GIANT
    pairs = baskets * (sizes * (sizes - 1.0))
    usual = int(sizes[~giant & (baskets > 0)].max(initial=0))
    # If no other basket holds a pair, leaving these out would leave nothing to mine.
    if usual > 1 and pairs[giant].sum() > pairs.sum() / 2:
        progress.warn(
            f"The {counted(int(baskets[giant].sum()), 'basket')} of over {counted(usual, 'item')} "
            f"hold {pairs[giant].sum() / pairs.sum():.0%} of all item pairs, and may dominate the "
            f"result. To leave them out, use --max-basket-size {usual} (max_basket_size=)."
        )


def on_empty_answer(item_counts: ItemCounts, min_count: int, noun: str = "basket") -> None:
    best, total = int(item_counts.counts.max(initial=0)), item_counts.n_baskets
    if 0 < best < min_count:
        progress.warn(
            f"No item is frequent enough. The best support is {best / total:.4g} "
            f"({best:,} of {counted(total, noun)}): try a lower threshold, or --top (top=)."
        )


def on_top(top: int, min_count: int, total: int) -> None:
    support = min_count / max(1, total)
    came_to = f"top {top:,} came to support {support:.4g} (count {min_count:,})"
    progress.event("summary", text=came_to)


def on_sorted_top(request: PatternRequest, sort_by: str | None) -> None:
    if request.top and sort_by not in (None, "count", "support"):
        progress.warn(
            f"These are the {request.top:,} most frequent, in order of {sort_by}. For the best by "
            f"{sort_by}, also give --min-support or --min-count."
        )


def on_spellings(keys: pa.Array) -> None:
    if twins := _twins(keys, pc.utf8_lower(keys)):
        progress.warn(
            f"Items that differ only in letter case are counted apart: {twins}. "
            "To count them as one, use --ignore-case (ignore_case=True)."
        )
    if twins := _twins(keys, plainly_spelled(keys)):
        progress.warn(
            "Items that differ only in a last full stop, or in the form of a character such as a "
            f"no-break space, are counted apart: {twins}. If they are one, spell them alike."
        )
    if pc.ends_with(keys, ".0").true_count and (
        twins := _twins(keys, pc.replace_substring_regex(keys, r"(=-?\d+)\.0$", r"\1"))
    ):
        progress.warn(
            f"Two spellings of one number are counted apart: {twins}. "
            "To count them as one, use --type COLUMN=number."
        )


def on_group_spellings(keys: pa.Array, name: str) -> None:
    if is_text(keys.type) and (twins := _twins(keys, pc.utf8_lower(plainly_spelled(keys)))):
        progress.warn(
            f"Values of {name} that are spelled almost alike are separate groups: {twins}. "
            "If they are one, spell them alike."
        )


def _twins(keys: pa.Array, folded: pa.Array) -> str:
    """The first few groups of items that fold to one spelling."""
    if folded.equals(keys):
        return ""
    numbers = numbered(folded)[0]
    clashes = np.flatnonzero(np.bincount(numbers) > 1)
    groups = [keys.filter(to_arrow(numbers == clash)).to_pylist() for clash in clashes[:3]]
    more = [f"and {len(clashes) - 3:,} more"] if len(clashes) > 3 else []
    return "; ".join([*(" and ".join(map(repr, sorted(group))) for group in groups), *more])


def _on_unknown_item(item_counts: ItemCounts, name: str) -> None:
    common = to_arrow(np.argsort(-item_counts.counts)[:_MOST_NAMES_TO_COMPARE])
    known = {str(key).lower(): repr(key) for key in item_counts.keys.take(common).to_pylist()}
    near = [known[match] for match in difflib.get_close_matches(name.lower(), known)]
    progress.warn(f"No basket holds {name!r}." + f" Nearest: {listed(near)}." * bool(near))
