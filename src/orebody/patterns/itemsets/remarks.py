"""What a user should be told about the baskets and the answer."""

import difflib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support import progress
from orebody._support.arrays import is_text, to_arrow
from orebody._support.wording import counted, listed
from orebody.files.numbering import numbered
from orebody.patterns.baskets import Baskets
from orebody.patterns.items.catalog import find_items
from orebody.patterns.items.census import Census
from orebody.patterns.itemsets.request import Request

_GIANT_SHARE = 0.03
_MOST_NAMES_TO_COMPARE = 20_000


def on_input(census: Census, request: Request, baskets: Baskets) -> None:
    items = f"{'over ' * (census.floor > 1)}{counted(len(census.keys), 'distinct item')}"
    limit = request.max_basket_size
    kept = f" with at most {counted(limit, 'item')} each" if limit else ""
    progress.note(f"{counted(census.n_baskets, 'basket')}{kept}, {items}.")
    if baskets.from_text and is_text(census.keys.type) and not census.integers:
        _on_spellings(census.keys)
    if names := request.with_items + request.without_items:
        _on_unknown_items(census, [baskets.spelling(name) for name in names], baskets.ignore_case)
    if limit is None:
        _on_giant_baskets(census)


def on_empty_answer(census: Census, min_count: int) -> None:
    best = int(census.counts.max(initial=0))
    if 0 < best < min_count:
        progress.note(
            f"No item is frequent enough. The best support is {best / census.n_baskets:.4g} "
            f"({best:,} of {counted(census.n_baskets, 'basket')}): try a lower threshold, or --top."
        )


def _on_spellings(keys: pa.Array) -> None:
    if twins := _twins(keys, pc.utf8_lower(keys)):
        progress.warn(
            f"Items that differ only in letter case are counted apart: {twins}. "
            "To count them as one, use --ignore-case (ignore_case=True)."
        )
    if pc.string_is_ascii(keys).false_count and (
        twins := _twins(keys, pc.utf8_normalize(keys, "NFKC"))
    ):
        progress.warn(
            "Items that differ only in the form of a character, such as a no-break space or a "
            f"full-width letter, are counted apart: {twins}. If they are one, spell them alike."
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


def _on_unknown_items(census: Census, names: list[str], ignore_case: bool) -> None:
    for name, row in zip(names, find_items(census.keys, names, ignore_case), strict=True):
        if row < 0 and census.floor == 1:
            common = to_arrow(np.argsort(-census.counts)[:_MOST_NAMES_TO_COMPARE])
            known = {str(item).lower(): repr(item) for item in census.keys.take(common).to_pylist()}
            near = [known[match] for match in difflib.get_close_matches(name.lower(), known)]
            progress.warn(f"No basket holds {name!r}." + f" Nearest: {listed(near)}." * bool(near))


def _on_giant_baskets(census: Census) -> None:
    baskets, sizes = census.basket_sizes, np.arange(len(census.basket_sizes))
    giant = baskets[::-1].cumsum()[::-1] <= _GIANT_SHARE * census.n_baskets
    pairs = baskets * (sizes * (sizes - 1.0))
    if pairs[giant].sum() > pairs.sum() / 2:
        usual = int(sizes[~giant][-1])
        progress.note(
            f"The {counted(int(baskets[giant].sum()), 'basket')} of over {counted(usual, 'item')} "
            f"hold {pairs[giant].sum() / pairs.sum():.0%} of all item pairs, and may dominate the "
            f"result. To leave them out, use --max-basket-size {usual}."
        )
