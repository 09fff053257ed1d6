"""A new user's first answer, with an empty home folder, beside a whole mlxtend script.

Run `python3 scripts/dev.py wheel` first. Each install is into a new environment.
"""

import csv
import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

from benchmarks.harness import (
    check,
    chosen,
    compare,
    data_folder,
    record,
    run_process,
    scratch_folder,
    section,
)

ROOT = Path(__file__).parents[1]
SOURCE_SECONDS = 5.0

MLXTEND = """
import csv, sys
import pandas as pd
from mlxtend.frequent_patterns import association_rules, fpgrowth
from mlxtend.preprocessing import TransactionEncoder

baskets = list(csv.reader(open(sys.argv[1])))
encoder = TransactionEncoder()
frame = pd.DataFrame(encoder.fit_transform(baskets), columns=encoder.columns_)
rules = association_rules(fpgrowth(frame, 0.01, use_colnames=True), min_threshold=0.5)
rules.to_csv(sys.argv[2], index=False)
"""


def install(folder: Path, *wanted: str | Path) -> Path:
    """The programs of a new environment."""
    venv.create(folder, symlinks=True)
    pins = ["--constraint", ROOT / "constraints.txt"]
    subprocess.run(["uv", "pip", "install", "-q", "--python", folder, *pins, *wanted], check=True)
    return folder / "bin"


def first_run(folder: Path, *command: str | Path) -> float:
    """Python may not keep bytecode either, so that each run is as the first."""
    home = Path(tempfile.mkdtemp(dir=folder))
    unset = dict.fromkeys(["OREBODY_CACHE_DIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], "")
    return run_process(
        command, {**unset, "HOME": str(home), "PYTHONDONTWRITEBYTECODE": "1"}
    ).seconds


def rows(path: Path) -> int:
    with path.open(newline="") as stream:
        return len(list(csv.DictReader(stream)))


def measure(folder: Path, title: str, package: Path, options: list[str]) -> None:
    python = install(folder / "peer", *options, "mlxtend") / "python"
    orebody = install(folder / "ours", *options, package) / "orebody"
    baskets, output = data_folder() / "baskets" / "groceries.csv", folder / "output.csv"
    theirs = first_run(folder, python, "-c", MLXTEND, baskets, output)
    expected = rows(output)
    rules = ["rules", baskets, "--min-support", "1%", "--min-confidence", "0.5"]
    kmeans = ["kmeans", data_folder() / "points" / "s1.txt", "-k", "15"]
    cases = {"rules": rules, "rules --prune": [*rules, "--prune"], "kmeans": kmeans}
    baseline = ("the limit", SOURCE_SECONDS) if package == ROOT else ("mlxtend's script", theirs)
    section(f"The first run, {title}")
    for name, arguments in cases.items():
        seconds = first_run(folder, orebody, *arguments, "-o", output)
        if name != "rules --prune":
            check(name, rows(output), expected if name == "rules" else 15)
        compare(f"`orebody {name}`", seconds, *baseline, 1)


def main(wanted: list[str]) -> None:
    wheel = next((ROOT / "dist").glob("orebody-*.whl"), None)
    if not wheel or not shutil.which("uv"):
        record("The first run", "not timed", "needs uv, and `python3 scripts/dev.py wheel`")
        return
    # pip compiles bytecode as it installs. uv leaves that to the first run, unless it is asked.
    installs = {
        "from the wheel, with bytecode": (wheel, ["--compile-bytecode"]),
        "from the wheel, without bytecode": (wheel, []),
        "from source": (ROOT, ["--compile-bytecode"]),
    }
    for title, (package, options) in installs.items():
        if chosen(title, wanted):
            with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
                measure(Path(folder), title, package, options)
