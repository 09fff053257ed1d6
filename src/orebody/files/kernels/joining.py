"""Write lines of text from tokens that are spelled already."""

from typing import NamedTuple

import numpy as np

from orebody._support.jit import inline, lean_kernel
from orebody._support.simd import put_word, word_at
from orebody.files.kernels.words import WORD, Bytes, Ints


class CodedTexts(NamedTuple):
    """Texts in padded `letters`, and a sequence of them."""

    codes: Ints
    ends: Ints
    letters: Bytes


@inline
def _copy(letters: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    """Also writes up to a word beyond, which the next copy covers."""
    put_word(out, at, word_at(letters, start))
    step = WORD
    while start + step < stop:
        put_word(out, at + step, word_at(letters, start + step))
        step += WORD
    return at + stop - start


@lean_kernel
def total_length(tokens: CodedTexts) -> int:
    total = 0
    for index in range(len(tokens.codes)):
        code = np.uint32(tokens.codes[index])
        total += int(tokens.ends[code + np.uint32(1)] - tokens.ends[code])
    return total


@lean_kernel
def fill_frames(frames: CodedTexts, gap: int, offsets: Ints, items: CodedTexts, out: Bytes) -> int:
    """Write each row's frame to `out`, with the row's items inserted after `gap` bytes of it.

    Every item ends with a comma, which a row's last one loses. Returns the bytes written.
    """
    at = 0
    for row in range(len(frames.codes)):
        frame = frames.codes[row]
        start, stop = int(frames.ends[frame]), int(frames.ends[frame + 1])
        at = _copy(frames.letters, start, start + gap, out, at)
        codes = items.codes[offsets[row] : offsets[row + 1]]
        for index in range(len(codes)):
            code = np.uint32(codes[index])
            first, last = int(items.ends[code]), int(items.ends[code + np.uint32(1)])
            at = _copy(items.letters, first, last, out, at)
        at = _copy(frames.letters, start + gap, stop, out, at - int(len(codes) > 0))
    return at
