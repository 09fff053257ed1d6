"""What to tell a user whose column is text, though it looks like numbers or dates."""

from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.wording import shortened
from orebody.files.types.codes import Codes, twins
from orebody.files.types.formats import Ambiguous, Number, Time, ValueFormat
from orebody.files.types.inference import infer_formats
from orebody.files.types.strings import all_match, misfits

_DATE_LIKE = r"\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?(?:[ T].*)?|\d\d?\.\d\d\.\d\d(?:\d\d)?(?: .*)?"
_WITH_UNIT = r"-?\p{Sc} ?[\d.,]+|-?[\d.,]+(?: ?[%\p{Sc}]| \pL{1,3})"
_NEAR_MISSES: dict[str, ValueFormat] = {
    r"[-+]?[\d.,]+": Number(pa.float64()),
    r"\d{4}-\d\d-\d\d.*": Time(pa.timestamp("us")),
}


class Lookalike(NamedTuple):
    reason: str
    kind: Literal["ambiguous", "codes", "untidy"]
    """Ambiguous values are numbers or dates with two readings, so no use of them as such is safe.

    Codes have one reading as numbers. An untidy column has values that are neither.
    """


def lookalike_of(name: str, values: pa.Array, chosen: ValueFormat) -> Lookalike | None:
    if chosen.type != pa.string() or not len(values):
        return None
    if isinstance(chosen, Codes):
        example = " and ".join(twins(values) or ("1.1", "1.10"))
        return Lookalike(
            f"Column {name} is text, so that values like {example} stay apart.\n"
            f"If they are amounts, add --type '{name}=number'.",
            "codes",
        )
    first = shortened(values[0].as_py())
    if all_match(values, _DATE_LIKE):
        reading = chosen.one if isinstance(chosen, Ambiguous) else None
        pattern = reading.pattern if isinstance(reading, Time) else "%d/%m/%y"
        word = "timestamp" if ":" in first else "date"
        return Lookalike(
            f"Column {name} is text, because dates like {first} do not show the order of their "
            f"parts.\nGive it, as in --type '{name}={word}:{pattern}', or say that they are text "
            f"with --type '{name}=text'.",
            "ambiguous",
        )
    if isinstance(chosen, Ambiguous):
        return Lookalike(f"Column {name} is text, because {which_mark(name, values)}", "ambiguous")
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
            return Lookalike(
                f"Column {name} is text, because it holds {culprit!r}.\n{fix}", "untidy"
            )
    if all_match(values, _WITH_UNIT):
        return Lookalike(
            f"Column {name} is text, because values like {first!r} have a unit.\n"
            + _without_unit(name, values),
            "untidy",
        )
    return None


def which_mark(name: str, values: pa.Array) -> str:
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
        return f"Take it off, as in {comma if found.decimal == ',' else point}."
    return f"Take it off, with {point} if the decimal mark is a point, or {comma} if it is a comma."
