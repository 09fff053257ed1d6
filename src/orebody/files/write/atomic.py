"""Files that appear whole or not at all, on a disk or in an object store."""

import errno
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from orebody._support.scratch import Scratch, disk_errors, leftovers
from orebody._support.wording import explained
from orebody.errors import OutputError
from orebody.files.places import locate
from orebody.files.urls import Url

_IDLE_DRAFT_SECONDS = 60
_OPEN_ELSEWHERE = 32
"""Windows's ERROR_SHARING_VIOLATION."""


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary stream whose bytes replace `path` if the block ends without an exception.

    If only that last step fails, they are kept in another file, which the error names.
    A device or a pipe cannot be replaced, and is written directly.
    """
    check_output(place := locate(path))
    with write_errors(place):
        if isinstance(place, Url):
            yield from _uploading(place)
        elif is_stream(place):
            with Path(place).open("ab") as stream:
                yield stream
        else:
            yield from _replacing(place)


def _uploading(url: Url) -> Iterator[IO[bytes]]:
    with Scratch() as scratch:
        draft = scratch.path / "draft"
        with disk_errors(), draft.open("wb") as stream:
            yield stream
        try:
            with draft.open("rb") as stream:
                url.upload(stream)
        except OutputError as error:
            kept = Path(tempfile.mkdtemp(prefix="orebody-kept-"), Path(url).name)
            raise _keeping(draft, kept, error) from error


def _replacing(place: str) -> Iterator[IO[bytes]]:
    """A symbolic link is followed, and a replaced file keeps its permissions."""
    target = Path(place).resolve()
    draft = _draft_beside(target)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    whole = False
    leftovers.add(draft)
    try:
        with _open_draft(draft, mode or 0o666) as stream:
            yield stream
            stream.flush()
            if mode is not None:
                # A power cut must not trade the earlier file for an empty one.
                os.fsync(stream.fileno())
            _name_draft(stream, draft)
        whole = True
        if mode is not None:
            with suppress(OSError):  # Some shared and removable disks have no permissions.
                draft.chmod(mode)
        draft.replace(target)
    except BaseException as error:
        if whole and isinstance(error, OSError):
            kept = target.with_name(f"kept-{os.urandom(3).hex()}-{target.name}")
            raise _keeping(draft, kept, cannot_write(place, error)) from error
        draft.unlink(missing_ok=True)
        raise
    finally:
        leftovers.discard(draft)


def _keeping(draft: Path, kept: Path, refusal: OutputError) -> OutputError:
    """Give a finished draft the name `kept`, or else leave it as it is, and say where."""
    with suppress(OSError):
        draft = draft.rename(kept)
    return OutputError(f"{refusal}\nThe finished result is kept in {draft}")


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".orebody-{os.urandom(8).hex()}.part")


def _open_draft(draft: Path, mode: int) -> IO[bytes]:
    """On Linux the draft has no name until it is whole, so a killed process leaves nothing."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        try:
            return os.fdopen(os.open(draft.parent, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR):
                raise
    for other in draft.parent.glob(".orebody-*.part"):
        # A killed run's draft is not locked. Nor is a live one for a moment, as it begins and ends.
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _IDLE_DRAFT_SECONDS:
                with other.open("r+b") as stream:
                    _lock(stream)
                other.unlink()
    stream = open(draft, "x+b", opener=partial(os.open, mode=mode))  # noqa: SIM115
    with suppress(OSError):
        _lock(stream)
    return stream


def _lock(stream: IO[bytes]) -> None:
    """Until it is closed. Windows needs none, since it deletes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _name_draft(stream: IO[bytes], draft: Path) -> None:
    if not draft.exists():
        # Naming a folder descriptor makes Python call linkat, which follows the link.
        folder = os.open("/proc/self/fd", os.O_RDONLY)
        try:
            os.link(str(stream.fileno()), draft, src_dir_fd=folder)
        finally:
            os.close(folder)


@contextmanager
def write_errors(place: str) -> Iterator[None]:
    """Explain a failure to write, other than to a pipe whose reader has left."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write(place, error) from error


def cannot_write(path: str | os.PathLike[str], error: OSError) -> OutputError:
    missing = error.errno == errno.ENOENT
    cause = explained(error, "Create its folder first." if missing else "Choose another place.")
    if getattr(error, "winerror", None) == _OPEN_ELSEWHERE:
        cause = "another program has it open.\nClose it there, or give another name."
    return OutputError(f"Cannot write {os.fspath(path)}: {cause}")


def check_output(place: str) -> None:
    """Refuse, before any work, a place that cannot be written."""
    with write_errors(place):
        if isinstance(place, Url):
            place.begin_upload()
            return
        target = Path(place)
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(target.stat().st_mode):
                raise OSError(errno.EISDIR, "")
            if not os.access(target, os.W_OK):
                raise OSError(errno.EACCES, "")
        if not is_stream(place):
            _check_replaceable(target.resolve())


def _check_replaceable(target: Path) -> None:
    """Try what can be tried, since permissions do not tell all, and on Windows very little."""
    draft = _draft_beside(target)
    _open_draft(draft, 0o600).close()
    draft.unlink(missing_ok=True)
    if target.exists():
        target.rename(target)  # Windows refuses while another program has it open.
        folder = target.parent.stat()
        owners = (0, folder.st_uid, target.stat().st_uid)
        if folder.st_mode & stat.S_ISVTX and os.geteuid() not in owners:  # as in /tmp
            raise OSError(errno.EPERM, "")


def free_bytes(place: str) -> int:
    """The room that there is for the draft of a file."""
    folder = tempfile.gettempdir() if isinstance(place, Url) else Path(place).resolve().parent
    return shutil.disk_usage(folder).free


def is_stream(place: str) -> bool:
    """Whether it is a device, a pipe, or a file that the shell has opened for this process."""
    if isinstance(place, Url):
        return False
    target = Path(place).absolute()
    inherited = str(target).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"))
    return inherited or (target.exists() and not target.is_file() and not target.is_dir())
