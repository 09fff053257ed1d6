"""Private temporary folders that never outlive their use for long.

A folder goes when it is closed or dropped, and at exit. Its owner holds a lock on it,
so a folder that nobody holds was left by a killed process, and the next one sweeps it away.
"""

import atexit
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from orebody._support.wording import FULL_DISK, explained
from orebody.errors import OutputError, TooLargeError

_PREFIX = "orebody-scratch-"

leftovers: set[Path] = set()
"""This process's temporary files and folders, each from before it is made until it is gone."""


@atexit.register
def remove_leftovers() -> None:
    """For those whose owner was interrupted as it made or removed them, or is still at work."""
    for path in list(leftovers):
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=leftovers.clear)


@contextmanager
def disk_errors() -> Iterator[None]:
    """Explain a failure to write temporary files."""
    if "://" in os.environ.get("TMPDIR", ""):  # Python would pass over it in silence.
        raise OutputError(
            "Temporary files must be on a disk, and TMPDIR is a URL.\nSet it to a local folder."
        )
    try:
        yield
    except OSError as error:
        where = tempfile.tempdir or "the temporary folder"
        if error.errno in FULL_DISK:
            raise TooLargeError(
                f"The disk is full: there is no room for temporary files in {where}.\n"
                "Free some space, or set TMPDIR to a folder on a larger disk."
            ) from error
        cause = explained(error, "Set TMPDIR to a folder that you can write to.")
        raise OutputError(f"Cannot write temporary files in {where}: {cause}") from error


class Scratch:
    """A folder, at `path`, that only this user can enter."""

    def __init__(self) -> None:
        with disk_errors():
            root = Path(tempfile.gettempdir())
            _sweep(root)
            self.path = root / f"{_PREFIX}{os.urandom(8).hex()}"
            # It takes its real name only once locked, or another process could sweep it first.
            fresh = self.path.with_suffix(".new")
            leftovers.update([fresh, self.path])
            fresh.mkdir(0o700)
            lock = _lock(self.path if sys.platform == "win32" else fresh)
            fresh.rename(self.path)
            leftovers.discard(fresh)
        self._remove = weakref.finalize(self, _remove, self.path, lock, os.getpid())

    def close(self) -> None:
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _lock(folder: Path) -> int | None:
    """A descriptor that holds `folder`, or None if it is held already or cannot be locked."""
    if sys.platform == "win32":
        # A folder cannot be opened there, but a file that is open cannot be deleted.
        try:
            _lock_file(folder).unlink(missing_ok=True)
            return os.open(_lock_file(folder), os.O_CREAT | os.O_EXCL)
        except OSError:
            return None
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _remove(folder: Path, lock: int | None, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's files alone
        shutil.rmtree(folder, ignore_errors=True)
    if lock is not None:
        os.close(lock)
        with suppress(OSError):  # Only Windows has one.
            _lock_file(folder).unlink()
    if not folder.exists():
        leftovers.discard(folder)


def _sweep(root: Path) -> None:
    for folder in root.glob(_PREFIX + "[0-9a-f]" * 16):
        with suppress(OSError):  # another user's, or just removed
            if (lock := _lock(folder)) is not None:
                _remove(folder, lock, os.getpid())
