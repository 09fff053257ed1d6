"""Columns that are text, though they look like numbers or dates, and the options that settle it."""

import re
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orebody._spelling import option
from orebody._support.arrays import text_bytes
from orebody._support.wording import shortened
from orebody.errors import InputError, UsageError
from orebody.files.types import numbers
from orebody.files.types.codes import Codes, twins
from orebody.files.types.formats import Ambiguous, DeclaredNumber, Time, ValueFormat, bare
from orebody.files.types.inference import CLOCKS
from orebody.files.types.strings import all_match, matches, reads_all

_DATE = (
    r"\d\d?[-/](?:\d\d?|[A-Za-z]{3})[-/]\d\d(?:\d\d)?(?:[ T].*)?"
    r"|\d\d?\.\d\d\.\d\d(?:\d\d)?(?: .*)?|\d{4}[-/]\d\d[-/]\d\d.*"
)
_DATE_PARTS = re.compile(r"(\d+)(\W)(\w+)\W(\d+)")
_ROUNDED = r"\d[.,]\d+[eE]\+1[1-4]|\d[.,\d]*[eE]\+(?:1[5-9]|[2-9]\d)"
_OTHER_DIGITS = r"[^\P{Nd}0-9]\p{Nd}*"
"""A number that starts with a digit other than 0 to 9, such as a full-width one."""
_FEW = 3


class LookalikeError(InputError, UsageError):
    """The use of a column would be wrong if its text stands for numbers or dates."""


class Lookalike(NamedTuple):
    reason: str
    """The cause, and on a second line the fix."""
    kind: Literal["ambiguous", "codes", "untidy"]
    """Ambiguous values have two readings as numbers or dates, and codes have one.

    An untidy column has a unit, or holds some values that are neither.
    """
    types: tuple[str, ...] = ("number", "integer")
    """The types that the column could have."""


def lookalike_of(name: str, values: pa.Array, chosen: ValueFormat) -> Lookalike | None:
    """`values` are those that the format was chosen on, with none missing."""
    if chosen.type != pa.string() or not len(values):
        return None
    if isinstance(bare(chosen), Codes):
        example = " and ".join(twins(values) or ("1.1", "1.10"))
        return Lookalike(
            f"Column {name} is text, so that values like {example} stay apart.\n"
            f"If they are amounts, add {_option(name, 'number')}.",
            "codes",
        )
    if not pc.match_substring_regex(values, r"^[^a-z]*\d|^\W?(?:Rs|Rp|kr)").true_count:
        return None  # The patterns below are slow to compile, and words need none of them.
    for pattern, explain in [
        (_DATE, _dates),
        (numbers.AMOUNT, _amounts),
        (numbers.MEASURE, _amounts),
    ]:
        found = matches(values, pattern)
        if not found.true_count:
            continue
        alike, others = values.filter(found).unique(), values.filter(pc.invert(found)).unique()
        mostly = 2 * found.true_count >= len(values) or len(alike) >= _FEW * len(others)
        if mostly and (explained := explain(name, alike, others)):
            cause, fix = explained
            fix = f"{fix}. If it is text" if fix else "To use it as text"
            reason = f"Column {name} is text, because {cause}.\n{fix}, add {_option(name, 'text')}."
            two_ways = isinstance(bare(chosen), Ambiguous) or (pattern == _DATE and not len(others))
            lookalike = Lookalike(reason, "ambiguous" if two_ways else "untidy")
            return (
                lookalike._replace(types=("date", "timestamp")) if pattern == _DATE else lookalike
            )
    return None


def _dates(name: str, alike: pa.Array, others: pa.Array) -> tuple[str, str]:
    first = alike[0].as_py()
    kind = "timestamp" if ":" in first else "date"
    fitting = [
        p for p in _date_patterns(first) if reads_all(Time(pa.timestamp("us"), p).parse, alike)
    ]
    if len(others):
        return _strays(name, others, [f"{kind}:{pattern}" for pattern in fitting] or [kind])
    if not fitting:
        skip = f"To skip the rows that differ, add {_option(name, kind)} --skip-bad-rows"
        return "its dates are not all valid and of one form", skip if first[:4].isdecimal() else ""
    options = " or ".join(_option(name, f"{kind}:{pattern}") for pattern in fitting)
    return f"dates like {first} do not show the order of their parts", f"Give it, with {options}"


def _date_patterns(date: str) -> list[str]:
    """Each `strptime` pattern that a date of this shape could have."""
    if not (parts := _DATE_PARTS.match(date)):
        return []
    first, sep, middle, last = parts.groups()
    year, month = "%Y" if 4 in (len(first), len(last)) else "%y", "%m" if middle.isdigit() else "%b"
    orders = [("%d", month, year), (month, "%d", year), (year, month, "%d")]
    return [sep.join(order) + clock for order in orders for clock in CLOCKS]


def _amounts(name: str, alike: pa.Array, others: pa.Array) -> tuple[str, str] | None:
    units = numbers.units(alike)
    digits = alike if units else numbers.without_unit(alike, "")
    if all_match(digits, r"\+?\d+") and _are_ids(digits, others):
        return None
    if len(units) > 1:
        return f"its units differ ({units[0]}, {units[1]})", ""
    unit = "".join(units)
    marks = [m for m in ".," if reads_all(DeclaredNumber(pa.float64(), m, unit).parse, alike)]
    marked = pc.match_substring_regex(numbers.without_unit(alike, unit), "[.,]")
    types = [f"number:{mark}" for mark in marks] if marked.true_count else ["number"]
    if len(others):
        return _strays(name, others, types)
    options = " or ".join(_option(name, kind) for kind in types)
    example = (alike.filter(marked) if marked.true_count else alike)[0].as_py()
    if len(types) > 1:
        return (
            f"{example} could be a fraction or thousands",
            f"Name the decimal mark, with {options}",
        )
    cause = "have a unit" if unit else "are not written as plain numbers"
    return f"values like {example!r} {cause}", options and f"To read the numbers, add {options}"


def _are_ids(digits: pa.Array, others: pa.Array) -> bool:
    """Whole numbers that are kept as text for their spelling, or that stand among codes."""
    one_length = all_match(digits, rf"\d{{{min(max(4, len(digits[0].as_py())), 99)}}}")
    spelled = matches(digits, r"0\d+|\+\d{8,}|\d{19,}").true_count
    return bool(spelled or (one_length and pc.match_substring_regex(others, r"\d").true_count))


def _strays(name: str, others: pa.Array, types: list[str]) -> tuple[str, str]:
    """The advice for a column that holds some values of another kind."""
    strays = others[: _FEW + 1].to_pylist()
    cause = f"it holds {shortened(strays[0])!r}"
    declared = [_option(name, kind) for kind in types]
    if len(strays) > _FEW or name in strays or max(map(len, strays)) > 60:
        options = " or ".join(f"{each} --skip-bad-rows" for each in declared)
        return cause, options and f"To skip such rows, add {options}"
    missing = option("missing", strays)
    options = " or ".join(f"{missing} {each}" for each in declared) or missing
    return cause, f"If that stands for a missing value, add {options}"


def check_ids(name: str, values: pa.Array) -> None:
    """Refuse ids that a spreadsheet has rounded, and numbers in more than one script's digits."""
    data = text_bytes(values)[1]
    as_they_are = f"To use the ids as they are, add {_option(name, 'text')}."
    if (data == ord("+")).any() and len(rounded := values.filter(matches(values, _ROUNDED))):
        raise LookalikeError(
            f"Column {name} holds {rounded[0].as_py()}, an id that a spreadsheet has rounded, so "
            "different ids have become one.\n"
            f"Export it again with that column as text. {as_they_are}"
        )
    if data.max(initial=0) < 0x80:  # ASCII, so the slower patterns can be spared.
        return
    other = values.filter(matches(values, _OTHER_DIGITS))
    if len(other) and matches(values, r"\d+").true_count:
        raise LookalikeError(
            f"Column {name} holds {other[0].as_py()} among ids in the digits 0 to 9, so one id may "
            f"count as two.\nWrite them all in the same digits. {as_they_are}"
        )


def _option(name: str, kind: str) -> str:
    return "--type '{}'".format(f"{name}={kind}".replace("'", "'\\''"))
