"""Where Lloyd's algorithm starts: random points, k-means++, or k-means++ and then local search.

Each method works on a bounded sample, drawn from all the rows. A sample depends on the seed and
the rows, not on how the rows are partitioned.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters import passes
from orebody.clusters.block import PointBlock
from orebody.clusters.distances import all_distances, own_distances
from orebody.clusters.kernels import seeding
from orebody.clusters.kernels.aliases import Doubles, Indices
from orebody.clusters.lloyd import Fit, lloyd
from orebody.clusters.points import Points, SampledPoints
from orebody.clusters.polishing import FEW_ROWS, polished, suits_polishing
from orebody.clusters.sparse import SparseMatrix, dense, stored

StartMethod = Literal["search", "k-means++", "random"]
Random = np.random.Generator

_MOST_SAMPLED_VALUES = 1 << 20
"""A constant, and no share of the memory limit, so that every limit gives the same clusters."""
_SETTLE_SPLITS, _SETTLE_MERGES = 4, 6
"""Iterations after a round's splits, and after its merges."""
_TOLERANCE = 1e-3
_WORTHWHILE = 0.1
"""A round must save this share of an average cluster's cost for the next to split as many."""
_MOST_ROUNDS = 30
_SEEDING_WORK = 1 << 22
_FEW_CENTERS = 16
_MANY_CENTERS = 256
"""Beyond this, one center matters too little to be worth rounds that each move them all."""
_WORTHWHILE_FOR_MANY = 0.002
"""A share of the whole cost."""


def choose_start(points: Points, k: int, method: StartMethod, seed: int) -> Doubles:
    random = np.random.default_rng(seed)
    small = max(512, 12 * k)
    large = max(small, min(max(2048, 80 * k), _MOST_SAMPLED_VALUES // points.shape.width))
    few = min(FEW_ROWS, _MOST_SAMPLED_VALUES // points.shape.width)
    if (rows := points.shape.rows) <= max(2 * large, few):
        points = points.sampled(_distinct(evenly(points, rows, random)))
    if method == "random" or k == 1:
        return _random_points(evenly(points, small, random), k, random)
    if method == "search" and isinstance(points, SampledPoints) and suits_polishing(points, k):
        points = points.sampled(_along_a_line(points.block))
        return polished(points, _openings(points, k, random), random)
    if points.shape.rows <= 2 * small and isinstance(points, SampledPoints):
        sample = seeds_from = points
    else:
        rough = _plus_plus(evenly(points, small, random), k, 1, random)
        sample = (
            points if isinstance(points, SampledPoints) else _coreset(points, rough, large, random)
        )
        seeds_from = _coreset(sample, rough, small, random) if method == "search" else sample
        if method == "search" and points.shape.entries and suits_polishing(sample, k):
            # Indicators have many poor optima, which splitting and merging do not leave.
            return polished(sample, _openings(sample, k, random), random)
    # Among many centers, the search mends a poor seed for less than more trials would cost.
    trials = 2 if method == "search" and k > _MANY_CENTERS else 2 + int(math.log(k))
    seeds = _plus_plus(seeds_from.block, k, trials, random)
    return _improve(sample, seeds, random) if method == "search" else seeds


def _openings(sample: SampledPoints, k: int, random: Random) -> list[Doubles]:
    """Two starts to polish. Many centers need more repairs than swaps alone would find."""
    if k > _FEW_CENTERS:
        return [_improve(sample, _plus_plus(sample.block, k, 2, random), random)] * 2
    return [_plus_plus(sample.block, k, 2, random) for _ in range(2)]


def _random_points(block: PointBlock, k: int, random: Random) -> Doubles:
    """Distinct points, repeated only if there are too few."""
    values, weights, *_ = _distinct(block)
    order = np.argsort(random.exponential(size=len(values)) / weights, kind="stable")
    return dense(values[np.resize(order, k)]).astype(np.float64)


def _plus_plus(block: PointBlock, k: int, trials: int, random: Random) -> Doubles:
    """Greedy k-means++: each seed is the best of a few points, drawn in proportion to cost."""
    values, weights, *_ = block
    draws, seeds = random.random((k, trials)), np.empty(k, np.uint32)
    seeds[:1] = _drawn_rows(weights, draws[0, :1])
    nearest = all_distances(values, dense(values[seeds[:1]]))[:, 0]
    if isinstance(values, SparseMatrix):
        for step in range(1, k):
            rows = _drawn_rows(weights * nearest, draws[step])
            left = np.minimum(all_distances(values, dense(values[rows])).T, nearest)
            best = np.cumsum(left * weights, axis=1)[:, -1].argmin()
            seeds[step], nearest = rows[best], left[best]
    else:
        # Ctrl-C waits for a kernel, so each call is kept short.
        count = 1 + _SEEDING_WORK // (values.size * trials)
        for step in range(1, k, count):
            steps = slice(step, step + count)
            seeding.add_seeds(values, weights, nearest, draws[steps], seeds[steps])
    return dense(values[seeds]).astype(np.float64)


def _drawn_rows(shares: Doubles, draws: Doubles) -> NDArray[np.intp]:
    """For each of the `draws` from 0 to 1, a row that is chosen in proportion to its share."""
    running = np.cumsum(shares)
    return np.asarray(np.searchsorted(running[:-1], draws * running[-1], "right"))


def evenly(points: Points, size: int, random: Random) -> PointBlock:
    """About `size` rows, drawn in proportion to their weights; or all, if there are no more."""
    rate = size / points.mass if points.shape.rows > size else np.inf
    return _as_block(points, points.run(passes.draw_evenly, _key(random), np.array([rate])))


def _coreset(points: Points, rough: Doubles, size: int, random: Random) -> SampledPoints:
    """About `size` weighted rows on which any centers cost about what they do on all the rows.

    Half are spread over the `rough` clusters equally and half in proportion to cost, so that a
    small, distant group is not missed as it would be by an even draw.
    """
    tracker = points.tracker(rough)
    fit = lloyd(points, tracker)
    shares = np.append(fit.masses * np.count_nonzero(fit.masses), fit.cost)
    rates = np.divide(size / 2, shares, np.zeros_like(shares), where=shares > 1e-290)
    drawn = points.run(passes.draw_by_cost, _key(random), tracker, rates)
    return points.sampled(_distinct(_as_block(points, drawn)))


def _distinct(block: PointBlock) -> PointBlock:
    """Merge equal rows, and put them in an order that does not depend on the one they came in."""
    values = block.values
    bits = np.add(stored(values), 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    factors = np.cumprod(np.full(values.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    if isinstance(values, SparseMatrix):
        running = np.append(np.uint64(0), np.cumsum(bits * factors[values.entries.columns]))
        hashes = np.diff(running[values.entries.offsets])
        order = np.argsort(hashes, kind="stable")
        # Rows that share a hash by chance are merged too, which only thins the sample.
        differs = np.diff(hashes[order]) != 0
    else:
        order = np.argsort((bits * factors).sum(axis=1), kind="stable")
        differs = np.diff(values[order], axis=0).any(axis=1)
    firsts = np.flatnonzero(np.append(True, differs))
    weights = np.add.reduceat(block.weights[order], firsts)
    return block.take(order[firsts])._replace(weights=frozen(weights))


def _along_a_line(block: PointBlock) -> PointBlock:
    """In an order that rounding hardly changes, so that float32 and float64 get the same draws."""
    line = np.sqrt(np.arange(2.0, block.values.shape[1] + 2))
    places = np.cumsum(dense(block.values) * line, axis=1)[:, -1]
    return block.take(np.argsort(places, kind="stable"))


def _key(random: Random) -> Doubles:
    return np.array([random.integers(1 << 53)], np.float64)


def _as_block(points: Points, rows: Doubles) -> PointBlock:
    """What a draw answered. A sparse sample becomes an array if that is small."""
    shape = points.shape
    if shape.entries is None:
        return PointBlock(frozen(rows[:, :-1], shape.dtype), frozen(rows[:, -1]))
    ends, entries = np.flatnonzero(rows[:, 0] < 0), rows[rows[:, 0] >= 0]
    values = SparseMatrix.of(
        np.append(0, ends - np.arange(len(ends))), entries[:, 0], entries[:, 1], shape.dims
    )
    small = len(values) * shape.dims <= _MOST_SAMPLED_VALUES
    return PointBlock(dense(values) if small else values, frozen(rows[ends, 1]))


class _Settled(NamedTuple):
    fit: Fit
    labels: Indices


def _improve(sample: SampledPoints, seeds: Doubles, random: Random) -> Doubles:
    """Local search, which takes centers out of the poor optima that Lloyd's algorithm stops in.

    It follows Fritzke's breathing k-means. Each round adds centers where the cost is highest, lets
    all settle, merges as many away where that costs least, and keeps the result if it is better.
    """
    k = len(seeds)
    best = _settle(sample, seeds, _SETTLE_MERGES)
    depth = min(max(4, k // 6), k - 1, sample.shape.rows - k)
    many = k > _MANY_CENTERS
    worthwhile, shallowest = (_WORTHWHILE_FOR_MANY, depth // 3) if many else (_WORTHWHILE / k, 0)
    for _ in range(_MOST_ROUNDS):
        if depth <= shallowest or not best.fit.cost:
            break
        wider = _settle(sample, _split(sample, best, depth, random), _SETTLE_SPLITS)
        trial = _settle(sample, _merge(wider.fit, k), _SETTLE_MERGES)
        if trial.fit.cost > best.fit.cost * (1 - worthwhile):
            depth //= 2
        best = min(best, trial, key=lambda settled: settled.fit.cost)
    return best.fit.centers


def _settle(sample: SampledPoints, start: Doubles, iterations: int) -> _Settled:
    tracker = sample.tracker(start)
    return _Settled(lloyd(sample, tracker, iterations, _TOLERANCE), sample.labels(tracker))


def _split(sample: SampledPoints, settled: _Settled, count: int, random: Random) -> Doubles:
    """Give each of the costliest clusters a twin, a little way towards one of its points."""
    (values, weights, *_), (fit, labels) = sample.block, settled
    clusters = np.argsort(-fit.costs, kind="stable")[:count]
    clusters = clusters[fit.sizes[clusters] > 0]
    goals, rows = np.full(len(fit.centers), -1.0), np.empty(len(fit.centers), np.uint32)
    goals[clusters] = random.random(len(clusters)) * fit.costs[clusters]
    seeding.draw_members(weights * own_distances(values, fit.centers, labels), labels, goals, rows)
    parents = fit.centers[clusters]
    members = dense(values[rows[clusters]])
    return np.concatenate([fit.centers, parents + (members - parents) / 64])


def _merge(fit: Fit, k: int) -> Doubles:
    """Merge the cheapest pairs of clusters until k are left."""
    centers, masses = fit.centers.copy(), fit.masses.copy()
    count = len(centers)
    partners, costs = np.empty(count, np.uint32), np.empty(count)
    states = np.full(count, seeding.CHANGED, np.uint8)
    while count > k:
        seeding.cheapest_merges(frozen(centers), masses, states, partners, costs)
        cheapest = np.argsort(costs, kind="stable")[: count - k]
        count -= seeding.merge_pairs(centers, masses, states, partners, cheapest)
    return centers.compress(states != seeding.GONE, axis=0)
