"""What the tasks that hold rules against baskets have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody import progress
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context
from orebody.files.arrays import one_chunk, to_arrow, to_numpy
from orebody.patterns.baskets import Baskets, as_baskets
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.candidates import SetList
from orebody.patterns.census import drop_large
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.item_table import ItemTable
from orebody.patterns.rules.kernels.match import BLOCK, WORDS, Lists, fill_bits, list_matches

_PAIRS = 1 << 18


def like_the_mined(data: Any, facts: Facts, item_table: ItemTable | None) -> Baskets:
    """The baskets, at the level that the rules were mined at."""
    baskets = as_baskets(data)
    return item_table.by_category(baskets) if facts.by_category and item_table else baskets


def check_overlap(known: int, items: pa.Array, facts: Facts) -> None:
    """Baskets with none of the rules' items were most likely read in another way."""
    if len(items) and not known:
        fix = (
            "Read them as the mined baskets were read: the same --item, --layout and --ignore-case."
        )
        if facts.by_category:
            fix = "These rules are about categories: give the same item table."
        progress.warn(f"No basket holds any item of the rules, such as {items[0].as_py()!r}. {fix}")


def share(name: str, sets: SetList) -> dict[str, Any]:
    """Lists as a task's shared arrays."""
    return {f"{name}_offsets": sets.offsets, f"{name}_codes": sets.ranks}


def shared_lists(context: Context, name: str) -> Lists:
    offsets, codes = (context.shared[f"{name}_{part}"] for part in ("offsets", "codes"))
    return Lists(np.require(offsets, np.int64, ["C", "W"]), np.require(codes, np.int32, ["C", "W"]))


def places_in(known: pa.Array, items: pa.Array) -> NDArray[np.int32]:
    """Where each item stands among `known`, or -1. They match by spelling, so 5 finds "5"."""
    found = pc.index_in(items.cast(pa.string()), value_set=known.cast(pa.string()))
    return np.where(to_numpy(found.is_valid()), to_numpy(found), np.int32(-1))


def in_rule_codes(coded: Coded, context: Context) -> Lists:
    """The baskets in the codes of the shared `items`."""
    codes = places_in(context.shared["items"], coded.items)
    return Lists(coded.offsets.astype(np.int64), codes[coded.codes])


def without_large(coded: Coded, baskets: Lists, most: int | None) -> Lists:
    """Empty the baskets that mining would have left out, so that the others keep their rows."""
    if most is None:
        return baskets
    rows = len(coded.offsets) - 1
    numbered = Partition((), coded._replace(ids=to_arrow(np.arange(rows))).table())
    (small,) = drop_large.function(numbered, Context({"most": most}, {}))
    kept = np.zeros(rows, np.bool_)
    kept[to_numpy(one_chunk(small.column("basket")))] = True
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
