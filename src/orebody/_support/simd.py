"""SIMD: short vectors that kernels keep in registers, where LLVM would not vectorize by itself.

These are LLVM's portable vectors: it picks NEON, AVX2 or AVX-512 instructions. Each function's
body says in Python what its instructions do, and runs when the JIT is off. With
`NUMBA_BOUNDSCHECK=1`, every load and store checks both of its ends.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.types.containers import UniTuple

from orebody._support.jit import Call, intrinsic

LANES = 16
"""Numbers in a vector."""
RUN = 8
"""Numbers in a run: a shorter vector of float64, which holds neighbouring cells of one row."""

_I32 = cgutils.int32_t


class Vector(types.Type):
    """The type of a vector, for Numba."""

    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{count} x {dtype}")


@extending.register_model(Vector)
class _InRegisters(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _pack(call: Call, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = call.builder.insert_element(vector, value, _I32(lane))
    return vector


def _unpack(call: Call, vector: Any) -> list[Any]:
    return [call.builder.extract_element(vector, _I32(lane)) for lane in range(vector.type.count)]


def _shuffle(call: Call, first: Any, second: Any, picks: Sequence[int]) -> Any:
    return call.builder.shuffle_vector(first, second, ir.VectorType(_I32, len(picks))(list(picks)))


def _convert(call: Call, vector: Any) -> Any:
    """To the precision of the call's result."""
    if vector.type == call.result:
        return vector
    widen = vector.type.element == ir.FloatType()
    return (call.builder.fpext if widen else call.builder.fptrunc)(vector, call.result)


def _same(first: Any, *rest: Any) -> Any:
    return first if isinstance(first, Vector) and all(other == first for other in rest) else None


intrinsic(_same, lambda call: call.builder.fadd(*call.args), on=Vector)(operator.add)
intrinsic(_same, lambda call: call.builder.fsub(*call.args), on=Vector)(operator.sub)
intrinsic(_same, lambda call: call.builder.fmul(*call.args), on=Vector)(operator.mul)
intrinsic(_same, lambda call: call.builder.fdiv(*call.args), on=Vector)(operator.truediv)


@intrinsic(Vector, lambda call: _pack(call, [call.args[0]] * LANES))
def splat(value: Any) -> Any:
    return np.full(LANES, value)


@intrinsic(lambda value: Vector(value, RUN), lambda call: _pack(call, [call.args[0]] * RUN))
def splat_run(value: Any) -> Any:
    return np.full(RUN, value)


@intrinsic(
    lambda matrix, _: Vector(matrix.dtype),
    lambda call: call.load(0, [call.index(1), cgutils.intp_t(0)], LANES),
)
def load(matrix: Any, row: Any) -> Any:
    """One row of a matrix that is a vector wide."""
    return matrix[row].copy()


@intrinsic(
    Vector(types.float64, RUN),
    lambda call: _convert(call, call.load(0, [call.index(1), call.index(2)], RUN)),
)
def load_run(matrix: Any, row: Any, column: Any) -> Any:
    return matrix[row, column : column + RUN].astype(np.float64)


@intrinsic(types.none, lambda call: call.store(0, [call.index(1), call.index(2)], call.args[3]))
def store(matrix: Any, row: Any, column: Any, lanes: Any) -> None:
    matrix[row, column : column + len(lanes)] = lanes


def _rows(call: Call) -> list[Any]:
    places = (call.address(1, [cgutils.intp_t(lane)]) for lane in range(LANES))
    return [call.builder.zext(call.builder.load(place), cgutils.intp_t) for place in places]


def _gather(call: Call) -> Any:
    cells = (call.address(0, [row, call.index(2)]) for row in _rows(call))
    return _pack(call, [call.builder.load(cell) for cell in cells])


@intrinsic(lambda matrix, *_: Vector(matrix.dtype), _gather)
def gather(matrix: Any, rows: Any, column: Any) -> Any:
    """One column of the first LANES `rows`."""
    return matrix[rows[:LANES], column]


def _gather_four(call: Call) -> Any:
    """Transposes squares of four by four, and joins their columns."""
    runs, squares = [call.load(0, [row, call.index(2)], 4) for row in _rows(call)], []
    for a, b, c, d in zip(*[iter(runs)] * 4, strict=True):
        pairs = [
            (_shuffle(call, a, b, picks), _shuffle(call, c, d, picks))
            for picks in ([0, 4, 1, 5], [2, 6, 3, 7])
        ]
        halves = [0, 1, 4, 5], [2, 3, 6, 7]
        squares.append([_shuffle(call, ab, cd, picks) for ab, cd in pairs for picks in halves])
    columns = [
        _shuffle(call, _shuffle(call, a, b, range(8)), _shuffle(call, c, d, range(8)), range(LANES))
        for a, b, c, d in zip(*squares, strict=True)
    ]
    return cgutils.pack_array(call.builder, columns)


@intrinsic(lambda matrix, *_: UniTuple(Vector(matrix.dtype), 4), _gather_four)
def gather_four(matrix: Any, rows: Any, column: Any) -> Any:
    """Like `gather` of four neighbouring columns, with a quarter of the loads."""
    return tuple(matrix[rows[:LANES], column : column + 4].T)


@intrinsic(Vector(types.float32), lambda call: _convert(call, call.args[0]))
def singles(lanes: Any) -> Any:
    return lanes.astype(np.float32)


@intrinsic(Vector(types.float32), lambda call: call.builder.bitcast(call.args[0], call.result))
def viewed_as_singles(lanes: Any) -> Any:
    return lanes.view(np.float32)


def _multiply_add(call: Call) -> Any:
    kind = call.types[0]
    suffix = f"v{LANES}f{kind.dtype.bitwidth}" if isinstance(kind, Vector) else f"f{kind.bitwidth}"
    return call.llvm(f"fmuladd.{suffix}", call.args)


@intrinsic(lambda a, b, c: a, _multiply_add)
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Fused where the processor can, so the last bit varies: for estimates only."""
    return a * b + c


def _dot_on_arm(call: Call, a: Any, b: Any, total: Any) -> Any:
    return call.llvm("aarch64.neon.sdot.v4i32.v16i8", [total, a, b], total.type)


def _dot_on_x86(call: Call, a: Any, b: Any, total: Any) -> Any:
    """x86 multiplies an unsigned byte by a signed one, so the sign of `a` moves over to `b`."""
    builder, pairs = call.builder, ir.VectorType(ir.IntType(16), a.type.count // 2)
    negative = builder.icmp_signed("<", a, a.type(None))
    if a.type.count == 32:
        b = call.llvm("x86.avx2.psign.b", [b, a], b.type)
        add_bytes, add_pairs = "x86.avx2.pmadd.ub.sw", "x86.avx2.pmadd.wd"
    else:
        b = builder.select(negative, builder.sub(b.type(None), b), b)
        add_bytes, add_pairs = "x86.avx512.pmaddubs.w.512", "x86.avx512.pmaddw.d.512"
    sizes = builder.select(negative, builder.sub(a.type(None), a), a)
    sums = call.llvm(add_bytes, [sizes, b], pairs)
    return builder.add(total, call.llvm(add_pairs, [sums, pairs([1] * pairs.count)], total.type))


@functools.cache
def _byte_multiplier(triple: str, cpu: str, features: str) -> tuple[Callable[..., Any], int] | None:
    """How a processor multiplies bytes, and how many lanes it takes at once."""
    for feature, lanes in [("+avx512bw", 16), ("+avx2", 8)]:
        if feature in features.split(","):
            return _dot_on_x86, lanes
    # On Arm, LLVM leaves out of its feature list what the processor's name implies, so try it.
    probe = """declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
    define i32 @probe(<16 x i8> %bytes) {
        %wide = sext <16 x i8> %bytes to <16 x i32>
        %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %wide)
        ret i32 %sum
    }"""
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features)
    found = "sdot" in machine.emit_assembly(binding.parse_assembly(probe))
    return (_dot_on_arm, 4) if found else None


def has_dot_bytes() -> bool:
    """Whether `dot_bytes` can be compiled: it needs AVX2, or Arm's dot-product instruction."""
    return _byte_multiplier(*cpu_target.target_context.codegen().magic_tuple()) is not None


def _dot_bytes(call: Call) -> Any:
    multiplier = _byte_multiplier(*call.context.codegen().magic_tuple())
    assert multiplier, "ask has_dot_bytes first"
    (dot, lanes), sums = multiplier, []
    as_bytes = ir.VectorType(cgutils.int8_t, 4 * lanes)
    for first in range(0, LANES, lanes):
        a, b, total = (_shuffle(call, arg, arg, range(first, first + lanes)) for arg in call.args)
        a, b = call.builder.bitcast(a, as_bytes), call.builder.bitcast(b, as_bytes)
        sums += _unpack(call, dot(call, a, b, total))
    return _pack(call, sums)


@intrinsic(_same, _dot_bytes)
def dot_bytes(a: Any, b: Any, total: Any) -> Any:
    """Add to each int32 lane the dot product of the four signed bytes in that lane of a and b.

    No byte may be -128, which x86 cannot negate.
    """
    products = a.view(np.int8).astype(np.int32) * b.view(np.int8)
    return total + products.reshape(LANES, 4).sum(axis=1, dtype=np.int32)


def _if_less(call: Call, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    # Scores are never NaN, and saying so turns this into one min or max instruction.
    flags = ("nnan", "nsz")
    less = call.builder.fcmp_ordered("<", a, b, flags=flags)
    floats = then.type == a.type
    return call.builder.select(less, then, otherwise, flags=flags if floats else ())


@intrinsic(lambda a, b, then, otherwise: then, lambda call: _if_less(call, *call.args))
def if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return np.where(a < b, then, otherwise)


@intrinsic(lambda a, b: a, lambda call: _if_less(call, *call.args, *call.args))
def lesser(a: Any, b: Any) -> Any:
    """Of vectors or single floats, never NaN."""
    return np.minimum(a, b)


@intrinsic(lambda a, b: a, lambda call: _if_less(call, *call.args[::-1], *call.args))
def greater(a: Any, b: Any) -> Any:
    return np.maximum(a, b)


def _at_most(call: Call) -> Any:
    bits = call.builder.bitcast(call.builder.fcmp_ordered("<=", *call.args), ir.IntType(LANES))
    return call.builder.zext(bits, call.result)


@intrinsic(types.int64, _at_most)
def at_most(a: Any, b: Any) -> int:
    """One bit for each lane in which a <= b."""
    return sum(1 << int(lane) for lane in np.flatnonzero(a <= b))


@intrinsic(lambda a: a, lambda call: call.llvm(f"sqrt.v{LANES}f32", call.args))
def root(lanes: Any) -> Any:
    return np.sqrt(lanes)


def _least_lane(call: Call) -> Any:
    lanes = call.args[0]
    while (half := lanes.type.count // 2) >= 1:
        halves = [_shuffle(call, lanes, lanes, range(at, at + half)) for at in (0, half)]
        lanes = _if_less(call, *halves, *halves)
    return _unpack(call, lanes)[0]


@intrinsic(lambda lanes: lanes.dtype, _least_lane)
def least_lane(lanes: Any) -> Any:
    return lanes.min()


def _total(call: Call) -> Any:
    terms = _unpack(call, call.args[0])
    while len(terms) > 1:
        terms = [call.builder.fadd(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


@intrinsic(lambda run: run.dtype, _total)
def total(run: Any) -> float:
    """The sum of a run, in pairs."""
    return float(run.sum())


def _lanes_below(call: Call) -> Any:
    builder, places = call.builder, ir.VectorType(cgutils.int8_t, LANES)
    lanes = call.load(0, [call.index(1)], LANES)
    beyond = builder.icmp_unsigned(">=", lanes, _pack(call, [call.args[2]] * LANES))
    marked = builder.select(beyond, places(list(range(LANES))), places([LANES] * LANES))
    least = call.llvm(f"vector.reduce.umin.v{LANES}i8", [marked], places.element)
    return builder.zext(least, call.result)


@intrinsic(types.int64, _lanes_below)
def lanes_below(array: Any, start: int, bound: Any) -> int:
    """How many lanes in a row, from `start`, lie in `range(bound)`."""
    inside = [0 <= value < bound for value in array[start : start + LANES]]
    return [*inside, False].index(False)


@intrinsic(
    types.none, lambda call: call.store(2, [call.index(3)], call.load(0, [call.index(1)], LANES))
)
def copy_lanes(source: Any, start: int, target: Any, to: int) -> None:
    target[to : to + LANES] = source[start : start + LANES]


def _insert_lanes(call: Call) -> Any:
    builder, start = call.builder, call.index(1)
    lanes = call.load(0, [start], LANES)
    before = builder.load(call.address(0, [builder.sub(start, start.type(1))]))
    shifted = _shuffle(call, _pack(call, [before] * LANES), lanes, range(LANES - 1, 2 * LANES - 1))
    value = _pack(call, [call.args[4]] * LANES)
    lower = builder.select(builder.icmp_signed("<", lanes, value), lanes, value)
    merged = builder.select(builder.icmp_signed(">", lower, shifted), lower, shifted)
    return call.store(2, [call.index(3)], merged)


@intrinsic(types.none, _insert_lanes)
def insert_lanes(source: Any, start: int, target: Any, to: int, value: Any) -> None:
    """Copy lanes of an ascending array as they would stand with `value` inserted in order."""
    lower = np.minimum(source[start : start + LANES], value)
    target[to : to + LANES] = np.maximum(lower, source[start - 1 : start + LANES - 1])


@intrinsic(
    types.int64, lambda call: call.builder.bitcast(call.load(0, [call.index(1)], 8), call.result)
)
def word_at(text: Any, at: int) -> int:
    """Eight bytes, the first of them lowest."""
    return int(text[at : at + 8].view("<i8")[0])


def _put_word(call: Call) -> Any:
    eight = call.builder.bitcast(call.args[2], ir.VectorType(cgutils.int8_t, 8))
    return call.store(0, [call.index(1)], eight)


@intrinsic(types.none, _put_word)
def put_word(text: Any, at: int, word: int) -> None:
    text[at : at + 8].view("<i8")[0] = word
