"""Options as each interface spells them: `--min-count 5` in a command, `min_count=5` in Python.

A message is written once, with flags, and `spelled` turns it into its reader's words as it is
shown. That is late because it may be raised on an executor, which does not know the reader.
Where a value is the user's text, or Python differs, the message has both, as `option` writes them.
"""

import json
import re
import shlex
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

on_command_line = ContextVar("on_command_line", default=False)

_SWITCHES = (
    "by-category|cross-category|families|first-only|header|ignore-case|keep-totals|lowest|"
    "no-header|no-prune|prune|skip-bad-rows|skip-missing|standardize"
)
_WITH_VALUES = (
    "algorithm|antecedent|basket|bins|by|categories|checkpoint|chunk-size|columns|consequent|"
    "customer|encoding|fill|group-by|how|init|item|item-category|item-key|item-name|item-sep|"
    "item-table|key-file|kind|layout|log|master|(?:max|min)-[a-z-]+|measures|memory|metric|missing|"
    "on|partitions|per-family|seed|sep|sequence|sheet|significance|size-weight|sort-by|target|"
    "threads|time|tol|top|type|value|weights?|where|with-item|within|without-item"
)
_RENAMED = {
    "antecedent": "antecedent_items",
    "consequent": "consequent_items",
    "item-category": "category",
    "item-key": "item",
    "item-name": "name",
    "memory": "the engine's memory",
    "type": "types",
    "with-item": "with_items",
    "without-item": "without_items",
}
_CHOICES = "all|categorical|closed|cosine|id-lines|lines|maximal|none|one-hot|popular|quantities"
_QUOTED = r"""(?:'[^'\n]*'|"[^"\n]*")"""
_VALUE = rf"{_QUOTED}+|(?:{_CHOICES})\b|(?:[\dA-Z]|\w+[=:,](?=\S))(?:\S*[\w%])?"
"""What cannot be the sentence's next word."""
_WORD = rf"(?:{_QUOTED}+|[^\s(]+)"
_IN_BRACKETS = r"""(?:"(?:[^"\\\n]|\\.)*"|[^()"\n]|\([^()\n]*\))*"""
_MENTION = (
    r"(?m)^  .*|`[^`\n]*`"  # Quoted rows and whole commands stay as they are.
    r"|(?<![^\s(])(?:"
    rf"(?P<flags>(?P<flag>--?[a-z][a-z-]*)(?:[ =]{_WORD}(?: (?P=flag)[ =]{_WORD})*)?)"
    rf" \((?:in Python, |(?=\w+=))(?P<python>{_IN_BRACKETS})\)"
    rf"|--(?P<switch>{_SWITCHES})(?![\w=-])"
    rf"|(?:--(?P<name>{_WITH_VALUES})|-(?P<letter>[kn]))(?![\w=-])(?: (?P<value>{_VALUE}))?"
    r")(?P<joined>(?= --))?"
)


def spelled(message: str) -> str:
    """The message in its reader's words.

    >>> spelled("Raise --min-count, or try --kind closed or --no-prune.")
    'Raise min_count=, or try kind="closed" or prune=False.'
    >>> spelled("Save it with --save-model (in Python, Clusters.save).")
    'Save it with Clusters.save.'
    """
    if on_command_line.get():
        return re.sub(_MENTION, lambda mention: mention["flags"] or mention[0], message)
    return re.sub(_MENTION, _as_keywords, message)


def _as_keywords(mention: re.Match[str]) -> str:
    if python := mention["python"]:
        # An empty keyword stands for the flag's own, with the flag's value.
        derived = spelled(mention["flags"])
        said = derived if python.endswith("=") and python in derived else python
    elif switch := mention["switch"]:
        said = f"{switch.removeprefix('no-').replace('-', '_')}={not switch.startswith('no-')}"
    elif name := mention["name"] or mention["letter"]:
        said = f"{_RENAMED.get(name, name.replace('-', '_'))}={_literal(name, mention['value'])}"
    else:
        return mention[0]
    return said if mention["joined"] is None else f"{said},"


def _literal(name: str, word: str | None) -> str:
    if word is None or re.fullmatch(r"\d+(\.\d+)?|[A-Z]", word):
        return word or ""
    text = "".join(part[1:-1] for part in re.findall(_QUOTED, word)) if word[0] in "'\"" else word
    column, equals, kind = text.partition("=")
    return _in_python({column: kind} if name == "type" and equals else text)


def _in_python(value: Any) -> str:
    """JSON spells text, lists and dictionaries as Python does, and prefers the manual's quotes."""
    plain = value is None or isinstance(value, bool)
    return repr(value) if plain else json.dumps(value, ensure_ascii=False, default=str)


def keywords(given: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_in_python(value)}" for name, value in given.items())


def flags(given: Mapping[str, Any]) -> str:
    return command_line(*(word for name in given for word in as_option(name, given[name])))


def option(name: str, value: Any = None) -> str:
    """An argument as both interfaces spell it, for a message. Its reader sees only one.

    >>> option("min_count"), option("missing", ["n/a", "x"])
    ('--min-count (min_count=)', '--missing n/a --missing x (missing=["n/a", "x"])')
    """
    if value is None:
        return f"{as_option(name, True)[0]} ({name}=)"
    return f"{flags({name: value})} ({keywords({name: value})})"


def as_option(keyword: str, value: Any) -> list[str]:
    """The words of a command line that mean the same as a keyword.

    >>> as_option("header", False), as_option("basket", ["shop", "day"])
    (['--no-header'], ['--basket', 'shop,day'])
    """
    flag = "--" + keyword.replace("_", "-")
    if isinstance(value, Mapping):
        return [word for name in value for word in as_option("type", f"{name}={value[name]}")]
    if value is None or isinstance(value, bool):
        return [] if value is None else [flag if value else f"--no-{keyword}"]
    if keyword == "missing" and isinstance(value, list):
        return [word for text in value for word in as_option(keyword, text)]
    text = ",".join(value) if isinstance(value, list) else str(value)
    return [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def command_line(*words: str) -> str:
    """The words, quoted for this system's shell. That of Windows knows only double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(
        word if re.fullmatch(r"[\w./\\:=+-]+", word) else '"' + word.replace('"', '""') + '"'
        for word in words
    )
