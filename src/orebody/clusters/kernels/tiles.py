"""From a tile's estimated scores, a row for each rival, to its exact labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lowest_bit, prefetch
from orebody._support.simd import LANES, at_most, greater, if_less, lesser, load, splat, store
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles, Values
from orebody.clusters.kernels.bounds import DOWN, FAR, UP
from orebody.clusters.kernels.estimates import (
    QUAD,
    STRETCH,
    UNDERFLOW,
    ByteOperands,
    Targets,
    bracket,
    fetch_stretch,
)
from orebody.clusters.kernels.exact import squared_distance

LABEL, SPARE = range(2)
UPPER, LOWER, _LIMIT = range(3)
_LEAST = 2
_FEW_QUADS = 3


class Tile(NamedTuple):
    """Scratch space to work on LANES points, one in each column."""

    rivals: Indices
    """The centers to choose from, ascending, padded to whole quads."""
    scores: Singles
    coordinates: Singles
    """One stretch of them."""
    found: Indices
    """(2, LANES): each lane's LABEL, and a SPARE row."""
    squares: Singles
    """(3, LANES): each lane's UPPER and LOWER bounds, squared."""
    exact: Doubles
    """(3, LANES): the same in float64, and the LEAST lower bound."""
    close: NDArray[np.int64]
    pairs: NDArray[np.int64]

    @staticmethod
    def empty(k: int, dims: int) -> "Tile":
        quads = -(-k // QUAD)
        return Tile(
            rivals=np.empty(quads * QUAD, np.uint32),
            scores=np.empty((quads * QUAD, LANES), np.float32),
            coordinates=np.empty((min(dims, STRETCH), LANES), np.float32),
            found=np.empty((2, LANES), np.uint32),
            squares=np.empty((3, LANES), np.float32),
            exact=np.empty((3, LANES)),
            close=np.empty(quads, np.int64),
            pairs=np.empty(quads * QUAD * LANES, np.int64),
        )


@inline
def _rank(score: Any, name: Any, best: Any, second: Any, names: Any) -> tuple[Any, Any, Any]:
    names = if_less(score, best, splat(np.uint32(name)), names)
    return lesser(score, best), lesser(second, greater(score, best)), names


@inline
def _least_of_quad(scores: Singles, quad: int) -> Any:
    first = quad * QUAD
    a, b = load(scores, first), load(scores, first + 1)
    return lesser(lesser(a, b), lesser(load(scores, first + 2), load(scores, first + 3)))


@inline
def best_two(tile: Tile, quads: int) -> tuple[Any, Any]:
    """Each lane's least two scores. Unless they tie, the center with the least becomes its label.

    The second differs from the least in its quad or in its place there. So it is enough to rank
    the least of each quad, and the least at each place.
    """
    scores, found = tile.scores, tile.found
    far, none = splat(FAR * FAR), splat(np.uint32(0))
    best, second, names = far, far, none
    if quads <= _FEW_QUADS:
        for place in range(quads * QUAD):
            score = load(scores, place)
            best, second, names = _rank(score, tile.rivals[place], best, second, names)
        store(found, LABEL, 0, names)
        return best, second
    for quad in range(quads):
        best, second, names = _rank(_least_of_quad(scores, quad), quad * QUAD, best, second, names)
    store(found, SPARE, 0, names)
    best = far
    # With a constant count, LLVM would unroll this loop and take its vectors apart.
    for member in range(min(QUAD, len(scores))):
        least = load(scores, member)
        for quad in range(1, quads):
            least = lesser(least, load(scores, quad * QUAD + member))
        best, second, names = _rank(least, member, best, second, names)
    store(found, LABEL, 0, names)
    for lane in range(LANES):
        found[LABEL, lane] = tile.rivals[np.uint64(found[SPARE, lane] + found[LABEL, lane])]
    return best, second


@inline
def _list_contenders(tile: Tile, quads: int, limits: Any, unsure: int) -> Any:
    """List, as center * LANES + lane, the scores of `unsure` lanes that are within `limits`."""
    close = pairs = np.uint64(0)
    for quad in range(quads):
        lanes = at_most(_least_of_quad(tile.scores, quad), limits) & unsure
        tile.close[close] = quad << LANES | lanes
        close += np.uint64(lanes != 0)
    store(tile.squares, _LIMIT, 0, limits)
    for entry in tile.close[:close]:
        quad, lanes = entry >> LANES, entry & ((1 << LANES) - 1)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            for member in range(QUAD):
                score = tile.scores[np.uint64(quad * QUAD + member), np.uint64(lane)]
                tile.pairs[pairs] = (
                    np.int64(tile.rivals[np.uint64(quad * QUAD + member)]) * LANES + lane
                )
                pairs += np.uint64(score <= tile.squares[_LIMIT, np.uint64(lane)])
    return pairs


@inline
def narrow(
    coded: ByteOperands, rows: Indices, tile: Tile, quads: int, limits: Any, unsure: int
) -> int:
    """Like `settle`, from finer bytes and not the points. Returns the lanes still unsure."""
    found, exact, squares, lanes = tile.found, tile.exact, tile.squares, unsure
    count = coded.points.words.shape[1] // LANES
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for part in range(rows[lane] * count, (rows[lane] + 1) * count):
            prefetch(coded.points.rests[np.uint64(part)], 0)
        exact[_LEAST, lane] = exact[LOWER, lane] = np.inf
    for pair in tile.pairs[: _list_contenders(tile, quads, limits, unsure)]:
        center, place = np.uint64(pair // LANES), np.uint64(pair % LANES)
        (lower, upper), least = bracket(coded, rows[place], center), exact[_LEAST, place]
        found[LABEL, place] = center if lower < least else found[LABEL, place]
        exact[UPPER, place] = upper if lower < least else exact[UPPER, place]
        exact[LOWER, place] = lesser(exact[LOWER, place], greater(least, lower))
        exact[_LEAST, place] = lesser(least, lower)
    lanes = unsure
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        if exact[UPPER, lane] < exact[LOWER, lane]:
            unsure ^= 1 << lane
            others = lesser(np.float64(squares[UPPER, lane]), exact[LOWER, lane])
            squares[LOWER, lane] = others * DOWN - UNDERFLOW
            squares[UPPER, lane] = exact[UPPER, lane] * UP
    return unsure


@inline
def settle(
    points: Values,
    rows: Indices,
    targets: Targets,
    tile: Tile,
    quads: int,
    limits: Any,
    unsure: int,
) -> int:
    """In the `unsure` lanes, compare exactly the rivals that score within `limits`. Counts them."""
    found, exact, squares, lanes = tile.found, tile.exact, tile.squares, unsure
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        fetch_stretch(points, rows[lane], 0)
        exact[UPPER, lane] = exact[LOWER, lane] = np.inf
    pairs = _list_contenders(tile, quads, limits, unsure)
    for pair in tile.pairs[:pairs]:
        center, place = np.uint64(pair // LANES), np.uint64(pair % LANES)
        distance = squared_distance(points, rows[place], targets.exact, center)
        best = exact[UPPER, place]
        found[LABEL, place] = center if distance < best else found[LABEL, place]
        exact[LOWER, place] = lesser(exact[LOWER, place], greater(best, distance))
        exact[UPPER, place] = lesser(best, distance)
    scale = targets.scale * targets.scale
    while unsure:
        lane = lowest_bit(unsure)
        unsure &= unsure - 1
        # The rivals that were left out lie beyond the estimated upper bound.
        others = lesser(np.float64(squares[UPPER, lane]), exact[LOWER, lane] * scale)
        squares[LOWER, lane] = others * DOWN - UNDERFLOW
        squares[UPPER, lane] = exact[UPPER, lane] * scale * UP + UNDERFLOW
    return int(np.int64(pairs))
