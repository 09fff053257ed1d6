"""What a job tells its user while it runs. The command line listens; Python logs and warns.

Listeners belong to a context, so jobs on different threads do not hear each other.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from orebody._spelling import spelled
from orebody.errors import OrebodyWarning

_log = logging.getLogger("orebody")


class Listener:
    """Receives a job's messages, from any thread. Subclasses override what they show."""

    def note(self, text: str) -> None:
        _log.info(spelled(text))

    def warn(self, text: str) -> None:
        warnings.warn(spelled(text), OrebodyWarning, stacklevel=4)

    def advance(self, stage: str, done: int, total: int | None) -> None:
        """`done` of `total` units of `stage` have finished."""

    def event(self, kind: str, fields: dict[str, Any]) -> None:
        """A fact for logs and the closing summary, with JSON values."""


class NoWarnings(Listener):
    """Logs warnings as notes, for a wrapper that stands in for another library."""

    def warn(self, text: str) -> None:
        self.note(text)


class Silence(NoWarnings):
    """For a trial of which the user need not hear."""

    def note(self, text: str) -> None:
        pass


# Each listener sits in a list of its own, which is emptied when it leaves. It then leaves every
# copy of the context too, even if a generator ends its `with` block on another thread.
Seats = ContextVar[tuple[list[Listener], ...]]
_listeners = Seats("listeners", default=([Listener()],))
_copies = Seats("copies", default=())


@contextmanager
def _seated(seats: Seats, listener: Listener) -> Iterator[None]:
    seats.set((*filter(None, seats.get()), seat := [listener]))
    try:
        yield
    finally:
        seat.clear()


def _present(seats: Seats) -> list[Listener]:
    return [listener for seat in seats.get() for listener in seat]


def _audience() -> list[Listener]:
    return [*dict.fromkeys(_present(_copies)), _present(_listeners)[-1]]


def listening(listener: Listener) -> AbstractContextManager[None]:
    """Send the messages of this thread, and of the work that it starts, to `listener`."""
    return _seated(_listeners, listener)


def copying(listener: Listener) -> AbstractContextManager[None]:
    """Also send their notes, warnings and events to `listener`."""
    return _seated(_copies, listener)


def note(text: str) -> None:
    """Say how the input was understood, or what the job chose."""
    for listener in _audience():
        listener.note(text)


def warn(text: str) -> None:
    """Say something that the user must see, in Python too."""
    for listener in _audience():
        listener.warn(text)


def advance(stage: str, done: int, total: int | None) -> None:
    _present(_listeners)[-1].advance(stage, done, total)


def event(kind: str, /, **fields: Any) -> None:
    for listener in _audience():
        listener.event(kind, fields)
