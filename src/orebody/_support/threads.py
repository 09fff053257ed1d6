"""The one way to run work on threads.

Work runs in a copy of its caller's context, so its messages reach its caller's listeners. Threads
are reused, since starting one costs as much as a small unit of work.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import pyarrow as pa

_IDLE_SECONDS = 5.0

Item = TypeVar("Item")
Output = TypeVar("Output")
Inbox = SimpleQueue[Callable[[], None]]
_idle: list[Inbox] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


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

    There are as many threads as Arrow may use, up to `most_threads`. However the stream ends,
    no call of `function` is running by then.

    >>> list(in_order(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    workers = min(pa.cpu_count(), most_threads)
    turns = threading.Semaphore(workers)
    pending: deque[SimpleQueue[tuple[Any, BaseException | None]]] = deque()

    def work(item: Item, ending: SimpleQueue[tuple[Any, BaseException | None]]) -> None:
        with turns:
            try:
                ending.put((function(item), None))
            except BaseException as error:
                ending.put((None, error))

    def earliest() -> Any:
        output, error = pending.popleft().get()
        if error is not None:
            raise error
        return output

    try:
        for item in items:
            start(partial(work, item, ending := SimpleQueue[Any]()))
            pending.append(ending)
            if len(pending) > workers:
                yield earliest()
        while pending:
            yield earliest()
    finally:
        for ending in pending:
            ending.get()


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
