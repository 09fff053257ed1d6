"""The Spark engine. PySpark itself is imported only when a job needs it."""

from orebody.engines.spark.engine import Spark as Spark
