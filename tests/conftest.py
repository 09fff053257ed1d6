import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from orebody._spelling import on_command_line

pytest_plugins = ["tests.engines.fixtures", "tests.files.moto_store"]

# By default a client for S3 asks the network for a region and for keys. No test may, nor anything
# that a test starts, and none may find the developer's own keys.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ACCESS_KEY_ID="environment",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)

# A shell starts background jobs with SIGINT ignored, and the Ctrl-C tests need it to arrive.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _messages_with_flags():
    """Tests read messages as they are written, with flags, unless they ask for `in_python`."""
    reader = on_command_line.set(True)
    yield
    on_command_line.reset(reader)


@pytest.fixture
def in_python():
    on_command_line.set(False)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    folder = os.environ.get("OREBODY_DATA")
    if not folder:
        pytest.skip("set OREBODY_DATA to the folder of public data sets")
    return Path(folder)


def _may_send_files_to_connect(item):
    """Such tests follow the classic ones on the same cluster.

    A classic job fetches every session's files, and fails if Spark deletes one in the meantime.
    """
    return "connect_address" in item.fixturenames or item.path.name == "test_spark_features.py"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, one worker takes all Spark tests, and one each module's fixtures.

    The two longest groups come first, so that no worker is left to finish alone.
    """
    items.sort(key=_may_send_files_to_connect)
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ["spark", "boinc"])))
    for item in items:
        group = "spark" if item.get_closest_marker("spark") else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
