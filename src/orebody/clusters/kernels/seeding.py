"""Drawing rows, and choosing and merging centers, for the start."""

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, kernel, lean_kernel
from orebody.clusters.kernels.aliases import Doubles, Indices, Values
from orebody.clusters.kernels.exact import squared_distance

States = NDArray[np.uint8]
KEPT, CHANGED, GONE = range(3)
"""What the last round of merging did to a cluster."""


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


@inline
def _draw(
    weights: Doubles, costs: Doubles, running: Doubles, draws: Doubles, rows: Indices
) -> None:
    """For each of the `draws` from 0 to 1, choose a row in proportion to its weighted cost."""
    cost = 0.0
    for row in range(len(costs)):
        running[row] = cost = cost + weights[row] * costs[row]
    for trial in range(len(draws)):
        low, high = 0, len(costs) - 1
        while low < high:
            middle = (low + high) // 2
            passed = running[middle] > draws[trial] * cost
            low, high = (low, middle) if passed else (middle + 1, high)
        rows[trial] = low


@kernel
def add_seeds(
    points: Values, weights: Doubles, nearest: Doubles, draws: Doubles, seeds: Indices
) -> None:
    """Steps of greedy k-means++: each row of `draws` gives some points, and the best is a seed.

    `nearest` holds each point's squared distance to the seeds so far, and is brought up to date.
    """
    trials = draws.shape[1]
    left, costs, rows = (
        np.empty((trials, len(points))),
        np.empty(trials),
        np.empty(trials, np.uint32),
    )
    for step in range(len(seeds)):
        _draw(weights, nearest, left[0], draws[step], rows)
        best = 0
        for trial in range(trials):
            cost = 0.0
            for row in range(np.uint64(len(points))):
                distance = min(nearest[row], squared_distance(points, row, points, rows[trial]))
                left[trial, row] = distance
                cost += weights[row] * distance
            costs[trial] = cost
            best = trial if cost < costs[best] else best
        seeds[step] = rows[best]
        for row in range(np.uint64(len(points))):
            nearest[row] = left[best, row]


@lean_kernel
def draw_members(costs: Doubles, labels: Indices, goals: Doubles, chosen: Indices) -> None:
    """For each cluster with a goal of 0 or more, the row at which its running cost passes that."""
    for row in range(np.uint64(len(costs))):
        own = labels[row]
        if goals[own] >= 0:
            chosen[own] = row
            goals[own] -= costs[row]


@kernel
def cheapest_merges(
    centers: Doubles, masses: Doubles, states: States, partners: Indices, costs: Doubles
) -> None:
    """For each cluster, the one that costs least to merge it with (by Ward), and that cost.

    A cluster keeps its partner unless one that was merged is now cheaper. Ties go to the lowest.
    """
    searching = np.zeros(len(centers), np.bool_)
    for a in range(len(centers)):
        searching[a] = states[a] != KEPT or states[partners[a]] != KEPT
        if searching[a]:
            costs[a], partners[a] = np.nan if states[a] == GONE else np.inf, len(centers)
    for a in range(len(centers)):
        if states[a] == GONE or not searching[a]:
            continue
        for b in range(len(centers)):
            if states[b] == GONE or (searching[b] and b >= a):
                continue
            low, high = masses[min(a, b)], masses[max(a, b)]
            share = high / (high + low) if high else 0.0
            cost = share * low * squared_distance(centers, a, centers, b)
            if cost < costs[a] or (cost == costs[a] and b < partners[a]):
                costs[a], partners[a] = cost, b
            if cost < costs[b] or (cost == costs[b] and a < partners[b]):
                costs[b], partners[b] = cost, a
        states[a] = KEPT


@lean_kernel
def merge_pairs(
    centers: Doubles, masses: Doubles, states: States, partners: Indices, chosen: NDArray[np.intp]
) -> int:
    """Let each chosen cluster take in its partner, unless either just merged. Counts merges."""
    merges = 0
    for a in chosen:
        b = partners[a]
        if states[a] == KEPT and states[b] == KEPT:
            states[a], states[b] = CHANGED, GONE
            masses[a] += masses[b]
            share = masses[b] / masses[a] if masses[a] else 0.0
            for dim in range(centers.shape[1]):
                centers[a, dim] += (centers[b, dim] - centers[a, dim]) * share
            merges += 1
    return merges
