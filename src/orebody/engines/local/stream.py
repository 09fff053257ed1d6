"""Run units of work on threads, and hand their outputs over in order, holding few at a time.

Units come from feeds. A feed is read by one thread at a time, but each unit that it yields runs
apart from it, so that one long feed still keeps every thread busy.
"""

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np

from orebody._support import progress, threads
from orebody.engines.tasks import StopFlag, Stopped
from orebody.errors import InputError, UserFunctionError

Output = TypeVar("Output")
Unit = Callable[[StopFlag], Iterable[Output]]
Feed = Callable[[], Iterable[Unit[Output]]]

_GRACE_SECONDS = 0.5
_MOST_READY = 32 << 20
"""With this much ready, the caller is what is slow, and working further ahead only fills memory.

Less is enough once several outputs wait for each thread: the caller then finds them in the cache.
"""
_END = object()
_running: "weakref.WeakSet[Stream[Any]]" = weakref.WeakSet()
_this_thread = threading.local()


def when_stopped(interrupt: Callable[[], object]) -> None:
    """From a split or task: have `interrupt` called if its run is cut short, or already was.

    It is for work that cannot poll the stop flag. Outside a run it does nothing.
    """
    if (stream := getattr(_this_thread, "stream", None)) is not None:
        stream._interrupts.append(interrupt)
        if stream._stopped:
            stream._interrupt()


@dataclass(slots=True)
class _Slot:
    """A unit's place in the order, and its outputs, with their sizes, until their turn."""

    outputs: list[tuple[Any, int]] = field(default_factory=list)
    done: bool = False


@dataclass(slots=True, eq=False)
class _OpenFeed:
    """A feed that has been started."""

    units: Generator[Unit[Any], None, None]
    slots: deque[_Slot] = field(default_factory=deque)
    yielded: int = 0
    busy: bool = False
    ended: bool = False


class Stream(Generic[Output]):
    """One run over `feeds`. Threads work ahead until outputs of `room` bytes are waiting.

    The caller's thread only waits, so that Ctrl-C reaches it while kernels run.
    """

    def __init__(
        self,
        feeds: Sequence[Feed[Output]],
        *,
        workers: int,
        room: int,
        size: Callable[[Output], int],
        stage: str | None,
    ) -> None:
        self._unopened = deque(feeds)
        self._open: list[_OpenFeed] = []
        self._undelivered: deque[_OpenFeed] = deque()
        self._ready: SimpleQueue[tuple[Any, int]] = SimpleQueue()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._stop = np.zeros(1, np.uint8)
        self._stopped = False
        self._interrupts: list[Callable[[], object]] = []
        self._most_workers, self._workers, self._blocked = workers, 0, 0
        self._room, self._size, self._ready_bytes = room, size, 0
        self._stage, self._done, self._total = stage, 0, len(feeds)

    def run(self) -> Iterator[Output]:
        if not self._unopened:
            return
        _running.add(self)
        when_stopped(self._cancel)
        try:
            self._report()
            with self._lock:
                for _ in range(min(self._most_workers, len(self._unopened))):
                    self._hire()
            while (output := self._take()) is not _END:
                if isinstance(output, BaseException):
                    raise output
                yield output
                del output
            self._total = self._done
            self._report()
        finally:
            self.close()

    def close(self) -> None:
        """Tell the tasks to stop, and give them a moment to."""
        if self not in _running:
            return
        _running.discard(self)
        if not self._undelivered and not self._unopened:
            return
        self._cancel()
        with self._lock:
            idle = self._changed.wait_for(lambda: not self._workers, _GRACE_SECONDS)
        for reading in self._open if idle else []:
            reading.units.close()

    def _cancel(self) -> None:
        with self._lock:
            # This goes ahead of whatever the tasks still yield, which may be incomplete.
            self._ready.put((Stopped(), 0))
            self._stop[0] = self._stopped = True
            self._changed.notify_all()
        self._interrupt()

    def _interrupt(self) -> None:
        while self._interrupts:
            with suppress(Exception):  # its work may have ended already
                self._interrupts.pop()()

    def _take(self) -> Any:
        while True:
            with suppress(Empty):  # a signal that lands on another thread would not end the wait
                output, size = self._ready.get(timeout=0.2)
                break
        with self._lock:
            self._room += size
            self._ready_bytes -= size
            if self._blocked:
                self._changed.notify_all()
        return output

    def _hire(self) -> None:
        self._workers += 1
        threads.start(self._work)

    def _work(self) -> None:
        _this_thread.stream = self
        while claimed := self._claim():
            reading, slot = claimed
            try:
                self._run(reading, slot)
            except BaseException as error:
                with self._lock:
                    # Faults in the data wait their turn, so the first in the input is reported.
                    if isinstance(error, InputError | UserFunctionError):
                        slot.outputs.append((error, 0))
                        self._unopened.clear()
                    else:
                        self._ready.put((error, 0))
                    reading.busy = True  # nobody reads any further in this feed
                    self._deliver()
            else:
                with self._lock:
                    slot.done = True
                    self._deliver()
        _this_thread.stream = None

    def _claim(self) -> tuple[_OpenFeed, _Slot] | None:
        """Take the earliest feed that is free, so that the unit due next never lacks a thread."""
        with self._lock:
            reading = next((reading for reading in self._open if not reading.busy), None)
            if reading is None and self._unopened:
                reading = _OpenFeed(_units_of(self._unopened.popleft()))
                self._open.append(reading)
                self._undelivered.append(reading)
            if reading is None or self._stopped:
                self._workers -= 1
                if self._stopped:
                    self._changed.notify_all()
                return None
            reading.busy = True
            reading.slots.append(slot := _Slot())
            return reading, slot

    def _run(self, reading: _OpenFeed, slot: _Slot) -> None:
        unit = next(reading.units, None)
        with self._lock:
            if unit is None:
                reading.ended = True
                self._open.remove(reading)
                return
            reading.busy = False
            self._total += reading.yielded > 0
            reading.yielded += 1
            if self._workers < self._most_workers:
                self._hire()
        for output in unit(self._stop):
            self._put(slot, output)
            del output
            if self._stopped:
                return
        if not self._stopped:
            self._report(finished=1)

    def _put(self, slot: _Slot, output: Output) -> None:
        size = self._size(output)
        with self._lock:
            slot.outputs.append((output, size))
            self._room -= size
            self._deliver()
            while self._far_ahead() and not self._stopped and not self._awaited(slot):
                self._blocked += 1
                self._changed.wait()
                self._blocked -= 1

    def _far_ahead(self) -> bool:
        several = self._ready.qsize() > 2 * self._most_workers
        enough = _MOST_READY // 8 if several else _MOST_READY
        return self._room < 0 or self._ready_bytes > enough * self._most_workers

    def _awaited(self, slot: _Slot) -> bool:
        """Whether the caller can go no further until this unit does."""
        first = self._undelivered[0].slots
        return self._ready.empty() and bool(first) and first[0] is slot

    def _deliver(self) -> None:
        """Pass on every output whose turn has come."""
        if self._blocked:
            self._changed.notify_all()
        while self._undelivered:
            reading = self._undelivered[0]
            while reading.slots:
                slot = reading.slots[0]
                for output in slot.outputs:
                    self._ready.put(output)
                    self._ready_bytes += output[1]
                slot.outputs.clear()
                if not slot.done:
                    return
                reading.slots.popleft()
            if not reading.ended:
                return
            self._undelivered.popleft()
        if not self._unopened:
            self._ready.put((_END, 0))

    def _report(self, finished: int = 0) -> None:
        if self._stage is not None:
            with self._lock:
                self._done += finished
                known = all(reading.yielded < 2 for reading in self._open)
                done, total = self._done, self._total if known else None
            progress.advance(self._stage, done, total)


def _units_of(feed: Feed[Output]) -> Generator[Unit[Output], None, None]:
    yield from feed()


@atexit.register
def _close_all() -> None:
    """A thread that is still inside Arrow when the interpreter ends would abort the process."""
    for stream in list(_running):
        stream.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
