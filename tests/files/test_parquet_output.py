"""Row groups are encoded apart and joined, and every reader must find them."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob
from orebody.files.result_files import read_saved
from orebody.files.write import parquet as parquet_output


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_output, "_ROW_GROUP_BYTES", 1)
    numbers = np.arange(30_000)
    table = pa.table(
        {
            **{f"n{k}": numbers % (10**k) for k in range(16)},
            "text": [None if n % 7 == 0 else f"é{n}" for n in numbers],
            "lists": [[n, n + 1][: n % 3] for n in numbers],
            "struct": [{"a": n / 2, "b": n % 2 == 0} for n in numbers.tolist()],
        }
    )
    with (path := tmp_path / "out.parquet").open("wb") as stream:
        parquet_output.write_parquet(stream, table.schema, table.to_batches(1700), {"a": 1})
    return table, path


def test_other_readers_agree(written):
    table, path = written
    assert pq.read_metadata(path).num_row_groups == 18
    assert read_saved(path).metadata == {"a": 1}
    assert pq.read_table(path).equals(table)
    assert pd.read_parquet(path)["n9"].tolist() == table["n9"].to_pylist()
    assert pl.read_parquet(path).equals(pl.from_arrow(table))
    assert duckdb.read_parquet(str(path)).to_arrow_table().cast(table.schema).equals(table)


@pytest.mark.spark
def test_spark_reads_it_in_splits(written, spark):
    table, path = written
    session = spark.newSession()
    session.conf.set("spark.sql.files.maxPartitionBytes", path.stat().st_size // 3)
    found = session.read.parquet(str(path)).selectExpr("count(*)", "sum(n9)").first()
    assert tuple(found) == (table.num_rows, sum(range(table.num_rows)))


def test_names_that_are_not_in_the_result_are_not_in_the_file(tmp_path):
    items = pa.DictionaryArray.from_arrays([2, 0, 2], ["tea", "a secret", "milk"])
    lists = pa.ListArray.from_arrays([0, 2, 2, 3], items, mask=pa.array([False, True, False]))
    ob.Table({"items": lists}).write(path := tmp_path / "out.parquet")
    assert pq.read_table(path)["items"].to_pylist() == [["milk", "tea"], None, ["milk"]]
    stored = pq.read_table(path, read_dictionary=["items.list.element"])["items"].chunk(0)
    assert stored.values.dictionary.to_pylist() == ["tea", "milk"]
