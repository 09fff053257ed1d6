"""The worker's side of the BOINC client: its files, its control messages and its exit.

A kernel cannot pause itself, so the work runs in a child process, which this one stops, continues
and kills as the client asks. This module imports nothing heavy, so that it can obey at once.
"""

import html
import mmap
import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import psutil

Report = Callable[[float], None]

_CHANNEL_BYTES = 1024
_CONTROL, _STATUS = 0, 5
_EXIT_ABORTED = 194
_TICK_SECONDS = 0.1


def resolve(name: str) -> Path:
    """The file behind a name in the slot, where the client puts links written as text."""
    with suppress(FileNotFoundError), Path(name).open("rb") as stream:
        if link := re.match(rb"<soft_link>(.*)</soft_link>", stream.read(4096)):
            return Path(html.unescape(os.fsdecode(link[1])))
    return Path(name)


def read_pieces(name: str) -> bytes:
    count = len(list(Path().glob(f"{name}_*")))
    return b"".join(resolve(f"{name}_{index}").read_bytes() for index in range(count))


class _Channels:
    """Memory shared with the client. A channel's first byte says whether a message waits in it."""

    def __init__(self) -> None:
        try:
            with Path("boinc_mmap_file").open("r+b") as stream:
                self._memory = mmap.mmap(stream.fileno(), 0)
        except FileNotFoundError:  # Run by hand, with no client.
            self._memory = mmap.mmap(-1, 8 * _CHANNEL_BYTES)

    def receive(self, channel: int) -> bytes:
        start = channel * _CHANNEL_BYTES
        if not self._memory[start]:
            return b""
        message = self._memory[start + 1 : start + _CHANNEL_BYTES].partition(b"\0")[0]
        self._memory[start] = 0
        return message

    def send(self, channel: int, message: str) -> None:
        """Does nothing if the last message is still unread."""
        start, data = channel * _CHANNEL_BYTES, message.encode() + b"\0"
        if not self._memory[start]:
            self._memory[start + 1 : start + 1 + len(data)] = data
            self._memory[start] = 1


def supervise(work: Callable[[Report], None], crashed: Callable[[int], None]) -> int:
    """Run `work` under the client's control, and return the exit status that the client expects.

    `crashed` gets the exit code of work that died, and writes the output in its place.
    """
    channels, client = _Channels(), os.getppid()
    context = multiprocessing.get_context("fork")
    fraction = context.RawValue("d", 0.0)
    child = context.Process(target=_run_child, args=(work, fraction))
    child.start()
    process = psutil.Process(child.pid)
    while not wait([child.sentinel], _TICK_SECONDS):
        message = channels.receive(_CONTROL)
        if b"<abort/>" in message or b"<quit/>" in message or os.getppid() != client:
            child.kill()
            child.join()
            # Status 0 without the finish file tells the client to start the unit again later.
            return _EXIT_ABORTED if b"<abort/>" in message else 0
        with suppress(psutil.NoSuchProcess):
            if b"<suspend/>" in message:
                process.suspend()
            if b"<resume/>" in message:
                process.resume()
            channels.send(_STATUS, _status(sum(process.cpu_times()[:2]), fraction.value))
    child.join()
    if child.exitcode:
        crashed(child.exitcode)
    channels.receive(_STATUS)  # Make room: the client records the last status as the unit's time.
    channels.send(_STATUS, _status(sum(os.times()[:4]), 1.0))
    Path("boinc_finish_called").write_text("0\n")
    return 0


def _status(seconds: float, fraction: float) -> str:
    return (
        f"<current_cpu_time>{seconds:e}</current_cpu_time>\n"
        "<checkpoint_cpu_time>0</checkpoint_cpu_time>\n"
        f"<fraction_done>{min(max(fraction, 0.0), 1.0):e}</fraction_done>\n"
    )


def _run_child(work: Callable[[Report], None], fraction: Any) -> None:
    # The child must end if its parent is killed. A running child has a thread that sees to that.
    # A suspended one needs its own process group, which the system then sends SIGHUP.
    os.setpgid(0, 0)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    work(lambda done: setattr(fraction, "value", done))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
