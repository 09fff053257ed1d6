"""What a job tells its user while it runs. The command line listens; Python logs and warns."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from orebody.errors import OrebodyWarning

_log = logging.getLogger("orebody")


class Listener:
    """Receives a job's messages, from any thread. Subclasses override what they show."""

    def note(self, text: str) -> None:
        _log.info(text)

    def warn(self, text: str) -> None:
        warnings.warn(text, OrebodyWarning, stacklevel=4)

    def advance(self, stage: str, done: int, total: int | None) -> None:
        """`done` of `total` units of `stage` have finished."""

    def event(self, kind: str, fields: dict[str, Any]) -> None:
        """A fact for logs and the closing summary, with JSON values."""


_listeners = [Listener()]
_copies: list[Listener] = []


@contextmanager
def _joining(listeners: list[Listener], listener: Listener) -> Iterator[None]:
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)


def listening(listener: Listener) -> AbstractContextManager[None]:
    """Send the whole process's messages to `listener`."""
    return _joining(_listeners, listener)


def copying(listener: Listener) -> AbstractContextManager[None]:
    """Also send notes, warnings and events to `listener`."""
    return _joining(_copies, listener)


def note(text: str) -> None:
    """Say how the input was understood, or what the job chose."""
    for listener in [*_copies, _listeners[-1]]:
        listener.note(text)


def warn(text: str) -> None:
    """Say something that the user must see, in Python too."""
    for listener in [*_copies, _listeners[-1]]:
        listener.warn(text)


def advance(stage: str, done: int, total: int | None) -> None:
    _listeners[-1].advance(stage, done, total)


def event(kind: str, /, **fields: Any) -> None:
    for listener in [*_copies, _listeners[-1]]:
        listener.event(kind, fields)
