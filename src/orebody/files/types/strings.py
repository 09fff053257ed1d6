"""Operations on whole columns of text."""

import codecs
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import texts, to_arrow, to_numpy

MISSING_MARKS = (
    *("NA", "N/A", "n/a", "na", "N.A.", "n.a.", "<NA>", "NaT", "NULL", "null", "Null", "None"),
    *("nil", "\\N", "?", ".", "-", "--", "\u2013", "\u2014", "#N/A", "#NV", "#DIV/0!", "#VALUE!"),
)
"""How programs and people write a missing number or date. Among other text, these are text."""
WIDE = 32
"""From this many columns, the calls for each cost more than the work in them."""
_MARK_START = np.frombuffer(codecs.BOM_UTF8, np.int8)[0]


def bytes_and_offsets(values: pa.StringArray) -> tuple[NDArray[np.int8], NDArray[np.int32]]:
    """Views of the UTF-8 buffer, and of where each value starts and the last one ends."""
    _, offsets, data = values.buffers()
    starts = np.frombuffer(offsets or bytes(4), np.int32, len(values) + 1, 4 * values.offset)
    return np.frombuffer(data or b"\0", np.int8), starts


def together(
    function: Callable[[pa.Array], pa.Array], columns: Sequence[pa.Array]
) -> list[pa.Array]:
    """`function` of each column. Many go in one call, or a wide table would be all overhead."""
    if len(columns) < WIDE:
        return [function(column) for column in columns]
    rows, results = len(columns[0]), function(pa.concat_arrays(columns))
    return [results.slice(index * rows, rows) for index in range(len(columns))]


def trimmed(values: pa.StringArray, missing: Sequence[str]) -> pa.StringArray:
    """Values with no padding are taken to have been checked against `missing` already."""
    data, offsets = bytes_and_offsets(values)
    # As signed bytes, every white space character starts at or below the plain space.
    if data[offsets[0] : offsets[-1]].min(initial=127) > ord(" "):
        return values
    starts, ends = data.take(offsets[:-1], mode="clip"), data.take(offsets[1:] - 1, mode="clip")
    if min(starts.min(), ends.min()) > ord(" "):
        return values
    # Files that were joined end to end keep their byte order marks.
    values = pc.utf8_ltrim(values, "\ufeff") if (starts == _MARK_START).any() else values
    return without(pc.utf8_trim_whitespace(values), missing)


def without(values: pa.StringArray, missing: Sequence[str]) -> pa.StringArray:
    """Null in place of the empty text, and of those that mean missing."""
    data, offsets = bytes_and_offsets(values)
    present = offsets[1:] != offsets[:-1]
    if missing:
        # Hashing every value is slow, so only those that end as such a text does are looked up.
        endings = np.zeros(256, bool)
        endings[[text.encode()[-1] for text in missing if text]] = True
        suspects = endings[data.take(offsets[1:] - 1, mode="clip").view(np.uint8)]
        if suspects.any():
            found = pc.is_in(values.filter(to_arrow(suspects)), texts(missing))
            present[suspects] &= ~to_numpy(found)
    if present.all():
        return values
    if values.null_count:
        present &= to_numpy(values.is_valid())
    valid = to_arrow(present).buffers()[1]
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def reads_all(parse: Callable[[pa.Array], Any], values: pa.Array) -> bool:
    try:
        parse(values)
    except ValueError:
        return False
    return True


def misfits(parse: Callable[[pa.Array], Any], values: pa.Array, first: int = 0) -> Iterator[int]:
    """The positions of the values that make `parse` fail, found by halving."""
    if reads_all(parse, values):
        return
    if len(values) == 1:
        yield first
    elif half := len(values) // 2:
        yield from misfits(parse, values[:half], first)
        yield from misfits(parse, values[half:], first + half)


def matches(values: pa.StringArray, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def all_match(values: pa.StringArray, pattern: str) -> bool:
    return not matches(values, pattern).false_count


def all_matching(columns: Mapping[str, pa.StringArray], pattern: str) -> dict[str, pa.StringArray]:
    """The columns whose values all match, found with the pattern compiled only once."""
    found = matches(pa.concat_arrays([texts([]), *columns.values()]), pattern)
    bounds = pairwise(accumulate(map(len, columns.values()), initial=0))
    return {
        name: columns[name]
        for name, (start, end) in zip(columns, bounds, strict=True)
        if not found.slice(start, end - start).false_count
    }


def by_distinct(function: Callable[[list[Any]], pa.Array], values: pa.Array) -> pa.Array:
    """Run Python code once for each distinct value that is not missing."""
    coded = values.dictionary_encode()
    return function(coded.dictionary.to_pylist()).take(coded.indices)
