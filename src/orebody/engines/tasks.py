"""The registry of tasks, which lets a name stand for code on another machine."""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody.engines.protocol import Partition, Partitions, Split, Task
from orebody.errors import EngineError, UsageError

StopFlag = NDArray[np.uint8]
"""One byte, which the engine sets to cancel a unit. Kernels poll it."""
_NEVER = np.zeros(1, np.uint8)
"""The stop flag of work that is not cancelled, or is so by ending its process."""


class Stopped(BaseException):
    """Ends work whose outputs nobody wants any more."""


@dataclass(frozen=True)
class Context:
    """What a running task is given besides its partition."""

    params: Mapping[str, Any]
    shared: Mapping[str, Any]
    stop: StopFlag = field(default_factory=lambda: np.zeros(1, np.uint8))
    """Once it is set, the task may end at any point: `run` lets no more of its output through."""
    report: Callable[[float], None] = lambda fraction: None
    """Takes the share of this unit that is done."""


class SharedState:
    """The base of the objects in `Task.shared` that units may change, such as a cache or a bound.

    Units see each other's changes only on an engine that `shares_memory`, and a unit that is
    replayed from a checkpoint makes none. So the job's answer must not depend on them, and
    checkpoints overlook these objects. Any other that is not an array makes a task unjournaled.
    """

    made_from: Partitions | None = None
    """If it holds the data that units read, such as an index: where that came from."""


TaskFunction = Callable[[Partition, Context], Iterable[pa.Table]]
OutputCheck = Callable[[Task, Partition, list[pa.Table]], bool]


class Definition(NamedTuple):
    """A registered task. Calling it makes a `Task`: `search(params, shared)`."""

    name: str
    function: TaskFunction
    stage: str
    portable: bool
    plausible: OutputCheck | None
    lasting: bool
    kept: bool
    light: bool

    def __call__(
        self,
        params: Mapping[str, Any] = {},
        shared: Mapping[str, Any] = {},
        *,
        inline: bool = False,
    ) -> Task:
        return Task(self.name, params, shared, inline)

    @property
    def built_in(self) -> bool:
        """Whether it is one of Orebody's own, which every machine can import."""
        return self.function.__module__.partition(".")[0] == "orebody"

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling registers the task. One from outside Orebody takes its function along."""
        if self.built_in:
            return _imported, (self.function.__module__, self.name)
        return _registered, tuple(self)


_registry: dict[str, Definition] = {}


def task(
    name: str,
    *,
    stage: str,
    portable: bool = False,
    plausible: OutputCheck | None = None,
    lasting: bool = False,
    kept: bool = True,
    light: bool = False,
) -> Callable[[TaskFunction], Definition]:
    """Register a function from a partition to tables. It may be defined in any module.

    It may run more than once, and must change nothing but a `SharedState`.

    Args:
        name: Identifies the task in checkpoints and in BOINC's unit files, so it stays the same
            when the function moves or is renamed.
        stage: What the progress bar calls it.
        portable: It sees numbers only, never names, and gives the same bytes on any machine, so
            volunteers may run it.
        plausible: Says whether an output that a volunteer returns could be true.
        lasting: Its outputs keep their meaning, so a later release resumes from them. The names
            and parameters of the tasks that lead to it are then a stored format.
        kept: Whether a checkpoint keeps its outputs. If not, it always runs: that suits a task
            that is quicker than writing them, or whose work is to fill in a `SharedState`.
        light: It makes one quick pass over its partition. A cluster's driver runs it itself when
            all the partitions are small.
    """

    def register(function: TaskFunction) -> Definition:
        if name in _registry and not _redefines(function, earlier := _registry[name].function):
            raise UsageError(
                f"The task name {name!r} is taken by {earlier.__module__}.{earlier.__qualname__}.\n"
                f"Give {function.__qualname__} another name in @task."
            )
        return _registered(name, function, stage, portable, plausible, lasting, kept, light)

    return register


def _redefines(new: TaskFunction, old: TaskFunction) -> bool:
    """Whether a notebook's cell ran again, a module was reloaded, or a script imported itself."""
    same_file = new.__code__.co_filename == old.__code__.co_filename
    return new.__qualname__ == old.__qualname__ and (new.__module__ == old.__module__ or same_file)


def _registered(name: str, *fields: Any) -> Definition:
    _registry[name] = Definition(name, *fields)
    return _registry[name]


def _imported(module: str, name: str) -> Definition:
    importlib.import_module(module)
    return definition(name)


def definition(name: str) -> Definition:
    if name not in _registry:
        raise EngineError(f"No task is named {name!r}. Use one Orebody version on every machine.")
    return _registry[name]


def run(name: str, part: Partition, context: Context) -> Iterator[Partition]:
    """Run one unit of work, and give its outputs their positions.

    A task that is told to stop may yield part of its answer, return early, or trip over its own
    unfinished work. Each of these raises `Stopped`, so nothing incomplete is used or kept.
    """
    try:
        for index, table in enumerate(definition(name).function(part, context)):
            if context.stop[0]:
                break
            yield Partition((*part.position, index), table)
    except Exception:
        if not context.stop[0]:
            raise
    if context.stop[0]:
        raise Stopped


def read(index: int, split: Split) -> Iterator[Partition]:
    """Read a source's split number `index`, and give its tables their positions."""
    for number, table in enumerate(split.read()):
        yield Partition((index, number), table)


def run_chain(
    chain: Sequence[Task], part: Partition, stop: StopFlag = _NEVER
) -> Iterator[Partition]:
    """Pass a partition through tasks in turn. Each output goes on before the next is made."""
    if not chain:
        yield part
        return
    for output in run(chain[0].name, part, Context(chain[0].params, chain[0].shared, stop)):
        yield from run_chain(chain[1:], output, stop)


def stage_name(chain: Sequence[Task]) -> str:
    """What progress and logs call a chain of tasks."""
    return definition(chain[-1].name).stage if chain else "reading"
