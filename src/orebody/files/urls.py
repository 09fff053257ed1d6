"""Objects in a store, such as S3. All that speaks to `pyarrow.fs` is here."""

import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import IO, Any, NamedTuple
from urllib.parse import quote, unquote

from orebody.errors import InputError, OrebodyError, OutputError, UsageError
from orebody.files.ranges import RangeReader

_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")
_PUBLISHING_ON_CLOSE = ("s3", "gs", "gcs")
_PUBLIC_OPTION = (
    r"(region|location|scheme|endpoint_override|(blob|dfs)_storage_authority|(allow|tls)_\w+"
    r"|enable_tls|credential_kind|project_id|retry_limit_seconds|smart_defaults"
    r"|replication|buffer_size|default_block_size|user|kerb_ticket)="
)
"""Any other option is taken for a key."""
_URL = (
    r"(?s)(?P<scheme>[\w+.-]+)://"
    # A secret key for S3 often holds a slash. Elsewhere, digits and a slash are a port and a path.
    r"(?:(?P<user>[^/@:]*)(?::(?P<password>(?!{port})[^@]*))?@)?"
    r"(?P<host>[^/?]*)/*(?P<key>.*?)(?:\?(?P<options>\w+=.*))?"
)
_UPLOAD_BYTES = 32 << 20
_FAILURES = {
    "NO_SUCH_BUCKET|ContainerNotFound|bucket does not exist": (
        "its bucket does not exist",
        "Check the bucket's name, and the endpoint.",
    ),
    r"ACCESS_DENIED|ACCESS_KEY|SIGNATURE|(?i:token|permission|unauthenticated)|\b40[13]\b": (
        "access is denied",
        "Set keys that allow it in the environment, such as AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY.\nOn Spark, executors need their own: no key is sent to them.",
    ),
    r"NETWORK_CONNECTION|UNAVAILABLE|(?i:curl|timeout|connection)": (
        "the store cannot be reached",
        "Check the network, and the endpoint: AWS_ENDPOINT_URL, or ?endpoint_override= in the URL.",
    ),
}


class _Address(NamedTuple):
    """A bucket, or the like, and how to reach it."""

    scheme: str
    user: str
    host: str
    options: tuple[str, ...]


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

    def without_keys(self, text: str) -> str:
        keys = [*re.split("[:@]", self._login), *(each.partition("=")[2] for each in self._secrets)]
        for key in sorted(filter(None, {*keys, *map(unquote, keys)}), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "***", text)
        return text


class Url(str):
    """An object or a folder in a store. As text it has no keys and no options, so it can be shown.

    One that `current` returned stands for that version of the object, and refuses to read another.
    """

    size: int
    version: str | None = None
    _store: _Store
    _key: str
    _upload: list[Any]

    @staticmethod
    def parse(text: str) -> "Url":
        scheme, user, password, host, key, options = _parts(text)
        if (scheme := "s3" if scheme == "s3a" else scheme) not in _SCHEMES:
            raise UsageError(
                f"{without_keys(text)} is not in a store that Orebody can reach.\n"
                "Download it, or use a URL that starts with s3://, gs://, abfs:// or hdfs://."
            )
        if not host:
            raise UsageError(f"The URL names no bucket.\nWrite it as {scheme}://bucket/name.")
        public = tuple(each for each in options if re.match(_PUBLIC_OPTION, each))
        secrets = tuple(each for each in options if each not in public)
        login = f"{user}:{quote(unquote(password), safe='')}@" if password else ""
        address = _Address(scheme, f"{user}@" if user and scheme != "s3" else "", host, public)
        return Url._at(_Store(address, login, secrets), unquote(key))

    @staticmethod
    def _at(store: _Store, key: str) -> "Url":
        scheme, user, host, _ = store.address
        url = Url(f"{scheme}://{user}{host}/{key}")
        url._store, url._key = store, key.rstrip("/")
        return url

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_upload"}

    def __eq__(self, other: object) -> bool:
        """Two endpoints may each have a bucket of the same name."""
        elsewhere = isinstance(other, Url) and other._store.address != self._store.address
        return str.__eq__(self, other) is True and not elsewhere

    __hash__ = str.__hash__

    @contextmanager
    def _reaching(self, verb: str = "read") -> Iterator[tuple[Any, str]]:
        """Arrow's filesystem and this path in it. A failure within the block becomes a refusal."""
        try:
            filesystem, root = self._store.connection
            yield filesystem, posixpath.join(root, self._key).rstrip("/")
        except OrebodyError:
            raise
        except (OSError, ValueError, NotImplementedError) as error:
            # Arrow quotes a URL that it cannot parse, and a traceback would show that error too.
            error.args = (said := self._store.without_keys(str(error)),)
            cause, fix = _explained(error, said.replace(self._key, "") if self._key else said)
            refusal = InputError if verb == "read" else OutputError
            raise refusal(f"Cannot {verb} {self}: {cause or said.rstrip('.')}.\n{fix}") from error

    def is_file(self) -> bool:
        with self._reaching() as (filesystem, path):
            return bool(filesystem.get_file_info(path).is_file)

    def below(self, folder: str) -> dict[str, "Url"]:
        """Every object under a folder of this bucket, by the rest of its key."""
        from pyarrow.fs import FileSelector

        with Url._at(self._store, folder)._reaching() as (filesystem, path):
            found = filesystem.get_file_info(FileSelector(path, True, recursive=True))
        names = sorted(each.path[len(path) :].lstrip("/") for each in found if each.is_file)
        return {name: Url._at(self._store, posixpath.join(folder, name)) for name in names}

    @property
    def key(self) -> str:
        return self._key

    def missing(self) -> InputError:
        """The refusal for a URL at which nothing was found."""
        with suppress(InputError), Url._at(self._store, "")._reaching() as (filesystem, root):
            if filesystem.get_file_info(root).type.name == "NotFound":
                cause, fix = next(iter(_FAILURES.values()))
                return InputError(f"Cannot read {self}: {cause}.\n{fix}")
        return InputError(f"{self} holds no files.\nCheck its spelling, and its letter case.")

    def current(self) -> "Url":
        """The object as it is now, with its size and version."""
        url = Url._at(self._store, self._key)
        file, url.version = self._opened()
        url.size = file.size()
        url._reader(file).read(1)  # Its start is always wanted next, and this saves opening it.
        return url

    def _opened(self) -> tuple[Any, str]:
        with self._reaching() as (filesystem, path):
            file = filesystem.open_input_file(path)
            tags = {name.lower(): value for name, value in file.metadata().items()}
            version = f"{file.size()} {tags.get('etag') or filesystem.get_file_info(path).mtime_ns}"
        if self.version not in (None, version):
            raise InputError(f"{self} changed while it was being read.\nRead it again.")
        return file, version

    def open(self) -> io.RawIOBase:
        """The object's bytes, which are fetched in ranges as they are read."""
        return (self if self.version else self.current())._reader(None)

    def _reader(self, file: Any) -> io.RawIOBase:
        def fetch(start: int, end: int) -> bytes:
            nonlocal file
            file = self._opened()[0] if file is None else file
            with self._reaching():
                return bytes(file.read_at(end - start, start))

        return RangeReader((self._store.address, self._key, self.version), self.size, fetch)

    def begin_upload(self) -> None:
        """Ask the store for leave to write this object, which changes nothing that can be seen."""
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


def _explained(error: Exception, said: str) -> tuple[str, str]:
    """The cause, or nothing if Arrow's own words must do; and the fix."""
    if isinstance(error, FileNotFoundError):
        return "it does not exist", "Check its spelling, and its letter case."
    if not isinstance(error, OSError):
        return "", "Check the URL and its options."
    found = (meaning for words, meaning in _FAILURES.items() if re.search(words, said))
    return next(found, ("", "Check the URL and the store's settings, and try again."))


def _parts(text: str) -> tuple[str, str, str, str, str, list[str]]:
    """The scheme, user, password, host, key and options. Any other `?` is a wildcard."""
    port = "(?!)" if text.lower().startswith("s3") else r"\d+/"
    found = re.fullmatch(_URL.format(port=port), text)
    assert found
    scheme, user, password, host, key, options = found.groups("")
    return scheme.lower(), user, password, host, key, list(filter(None, options.split("&")))


def without_keys(word: str) -> str:
    """A word of a command line, less the keys of any URL in it.

    >>> without_keys("--output=s3://me:se/cret@shop/x.csv?region=eu-west-1&sig=secret")
    '--output=s3://shop/x.csv?region=eu-west-1'
    """
    if not (start := re.search(r"(?:(?<=^-o)|(?<![\w+.-]))[a-zA-Z][\w+.-]+://", word)):
        return word
    scheme, user, _, host, key, options = _parts(word[start.start() :])
    user = f"{user}@" if user and scheme in _SCHEMES[1:] else ""
    query = "&".join(each for each in options if re.match(_PUBLIC_OPTION, each))
    return f"{word[: start.end()]}{user}{host}/{key}{'?' * bool(query)}{query}"
