"""Number the distinct spans of a text, with a hash table that is fetched ahead of its use."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orebody._support.jit import inline, lean_kernel, lowest_bit, prefetch
from orebody._support.simd import put_word, word_at
from orebody.files.kernels.words import WORD, Bytes, Ints

Longs = NDArray[np.int64]

AHEAD = 64
_SPREAD = 0x2545F4914F6CDD1D
_SCATTER = 0x1B03738712FAD5C9
_LONG = 1 << 62
_LOW_HALF = (1 << 32) - 1
_HASH_BITS = (1 << 31) - 1


class Names(NamedTuple):
    """The distinct spans, as the buffers of an Arrow string array, and their hash table."""

    letters: Bytes
    ends: Ints
    slots: Longs
    """A power of two of pairs: a key, or 0 if free; then the name's number and its start."""
    keys: Longs
    """Scratch for the keys of the next AHEAD spans."""


@inline
def _key(text: Bytes, start: int, length: int) -> int:
    """Never 0, and tells the length. A span shorter than a word is spelled out in its key."""
    if length < WORD:
        return word_at(text, start) & ((1 << (8 * length)) - 1) | 1 << (8 * length)
    mixed = word_at(text, start + length - WORD) * _SPREAD
    at = start
    while at < start + length - WORD:
        mixed = (mixed ^ (mixed >> 32 & _LOW_HALF) ^ word_at(text, at)) * _SPREAD
        at += WORD
    return _LONG | length << 31 | mixed >> 33 & _HASH_BITS


@inline
def _first_slot(key: int, slots: Longs) -> int:
    """From the hash's top bits, so that slots move to a larger table in order."""
    return (key ^ key >> 29) * _SPREAD >> (64 - lowest_bit(len(slots))) & (len(slots) - 2)


@inline
def _same(letters: Bytes, first: int, text: Bytes, start: int, length: int) -> bool:
    """Whether two spans of a word or more are equal."""
    last = length - WORD
    unlike = word_at(letters, first + last) ^ word_at(text, start + last)
    step = 0
    while step < last and not unlike:
        unlike = word_at(letters, first + step) ^ word_at(text, start + step)
        step += WORD
    return unlike == 0


@lean_kernel
def number_spans(
    text: Bytes, spans: Ints, lengths: Ints, names: Names, earlier: Longs, done: int, count: int
) -> tuple[int, int]:
    """From span `done` on, replace each start in `spans` by its name's number.

    `names` holds `count` names, whose slots are first moved in from `earlier`. Returns the new
    `done` and `count`, early if `names.ends` could fill up.
    """
    letters, ends, slots, keys = names
    wrap = len(slots) - 1
    for old in range(0, len(earlier), 2):
        key = earlier[old]
        if key:
            slot = _first_slot(key, slots)
            while slots[slot]:
                slot = (slot + 2) & wrap
            slots[slot], slots[slot + 1] = key, earlier[old + 1]

    while done < len(spans) and count + AHEAD < len(ends):
        starts, sizes = spans[done : done + AHEAD], lengths[done : done + AHEAD]
        for index in range(len(starts)):
            keys[index] = key = _key(text, int(starts[index]), int(sizes[index]))
            prefetch(slots, _first_slot(key, slots))
        for index in range(len(starts)):
            key, start, length = int(keys[index]), int(starts[index]), int(sizes[index])
            slot = _first_slot(key, slots)
            while not (
                slots[slot] == key
                and (
                    key < _LONG or _same(letters, slots[slot + 1] & _LOW_HALF, text, start, length)
                )
            ):
                if not slots[slot]:
                    first, step = int(ends[count]), 0
                    slots[slot], slots[slot + 1] = key, count << 32 | first
                    while step < length:
                        put_word(letters, first + step, word_at(text, start + step))
                        step += WORD
                    count += 1
                    ends[count] = first + length
                    break
                slot = (slot + 2) & wrap
            starts[index] = slots[slot + 1] >> 32
        done += len(starts)
    return done, count


@lean_kernel
def scatter(text: Bytes, ends: Ints, count: int, groups: Ints) -> None:
    """Give each span one of `count` groups, by its bytes alone and regardless of its slot."""
    for index in range(len(groups)):
        key = _key(text, int(ends[index]), int(ends[index + 1] - ends[index]))
        groups[index] = ((key ^ key >> 31) * _SCATTER >> 32 & _LOW_HALF) * count >> 32
