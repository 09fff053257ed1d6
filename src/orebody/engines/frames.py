"""Telling Spark's objects from others, without importing PySpark."""

import sys


def is_spark(data: object) -> bool:
    """Whether `data` is a Spark DataFrame or RDD."""
    if "pyspark" not in sys.modules:
        return False
    from pyspark import RDD
    from pyspark.sql import DataFrame

    return isinstance(data, DataFrame | RDD)
