import pytest

from orebody._support import progress
from orebody.engines.boinc.engine import Boinc
from tests.boinc.double import KEY, Double


@pytest.fixture
def project(monkeypatch):
    monkeypatch.setenv("OREBODY_BOINC_KEY", KEY)
    double = Double()
    yield double
    double.close()


@pytest.fixture
def boinc(project, tmp_path):
    """Makes an engine on the test's one checkpoint, as a new run of the submitter would."""

    def make(**options):
        defaults = {"checkpoint": tmp_path / "job", "poll": 0.005, "timeout": 60}
        return Boinc(project.url, **{**defaults, **options})

    return make


@pytest.fixture
def said():
    """Every note and warning."""
    lines = []

    class Listener(progress.Listener):
        note = warn = staticmethod(lines.append)

    with progress.listening(Listener()):
        yield lines
