"""Points that passes can run over: on an engine, or a sample held by the driver."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from orebody.clusters import passes
from orebody.clusters.assignment import Frame
from orebody.clusters.blocks import Block, as_matrix
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.passes import Arguments, Pass
from orebody.clusters.sums import Extent, rounders_for, unfold
from orebody.clusters.tracker import Tracker
from orebody.engines.protocol import Engine, Partitions


class Shape(NamedTuple):
    """What is known of points before any pass."""

    rows: int
    dims: int
    dtype: np.dtype[Any]
    values: Extent
    weights: Extent | None


def is_brief(rows: int, dims: int, k: int) -> bool:
    """Whether a pass takes some milliseconds at most, so that handing it to threads would show."""
    return rows * (dims + 4) * (k + 16) < 250_000_000


class Points(ABC):
    def __init__(self, shape: Shape, budget: int) -> None:
        self.shape, self._budget = shape, budget

    @abstractmethod
    def run(
        self, visit: Pass[Arguments], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Iterator[Doubles]:
        """Each block's answer, in order."""

    def tracker(self, centers: Doubles) -> Tracker:
        frame = Frame.around(centers, self.shape.values.greatest)
        return Tracker(frame, self._rounders, self._budget, centers)

    @cached_property
    def _rounders(self) -> Doubles:
        rows, _, dtype, values, weights = self.shape
        return rounders_for(values, weights, rows, np.finfo(dtype).nmant + 1)

    def moment(self, origin: Doubles, power: int) -> Doubles:
        """Each column's weighted mean of (x - origin) ** power."""
        totals = unfold(self.run(passes.moment, origin, np.array([power])))
        return np.asarray(totals[:-1] / totals[-1])

    @cached_property
    def mass(self) -> float:
        """The total weight."""
        if self.shape.weights is None:
            return self.shape.rows
        return float(unfold(self.run(passes.weigh))[0])


class Partitioned(Points):
    """All the rows, wherever the engine keeps them."""

    def __init__(
        self, shape: Shape, engine: Engine, parts: Partitions, first_rows: dict[str, int]
    ) -> None:
        super().__init__(
            shape, engine.memory * 3 // 4 if engine.in_process else engine.task_memory // 2
        )
        self.engine, self.parts, self.first_rows = engine, parts, first_rows

    def run(
        self, visit: Pass[Arguments], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Iterator[Doubles]:
        shared: dict[str, Any] = {str(number): value for number, value in enumerate(args)}
        params = {"first_rows": self.first_rows, "arguments": list(shared)}
        k = 0
        for value in args:
            if isinstance(value, Tracker):
                # A checkpoint overlooks the tracker, and tells iterations apart by this.
                shared["centers"], k = value.centers, len(value.centers)
        task = visit.task(params, shared)._replace(brief=is_brief(*self.shape[:2], k))
        for part in self.engine.collect(self.engine.map(task, self.parts)):
            yield as_matrix(part.table)


class Sample(Points):
    """A few weighted rows in the driver's memory."""

    def __init__(self, block: Block) -> None:
        values, weights = block.values, block.weights
        rows, dims = values.shape
        shape = Shape(rows, dims, values.dtype, Extent.of(values), Extent.of(weights))
        super().__init__(shape, budget=1 << 62)
        self.block = block

    def run(
        self, visit: Pass[Arguments], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Iterator[Doubles]:
        yield visit.visit(self.block, *args, **kwargs)
