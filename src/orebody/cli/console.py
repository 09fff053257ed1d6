"""What a command says on standard error: notes, warnings, a progress bar and a summary."""

import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from orebody._spelling import spelled
from orebody._support import progress
from orebody._support.wording import printable, size_text

_PATIENCE = 0.7
"""Work that ends within this many seconds shows no bar."""
_SECONDS_BETWEEN_DRAWINGS = 0.1
_SECONDS_BETWEEN_LOG_LINES = 10.0
_BAR_WIDTH = 24


class Console(progress.Listener):
    """A context manager, within which a thread keeps the bar moving."""

    def __init__(self, quiet: bool) -> None:
        self._quiet, self._on_terminal = quiet, sys.stderr.isatty()
        self._started = time.perf_counter()
        self._lock, self._finished = threading.Lock(), threading.Event()
        self._said: set[str] = set()
        self._phrases: dict[str, None] = {}
        self._spilled = 0
        self._stage: tuple[str, int, int | None] | None = None
        self._drawn = 0

    def __enter__(self) -> Self:
        if not self._quiet:
            threading.Thread(target=self._keep_drawing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_bar()

    def stop_bar(self) -> None:
        with self._lock:
            self._finished.set()
            self._write("")

    def note(self, text: str) -> None:
        if not self._quiet:
            self._say(text)

    def warn(self, text: str) -> None:
        self._say(f"Warning: {text}")

    def advance(self, stage: str, done: int, total: int | None) -> None:
        self._stage = stage, done, total

    def event(self, kind: str, fields: dict[str, Any]) -> None:
        with self._lock:
            if kind == "summary":
                self._phrases[fields["text"]] = None
            elif kind == "spill":
                self._spilled += fields["bytes"]

    def summarize(self, outcome: str) -> None:
        seconds = time.perf_counter() - self._started
        costs = f"peak memory {size_text(_peak_memory())}; {size_text(self._spilled)} spilled"
        self.note("; ".join([f"{outcome} in {seconds:.2f} s", *self._phrases, costs]) + ".")

    def _say(self, text: str) -> None:
        """Each message is shown once, however many passes come upon its cause."""
        with self._lock:
            if text not in self._said:
                self._said.add(text)
                self._write("".join(f"{printable(line)}\n" for line in spelled(text).split("\n")))

    def _write(self, text: str) -> None:
        erase, self._drawn = f"\r{' ' * self._drawn}\r" if self._drawn else "", 0
        # Nobody reading the messages is no reason to lose the result.
        with suppress(OSError):
            sys.stderr.write(erase + text)
            sys.stderr.flush()

    def _keep_drawing(self) -> None:
        pause = _SECONDS_BETWEEN_DRAWINGS if self._on_terminal else _SECONDS_BETWEEN_LOG_LINES
        wait = max(_PATIENCE, pause)
        while not self._finished.wait(wait):
            wait = pause
            with self._lock:
                if self._finished.is_set():
                    return
                if self._on_terminal:
                    line = self._bar()[: shutil.get_terminal_size().columns - 1]
                    self._write(line)
                    self._drawn = len(line)
                else:
                    self._write(f"{self._bar()}\n")

    def _bar(self) -> str:
        stage, done, total = self._stage or ("working", 0, None)
        amount = f"{done:,} " if done else ""
        if total:
            share = min(1.0, done / total)
            amount = f"[{'#' * int(share * _BAR_WIDTH):.<{_BAR_WIDTH}}] {share:4.0%} "
        return (
            f"{stage[:1].upper()}{stage[1:]} {amount}({time.perf_counter() - self._started:.0f} s)"
        )


def _peak_memory() -> int:
    if sys.platform == "linux":
        # getrusage would also count the process that this one was forked from.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
