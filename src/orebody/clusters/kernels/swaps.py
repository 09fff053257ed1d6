"""Local search on few points: swap a center to a new place, move single points, keep what gains.

A point moves by Hartigan's rule, which counts how the move shifts both centers. So it gets out of
many optima that Lloyd's algorithm stops in. Float32 distances only propose moves, and no product
is fused, so every processor makes the same ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, lean_kernel, signed
from orebody._support.simd import LANES, if_less, lesser, load, splat, store
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles
from orebody.clusters.kernels.exact import squared_distance

_NEVER = np.float32(2.0**100)
_SETTLED = 2e-5
"""A round that saves less than this share of the cost is the last."""
_PATIENCE = 8
"""A trial is given up once this many rounds like its last would not make it the best."""
_OWN, _OTHER = range(2)


class Grouping(NamedTuple):
    """Points in clusters."""

    labels: Indices
    runners_up: Indices
    """(tiles, LANES): the other cluster that each point could join most cheaply."""
    centers: Doubles
    masses: Doubles


class SwapSpace(NamedTuple):
    """The points, scaled to at most 1, and scratch space."""

    points: Doubles
    weights: Doubles
    tiles: Singles
    """(tiles * d, LANES): the points again, one in each column."""
    distances: Singles
    """(tiles * k, LANES): squared, to the `measured` centers."""
    measured: Singles
    """(k, d)"""
    shifted: NDArray[np.bool_]
    discounts: Singles
    """(k,): joining a cluster costs this share of the squared distance, as its center gives way."""
    lanes: Singles
    """(2, LANES): each point's distance to its OWN center, and the cost of joining the OTHER."""
    running_costs: Doubles
    """(n,): of the best grouping's points."""
    worths: Doubles
    """(k,): what it would cost to do without each of the best grouping's clusters."""


@helper
def _join(space: SwapSpace, state: Grouping, row: int, cluster: int, weight: float) -> float:
    """Add a point to a cluster, or with a negative weight take it out. Returns the added cost."""
    points, centers, before = space.points, state.centers, state.masses[cluster]
    share = weight / (before + weight)
    cost = before * share * squared_distance(points, row, centers, cluster)
    state.masses[cluster], state.labels[row] = before + weight, cluster
    for dim in range(np.uint64(points.shape[1])):
        centers[cluster, dim] += (points[row, dim] - centers[cluster, dim]) * share
    return float(cost)


@helper
def _move(space: SwapSpace, state: Grouping, row: int, other: int, forced: np.bool_) -> float:
    """Move a point if that pays or is `forced`, unless it is alone. Returns the added cost."""
    own, weight, masses = signed(state.labels[row]), space.weights[row], state.masses
    if masses[own] <= weight * (1 + 1e-9):
        return 0.0
    staying = squared_distance(space.points, row, state.centers, own) * masses[own]
    going = squared_distance(space.points, row, state.centers, other) * masses[other]
    if forced or going * (masses[own] - weight) < staying * (masses[other] + weight):
        return _join(space, state, row, own, -weight) + _join(space, state, row, other, weight)
    return 0.0


@helper
def _round(space: SwapSpace, state: Grouping) -> float:
    """Offer each point its runner-up. Returns the cost that was saved."""
    (k, dims), distances, lanes, saved = state.centers.shape, space.distances, space.lanes, 0.0
    for center in range(k):
        shifted = False
        for dim in range(np.uint64(dims)):
            value = np.float32(state.centers[center, dim])
            shifted |= value != space.measured[center, dim]
            space.measured[center, dim] = value
        space.shifted[center] = shifted
        space.discounts[center] = state.masses[center] / (state.masses[center] + 1)
    for tile in range(len(state.runners_up)):
        for center in range(k):
            if space.shifted[center]:
                squares = splat(np.float32(0))
                for dim in range(dims):
                    gaps = load(space.tiles, tile * dims + dim)
                    gaps = gaps - splat(space.measured[np.uint64(center), np.uint64(dim)])
                    squares = squares + gaps * gaps
                store(distances, tile * k + center, 0, squares)
        labels, first = state.labels[tile * LANES : (tile + 1) * LANES], np.uint64(tile * k)
        for lane in range(np.uint64(len(labels))):
            lanes[_OWN, lane] = distances[first + labels[lane], lane]
            distances[first + labels[lane], lane] = _NEVER
        least, names = splat(_NEVER), splat(np.uint32(0))
        for center in range(k):
            costs = load(distances, tile * k + center) * splat(space.discounts[np.uint64(center)])
            names = if_less(costs, least, splat(np.uint32(center)), names)
            least = lesser(costs, least)
        store(state.runners_up, tile, 0, names)
        store(lanes, _OTHER, 0, least)
        for lane in range(np.uint64(len(labels))):
            distances[first + labels[lane], lane] = own = lanes[_OWN, lane]
            mass = state.masses[labels[lane]]
            if lanes[_OTHER, lane] * (mass - 1) < own * mass:
                row, other = tile * LANES + signed(lane), signed(state.runners_up[tile, lane])
                saved -= _move(space, state, row, other, np.bool_(False))
    return saved


@helper
def _copy(source: Grouping, target: Grouping) -> None:
    for row in range(np.uint64(len(source.labels))):
        target.labels[row] = source.labels[row]
    for center in range(np.uint64(len(source.centers))):
        target.masses[center] = source.masses[center]
        for dim in range(np.uint64(source.centers.shape[1])):
            target.centers[center, dim] = source.centers[center, dim]


@helper
def _adopt(space: SwapSpace, trial: Grouping, best: Grouping) -> float:
    """Make the trial the best grouping. Returns its cost."""
    _copy(trial, best)
    for center in range(len(space.worths)):
        space.worths[center] = 0
    cost = 0.0
    for row in range(len(best.labels)):
        tile, lane, own = row // LANES, row % LANES, best.labels[row]
        best.runners_up[tile, lane] = other = trial.runners_up[tile, lane]
        staying = space.weights[row] * squared_distance(space.points, row, best.centers, own)
        going = space.weights[row] * space.distances[tile * len(best.centers) + other, lane]
        space.worths[own] += going - staying
        cost += staying
        space.running_costs[row] = cost
    return cost


@helper
def _swap(space: SwapSpace, best: Grouping, trial: Grouping, draws: Doubles) -> float:
    """Dissolve the cheaper of two clusters, and start it anew from a point drawn by its cost."""
    _copy(best, trial)
    k, added, seed = len(best.centers), 0.0, 0
    one, two = int(draws[0] * k), int(draws[1] * k)
    gone = one if space.worths[one] < space.worths[two] else two
    for row in range(len(best.labels)):
        seed += space.running_costs[row] < draws[2] * space.running_costs[-1]
        if best.labels[row] == gone:
            other = signed(best.runners_up[row // LANES, row % LANES])
            # The last round may have moved the point to its runner-up.
            other = (gone + 1) % k if other == gone else other
            added += _join(space, trial, row, other, space.weights[row])
            added -= space.weights[row] * squared_distance(space.points, row, best.centers, gone)
    trial.masses[gone] = 0
    return added + _move(space, trial, seed, gone, np.bool_(True))


@lean_kernel
def search_swaps(
    space: SwapSpace, best: Grouping, trial: Grouping, draws: Doubles, rounds: int
) -> float:
    """Improve `trial.labels` for about so many rounds, into `best`. Returns its cost.

    Masses start at 0, and a typical weight is 1. Each swap takes a row of three `draws`.
    """
    cost, least = 0.0, np.inf
    for row in range(len(trial.labels)):
        cost += _join(space, trial, row, signed(trial.labels[row]), space.weights[row])
    for swap in range(len(draws)):
        saved = np.inf
        while saved > _SETTLED * cost and cost - least < _PATIENCE * saved and rounds > -len(draws):
            saved = _round(space, trial)
            cost, rounds = cost - saved, rounds - 1
        if cost < least * (1 - 1e-9):
            least = _adopt(space, trial, best)
        if rounds <= 0 or not least > 0:
            break
        cost = least + _swap(space, best, trial, draws[swap])
    return least
