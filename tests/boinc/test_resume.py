"""Stopping the submitter and coming back."""

import os
import subprocess
import sys

import pytest

import orebody as ob
from orebody.engines.boinc.engine import Boinc
from orebody.engines.boinc.ledger import Ledger, read_stages
from orebody.engines.boinc.transport import Transport
from tests.boinc import toy
from tests.boinc.double import Double

GROUPS, SUMS = [[1, 2], [3], [4, 5, 6]], [[33], [33], [153]]
OPERATIONS = [
    "query_batch",
    "create_batch",
    "query_files",
    "upload_files",
    "submit_batch",
    "retire_batch",
]


def sent_once(project):
    """One batch, retired, of one job a unit, on files that were uploaded once."""
    batches = [(len(batch.jobs), batch.state, batch.aborted) for batch in project.batches.values()]
    return batches == [(3, 4, False)] and len(project.uploads) == 4


@pytest.fixture
def stopped(boinc, project):
    """A checkpoint with one unit done and two at the project."""
    project.volunteer = lambda job: project.honest(job) if job.id == 1 else None
    with pytest.raises(ob.EngineError, match="stalled"):
        toy.run(boinc(timeout=0.2), GROUPS)
    project.volunteer = project.honest


@pytest.mark.parametrize("operation", [*OPERATIONS, "query_job"])
def test_a_submitter_killed_as_a_call_acts_sends_nothing_twice(boinc, project, tmp_path, operation):
    program = (
        "import sys; from tests.boinc import toy; from orebody.engines.boinc.engine import Boinc\n"
        f"toy.run(Boinc(sys.argv[1], sys.argv[2], poll=0.01), {GROUPS})"
    )

    def kill(name, answer):
        reply = answer()
        if name == operation:
            submitter.kill()
        return reply

    project.layout, project.intercept = "kept", kill
    submitter = subprocess.Popen([sys.executable, "-c", program, project.url, tmp_path / "job"])
    assert submitter.wait(60) == -9
    project.intercept = lambda name, answer: answer()
    assert toy.run(boinc(), GROUPS) == SUMS
    assert sent_once(project)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_ctrl_c_before_a_call_sends_nothing_twice(boinc, project, monkeypatch, operation):
    def interrupt(self, page, name, *rest, call=Transport.call):
        if name == operation:
            raise KeyboardInterrupt
        return call(self, page, name, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Transport, "call", interrupt)
        toy.run(boinc(), GROUPS)
    assert toy.run(boinc(), GROUPS) == SUMS
    assert sent_once(project)


def test_a_submission_that_an_earlier_request_beat_is_no_failure(boinc, project):
    project.intercept = lambda name, answer: (
        [answer(), answer()][1] if name == "submit_batch" else answer()
    )
    assert toy.run(boinc(), GROUPS) == SUMS
    assert sent_once(project)


def test_a_submission_that_failed_halfway_is_completed(boinc, project):
    def half(name, answer):
        reply = answer()
        if name == "submit_batch" and project.calls.count(name) == 1:
            project.batches[1].state = 0
            del project.jobs[project.batches[1].jobs.pop().id]
            return "<error><error_msg>create_work failed: lost connection</error_msg></error>"
        return reply

    project.intercept = half
    assert toy.run(boinc(), GROUPS) == SUMS
    assert sent_once(project)


def test_a_finished_job_needs_no_project(boinc, project):
    toy.run(boinc(), GROUPS)
    project.urls.clear()
    assert toy.run(boinc(), GROUPS) == SUMS
    assert project.urls == []


def test_a_damaged_output_is_redone_alone(boinc, project, tmp_path):
    toy.run(boinc(), GROUPS)
    os.truncate(next((tmp_path / "job/boinc/outputs").iterdir()), 60)
    assert toy.run(boinc(), GROUPS) == SUMS
    assert [len(batch.jobs) for batch in project.batches.values()] == [3, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"id": 1', '"id": 2', "damaged"), ("]}", "", "damaged"), ('t": 1,', 't": 9,', "version")],
)
def test_a_damaged_record_is_refused(stopped, boinc, project, tmp_path, old, new, message):
    (record,) = (tmp_path / "job/boinc/stages").iterdir()
    record.write_text(record.read_text().replace(old, new))
    with pytest.raises(ob.CheckpointError, match=message):
        toy.run(boinc(), GROUPS)
    record.unlink()
    assert toy.run(boinc(), GROUPS) == SUMS
    assert len(project.batches[2].jobs) == 2


@pytest.mark.parametrize("change", [{"memory": "1GB"}, {"partitions": 9}, {"slots": 3}])
def test_settings_that_would_cut_other_units_are_refused(stopped, boinc, change):
    with pytest.raises(ob.CheckpointError, match=next(iter(change))):
        toy.run(boinc(**change), GROUPS)


def test_batch_ids_are_never_used_at_another_project(stopped, tmp_path):
    other = Double()
    engine = Boinc(other.url, tmp_path / "job")
    for use in (engine.cancel, lambda: toy.run(engine, GROUPS)):
        with pytest.raises(ob.CheckpointError, match="has batches at"):
            use()
    other.close()
    assert other.urls == []


def test_a_batch_id_that_the_project_gave_to_another_batch_is_left_alone(
    stopped, boinc, project, said
):
    project.batches[1].name = "another"
    assert toy.run(boinc(), GROUPS) == SUMS
    assert [(len(batch.jobs), batch.state) for batch in project.batches.values()] == [
        (3, 1),
        (2, 4),
    ]


def test_cancelling_aborts_the_batch_and_keeps_what_came_back(stopped, boinc, project, tmp_path):
    assert boinc().cancel() == [1]
    assert (project.batches[1].aborted, project.batches[1].state) == (True, 4)
    states = [unit.state for unit in read_stages(tmp_path / "job")[0].units]
    assert states == ["done", "waiting", "waiting"]
    assert boinc().cancel() == []
    assert toy.run(boinc(), GROUPS) == SUMS
    assert len(project.batches[2].jobs) == 2


def test_cancelling_is_refused_while_the_job_runs(stopped, boinc, tmp_path):
    with Ledger(tmp_path / "job").locked(), pytest.raises(ob.CheckpointError, match="Stop it"):
        boinc().cancel()


def test_a_batch_that_the_operator_aborted_is_not_sent_again_unasked(stopped, boinc, project):
    project.batches[1].state, project.volunteer = 3, lambda job: 202
    with pytest.raises(ob.EngineError, match="Batch 1 was aborted"):
        toy.run(boinc(), GROUPS)
    assert len(project.batches) == 1
    project.volunteer = project.honest
    assert toy.run(boinc(), GROUPS) == SUMS
