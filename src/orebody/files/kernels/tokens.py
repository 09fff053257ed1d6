"""Cut lines of text into items, eight bytes a step."""

from typing import NamedTuple

import numpy as np

from orebody._support.jit import helper, inline, lean_kernel, lowest_bit
from orebody._support.simd import word_at
from orebody.files.kernels.words import WORD, Bytes, Ints

ORDINARY, QUOTE, BLANK, SEPARATOR, LINE_END = range(5)
DONE, OPEN_QUOTE, NO_ID = range(3)

_QUOTE_BYTE = ord('"')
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
        stops = (((word - 14 * _ONES) & ~word) | ((unlike - _ONES) & ~unlike)) & _HIGH_BITS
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
