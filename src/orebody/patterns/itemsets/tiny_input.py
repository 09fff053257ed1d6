"""Tiny input is mined as one partition.

Its passes take less time than the Python around each further partition would. The search still
uses every thread, since its units are cut by item.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from orebody.engines.protocol import Engine, Source, Split
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.text import TextFiles
from orebody.tables.result import Result

_TINY_TEXT, _TINY_ARRAYS = 1 << 20, 2 << 20
"""In bytes."""


class _Uncut(NamedTuple):
    source: Source
    nbytes: int

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        return self.source.splits(partition_bytes, partitions or 1)

    def fingerprint(self) -> str:
        return f"{self.source.fingerprint()} uncut"


def uncut_if_tiny(engine: Engine, baskets: Baskets) -> Baskets:
    """Earlier releases' checkpoints need their own cut, and their engine shares no memory."""
    if not (engine.shares_memory and baskets.small) or isinstance(baskets.origin, Result):
        return baskets
    source, most = baskets.origin, _TINY_ARRAYS
    if isinstance(source, TextFiles):
        source, most = source.cut_for(engine), _TINY_TEXT
    nbytes = getattr(source, "nbytes", most)
    return replace(baskets, origin=_Uncut(source, nbytes)) if nbytes < most else baskets
