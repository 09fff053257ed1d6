"""Small tasks and sources that show what an engine does."""

import os
import signal
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody import errors
from orebody._support import progress
from orebody._support.arrays import to_arrow, to_numpy
from orebody.engines.sources import Units
from orebody.engines.tasks import task


def table(**columns):
    return pa.table({name: to_arrow(np.asarray(values)) for name, values in columns.items()})


def numbers(count):
    """A source of `count` partitions, each holding its own number."""
    return Units([table(x=[number]) for number in range(count)])


def values(parts):
    return [value for part in parts for value in part.table["x"].to_pylist()]


def first(part):
    return part.table["x"][0].as_py()


class Uncut(NamedTuple):
    """One split that yields `count` tables, as a compressed file does."""

    count: int
    reads: Path | None = None

    def splits(self, partition_bytes, partitions):
        return [self]

    def fingerprint(self):
        return f"uncut {self.count}"

    def read(self):
        if self.reads:
            mark(self.reads, "read")
        return (table(x=[number]) for number in range(self.count))


def mark(path, text):
    with Path(path).open("a") as file:
        file.write(f"{text}\n")


def marks(path):
    return Path(path).read_text().split() if Path(path).exists() else []


@task("probes:add", stage="Adding")
def add(part, context):
    """Adds `by`. Marks each run in the file `runs`, and fails at the number in the file `trap`."""
    if "trap" in context.params and str(first(part)) in marks(context.params["trap"]):
        raise errors.InputError(f"trapped at {first(part)}")
    if "runs" in context.params:
        mark(context.params["runs"], first(part))
    time.sleep(context.params.get("seconds", 0))
    by = context.shared.get("by", context.params.get("by", 0))
    yield table(x=to_numpy(part.table["x"].chunk(0)) + by)


@task("probes:flatten", stage="Flattening")
def flatten(part, context):
    yield table(x=part.table["items"].chunk(0).flatten().to_pylist())


@task("probes:repeat", stage="Repeating")
def repeat(part, context):
    """Yields `times` tables of `rows` rows."""
    for _ in range(context.params["times"]):
        yield table(x=np.full(context.params.get("rows", 1), first(part)))


@task("probes:scatter", stage="Scattering")
def scatter(part, context):
    """Yields random keys, with a list column that says where each row came from."""
    rows = context.params["rows"]
    keys = np.random.default_rng(first(part)).integers(context.params["groups"], size=rows)
    if context.params["sorted"]:
        keys.sort()
    serials = first(part) * rows + np.arange(rows)
    offsets = to_arrow(np.arange(rows + 1, dtype=np.int32) * 2)
    lists = pa.ListArray.from_arrays(offsets, to_arrow(np.repeat(serials, 2)))
    yield table(key=keys, x=serials).append_column("twice", lists)


@task("probes:call", stage="Calling")
def call(part, context):
    """Runs a test's own function."""
    yield from context.shared["function"](part, context) or [part.table]


@task("probes:until_stopped", stage="Waiting")
def until_stopped(part, context):
    """Yields its input, and returns as a kernel does when it sees the stop flag."""
    yield part.table
    while not context.stop[0]:
        time.sleep(0.001)


@task("probes:fail", stage="Failing")
def fail(part, context):
    raise context.shared["error"]


@task("probes:warn", stage="Warning")
def warn(part, context):
    progress.warn(f"about {first(part)}")
    yield part.table


@task("probes:kill_executor", stage="Dying")
def kill_executor(part, context):
    """Kills the Spark executor that runs it, unless the file `killed` says that one has been."""
    import psutil

    if not marks(context.params["killed"]):
        executor = next(p for p in psutil.Process().parents() if p.name() == "java")
        assert any("CoarseGrainedExecutorBackend" in word for word in executor.cmdline())
        mark(context.params["killed"], executor.pid)
        os.kill(executor.pid, signal.SIGKILL)
        threading.Event().wait(1)
    yield part.table


class WiderTypeError(errors.InputError):
    pass


class Heard(progress.Listener):
    def __init__(self):
        self.advances, self.events, self.notes = [], [], []

    def note(self, text):
        self.notes.append(text)

    def advance(self, stage, done, total):
        self.advances.append((stage, done, total))

    def event(self, kind, fields):
        self.events.append((kind, fields))

    def spilled(self):
        return sum(fields["bytes"] for kind, fields in self.events if kind == "spill")


def summed(tables):
    """A way to combine tables."""
    return table(x=[sum(value for each in tables for value in each["x"].to_pylist())])
