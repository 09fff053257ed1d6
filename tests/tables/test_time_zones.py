"""Functions see a timestamp in its own time zone, on every engine."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import orebody as ob
from tests.engines.clusters import ISOLATION
from tests.tables.common import columns

LOS_ANGELES = "America/Los_Angeles"
ZONES = {LOS_ANGELES: ZoneInfo(LOS_ANGELES), "+05:30": timezone(timedelta(hours=5, minutes=30))}
INSTANTS = [
    datetime(*parts, tzinfo=UTC)
    for parts in [
        (2024, 1, 1, 3, 15),  # Still 2023 in Los Angeles.
        (2024, 3, 9, 10, 30),  # A day before 2:30, which the clocks skip.
        (2024, 3, 10, 20, 0),
        (2024, 11, 2, 8, 30),  # A day before 1:30, which comes twice:
        (2024, 11, 3, 8, 30),
        (2024, 11, 3, 9, 30),
    ]
]
MIDNIGHT = {"hour": 0, "minute": 0, "fold": 0}
EXPECTED = {
    "hour(t)": lambda t: t.hour,
    "extract(year from t)": lambda t: t.year,
    "weekday(t)": datetime.isoweekday,
    "date(t)": datetime.date,
    "cast(t as date)": datetime.date,
    "cast(t as text)": lambda t: f"{t:%Y-%m-%d %H:%M:%S}",
    "epoch(t)": datetime.timestamp,
    "date_trunc('hour', t)": lambda t: t.replace(minute=0),
    "date_trunc('day', t)": lambda t: t.replace(**MIDNIGHT),
    "date_trunc('month', t)": lambda t: t.replace(day=1, **MIDNIGHT),
    "hour(date_trunc('day', t))": lambda t: 0,
    "t + interval 1 day": lambda t: t + timedelta(days=1),
    "t + interval 24 hour": lambda t: t.astimezone(UTC) + timedelta(days=1),
    "t >= '2024-01-01'": lambda t: t.year == 2024,
    "t < cast('2024-01-01' as date)": lambda t: t.year < 2024,
    "t = '2024-11-03 01:30'": lambda t: f"{t:%m-%d %H:%M}" == "11-03 01:30" and not t.fold,
    "t in ('2024-11-03T09:30Z', '2023-12-31 19:15')": lambda t: (
        t.astimezone(UTC) == INSTANTS[-1] or t.date() == date(2023, 12, 31)
    ),
}


def in_utc(value):
    return value.astimezone(UTC) if isinstance(value, datetime) else value


@pytest.mark.parametrize(
    ("zone", "unit"), [(LOS_ANGELES, "us"), (LOS_ANGELES, "ns"), ("+05:30", "s")]
)
def test_functions_agree_with_python_across_daylight_saving(zone, unit, make_engine):
    table = ob.Table({"t": pa.array(INSTANTS, pa.timestamp(unit, zone))}, engine=make_engine())
    named = {f"e{number}": text for number, text in enumerate(EXPECTED)}
    found = columns(table.select(**named))
    local = [instant.astimezone(ZONES[zone]) for instant in INSTANTS]
    assert {text: list(map(in_utc, found[name])) for name, text in named.items()} == {
        text: [in_utc(function(time)) for time in local] for text, function in EXPECTED.items()
    }


def test_a_key_with_no_zone_is_local_time():
    zoned = ob.Table({"t": pa.array(INSTANTS[:1], pa.timestamp("us", LOS_ANGELES))})
    plain = {"t": [datetime(2023, 12, 31, 19, 15), datetime(2024, 1, 1, 3, 15)], "n": [1, 2]}
    assert zoned.join(plain, "t")["n"].to_pylist() == [1]


def test_nanoseconds_survive():
    table = ob.Table({"t": pa.array([999_999_999], pa.timestamp("ns", LOS_ANGELES))})
    assert columns(table.select(s="t::text")) == {"s": ["1969-12-31 16:00:00.999999999"]}


@pytest.mark.spark
@pytest.mark.parametrize("zone", [LOS_ANGELES, "PST", "GMT+8", "UTC"])
def test_a_spark_frame_is_seen_in_its_sessions_zone(zone, spark):
    session = spark.newSession()
    session.conf.set(ISOLATION, "false")
    session.conf.set("spark.sql.session.timeZone", zone)
    frame = session.sql("select timestamp'2024-07-01 20:00:00' as t")
    table = ob.Table(frame).with_columns(h="hour(t)", day="date_trunc('day', t)")
    back = table.where("t = '2024-07-01 20:00'").to_spark(session)
    assert tuple(back.selectExpr("h", "hour(t)", "string(day)").first()) == (
        20,
        20,
        "2024-07-01 00:00:00",
    )


@pytest.mark.parametrize("zone", [None, LOS_ANGELES])
@pytest.mark.parametrize("year", [1960, 2023])
def test_the_last_nanosecond_of_a_year_is_in_that_year(year, zone):
    end = datetime(year + 1, 1, 1, tzinfo=ZONES.get(zone, UTC))
    last = pa.array([int(end.timestamp()) * 10**9 - 1], pa.timestamp("ns", zone))
    expected = {
        "year(t)": year,
        "day(t)": 31,
        "date(t)": date(year, 12, 31),
        "date_trunc('month', t)::text": f"{year}-12-01 00:00:00",
        "date_trunc('second', t)::text": f"{year}-12-31 23:59:59",
        f"date_diff('day', t, '{year + 1}-01-01')": 1,
        f"date_diff('second', t, '{year + 1}-01-01')": 1,
        "(t - interval 1 month)::text": f"{year}-11-30 23:59:59.999999999",
        "day(t + interval 1 month - interval 1 day)": 30,
        "(t + interval 1 hour)::text": f"{year + 1}-01-01 00:59:59.999999999",
    }
    named = {f"e{number}": text for number, text in enumerate(expected)}
    found = columns(ob.Table({"t": last}).select(**named))
    assert {text: found[name][0] for name, text in named.items()} == expected


@pytest.mark.parametrize("zone", [None, LOS_ANGELES])
def test_nanosecond_times_compare_with_dates_beyond_their_range(zone, make_engine):
    times = pa.array([INSTANTS[2], None], pa.timestamp("ns", zone))
    table = ob.Table({"t": times, "until": [date(9999, 12, 31)] * 2}, engine=make_engine())
    found = table.select(a="t < until", b="t between '0001-01-01' and '9999-12-31'")
    assert columns(found) == {"a": [True, None], "b": [True, None]}


def test_one_nanosecond_decides_a_comparison():
    times = {"t": pa.array([-1, 0, 1], pa.timestamp("ns")), "day": [date(1970, 1, 1)] * 3}
    found = ob.Table(times).select(a="t < day", b="t between '0001-01-01' and '1970-01-01'")
    assert columns(found) == {"a": [True, False, False], "b": [True, True, False]}
