"""Ending a command within a second of Ctrl-C, SIGTERM or a closed terminal, whatever it is doing.

The main thread unwinds if it can. But Python runs a handler only between two of its instructions,
and one call into a library may take minutes. So another thread hears of the signal through a pipe,
removes the temporary files, and ends the process.
"""

import atexit
import os
import signal
import sys
import threading
import time
from types import FrameType

_SECONDS_TO_UNWIND = 0.5
_SECONDS_FOR_EXIT_HANDLERS = 0.2

received = threading.Event()
_unwound = threading.Event()


def watch() -> None:
    endings = [signal.SIGINT, signal.SIGTERM]
    reader, writer = os.pipe()
    if sys.platform != "win32":
        os.set_blocking(writer, False)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            endings.append(signal.SIGHUP)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    threading.Thread(target=_end_process, args=[reader, endings], daemon=True).start()
    for ending in endings:
        signal.signal(ending, _unwind)


def command_is_over() -> None:
    """Returns only if there has been no signal."""
    _unwound.set()
    while received.is_set():
        time.sleep(1)


def _unwind(number: int, frame: FrameType | None) -> None:
    """Only the first signal raises, so that a second cannot cut the cleaning up short."""
    if not received.is_set():
        received.set()
        sys.unraisablehook = lambda _: None
        if not _unwound.is_set():
            raise KeyboardInterrupt


def _end_process(pipe: int, endings: list[int]) -> None:
    while (number := os.read(pipe, 1)[0]) not in endings:
        pass
    deadline = time.monotonic() + _SECONDS_TO_UNWIND + _SECONDS_FOR_EXIT_HANDLERS
    try:
        _unwound.wait(_SECONDS_TO_UNWIND)
        handlers = threading.Thread(target=atexit._run_exitfuncs, daemon=True)
        handlers.start()
        handlers.join(deadline - time.monotonic())
        if scratch := sys.modules.get("orebody._support.scratch"):
            scratch.remove_leftovers()
    finally:
        os._exit(128 + number)
