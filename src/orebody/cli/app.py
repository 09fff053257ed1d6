"""The `orebody` process: how each ending becomes a message and an exit status."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from orebody._support.wording import printable
from orebody.errors import OrebodyError, UsageError

_SECONDS_TO_UNWIND = 0.6
_signals: list[int] = []


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        # Loaded here, so that Ctrl-C during the import is handled too.
        from orebody.cli.commands import dispatch

        dispatch(arguments)
        sys.stdout.flush()
    except OrebodyError as error:
        return _refuse(str(error), 2 if isinstance(error, UsageError) else 1)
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
        return _refuse(
            f"Unexpected {type(error).__name__}: {error}\n"
            "This is a fault in Orebody. Set OREBODY_DEBUG=1 for a traceback to report.",
            1,
        )
    return 0


def _refuse(message: str, status: int) -> int:
    # A library that is interrupted may raise an error of its own, which explains nothing.
    with suppress(OSError):
        if not _signals:
            print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status


def _on_signal(number: int, frame: FrameType | None) -> None:
    """Unwind, which removes partial output; but do not wait for a thread that cannot be stopped."""
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, signal.SIG_IGN)
    deadline = threading.Timer(_SECONDS_TO_UNWIND, _leave, [128 + number])
    deadline.daemon = True
    deadline.start()
    _signals.append(number)
    sys.unraisablehook = lambda _: None
    raise KeyboardInterrupt


def _leave(status: int) -> NoReturn:
    threading.Timer(0.2, os._exit, [status]).start()
    atexit._run_exitfuncs()
    os._exit(status)


def main() -> NoReturn:
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, _on_signal)
    # Imports make a great many objects that live to the end, and scanning them slows short runs.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(128 + _signals[0] if _signals else status)
