"""Chooses a column's format from the values seen so far: the first format that reads them all."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import texts
from orebody.files.types import numbers
from orebody.files.types.arrow import type_name
from orebody.files.types.codes import code_formats
from orebody.files.types.dates import shape_of
from orebody.files.types.formats import (
    Ambiguous,
    AsIs,
    Boolean,
    DeclaredNumber,
    Empty,
    Number,
    Time,
    ValueFormat,
)
from orebody.files.types.strings import MISSING_MARKS, WIDE, all_matching, matches, reads_all

_INTEGER, _DECIMAL = Number(pa.int64()), Number(pa.float64())
_SIGNED_INTEGER = Number(pa.int64(), "")
_COMMA_DECIMAL = Number(pa.float64(), ",", ".")
_COMMA_THOUSANDS, _POINT_THOUSANDS = Number(pa.int64(), "", ","), Number(pa.int64(), "", ".")
_POINT_DECIMAL = Number(pa.float64(), ".", ",")
_EITHER_COMMA = Ambiguous(_COMMA_THOUSANDS, _COMMA_DECIMAL)
_EITHER_POINT = Ambiguous(_DECIMAL, _POINT_THOUSANDS)
_ISO = [
    Time(pa.date32()),
    Time(pa.timestamp("us")),
    Time(pa.timestamp("us", "UTC")),
    Time(pa.timestamp("ns")),
    Time(pa.timestamp("ns", "UTC")),
]
_DAYS = [
    ["%d/%m/%Y", "%m/%d/%Y"],
    ["%d-%m-%Y", "%m-%d-%Y"],
    *([day] for day in ["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y"]),
    *([day] for day in ["%d %B %Y", "%b %d, %Y", "%B %d, %Y"]),
]
CLOCKS = ["", " %H:%M", " %H:%M:%S", "T%H:%M", "T%H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_NUMBER_LIKE = re.compile(
    r"[-+\u2212]?(?:[\d.][\d.,eE+\u00a0\u202f\u2009\u2019'-]*|(?i:inf|infinity|nan))"
)


def without_marks(columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Those columns of text that hold marks such as NA, less the marks."""
    marks = texts(MISSING_MARKS)
    if not pc.is_in(pa.concat_arrays([texts([]), *columns.values()]), marks).true_count:
        return {}
    marked = {name: pc.is_in(values, marks) for name, values in columns.items()}
    return {
        n: columns[n].filter(pc.invert(found)) for n, found in marked.items() if found.true_count
    }


def infer_formats(
    columns: Mapping[str, pa.Array], sep: str, complete: bool, mark: str | None = None
) -> dict[str, ValueFormat]:
    """`mark` is the decimal mark, if a workbook shows it or the user has named it for a column."""
    formats = _plain_numbers(columns) if len(columns) >= WIDE else {}
    for name, values in columns.items():
        if name not in formats:
            formats[name] = _first_fit(values, _candidates(values))
    # 1,234 and 1.234 could be either a fraction or a thousand, unless another column tells.
    commas = mark == "," or _COMMA_DECIMAL in formats.values()
    plain = [name for name, chosen in formats.items() if chosen == _DECIMAL]
    points = not commas and (
        bool(mark)
        or _POINT_DECIMAL in formats.values()
        or not all(_may_be_thousands(columns[name]) for name in plain)
        or _seem_fractions([columns[name] for name in plain], sep)
    )
    for name, chosen in formats.items():
        if chosen == _EITHER_COMMA and (commas or points):
            formats[name] = _COMMA_DECIMAL if commas else _COMMA_THOUSANDS
        elif chosen == _DECIMAL and not points and _may_be_thousands(columns[name]):
            formats[name] = _POINT_THOUSANDS if mark == "," else _EITHER_POINT
    decimals = {name: columns[name] for name, chosen in formats.items() if chosen == _DECIMAL}
    return formats | code_formats(decimals, complete)


def _may_be_thousands(values: pa.Array) -> bool:
    return _first_fit(values, [_EITHER_POINT]) == _EITHER_POINT


def _seem_fractions(columns: Sequence[pa.Array], sep: str) -> bool:
    """Whether there is no cause to think that the columns' points stand between thousands.

    Such numbers are often round, and stand beside smaller ones, as 12.500 and 980 do.
    """

    def share(values: pa.Array, pattern: str) -> float:
        return float(matches(values, pattern).true_count / len(values))

    if sep in ", ":
        return any(not (share(x, r"-?\d+") and share(x, r"-?\d{3}|.*\..*0")) for x in columns)
    if sep == ";" or not columns:
        return False
    values = pa.concat_arrays(columns)
    return not share(values, r"-?\d+") and share(values, ".*0") < 0.5


def infer_time(values: pa.Array) -> ValueFormat:
    """For text in a format that has numbers of its own, but no dates."""
    return _first_fit(values, _times(values[0].as_py())) if len(values) else AsIs()


def completed(declared: ValueFormat, values: pa.Array) -> ValueFormat:
    """A declared type, in the form that the values show if the user has named none."""
    if isinstance(declared, DeclaredNumber):
        unit = next(iter(numbers.units(values)), "")
        values = numbers.without_unit(values, unit)
        marks: dict[ValueFormat, str] = {
            _COMMA_DECIMAL: ",",
            _COMMA_THOUSANDS: ".",
            _POINT_DECIMAL: ".",
        }
        mark = declared.decimal or marks.get(_first_fit(values, _candidates(values)))
        return replace(declared, decimal=mark, unit=unit)
    if not isinstance(declared, Time) or declared.pattern:
        return declared
    found = _first_fit(values, _candidates(values))
    if not isinstance(found, Time):
        return declared
    return (
        found
        if type_name(found.type) == type_name(declared.type)
        else replace(found, type=declared.type)
    )


def _plain_numbers(columns: Mapping[str, pa.Array]) -> dict[str, ValueFormat]:
    """A shortcut that settles most columns of a wide table in a few calls."""
    filled = {name: values for name, values in columns.items() if len(values)}
    integers = all_matching(filled, r"[-+]?\d+")
    others = {name: values for name, values in filled.items() if name not in integers}
    decimals = all_matching(others, r"-?[\d.][-+\d.eE]*")
    return {
        **dict.fromkeys(_read_by(_INTEGER, list(integers.items())), _INTEGER),
        **dict.fromkeys(_read_by(_DECIMAL, list(decimals.items())), _DECIMAL),
    }


def _read_by(format: ValueFormat, columns: Sequence[tuple[str, pa.Array]]) -> list[str]:
    """Most of the columns that the format reads, found by halving."""
    if len(columns) < 8:
        return []
    if reads_all(format.parse, pa.concat_arrays([values for _, values in columns])):
        return [name for name, _ in columns]
    half = len(columns) // 2
    return _read_by(format, columns[:half]) + _read_by(format, columns[half:])


def _candidates(values: pa.Array) -> Iterator[ValueFormat]:
    """The formats worth trying, going by the first value. There are no missing ones."""
    if not len(values):
        yield Empty()
        return
    first = values[0].as_py()
    if first.lower() in ("true", "false"):
        yield Boolean()
    if _NUMBER_LIKE.fullmatch(first):
        yield from (_INTEGER, _SIGNED_INTEGER, _DECIMAL)
        yield _EITHER_COMMA
        yield from (_COMMA_THOUSANDS, _POINT_DECIMAL)
        if pc.match_substring(values, ",").true_count:
            yield _COMMA_DECIMAL
    yield from _times(first)


def _times(first: str) -> Iterator[ValueFormat]:
    if len(first) < 40 and re.search(r"[12]\d{3}", first) and not first.isdecimal():
        if re.match(r"\d{4}-\d\d-\d\d", first):
            yield from _ISO
        yield from _dates(first)


def _dates(first: str) -> Iterator[ValueFormat]:
    for days in _DAYS:
        for clock in CLOCKS if re.match(shape_of(days[0]) or "", first) else []:
            if re.fullmatch(shape_of(days[0] + clock) or "", first):
                kind = pa.timestamp("us") if clock else pa.date32()
                readings = [Time(kind, day + clock) for day in days]
                if len(readings) == 2:
                    yield Ambiguous(*readings)
                yield from readings


def _first_fit(values: pa.Array, candidates: Iterable[ValueFormat]) -> ValueFormat:
    # Arrow is slow to fail on many values, so a few go first.
    fitting = (c for c in candidates if all(reads_all(c.parse, v) for v in (values[:8], values)))
    return next(fitting, AsIs())
