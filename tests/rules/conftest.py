import csv
import io
from typing import NamedTuple

import pytest

from orebody.cli.app import run


class Outcome(NamedTuple):
    status: int
    rows: list[dict[str, str]]
    said: str


@pytest.fixture
def orebody(capfd, tmp_path, monkeypatch):
    """Runs a command line in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = run(list(map(str, arguments)))
        out, err = capfd.readouterr()
        return Outcome(status, list(csv.DictReader(io.StringIO(out))), err)

    return call
