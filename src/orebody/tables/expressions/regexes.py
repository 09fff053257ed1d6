"""Regular expressions, which users write for RE2 and Spark runs in Java."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from orebody._support.arrays import texts
from orebody.errors import UsageError

_ESCAPE = r"\\[pPx]\{[^}]*\}|\\[0-7]{1,3}|\\."
_TOKENS = re.compile(
    rf"(?P<escape>\\Q.*?\\E|{_ESCAPE})"
    r"|\[(?P<members>\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*)\]"
    r"|\(\?(?P<on>[imsU]*)-?(?P<off>[imsU]*)(?P<scope>[:)])|(?P<group>\((?:\?P?<\w+>)?)"
    r"|(?P<repeat>[*+?]|\{\d+(?:,\d*)?\})(?P<lazy>\??)|[)^${]",
    re.DOTALL,
)
_IN_CLASS = re.compile(rf"\[:(\^?)(\w+):\]|{_ESCAPE}|[\[&]", re.DOTALL)
_JAVA_CLASSES = {"ascii": "p{ASCII}", "xdigit": "p{XDigit}", "word": "w"}
_JAVA_ESCAPES = {
    r"\s": r"[\t\n\f\r ]",
    r"\S": r"[^\t\n\f\r ]",
    r"\v": r"\x0b",
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
}
_ANCHORS = {"^": (r"\A", r"(?<![^\n])"), "$": (r"\z", r"(?![^\n])")}
"""Without the flag m, and with it. Java's own treat a final line end differently."""


def check(function: str, pattern: str, last_argument: str | int) -> None:
    """Refuse a bad pattern, and a group or a replacement that names a group which it lacks."""
    replacement = last_argument if isinstance(last_argument, str) else f"\\{last_argument}"
    try:
        pc.replace_substring_regex(texts([""]), pattern, replacement)
    except pa.ArrowInvalid as error:
        raise UsageError(f"{function} cannot use its pattern: {error}.") from None


def java_pattern(pattern: str, every_match: bool) -> str:
    """The same first match in Java, or `every_match`, for a pattern that has passed `check`."""
    flags: list[set[str]] = [set()]  # Those of each open group.

    def translated(match: re.Match[str]) -> str:
        token = match[0]
        if match["escape"]:
            return _escape(token)
        if match["members"]:
            return f"[{_IN_CLASS.sub(_class_member, match['members'])}]"
        if match["repeat"]:
            return match["repeat"] + "?" * (bool(match["lazy"]) != ("U" in flags[-1]))
        if match["group"] or match["scope"] == ":":
            flags.append(flags[-1])
        if match["scope"]:
            flags[-1] = flags[-1].union(match["on"]).difference(match["off"])
            return token.replace("U", "")  # Java's U does not make repeats lazy.
        if token in _ANCHORS:
            return _ANCHORS[token]["m" in flags[-1]]
        if token == ")":
            flags.pop()
        return r"\{" if token == "{" else token[0]

    java = _TOKENS.sub(translated, pattern)
    if every_match:
        # Java would find an empty match inside a surrogate pair, or right after another match.
        java = rf"(?![\udc00-\udfff])(?>{java})(?!\G(?!\A))"
    # The flags make only \n end a line, and letter case cover more than ASCII.
    return "(?du)" + java


def _escape(token: str) -> str:
    if token[1] in "01234567":
        return f"\\x{{{int(token[1:], 8):x}}}"
    if named := re.fullmatch(r"\\([pP])\{(\^?)(\w+)\}", token):
        name = "all" if named[3] == "Any" else f"Is{named[3]}"
        return f"\\{named[1].swapcase() if named[2] else named[1]}{{{name}}}"
    return _JAVA_ESCAPES.get(token, token)


def _class_member(match: re.Match[str]) -> str:
    """Java has other names for POSIX classes, and gives [ and & meanings inside brackets."""
    if name := match[2]:
        java = _JAVA_CLASSES.get(name, f"p{{{name.title()}}}")
        return f"\\{java[0].upper()}{java[1:]}" if match[1] else f"\\{java}"
    return _escape(match[0]) if len(match[0]) > 1 else f"\\{match[0]}"


def java_replacement(text: str) -> str:
    """Java marks a group with $1 where RE2 has \\1. A digit after it must not lengthen it."""
    return re.sub(r"\\(\d)|\\\\|[$\d]", lambda m: f"${m[1]}" if m[1] else "\\" + m[0][-1], text)
