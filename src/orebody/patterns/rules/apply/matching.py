"""Matching rules to baskets: first their items, and then which baskets hold which sets."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import is_text, to_arrow, to_numpy
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, Stopped, task
from orebody.errors import UsageError
from orebody.patterns.baskets import Baskets, as_baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.baskets.items import plainly_spelled, tidy
from orebody.patterns.baskets.line_files import with_spaces_in_items
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.counts import drop_large
from orebody.patterns.items.groups import group_numbers
from orebody.patterns.items.item_table import ItemTable, checked_table, rename_items
from orebody.patterns.items.lookup import places_in, spellings
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.rules.kernels.match import (
    BLOCK,
    WORDS,
    BasketBits,
    Lists,
    find_live,
    list_matches,
    mark_baskets,
)
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.sides import Places
from orebody.tables.letter_case import caseless
from orebody.tables.result import Result

_BAND_SETS = 1 << 13
"""Matching this many sets takes about as long as laying a block of baskets out as bits."""
_PAIRS = 1 << 18


def places_among(known: pa.Array, items: pa.Array) -> NDArray[np.int32]:
    """Where each item stands, or -1. Items match by spelling, so 5 finds "5"."""
    return places_in(spellings(known), spellings(items))


def like_the_mined(
    data: Any, provenance: Provenance, items: pa.Array, item_table: ItemTable | None
) -> Baskets:
    """The baskets with the rules' own `items`: as categories if those are, and spelled the same.

    If either the mined baskets or these were read ignoring case or outer spaces, both are.
    """
    if provenance.by_category and item_table is None:
        raise UsageError(
            "These rules are about categories.\n"
            "Give the same --item-category (in Python, item_table=) that they were mined with."
        )
    categories = checked_table(item_table) if provenance.by_category else None
    baskets = as_baskets(data, ignore_case=provenance.ignore_case)
    baskets = with_spaces_in_items(baskets, categories.items if categories else items)
    ignore_case = baskets.ignore_case
    # The rules' spellings are the ones to use, so the baskets' own need not be counted.
    baskets = replace(baskets, ignore_case=False)
    read_alike = provenance.trimmed == baskets.trimmed and not ignore_case
    if not read_alike:
        baskets = baskets._mapped(tidy_items({"ignore_case": ignore_case}))
    if categories:
        baskets = categories._ignoring_case(ignore_case).by_category(baskets)
        if not ignore_case:
            return baskets
        baskets = baskets._mapped(tidy_items({"ignore_case": True}))
    elif read_alike:
        return baskets
    return _respelled(baskets, spellings(items), ignore_case)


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
    return baskets._mapped(rename_items({"ignore_case": False}, {"old": keys, "new": items}))


@task("rules:tidy_items", stage="renaming items")
def tidy_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table)
    ignore_case = context.params["ignore_case"] and is_text(coded.items.type)
    yield coded.renamed((caseless if ignore_case else tidy)(coded.items)).table()


def in_other_case(known: pa.Array, items: pa.Array) -> NDArray[np.bool_]:
    """Which items are known only in another letter case, or under a look-alike spelling."""
    if not (is_text(items.type) and is_text(known.type)):
        return np.zeros(len(items), np.bool_)
    lowered = (caseless(plainly_spelled(some)) for some in (known, items))
    return (places_among(known, items) < 0) & (places_among(*lowered) >= 0)


def warn_of_mismatch(items: pa.Array, any_matched: bool, any_in_other_case: bool) -> None:
    """Say so if the baskets seem to have been read in another way than the rules' `items`."""
    if len(items) and not any_matched:
        progress.warn(
            f"No basket holds any item of the rules, such as {items[0].as_py()!r}. Read them "
            "as the mined baskets were read: with the same --item and --layout, and with "
            "the items themselves, not their names."
        )
    if any_in_other_case:
        progress.warn(
            "Some items differ from the rules' only in letter case, outer spaces, a last full "
            "stop or the form of a character, such as a no-break space, and were not matched. For "
            "letter case, read these baskets with --ignore-case (ignore_case=True); otherwise "
            "spell them alike."
        )


def engine_of(data: Any, engine: Engine | None) -> Engine:
    """The caller's choice, or else that of the table that the baskets come from."""
    return engine_for(
        data, engine or (getattr(data, "engine", None) if isinstance(data, Result) else None)
    )


def share(items: pa.Array, sets: SetList) -> dict[str, Any]:
    """A task's shared arrays. `sets` are codes of `items`, in lexical order."""
    sizes = np.diff(sets.offsets)
    # How many items each set begins with that the one before it begins with too.
    common, rows = np.zeros(len(sizes), np.int32), np.arange(1, len(sizes))
    for depth in range(sizes.max(initial=0)):
        rows = rows[np.minimum(sizes[rows], sizes[rows - 1]) > depth]
        ours, theirs = (sets.ranks[sets.offsets[some] + depth] for some in (rows, rows - 1))
        common[rows := rows[ours == theirs]] += 1
    return {"items": items, "offsets": sets.offsets, "codes": sets.ranks, "common": common}


def shared_array(context: Context, name: str) -> NDArray[Any]:
    """Writable, as the kernels were compiled for, though Spark's copy is not."""
    array: NDArray[Any] = context.shared[name]
    return np.require(array, requirements=["C", "W"])


def shared_sets(context: Context) -> Lists:
    return Lists(shared_array(context, "offsets"), shared_array(context, "codes"))


def in_rule_codes(coded: Coded, context: Context) -> Lists:
    """The baskets in the codes of the shared `items`."""
    codes = places_among(context.shared["items"], coded.items)
    return Lists(coded.offsets.astype(np.int64), codes[coded.codes])


def without_large(coded: Coded, baskets: Lists, most: int | None) -> Lists:
    """Empty the baskets that mining would have left out, so that the others keep their rows."""
    if most is None:
        return baskets
    rows = len(coded.offsets) - 1
    numbered = Partition((), coded._replace(ids=to_arrow(np.arange(rows))).table())
    (small,) = drop_large.function(numbered, Context({"most": most}, {}))
    kept = np.zeros(rows, np.bool_)
    kept[values_of(small, "basket")] = True
    return baskets._replace(
        codes=np.where(kept.repeat(np.diff(baskets.offsets)), baskets.codes, -1)
    )


def blocks(
    baskets: Lists, context: Context, step: int = BLOCK
) -> Iterator[tuple[slice, BasketBits]]:
    """Each run of `step` baskets, with the shared sets that it holds. The bits are reused, so they
    are valid only until the next run."""
    sets, common = shared_sets(context), shared_array(context, "common")
    block = BasketBits(
        bits=np.zeros((len(context.shared["items"]), WORDS), np.uint64),
        live=np.empty(len(common), np.uint16),
        scratch=np.empty((np.diff(sets.offsets).max(initial=0) + 1, WORDS), np.uint64),
    )
    rows = len(baskets.offsets) - 1
    for start in range(0, rows, step):
        if context.stop[0]:
            raise Stopped
        end = min(start + step, rows)
        mark_baskets(baskets, start, end, block.bits, True)
        find_live(sets, common, block)
        yield slice(start, end), block
        mark_baskets(baskets, start, end, block.bits, False)


def in_cells(baskets: Lists, table: pa.Table, context: Context) -> Iterator[NDArray[np.int32]]:
    """Arrays of three rows: a shared set, a basket that holds it, and the cell that it counts in.

    Without groups a set is its own cell. With them, the shared `cells` are the pairs of a set and
    a group that are wanted, in ascending order, and `table` has the baskets' groups.
    """
    cells = context.shared.get("cells")
    if cells is not None:
        groups = group_numbers(context.shared["groups"], table.column(context.params["group"]))
    for pairs in _all_matches(baskets, context):
        if cells is None:
            yield pairs[[0, 1, 0]]
            continue
        keys = pairs[0].astype(np.int64) << 32 | groups[pairs[1]]
        places = np.minimum(np.searchsorted(cells, keys), len(cells) - 1)
        yield np.vstack([pairs, places], dtype=np.int32).compress(cells[places] == keys, axis=1)


def _all_matches(baskets: Lists, context: Context) -> Iterator[NDArray[np.int32]]:
    """Arrays of two rows: a shared set, and a basket that holds it."""
    sets, common = shared_sets(context), shared_array(context, "common")
    lists = pa.LargeListArray.from_arrays(to_arrow(baskets.offsets), to_arrow(baskets.codes))
    for band, rows in _bands(baskets, context):
        own = {"offsets": sets.offsets[band.start : band.stop + 1], "common": common[band]}
        in_band, some = replace(context, shared={**context.shared, **own}), baskets
        if len(rows) < len(lists):
            taken = lists.take(to_arrow(rows))
            some = Lists(to_numpy(taken.offsets).copy(), to_numpy(taken.values).copy())
        every = np.arange(band.stop - band.start, dtype=np.int32)
        for run, block in blocks(some, in_band):
            for places, holders in matches(shared_sets(in_band), every, run, block):
                yield np.vstack([places + band.start, rows[holders]], dtype=np.int32)


def _bands(baskets: Lists, context: Context) -> Iterator[tuple[slice, NDArray[np.intp]]]:
    """Runs of the shared sets, each with the baskets that have one of its sets' first items.

    Sparse baskets then face only a small share of many sets.
    """
    sets, rows = shared_sets(context), np.arange(len(baskets.offsets) - 1)
    if (total := len(sets.offsets) - 1) <= _BAND_SETS:
        yield slice(0, total), rows
        return
    starts = np.flatnonzero(context.shared["common"] == 0)
    numbers, firsts, bands = np.unique(starts // _BAND_SETS, return_index=True, return_inverse=True)
    # Other items, and code -1, go to a band past the last.
    band_of = np.full(
        len(context.shared["items"]) + 1, len(numbers), np.min_scalar_type(len(numbers))
    )
    band_of[sets.codes[sets.offsets[starts]]] = bands
    entries = band_of[baskets.codes[baskets.offsets[0] : baskets.offsets[-1]]]
    owners = rows.repeat(np.diff(baskets.offsets))[np.argsort(entries, kind="stable")]
    by_band = np.split(owners, np.bincount(entries, minlength=len(numbers)).cumsum())
    for (start, end), held in zip(pairwise([*starts[firsts], total]), by_band, strict=False):
        yield slice(start, end), held[np.diff(held, prepend=-1) > 0]


def count_of_cells(shared: Mapping[str, Any]) -> int:
    return len(shared.get("cells", shared["common"]))


def matches(
    sets: Lists, rows: Places, run: slice, block: BasketBits
) -> Iterator[NDArray[np.int32]]:
    """Pairs, as arrays of two rows: a place in `rows`, and a basket that holds the set there."""
    place, pairs = 0, np.empty((2, _PAIRS), np.int32)
    while place < len(rows):
        place, used = list_matches(sets, rows, place, block, pairs)
        yield pairs[:, :used] + np.array([[0], [run.start]], np.int32)
