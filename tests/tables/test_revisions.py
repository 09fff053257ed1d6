"""A query that starts again after a wrong type guess repeats nothing that others can see."""

import operator
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob

ROWS = 1_500_001


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    path = tmp_path_factory.mktemp("late") / "late.csv"
    path.write_text("x\n" + "".join(f"{n}\n" for n in range(ROWS - 1)) + "2.5\n")
    return path


def table_of(path):
    return ob.read_table(path, engine=ob.Local(partitions=8))


def test_standard_output_gets_each_row_once(late):
    command = [sys.executable, "-m", "orebody", "query", late, "-o", "/dev/stdout"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.split()
    assert (len(lines), lines[:2], lines[-1]) == (ROWS + 1, [b"x", b"0.0"], b"2.5")


@pytest.mark.parametrize("labelled", [False, True])
def test_a_named_pipe_gets_each_row_once(late, tmp_path, labelled):
    result = table_of(late)
    if labelled:
        result = ob.kmeans({"x": np.array([0.0, 9e5])}, 2).label(result)
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    # While one writer stays open, a second attempt fails the count instead of hanging.
    with ThreadPoolExecutor(1) as reader:
        with pipe.open("r+b", buffering=0):
            received = reader.submit(pipe.read_bytes)
            result.write(pipe)
        assert received.result().count(b"\n") == ROWS + 1


def test_iterators_get_only_the_final_type(late):
    for batches in (table_of(late).batches(), pa.RecordBatchReader.from_stream(table_of(late))):
        found = pa.Table.from_batches(batches)
        assert (found.num_rows, found.schema.types) == (ROWS, [pa.float64()])
    assert type(next(iter(table_of(late)))["x"]) is float


@pytest.mark.parametrize("schema", [None, {"x": pa.float64()}])
def test_a_function_sees_each_row_once(late, schema):
    seen = []

    def watch(batch):
        seen.append((batch.num_rows, batch["x"].type))
        return batch

    assert len(table_of(late).map_batches(watch, schema)) == ROWS
    assert (sum(n for n, _ in seen), {kind for _, kind in seen}) == (ROWS, {pa.float64()})

    seen.clear()
    small = ob.Table({"x": [2.5]}).map_batches(watch, schema)
    assert len(small.join(table_of(late), "x")) == len(seen) == 1


def test_map_reduce_sees_each_row_once(late):
    seen = []
    table_of(late).map_reduce(lambda batch: seen.append(batch.num_rows) or [], operator.add)
    assert sum(seen) == ROWS
