"""Distances and sums of sparse points, in time that depends only on the values that they store.

The distance that defines an answer is |c|^2 + sum(x (x - 2c)), added up in the order of the
columns, which makes it exactly 0 from a point to itself.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, lowest_bit, prefetch, signed, stopped
from orebody._support.simd import LANES, at_most, lesser, load, multiply_add, splat, store
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles
from orebody.clusters.kernels.assign import ClusterSums
from orebody.clusters.kernels.bounds import FAR
from orebody.clusters.kernels.estimates import UNDERFLOW
from orebody.clusters.kernels.exact import add_value

_AHEAD = 24
"""Entries between fetching a column's centers and using them."""


class Entries(NamedTuple):
    """Compressed sparse rows. Each row's columns ascend."""

    offsets: NDArray[np.int64]
    columns: Indices
    values: Doubles


class SparseTargets(NamedTuple):
    """One iteration's centers, in every form that a pass needs."""

    exact: Doubles
    """(k, d)"""
    squares: Doubles
    """(k,): |c|^2"""
    scale: float
    """A power of two that keeps float32 in range."""
    doubled: Singles
    """((d + 1) * groups, LANES): each column's -2c for groups of LANES centers, and then |c|^2."""


@lean_kernel
def aim_sparse(targets: SparseTargets) -> None:
    """Fill in `squares`, which start at 0, and `doubled`."""
    (k, dims), scale = targets.exact.shape, targets.scale
    groups = -(-k // LANES)
    for group in range(groups):
        centers, squares = targets.exact[group * LANES :], targets.squares[group * LANES :]
        live = np.uint64(min(LANES, len(centers)))
        for dim in range(np.uint64(dims)):
            place = dim * np.uint64(groups) + np.uint64(group)
            for lane in range(live):
                value = centers[lane, dim]
                squares[lane] += value * value
                targets.doubled[place, lane] = -2 * scale * value
        for lane in range(LANES):
            square = squares[lane] * scale * scale if lane < len(centers) else FAR * FAR
            targets.doubled[dims * groups + group, lane] = square


@inline
def _distance(points: Entries, row: Any, targets: SparseTargets, center: Any) -> float:
    total = 0.0
    for entry in range(np.uint64(points.offsets[row]), np.uint64(points.offsets[row + 1])):
        value = points.values[entry]
        total += value * (value - 2 * targets.exact[center, points.columns[entry]])
    return float(max(0.0, targets.squares[center] + total))


@lean_kernel
def sparse_distances(
    points: Entries, targets: SparseTargets, labels: Indices, out: Doubles
) -> None:
    for row in range(len(out)):
        out[row] = _distance(points, row, targets, labels[row])


@inline
def _nearest(points: Entries, row: int, targets: SparseTargets, scores: Singles, top: float) -> int:
    """Estimate all distances in float32, and compare exactly those that could be the least."""
    start, end = np.uint64(points.offsets[row]), np.uint64(points.offsets[row + 1])
    groups, doubled, scale = np.uint64(len(scores) - 1), targets.doubled, targets.scale
    last, square, least = np.uint64(len(points.columns) - 1), 0.0, splat(FAR * FAR)
    for group in range(groups):
        score, square = load(doubled, np.uint64(len(doubled)) - groups + group), 0.0
        for entry in range(start, end):
            ahead = points.columns[min(entry + np.uint64(_AHEAD), last)]
            prefetch(doubled[ahead * groups + group], 0)
            value = points.values[entry] * scale
            centers = load(doubled, points.columns[entry] * groups + group)
            score = multiply_add(splat(np.float32(value)), centers, score)
            square += value * value
        store(scores, group, 0, score)
        least = lesser(least, score)
    store(scores, groups, 0, least)
    best = FAR * FAR
    for lane in range(LANES):
        best = lesser(best, scores[groups, lane])
    # Each of two scores is off by at most (entries + 4) 2^-24 (2 |x| |c| + |c|^2).
    error = (signed(end - start) + 8) * 2.0**-22 * (square + 2 * top) + UNDERFLOW
    limit, label, nearest = splat(np.float32(best + error)), -1, -1.0
    for group in range(groups):
        lanes = at_most(load(scores, group), limit)
        while lanes:
            center = signed(group) * LANES + lowest_bit(lanes)
            lanes &= lanes - 1
            if label < 0:
                label = center
            elif center < len(targets.exact):
                nearest = _distance(points, row, targets, label) if nearest < 0 else nearest
                distance = _distance(points, row, targets, center)
                if distance < nearest:
                    label, nearest = center, distance
    return label


@lean_kernel
def assign_sparse(
    points: Entries,
    targets: SparseTargets,
    labels: Indices,
    totals: ClusterSums,
    scores: Singles,
    stop: NDArray[np.uint8],
) -> None:
    """Bring labels, which start as k, and sums up to date. `scores` is (groups + 1, LANES).

    Once `stop` is set it returns early, and leaves both unfit for any use.
    """
    (k, dims), (sums, weights, rounders), top = targets.exact.shape, totals, 0.0
    for square in targets.squares:
        top = max(top, square * targets.scale * targets.scale)
    for row in range(len(labels)):
        if stopped(stop):
            break
        old, label = signed(labels[row]), _nearest(points, row, targets, scores, top)
        labels[row] = label
        if old == label or not len(sums):
            continue
        weight = weights[row] if len(weights) else 1.0
        for leaving in range(2 if old < k else 1):
            cluster, change = (old, -weight) if leaving else (label, weight)
            add_value(sums, cluster, dims, rounders[0] * change, rounders)
            for entry in range(points.offsets[row], points.offsets[row + 1]):
                value = points.values[entry] * change
                add_value(sums, cluster, points.columns[entry], value, rounders)
