"""Classic SON on Spark, in two passes.

spark-submit examples/son.py baskets.txt .3 output.txt
"""

import csv
import sys
from collections.abc import Iterable
from fractions import Fraction
from operator import add
from pathlib import Path

from pyspark.sql import SparkSession

import orebody as ob

CANDIDATE_BUDGET = 1_000_000
LEAST_LOCAL_COUNT = 10


def son(spark: SparkSession, path: str, support: str) -> list[tuple]:
    frame = ob.read_baskets(path, engine=ob.Spark(spark)).to_spark()
    baskets = frame.rdd.map(lambda row: row["items"]).cache()
    total = baskets.count()
    min_count = ob.least_count(support, total)

    # Where a count of 1 is enough, every subset of every basket is a candidate. So partitions
    # that are too small for the threshold are merged, and the rest are mixed evenly.
    wanted = max(baskets.getNumPartitions(), spark.sparkContext.defaultParallelism)
    baskets = baskets.repartition(max(1, min(wanted, min_count // LEAST_LOCAL_COUNT))).cache()

    def locally_frequent(partition: Iterable[list]) -> list[tuple | None]:
        try:
            share = Fraction(min_count, max(total, 1))
            return ob.apriori_partition(partition, share, max_itemsets=CANDIDATE_BUDGET)
        except ob.TooLargeError:
            return [None]

    candidates = baskets.mapPartitions(locally_frequent).distinct().take(CANDIDATE_BUDGET + 1)
    if None in candidates or len(candidates) > CANDIDATE_BUDGET:
        raise ob.TooLargeError(
            f"SON has more than its budget of {CANDIDATE_BUDGET:,} candidates.\n"
            "Raise the support, or run `orebody itemsets --engine spark`, which needs none."
        )

    shared = spark.sparkContext.broadcast(candidates)
    counts = baskets.mapPartitions(lambda partition: ob.count_itemsets(partition, shared.value))
    frequent = counts.reduceByKey(add).filter(lambda pair: pair[1] >= min_count).keys()
    return sorted(frequent.collect(), key=lambda items: (len(items), items))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("Usage: spark-submit son.py BASKETS SUPPORT OUTPUT")
    _, path, support, output = sys.argv
    with SparkSession.builder.appName("SON").getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        try:
            itemsets = son(spark, path, support)
        except ob.OrebodyError as error:
            sys.exit(str(error))
    with Path(output).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(itemsets)
