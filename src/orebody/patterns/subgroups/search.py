"""Branch and bound, a size at a time: only subgroups whose parts could be best are refined."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.wording import counted
from orebody.errors import TooLargeError
from orebody.patterns.subgroups import significance
from orebody.patterns.subgroups.coded_rows import CodedRows
from orebody.patterns.subgroups.conditions import ALWAYS, Conjunctions
from orebody.patterns.subgroups.counting import count, count_whole, most_at_once, runs_of
from orebody.patterns.subgroups.kernels.refining import Lattice, refine
from orebody.patterns.subgroups.request import SubgroupRequest
from orebody.patterns.subgroups.target import COUNT, EXCESS_SQUARED, VALUE, Quality, Sums

_LEAST_SHORTLIST = 10_000
"""A varied list is picked from so many of the best significant subgroups, or more if it is long."""
_CACHED_CANDIDATES = 1 << 17
_FEW_ROWS = 1 << 17


class SubgroupLevel(NamedTuple):
    """Counted subgroups of one size."""

    conjunctions: Conjunctions
    parents: NDArray[np.int32]
    """Where each stands in the level before, once its first, second, ... condition is dropped."""
    sums: Sums

    def take(self, places: NDArray[np.intp]) -> "SubgroupLevel":
        conjunctions, parents = (rows.take(places, axis=0) for rows in self[:2])
        return SubgroupLevel(conjunctions, parents, self.sums.take(places, axis=1))

    @property
    def working_bytes(self) -> int:
        """It is copied when its pieces are joined, and indexed when it is refined."""
        return 2 * sum(array.nbytes for array in self)


class SubgroupSearch:
    """Of subgroups with equal quality, the shorter wins, and then the one on earlier columns."""

    def __init__(self, rows: CodedRows, request: SubgroupRequest) -> None:
        self._rows, self._request, self._target = rows, request, rows.target
        self._max_size = min(request.max_size, 2 * len(rows.conditions.features))
        self._whole = count_whole(rows, EXCESS_SQUARED)
        self._quality = Quality(rows.target, self._whole, request.size_weight, request.min_count)
        nothing = np.empty((1, 0), np.int32)
        self._levels = [SubgroupLevel(nothing, nothing, self._whole)]
        """For each size so far, the subgroups that are worth refining."""
        self._singles = self._count_singles()
        testable = self._singles.conjunctions[self._singles.sums[COUNT] > 1, 0]
        sizes = rows.conditions.conjunctions_by_size(testable, self._max_size)
        self._needed = significance.evidence_needed(sizes)
        """The evidence that a subgroup of each size needs."""
        self._keep = max(_LEAST_SHORTLIST, 100 * request.top) if request.prune else request.top
        self._best = np.empty((0, self._max_size), np.int32)
        self._best_qualities = np.empty(0)
        self._bar = 0.0 if request.prune else -math.inf
        """A subgroup's quality must be above this to be among the best."""

    def run(self) -> Conjunctions:
        """The best subgroups, in order. With `prune`, a longer list of significant ones."""
        for size in range(1, self._max_size + 1):
            pieces, held = [], sum(level.working_bytes for level in self._levels)
            for counted_piece in self._candidates() if size > 1 else [self._singles]:
                self._offer(counted_piece)
                if size < self._max_size:
                    pieces.append(self._promising(counted_piece))
                    self._check_room(held := held + pieces[-1].working_bytes, size)
            if not pieces or not len((level := self._promising(_joined(pieces))).conjunctions):
                break
            self._levels.append(level)
        return self._best

    def _count_singles(self) -> SubgroupLevel:
        conditions = self._rows.conditions
        singles = np.arange(ALWAYS + 1, len(conditions), dtype=np.int32)[:, None]
        sums = count(self._rows, singles, EXCESS_SQUARED)
        features, lows = conditions.ranges[singles[:, 0], :2].T
        least = np.array([feature.least_count for feature in conditions.features])[features]
        least[lows == conditions.n_cells[features] - 1] = 1
        usable = sums[COUNT] >= np.maximum(least, self._request.min_count)
        usable &= sums[COUNT] < self._rows.rows
        return SubgroupLevel(singles, np.zeros_like(singles), sums).take(np.flatnonzero(usable))

    def _candidates(self) -> Iterator[SubgroupLevel]:
        """The next size's subgroups whose parents are all promising, counted, a piece at a time."""
        rows, size = self._rows, len(self._levels)
        lattice = _lattice(self._levels[-1], self._levels[-2], rows.conditions.feature_of)
        # Large pieces save passes over the rows, and small ones stay in the processor's cache.
        room = most_at_once(rows)
        if rows.rows < _FEW_ROWS and rows.engine.shares_memory:
            room = min(room, _CACHED_CANDIDATES)
        (candidates, parents), place = np.empty((2, room, size), np.int32), np.zeros(3, np.int64)
        while made := refine(lattice, rows.conditions.ranges, place, candidates, parents):
            sums = count(
                rows, candidates[:made], EXCESS_SQUARED if size < self._max_size else VALUE
            )
            piece = SubgroupLevel(candidates[:made], parents[:made], sums)
            yield piece.take(np.flatnonzero(sums[COUNT] >= self._request.min_count))

    def _offer(self, piece: SubgroupLevel) -> None:
        qualities = self._quality.of(piece.sums)
        places = np.flatnonzero(qualities > self._bar)
        if self._request.prune:
            places = self._significant(piece, places)
        if not len(places):
            return
        new = np.full((len(places), self._max_size), ALWAYS, np.int32)
        new[:, : piece.conjunctions.shape[1]] = piece.conjunctions[places]
        qualities = np.append(self._best_qualities, qualities[places])
        order = np.argsort(-qualities, kind="stable")[: self._keep]
        self._best, self._best_qualities = np.vstack([self._best, new])[order], qualities[order]
        if len(order) == self._keep:
            self._bar = self._best_qualities[-1]

    def _significant(self, piece: SubgroupLevel, places: NDArray[np.intp]) -> NDArray[np.intp]:
        """Those that beat every subgroup made of only some of their conditions."""
        size, target = len(self._levels), self._target
        # Each entry has the positions to drop, descending, so that those left keep theirs.
        ways = [[position] for position in range(size)]
        for dropped in ways:
            if not len(places):
                break
            simpler = piece.parents[places, dropped[0]]
            for done, position in enumerate(dropped[1:], 1):
                simpler = self._levels[size - done].parents[simpler, position]
            own = piece.sums.take(places, axis=1)
            other = self._levels[size - len(dropped)].sums.take(simpler, axis=1)
            ahead = np.flatnonzero(target.mean_values(own) > target.mean_values(other))
            found = significance.evidence(target, own.take(ahead, 1), other.take(ahead, 1))
            places = places[ahead[found >= self._needed[size]]]
            ways += [[*dropped, position] for position in range(dropped[-1])]
        return places

    def _promising(self, piece: SubgroupLevel) -> SubgroupLevel:
        hopeful = self._quality.bound(piece.sums) > self._bar
        if self._request.prune:
            needed = self._needed[len(self._levels) + 1 :].min()
            hopeful &= significance.could_be_refined(self._target, piece.sums, self._whole, needed)
        return piece.take(np.flatnonzero(hopeful))

    def _check_room(self, held: int, size: int) -> None:
        if held > self._rows.engine.memory:
            raise TooLargeError(
                f"Too many subgroups of {counted(size, 'condition')} are worth refining to hold in "
                f"memory.\nUse --max-size {size}, fewer --columns or --bins, a higher --min-count, "
                "or raise --memory."
            )


def _joined(pieces: Sequence[SubgroupLevel]) -> SubgroupLevel:
    conjunctions, parents, sums = zip(*pieces, strict=True)
    return SubgroupLevel(np.vstack(conjunctions), np.vstack(parents), np.hstack(sums))


def _lattice(level: SubgroupLevel, before: SubgroupLevel, feature_of: Conjunctions) -> Lattice:
    prefixes, added = level.parents[:, -1], level.conjunctions[:, -1]
    # A parent's children were made in the order of their last conditions.
    children = np.argsort(prefixes, kind="stable").astype(np.int32)
    sizes = np.bincount(prefixes, minlength=len(before.conjunctions))
    starts = np.append(0, np.cumsum(sizes)).astype(np.int32)
    runs = runs_of(feature_of.take(level.conjunctions))
    unread, ends = starts.take(level.parents), starts[1:].take(level.parents)
    return Lattice(level.conjunctions, runs, children, added[children], unread, ends)
