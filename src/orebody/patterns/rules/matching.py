"""What the tasks that hold rules against baskets have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.counts import drop_large
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.rules.identity import places_among
from orebody.patterns.rules.kernels.match import (
    BLOCK,
    WORDS,
    Block,
    Lists,
    find_live,
    list_matches,
    mark_baskets,
)
from orebody.patterns.rules.sides import Places
from orebody.tables.result import Result

_PAIRS = 1 << 18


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


def blocks(baskets: Lists, context: Context, step: int = BLOCK) -> Iterator[tuple[slice, Block]]:
    """Runs of baskets, held against the shared sets. Each block takes the place of the last."""
    sets, common = shared_sets(context), shared_array(context, "common")
    block = Block(
        bits=np.zeros((len(context.shared["items"]), WORDS), np.uint64),
        live=np.empty(len(common), np.uint16),
        scratch=np.empty((np.diff(sets.offsets).max(initial=0) + 1, WORDS), np.uint64),
    )
    rows = len(baskets.offsets) - 1
    for start in range(0, rows, step):
        if context.stop[0]:
            return
        end = min(start + step, rows)
        mark_baskets(baskets, start, end, block.bits, True)
        find_live(sets, common, block)
        yield slice(start, end), block
        mark_baskets(baskets, start, end, block.bits, False)


def matches(sets: Lists, rows: Places, run: slice, block: Block) -> Iterator[NDArray[np.int32]]:
    """Arrays of two rows: places among `rows` of the shared sets, and baskets that hold those."""
    place, pairs = 0, np.empty((2, _PAIRS), np.int32)
    while place < len(rows):
        place, used = list_matches(sets, rows, place, block, pairs)
        yield pairs[:, :used] + np.array([[0], [run.start]], np.int32)
