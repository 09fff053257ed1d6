"""The memory limit: reading it, sharing it out, and keeping allocators from overrunning it."""

import ctypes
import functools
import math
import numbers
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from orebody.errors import UsageError
from orebody.files.wording import size_text

MB = 10**6
RUNTIME = 256 * MB
"""Set aside for the interpreter, the libraries and compiled kernels."""
SMALLEST = 320 * MB

_DEFAULT_SHARE = 0.6
_TIGHT = 1500 * MB
_LARGEST_PARTITION = 16 << 20
_SIZE = re.compile(r"(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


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
        limit = max(SMALLEST, int(_allowed() * _DEFAULT_SHARE) // MB * MB)
    elif (limit := parse_size(memory)) < SMALLEST:
        raise UsageError(
            f"A memory limit of {size_text(limit)} is too small: Python and its libraries take "
            f"up to {size_text(RUNTIME)}.\nUse --memory {SMALLEST // MB}MB or more."
        )
    usable = limit - RUNTIME
    running = usable * 3 // 8
    # More memory buys both more tasks at once and larger ones.
    lanes = max(2, math.isqrt(running // (12 * MB)))
    task = running // lanes
    partition = min(task // 8, _LARGEST_PARTITION)
    return Shares(limit, usable, usable // 4, usable // 4, usable // 8, task, lanes, partition)


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's control groups, of either version, and their ancestors."""
    folders = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                folders += [Path("/sys/fs/cgroup", controllers, g) for g in (group, *group.parents)]
    return folders


def _numbers(folder: Path, *names: str) -> list[int]:
    """The positive numbers in a control group's files. No limit is written `max` or -1."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]


@functools.cache
def _allowed() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _control_groups("memory"):
        sizes += _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(sizes)


@functools.cache
def cores() -> int:
    """The processors that this process may use, within its container's quota."""
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for folder in _control_groups("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def choose_allocator(limit: int) -> None:
    """Arrow's own allocator holds some 50 MB in reserve, which a tight limit cannot spare."""
    if limit < _TIGHT:
        pa.set_memory_pool(pa.system_memory_pool())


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

        if psutil.Process().memory_info().rss > self._threshold:
            pa.default_memory_pool().release_unused()
            if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
                libc.malloc_trim(0)
        self._due = time.monotonic() + 0.02
