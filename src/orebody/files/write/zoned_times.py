"""Timestamps with a zone as text. Arrow could spell them, but on Windows it knows no zones."""

from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import text, texts, to_arrow, to_numpy

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_KNOWN_SECONDS = (-719_160 * _DAY, 2_932_894 * _DAY)
"""Just within Python's years, 1 to 9999."""


def zoned_text(column: pa.TimestampArray) -> pa.StringArray:
    """What the zone's clocks show, and then `Z` or their offset from UTC.

    >>> zoned_text(pa.array([0], pa.timestamp("s", "Asia/Kolkata"))).to_pylist()
    ['1970-01-01 05:30:00+0530']
    """
    kind, ticks = column.type, column.view(pa.int64())
    if kind.tz == "UTC":
        offsets = text("Z")
    else:
        second = _TICKS_PER_SECOND[kind.unit]
        instants = to_numpy(ticks) * to_numpy(ticks.is_valid())
        minutes = _minutes_ahead(instants // second, _zone(kind.tz))
        minutes[np.abs(instants) > 2**63 - 1 - _DAY * second] = 0  # The clock would overflow.
        ticks = pc.add(ticks, to_arrow(minutes * 60 * second))
        distinct, codes = np.unique(minutes, return_inverse=True)
        spelled = [f"{'+-'[int(n < 0)]}{abs(n) // 60:02}{abs(n) % 60:02}" for n in distinct]
        offsets = texts(spelled).take(to_arrow(codes))
    clocks = ticks.view(pa.timestamp(kind.unit)).cast(pa.string())
    return pc.binary_join_element_wise(clocks, offsets, text(""))


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    offset = datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else None
    return offset or ZoneInfo(name)


def _minutes_ahead(seconds: NDArray[np.int64], zone: tzinfo) -> NDArray[np.int64]:
    """The zone is asked about each day, and about each time only on a day when the clocks move."""

    def at(instants: NDArray[np.int64]) -> NDArray[np.int64]:
        distinct, codes = np.unique(instants.clip(*_KNOWN_SECONDS), return_inverse=True)
        clocks = ((_EPOCH + timedelta(seconds=n)).astimezone(zone) for n in distinct.tolist())
        ahead = [(clock.utcoffset() or timedelta()) // timedelta(minutes=1) for clock in clocks]
        return np.array(ahead, np.int64)[codes]

    days, codes = np.unique(seconds // _DAY * _DAY, return_inverse=True)
    first, last = at(np.concatenate([days, days + _DAY])).reshape(2, -1)
    minutes, moving = first[codes], (first != last)[codes]
    minutes[moving] = at(seconds[moving])
    return minutes
