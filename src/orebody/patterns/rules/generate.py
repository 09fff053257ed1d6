"""Generating rules: splitting itemsets in two, and pruning, on the driver's threads.

The itemsets are the rows of a hash table, and a rule is three of its rows: the whole set, the
antecedent and the consequent. The tasks' partitions have one int32 column, `cells`, which holds
rows to split, or rules, or the codes of subsets that the table lacks.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.wording import size_text
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, Definition, Stopped, task
from orebody.errors import InputError, TooLargeError
from orebody.patterns.items.array_tables import table_of, values_of
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.itemsets.packed import CodedSets
from orebody.patterns.rules.kernels.fisher import log_factorials
from orebody.patterns.rules.kernels.prune import Test, prune_rules
from orebody.patterns.rules.kernels.set_table import ABSENT, END_OF_SET, SetTable, Tape, insert
from orebody.patterns.rules.kernels.split import Limits, mark_crossing, new_stack, split_sets
from orebody.patterns.rules.measures import Contingency
from orebody.patterns.rules.request import ADVICE
from orebody.patterns.rules.sizing import ALWAYS_ALLOWED, RuleCapacity, most_rules

Recount = Callable[[NDArray[np.int64], NDArray[np.int32]], NDArray[np.int64]]
"""Counts some sets, given as offsets and codes, in the baskets."""

BATCH_RULES = 1 << 15
_ROWS_PER_CALL = 1 << 19  # Short calls keep Ctrl-C prompt.
_UNIT_STEPS = 1 << 17
_SAMPLED_SETS = 4096
_HELD_BYTES = 12
_FEW_RULES = 20_000


class MissingSubsetsError(InputError, KeyError):
    """It is a KeyError too, as in mlxtend."""

    def __str__(self) -> str:
        return (
            "Some subsets of these itemsets are missing, so their rules cannot be measured.\n"
            "Use all the frequent itemsets, as they were mined."
        )


class Workspace(NamedTuple):
    """What the tasks share."""

    table: SetTable
    longest: int
    """The most items in a set."""
    n_baskets: Any
    """A number; or, for rules of several groups, an array with each rule's own."""
    task_memory: int
    limits: Limits
    min_lift: float | None
    categories: NDArray[np.int32] | None
    """Each item's category, if rules must cross categories."""

    def contingency(self, rules: NDArray[np.int32], comparisons: int = 1) -> Contingency:
        both, antecedent, consequent = self.table.counts.take(rules.T)
        return Contingency(both, antecedent, consequent, self.n_baskets, comparisons)


def single_items(item_counts: NDArray[np.int64]) -> CodedSets:
    """The rows that every table starts with."""
    n_items = len(item_counts)
    return CodedSets(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), item_counts)


def build_table(pieces: Sequence[CodedSets], n_items: int) -> tuple[SetTable, NDArray[np.bool_]]:
    """Join and index the pieces. Also gives, for each row, whether an earlier one is the same."""
    starts = np.cumsum([0, *(len(codes) for _, codes, _ in pieces)])
    shifted = [piece[0][1:] + start for piece, start in zip(pieces, starts, strict=False)]
    offsets = np.concatenate([starts[:1], *shifted], dtype=np.int64)
    codes = np.concatenate([codes for _, codes, _ in pieces], dtype=np.int32)
    counts = np.concatenate([counts for _, _, counts in pieces], dtype=np.int64)
    rows = len(counts)
    random = np.random.default_rng(0)
    while True:
        table = SetTable(
            offsets,
            codes,
            counts,
            item_keys=random.integers(1 << 63, size=n_items),
            keys=np.empty(rows, np.int64),
            slots=np.full(1 << (2 * rows).bit_length(), ABSENT, np.int64),
        )
        repeated = np.zeros(rows, np.bool_)
        if all(
            insert(table, start, min(start + _ROWS_PER_CALL, rows), repeated)
            for start in range(0, rows, _ROWS_PER_CALL)
        ):
            return table, repeated


@dataclass(eq=False)
class FoundRules:
    """Rules, as three rows of the table each. Too many to hold are found anew when read."""

    engine: Engine
    parts: Partitions
    wholes: NDArray[np.int32]
    """The rows that were split."""
    level: float | None = None
    """What they were pruned at."""
    few: bool = False
    """Whether handing them to other threads would take longer than the work itself."""

    def __iter__(self) -> Iterator[NDArray[np.int32]]:
        with closing(self.engine.collect(self.parts)) as parts:
            for part in parts:
                yield cells_of(part).reshape(-1, 3)

    def is_empty(self) -> bool:
        with closing(self.engine.collect(self.parts)) as parts:
            return next(parts, None) is None

    @cached_property
    def total(self) -> int:
        with closing(self.engine.collect(self.parts)) as parts:
            return sum(part.table.num_rows for part in parts) // 3


class Splitter:
    """Splits rows of a table. With `recount`, it first adds the subsets that the table lacks."""

    def __init__(self, engine: Engine, space: Workspace, recount: Recount | None) -> None:
        self.engine, self.space, self._recount = engine, space, recount
        self._capacity = RuleCapacity(engine)

    def find(self, wholes: NDArray[np.int32]) -> FoundRules:
        """The rules of these rows, in their order."""
        units, ways = self._cut(wholes)
        self._complete(split, units)
        expected = ways
        if expected > ALWAYS_ALLOWED:
            expected = self._estimate(wholes)
        few = ways <= _FEW_RULES
        parts = self._map(split, units, inline=few)
        held = expected * _HELD_BYTES <= self.engine.memory // 4
        return FoundRules(self.engine, self.engine.cache(parts) if held else parts, wholes, few=few)

    def prune(self, found: FoundRules, level: float) -> FoundRules:
        self._complete(prune, found.parts, level)
        parts = self.engine.cache(self._map(prune, found.parts, level))
        return FoundRules(self.engine, parts, found.wholes, level)

    def again(self, found: FoundRules) -> Partitions:
        """The rules that another engine found with this table, made anew when they are read."""
        parts = self._map(split, self._cut(found.wholes)[0])
        return parts if found.level is None else self._map(prune, parts, found.level)

    def _cut(self, wholes: NDArray[np.int32]) -> tuple[Partitions, float]:
        """The rows in units, and the most rules that they can give."""
        sizes = self.space.table.offsets[wholes + 1] - self.space.table.offsets[wholes]
        ways = most_rules(sizes, self.space.limits.max_consequent)
        # Most large sets stop early, so they count for less than their worst case.
        return self._units(wholes, np.minimum(ways, 64 * sizes)), float(ways.sum())

    def _units(self, wholes: NDArray[np.int32], work: NDArray[np.float64]) -> Partitions:
        ends = np.cumsum(work)
        marks = np.arange(_UNIT_STEPS, ends[-1] if len(ends) else 0, _UNIT_STEPS)
        cuts = sorted({0, *np.searchsorted(ends, marks).tolist(), len(wholes)})
        return self.engine.load(Units([cells_table(wholes[a:b]) for a, b in pairwise(cuts)]))

    def _map(
        self,
        step: Definition,
        parts: Partitions,
        level: float = 0.0,
        missing: bool = False,
        inline: bool = False,
    ) -> Partitions:
        params = {"missing": missing, "level": level}
        return self.engine.map(step(params, {"space": self.space}, inline=inline), parts)

    def _estimate(self, wholes: NDArray[np.int32]) -> float:
        """The number of rules, from a sample of the rows. Refuses if it is far too many."""
        scale = max(1, len(wholes) // _SAMPLED_SETS)
        sample = wholes[np.random.default_rng(0).choice(len(wholes), len(wholes) // scale, False)]
        units = self._units(sample, np.full(len(sample), _UNIT_STEPS / 512))
        found = 0
        for rules in FoundRules(self.engine, self._map(split, units), sample):
            found += len(rules) * scale
            if scale == 1:
                self._capacity.check_rules(found, "at least")
            elif not self._capacity.holds(found / 2):
                self._capacity.check_rules(found, "an estimate of over")
        return found

    def _complete(self, step: Definition, parts: Partitions, level: float = 0.0) -> None:
        """Run the step in rounds, each time counting the sets that it looked for in vain."""
        while self._recount is not None:
            table = self.space.table
            offsets, codes = self._distinct(self._map(step, parts, level, missing=True))
            if not len(codes):
                return
            counted = CodedSets(offsets, codes, self._recount(offsets, codes))
            table, _ = build_table([CodedSets(*table[:3]), counted], len(table.item_keys))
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
                    self._capacity.check_table(
                        len(table.counts) + len(keys[0]), len(table.codes) + held
                    )
        return SetList.of_keys(pa.chunked_array(keys, pa.large_binary()).unique())


def _sets_on_tape(cells: NDArray[np.int32]) -> SetList:
    ends = np.flatnonzero(cells == END_OF_SET)
    return SetList(np.append(0, ends - np.arange(len(ends))), cells[cells != END_OF_SET])


def cells_table(cells: NDArray[np.int32]) -> pa.Table:
    return table_of("cells", cells.reshape(-1))


def cells_of(part: Partition) -> NDArray[np.int32]:
    # A copy is writable, like the arrays that the kernels were compiled for.
    return values_of(part.table).copy()


def _filled_tapes(
    run: Callable[[int, Tape], int], total: int, context: Context
) -> Iterator[NDArray[np.int32]]:
    """Call a kernel on fresh tapes until it has done `total` inputs. `run` takes the first input
    that is left, and returns how many it finished."""
    done, capacity = 0, 3 * BATCH_RULES
    while done < total:
        tape = Tape(np.empty(capacity, np.int32), np.zeros(1, np.int64), context.params["missing"])
        finished = run(done, tape)
        if context.stop[0]:
            raise Stopped
        if tape.used[0]:
            yield tape.cells[: tape.used[0]].copy()
        if not finished:
            capacity *= 4
            if 8 * capacity > context.shared["space"].task_memory:
                raise TooLargeError(
                    f"The rules of a single itemset need over {size_text(capacity)} of memory, "
                    f"which is more than one task may take.\n{ADVICE}"
                )
        done += finished


def _passing(rules: NDArray[np.int32], space: Workspace) -> NDArray[np.int32]:
    if rules.min() == ABSENT:
        raise MissingSubsetsError
    if space.min_lift is not None:
        rules = rules.compress(space.contingency(rules).measure("lift") >= space.min_lift, axis=0)
    if space.categories is not None:
        crossing = np.empty(len(rules), np.bool_)
        mark_crossing(space.table, rules, space.categories, crossing)
        rules = rules.compress(crossing, axis=0)
    return rules


@task("rules:split", stage="finding rules")
def split(part: Partition, context: Context) -> Iterator[pa.Table]:
    space: Workspace = context.shared["space"]
    wholes, stack = cells_of(part), new_stack(space.longest)

    def run(first: int, tape: Tape) -> int:
        return split_sets(space.table, wholes[first:], space.limits, stack, tape, context.stop)

    for cells in _filled_tapes(run, len(wholes), context):
        if context.params["missing"]:
            yield cells_table(cells)
            continue
        for start in range(0, len(cells), 3 * BATCH_RULES):
            rules = _passing(cells[start : start + 3 * BATCH_RULES].reshape(-1, 3), space)
            if len(rules):
                yield cells_table(rules)


@task("rules:prune", stage="pruning")
def prune(part: Partition, context: Context) -> Iterator[pa.Table]:
    space: Workspace = context.shared["space"]
    rules = cells_of(part).reshape(-1, 3)
    roles = np.zeros(space.longest, np.uint8)
    test = Test(space.n_baskets, context.params["level"], log_factorials(), roles)

    def run(first: int, tape: Tape) -> int:
        return prune_rules(space.table, rules[first:], test, tape, context.stop)

    yield from map(cells_table, _filled_tapes(run, len(rules), context))
