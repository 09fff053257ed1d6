"""HTTP as a BOINC project speaks it: failures come with status 200, and replies are not clean XML.

This is the only module that holds the account key, and it removes the key from every reply.
"""

import hashlib
import html
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from orebody._support.wording import printable
from orebody.errors import EngineError, import_extra

_MAX_REPLY_BYTES = 256 << 20
_OUTAGE_NUMBERS = {"-138", "-183"}
"""The database is down; the project is stopped for maintenance."""
_INSTALL = "Ask its operator to install the kit that `orebody boinc kit DIR` writes."
_GRANT = "Ask its operator to let this account submit jobs to the app orebody."
_PERMIT = "Ask its operator to let Apache write to download/. The kit's install.py says how."
_FIXES = {
    "authenticator": "Use the account key, not the weak key, of an account on this project.",
    "no submit access": _GRANT,
    "no file access": _GRANT,
    "app not found": _INSTALL,
    "template": _INSTALL,
    "permissions in download": _PERMIT,
    "could not move": _PERMIT,
    "upload_max_filesize": "Ask its operator to allow uploads of 2 MiB, which is PHP's default.",
    "can't parse request": "Ask its operator to allow requests of 8 MiB, which is PHP's default.",
}


class OutageError(EngineError):
    """The project gave no whole answer. Asking again may get one."""


class RejectedError(EngineError):
    """The project answered with an error."""


def element(name: str, value: object) -> str:
    return f"<{name}>{html.escape(str(value))}</{name}>"


def values(name: str, reply: str) -> list[str]:
    """The content of each such element. An XML parser would fail on PHP's warnings."""
    return [value.strip() for value in re.findall(f"<{name}>(.*?)</{name}>", reply, re.DOTALL)]


def value(name: str, reply: str) -> str:
    return next(iter(values(name, reply)), "")


class Transport:
    def __init__(self, url: str, key: str) -> None:
        self.url, self._key = url, key
        self.has_answered = False
        self._httpx = import_extra("httpx", "boinc")
        try:
            # A proxy would carry a plain request for loopback, key and all, off this machine.
            self._client = self._httpx.Client(
                timeout=self._httpx.Timeout(300, connect=20), trust_env=url.startswith("https:")
            )
        except (OSError, ValueError, ImportError, self._httpx.InvalidURL) as error:
            raise EngineError(
                f"The environment's settings for HTTPS cannot be used: {_plain(str(error))}.\n"
                "Check SSL_CERT_FILE, HTTPS_PROXY and ALL_PROXY."
            ) from None

    def close(self) -> None:
        self._client.close()

    def call(self, page: str, operation: str, body: str, files: Sequence[bytes] = ()) -> str:
        """Send one operation and return its reply, or raise `RejectedError` or `OutageError`."""
        request = f"<{operation}>\n{element('authenticator', self._key)}\n{body}\n</{operation}>"
        parts = [("request", (None, request.encode()))]
        uploads = [(f"file_{i}", (f"file_{i}", data)) for i, data in enumerate(files)]
        with self._exchange("POST", page, files=[*parts, *uploads]) as response:
            self._check_status(response, page)
            reply = _read(response, _MAX_REPLY_BYTES).decode("latin-1")
        reply = reply.replace(self._key, "[key]")
        is_whole = f"</{operation}>" in reply
        self.has_answered |= is_whole
        if "<error_msg>" in reply:
            message = _plain(value("error_msg", reply))
            if value("error_num", reply) in _OUTAGE_NUMBERS:
                raise OutageError(f"{self.url} is out of service: {message}.")
            fix = next((f"\n{fix}" for cause, fix in _FIXES.items() if cause in message), "")
            raise RejectedError(f"{self.url} refused {operation}: {message}.{fix}")
        if not is_whole:
            raise OutageError(f"{self.url} gave no whole reply to {operation}: {_plain(reply)}")
        return reply

    def download(self, page: str, query: Mapping[str, object], limit: int, *, login: bool) -> bytes:
        """A file, cut off soon after `limit` bytes. Empty if the page has none to give."""
        # For a missing file PHP announces no bytes and then prints warnings, which would be taken
        # for the next reply on the same connection.
        headers = {"Connection": "close"} | ({"Cookie": f"auth={self._key}"} if login else {})
        with self._exchange("GET", page, params=query, headers=headers) as response:
            is_file = response.headers.get("content-type", "").startswith("application/octet")
            return _read(response, limit) if response.is_success and is_file else b""

    def signature(self, text: str) -> str:
        """BOINC's proof of the key for one download, which keeps the key out of access logs."""
        return hashlib.md5((self._key + text).encode(), usedforsecurity=False).hexdigest()

    @contextmanager
    def _exchange(self, method: str, page: str, **request: Any) -> Iterator[Any]:
        try:
            with self._client.stream(method, self.url + page, **request) as response:
                yield response
        except self._httpx.HTTPError as error:
            cause = _plain(str(error).replace(self._key, "[key]")) or type(error).__name__
            raise OutageError(f"Cannot reach {self.url}: {cause}.") from None

    def _check_status(self, response: Any, page: str) -> None:
        status = response.status_code
        if status >= 500 or status in (408, 429):
            raise OutageError(f"{self.url}{page} answers with HTTP status {status}.")
        if status != 200:
            # A redirect is not followed: it could lead the key anywhere.
            raise RejectedError(
                f"{self.url}{page} answers with HTTP status {status}.\n"
                "Give the project's own address, which volunteers attach to."
            )


def _read(response: Any, limit: int) -> bytes:
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > limit:
            break
    return bytes(data)


def _plain(text: str) -> str:
    """The end of a server's text, where PHP puts the cause, as one printable line."""
    words = html.unescape(re.sub(r"<[^<>]*>", " ", text)).split()
    return printable(" ".join(words)[-400:]).rstrip(".")
