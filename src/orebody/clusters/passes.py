"""What k-means asks of each block. Every answer is a small matrix, whatever the block's size."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

import numpy as np
import pyarrow as pa

from orebody._support.arrays import frozen
from orebody.clusters.blocks import Block, as_table
from orebody.clusters.kernels import exact
from orebody.clusters.kernels.arrays import UNWEIGHTED, Doubles, Indices
from orebody.clusters.kernels.seeding import draw_rows
from orebody.clusters.sums import folded_sums
from orebody.clusters.tracker import Tracker
from orebody.engines import tasks
from orebody.engines.protocol import Partition

Arguments = ParamSpec("Arguments")
Visit = Callable[Concatenate[Block, Arguments], Doubles]

DISTANCE, ROW, LABEL, WEIGHT, COORDINATES = range(5)
"""Columns of what `farthest` answers."""


class Pass(NamedTuple, Generic[Arguments]):
    """A function of a block, and the task that runs it on an engine."""

    visit: Visit[Arguments]
    task: tasks.Definition


def _pass(stage: str) -> Callable[[Visit[Arguments]], Pass[Arguments]]:
    def register(visit: Visit[Arguments]) -> Pass[Arguments]:
        @functools.wraps(visit)
        def run(part: Partition, context: tasks.Context) -> Iterator[pa.Table]:
            first_row = context.params["first_rows"][str(part.position)]
            arguments = [context.shared[name] for name in context.params["arguments"]]
            call: Callable[..., Doubles] = visit
            yield as_table(call(Block.of(part.table, first_row, context.stop), *arguments))

        return Pass(visit, tasks.task(f"clusters:{visit.__name__}", stage=stage)(run))

    return register


def _distances(block: Block, tracker: Tracker) -> tuple[Indices, Doubles]:
    """Each point's cluster, and its squared distance to that center."""
    labels, distances = tracker.assignment(block).labels, np.empty(len(block.values))
    exact.own_distances(block.values, tracker.centers, labels, distances)
    return labels, distances


@_pass("clustering")
def add_up(block: Block, tracker: Tracker) -> Doubles:
    """Each cluster's folded sum of points."""
    return tracker.assignment(block).sums.copy()


@_pass("measuring")
def measure(block: Block, tracker: Tracker) -> Doubles:
    """Folds of each cluster's cost, then of its weight, then of its number of rows."""
    labels, distances = _distances(block, tracker)
    k = len(tracker.centers)
    costs, masses = folded_sums(distances[:, None], labels, k, block.weights)
    sizes = np.zeros_like(masses)
    sizes[:, 0] = np.bincount(labels, minlength=k) if block.weighted else masses.sum(axis=1)
    return np.vstack([costs, masses, sizes])


@_pass("refilling empty clusters")
def farthest(block: Block, tracker: Tracker, wanted: Doubles) -> Doubles:
    """The first point at each of the `wanted[0]` greatest distances from a point's own center."""
    labels, distances = _distances(block, tracker)
    # A weighted mean of equal points can miss them by a rounding, which is no reason to split.
    rounding = (np.square(tracker.centers).sum(axis=1) * 2.0**-100)[labels]
    distances[(distances <= rounding) | (block.each_weight() == 0)] = 0
    least = np.unique(distances)[-int(wanted[0]) :][0]
    rows = np.flatnonzero((distances >= least) & (distances > 0))
    rows = rows[np.unique(distances[rows], return_index=True)[1]]
    facts: list[Any] = [
        distances[rows],
        block.first_row + rows,
        labels[rows],
        block.each_weight()[rows],
    ]
    return np.column_stack([*facts, block.values[rows]])


def _drawn(block: Block, key: Doubles, chances: Doubles) -> Doubles:
    """The rows that win their draw, each followed by the weight that it stands for."""
    chosen = np.empty(len(block.values), np.uint32)
    rows = chosen[: draw_rows(np.uint64(key[0]), block.first_row, frozen(chances), chosen)]
    odds = np.minimum(1, np.broadcast_to(chances, len(chosen))[rows])
    return np.column_stack([block.values[rows], block.each_weight()[rows] / odds])


@_pass("sampling points")
def draw_evenly(block: Block, key: Doubles, rate: Doubles) -> Doubles:
    """Draw rows with a chance of `rate[0]` for each unit of weight."""
    if not block.weighted:
        return _drawn(block, key, rate)
    chances = np.zeros(len(block.weights))
    return _drawn(block, key, np.multiply(block.weights, rate, chances, where=block.weights > 0))


@_pass("sampling points")
def draw_by_cost(block: Block, key: Doubles, tracker: Tracker, rates: Doubles) -> Doubles:
    """Draw with a chance of `rates[cluster] + rates[-1] * distance` for each unit of weight."""
    labels, chances = _distances(block, tracker)
    chances *= rates[-1]
    chances += rates[labels]
    chances *= block.each_weight()
    return _drawn(block, key, chances)


@_pass("measuring")
def weigh(block: Block) -> Doubles:
    """Folds of the total weight."""
    return folded_sums(
        block.weights[:, None], np.zeros(len(block.weights), np.uint32), 1, UNWEIGHTED
    )[0]


@_pass("measuring")
def moment(block: Block, origin: Doubles, power: Doubles) -> Doubles:
    """Folds of each column's sum of (x - origin) ** power[0], and then of the weight."""
    terms = block.values - origin
    terms **= int(power[0])
    return np.vstack(folded_sums(terms, np.zeros(len(terms), np.uint32), 1, block.weights))
