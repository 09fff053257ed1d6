"""The Spark engine's handle on a lazy collection."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from orebody.engines import tasks
from orebody.engines.protocol import Task
from orebody.engines.spark import bridge
from orebody.engines.spark.executor import Opener, Work

if TYPE_CHECKING:
    from pyspark import RDD


class Collection(NamedTuple):
    """What `opener` makes of an RDD's elements, passed through a chain of tasks.

    Spark's partitions, taken in order, hold Orebody's partitions in order.
    """

    elements: Callable[[], "RDD[Any]"]
    """It may run jobs, so it is called inside `bridge.act`."""
    opener: Opener
    key: str | None
    chain: tuple[Task, ...] = ()
    sources: tuple[object, ...] = ()
    """Kept alive, since they may own the files that Spark would read again after a failure."""
    caches: tuple[object, ...] = ()
    """Kept alive, since each is unpersisted when it is dropped."""

    def work(self) -> Work:
        modules = {tasks.definition(task.name).function.__module__ for task in self.chain}
        return Work(self.opener, self.chain, sorted(modules))

    def through(self, ending: Callable[[int, Iterable[Any]], Iterable[Any]]) -> "RDD[Any]":
        """The RDD that one of `work()`'s methods yields."""
        elements = self.elements()
        return elements.mapPartitionsWithIndex(bridge.shipped(elements.context, ending))

    def records(self) -> "RDD[Any]":
        return self.through(self.work().records)
