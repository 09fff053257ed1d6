"""Where Lloyd's algorithm starts. Each method looks at a bounded sample, drawn from all rows."""

import math
from typing import Literal

import numpy as np

from orebody._support.arrays import frozen
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.kernels.seeding import try_seeds
from orebody.clusters.points import Points, Sample
from orebody.clusters.samples import Random, coreset, distinct, evenly
from orebody.clusters.search import MANY_CENTERS, improve

Method = Literal["search", "k-means++", "random"]

_MOST_SAMPLED_VALUES = 1 << 20
"""A constant, and no share of the memory limit, so that every limit gives the same clusters."""


def choose_start(points: Points, k: int, method: Method, seed: int) -> Doubles:
    random = np.random.default_rng(seed)
    small = max(512, 12 * k)
    large = max(small, min(max(2048, 80 * k), _MOST_SAMPLED_VALUES // points.shape.dims))
    if points.shape.rows <= 2 * large:
        points = Sample(distinct(evenly(points, 2 * large, random)), points.room)
    if method == "random" or k == 1:
        return _random_rows(evenly(points, small, random), k, random)
    if points.shape.rows <= 2 * small and isinstance(points, Sample):
        sample = seeds_from = points
    else:
        rough = _plus_plus(evenly(points, small, random), k, 1, random)
        sample = points if isinstance(points, Sample) else coreset(points, rough, large, random)
        seeds_from = coreset(sample, rough, small, random) if method == "search" else sample
    # Among many centers, the search mends a poor seed for less than more trials would cost.
    trials = 2 if method == "search" and k > MANY_CENTERS else 2 + int(math.log(k))
    seeds = _plus_plus(seeds_from.block, k, trials, random)
    return improve(sample, seeds, random) if method == "search" else seeds


def _random_rows(block: Block, k: int, random: Random) -> Doubles:
    """Distinct points, repeated only if there are too few."""
    values, weights, *_ = distinct(block)
    order = np.argsort(random.exponential(size=len(values)) / weights, kind="stable")
    return values[np.resize(order, k)].astype(np.float64)


def _plus_plus(block: Block, k: int, trials: int, random: Random) -> Doubles:
    """Greedy k-means++: each seed is the best of a few points, drawn in proportion to cost."""
    values, weights, *_ = block
    seeds, nearest = np.empty((k, values.shape[1])), np.full(len(values), np.inf)
    room = np.empty((trials, len(values)))
    for index, draws in enumerate(random.random((k, trials))):
        costs = np.cumsum(weights * nearest if index else weights)
        rows = np.searchsorted(costs[:-1], draws[: trials if index else 1] * costs[-1], "right")
        candidates = frozen(values[rows], np.float64)
        seeds[index] = candidates[try_seeds(values, weights, nearest, candidates, room)]
    return seeds
