"""Packed itemsets, and their expansion into rows. `kernels.depth_first` describes the records."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import empty, frozen, to_arrow
from orebody._support.simd import LANES
from orebody.patterns.items.answer import PACK_PATTERNS, Pack
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.packed_lines import BLOCK_BYTES, SPARE, LinePieces, Speller
from orebody.patterns.itemsets.kernels.expansion import (
    MOST_OPTIONAL,
    ExpandedColumns,
    Ladder,
    audit,
    expand_records,
    list_paths,
)
from orebody.patterns.itemsets.kernels.ranking import Ints, Longs
from orebody.patterns.itemsets.kernels.spelling import MOST_DOUBLINGS, Spelling, spell_records
from orebody.patterns.itemsets.request import Goal

TALLEST_LADDER = 512


class CodedSets(NamedTuple):
    """Itemsets as codes, ascending within each set. Offsets start at 0."""

    offsets: Longs
    codes: Ints
    counts: Longs


def could_be_packed(table: pa.Table, goal: Goal, codes: NDArray[Any], most_count: int) -> bool:
    """Whether a volunteer's table is a sound pack, of these codes and with possible counts."""
    if (packed := Pack.from_volunteer(table)) is None:
        return False
    known, counts = np.isin(np.arange(int(codes.max()) + 1), codes), packed.counts
    sizes = audit(packed.records, known, goal.min_size, goal.max_size).tolist()
    return sizes == [len(counts), packed.patterns, packed.items, packed.longest] and bool(
        ((counts >= goal.min_count) & (counts <= most_count)).all()
    )


def pack(sets: CodedSets) -> Iterator[Pack]:
    """Pack sets that are already listed. Their codes may come in any order."""
    for start in range(0, len(sets.counts), PACK_PATTERNS):
        offsets = sets.offsets[start : start + PACK_PATTERNS + 1]
        sizes, codes = np.diff(offsets), sets.codes[offsets[0] : offsets[-1]]
        headers = np.column_stack([np.zeros_like(sizes), sizes]).ravel()
        records = np.insert(
            codes.astype(np.int32), np.repeat(offsets[:-1] - offsets[0], 2), headers
        )
        counts = sets.counts[start : start + PACK_PATTERNS].astype(np.int64)
        yield Pack(records, counts, len(sizes), len(codes), int(sizes.max()))


def expand(packed: Pack, values: NDArray[Any], goal: Goal, n_baskets: int) -> ExpandedColumns:
    """A pack's rows, with each code replaced by its entry in `values`, which ascend in a row."""
    out = ExpandedColumns(
        offsets=empty(packed.patterns + 1, np.int32),
        items=empty(packed.items + LANES, values.dtype),
        counts=empty(packed.patterns, np.int64),
        supports=empty(packed.patterns, np.float64),
    )
    records, counts = frozen(packed.records), frozen(packed.counts)
    if packed.longest <= TALLEST_LADDER or packed.patterns > len(counts) or (records < 0).any():
        limits = (goal.min_size, goal.max_size, max(1, n_baskets))
        expand_records(
            records, counts, frozen(values), limits, _ladder(packed.longest, values.dtype), out
        )
        return out._replace(items=out.items[: packed.items])
    codes = np.empty(packed.items, np.int32)
    list_paths(records, np.empty(packed.longest, np.int32), out.offsets, codes)
    rows = np.repeat(np.arange(packed.patterns), np.diff(out.offsets))
    items = values[codes]
    return ExpandedColumns(
        out.offsets, items[np.lexsort((items, rows))], counts, counts / max(1, n_baskets)
    )


def speller(pieces: LinePieces, goal: Goal) -> Speller:
    """For packs whose sets fit a ladder."""
    codes = frozen(np.arange(len(pieces.items.ends)), np.int32)

    def spell(packed: Pack) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        ending_of, endings = pieces.endings(packed.counts)
        items_bytes = min(packed.longest * pieces.items.widest, len(pieces.items.letters))
        line_bytes = pieces.opening.widest + items_bytes + endings.widest
        doublings = min(MOST_DOUBLINGS, (BLOCK_BYTES // line_bytes // 2).bit_length())
        text = Spelling(
            pieces.opening,
            pieces.items,
            endings,
            ending_of,
            places=np.empty(packed.longest + 1, np.int64),
            widths=np.zeros(1 << doublings, np.int64),
            cursor=np.zeros(4, np.int64),
        )
        records, ladder = frozen(packed.records), _ladder(packed.longest, codes.dtype)
        limits = (goal.min_size, goal.max_size, doublings, BLOCK_BYTES)
        while text.cursor[0] < len(packed.counts):
            out = empty(BLOCK_BYTES + (line_bytes << doublings) + SPARE, np.uint8)
            lines, used = spell_records(records, codes, limits, ladder, text, out)
            yield lines, out[:used]

    return spell


def counts_of(packed: Pack, goal: Goal) -> Longs:
    """The count of each set in a pack."""
    return expand(packed, np.zeros(np.abs(packed.records).max() + 1, np.int32), goal, 1).counts


def _ladder(longest: int, dtype: np.dtype[Any]) -> Ladder:
    rungs = np.full((longest + 1, (longest // LANES + 2) * LANES), np.iinfo(dtype).max, dtype)
    rungs[:, :LANES] = np.iinfo(dtype).min
    required = np.zeros(longest + 1, np.int64)
    return Ladder(rungs.ravel(), rungs.shape[1], required, np.zeros(MOST_OPTIONAL, dtype))


def most_frequent_first(runs: Sequence[CodedSets]) -> CodedSets:
    """The sets by falling count, then by size, and then by their items."""
    sizes = np.concatenate([np.diff(run.offsets) for run in runs])
    codes = np.concatenate([run.codes for run in runs])
    counts = np.concatenate([run.counts for run in runs])
    starts = np.cumsum(sizes) - sizes
    narrow = codes.astype(np.min_scalar_type(codes.max()))  # NumPy sorts these in linear time.
    by_size = []
    for size in np.flatnonzero(np.bincount(sizes)):
        rows = np.flatnonzero(sizes == size)
        by_size.append(rows[np.lexsort(narrow[starts[rows] + np.arange(size)[::-1, None]])])
    order, rarity = np.concatenate(by_size), counts.max() - counts
    order = order[np.argsort(rarity[order].astype(np.min_scalar_type(rarity.max())), kind="stable")]
    offsets = np.append(0, np.cumsum(sizes[order]))
    places = np.repeat(starts[order] - offsets[:-1], sizes[order]) + np.arange(len(codes))
    return CodedSets(offsets, codes[places], counts[order])


def most_frequent(table: pa.Table, rows: int) -> pa.Table:
    counts = values_of(table, "count")
    least = np.partition(counts, -rows)[-rows] if len(counts) > rows else 0
    leaders = np.flatnonzero(counts >= least)
    return table.take(to_arrow(leaders[np.argsort(-counts[leaders], kind="stable")[:rows]]))
