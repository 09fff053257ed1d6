"""Short vectors that kernels keep in registers.

LLVM will not vectorize across points by itself, so the hot loops say it outright. These are
LLVM's portable vectors: it picks NEON, AVX2 or AVX-512 instructions. With the JIT off, a vector is
a NumPy array and the functions' own bodies run.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.types.misc import unliteral

from orebody.jit import Function

TILE = 16
"""Points that are scored together, one in each lane."""
RUN = 8
"""Coordinates of one point that are handled together, in float64."""

_I32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int = TILE) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{count} x {dtype}")


@extending.register_model(Lanes)
class _InRegisters(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


class _Call:
    """One call being compiled: its LLVM arguments, and the steps that emitters share."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.types, self.args = context, builder, signature.args, args
        self.result = context.get_value_type(signature.return_type)

    def address(self, *indices: Any, of: int = 0) -> Any:
        """Of an element of the argument numbered `of`, an array."""
        context, builder, kind = self.context, self.builder, self.types[of]
        array = context.make_array(kind)(context, builder, self.args[of])
        return cgutils.get_item_pointer(
            context, builder, kind, array, indices, boundscheck=context.enable_boundscheck
        )

    def index(self, argument: int) -> Any:
        return self.context.cast(
            self.builder, self.args[argument], self.types[argument], types.intp
        )

    def vector(self, values: list[Any]) -> Any:
        vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
        for lane, value in enumerate(values):
            vector = self.builder.insert_element(vector, value, _I32(lane))
        return vector

    def elements(self, vector: Any) -> list[Any]:
        return [self.builder.extract_element(vector, _I32(i)) for i in range(vector.type.count)]

    def convert(self, vector: Any) -> Any:
        if vector.type == self.result:
            return vector
        widen = vector.type.element == ir.FloatType()
        return (self.builder.fpext if widen else self.builder.fptrunc)(vector, self.result)

    def llvm(self, name: str, args: Any, result: Any = None) -> Any:
        kind = ir.FunctionType(result or self.result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, args)


def _emits(
    returns: Callable[..., Any], emit: Callable[[_Call], Any]
) -> Callable[[Function], Function]:
    """Compile calls of a function with `emit`. `returns` maps argument types to the result's."""

    def register(function: Function) -> Function:
        def typer(*args: Any) -> Any:
            return returns(*map(unliteral, args))

        typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        extending.type_callable(function)(lambda _: typer)
        on = Lanes if function.__module__ == "_operator" else types.Any
        extending.lower_builtin(function, *[on] * len(inspect.signature(function).parameters))(
            lambda *call: emit(_Call(*call))
        )
        return function

    return register


def _same(first: Any, *rest: Any) -> Any:
    return first if isinstance(first, Lanes) and all(other == first for other in rest) else None


_emits(_same, lambda call: call.builder.fadd(*call.args))(operator.add)
_emits(_same, lambda call: call.builder.fsub(*call.args))(operator.sub)
_emits(_same, lambda call: call.builder.fmul(*call.args))(operator.mul)
_emits(_same, lambda call: call.builder.fdiv(*call.args))(operator.truediv)


@_emits(Lanes, lambda call: call.vector([call.args[0]] * TILE))
def splat(value: Any) -> Any:
    return np.full(TILE, value)


@_emits(lambda value: Lanes(value, RUN), lambda call: call.vector([call.args[0]] * RUN))
def splat_run(value: Any) -> Any:
    return np.full(RUN, value)


def _load(call: _Call, count: int, column: Any) -> Any:
    first = call.address(call.index(1), column)
    kind = ir.VectorType(call.context.get_value_type(call.types[0].dtype), count)
    return call.convert(call.builder.load(call.builder.bitcast(first, kind.as_pointer()), align=4))


@_emits(lambda matrix, _: Lanes(matrix.dtype), lambda call: _load(call, TILE, cgutils.intp_t(0)))
def load(matrix: Any, row: Any) -> Any:
    """One row of a matrix that is a tile wide."""
    return matrix[row].copy()


@_emits(lambda *_: Lanes(types.float64, RUN), lambda call: _load(call, RUN, call.index(2)))
def load_run(matrix: Any, row: Any, column: Any) -> Any:
    return matrix[row, column : column + RUN].astype(np.float64)


def _store(call: _Call) -> Any:
    vector = call.args[3]
    first = call.address(call.index(1), call.index(2))
    call.builder.store(vector, call.builder.bitcast(first, vector.type.as_pointer()), align=4)
    return call.context.get_dummy_value()


@_emits(lambda *_: types.none, _store)
def store(matrix: Any, row: Any, column: Any, lanes: Any) -> None:
    matrix[row, column : column + len(lanes)] = lanes


def _gather(call: _Call) -> Any:
    places = (call.address(cgutils.intp_t(lane), of=1) for lane in range(TILE))
    rows = [call.builder.zext(call.builder.load(place), cgutils.intp_t) for place in places]
    return call.vector([call.builder.load(call.address(row, call.index(2))) for row in rows])


@_emits(lambda matrix, *_: Lanes(matrix.dtype), _gather)
def gather(matrix: Any, rows: Any, column: Any) -> Any:
    """One column of the first TILE `rows`."""
    return matrix[rows[:TILE], column]


def _prefetch(call: _Call) -> Any:
    place = call.builder.bitcast(call.address(call.index(1), call.index(2)), cgutils.voidptr_t)
    call.llvm("prefetch.p0", [place, _I32(0), _I32(3), _I32(1)], ir.VoidType())
    return call.context.get_dummy_value()


@_emits(lambda *_: types.none, _prefetch)
def prefetch(matrix: Any, row: Any, column: Any) -> None:
    """Start bringing an element into the cache."""


@_emits(lambda _: Lanes(types.float32), lambda call: call.convert(call.args[0]))
def singles(lanes: Any) -> Any:
    return lanes.astype(np.float32)


@_emits(lambda _: Lanes(types.float64), lambda call: call.convert(call.args[0]))
def doubles(lanes: Any) -> Any:
    return lanes.astype(np.float64)


@_emits(
    lambda _: Lanes(types.float32), lambda call: call.builder.bitcast(call.args[0], call.result)
)
def viewed_as_singles(lanes: Any) -> Any:
    return lanes.view(np.float32)


def _multiply_add(call: _Call) -> Any:
    width = f"v{TILE}" if isinstance(call.types[0], Lanes) else ""
    return call.llvm(f"fmuladd.{width}f32", call.args)


@_emits(lambda a, b, c: a, _multiply_add)
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Fused where the processor can, so the last bit varies: for estimates only."""
    return a * b + c


@_emits(lambda *_: types.float64, lambda call: call.llvm("fma.f64", call.args))
def fused(a: float, b: float, c: float) -> float:
    """a * b + c with one rounding, on any processor."""
    return float(Fraction(a) * Fraction(b) + Fraction(c))


@functools.cache
def has_dot_bytes() -> bool:
    """Whether `dot_bytes` can be compiled: it needs Arm's dot-product instruction."""
    if not binding.get_process_triple().startswith(("aarch64", "arm64")):
        return False
    # LLVM leaves out of its feature list what the processor's name implies, so try it.
    probe = """define <4 x i32> @probe(<4 x i32> %total, <16 x i8> %bytes) {
        %wide = sext <16 x i8> %bytes to <16 x i32>
        %sum = call <4 x i32> @llvm.vector.partial.reduce.add(<4 x i32> %total, <16 x i32> %wide)
        ret <4 x i32> %sum
    }"""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(probe))


def _dot_bytes(call: _Call) -> Any:
    builder, register = call.builder, ir.VectorType(_I32, 4)
    sums = []
    for first in range(0, TILE, 4):
        picks = register(list(range(first, first + 4)))
        a, b, total = (builder.shuffle_vector(arg, arg, picks) for arg in call.args)
        a, b = (builder.bitcast(words, ir.VectorType(ir.IntType(8), 16)) for words in (a, b))
        total = call.llvm("aarch64.neon.sdot.v4i32.v16i8", [total, a, b], register)
        sums += call.elements(total)
    return call.vector(sums)


@_emits(_same, _dot_bytes)
def dot_bytes(a: Any, b: Any, total: Any) -> Any:
    """Add to each int32 lane the dot product of the four signed bytes in that lane of a and b."""
    products = a.view(np.int8).astype(np.int32) * b.view(np.int8)
    return total + products.reshape(TILE, 4).sum(axis=1, dtype=np.int32)


def _if_less(call: _Call, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    # Scores are never NaN, and saying so turns this into one min or max instruction.
    flags = ("nnan", "nsz")
    less = call.builder.fcmp_ordered("<", a, b, flags=flags)
    floats = then.type == a.type
    return call.builder.select(less, then, otherwise, flags=flags if floats else ())


@_emits(lambda a, b, then, otherwise: then, lambda call: _if_less(call, *call.args))
def if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return np.where(a < b, then, otherwise)


@_emits(lambda a, b: a, lambda call: _if_less(call, *call.args, *call.args))
def lesser(a: Any, b: Any) -> Any:
    """Of lanes or single numbers, never NaN."""
    return np.minimum(a, b)


@_emits(lambda a, b: a, lambda call: _if_less(call, *call.args[::-1], *call.args))
def greater(a: Any, b: Any) -> Any:
    return np.maximum(a, b)


def _at_most(call: _Call) -> Any:
    bits = call.builder.bitcast(call.builder.fcmp_ordered("<=", *call.args), ir.IntType(TILE))
    return call.builder.zext(bits, call.result)


@_emits(lambda a, b: types.int64, _at_most)
def at_most(a: Any, b: Any) -> int:
    """One bit for each lane in which a <= b."""
    return sum(1 << int(lane) for lane in np.flatnonzero(a <= b))


@_emits(lambda a: a, lambda call: call.llvm(f"sqrt.v{TILE}f32", call.args))
def root(lanes: Any) -> Any:
    return np.sqrt(lanes)


def _total(call: _Call) -> Any:
    terms = call.elements(call.args[0])
    while len(terms) > 1:
        terms = [call.builder.fadd(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


@_emits(lambda run: run.dtype, _total)
def total(run: Any) -> float:
    """The sum of a run, in pairs."""
    return float(run.sum())


@_emits(lambda word: word, lambda call: call.builder.cttz(call.args[0], cgutils.true_bit))
def lowest_bit(word: int) -> int:
    return (word & -word).bit_length() - 1
