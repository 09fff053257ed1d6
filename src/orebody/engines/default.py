"""The engine that a call uses when its caller names none."""

import sys
from typing import Any

import pyarrow as pa

from orebody.engines.local.engine import Local
from orebody.engines.protocol import Engine, Source
from orebody.errors import UsageError


def engine_for(data: Any, engine: Engine | None) -> Engine:
    """The caller's choice, or else the engine where `data` already lives.

    `data` may have an `engine` of its own, be a Spark DataFrame or RDD, or have one as `source`.
    """
    if engine is not None:
        if isinstance(engine, str | type):
            raise UsageError(
                f"engine must be an engine such as ob.Local() or ob.Spark(), not {engine!r}."
            )
        return engine
    # The class is asked, since a pandas frame would answer with a column of that name.
    own: Engine | None = data.engine if hasattr(type(data), "engine") else None
    if own is not None:
        return own
    if "pyspark" in sys.modules:
        from orebody.engines.spark.dataframes import FrameSource
        from orebody.engines.spark.engine import Spark

        source = FrameSource(data) if is_spark(data) else getattr(data, "source", data)
        if isinstance(source, FrameSource):
            return Spark(source.session)
    return Local()


def source_of(data: Any) -> tuple[Source, pa.Schema] | None:
    """A Spark DataFrame or RDD as a source, with its schema. None for anything else."""
    if not is_spark(data):
        return None
    from orebody.engines.spark.dataframes import FrameSource

    source = FrameSource(data)
    return source, source.schema


def is_spark(data: object) -> bool:
    """Whether `data` is a Spark DataFrame or RDD.

    It goes by names, since the PySpark that Spark Connect's clients install has no RDD to import.
    """
    return any(
        kind.__name__ in ("DataFrame", "RDD") and kind.__module__.startswith("pyspark.")
        for kind in type(data).__mro__
    )
