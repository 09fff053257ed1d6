"""The driver that turns itemsets into rules, held as three rows of one table each."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.engines.protocol import Engine, Partitions
from orebody.engines.sources import Units
from orebody.engines.tasks import Definition
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.rules import steps
from orebody.patterns.rules.index import Recount, build_table
from orebody.patterns.rules.kernels.lookup import END_OF_SET
from orebody.patterns.rules.sizing import ALWAYS_ALLOWED, Room, most_rules
from orebody.patterns.rules.steps import Workspace, cells_of, cells_table

_UNIT_STEPS = 1 << 17
_SAMPLED_SETS = 4096
_HELD_BYTES = 12


class Found:
    """Rules as the tasks of `steps` give them. Too many to hold are found anew when read."""

    def __init__(self, engine: Engine, parts: Partitions) -> None:
        self._engine, self.parts = engine, parts

    def __iter__(self) -> Iterator[NDArray[np.int32]]:
        """Arrays of rules, three rows of the table each."""
        with closing(self._engine.collect(self.parts)) as parts:
            for part in parts:
                yield cells_of(part).reshape(-1, 3)

    def is_empty(self) -> bool:
        with closing(self._engine.collect(self.parts)) as parts:
            return next(parts, None) is None

    @cached_property
    def total(self) -> int:
        with closing(self._engine.collect(self.parts)) as parts:
            return sum(part.table.num_rows for part in parts) // 3


class Search:
    """Splits rows of a table. With `recount`, it first adds the subsets that the table lacks."""

    def __init__(self, engine: Engine, space: Workspace, recount: Recount | None) -> None:
        self.engine, self.space, self._recount = engine, space, recount
        self._room = Room(engine.memory)

    def find(self, wholes: NDArray[np.int32]) -> Found:
        """The rules of these rows, in their order."""
        sizes = self.space.table.offsets[wholes + 1] - self.space.table.offsets[wholes]
        ways = most_rules(sizes, self.space.limits.max_consequent)
        # Most large sets stop early, so they count for less than their worst case.
        units = self._units(wholes, np.minimum(ways, 64 * sizes))
        self._complete(steps.split, units)
        expected = float(ways.sum())
        if expected > ALWAYS_ALLOWED:
            expected = self._estimate(wholes)
        parts = self._map(steps.split, units)
        held = expected * _HELD_BYTES <= self.engine.memory // 4
        return Found(self.engine, self.engine.cache(parts) if held else parts)

    def prune(self, found: Found, level: float) -> Found:
        self._complete(steps.prune, found.parts, level)
        return Found(self.engine, self.engine.cache(self._map(steps.prune, found.parts, level)))

    def _units(self, wholes: NDArray[np.int32], work: NDArray[np.float64]) -> Partitions:
        ends = np.cumsum(work)
        marks = np.arange(_UNIT_STEPS, ends[-1] if len(ends) else 0, _UNIT_STEPS)
        cuts = sorted({0, *np.searchsorted(ends, marks).tolist(), len(wholes)})
        return self.engine.load(Units([cells_table(wholes[a:b]) for a, b in pairwise(cuts)]))

    def _map(
        self, step: Definition, parts: Partitions, level: float = 0.0, missing: bool = False
    ) -> Partitions:
        params = {"missing": missing, "level": level}
        return self.engine.map(step(params, {"space": self.space}), parts)

    def _estimate(self, wholes: NDArray[np.int32]) -> float:
        """The number of rules, from a sample of the rows. Refuses if it is far too many."""
        scale = max(1, len(wholes) // _SAMPLED_SETS)
        sample = wholes[np.random.default_rng(0).choice(len(wholes), len(wholes) // scale, False)]
        units = self._units(sample, np.full(len(sample), _UNIT_STEPS / 512))
        found = 0
        for rules in Found(self.engine, self._map(steps.split, units)):
            found += len(rules) * scale
            if scale == 1:
                self._room.check_rules(found, "at least")
            elif not self._room.holds(found / 2):
                self._room.check_rules(found, "an estimate of over")
        return found

    def _complete(self, step: Definition, parts: Partitions, level: float = 0.0) -> None:
        """Run the step in rounds, each time counting the sets that it looked for in vain."""
        while self._recount is not None:
            table = self.space.table
            offsets, codes = self._distinct(self._map(step, parts, level, missing=True))
            if not len(codes):
                return
            counted = (offsets, codes, self._recount(offsets, codes))
            table, _ = build_table([table[:3], counted], len(table.item_keys))
            self.space = self.space._replace(table=table)

    def _distinct(self, tapes: Partitions) -> SetList:
        """The sets on the tapes, once each."""
        table = self.space.table
        keys: list[pa.Array] = []
        held = limit = 0
        with closing(self.engine.collect(tapes)) as parts:
            for part in parts:
                keys.append(_sets_on_tape(cells_of(part)).keys())
                held += keys[-1].nbytes
                if held > limit:
                    keys = [pa.chunked_array(keys).unique()]
                    held, limit = keys[0].nbytes, 3 * keys[0].nbytes
                    self._room.check_table(
                        len(table.counts) + len(keys[0]), len(table.codes) + held
                    )
        return SetList.of_keys(pa.chunked_array(keys, pa.large_binary()).unique())


def _sets_on_tape(cells: NDArray[np.int32]) -> SetList:
    ends = np.flatnonzero(cells == END_OF_SET)
    return SetList(np.append(0, ends - np.arange(len(ends))), cells[cells != END_OF_SET])
