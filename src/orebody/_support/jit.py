"""The one place that sets Numba's defaults, and the intrinsics that kernels share.

Kernels are serial and release the GIL, because the engine owns the threads. A kernel may call
only this module and kernels of its own folder: the cache is keyed on just those sources.
"""

import functools
import hashlib
import inspect
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.types.misc import VarArg

from orebody._support import progress

Function = TypeVar("Function", bound=Callable[..., Any])

_decorating = threading.Lock()


@functools.cache
def _cache_folder(kernel_folder: Path) -> str | None:
    """A writable folder named for the sources. Numba itself misses edits to a callee's file."""
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for source in [Path(__file__), *sorted(kernel_folder.glob("*.py"))]:
        digest.update(source.read_bytes())
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("OREBODY_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    for root in [chosen] if chosen else [Path(home, "orebody"), kernel_folder / "__pycache__"]:
        folder = Path(root, digest.hexdigest()[:16])
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return str(folder)
    return None


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own would first import all that compiling needs, a third of a short run."""
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """On a full disk Numba would fail the job, where it need only compile again next time."""
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _cached(function: Function, **options: Any) -> Function:
    compiled = _jit(function, nogil=True, **options)
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    if folder is None or numba.config.DISABLE_JIT:
        return compiled
    with _decorating:
        # A cache reads this setting as it is made, so other libraries' caches are unaffected.
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            vars(compiled)["_cache"] = _Cache(function)
        finally:
            numba.config.CACHE_DIR = previous
    return compiled


def _jit(function: Function, **options: Any) -> Function:
    return cast(
        Function, numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    )


def kernel(function: Function) -> Function:
    """Compile on first call, and cache on disk if any cache folder is writable."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that neither allocates nor returns an array, and so needs no reference counts.

    Those are atomic, and taken for every slice. Leaving them out also shortens compiling.
    """
    return _cached(function, _nrt=False)


def helper(function: Function) -> Function:
    """Like `lean_kernel`, for a function that only kernels call."""
    return _jit(function, _nrt=False, no_cpython_wrapper=True)


def inline(function: Function) -> Function:
    """A small `helper` that LLVM always inlines."""
    return _jit(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def intrinsic(returns: Any, build: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compile calls of a plain function to LLVM instructions. Its body runs with the JIT off.

    `returns` is the result's Numba type, or a function that picks it from the arguments' types.
    """

    def register(function: Function) -> Function:
        numba.extending.type_callable(function)(lambda _: _typer(function, returns))
        numba.extending.lower_builtin(function, VarArg(types.Any))(build)
        return function

    return register


def _typer(function: Callable[..., Any], returns: Any) -> Callable[..., Any]:
    def typer(*arguments: Any) -> Any:
        return returns if isinstance(returns, types.Type) else returns(*arguments)

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return typer


@intrinsic(types.int64, lambda context, builder, signature, args: builder.ctpop(args[0]))
def popcount(word: Any) -> int:
    """The number of set bits in a uint64."""
    return int(word).bit_count()


@intrinsic(types.int64, lambda _, builder, __, args: builder.cttz(args[0], cgutils.false_bit))
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a 64-bit word."""
    return (int(word) & -int(word)).bit_length() - 1


def element_address(context: Any, builder: Any, signature: Any, args: Any, array: int) -> Any:
    """Within an intrinsic: the address of `args[array][args[array + 1]]`."""
    data = context.make_array(signature.args[array])(context, builder, args[array]).data
    return builder.gep(data, [args[array + 1]])


def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    int32 = cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = element_address(context, builder, signature, args, 0)
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *map(int32, (0, 3, 1))])
    return context.get_dummy_value()


@intrinsic(types.none, _prefetch)
def prefetch(array: Any, index: Any) -> None:
    """Start loading `array[index]` into the processor's cache."""


def _load_atomically(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    flag = context.make_array(signature.args[0])(context, builder, args[0])
    value = builder.load_atomic(flag.data, "monotonic", 1)
    return builder.icmp_unsigned("!=", value, ir.Constant(value.type, 0))


@intrinsic(types.boolean, _load_atomically)
def stopped(stop: Any) -> bool:
    """Whether another thread has set the one-byte flag. A plain read would be hoisted."""
    return bool(stop[0])


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the first run's wait, once."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("orebody"):
            self.said = True
            progress.note("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
