"""Small tasks that need no kernels, so that the engine can be tested apart from mining."""

import os
import signal

import numpy as np
import pyarrow as pa

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.sources import Units
from orebody.engines.tasks import task
from orebody.errors import TooLargeError
from orebody.patterns.jobs import MINING


def table(values):
    return pa.Table.from_arrays([to_arrow(np.asarray(values, np.int64))], ["x"])


def numbers(rows):
    return to_numpy(one_chunk(rows["x"]))


def _one_number(call, part, outputs):
    return [len(numbers(rows)) for rows in outputs] == [1]


@task("tests.boinc.toy:add", stage="Adding", portable=True, plausible=_one_number)
def add(part, context):
    yield table(
        [np.append(numbers(part.table) * context.params["scale"], context.shared["more"]).sum()]
    )


@task("tests.boinc.toy:halve", stage="Halving", portable=True)
def halve(part, context):
    yield part.table.slice(0, 1)
    yield part.table.slice(1)


@task("tests.boinc.toy:fail", stage="Failing", portable=True)
def fail(part, context):
    if context.params["how"] == 0:
        raise TooLargeError("Too many candidates.")
    if context.params["how"] == 1:
        raise ZeroDivisionError("by \x1b[2Jnothing")
    os.kill(os.getpid(), signal.SIGKILL)
    yield


@task("tests.boinc.toy:spin", stage="Spinning", portable=True)
def spin(part, context):
    """Works until a file named `go` appears."""
    context.report(0.25)
    while not os.path.exists("go"):  # noqa: PTH110
        np.ones(1000).sum()
    yield part.table


@task("tests.boinc.toy:negate", stage="Negating")
def negate(part, context):
    yield table(-numbers(part.table))


ADD = add({"scale": 10}, {"more": np.array([1, 2])})


def run(engine, groups, call=ADD):
    """The numbers of each table that `call` makes of the groups."""
    source = Units([table(group) for group in groups])
    with engine.job(MINING, {}, source):
        parts = engine.collect(engine.map(call, engine.load(source)))
        return [numbers(part.table).tolist() for part in parts]
