"""Drawing rows, and choosing and merging centers, for the start."""

import numpy as np

from orebody.clusters.kernels.arrays import Doubles, Indices, Values
from orebody.clusters.kernels.exact import squared_distance
from orebody.jit import kernel, lean_kernel


@lean_kernel
def draw_rows(key: np.uint64, first_row: int, chances: Doubles, chosen: Indices) -> int:
    """List each row with its chance, or with the only chance given. Returns their number.

    A row's draw is SplitMix64 of its number in the whole input, wherever the input was cut.
    """
    count = 0
    for row in range(len(chosen)):
        bits = key + np.uint64(first_row + row) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        if (bits >> np.uint64(11)) * 2.0**-53 < chances[min(row, len(chances) - 1)]:
            chosen[count] = row
            count += 1
    return count


@kernel
def try_seeds(
    points: Values, weights: Doubles, nearest: Doubles, candidates: Doubles, trials: Doubles
) -> int:
    """A step of greedy k-means++: take the candidate that leaves the least cost.

    `nearest` holds each point's squared distance to the seeds so far, and is brought up to date.
    `trials` is room for one such row a candidate.
    """
    costs = np.zeros(len(candidates))
    for row in range(np.uint64(len(points))):
        for trial in range(np.uint64(len(candidates))):
            distance = min(nearest[row], squared_distance(points, row, candidates, trial))
            trials[trial, row] = distance
            costs[trial] += weights[row] * distance
    best = 0
    for other in range(1, len(costs)):
        best = other if costs[other] < costs[best] else best
    for row in range(len(points)):
        nearest[row] = trials[best, row]
    return best


@lean_kernel
def cheapest_merges(centers: Doubles, masses: Doubles, partners: Indices, costs: Doubles) -> None:
    """For each cluster, the one that costs least to merge it with (by Ward), and that cost."""
    for a in range(len(centers)):
        costs[a] = np.inf
        for b in range(a):
            share = masses[a] / (masses[a] + masses[b]) if masses[a] else 0.0
            cost = share * masses[b] * squared_distance(centers, a, centers, b)
            if cost < costs[a]:
                costs[a], partners[a] = cost, b
            if cost < costs[b]:
                costs[b], partners[b] = cost, a
