"""The worker as a process, with the test in the client's place."""

import importlib
import mmap
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from orebody import worker
from orebody.engines import code, tasks
from orebody.engines.boinc import freeze, unit_files
from orebody.engines.protocol import Partition, Task
from tests.boinc import toy
from tests.boinc.client import until

PROGRAM = (
    f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
    "import tests.boinc.toy; from orebody.worker import main; sys.exit(main())"
)
PARTITION = unit_files.encode_partition(Partition((0,), toy.table([1, 2])))


def task_file(task):
    return unit_files.encode_task(unit_files.TaskFile(task, 1000))


def read(task, data):
    unit = unit_files.unit_id(unit_files.digest(task_file(task)), unit_files.digest(PARTITION))
    return unit_files.decode_output(unit, data)


class Slot:
    def __init__(self, folder, task, program=PROGRAM):
        self.task, self.folder, self.output = task, folder / "slot", folder / "R&D result"
        self.folder.mkdir()
        files = {
            "order_0": task_file(task)[:70],
            "order_1": task_file(task)[70:],
            "partition_0": PARTITION,
        }
        for name, data in files.items():
            (folder / name).write_bytes(data)
            (self.folder / name).write_text(f"<soft_link>../{name}</soft_link>\n")
        (self.folder / "output").write_text("<soft_link>../R&amp;D result</soft_link>\n")
        (self.folder / "boinc_mmap_file").write_bytes(bytes(8192))
        with (self.folder / "boinc_mmap_file").open("r+b") as stream:
            self.memory = mmap.mmap(stream.fileno(), 0)
        self.process = subprocess.Popen([sys.executable, "-c", program], cwd=self.folder)

    def send(self, message):
        self.memory[1 : len(message) + 2] = message.encode() + b"\0"
        self.memory[0] = 1
        until(lambda: not self.memory[0])

    def status(self):
        until(lambda: self.memory[5120])
        text = self.memory[5121:6144].partition(b"\0")[0].decode()
        self.memory[5120] = 0
        return {name: float(value) for name, value in re.findall(r"<(\w+)>([^<]+)", text)}

    def working(self):
        """The process that computes, once it has reported progress."""
        until(lambda: self.status()["fraction_done"] == 0.25)
        (child,) = psutil.Process(self.process.pid).children()
        return child

    def finished(self):
        return (self.folder / "boinc_finish_called").exists()


@pytest.fixture
def start(tmp_path):
    slots = []
    yield lambda task: slots.append(Slot(tmp_path, task)) or slots[-1]
    for slot in slots:
        slot.process.kill()
        slot.process.wait()


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_follows_links_and_writes_the_same_bytes_as_any_other_run(start):
    slot = start(toy.ADD)
    assert (slot.process.wait(60), slot.finished(), slot.status()["fraction_done"]) == (0, True, 1)
    assert slot.output.read_bytes() == worker.compute(task_file(toy.ADD), PARTITION)
    assert read(toy.ADD, slot.output.read_bytes()).tables == [toy.table([33])]


def test_it_reports_its_time_and_obeys_suspend_and_resume(start):
    slot = start(toy.spin())
    child = slot.working()
    until(lambda: slot.status()["current_cpu_time"] > 0)
    slot.send("<suspend/>")
    until(lambda: child.status() == psutil.STATUS_STOPPED)
    (slot.folder / "go").touch()
    for _ in range(3):
        slot.status()
    assert not slot.output.exists()
    slot.send("<resume/>")
    assert (slot.process.wait(60), slot.finished()) == (0, True)


@pytest.mark.parametrize(("message", "status"), [("<quit/>", 0), ("<abort/>", 194)])
def test_it_obeys_quit_and_abort_even_while_suspended(start, message, status):
    slot = start(toy.spin())
    child = slot.working()
    slot.send("<suspend/>")
    slot.send(message)
    assert (slot.process.wait(60), gone(child)) == (status, True)
    assert not slot.finished() and not slot.output.exists()


@pytest.mark.parametrize("message", ["<resume/>", "<suspend/>"])
def test_killing_it_leaves_no_process_behind(start, message):
    slot = start(toy.spin())
    child = slot.working()
    slot.send(message)
    until(lambda: (child.status() == psutil.STATUS_STOPPED) == (message == "<suspend/>"))
    slot.process.kill()
    until(lambda: gone(child))


@pytest.mark.parametrize(
    ("edit", "agrees"),
    [(lambda text: text.replace(b"\n", b"\r\n"), True), (lambda text: text + b"x = 1\n", False)],
    ids=["line endings", "code"],
)
def test_it_refuses_a_submitter_whose_kernels_rest_on_other_source(tmp_path, edit, agrees):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(worker.__file__).parent, tmp_path / "orebody", ignore=ignored)
    (copy / "_support/jit.py").write_bytes(edit((copy / "_support/jit.py").read_bytes()))
    slot = Slot(tmp_path, toy.ADD, f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{PROGRAM}")
    assert slot.process.wait(60) == 0
    error = read(toy.ADD, slot.output.read_bytes()).error
    assert error is None if agrees else "Install a kit made by the submitter" in str(error)


def test_it_registers_every_portable_task_with_only_the_libraries_that_are_frozen():
    """A miner that fails here lacks its line in `worker.register_tasks`."""
    for source in code.sources():
        if "portable=True" in source.read_text("utf-8"):
            path = source.relative_to(Path(worker.__file__).parents[1]).with_suffix("")
            importlib.import_module(".".join(path.parts))
    portable = [name for name, task in tasks._registry.items() if task.portable and task.built_in]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({freeze.UNUSED_MODULES}))\n"
        "from orebody import worker; worker.register_tasks()\n"
        f"from orebody.engines import tasks; [*map(tasks.definition, {portable})]"
    )
    assert len(portable) >= 3
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_crash_comes_back_inside_the_output(start):
    slot = start(toy.fail({"how": 2}))
    assert (slot.process.wait(60), slot.finished()) == (0, True)
    assert "ended with code -9" in str(read(slot.task, slot.output.read_bytes()).error)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (toy.negate.name, "not one that volunteers run"),
        ("nowhere:x", "No task is named"),
        ("os:system", "No task is named"),
        (7, "malformed"),
    ],
)
def test_it_runs_only_portable_tasks(name, message):
    output = read(Task(name), worker.compute(task_file(Task(name)), PARTITION))
    assert output.tables == [] and message in str(output.error)
