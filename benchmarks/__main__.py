"""python -m benchmarks AREA [CASE...]: print an area's rows. A CASE is part of a case's name.

python -m benchmarks all: write every row to docs/benchmark-rows.md. If it is stopped or an area
fails, the next run times only the areas that are left, unless Orebody's source has changed.
"""

import importlib
import subprocess
import sys
from pathlib import Path

import orebody as ob
from benchmarks.harness import hardware, scratch_folder, start_table
from orebody.engines import code

AREAS = {
    "programs": "Itemsets beside programs in C",
    "mining": "Itemsets in memory",
    "cores": "Many cores",
    "rules": "Rules",
    "sequences": "Sequences",
    "subgroups": "Subgroups",
    "kmeans": "k-means",
    "tables": "Tables",
    "files": "Files",
    "first_run": "The first run",
    "scale": "Beyond memory",
    "engines": "Engines",
    "boinc": "BOINC",
}
PAGE = Path(__file__).parents[1] / "docs" / "benchmark-rows.md"
OPENING = """# Every benchmark

`python3 scripts/dev.py bench all` wrote this page, for Orebody {version} on {hardware}.
[Benchmarks](benchmarks.md) has the summary, and [methods](benchmark-methods.md) the details.

The ratio is the baseline's figure over Orebody's, so higher is better, and a target of 0.33x means
"within three times". "Over" marks a baseline that was stopped.
"""


def write_page() -> None:
    folder = scratch_folder() / f"rows-{code.release()}"
    folder.mkdir(exist_ok=True)
    for area in AREAS:
        if not (folder / area).exists():
            print(f"Timing {area} ...", file=sys.stderr)
            # A process each, so that one area's threads, Java and memory do not weigh on the next.
            with (draft := folder / f"{area}.part").open("w") as rows:
                failed = subprocess.call([sys.executable, "-m", "benchmarks", area], stdout=rows)
            if not failed:
                draft.replace(folder / area)
    if left := [area for area in AREAS if not (folder / area).exists()]:
        sys.exit(f"These failed, so no page was written: {', '.join(left)}.")
    page = OPENING.format(version=ob.__version__, hardware=hardware())
    for area, title in AREAS.items():
        lines = (folder / area).read_text().splitlines(keepends=True)
        page += f"\n## {title}\n\n" + "".join(line for line in lines if line.startswith("|"))
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1:] == ["all"]:
        write_page()
    elif sys.argv[1:] and sys.argv[1] in AREAS:
        print(hardware(), end="\n\n")
        start_table()
        importlib.import_module(f"benchmarks.{sys.argv[1]}").main(sys.argv[2:])
    else:
        sys.exit(f"{__doc__}\nAreas: {', '.join(AREAS)}")
