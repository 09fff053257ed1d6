"""Cut lines of text into items, many bytes a step."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types

from orebody._support.jit import Call, helper, inline, intrinsic, lean_kernel, lowest_bit
from orebody._support.simd import word_at
from orebody.files.kernels.words import WORD, Bytes, Ints

ORDINARY, QUOTE, BLANK, SEPARATOR, LINE_END = range(5)
DONE, OPEN_QUOTE, NO_ID = range(3)

_QUOTE_BYTE = ord('"')
_LOW_BYTES = 14
"""Tabs and line ends are below this."""
_WINDOW = 64
_ONES = 0x0101010101010101
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


class Syntax(NamedTuple):
    kinds: Bytes
    """What each byte value is: ORDINARY, QUOTE and so on."""
    sep: int
    id_sep: int
    """The byte that ends each line's id, or 0 if lines have none."""


class Tokens(NamedTuple):
    starts: Ints
    lengths: Ints
    """Per item: its span of the text."""
    ends: Ints
    """Per basket: how many items lie before the next."""
    id_spans: Ints
    """Where each basket's id starts and ends in the text."""


@inline
def _kind(text: Bytes, at: int, kinds: Bytes) -> int:
    """An unsigned index spares the test for a negative one."""
    return int(kinds[text[np.uint64(at)]])


@inline
def _next_stop(text: Bytes, at: int, byte: int) -> int:
    """Where `byte` next occurs, or else a tab, a line end or another byte as low."""
    while True:
        word = word_at(text, at)
        unlike = word ^ (byte * _ONES)
        # Borrows can set false bits too, but only above the first true one.
        stops = (((word - _LOW_BYTES * _ONES) & ~word) | ((unlike - _ONES) & ~unlike)) & _HIGH_BITS
        if stops:
            return at + (lowest_bit(stops) >> 3)
        at += WORD


@inline
def _item_end(text: Bytes, at: int, kinds: Bytes, sep: int) -> int:
    """The next separator or line end."""
    while True:
        at = _next_stop(text, at, sep)
        if _kind(text, at, kinds) >= SEPARATOR:
            return at
        at += 1


def _emit_stops(call: Call) -> Any:
    builder, window = call.builder, call.load(0, [call.index(1)], _WINDOW)
    first = builder.insert_element(window, call.cast(2, types.uint8), ir.IntType(32)(0))
    everywhere = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _WINDOW)(None))
    low = builder.icmp_unsigned("<", window, window.type([_LOW_BYTES] * _WINDOW))
    stops = builder.or_(low, builder.icmp_unsigned("==", window, everywhere))
    return builder.bitcast(stops, call.result)


@intrinsic(types.int64, _emit_stops)
def _stops(text: Bytes, at: int, byte: int) -> int:
    """A bit for each place in the window from `at` at which `_next_stop` would stop."""
    window = text[at : at + _WINDOW]
    return sum(
        1 << int(place) for place in np.flatnonzero((window < _LOW_BYTES) | (window == byte))
    )


@inline
def _plain_items(text: Bytes, at: int, syntax: Syntax, found: Tokens, used: int) -> tuple[int, int]:
    """Add items as long as each starts with an ordinary byte and ends at a separator, as nearly
    all do. Their ends are found a window at a time, so that no item waits for the one before.

    Returns the new `at` and `used`.
    """
    kinds, sep, _ = syntax
    while at + _WINDOW <= len(text):
        window, stops = at, _stops(text, at, sep)
        if not stops:
            break
        while stops:
            end = window + lowest_bit(stops)
            if _kind(text, at, kinds) != ORDINARY or _kind(text, end, kinds) != SEPARATOR:
                return at, used
            found.starts[np.uint64(used)], found.lengths[np.uint64(used)] = at, end - at
            at, used, stops = end + 1, used + 1, stops & stops - 1
    return at, used


@helper
def _closing_quote(text: Bytes, at: int, kinds: Bytes) -> int:
    """The quote that closes the one at `at`, or the line's end if none does."""
    while True:
        at = _next_stop(text, at + 1, _QUOTE_BYTE)
        kind = _kind(text, at, kinds)
        if kind == LINE_END or (kind == QUOTE and text[at + 1] != _QUOTE_BYTE):
            return at
        at += int(kind == QUOTE)


@lean_kernel
def scan(text: Bytes, syntax: Syntax, found: Tokens, at: int, baskets: int) -> tuple[int, int, int]:
    """Add the lines from `at` on to `found`, which holds `baskets` baskets.

    `text` ends with more than WORD line ends. Items keep their quotes and trailing spaces.
    Returns a status, and the new `at` and `baskets`. Unless the status is DONE, `at` is the start
    of a line that was left out, so that the caller can act and call again.
    """
    kinds, sep, id_sep = syntax
    while at < len(text) - WORD:
        line, used, has_id = at, int(found.ends[baskets]), False
        if id_sep:
            while _kind(text, at, kinds) == BLANK:
                at += 1
            start = at
            if _kind(text, at, kinds) == QUOTE:
                at = _closing_quote(text, at, kinds)
            while text[at] != id_sep and _kind(text, at, kinds) != LINE_END:
                at += 1
            found.id_spans[2 * baskets], found.id_spans[2 * baskets + 1] = start, at
            has_id = at > start and (text[at] == id_sep or id_sep == sep)
            at = at + int(text[at] == id_sep) if has_id or at == start else start

        at, used = _plain_items(text, at, syntax, found, used)
        while True:
            kind = _kind(text, at, kinds)
            if kind >= BLANK:
                if kind == LINE_END:
                    break
                at += 1
                continue
            start = at
            if kind == QUOTE:
                at = _closing_quote(text, at, kinds)
                if _kind(text, at, kinds) == LINE_END:
                    return OPEN_QUOTE, line, baskets
            at = _item_end(text, at, kinds, sep)
            found.starts[np.uint64(used)], found.lengths[np.uint64(used)] = start, at - start
            used += 1
            if _kind(text, at, kinds) == LINE_END:
                break
            at += 1

        at += 1
        if has_id or used > found.ends[baskets]:
            if id_sep and not has_id:
                return NO_ID, line, baskets
            baskets += 1
            found.ends[baskets] = used
    return DONE, at, baskets
