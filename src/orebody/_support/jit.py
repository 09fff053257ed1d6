"""The one place that sets Numba's defaults, and the intrinsics that kernels share.

Kernels are serial and release the GIL, because the engine owns the threads. A kernel may call
only this module, `simd` and kernels of its own folder: the cache is keyed on just those sources.
"""

import inspect
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import unliteral

from orebody._support.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def _cached(function: Function, **options: Any) -> Function:
    compiled = _jit(function, nogil=True, **options)
    if not numba.config.DISABLE_JIT:
        KernelCache(compiled)
    return compiled


def _jit(function: Function, **options: Any) -> Function:
    return cast(
        Function, numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    )


def kernel(function: Function) -> Function:
    """Compile on first call, and cache on disk if any cache folder is writable."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that neither allocates nor returns an array, and so needs no reference counts.

    Those are atomic, and taken for every slice. Leaving them out also shortens compiling.
    """
    return _cached(function, _nrt=False)


def helper(function: Function) -> Function:
    """Like `lean_kernel`, for a function that only kernels call."""
    return _jit(function, _nrt=False, no_cpython_wrapper=True)


def inline(function: Function) -> Function:
    """A small `helper` that LLVM always inlines."""
    return _jit(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


class Call:
    """One call of an intrinsic, as it is compiled. Its arguments are known by their numbers."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.types, self.args = context, builder, signature.args, args
        self.result = context.get_value_type(signature.return_type)

    def cast(self, argument: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.args[argument], self.types[argument], kind)

    def index(self, argument: int) -> Any:
        return self.cast(argument, types.intp)

    def address(self, array: int, indices: list[Any], checked: bool = True) -> Any:
        """Of an element of an array. It is `checked` only where Numba checks its own indices."""
        context, builder, kind = self.context, self.builder, self.types[array]
        view = context.make_array(kind)(context, builder, self.args[array])
        return cgutils.get_item_pointer(
            context,
            builder,
            kind,
            view,
            indices,
            boundscheck=checked and context.enable_boundscheck,
        )

    def load(self, array: int, indices: list[Any], count: int) -> Any:
        """`count` neighbouring elements, as a vector."""
        return self.builder.load(self._span(array, indices, count), align=1)

    def store(self, array: int, indices: list[Any], vector: Any) -> Any:
        self.builder.store(vector, self._span(array, indices, vector.type.count), align=1)
        return self.context.get_dummy_value()

    def _span(self, array: int, indices: list[Any], count: int) -> Any:
        *rows, column = indices
        # Without bounds checks, LLVM drops this address of the last element as unused.
        self.address(array, [*rows, self.builder.add(column, column.type(count - 1))])
        vector = ir.VectorType(self.context.get_data_type(self.types[array].dtype), count)
        return self.builder.bitcast(self.address(array, indices), vector.as_pointer())

    def llvm(self, name: str, args: Any, result: Any = None) -> Any:
        """Call one of LLVM's own intrinsics."""
        kind = ir.FunctionType(result or self.result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, args)


def intrinsic(
    returns: Any, emit: Callable[[Call], Any], on: Any = types.Any
) -> Callable[[Function], Function]:
    """Compile calls of a plain function to the instructions that `emit` builds.

    The function's body runs with the JIT off. `returns` is the result's Numba type, or a function
    that picks it from the arguments' types. `on` limits the arguments to one class of type.
    """

    def register(function: Function) -> Function:
        def typer(*args: Any) -> Any:
            return returns if isinstance(returns, types.Type) else returns(*map(unliteral, args))

        signature = typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        numba.extending.type_callable(function)(lambda _: typer)
        lower = numba.extending.lower_builtin(function, *[on] * len(signature.parameters))
        lower(lambda *call: emit(Call(*call)))
        return function

    return register


signed = cast(Callable[[Any], int], np.int64)
"""A cast that type checkers see as the plain integer that it is to Numba."""


@intrinsic(types.int64, lambda call: call.builder.ctpop(call.args[0]))
def popcount(word: Any) -> int:
    """The number of set bits in a uint64."""
    return int(word).bit_count()


@intrinsic(types.int64, lambda call: call.builder.cttz(call.args[0], cgutils.false_bit))
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a 64-bit word."""
    return (int(word) & -int(word)).bit_length() - 1


@intrinsic(types.float64, lambda call: call.llvm("fma.f64", call.args))
def fused(a: float, b: float, c: float) -> float:
    """a * b + c with one rounding, on any processor."""
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def _choose(call: Call) -> Any:
    first, second = (call.cast(argument, unliteral(call.types[2])) for argument in (1, 2))
    chosen = call.builder.select(call.args[0], first, second)
    chosen.set_metadata("unpredictable", call.builder.module.add_metadata([]))
    return chosen


@intrinsic(lambda condition, first, second: second, _choose)
def choose(condition: Any, first: Any, second: Any) -> Any:
    """A conditional expression that the compiler may not turn into a branch."""
    return first if condition else second


def _prefetch(call: Call) -> Any:
    address = call.address(0, [call.index(1)], checked=False)
    flags = map(cgutils.int32_t, (0, 3, 1))
    call.llvm(
        "prefetch.p0", [call.builder.bitcast(address, cgutils.voidptr_t), *flags], ir.VoidType()
    )
    return call.context.get_dummy_value()


@intrinsic(types.none, _prefetch)
def prefetch(array: Any, index: Any) -> None:
    """Start loading `array[index]` into the processor's cache. Any index is harmless."""


def _load_atomically(call: Call) -> Any:
    value = call.builder.load_atomic(call.address(0, [cgutils.intp_t(0)]), "monotonic", 1)
    return call.builder.icmp_unsigned("!=", value, value.type(0))


@intrinsic(types.boolean, _load_atomically)
def stopped(stop: Any) -> bool:
    """Whether another thread has set the one-byte flag. A plain read would be hoisted."""
    return bool(stop[0])
