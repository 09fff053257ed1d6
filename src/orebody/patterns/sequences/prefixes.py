"""Split by prefix. A unit extends one prefix by some steps, and finds every pattern below those.

It is given every sequence that could hold such a pattern, so its counts are final. A step whose
sequences are too many for a unit joins the prefix, and is split again.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import empty, frozen
from orebody.engines.protocol import Engine, Partition, Partitions, Task
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, task
from orebody.patterns.items.array_tables import total
from orebody.patterns.items.units import SearchBounds, cuts_within
from orebody.patterns.sequences.kernels.dividing import UNITS_PER_SLOT
from orebody.patterns.sequences.kernels.growth import ALL, CLOSED
from orebody.patterns.sequences.kernels.steps import StepArray
from orebody.patterns.sequences.packed import StepLists, could_be_packed, pack
from orebody.patterns.sequences.ranked_sequences import (
    RankedSequences,
    narrowed,
    projected,
    steps_in,
    survey,
)
from orebody.patterns.sequences.search import Root, Target, misses_table

_MOST_STEPS = 1 << 29
"""Positions in an array of steps, and in a list of occurrences, are 32-bit."""
_UNIT_COPIES = 5
_FEW_MEMORYFULS = 8
"""Up to here, reading all the sequences for each group of steps costs less than a shuffle."""
_GROUPS_ON_DISK = 64


class PrefixPlan(NamedTuple):
    engine: Engine
    target: Target
    bounds: SearchBounds
    """For units that share the driver's memory."""
    most_patterns: int
    """The limit of other units. It identifies their work, so it must not follow the free disk."""

    def packs(self, sequences: RankedSequences) -> Iterator[Partitions]:
        """The packs of the patterns that are longer than the sequences' prefix, and start so."""
        engine = self.engine
        room = min(engine.memory * 5 // 8 // sequences.step_bytes, _MOST_STEPS)
        if engine.shares_memory and sequences.most_steps <= room:
            yield self._in_memory(sequences, None)
            return
        shared = engine.shares_memory and sequences.most_steps <= _FEW_MEMORYFULS * room
        if not shared:
            room = min(engine.task_memory // _UNIT_COPIES // sequences.step_bytes, _MOST_STEPS)
        counts, volumes = survey(engine, sequences)
        steps = np.argsort(-counts, kind="stable")[: (counts >= self.target.min_count).sum()]
        fitting = steps[volumes[steps] <= room]
        # No group can get more than every sequence once.
        cuts = set(cuts_within(volumes[fitting], room if sequences.most_steps > room else np.inf))
        if not shared:
            units = engine.partitions or max(8, 2 * engine.slots)
            cuts |= set(cuts_within(volumes[fitting], volumes[fitting].sum() / units))
        groups = [fitting[start:end].tolist() for start, end in pairwise(sorted(cuts))]
        for group in groups if shared else ():
            own = sequences._replace(parts=projected(engine, sequences, [group]), most_steps=room)
            yield self._in_memory(own, group)
        at_once = _GROUPS_ON_DISK if engine.shares_memory else max(1, len(groups))
        for start in () if shared else range(0, len(groups), at_once):
            yield self._by_shuffle(sequences, groups[start : start + at_once])
        for step in steps[volumes[steps] > room].tolist():
            yield from self._from_prefix(narrowed(engine, sequences, step), int(counts[step]))

    def _params(self, sequences: RankedSequences) -> dict[str, Any]:
        return {
            "target": list(self.target),
            "prefix": list(sequences.prefix),
            "items": sequences.n_items,
            "top": self.bounds.top.k if self.bounds.top else 0,
        }

    def _in_memory(self, sequences: RankedSequences, among: list[int] | None) -> Partitions:
        engine, size = self.engine, sequences.most_steps
        whole = [empty(size * width, np.int32) for width in (1, sequences.step_bytes // 4 - 1)]
        ends = [0, 0]
        for part in engine.collect(sequences.parts):
            for number, array in enumerate(steps_in(part.table)):
                whole[number][ends[number] :][: len(array)] = array
                ends[number] += len(array)
        data = StepArray(*(frozen(array[:end]) for array, end in zip(whole, ends, strict=True)))
        root = Root.of(data, sequences.n_items, sequences.prefix, self.target.min_count, among)
        space, units = root.space(self.target, engine.task_memory), engine.slots * UNITS_PER_SLOT
        space.made_from, params = sequences.parts, self._params(sequences) | {"among": among}
        return space.on_threads(engine, [(n, units) for n in range(units)], self.bounds, params)

    def _by_shuffle(self, sequences: RankedSequences, groups: list[list[int]]) -> Partitions:
        engine = self.engine
        rows = engine.shuffle(projected(engine, sequences, groups), "group", len(groups))
        params = self._params(sequences) | {"groups": groups, "most": self.most_patterns}
        shared = {"bounds": self.bounds} if engine.shares_memory else {}
        return engine.map(search_group(params, shared), rows)

    def _from_prefix(self, sequences: RankedSequences, count: int) -> Iterator[Partitions]:
        """The prefix itself, which no unit owns, and then the patterns below it."""
        engine, target, prefix = self.engine, self.target, sequences.prefix
        if self.bounds.top and count <= self.bounds.top.bar:
            return
        wanted = len(prefix) >= target.min_size and {*target.required} <= {x >> 1 for x in prefix}
        hopeless = len(prefix) >= target.max_size
        if target.kind != ALL:
            least = count if target.kind == CLOSED else target.min_count
            counting = count_misses(self._params(sequences))
            usual, early = total(engine, counting, sequences.parts, 0).reshape(2, -1)
            wanted &= max(count - usual.min(), survey(engine, sequences)[0].max()) < least
            hopeless |= early.min() == 0
        if wanted:
            alone = StepLists(np.array([0, len(prefix)]), np.array(prefix, np.int32))
            yield engine.load(Units([x.to_table() for x in pack(alone, np.array([count]))]))
        if not hopeless:
            yield from self.packs(sequences)


@task("sequences:count_misses", stage="checking closure")
def count_misses(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield misses_table(steps_in(part.table), context.params["items"], context.params["prefix"])


def _packs_could_be_true(call: Task, part: Partition, tables: list[pa.Table]) -> bool:
    counts = range(call.params["target"][0], 1 + int((steps_in(part.table).steps < 0).sum()))
    return all(could_be_packed(table, call.params["items"], counts) for table in tables)


@task(
    "sequences:search_group",
    stage="searching",
    portable=True,
    plausible=_packs_could_be_true,
    lasting=True,
)
def search_group(part: Partition, context: Context) -> Iterator[pa.Table]:
    params, data = context.params, steps_in(part.table)
    among = params["groups"][part.position[0]]
    root = Root.of(data, params["items"], params["prefix"], params["target"][0], among)
    space = root.space(Target(*params["target"]), _UNIT_COPIES * data.steps.nbytes)
    return space.packs(space.whole, SearchBounds.of(context, params["most"]), context)
