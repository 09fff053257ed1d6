"""Files that appear whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from orebody.errors import OutputError, UsageError

_FIXES = {
    errno.ENOSPC: "Free some space, or write to another disk.",
    errno.EDQUOT: "Free some space, or write to another disk.",
    errno.ENOENT: "Create its folder first.",
}


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary stream whose bytes replace `path` if the block ends without an exception.

    A symbolic link is followed, and a replaced file keeps its permissions. A device or a pipe
    cannot be replaced, and is written directly.
    """
    check_output(path)
    given = Path(path).expanduser()
    try:
        if is_stream(given):
            with given.open("ab") as stream:
                yield stream
            return
        target = given.resolve()
        draft = target.with_name(f".orebody-{secrets.token_hex(8)}.part")
        try:
            kept = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
            with _open_draft(draft, kept or 0o666) as stream:
                yield stream
                stream.flush()
                if kept is not None:
                    # A power cut must not trade the earlier file for an empty one.
                    os.fsync(stream.fileno())
                _name_draft(stream, draft)
            if kept is not None:
                draft.chmod(kept)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write(path, error) from error


def _open_draft(draft: Path, mode: int) -> IO[bytes]:
    """On Linux the draft has no name until it is whole, so a killed process leaves nothing."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        try:
            return os.fdopen(os.open(draft.parent, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR):
                raise
    return open(draft, "x+b", opener=partial(os.open, mode=mode))


def _name_draft(stream: IO[bytes], draft: Path) -> None:
    if not draft.exists():
        # Naming a folder descriptor makes Python call linkat, which follows the link.
        folder = os.open("/proc/self/fd", os.O_RDONLY)
        try:
            os.link(str(stream.fileno()), draft, src_dir_fd=folder)
        finally:
            os.close(folder)


def cannot_write(path: str | os.PathLike[str], error: OSError) -> OutputError:
    cause = os.strerror(error.errno) if error.errno else error
    fix = _FIXES.get(error.errno or 0, "Choose another place for the output.")
    return OutputError(f"Cannot write {os.fspath(path)}: {cause}.\n{fix}")


def check_output(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work, a path that cannot be written or is one of the input files."""
    target = Path(path).expanduser()
    try:
        if target.is_dir():
            raise OSError(errno.EISDIR, "")
        if target.is_file() and any(
            Path(name).exists() and target.samefile(name) for name in inputs
        ):
            raise UsageError(f"{os.fspath(path)} is also an input.\nGive the output another name.")
        places = []
        with suppress(FileNotFoundError):
            target.stat()
            places.append(target)
        if not is_stream(target):
            places.append(Path(os.path.realpath(target)).parent.resolve(strict=True))
        if not all(os.access(place, os.W_OK) for place in places):
            raise OSError(errno.EACCES, "")
    except OSError as error:
        raise cannot_write(path, error) from error


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a device, a pipe, or a file that the shell has opened for this process."""
    target = Path(path).expanduser().absolute()
    inherited = str(target).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"))
    return inherited or (target.exists() and not target.is_file() and not target.is_dir())
