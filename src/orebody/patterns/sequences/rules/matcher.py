"""Finding given patterns in sequences: their counts, and the waits before their last events."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, to_arrow
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, Stopped, task
from orebody.patterns.baskets.coded import Coded
from orebody.patterns.items.array_tables import table_of, total, values_of
from orebody.patterns.rules.apply.matching import places_among
from orebody.patterns.rules.sides import distinct
from orebody.patterns.sequences.kernels.following import PrefixTree, Walk, follow, mark_open
from orebody.patterns.sequences.kernels.steps import Ints, Longs
from orebody.patterns.sequences.packed import StepLists
from orebody.patterns.sequences.ranked_sequences import as_steps, limits_on, timed_lists
from orebody.patterns.sequences.times import TimeLimits

_MATCH_ROWS = 1 << 18
_BYTES_PER_WAIT = 64


def prefix_tree(patterns: StepLists, n_items: int) -> PrefixTree:
    """Of distinct patterns. Its nodes are numbered level by level."""
    sizes, nodes = np.diff(patterns.offsets), np.zeros(len(patterns.offsets) - 1, np.int64)
    rows, edges, used = np.arange(len(sizes)), [np.array([-1 << 32])], 1
    for depth in range(sizes.max(initial=0)):
        rows = rows[sizes[rows] > depth]
        pairs = nodes[rows] << 32 | patterns.ranks[patterns.offsets[rows] + depth]
        level, places = np.unique(pairs, return_inverse=True)
        nodes[rows], used = used + places, used + len(level)
        edges.append(level)
    parents, steps = np.divmod(np.concatenate(edges), 1 << 32)
    children = parents.searchsorted(np.arange(used + 1))
    ending, by_first_item = np.full(used, -1), np.full(n_items, -1)
    ending[nodes] = np.arange(len(nodes))
    by_first_item[steps[1 : children[1]] >> 1] = np.arange(1, children[1])
    return PrefixTree(*(x.astype(np.int32) for x in (steps, children, ending, by_first_item)))


def shared_patterns(items: pa.Array, patterns: StepLists) -> dict[str, Any]:
    """What `PartitionMatches` needs of a task's shared arrays."""
    return {"items": items, **prefix_tree(patterns, len(items))._asdict()}


def matching_params(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What it needs of the task's parameters, from the settings that patterns were mined with."""
    limits = [settings.get(name) for name in TimeLimits._fields]
    return {"limits": limits, "first_only": bool(settings.get("first_only"))}


class PartitionMatches:
    """Iterating gives the rows that `follow` writes for one partition, some sequences at a time."""

    def __init__(self, coded: Coded, context: Context, still_open: bool = False) -> None:
        """`still_open` asks for the latest matches, and only those that can still go on."""
        self._tree = PrefixTree(*(frozen(context.shared[name]) for name in PrefixTree._fields))
        self._stop, self._still_open, params = context.stop, still_open, context.params
        self._lists, self.clock = lists, clock = timed_lists(coded)
        self._limits = limits = limits_on(lists, clock, params["limits"])
        if still_open and limits is not None:
            # The window must also hold the least gap before the next event.
            limits = limits.copy()
            limits[2] -= min(limits[0], limits[2])
        self.recoded = places_among(context.shared["items"], coded.items)
        order = np.arange(len(lists.offsets) - 1)
        self.data, self.times = as_steps(lists, self.recoded, order, limits, params["first_only"])
        self.headers = np.flatnonzero(self.data.steps < 0).astype(np.int32)

    def __iter__(self) -> Iterator[Ints]:
        tree, steps = self._tree, self.data.steps
        longest, depth, node = int(steps.min(initial=0)) // -2 + 1, 2, 1
        while node < len(tree.steps):
            depth, node = depth + 1, tree.children[node]
        walk = Walk(
            np.full(len(tree.by_first_item), -1, np.int32),
            np.empty(longest, np.int32),
            np.empty(longest, np.int32),
            np.empty((depth * longest, 4), np.int32),
            np.empty((depth, 4), np.int32),
        )
        out, first = np.empty((_MATCH_ROWS + len(tree.steps), 4), np.int32), 0
        while first < len(self.headers):
            headers = self.headers[first:]
            done, rows = follow(self.data, headers, tree, self._still_open, walk, out, self._stop)
            if self._stop[0]:
                raise Stopped
            out[:rows, 0] += first
            yield self._open(out[:rows]) if self._still_open else out[:rows]
            first += done

    def _open(self, matches: Ints) -> Ints:
        if self._limits is None or not len(matches):
            return matches
        lasts, open_ = self._lists.times[self._lists.offsets[1:] - 1], np.empty(len(matches), bool)
        mark_open(matches, self.times, lasts, self._limits, open_)
        return matches[open_]


@task("sequences:count_matches", stage="counting patterns")
def count_matches(part: Partition, context: Context) -> Iterator[pa.Table]:
    counts = np.zeros(context.params["patterns"], np.int64)
    for rows in PartitionMatches(Coded.of(part.table), context):
        counts += np.bincount(rows[:, 1], minlength=len(counts))
    yield table_of("counts", counts)


@task("sequences:list_waits", stage="measuring waits", kept=False)
def list_waits(part: Partition, context: Context) -> Iterator[pa.Table]:
    """The column of waits is named after their unit."""
    matches = PartitionMatches(Coded.of(part.table), context)
    for rows in filter(len, matches):
        waits = matches.clock.in_units(matches.times[rows[:, 2]] - matches.times[rows[:, 3]])
        columns = (rows[:, 1] % context.params["groups"], rows[:, 1].copy(), waits)
        names = ["group", "pattern", matches.clock.unit]
        yield pa.Table.from_arrays(list(map(to_arrow, columns)), names)


@task("sequences:median_waits", stage="measuring waits")
def median_waits(part: Partition, context: Context) -> Iterator[pa.Table]:
    patterns, waits = values_of(part.table, 1), values_of(part.table, 2)
    order = np.argsort(waits)
    waits = waits[order[np.argsort(patterns[order], kind="stable")]]
    sizes = np.bincount(patterns)
    (present,) = sizes.nonzero()
    ends, sizes = np.cumsum(sizes)[present], sizes[present]
    medians = (waits[ends - 1 - sizes // 2] + waits[ends - 1 - (sizes - 1) // 2]) / 2
    yield pa.Table.from_arrays([to_arrow(present), to_arrow(medians)], part.table.column_names[1:])


class Matcher(NamedTuple):
    """Sequences as they were read, and how patterns in the codes of `items` must match them."""

    engine: Engine
    parts: Partitions
    items: pa.Array
    settings: Mapping[str, Any]

    def counts(self, patterns: StepLists) -> Longs:
        once, places = distinct(patterns)
        params = matching_params(self.settings) | {"patterns": len(once.offsets) - 1}
        counting = count_matches(params, shared_patterns(self.items, once))
        return total(self.engine, counting, self.parts, params["patterns"])[places]

    def waits(self, patterns: StepLists, counts: Longs) -> tuple[NDArray[np.float64], str]:
        """For distinct patterns: the median time before the last event, or NaN; and its unit."""
        engine, medians, unit = self.engine, np.full(len(counts), np.nan), ""
        groups = 1 + _BYTES_PER_WAIT * int(counts.sum()) // engine.task_memory
        params = matching_params(self.settings) | {"groups": groups}
        listing = engine.map(list_waits(params, shared_patterns(self.items, patterns)), self.parts)
        grouped = engine.shuffle(listing, "group", groups)
        for _, table in engine.collect(engine.map(median_waits(), grouped)):
            medians[values_of(table)], unit = values_of(table, 1), table.column_names[1]
        return medians, unit
