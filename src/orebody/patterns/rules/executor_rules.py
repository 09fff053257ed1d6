"""Generating rules on a cluster, where no machine need hold all the itemsets.

The sets are grouped by their rarest item. A subset of a set either has that item, and so is in its
group; or is a *parent*: one of the group's sets, less that item. So once a group has asked for the
counts of its parents, it has all that its rules and their simpler versions need.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Cluster, Engine, Partition, Partitions, Task
from orebody.engines.tasks import Context, Definition, run_chain, task
from orebody.patterns.items.array_tables import table_of, total, values_of
from orebody.patterns.items.lookup import places_in
from orebody.patterns.items.units import cuts_within
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.packed import CodedSets
from orebody.patterns.rules.generate import (
    Workspace,
    build_table,
    cells_table,
    prune,
    single_items,
    split,
)
from orebody.patterns.rules.packed import Expander, expand_rules
from orebody.patterns.rules.sizing import RuleCapacity, least_rules, table_bytes
from orebody.tables.result import Result

_SETS_FOR_A_TASK = 1 << 18
"""Fewer are split in less time than it takes to share them out."""
_COPIES = 3
"""A task holds its sets as they came, and then in a table with their parents."""


@dataclass(repr=False, eq=False)
class ExecutorRules(Result):
    """Rules that executors make from groups of itemsets, anew whenever they are read."""

    cluster: Cluster
    groups: Partitions
    space: Workspace
    """Its table has just the single items."""
    items: pa.Array
    min_size: int
    level: float | None = None
    """To prune at."""
    measures: tuple[str, ...] = ()
    comparisons: int = 1

    def __post_init__(self) -> None:
        self._engine = self.cluster

    @staticmethod
    def of(
        engine: Cluster, itemsets: FoundItemsets, space: Workspace, min_size: int
    ) -> "ExecutorRules | None":
        """None if the sets of some one item are too many for a task."""
        sets, n_items = engine.joined(itemsets.coded_rows()), len(itemsets.items)
        ranks = np.argsort(itemsets.frequent.ranked_codes()).astype(np.int32)
        room, owners = engine.task_memory // _COPIES, np.zeros(n_items, np.int32)
        if len(itemsets) > _SETS_FOR_A_TASK or table_bytes(*itemsets.size()) > room:
            volumes = total(engine, measure_sets({}, {"ranks": ranks}), sets, n_items)
            if volumes.max() > room:
                return None
            cuts = cuts_within(volumes, min(room, volumes.sum() / engine.slots))
            for group, (start, end) in enumerate(pairwise(cuts)):
                owners[start:end] = group
        count = int(owners.max(initial=0)) + 1
        sets = engine.map(route_sets({}, {"ranks": ranks, "owners": owners}), sets)
        if count > 1:
            sets = engine.map(count_parents(), engine.shuffle(sets, "group", count))
        groups = engine.cache(engine.shuffle(sets, "group", count))
        return ExecutorRules(engine, groups, space, itemsets.items, min_size)

    @cached_property
    def total(self) -> int:
        capacity = RuleCapacity(self.cluster)
        found = total(self.cluster, self._task(count_rules, most=capacity.rules), self.groups, 1)
        capacity.check_rules(found[0], "at least")
        return int(found[0])

    def is_empty(self) -> bool:
        return not self.total

    def pruned(self, level: float) -> "ExecutorRules":
        return replace(self, level=level)

    def rows(self, measures: tuple[str, ...], comparisons: int) -> "ExecutorRules":
        rows = replace(self, measures=measures, comparisons=comparisons)
        rows.total = self.total
        return rows

    def __len__(self) -> int:
        return self.total

    @cached_property
    def schema(self) -> pa.Schema:
        return self._expander.rows(np.empty((0, 3), np.int32)).schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        with closing(self.cluster.collect(self._distributed()[1])) as parts:
            for part in parts:
                yield from part.table.to_batches()

    def _distributed(self) -> tuple[Engine, Partitions]:
        return self.cluster, self.cluster.map(self._task(write_rules), self.groups)

    @property
    def _expander(self) -> Expander:
        return Expander.of(self.space, self.items, self.measures, self.comparisons)

    def _task(self, step: Definition, **params: int) -> Task:
        settings = {"min_size": self.min_size, "level": self.level, "missing": False}
        return step(settings | params, {"expander": self._expander})


def _sets_in(table: pa.Table, ranks: NDArray[np.int32]) -> tuple[SetList, NDArray[np.int32]]:
    """The sets of coded rows, and the rank of each one's rarest item."""
    lists = one_chunk(table.column("items"))
    sets = SetList(to_numpy(lists.offsets).astype(np.int64), to_numpy(lists.values))
    return sets, _rarest(sets, ranks)


def _rarest(sets: SetList, ranks: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.maximum.reduceat(ranks[sets.ranks], sets.offsets[:-1])


@task("rules:measure_sets", stage="measuring itemsets", kept=False)
def measure_sets(part: Partition, context: Context) -> Iterator[pa.Table]:
    sets, rarest = _sets_in(part.table, ranks := context.shared["ranks"])
    volumes = np.bincount(rarest, table_bytes(1, np.diff(sets.offsets)), len(ranks))
    yield table_of("volumes", volumes.astype(np.int64))


@task("rules:route_sets", stage="grouping itemsets", kept=False)
def route_sets(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Each set for its own group; and with count 0, a request to the group that has its parent."""
    ranks, owners = context.shared["ranks"], context.shared["owners"]
    sizes = to_numpy(one_chunk(part.table.column("items")).value_lengths())
    if not len(table := part.table.filter(to_arrow(sizes > 1))):
        return
    sets, rarest = _sets_in(table, ranks)
    yield _addressed(sets, values_of(table, "count"), owners[rarest], owners[rarest])
    if owners.any():
        sizes = np.diff(sets.offsets)
        others = sets.ranks[ranks[sets.ranks] != np.repeat(rarest, sizes)]
        parents = SetList(sets.offsets - np.arange(len(sets.offsets)), others)
        holders, askers = owners[_rarest(parents, ranks)], owners[rarest]
        requests = _addressed(parents, np.zeros(len(sizes), np.int64), holders, askers)
        yield requests.filter(to_arrow((holders != askers) & (sizes > 2)))


def _addressed(sets: SetList, *columns: NDArray[Any]) -> pa.Table:
    arrays = [sets.keys(), *map(to_arrow, columns)]
    return pa.Table.from_arrays(arrays, ["key", "count", "group", "asker"])


@task("rules:count_parents", stage="grouping itemsets", kept=False)
def count_parents(part: Partition, context: Context) -> Iterator[pa.Table]:
    """The group's sets again; and for each asker, its parents, with their counts negated."""
    counts = values_of(part.table, "count")
    yield (own := part.table.filter(to_arrow(counts > 0)))
    asked = part.table.filter(to_arrow(counts == 0))
    if len(asked := asked.group_by(["key", "asker"], use_threads=False).aggregate([])):
        keys, askers = one_chunk(asked.column("key")), values_of(asked, "asker")
        found = values_of(own, "count")[places_in(one_chunk(own.column("key")), keys)]
        yield _addressed(SetList.of_keys(keys), -found, askers, askers)


def _prepared(part: Partition, context: Context) -> tuple[Workspace, CodedSets, Partition]:
    """A group's table, its own sets, and the rows of those that are to be split."""
    space, counts = context.shared["expander"].space, values_of(part.table, "count")
    own, parents = (
        CodedSets(*SetList.of_keys(one_chunk(part.table.column("key")).filter(to_arrow(some))),
                  np.abs(counts[some]))
        for some in (counts > 0, counts < 0)
    )  # fmt: skip
    n_items = len(space.table.counts)
    table, _ = build_table([single_items(space.table.counts), own, parents], n_items)
    wholes = n_items + np.flatnonzero(np.diff(own.offsets) >= context.params["min_size"])
    rows = Partition(part.position, cells_table(wholes.astype(np.int32)))
    return space._replace(table=table), own, rows


def _steps(space: Workspace, context: Context) -> list[Task]:
    steps = [split] if context.params["level"] is None else [split, prune]
    return [step(context.params, {"space": space}) for step in steps]


@task("rules:count_rules", stage="finding rules", kept=False)
def count_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    """The number of the group's rules, or any number over `most` that it reaches."""
    space, own, wholes = _prepared(part, context)
    found, most = 0, context.params["most"]
    if (least := least_rules(own, space.table.counts, space.limits)) > most:
        found = int(min(least, 2**40))
    for rules in () if found else run_chain(_steps(space, context), wholes, context.stop):
        if (found := found + len(rules.table) // 3) > most:
            break
    yield table_of("rules", np.array([found]))


@task("rules:write_rules", stage="writing out rules", kept=False)
def write_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    space, _, wholes = _prepared(part, context)
    expanding = expand_rules({}, {"expander": context.shared["expander"]._replace(space=space)})
    for rows in run_chain([*_steps(space, context), expanding], wholes, context.stop):
        yield rows.table
