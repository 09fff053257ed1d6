"""The search on few points, where a better optimum is worth some more milliseconds."""

import numpy as np

from orebody._support.arrays import frozen
from orebody._support.simd import LANES
from orebody._support.threads import each
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.kernels.swaps import Grouping, SwapSpace, search_swaps
from orebody.clusters.points import SampledPoints
from orebody.clusters.sparse import dense

FEW_ROWS = 5000
_LONGEST_ROUND = 1 << 23
_SPARE_WORK = 6_000_000
"""About a millisecond, which buys the smallest inputs many more rounds."""


def _round_work(sample: SampledPoints, k: int) -> int:
    """In multiplications, roughly."""
    return (sample.shape.rows + 2 * LANES) * (sample.shape.dims + 2) * (k + 8)


def _rounds(sample: SampledPoints, k: int) -> int:
    """Wide points get fewer, as each takes longer, and few centers have few optima to try."""
    rounds = min(170, 9000 // (sample.shape.dims + 36)) + _SPARE_WORK // _round_work(sample, k)
    return max(8, min(rounds, 12 * k * k))


def suits_polishing(sample: SampledPoints, k: int) -> bool:
    return (
        sample.shape.entries is None
        and k < sample.shape.rows <= FEW_ROWS
        and _round_work(sample, k) <= _LONGEST_ROUND
    )


def polished(sample: SampledPoints, starts: list[Doubles], random: np.random.Generator) -> Doubles:
    """The best centers that swaps reach from any of the starts, each searched on a thread."""
    (values, weights, *_), k = sample.block, len(starts[0])
    points = dense(values) - starts[0][0]
    scale = np.abs(points).max()
    points /= scale
    weights = np.maximum(weights / np.sort(weights)[len(weights) // 2], 1e-12)
    rounds = _rounds(sample, k)
    searches = [
        (_space(points, weights, k), _grouping(points, k), _grouping(points, k)) for _ in starts
    ]
    for start, (_, _, trial) in zip(starts, searches, strict=True):
        trial.labels[:] = sample.labels(sample.tracker(start))
    calls = [(*search, random.random((rounds // 2, 3)), rounds) for search in searches]
    costs = each(lambda call: search_swaps(*call), calls, sample.limits.threads)
    # Searches often find the same clusters, and rounding must not decide how those are numbered.
    centers = searches[int(np.argmax(np.array(costs) <= min(costs) * (1 + 1e-9)))][1].centers
    return np.asarray(np.nan_to_num(centers).clip(-1, 1) * scale + starts[0][0])


def _grouping(points: Doubles, k: int) -> Grouping:
    rows, dims = points.shape
    runners_up = np.zeros((-(-rows // LANES), LANES), np.uint32)
    return Grouping(np.zeros(rows, np.uint32), runners_up, np.zeros((k, dims)), np.zeros(k))


def _space(points: Doubles, weights: Doubles, k: int) -> SwapSpace:
    rows, dims = points.shape
    tiles = -(-rows // LANES)
    padded = np.zeros((tiles * LANES, dims), np.float32)
    padded[:rows] = points
    return SwapSpace(
        points=frozen(points),
        weights=weights,
        tiles=frozen(padded.reshape(tiles, LANES, dims).transpose(0, 2, 1)).reshape(-1, LANES),
        distances=np.empty((tiles * k, LANES), np.float32),
        measured=np.full((k, dims), np.inf, np.float32),
        shifted=np.empty(k, np.bool_),
        discounts=np.empty(k, np.float32),
        lanes=np.empty((2, LANES), np.float32),
        running_costs=np.empty(rows),
        worths=np.empty(k),
    )
