"""A stopped assignment is never used: not by its pass, nor by a later one."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from orebody._support.arrays import frozen
from orebody.clusters import passes
from orebody.clusters.block import PointBlock
from orebody.clusters.model import nearest
from orebody.clusters.points import DriverLimits, SampledPoints
from orebody.clusters.sparse import SparseMatrix, for_kernels
from orebody.clusters.sparse_assignment import SparseAssignment, SparseFrame
from orebody.engines.tasks import Stopped
from tests.clusters import oracle

pytestmark = pytest.mark.kernels

POINTS = oracle.blobs(5000, 3, 7)
FORMS = {
    "dense": frozen(POINTS),
    "sparse": for_kernels(SparseMatrix.from_scipy(sparse.csr_array(POINTS))),
}
VISITS = {
    "add_up": passes.add_up.visit,
    "measure": passes.measure.visit,
    "farthest": lambda block, tracker: passes.farthest.visit(
        block, tracker, np.array([2]), np.zeros(1)
    ),
    "draw": lambda block, tracker: passes.draw_by_cost.visit(
        block, np.ones(1), tracker, np.full(8, 0.01)
    ),
    "predict": lambda block, tracker: nearest(block, tracker.centers),
}

CTRL_C = """
import os, signal, threading, time
import numpy as np, orebody as ob

signal.signal(signal.SIGINT, signal.default_int_handler)
points = np.random.default_rng(0).random((200_000, 8))
def run():
    return ob.kmeans(points, 1000, init="random", max_iter=0)

expected = run()
started = time.perf_counter()
run()
seconds = time.perf_counter() - started
for share in np.linspace(0.2, 0.9, 12):
    try:
        threading.Timer(share * seconds, os.kill, [os.getpid(), signal.SIGINT]).start()
        while True:
            run()
    except KeyboardInterrupt:
        pass
found = run()
assert found.cost == expected.cost and np.array_equal(found.labels, expected.labels)
"""


@pytest.mark.parametrize("warm", [False, True], ids=["first pass", "later pass"])
@pytest.mark.parametrize("visit", VISITS.values(), ids=VISITS)
@pytest.mark.parametrize("values", FORMS.values(), ids=FORMS)
def test_a_stopped_pass_answers_nothing_and_spoils_no_later_one(values, visit, warm):
    block = PointBlock(values, frozen(np.ones(len(POINTS))))
    points = SampledPoints(block, DriverLimits(1 << 30, threads=1))
    tracker = points.tracker(POINTS[7:14])
    if warm:
        visit(block, tracker)
    tracker.aim(POINTS[:7])
    with pytest.raises(Stopped):
        visit(block._replace(stop=np.ones(1, np.uint8)), tracker)
    assert tracker.labels() == []
    np.testing.assert_array_equal(visit(block, tracker), visit(block, points.tracker(POINTS[:7])))


def test_the_sparse_kernel_stops_before_its_next_row():
    block = PointBlock(FORMS["sparse"], stop=np.ones(1, np.uint8))
    assignment = SparseAssignment(POINTS.shape, 7, np.ones(1))
    with pytest.raises(Stopped):
        assignment.update(block, SparseFrame(1.0).targets(POINTS[:7]))
    assert (assignment.labels == 7).all()


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C")
def test_ctrl_c_leaves_the_process_sound():
    subprocess.run([sys.executable, "-c", CTRL_C], check=True, timeout=200)
