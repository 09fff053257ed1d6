"""The files that a name stands for: itself, or those of a folder or a glob."""

# For thousands of small files, pathlib would take longer than reading them.
# ruff: noqa: PTH111, PTH112, PTH118, PTH119, PTH207

import glob
import os
import re
from collections.abc import Sequence
from functools import cache

from orebody.errors import InputError

_NOT_DATA = re.compile(
    r"([._]|~\$).*|(readme|license)(\.txt)?|.*\.md|thumbs\.db|desktop\.ini", re.IGNORECASE
)
"""What folders hold besides data: hidden files, Spark's markers, Excel's locks, and notes."""


def expand(name: str) -> list[str]:
    """The paths that one name stands for. A file whose name looks like a glob is itself."""
    path = os.path.expanduser(name)
    if name == "-" or os.path.lexists(path):
        matches = [path]
    elif any(wildcard in path for wildcard in "*?["):
        matches = list(filter(is_data, sorted(glob.glob(path, recursive=True))))
    else:
        raise InputError(f"{name} does not exist.\nCheck its spelling and the current folder.")
    files = dict.fromkeys(file for match in matches for file in _files_at(match))
    if not files:
        raise InputError(f"{name} holds no files.\nCheck its spelling and the current folder.")
    return list(files)


def distinct(paths: Sequence[str]) -> list[str]:
    """Each file's first name, however its others are spelled or linked.

    One listing of a folder tells its links, much sooner than a question about each file.
    """

    @cache
    def folder_of(name: str) -> tuple[str, set[str] | None]:
        try:
            links = {entry.name for entry in os.scandir(name or ".") if entry.is_symlink()}
        except OSError:
            links = None
        return os.path.join(os.path.realpath(name), ""), links

    found: dict[str, str] = {}
    for path in paths if len(paths) > 1 else ():
        parent, slash, base = path.rpartition(os.sep)
        folder, links = folder_of(parent + slash)
        real = os.path.realpath(path) if links is None or base in links else folder + base
        found.setdefault(path if path == "-" else real, path)
    return list(found.values() or paths)


def is_data(path: str) -> bool:
    return not _NOT_DATA.fullmatch(os.path.basename(path.rstrip(os.sep)))


def _files_at(path: str) -> list[str]:
    if path == "-" or not os.path.isdir(path):
        return [path]

    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    files = []
    for parent, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        folders[:] = filter(is_data, folders)
        folder = os.path.join(parent, "")
        files += [folder + name for name in names if not _NOT_DATA.fullmatch(name)]
    return sorted(files)


def unreadable(name: str, error: OSError) -> InputError:
    cause = os.strerror(error.errno) if error.errno else error
    return InputError(f"Cannot read {name}: {cause}.")
