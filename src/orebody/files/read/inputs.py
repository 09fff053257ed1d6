"""From what the user names (files, folders, globs, standard input) to streams of bytes."""

# For thousands of small files, pathlib would take longer than reading them.
# ruff: noqa: PTH109, PTH111, PTH112, PTH114, PTH117, PTH118, PTH119, PTH123, PTH207

import atexit
import functools
import glob
import hashlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Literal, NamedTuple, TypeAlias

import pyarrow as pa

from orebody._support import progress
from orebody._support.scratch import Scratch, disk_errors
from orebody.errors import InputError, UsageError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]
FileFormat = Literal["text", "jsonl", "parquet", "xlsx"]

_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))"
)
_COMPRESSED_NAME = re.compile(r"\.(gz|zst|bz2)$")
_SHORTEST_COMPRESSED = 9
_FORMATS: dict[str, FileFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xlsx",
    ".ods": "xlsx",
}
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"([^"\\\n]|\\.)*"\s*:')
_HEAD_BYTES = 1024
_NOT_DATA = re.compile(
    r"([._]|~\$).*|(readme|license)(\.txt)?|.*\.md|thumbs\.db|desktop\.ini", re.IGNORECASE
)
"""What folders hold besides data: hidden files, Spark's markers, Excel's locks, and notes."""


class InputFile(NamedTuple):
    path: str
    """Absolute, and a regular file that can be read more than once."""
    name: str
    """What messages call it."""
    size: int
    compression: str | None
    format: FileFormat


def find_inputs(paths: Paths) -> list[InputFile]:
    """The files in the order named, each once. A folder's or a glob's files are sorted by name."""
    if isinstance(paths, Mapping) or hasattr(type(paths), "columns"):
        raise UsageError(
            f"This reads files, and was given a {type(paths).__name__}.\n"
            "Use ob.Table(data) for a table in memory, or pass the data straight to the job."
        )
    names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise UsageError("Name the input by one or more paths: a file, a folder, a glob or '-'.")
    found: dict[str, str] = {}
    named = [path for name in names for path in expand(os.fspath(name))]
    real_folder = functools.cache(os.path.realpath)
    for path in named:
        folder, base = os.path.split(path)
        linked = os.path.islink(path)
        real = os.path.realpath(path) if linked else os.path.join(real_folder(folder), base)
        found.setdefault(path if path == "-" else real, path)
    if repeats := len(named) - len(found):
        progress.warn(f"Reading each file once, though the input names {repeats:,} of them again.")
    return [_inspect(path) for path in found.values()]


def expand(name: str) -> list[str]:
    """The paths that one name stands for. A file whose name looks like a glob is itself."""
    path = os.path.expanduser(name)
    if name == "-" or os.path.lexists(path):
        matches = [path]
    elif any(wildcard in path for wildcard in "*?["):
        matches = list(filter(_is_data, sorted(glob.glob(path, recursive=True))))
    else:
        raise InputError(f"{name} does not exist.\nCheck its spelling and the current folder.")
    files = dict.fromkeys(file for match in matches for file in _files_at(match))
    if not files:
        raise InputError(f"{name} holds no files.\nCheck its spelling and the current folder.")
    return list(files)


def _is_data(path: str) -> bool:
    return not _NOT_DATA.fullmatch(os.path.basename(path.rstrip(os.sep)))


def _files_at(path: str) -> list[str]:
    if path == "-" or not os.path.isdir(path):
        return [path]

    def refuse(error: OSError) -> None:
        raise _unreadable(error.filename, error)

    files = []
    for parent, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        folders[:] = filter(_is_data, folders)
        files += [os.path.join(parent, name) for name in names if not _NOT_DATA.fullmatch(name)]
    return sorted(files)


def _inspect(name: str) -> InputFile:
    try:
        if name == "-":
            name = "standard input"
            return _identify(_spool(sys.stdin.buffer), name)
        return _identify(name if os.path.isabs(name) else os.path.join(os.getcwd(), name), name)
    except OSError as error:
        raise _unreadable(name, error) from error


def _identify(path: str, name: str) -> InputFile:
    with open(path, "rb", buffering=0) as stream:
        status = os.fstat(stream.fileno())
        if not stat.S_ISREG(status.st_mode):
            return _identify(_spool(stream), name)
        head, size = stream.read(_HEAD_BYTES), status.st_size
    if size < _SHORTEST_COMPRESSED and _COMPRESSED_NAME.search(name):
        raise _truncated(name)
    compression = magic.lastgroup if (magic := _COMPRESSION.match(head)) else None
    file = InputFile(path, name, size, compression, _format(name, head))
    if file.format != "text":
        return file
    if compression and not re.search(r"\.[ct]sv\.\w+$", name):
        with open_input(file) as unpacked:
            head = unpacked.read(_HEAD_BYTES)
    return file._replace(format="jsonl") if _JSON_OBJECT.match(head) else file


def _format(name: str, head: bytes) -> FileFormat:
    plain = _COMPRESSED_NAME.sub("", name.lower())
    if plain.endswith((".zip", ".xz", ".7z", ".tar", ".tgz", ".rar")):
        raise InputError(f"{name} is an archive.\nUnpack it; only gz, zst and bz2 are read as is.")
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        return "xlsx"
    return _FORMATS.get(plain[plain.rfind(".") :], "text")


def _spool(stream: IO[bytes]) -> str:
    """Copy what can be read only once to a private file, which lasts as long as the process."""
    scratch = Scratch()
    atexit.register(scratch.close)
    with disk_errors(scratch.path), (scratch.path / "input").open("wb") as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
    return str(scratch.path / "input")


def _truncated(name: str, error: OSError | None = None) -> InputError:
    if "too much memory" in str(error):
        return InputError(
            f"{name} was packed with a window of over 128 MB.\nUnpack it with zstd -d --long=31."
        )
    return InputError(
        f"{name} is truncated or damaged: it cannot be decompressed to its end.\n"
        "Copy or download it again."
    )


def _unreadable(name: str, error: OSError) -> InputError:
    cause = os.strerror(error.errno) if error.errno else error
    return InputError(f"Cannot read {name}: {cause}.")


@contextmanager
def open_input(file: InputFile, encoding: str = "utf-8") -> Iterator[pa.NativeFile]:
    """The file's bytes, decompressed, and recoded to UTF-8 if `encoding` is another.

    Only a file that needs neither can seek. Failed reads within the block become refusals.
    """
    try:
        with pa.input_stream(file.path, compression=file.compression) as stream:
            yield pa.transcoding_input_stream(stream, encoding, "utf-8")
    except UnicodeError as error:
        raise not_text(file, encoding=encoding) from error
    except OSError as error:
        if file.compression and not error.errno:
            raise _truncated(file.name, error) from error
        raise _unreadable(file.name, error) from error


def read_plain(file: InputFile) -> bytes:
    """All of a file that needs no decoding. For a small one, a stream would triple the cost."""
    try:
        with open(file.path, "rb", buffering=0) as stream:
            return stream.read()
    except OSError as error:
        raise _unreadable(file.name, error) from error


def not_text(file: InputFile, where: str = "", encoding: str = "utf-8") -> InputError:
    """The refusal for bytes that `encoding` cannot decode. `where` reads like ", line 7,"."""
    return InputError(
        f"{file.name}{where} is not {encoding.upper()} text.\n"
        "Name its encoding with --encoding: cp1252 and utf-16 are common on Windows."
    )


def fingerprint(files: Sequence[InputFile]) -> str:
    """A digest of the files' bytes, which neither a copy nor a preserved timestamp can fool."""
    digest = hashlib.sha256()
    for file in files:
        try:
            with open(file.path, "rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError as error:
            raise _unreadable(file.name, error) from error
    return digest.hexdigest()
