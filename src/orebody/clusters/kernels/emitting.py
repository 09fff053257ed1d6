"""Teaches Numba a type for LLVM's vectors, and to compile calls into instructions on them."""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.types.misc import unliteral

from orebody._support.jit import Function

I32 = ir.IntType(32)


class Lanes(types.Type):
    """The type of a vector."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{count} x {dtype}")


@extending.register_model(Lanes)
class _InRegisters(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


class Call:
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
            vector = self.builder.insert_element(vector, value, I32(lane))
        return vector

    def elements(self, vector: Any) -> list[Any]:
        return [self.builder.extract_element(vector, I32(i)) for i in range(vector.type.count)]

    def convert(self, vector: Any) -> Any:
        if vector.type == self.result:
            return vector
        widen = vector.type.element == ir.FloatType()
        return (self.builder.fpext if widen else self.builder.fptrunc)(vector, self.result)

    def llvm(self, name: str, args: Any, result: Any = None) -> Any:
        kind = ir.FunctionType(result or self.result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, args)


def emits(
    returns: Callable[..., Any], emit: Callable[[Call], Any]
) -> Callable[[Function], Function]:
    """Compile calls of a function with `emit`. `returns` maps argument types to the result's."""

    def register(function: Function) -> Function:
        def typer(*args: Any) -> Any:
            return returns(*map(unliteral, args))

        typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        extending.type_callable(function)(lambda _: typer)
        on = Lanes if function.__module__ == "_operator" else types.Any
        extending.lower_builtin(function, *[on] * len(inspect.signature(function).parameters))(
            lambda *call: emit(Call(*call))
        )
        return function

    return register
