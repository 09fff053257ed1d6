"""Counting all subgroups on the same features at once, in a cube with an axis for each feature.

A row is in one cell of a cube, though in many of its subgroups, each of which is a box of cells.
Cubes lie end to end, each in row-major order, in every row of a matrix of sums.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, stopped

Integers = NDArray[np.int64]
Places = NDArray[np.uint32]


class Cubes(NamedTuple):
    axes: NDArray[np.int32]
    """The features of each cube."""
    starts: Integers
    """Where each cube starts, and where the last ends."""
    n_cells: NDArray[np.int32]
    """Of each feature."""


@inline
def _share_prefix(cubes: Cubes, cube: int, cells: NDArray[Any], places: Places) -> None:
    """Make `places[n]` each row's place among the first n axes, reusing the last cube's."""
    same = cube > 0
    for axis in range(cubes.axes.shape[1] - 1):
        feature = cubes.axes[cube, axis]
        same = same and feature == cubes.axes[cube - 1, axis]
        if not same:
            own, width = cells[feature], np.uint32(cubes.n_cells[feature])
            shorter, longer = places[axis], places[axis + 1]
            for row in range(len(own)):
                longer[row] = shorter[row] * width + own[row]


@inline
def _fill_four(
    cubes: Cubes, first: int, cells: NDArray[Any], prefix: Places, added: Integers, sums: Integers
) -> None:
    """Four cubes that differ only in their last axis share the loads of a row's place and term."""
    last, starts, sizes = cubes.axes[first : first + 4, -1], cubes.starts[first:], cubes.n_cells
    a, b, c, d = cells[last[0]], cells[last[1]], cells[last[2]], cells[last[3]]
    to_a, to_b, to_c, to_d = (
        sums[starts[0] :], sums[starts[1] :], sums[starts[2] :], sums[starts[3] :],
    )  # fmt: skip
    size_a, size_b = np.uint64(sizes[last[0]]), np.uint64(sizes[last[1]])
    size_c, size_d = np.uint64(sizes[last[2]]), np.uint64(sizes[last[3]])
    for row in range(len(added)):
        place, term = prefix[row], added[row]
        to_a[place * size_a + a[row]] += term
        to_b[place * size_b + b[row]] += term
        to_c[place * size_c + c[row]] += term
        to_d[place * size_d + d[row]] += term


@inline
def _starts_four(cubes: Cubes, cube: int) -> bool:
    alike = cube + 4 <= len(cubes.axes)
    for axis in range(cubes.axes.shape[1] - 1):
        for other in range(cube + 1, cube + 4):
            alike = alike and cubes.axes[other, axis] == cubes.axes[cube, axis]
    return alike


@lean_kernel
def fill(
    cubes: Cubes,
    cells: NDArray[Any],
    terms: Integers,
    places: Places,
    sums: Integers,
    stop: NDArray[np.uint8],
) -> None:
    """Add each row's `terms` to its cell of each cube. `cells` has a row for each feature.

    `places` has a row for each axis. The first is zeros, and the rest scratch.
    """
    prefix, cube = places[-1], 0
    while cube < len(cubes.axes) and not stopped(stop):
        _share_prefix(cubes, cube, cells, places)
        if _starts_four(cubes, cube):
            for kind in range(len(terms)):
                _fill_four(cubes, cube, cells, prefix, terms[kind], sums[kind])
            cube += 4
            continue
        feature = cubes.axes[cube, -1]
        own, width = cells[feature], np.uint64(cubes.n_cells[feature])
        for kind in range(len(terms)):
            added, totals = terms[kind], sums[kind, cubes.starts[cube] : cubes.starts[cube + 1]]
            for row in range(len(own)):
                totals[prefix[row] * width + own[row]] += added[row]
        cube += 1


@inline
def _accumulate(cubes: Cubes, cube: int, totals: Integers) -> None:
    """Make each cell the sum of the box between it and the origin."""
    step = 1
    for axis in range(cubes.axes.shape[1] - 1, -1, -1):
        span = step * cubes.n_cells[cubes.axes[cube, axis]]
        for start in range(0, len(totals), span):
            for cell in range(start + step, start + span):
                totals[cell] += totals[cell - step]
        step = span


@lean_kernel
def add_boxes(
    cubes: Cubes,
    filled: Integers,
    spans: Integers,
    wanted: NDArray[np.int32],
    ranges: NDArray[np.int32],
    corners: Integers,
    sums: Integers,
) -> None:
    """Add to `sums` the box of each wanted subgroup, by inclusion and exclusion of its corners.

    `spans` has the first of each cube's subgroups and their end. `filled` is overwritten, and
    `corners` is scratch for the place and the sign of each corner.
    """
    for cube in range(len(cubes.axes)):
        start, end = cubes.starts[cube], cubes.starts[cube + 1]
        for kind in range(len(filled)):
            _accumulate(cubes, cube, filled[kind, start:end])
        for row in range(spans[cube, 0], spans[cube, 1]):
            corners[0, 0], corners[0, 1], count = 0, 1, 1
            for condition in wanted[row]:
                width = cubes.n_cells[ranges[condition, 0]]
                low, high = ranges[condition, 1], ranges[condition, 2]
                for corner in range(count):
                    place = corners[corner, 0] * width
                    corners[corner, 0] = place + high
                    corners[count + corner, 0] = place + low - 1
                    corners[count + corner, 1] = -corners[corner, 1]
                count *= 2 if low else 1
            for kind in range(len(filled)):
                for corner in range(count):
                    sums[kind, row] += corners[corner, 1] * filled[kind, start + corners[corner, 0]]
