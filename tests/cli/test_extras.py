import subprocess
import sys

import pytest

WITHOUT_EXTRAS = """
import sys
for name in ("altair", "jinja2", "pyspark", "threadpoolctl", "vl_convert"):
    sys.modules[name] = None
from orebody.cli.app import main
main()
"""


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("itemsets in.txt --engine spark", "spark"),
        ("rules in.txt --report out.html", "report"),
        ("kmeans in.txt -k 2 --plot out.svg", "report"),
    ],
)
def test_a_missing_extra_names_its_install_command(tmp_path, command, extra):
    (tmp_path / "in.txt").write_text("1 2\n1 3\n2 3\n")
    arguments = [sys.executable, "-c", WITHOUT_EXTRAS, *command.split()]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert f'pip install ".[{extra}]"' in done.stderr
