"""The two ways that a collection reaches the driver: whole, or added up."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from orebody._support import progress
from orebody.engines import ipc
from orebody.engines.base import fold
from orebody.engines.checkpoint.journal import Journal, journaled
from orebody.engines.checkpoint.keys import derived_key, stage_key
from orebody.engines.memory import MB
from orebody.engines.protocol import Combine, Partition, Position
from orebody.engines.spark import bridge, executor, records
from orebody.engines.spark.collection import Collection, Lease
from orebody.engines.spark.executor import UnitEnd
from orebody.engines.spark.links import Link
from orebody.engines.spark.records import PLACE_BITS, ROW_BYTES, Report

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LARGEST_FETCH = 128 * MB
"""Java holds a job's results twice over, in a heap that may be as small as 512 MB."""
MOST_TOTALS = 8
"""The driver adds up this many, rather than wait for another stage."""
_MOST_ROUNDS = 8


def fetched(link: Link, name: str | None, frame: Callable[[], "DataFrame"]) -> list[pa.RecordBatch]:
    """One Spark job. The rows of some records, in order."""

    def run() -> pa.Table:
        rows = frame()
        if hasattr(type(rows), "toArrow"):
            return rows.toArrow()
        return pa.Table.from_pylist([row.asDict() for row in rows.collect()], records.ARROW)  # 3.5

    table = bridge.act(link, name, run)
    places = table["place"].to_numpy()
    return list(
        (table.sort_by("place") if (places[1:] < places[:-1]).any() else table).to_batches()
    )


def reports_of(
    link: Link, name: str, frame: Callable[[], "DataFrame"]
) -> tuple[dict[int, Report], list[pa.Table]]:
    """Make all of a frame's records. Bring just the tasks' reports, and the driver's tables."""
    reports: dict[int, Report] = {}
    rows = fetched(link, name, lambda: frame().where(records.FOR_DRIVER))
    return reports, [ipc.decode(data) for _, data in records.read(rows, reports)]


def partitions(
    link: Link, parts: Collection, journal: Journal, memory: int
) -> Generator[Partition, None, None]:
    name = parts.stage
    with ExitStack() as stack:
        stage = None
        if journal.enabled and parts.chain:
            key = stage_key(parts.key, parts.chain)
            stage = stack.enter_context(journaled(journal, name, key, None))
        finished = frozenset(stage.all_finished() if stage else ())
        for (position, seconds), outputs in _units(link, name, parts, memory, finished):
            if stage and seconds is None:
                yield from stage.replay(position)
            elif stage and seconds is not None:
                stage.keep(position, outputs, seconds)
            yield from outputs


def total(
    link: Link, parts: Collection, combine: Combine, journal: Journal, memory: int
) -> pa.Table | None:
    """Add the partitions up on the executors.

    With a checkpoint this takes a few rounds, and each round's total is kept as a unit. Its
    position holds the number of Spark's tasks, how many a round takes, and the round's first.
    """
    name = parts.stage

    def add(some: Collection) -> pa.Table | None:
        units = _units(link, name, some.totals(link, combine, MOST_TOTALS), memory)
        return fold((part.table for _, outputs in units for part in outputs), combine)

    if not journal.enabled:
        return add(parts)
    key = derived_key(stage_key(parts.key, parts.chain), "reduce", getattr(combine, "__name__", ""))
    width = count = parts.n_tasks or 1
    if journal.claimed and key:
        width = max(4 * link.slots(), -(-count // _MOST_ROUNDS))
    with journaled(journal, name, key, None) as stage:
        finished = stage.all_finished()
        # A pass that was completed stands, even if the cluster has changed size since.
        for (then, taken), kept in Counter(position[:2] for position in finished).items():
            if kept * taken >= then:
                count, width = then, taken

        def round_total(first: int) -> Iterable[Partition]:
            if (position := (count, width, first)) in finished:
                return stage.replay(position)
            started = time.perf_counter()
            table = add(parts.between(first, first + width))
            outputs = [] if table is None else [Partition(position, table)]
            stage.keep(position, outputs, time.perf_counter() - started)
            return outputs

        rounds = map(round_total, range(0, count, width))
        return fold((part.table for outputs in rounds for part in outputs), combine)


def _units(
    link: Link,
    name: str,
    parts: Collection,
    memory: int,
    finished: frozenset[Position] = frozenset(),
) -> Iterator[tuple[UnitEnd, list[Partition]]]:
    """Each unit with its outputs, in jobs that bring no more than the driver can take.

    The first job brings what fits of the first tasks, which is usually all. Whatever is left is
    made only if it is asked for. It waits on the executors, and comes a stretch at a time.
    """
    room = min(memory, _LARGEST_FETCH)
    after: Position = (-1,)
    if parts.n_tasks is not None:
        width = min(parts.n_tasks, 4 * link.slots())
        first = parts.between(0, width).coalesced
        units = partial(executor.within, room, width, partial(parts.work().units, finished, after))
        try:
            rows = fetched(link, name, lambda: first.through(link, units))
        except bridge.ResultTooLargeError:
            rows, width = [], 0
        whole = True
        for end, outputs in _grouped(records.read(rows)):
            if not (whole := end is not None):
                break
            after = end.position
            yield end, outputs
        if whole and width == parts.n_tasks:
            return
        parts = parts.between(width if whole else 0, parts.n_tasks)
    rest, lease = partial(parts.work().units, finished, after), Lease()
    frame = cache(lambda: link.keep(parts.coalesced.through(link, rest), lease.later))
    reports, _ = reports_of(link, name, frame)
    data = cache(lambda: frame().where(records.FOR_TASKS))
    yield from _grouped(records.read(in_stretches(link, name, data, reports, memory)))


def _grouped(found: Iterable[tuple[Any, bytes]]) -> Iterator[tuple[Any, list[Partition]]]:
    outputs: list[Partition] = []
    for head, data in found:
        if data:
            outputs.append(Partition(head, ipc.decode(data)))
        else:
            yield head, outputs
            outputs = []


def in_stretches(
    link: Link,
    name: str,
    frame: Callable[[], "DataFrame"],
    reports: dict[int, Report],
    memory: int,
) -> Iterator[pa.RecordBatch]:
    """The rows of a frame that Spark keeps."""
    most = min(memory, _LARGEST_FETCH) // ROW_BYTES
    spans = [
        range(task << PLACE_BITS, (task << PLACE_BITS) + report.rows)
        for task, report in sorted(reports.items())
    ]
    done, total = 0, sum(map(len, spans))
    while done < total:
        first, last = _place(spans, done), _place(spans, min(done + most, total) - 1)
        try:
            yield from fetched(link, None, partial(_between, frame, first, last))
        except bridge.ResultTooLargeError:
            if not (most := most // 4):
                raise
        else:
            progress.advance(name, done := min(done + most, total), total)


def _between(frame: Callable[[], "DataFrame"], first: int, last: int) -> "DataFrame":
    return frame().where(f"place between {first} and {last}")


def _place(spans: list[range], row: int) -> int:
    for span in spans:
        if row < len(span):
            break
        row -= len(span)
    return span[row]
