"""Quick estimates of squared distances, with proven error, for a tile of points at a time.

They work in a *frame*: coordinates less an origin among the centers, times a power of two that
keeps float32 in range. For a point x and a center c there,

    score + (1 - slop) |x|^2   <=   |x - c|^2   <=   the same + 2 blur |c| + slop-sized terms,

where `slop` covers float32 rounding, and `blur` the rounding of coordinates to bytes, if used.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, kernel, lean_kernel, prefetch
from orebody._support.simd import (
    LANES,
    RUN,
    dot_bytes,
    gather,
    gather_four,
    load,
    load_run,
    multiply_add,
    singles,
    splat,
    splat_run,
    store,
    total,
    viewed_as_singles,
)
from orebody.clusters.kernels.aliases import Doubles, Indices, Singles, Values
from orebody.clusters.kernels.bounds import UP

SQUARE, STEP, ERROR, LENGTH = range(4)
"""Columns of `ByteVectors.facts`: squared length, byte step, rounding error and length."""

UNDERFLOW = np.float32(2.0**-100)
"""A margin for squares too small for float32."""
QUAD = 4
"""Rivals that are scored together."""
STRETCH = 128
"""Columns that are scored together. Their tile stays in the fastest cache, and adding up each
stretch on its own keeps the slop small however wide the points are."""

# An int32 sum that starts at these bits reads as the float32 _OFFSET + sum, with no conversion,
# while it stays below 2^22 in size. Byte vectors are kept short enough for that.
_OFFSET_BITS, _OFFSET = np.int32(0x4B400000), np.float32(1.5 * 2**23)
_LONGEST_CODE = 1800
_FINER = 254
_UNSEEN = 0.52
"""The most, in finer steps, that a byte and its rest leave of a coordinate."""
MOST_CODED_DIMS = 1 << 16


class Targets(NamedTuple):
    """One iteration's centers, in every form that a pass needs."""

    exact: Doubles
    """(k, d)"""
    shifts: Singles
    """(d,): added to scaled coordinates, they give those of the frame."""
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
    """(n, ceil(d / 4)), padded to whole vectors."""
    vectors: NDArray[np.int32]
    """(n * v, LANES): the same memory, with v rows for each point."""
    rests: NDArray[np.int32]
    """Like `vectors`: what rounding left over, as bytes again, in far finer steps."""
    facts: Singles
    """(n, 4)"""


@lean_kernel
def aim(targets: Targets) -> None:
    """Fill in `doubled` and `bias`."""
    for center in range(len(targets.exact)):
        square = 0.0
        for dim in range(len(targets.shifts)):
            value = targets.exact[center, dim] * targets.scale + targets.shifts[dim]
            targets.doubled[center, dim] = -2 * value
            square += value * value
        targets.bias[center] = (1 - targets.slop) * square
    targets.bias[-1] = np.inf


@inline
def _frame_row(points: Values, row: int, shifts: Doubles, scale: float, framed: Doubles) -> float:
    """Write a point's coordinates in the frame to `framed`, and return its squared length."""
    dims = points.shape[1]
    squares, whole = splat_run(0.0), dims - dims % RUN
    for dim in range(0, whole, RUN):
        run = multiply_add(load_run(points, row, dim), splat_run(scale), load_run(shifts, 0, dim))
        store(framed, 0, dim, run)
        squares = multiply_add(run, run, squares)
    square = total(squares)
    for last in range(np.uint64(whole), np.uint64(dims)):
        framed[0, last] = value = np.float64(points[row, last]) * scale + shifts[0, last]
        square += value * value
    return square


@inline
def _rounded(value: Any) -> tuple[Any, Any]:
    """The nearest whole number, as a float and as an integer. It is quicker than `np.rint`."""
    shifted = np.float32(value + _OFFSET)
    return shifted - _OFFSET, np.int32(shifted.view(np.int32) - _OFFSET_BITS)


@kernel
def encode(
    points: Values, shifts: Doubles, scale: float, codes: NDArray[np.int8], facts: Singles
) -> None:
    """Round each point to bytes, in steps of 1/127 of its largest coordinate in the frame.

    `shifts` is (1, d). `codes` is (2, n, d or more): the bytes, and then those of the rests.
    """
    dims = np.uint64(points.shape[1])
    precise, framed = np.empty(shifts.shape), np.empty(points.shape[1], np.float32)
    for row in range(len(points)):
        square = _frame_row(points, row, shifts, scale, precise)
        # As integers, because LLVM vectorizes their maximum and not that of floats.
        largest = left_over = np.int32(0)
        for dim in range(dims):
            framed[dim] = value = np.float32(precise[0, dim])
            largest = max(largest, np.int32(value.view(np.int32) & 0x7FFFFFFF))
        by_size, by_length = np.int32(largest).view(np.float32) / 127, square**0.5 / _LONGEST_CODE
        step = np.float32(max(by_size, by_length, 2.0**-20))
        # Twenty bits are enough, and leave room to multiply by _OFFSET exactly.
        step = np.int32(step.view(np.int32) & -8).view(np.float32)
        per_step = np.float32(1) / step
        for dim in range(dims):
            steps = framed[dim] * per_step
            whole, code = _rounded(steps)
            rest = _rounded((steps - whole) * np.float32(_FINER))[1]
            codes[0, row, dim], codes[1, row, dim] = code, rest
            left_over = np.int32(left_over + rest * rest)
        facts[row, SQUARE], facts[row, STEP] = square, step
        facts[row, ERROR] = (np.sqrt(left_over) + _UNSEEN * np.sqrt(dims)) / _FINER * step * UP
        facts[row, LENGTH] = np.sqrt(square) * UP


@inline
def _store_quad(matrix: NDArray[Any], first: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(matrix, first, 0, a)
    store(matrix, first + 1, 0, b)
    store(matrix, first + 2, 0, c)
    store(matrix, first + 3, 0, d)


@inline
def fetch_stretch(matrix: NDArray[Any], row: Any, start: int) -> None:
    prefetch(matrix[row], start)
    if matrix.shape[1] > 4:
        column, line = min(start + STRETCH, matrix.shape[1]) - 1, 64 // matrix.itemsize
        while column > start:
            prefetch(matrix[row], column)
            column -= line


@inline
def _fetch_column(points: Values, rows: Indices, column: int) -> None:
    for lane in range(LANES):
        prefetch(points[rows[lane]], column)


@inline
def _framed(values: Any, like: Any, targets: Targets, dim: Any) -> Any:
    """One coordinate of the points, whose type is `like`, in the frame."""
    return singles(
        multiply_add(values, splat(like(targets.scale)), splat(like(targets.shifts[dim])))
    )


@inline
def _fill_tile(
    points: Values, rows: Indices, targets: Targets, start: int, width: int, tile: Singles
) -> Any:
    """Put a stretch of the rows' coordinates in the tile. Returns the sum of their squares.

    Meanwhile it fetches what comes next: their next stretch, or the first of the rows after them.
    """
    like, squares, whole = points.dtype.type, splat(np.float32(0)), width - width % 4
    dims, line = points.shape[1], 64 // points.itemsize
    coming, ahead = (rows, start + width) if start + width < dims else (rows[LANES:], 0)
    end = min(ahead + STRETCH, dims)
    _fetch_column(points, coming, end - 1)
    for place in range(0, whole, 4):
        if place % line == 0 and ahead + place < end:
            _fetch_column(points, coming, ahead + place)
        four = gather_four(points, rows, start + place)
        for member in range(4):
            x = _framed(four[member], like, targets, np.uint64(start + place + member))
            squares = multiply_add(x, x, squares)
            store(tile, place + member, 0, x)
    for place in range(whole, width):
        x = _framed(gather(points, rows, start + place), like, targets, np.uint64(start + place))
        squares = multiply_add(x, x, squares)
        store(tile, place, 0, x)
    return squares


@inline
def _dot_quad(
    tile: Singles, doubled: Singles, quad: Any, start: int, width: int, sums: Any
) -> tuple[Any, Any, Any, Any]:
    """Add the tile's products with a stretch of four centers to their four `sums`."""
    (to_a, to_b, to_c, to_d), (a, b, c, d) = sums, quad
    half_padding = c == len(doubled) - 1
    for place in range(np.uint64(width)):
        x, dim = load(tile, place), np.uint64(start) + place
        to_a = multiply_add(x, splat(doubled[a, dim]), to_a)
        to_b = multiply_add(x, splat(doubled[b, dim]), to_b)
        if not half_padding:
            to_c = multiply_add(x, splat(doubled[c, dim]), to_c)
            to_d = multiply_add(x, splat(doubled[d, dim]), to_d)
    return to_a, to_b, to_c, to_d


@inline
def _score_further(
    points: Values, rows: Indices, targets: Targets, rivals: Indices, tile: Singles, scores: Singles
) -> Any:
    """Add to `scores` the stretches after the first. Returns their share of |x|^2."""
    squares = zero = splat(np.float32(0))
    dims = points.shape[1]
    for start in range(STRETCH, dims, STRETCH):
        width = min(STRETCH, dims - start)
        squares = squares + _fill_tile(points, rows, targets, start, width, tile)
        for first in range(0, len(rivals), QUAD):
            sums = zero, zero, zero, zero
            quad = rivals[first], rivals[first + 1], rivals[first + 2], rivals[first + 3]
            a, b, c, d = _dot_quad(tile, targets.doubled, quad, start, width, sums)
            a, b = a + load(scores, first), b + load(scores, first + 1)
            c, d = c + load(scores, first + 2), d + load(scores, first + 3)
            _store_quad(scores, first, a, b, c, d)
    return squares


@inline
def score_singles(
    points: Values, rows: Indices, targets: Targets, rivals: Indices, tile: Singles, scores: Singles
) -> Any:
    """Write a row of `scores` for each rival, whose number is a multiple of 4. Returns |x|^2."""
    squares, bias = _fill_tile(points, rows, targets, 0, len(tile), tile), targets.bias
    for first in range(0, len(rivals), QUAD):
        a, b, c, d = rivals[first], rivals[first + 1], rivals[first + 2], rivals[first + 3]
        sums = splat(bias[a]), splat(bias[b]), splat(bias[c]), splat(bias[d])
        to_a, to_b, to_c, to_d = _dot_quad(tile, targets.doubled, (a, b, c, d), 0, len(tile), sums)
        _store_quad(scores, first, to_a, to_b, to_c, to_d)
    if points.shape[1] > STRETCH:
        squares = squares + _score_further(points, rows, targets, rivals, tile, scores)
    return squares


class ByteOperands(NamedTuple):
    """Points and centers as bytes, which multiply four times as fast as float32."""

    points: ByteVectors
    centers: ByteVectors
    bias: Singles
    """As in `Targets`, but from the bytes' own origin."""
    coarseness: np.float32
    """The centers' greatest rounding error, relative to their length."""
    tile: NDArray[np.int32]
    """(ceil(d / 4), LANES)"""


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
    coded: ByteOperands, rows: Indices, rivals: Indices, scores: Singles
) -> tuple[Any, Any, Any]:
    """As `score_singles`, from bytes. Returns |x|^2, the blur, and the unit of blur and scores."""
    facts, words, bias, tile = coded.points.facts, coded.centers.words, coded.bias, coded.tile
    width = np.uint64(len(tile))
    for place in range(0, len(tile), 4):
        # The last four may overlap those before them.
        start = min(place, len(tile) - 4)
        four = gather_four(coded.points.words, rows, start)
        _store_quad(tile, start, four[0], four[1], four[2], four[3])
    squares, steps, errors, lengths = gather_four(facts, rows, 0)
    per_unit = splat(np.float32(0.5)) / steps
    # By Cauchy-Schwarz, rounding x and then c each moves x.c by a multiple of |c| at most.
    blur = multiply_add(lengths + errors, splat(coded.coarseness), errors)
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


@inline
def bracket(coded: ByteOperands, row: Any, center: Any) -> tuple[float, float]:
    """Bounds on one squared distance. With the rests, they are 100 times closer than a score's."""
    points, centers, sums = coded.points, coded.centers, coded.tile
    count = np.uint64(points.words.shape[1] // LANES)
    coarse = with_point = with_center = splat(np.int32(0))
    for part in range(count):
        ours, theirs = np.uint64(row) * count + part, np.uint64(center) * count + part
        x, c = load(points.vectors, ours), load(centers.vectors, theirs)
        coarse = dot_bytes(x, c, coarse)
        with_point = dot_bytes(x, load(centers.rests, theirs), with_point)
        with_center = dot_bytes(load(points.rests, ours), c, with_center)
    store(sums, 0, 0, coarse)
    store(sums, 1, 0, with_point)
    store(sums, 2, 0, with_center)
    whole = rest = np.int32(0)
    for lane in range(LANES):
        whole, rest = (
            np.int32(whole + sums[0, lane]),
            np.int32(rest + sums[1, lane] + sums[2, lane]),
        )
    x, c = points.facts[row], centers.facts[center]
    dot = (whole + rest * (1 / _FINER)) * x[STEP] * c[STEP]
    # Left out are the product of the two errors, and half a finer step in each column.
    unseen = np.sqrt(4.0 * len(sums)) * (_UNSEEN / _FINER)
    error = unseen * x[STEP] * (c[LENGTH] + c[ERROR]) + unseen * c[STEP] * (x[LENGTH] + x[ERROR])
    squares = np.float64(x[SQUARE]) + c[SQUARE]
    error = 2 * (error + np.float64(x[ERROR]) * c[ERROR]) + squares * 2.0**-21 + UNDERFLOW
    return squares - 2 * dot - error, squares - 2 * dot + error
