"""Refusals. Each message states the cause and the fix, and is shown without a traceback."""

import importlib
from types import ModuleType


class OrebodyError(Exception):
    """The base of every refusal."""


class UsageError(OrebodyError, ValueError):
    """An argument or option is wrong. The command exits with status 2."""


class InputError(OrebodyError, ValueError):
    """The data cannot be read, or can be read in more than one way."""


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
