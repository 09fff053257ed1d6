"""Keeping the pieces of an answer as they arrive, and refusing one that has nowhere to go."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa

from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.patterns.goal import ALL, Goal
from orebody.patterns.packing import unpack
from orebody.patterns.pieces import Piece

ADVICE = "Raise the threshold, or try --kind closed, --kind maximal, --max-size or --top."
_ROW_BYTES = 48
"""About the least that a row of a long answer takes as text."""
_ALWAYS_ALLOWED = 10_000_000


def refusal(sets: float, goal: Goal) -> TooLargeError:
    size = f"{sets:,.0f}" if sets < 2**53 else f"10^{math.floor(math.log10(sets))}"
    advice = ADVICE if goal.kind == ALL else "Raise the threshold, or try --max-size."
    return TooLargeError(
        f"The answer has at least {size} itemsets, too many to hold or to write here.\n{advice}\n"
        "If there is room for it elsewhere, allow it with --max-itemsets N (max_itemsets=)."
    )


@task("searching")
def piece_sizes(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield part.table.select(["sizes"])


class Answer:
    """Collections of pieces, in order, and their size."""

    def __init__(self, engine: Engine, goal: Goal, most_sets: int | None = None) -> None:
        self.engine, self.goal = engine, goal
        self.parts: list[Partitions] = []
        self.sets = self.items = 0
        self._most_sets = most_sets
        self._room = engine.memory // 4

    def add(self, parts: Partitions) -> None:
        engine = self.engine
        if not engine.in_process:
            self.parts.append(engine.cache(parts))
            for _, table in engine.collect(engine.map(piece_sizes(), self.parts[-1])):
                self._count(table)
            return
        held = []
        with closing(engine.collect(parts)) as pieces:
            for _, table in pieces:
                self._count(table)
                self._room -= table.get_total_buffer_size()
                held.append(table)
                if self._room < 0:
                    held.clear()
        # Searching again is cheap beside writing so much, and a refusal has then spilled nothing.
        self.parts.append(engine.load(Units(held)) if self._room >= 0 else engine.cache(parts))

    def hold(self, pieces: Iterator[Piece]) -> None:
        """Add pieces that are already in the driver."""
        tables = [piece.to_table() for piece in pieces]
        for table in tables:
            self._count(table)
        self.parts.append(self.engine.load(Units(tables)))

    def _count(self, table: pa.Table) -> None:
        sets, items, _, at_least = unpack(table, "sizes").tolist()
        self.sets += int(sets)
        self.items += int(items)
        known = max(self.sets, at_least)
        if self._most_sets is None and known > _ALWAYS_ALLOWED and self.engine.in_process:
            free = max(shutil.disk_usage(folder).free for folder in (".", tempfile.gettempdir()))
            self._most_sets = max(free, 4 * self.engine.memory) // _ROW_BYTES
        if self._most_sets is not None and known > self._most_sets:
            raise refusal(known, self.goal)
