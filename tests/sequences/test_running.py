"""The same rows wherever the work runs, and work that ends early."""

import _thread
import itertools
import random
import time
from collections import Counter

import numpy as np
import pytest

import orebody as ob
from orebody.patterns.items.answer import Pack
from orebody.patterns.sequences import prefixes
from orebody.patterns.sequences.kernels import growth
from orebody.patterns.sequences.packed import could_be_packed
from tests.boinc.conftest import boinc, project  # noqa: F401
from tests.sequences.oracle import as_dict

_random = random.Random(1)
NAMES = [f"secret-{letter}" for letter in "abcdefgh"]
VISITS = [
    [_random.sample(NAMES, _random.randint(1, 2)) for _ in range(_random.randint(1, 6))]
    for _ in range(200)
]
ASKED = [{"min_count": 8, "kind": "closed"}, {"top": 30, "max_gap": 2}]


@pytest.mark.spark
def test_spark_gives_the_local_rows(spark):
    lines = [
        (n, day, x)
        for n, some in enumerate(VISITS)
        for day, event in enumerate(some)
        for x in event
    ]
    table = ob.Table(spark.createDataFrame(lines[::-1], "who long, day long, item string"))
    visits = table.on(ob.Spark(spark, partitions=2)).sequences("who", "day", item="item")
    options = {"min_count": 12, "max_gap": 2, "min_confidence": 0.2}
    remote = ob.sequential_rules(visits, **options)
    assert list(remote) == list(ob.sequential_rules(VISITS, **options)) != []
    frame = spark.createDataFrame([(some,) for some in VISITS], "visits array<array<string>>")
    patterns = ob.frequent_sequences(frame, **ASKED[0])
    assert as_dict(patterns) == as_dict(ob.frequent_sequences(VISITS, **ASKED[0]))
    assert patterns.to_spark().count() == len(patterns)


@pytest.mark.parametrize("options", ASKED, ids=str)
def test_volunteers_give_the_local_rows_and_see_no_name(boinc, project, options):  # noqa: F811
    remote = ob.frequent_sequences(VISITS, engine=boinc(partitions=3), **options)
    assert as_dict(remote) == as_dict(ob.frequent_sequences(VISITS, **options))
    assert project.jobs and not any(b"secret" in data for data in project.files.values())


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("records", "count", "sound"),
    [
        ([0, 1, 2], 5, True),
        ([0, 1, 2], 9, False),
        ([0, 1, 3], 5, False),
        ([0, 1, 4], 5, False),
        ([1, 1, 2], 5, False),
        ([0, 2, 2], 5, False),
    ],
)
def test_a_volunteers_pack_is_checked(records, count, sound):
    packed = Pack(np.array(records, np.int32), np.array([count]), 1, 1, 1)
    assert could_be_packed(packed.to_table(), 2, range(3, 9)) == sound


@pytest.mark.kernels
@pytest.mark.parametrize("options", ASKED, ids=str)
def test_a_job_interrupted_within_the_kernel_resumes(tmp_path, monkeypatch, options):
    real, calls, expected = growth.grow, itertools.count(), ob.frequent_sequences(VISITS, **options)

    def interrupted(*arguments):
        """On its third call, the kernel runs with Ctrl-C already pressed."""
        if next(calls) == 2:
            _thread.interrupt_main()
            deadline = time.monotonic() + 30
            while not arguments[-1][0] and time.monotonic() < deadline:
                time.sleep(0.005)
        return real(*arguments)

    monkeypatch.setattr(growth, "grow", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ob.frequent_sequences(VISITS, engine=ob.Local(checkpoint=tmp_path), **options)
    for _ in range(2):
        before = next(calls)
        resumed = ob.frequent_sequences(VISITS, engine=ob.Local(checkpoint=tmp_path), **options)
        assert list(resumed) == list(expected)
    assert next(calls) == before + 1 or "top" in options


@pytest.mark.parametrize("options", [{}, {"max_gap": 5}], ids=str)
def test_an_exploding_answer_is_refused_from_samples(options):
    with pytest.raises(ob.TooLargeError, match=r"judged by samples(.|\n)*--max-size"):
        ob.frequent_sequences([range(80)] * 20, min_count=2, max_patterns=10**10, **options)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "options",
    [*ASKED, {"min_count": 8}, {"min_count": 8, "kind": "maximal", "with_items": NAMES[3]}],
    ids=str,
)
def test_the_rows_and_their_order_do_not_depend_on_the_units(monkeypatch, options):
    found = []
    for units, threads in [(1, 1), (30, 1), (300, 2)]:
        monkeypatch.setattr(prefixes, "UNITS_PER_SLOT", units)
        found.append(
            list(ob.frequent_sequences(VISITS, engine=ob.Local(threads=threads), **options))
        )
    assert found[0] == found[1] == found[2] != []


@pytest.mark.parametrize("options", [{"max_size": 11}, {"max_gap": 1}], ids=str)
def test_two_items_keep_many_threads_busy(monkeypatch, options):
    real, found = growth.grow, Counter()

    def watched(data, work, *rest):
        status = real(data, work, *rest)
        found[int(work.state[0]["unit"])] += int(work.state[0]["patterns"])
        return status

    monkeypatch.setattr(growth, "grow", watched)
    monkeypatch.setattr(prefixes, "UNITS_PER_SLOT", 256)
    tosses = np.random.default_rng(0).integers(0, 2, (200, 100))
    patterns = ob.frequent_sequences(tosses, min_count=10, engine=ob.Local(threads=1), **options)
    assert max(found.values()) < len(patterns) / 16


@pytest.mark.kernels
@pytest.mark.parametrize("length", [30_000, 70_000])
def test_jumps_of_any_length(length):
    """The jump table keeps only 16 bits of an event's number."""
    long = [3, *[1] * length, 2, 1, 2]
    found = as_dict(ob.frequent_sequences([long] * 3, min_count=3, max_size=5))
    assert found == as_dict(
        ob.frequent_sequences([[3, *[1] * 5, 2, 1, 2]] * 3, min_count=3, max_size=5)
    )


def test_events_grow_in_more_sequences_than_the_jump_table_holds():
    visit = [[0], [1], [1, 2], [1], [1, 2]]
    found = as_dict(ob.frequent_sequences([visit] * 15_000, min_support=1.0))
    assert found == dict.fromkeys(as_dict(ob.frequent_sequences([visit], min_count=1)), 15_000)


def test_too_many_ties_with_the_top_are_explained():
    with pytest.raises(ob.TooLargeError, match="tie with the last, at count 2"):
        ob.frequent_sequences([range(12)] * 2, top=5, max_patterns=1000)


def test_closed_patterns_skip_what_would_explode():
    events = [[2 * n, 2 * n + 1] for n in range(150)]
    patterns = ob.frequent_sequences([events] * 3, min_count=2, kind="closed")
    assert patterns["sequence"].to_pylist() == [events]
