"""Numbering distinct items. Arrow's hash tables slow down severalfold beyond the cache.

So much text is hashed by a kernel that fetches ahead, and close integers index a plain table.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, text_bytes, to_arrow, to_numpy
from orebody.files.kernels import name_table
from orebody.files.kernels.words import WORD, Bytes, Ints

_MANY_TEXTS = 1 << 15
_MANY_INTEGERS = 1 << 11
_ENTRIES_PER_INTEGER = 6
_FIRST_SLOTS = 1 << 16


def number_spans(text: Bytes, spans: Ints, lengths: Ints) -> pa.StringArray:
    """The distinct spans of a padded text. Each start in `spans` becomes its span's number."""
    letters, keys = np.empty(len(text), np.uint8), np.empty(name_table.AHEAD, np.int64)
    size = min(_FIRST_SLOTS, 4 << (len(spans) + name_table.AHEAD).bit_length())
    ends, earlier = np.zeros(len(spans) + name_table.AHEAD + 1, np.int32), np.empty(0, np.int64)
    done = count = 0
    while done < len(spans):
        # A sparse table saves probes, while it is small enough to stay in the cache.
        room = size // 4 if size <= _FIRST_SLOTS else size * 5 // 8
        table = name_table.Names(letters, ends[:room], np.zeros(2 * size, np.int64), keys)
        done, count = name_table.number_spans(text, spans, lengths, table, earlier, done, count)
        earlier, size = table.slots, 2 * size
    return strings(ends[: count + 1].copy(), shrunk(letters, ends[count]))


def numbered(values: pa.Array) -> tuple[Ints, pa.Array]:
    """Each value's place among the distinct ones, and those. No value may be null."""
    if span := _narrow_span(values):
        numbers = _from_zero(values, span)
        present = np.zeros(len(span), bool)
        present[numbers] = True
        (distinct,), table = present.nonzero(), np.empty(len(span), np.int32)
        table[distinct] = np.arange(len(distinct), dtype=np.int32)
        return table.take(numbers), to_arrow(distinct + span.start).cast(values.type)
    if _is_large_text(values):
        ends, text = _padded(values)
        codes = ends[:-1].copy()
        return codes, number_spans(text, codes, np.diff(ends))
    coded = values.dictionary_encode()
    return to_numpy(coded.indices), coded.dictionary


def quick_places(distinct: pa.Array, values: pa.Array) -> Ints | None:
    """Where each value stands in `distinct`, or -1; or None if Arrow would find that as fast."""
    if span := _narrow_span(distinct, values):
        size, known, sought = len(span), _from_zero(distinct, span), _from_zero(values, span)
    elif _is_large_text(distinct) and values.type == distinct.type and not values.null_count:
        codes, names = numbered(pa.concat_arrays([distinct, values]))
        size, known, sought = len(names), codes[: len(distinct)], codes[len(distinct) :]
    else:
        return None
    table = np.full(size, -1, np.int32)
    # Backwards, so that the first place of a repeated value is the one that stays.
    table[known[::-1]] = np.arange(len(known), dtype=np.int32)[::-1]
    return table.take(sought)


def _is_large_text(values: pa.Array) -> bool:
    return len(values) >= _MANY_TEXTS and values.type == pa.string() and not values.null_count


def _narrow_span(*arrays: pa.Array) -> range | None:
    """The range of many integers, if a table with an entry for each is not much larger."""
    count = sum(map(len, arrays))
    if count < _MANY_INTEGERS or not all(
        pa.types.is_signed_integer(array.type) and len(array) and not array.null_count
        for array in arrays
    ):
        return None
    numbers = list(map(to_numpy, arrays))
    least, most = min(int(some.min()) for some in numbers), max(int(some.max()) for some in numbers)
    return range(least, most + 1) if most - least < _ENTRIES_PER_INTEGER * count else None


def _from_zero(values: pa.Array, span: range) -> NDArray[Any]:
    return to_numpy(values).astype(np.intp, copy=False) - span.start


def groups_of(values: pa.Array, count: int) -> NDArray[Any]:
    """A group under `count` for each value, which depends on its spelling alone."""
    ends, text = _padded(values.cast(pa.string()))
    groups = np.empty(len(values), np.int32)
    name_table.scatter(text, ends.copy(), count, groups)
    return groups.astype(np.min_scalar_type(-count))  # NumPy sorts narrow keys in linear time.


def _padded(values: pa.StringArray) -> tuple[Ints, Bytes]:
    ends, letters = text_bytes(values)
    return ends, frozen(np.append(letters, np.zeros(WORD, np.uint8)))


def shrunk(array: NDArray[Any], size: int) -> NDArray[Any]:
    """The array's start, with the rest freed. No view of it may be in use."""
    array.resize(size, refcheck=False)
    return array


def strings(ends: Ints, letters: Bytes) -> pa.StringArray:
    return pa.StringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(letters))
