"""Making, reading and indexing one stream. `kernels.ranking` describes the format."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_numpy
from orebody.patterns.itemsets.kernels.bitsets import PLANES, plan_planes, set_bits
from orebody.patterns.itemsets.kernels.ranking import (
    END,
    ONE,
    Ints,
    Recent,
    Sorter,
    Words,
    rank_baskets,
)
from orebody.patterns.itemsets.kernels.rows import SLACK, list_rows
from orebody.patterns.itemsets.packing import empty, frozen, values_of

_UNWEIGHTED = np.empty(0, np.int32)
_MOST_RECENT_BITS = 17


def make_stream(
    offsets: NDArray[Any], codes: Ints, ranks: Ints, items: int, weights: Ints = _UNWEIGHTED
) -> Ints:
    """The baskets' stream, where `ranks` gives each code one of `items` ranks, or -1."""
    head_bits = np.zeros(len(ranks), np.uint64)
    in_head = np.flatnonzero(ranks.astype(np.uint32) < 64)
    head_bits[in_head] = ONE << ranks[in_head].astype(np.uint64)
    sorter = Sorter(
        head_bits=head_bits,
        ranks=np.array(ranks if items > 64 else (), np.int32),
        bitmap=np.zeros(items // 64 + 1, np.uint64),
        summary=np.zeros(items // 4096 + 1, np.uint64),
        tail=np.empty(items + 1, np.int32),
    )
    slots = 1 << min(len(offsets).bit_length(), _MOST_RECENT_BITS)
    recent = Recent(empty(slots, np.uint64), np.full(slots, -1, np.int32))
    stream = empty(int(offsets[-1] - offsets[0]) + len(offsets), np.int32)
    length = rank_baskets(
        frozen(offsets, np.int32), frozen(codes, np.int32), weights, sorter, recent, stream
    )
    # Only the used part is charged to the memory limit, so the rest must not linger.
    return stream[:length] if length > 0.8 * len(stream) else stream[:length].copy()


def renumber(stream: Ints, ranks: NDArray[Any]) -> Ints:
    """The stream with each rank replaced by its entry in `ranks`, and equal rows merged anew."""
    starts = np.flatnonzero(stream < 0)
    codes = np.maximum(stream, -1) + 1
    items = int(ranks.max(initial=0)) + 1
    return make_stream(starts, codes, np.append(-1, ranks), items, -stream[starts[:-1]])


def stream_of(table: pa.Table) -> Ints:
    """The one closed stream in a partition. After a shuffle it is in pieces, and unclosed."""
    if table.num_columns == 1:
        return values_of(table)
    pieces = [to_numpy(chunk.flatten()) for chunk in table.column("stream").chunks]
    return frozen(np.concatenate([*pieces, [END]], dtype=np.int32))


def as_bitsets(stream: Ints, items: int) -> Words:
    """The planes, and then a row of words for each item."""
    stream, planes = np.array(stream), np.empty(PLANES, np.int64)
    starts = np.flatnonzero(stream < 0)[:-1].astype(np.int32)
    width, top = plan_planes(stream, starts, planes)
    words = empty((items + 1) * max(width, 1), np.uint64)
    set_bits(stream, starts, planes, top, max(width, 1), words)
    return words.reshape(items + 1, -1)


def index_room(length: int, items: int) -> int:
    """The most that `indexed` needs."""
    return 2 * length + items + SLACK


def indexed(stream: Ints, items: int, out: Ints | None = None) -> Ints:
    """A copy of the stream, followed by the row lists of its first `items` ranks."""
    block = empty(index_room(len(stream), items), np.int32) if out is None else out
    block[: len(stream)] = stream
    return block[: list_rows(block, len(stream), items)]
