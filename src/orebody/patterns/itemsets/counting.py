"""Counting itemsets that the caller names."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow, to_numpy
from orebody.engines.protocol import Engine
from orebody.patterns.itemsets.candidates import SetList, count_everywhere
from orebody.patterns.itemsets.database import Database


def count_codes(
    engine: Engine, database: Database, offsets: NDArray[Any], codes: NDArray[Any]
) -> NDArray[np.int64]:
    """The counts of sets of distinct codes, in any order, in the database of a whole catalog."""
    items, sizes = len(database.codes), np.diff(offsets)
    ranks = np.argsort(database.codes)[codes[offsets[0] : offsets[-1]]]
    # One sort of these keys puts every set's ranks in descending order.
    ends = np.repeat(np.arange(1, len(sizes) + 1) * items - 1, sizes)
    sets = SetList(offsets - offsets[0], (ends - np.sort(ends - ranks)).astype(np.int32))

    counts = np.full(len(sizes), database.support, np.int64)
    counts[sizes == 1] = database.counts[sets.ranks[sets.offsets[:-1][sizes == 1]]]
    larger = np.flatnonzero(sizes > 1)
    if len(larger):
        coded = sets.keys().take(to_arrow(larger)).dictionary_encode()
        order = pc.array_sort_indices(coded.dictionary)
        distinct = np.empty(len(order), np.int64)
        candidates = SetList.of_keys(coded.dictionary.take(order))
        distinct[to_numpy(order)] = count_everywhere(engine, database.streams, items, candidates)
        counts[larger] = distinct[to_numpy(coded.indices)]
    return counts
