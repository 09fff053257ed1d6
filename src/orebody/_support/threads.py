"""The one way to run work on threads.

Work runs in a copy of its caller's context, so its messages reach its caller's listeners. Threads
are reused, since starting one costs as much as a small unit of work.
"""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from contextvars import copy_context
from functools import partial
from itertools import starmap
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import pyarrow as pa

_IDLE_SECONDS = 5.0

Item = TypeVar("Item")
Output = TypeVar("Output")
Inbox = SimpleQueue[Callable[[], None]]
_idle: list[Inbox] = []
_unfinished: set[Future[Any]] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_unfinished.clear)


def start(work: Callable[[], None]) -> None:
    """Run `work` now. There is always a thread for it, so nested jobs cannot starve each other.

    The threads are daemons, unlike an executor's: a stuck task must not hold up the exit.
    """
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="orebody", daemon=True).start()
    inbox.put(partial(copy_context().run, work))


def each(function: Callable[[Item], Output], items: Sequence[Item], workers: int) -> list[Output]:
    """`function` of each item, with the caller's thread taking a share. For brief work only."""
    outputs: list[Any] = [None] * len(items)
    waiting = iter(list(enumerate(items)))
    endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def work() -> None:
        try:
            for index, item in waiting:
                outputs[index] = function(item)
        except BaseException as error:
            deque(waiting, 0)  # The other threads then find nothing more to do.
            endings.put(error)
        else:
            endings.put(None)

    helpers = range(min(workers, len(items)) - 1)
    for _ in helpers:
        start(work)
    work()
    for error in filter(None, [endings.get(), *(endings.get() for _ in helpers)]):
        raise error
    return outputs


def in_order(
    function: Callable[[Item], Output], items: Iterable[Item], most_threads: int = 8
) -> Generator[Output, None, None]:
    """Stream `function` of each item, in order, reading only one item ahead of the threads.

    There are as many threads as Arrow may use, up to `most_threads`.

    >>> list(in_order(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    with closing(begun_in_order(function, items, most_threads)) as calls:
        # A loop's variables would keep each item and output alive while the next is made.
        yield from starmap(lambda _, output: output.result(), calls)


def begun_in_order(
    function: Callable[[Item], Output], items: Iterable[Item], most_threads: int
) -> Generator[tuple[Item, Future[Output]], None, None]:
    """Like `in_order`, but gives each item and its future output without waiting for that."""
    workers = min(pa.cpu_count(), most_threads)
    turns = threading.Semaphore(workers)
    pending: deque[tuple[Item, Future[Output]]] = deque()

    def work(item: Item, output: Future[Output]) -> None:
        with turns:
            try:
                if output.set_running_or_notify_cancel():
                    output.set_result(function(item))
            except BaseException as error:
                output.set_exception(error)
            finally:
                _unfinished.discard(output)

    try:
        for item in items:
            pending.append((item, Future()))
            _unfinished.add(pending[-1][1])
            start(partial(work, *pending[-1]))
            if len(pending) > workers:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        _abandon(output for _, output in pending)


def _abandon(outputs: Iterable[Future[Any]]) -> None:
    """Cancel the calls that have not begun, and give the others time to end."""
    wait([output for output in list(outputs) if not output.cancel()], _IDLE_SECONDS)


# A thread that is still inside Arrow when the interpreter ends would abort the process.
atexit.register(_abandon, _unfinished)


def in_own_context(generator: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """`generator`, run in a copy of the present context on whichever thread reads it.

    So it keeps its maker's listeners, and those that it adds do not hear its reader.
    """
    context = copy_context()

    def items() -> Generator[Item, None, None]:
        try:
            while True:
                yield context.run(next, generator)
        except StopIteration:
            return
        finally:
            context.run(generator.close)

    return items()


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            work = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # taken just now, so work is on its way
                continue
            return
        work()
        del work
        _idle.append(inbox)
