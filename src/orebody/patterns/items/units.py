"""The units of a depth-first miner: how its work is cut, run, and cut short."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.engines.protocol import Engine, Partition, Partitions, is_cluster
from orebody.engines.sources import Units
from orebody.engines.tasks import Context, SharedState, StopFlag, task
from orebody.patterns.items.answer import PACK_PATTERNS, Pack, SizeLimit
from orebody.patterns.items.array_tables import name_of, table_of, values_of
from orebody.patterns.items.top_k import TopK

Longs = NDArray[np.int64]
Unit = Sequence[int]
"""A part of a search, in the miner's own numbers."""

_ESTIMATE_MARGIN = 10
_LEAST_PACK = 1024
_SAMPLES_IN_A_LONG_SEARCH = 10
_CHANCES = (0.05, 0.08, 0.12, 0.17, 0.23, 0.3, 0.38, 0.47)


@dataclass
class SearchBounds(SharedState):
    """What cuts a search short."""

    most: int
    """A unit that finds more refuses, so that it ends even where the driver cannot watch it."""
    top: TopK | None = None
    """If given, units skip the patterns that cannot beat its bar, and no number is too many."""
    estimate: float = 0
    """The answer's size by one unit's samples. All refuse on it, as errors arrive in unit order."""

    @staticmethod
    def of(context: Context, most: int) -> "SearchBounds":
        """The driver's, if the unit shares its memory. Otherwise the unit's own."""
        top = context.params["top"]
        return context.shared.get("bounds") or SearchBounds(most, TopK(top) if top else None)


class PackSearch(Protocol):
    """One unit's search. Iterating gives packs, each of which is overwritten by the next."""

    sample_work: int
    """The `work` of some tens of milliseconds."""

    def __iter__(self) -> Iterator[Pack]: ...

    @property
    def work(self) -> int: ...

    @property
    def done(self) -> float: ...

    @property
    def by_depth(self) -> Longs:
        """How many patterns it has found at each depth below its start."""

    def limit(self, most: int, /) -> SizeLimit: ...

    def counts_of(self, packed: Pack, /) -> Longs:
        """A new array, with the count of each pattern in the pack."""

    def raise_threshold(self, min_count: int, pack_patterns: int, /) -> None:
        """From here on, also skip patterns under `min_count`, and pause after so many patterns."""

    def thin_out(self, chance: float, seed: int, /) -> None:
        """Visit each child only with this chance."""


@dataclass
class SearchSpace(SharedState):
    """Data that is laid out for a search, and that one or several units read."""

    search: Callable[[Unit, StopFlag], PackSearch]
    whole: Unit
    made_from: Partitions | None = None
    _sampled: threading.Lock = field(default_factory=threading.Lock)
    """Taken for good by the first unit that runs long."""

    def packs(self, unit: Unit, bounds: SearchBounds, context: Context) -> Iterator[pa.Table]:
        """A unit's packs. For the top K, they have at least the patterns that beat the bar."""
        return (packed.to_table() for packed, _ in self._run(unit, bounds, context))

    def on_threads(
        self,
        engine: Engine,
        units: Sequence[Unit],
        bounds: SearchBounds,
        params: Mapping[str, Any],
        shared: Mapping[str, Any] = {},
    ) -> Partitions:
        """These units' packs, on an engine that shares memory. For the top K, only their counts.

        `params`, `shared` and `made_from` must tell this search from any other in a checkpoint.
        """
        searching = search_shared(
            {**params, "units": units}, {**shared, "space": self, "bounds": bounds}
        )
        return engine.map(searching, engine.load(Units([pa.table({})] * len(units))))

    def _run(
        self, unit: Unit, bounds: SearchBounds, context: Context
    ) -> Iterator[tuple[Pack, Longs | None]]:
        search = self.search(unit, context.stop)
        for packed, beating in (
            _raising_the_threshold(search, bounds.top)
            if bounds.top
            else self._within_limit(search, bounds, context.stop)
        ):
            if packed.patterns:
                yield packed, beating
            context.report(search.done)

    def _within_limit(
        self, search: PackSearch, bounds: SearchBounds, stop: StopFlag
    ) -> Iterator[tuple[Pack, None]]:
        """Each pack, until they are too many. Counting up to the limit could take minutes, so a
        long search looks at samples, which show a hopeless case sooner."""
        patterns, limit = 0, search.limit(bounds.most)
        for packed in search:
            yield packed, None
            patterns += packed.patterns
            limit.check(max(patterns, packed.at_least))
            # One record may stand for many patterns, which take time to write but not to find.
            long = search.work + patterns // 32 > _SAMPLES_IN_A_LONG_SEARCH * search.sample_work
            if long and self._sampled.acquire(blocking=False):
                bounds.estimate = self._estimate(stop) or bounds.estimate
            if bounds.estimate > _ESTIMATE_MARGIN * limit.most:
                raise limit.refusal(patterns, bounds.estimate)

    def _estimate(self, stop: StopFlag) -> float:
        """The least of four samples counts: by Markov's inequality, each is 10 times too high at
        most once in 10. The chance rises until all four are cut short, which only lowers them."""
        estimate = 0.0
        for chance in _CHANCES:
            samples = [_sample(self.search(self.whole, stop), chance, seed) for seed in range(4)]
            estimate = max(estimate, min(size for size, _ in samples))
            if all(cut_short for _, cut_short in samples):
                break
        return estimate


def _sample(search: PackSearch, chance: float, seed: int) -> tuple[float, bool]:
    """An unbiased estimate of the number of patterns, and whether it was cut short."""
    search.thin_out(chance, seed)
    cut_short = any(search.work > search.sample_work for _ in search)
    (depths,) = np.nonzero(search.by_depth)
    return float(search.by_depth[depths] @ chance ** -np.minimum(depths + 1.0, 200)), cut_short


def _raising_the_threshold(search: PackSearch, top: TopK) -> Iterator[tuple[Pack, Longs]]:
    """Each pack, with those of its counts that beat the K-th best so far."""
    pack_patterns = min(max(top.step, _LEAST_PACK), PACK_PATTERNS)
    search.raise_threshold(int(max(top.bar + 1, 0)), pack_patterns)
    for packed in search:
        if (packed.counts > top.bar).any():
            yield packed, top.add(search.counts_of(packed))
        search.raise_threshold(int(max(top.bar + 1, 0)), pack_patterns)


@task("items:search_shared", stage="searching", lasting=True)
def search_shared(part: Partition, context: Context) -> Iterator[pa.Table]:
    unit, shared = context.params["units"][part.position[0]], context.shared
    for packed, beating in shared["space"]._run(unit, shared["bounds"], context):
        yield packed.to_table() if beating is None else table_of("counts", beating)


def kth_count(
    engine: Engine,
    k: int,
    searches: Callable[[SearchBounds], Iterable[Partitions]],
    counts_of: Callable[[Pack], Longs],
) -> int | None:
    """The count of the `k`-th most frequent pattern that some searches find, if they find `k`."""
    # Units raise the shared bar. The driver's own is exact, whatever was replayed.
    best, shared = TopK(k), TopK(k)
    for parts in searches(SearchBounds(0, shared)):
        if is_cluster(engine):
            parts = engine.map(list_counts({}, {"counts_of": counts_of}), parts)
            parts = engine.combined(parts, partial(_highest, k))
        for _, table in engine.collect(parts):
            only_counts = name_of(table) == "counts"
            best.add(values_of(table) if only_counts else counts_of(Pack.from_table(table)))
        shared.bar = max(shared.bar, best.kth() or shared.bar)
    kth: int | None = best.kth()
    return kth


@task("items:list_counts", stage="searching", kept=False)
def list_counts(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield table_of("counts", context.shared["counts_of"](Pack.from_table(part.table)))


def _highest(k: int, tables: Sequence[pa.Table]) -> pa.Table:
    return table_of("counts", np.sort(np.concatenate(list(map(values_of, tables))))[-k:])


def cuts_within(work: NDArray[Any], most: float) -> list[int]:
    """Bounds of ranges that each hold at most `most` work, or else a single entry."""
    totals, cuts = np.append(0, np.cumsum(work)), [0]
    while cuts[-1] < len(work):
        fitting = int(totals.searchsorted(totals[cuts[-1]] + most, "right")) - 1
        cuts.append(max(fitting, cuts[-1] + 1))
    return cuts
