"""Distances and sums of sparse points, in time that depends only on the values that they store.

The distance that defines an answer is |c|^2 + sum(x (x - 2c)), added up in the order of the
columns, which makes it exactly 0 from a point to itself.

A center's *score* is that distance less |x|^2, and a point's *margin* is how much more any other
center scores than its own. When a center moves by s, its score changes by the change in |c|^2 and
by at most 2 |x| |s| besides. A point whose margin outlasts that keeps its center, unscored.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import (
    inline,
    intrinsic,
    lean_kernel,
    lowest_bit,
    prefetch,
    signed,
    stopped,
)
from orebody._support.simd import (
    LANES,
    Vector,
    at_most,
    if_less,
    least_lane,
    lesser,
    load,
    multiply_add,
    splat,
    store,
)
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles
from orebody.clusters.kernels.assign import ClusterSums
from orebody.clusters.kernels.bounds import DOWN, FAR, UP
from orebody.clusters.kernels.estimates import UNDERFLOW
from orebody.clusters.kernels.exact import add_value, squared_distance

_MARGIN, _LENGTH = range(2)
_CACHED_CELLS = 1 << 18
"""So many float32 stay in the processor's cache, and need no fetching ahead."""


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
    width: int
    """k, padded to whole groups of LANES centers. Very few take less, so as to stay in cache."""
    doubled: Singles
    """`width` cells of -2c for each column; LANES zeros; and |c|^2 in whole groups."""
    nonzero: NDArray[np.uint16]
    """(d * groups,): for each column and group, a bit for each center that is not 0 there."""


class Margins(NamedTuple):
    """What a partition remembers from one iteration to the next, and scratch space."""

    labels: Indices
    """(n,): k until the first pass."""
    bounds: Singles
    """(n, 2): at most each point's MARGIN, and at least its LENGTH, both scaled."""
    wear: Doubles
    """(k, 2): what a cluster's margins give way by, in all and for each unit of length."""
    doubtful: Indices
    """Whatever is left over in it is some row's number."""
    scores: Singles
    """(groups, LANES)"""


@lean_kernel
def aim_sparse(targets: SparseTargets) -> None:
    """Fill in `squares` and `nonzero`, which start at 0, and `doubled`."""
    (k, dims), scale = targets.exact.shape, targets.scale
    groups = -(-k // LANES)
    for group in range(groups):
        centers, squares = targets.exact[group * LANES :], targets.squares[group * LANES :]
        live = np.uint64(min(LANES, len(centers)))
        for dim in range(np.uint64(dims)):
            place = dim * np.uint64(groups) + np.uint64(group)
            cell = dim * np.uint64(targets.width) + np.uint64(group * LANES)
            for lane in range(live):
                value = centers[lane, dim]
                squares[lane] += value * value
                targets.doubled[cell + lane] = -2 * scale * value
                targets.nonzero[place] |= np.uint16(np.uint64(value != 0) << lane)
        for lane in range(LANES):
            square = squares[lane] * scale * scale if lane < len(centers) else FAR * FAR
            targets.doubled[dims * targets.width + (1 + group) * LANES + lane] = square


@lean_kernel
def squared_lengths(centers: Doubles, squares: Doubles) -> None:
    """As `aim_sparse` adds them up."""
    for center in range(len(centers)):
        square = 0.0
        for value in centers[center]:
            square += value * value
        squares[center] = square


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


@lean_kernel
def measure_wear(before: SparseTargets, after: SparseTargets, wear: Doubles) -> None:
    """Write to `wear` how margins give way as the centers move from `before` to `after`."""
    scale, farthest, least_gain, top = after.scale, 0.0, np.inf, 0.0
    for center in range(len(wear)):
        shift = np.sqrt(squared_distance(before.exact, center, after.exact, center))
        gain = after.squares[center] - before.squares[center]
        wear[center, _MARGIN], wear[center, _LENGTH] = gain, shift
        farthest, least_gain = max(farthest, shift), min(least_gain, gain)
        top = max(top, after.squares[center], before.squares[center])
    for center in range(len(wear)):
        gain = wear[center, _MARGIN] - least_gain + top * 2.0**-40
        wear[center, _MARGIN] = gain * scale * scale * UP
        wear[center, _LENGTH] = 2 * (wear[center, _LENGTH] + farthest) * scale * UP


@inline
def _loosen(margins: Margins, start: int, end: int) -> int:
    """Update the margins of a range of rows. List and count those that might change cluster."""
    bounds, wear, count = margins.bounds, margins.wear, np.uint64(0)
    for row in range(np.uint64(start), np.uint64(end)):
        own = min(margins.labels[row], np.uint32(len(wear) - 1))
        worn = wear[own, _MARGIN] + wear[own, _LENGTH] * bounds[row, _LENGTH]
        bounds[row, _MARGIN] = margin = max(0.0, bounds[row, _MARGIN] * DOWN - worn)
        margins.doubtful[count] = row
        count += np.uint64(margin == 0)
    return signed(count)


@intrinsic(lambda cells, _: Vector(cells.dtype), lambda call: call.load(0, [call.index(1)], LANES))
def _load_from(cells: Any, start: Any) -> Any:
    return cells[start : start + LANES].copy()


@inline
def _score(
    points: Entries, row: Any, following: Any, targets: SparseTargets, scores: Singles
) -> tuple[Any, float]:
    """Estimate a row's `scores`, while fetching the centers' columns for the `following` row.

    Returns the least of them, and |x|^2. Lanes past the last center start so far away that what
    they read of the next columns does not matter.
    """
    start, end = np.uint64(points.offsets[row]), np.uint64(points.offsets[row + 1])
    doubled, width, scale = targets.doubled, np.uint64(targets.width), targets.scale
    lead, last = np.uint64(points.offsets[following]), np.uint64(len(points.columns) - 1)
    square, least = 0.0, splat(FAR * FAR)
    for group in range(len(scores)):
        first = np.uint64(group * LANES)
        score, square = _load_from(doubled, len(doubled) - scores.size + group * LANES), 0.0
        for entry in range(start, end):
            if len(doubled) > _CACHED_CELLS:
                prefetch(doubled, points.columns[min(lead + (entry - start), last)] * width + first)
            value = points.values[entry] * scale
            centers = _load_from(doubled, points.columns[entry] * width + first)
            score = multiply_add(splat(np.float32(value)), centers, score)
            square = multiply_add(value, value, square)
        store(scores, group, 0, score)
        least = lesser(least, score)
    return least_lane(least), square


@inline
def _settle(points: Entries, row: Any, targets: SparseTargets, scores: Singles, limit: Any) -> int:
    """The nearest of the centers that score within `limit`, by exact distances."""
    label, nearest, groups = 0, np.inf, np.uint64(len(scores))
    for group in range(groups):
        lanes = at_most(load(scores, group), limit)
        if lanes == 0:
            continue
        # Ties are mostly among centers that share no column with the row, and so need no sum.
        sharing, square = 0, 0.0
        for entry in range(np.uint64(points.offsets[row]), np.uint64(points.offsets[row + 1])):
            sharing |= signed(targets.nonzero[points.columns[entry] * groups + group])
            square += points.values[entry] * points.values[entry]
        while lanes:
            lane = lowest_bit(lanes)
            center, lanes = signed(group) * LANES + lane, lanes & (lanes - 1)
            distance = targets.squares[center] + square
            if sharing >> lane & 1:
                distance = _distance(points, row, targets, center)
            if distance < nearest:
                label, nearest = center, distance
    return label


@inline
def _nearest(
    points: Entries, row: Any, following: Any, targets: SparseTargets, margins: Margins, top: float
) -> int:
    """Find a row's label and its margin. `top` is the greatest scaled |c|^2."""
    scores, far = margins.scores, splat(FAR * FAR)
    best, square = _score(points, row, following, targets, scores)
    # Each of two scores is off by at most (entries + 4) 2^-24 (2 |x| |c| + |c|^2).
    entries = points.offsets[row + 1] - points.offsets[row]
    limit = np.float32(best + (entries + 8) * 2.0**-22 * (square + 2 * top) + UNDERFLOW)
    others, label, contenders = far, 0, 0
    for group in range(len(scores)):
        score = load(scores, group)
        others = lesser(others, if_less(splat(limit), score, score, far))
        lanes = at_most(score, splat(limit))
        if lanes:
            label = group * LANES + lowest_bit(lanes)
            contenders += 2 if lanes & (lanes - 1) else 1
    if contenders > 1:
        return _settle(points, row, targets, scores, splat(limit))
    margins.bounds[row, _MARGIN] = least_lane(others) - limit
    margins.bounds[row, _LENGTH] = np.sqrt(square) * UP + UNDERFLOW
    return label


@inline
def _add_entries(points: Entries, row: Any, cluster: int, sign: float, totals: ClusterSums) -> None:
    """As `add_row`, or with a `sign` of -1 undoing it."""
    sums, weights, rounders = totals
    weight = sign * weights[row] if len(weights) else sign
    add_value(sums, cluster, sums.shape[1] - 1, rounders[0] * weight, rounders)
    for entry in range(np.uint64(points.offsets[row]), np.uint64(points.offsets[row + 1])):
        add_value(sums, cluster, points.columns[entry], points.values[entry] * weight, rounders)


@lean_kernel
def assign_sparse(
    points: Entries,
    targets: SparseTargets,
    margins: Margins,
    totals: ClusterSums,
    stop: NDArray[np.uint8],
) -> None:
    """Bring labels, margins and sums up to date.

    Once `stop` is set it returns early, and leaves all three unfit for any use.
    """
    labels, doubtful, top = margins.labels, margins.doubtful, 0.0
    for square in targets.squares:
        top = max(top, square * targets.scale * targets.scale)
    block = len(doubtful) - 2
    for start in range(0, len(labels), block):
        for place in range(_loosen(margins, start, min(start + block, len(labels)))):
            if stopped(stop):
                return
            row, later = doubtful[place], points.offsets[doubtful[place + 2]]
            for entry in range(later, later + 32, 8):
                prefetch(points.columns, entry)
                prefetch(points.values, entry)
            old = signed(labels[row])
            labels[row] = label = _nearest(points, row, doubtful[place + 1], targets, margins, top)
            if old != label and len(totals.sums):
                for leaving in range(2 if old < len(targets.exact) else 1):
                    _add_entries(points, row, old if leaving else label, 1.0 - 2 * leaving, totals)
