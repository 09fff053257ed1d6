"""Tells decimals from codes like 1.1 and 1.10, which would be one value as numbers.

A program writes a column of decimals either with no zeros at the end, or all of one length, and
then no two spellings are one number. A column that does neither is kept as it is written, unless
one of its values can only be an amount.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import to_arrow
from orebody.files.types import numbers
from orebody.files.types.formats import ValueFormat
from orebody.files.types.strings import all_match, all_matching, bytes_and_offsets, reads_all

_CODE = r"(?:0|[1-9]\d{0,14})(?:\.(?:0|[1-9]\d{0,3}))?"
"""Each part counts, so -1.5, 1.05, 1.00 and 1.41421 are amounts."""
_PADDED = r"\.\d+0$"
_UNPADDED = r"\d+(?:\.\d|\.\d*[1-9])?"
_ZERO, _POINT = b"0."


@dataclass(frozen=True)
class Codes:
    """Text for as long as every value could be a code."""

    type: pa.DataType = pa.string()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        if not all_match(values, _CODE):
            raise ValueError("not a code")
        return values


@dataclass(frozen=True)
class EvenDecimals:
    """Numbers for as long as each has only one possible spelling."""

    places: int | None
    """The length of every fraction, or None if no fraction ends in a needless zero."""
    type: pa.DataType = pa.float64()  # noqa: RUF009

    def parse(self, values: pa.Array) -> pa.Array:
        parsed = numbers.decimals(values)
        data, offsets = bytes_and_offsets(values)
        # One byte of each value spares most of them the regular expression.
        byte = data.take(offsets[1:] - 1 - (self.places or 0), mode="clip")
        if self.places is None:
            suspects, uneven = byte == _ZERO, _PADDED
        else:
            suspects = (byte != _POINT) | (offsets[1:] - offsets[:-1] <= self.places)
            uneven = rf"\.(?:\d{{0,{self.places - 1}}}|\d{{{self.places + 1},}})$"
        if _any_match(values.filter(to_arrow(suspects)), uneven):
            raise ValueError("a fraction of another length")
        return parsed


def code_formats(decimals: Mapping[str, pa.Array], complete: bool) -> dict[str, ValueFormat]:
    """Formats for those columns of decimals that are codes, or that later rows may show to be.

    If the values are `complete`, only two that really are one number make a column codes.
    """
    alike = all_matching(decimals, _CODE)
    if not alike:
        return {}
    plain = all_matching(alike, _UNPADDED)
    if complete:
        return {name: Codes() for name in alike if name not in plain and twins(alike[name])}
    # A wide table's sample has few rows, so its other columns help to guess how it was written.
    if not _any_match(pa.concat_arrays(list(decimals.values())), _PADDED):
        return dict.fromkeys(alike, EvenDecimals(None))
    return {name: _among_padded(values, name in plain) for name, values in alike.items()}


def _among_padded(values: pa.Array, plain: bool) -> ValueFormat:
    first = values.filter(pc.match_substring(values, "."))[0].as_py()
    even = EvenDecimals(places := len(first.partition(".")[2]))
    if places > 1 and reads_all(even.parse, values):
        return even
    return EvenDecimals(None) if plain else Codes()


def twins(values: pa.Array) -> tuple[str, str] | None:
    """Two spellings of one number, one with more zeros after its fraction."""
    padded = values.filter(pc.match_substring_regex(values, r"\.\d*[1-9]0+$")).unique()
    if not len(padded):
        return None
    present = set(values.unique().to_pylist())
    pairs = (
        (text[:end], text)
        for text in padded.to_pylist()
        for end in range(len(text.rstrip("0")), len(text))
    )
    return next((pair for pair in pairs if pair[0] in present), None)


def _any_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(values, pattern).true_count)
