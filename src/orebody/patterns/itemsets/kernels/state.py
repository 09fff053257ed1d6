"""What the search keeps between steps, so that it can pause and resume."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody.patterns.itemsets.kernels.ranking import Ints, Longs, Words

ALL, CLOSED, MAXIMAL = range(3)
DONE, PACK_FULL, NEEDS_INTS, NEEDS_WORDS, NEEDS_ENTRIES = range(5)
RANDOM_RANGE = 2**31 - 1


def _fields(*names: str) -> np.dtype[Any]:
    return np.dtype((np.record, [(name, np.int64) for name in names]))


ENTRY = _fields(
    "code",  # or, in a list of candidates, its number among the parent's entries
    "count",
    "at",  # where its bitset starts, or its number in the ranked rows
)
NODE = _fields(
    "first",  # its entries start here
    "extensions",  # how many of them it may add
    "entries",  # with the guards
    "next",  # the child to visit next
    "end",  # and the one to stop before
    "length",  # of its path
    "optional",  # how much of the path is optional
    "width",  # words in a bitset, or 0 for ranked rows
    "start",  # where its rows or its words' planes start
    "index",  # where its row lists start, or its bitsets' links; 0 without any
    "free_int",
    "free_word",
)
STATE = _fields(
    "kind",
    "min_count",
    "min_size",
    "max_size",
    "pack_sets",  # pause once the records stand for this many itemsets
    "share",  # of each rank's children, visit only this one of `shares` runs
    "shares",
    "skipping",  # when sampling: of RANDOM_RANGE children, how many to pass over
    "random",
    "depth",
    "shared",  # how much of the path the last record has
    "records",
    "used",
    "sets",
    "items",
    "longest",
    "most_perfect",  # at one node, which gives a lower bound on the answer
    "most_perfect_base",  # that node's required items
)


class SearchIndex(NamedTuple):
    """The baskets of the root node, which threads share: bitsets, or rows with row lists."""

    entries: NDArray[Any]
    words: Words
    ints: Ints
    bases: Longs
    indexes: Longs


class Stacks(NamedTuple):
    """One search's stacks and scratch. `counts` is all 0 and `local` all -1 between steps."""

    state: NDArray[Any]
    nodes: NDArray[Any]
    entries: NDArray[Any]
    ints: Ints
    words: Words
    path: Ints
    counts: Longs
    local: Ints
    planes: Longs
    triangle: NDArray[np.int16]
    records: Ints
    record_counts: Longs
    sets_by_depth: Longs
