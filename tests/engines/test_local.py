"""The local engine's threads: order, bounded buffers, stopping, and shared use."""

import copy
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import orebody as ob
from orebody._support import progress
from orebody.engines.local.stream import when_stopped
from tests.engines import probes
from tests.engines.probes import Uncut, first, numbers, table, values

PATIENCE = 20


def calling(engine, function, source):
    return engine.collect(engine.map(probes.call({}, {"function": function}), engine.load(source)))


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("source", [numbers(60), Uncut(60)])
def test_outputs_keep_their_order_however_long_units_take(threads, source):
    def dawdle(part, context):
        for _ in range(first(part) % 3):
            time.sleep(first(part) * 7 % 5 / 4000)
            yield part.table

    parts = list(calling(ob.Local(threads=threads), dawdle, source))
    assert values(parts) == [number for number in range(60) for _ in range(number % 3)]
    assert [part.position for part in parts] == sorted({part.position for part in parts})


def test_a_split_that_cannot_be_cut_feeds_every_thread():
    together = threading.Barrier(4)

    def meet(part, context):
        together.wait(PATIENCE)

    assert values(calling(ob.Local(threads=4), meet, Uncut(12))) == list(range(12))


def test_threads_work_on_behind_a_slow_unit():
    last_done = threading.Event()

    def first_waits_for_last(part, context):
        if first(part) == 499:
            last_done.set()
        assert first(part) > 0 or last_done.wait(PATIENCE)

    parts = calling(ob.Local(threads=2), first_waits_for_last, numbers(500))
    assert values(parts) == list(range(500))


@pytest.mark.parametrize(("limit", "threads", "megabytes"), [("320MB", 2, 8), ("100GB", 1, 34)])
@pytest.mark.parametrize("source", [numbers(5), Uncut(5)])
def test_a_slow_reader_holds_the_tasks_back(source, limit, threads, megabytes):
    """An ample limit bounds only outputs whose turn has come, which on one thread is all."""
    made = []

    def flood(part, context):
        for _ in range(40):
            made.append(1)
            yield table(x=np.full(125_000, first(part)))

    ahead = []
    for taken, part in enumerate(calling(ob.Local(limit, threads), flood, source)):
        time.sleep(0.001)
        ahead.append(len(made) - taken)
        assert first(part) == taken // 40
    assert len(ahead) == 200
    assert max(ahead) <= megabytes + 6


def spin(stopped):
    def until_stopped(part, context):
        yield part.table
        deadline = time.monotonic() + PATIENCE
        while not context.stop[0] and time.monotonic() < deadline:
            time.sleep(0.001)
        stopped.append(bool(context.stop[0]))

    return until_stopped


def test_closing_stops_the_tasks_and_starts_no_more():
    stopped = []
    parts = calling(ob.Local(threads=2), spin(stopped), numbers(100))
    next(parts)
    parts.close()
    assert stopped in ([True], [True, True])


def test_ctrl_c_stops_the_tasks_of_a_nested_run_too():
    stopped, interrupted, engine = [], threading.Event(), ob.Local(threads=1)

    def nest(part, context):
        when_stopped(interrupted.set)
        for inner in calling(engine, spin(stopped), numbers(3)):
            os.kill(os.getpid(), signal.SIGINT)
            yield inner.table

    with pytest.raises(KeyboardInterrupt):
        list(calling(engine, nest, numbers(3)))
    assert stopped == [True]
    assert interrupted.is_set()


def test_the_first_fault_in_the_data_is_the_one_reported():
    def fault(part, context):
        if first(part) >= 2:
            time.sleep(0.05 if first(part) == 2 else 0)
            raise ob.InputError(f"row {first(part)}")

    with pytest.raises(ob.InputError, match="row 2"):
        list(calling(ob.Local(threads=4), fault, numbers(9)))


def test_a_refusal_does_not_wait_for_earlier_units():
    stopped = []

    def refuse(part, context):
        if first(part):
            raise ob.TooLargeError("too many")
        return spin(stopped)(part, context)

    with pytest.raises(ob.TooLargeError):
        list(calling(ob.Local(threads=2), refuse, numbers(2)))
    assert False not in stopped


@pytest.mark.parametrize("count", [0, 1, 9])
def test_brief_tasks_give_the_same_partitions_and_errors(count):
    engine, task = ob.Local(threads=3), probes.repeat({"times": 2})
    usual, inline = (
        engine.map(t, engine.load(numbers(count))) for t in (task, task._replace(inline=True))
    )
    assert list(engine.collect(inline)) == list(engine.collect(usual))
    assert list(engine.collect(engine.cache(inline))) == list(engine.collect(usual))
    failing = probes.fail({}, {"error": ob.InputError("no")})._replace(inline=True)
    with pytest.raises(ob.InputError):
        list(engine.collect(engine.map(failing, engine.load(numbers(count + 1)))))


def test_a_lone_brief_unit_takes_no_thread():
    engine, ran_on = ob.Local(), []
    note = probes.call(
        {}, {"function": lambda *_: ran_on.append(threading.get_ident())}, inline=True
    )
    engine.cache(engine.map(note, engine.load(numbers(1))))
    assert ran_on == [threading.get_ident()]


def sums(engine, by):
    return values(engine.collect(engine.map(probes.add({"by": by}), engine.load(Uncut(50)))))


def test_an_engine_can_be_copied_and_sent_to_another_process():
    engine = ob.Local("1GB", threads=3, partitions=5)
    assert copy.deepcopy(engine) is engine
    assert repr(pickle.loads(pickle.dumps(engine))) == repr(engine)


def test_several_threads_share_an_engine():
    engine = ob.Local(threads=3)
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda by: sums(engine, by), range(30)))
    assert answers == [list(range(by, by + 50)) for by in range(30)]


def test_a_run_can_be_consumed_inside_another_on_one_thread():
    engine = ob.Local(threads=1)
    outer = calling(engine, lambda part, _: [table(x=[sums(engine, first(part))[0]])], numbers(3))
    assert [(first(part), sums(engine, 1)[0]) for part in outer] == [(0, 1), (1, 1), (2, 1)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_after_a_fork():
    engine = ob.Local(threads=2)
    expected = sums(engine, 1)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(sums(engine, 1) != expected), daemon=True
    )
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0


@pytest.mark.parametrize("source", [numbers(50), Uncut(50)])
def test_progress_goes_by_the_name_of_the_stage(source):
    engine = ob.Local(threads=2)
    with progress.listening(heard := probes.Heard()):
        list(engine.collect(engine.map(probes.add(), engine.load(source))))
    assert heard.advances[0][:2] == ("Adding", 0)
    assert heard.advances[-1] == ("Adding", 50, 50)
    assert all(total is None or done <= total for _, done, total in heard.advances)
