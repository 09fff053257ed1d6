"""The contract between algorithms and engines.

Data is an ordered collection of partitions: Arrow tables small enough for a task to hold.
How data is cut depends on the data, the memory limit and `partitions`, never on the thread count.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol, TypeGuard

import pyarrow as pa

from orebody.errors import TooLargeError

Position = tuple[int, ...]
Dialect = Literal["duckdb", "spark"]
Combine = Callable[[Sequence[pa.Table]], pa.Table]
"""Adds tables up into one of the same form. Their order and grouping must not change the total."""


class JobKind(NamedTuple):
    """What an algorithm declares about its jobs, so that no engine need know the algorithm."""

    name: str
    """What messages, logs and checkpoints call such jobs."""
    resumable: bool = False
    """Whether a checkpoint keeps their finished units."""
    why_not_portable: str | None = "none of its tasks is one that volunteers run"
    """Why volunteers cannot take them, or None if they can."""


class Partition(NamedTuple):
    """A table and its place in the collection. Sorting by position gives input order.

    The i-th table that a split or a task yields gets that split's or input's position plus `(i,)`.
    """

    position: Position
    table: pa.Table


class Split(Protocol):
    """A piece of input that reads itself, wherever it is sent."""

    def read(self) -> Iterable[pa.Table]:
        """Its rows in order. A piece that could not be cut beforehand yields many tables."""


class Source(Protocol):
    """Input that can be read more than once. One-shot input spools itself first."""

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        """Cut into tables of about `partition_bytes` at most, and into `partitions` if given."""

    def fingerprint(self) -> str:
        """Text that changes when the input does. Only checkpointed jobs ask."""


class Task(NamedTuple):
    """A call as data: a registered name, JSON parameters, and arrays that every unit reads."""

    name: str
    params: Mapping[str, Any] = {}
    shared: Mapping[str, Any] = {}
    """NumPy or Arrow arrays. A task that is not `portable` may also take picklable objects."""
    inline: bool = False
    """All its units together take milliseconds, so the caller's thread may run them, with no
    progress, no way to stop, and all outputs held at once."""


class Partitions(Protocol):
    """An engine's handle on a lazy collection. It keeps what it refers to alive."""


class SqlInput(NamedTuple):
    """Partitions that a query reads, whose tables all have `schema`."""

    parts: Partitions
    schema: pa.Schema
    position: str | None
    """The name for an added int64 column that ascends in input order, with or without gaps."""


class Query(NamedTuple):
    """SQL in the engine's dialect. It holds only generated names, and no value of the user's."""

    text: str
    """Calls an input `{name}`, and a parameter `$name` in DuckDB and `:name` in Spark."""
    parameters: Mapping[str, str | int | float | bool]
    inputs: Mapping[str, SqlInput]
    finish: Callable[[Iterator[pa.Table]], Iterator[pa.Table]]
    """Turns each run of result tables, in order, into the partitions that callers see."""
    stages: Mapping[str, str] | None = None
    """After a `QueryMemoryError`: queries to finish first, each as a table named by its key."""


class QueryMemoryError(TooLargeError):
    """A query ran out of memory. It may fit if it is cut into stages."""


class Engine(Protocol):
    """Runs tasks. Constructing one is cheap: it starts nothing until a job needs it."""

    @property
    def limit(self) -> int:
        """Bytes that the whole process may take."""

    @property
    def memory(self) -> int:
        """Bytes that the driver may hold, besides what the engine keeps or tasks use."""

    @property
    def task_memory(self) -> int:
        """Bytes that one task may hold. The engine runs no more tasks at once than fit."""

    @property
    def partitions(self) -> int | None:
        """The number of partitions that the user asked for."""

    @property
    def slots(self) -> int:
        """How many tasks at once to cut work for. It must not change an answer."""

    @property
    def shares_memory(self) -> bool:
        """Whether units work on the driver's own objects, not on copies of them.

        A large array then costs nothing to share, and all see the changes to a `SharedState`.
        """

    @property
    def driver(self) -> "Engine":
        """An engine for the driver's own work, with the same limits. It shares memory and has no
        checkpoint. An engine that is so already is its own driver."""

    @property
    def dialect(self) -> Dialect:
        """The SQL that `sql` takes."""

    def job(
        self, kind: JobKind, options: Mapping[str, Any], source: Source | None = None
    ) -> AbstractContextManager[None]:
        """Bracket one job: refuse a kind that cannot run here, and open the checkpoint.

        `options` (JSON) and `source` identify the job. A job within a job joins the outer one.
        What was cached inside stays readable afterwards.
        """

    def load(self, source: Source) -> Partitions:
        """The source's partitions, read lazily where the tasks run."""

    def map(self, task: Task, parts: Partitions) -> Partitions:
        """The tables that `task` yields for each partition. Lazy, repeatable and journaled."""

    def shuffle(self, parts: Partitions, key: str, groups: int) -> Partitions:
        """Regroup rows by the integer column `key`, whose values lie in `range(groups)`.

        Each group with rows becomes one partition at position `(group,)`, rows in input order.
        """

    def cache(self, parts: Partitions) -> Partitions:
        """Compute now and keep, in memory while that fits and on disk beyond."""

    def collect(self, parts: Partitions) -> Generator[Partition, None, None]:
        """Stream the partitions to the driver in order. Closing the iterator stops the tasks."""

    def reduce(self, task: Task, parts: Partitions, combine: Combine) -> pa.Table | None:
        """The total of the tables that `task` yields for all partitions; None if it yields none."""

    def sql(self, query: Query) -> Partitions:
        """The query's rows, in the order that it asks for. Lazy and repeatable."""


class Cluster(Engine, Protocol):
    """An engine that keeps partitions on other machines, where they should stay."""

    closed: bool
    """Whether it has stopped its session. What it fetched beforehand can still be collected."""

    @property
    def checkpointed(self) -> bool: ...

    def cache_and_reduce(
        self, parts: Partitions, task: Task, combine: Combine
    ) -> tuple[Partitions, pa.Table | None]:
        """Both, in one pass where that is quicker. The total must be small."""

    def map_with(self, task: Task, parts: Partitions, whole: Partitions) -> Partitions:
        """Like `map`, in no order. Units find the one table of `whole` in `shared["whole"]`.

        If it has no table, there are no outputs.
        """

    def joined(self, several: Sequence[Partitions]) -> Partitions:
        """The collections end to end, perhaps with new positions."""

    def combined(self, parts: Partitions, combine: Combine) -> Partitions:
        """The total of the tables as one partition, or as none if there are none. Lazy."""


def is_cluster(engine: Engine) -> TypeGuard[Cluster]:
    return hasattr(engine, "joined")
