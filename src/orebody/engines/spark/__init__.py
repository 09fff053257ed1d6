"""The Spark engine. PySpark itself is imported only when a job needs it."""
