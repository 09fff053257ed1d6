"""Telling one version of the code from another.

Two commits may share a version number, yet cut the input elsewhere or give a task's numbers other
meanings. So work passes between runs and machines only when their source is the same.
"""

import dis
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Number
from pathlib import Path
from types import CodeType
from typing import Any

from orebody._version import __version__


def sources() -> list[Path]:
    """All of Orebody's source files."""
    return sorted(Path(__file__).parents[1].rglob("*.py"))


def release() -> str:
    """The version, with a digest of the source."""
    return f"{__version__}+{_digest()}"


@functools.cache
def _digest() -> str:
    # Reading as text evens out the line endings of checkouts on different systems.
    text = "".join(path.read_text("utf-8") for path in sources())
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def function_digest(function: Callable[..., Any]) -> str:
    """A digest that changes when a user edits `function`, or the file that defines it.

    A notebook has no such file, so the constants and functions that it names there count too.
    """
    digest = hashlib.sha256(repr(list(_meaning(function, set()))).encode())
    with suppress(KeyError, OSError):
        digest.update(Path(function.__globals__["__file__"]).read_bytes())
    return digest.hexdigest()


def _meaning(function: Callable[..., Any], seen: set[object]) -> Iterator[object]:
    """The function's instructions and constants, then those of its neighbours that it calls."""
    if function in seen:
        return
    seen.add(function)
    enclosed = inspect.getclosurevars(function).nonlocals
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values = [*enclosed.values(), *defaults, function.__code__]
    for value in values:  # the list grows as nested values are found
        if not inspect.isfunction(value):  # Numba and functools.cache wrap one in an object
            value = getattr(value, "__wrapped__", value)
        if isinstance(value, CodeType):
            yield value.co_code, value.co_names
            names = [i.argval for i in dis.get_instructions(value) if i.opname == "LOAD_GLOBAL"]
            values += [*value.co_consts, *map(function.__globals__.get, names)]
        elif isinstance(value, frozenset):  # what `x in {1, 2}` compiles to
            values += sorted(value, key=repr)
        elif isinstance(value, tuple):
            values += value
        elif isinstance(value, str | bytes | Number | None):
            yield value
        elif inspect.isfunction(value) and value.__module__ == function.__module__:
            yield from _meaning(value, seen)
