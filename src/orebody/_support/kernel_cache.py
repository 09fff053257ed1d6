"""Compiled kernels on disk. An entry is either whole and meant for this call, or compiled again.

Each signature of each kernel has a file of its own, so there is no index to fall out of step. Its
name says what it was compiled from and for, and holds no path, so an entry can be moved to any
machine that it suits. Its content is a SHA-256 of the name and the code, and then the code.

An entry is for the very processor that compiled it, or else portable: see `processors`. A wheel
and a BOINC kit carry portable entries in `SHIPPED`.
"""

import functools
import hashlib
import inspect
import os
import pickle
import platform
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from orebody._support import progress
from orebody._support.processors import baseline, runs_portable
from orebody.errors import UsageError

PACKAGE = Path(__file__).parents[1]
SHIPPED = PACKAGE / "_compiled"

_NATIVE, _PORTABLE = ".kernel", ".portable"
_FORMAT = 1
_SHARED_SOURCES = ("jit.py", "simd.py")
_CHECKSUM_BYTES = 32
_LOCK_SECONDS = 30
"""After this long, the process that is compiling may be stuck, so a second one compiles too."""


class KernelCache(NullCache):  # type: ignore[misc]
    """Takes the place of Numba's cache in `dispatcher`.

    Numba's checks nothing that it loads, and misses edits to the file of a function that is called.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._function, self._compile = dispatcher.py_func, dispatcher.compile
        self._sources = Path(inspect.getfile(self._function)).parent
        self._locks = ExitStack()
        dispatcher._cache, dispatcher.compile = self, self._load_or_compile

    def _load_or_compile(self, signature: Any) -> Any:
        with global_compiler_lock, self._locks:
            return self._compile(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None once it is this process's turn to compile it."""
        # Numba would import all that compiling needs here, which takes a third of a short run.
        rtsys.initialize(context)
        name = self._name(signature, _own_suffix())
        compiled = self._load(name, signature, context)
        if compiled is None and runs_portable():
            compiled = self._load(self._name(signature, _PORTABLE), signature, context)
        if compiled is not None:
            return compiled
        progress.event("compile", kernel=self._function.__name__)
        _announce()
        self._wait_for_others(name)
        return self._load(name, signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Where nothing can be written, as on a full disk, the next run compiles again."""
        if compiled.library.has_dynamic_globals:
            return
        name = self._name(signature, _own_suffix())
        folder = _writable_folder(self._sources) or _folders(self._sources)[0]
        code = serialize.dumps((_arguments(signature), compiled._reduce()))
        draft = folder / f"{name}.{os.urandom(4).hex()}.partial"
        try:
            draft.write_bytes(_checksum(name, code) + code)
            draft.replace(folder / name)
        except OSError:
            progress.event("unsaved", kernel=self._function.__name__, folder=str(folder.parent))
        finally:
            with suppress(OSError):
                draft.unlink()

    def _name(self, signature: Any, suffix: str) -> str:
        identity = (
            _build(self._sources),
            self._function.__module__,
            self._function.__code__.co_firstlineno,
            _arguments(signature),
            _target(suffix),
        )
        digest = hashlib.sha256(repr([str(part) for part in identity]).encode()).hexdigest()
        return f"{self._function.__name__}-{digest[:24]}{suffix}"

    def _load(self, name: str, signature: Any, context: Any) -> Any:
        for folder in _readable_folders(self._sources):
            # An argument's class may have moved since, and then it cannot be unpickled.
            with suppress(OSError, ImportError, AttributeError):
                entry = (folder / name).read_bytes()
                if entry[:_CHECKSUM_BYTES] == _checksum(name, code := entry[_CHECKSUM_BYTES:]):
                    arguments, parts = pickle.loads(code)
                    if arguments == _arguments(signature):
                        return CompileResult._rebuild(context, *parts)
        return None

    def _wait_for_others(self, name: str) -> None:
        """Processes that start together, as Spark's workers do, compile each kernel once."""
        import filelock

        if folder := _writable_folder(self._sources):
            with suppress(OSError, NotImplementedError):  # a timeout, or a disk with no locks
                self._locks.enter_context(filelock.FileLock(folder / f"{name}.lock", _LOCK_SECONDS))


def portable_entries() -> dict[str, Path]:
    """Each portable entry of the present sources, by the path that it would have in `SHIPPED`."""
    return {
        f"{folder.name}/{entry.name}": entry
        for sources in PACKAGE.rglob("kernels")
        for folder in reversed(_readable_folders(sources))
        for entry in sorted(folder.glob(f"*{_PORTABLE}"))
    }


def _own_suffix() -> str:
    """The kind of entry that this process compiles."""
    return _PORTABLE if _target(_NATIVE)[1:] == baseline() else _NATIVE


def _target(suffix: str) -> tuple[Any, ...]:
    """The system and the processor that a kind of entry is for."""
    if suffix == _NATIVE:
        return tuple(cpu_target.target_context.codegen().magic_tuple())
    # LLVM's name for the system will not do: on macOS it changes with every update.
    return sys.platform, platform.machine(), llvmlite.binding.llvm_version_info, baseline()


def _arguments(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@functools.cache
def _build(sources: Path) -> str:
    """A digest of all that decides the code of the kernels in `sources`, but for the processor."""
    tools = (_FORMAT, sys.implementation.cache_tag, numba.__version__, llvmlite.__version__)
    digest = hashlib.sha256(repr((tools, numba.config.BOUNDSCHECK)).encode())
    shared = [path for name in _SHARED_SOURCES for path in Path(__file__).parent.glob(name)]
    for path in [*shared, *sorted(sources.glob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _folders(sources: Path) -> list[Path]:
    """Where the kernels of `sources` may be saved, in order of preference."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("OREBODY_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    if chosen and "://" in chosen:
        raise UsageError(
            "Kernels cannot be kept at a URL.\nSet OREBODY_CACHE_DIR to a local folder."
        )
    roots = [Path(chosen)] if chosen else [Path(home, "orebody"), sources / "__pycache__"]
    return [root / _build(sources) for root in roots]


def _readable_folders(sources: Path) -> list[Path]:
    return [*_folders(sources), SHIPPED / _build(sources)]


def _writable_folder(sources: Path) -> Path | None:
    for folder in _folders(sources):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            # On Windows `os.access` always says yes, and `tempfile` retries a refusal for ever.
            (probe := folder / f"{os.urandom(4).hex()}.partial").touch()
            probe.unlink()
            return folder
    return None


@functools.cache
def _announce() -> None:
    """Explain the first run's wait, once."""
    progress.note("Compiling kernels for this machine; later runs reuse them.")
