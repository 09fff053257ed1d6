"""Whole commands that are killed, starved or run side by side. Each ends right, or says why not."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import orebody as ob
from orebody.cli.app import run
from tests.engines import programs

KILLS = int(os.environ.get("OREBODY_TEST_KILLS", 12))


@pytest.fixture(scope="module")
def baskets(tmp_path_factory):
    rng = random.Random(8)
    lines = (" ".join(str(int(rng.expovariate(0.04))) for _ in range(9)) for _ in range(6000))
    path = tmp_path_factory.mktemp("input") / "baskets.txt"
    path.write_text("\n".join(lines))
    return path


def kill_and_resume(baskets, folder, kills):
    """Runs in a process of its own, whose forks start with the kernels loaded."""

    folder, rng = Path(folder), random.Random(0)
    output, log = folder / "out" / "sets.csv", folder / "log"
    output.parent.mkdir()

    def command(plan, checkpoint):
        options = ["--min-count", "30", "--algorithm", plan, "--partitions", "6", "--quiet"]
        paths = ["--checkpoint", folder / checkpoint, "--log", log, "-o", output]
        return list(map(str, ["itemsets", baskets, *options, *paths]))

    def units(*states):
        events = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        # Rows are expanded anew each time they are written, which is quicker than storing them.
        kept = [e for e in events if "unit" in e and e["stage"] != "writing out itemsets"]
        found = {(e["key"], e["unit"]) for e in kept if e["state"] in states}
        log.unlink(missing_ok=True)
        return found

    plans, expected, seconds, midway = ["son", "apriori", "eclat"], {}, {}, 0
    for plan in plans:
        for checkpoint in (f"{plan}-cold", f"{plan}-warm"):
            started = time.perf_counter()
            assert run(command(plan, checkpoint)) == 0
        seconds[plan], expected[plan] = time.perf_counter() - started, output.read_bytes()
    for number in range(kills):
        plan = plans[number % 3]
        output.write_bytes(b"earlier")
        units()
        if not (child := os.fork()):
            os._exit(run(command(plan, str(number))))
        time.sleep(rng.uniform(0, 1.3 * seconds[plan]))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        assert output.read_bytes() in (b"earlier", expected[plan])
        finished = units("done")
        assert run(command(plan, str(number))) == 0
        assert output.read_bytes() == expected[plan]
        redone = units("running")
        assert not finished & redone
        midway += bool(finished and redone)
        assert os.listdir(output.parent) == [output.name]  # noqa: PTH208
        assert not list(folder.glob(f"{number}/stages/*/*.partial"))
    print(midway)


def test_a_job_killed_at_any_moment_resumes_and_redoes_nothing_finished(baskets, tmp_path):
    midway = programs.run(
        f"""
        from tests.engines.test_reliability import kill_and_resume
        kill_and_resume({str(baskets)!r}, {str(tmp_path)!r}, {KILLS})
        """,
        tmp_path / "tmp",
    )
    print(f"{midway} of {KILLS} kills fell between the first finished unit and the last")
    assert int(midway) > 0
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_command_and_leaves_nothing(baskets, tmp_path, ending):
    (tmp_path / "tmp").mkdir()
    log, endless = (
        tmp_path / "log",
        "\n".join(" ".join(map(str, random.Random(n).sample(range(90), 60))) for n in range(3000)),
    )
    command = [
        "itemsets",
        "-",
        "--min-count",
        "9",
        "--kind",
        "maximal",
        "--log",
        log,
        "-o",
        tmp_path / "o.csv",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "orebody", *command],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path / "tmp")},
    ) as process:
        try:
            process.stdin.write(endless)
            process.stdin.close()
            while process.poll() is None and not (log.exists() and "searching" in log.read_text()):
                time.sleep(0.05)
            process.send_signal(ending)
            assert process.wait(30) == 128 + ending
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["log", "tmp"]


def test_threads_may_mine_at_once_on_one_engine(baskets):
    engine = ob.Local(partitions=3)

    def mine(case):
        plan, count = case
        sets = ob.frequent_itemsets(
            ob.read_baskets(baskets), min_count=count, algorithm=plan, engine=engine
        )
        return sets.to_arrow(), sets.rules(min_confidence=0.3).to_arrow()

    cases = [(plan, count) for plan in ("son", "apriori", "eclat") for count in (20, 30, 40)]
    with ThreadPoolExecutor(5) as pool:
        together = list(pool.map(mine, cases))
    assert together == list(map(mine, cases))
