"""Where a user's file is: on a disk, or in an object store. No format knows which.

A place is what `locate` returns: a plain path, or a `Url`. Both are text that a message can show.
Everything is read through the functions here, and written through `write.atomic`.
"""

# For thousands of small files, pathlib and file objects would take longer than reading them.
# ruff: noqa: PTH111, PTH113, PTH116, PTH117, PTH121

import io
import os
import re
import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, TypeVar

from orebody._support.wording import explained
from orebody.errors import InputError, UsageError
from orebody.files.urls import Url

if TYPE_CHECKING:
    import pyarrow as pa

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_REQUESTS_AT_ONCE = 16
_glanced: set[tuple[str, int | str]] = set()
"""Each path and version that this process has seen. An executor may have a copy of another age."""


class Status(NamedTuple):
    place: str
    """To read this version by."""
    size: int | None
    """None for a pipe or a device, which can be read only once."""
    version: int | str


def locate(path: str | os.PathLike[str]) -> str:
    """The place that a path or a URL names. Call it first, since a URL may hold keys.

    >>> locate("s3://me:secret@shop/sales.csv?region=eu-west-1")
    's3://shop/sales.csv'
    """
    name = os.fspath(path)
    if isinstance(name, Url):
        return name
    if ":" not in name:
        return os.path.expanduser(name)
    if name.lower().startswith("file://"):
        from urllib.request import url2pathname

        return url2pathname(re.sub(r"(?i)^file:(//(localhost)?(?=/))?", "", name))
    if re.match(r"[a-zA-Z][\w+.-]+://", name):
        return Url.parse(name)
    if spoilt := re.match(r"(s3a?|gc?s|abfss?|hdfs):[/\\]", name):
        raise UsageError(
            f"A URL starts with {spoilt[1]}://, and this one has lost a slash.\n"
            "In Python, give it as a str: pathlib.Path changes it."
        )
    return os.path.expanduser(name)


def local_path(path: str | os.PathLike[str], what: str) -> Path:
    """The absolute path of `what`, which only a disk can hold."""
    if isinstance(place := locate(path), Url):
        raise UsageError(
            f"{what} must be on a disk, and {place} is in an object store.\n"
            "Give a local path, or one on a shared disk."
        )
    return Path(place).absolute()


def is_absolute(place: str) -> bool:
    return isinstance(place, Url) or os.path.isabs(place)


def is_file(place: str) -> bool:
    return place.is_file() if isinstance(place, Url) else os.path.isfile(place)


def real_place(place: str) -> str:
    """One spelling for all the ways to name it."""
    return place if isinstance(place, Url) else os.path.normcase(os.path.realpath(place))


def is_same_file(place: str, other: str) -> bool:
    if isinstance(place, Url) or isinstance(other, Url):
        return place == other
    return os.path.isfile(other) and os.path.samefile(place, other)


def status_of(place: str) -> Status:
    if isinstance(place, Url):
        place = place.current()
        return Status(place, place.size, str(place.version))
    found = os.stat(place)
    return Status(place, found.st_size if stat.S_ISREG(found.st_mode) else None, found.st_mtime_ns)


def glance(
    place: str, size: int, copy: Callable[[IO[bytes]], str]
) -> tuple[str, int, int | str, bytes]:
    """Its `Status` and first `size` bytes, from one opening. A pipe is handed to `copy` first."""
    if isinstance(place, Url):
        place = place.current()
        return place, place.size, str(place.version), place.open().read(size)
    descriptor = os.open(place, _READ_ONLY)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            return glance(copy(io.FileIO(descriptor, closefd=False)), size, copy)
        _glanced.add((str(place), found.st_mtime_ns))
        return place, found.st_size, found.st_mtime_ns, os.read(descriptor, size)
    finally:
        os.close(descriptor)


def has_changed(place: str, size: int, version: int | str) -> bool:
    """Whether a file is no longer as `glance` found it. An object checks itself as it is opened."""
    return (place, version) in _glanced and status_of(place)[1:] != (size, version)


def open_place(place: str, compression: str | None = None) -> "pa.NativeFile":
    """Its bytes, decompressed if Arrow's name for a `compression` is given, or else seekable."""
    import pyarrow as pa

    if not isinstance(place, Url):
        # As bytes, since Arrow would refuse a name that is not UTF-8.
        return pa.input_stream(pa.OSFile(os.fsencode(place)), compression)
    ahead = read_ahead(place) if compression else None
    return pa.input_stream(pa.PythonFile(place.open(), "r"), compression, ahead)


def read_ahead(place: str) -> int:
    """How many bytes a reader should take at a time, since each read of an object is a request."""
    return 2 << 20 if isinstance(place, Url) else 1 << 16


def read_whole(place: str, size: int) -> bytes:
    """All of a file that probably has `size` bytes."""
    if isinstance(place, Url):
        return place.open().read(size)
    descriptor = os.open(place, _READ_ONLY)
    try:
        data = os.read(descriptor, size + 1)
        return data if len(data) == size else data + io.FileIO(descriptor, closefd=False).readall()
    finally:
        os.close(descriptor)


def content_digest(place: str) -> bytes:
    """It changes when the file does. A store vouches for that, so an object is not read for it."""
    import hashlib

    if isinstance(place, Url):
        return hashlib.sha256(f"{place} {place.version}".encode()).digest()
    with Path(place).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def for_each(ask: Callable[[Item], Answer], items: Sequence[Item], place: str) -> list[Answer]:
    """`ask` of each item. If `place`, that of the first, is in a store, many are asked at once."""
    if not isinstance(place, Url) or len(items) < 2:
        return list(map(ask, items))
    from concurrent.futures import ThreadPoolExecutor

    answers = [ask(items[0])]  # Alone, so that the others share its connection.
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return [*answers, *threads.map(ask, items[1:])]


def unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {name}: {explained(error, 'Check its path and permissions.')}")
