"""Compiling every kernel ahead of its use, by running each module of `orebody.warm_ups`.

Numba fixes its target processor as it is imported, so each warm-up has a process of its own.
"""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from orebody._support import progress
from orebody.engines.machine import cores, total_memory
from orebody.engines.memory import SMALLEST_TO_COMPILE
from orebody.errors import EngineError

_WARM_UPS = Path(__file__).parents[1] / "warm_ups"


def compile_kernels(*, native: bool = False) -> None:
    """Compile every kernel that is not yet in the kernel cache, so that no later run has to.

    Args:
        native: Compile for this very processor. By default the kernels suit others of its kind too.

    >>> import orebody as ob
    >>> ob.compile_kernels()  # doctest: +SKIP
    """
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = {**os.environ, **_choice_of_processor(native), "PYTHONPATH": path}
    workers = max(1, min(cores(), total_memory() // (2 * SMALLEST_TO_COMPILE)))
    waiting = subjects()
    running: dict[str, subprocess.Popen[bytes]] = {}
    total = len(waiting)
    with ExitStack() as stack:
        while waiting or running:
            if waiting and len(running) < workers:
                command = [sys.executable, "-P", "-m", "orebody.warm_ups", waiting[0]]
                process = subprocess.Popen(command, stderr=subprocess.PIPE, env=environment)
                running[waiting.pop(0)] = stack.enter_context(process)
                stack.callback(process.kill)
            running = {name: one for name, one in running.items() if not _finished(name, one)}
            progress.advance("compiling", total - len(waiting) - len(running), total)


def subjects() -> list[str]:
    return sorted(module.stem for module in _WARM_UPS.glob("[a-z]*.py"))


def _finished(subject: str, process: subprocess.Popen[bytes]) -> bool:
    try:
        complaint = process.communicate(timeout=0.05)[1].decode(errors="replace").strip()
    except subprocess.TimeoutExpired:
        return False
    if process.returncode:
        cause = complaint or f"Its process ended with status {process.returncode}."
        raise EngineError(f"The kernels for {subject} could not be prepared.\n{cause}")
    return True


def kernels_to_ship() -> dict[Path, Path]:
    """The file of every portable kernel, and where a copy of the package must keep it.

    There are none on a processor that could not run them.
    """
    from orebody._support.kernel_cache import PACKAGE, SHIPPED, portable_entries
    from orebody._support.processors import runs_portable

    if not runs_portable():
        return {}
    compile_kernels()
    shipped = SHIPPED.relative_to(PACKAGE.parent)
    return {entry: shipped / place for place, entry in portable_entries().items()}


def _choice_of_processor(native: bool) -> dict[str, str]:
    """Numba's settings. A process that is given a processor loads only that one's kernels."""
    from llvmlite.binding import get_host_cpu_name

    from orebody._support.processors import baseline, runs_portable

    if not runs_portable() or not (portable := baseline()):
        return {}
    if native:
        return {"NUMBA_CPU_NAME": get_host_cpu_name()}
    return {"NUMBA_CPU_NAME": portable.name, "NUMBA_CPU_FEATURES": portable.features}
