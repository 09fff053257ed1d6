"""Rows as a Spark DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_arrow
from orebody.engines.machine import cores
from orebody.engines.memory import divide
from orebody.engines.spark import bridge, executor, startup
from orebody.engines.spark.collection import Collection
from orebody.engines.spark.links import Link, link_to, moved
from orebody.engines.spark.types import spark_schema, stored
from orebody.errors import import_extra

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_ROW_BITS = 36


def to_frame(
    schema: pa.Schema,
    distributed: tuple[Any, Any] | None,
    batches: Callable[[], Iterable[pa.RecordBatch]],
    spark: "SparkSession | None" = None,
) -> "DataFrame":
    """A result as a DataFrame. Rows that are on the cluster stay there; others are sent to it."""
    pyspark = import_extra("pyspark", "spark")
    engine, parts = distributed or (None, None)
    if engine and isinstance(parts, Collection) and not engine.closed:
        link = link_to(engine.session)
        frame = bridge.act(link, None, lambda: frame_of(link, parts, schema))
        if spark is not None and startup.checked(spark) is not link.session:
            frame = moved(frame, startup.checked(spark))
        link.attach(frame, parts.needs)
        # A view of the user's may outlive the frame. Spark then makes the rows again, from these.
        link.kept.update({id(source): source for source in parts.sources})
        return frame
    table = stored(pa.Table.from_batches(batches(), schema), schema)
    session = startup.running(None) if spark is None else startup.checked(spark)
    session = session or startup.start(None, cores(), divide(None).limit)
    rows = table.to_pylist() if pyspark.__version__.startswith("3.") else table
    return session.createDataFrame(rows, spark_schema(schema))


def frame_of(
    link: Link, parts: Collection, schema: pa.Schema, position: str | None = None
) -> "DataFrame":
    """The collection's rows. `position` names an added column that ascends in their order."""
    making = partial(_batches, parts.work(), schema, position)
    if position is not None:
        schema = schema.append(pa.field(position, pa.int64()))
    return bridge.map_in_arrow(link, parts.rows(), making, spark_schema(schema))


def _batches(
    work: executor.ExecutorPass, schema: pa.Schema, position: str | None, batches: executor.Batches
) -> Iterator[pa.RecordBatch]:
    for task, rows in executor.by_task(batches):
        first = task << _ROW_BITS
        for part in work.outputs(task, rows):
            table = stored(part.table, schema)
            if position is not None:
                table = table.append_column(position, to_arrow(first + np.arange(table.num_rows)))
                first += table.num_rows
            yield from table.to_batches()
