"""Row groups are encoded apart and joined, and every reader must find them."""

import warnings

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
from orebody.files.write.batches import plain_schema
from orebody.files.write.outgoing import Outgoing
from orebody.files.write.parquet_lists import encoded_lists
from tests.files.results import Held


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_output, "_ROW_GROUP_BYTES", 300_000)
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
        parquet_output.write_parquet(
            stream, Outgoing(table.schema, table.to_batches(1700), {"a": 1})
        )
    return table, path


def test_other_readers_agree(written):
    table, path = written
    assert pq.read_metadata(path).num_row_groups == 20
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


def coded(lists, names=None):
    """Lists, or lists of lists, of narrow codes."""
    deep = isinstance(lists[0][0], list)
    array = pa.array(lists, pa.list_(pa.list_(pa.int32()) if deep else pa.int32()))
    if names is None:
        return array
    inner = array.values if deep else array
    named = pa.ListArray.from_arrays(
        inner.offsets, pa.DictionaryArray.from_arrays(inner.values, names)
    )
    return pa.ListArray.from_arrays(array.offsets, named) if deep else named


@pytest.fixture
def coded_lists(tmp_path, monkeypatch):
    """Codes of one, two and four bytes, around columns that Arrow encodes."""
    monkeypatch.setattr(parquet_output, "_ROW_GROUP_BYTES", 12_000_000)
    rows, names = range(70_003), pa.array(["", "th\u00e9", "x" * 300, *map(str, range(300))])
    table = pa.table(
        {
            "one": coded([[7]] * len(rows)),
            "n": rows,
            "named": coded([[n % 303, 1, 0][: 1 + n % 3] for n in rows], names),
            "wide": coded([[3 * n, 3 * n + 1, 3 * n + 2] for n in rows]),
            "hollow": pa.array([[[5], [], None, [n % 4, 9]][n % 4] for n in rows]),
            "x": [n / 3 for n in rows],
            "deep": coded([[[n % 9, 2][: 1 + n % 2], [1]][: 1 + n % 3] for n in rows], names),
        }
    )
    with (path := tmp_path / "out.parquet").open("wb") as stream:
        parquet_output.write_parquet(
            stream, Outgoing(table.schema, table.to_batches(9001), {"a": 1})
        )
    return table.cast(plain_schema(table.schema)), path


def test_lists_of_codes_are_encoded_here_and_every_reader_agrees(coded_lists):
    table, path = coded_lists
    for name in ("one", "named", "wide", "deep"):
        assert encoded_lists(
            table.schema.field(name), [coded([[[1]]] if name == "deep" else [[1]])]
        )
    assert pq.read_metadata(path).num_row_groups > 1
    assert read_saved(path).table.equals(table)
    assert pl.read_parquet(path).equals(pl.from_arrow(table))
    assert duckdb.read_parquet(str(path)).to_arrow_table().cast(table.schema).equals(table)


@pytest.mark.parametrize("odd", [[None], [-1], [2**40]])
def test_lists_that_are_left_to_arrow(tmp_path, odd):
    ob.Table({"items": [[1, 2], odd]}).write(path := tmp_path / "out.parquet")
    assert pq.read_table(path)["items"].to_pylist() == [[1, 2], odd]


@pytest.mark.spark
def test_spark_reads_lists_of_codes(coded_lists, spark):
    table, path = coded_lists
    found = spark.read.parquet(str(path)).orderBy("n").toArrow()
    assert found.cast(table.schema).equals(table)


NANOSECONDS = pa.timestamp("ns", "Europe/Oslo")
REFUSED_BY_SPARK = pa.table(
    {
        "naive": pa.array([2000], pa.timestamp("ns")),
        "zoned": pa.array([2000], NANOSECONDS),
        "coded": pa.array([2000], NANOSECONDS).dictionary_encode(),
        "list": pa.array([[2000]], pa.list_(NANOSECONDS)),
        "struct": pa.array([{"t": 2000}], pa.struct({"t": NANOSECONDS})),
        "map": pa.array([[("t", 2000)]], pa.map_(pa.string(), NANOSECONDS)),
        "time": pa.array([1], pa.time64("ns")),
        "half": pa.array(np.array([0.5], np.float16)),
        "long": pa.array([10**45], pa.decimal256(50)),
    }
)


def test_types_that_spark_refuses_are_written_as_others_with_the_same_values(tmp_path):
    with warnings.catch_warnings(action="error"):
        Held(REFUSED_BY_SPARK).write(tmp_path / "x.parquet")
    read = pq.read_table(tmp_path / "x.parquet")
    assert "[ns" not in str(read.schema)
    assert read.schema.field("zoned").type == pa.timestamp("us", "Europe/Oslo")
    assert read.select(range(6)).to_pylist() == REFUSED_BY_SPARK.select(range(6)).to_pylist()
    rest = {"time": "00:00:00.000000001", "half": 0.5, "long": str(10**45)}
    assert read.select(rest).to_pylist() == [rest]


def test_nanoseconds_are_kept_where_they_hold_digits(tmp_path):
    ticks = np.append(np.arange(500_000) * 10**6, 2001)
    table = ob.Table({"sold": pa.array(ticks, pa.timestamp("ns"))})
    table.write(path := tmp_path / "x.parquet")
    assert np.array_equal(pq.read_table(path)["sold"].cast(pa.int64()), ticks)
    table.with_columns(sold="date_trunc('second', sold)").write(path)
    assert np.array_equal(pq.read_table(path)["sold"].cast(pa.int64()), ticks // 10**9 * 10**6)


@pytest.mark.spark
def test_spark_opens_every_type(tmp_path, spark):
    Held(REFUSED_BY_SPARK).write(tmp_path / "x.parquet")
    frame = spark.read.parquet(str(tmp_path / "x.parquet"))
    (row,) = frame.selectExpr("unix_micros(zoned) as micros", "*").collect()
    assert (row.micros, row.naive.microsecond, row.half) == (2, 2, 0.5)


@pytest.mark.spark
def test_spark_reads_real_nanoseconds_as_integers(tmp_path, spark):
    kinds = ["bool", "int8", "uint8", "uint16", "uint32", "uint64", "float32", "float64", "string"]
    others = {kind: pa.array([1]).cast(kind) for kind in [*kinds, "timestamp[s]", "duration[s]"]}
    others |= {"day": pa.array([1], pa.date32()), "price": pa.array([1], pa.decimal128(5, 2))}
    others |= {"zoned us": pa.array([1], pa.timestamp("us", "UTC")), "bytes": [b"x"]}
    fine = REFUSED_BY_SPARK.set_column(0, "naive", pa.array([2001], pa.timestamp("ns")))
    whole = pa.table({**dict(zip(fine.column_names, fine.columns, strict=True)), **others})
    frames = []
    for name, table in {"whole": whole, "others": pa.table(others)}.items():
        Held(table).write(tmp_path / f"{name}.parquet")
        frames.append(spark.read.parquet(str(tmp_path / f"{name}.parquet")))
    (row,) = frames[0].collect()
    assert row[:6] == (2001, 2000, 2000, [2000], (2000,), {"t": 2000})
    assert row[9:] == frames[1].first() and frames[0].dtypes[9:] == frames[1].dtypes


@pytest.mark.parametrize(
    "rows", [[None, []], [None], [[[1], []], [[2]]], [[[1], None]], [[[1]], None]]
)
def test_lists_of_lists_with_gaps(tmp_path, rows):
    table = pa.table({"deep": pa.array(rows, pa.list_(pa.list_(pa.int64())))})
    with (path := tmp_path / "out.parquet").open("wb") as stream:
        parquet_output.write_parquet(stream, Outgoing(table.schema, table.to_batches(), {}))
    assert pq.read_table(path)["deep"].to_pylist() == rows
