"""Text to numbers. Each function raises `ValueError` rather than change what a value says."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import to_arrow, to_numpy
from orebody.files.types.strings import all_match, bytes_and_offsets, matches

_ZERO, _NINE, _MINUS, _PLUS, _X = b"09-+x"
_EXACT = 2.0**53
_THIN_SPACES = "\u00a0\u202f\u2009\u2019'"
_DIGITS = (
    r"(?:(?:\d{1,3}(?:[.,'\x{2019}\pZ]\d{2,3})*[.,'\x{2019}\pZ]\d{3}|\d+)(?:[.,]\d*)?|[.,]\d+)"
)
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|Rs|Rp|kr"
_SIGN = r"[-+(\x{2212}]?"
_NUMBER = rf"{_DIGITS}(?:[eE][-+]?\d+)?"
_BARE = rf"{_SIGN}(?:(?:{_CURRENCY})\pZ?{_SIGN})?{_NUMBER}(?:\pZ?(?:%|{_CURRENCY}))?[-)]?"
AMOUNT = rf"""(?:'|=")?{_BARE}['"]?"""
"""A number as people write it: perhaps with a currency, as a percentage, or marked as text."""
MEASURE = rf"{_SIGN}{_NUMBER}(?:\pZ?(?:\p{{Ll}}{{1,3}}|°[CF]?)|\pZ\pL{{1,3}})"
"""A number and its unit. Among plain numbers it is a stray value, since 5k is not 5."""


def integers(values: pa.StringArray) -> pa.Array:
    _refuse_codes(values)
    return values.cast(pa.int64())


def decimals(values: pa.StringArray) -> pa.Array:
    _refuse_codes(values)
    numbers = values.cast(pa.float64())
    huge = np.abs(to_numpy(numbers)) >= _EXACT
    if huge.any():
        infinite = values.filter(pc.is_inf(numbers))
        finite = values.filter(pc.and_(to_arrow(huge), pc.is_finite(numbers)))
        if not (all_match(infinite, "[-+]?[A-Za-z]+") and all_match(finite, ".*[.eE].*")):
            raise ValueError("a float cannot hold every digit")
    return numbers


def _refuse_codes(values: pa.StringArray) -> None:
    """Arrow's casts take `007`, `0x1F` and `+441234567`, which are names and not amounts."""
    data, offsets = bytes_and_offsets(values)
    starts, ends = offsets[:-1], offsets[1:]
    first = data.take(starts, mode="clip")
    suspects = np.flatnonzero((first <= _ZERO) & (ends - starts > 1))
    if not len(suspects):
        return
    first, ends = first[suspects], ends[suspects]
    digit = starts[suspects] + ((first == _MINUS) | (first == _PLUS))
    second = data.take(digit + 1, mode="clip")
    follows = ((second >= _ZERO) & (second <= _NINE)) | (second | 0x20 == _X)
    if ((data[digit] == _ZERO) & follows & (digit + 1 < ends)).any():
        raise ValueError("a leading zero")
    if (first == _PLUS).any() and pc.match_substring_regex(values, r"^\+\d{8,}$").true_count:
        raise ValueError("a telephone number")


def unstyled(values: pa.StringArray, decimal: str, group: str) -> pa.StringArray:
    """Plain numbers, from those with these marks for the decimals and between the thousands."""
    marks = f"[{group}{_THIN_SPACES}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{marks}\d{{3}})+)"
    fraction = rf"(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?" if decimal else ""
    if not all_match(values, rf"(?:[-\x{{2212}}]?|\+){whole}{fraction}"):
        raise ValueError("not a number in this style")
    data = bytes_and_offsets(values)[0].tobytes()
    if b"+" in data:
        _refuse_codes(values)
    for mark, plain in [*((mark, "") for mark in group + _THIN_SPACES + "+"), ("\u2212", "-")]:
        if mark.encode() in data:
            values = pc.replace_substring(values, mark, plain)
    return pc.replace_substring(values, ",", ".") if decimal == "," else values


def units(values: pa.StringArray) -> list[str]:
    """The currencies or other units that stand beside the numbers."""
    amounts = max((values.filter(matches(values, kind)) for kind in (AMOUNT, MEASURE)), key=len)
    rest = pc.replace_substring_regex(
        amounts, r"\d[eE][-+]?\d|[-+()=\x22\x{2212}\d.,'\x{2019}\pZ]", ""
    )
    return [unit for unit in rest.unique().to_pylist() if unit]


def without_unit(values: pa.StringArray, unit: str) -> pa.StringArray:
    """The amounts alone, with a leading minus where accountants write (5) or 5-."""
    values = pc.replace_substring_regex(values, """^'(.*?)'?$|^="(.*)"$""", r"\1\2")
    if unit:
        values = pc.replace_substring_regex(values, rf"\pZ?{re.escape(unit)}\pZ?", "")
    return pc.replace_substring_regex(values, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
