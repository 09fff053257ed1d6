"""Keep what the installed release stores, as VERSION.tar.xz: python -m tests.stored.make"""

import contextlib
import os
import random
import tarfile
import tempfile
from pathlib import Path

import orebody
from orebody.cli.app import run
from orebody.engines.checkpoint import events
from tests.boinc.double import KEY, Double
from tests.stored.jobs import (
    CHECKPOINTED,
    MEMORY,
    MODELS_SINCE_0_3,
    ON_BOINC,
    RESULTS_SINCE_0_3,
    SAVED,
)


def write_inputs():
    rng = random.Random(0)
    names = ["bread", "butter", "café", "eggs", "jam", "milk", "rice", "tea"]
    baskets = [rng.sample(names, rng.randint(2, 5)) for _ in range(60)]
    Path("baskets.txt").write_text("".join(",".join(basket) + "\n" for basket in baskets))
    lines = [f"{order},{item}\n" for order, basket in enumerate(baskets) for item in basket]
    Path("orders.csv").write_text("order,item\n" + "".join(lines))
    points = [f"{rng.gauss(n % 3 * 20, 1):.2f},{rng.gauss(n % 3, 0.1):.2f}\n" for n in range(60)]
    Path("points.csv").write_text("x,y\n" + "".join(points))
    events = [
        f"C{order // 5},2024-01-0{order % 5 + 1},{item},{rng.uniform(1, 9):.2f}\n"
        for order, basket in enumerate(baskets)
        for item in basket
    ]
    Path("events.csv").write_text("customer,day,item,price\n" + "".join(events))


def die_midway(command, ends):
    """Run `command` in a fork that dies at the first event for which `ends` holds."""
    if child := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        return

    def append(path, kind, fields, write=events.append):
        write(path, kind, fields)
        if ends(kind, fields):
            os._exit(9)

    events.append = append
    os._exit(run(command))


def write_checkpoints(name, command):
    command = [*command, *MEMORY, "--threads", "1", "-o", f"{name}.csv", "--checkpoint"]
    assert run([*command, f"{name}-finished"]) == 0
    history = events.read(Path(f"{name}-finished/history.jsonl"))
    done = [(e["key"], e["unit"]) for e in history if "unit" in e and e["state"] == "done"]
    last = done[len(done) * 2 // 3]
    die_midway(
        [*command, f"{name}-interrupted"],
        lambda kind, fields: (fields.get("key"), fields.get("unit")) == last,
    )


def write_ledgers():
    os.environ["OREBODY_BOINC_KEY"] = KEY
    project = Double()
    command = [*ON_BOINC, *MEMORY, "--master", project.url, "-o", "boinc.csv", "--checkpoint"]
    project.volunteer = lambda job: project.honest(job) if job.id == 1 else None
    die_midway(
        [*command, "boinc-interrupted", "--log", os.devnull],
        lambda kind, fields: kind == "batch",
    )
    project.volunteer = project.honest
    assert run([*command, "boinc-finished"]) == 0
    project.close()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name(f"{orebody.__version__}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        for name, command in SAVED.items():
            assert run([*command, name, *MEMORY]) == 0
        for name, command in RESULTS_SINCE_0_3.items():
            assert run([*command, "-o", name, *MEMORY]) == 0
        for name, command in MODELS_SINCE_0_3.items():
            outputs = ["--save-model", name, "--labels", f"{name}.csv"]
            assert run([*command, "-k", "3", *outputs, *MEMORY]) == 0
        for name, command in CHECKPOINTED.items():
            write_checkpoints(name, command)
        write_ledgers()
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(".", filter=anonymous)
