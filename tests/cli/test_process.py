"""What only a real process shows: imports, terminals, signals and pipes."""

import os
import pty
import resource
import signal
import subprocess
import sys
import time

import pytest

import orebody as ob

OREBODY = [sys.executable, "-m", "orebody"]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """One basket, whose 2**n - 1 itemsets take as long to write as a test needs."""
    folder = tmp_path_factory.mktemp("wide")

    def arguments(items):
        (path := folder / f"{items}.csv").write_text(",".join(f"item {n}" for n in range(items)))
        return ["itemsets", path, "--min-count", "1"]

    subprocess.run([*OREBODY, *arguments(10)], check=True, capture_output=True)
    return arguments


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "orebody", *arguments]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_loads_nothing_heavy():
    for arguments in (["--help"], ["itemsets", "--help"], ["--version"]):
        modules = imported(*arguments)
        assert "cyclopts" in modules
        assert not modules & {"numba", "numpy", "pyarrow", "duckdb"}


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_mining_a_basket_file_loads_no_table_library(wide, tmp_path, output):
    modules = imported(*wide(3), "-o", tmp_path / output)
    assert "numba" in modules
    assert not modules & {"duckdb", "sqlglot", "pandas", "polars", "scipy.sparse"}


@pytest.mark.parametrize(("memory", "used"), [("1GB", False), ("2GB", True)])
def test_arrows_own_allocator_is_unused_under_a_tight_limit(wide, tmp_path, memory, used):
    program = (
        "import os, sys; from orebody.cli.app import run; assert run(sys.argv[1:]) == 0\n"
        "assert 'ARROW_DEFAULT_MEMORY_POOL' not in os.environ\n"
        "import pyarrow; print(pyarrow.mimalloc_memory_pool().max_memory())"
    )
    words = [*wide(3), "-o", tmp_path / "out.parquet", "--memory", memory]
    assert bool(int(subprocess.check_output([sys.executable, "-c", program, *words]))) == used


def test_version_and_unknown_commands():
    assert ob.__version__ in subprocess.check_output([*OREBODY, "--version"], text=True)
    unknown = subprocess.run([*OREBODY, "itemset"], capture_output=True, text=True)
    assert unknown.returncode == 2
    assert "itemsets" in unknown.stderr


def test_a_terminal_gets_a_short_table(wide):
    reader, terminal = pty.openpty()
    subprocess.run([*OREBODY, *wide(6)], stdout=terminal, stderr=subprocess.DEVNULL, check=True)
    lines = os.read(reader, 1 << 16).decode().splitlines()
    os.close(reader), os.close(terminal)
    assert lines[0].split() == ["items", "count", "support"]
    assert lines[22:] == ["... and 43 more rows"]


def test_a_closed_pipe_ends_quietly(wide):
    command = [*OREBODY, *wide(24), "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"items,count,support\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_while_writing_leaves_the_earlier_file(wide, tmp_path, number, status):
    if number == signal.SIGKILL and sys.platform != "linux":
        pytest.skip("only Linux has files without a name")
    (output := tmp_path / "out.txt.gz").write_text("earlier")
    reader, terminal = pty.openpty()
    with subprocess.Popen([*OREBODY, *wide(26), "-o", output], stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"Writing [" not in shown:
            shown += os.read(reader, 4096)
        process.send_signal(number)
        assert process.wait() == status
    os.close(reader)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(output, "earlier")]


def test_a_write_that_fails_midway_leaves_nothing(wide, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    command = [*OREBODY, *wide(16), "-o", tmp_path / "out.csv"]
    done = subprocess.run(command, preexec_fn=limit_files, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Error: Cannot write" in done.stderr
    assert not list(tmp_path.iterdir())


def closing(streams, *arguments):
    command = ["sh", "-c", f'exec "$@" {streams}', "sh", *OREBODY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_closed_streams_hinder_no_command_that_can_do_without(wide, tmp_path):
    job, output = tmp_path / "job", tmp_path / "out.csv"
    assert closing("<&- >&- 2>&-", *wide(2), "--checkpoint", job, "-o", output).returncode == 0
    rows = closing("<&- 2>&-", *wide(2))
    assert (rows.returncode, rows.stdout) == (0, output.read_text())
    assert len(rows.stdout.splitlines()) == 4
    assert "Job: mining, done" in closing("2>&-", "status", job).stdout
    assert "Standard output is closed" in closing(">&-", "status", job).stderr
    refused = closing("2>&-", "itemsets", tmp_path / "missing.csv")
    assert (refused.returncode, refused.stdout) == (1, "")


@pytest.mark.parametrize(
    ("streams", "arguments", "message"),
    [
        (">&-", "--help", "Standard output is closed"),
        (">&-", "--version", "Standard output is closed"),
        (">&-", "itemsets {}", "Standard output is closed"),
        (">&-", "query {}", "Standard output is closed"),
        (">&-", "describe {} -o /dev/stdout", "Cannot write /dev/stdout"),
        ("<&-", "itemsets -", "Standard input is closed"),
        ("<&-", "query -", "Standard input is closed"),
    ],
)
def test_a_command_that_needs_a_closed_stream_says_so(wide, streams, arguments, message):
    done = closing(streams, *arguments.format(wide(2)[1]).split())
    assert done.returncode == 1
    assert f"Error: {message}" in done.stderr and "Traceback" not in done.stderr


def test_a_first_run_refuses_a_limit_that_the_compiler_would_pass(wide, tmp_path):
    command = [*OREBODY, *wide(10), "--memory", "320MB"]
    cold = {**os.environ, "OREBODY_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=cold, capture_output=True, text=True)
    assert done.returncode == 1 and "once with --memory at 400MB" in done.stderr
    assert not list(tmp_path.iterdir())
    subprocess.run([*command[:-1], "400MB"], check=True, capture_output=True)
    subprocess.run(command, check=True, capture_output=True)


STUCK = """
import hashlib, os, sys
from orebody._support.scratch import Scratch
from orebody.cli import app, commands
from orebody.files.write.atomic import atomic_file

def dispatch(arguments):
    vars(os).pop("O_TMPFILE", None)
    with Scratch(), atomic_file(arguments[0]):
        print("started", flush=True)
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

commands.dispatch = dispatch
app.main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_a_long_call_into_a_library_and_leaves_nothing(tmp_path, number):
    with subprocess.Popen(
        [sys.executable, "-c", STUCK, tmp_path / "out.csv"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"started\n" and len(list(tmp_path.iterdir())) == 2
            time.sleep(0.1)
            process.send_signal(number)
            assert (process.wait(30), process.stderr.read()) == (128 + number, b"")
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())
