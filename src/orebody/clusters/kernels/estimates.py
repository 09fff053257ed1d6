"""Quick estimates of squared distances, with proven error, for a tile of points at a time.

They work in a *frame*: coordinates less an origin among the centers, times a power of two that
keeps float32 in range. For a point x and a center c there,

    score + (1 - slop) |x|^2   <=   |x - c|^2   <=   the same + 2 blur |c| + slop-sized terms,

where `slop` covers float32 rounding, and `blur` the rounding of coordinates to bytes, if used.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, kernel, lean_kernel
from orebody._support.simd import (
    dot_bytes,
    gather,
    lesser,
    load,
    multiply_add,
    singles,
    splat,
    store,
    viewed_as_singles,
)
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles, Values
from orebody.clusters.kernels.bounds import UP
from orebody.clusters.kernels.exact import squared_distance

SQUARE, STEP, ERROR, LENGTH = range(4)
"""Columns of `ByteVectors.facts`: squared length, byte step, rounding error and length."""

UNDERFLOW = np.float32(2.0**-100)
"""A margin for squares too small for float32."""
QUAD = 4
"""Rivals that are scored together. Their four rows of scores are followed by a row of minima."""

# An int32 sum that starts at these bits reads as the float32 _OFFSET + sum, with no conversion,
# while it stays below 2^22 in size. ByteVectors vectors are kept short enough for that.
_OFFSET_BITS, _OFFSET = np.int32(0x4B400000), np.float32(1.5 * 2**23)
_LONGEST_CODE = 1800
MOST_CODED_DIMS = 1 << 16


class Targets(NamedTuple):
    """One iteration's centers, in every form that a pass needs."""

    exact: Doubles
    """(k, d)"""
    origin: Doubles
    """(d,)"""
    scale: float
    slop: np.float32
    doubled: Singles
    """(k + 1, d): -2c. The last center pads lists of rivals, and is infinitely far."""
    bias: Singles
    """(k + 1,): (1 - slop) |c|^2"""
    apart: Singles
    """(k, k): squared distances between the centers, or empty if they are not kept."""


class ByteVectors(NamedTuple):
    """Vectors of the frame, rounded to signed bytes."""

    words: NDArray[np.int32]
    """(n, ceil(d / 4))"""
    facts: Singles
    """(n, 4)"""


@lean_kernel
def aim(targets: Targets) -> None:
    """Fill in `doubled` and `bias`."""
    for center in range(len(targets.exact)):
        square = 0.0
        for dim in range(len(targets.origin)):
            value = (targets.exact[center, dim] - targets.origin[dim]) * targets.scale
            targets.doubled[center, dim] = -2 * value
            square += value * value
        targets.bias[center] = (1 - targets.slop) * square
    targets.bias[-1] = np.inf


@kernel
def encode(
    points: Values, origin: Doubles, scale: float, codes: NDArray[np.int8], facts: Singles
) -> None:
    """Round each point to bytes, in steps of 1/127 of its largest coordinate."""
    dims = len(origin)
    work = np.zeros((3, dims))
    true, rounded, zero = 0, 1, 2
    bits = work.view(np.int64)
    for row in range(len(points)):
        for dim in range(dims):
            work[true, dim] = (points[row, dim] - origin[dim]) * scale
        # As integers, because LLVM vectorizes their maximum and not that of floats.
        largest = 0
        for dim in range(dims):
            largest = max(largest, bits[true, dim] & 0x7FFFFFFFFFFFFFFF)
        bits[rounded, 0] = largest
        square = squared_distance(work, true, work, zero)
        step = max(work[rounded, 0] / 127, np.sqrt(square) / _LONGEST_CODE, 2.0**-20)
        # Twenty bits are enough, and leave room to multiply by _OFFSET exactly.
        work[rounded, 0] = step
        bits[rounded, 0] &= -1 << 32
        step = work[rounded, 0]
        for dim in range(dims):
            code = np.rint(work[true, dim] * (1 / step))
            codes[row, dim], work[rounded, dim] = np.int32(code), code * step
        facts[row, SQUARE], facts[row, STEP] = square, step
        facts[row, ERROR] = np.sqrt(squared_distance(work, true, work, rounded)) * UP
        facts[row, LENGTH] = np.sqrt(square) * UP


@inline
def _store_quad(scores: Singles, first: int, a: Any, b: Any, c: Any, d: Any) -> None:
    row = first + first // QUAD
    store(scores, row, 0, a)
    store(scores, row + 1, 0, b)
    store(scores, row + 2, 0, c)
    store(scores, row + 3, 0, d)
    store(scores, row + QUAD, 0, lesser(lesser(a, b), lesser(c, d)))


@inline
def score_singles(
    points: Values, rows: Indices, targets: Targets, rivals: Indices, tile: Singles, scores: Singles
) -> Any:
    """Write a row of `scores` for each rival, whose number is a multiple of 4. Returns |x|^2."""
    like_points = points.dtype.type
    squares, scale = splat(np.float32(0)), splat(like_points(targets.scale))
    dims = np.uint64(points.shape[1])
    for dim in range(dims):
        shift = splat(like_points(-targets.origin[dim] * targets.scale))
        x = singles(multiply_add(gather(points, rows, dim), scale, shift))
        squares = multiply_add(x, x, squares)
        store(tile, dim, 0, x)
    doubled, bias = targets.doubled, targets.bias
    for first in range(0, len(rivals), QUAD):
        a, b, c, d = rivals[first], rivals[first + 1], rivals[first + 2], rivals[first + 3]
        to_a, to_b, to_c, to_d = splat(bias[a]), splat(bias[b]), splat(bias[c]), splat(bias[d])
        for dim in range(dims):
            x = load(tile, dim)
            to_a = multiply_add(x, splat(doubled[a, dim]), to_a)
            to_b = multiply_add(x, splat(doubled[b, dim]), to_b)
            to_c = multiply_add(x, splat(doubled[c, dim]), to_c)
            to_d = multiply_add(x, splat(doubled[d, dim]), to_d)
        _store_quad(scores, first, to_a, to_b, to_c, to_d)
    return squares


class ByteOperands(NamedTuple):
    """Points and centers as bytes, which multiply four times as fast as float32."""

    points: ByteVectors
    centers: ByteVectors
    coarseness: np.float32
    """The centers' greatest rounding error, relative to their length."""
    tile: NDArray[np.int32]


@inline
def _score(
    dots: Any, per_unit: Any, blur: Any, centers: ByteVectors, bias: Singles, center: Any
) -> Any:
    step = centers.facts[center, STEP]
    score = multiply_add(viewed_as_singles(dots), splat(-step), splat(_OFFSET * step))
    score = multiply_add(blur, splat(-centers.facts[center, LENGTH]), score)
    return multiply_add(per_unit, splat(bias[center]), score)


@inline
def score_bytes(
    coded: ByteOperands, rows: Indices, bias: Singles, rivals: Indices, scores: Singles
) -> tuple[Any, Any, Any]:
    """As `score_singles`, from bytes. Returns |x|^2, the blur, and the unit of blur and scores."""
    facts, words, tile = coded.points.facts, coded.centers.words, coded.tile
    width = np.uint64(words.shape[1])
    for word in range(width):
        store(tile, word, 0, gather(coded.points.words, rows, word))
    steps, errors = gather(facts, rows, STEP), gather(facts, rows, ERROR)
    squares, per_unit = gather(facts, rows, SQUARE), splat(np.float32(0.5)) / steps
    # By Cauchy-Schwarz, rounding x and then c each moves x.c by a multiple of |c| at most.
    blur = multiply_add(gather(facts, rows, LENGTH) + errors, splat(coded.coarseness), errors)
    blur = (blur + blur) * per_unit
    for first in range(0, len(rivals), QUAD):
        a, b, c, d = rivals[first], rivals[first + 1], rivals[first + 2], rivals[first + 3]
        to_a = to_b = to_c = to_d = splat(_OFFSET_BITS)
        for word in range(width):
            x = load(tile, word)
            to_a = dot_bytes(x, splat(words[a, word]), to_a)
            to_b = dot_bytes(x, splat(words[b, word]), to_b)
            to_c = dot_bytes(x, splat(words[c, word]), to_c)
            to_d = dot_bytes(x, splat(words[d, word]), to_d)
        _store_quad(
            scores,
            first,
            _score(to_a, per_unit, blur, coded.centers, bias, a),
            _score(to_b, per_unit, blur, coded.centers, bias, b),
            _score(to_c, per_unit, blur, coded.centers, bias, c),
            _score(to_d, per_unit, blur, coded.centers, bias, d),
        )
    return squares, blur, steps + steps
