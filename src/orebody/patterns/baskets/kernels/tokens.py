"""Cut lines of text into items and number the distinct ones, in one pass of 8 bytes a step."""

from typing import Any, NamedTuple

import numpy as np
from numba.core import types
from numpy.typing import NDArray

from orebody.jit import helper, inline, intrinsic, lean_kernel, popcount

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]

WORD = 8
ORDINARY, QUOTE, BLANK, SEPARATOR, LINE_END = range(5)
DONE, NAMES_FULL, OPEN_QUOTE, NO_ID = range(4)

_QUOTE_BYTE = ord('"')
_ONES = 0x0101010101010101
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F
_SPREAD = 0x2545F4914F6CDD1D
_LONG = 1 << 62


class Syntax(NamedTuple):
    kinds: Bytes
    """What each byte value is: ORDINARY, QUOTE and so on."""
    sep: int
    id_sep: int
    """The byte that ends each line's id, or 0 if lines have none."""


class Names(NamedTuple):
    """The distinct items, as the buffers of an Arrow string array, and their hash table."""

    letters: Bytes
    ends: Ints
    keys: NDArray[np.int64]
    """A name under 8 bytes is its own key, since text holds no zero byte. Others are hashed."""
    slots: Ints
    """A name's number plus 1, or 0 where free. Their count is a power of two."""


class Found(NamedTuple):
    codes: Ints
    ends: Ints
    id_spans: Ints
    """Where each basket's id starts and ends in the text."""


class Cursor(NamedTuple):
    at: int = 0
    baskets: int = 0
    names: int = 0
    placed: int = 0
    """How many of the names the slots hold. Larger slots start with none."""


def _load_unaligned(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, args[0]).data
    pointer = context.get_value_type(types.int64).as_pointer()
    return builder.load(builder.bitcast(builder.gep(start, [args[1]]), pointer), align=1)


@intrinsic(types.int64, _load_unaligned)
def word_at(text: Bytes, at: int) -> int:
    """Eight bytes, the first of them lowest."""
    return int(text[at : at + WORD].view("<i8")[0])


@inline
def _low_bytes(word: int, count: int) -> int:
    return word & ((1 << (8 * count)) - 1)


@inline
def _next_stop(text: Bytes, at: int, byte: int) -> int:
    """Where `byte` next occurs, or else a tab, a line end or another byte as low."""
    while True:
        word = word_at(text, at)
        unlike = word ^ (byte * _ONES)
        # Borrows can set false bits too, but only above the first true one.
        stops = (((word - 14 * _ONES) & ~word) | ((unlike - _ONES) & ~unlike)) & _HIGH_BITS
        if stops:
            return at + (popcount((stops - 1) & ~stops) >> 3)
        at += WORD


@inline
def _item_end(text: Bytes, at: int, kinds: Bytes, sep: int) -> int:
    """The next separator or line end."""
    while True:
        at = _next_stop(text, at, sep)
        if kinds[text[at]] >= SEPARATOR:
            return at
        at += 1


@helper
def _closing_quote(text: Bytes, at: int, kinds: Bytes) -> int:
    """The quote that closes the one at `at`, or the line's end if none does."""
    while True:
        at = _next_stop(text, at + 1, _QUOTE_BYTE)
        kind = kinds[text[at]]
        if kind == LINE_END or (kind == QUOTE and text[at + 1] != _QUOTE_BYTE):
            return at
        at += int(kind == QUOTE)


@inline
def _key(text: Bytes, start: int, length: int) -> int:
    if length < WORD:
        return _low_bytes(word_at(text, start), length)
    key = word_at(text, start + length - WORD) * _SPREAD + length
    for at in range(start, start + length - WORD, WORD):
        key = (key ^ (key >> 32) ^ word_at(text, at)) * _SPREAD
    return (key ^ (key >> 32)) & (_LONG - 1) | _LONG


@inline
def _first_slot(key: int, slots: Ints) -> int:
    return ((key ^ (key >> 29)) * _SPREAD >> 32) & (len(slots) - 1)


@inline
def _is_spelled(names: Names, name: int, text: Bytes, start: int, length: int) -> bool:
    """Whether a name is these 8 or more bytes."""
    first = int(names.ends[name])
    if names.ends[name + 1] - first != length:
        return False
    last = length - WORD
    unlike = word_at(names.letters, first + last) ^ word_at(text, start + last)
    for step in range(0, last, WORD):
        unlike |= word_at(names.letters, first + step) ^ word_at(text, start + step)
    return unlike == 0


@inline
def _number(names: Names, count: int, text: Bytes, start: int, length: int) -> int:
    """The number of the name with these bytes, which is `count` if it has just been added."""
    key = _key(text, start, length)
    slot = _first_slot(key, names.slots)
    while names.slots[slot]:
        name = int(names.slots[slot]) - 1
        if names.keys[name] == key and (
            length < WORD or _is_spelled(names, name, text, start, length)
        ):
            return name
        slot = (slot + 1) & (len(names.slots) - 1)
    names.slots[slot], names.keys[count] = count + 1, key
    first = names.ends[count]
    for step in range(length):
        names.letters[first + step] = text[start + step]
    names.ends[count + 1] = first + length
    return count


@lean_kernel
def scan(
    text: Bytes, syntax: Syntax, names: Names, found: Found, cursor: Cursor
) -> tuple[int, int, int, int]:
    """Add the lines from `cursor` on to `found`, and their new items to `names`.

    `text` ends with more than WORD line ends. Items keep their quotes and trailing spaces.
    Returns a status, then the new cursor's `at`, `baskets` and `names`. Unless the status is DONE,
    `at` is the start of a line that was left out, so that the caller can act and call again.
    """
    kinds, sep, id_sep = syntax
    at, baskets, count, placed = cursor
    for name in range(placed, count):
        slot = _first_slot(int(names.keys[name]), names.slots)
        while names.slots[slot]:
            slot = (slot + 1) & (len(names.slots) - 1)
        names.slots[slot] = name + 1

    while at < len(text) - WORD:
        line, used, has_id = at, int(found.ends[baskets]), False
        if id_sep:
            while kinds[text[at]] == BLANK:
                at += 1
            start = at
            if kinds[text[at]] == QUOTE:
                at = _closing_quote(text, at, kinds)
            while text[at] != id_sep and kinds[text[at]] != LINE_END:
                at += 1
            found.id_spans[2 * baskets], found.id_spans[2 * baskets + 1] = start, at
            has_id = at > start and (text[at] == id_sep or id_sep == sep)
            at = at + int(text[at] == id_sep) if has_id or at == start else start

        while True:
            kind = kinds[text[at]]
            if kind >= BLANK:
                if kind == LINE_END:
                    break
                at += 1
                continue
            start = at
            if kind == QUOTE:
                at = _closing_quote(text, at, kinds)
                if kinds[text[at]] == LINE_END:
                    return OPEN_QUOTE, line, baskets, count
            if count == len(names.keys):
                return NAMES_FULL, line, baskets, count
            at = _item_end(text, at, kinds, sep)
            name = _number(names, count, text, start, at - start)
            count += int(name == count)
            found.codes[used] = name
            used += 1
            at += int(text[at] == sep)

        at += 1
        if has_id or used > found.ends[baskets]:
            if id_sep and not has_id:
                return NO_ID, line, baskets, count
            baskets += 1
            found.ends[baskets] = used
    return DONE, at, baskets, count
