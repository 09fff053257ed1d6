"""Programs that some tests need. Without one a test skips, except in CI, where it fails."""

import os
import shutil
from importlib.metadata import version

import pytest

duckdb_2 = pytest.mark.skipif(
    version("duckdb").startswith("1."), reason="DuckDB 1 refuses this in so little memory"
)


def program(name):
    path = shutil.which(name)
    if path is None:
        if os.environ.get("OREBODY_REQUIRE_PROGRAMS"):
            pytest.fail(f"{name} is not installed")
        pytest.skip(f"{name} is not installed")
    return path
