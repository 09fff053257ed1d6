"""With bounds checks on, no vector is read or written past either end of its array."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import numba, numpy as np, pytest
from orebody._support.simd import *

@numba.njit
def touch(which, at, row, matrix, text, picks):
    if which == 0: lanes_below(row, at, np.int32(1))
    if which == 1: copy_lanes(row, at, row, 0)
    if which == 2: copy_lanes(row, 0, row, at)
    if which == 3: insert_lanes(row, at, row, 0, np.int32(1))
    if which == 4: insert_lanes(row, 1, row, at, np.int32(1))
    if which == 5: load(matrix, at)
    if which == 6: load_run(matrix, 0, at)
    if which == 7: store(matrix, 0, at, splat(1.0))
    if which == 8: gather(matrix, picks, at)
    if which == 9: word_at(text, at)
    if which == 10: put_word(text, at, at)

arrays = np.zeros(20, np.int32), np.zeros((2, 20)), np.zeros(20, np.uint8), np.zeros(16, np.uint32)
spans = [(0, 4)] * 3 + [(1, 4), (0, 4), (0, 1), (0, 12), (0, 4), (0, 19), (0, 12), (0, 12)]
for which, (first, last) in enumerate(spans):
    for inside, outside in [(first, first - 1), (last, last + 1)]:
        touch(which, inside, *arrays)
        with pytest.raises(IndexError):
            touch(which, outside, *arrays)
"""


@pytest.mark.kernels
def test_every_load_and_store_honours_bounds_checks():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-c", PROGRAM], env=checked, check=True)
