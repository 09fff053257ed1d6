"""From what the user names (files, folders, globs, standard input) to streams of bytes."""

import codecs
import hashlib
import io
import math
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import pyarrow as pa

from orebody._support import progress
from orebody._support.wording import listed, size_text
from orebody.errors import InputError, TooLargeError, UsageError
from orebody.files import places
from orebody.files.places import unreadable
from orebody.files.read import conversions
from orebody.files.read.copies import copy_of, private_copy
from orebody.files.read.paths import distinct, expand, is_data

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]
FileFormat = Literal["text", "jsonl", "parquet", "xlsx", "arff"]

_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))"
    rb"|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zip>PK\x03\x04)"
)
_SHORTEST_COMPRESSED = 9
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_EXTENSIONS: dict[str, FileFormat] = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
    ".parquet": "parquet",
    ".arff": "arff",
}
_SIGNATURE = re.compile(
    rb"(?P<parquet>PAR1\x15)|(?P<feather>ARROW1\0)|(?P<xlsx>PK\x03\x04|\xd0\xcf\x11\xe0)"
    rb"|(?P<archive>7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ])"
)
_TEXT_START = re.compile(
    # A list that another follows with no comma is a line of JSON Lines, and not a whole array.
    rb'(?P<array>\s*\[\s*(?:\{\s*"|\[\s*[-"\x27\d\[\]])(?!(?s:.*)\]\s*\n\s*\[))'
    rb'|(?P<jsonl>[\s\[]*\{\s*"(?:[^"\\\n]|\\.)*"\s*:)'
    rb"|(?P<arff>(?:\s*+%[^\r\n]*+)*+\s*+(?i:@relation)\s)"
    rb"|(?P<download>\s*+(?i:<!doctype html|<html)[\s>]|version https://git-lfs\.)"
)
_HEAD_BYTES = 1024
_COST_OF_LIBRARIES = 250 * 10**6


class InputFile(NamedTuple):
    path: str
    """A place that can be read more than once, from any folder. It may be a URL."""
    name: str
    """What messages call it."""
    size: int
    compression: str | None
    format: FileFormat
    """An ARFF file's `path` is that of its copy in Parquet."""
    encoding: str | None = None
    """Set where the file itself shows it, and then used in place of the option."""
    version: int | str = 0
    memory: int | None = None
    """The limit under which it is to be read, if the user has chosen an engine."""

    def __repr__(self) -> str:
        """Stored checkpoint keys hold this text, so it leaves out the later fields."""
        shown = zip(self._fields[:5], self, strict=False)
        return f"InputFile({', '.join(f'{field}={value!r}' for field, value in shown)})"

    def refreshed(self) -> "InputFile":
        """The file as it is now, in case it has been saved again since it was found."""
        try:
            same = places.status_of(self.path)[1:] == (self.size, self.version)
            return self if same else _identify(self.path, self.name, "utf-8", self.memory)
        except OSError as error:
            raise unreadable(self.name, error) from error

    def check_unchanged(self) -> None:
        """Call it after reading, or a job could mix the rows of two versions."""
        try:
            changed = places.has_changed(self.path, self.size, self.version)
        except OSError as error:
            raise unreadable(self.name, error) from error
        if changed:
            raise InputError(
                f"{self.name} changed while it was being read.\n"
                "Read it again. If it is still being written, read a copy."
            )

    def require(self, size: int, cause: str) -> None:
        """Refuse now if reading takes `size` bytes, and the memory limit leaves fewer."""
        if self.memory and (needed := _COST_OF_LIBRARIES + size) > self.memory:
            enough = math.ceil(needed / 5e7) * 50
            raise TooLargeError(
                f"{self.name} has {cause}, which cannot be read in {size_text(self.memory)} "
                f"of memory.\nUse --memory {enough}MB or more."
            )


def find_inputs(
    paths: Paths, encoding: str = "utf-8", memory: int | None = None
) -> list[InputFile]:
    """The files in the order named, each once. A folder's or a glob's files are sorted by name."""
    if isinstance(paths, Mapping) or hasattr(type(paths), "columns"):
        raise UsageError(
            f"This reads files, and was given a {type(paths).__name__}.\n"
            "Use ob.Table(data) for a table in memory, or pass the data straight to the job."
        )
    names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise UsageError("Name the input by one or more paths: a file, a folder, a glob or '-'.")
    named = [path for name in names for path in expand(places.locate(name))]
    found = distinct(named)
    if repeats := len(named) - len(found):
        progress.warn(f"Reading each file once, though the input names {repeats:,} of them again.")
    here = "" if all(map(places.is_absolute, found)) else str(Path.cwd()).rstrip(os.sep) + os.sep

    def inspect(place: str) -> InputFile:
        name = "standard input" if place == "-" else str(place)
        try:
            path = copy_of(sys.stdin.buffer) if place == "-" else place
            path = here + path if here and not places.is_absolute(path) else path
            return _identify(path, name, encoding, memory)
        except OSError as error:
            raise unreadable(name, error) from error

    return places.for_each(inspect, found, found[0])


def _identify(path: str, name: str, encoding: str, memory: int | None) -> InputFile:
    """Tell a file's compression and format by its first bytes, or else by its name."""
    path, size, version, head = places.glance(path, _HEAD_BYTES, copy_of)
    plain = name.lower()
    if packed := plain.endswith((".gz", ".zst", ".bz2", ".xz", ".zip")):
        plain = plain.rpartition(".")[0]
    if packed and size < _SHORTEST_COMPRESSED:
        raise _truncated(name)
    compression = magic.lastgroup if (magic := _COMPRESSION.match(head)) else None
    format = _EXTENSIONS.get(plain[plain.rfind(".") :], "text")
    file = InputFile(path, name, size, compression, format, None, version, memory)
    if compression == "zip":
        if (format == "xlsx" and not packed) or (member := _zip_member(file)) is None:
            return file._replace(compression=None, format="xlsx")
        file = file._replace(format=_EXTENSIONS.get(member[member.rfind(".") :].lower(), "text"))
    if compression == "gzip":  # For a folder of small files, a stream each would be slow.
        with suppress(zlib.error):
            head = zlib.decompressobj(31).decompress(head, _HEAD_BYTES)
    elif compression in ("zip", "xz") or (compression and not plain.endswith((".csv", ".tsv"))):
        with open_input(file) as unpacked:
            head = unpacked.read(_HEAD_BYTES)
    if binary := _SIGNATURE.match(head):
        return _binary(file, binary.lastgroup, encoding)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and encoding == "utf-8":
        file = file._replace(encoding="utf-16")
        head = head.decode("utf-16", "ignore").encode()
    start = _TEXT_START.match(head.removeprefix(codecs.BOM_UTF8))
    kind = start.lastgroup if start else file.format
    if kind == "download":
        raise InputError(
            f"{name} is a web page or a Git LFS pointer, and not the data.\nDownload the raw file."
        )
    if kind == "arff" or (kind == "array" and not plain.endswith((".jsonl", ".ndjson"))):
        return _converted(file, kind, encoding)
    return file._replace(format="jsonl") if start else file


def _binary(file: InputFile, kind: str | None, encoding: str) -> InputFile:
    if kind == "archive":
        raise InputError(
            f"{file.name} is an archive.\nUnpack it; only gz, zst, bz2, xz and zip are read as is."
        )
    if file.compression:  # The readers of these formats must be able to seek.
        with open_input(file) as unpacked:
            return _identify(copy_of(unpacked), file.name, encoding, file.memory)
    if kind == "feather":
        return _converted(file, kind, encoding)
    return file._replace(format="parquet" if kind == "parquet" else "xlsx")


def _converted(file: InputFile, kind: str, encoding: str) -> InputFile:
    """The file's copy in a format that has a reader."""
    format: FileFormat
    try:
        with open_input(file, encoding if kind != "feather" else "utf-8") as stream:
            if kind == "feather":
                format, write = "parquet", partial(conversions.feather_to_parquet, stream)
            elif kind == "array":
                format, write = "jsonl", partial(conversions.json_array_to_lines, copy_of(stream))
            else:
                lines = io.TextIOWrapper(stream, "utf-8-sig")
                format, write = "arff", partial(conversions.arff_to_parquet, lines)
            path = private_copy(write)
    except InputError:
        raise
    except (ValueError, pa.ArrowNotImplementedError) as error:
        what = {"feather": "Feather", "array": "a JSON array", "arff": "ARFF"}[kind]
        raise InputError(
            f"{file.name} cannot be read as {what}: {error}.\nMend it, or export it again."
        ) from error
    _, size, version = places.status_of(path)
    return InputFile(path, file.name, size or 0, None, format, "utf-8", version, file.memory)


def _zip_member(file: InputFile) -> str | None:
    """The one data file in a zip archive, or None if the archive is a workbook."""
    import zipfile

    try:
        with places.open_place(file.path) as stream, zipfile.ZipFile(stream) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
    except zipfile.BadZipFile as error:
        raise _truncated(file.name) from error
    if _WORKBOOK_PARTS.intersection(names):
        return None
    if len(names := [name for name in names if all(map(is_data, name.split("/")))]) != 1:
        raise InputError(
            f"{file.name} must hold one table, and holds {listed(names) or 'none'}.\n"
            "Unpack it, and name the files to read."
        )
    return names[0]


def _truncated(name: str, error: OSError | None = None) -> InputError:
    if "too much memory" in str(error):
        return InputError(
            f"{name} was packed with a window of over 128 MB.\nUnpack it with zstd -d --long=31."
        )
    return InputError(
        f"{name} is truncated or damaged: it cannot be decompressed to its end.\n"
        "Copy or download it again."
    )


@contextmanager
def open_input(file: InputFile, encoding: str = "utf-8") -> Iterator[pa.NativeFile]:
    """The file's bytes, decompressed, and recoded to UTF-8 if `encoding` is another.

    Only a file that needs neither can seek. Failed reads within the block become refusals.
    """
    encoding = file.encoding or encoding
    try:
        with _unpacked(file) as stream:
            yield pa.transcoding_input_stream(stream, encoding, "utf-8")
    except UnicodeError as error:
        raise not_text(file, encoding=encoding) from error
    except OSError as error:
        file.check_unchanged()
        if file.compression and not error.errno:
            raise _truncated(file.name, error) from error
        raise unreadable(file.name, error) from error
    file.check_unchanged()


@contextmanager
def _unpacked(file: InputFile) -> Iterator[pa.NativeFile]:
    if file.compression not in ("xz", "zip"):
        with places.open_place(file.path, file.compression) as stream:
            yield stream
        return
    import lzma
    import zipfile

    try:
        with places.open_place(file.path) as packed:
            if file.compression == "zip":
                stream = zipfile.ZipFile(packed).open(_zip_member(file) or "")  # noqa: SIM115
            else:
                stream = lzma.open(packed)  # noqa: SIM115
            yield pa.PythonFile(stream, "r")
    except (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise _truncated(file.name) from error
    except RuntimeError as error:  # A password, or a method that Python lacks.
        raise InputError(f"Cannot unpack {file.name}: {error}.\nUnpack it yourself.") from error


def read_plain(file: InputFile) -> bytes:
    """All of a file that needs no decoding. For a small one, a stream would triple the cost."""
    try:
        data = places.read_whole(file.path, file.size)
    except OSError as error:
        raise unreadable(file.name, error) from error
    file.check_unchanged()
    return data


def not_text(file: InputFile, where: str = "", encoding: str = "utf-8") -> InputError:
    """The refusal for bytes that `encoding` cannot decode. `where` reads like ", line 7,"."""
    return InputError(
        f"{file.name}{where} is not {encoding.upper()} text.\n"
        "Name its encoding with --encoding: cp1252 and utf-16 are common on Windows."
    )


def fingerprint(files: Sequence[InputFile]) -> str:
    """A digest of the files' contents, which neither a copy nor a preserved timestamp can fool."""
    digest = hashlib.sha256()
    for file in files:
        try:
            digest.update(places.content_digest(file.path))
        except OSError as error:
            raise unreadable(file.name, error) from error
    return digest.hexdigest()
