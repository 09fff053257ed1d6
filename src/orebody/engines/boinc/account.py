"""The project's address and the account key. Errors quote neither, as either may hold the key."""

import ipaddress
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from orebody.errors import UsageError
from orebody.files.read.inputs import PathLike

KEY_VARIABLE = "OREBODY_BOINC_KEY"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def project_url(url: str) -> str:
    """The URL with one closing slash, if it is safe to send a key there."""
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w.~%/+-]*)?", url, re.I):
        raise UsageError(
            "That is not a BOINC project's URL.\nGive the address that volunteers attach to, "
            "such as https://example.org/project/, without a query or a password."
        )
    try:
        parts = urlsplit(url)
        encrypted, _ = parts.scheme == "https", parts.port
    except ValueError as error:
        raise UsageError(f"The project's URL is wrong: {error}.") from None
    if not encrypted and not is_loopback(url):
        raise UsageError(
            "Plain HTTP would show the account key to the network, so it is refused except on "
            "loopback.\nUse the project's https:// address, or an SSH tunnel to 127.0.0.1."
        )
    return parts.geturl().rstrip("/") + "/"


def read_key(key_file: PathLike | None) -> str:
    if key_file is None:
        key = os.environ.get(KEY_VARIABLE, "")
    else:
        try:
            key = Path(key_file).expanduser().read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise UsageError(
                f"Cannot read the key file: {error.strerror}.\n"
                "Give --key-file the path of a file that holds the account key."
            ) from None
    if not re.fullmatch(r"\w+", key.strip(), re.ASCII):
        cause = "is not one word of letters and digits" if key.strip() else "is missing"
        raise UsageError(
            f'The BOINC account key {cause}.\nPut the key alone, as the project\'s "Account keys" '
            f"page shows it, in ${KEY_VARIABLE} or in a UTF-8 file named by --key-file."
        )
    return key.strip()
