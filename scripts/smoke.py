"""Run every command once in the current folder, which holds the inputs, and write to `out é/`.

`platforms.py` runs this on each system. Starting Python is slow under emulation, so the commands
share one process.
"""

import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

from orebody.cli.app import run
from orebody.engines import precompile

OUT = Path("out é")
BASKETS = "lines.csv --basket order --item product"
SEQUENCES = "lines.csv --sequence customer --time day --item product"
COMMANDS = f"""
compile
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
boinc --help
"""
"""`@` stands for the folder of outputs."""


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
    if process.returncode:
        raise SystemExit(f"A closed pipe gave the status {process.returncode}.")


def main() -> None:
    OUT.mkdir()
    failed = []
    # Compiling every kernel takes too long under emulation, so `compile` gets one subject.
    with mock.patch.object(precompile, "subjects", lambda: ["writers"]):
        for command in commands():
            print("orebody", *command, file=sys.stderr, flush=True)
            with Path("printed.txt").open("a", encoding="utf-8") as file, redirect_stdout(file):
                failed += [command[0]] if run(command) else []
    pipes()
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
