"""Keeping the pieces of an answer as they arrive, and refusing one that has nowhere to go."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa

from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.patterns.itemsets.kernels.state import ALL
from orebody.patterns.itemsets.packed import PACK_SETS, PackedItemsets, join
from orebody.patterns.itemsets.request import Goal

ADVICE = "Raise the threshold, or try --kind closed, --kind maximal, --max-size or --top."
_ROW_BYTES = 48
"""About the least that a row of a long answer takes as text."""
_MOST_ON_A_CLUSTER = 2**34


def refusal(sets: float, goal: Goal, estimate: float = 0) -> TooLargeError:
    size = f"{sets:,.0f}" if sets < 2**53 else f"10^{math.floor(math.log10(sets))}"
    if estimate:
        size += f" and, judged by samples, over 10^{math.floor(math.log10(estimate))}"
    advice = ADVICE if goal.kind == ALL else "Raise the threshold, or try --max-size."
    return TooLargeError(
        f"The answer has at least {size} itemsets, too many to hold or to write here.\n{advice}\n"
        "If there is room for it elsewhere, allow it with --max-itemsets N (max_itemsets=)."
    )


def _storable_sets(engine: Engine) -> int:
    """What this machine's memory or disk could take. Tasks that run elsewhere, or that a
    checkpoint must repeat, get a fixed figure."""
    if engine.driver is not engine:
        return _MOST_ON_A_CLUSTER
    room = 4 * engine.memory
    for folder in (Path.cwd, tempfile.gettempdir):
        with suppress(OSError):
            room = max(room, shutil.disk_usage(folder()).free)
    return room // _ROW_BYTES


@task("itemsets:piece_sizes", stage="searching")
def piece_sizes(part: Partition, context: Context) -> Iterator[pa.Table]:
    piece = PackedItemsets.from_table(part.table)
    yield piece._replace(records=piece.records[:0], counts=piece.counts[:0]).to_table()


class Answer:
    """Collections of pieces, in order, and their size."""

    def __init__(self, engine: Engine, goal: Goal, most_sets: int | None = None) -> None:
        self.engine, self.goal = engine, goal
        self.parts: list[Partitions] = []
        self.sets = self.items = 0
        self.most_sets = most_sets or _storable_sets(engine)
        self._room = engine.memory // 4

    def add(self, parts: Partitions) -> None:
        engine = self.engine
        if engine.driver is not engine:
            self.parts.append(engine.cache(parts))
            for _, table in engine.collect(engine.map(piece_sizes(), self.parts[-1])):
                self._count(PackedItemsets.from_table(table))
            return
        held: list[PackedItemsets] = []
        with closing(engine.collect(parts)) as found:
            for _, table in found:
                held.append(PackedItemsets.from_table(table))
                self._count(held[-1])
                self._room -= table.get_total_buffer_size()
                if self._room < 0:
                    held.clear()
        # Searching again is cheap beside writing so much, and a refusal has then spilled nothing.
        self.parts.append(self._load(held) if self._room >= 0 else engine.cache(parts))

    def hold(self, pieces: Iterable[PackedItemsets]) -> None:
        """Add pieces that are already in the driver."""
        held = list(pieces)
        for piece in held:
            self._count(piece)
        self.parts.append(self._load(held))

    def _load(self, pieces: list[PackedItemsets]) -> Partitions:
        """Empties `pieces`. Small ones are joined, since each costs a task whenever it is read."""
        tables: list[pa.Table] = []
        pieces.reverse()
        while pieces:
            run = [pieces.pop()]
            sets, items = run[0].sets, run[0].items
            while pieces and sets < PACK_SETS // 4 and items < PACK_SETS * 4:
                run.append(pieces.pop())
                sets, items = sets + run[-1].sets, items + run[-1].items
            tables.append(join(run).to_table())
        return self.engine.load(Units(tables))

    def _count(self, piece: PackedItemsets) -> None:
        self.sets += piece.sets
        self.items += piece.items
        known = max(self.sets, piece.at_least)
        if known > self.most_sets:
            raise refusal(known, self.goal)
