"""Single instructions that Numba has no name for. Each body says in Python what it does."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from orebody.jit import intrinsic

LANES = 16
_INT32 = ir.IntType(32)


def _address(context: Any, builder: Any, signature: Any, args: Any, array: int) -> Any:
    """The address of `args[array][args[array + 1]]`."""
    data = context.make_array(signature.args[array])(context, builder, args[array]).data
    return builder.gep(data, [args[array + 1]])


def _vector_at(context: Any, builder: Any, signature: Any, args: Any, array: int) -> Any:
    vector = ir.VectorType(context.get_data_type(signature.args[array].dtype), LANES)
    return builder.bitcast(_address(context, builder, signature, args, array), vector.as_pointer())


@intrinsic(types.int64, lambda _, builder, __, args: builder.cttz(args[0], cgutils.false_bit))
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a 64-bit word."""
    return (int(word) & -int(word)).bit_length() - 1


def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = builder.bitcast(_address(context, builder, signature, args, 0), cgutils.voidptr_t)
    builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])
    return context.get_dummy_value()


@intrinsic(types.none, _prefetch)
def prefetch(array: Any, index: Any) -> None:
    """Start loading `array[index]` into the processor's cache."""


def _copy_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes = builder.load(_vector_at(context, builder, signature, args, 0), align=1)
    builder.store(lanes, _vector_at(context, builder, signature, args, 2), align=1)
    return context.get_dummy_value()


@intrinsic(types.none, _copy_lanes)
def copy_lanes(source: Any, start: int, target: Any, to: int) -> None:
    target[to : to + LANES] = source[start : start + LANES]


def _insert_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def shuffle(first: Any, second: Any, picks: Any) -> Any:
        return builder.shuffle_vector(first, second, ir.VectorType(_INT32, LANES)(list(picks)))

    def spread(value: Any) -> Any:
        single = builder.insert_element(lanes.type(ir.Undefined), value, _INT32(0))
        return shuffle(single, single, [0] * LANES)

    lanes = builder.load(_vector_at(context, builder, signature, args, 0), align=1)
    before = builder.load(builder.gep(_address(context, builder, signature, args, 0), [_INT32(-1)]))
    shifted = shuffle(spread(before), lanes, range(LANES - 1, 2 * LANES - 1))
    value = spread(args[4])
    lower = builder.select(builder.icmp_signed("<", lanes, value), lanes, value)
    merged = builder.select(builder.icmp_signed(">", lower, shifted), lower, shifted)
    builder.store(merged, _vector_at(context, builder, signature, args, 2), align=1)
    return context.get_dummy_value()


@intrinsic(types.none, _insert_lanes)
def insert_lanes(source: Any, start: int, target: Any, to: int, value: Any) -> None:
    """Copy lanes of an ascending array as they would stand with `value` inserted in order."""
    lower = np.minimum(source[start : start + LANES], value)
    target[to : to + LANES] = np.maximum(lower, source[start - 1 : start + LANES - 1])
