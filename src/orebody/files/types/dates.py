"""Text to dates and timestamps, by a `strptime` pattern."""

import datetime
import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import to_arrow, to_numpy
from orebody.files.types.strings import all_match, by_distinct

_FIELDS = {
    **dict.fromkeys("dmHI", r"\d\d?"),
    **dict.fromkeys("MS", r"[0-5]\d"),
    "Y": r"[12]\d{3}",
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]+",
    "p": "[AaPp][Mm]",
}
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def shape_of(pattern: str) -> str | None:
    """A regular expression for the pattern's text, if Arrow can read every field of it."""
    parts = re.findall("%.|.", pattern)
    if any(len(part) == 2 and part[1] not in _FIELDS for part in parts) or "%d" not in parts:
        return None
    return "".join(_FIELDS[p[1]] if len(p) == 2 else p if p == " " else re.escape(p) for p in parts)


def timestamps(values: pa.StringArray, pattern: str) -> pa.Array:
    """With `%z` in the pattern, they are instants in UTC."""
    exactly = partial(by_distinct, partial(_in_python, pattern))
    shape = shape_of(pattern)
    if (
        shape is None
        or ("%H" not in pattern and "%I" not in pattern)
        or not all_match(values, shape)
    ):
        return exactly(values)
    times = pc.strptime(values, pattern, "us")
    # Arrow turns 31 April into 1 May, so Python checks the days that could be such a slip.
    day, month = to_numpy(pc.day(times)), to_numpy(pc.month(times))
    exactly(
        values.filter(to_arrow(np.isin(month, [3, 5, 7, 10, 12]) & (day <= 1 + 2 * (month == 3))))
    )
    return times


def _in_python(pattern: str, texts: list[str]) -> pa.Array:
    ticks = np.empty(len(texts), np.int64)
    for index, text in enumerate(texts):
        time = datetime.datetime.strptime(text, pattern)
        offset = time.utcoffset() or datetime.timedelta()
        ticks[index] = (time.replace(tzinfo=None) - _EPOCH - offset) // _MICROSECOND
    return to_arrow(ticks).view(pa.timestamp("us", "UTC" if "%z" in pattern else None))
