"""Numbers and names as messages spell them."""

import errno
import math
import os
import re
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SYSTEM_FIXES = {
    **dict.fromkeys(FULL_DISK, "Free some space, or write to another disk."),
    errno.EMFILE: "Raise the limit on open files, as with `ulimit -n 4096`.",
}


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row"), counted(2**60, "row")
    ('1 row', '1,200 rows', '1.15e+18 rows')
    """
    digits = math.floor(math.log10(max(1, number)))
    spelled = f"{number:,}" if digits < 15 else f"{number / 10**digits:.2f}e+{digits}"
    return f"{spelled} {noun}{'' if number == 1 else 's'}"


def size_text(size: int) -> str:
    """
    >>> size_text(900), size_text(1_500_000_000)
    ('900 bytes', '1.5 GB')
    """
    for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB", "PB")):
        if 2 * size < 1999 * 1000**power:
            return f"{size / 1000**power:.3g} {unit}"
    return counted(size, "byte")


def listed(names: Sequence[object], most: int = 8) -> str:
    """
    >>> listed(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal, and bytes that are no text."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def explained(error: OSError, fix: str) -> str:
    """The cause and the fix. `fix` is for the errors that have no general one.

    >>> explained(OSError(errno.EACCES, ""), "Choose another file.")
    'Permission denied.\\nChoose another file.'
    """
    cause = os.strerror(error.errno) if error.errno else error
    return f"{cause}.\n{_SYSTEM_FIXES.get(error.errno or 0, fix)}"


def shortened(text: str) -> str:
    """A value, cut to a length that a message can quote."""
    return text if len(text) <= 60 else f"{text[:57]}..."
