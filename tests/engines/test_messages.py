"""Each engine's log gets its own job's messages, and no other's."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import orebody as ob
from orebody._support import progress, threads
from orebody.engines.checkpoint import events
from orebody.patterns.jobs import MINING
from tests.engines import probes, programs
from tests.engines.probes import numbers


def saying(text):
    def say(part, context):
        progress.note(text)

    return probes.call({}, {"function": say})


def notes(log):
    return {event["text"] for event in events.read(log) if event["event"] == "note"}


def test_two_engines_on_two_threads(make_engine, tmp_path):
    together = threading.Barrier(2, timeout=60)

    def job(name):
        engine = make_engine(log=tmp_path / name)
        with engine.job(MINING, {}):
            together.wait()
            progress.note(f"{name}'s driver")
            list(engine.collect(engine.map(saying(f"{name}'s task"), engine.load(numbers(3)))))
            together.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, "ab"))
    for name in "ab":
        assert notes(tmp_path / name) == {f"{name}'s driver", f"{name}'s task"}


def test_two_results_read_by_turns_on_one_thread(tmp_path):
    def stream(name):
        engine = ob.Local(log=tmp_path / name)
        return engine.collect(engine.map(saying(name), engine.load(numbers(3))))

    for _ in zip(stream("a"), stream("b"), strict=True):
        progress.note("the reader's own")
    assert (notes(tmp_path / "a"), notes(tmp_path / "b")) == ({"a"}, {"b"})


def test_a_function_that_feeds_a_query_is_heard():
    def noting(batch):
        progress.note("from under DuckDB")
        return batch

    rows = ob.Table(pa.table({"x": [2, 1]})).map_batches(noting, schema=pa.schema({"x": "int64"}))
    with progress.listening(heard := probes.Heard()):
        assert rows.sort_by("x").to_arrow()["x"].to_pylist() == [1, 2]
    assert "from under DuckDB" in heard.notes


def test_threads_keep_order_and_listeners_and_read_little_ahead():
    read = []

    def items():
        for number in range(50):
            read.append(number)
            yield number

    def noted(number):
        progress.note(str(number))
        return 10 // (20 - number)

    with progress.listening(heard := probes.Heard()):
        outputs = threads.in_order(noted, items(), most_threads=2)
        assert [next(outputs) for _ in range(20)] == [10 // (20 - n) for n in range(20)]
        with pytest.raises(ZeroDivisionError):
            next(outputs)
    assert len(read) <= 23 and set(range(21)) <= set(map(int, heard.notes))


def test_a_stream_left_half_read_does_not_hold_up_the_exit(tmp_path):
    program = """
        from orebody._support.threads import in_order
        outputs = in_order(time.sleep, [0, 0.3, 0.3, 0.3])
        print(next(outputs))
    """
    assert programs.run(program, tmp_path) == "None"
