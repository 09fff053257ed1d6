"""Intersecting two bitsets `RUN` words at a time, in vector instructions.

Each function's body says in Python what its instructions do, as in `simd`.
"""

from typing import Any

from llvmlite import ir
from numba.core import types

from orebody._support.jit import Call, intrinsic, popcount
from orebody.patterns.itemsets.kernels.ranking import Words

RUN = 8


def _intersect(call: Call) -> Any:
    at = [call.index(3)]
    both = call.builder.and_(call.load(0, at, RUN), call.load(1, at, RUN))
    call.store(2, at, both)
    return both


def _count_run(call: Call) -> Any:
    """Adds the counts up as bytes, and widens them once. That costs less than a count a word."""
    builder, number = call.builder, ir.IntType(32)
    octets = builder.bitcast(_intersect(call), ir.VectorType(ir.IntType(8), 64))
    counts = call.llvm("ctpop.v64i8", [octets], octets.type)
    for half in (32, 16):
        picks = (ir.VectorType(number, half)([*range(start, start + half)]) for start in (0, half))
        counts = builder.add(*(builder.shuffle_vector(counts, counts, pick) for pick in picks))
    wide = builder.zext(counts, ir.VectorType(number, 16))
    return builder.zext(call.llvm("vector.reduce.add.v16i32", [wide], number), call.result)


@intrinsic(types.int64, _count_run)
def count_run(first: Words, second: Words, out: Words, start: int) -> int:
    """Write the bits that a run of words shares to `out`, and count them."""
    run = slice(start, start + RUN)
    out[run] = first[run] & second[run]
    return sum(map(popcount, out[run]))


def _weigh_run(call: Call) -> Any:
    both = _intersect(call)
    counts = call.llvm("ctpop.v8i64", [both], both.type)
    weights = call.builder.shl(counts, call.load(4, [call.index(3)], RUN))
    return call.llvm("vector.reduce.add.v8i64", [weights])


@intrinsic(types.int64, _weigh_run)
def weigh_run(first: Words, second: Words, out: Words, start: int, planes: Words) -> int:
    """Like `count_run`, but a bit in plane p counts 2**p."""
    run = slice(start, start + RUN)
    out[run] = first[run] & second[run]
    return sum(popcount(out[word]) << int(planes[word]) for word in range(start, start + RUN))
