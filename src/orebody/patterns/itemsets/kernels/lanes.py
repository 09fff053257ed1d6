"""Single instructions that Numba has no name for. Each body says in Python what it does."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from orebody._support.jit import element_address, intrinsic

LANES = 16
signed = cast(Callable[[Any], int], np.int64)
"""A cast that type checkers see as the plain integer that it is to Numba."""
_INT32 = ir.IntType(32)


def _vector_at(context: Any, builder: Any, signature: Any, args: Any, array: int) -> Any:
    vector = ir.VectorType(context.get_data_type(signature.args[array].dtype), LANES)
    return builder.bitcast(
        element_address(context, builder, signature, args, array), vector.as_pointer()
    )


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, LANES)(list(picks)))


def _spread(builder: Any, value: Any) -> Any:
    single = builder.insert_element(
        ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT32(0)
    )
    return _shuffle(builder, single, single, [0] * LANES)


def _choose(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    first, second = (
        context.cast(builder, args[i], signature.args[i], signature.return_type) for i in (1, 2)
    )
    chosen = builder.select(args[0], first, second)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@intrinsic(lambda condition, first, second: second, _choose)
def choose(condition: Any, first: Any, second: Any) -> Any:
    """A conditional expression that the compiler may not turn into a branch."""
    return first if condition else second


def _lanes_below(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes = builder.load(_vector_at(context, builder, signature, args, 0), align=1)
    beyond = builder.icmp_unsigned(">=", lanes, _spread(builder, args[2]))
    places = ir.VectorType(ir.IntType(8), LANES)
    marked = builder.select(beyond, places(list(range(LANES))), places([LANES] * LANES))
    kind = ir.FunctionType(places.element, [places])
    least = cgutils.get_or_insert_function(
        builder.module, kind, f"llvm.vector.reduce.umin.v{LANES}i8"
    )
    return builder.zext(builder.call(least, [marked]), ir.IntType(64))


@intrinsic(types.int64, _lanes_below)
def lanes_below(array: Any, start: int, bound: Any) -> int:
    """How many lanes in a row, from `start`, lie in `range(bound)`."""
    inside = [0 <= value < bound for value in array[start : start + LANES]]
    return [*inside, False].index(False)


def _copy_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes = builder.load(_vector_at(context, builder, signature, args, 0), align=1)
    builder.store(lanes, _vector_at(context, builder, signature, args, 2), align=1)
    return context.get_dummy_value()


@intrinsic(types.none, _copy_lanes)
def copy_lanes(source: Any, start: int, target: Any, to: int) -> None:
    target[to : to + LANES] = source[start : start + LANES]


def _insert_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes = builder.load(_vector_at(context, builder, signature, args, 0), align=1)
    before = builder.load(
        builder.gep(element_address(context, builder, signature, args, 0), [_INT32(-1)])
    )
    shifted = _shuffle(builder, _spread(builder, before), lanes, range(LANES - 1, 2 * LANES - 1))
    value = _spread(builder, args[4])
    lower = builder.select(builder.icmp_signed("<", lanes, value), lanes, value)
    merged = builder.select(builder.icmp_signed(">", lower, shifted), lower, shifted)
    builder.store(merged, _vector_at(context, builder, signature, args, 2), align=1)
    return context.get_dummy_value()


@intrinsic(types.none, _insert_lanes)
def insert_lanes(source: Any, start: int, target: Any, to: int, value: Any) -> None:
    """Copy lanes of an ascending array as they would stand with `value` inserted in order."""
    lower = np.minimum(source[start : start + LANES], value)
    target[to : to + LANES] = np.maximum(lower, source[start - 1 : start + LANES - 1])
