"""Private copies of input that cannot be read where it lies: pipes, sheets and converted files."""

import itertools
import shutil
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from orebody._support.scratch import Scratch, disk_errors

_numbers = itertools.count()
_lock = threading.Lock()
_folders: "weakref.WeakSet[Scratch]" = weakref.WeakSet()


class CopyPath(str):
    """The path of a copy. The copy is deleted once nothing holds this object."""

    folder: Scratch
    decimal_mark: str | None = None
    """Set if the copy spells fractions that the original stored as numbers."""

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def private_copy(write: Callable[[CopyPath], object]) -> CopyPath:
    """A file that `write` fills. All copies share one folder, as each folder costs a descriptor."""
    with _lock:
        folder = next(iter(_folders), None) or Scratch()
        _folders.add(folder)
    # Spark keeps a file that it is sent under its name alone, beside those of other programs.
    file = folder.path / f"{folder.path.name}-{next(_numbers)}"
    path = CopyPath(file)
    path.folder = folder
    weakref.finalize(path, _delete, file).atexit = False
    with disk_errors():
        write(path)
    return path


def copy_of(stream: IO[bytes]) -> CopyPath:
    def write(path: str) -> None:
        with Path(path).open("wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)

    return private_copy(write)


def _delete(file: Path) -> None:
    with suppress(OSError):  # Windows refuses while it is open, and then it goes with its folder.
        file.unlink()
