"""The units of a depth-first miner: how its work is cut, and what cuts a search short."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from orebody.engines.tasks import SharedState
from orebody.patterns.items.answer import PACK_PATTERNS, Pack, SizeLimit
from orebody.patterns.items.top_k import TopK

Longs = NDArray[np.int64]
Scope = TypeVar("Scope")

_ESTIMATE_MARGIN = 10
_LEAST_PACK = 1024


@dataclass
class SearchBounds(SharedState):
    """What cuts a search short."""

    most: int
    """A unit that finds more refuses, so that it ends even where the driver cannot watch it."""
    top: TopK | None = None
    """If given, units skip the patterns that cannot beat its bar, and no number is too many."""
    estimate: float = 0
    """The answer's size by one unit's samples. All refuse on it, as errors arrive in unit order."""


class PackSearch(Protocol):
    def __iter__(self) -> Iterator[Pack]: ...

    def raise_threshold(self, min_count: int, pack_patterns: int, /) -> None:
        """From here on, skip patterns under `min_count`, and pause after so many patterns."""


def cuts_within(work: NDArray[Any], most: float) -> list[int]:
    """Bounds of ranges that each hold at most `most` work, or else a single entry."""
    totals, cuts = np.append(0, np.cumsum(work)), [0]
    while cuts[-1] < len(work):
        fitting = int(totals.searchsorted(totals[cuts[-1]] + most, "right")) - 1
        cuts.append(max(fitting, cuts[-1] + 1))
    return cuts


def raising_the_threshold(
    search: PackSearch, min_count: int, top: TopK, counts_of: Callable[[Pack], Longs]
) -> Iterator[tuple[Pack, Longs]]:
    """Each pack, with those of its counts that beat the K-th best so far."""
    pack_patterns = min(max(top.step, _LEAST_PACK), PACK_PATTERNS)

    def raise_threshold() -> None:
        search.raise_threshold(int(max(min_count, top.bar + 1)), pack_patterns)

    raise_threshold()
    for packed in search:
        if (packed.counts > top.bar).any():
            yield packed, top.add(counts_of(packed))
        raise_threshold()


def within_limit(
    search: Iterable[Pack],
    limit: SizeLimit,
    bounds: SearchBounds,
    estimate: Callable[[int, int], float],
) -> Iterator[tuple[Pack, None]]:
    """Each pack, until they are too many. Counting up to the limit could take minutes, so
    `estimate`, given the patterns and records so far, may show a hopeless case sooner."""
    patterns = records = 0
    for packed in search:
        yield packed, None
        patterns, records = patterns + packed.patterns, records + len(packed.counts)
        limit.check(max(patterns, packed.at_least))
        if estimated := estimate(patterns, records):
            bounds.estimate = estimated
        if bounds.estimate > _ESTIMATE_MARGIN * limit.most:
            raise limit.refusal(patterns, bounds.estimate)


def estimate_patterns(
    sample: Callable[[Scope, float, int], tuple[float, bool]], unsampled: list[Scope]
) -> float:
    """How many patterns there are in a scope that it takes from `unsampled`, or 0 if none is left.

    `sample` visits each child with some chance, from a seed, and says whether it was cut short,
    which only lowers its estimate. The least of four samples counts: by Markov's inequality, each
    is 10 times too high at most once in 10. The chance rises until all four are cut short.
    """
    try:
        scope = unsampled.pop()
    except IndexError:
        return 0
    estimate = 0.0
    for chance in (0.05, 0.08, 0.12, 0.17, 0.23, 0.3, 0.38, 0.47):
        sizes, cut_short = zip(*(sample(scope, chance, seed) for seed in range(4)), strict=True)
        estimate = max(estimate, min(sizes))
        if all(cut_short):
            break
    return estimate


def scaled_up(by_depth: Longs, chance: float) -> float:
    """An unbiased estimate of all the patterns, from those that a sample met at each depth."""
    (depths,) = np.nonzero(by_depth)
    return float(by_depth[depths] @ chance ** -np.minimum(depths + 1.0, 200))
