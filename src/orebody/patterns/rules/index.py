"""The itemsets that rules are made of, indexed for lookup."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from orebody.patterns.rules.kernels.lookup import ABSENT, SetTable, insert

Sets = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int64]]
"""Offsets from 0, codes and counts."""
Recount = Callable[[NDArray[np.int64], NDArray[np.int32]], NDArray[np.int64]]

_ROWS_PER_CALL = 1 << 19  # Short calls keep Ctrl-C prompt.


def table_bytes(rows: int, codes: int) -> int:
    """The memory that building a table takes, with the pieces that it is joined from."""
    return 72 * rows + 8 * codes


def single_items(item_counts: NDArray[np.int64]) -> Sets:
    """The rows that every table starts with."""
    n_items = len(item_counts)
    return np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), item_counts


def build_table(pieces: Sequence[Sets], n_items: int) -> tuple[SetTable, NDArray[np.bool_]]:
    """Join and index the pieces. Also gives, for each row, whether an earlier one is the same."""
    starts = np.cumsum([0, *(len(codes) for _, codes, _ in pieces)])
    shifted = [piece[0][1:] + start for piece, start in zip(pieces, starts, strict=False)]
    offsets = np.concatenate([starts[:1], *shifted], dtype=np.int64)
    codes = np.concatenate([codes for _, codes, _ in pieces], dtype=np.int32)
    counts = np.concatenate([counts for _, _, counts in pieces], dtype=np.int64)
    rows = len(counts)
    random = np.random.default_rng(0)
    while True:
        table = SetTable(
            offsets,
            codes,
            counts,
            item_keys=random.integers(1 << 63, size=n_items),
            keys=np.empty(rows, np.int64),
            slots=np.full(1 << (2 * rows).bit_length(), ABSENT, np.int64),
        )
        repeated = np.zeros(rows, np.bool_)
        if all(
            insert(table, start, min(start + _ROWS_PER_CALL, rows), repeated)
            for start in range(0, rows, _ROWS_PER_CALL)
        ):
            return table, repeated
