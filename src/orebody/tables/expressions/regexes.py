"""Regular expressions, which users write for RE2 and Spark runs in Java."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import texts
from orebody.errors import UsageError

_TOKENS = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\(\?P?<\w+>|\(\?[a-zA-Z]*m|\$",
    re.DOTALL,
)
_IN_CLASS = re.compile(r"\[:(\^?)(\w+):\]|\\.|[\[&]", re.DOTALL)
_JAVA_CLASSES = {"ascii": "p{ASCII}", "xdigit": "p{XDigit}", "word": "w"}


def check(function: str, pattern: str, last_argument: str | int) -> None:
    """Refuse a bad pattern, and a group or a replacement that names a group which it lacks."""
    replacement = last_argument if isinstance(last_argument, str) else f"\\{last_argument}"
    try:
        pc.replace_substring_regex(texts([""]), pattern, replacement)
    except pa.ArrowInvalid as error:
        raise UsageError(f"{function} cannot use its pattern: {error}.") from None


def java_pattern(pattern: str) -> str:
    """The flags make only \\n end a line, and letter case cover more than ASCII."""
    multiline = False

    def translated(match: re.Match[str]) -> str:
        nonlocal multiline
        token = match[0]
        if token == "$":
            # Java's also matches before a final line end.
            return token if multiline else r"\z"
        if token.startswith("["):
            return "[" + _IN_CLASS.sub(_class_member, token[1:])
        if token.startswith("("):
            multiline |= not token.endswith(">")
            return "(" if token.endswith(">") else token
        return token

    return "(?du)" + _TOKENS.sub(translated, pattern)


def _class_member(match: re.Match[str]) -> str:
    """Java has other names for POSIX classes, and gives [ and & meanings inside brackets."""
    if name := match[2]:
        java = _JAVA_CLASSES.get(name, f"p{{{name.title()}}}")
        return f"\\{java[0].upper()}{java[1:]}" if match[1] else f"\\{java}"
    return match[0] if len(match[0]) > 1 else f"\\{match[0]}"


def java_replacement(text: str) -> str:
    """Java marks a group with $1 where RE2 has \\1. A digit after it must not lengthen it."""
    return re.sub(r"\\(\d)|\\\\|[$\d]", lambda m: f"${m[1]}" if m[1] else "\\" + m[0][-1], text)
