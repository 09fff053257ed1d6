"""Threads that are reused, since starting one costs as much as a small unit of work."""

import os
import threading
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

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
    inbox.put(work)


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
