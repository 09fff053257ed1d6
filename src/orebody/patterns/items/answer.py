"""A miner's answer: packed as the search finds it, sized before a row is written, and refused if
it has nowhere to go."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition, Partitions, is_cluster
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.patterns.items.array_tables import bundle, is_bundle, unbundle

PACK_PATTERNS = 1 << 18
"""About the most patterns in a pack, so that a task can hold them as rows."""
MOST_ON_A_CLUSTER = 2**34
_JOINED_BYTES = 1 << 19
"""Copying more than this takes longer than the tasks that it spares."""
_ROW_BYTES = 48
"""About the least that a row of a long answer takes as text."""
_COLUMN = "piece"
"""Checkpoints and BOINC's unit files store this name."""
_TYPES = (np.int32, np.int64, np.float64)


class Pack(NamedTuple):
    """A run of patterns in a miner's own format, where one record may stand for many patterns.

    A pack's first record needs no earlier one, so packs can be put end to end.
    """

    records: NDArray[np.int32]
    counts: NDArray[np.int64]
    """One for each record."""
    patterns: int
    items: int
    """In all its patterns together."""
    longest: int
    """The most items that a record stands for."""
    at_least: float = 0
    """A lower bound on the patterns in the whole answer, if the search saw one."""

    def to_table(self) -> pa.Table:
        return bundle(_COLUMN, self.records, self.counts, np.array(self[2:], np.float64))

    @staticmethod
    def joined(packs: Iterable["Pack"]) -> "Pack":
        records, counts, patterns, items, longest, at_least = zip(*packs, strict=True)
        sizes = sum(patterns), sum(items), max(longest), max(at_least)
        return Pack(np.concatenate(records), np.concatenate(counts), *sizes)

    @staticmethod
    def from_table(table: pa.Table) -> "Pack":
        records, counts, sizes = unbundle(table, *_TYPES)
        patterns, items, longest, at_least = sizes.tolist()
        return Pack(records, counts, int(patterns), int(items), int(longest), at_least)

    @staticmethod
    def from_volunteer(table: pa.Table) -> "Pack | None":
        """None unless the table has a pack's form. Its records are for the miner to check."""
        if not is_bundle(table, _COLUMN, *_TYPES):
            return None
        sizes = unbundle(table, *_TYPES)[2]
        if len(sizes) != 4 or not ((sizes >= 0) & (sizes < np.inf)).all() or sizes[2] >= 2**31:
            return None
        return None if (sizes[:3] % 1).any() else Pack.from_table(table)


class SizeLimit(NamedTuple):
    """The most patterns that an answer may have."""

    most: int
    noun: str
    """What the patterns are called, as in the option `--max-itemsets`."""
    advice: str
    """What to try for a smaller answer."""

    def check(self, patterns: float) -> None:
        if patterns > self.most:
            raise self.refusal(patterns)

    def refusal(self, patterns: float, estimate: float = 0) -> TooLargeError:
        size = f"{patterns:,.0f}" if patterns < 2**53 else f"10^{math.floor(math.log10(patterns))}"
        if estimate:
            size += f" and, judged by samples, over 10^{math.floor(math.log10(estimate))}"
        return TooLargeError(
            f"The answer has at least {size} {self.noun}, too many to hold or to write here.\n"
            f"{self.advice}\nIf there is room for it elsewhere, allow it with "
            f"--max-{self.noun} N (max_{self.noun}=)."
        )


def storable_patterns(engine: Engine) -> int:
    """The default limit: what this machine's memory or disk could take."""
    if not engine.shares_memory:
        return MOST_ON_A_CLUSTER
    room = 4 * engine.memory
    for folder in (Path.cwd, tempfile.gettempdir):
        with suppress(OSError):
            room = max(room, shutil.disk_usage(folder()).free)
    return room // _ROW_BYTES


class Answer:
    """Collections of packs, in order, and their size. Passing `limit` raises its refusal."""

    def __init__(self, engine: Engine, limit: SizeLimit | None = None) -> None:
        self.engine, self.limit = engine, limit
        self.parts: list[Partitions] = []
        self.patterns = self.items = self.longest = 0
        self._room = engine.memory // 4

    def add(self, parts: Partitions) -> None:
        """Run a search whose tables are packs, and keep them."""
        engine = self.engine
        if not engine.shares_memory:
            if is_cluster(engine):
                kept, sizes = engine.cache_and_reduce(parts, _measure(), _add_sizes)
            else:
                sizes = engine.reduce(_measure(), kept := engine.cache(parts), _add_sizes)
            self.parts.append(kept)
            if sizes is not None:
                self._count(Pack.from_table(sizes))
            return
        held: list[tuple[Pack, pa.Table]] = []
        with closing(engine.collect(parts)) as found:
            for _, table in found:
                self._count(pack := Pack.from_table(table))
                held.append((pack, table))
                self._room -= table.get_total_buffer_size()
                if self._room < 0:
                    held.clear()
        # Searching again is cheap beside writing so much, and a refusal has then spilled nothing.
        self.parts.append(self._load(held) if self._room >= 0 else engine.cache(parts))

    def hold(self, packs: Iterable[Pack]) -> None:
        """Add packs that are already in the driver."""
        held = []
        for pack in packs:
            self._count(pack)
            held.append((Pack.from_table(table := pack.to_table()), table))
        self.parts.append(self._load(held))

    def distributed(self, rows: Sequence[Partitions]) -> tuple[Engine, Partitions] | None:
        """What a task makes of each of `parts`, as one collection, if they are on a cluster."""
        return (self.engine, self.engine.joined(rows)) if is_cluster(self.engine) else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the packs, and not their engine."""
        tables = [part.table for parts in self.parts for part in self.engine.collect(parts)]
        return _unpickled, (tables,)

    def _load(self, held: list[tuple[Pack, pa.Table]]) -> Partitions:
        """Small packs are joined, since each costs a task whenever it is read."""
        runs: list[list[tuple[Pack, pa.Table]]] = []
        filled = 1.0
        for pack, table in held:
            share = max(
                table.get_total_buffer_size() / _JOINED_BYTES,
                pack.patterns / (PACK_PATTERNS // 4),
                pack.items / (PACK_PATTERNS * 4),
            )
            if (filled := filled + share) > 1:
                runs.append([])
                filled = share
            runs[-1].append((pack, table))
        tables = [
            run[0][1] if len(run) == 1 else Pack.joined(x for x, _ in run).to_table()
            for run in runs
        ]
        return self.engine.load(Units(tables))

    def _count(self, pack: Pack) -> None:
        self.patterns += pack.patterns
        self.items += pack.items
        self.longest = max(self.longest, pack.longest)
        if self.limit:
            self.limit.check(max(self.patterns, pack.at_least))


@task("items:measure_pack", stage="sizing the answer", kept=False)
def _measure(part: Partition, context: Context) -> Iterator[pa.Table]:
    pack = Pack.from_table(part.table)
    yield pack._replace(records=pack.records[:0], counts=pack.counts[:0]).to_table()


def _add_sizes(tables: Sequence[pa.Table]) -> pa.Table:
    return Pack.joined(map(Pack.from_table, tables)).to_table()


def _unpickled(tables: list[pa.Table]) -> Answer:
    answer = Answer(engine_for(None, None))
    answer.hold(map(Pack.from_table, tables))
    return answer
