"""Limits on time as users write them, and times as the numbers that those are compared with."""

import math
import numbers
import re
from datetime import timedelta
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arguments import option
from orebody._support.arrays import frozen, to_numpy
from orebody.errors import InputError, UsageError

Span = float | str | timedelta

_DAY = 86_400
_SECONDS = {
    name: Fraction(str(seconds))
    for names, seconds in [
        ("ns", "1e-9"),
        ("us", "1e-6"),
        ("ms", "1e-3"),
        ("s sec second seconds", 1),
        ("m min minute minutes", 60),
        ("h hour hours", 3600),
        ("d day days", _DAY),
        ("w week weeks", 7 * _DAY),
    ]
    for name in names.split()
}
_NUMBER = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:e[-+]?\d{1,2})?"
_PART = rf"({_NUMBER}) *([a-z]+) *"
_ROUNDING = 2.0**-52
_LONGEST = 2**63 - 1


class TimeLimits(NamedTuple):
    """Each is a number or a duration, as text."""

    min_gap: str | None = None
    max_gap: str | None = None
    within: str | None = None

    @staticmethod
    def of(*spans: Span | None) -> "TimeLimits":
        limits = TimeLimits(*map(_as_text, spans))
        parsed = {name: _parsed(text, name) for name, text in limits._asdict().items() if text}
        for name in ("max_gap", "within"):
            least, most = parsed.get("min_gap"), parsed.get(name)
            if least and most and least[1] == most[1] and least[0] > most[0]:
                raise UsageError(
                    f"--min-gap {limits.min_gap} is above {option(name)} {getattr(limits, name)}, "
                    "so no event could follow another.\nChange one."
                )
        return limits

    def for_kernel(self, kind: pa.DataType) -> NDArray[Any]:
        """The limits in the ticks of such times, and then the times' relative rounding error."""
        ticks = [
            _in_ticks(text, name, kind) if text else default
            for (name, text), default in zip(self._asdict().items(), (0, None, None), strict=True)
        ]
        if _are_fractional(kind):
            rounding = np.finfo(np.float32).eps if kind == pa.float32() else _ROUNDING
            return np.array([*(math.inf if x is None else float(x) for x in ticks), rounding])
        most = [_LONGEST if x is None else min(math.floor(x), _LONGEST) for x in ticks[1:]]
        return np.array([min(math.ceil(ticks[0] or 0), _LONGEST), *most, 0], np.int64)


def _as_text(span: Span | None) -> str | None:
    if isinstance(span, np.timedelta64):
        return f"{span // np.timedelta64(1, 'ns')}ns"
    if isinstance(span, timedelta):
        return f"{span // timedelta(microseconds=1)}us"
    if isinstance(span, numbers.Real) and span == math.inf:
        return None
    return None if span is None else str(span).strip() or '""'


def _parsed(text: str, name: str) -> tuple[Fraction, bool]:
    """The amount, and whether it is a duration, in seconds."""
    if re.fullmatch(_NUMBER, text):
        return Fraction(text), False
    parts = re.findall(_PART, text)
    if re.fullmatch(f"(?:{_PART})+", text) and all(unit in _SECONDS for _, unit in parts):
        return sum((Fraction(amount) * _SECONDS[unit] for amount, unit in parts), Fraction()), True
    raise UsageError(
        f"{option(name)} must be a number of at least 0, or a duration, not {text!r}.\n"
        "Write it like 3, 30d, 2h or 15m. The units are ms, s, m, h, d and w."
    )


def _tick(kind: pa.DataType) -> Fraction | None:
    """The seconds in one tick, or None for plain numbers."""
    if pa.types.is_date(kind):
        return Fraction(_DAY) if kind == pa.date32() else _SECONDS["ms"]
    return _SECONDS[kind.unit] if hasattr(kind, "unit") else None


def _are_fractional(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _in_ticks(text: str, name: str, kind: pa.DataType) -> Fraction:
    (amount, is_duration), tick = _parsed(text, name), _tick(kind)
    if tick is None and is_duration:
        raise UsageError(
            f"{option(name)} is {text}, but the events have no dates, only numbers or an order.\n"
            "Give a plain number, or name a column of dates with --time."
        )
    if tick and not is_duration and amount and not pa.types.is_date(kind):
        raise UsageError(
            f"{option(name)} {text} needs a unit, since the times have a time of day.\n"
            f"Write {text}s, {text}m, {text}h or {text}d."
        )
    return amount if tick is None else amount * (1 if is_duration else _DAY) / tick


def ticks_of(times: pa.Array) -> NDArray[Any]:
    """Whole ticks, or floats."""
    if _are_fractional(times.type):
        return to_numpy(times.cast(pa.float64()))
    if pa.types.is_integer(times.type) or _tick(times.type) or not len(times):
        return frozen(to_numpy(times) if len(times) else np.zeros(0), np.int64)
    raise InputError(f"Times must be numbers, dates or timestamps, not {times.type}.")


def in_units(ticks: NDArray[Any], kind: pa.DataType) -> NDArray[np.float64]:
    """Lengths of time in days for dates, in seconds for timestamps, and otherwise as they are."""
    scale = (_tick(kind) or Fraction(1)) / (_DAY if pa.types.is_date(kind) else 1)
    return np.asarray(ticks * float(scale.numerator) / scale.denominator)


def unit_name(kind: pa.DataType) -> str:
    return "days" if pa.types.is_date(kind) else "seconds" if _tick(kind) else ""
