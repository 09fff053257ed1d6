"""Objects in a store, such as S3. All that speaks to `pyarrow.fs` is here."""

import io
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cached_property, partial
from glob import has_magic
from itertools import takewhile
from typing import IO, Any, NamedTuple
from urllib.parse import quote, unquote

from orebody.errors import InputError, OrebodyError, OutputError, UsageError
from orebody.files.ranges import RangeReader

_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")
_PUBLISHING_ON_CLOSE = ("s3", "gs", "gcs")
_SERVER_OPTION = r"endpoint_override|(blob|dfs)_storage_authority"
_PUBLIC_OPTION = (
    rf"({_SERVER_OPTION}|region|location|scheme|(allow|tls)_\w+"
    r"|enable_tls|credential_kind|project_id|retry_limit_seconds|smart_defaults"
    r"|replication|buffer_size|default_block_size|user|kerb_ticket)="
)
"""Any other option is taken for a key."""
_URL = (
    r"(?s)(?P<scheme>[\w+.-]+)://"
    # A secret key for S3 often holds a slash. Elsewhere, digits and a slash are a port and a path.
    # Either part of a login may hold an `@`, so it ends at the last one before the bucket.
    r"(?:(?P<user>[^/:?]*)(?::(?P<password>(?!{port})[^@]*(?:@[^@/?]*)*))?@)?"
    r"(?P<host>[^/?]*)/*(?P<key>.*?)(?:\?(?P<options>\w+=.*))?"
)
_UPLOAD_BYTES = 32 << 20
_NO_BUCKET = "its bucket does not exist.\nCheck the bucket's name, and the endpoint."
_FAILURES = {
    "NO_SUCH_BUCKET|ContainerNotFound|bucket does not exist": _NO_BUCKET,
    r"ACCESS_DENIED|ACCESS_KEY|SIGNATURE|(?i:token|permission|unauthenticated)|\b40[13]\b": (
        "access is denied.\nSet keys that allow it in the environment, such as AWS_ACCESS_KEY_ID "
        "and AWS_SECRET_ACCESS_KEY. On Spark, executors need their own: no key is sent to them."
    ),
    r"NETWORK_CONNECTION|UNAVAILABLE|(?i:curl|timeout|connection)": (
        "the store cannot be reached.\nCheck the network, and the endpoint: AWS_ENDPOINT_URL, or "
        "?endpoint_override= in the URL."
    ),
}
"""By the words that Arrow's error has, since its type is the same for all."""


class _Address(NamedTuple):
    """A bucket, or the like, and all that is not secret about how to reach it."""

    scheme: str
    user: str
    """With its `@`. In Azure it is the container, and in S3 it would be a key."""
    host: str
    options: tuple[str, ...]

    @staticmethod
    def of(scheme: str, user: str, host: str, options: list[str]) -> "_Address":
        public = tuple(each for each in options if re.match(_PUBLIC_OPTION, each))
        return _Address(scheme, f"{user}@" if user and scheme != "s3" else "", host, public)

    @property
    def server(self) -> set[str]:
        """The options that say where it is. The others say only how to reach it."""
        return {each for each in self.options if re.match(_SERVER_OPTION, each)}


class _Store:
    """The only holder of the keys that a URL came with. A pickled copy has none."""

    def __init__(self, address: _Address, login: str = "", secrets: tuple[str, ...] = ()) -> None:
        self.address, self._login, self._secrets = address, login, secrets

    def __reduce__(self) -> tuple[type["_Store"], tuple[_Address]]:
        return _Store, (self.address,)

    @cached_property
    def connection(self) -> tuple[Any, str]:
        """Arrow's filesystem, and the bucket's path in it."""
        from pyarrow.fs import FileSystem

        scheme, user, host, options = self.address
        query = "&".join([*options, *self._secrets])
        root = f"{scheme}://{self._login or user}{host}/?{query}"
        filesystem, path = FileSystem.from_uri(root.removesuffix("?"))
        return filesystem, path

    def masked(self, text: str) -> str:
        keys = [*re.split("[:@]", self._login), *(each.partition("=")[2] for each in self._secrets)]
        for key in sorted(filter(None, {*keys, *map(unquote, keys)}), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "***", text)
        return text


class Url(str):
    """An object or a folder in a store. As text it has no keys and no options, so it can be shown.

    One that `current` returned stands for that version of the object, and refuses to read another.
    """

    key: str
    """The path within the bucket."""
    size: int
    version: str | None = None
    _store: _Store
    _upload: list[Any]
    """The stream that `begin_upload` opened."""
    _file: Any
    """The file that `current` opened, which saves the first reader a request."""

    @staticmethod
    def parse(text: str) -> "Url":
        scheme, user, password, host, key, options = _parts(text)
        if scheme not in _SCHEMES:
            raise UsageError(
                f"A URL that starts with {scheme}:// is not in a store that Orebody can reach.\n"
                "Download the file, or use s3://, gs://, abfs:// or hdfs://."
            )
        if not host:
            raise UsageError(f"The URL names no bucket.\nWrite it as {scheme}://bucket/name.")
        address = _Address.of(scheme, user, host, options)
        secrets = tuple(each for each in options if each not in address.options)
        login = f"{_escaped(user)}:{_escaped(password)}@" if password else ""
        return Url._at(_Store(address, login, secrets), unquote(key))

    @staticmethod
    def _at(store: _Store, key: str) -> "Url":
        scheme, user, host, _ = store.address
        url = Url(f"{scheme}://{user}{host}/{key}")
        url._store, url.key = store, key.rstrip("/")
        return url

    def __getstate__(self) -> dict[str, Any]:
        streams = ("_upload", "_file")
        return {name: value for name, value in vars(self).items() if name not in streams}

    def __eq__(self, other: object) -> bool:
        """Two endpoints may each have a bucket of the same name."""
        if str.__eq__(self, other) is not True:
            return False
        server = self._store.address.server
        return not isinstance(other, Url) or other._store.address.server == server

    __hash__ = str.__hash__

    @contextmanager
    def _reaching(self, verb: str = "read") -> Iterator[tuple[Any, str]]:
        """Arrow's filesystem and this path in it. A failure within the block becomes a refusal."""
        try:
            filesystem, root = self._store.connection
            yield filesystem, posixpath.join(root, self.key).rstrip("/")
        except OrebodyError:
            raise
        except (OSError, ValueError, NotImplementedError) as error:
            # Arrow quotes a URL that it cannot parse, and a traceback would show that error too.
            error.args = (self._store.masked(str(error)),)
            refusal = InputError if verb == "read" else OutputError
            raise refusal(f"Cannot {verb} {self}: {_explained(error)}") from error

    def is_file(self) -> bool:
        with self._reaching() as (filesystem, path):
            return bool(filesystem.get_file_info(path).is_file)

    def files(self, is_data: Callable[[str], bool]) -> list["Url"]:
        """This object, or else those in this folder or glob, less the names that are not data."""
        from pyarrow.fs import FileSelector

        if self.is_file():
            return [self]
        parts = self.key.split("/")
        fixed = list(takewhile(lambda part: not has_magic(part), parts))
        folder, pattern = "/".join(fixed), parts[len(fixed) :]
        if pattern and self.endswith("/"):  # It matches only folders.
            pattern.append("*")
        with Url._at(self._store, folder)._reaching() as (filesystem, path):
            listed = filesystem.get_file_info(FileSelector(path, True, recursive=True))
        names = sorted(each.path[len(path) :].lstrip("/") for each in listed if each.is_file)
        names = [name for name in names if _matches(pattern, name.split("/"), is_data)]
        if not names:
            raise self._missing()
        return [Url._at(self._store, posixpath.join(folder, name)) for name in names]

    def _missing(self) -> InputError:
        """The refusal for a URL at which nothing was found."""
        with suppress(InputError), Url._at(self._store, "")._reaching() as (filesystem, root):
            if filesystem.get_file_info(root).type.name == "NotFound":
                return InputError(f"Cannot read {self}: {_NO_BUCKET}")
        return InputError(f"There is no file at {self}.\nCheck its spelling, and its letter case.")

    def current(self) -> "Url":
        """The object as it is now, with its size and version."""
        url = Url._at(self._store, self.key)
        url._file, url.version = url._opened()
        url.size = url._file.size()
        return url

    def _opened(self) -> tuple[Any, str]:
        with self._reaching() as (filesystem, path):
            try:
                file = filesystem.open_input_file(path)
            except FileNotFoundError:
                raise self._missing() from None
            tags = {name.lower(): value for name, value in file.metadata().items()}
            version = f"{file.size()} {tags.get('etag') or filesystem.get_file_info(path).mtime_ns}"
        if self.version not in (None, version):
            raise InputError(f"{self} changed while it was being read.\nRead it again.")
        return file, version

    def open(self) -> io.RawIOBase:
        """The object's bytes, which are fetched in ranges as they are read."""
        url = self if self.version else self.current()
        file = vars(url).pop("_file", None)

        def fetch(start: int, end: int) -> bytes:
            nonlocal file
            file = url._opened()[0] if file is None else file
            with url._reaching():
                return bytes(file.read_at(end - start, start))

        return RangeReader((url._store.address, url.key, url.version), url.size, fetch)

    def begin_upload(self) -> None:
        """Find out that the store allows writing this object, without changing it."""
        with self._reaching("write") as (filesystem, path):
            if self._store.address.scheme not in _PUBLISHING_ON_CLOSE:
                filesystem.open_output_stream(draft := _draft_of(path)).close()
                filesystem.delete_file(draft)
            elif not getattr(self, "_upload", None):
                self._upload = _never_dropped(filesystem, path)

    def upload(self, source: IO[bytes]) -> None:
        """Replace the object with all of `source`, or leave it as it was."""
        with self._reaching("write") as (filesystem, path):
            if self._store.address.scheme in _PUBLISHING_ON_CLOSE:
                self.begin_upload()
                held, self._upload = self._upload, []
                _send(source, held[0])
                held.clear()
                return
            draft = _draft_of(path)
            try:
                _send(source, filesystem.open_output_stream(draft))
                try:
                    filesystem.move(draft, path)
                except NotImplementedError:  # Azure, without a hierarchical namespace
                    filesystem.copy_file(draft, path)
            finally:
                with suppress(OSError):
                    filesystem.delete_file(draft)


def _matches(pattern: list[str], names: list[str], is_data: Callable[[str], bool]) -> bool:
    """Whether a glob matches a file or one of its folders. Both are split at their slashes."""
    if not pattern or not names:
        return not pattern and all(map(is_data, names))
    deep = pattern[0] == "**"
    if deep and _matches(pattern[1:], names, is_data):
        return True
    fits = pattern[0] == names[0] or (is_data(names[0]) and fnmatchcase(names[0], pattern[0]))
    return fits and _matches(pattern if deep else pattern[1:], names[1:], is_data)


def _never_dropped(filesystem: Any, path: str) -> list[Any]:
    """A list that holds a new output stream until it is cleared, even as the interpreter ends.

    Arrow cannot abort an upload, and a stream that is dropped publishes the bytes that it has.
    """
    import ctypes

    held: list[Any] = []
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))
    # No Python code runs between the opening and the holding, so Ctrl-C cannot come between them.
    held.extend(map(partial(filesystem.open_output_stream, compression=None), [path]))
    return held


def _send(source: IO[bytes], stream: Any) -> None:
    while data := source.read(_UPLOAD_BYTES):
        stream.write(data)
        stream.flush()  # Or Arrow would queue the whole file in memory.
    stream.close()


def _draft_of(path: str) -> str:
    return posixpath.join(posixpath.dirname(path), f".orebody-{os.urandom(8).hex()}.part")


def _explained(error: Exception) -> str:
    said = str(error).rstrip(".")
    without_names = re.sub(r"(key|bucket|[Pp]ath) '[^']*'", "", said)
    for words, meaning in _FAILURES.items() if isinstance(error, OSError) else ():
        if re.search(words, without_names):
            return meaning
    return f"{said}.\nCheck the URL, its options, and the store's settings."


def _escaped(part: str) -> str:
    """For Arrow, whether or not the user has escaped it."""
    return quote(unquote(part), safe="")


def _parts(text: str) -> tuple[str, str, str, str, str, list[str]]:
    """The scheme, user, password, host, key and options. Any other `?` is a wildcard."""
    port = "(?!)" if text.lower().startswith("s3") else r"\d+/"
    found = re.fullmatch(_URL.format(port=port), text)
    assert found
    scheme, user, password, host, key, options = found.groups("")
    scheme = "s3" if scheme.lower() == "s3a" else scheme.lower()
    return scheme, user, password, host, key, list(filter(None, options.split("&")))


def without_keys(word: str) -> str:
    """A word of a command line, less its keys if it is a store's URL, or an option and one.

    >>> without_keys("--output=s3://me:se/cret@shop/x.csv?region=eu-west-1&sig=secret")
    '--output=s3://shop/x.csv?region=eu-west-1'
    """
    if not (start := re.match(r"(--[\w-]+=|-o)?(?=\w+://)", word)):
        return word
    scheme, user, _, host, key, options = _parts(word[start.end() :])
    if scheme not in _SCHEMES:
        return word
    address = _Address.of(scheme, user, host, options)
    query = f"?{'&'.join(address.options)}" if address.options else ""
    return f"{start[0]}{scheme}://{address.user}{host}/{key}{query}"
