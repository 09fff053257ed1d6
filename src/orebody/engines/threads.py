"""Threads that are reused, since starting one costs as much as a small unit of work."""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 5.0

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
