"""The checkpoint journal and the log."""

import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orebody as ob
from orebody._support import progress
from orebody.cli.app import run
from orebody.engines import code
from orebody.engines.checkpoint.history import read_status
from orebody.engines.tasks import SharedState
from orebody.patterns.jobs import MINING
from tests.engines import probes, programs
from tests.engines.probes import Uncut, numbers, values


class Job:
    """Adds 1 to some numbers, under a checkpoint, and tells which units ran."""

    def __init__(self, folder):
        self.folder, self.runs, self.trap = folder / "job", folder / "runs", folder / "trap"

    def __call__(self, source=None, options=None, shared=None, make=ob.Local, **settings):
        self.runs.unlink(missing_ok=True)
        source = source or numbers(6)
        engine = make(checkpoint=self.folder, **settings)
        task = probes.add({"by": 1, "runs": str(self.runs), "trap": str(self.trap)}, shared or {})
        with engine.job(MINING, options or {"min_count": 2}, source):
            return values(engine.collect(engine.map(task, engine.load(source))))

    def ran(self):
        return sorted(map(int, probes.marks(self.runs)))

    def unit(self, name):
        [path] = self.folder.glob(f"stages/*/{name}.unit")
        return path

    def states(self):
        [stage] = read_status(self.folder).stages
        return [unit.state for unit in stage.units.values()]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize("source", [numbers(6), Uncut(6)])
def test_a_resumed_job_redoes_only_unfinished_units(job, source):
    job.trap.write_text("3")
    with pytest.raises(ob.InputError):
        job(source, threads=1)
    first = job.ran()
    assert first[:3] == [0, 1, 2]
    assert read_status(job.folder).state == "failed"
    assert job.states()[:4] == ["done", "done", "done", "failed"]
    job.trap.unlink()
    assert job(source, threads=2) == [1, 2, 3, 4, 5, 6]
    assert sorted(first + job.ran()) == [0, 1, 2, 3, 4, 5]
    assert read_status(job.folder).state == "done"


def test_a_finished_split_is_not_read_again(job, tmp_path):
    source = Uncut(3, tmp_path / "reads")
    assert job(source) == job(source) == [1, 2, 3]
    assert probes.marks(source.reads) == ["read"]


def test_a_damaged_missing_or_misplaced_unit_is_redone(job, make_engine):
    expected = job(make=make_engine)
    data = job.unit("0.0").read_bytes()
    job.unit("0.0").write_bytes(data[:-50] + bytes([data[-50] ^ 1]) + data[-49:])
    job.unit("1.0").write_bytes(b"")
    job.unit("2.0").unlink()
    shutil.copy(job.unit("4.0"), job.unit("3.0"))
    assert job.states() == ["damaged"] * 4 + ["done"] * 2
    assert job(make=make_engine) == expected
    assert job.ran() == [0, 1, 2, 3]
    assert job.states() == ["done"] * 6


def test_no_damage_to_any_file_changes_the_answer(job, tmp_path):
    expected = job(Uncut(3))
    pristine = shutil.copytree(job.folder, tmp_path / "pristine")
    names = sorted(path.relative_to(pristine) for path in pristine.rglob("*.*"))

    @settings(max_examples=150)
    @given(st.sampled_from(names), st.floats(0, 1), st.integers(0, 400), st.binary(max_size=9))
    def damage(name, where, cut, pasted):
        shutil.copytree(pristine, job.folder, dirs_exist_ok=True)
        data = (pristine / name).read_bytes()
        at = int(where * len(data))
        (job.folder / name).write_bytes(data[:at] + pasted + data[at + cut :])
        try:
            read_status(job.folder)
            assert job(Uncut(3)) == expected
        except ob.CheckpointError:
            assert name.name == "checkpoint.json"

    damage()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": numbers(7)}, "the input has changed"),
        ({"options": {"min_count": 3}}, "min_count was 2 and is now 3"),
        ({"options": {"min_count": 2, "baskets": [[";"]]}}, "job: the input is read with other"),
        ({"partitions": 4}, "partitions was not set and is now 4"),
        ({"memory": "333MB"}, 'memory was .* and is now "333MB"'),
    ],
)
def test_a_changed_job_is_refused_and_harms_nothing(job, change, message):
    expected = job()
    with pytest.raises(ob.CheckpointError, match=message):
        job(**change)
    assert job() == expected and not job.ran()


def test_another_version_takes_the_job_over_but_never_its_units(job, make_engine, monkeypatch):
    expected = job(options={"min_count": 2, "gone": 1, "baskets": [[1]]}, make=make_engine)
    with monkeypatch.context() as patch, progress.listening(heard := probes.Heard()):
        patch.setattr(code, "release", lambda: "9.9")
        with pytest.raises(ob.CheckpointError, match="min_count was 2 and is now 3"):
            job(options={"min_count": 3}, make=make_engine)
        for ran in (6, 0):
            assert job(options={"min_count": 2, "baskets": [[2]]}, make=make_engine) == expected
            assert len(job.ran()) == ran and job.states() == ["done"] * 6
    assert "Another version of Orebody began" in heard.notes[0]
    assert job(options={"min_count": 2, "gone": 1, "baskets": [[1]]}, make=make_engine) == expected
    assert not job.ran()


def test_shared_arrays_identify_a_stage_and_functions_are_never_trusted(job):
    assert job(shared={"by": np.array([10]), "cache": SharedState()})[0] == 10
    assert job(shared={"by": np.array([20])})[0] == 20
    assert job(shared={"by": np.array([10])})[0] == 10 and not job.ran()
    for _ in range(2):
        assert job(shared={"function": len})[0] == 1 and len(job.ran()) == 6


def test_work_that_follows_a_function_is_resumed_if_the_function_gave_the_same(job, make_engine):
    def run(made):
        job.runs.unlink(missing_ok=True)
        engine = make_engine(checkpoint=job.folder)
        function = probes.call({}, {"function": lambda part, context: [probes.table(x=[made])]})
        with engine.job(MINING, {}, numbers(1)):
            cached = engine.cache(engine.map(function, engine.load(numbers(1))))
            return values(engine.collect(engine.map(probes.add({"runs": str(job.runs)}), cached)))

    assert (run(5), job.ran()) == ([5], [5])
    assert (run(5), job.ran()) == ([5], [])
    assert (run(6), job.ran()) == ([6], [6])


def test_a_unit_that_was_told_to_stop_is_not_kept(tmp_path):
    def first_tables(count):
        engine = ob.Local(checkpoint=tmp_path / "job")
        with engine.job(MINING, {}, numbers(1)):
            parts = engine.collect(engine.map(probes.until_stopped(), engine.load(numbers(1))))
            taken = [next(parts) for _ in range(count)]
            parts.close()
            return values(taken)

    assert first_tables(1) == [0]
    assert [path.suffix for path in tmp_path.glob("job/stages/*/0.0*")] == []
    assert first_tables(1) == [0]


def test_a_lazy_result_is_journaled_after_its_job_and_leaves_the_folder_free(job):
    engine = ob.Local(checkpoint=job.folder)
    with engine.job(MINING, {}, numbers(2)), engine.job(MINING, {"inner": 1}, numbers(3)):
        lazy = engine.map(probes.add({"runs": str(job.runs)}), engine.load(numbers(2)))
    with ob.Local(checkpoint=job.folder).job(MINING, {}, numbers(2)):
        pass
    assert values(engine.collect(lazy)) == values(engine.collect(lazy)) == [0, 1]
    assert job.ran() == [0, 1]


def test_two_runs_cannot_share_a_folder_and_a_killed_one_frees_it(job, tmp_path):
    holder = f"""
        with ob.Local(checkpoint={str(job.folder)!r}).job(MINING, {{"min_count": 2}}, numbers(6)):
            print(flush=True)
            time.sleep(60)
    """
    with programs.start(holder, tmp_path / "tmp") as other:
        try:
            other.stdout.readline()
            assert read_status(job.folder).state == "running"
            with pytest.raises(ob.CheckpointError, match="in use by another run"):
                job()
        finally:
            other.kill()
    assert read_status(job.folder).state == "interrupted"
    assert job() == [1, 2, 3, 4, 5, 6]


def test_a_folder_of_other_files_or_a_newer_format_is_refused(job):
    job.folder.mkdir()
    (job.folder / "thesis.tex").touch()
    with pytest.raises(ob.CheckpointError, match="holds other files"):
        job()
    assert [path.name for path in job.folder.iterdir()] == ["thesis.tex"]
    (job.folder / "checkpoint.json").write_text('{"format": 2}')
    with pytest.raises(ob.CheckpointError, match="has format 2"):
        job()


def test_a_full_disk_keeps_what_was_finished(job, tmp_path):
    program = f"""
        import resource
        engine = ob.Local(checkpoint={str(job.folder)!r}, threads=1)
        source = Units([table(x=[1]), table(x=np.arange(10**6))])
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        try:
            with engine.job(MINING, {{}}, source):
                engine.cache(engine.map(add(), engine.load(source)))
        except ob.CheckpointError as error:
            print(error)
    """
    assert "the disk is full" in programs.run(program, tmp_path / "tmp")
    assert job.states() == ["done", "failed"]
    assert not list(job.folder.rglob("*.partial"))


def test_the_log_is_json_lines(make_engine, tmp_path):
    engine = make_engine(log=tmp_path / "log")
    with engine.job(MINING, {"top": 5}, numbers(2)), pytest.warns(ob.OrebodyWarning):
        list(engine.collect(engine.map(probes.warn(), engine.load(numbers(2)))))
    events = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert (events[0]["event"], events[0]["options"]) == ("job", {"top": 5})
    assert (events[-1]["event"], events[-1]["state"]) == ("job", "done")
    assert {e["unit"] for e in events if e["event"] == "unit" and e["state"] == "done"} == {
        "0.0",
        "1.0",
    }
    assert {e["text"] for e in events if e["event"] == "warning"} == {"about 0", "about 1"}


def test_a_log_that_cannot_be_written_stops_the_job_before_it_starts(tmp_path):
    engine = ob.Local(log=tmp_path / "absent" / "log")
    with pytest.raises(ob.OutputError, match="Cannot write the log"), engine.job(MINING, {}):
        pytest.fail("the job started")


def test_status_lists_stages_and_units(job, capsys):
    job.trap.write_text("1")
    with pytest.raises(ob.InputError):
        options = {"min_count": 2, "with_items": ["a", "b"], "pruned": True, "top": None}
        job(options={**options, "baskets": [["a:task", {}]]}, threads=1, memory="999MB")
    assert run(["status", str(job.folder)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Job: mining, failed"
    assert lines[1] == "Options: min count 2; with items a, b; pruned; engine Local; memory 999MB"
    assert lines[3].startswith("Stage 1, Adding: failed; units: 1 done, 1 failed, 4 waiting;")
    assert re.fullmatch(r"  0\.0  done +\d\.\d{3} s  started \d{4}-.* UTC", lines[4])


def test_status_refuses_a_folder_that_is_no_checkpoint(tmp_path, capsys):
    assert run(["status", str(tmp_path)]) == 1
    assert "is not a checkpoint" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
