import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.engines.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    folder = os.environ.get("OREBODY_DATA")
    if not folder:
        pytest.skip("set OREBODY_DATA to the folder of public data sets")
    return Path(folder)
