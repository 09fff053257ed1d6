"""One exact assignment pass: bounds skip points, estimates skip centers, float64 settles the rest.

Bounds and estimates only ever rule out a center that is strictly farther than another, so labels
are those of comparing every `squared_distance`, with ties to the lower index.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import helper, inline, lean_kernel, prefetch, stopped
from orebody._support.simd import (
    LANES,
    at_most,
    gather,
    greater,
    lesser,
    load,
    multiply_add,
    root,
    splat,
    store,
)
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles, Values
from orebody.clusters.kernels.bounds import (
    FAR,
    UP,
    DistanceBounds,
    follow_centers,
    group,
    guess_radii,
    list_rivals,
    loosen,
)
from orebody.clusters.kernels.estimates import (
    LENGTH,
    QUAD,
    UNDERFLOW,
    ByteOperands,
    Targets,
    score_bytes,
    score_singles,
)
from orebody.clusters.kernels.exact import add_row
from orebody.clusters.kernels.tiles import (
    LABEL,
    LOWER,
    SPARE,
    UPPER,
    Tile,
    best_two,
    narrow,
    settle,
)

_UNGROUPED_BLOCK = 4096


class ClusterSums(NamedTuple):
    """Each cluster's sum, kept up to date as points move. See `add_row`."""

    sums: Doubles
    weights: Doubles
    rounders: Doubles


class RowQueue(NamedTuple):
    """Scratch space to line up one block's doubtful rows."""

    doubtful: Indices
    """Two tiles longer than a block. Whatever is left over in it is some row's number."""
    grouped: Indices
    ends: Indices
    radii: Singles
    steps: Singles

    @staticmethod
    def empty(rows: int, k: int) -> "RowQueue":
        # A block's bounds stay in cache, yet each cluster has enough rows in it to fill tiles.
        block = min(rows, max(1 << 15, 256 * k))
        return RowQueue(
            doubtful=np.zeros(block + 2 * LANES, np.uint32),
            grouped=np.zeros(block + 2 * LANES, np.uint32),
            ends=np.empty(k, np.uint32),
            radii=np.zeros(k, np.float32),
            steps=np.empty((4, k), np.float32),
        )


class _Batch(NamedTuple):
    """Doubtful rows that share their rivals."""

    rows: Indices
    """Those of later batches follow, to be fetched ahead."""
    size: int
    quads: int
    beyond: np.float32
    """The least distance from the rows' present center to one that is no rival."""


@inline
def _label_tile(
    points: Values,
    coded: ByteOperands | None,
    targets: Targets,
    tile: Tile,
    quads: int,
    rows: Indices,
    live: int,
) -> int:
    """Find the labels and bounds of the tile's first `live` rows. Counts exact comparisons."""
    rivals, slop = tile.rivals[: quads * QUAD], targets.slop
    if coded is None:
        squares = score_singles(points, rows, targets, rivals, tile.coordinates, tile.scores)
        unit = splat(np.float32(1))
    else:
        squares, blur, unit = score_bytes(coded, rows, rivals, tile.scores)
    best, second = best_two(tile, quads)
    if coded is not None:
        lengths = gather(coded.centers.facts, tile.found[LABEL], LENGTH)
        best = multiply_add(blur + blur, lengths, best)
    # The winner's share of the slop is bounded through |c|^2 <= 2 |x|^2 + 2 |x - c|^2.
    upper = multiply_add(squares, splat(np.float32(1 + 6 * slop)), best * unit + splat(UNDERFLOW))
    upper = upper * splat(np.float32(1 / (1 - 6 * slop)))
    base = multiply_add(squares, splat(np.float32(1 - slop)), splat(-UNDERFLOW))
    store(tile.squares, UPPER, 0, upper)
    store(tile.squares, LOWER, 0, multiply_add(second, unit, base))
    limits = (upper - base) / unit
    unsure = at_most(second, limits) & ((1 << live) - 1)
    if coded is not None and unsure:
        unsure = narrow(coded, rows, tile, quads, limits, unsure)
    return settle(points, rows, targets, tile, quads, limits, unsure) if unsure else 0


@inline
def _record(
    points: Values,
    coded: ByteOperands | None,
    tile: Tile,
    rows: Indices,
    beyond: Any,
    bounds: DistanceBounds,
    totals: ClusterSums,
) -> None:
    """Keep the tile's labels and bounds, and move the sums of the rows that changed cluster."""
    found, new = tile.found, tile.squares
    if not len(totals.sums):
        # Points that are only labelled get no second pass, and need no bounds.
        for lane in range(np.uint64(len(rows))):
            bounds.labels[rows[lane]] = found[LABEL, lane]
        return
    store(new, UPPER, 0, root(load(new, UPPER) * splat(UP)))
    store(new, LOWER, 0, root(greater(load(new, LOWER), splat(np.float32(0)))))
    moved = np.uint64(0)
    for lane in range(np.uint64(len(rows))):
        row = rows[lane]
        bounds.lower[row] = lesser(new[LOWER, lane], beyond - bounds.upper[row])
        bounds.upper[row] = new[UPPER, lane]
        found[SPARE, moved] = lane
        moved += np.uint64(found[LABEL, lane] != bounds.labels[row])
    if coded is not None:
        # Only their bytes have been read.
        for lane in found[SPARE, :moved]:
            for column in range(0, points.shape[1], 64 // points.itemsize):
                prefetch(points[rows[lane]], column)
    for lane in found[SPARE, :moved]:
        row, label = rows[lane], found[LABEL, lane]
        old, bounds.labels[row] = bounds.labels[row], label
        weight = totals.weights[row] if len(totals.weights) else 1.0
        for leaving in range(2 if old < len(bounds.centers) else 1):
            cluster, change = (old, -weight) if leaving else (label, weight)
            add_row(totals.sums, cluster, points, row, change, totals.rounders)


@helper
def _search(
    points: Values,
    coded: ByteOperands | None,
    targets: Targets,
    bounds: DistanceBounds,
    totals: ClusterSums,
    tile: Tile,
    batch: _Batch,
) -> int:
    """Label a batch a tile at a time, fetching the next tile's points meanwhile."""
    compared = 0
    for start in range(0, batch.size, LANES):
        live = min(LANES, batch.size - start)
        rows = batch.rows[start:]
        if coded is not None:
            for row in rows[live : live + LANES]:
                for word in range(0, coded.points.words.shape[1], LANES):
                    prefetch(coded.points.words[row], word)
                prefetch(coded.points.facts[row], 0)
        compared += _label_tile(points, coded, targets, tile, batch.quads, rows, live)
        _record(points, coded, tile, rows[:live], batch.beyond, bounds, totals)
    return compared


@lean_kernel
def assign(
    points: Values,
    coded: ByteOperands | None,
    targets: Targets,
    bounds: DistanceBounds,
    totals: ClusterSums,
    queue: RowQueue,
    tile: Tile,
    stop: NDArray[np.uint8],
) -> tuple[int, int]:
    """Bring labels, bounds and sums up to date. Counts the estimates and the exact comparisons.

    Once `stop` is set it returns early, and leaves all three unfit for any use.
    """
    k, apart, scored, compared = len(targets.exact), targets.apart, 0, 0
    fresh = bounds.labels[0] == k
    if not fresh:
        guess_radii(bounds, queue.radii)
    distant = follow_centers(bounds, targets.exact, targets.scale, apart, queue.radii, queue.steps)
    # Sorting rows by cluster pays if that rules out a good share of the centers.
    grouping = not fresh and distant > k * (k // 4 + 10)
    block = len(queue.doubtful) - 2 * LANES
    block = block if grouping else min(block, _UNGROUPED_BLOCK)
    for start in range(0, len(points), block):
        if stopped(stop):
            break
        count = min(block, len(points) - start)
        if fresh:
            for offset in range(count):
                queue.doubtful[offset] = start + offset
        else:
            count = loosen(bounds, queue.steps, start, start + count, queue.doubtful)
        if grouping:
            group(bounds, queue.doubtful[:count], queue.grouped, queue.ends, queue.radii)
        rows, first = queue.grouped if grouping else queue.doubtful, 0
        for own in range(k if grouping else 1):
            end = int(queue.ends[own]) if grouping else count
            if end == first:
                continue
            if grouping:
                rivals, beyond = list_rivals(apart, own, queue.radii[own], tile.rivals)
            else:
                rivals, beyond = k, FAR
                for center in range(k):
                    tile.rivals[center] = center
            quads = -(-rivals // QUAD)
            for padding in range(rivals, quads * QUAD):
                tile.rivals[padding] = k
            batch = _Batch(rows[first:], end - first, quads, beyond)
            compared += _search(points, coded, targets, bounds, totals, tile, batch)
            scored, first = scored + batch.size * rivals, end
    return scored, compared
