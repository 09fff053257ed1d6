"""Running a test's program in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = """
import orebody as ob
from orebody.patterns.jobs import MINING
from tests.engines.probes import *
"""


def start(code, temporary, **environment):
    """`temporary` becomes the program's folder for temporary files."""
    Path(temporary).mkdir(exist_ok=True)
    root = str(Path(__file__).parents[2])
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": root, "TMPDIR": str(temporary), **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(code, temporary, **environment):
    """What the program prints. It must end well."""
    with start(code, temporary, **environment) as program:
        printed, complaints = program.communicate(timeout=120)
    assert program.returncode == 0, complaints
    return printed.strip()
