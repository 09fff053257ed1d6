"""Freezes the worker, with its Python, libraries and kernels, into an archive for this platform."""

import subprocess
import sys
import tarfile
from pathlib import Path

from orebody.engines import code
from orebody.engines.precompile import kernels_to_ship
from orebody.errors import EngineError, import_extra

PROGRAM = "orebody-worker"
_PACKAGE = Path(__file__).parents[2]

UNUSED_MODULES = [
    *("cyclopts", "duckdb", "httpx", "rich", "sqlglot", "threadpoolctl", "xlsxwriter"),
    *("IPython", "jinja2", "matplotlib", "pandas", "polars", "pyspark", "scipy", "sklearn"),
    *("cffi", "coverage", "fsspec", "pygments", "pytest", "setuptools", "tkinter", "yaml"),
    *("orebody.cli", "orebody.clusters", "orebody.report", "orebody.engines.spark"),
    *("_hashlib", "_ssl", "_sqlite3", "readline", "_curses"),
]
_UNUSED_FILES = r"pyarrow/(include|src|tests)/|arrow.*(flight|s3|azure|gcs|hdfs|orc|encryption)"

# All of Orebody is shipped as source: the worker compares a digest of it with the submitter's, and
# the names of compiled kernels hold another.
_SPEC = """
import re
found = Analysis([{script!r}], pathex=[{root!r}], datas={data!r},
                 excludes={modules!r}, module_collection_mode={{"orebody": "py"}})
files = [entry for entry in found.binaries + found.datas if not re.search({files!r}, entry[0])]
program = EXE(PYZ(found.pure), found.scripts, exclude_binaries=True, name={program!r})
COLLECT(program, files, name={program!r})
"""


def freeze(scratch: Path) -> Path:
    """A `.tar.gz` in `scratch` that holds the program and all that it needs."""
    import_extra("PyInstaller", "boinc")
    script, spec = scratch / "start.py", scratch / "worker.spec"
    script.write_text("from orebody.worker import main\n\nraise SystemExit(main())\n")
    places = {source: source.relative_to(_PACKAGE.parent) for source in code.sources()}
    places |= kernels_to_ship()
    spec.write_text(
        _SPEC.format(
            script=str(script),
            root=str(_PACKAGE.parent),
            data=[(str(file), str(place.parent)) for file, place in places.items()],
            modules=UNUSED_MODULES,
            files=_UNUSED_FILES,
            program=PROGRAM,
        ),
        encoding="utf-8",
    )
    command = [sys.executable, "-m", "PyInstaller", "--log-level", "ERROR", spec.name]
    built = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    if built.returncode:
        cause = "\n".join(built.stderr.strip().splitlines()[-4:])
        raise EngineError(
            f"PyInstaller could not freeze the worker:\n{cause}\n"
            "It needs a Python that has a shared library, and on Linux the binutils package."
        )
    archive = scratch / "worker.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        for entry in (scratch / "dist" / PROGRAM).iterdir():
            tar.add(entry, entry.name)
    return archive
