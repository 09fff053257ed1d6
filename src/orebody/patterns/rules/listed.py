"""Rules among itemsets that the caller lists, given as places in that list."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from orebody.engines.default import engine_for
from orebody.patterns.itemsets.request import ANY_SIZE
from orebody.patterns.rules.index import build_table, single_items
from orebody.patterns.rules.kernels.split import ANTECEDENT, CONSEQUENT, Limits
from orebody.patterns.rules.search import Search
from orebody.patterns.rules.steps import MissingSubsetsError, Workspace


def split_listed_sets(
    sizes: NDArray[np.int64],
    codes: NDArray[np.int64],
    counts: NDArray[np.int64],
    min_confidence: float,
) -> Iterator[NDArray[np.int64]]:
    """Arrays of rules, each the places of its whole set, its antecedent and its consequent.

    `codes` has the sets end to end, as numbers from 0 in any order.
    """
    n_items, offsets = int(codes.max(initial=0)) + 1, np.append(0, np.cumsum(sizes))
    shifts = np.repeat(np.arange(len(sizes)) * n_items, sizes)
    ascending = (np.sort(shifts + codes) - shifts).astype(np.int32)
    singles = np.flatnonzero(sizes == 1)
    places = np.append(np.full(n_items, -1), np.arange(len(sizes)))
    places[ascending[offsets[singles]]] = singles
    if places.min() < 0:
        raise MissingSubsetsError
    pieces = [single_items(counts[places[:n_items]]), (offsets, ascending, counts)]
    table, repeated = build_table(pieces, n_items)
    engine = engine_for(None, None)
    limits = Limits(
        float(min_confidence), ANY_SIZE, np.full(n_items, ANTECEDENT | CONSEQUENT, np.uint8)
    )
    space = Workspace(table, int(sizes.max()), 0, engine.task_memory, limits, None, None)
    wholes = np.flatnonzero((np.diff(table.offsets) > 1) & ~repeated).astype(np.int32)
    for rules in Search(engine, space, recount=None).find(wholes):
        yield places[rules]
