"""Slices for the search's inner loops.

Numba clamps each end of a slice with two branches, which cost more than a short intersection.
These take their ends on trust, except under bounds checks. They suit only kernels that keep no
reference counts.
"""

from typing import Any

from numba.core import cgutils

from orebody._support.jit import Call, intrinsic


def _view(call: Call, length: Any = None) -> Any:
    builder, start = call.builder, call.index(1)
    view = call.context.make_array(call.types[0])(call.context, builder, call.args[0])
    left = builder.sub(view.nitems, start)
    if length is not None and call.context.enable_boundscheck:
        length = builder.select(builder.icmp_signed("<", length, left), length, left)
    view.nitems = left if length is None else length
    view.data = builder.gep(view.data, [start])
    view.shape = cgutils.pack_array(builder, [view.nitems])
    return view._getvalue()


@intrinsic(lambda array, start: array, _view)
def rest(array: Any, start: Any) -> Any:
    return array[start:]


@intrinsic(lambda array, start, length: array, lambda call: _view(call, call.index(2)))
def span(array: Any, start: Any, length: Any) -> Any:
    return array[start : start + length]
