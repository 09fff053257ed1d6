"""The files that a name stands for: itself, or those of a folder or a glob."""

# For thousands of small files, pathlib would take longer than reading them.
# ruff: noqa: PTH112, PTH118, PTH119, PTH207

import glob
import os
import re
from collections.abc import Sequence
from functools import cache
from os.path import normcase

from orebody.errors import InputError
from orebody.files.places import real_place, unreadable
from orebody.files.urls import Url

_NOT_DATA = re.compile(
    r"([._]|~\$).*|(readme|license)(\.txt)?|.*(\.md|_\$folder\$)|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
"""What folders hold besides data: hidden files, Spark's markers, Excel's locks, and notes."""


def expand(place: str) -> list[str]:
    """The files that one place stands for. A file whose name looks like a glob is itself."""
    if isinstance(place, Url):
        return [*place.files(is_data)]
    if place == "-" or os.path.lexists(place):
        matches = [place]
    elif glob.has_magic(place):
        matches = list(filter(is_data, sorted(glob.glob(place, recursive=True))))
    else:
        raise InputError(f"{place} does not exist.\nCheck its spelling and the current folder.")
    files = dict.fromkeys(file for match in matches for file in _files_at(match))
    if not files:
        raise InputError(f"{place} holds no files.\nCheck its spelling and the current folder.")
    return list(files)


def distinct(paths: Sequence[str]) -> list[str]:
    """Each file's first name, however its others are spelled or linked.

    One listing of a folder tells its links, much sooner than a question about each file.
    """

    @cache
    def folder_of(name: str) -> tuple[str, set[str] | None]:
        try:
            links = {normcase(each.name) for each in os.scandir(name or ".") if each.is_symlink()}
        except OSError:
            links = None
        return os.path.join(real_place(name), ""), links

    found: dict[str, str] = {}
    for path in paths if len(paths) > 1 else ():
        if path == "-" or isinstance(path, Url):
            found[path] = path
            continue
        parent, slash, base = normcase(path).rpartition(os.sep)
        folder, links = folder_of(parent + slash)
        real = real_place(path) if links is None or base in links else folder + base
        found.setdefault(real, path)
    return list(found.values() or paths)


def is_data(path: str) -> bool:
    return not _NOT_DATA.fullmatch(os.path.basename(path.rstrip(os.sep)))


def _files_at(path: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    if path == "-" or not os.path.isdir(path):
        return [path]
    files = []
    for parent, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        folders[:] = filter(is_data, folders)
        folder = os.path.join(parent, "")
        files += [folder + name for name in names if not _NOT_DATA.fullmatch(name)]
    return sorted(files)
