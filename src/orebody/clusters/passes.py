"""Passes: what k-means asks of each block, and how the blocks' answers become one.

Every answer is a small matrix, whatever the block's size. The combined answer has the same bits
however the points were cut into blocks.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.clusters.assignment import Tracker
from orebody.clusters.block import PointBlock, as_matrix, as_table
from orebody.clusters.distances import own_distances
from orebody.clusters.kernels.aliases import UNWEIGHTED, Doubles, Indices
from orebody.clusters.kernels.seeding import draw_rows
from orebody.clusters.sparse import SparseMatrix, dense, stored
from orebody.clusters.sums import Extent, add_folds, folded_sums, stack_folds
from orebody.engines import tasks
from orebody.engines.protocol import Combine, Partition

Arguments = ParamSpec("Arguments")
Visit = Callable[Concatenate[PointBlock, Arguments], Doubles]
AddUp = Callable[[Sequence[Doubles]], Doubles]

DISTANCE, ROW, LABEL, WEIGHT, COORDINATES = range(5)
"""Columns of what `farthest` answers."""


class Pass(NamedTuple, Generic[Arguments]):
    """A function of a block, and the task that runs it on an engine."""

    visit: Visit[Arguments]
    task: tasks.Definition
    add: AddUp | None
    """Adds answers up, in any order and grouping. Without it, their rows are joined in order."""

    @property
    def combine(self) -> Combine:
        """The same for the task's tables, so that a cluster's driver gets only their total."""
        return functools.partial(add_tables, self.add) if self.add else _join_tables


def add_tables(add: AddUp, tables: Sequence[pa.Table]) -> pa.Table:
    return as_table(add([as_matrix(table) for table in tables]))


def _to_be_joined(answer: Doubles, first_rows: NDArray[np.int64]) -> pa.Table:
    """Each row carries the first row of its block, since answers meet in any order."""
    return as_table(answer).append_column("first_row", to_arrow(first_rows))


def _join_tables(tables: Sequence[pa.Table]) -> pa.Table:
    first_rows = np.concatenate([to_numpy(one_chunk(table["first_row"])) for table in tables])
    order = np.argsort(first_rows, kind="stable")
    rows = np.vstack([as_matrix(table) for table in tables]).take(order, axis=0)
    return _to_be_joined(rows, first_rows[order])


def _pass(stage: str, add: AddUp | None = None) -> Callable[[Visit[Arguments]], Pass[Arguments]]:
    def register(visit: Visit[Arguments]) -> Pass[Arguments]:
        @functools.wraps(visit)
        def run(part: Partition, context: tasks.Context) -> Iterator[pa.Table]:
            first_row = context.params["first_rows"][str(part.position)]
            arguments = [context.shared[name] for name in context.params["arguments"]]
            call: Callable[..., Doubles] = visit
            found = call(PointBlock.of(part.table, first_row, context.stop), *arguments)
            yield as_table(found) if add else _to_be_joined(found, np.full(len(found), first_row))

        return Pass(visit, tasks.task(f"clusters:{visit.__name__}", stage=stage)(run), add)

    return register


def _distances(block: PointBlock, tracker: Tracker) -> tuple[Indices, Doubles]:
    """Each point's cluster, and its squared distance to that center."""
    labels = tracker.assignment(block).labels
    return labels, own_distances(block.values, tracker.centers, labels)


def _add_cells(answers: Sequence[Doubles]) -> Doubles:
    """Folds on the same grids add up without rounding."""
    return functools.reduce(np.add, answers)


@_pass("clustering", _add_cells)
def add_up(block: PointBlock, tracker: Tracker) -> Doubles:
    """Each cluster's sum of points, as folds on the tracker's grids. The next pass changes them."""
    return tracker.assignment(block).sums


@_pass("measuring", add_folds)
def measure(block: PointBlock, tracker: Tracker) -> Doubles:
    """Folds of each cluster's cost, then of its weight, then of its number of rows."""
    labels, distances = _distances(block, tracker)
    costs, masses = folded_sums(distances[:, None], labels, tracker.k, block.weights)
    sizes = np.zeros_like(masses)
    sizes[:, 0] = np.bincount(labels, minlength=tracker.k) if block.weighted else masses.sum(axis=1)
    return np.vstack([costs, masses, sizes])


@_pass("measuring", add_folds)
def weigh(block: PointBlock) -> Doubles:
    """Folds of the total weight."""
    one_cluster = np.zeros(len(block.weights), np.uint32)
    return folded_sums(block.weights[:, None], one_cluster, 1, UNWEIGHTED)[0]


@_pass("measuring", add_folds)
def moment(block: PointBlock, origin: Doubles, power: Doubles) -> Doubles:
    """Folds of each column's sum of (x - origin) ** power[0], and then of the weight.

    For sparse points the sums cover only stored values, and each column's weight of those follows.
    """
    values, one_cluster = block.values, np.zeros(len(block.values), np.uint32)
    if not isinstance(values, SparseMatrix):
        terms = values - origin
        terms **= int(power[0])
        return np.vstack(folded_sums(terms, one_cluster, 1, block.weights))
    _, columns, entries = values.entries
    terms = (entries - origin[columns]) ** int(power[0])
    weights = frozen(block.each_weight()[values.row_of_each()])
    sums, masses = folded_sums(terms[:, None], np.array(columns), values.dims, weights)
    whole = folded_sums(block.each_weight()[:, None], one_cluster, 1, UNWEIGHTED)[0]
    return stack_folds([sums, whole, masses])


def _farthest_of(answers: Sequence[Doubles]) -> Doubles:
    """As many rows as the first answer has: the earliest point at each distance, farthest first."""
    found, best = np.vstack(answers), np.zeros_like(answers[0])
    found = found[np.argsort(found[:, ROW], kind="stable")]
    rows = np.unique(-found[:, DISTANCE], return_index=True)[1][: len(best)]
    best[: len(rows)] = found[rows]
    return best


@_pass("refilling empty clusters", _farthest_of)
def farthest(block: PointBlock, tracker: Tracker, wanted: Doubles, rounding: Doubles) -> Doubles:
    """The first point at each of the `wanted[0]` greatest distances from a point's own center.

    If there are too few, the last rows have the distance 0. So has a point that is off its center
    by no more than `rounding[0]` of the center's squared length.
    """
    labels, distances = _distances(block, tracker)
    negligible = (np.square(tracker.centers).sum(axis=1) * rounding)[labels]
    distances[(distances <= negligible) | (block.each_weight() == 0)] = 0
    least = np.unique(distances)[-int(wanted[0]) :][0]
    rows = np.flatnonzero((distances >= least) & (distances > 0))
    rows = rows[np.unique(distances[rows], return_index=True)[1]]
    facts: list[Any] = [distances[rows], block.first_row + rows, labels[rows]]
    found = np.column_stack([*facts, block.each_weight()[rows], dense(block.values[rows])])
    return _farthest_of([np.zeros((int(wanted[0]), found.shape[1])), found])


def _earliest(answers: Sequence[Doubles]) -> Doubles:
    return min(answers, key=lambda answer: answer[0, 0])


@_pass("reading points", _earliest)
def first_flaw(block: PointBlock, directed: NDArray[np.bool_]) -> Doubles:
    """The fields of a `Flaw`, whose row is infinite if there is none."""
    flaw = block.first_flaw(Extent.of(stored(block.values)).greatest, directed[0])
    return np.array(
        [flaw._replace(row=block.first_row + flaw.row) if flaw else [np.inf] * 3], float
    )


@_pass("reading points")
def unusable(block: PointBlock, directed: NDArray[np.bool_]) -> Doubles:
    """The numbers of the rows that are not `PointBlock.usable`, in one column."""
    rows = np.flatnonzero(~block.usable(directed[0]))
    return (block.first_row + rows).astype(np.float64)[:, None]


@_pass("sampling points")
def take(block: PointBlock, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> Doubles:
    """Some columns of some rows. Both ascend, and rows are numbered in the whole input."""
    start, end = rows.searchsorted([block.first_row, block.first_row + len(block.values)])
    values, rows = block.values, rows[start:end] - block.first_row
    taken = values[rows] if isinstance(values, SparseMatrix) else values.take(rows, axis=0)
    return dense(taken, None if len(columns) == taken.shape[1] else columns)


def _drawn(block: PointBlock, key: Doubles, chances: Doubles) -> Doubles:
    """The rows that win their draw, each followed by the weight that it stands for.

    A sparse row is spread over several: (column, value) for each entry, and then (-1, weight).
    """
    chosen = np.empty(len(block.values), np.uint32)
    rows = chosen[: draw_rows(np.uint64(key[0]), block.first_row, frozen(chances), chosen)]
    odds = np.minimum(1, np.broadcast_to(chances, len(chosen))[rows])
    values, weights = block.values[rows], block.each_weight()[rows] / odds
    if not isinstance(values, SparseMatrix):
        return np.column_stack([values, weights])
    ends = np.column_stack([np.full(len(rows), -1), weights])
    return np.insert(np.column_stack(values.entries[1:]), values.entries.offsets[1:], ends, axis=0)


@_pass("sampling points")
def draw_evenly(block: PointBlock, key: Doubles, rate: Doubles) -> Doubles:
    """Draw rows with a chance of `rate[0]` for each unit of weight."""
    if not block.weighted:
        return _drawn(block, key, rate)
    chances = np.zeros(len(block.weights))
    return _drawn(block, key, np.multiply(block.weights, rate, chances, where=block.weights > 0))


@_pass("sampling points")
def draw_by_cost(block: PointBlock, key: Doubles, tracker: Tracker, rates: Doubles) -> Doubles:
    """Draw with a chance of `rates[cluster] + rates[-1] * distance` for each unit of weight."""
    labels, chances = _distances(block, tracker)
    chances *= rates[-1]
    chances += rates[labels]
    chances *= block.each_weight()
    return _drawn(block, key, chances)
