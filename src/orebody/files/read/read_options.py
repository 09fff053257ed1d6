"""The options that say how a file is to be read."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from orebody.errors import UsageError

_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED_OUT = {
    "\\t": "\t",
    "tab": "\t",
    "space": " ",
    "whitespace": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}


@dataclass(frozen=True)
class ReadOptions:
    """`None` leaves a choice to the reader, which makes it from the file."""

    sep: str | None = None
    """Usually one character. A space stands for any run of spaces and tabs."""
    encoding: str = "utf-8"
    header: bool | None = None
    missing: tuple[str, ...] = ()
    """Texts that stand for a missing value, besides the empty cell."""
    types: Mapping[str, Any] = field(default_factory=dict)
    skip_bad_rows: bool = False
    skip_missing: bool = False
    ignore_case: bool = False
    sheet: str | None = None
    # Stored checkpoint keys hold this class's repr, so later options stay out of it.
    keep_totals: bool = field(default=False, repr=False)
    """Read rows that look like totals, units or notes as data."""

    def __post_init__(self) -> None:
        missing: Any = self.missing
        texts = (missing,) if isinstance(missing, str) else tuple(map(str, missing))
        object.__setattr__(self, "missing", texts)
        object.__setattr__(self, "encoding", _codec_name(self.encoding))
        if self.sep is not None:
            object.__setattr__(self, "sep", _separator(self.sep))


def separator_name(sep: str) -> str:
    return _NAMES.get(sep, repr(sep))


def as_typed(sep: str) -> str:
    """A separator as a command spells it. `as_meant` turns it back."""
    return {" ": "space", "\t": "tab"}.get(sep, sep)


def as_meant(text: str) -> str:
    return _SPELLED_OUT.get(text.lower(), text)


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError:
        raise UsageError(
            f"--encoding {encoding} is not a text encoding.\n"
            "Common ones are utf-8, cp1252, latin-1 and utf-16."
        ) from None
    return name.removesuffix("-sig")


def _separator(text: str) -> str:
    sep = as_meant(text)
    if not sep or any(character in '"\r\n' for character in sep):
        raise UsageError(
            f"--sep {text!r} cannot separate values.\n"
            "Give text with no quote or line end, or the word tab or space."
        )
    return sep
