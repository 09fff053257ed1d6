"""Tasks that users define, and what becomes of a task that is told to stop."""

import numpy as np
import pytest

import orebody as ob
from orebody.engines import code, tasks
from orebody.engines.protocol import Partition
from orebody.patterns.jobs import MINING
from tests.engines import probes
from tests.engines.probes import numbers, table, values

CELL = """
from orebody.engines.tasks import task
from tests.engines.probes import first, mark, table

STEP = {step}

def moved(number):
    return number + STEP

@task("notebook:move", stage="moving")
def move(part, context):
    mark(context.params["runs"], "ran")
    yield table(x=[moved(first(part))])
"""


def run_cell(text):
    """As in a notebook or a script, what it defines cannot be imported."""
    exec(text, cell := {"__name__": "__main__"})
    return cell


def test_a_notebooks_task_runs_resumes_and_is_redone_once_edited(make_engine, tmp_path):
    def job(step):
        (runs := tmp_path / "runs").unlink(missing_ok=True)
        move = run_cell(CELL.format(step=step))["move"]({"runs": str(runs)})
        engine, source = make_engine(checkpoint=tmp_path / "job"), numbers(2)
        with engine.job(MINING, {}, source):
            moved = values(engine.collect(engine.map(move, engine.load(source))))
        return moved, len(probes.marks(runs))

    assert job(10) == ([10, 11], 2)
    assert job(10) == ([10, 11], 0)
    assert job(20) == ([20, 21], 2)


@pytest.mark.parametrize(
    "cell",
    [
        "def f(*, step={0}): return step",
        "import functools\n@functools.cache\ndef g(): return {0}\ndef f(): return g()",
        "import numba\n@numba.njit\ndef g(): return {0}\ndef f(): return g()",
        "import numpy\nSTEP = numpy.int64({0})\ndef f(): return STEP",
        "LOW, HIGH = (None, 5, None)[{0} :][:2]\ndef f(): return LOW, HIGH",
    ],
)
def test_an_edit_is_noticed_wherever_a_notebook_keeps_the_number(cell):
    first, again, edited = (code.function_digest(run_cell(cell.format(n))["f"]) for n in (0, 0, 1))
    assert first == again != edited


def test_one_name_cannot_stand_for_two_functions():
    with pytest.raises(ob.UsageError, match=r"taken by tests\.engines\.probes\.add"):
        run_cell(CELL.format(step=1).replace("notebook:move", "probes:add"))
    assert tasks.definition("probes:add") is probes.add


def yields_half(part, context):
    context.stop[0] = 1
    yield part.table


def returns_early(part, context):
    context.stop[0] = 1
    return iter(())


def trips(part, context):
    context.stop[0] = 1
    raise IndexError


@pytest.mark.parametrize("function", [yields_half, returns_early, trips])
def test_a_stopped_task_neither_yields_nor_seems_to_finish(function):
    chain = [probes.call({}, {"function": function}), probes.add()]
    outputs = tasks.run_chain(chain, Partition((0,), table(x=[1])), np.zeros(1, np.uint8))
    with pytest.raises(tasks.Stopped):
        next(outputs)
