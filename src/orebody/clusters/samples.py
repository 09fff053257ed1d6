"""Bounded samples. They depend on the seed and the rows, not on how the rows are partitioned."""

from collections.abc import Iterable

import numpy as np

from orebody._support.arrays import frozen
from orebody.clusters import passes
from orebody.clusters.blocks import Block
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.lloyd import lloyd
from orebody.clusters.points import Points, Sample

Random = np.random.Generator


def evenly(points: Points, size: int, random: Random) -> Block:
    """About `size` rows, drawn in proportion to their weights; or all, if there are no more."""
    rate = size / points.mass if points.shape.rows > size else np.inf
    return _joined(points, points.run(passes.draw_evenly, _key(random), np.array([rate])))


def coreset(points: Points, rough: Doubles, size: int, random: Random) -> Sample:
    """About `size` weighted rows on which any centers cost about what they do on all the rows.

    Half are spread over the `rough` clusters equally and half in proportion to cost, so that a
    small, distant group is not missed as it would be by an even draw.
    """
    tracker = points.tracker(rough)
    fit = lloyd(points, tracker)
    shares = np.append(fit.masses * np.count_nonzero(fit.masses), fit.cost)
    rates = np.divide(size / 2, shares, np.zeros_like(shares), where=shares > 1e-290)
    drawn = points.run(passes.draw_by_cost, _key(random), tracker, rates)
    return Sample(distinct(_joined(points, drawn)), points.room)


def distinct(block: Block) -> Block:
    """Merge equal rows, and put them in an order that does not depend on the one they came in."""
    bits = np.add(block.values, 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= np.cumprod(np.full(bits.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    values, weights, *_ = block.take(np.argsort(bits.sum(axis=1), kind="stable"))
    firsts = np.flatnonzero(np.append(True, (values[1:] != values[:-1]).any(axis=1)))
    return Block(frozen(values[firsts]), frozen(np.add.reduceat(weights, firsts)))


def _key(random: Random) -> Doubles:
    return np.array([random.integers(1 << 53)], np.float64)


def _joined(points: Points, blocks: Iterable[Doubles]) -> Block:
    rows = np.vstack(list(blocks))
    return Block(frozen(rows[:, :-1], points.shape.dtype), frozen(rows[:, -1]))
