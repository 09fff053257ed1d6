"""Mining each group of baskets by itself, after reading the input once.

Any group can have an ordinary job. That costs milliseconds before it does any work, so under plain
options small groups are instead searched one after another, many to a task.
"""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arrays import one_chunk, to_arrow
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partitions
from orebody.engines.sources import Units
from orebody.files.write import batches as streams
from orebody.patterns.baskets import Baskets
from orebody.patterns.baskets.roles import group_name
from orebody.patterns.items.answer import MOST_ON_A_CLUSTER, storable_patterns
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.groups import find_groups
from orebody.patterns.itemsets import group_units
from orebody.patterns.itemsets.job import count_input, mined_settings, small_baskets
from orebody.patterns.itemsets.request import Request
from orebody.patterns.jobs import MINING
from orebody.tables.partitioned import Partitioned, size_of
from orebody.tables.result import Result, Size

Miner = Callable[[Engine, Baskets, Request], Result]
GroupRows = tuple[NDArray[Any], pa.Table]
"""Rows of a result, and each one's group, ascending."""
Finisher = Callable[["GroupJob", Iterator[pa.Table]], Iterator[GroupRows]]
"""Makes the rows of small groups from the tables of `group_units.search_groups`."""

_BYTES_PER_ENTRY = 48
"""What a task needs for each item of each basket: its copies, ranks and index."""
_MOST_SMALL_ENTRIES = 1 << 21
"""A larger group gains more from all the engine's threads than a job of its own costs."""
_LEAST_BATCH_ENTRIES = 1 << 16
_HELD_ROWS = 1 << 16


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class _OneGroup(Baskets):
    """Baskets that were read already. They still know how, so that named items are found."""

    parts: Partitions
    held: bool

    @property
    def small(self) -> bool:
        return self.held

    def partitions(self, engine: Engine, ids: bool = False) -> Partitions:
        return self.parts


class _Digest(progress.Listener):
    """Gathers the groups' warnings, so that each kind is given once."""

    def __init__(self) -> None:
        self.group = ""
        self._first: dict[str, tuple[str, str]] = {}
        self._times: dict[str, int] = {}

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        kind = re.sub(r"[\d,.s]", "", text.partition(" Nearest")[0])
        self._first.setdefault(kind, (self.group, text))
        self._times[kind] = self._times.get(kind, 0) + 1

    def report(self) -> None:
        for kind, (group, text) in self._first.items():
            more = self._times[kind] - 1
            progress.warn(f"For {group}{f' and {more:,} more' * bool(more)}: {text}")


class _Pieces(Result):
    """Rows that an engine keeps, in memory while they fit."""

    _engine: Engine

    def __init__(self, engine: Engine, tables: Iterable[pa.Table]) -> None:
        self._engine, self._rows, self._items = engine, 0, 0
        self._pieces: list[Partitioned] = []
        for table in group_units.gathered(tables, _HELD_ROWS):
            self._rows += len(table)
            self._items += size_of(table).values
            self._pieces.append(Partitioned.of(engine, table.schema, table.to_batches).cached())

    @property
    def schema(self) -> pa.Schema:
        return self._pieces[0].schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(piece.batches() for piece in self._pieces)

    def __len__(self) -> int:
        return self._rows

    def _size(self) -> Size:
        return Size(self._rows, self._items)


class GroupJob:
    """The baskets, counted and sorted into groups. `grouping` makes one."""

    def __init__(self, engine: Engine, baskets: Baskets, request: Request, least: int) -> None:
        self.engine, self._baskets, self._request = engine, baskets, request
        self.name, self._least = group_name(baskets), least
        parts = small_baskets(engine, baskets.partitions(engine, ids=True), request)
        self._parts, self.groups = find_groups(engine, parts, self.name)
        counts = count_input(engine, self._parts, baskets, request)
        sizes = self.groups.sizes
        self._min_counts = np.array([max(least, request.threshold(n)) for n in sizes.tolist()], int)
        progress.note(f"Mining {counted(len(sizes), 'group')}, by {self.name}.")
        if request.min_support and (tiny := int((self._min_counts == 1).sum())):
            progress.warn(
                f"In {counted(tiny, 'group')}, one basket is enough to meet --min-support. To ask "
                "for more, add --min-count (min_count=)."
            )
        # An item that is frequent in a group has at least that count overall.
        lowest = int(self._min_counts.min()) if len(sizes) else 1
        self.frequent = counts.at_least(lowest, among=request.allowed(counts.keys, baskets))
        self.settings = mined_settings(request, baskets, lowest, request.algorithm)
        self.settings["group_by"] = self.name
        self._room = min(engine.task_memory // _BYTES_PER_ENTRY, _MOST_SMALL_ENTRIES)
        self._large = self.groups.entries + sizes > self._room

    def rows(self, miner: Miner, finisher: Finisher | None) -> Result:
        """Each group's rows in turn, led by its key. With no `finisher`, `miner` makes all."""
        request, digest = self._request, _Digest()
        plain = request.algorithm == "auto" and not (request.top or request.with_items)
        if finisher and plain:
            self.settings["algorithm"] = "eclat"
            small = finisher(self, self._searched())
        else:
            small = self._mined(miner, self._small_groups(), digest)
        large = self._mined(miner, self._large_groups(), digest)
        found = ((groups, table) for groups, table in small if len(groups))
        merged = heapq.merge(found, large, key=lambda rows: rows[0][0])
        rows = _Pieces(self.engine.driver, (self._keyed(*some) for some in merged))
        digest.report()
        if len(rows):
            return rows
        progress.warn(f"Nothing meets these thresholds for any {self.name}. Try lower ones.")
        nothing = group_units.as_baskets(group_units.NO_BASKETS, self.frequent.items)
        with progress.listening(_Digest()):
            schema = self._run(miner, self._held(nothing), 1).schema
        empty = self._keyed(np.zeros(0, np.int32), pa.Table.from_batches([], schema))
        return _Pieces(self.engine.driver, [empty])

    def _keyed(self, groups: NDArray[Any], table: pa.Table) -> pa.Table:
        """A type of item that is narrow in one group may not be in the next."""
        batches = streams.plain_batches(table.schema, table.to_batches())
        table = pa.Table.from_batches(batches, streams.plain_schema(table.schema))
        return table.add_column(0, self.name, self.groups.keys.take(to_arrow(groups)))

    def _routed(self, batches: NDArray[np.int32]) -> Partitions:
        shared = {"groups": self.groups.keys, "keys": self.frequent.keys, "batches": batches}
        return self.engine.map(group_units.route_baskets({}, shared), self._parts)

    def _batches(self) -> Partitions:
        """A partition for each run of small groups. No run passes over a large one."""
        work = (self.groups.entries + self.groups.sizes) * ~self._large
        each = max(work.sum() // (self.engine.partitions or 4 * self.engine.slots), 1)
        each = min(self._room, each if self.engine.partitions else max(each, _LEAST_BATCH_ENTRIES))
        starts = (np.diff(np.cumsum(work) // each, prepend=0) > 0) | self._large
        batches = np.where(self._large, -1, np.cumsum(starts)).astype(np.int32)
        return self.engine.shuffle(self._routed(batches), "batch", int(batches.max(initial=0)) + 1)

    def _searched(self) -> Iterator[pa.Table]:
        engine, request = self.engine, self._request
        goal, asked = request.goal(1), request.max_itemsets
        most = asked or storable_patterns(engine)
        params = {
            "goal": list(goal),
            "items": len(self.frequent.keys),
            "name": self.name,
            # A checkpoint knows a task by its parameters, and the free disk changes.
            "most_sets": most if engine.driver is engine else asked or MOST_ON_A_CLUSTER,
        }
        shared = {"groups": self.groups.keys, "min_counts": self._min_counts}
        found = engine.map(group_units.search_groups(params, shared), self._batches())
        sets = 0
        # The engine must be free for the jobs of any large groups in between.
        with closing(engine.collect(engine.cache(found) if self._large.any() else found)) as parts:
            for _, table in parts:
                goal.limit(most).check(sets := sets + len(table))
                yield table

    def _small_groups(self) -> Iterator[tuple[int, _OneGroup]]:
        with closing(self.engine.collect(self.engine.cache(self._batches()))) as parts:
            for _, table in parts:
                for group, lists in group_units.each_group(table):
                    yield group, self._held(group_units.as_baskets(lists, self.frequent.items))

    def _large_groups(self) -> Iterator[tuple[int, _OneGroup]]:
        if not self._large.any():
            return
        engine, shared = self.engine, {"items": self.frequent.items}
        routed = engine.cache(self._routed(np.where(self._large, 0, -1).astype(np.int32)))
        for group in np.flatnonzero(self._large).tolist():
            parts = engine.map(group_units.pick_group({"group": group}, shared), routed)
            yield group, self._group(parts, held=False)

    def _held(self, baskets: pa.Table) -> _OneGroup:
        return self._group(self.engine.driver.load(Units([baskets])), held=True)

    def _group(self, parts: Partitions, held: bool) -> _OneGroup:
        read_as = {known.name: getattr(self._baskets, known.name) for known in fields(Baskets)}
        return replace(_OneGroup(**read_as, parts=parts, held=held), from_text=False)

    def _run(self, miner: Miner, baskets: _OneGroup, min_count: int) -> Result:
        request = replace(self._request, max_basket_size=None, without_items=[])
        if request.has_threshold and min_count == self._least:
            request = replace(request, min_support=None, min_count=min_count)
        return miner(self.engine.driver if baskets.held else self.engine, baskets, request)

    def _mined(
        self, miner: Miner, groups: Iterable[tuple[int, _OneGroup]], digest: _Digest
    ) -> Iterator[GroupRows]:
        for group, baskets in groups:
            key = self.groups.keys[group].as_py()
            digest.group = f"{self.name} {key}"
            with progress.listening(digest), group_units.naming(self.name, key):
                result = self._run(miner, baskets, int(self._min_counts[group]))
            progress.advance("mining groups", group + 1, len(self._large))
            for batch in filter(len, result.batches()):
                yield np.full(len(batch), group), pa.Table.from_batches([batch])


@contextmanager
def grouping(engine: Engine, baskets: Baskets, request: Request, least: int) -> Iterator[GroupJob]:
    """`least` is a floor under every group's threshold."""
    options = {**vars(request), "baskets": baskets.settings, "least_in_a_group": least}
    with engine.job(MINING, options, baskets.source):
        yield GroupJob(engine, baskets, request, least)


def itemset_rows(job: GroupJob, found: Iterator[pa.Table]) -> Iterator[GroupRows]:
    for table in found:
        groups, codes = values_of(table, "group"), one_chunk(table.column("items"))
        items = pa.ListArray.from_arrays(codes.offsets, job.frequent.items.take(codes.values))
        supports = to_arrow(values_of(table, "count") / job.groups.sizes[groups])
        columns = [items, table.column("count"), supports]
        yield groups, pa.Table.from_arrays(columns, ["items", "count", "support"])
