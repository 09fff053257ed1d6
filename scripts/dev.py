"""Set up .venv in this clone, and run something in it. It needs only Python 3.11 or later.

python3 scripts/dev.py demo                    mine rules from examples/shop.csv
python3 scripts/dev.py test [PYTEST OPTIONS]   run the tests
python3 scripts/dev.py bounds                  run the kernel tests with bounds checks on
python3 scripts/dev.py lowest [PYTEST OPTIONS] run the core tests on the oldest packages allowed
python3 scripts/dev.py platforms [SYSTEM...]   compare with emulated x86-64 linux and windows
python3 scripts/dev.py lint                    run ruff, mypy and import-linter
python3 scripts/dev.py docs                    build the manual's site in build/site/
python3 scripts/dev.py tutorial                renew the outputs that the tutorial holds
python3 scripts/dev.py wheel                   build a wheel with its kernels in dist/, and try it
python3 scripts/dev.py bench AREA [CASE...]    time Orebody beside its peers
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
PINS = ["--constraint", "constraints.txt"]
EVERYTHING = ["--editable", ".[boinc,pandas,polars,report,sklearn,spark]"]
IN_PARALLEL = ["--numprocesses", "3", "--dist", "loadgroup", "--no-loadscope-reorder"]
"""Three workers keep two cores busy, since Spark's and BOINC's tests spend time waiting."""
CORE_TESTS = {
    "baskets": ["arrow", "layouts", "lines", "memory"],
    "clusters": ["exactness"],
    "docs": ["docstrings"],
    "engines": ["local", "spark_features"],
    "files": ["formats", "parquet_output"],
    "itemsets": ["against_oracle"],
    "rules": ["against_oracle"],
    "sequences": ["against_oracle"],
    "subgroups": ["against_oracle"],
    "tables": ["categoricals", "expressions", "steps", "windows"],
}
TIED_TO_FLOORS = {"llvmlite", "mlxtend", "polars-runtime-32", "py4j"}
"""Packages whose pinned versions cannot go with the oldest of ours."""
DEMO = ["rules", str(ROOT / "examples" / "shop.csv"), "--min-support", "2%", "--prune"]
LIST_KERNELS = """
import json, os, pathlib, sys
from orebody.engines.precompile import kernels_to_ship
places = {str(file): place.as_posix() for file, place in kernels_to_ship().items()}
if not places:
    sys.exit("This processor cannot run the kernels that a wheel carries. Build on a newer one.")
pathlib.Path(os.environ["OREBODY_KERNELS_TO_SHIP"]).write_text(json.dumps(places))
"""
RUN_TUTORIAL = """
import nbclient, nbformat
notebook = nbformat.read("tutorial.ipynb", as_version=4)
nbformat.write(nbclient.NotebookClient(notebook, record_timing=False).execute(), "tutorial.ipynb")
"""


def run(program: str, *arguments: str | Path, home: Path = VENV, cwd: Path = ROOT) -> None:
    path = os.pathsep.join([str(home / SCRIPTS), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, "VIRTUAL_ENV": str(home)}
    if status := subprocess.call([home / SCRIPTS / program, *arguments], cwd=cwd, env=environment):
        sys.exit(status)


def install(*wanted: str) -> None:
    """Install the pinned versions, unless this was done since the pins last changed."""
    settings = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")
    )
    stamp = VENV / f"installed-{hashlib.sha256(settings + repr(wanted).encode()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print("Installing into .venv ...", file=sys.stderr)
    if not any((VENV / SCRIPTS).glob("uv*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *PINS, "uv")
    run("uv", "pip", "install", "--quiet", *PINS, *wanted)
    stamp.touch()


def demo() -> None:
    install("--editable", ".")
    run("orebody", *DEMO)


def test(*options: str) -> None:
    install(*EVERYTHING, "--group", "test")
    run("pytest", *(options or IN_PARALLEL))


def bounds() -> None:
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    test(*IN_PARALLEL, "-m", "kernels and not spark and not boinc")


def lowest(*options: str) -> None:
    """In an environment of its own, each requirement is held to its floor."""
    install("--editable", ".")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    required = [project["dependencies"], project["optional-dependencies"]]
    floors = dict(re.findall(r"([\w-]+)>=([\d.]+)", repr(required)))
    pins = [f"{name}=={version}" for name, version in floors.items()]
    for pin in (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines():
        if pin.partition("==")[0] not in {*floors, *TIED_TO_FLOORS}:
            pins.append(pin)
    home = VENV / "lowest"
    venv.create(home, symlinks=os.name != "nt")
    (home / "pins.txt").write_text("\n".join(pins), encoding="utf-8")
    where = ["--python", home, "--constraint", home / "pins.txt"]
    run("uv", "pip", "install", "--quiet", *where, *EVERYTHING, "--group", "core-test")
    files = [f"tests/{area}/test_{name}.py" for area in CORE_TESTS for name in CORE_TESTS[area]]
    core = [*IN_PARALLEL, "-k", "not spark or test_spark_features", *files]
    run("pytest", *(options or core), home=home)


def platforms(*systems: str) -> None:
    install(*EVERYTHING, "--group", "core-test")
    run("python", "scripts/platforms.py", *systems)


def lint() -> None:
    install(*EVERYTHING, "--group", "lint")
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("mypy")
    run("lint-imports")


def docs() -> None:
    install(*EVERYTHING, "--group", "docs")
    run("sphinx-build", "--fail-on-warning", "--fresh-env", "--quiet", "docs", "build/site")
    print(ROOT / "build" / "site" / "index.html")


def tutorial() -> None:
    install(*EVERYTHING, "--group", "docs")
    run("python", "-c", RUN_TUTORIAL, cwd=ROOT / "docs")


def wheel() -> None:
    """The kernels stay in the kernel cache too, where the tests find them."""
    install("--editable", ".")
    for stale in (ROOT / "dist").glob("orebody-*.whl"):
        stale.unlink()
    with tempfile.TemporaryDirectory() as folder:
        outside, home = Path(folder), Path(folder, "venv")
        os.environ["OREBODY_KERNELS_TO_SHIP"] = str(outside / "kernels.json")
        run("python", "-c", LIST_KERNELS)
        run("uv", "build", "--quiet", "--wheel", "--out-dir", "dist")
        (built,) = (ROOT / "dist").glob("orebody-*.whl")

        venv.create(home, symlinks=os.name != "nt")
        run("uv", "pip", "install", "--quiet", "--python", home, *PINS, built)
        os.environ["OREBODY_CACHE_DIR"] = str(outside / "cache")
        run("orebody", *DEMO, "-o", "rules.csv", home=home, cwd=outside)
        if "spaghetti" not in (outside / "rules.csv").read_text(encoding="utf-8"):
            sys.exit("The installed wheel did not find the sample's rules.")
        if (outside / "cache").exists():
            sys.exit("The installed wheel compiled kernels that it should have carried.")
    print(built)


def bench(*arguments: str) -> None:
    install(*EVERYTHING, "--group", "peers")
    run("python", "-m", "benchmarks", *arguments)


if __name__ == "__main__":
    steps = (demo, test, bounds, lowest, platforms, lint, docs, tutorial, wheel, bench)
    commands = {step.__name__: step for step in steps}
    if sys.version_info < (3, 11) or len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
