"""Points that passes run over: all the rows on an engine, or a sample that the driver holds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from orebody._support.threads import each
from orebody._support.wording import counted
from orebody.clusters import passes
from orebody.clusters.assignment import CoordinateFrame, Tracker, TrackerSetup
from orebody.clusters.block import PointBlock, as_matrix, most_threads
from orebody.clusters.distances import unit_rows
from orebody.clusters.kernels.aliases import Doubles, Indices
from orebody.clusters.passes import Arguments, Pass
from orebody.clusters.sparse import SparseMatrix, stored
from orebody.clusters.sparse_assignment import SparseFrame
from orebody.clusters.sums import Extent, rounders_for, unfold
from orebody.engines.memory import MB, RUNTIME
from orebody.engines.protocol import Engine, JobKind, Partitions
from orebody.errors import TooLargeError

K_MEANS = JobKind(
    "k-means",
    resumable=True,
    why_not_portable="each of its many short rounds would wait for the slowest volunteer, and "
    "volunteers would see the points",
)
_BRIEF_WORK = 250_000_000
"""A pass of some milliseconds: no more than this needs neither progress nor a way to stop."""
_COPIES_OF_CENTERS, _WAITING_SUMS = 8, 4
_WORTH_A_THREAD = 4_000_000


class Shape(NamedTuple):
    """What is known of points before any pass."""

    rows: int
    dims: int
    dtype: np.dtype[Any]
    values: Extent
    weights: Extent | None
    entries: int | None = None
    """How many values the points store, if they are sparse."""
    spherical: bool = False
    """Whether the points have length 1, and centers must have it too."""

    @property
    def width(self) -> int:
        """How many values a row stores, on average."""
        return self.dims if self.entries is None else 1 + self.entries // max(1, self.rows)

    @property
    def nbytes(self) -> int:
        return self.rows * (self.width * (self.dtype.itemsize if self.entries is None else 12) + 8)


class DriverLimits(NamedTuple):
    """What the driver's process may use for work on points."""

    memory: int
    threads: int


def _work(rows: int, dims: int, k: int) -> int:
    """The time that a pass takes, roughly, in multiplications."""
    return rows * (dims + 4) * (k + 16)


def is_brief(rows: int | None, dims: int, k: int) -> bool:
    """Whether a pass takes only milliseconds. None over an unknown number of rows does."""
    return rows is not None and _work(rows, dims, k) < _BRIEF_WORK


class Points(ABC):
    def __init__(self, shape: Shape, limits: DriverLimits) -> None:
        self.shape, self.limits = shape, limits

    @abstractmethod
    def run(
        self, chosen: Pass[Arguments], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Doubles:
        """The pass's answer for all the points."""

    def _run_here(
        self, chosen: Pass[...], blocks: list[PointBlock], args: Sequence[Any]
    ) -> Doubles:
        if len(blocks) == 1:
            return chosen.visit(blocks[0], *args)
        # Picking a few rows takes less time than waking a thread.
        threads = 1 if chosen.task is passes.take.task else self.limits.threads
        answers = each(lambda block: chosen.visit(block, *args), blocks, threads)
        return chosen.add(answers) if chosen.add else np.vstack(answers)

    @property
    def _budget(self) -> int:
        return self.limits.memory * 3 // 4

    def tracker(self, centers: Doubles) -> Tracker:
        centers = unit_rows(centers) if self.shape.spherical else centers
        kind = CoordinateFrame if self.shape.entries is None else SparseFrame
        frame = kind.around(centers, self.shape.values.greatest)
        return Tracker(TrackerSetup(frame, self._rounders, self.shape.rows, self._budget), centers)

    @cached_property
    def _rounders(self) -> Doubles:
        rows, _, dtype, values, weights, *_ = self.shape
        return rounders_for(values, weights, rows, np.finfo(dtype).nmant + 1)

    def moment(self, origin: Doubles, power: int) -> Doubles:
        """Each column's weighted mean of (x - origin) ** power."""
        totals = unfold(self.run(passes.moment, origin, np.array([power])))
        sums, mass, stored_masses = np.split(totals, [self.shape.dims, self.shape.dims + 1])
        if len(stored_masses):
            sums += (mass - stored_masses) * (-origin) ** power
        return np.asarray(sums / mass)

    def sampled(self, block: PointBlock) -> "SampledPoints":
        """Some of these points."""
        return SampledPoints(block, self.limits, self.shape.spherical)

    @cached_property
    def mass(self) -> float:
        """The total weight."""
        if self.shape.weights is None:
            return self.shape.rows
        return float(unfold(self.run(passes.weigh))[0])


class EnginePoints(Points):
    """All the rows, wherever the engine keeps them."""

    def __init__(
        self, shape: Shape, engine: Engine, parts: Partitions, first_rows: dict[str, int]
    ) -> None:
        super().__init__(shape, DriverLimits(engine.memory, engine.driver.slots))
        self.engine, self.parts, self.first_rows = engine, parts, first_rows

    @property
    def _budget(self) -> int:
        return super()._budget if self.engine.shares_memory else self.engine.task_memory // 2

    @cached_property
    def fits_driver(self) -> bool:
        """Whether the driver may work on the points itself, which no checkpoint would record."""
        return self.engine.driver is self.engine and self.shape.nbytes <= self.limits.memory // 4

    def check_room(self, ks: list[int]) -> None:
        sums = (len(self._rounders) - 1) * (self.limits.threads + _WAITING_SUMS)
        check_room(
            self.engine, max(ks), self.shape.dims, _COPIES_OF_CENTERS + sums + sum(ks) / max(ks)
        )

    @cached_property
    def _blocks(self) -> list[PointBlock]:
        parts = self.engine.collect(self.parts)
        return [PointBlock.of(table, self.first_rows[str(position)]) for position, table in parts]

    def run(
        self, chosen: Pass[Arguments], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Doubles:
        brief = is_brief(self.shape.rows, self.shape.width, _k_among(args))
        if self.fits_driver and brief:
            # Packing arguments and answers for the engine would add half to such a pass.
            return self._run_here(chosen, self._blocks, args)
        shared: dict[str, Any] = {str(number): value for number, value in enumerate(args)}
        params = {"first_rows": self.first_rows, "arguments": list(shared)}
        for value in args:
            if isinstance(value, Tracker):
                # A checkpoint overlooks the tracker, and tells iterations apart by this.
                shared["centers"] = value.centers
        task = chosen.task(params, shared, inline=brief)
        return as_matrix(self.engine.reduce(task, self.parts, chosen.combine))


def check_room(engine: Engine, k: int, dims: int, copies: float) -> None:
    """Centers and their sums are dense, so they may take far more than sparse points do."""
    if (limit := RUNTIME + int(8 * k * dims * copies * 4 / 3)) > engine.limit:
        raise TooLargeError(
            f"{counted(k, 'center')} of {dims:,} coordinates do not fit the memory limit.\n"
            f"Raise --memory to {-(-limit // MB)}MB, or use fewer clusters, items or values."
        )


class SampledPoints(Points):
    """A few weighted rows in the driver's memory."""

    def __init__(self, block: PointBlock, limits: DriverLimits, spherical: bool = False) -> None:
        (rows, dims), values = block.values.shape, stored(block.values)
        entries = values.size if isinstance(block.values, SparseMatrix) else None
        extents = Extent.of(values), Extent.of(block.weights)
        super().__init__(Shape(rows, dims, values.dtype, *extents, entries, spherical), limits)
        self.block = block

    def run(
        self, chosen: Pass[Arguments], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Doubles:
        return self._run_here(chosen, self._cut_for(_k_among(args)), args)

    def labels(self, tracker: Tracker) -> Indices:
        blocks = self._cut_for(tracker.k)
        return np.concatenate([tracker.assignment(block).labels for block in blocks])

    def _cut_for(self, k: int) -> list[PointBlock]:
        """The same blocks for the same k, so that a tracker finds its assignments again."""
        worthwhile = _work(self.shape.rows, self.shape.width, k) // _WORTH_A_THREAD
        threads = min(self.limits.threads, most_threads(self.block.values), worthwhile)
        return self.block.cut(threads) if threads > 1 else [self.block]


def _k_among(args: Iterable[Any]) -> int:
    """The number of centers that a pass compares points with."""
    return sum(value.k for value in args if isinstance(value, Tracker))
