"""Rows as a Spark DataFrame."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_arrow
from orebody.engines import ipc
from orebody.engines.machine import cores
from orebody.engines.memory import divide
from orebody.engines.spark import bridge, startup
from orebody.engines.spark.executor import ExecutorPass
from orebody.engines.spark.rdds import Collection
from orebody.engines.spark.types import spark_schema, stored
from orebody.errors import import_extra

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import DataFrame, SparkSession

# A DataFrame, and those that the user derives from it, may read its sources at any time.
_lent: "weakref.WeakKeyDictionary[SparkContext, list[object]]" = weakref.WeakKeyDictionary()


def to_frame(
    schema: pa.Schema,
    distributed: tuple[Any, Any] | None,
    batches: Callable[[], Iterable[pa.RecordBatch]],
    spark: "SparkSession | None" = None,
) -> "DataFrame":
    """A result as a DataFrame. Rows that are on the cluster stay there; others are sent to it."""
    if distributed is not None and isinstance(parts := distributed[1], Collection):
        session = spark or distributed[0].session
        _lent.setdefault(session.sparkContext, []).extend(parts.sources)
        frame = bridge.act(session.sparkContext, None, lambda: frame_of(session, parts, schema))
        frame._orebody_caches = parts.caches  # type: ignore[attr-defined]
        return frame
    table = stored(pa.Table.from_batches(batches(), schema), schema)
    import_extra("pyspark", "spark")
    session = startup.running(None) if spark is None else startup.checked(spark)
    session = session or startup.start(None, cores(), divide(None).limit)
    return session.createDataFrame(table, spark_schema(schema))


def frame_of(
    session: "SparkSession", parts: Collection, schema: pa.Schema, position: str | None = None
) -> "DataFrame":
    """The collection's rows. `position` names an added column that ascends in their order."""
    rows = parts.through(partial(_rows, parts.work(), schema, position))
    if position is not None:
        schema = schema.append(pa.field(position, pa.int64()))
    frame = session.createDataFrame(rows, "data binary", verifySchema=False)
    return bridge.map_in_arrow(frame, _decode, spark_schema(schema))


def _rows(
    work: ExecutorPass, schema: pa.Schema, position: str | None, index: int, elements: Iterable[Any]
) -> Iterator[tuple[bytes]]:
    first = index << 36
    for part in work.outputs(index, elements):
        table = stored(part.table, schema)
        if position is not None:
            table = table.append_column(position, to_arrow(first + np.arange(table.num_rows)))
            first += table.num_rows
        yield (ipc.encode(table).to_pybytes(),)


def _decode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for data in batch.column(0):
            yield from ipc.decode(data.as_py()).to_batches()
