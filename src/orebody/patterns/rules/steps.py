"""The tasks that find and prune rules. They run on the driver's threads, beside the table.

Their partitions have one int32 column, `cells`: rows of the table to split, or rules as three
rows each (whole set, antecedent, consequent), or the codes of sets that the table lacks.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.wording import size_text
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import InputError, TooLargeError
from orebody.patterns.items.array_tables import table_of, values_of
from orebody.patterns.rules.kernels.fisher import log_factorials
from orebody.patterns.rules.kernels.lookup import ABSENT, SetTable, Tape
from orebody.patterns.rules.kernels.prune import Test, prune_rules
from orebody.patterns.rules.kernels.split import Limits, mark_crossing, new_stack, split_sets
from orebody.patterns.rules.measures import Contingency
from orebody.patterns.rules.options import ADVICE

BATCH_RULES = 1 << 15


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
    n_baskets: int
    task_memory: int
    limits: Limits
    min_lift: float | None
    categories: NDArray[np.int32] | None
    """Each item's category, if rules must cross categories."""

    def contingency(self, rules: NDArray[np.int32], comparisons: int = 1) -> Contingency:
        both, antecedent, consequent = self.table.counts.take(rules.T)
        return Contingency(both, antecedent, consequent, self.n_baskets, comparisons)


def cells_table(cells: NDArray[np.int32]) -> pa.Table:
    return table_of("cells", cells.reshape(-1))


def cells_of(part: Partition) -> NDArray[np.int32]:
    # A copy is writable, like the arrays that the kernels were compiled for.
    return values_of(part.table).copy()


def _drain(
    run: Callable[[int, Tape], int], total: int, context: Context
) -> Iterator[NDArray[np.int32]]:
    """Resume a kernel until it has done `total` inputs. `run` takes the first one left to do."""
    done, capacity = 0, 3 * BATCH_RULES
    while done < total and not context.stop[0]:
        tape = Tape(np.empty(capacity, np.int32), np.zeros(1, np.int64), context.params["missing"])
        finished = run(done, tape)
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

    for cells in _drain(run, len(wholes), context):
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

    yield from map(cells_table, _drain(run, len(rules), context))
