import math

import pytest

import orebody as ob
from orebody.cli.app import run

MANY = 150_000
"""Rows enough to leave the sample far behind."""


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(folder, content, name="table.csv", **options):
    return ob.read_table(saved(folder, content, name), **options)


def columns(table):
    return table.to_arrow().to_pydict()


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


def command(capsys, *arguments):
    status = run([str(argument) for argument in arguments])
    out, err = capsys.readouterr()
    return status, out.replace("\r\n", "\n"), err


def close(values):
    """Equal to the same values, with floats allowed their last digits."""
    if isinstance(values, list | tuple):
        return type(values)(map(close, values))
    if isinstance(values, float):
        return pytest.approx(values, rel=1e-9, abs=1e-9, nan_ok=math.isnan(values))
    return values
