"""Timing, peak memory and the table. Each area's module has `main(wanted: list[str])`."""

import gc
import multiprocessing
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

OREBODY = [sys.executable, "-m", "orebody"]


class Timing(NamedTuple):
    seconds: float
    answer: Any


class ProcessRun(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def hardware() -> str:
    memory = psutil.virtual_memory().total / 2**30
    python = platform.python_version()
    return f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GiB, Python {python}"


def data_folder() -> Path:
    if "OREBODY_DATA" not in os.environ:
        sys.exit("Set OREBODY_DATA to the folder of public data sets.")
    return Path(os.environ["OREBODY_DATA"])


def scratch_folder() -> Path:
    """Where generated inputs are kept between runs."""
    folder = Path(os.environ.get("OREBODY_SCRATCH") or Path(tempfile.gettempdir(), "orebody-bench"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def peer_program(name: str) -> Path | None:
    """A stand-alone program in the folder that OREBODY_PEERS names. A missing one is reported."""
    folder = os.environ.get("OREBODY_PEERS")
    if folder and (found := shutil.which(name, path=folder)):
        return Path(found)
    place = folder or "OREBODY_PEERS, which is not set"
    print(f"{name} is not compared: it is missing from {place}.", file=sys.stderr)
    return None


def memory_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder for outputs, in memory where the system has one, so that no disk is timed."""
    shared = Path("/dev/shm")
    return tempfile.TemporaryDirectory(dir=shared if shared.is_dir() else scratch_folder())


def chosen(name: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(part in name for part in wanted)


def best_of(
    call: Callable[[], Any],
    answer: Callable[[Any], Any] = lambda result: result,
    *,
    runs: int = 5,
    budget: float = 1.5,
) -> Timing:
    """The fastest of `runs` calls, or of as many as start within `budget` seconds.

    `answer` reduces the last result to something comparable, outside the timing.
    """
    times: list[float] = []
    while len(times) < runs and (not times or sum(times) < budget):
        result = None
        gc.collect()
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return Timing(min(times), answer(result))


def _reply(pipe: Connection, function: Callable[..., Any], args: Sequence[Any]) -> None:
    pipe.send(function(*args))


def isolated(function: Callable[..., Any], *args: Any, limit: float, start: str = "spawn") -> Any:
    """`function(*args)` in a new process, or None if it takes over `limit` seconds, or an alarm
    that it set ends it."""
    context = multiprocessing.get_context(start)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_reply, args=(sender, function, args))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else None
    except EOFError:
        process.join()
        if process.exitcode == -signal.SIGALRM:
            return None
        raise
    finally:
        process.kill()
        process.join()


def _status_bytes(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024


def peak_growth(call: Callable[[], Any]) -> int:
    """How far `call` takes this process's resident memory above its present size (Linux)."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    call()
    return _status_bytes("VmHWM") - before


# A child's peak starts at its parent's size, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - start
print(f"\\n{seconds} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", end="")
sys.exit(status)
"""


def run_process(command: Sequence[str | Path], env: dict[str, str] | None = None) -> ProcessRun:
    """Run a command to success; give its time, peak resident memory and standard output."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *map(str, command)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rpartition("\n")
    seconds, peak = figures.split()
    return ProcessRun(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024), output)


def check(name: str, ours: Any, theirs: Any) -> None:
    if ours != theirs:
        sys.exit(f"{name}: the answers differ: {ours} against {theirs}")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def start_table() -> None:
    _print_row("Case", "Orebody", "Baseline", "Its figure", "Ratio", "Target", "Notes")
    print("|" + "---|" * 7, flush=True)


def section(title: str) -> None:
    _print_row(f"**{title}**", *[""] * 6)


def compare(
    case: str,
    ours: float,
    baseline: str,
    theirs: float,
    target: float | None = None,
    notes: str = "",
    *,
    stopped: bool = False,
    unit: Callable[[float], str] = duration,
) -> float:
    """Print a row, and return the baseline's figure over Orebody's, which should reach `target`.

    A baseline that was `stopped` would have taken longer.
    """
    ratio, over = theirs / ours, "over " * stopped
    _print_row(
        case, unit(ours), baseline, over + unit(theirs), *_judged(ratio, target, over), notes
    )
    return ratio


def record(case: str, ours: str, notes: str = "") -> None:
    """Print a figure that has no baseline."""
    _print_row(case, ours, "", "", "", "", notes)


def mean(ratios: Sequence[float], target: float | None = None) -> None:
    if len(ratios) > 1:
        judged = _judged(statistics.geometric_mean(ratios), target)
        _print_row("Geometric mean", "", "", "", *judged, "")


def _judged(ratio: float, target: float | None, over: str = "") -> tuple[str, str]:
    goal = f"{target:.2g}x{', **missed**' * (ratio < target)}" if target else ""
    return f"{over}{ratio:,.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}x", goal


def _print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
