"""Vectors stay within their arrays, and bytes are multiplied exactly on every processor."""

import os
import re
import subprocess
import sys
from unittest.mock import Mock

import numba
import numpy as np
import pytest
from llvmlite import binding, ir

from orebody._support.jit import Call
from orebody._support.simd import LANES, _dot_bytes, dot_bytes, has_dot_bytes, load, store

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


@pytest.mark.kernels
@pytest.mark.skipif(not has_dot_bytes(), reason="this processor cannot multiply bytes")
def test_dot_products_of_the_largest_bytes_are_exact():
    @numba.njit
    def dots(a, b, totals):
        for row in range(len(a)):
            store(totals, row, 0, dot_bytes(load(a, row), load(b, row), load(totals, row)))

    a, b = np.random.default_rng(0).choice([-127, -1, 0, 55, 127], (2, 500, LANES, 4))
    totals = np.ones((500, LANES), np.int32)
    dots(*(each.astype(np.int8).view(np.int32)[..., 0] for each in (a, b)), totals)
    assert (totals == 1 + (a * b).sum(axis=2)).all()


@pytest.mark.parametrize(
    ("processor", "feature", "registers"),
    [("haswell", "+avx2", ["y", "y"]), ("skylake-avx512", "+avx512bw", ["z"])],
)
def test_x86_multiplies_bytes_in_its_widest_registers(processor, feature, registers):
    triple, vector = "x86_64-unknown-linux-gnu", ir.VectorType(ir.IntType(32), LANES)
    function = ir.Function(ir.Module(), ir.FunctionType(vector, [vector] * 3), "dot")
    builder, context = ir.IRBuilder(function.append_basic_block()), Mock()
    context.codegen().magic_tuple.return_value = triple, processor, feature
    builder.ret(_dot_bytes(Call(context, builder, Mock(), function.args)))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(processor)
    assembly = machine.emit_assembly(binding.parse_assembly(str(function.module)))
    assert re.findall(r"vpmaddubsw\s+%(.)mm", assembly) == registers
