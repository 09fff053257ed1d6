"""A lazy collection as a DataFrame, and the ways that its rows move between Spark's tasks."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from orebody._support import threads
from orebody.engines import tasks
from orebody.engines.protocol import Combine, Partition, Split, Task
from orebody.engines.sources import TableSplit
from orebody.engines.spark import bridge, executor, records
from orebody.engines.spark.executor import Ending, ExecutorPass, Opener
from orebody.engines.spark.links import Link
from orebody.engines.spark.records import Record

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Thing = TypeVar("Thing")
Fetch = Callable[[], list[Partition]]
SMALL_BYTES = 8 << 20
"""So little costs less to hand to every task, or to work on in the driver, than a Spark job."""
_FAN_IN = 64
"""The most totals that one task adds up. Each level of the tree is a Spark stage."""
_UPLOAD_ROWS = 72 * 10**6 // records.ROW_BYTES
"""Over 64 MB, so that Connect uploads them once, and within Spark's limits on a message."""
_RANGE_BITS = 22


class Collection(NamedTuple):
    """What `opener` makes of each task's rows, passed through a chain of tasks.

    The tasks, taken in order, hold the partitions in order.
    """

    rows: Callable[[], "DataFrame"]
    """It may call Spark, so it is called inside `bridge.act`."""
    opener: Opener
    n_tasks: int | None
    """None if Spark cuts the rows, which it may do anew each time."""
    key: str | None = None
    chain: tuple[Task, ...] = ()
    needs: tuple[object, ...] = ()
    """Kept alive, since they own the files, caches and views that the rows come from."""
    kept: bool = False
    """Whether what `opener` makes is held already, by Spark or the driver."""
    fetch: Fetch | None = None
    """Brings what `opener` would make to the driver, once, if that is known to fit."""
    small: bool = False
    """Whether it is so little that the driver runs light tasks on it."""
    enough: int | None = None
    """How many of Spark's tasks the rows are worth, if that is fewer than `n_tasks`."""
    made_by: str = "reading"
    """The stage that `opener` finishes."""

    @property
    def stage(self) -> str:
        return tasks.stage_name(self.chain) if self.chain else self.made_by

    @property
    def light(self) -> bool:
        return all(task.inline or tasks.definition(task.name).light for task in self.chain)

    @property
    def sources(self) -> list[object]:
        """The needs from which Spark can make the rows again, once they have been cached."""
        return [need for need in self.needs if not isinstance(need, Lease)]

    @property
    def coalesced(self) -> "Collection":
        """Each of Spark's tasks runs several of ours. Only records keep their order then."""
        if not (enough := self.enough):
            return self
        return self._replace(rows=lambda: self.rows().coalesce(enough), enough=None)

    def work(self) -> ExecutorPass:
        definitions = [tasks.definition(task.name) for task in self.chain]
        return ExecutorPass(self.opener, self.chain, definitions)

    def through(self, link: Link, ending: Ending) -> "DataFrame":
        """The records that one of `work()`'s methods yields."""
        writing = partial(executor.written, ending)
        return bridge.map_in_arrow(link, self.rows(), writing, records.schema())

    def as_records(self, link: Link) -> "DataFrame":
        plain = self.opener is executor.open_records and not self.chain
        return self.rows() if plain else self.through(link, self.work().records)

    def between(self, first: int, stop: int) -> "Collection":
        """Only some of the tasks."""
        if not first and stop >= (self.n_tasks or 0):
            return self
        return self._replace(rows=lambda: self.rows().where(f"task >= {first} and task < {stop}"))

    def totals(self, link: Link, combine: Combine, most: int) -> "Collection":
        """The total as `most` partitions or fewer. If the tasks are more, a tree adds theirs up."""
        opener = partial(self.work().total, combine)
        rows = self.coalesced.rows
        totals = Collection(rows, opener, self.n_tasks, needs=self.needs, made_by=self.stage)
        if self.n_tasks is not None and self.n_tasks <= most:
            return totals
        readers = -(-(self.n_tasks or 4 * link.slots()) // _FAN_IN)
        rows = totals.dealt(link, partial(totals.work().records, readers=readers), readers)
        fewer = totals._replace(rows=rows, opener=executor.open_records, n_tasks=readers)
        return fewer.totals(link, combine, 1)

    def dealt(self, link: Link, ending: Ending, readers: int) -> Callable[[], "DataFrame"]:
        return cache(lambda: _shuffled(self.coalesced.through(link, ending), readers))

    def mapped_with(self, link: Link, task: Task, whole: "Collection") -> "Collection":
        """The outputs of `task`, in no order. A shuffle brings each reader a copy of `whole`."""
        readers = self.enough or self.n_tasks or link.slots()

        def rows() -> "DataFrame":
            copied = whole.through(link, whole.work().shared).where(records.FOR_TASKS)
            if readers > _FAN_IN:  # too many copies for one task to make
                copied = copied.repartition(readers // _FAN_IN + 1, "place")
            every = f"explode(sequence(0, {readers - 1})) as task"
            copies = copied.selectExpr(every, f"place - {1 << 62} as place", "head", "data")
            own = self.as_records(link).selectExpr(f"task % {readers}", "place", "head", "data")
            return _shuffled(copies.union(own), readers)

        definition, needs = tasks.definition(task.name), (*self.needs, *whole.needs)
        opener = partial(executor.open_with_shared, definition, task)
        return Collection(cache(rows), opener, readers, needs=needs, made_by=definition.stage)


class Lease:
    """Releases what Spark holds for a collection, once no collection needs it."""

    def __init__(self) -> None:
        self._releases: list[Callable[[], object]] = []
        # The collector may strike during a call to Spark, so another thread makes these calls.
        weakref.finalize(self, threads.start, partial(_release, self._releases)).atexit = False

    def later(self, release: Callable[[], object]) -> None:
        self._releases.append(release)


def _release(releases: list[Callable[[], object]]) -> None:
    for release in reversed(releases):
        with suppress(Exception):  # the session may have stopped
            release()


def held(link: Link, parts: list[Partition], count: int) -> Collection:
    """A few partitions in the driver. They go along with each job that reads them."""
    shares = _shares([(position, TableSplit(table)) for position, table in parts], count)
    opener = partial(executor.open_held, shares)
    rows = numbered(link, count)
    return Collection(rows, opener, count, kept=True, fetch=lambda: parts, small=True)


def of_splits(link: Link, splits: Sequence[Split], count: int) -> Collection:
    pickles = [bridge.pickled(link, split) for split in splits]
    shares = _shares(list(enumerate(pickles)), count)
    if sum(map(len, pickles)) <= SMALL_BYTES:
        return Collection(numbered(link, count), partial(executor.open_splits, shares), count)

    def rows() -> "DataFrame":
        written = (records.write(n, (Record(n, *x) for x in s)) for n, s in enumerate(shares))
        cells = [row for some in written for batch in some for row in batch.to_pylist()]
        parts = [
            link.session.createDataFrame(cells[start : start + _UPLOAD_ROWS], records.schema())
            for start in range(0, len(cells), _UPLOAD_ROWS)
        ]
        # Without a shuffle, Spark would send these rows again with every task that descends.
        return _shuffled(union(parts), count)

    return Collection(cache(rows), partial(executor.open_splits, None), count)


def _shares(things: list[Thing], count: int) -> list[list[Thing]]:
    return [things[a:b] for a, b in pairwise(np.arange(count + 1) * len(things) // count)]


def numbered(link: Link, count: int) -> Callable[[], "DataFrame"]:
    """One row for each of `count` tasks.

    Spark takes a function's output to be as large as its input, and brings a small side of a join
    to the driver. So the rows are wide, and picked from a long range.
    """
    bits = max(0, _RANGE_BITS - count.bit_length())
    columns = f"int(shiftright(id, {bits})) as task", "binary(null) as head", "binary(null) as data"

    def rows() -> "DataFrame":
        numbers = link.session.range(0, count << bits, 1, count)
        return numbers.where(f"id & {(1 << bits) - 1} = 0").selectExpr(*columns)

    return cache(rows)


def union(frames: Sequence["DataFrame"]) -> "DataFrame":
    """In halves, since Spark Connect limits the depth of a plan."""
    if len(frames) <= 2:
        return reduce(lambda first, second: first.union(second), frames)
    return union(frames[: len(frames) // 2]).union(union(frames[len(frames) // 2 :]))


def _shuffled(frame: "DataFrame", readers: int) -> "DataFrame":
    """Each task's records in a partition of its own, in the order that they were written."""
    keys = ", ".join(map(str, shuffle_keys(readers)))
    dealt = frame.selectExpr("*", f"array({keys})[task] as key").repartition(readers, "key")
    return dealt.drop("key").sortWithinPartitions("task", "place")


@cache
def shuffle_keys(count: int) -> list[int]:
    """For each of `count` partitions, an integer that Spark's hash, Murmur3, sends there."""

    def mixed(value: np.ndarray, factor: int, turn: int) -> np.ndarray:
        value = value * np.uint32(factor)
        return np.asarray(value << turn | value >> 32 - turn)

    keys = np.arange(count * (count.bit_length() + 32), dtype=np.uint32)
    hashes = mixed(mixed(keys, 0xCC9E2D51, 15) * np.uint32(0x1B873593) ^ 42, 1, 13)
    hashes = (hashes * np.uint32(5) + np.uint32(0xE6546B64)) ^ 4
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        hashes = (hashes ^ hashes >> shift) * np.uint32(factor)
    return list(np.unique(hashes.view(np.int32) % count, return_index=True)[1].tolist())
