"""python -m benchmarks AREA [CASE...]: print an area's rows of the table, or with `all`, every row.

A CASE is part of a case's name.
"""

import importlib
import multiprocessing
import sys

from benchmarks.harness import hardware, start_table

AREAS = (
    "mining",
    "programs",
    "cores",
    "rules",
    "sequences",
    "files",
    "first_run",
    "scale",
    "engines",
    "subgroups",
    "kmeans",
    "tables",
    "boinc",
)


def run(area: str) -> None:
    importlib.import_module(f"benchmarks.{area}").main(sys.argv[2:])


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in (*AREAS, "all"):
        sys.exit(f"{__doc__}\nAreas: {', '.join(AREAS)}")
    print(hardware(), end="\n\n")
    start_table()
    for area in AREAS if sys.argv[1] == "all" else sys.argv[1:2]:
        # A process each, so that one area's threads, Java and memory do not weigh on the next.
        process = multiprocessing.get_context("fork").Process(target=run, args=[area])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(1)
