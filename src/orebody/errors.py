"""Refusals. Each message states the cause and the fix, and is shown without a traceback."""

import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from orebody._spelling import flags, keywords, on_command_line, spelled


class OrebodyError(Exception):
    """The base of every refusal."""

    def __str__(self) -> str:
        return spelled(super().__str__())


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
        return self.worded(flags if on_command_line.get() else self._in_python)

    def worded(self, spell: Callable[[Mapping[str, Any]], str]) -> str:
        """The message, with each reading's keywords as `spell` writes them."""
        choices = (f"\n{meaning}:\n  {spell(given)}" for meaning, given in self.readings.items())
        return spelled(self.cause) + "".join(choices)

    def _in_python(self, given: Mapping[str, Any]) -> str:
        return f"{self.call}(..., {keywords(given)})" if self.call else keywords(given)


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
