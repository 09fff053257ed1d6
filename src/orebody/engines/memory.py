"""The memory limit: reading it, sharing it out, and keeping allocators within it."""

import ctypes
import math
import numbers
import re
import sys
import time
from typing import Any, NamedTuple

from orebody._spelling import option
from orebody._support import progress
from orebody._support.environment import environment_defaults
from orebody._support.wording import size_text
from orebody.engines.machine import total_memory
from orebody.errors import TooLargeError, UsageError

MB = 10**6
RUNTIME = 256 * MB
"""Set aside for the interpreter, the libraries and compiled kernels."""
SMALLEST = 320 * MB
COMPILER = 64 * MB
"""What a process that compiles kernels needs beyond `RUNTIME`."""
SMALLEST_TO_COMPILE = 400 * MB

_DEFAULT_SHARE = 0.6
_LARGEST_PARTITION = 16 << 20
_LANE_UNIT = 12 * MB
"""Each of n tasks that run at once gets at least n times this."""
_SIZE = re.compile(r"(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)
_TIGHT = 1500 * MB
"""A limit below this cannot spare the memory that Arrow's own allocator holds in reserve."""


def parse_size(size: str | int | float) -> int:
    """Bytes in a size such as `512MB`, `1.5GB` or `2GiB`."""
    if isinstance(size, numbers.Real) and math.isfinite(size):
        return int(size)
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise UsageError(f"Cannot read the memory limit {size!r}. Write it like 512MB or 2GB.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * math.pow(1024 if binary else 1000, power))


def exact_size(size: int) -> str:
    """The size as a user would type it."""
    return f"{size // MB}MB" if size % MB == 0 else str(size)


class Shares(NamedTuple):
    """How a limit is divided. Every share follows from the limit alone, so that jobs repeat."""

    limit: int
    usable: int
    driver: int
    """Item counts, candidates and shared indexes."""
    kept: int
    """Cached and shuffled partitions; the rest go to disk."""
    in_flight: int
    """Outputs that wait for their turn to be collected."""
    task: int
    lanes: int
    """How many tasks fit at once."""
    partition: int


def divide(memory: str | int | None) -> Shares:
    """Share out the user's limit, or by default a part of what this process may have."""
    if memory is None:
        limit = max(SMALLEST, int(total_memory() * _DEFAULT_SHARE) // MB * MB)
    elif (limit := parse_size(memory)) < SMALLEST:
        raise UsageError(
            f"A memory limit of {size_text(limit)} is too small: Python and its libraries take "
            f"up to {size_text(RUNTIME)}.\nUse --memory {SMALLEST // MB}MB or more."
        )
    usable = limit - RUNTIME
    running = usable * 3 // 8
    # More memory buys both more tasks at once and larger ones.
    lanes = max(2, math.isqrt(running // _LANE_UNIT))
    task = running // lanes
    partition = min(task // 8, _LARGEST_PARTITION)
    return Shares(limit, usable, usable // 4, usable // 4, usable // 8, task, lanes, partition)


class CompilerRoom(progress.Listener):
    """Holds a limit on a first run too, though the compiler keeps all that it takes.

    Partitions then wait on disk instead of in memory, which changes no result.
    """

    taken = 0
    """Bytes that the compiler has in this process, which every engine must do without."""

    def __init__(self, memory: str | int | None) -> None:
        """Only a limit that the user set for this process is a reason to refuse."""
        self._limit = parse_size(memory) if memory else None

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def event(self, kind: str, fields: dict[str, Any]) -> None:
        if kind != "compile":
            return
        if self._limit and self._limit < SMALLEST_TO_COMPILE:
            raise TooLargeError(
                f"This job's kernels have yet to be compiled here, which does not fit in "
                f"{exact_size(self._limit)}.\nRun `orebody compile`, or run the job once with "
                f"{option('memory')} at {exact_size(SMALLEST_TO_COMPILE)}."
            )
        CompilerRoom.taken = COMPILER


def limit_for(lanes: int) -> int:
    """The least limit, in whole gigabytes, in which so many tasks fit at once."""
    return math.ceil((RUNTIME + lanes**2 * _LANE_UNIT * 8 / 3) / 10**9) * 10**9


def choose_allocator(memory: str | None) -> None:
    """Under a tight limit, load Arrow with the system's allocator, which saves up to 110 MB.

    The choice holds for the whole process, so only a command makes it, before it imports Arrow.
    `set_memory_pool` is no substitute: much of Arrow's C++, such as Parquet, does not heed it.
    """
    if divide(memory).limit < _TIGHT:
        with environment_defaults({"ARROW_DEFAULT_MEMORY_POOL": "system"}):
            import pyarrow

            pyarrow.default_memory_pool()  # The choice is fixed at first use.


class Trimmer:
    """Hands freed memory back to the system when the process nears its limit.

    Allocators keep freed pages for reuse, each thread and library its own, and those pages count
    as resident. Calling it is cheap: it looks only now and then, and never in a short job.
    """

    def __init__(self, limit: int) -> None:
        self._threshold = limit * 0.6
        self._due = time.monotonic() + 0.1

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        import psutil
        import pyarrow

        if psutil.Process().memory_info().rss > self._threshold:
            pyarrow.default_memory_pool().release_unused()
            if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
                libc.malloc_trim(0)
        self._due = time.monotonic() + 0.02
