"""Run every command once in the current folder, which holds the inputs, and write to `out é/`.

`platforms.py` runs this on each system. Starting Python is slow under emulation, so the commands
share one process.
"""

import io
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import pyarrow as pa

from orebody._support.scratch import Scratch
from orebody.cli.app import run
from orebody.engines import precompile
from orebody.engines.checkpoint import events
from orebody.engines.local.storage import SpillFile
from orebody.errors import OutputError
from orebody.files.write.atomic import atomic_file

OUT = Path("out é")
BASKETS = "lines.csv --basket order --item product"
SEQUENCES = "lines.csv --sequence customer --time day --item product"
COMMANDS = f"""
describe lines.csv -o @described.csv
query lines.csv --with 'value=quantity * price' --where "store <> 'west'" --group-by category \
    --agg 'total=sum(value)' --sort-by total -o @totals.xlsx
query times.parquet --with 'hour=hour(at)' -o @times.csv
query @totals.xlsx -o @totals.jsonl
itemsets 'Küche 店.txt' --min-count 2 -o @words.txt
itemsets {BASKETS} --min-count 2 -o @itemsets.tsv.gz
itemsets {BASKETS} --top 50 --kind closed --checkpoint job --log log.jsonl -o @closed.parquet
itemsets {BASKETS} --top 50 --kind closed --checkpoint job -o @resumed.csv
status job
rules {BASKETS} --min-support 1% --prune -o @rules.parquet --report @rules.html
evaluate @rules.parquet {BASKETS} --where "day >= '2025-10-01'" -o @evaluated.csv
recommend @rules.parquet {BASKETS} --where "day = '2025-12-31'" -o @advice.csv
score @rules.parquet {BASKETS} --where "day >= '2025-12-01'" -o @scores.csv
sequences {SEQUENCES} --min-support 20% --max-gap 7d -o @sequences.csv
subgroups customers.csv --target "status = 'left'" -o @subgroups.csv
kmeans wide.csv -k 3 --columns x0,x1 --labels @labels.csv --save-model @model.json -o @centers.csv
kmeans wide.csv -k 64 --init random --labels @wide-labels.csv -o @wide-centers.csv
compile
boinc --help
"""
"""`@` stands for the folder of outputs."""
KILLED = """
import os, tempfile
from orebody._support.scratch import Scratch
tempfile.tempdir = 'tmp'
print((scratch := Scratch()).path, flush=True)
os._exit(0)
"""


def commands() -> list[list[str]]:
    lines = COMMANDS.strip().splitlines()
    return [[word.replace("@", f"{OUT}/") for word in shlex.split(line)] for line in lines]


def pipes() -> None:
    """Bytes pass through a real process unchanged, and a reader may stop early."""
    program = [sys.executable, "-c", "from orebody.cli.app import main; main()", "query", "-"]
    rows = "".join(f"{number},crème\n" for number in range(100_000))
    pipe = subprocess.PIPE
    with subprocess.Popen([*program, "--quiet"], stdin=pipe, stdout=pipe) as process:
        process.stdin.write(f"n,店\n{rows}".encode())
        process.stdin.close()
        (OUT / "piped.csv").write_bytes(process.stdout.read(1000))
        process.stdout.close()
    assert process.returncode == 0


def log_of_many_threads() -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: events.append(Path("threads.jsonl"), "unit", {"n": n}), range(800)))
    assert len(list(events.read(Path("threads.jsonl")))) == 800


def output_held_open() -> None:
    """Only Windows refuses to replace it."""
    if sys.platform != "win32":
        return
    (held := Path("held.csv")).write_text("old")
    with held.open(), redirect_stderr(io.StringIO()) as said:
        assert run(["query", "absent.csv", "-o", str(held)]) == 1
    assert "another program has it open" in said.getvalue()
    with ExitStack() as holding, suppress(OutputError), atomic_file(held) as stream:
        stream.write(b"new")
        holding.enter_context(held.open())
    assert [path.read_text() for path in [held, *Path().glob("kept-*")]] == ["old", "new"]


def temporary_files() -> None:
    """A killed run's are swept, a live run's stay, and spilled tables go with their owner."""
    Path("tmp").mkdir(exist_ok=True)
    with mock.patch("tempfile.tempdir", "tmp"), Scratch() as live:
        left = Path(subprocess.check_output([sys.executable, "-c", KILLED], text=True).strip())
        assert left.exists()
        before = set(left.parent.iterdir())
        spilled, table = SpillFile(), pa.table({"x": [1, 2]})
        assert spilled.read(*spilled.append(table)) == table
        del spilled
        assert live.path.exists() and not left.exists() and set(left.parent.iterdir()) < before


def main() -> None:
    OUT.mkdir()
    for check in (pipes, log_of_many_threads, output_held_open, temporary_files):
        check()
    failed = []
    # Compiling every kernel takes too long under emulation, so `compile` gets one subject.
    with mock.patch.object(precompile, "subjects", lambda: ["writers"]):
        for command in commands():
            print("orebody", *command, file=sys.stderr, flush=True)
            with Path("printed.txt").open("a", encoding="utf-8") as file, redirect_stdout(file):
                failed += [command[0]] if run(command) else []
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
