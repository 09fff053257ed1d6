"""The settings that every engine takes, and what follows from them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import pyarrow as pa

from orebody._spelling import option
from orebody._support import progress
from orebody._support.arguments import whole_number
from orebody.engines.checkpoint.journal import Journal
from orebody.engines.memory import CompilerRoom, divide, exact_size
from orebody.engines.protocol import Cluster, Combine, JobKind, Source
from orebody.errors import UsageError
from orebody.files.read.inputs import PathLike

Handle = TypeVar("Handle")
_FOLD_BYTES = 1 << 20


class BaseEngine:
    def __init__(
        self,
        memory: str | int | None,
        threads: int | None,
        partitions: int | None,
        checkpoint: PathLike | None,
        log: PathLike | None,
    ) -> None:
        self._shares = divide(memory)
        self.limit = self._shares.limit
        """Bytes that the whole process may take."""
        self._compiler_room = CompilerRoom(memory)
        self.memory = self._shares.driver
        self.task_memory = self._shares.task
        self.threads = None if threads is None else whole_number(threads, option("threads"))
        self.partitions = (
            None if partitions is None else whole_number(partitions, option("partitions"))
        )
        layout = {
            "engine": type(self).__name__,
            "memory": exact_size(self.limit),
            "partitions": self.partitions,
        }
        self._journal = Journal(checkpoint, log, layout)

    @contextmanager
    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None = None
    ) -> Iterator[None]:
        with progress.copying(self._compiler_room), self._journal.job(kind, options, source):
            yield

    def __dir__(self) -> list[str]:
        return names_for_users(self)

    def __deepcopy__(self, memo: object) -> Self:
        """Copies of what holds an engine, such as scikit-learn's clones, share it."""
        return self

    def __repr__(self) -> str:
        settings = {
            "memory": exact_size(self.limit),
            "threads": self.threads,
            "partitions": self.partitions,
            "checkpoint": self._journal.checkpoint and str(self._journal.checkpoint.folder),
        }
        given = ", ".join(f"{name}={value!r}" for name, value in settings.items() if value)
        return f"{type(self).__name__}({given})"


def names_for_users(engine: object) -> list[str]:
    """What tab completion shows. It leaves out the protocol, which is for algorithms to call."""
    return [name for name in object.__dir__(engine) if not hasattr(Cluster, name)]


def fold(tables: Iterable[pa.Table], combine: Combine) -> pa.Table | None:
    """Add tables up as they come. Waiting until they outweigh the total keeps the work linear."""
    held: list[pa.Table] = []
    room = _FOLD_BYTES
    for table in tables:
        held.append(table)
        room -= table.get_total_buffer_size()
        if room < 0 and len(held) > 1:
            held = [combine(held)]
            room = max(_FOLD_BYTES, held[0].get_total_buffer_size())
    return combine(held) if len(held) > 1 else next(iter(held), None)


def own(kind: type[Handle], parts: object) -> Handle:
    """`parts`, which must be the `kind` of collection that the calling engine makes."""
    if not isinstance(parts, kind):
        raise UsageError(
            "This data is held by another engine.\nPass that engine, or none, to work on it."
        )
    return parts
