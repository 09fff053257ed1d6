"""Limits on time as users write them, and times as the numbers that those are compared with."""

import math
import numbers
import re
from contextlib import suppress
from datetime import timedelta
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._spelling import option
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
        ("d D day days", _DAY),
        ("w W week weeks", 7 * _DAY),
    ]
    for name in names.split()
}
_SHORT_UNITS = ("d", "h", "m", "s", "ms", "us", "ns")
_NUMBER = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:e[-+]?\d{1,2})?"
_PART = rf"({_NUMBER}) *([A-Za-z]+) *"
_LONGEST = 2**64 - 1


class Clock(NamedTuple):
    """What the ticks of some times mean."""

    unit: str = ""
    """Days for dates, seconds for other times, and nothing for plain numbers."""
    tick: Fraction = Fraction(1)
    """In that unit."""
    rounding: float = 0
    """The relative error of ticks that are floats."""

    def in_units(self, ticks: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(ticks * float(self.tick.numerator) / self.tick.denominator)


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

    def for_kernel(self, clock: Clock) -> NDArray[Any]:
        """The limits in ticks, and then the clock's rounding error."""
        least, *most = (
            _in_ticks(text, name, clock) if text else None for name, text in self._asdict().items()
        )
        if clock.rounding:
            ticks = [least or 0, *(math.inf if x is None else x for x in most), clock.rounding]
            return np.array(ticks, np.float64)
        ticks = [math.ceil(least or 0), *(_LONGEST if x is None else math.floor(x) for x in most)]
        return np.array([*(min(x, _LONGEST) for x in ticks), 0], np.uint64)


def _as_text(span: Span | None) -> str | None:
    if isinstance(span, np.timedelta64):
        unit, multiple = np.datetime_data(span.dtype)
        return f"{int(span.astype(np.int64)) * multiple}{unit}"
    if isinstance(span, timedelta):
        nanoseconds = span // timedelta(microseconds=1) * 1000 + getattr(span, "nanoseconds", 0)
        amounts = {unit: nanoseconds * _SECONDS["ns"] / _SECONDS[unit] for unit in _SHORT_UNITS}
        return next(f"{amount}{unit}" for unit, amount in amounts.items() if amount % 1 == 0)
    if span is None or (isinstance(span, numbers.Real) and span == math.inf):
        return None
    return str(span).strip() or '""'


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


def _in_ticks(text: str, name: str, clock: Clock) -> Fraction:
    amount, is_duration = _parsed(text, name)
    if is_duration and not clock.unit:
        raise UsageError(
            f"{option(name)} is {text}, but the events have no dates, only numbers or an order.\n"
            "Give a plain number, or name a column of dates with --time."
        )
    if amount and not is_duration and clock.unit == "seconds":
        raise UsageError(
            f"{option(name)} {text} needs a unit, since the times have a time of day.\n"
            f"Write {text}s, {text}m, {text}h or {text}d."
        )
    return (amount / _SECONDS[clock.unit] if is_duration else amount) / clock.tick


def ticks_of(times: pa.Array) -> tuple[NDArray[Any], Clock]:
    """Times as whole numbers, in NumPy's widest type of their sign, or else as floats."""
    kind = times.type
    if pa.types.is_decimal(kind) and (exact := _whole_ticks(times)):
        return exact
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # Narrow floats were only rounded once. Sums of doubles are rounded again.
        rounding = {16: 2.0**-11, 32: 2.0**-24}.get(kind.bit_width, 2.0**-52)
        return to_numpy(times.cast(pa.float64())), Clock(rounding=rounding)
    if pa.types.is_date(kind):
        clock = Clock("days", Fraction(1) if kind == pa.date32() else _SECONDS["ms"] / _DAY)
    elif hasattr(kind, "unit"):
        clock = Clock("seconds", _SECONDS[kind.unit])
    elif pa.types.is_integer(kind) or not len(times):
        clock = Clock()
    else:
        raise InputError(f"Times must be numbers, dates or timestamps, not {kind}.")
    ticks = to_numpy(times) if len(times) else np.zeros(0)
    return frozen(ticks, np.uint64 if kind == pa.uint64() else np.int64), clock


def _whole_ticks(decimals: pa.Array) -> tuple[NDArray[np.int64], Clock] | None:
    """In their last place that is not always 0, if they then fit 64 bits."""
    for scale in range(min(max(decimals.type.scale, 0), 38) + 1):
        with suppress(pa.ArrowInvalid):
            scaled = decimals.cast(pa.decimal128(38, scale))
            words = np.frombuffer(scaled.buffers()[1], np.int64)[2 * scaled.offset :]
            low, high = words[: 2 * len(scaled)].reshape(-1, 2).T
            fits = np.array_equal(high, low >> 63)
            return (frozen(low), Clock(tick=Fraction(1, 10**scale))) if fits else None
    return None
