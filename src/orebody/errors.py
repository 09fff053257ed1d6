"""Refusals. Each message states the cause and the fix, and is shown without a traceback."""

import importlib
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


class OrebodyError(Exception):
    """The base of every refusal."""


class UsageError(OrebodyError, ValueError):
    """An argument or option is wrong. The command exits with status 2."""


class InputError(OrebodyError, ValueError):
    """The data cannot be read, or can be read in more than one way."""


class AmbiguousError(InputError):
    """The data fits more than one reading, or none without being told.

    Attributes:
        cause: What was seen, with the first rows.
        readings: For each reading that fits, what it means, and the keywords that choose it.
        call: The function that takes those keywords, if it is known.
    """

    def __init__(
        self, cause: str, readings: Mapping[str, Mapping[str, Any]], call: str = ""
    ) -> None:
        super().__init__(cause, readings, call)
        self.cause, self.readings, self.call = cause, readings, call

    def __str__(self) -> str:
        return self.worded(self._in_python)

    def worded(self, spell: Callable[[Mapping[str, Any]], str]) -> str:
        """The message, with each reading's keywords as `spell` writes them."""
        choices = (f"\n{meaning}:\n  {spell(given)}" for meaning, given in self.readings.items())
        return self.cause + "".join(choices)

    def _in_python(self, keywords: Mapping[str, Any]) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
        given = given if '"' in given or "\\" in given else given.replace("'", '"')
        call = f"{self.call}(..., {given})" if self.call else given
        if self.call == "ob.as_baskets":
            return call
        return f"{call}  # {command_line(*(w for x in keywords.items() for w in as_option(*x)))}"


def command_line(*words: str) -> str:
    """The words, quoted for this system's shell. That of Windows knows only double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(
        word if re.fullmatch(r"[\w./\\:=+-]+", word) else '"' + word.replace('"', '""') + '"'
        for word in words
    )


def as_option(keyword: str, value: Any) -> list[str]:
    """The words of a command line that mean the same as a keyword.

    >>> as_option("header", False), as_option("basket", ["shop", "day"])
    (['--no-header'], ['--basket', 'shop,day'])
    """
    option = "--" + keyword.replace("_", "-")
    if isinstance(value, Mapping):
        return [word for name in value for word in ("--type", f"{name}={value[name]}")]
    if value is None or isinstance(value, bool):
        return [] if value is None else [option if value else f"--no-{keyword}"]
    if keyword == "missing" and isinstance(value, list):
        return [word for text in value for word in as_option(keyword, text)]
    text = ",".join(value) if isinstance(value, list) else str(value)
    return [f"{option}={text}"] if text.startswith("-") else [option, text]


class OutputError(OrebodyError):
    """The result cannot be written."""


class TooLargeError(OrebodyError):
    """The answer, or the work towards it, does not fit in memory or on disk."""


class EngineError(OrebodyError):
    """The engine cannot start, or cannot finish this job."""


class CheckpointError(OrebodyError):
    """A checkpoint folder is in use, or belongs to another job or version."""


class UserFunctionError(OrebodyError):
    """A function that the user supplied raised an exception."""


class MissingExtraError(OrebodyError, ImportError):
    """An optional dependency is not installed."""


class OrebodyWarning(UserWarning):
    """Something about the input or result that the user should know."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or refuse with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which is not installed.\n"
            f'In your clone of Orebody, run: pip install ".[{extra}]"'
        ) from error
