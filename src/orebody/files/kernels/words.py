"""Text read eight bytes at a time. Whoever passes text pads it with that many spare bytes."""

from typing import Any

import numpy as np
from numba.core import types
from numpy.typing import NDArray

from orebody._support.jit import element_address, intrinsic

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]

WORD = 8


def _word_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = context.get_value_type(types.int64).as_pointer()
    return builder.bitcast(element_address(context, builder, signature, args, 0), pointer)


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_word_address(context, builder, signature, args), align=1)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _word_address(context, builder, signature, args), align=1)
    return context.get_dummy_value()


@intrinsic(types.int64, _load)
def word_at(text: Bytes, at: int) -> int:
    """Eight bytes, the first of them lowest."""
    return int(text[at : at + WORD].view("<i8")[0])


@intrinsic(types.none, _store)
def put_word(text: Bytes, at: int, word: int) -> None:
    text[at : at + WORD].view("<i8")[0] = word
