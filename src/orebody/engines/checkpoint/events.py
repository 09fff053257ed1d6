"""Events as JSON Lines: the user's log, and a checkpoint's history."""

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orebody._spelling import spelled
from orebody._support import progress
from orebody._support.wording import explained
from orebody.errors import OutputError

_appending = threading.Lock()
"""On Windows, to append is to seek and then write, and one line could overwrite another."""


def append(path: Path, kind: str, fields: dict[str, Any]) -> None:
    """Add an event in one write, so that lines from several processes do not mix."""
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = json.dumps({"time": time, "event": kind, **fields}, default=str)
    data = line.encode() + b"\n"
    with _appending, path.open("ab", buffering=0) as file:
        if (written := file.write(data)) < len(data):
            try:
                file.write(data[written:])
            except OSError:  # A full disk must leave no half line to spoil the next.
                with suppress(OSError):
                    file.truncate(file.tell() - written)
                raise


def read(path: Path) -> Iterator[dict[str, Any]]:
    """The events in a file, without any line that a crash or a full disk cut short."""
    with path.open("rb") as file:
        for line in file:
            with suppress(ValueError, RecursionError):
                if isinstance(event := json.loads(line), dict):
                    yield event


class Log(progress.Listener):
    """Appends a job's messages to the file given as `--log`."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def note(self, text: str) -> None:
        self.event("note", {"text": spelled(text)})

    def warn(self, text: str) -> None:
        self.event("warning", {"text": spelled(text)})

    def event(self, kind: str, fields: dict[str, Any]) -> None:
        try:
            append(self._path, kind, fields)
        except OSError as error:
            cause = explained(error, "Give --log a file in a folder that you can write to.")
            raise OutputError(f"Cannot write the log {self._path}: {cause}") from error
