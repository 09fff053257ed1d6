"""The `orebody` process: how each ending becomes a message and an exit status."""

import errno
import gc
import io
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from orebody._spelling import as_option, command_line, on_command_line
from orebody._support.wording import explained, printable
from orebody.cli import signals
from orebody.errors import AmbiguousError, InputError, OrebodyError, OutputError, UsageError


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    reader = on_command_line.set(True)
    try:
        # Loaded here, so that Ctrl-C during the import is handled too.
        from orebody.cli.commands import dispatch

        dispatch(arguments)
        sys.stdout.flush()
    except AmbiguousError as error:
        return _refuse(error.worded(lambda keywords: _command_with(arguments, keywords)), 1)
    except OrebodyError as error:
        misused = isinstance(error, UsageError) and not isinstance(error, InputError)
        return _refuse(str(error), 2 if misused else 1)
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        return 0
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        return _refuse("Out of memory.\nSet --memory to what is free, and work goes to disk.", 1)
    except Exception as error:
        if os.environ.get("OREBODY_DEBUG"):
            raise
        return _refuse(_unforeseen(error, arguments), 1)
    finally:
        on_command_line.reset(reader)
    return 0


def _unforeseen(error: Exception, arguments: Sequence[str]) -> str:
    """The system may refuse any call, in any library, and that is no fault of Orebody's."""
    if isinstance(error, OSError) and error.errno:
        return f"Cannot go on: {explained(error, 'Set OREBODY_DEBUG=1 to see where.')}"
    if isinstance(error, UnicodeEncodeError) and any(error.object in word for word in arguments):
        return f"The argument {error.object} is not UTF-8 text.\nSet your terminal to UTF-8."
    return (
        f"Unexpected {type(error).__name__}: {error}\n"
        "This is a fault in Orebody. Set OREBODY_DEBUG=1 for a traceback to report."
    )


def _command_with(arguments: Sequence[str], keywords: Mapping[str, Any]) -> str:
    """The user's command, with the options for `keywords` in place of any that it gave."""
    from orebody.files.urls import without_keys

    words = list(map(without_keys, arguments))
    for keyword in {"layout", "basket", "item", "item_sep", "columns", "sep"} & set(keywords):
        option = as_option(keyword, True)[0]
        if option in words:
            del words[words.index(option) : words.index(option) + 2]
        words = [word for word in words if not word.startswith(f"{option}=")]
    end = words.index("--") if "--" in words else len(words)
    words[end:end] = [word for keyword in keywords.items() for word in as_option(*keyword)]
    return command_line("orebody", *words)


def _refuse(message: str, status: int) -> int:
    # A library that is interrupted may raise an error of its own, which explains nothing.
    with suppress(OSError):
        if not signals.received.is_set():
            print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status


class _ClosedStream(io.BufferedIOBase):
    """Standard input or output that the caller closed. Only a command that needs it fails."""

    def read(self, size: int | None = -1) -> NoReturn:
        raise InputError("Standard input is closed.\nName a file instead of -.")

    def write(self, data: object) -> NoReturn:
        raise OutputError("Standard output is closed.\nLeave it open, or write a file with -o.")

    def writable(self) -> bool:
        return True


def _replace_closed_streams() -> None:
    """Python leaves None for a stream that is closed, as by `>&-`."""
    closed = [name for name in ("stdin", "stdout", "stderr") if getattr(sys, name) is None]
    for name in closed:
        if sys.platform != "win32":
            import socket

            # The next file to be opened would take the stream's number, and get what is printed.
            # This takes it first, and unlike /dev/null it cannot be reopened as /dev/stdout.
            socket.socket(socket.AF_UNIX).detach()
        stream: Any = io.BytesIO() if name == "stderr" else _ClosedStream()
        setattr(sys, name, io.TextIOWrapper(stream, "utf-8", "replace", write_through=True))


class _WindowsPipe(io.FileIO):
    """When the reader of a pipe has left, all that Windows says is "Invalid argument"."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError from error
            raise


def main() -> NoReturn:
    if sys.platform == "win32" and sys.stdout and not sys.stdout.isatty():
        pipe = io.BufferedWriter(_WindowsPipe(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(pipe, "utf-8")
    _replace_closed_streams()
    # Imports make a great many objects that live to the end, and scanning them slows short runs.
    gc.set_threshold(200_000)
    try:
        signals.watch()
        status = run(sys.argv[1:])
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        signals.command_is_over()
    except KeyboardInterrupt:
        signals.command_is_over()
        raise
    gc.freeze()
    sys.exit(status)
