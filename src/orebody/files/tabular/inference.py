"""Chooses a column's format from the values seen so far: the first format that reads them all."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orebody.errors import UsageError
from orebody.files.tabular.cells import shortened
from orebody.files.tabular.dates import shape_of
from orebody.files.tabular.formats import (
    Ambiguous,
    AsIs,
    Boolean,
    DeclaredNumber,
    Empty,
    Format,
    Number,
    Time,
)
from orebody.files.tabular.types import type_name
from orebody.files.tabular.values import all_match, misfits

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
_CLOCKS = ["", " %H:%M", " %H:%M:%S", "T%H:%M", "T%H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_NUMBER_LIKE = re.compile(
    r"[-+\u2212]?(?:[\d.][\d.,eE+\u00a0\u202f\u2009\u2019'-]*|(?i:inf|infinity|nan))"
)
_DATE_LIKE = r"\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?(?:[ T].*)?|\d\d?\.\d\d\.\d\d(?:\d\d)?(?: .*)?"
_WITH_UNIT = r"-?\p{Sc} ?[\d.,]+|-?[\d.,]+(?: ?[%\p{Sc}]| \pL{1,3})"
_NEAR_MISSES: dict[str, Format] = {r"[-+]?[\d.,]+": _DECIMAL, r"\d{4}-\d\d-\d\d.*": _ISO[1]}


class Doubt(NamedTuple):
    """Why a column is text although its user may take it for numbers or dates."""

    reason: str
    ambiguous: bool
    """Whether it surely is numbers or dates, so that its order as text means nothing."""


def infer_formats(columns: Mapping[str, pa.Array], semicolons: bool) -> dict[str, Format]:
    """`semicolons` between the values hint that the file's writer uses decimal commas."""
    formats: dict[str, Format] = dict.fromkeys(_integer_columns(columns, list(columns)), _INTEGER)
    for name, values in columns.items():
        if name not in formats:
            formats[name] = _first_fit(values, _candidates(values))
    # 1,234 and 1.234 could be either a fraction or a thousand, unless another column tells.
    commas = _COMMA_DECIMAL in formats.values()
    points = not commas and any(
        chosen == _POINT_DECIMAL
        or (chosen == _DECIMAL and not (semicolons and _may_be_thousands(columns[name])))
        for name, chosen in formats.items()
    )
    for name, chosen in formats.items():
        if chosen == _EITHER_COMMA and (commas or points):
            formats[name] = _COMMA_DECIMAL if commas else _COMMA_THOUSANDS
        elif chosen == _DECIMAL and not points and _may_be_thousands(columns[name]):
            formats[name] = _EITHER_POINT
    return formats


def _may_be_thousands(values: pa.Array) -> bool:
    return _first_fit(values, [_EITHER_POINT]) == _EITHER_POINT


def check_decimal_mark(name: str, columns: Mapping[str, pa.Array], semicolons: bool) -> None:
    """Declaring that 1.500 is a number does not say which."""
    if (
        _may_be_thousands(columns[name])
        and infer_formats(columns, semicolons)[name] == _EITHER_POINT
    ):
        raise UsageError(f"In column {name}, {_which_mark(name, columns[name])}")


def infer_time(values: pa.Array) -> Format:
    """For text in a format that has numbers of its own, but no dates."""
    return _first_fit(values, _ISO) if len(values) else AsIs()


def completed(declared: Format, values: pa.Array) -> Format:
    """A declared type, in the form that the values show if the user has named none."""
    if not (isinstance(declared, Time) and declared.pattern is None) and not (
        isinstance(declared, DeclaredNumber) and declared.decimal is None
    ):
        return declared
    found = _first_fit(values, _candidates(values))
    if isinstance(declared, DeclaredNumber):
        marks: dict[Format, str] = {_COMMA_DECIMAL: ",", _COMMA_THOUSANDS: ".", _POINT_DECIMAL: "."}
        return replace(declared, decimal=marks.get(found))
    if not isinstance(found, Time):
        return declared
    return (
        found
        if type_name(found.type) == type_name(declared.type)
        else replace(found, type=declared.type)
    )


def _integer_columns(columns: Mapping[str, pa.Array], names: Sequence[str]) -> Iterator[str]:
    """A shortcut that settles most columns of a wide table in a few calls."""
    if len(names) < 16:
        return
    try:
        _INTEGER.parse(pa.concat_arrays([columns[name] for name in names]))
        yield from (name for name in names if len(columns[name]))
    except ValueError:
        yield from _integer_columns(columns, names[: len(names) // 2])
        yield from _integer_columns(columns, names[len(names) // 2 :])


def _candidates(values: pa.Array) -> Iterator[Format]:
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
    if len(first) < 40 and re.search(r"[12]\d{3}", first) and not first.isdecimal():
        if re.match(r"\d{4}-\d\d-\d\d", first):
            yield from _ISO
        yield from _dates(first)


def _dates(first: str) -> Iterator[Format]:
    for days in _DAYS:
        for clock in _CLOCKS if re.match(shape_of(days[0]) or "", first) else []:
            if re.fullmatch(shape_of(days[0] + clock) or "", first):
                kind = pa.timestamp("us") if clock else pa.date32()
                readings = [Time(kind, day + clock) for day in days]
                if len(readings) == 2:
                    yield Ambiguous(*readings)
                yield from readings


def _first_fit(values: pa.Array, candidates: Iterator[Format] | Sequence[Format]) -> Format:
    for candidate in candidates:
        try:
            # Arrow is slow to fail on many values, so a few go first.
            candidate.parse(values[:8])
            candidate.parse(values)
        except ValueError:
            continue
        return candidate
    return AsIs()


def doubt_about(name: str, values: pa.Array, chosen: Format) -> Doubt | None:
    """What to tell a user who needs numbers or dates from a column that was kept as text."""
    if chosen.type != pa.string() or not len(values):
        return None
    first = shortened(values[0].as_py())
    if all_match(values, _DATE_LIKE):
        reading = chosen.one if isinstance(chosen, Ambiguous) else None
        pattern = reading.pattern if isinstance(reading, Time) else "%d/%m/%y"
        word = "timestamp" if ":" in first else "date"
        return Doubt(
            f"Column {name} is text, because dates like {first} do not show the order of their "
            f"parts.\nGive it, as in --type '{name}={word}:{pattern}', or say that they are text "
            f"with --type '{name}=text'.",
            ambiguous=True,
        )
    if isinstance(chosen, Ambiguous):
        return Doubt(f"Column {name} is text, because {_which_mark(name, values)}", ambiguous=True)
    for pattern, expected in _NEAR_MISSES.items():
        alike = pc.match_substring_regex(values, f"^{pattern}$")
        if alike.true_count >= len(values) / 2:
            others = values.filter(pc.invert(alike))
            index = next(misfits(expected.parse, values), 0)
            culprit = shortened((others[0] if len(others) else values[index]).as_py())
            if culprit.isdecimal():
                return None
            fix = f"If that stands for a missing value, add --missing {culprit!r}."
            if culprit == name:
                fix = f"If the header is repeated, add --type '{name}=number' --skip-bad-rows."
            return Doubt(f"Column {name} is text, because it holds {culprit!r}.\n{fix}", False)
    if all_match(values, _WITH_UNIT):
        return Doubt(
            f"Column {name} is text, because values like {first!r} have a unit.\n"
            + _without_unit(name, values),
            ambiguous=False,
        )
    return None


def _which_mark(name: str, values: pa.Array) -> str:
    example = values.filter(pc.match_substring_regex(values, "[.,]"))[0].as_py()
    return (
        f"{example} could be a fraction or thousands.\nName the decimal mark, "
        f"with --type '{name}=number:.' or --type '{name}=number:,'."
    )


def _without_unit(name: str, values: pa.Array) -> str:
    """Advice that keeps the amounts: it must spare the decimal mark, and not mix units."""
    units = pc.replace_substring_regex(values, "[-0-9., ]", "").unique().to_pylist()
    if len(units) > 1:
        return f"The units differ ({units[0]}, {units[1]}), so convert the values to one first."
    point, comma = (
        f'--with "{name}=cast({digits} as number)"'
        for digits in (
            f"regexp_replace({name}, '[^0-9.-]', '')",
            f"replace(regexp_replace({name}, '[^0-9,-]', ''), ',', '.')",
        )
    )
    amounts = pc.replace_substring_regex(values, "[^-0-9.,]", "")
    found = infer_formats({name: amounts}, semicolons=True)[name]
    if isinstance(found, Number):
        return f"Take it off, as in {comma if found == _COMMA_DECIMAL else point}."
    return f"Take it off, with {point} if the decimal mark is a point, or {comma} if it is a comma."
