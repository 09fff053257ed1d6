import gzip

import pytest
import scipy.sparse

import orebody as ob
from orebody.patterns.items import counts
from tests.baskets.views import sets

pytestmark = pytest.mark.spark

LISTS = [[0, 1], [2], [0, 2]]


def test_every_kind_of_source_reaches_the_executors(spark, tmp_path):
    (tmp_path / "1.txt").write_text("0 1\n2\n")
    (tmp_path / "2.txt.gz").write_bytes(gzip.compress(b"0 2\n"))
    engine = ob.Spark(spark, partitions=2)
    assert sets(tmp_path, engine=engine) == [set(map(str, basket)) for basket in LISTS]
    for baskets in (
        scipy.sparse.csr_array([[1, 1, 0], [0, 0, 1], [1, 0, 1]]),
        spark.createDataFrame(list(enumerate(LISTS)), "id int, things array<int>"),
        spark.sparkContext.parallelize(LISTS, 2),
    ):
        assert sets(baskets, engine=engine) == list(map(set, LISTS))


def test_baskets_become_a_frame_with_one_type_of_item(spark, tmp_path):
    (path := tmp_path / "baskets.txt").write_text("0 1\n2\n0 2\n")
    frame = ob.read_baskets(path, engine=ob.Spark(spark, partitions=2)).to_spark()
    assert [row["items"] for row in frame.collect()] == LISTS


def test_many_items_are_added_up_on_the_executors(spark, monkeypatch):
    monkeypatch.setattr(counts, "_CACHED_BYTES", 40)
    baskets = [[f"item {n}", f"item {n // 2}", "tea"] for n in range(2, 12)]
    found = ob.frequent_itemsets(
        baskets, min_count=3, max_size=1, engine=ob.Spark(spark, partitions=2)
    )
    expected = {"tea": 10, "item 2": 3, "item 3": 3, "item 4": 3, "item 5": 3}
    assert {row["items"][0]: row["count"] for row in found} == expected
