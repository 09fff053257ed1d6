"""Lists of coded items as a Parquet column, several times faster than Arrow encodes them.

Arrow would widen the items, hash them into a dictionary again, and pack the codes bit by bit. Here
the codes are stored as they are, in whole bytes, so the compressor finds the items that a row
shares with earlier ones.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import text_bytes, to_arrow, to_numpy
from orebody.files.result_files import MAGIC
from orebody.files.write import parquet_metadata as thrift
from orebody.files.write.parquet_metadata import Columns

_MOST_CODES = 1 << 22
_CODES_PER_NUMBER = 32
"""With this many, a dictionary of all numbers up to the greatest is a small part of the column."""
_INT64, _BYTE_ARRAY = 2, 6
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_SNAPPY = 1


class _Flat(NamedTuple):
    """Nested lists in Parquet's terms."""

    items: pa.Array
    repetitions: NDArray[np.uint8]
    """How many of the lists around it each value shares with the one before."""
    definitions: NDArray[np.uint8]
    """How far down each value is defined."""


def encoded_lists(field: pa.Field, chunks: Sequence[pa.Array]) -> Columns | None:
    """None unless these are lists, or lists of lists, of small natural numbers or of coded text,
    in which only whole rows are missing or empty. `field` has the column's plain type."""
    kind, depth = field.type, 0
    while pa.types.is_list(kind) and kind.value_field.nullable:
        kind, depth = kind.value_type, depth + 1
    if not (1 <= depth <= 2 and field.nullable and kind in (pa.int64(), pa.string())):
        return None
    flat = [part for chunk in chunks if (part := _flattened(chunk, depth))]
    if len(flat) < len(chunks) or not (coded := _coded([part.items for part in flat])):
        return None
    codes, dictionary = coded
    repetitions = np.concatenate([part.repetitions for part in flat])
    definitions = np.concatenate([part.definitions for part in flat])
    levels = [_levels(repetitions, depth), _levels(definitions, 2 * depth + 1)]
    data = [piece for run in levels for piece in (len(run).to_bytes(4, "little"), run)]
    width = 8 * codes.itemsize
    data += [bytes([width]), *_one_packed_run(codes, len(codes), width)]
    first, first_size = _page(_DICTIONARY_PAGE, _plain(dictionary), [len(dictionary), _PLAIN])
    second, size = _page(
        _DATA_PAGE, b"".join(data), [len(repetitions), _RLE_DICTIONARY, _RLE, _RLE]
    )
    path = [field.name, *["list", "element"] * depth]
    metadata = {
        1: thrift.i32(_INT64 if kind == pa.int64() else _BYTE_ARRAY),
        2: thrift.list_of([thrift.i32(encoding) for encoding in (_PLAIN, _RLE, _RLE_DICTIONARY)]),
        3: thrift.list_of([thrift.binary(name.encode()) for name in path]),
        4: thrift.i32(_SNAPPY),
        5: thrift.i64(len(repetitions)),
        6: thrift.i64(first_size + size),
        7: thrift.i64(len(first) + len(second)),
        9: thrift.i64(len(MAGIC) + len(first)),
        11: thrift.i64(len(MAGIC)),
    }
    chunk = thrift.struct({2: thrift.i64(0), 3: thrift.struct(metadata)})
    return Columns.of_chunk(first + second, chunk.data, first_size + size)


def _flattened(lists: pa.Array, depth: int) -> _Flat | None:
    rows, starts = lists, list[NDArray[Any]]()
    for level in range(depth):
        own = _starts(lists)
        if not level:
            hollow = np.flatnonzero(own[1:] == own[:-1])
        elif (own[1:] == own[:-1]).any():
            return None
        starts, lists = [*(own[outer] for outer in starts), own], lists.flatten()
    if lists.null_count:
        return None
    repetitions = np.full(len(lists) + 1, depth, np.uint8)
    for level in reversed(range(depth)):
        repetitions[starts[level]] = level
    flat = _Flat(lists, repetitions[:-1], np.full(len(lists), 2 * depth + 1, np.uint8))
    if not len(hollow):
        return flat
    # A row without items has levels too. An empty one is defined one level deeper than a null.
    places = starts[0][hollow]
    definitions = np.insert(flat.definitions, places, to_numpy(rows.is_valid())[hollow])
    return _Flat(lists, np.insert(flat.repetitions, places, 0), definitions)


def _starts(lists: pa.ListArray) -> NDArray[Any]:
    """Where each list starts among the flattened items, and where the last ends."""
    offsets = to_numpy(lists.offsets)
    if not lists.null_count:
        return np.asarray(np.subtract(offsets, offsets[0], dtype=np.intp))
    # A missing list may span items, which flattening leaves out.
    return np.append(0, np.cumsum(np.diff(offsets) * to_numpy(lists.is_valid())))


def _coded(chunks: Sequence[pa.Array]) -> tuple[NDArray[Any], pa.Array] | None:
    """Narrow codes, and their dictionary. It has no name that is not in the result."""
    names = chunks[0].dictionary if pa.types.is_dictionary(chunks[0].type) else None
    if names is not None:
        if names.null_count or not all(chunk.dictionary.equals(names) for chunk in chunks):
            return None
    elif not pa.types.is_integer(chunks[0].type):
        return None
    codes = np.concatenate([to_numpy(x if names is None else x.indices) for x in chunks])
    if not len(codes) or codes.min() < 0 or (most := int(codes.max())) >= _MOST_CODES:
        return None
    if names is None and len(codes) > _CODES_PER_NUMBER * most:
        unsigned = codes.view(f"u{codes.itemsize}")
        return unsigned.astype(np.min_scalar_type(most), copy=False), to_arrow(np.arange(most + 1))
    used = np.zeros(most + 1, bool)
    used[codes.astype(np.intp)] = True
    kept = np.flatnonzero(used)
    places = np.zeros(most + 1, np.min_scalar_type(len(kept) - 1))
    places[kept] = np.arange(len(kept))
    dictionary = to_arrow(kept) if names is None else names.take(to_arrow(kept))
    return to_numpy(pc.take(to_arrow(places), to_arrow(codes), boundscheck=False)), dictionary


def _levels(levels: NDArray[np.uint8], most: int) -> bytes:
    """Levels from 0 to `most` as one run: of a single value if they allow, or else bit-packed."""
    if levels.min() == most:
        return thrift.varint(2 * len(levels)) + bytes([most])
    width = most.bit_length()
    bits = levels if width == 1 else np.column_stack([levels >> bit & 1 for bit in range(width)])
    return b"".join(_one_packed_run(np.packbits(bits, bitorder="little"), len(levels), width))


def _one_packed_run(data: NDArray[Any], values: int, width: int) -> list[Any]:
    """Values of `width` bits as a bit-packed run, which holds them in whole groups of eight."""
    groups = -(-values // 8)
    return [thrift.varint(2 * groups + 1), data.data, bytes(groups * width - data.nbytes)]


def _plain(values: pa.Array) -> bytes:
    """Integers as they are, and each text after its length."""
    if pa.types.is_integer(values.type):
        return to_numpy(values).astype("<i8").tobytes()
    ends, letters = text_bytes(values)
    lengths = np.diff(ends).astype("<i4").view(np.uint8)
    return np.insert(letters, np.repeat(ends[:-1], 4), lengths).tobytes()


def _page(kind: int, data: bytes, details: Sequence[int]) -> tuple[bytes, int]:
    """A compressed page with its header, and its size if it were not compressed."""
    packed = pa.Codec("snappy").compress(data)
    checksum = (zlib.crc32(packed) ^ 1 << 31) - (1 << 31)  # Thrift's integers are signed.
    numbers = dict(enumerate(map(thrift.i32, [kind, len(data), len(packed), checksum]), 1))
    own = thrift.struct(dict(enumerate(map(thrift.i32, details), 1)))
    header = thrift.struct({**numbers, 5 if kind == _DATA_PAGE else 7: own}).data
    return header + packed, len(header) + len(data)
