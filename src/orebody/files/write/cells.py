"""Arrow columns as CSV or JSON text, with no Python object for any row."""

import functools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import is_list, is_text, text, text_bytes, to_arrow, to_numpy
from orebody.files.types.strings import together
from orebody.files.write.zoned_times import zoned_text

_SMALL_NUMBERS = 1 << 17
_FORMULA = "|".join(
    [
        r"^\s*=\s*\S",  # =anything
        r"^\s*[-+@]\s*[\w.]*\pL[\w.]*\s*\(",  # @SUM(
        r"^\s*[-+@].*\|.*!",  # a call to another program
        r"^\s*[-+][-+(\s]*[\pL_$'\"]",  # -A1, +name
        r"^\s*[-+][-+(\s]*[\d.][\d.,%)\s]*([+*^&=<>]|[-/\d.,%()\s]*[-/][(\s]*[\pL_$])",  # -2+3
    ]
)


def by_type(
    function: Callable[[pa.Array], pa.Array], columns: Sequence[pa.Array]
) -> dict[int, pa.Array]:
    """`function` of the columns by their place, except lists of which none is missing.

    Many columns of one type share a call, or a wide table would be all overhead.
    """
    places: dict[object, list[int]] = defaultdict(list)
    for place, column in enumerate(columns):
        if column.null_count or not is_list(column.type):
            # Joining dictionaries could overflow their codes.
            alone = pa.types.is_nested(column.type) or pa.types.is_dictionary(column.type)
            places[place if alone else column.type].append(place)
    made: dict[int, pa.Array] = {}
    for group in places.values():
        made.update(zip(group, together(function, [columns[n] for n in group]), strict=True))
    return made


def plain_text(column: pa.Array) -> pa.StringArray:
    """Each value as a person would type it. Nulls stay null."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain_text(column.dictionary_decode())
    if pa.types.is_floating(kind):
        return _float_text(column)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        spelled = zoned_text(column) if getattr(kind, "tz", None) else column.cast(pa.string())
        return pc.replace_substring_regex(spelled, r"\.0+(Z|[-+]\d+)?$", r"\1")
    if is_list(kind):
        return join("[", ListJoiner(json_text)(column), "]")
    if pa.types.is_nested(kind) or pa.types.is_duration(kind) or _is_binary(kind):
        return pa.array([_python_text(value) for value in column.to_pylist()], pa.string())
    if kind == pa.large_string() and column.offset:
        column = pa.concat_arrays([column])  # Arrow cannot narrow a slice that lies past 2 GiB.
    return column.cast(pa.string())


def _is_binary(kind: pa.DataType) -> bool:
    return "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)


def _python_text(value: Any) -> str | None:
    if isinstance(value, dict | list):
        return json.dumps(_finite(value), ensure_ascii=False, default=str, separators=(",", ":"))
    return value.hex() if isinstance(value, bytes) else None if value is None else str(value)


def _finite(value: Any) -> Any:
    """Python would write `NaN` and `Infinity`, which are not JSON."""
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _float_text(column: pa.Array) -> pa.StringArray:
    """The shortest text that reads back as the same number, and as a decimal one."""
    # Formatting costs twenty times as much as hashing, and ratios of counts repeat a lot.
    probe = column.slice(0, 2048)
    if len(column) > len(probe) and len(pc.unique(probe)) < 0.9 * len(probe):
        distinct = column.dictionary_encode()
        return _each_float_text(distinct.dictionary).take(distinct.indices)
    return _each_float_text(column)


def _each_float_text(column: pa.Array) -> pa.StringArray:
    cells = column.cast(pa.string())
    values = to_numpy(column)
    with np.errstate(invalid="ignore"):
        whole = (values == np.rint(values)) & (np.abs(values) < 1e10)
    return _rewrite(cells, whole, lambda some: join(some, ".0"))


def json_text(column: pa.Array) -> pa.StringArray:
    """Each value as JSON, which has only `null` for infinity and NaN."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return json_text(column.dictionary_decode())
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_finite(column), column, pa.nulls(1, kind)[0])
    cells = plain_text(column)
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if not (numeric or pa.types.is_boolean(kind) or pa.types.is_nested(kind)):
        cells = join('"', _rewrite(cells, _rows_with(cells, '"\\'), _escape_json), '"')
    return or_else(cells, "null")


def _escape_json(cells: pa.StringArray) -> pa.StringArray:
    present = np.bincount(text_bytes(cells)[1], minlength=32)
    for character in ["\\", '"', *map(chr, np.flatnonzero(present[:32]))]:
        cells = pc.replace_substring(cells, character, json.dumps(character)[1:-1])
    return cells


def quote_where_needed(cells: pa.StringArray, sep: str) -> pa.StringArray:
    """Quote what a reader would split, trim, or take for a missing value."""
    offsets, data = text_bytes(cells)
    needed = _rows_with(cells, f'"{sep}') | (offsets[1:] == offsets[:-1])
    if len(data):
        for edges in (offsets[:-1], offsets[1:] - 1):
            needed |= data.take(edges, mode="clip") == ord(" ")
    return _rewrite(cells, needed, lambda some: join('"', double_quotes(some), '"'))


def double_quotes(cells: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring(cells, '"', '""')


def defuse_formulas(cells: pa.StringArray) -> tuple[pa.StringArray, int]:
    """Put an apostrophe before each cell that a spreadsheet would run, and count those cells."""
    offsets, data = text_bytes(cells)
    if not len(data):
        return cells, 0
    first = data.take(offsets[:-1], mode="clip")
    suspect = np.isin(first, list(b"=+-@ \t\r\n"), kind="table")
    if not suspect.any():
        return cells, 0
    suspect &= to_numpy(cells.is_valid())
    suspect[suspect] = to_numpy(pc.match_substring_regex(cells.filter(to_arrow(suspect)), _FORMULA))
    return _rewrite(cells, suspect, lambda some: join("'", some)), int(suspect.sum())


def _rows_with(cells: pa.StringArray, characters: str) -> NDArray[np.bool_]:
    """Which cells hold a control character or one of these."""
    offsets, data = text_bytes(cells)
    found = data < 32
    for character in characters:
        found |= data == ord(character)
    rows = np.zeros(len(cells), bool)
    rows[np.searchsorted(offsets, np.flatnonzero(found), side="right") - 1] = True
    return rows


def _rewrite(
    cells: pa.StringArray, chosen: NDArray[np.bool_], change: Callable[[pa.Array], pa.Array]
) -> pa.StringArray:
    if not chosen.any():
        return cells
    if chosen.all():
        return change(cells)
    mask = to_arrow(chosen)
    return pc.replace_with_mask(cells, mask, change(cells.filter(mask)))


def join(*pieces: str | pa.StringArray) -> pa.StringArray:
    """Concatenate row by row. A null piece makes a null row."""
    merged: list[Any] = []
    for piece in pieces:
        if isinstance(piece, str) and merged and isinstance(merged[-1], str):
            merged[-1] += piece
        else:
            merged.append(piece)
    arguments = [text(piece) if isinstance(piece, str) else piece for piece in [*merged, ""]]
    return pc.binary_join_element_wise(*arguments)


def or_else(cells: pa.StringArray, default: str) -> pa.StringArray:
    return pc.coalesce(cells, text(default)) if cells.null_count else cells


class ListJoiner:
    """Joins each list's items with commas. It spells a dictionary once, however often it recurs."""

    def __init__(self, spell: Callable[[pa.Array], pa.StringArray]) -> None:
        self._spell = spell
        self._known: tuple[pa.Array, pa.StringArray] | None = None

    def __call__(self, lists: pa.Array) -> pa.StringArray:
        items = lists.flatten()
        ends = np.zeros(len(lists) + 1, np.int32)
        lengths = to_numpy(lists.value_lengths())
        np.cumsum(lengths * to_numpy(lists.is_valid()), out=ends[1:])
        codes, tokens = self._coded(items)
        # Taking the tokens lays the rows out end to end, so no join is needed.
        codes = codes.astype(np.int32)
        codes[ends[1:][ends[1:] > ends[:-1]] - 1] += len(tokens) // 2
        offsets, data = text_bytes(pc.take(tokens, to_arrow(codes), boundscheck=False))
        valid = lists.is_valid().buffers()[1] if lists.null_count else None
        return pa.StringArray.from_buffers(
            len(lists), pa.py_buffer(offsets[ends]), pa.py_buffer(data), valid
        )

    def _coded(self, items: pa.Array) -> tuple[NDArray[Any], pa.StringArray]:
        """Codes for the items, and the tokens that they point into."""
        if items.null_count or not len(items) or not _encodable(items.type):
            return np.arange(len(items)), self.tokens(items)
        if pa.types.is_integer(items.type):
            numbers = to_numpy(items)
            if numbers.min() >= 0 and numbers.max() < min(len(items), _SMALL_NUMBERS):
                return numbers, self._known_tokens(_small_numbers(int(numbers.max()).bit_length()))
        coded = items.dictionary_encode()
        return to_numpy(coded.indices), self._known_tokens(coded.dictionary)

    def _known_tokens(self, dictionary: pa.Array) -> pa.StringArray:
        known = self._known
        if known is None or not _same_memory(known[0], dictionary):
            known = self._known = dictionary, self.tokens(dictionary)
        return known[1]

    def tokens(self, items: pa.Array) -> pa.StringArray:
        """Every item with a comma, and then every item bare, to end a list."""
        spelled = or_else(self._spell(items), "")
        return pa.concat_arrays([join(spelled, ","), spelled])


@functools.cache
def _small_numbers(bits: int) -> pa.Array:
    """A dictionary in which each number is its own code."""
    return to_arrow(np.arange(1 << bits))


def _encodable(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) or pa.types.is_integer(kind) or is_text(kind))


def _same_memory(one: pa.Array, other: pa.Array) -> bool:
    def place(array: pa.Array) -> list[int]:
        return [array.offset, len(array), *(part.address for part in array.buffers() if part)]

    return place(one) == place(other)
