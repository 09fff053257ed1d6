"""Cutting a database down to the baskets that hold the items which a caller requires."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from orebody.engines.protocol import Engine
from orebody.patterns.itemsets.database import Database, narrow, rerank_partition, rows_with
from orebody.patterns.itemsets.goal import Goal

_MOST_SCANS = 32
"""The searches for one of several items may read this many times the baskets, all told."""
_MOST_REMOTE_SEARCHES = 8


def with_all(
    engine: Engine, database: Database, codes: NDArray[np.int64], goal: Goal
) -> Database | None:
    """The database of the sets that hold all these items, unless too few baskets do."""
    for code in np.unique(codes):
        (ranks,) = np.nonzero(database.codes == code)
        if not len(ranks):
            return None
        database = narrow(engine, database, int(ranks[0]), len(database.codes), goal)
    return database


def rarest_choice(
    engine: Engine, database: Database, choices: Sequence[NDArray[np.int64]]
) -> NDArray[np.intp] | None:
    """The ranks of the list of codes that the fewest baskets draw on, if they are few enough.

    Rules then have to count the subsets that lack those items, which costs more than mining them.
    """
    unmet = [codes for codes in choices if not np.isin(codes, database.prefix).any()]
    lists = [np.flatnonzero(np.isin(database.codes, codes)) for codes in unmet]
    ranks = min(lists, key=lambda some: int(database.counts[some].sum()), default=None)
    if ranks is None or not (engine.in_process or len(ranks) <= _MOST_REMOTE_SEARCHES):
        return None
    share = database.counts[ranks].sum() / max(1, database.support)
    return ranks if share <= 1 / 2 and share * len(ranks) <= _MOST_SCANS else None


def with_any(
    engine: Engine, database: Database, ranks: NDArray[np.intp], goal: Goal
) -> Iterator[Database]:
    """Databases that share out the sets with any of these items: each set falls to its last one."""
    if not len(ranks):
        return
    order = np.append(np.setdiff1d(np.arange(len(database.codes)), ranks), ranks)
    reranking = rerank_partition(shared={"ranks": np.argsort(order).astype(np.int32)})
    rows = engine.map(reranking, rows_with(engine, database, ranks.tolist(), whole=True))
    chosen_last = database._replace(
        streams=engine.cache(rows), codes=database.codes[order], counts=database.counts[order]
    )
    for rank in range(len(order) - len(ranks), len(order)):
        yield narrow(engine, chosen_last, rank, rank, goal)
