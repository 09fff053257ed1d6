"""What the tasks that hold rules against baskets have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody import progress
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context
from orebody.errors import UsageError
from orebody.files.arrays import is_text, to_arrow
from orebody.patterns.baskets import Baskets, as_baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.baskets.items import tidy
from orebody.patterns.candidates import SetList
from orebody.patterns.census import drop_large
from orebody.patterns.packing import places_in, values_of
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.item_table import ItemTable
from orebody.patterns.rules.kernels.match import BLOCK, WORDS, Lists, fill_bits, list_matches
from orebody.tables.result import Result

_PAIRS = 1 << 18


def engine_of(data: Any, engine: Engine | None) -> Engine:
    """The caller's choice, or else that of the table that the baskets come from."""
    return engine_for(
        data, engine or (getattr(data, "engine", None) if isinstance(data, Result) else None)
    )


def like_the_mined(data: Any, facts: Facts, item_table: ItemTable | None) -> Baskets:
    """The baskets, at the level that the rules were mined at."""
    baskets = as_baskets(data)
    if not facts.by_category:
        return baskets
    if item_table is None:
        raise UsageError(
            "These rules are about categories.\n"
            "Give the item table and --item-category that they were mined with (item_table=)."
        )
    return item_table.by_category(baskets)


def check_overlap(known: int, items: pa.Array) -> None:
    """Baskets with none of the rules' items were most likely read in another way."""
    if len(items) and not known:
        progress.warn(
            f"No basket holds any item of the rules, such as {items[0].as_py()!r}. Read them "
            "as the mined baskets were read: with the same --item, --layout and --ignore-case."
        )


def in_other_case(known: pa.Array, items: pa.Array) -> NDArray[np.bool_]:
    """Which items would be among the known ones only if they were put in lower case."""
    if not is_text(items.type):
        return np.zeros(len(items), np.bool_)
    lowered = tidy(items, ignore_case=True)
    return (places_among(known, items) < 0) & (places_among(known, lowered) >= 0)


def check_case(any_in_other_case: bool) -> None:
    if any_in_other_case:
        progress.warn(
            "Some items match the rules' only in lower case, and were not matched. If the rules "
            "were mined with --ignore-case (ignore_case=True), read these baskets with it too."
        )


def share(name: str, sets: SetList) -> dict[str, Any]:
    """Lists as a task's shared arrays."""
    return {f"{name}_offsets": sets.offsets, f"{name}_codes": sets.ranks}


def shared_lists(context: Context, name: str) -> Lists:
    offsets, codes = (context.shared[f"{name}_{part}"] for part in ("offsets", "codes"))
    return Lists(np.require(offsets, np.int64, ["C", "W"]), np.require(codes, np.int32, ["C", "W"]))


def places_among(known: pa.Array, items: pa.Array) -> NDArray[np.int32]:
    """Where each item stands, or -1. Items match by spelling, so 5 finds "5"."""
    return places_in(known.cast(pa.string()), items.cast(pa.string()))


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
) -> Iterator[tuple[int, int, NDArray[np.uint64]]]:
    """Each block's first basket, its size, and a row of bits for each item."""
    rows = len(baskets.offsets) - 1
    for start in range(0, rows, step):
        if context.stop[0]:
            return
        end = min(start + step, rows)
        bits = np.zeros((len(context.shared["items"]), WORDS), np.uint64)
        fill_bits(baskets, start, end, bits)
        yield start, end - start, bits


def matches(sets: Lists, bits: NDArray[np.uint64], context: Context) -> Iterator[NDArray[np.int32]]:
    """Arrays of two rows: sets in order, and the baskets of one block that hold them."""
    row, found, pairs = 0, np.empty(WORDS, np.uint64), np.empty((2, _PAIRS), np.int32)
    while row < len(sets.offsets) - 1 and not context.stop[0]:
        row, used = list_matches(sets, row, bits, found, pairs)
        yield pairs[:, :used].copy()
