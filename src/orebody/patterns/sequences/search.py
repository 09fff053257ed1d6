"""Running the search kernel: where it starts, its stacks, and the patterns that it packs."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import empty, frozen
from orebody._support.simd import LANES
from orebody.engines.tasks import StopFlag, Stopped
from orebody.patterns.items.answer import PACK_PATTERNS, Pack, SizeLimit
from orebody.patterns.items.array_tables import table_of
from orebody.patterns.items.request import KINDS
from orebody.patterns.items.units import SearchSpace, Unit
from orebody.patterns.sequences.kernels import closure, growth
from orebody.patterns.sequences.kernels.dividing import divide
from orebody.patterns.sequences.kernels.jumping import MOST_ITEMS, SMALL_TABLE, JumpTable
from orebody.patterns.sequences.kernels.scanning import CELLS
from orebody.patterns.sequences.kernels.steps import Ints, Longs, StepArray, all_reach
from orebody.patterns.sequences.ranked_sequences import extensions, headers_of, occurrences
from orebody.patterns.sequences.request import ADVICE, SequenceRequest

_ANY_SIZE = 2**31 - 1
_RECORD_INTS = 1 << 17
_BATCH_CELLS = 1 << 20
_BATCH_CELL_BYTES = 32
"""With room for the batches below it."""
_MATCH_INTS = 1 << 16
_TABLE_EVENTS = range(SMALL_TABLE, 1 << 22)
_EVENT_BYTES = 156


class Target(NamedTuple):
    """Which patterns a search is after. All numbers, so that it can travel to volunteers."""

    min_count: int
    kind: int
    min_size: int
    max_size: int
    required: list[int]
    """The codes that every pattern must hold."""

    @staticmethod
    def of(request: SequenceRequest, min_count: int, required: list[int]) -> "Target":
        sizes = min(request.min_size, _ANY_SIZE), min(request.max_size or _ANY_SIZE, _ANY_SIZE)
        return Target(min_count, KINDS.index(request.kind), *sizes, required)

    def limit(self, most: int) -> SizeLimit:
        advice = "Raise the threshold, or try --max-size." if self.kind else ADVICE
        return SizeLimit(most, "patterns", advice)


class Root(NamedTuple):
    """A pattern to extend, in sequences that threads may share."""

    data: StepArray
    n_items: int
    prefix: Sequence[int]
    found: Ints
    children: NDArray[Any]
    """Its frequent extensions, from the most frequent."""
    longest: int
    wide: bool
    """Whether some event has several items."""
    firsts: bool
    """Whether each sequence's first occurrence of a pattern is enough to extend it."""

    @staticmethod
    def of(
        data: StepArray,
        n_items: int,
        prefix: Sequence[int],
        min_count: int,
        among: Sequence[int] | None = None,
    ) -> "Root":
        data = _with_shared_reach(data)
        found = occurrences(data, n_items, prefix)
        counts, sizes = extensions(data, n_items, found)
        steps = np.arange(len(counts)) if among is None else np.array(among)
        steps = steps[counts[steps] >= min_count]
        steps = steps[np.argsort(-counts[steps], kind="stable")]
        children = np.zeros(len(steps), growth.CHILD)
        children["step"], children["count"] = steps, counts[steps]
        longest, wide = int(data.steps.min(initial=0)) // -2, np.bitwise_or.reduce(data.steps) & 1
        firsts = not (wide or len(data.reach))
        children["cells"] = CELLS * (counts if firsts else sizes)[steps]
        return Root(data, n_items, prefix, found, children, longest, bool(wide), firsts)

    def space(self, target: Target, room: int) -> SearchSpace:
        """A unit is its number, and how many there are. Each may take about `room` bytes."""
        thread = threading.local()

        def search(unit: Unit, stop: StopFlag) -> SequenceSearch:
            """A thread's next unit goes on from its last, whose path it may share."""
            number, units = unit
            running: SequenceSearch | None = getattr(thread, "search", None)
            if not (running and running.is_before(number, units)):
                running = SequenceSearch(self, target, units, room)
            if units > 1:
                thread.search = running
            running.start(number, stop)
            return running

        return SearchSpace(search, (0, 1))


def _with_shared_reach(data: StepArray) -> StepArray:
    """Evenly spaced items, as in a genome, all reach as far. The search then reads far less."""
    if len(data.reach) and data.steps.min() < -2:
        first = int(data.steps.argmin()) + 1  # Of the longest sequence.
        if all_reach(data, distances := frozen(data.reach[3 * first :][:3].copy())):
            return data._replace(reach=distances)
    return data


def _jump_table(root: Root, room: int) -> JumpTable:
    """It is larger than `SMALL_TABLE` only if events are single items."""
    fitting = room // 2 // _EVENT_BYTES if root.firsts else 0
    events = min(max(fitting, _TABLE_EVENTS.start), _TABLE_EVENTS.stop)
    events, rows = min(events, 2 * len(root.data.steps)), -(-min(root.n_items, MOST_ITEMS) // LANES)
    return JumpTable(
        items=empty(events, np.int64),
        later=empty(events, np.int64),
        headers=empty(events, np.int32),
        jumps=empty(events * rows * LANES, np.uint16).reshape(-1, LANES),
        bits=np.zeros(root.n_items, np.int64),
        codes=np.empty(MOST_ITEMS, np.int32),
        words=empty(events, np.int64),
        sums=np.empty(8, np.int64),
    )


class SequenceSearch:
    """A `PackSearch` for the patterns that extend a root, one unit at a time."""

    sample_work = 15_000_000

    def __init__(self, root: Root, target: Target, units: int, room: int) -> None:
        self._root, self._target, self._table = root, target, _jump_table(root, room)
        self._units, self._idle = units, False
        children, n_steps, deepest = root.children, 2 * root.n_items, root.longest + 2
        self._room = None
        if target.kind != growth.ALL:
            sizes = int(children["count"].max(initial=0)), deepest, _MATCH_INTS + 3 * deepest
            headers, cuts, matches = (empty(size, np.int32) for size in sizes)
            self._room = closure.ClosureRoom(headers, cuts, matches, root.wide)
        self._work = work = growth.Growth(
            state=np.zeros(1, growth.STATE),
            nodes=empty(deepest, growth.NODE),
            children=empty(4 * n_steps + 1024, growth.CHILD),
            ints=empty(len(root.found) + _BATCH_CELLS, np.int32),
            path=np.empty(deepest, np.int32),
            required=np.array(target.required, np.int32),
            votes=np.zeros(2 * n_steps, np.int64),
            touched=np.empty(n_steps + 1, np.int32),
            cells=np.full(n_steps, -1, np.int64),
            counts=np.empty(2 * MOST_ITEMS, np.int32),
            records=empty(_RECORD_INTS + deepest, np.int32),
            record_counts=empty((_RECORD_INTS + deepest) // 3, np.int64),
            patterns_by_size=np.zeros(deepest, np.int64),
        )
        size = len(root.prefix)
        work.path[:size], work.ints[: len(root.found)] = root.prefix, root.found
        work.children[: len(children)], work.nodes[size] = children, 0
        self._first = node = work.nodes[size]
        node["end"], node["divided"] = len(children), True
        divide(work.children[: len(children)], len(headers_of(root.found)), 0, units - 1, False)
        node["cells"] = node["base"] = node["free"] = len(root.found)
        self._state = state = work.state[0]
        state["min_count"], state["kind"], state["min_size"], state["max_size"] = target[:4]
        state["root"] = state["size"] = size
        state["floor"], state["firsts"] = target.min_count, root.firsts
        # Each batch of the root's children takes a pass over all the sequences.
        unit_cells = len(root.data.steps) * CELLS // units
        state["batch_cells"] = max(_BATCH_CELLS, min(unit_cells, room // _BATCH_CELL_BYTES))
        state["pack_patterns"] = PACK_PATTERNS

    def is_before(self, unit: int, units: int) -> bool:
        """Whether it has finished an earlier one of these units."""
        return self._idle and self._units == units and int(self._state["unit"]) < unit

    def start(self, unit: int, stop: StopFlag) -> None:
        """Make this the unit that iterating gives."""
        self._state["unit"], self._state["work"], self._stop, self._idle = unit, 0, stop, False
        children = self._work.children[: len(self._root.children)]
        self._own = children["last_unit"].searchsorted([unit, unit + 1]).tolist()

    @property
    def work(self) -> int:
        """About how many steps it has read for this unit."""
        return int(self._state["work"])

    @property
    def done(self) -> float:
        first, end = self._own
        return max(0, int(self._first["next"]) - 1 - int(first)) / max(1, int(end - first))

    @property
    def by_depth(self) -> Longs:
        return self._work.patterns_by_size[len(self._root.prefix) + 1 :]

    def limit(self, most: int) -> SizeLimit:
        return self._target.limit(most)

    def counts_of(self, packed: Pack) -> Longs:
        return packed.counts.copy()

    def raise_threshold(self, min_count: int, pack_patterns: int) -> None:
        self._state["min_count"] = max(min_count, self._target.min_count)
        self._state["pack_patterns"] = pack_patterns

    def thin_out(self, chance: float, seed: int) -> None:
        self._state["skipping"] = round((1 - chance) * growth.RANDOM_RANGE)
        self._state["random"] = np.random.default_rng(seed).integers(1, growth.RANDOM_RANGE)

    def __iter__(self) -> Iterator[Pack]:
        state = self._state
        state["pause_at"] = self.sample_work + 1
        while True:
            status = growth.grow(self._root.data, self._work, self._table, self._room, self._stop)
            if self._stop[0]:
                raise Stopped
            if status in (growth.NEEDS_INTS, growth.NEEDS_CHILDREN):
                self._enlarge("ints" if status == growth.NEEDS_INTS else "children")
                continue
            records, counts = self._work.records, self._work.record_counts
            sizes = (int(state[name]) for name in ("patterns", "items", "longest"))
            yield Pack(records[: state["used"]], counts[: state["patterns"]], *sizes)
            for name in ("shared", "used", "patterns", "items", "longest"):
                state[name] = 0
            state["pause_at"] = self.work + self.sample_work
            if status == growth.DONE:
                self._idle = True
                return

    def _enlarge(self, name: str) -> None:
        stack, node = getattr(self._work, name), self._work.nodes[self._state["size"]]
        larger, used = empty(2 * len(stack), stack.dtype), node["free" if name == "ints" else "end"]
        larger[:used] = stack[:used]
        self._work = self._work._replace(**{name: larger})


def misses_table(data: StepArray, n_items: int, pattern: Sequence[int]) -> pa.Table:
    """What `closure.count_misses` says, under its usual test and then under the early one."""
    steps = np.array(pattern, np.int32)
    cuts = np.append(np.flatnonzero(steps % 2 == 0), len(steps)).astype(np.int32)
    test = closure.Insertion(
        data.steps,
        headers_of(occurrences(data, n_items, pattern)),
        steps,
        cuts,
        np.empty(_MATCH_INTS + 3 * len(cuts), np.int32),
        np.zeros(2 * n_items, np.int64),
        np.empty(n_items + 1, np.int32),
    )
    misses = np.empty((2, 2 * len(cuts) - 2, n_items), np.int64)
    for early in (False, True):
        closure.count_misses(test, early, misses[int(early)])
    return table_of("misses", misses.ravel())
