"""Spark DataFrames and RDDs as input. Their rows never pass through the driver."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from orebody.engines import ipc
from orebody.engines.protocol import Partition, Split
from orebody.engines.sources import TableSource
from orebody.engines.spark import bridge, startup
from orebody.engines.spark.executor import ROW_ID, ROW_ID_BITS, Batches, Opener, gathered
from orebody.engines.spark.links import link_to
from orebody.engines.spark.types import arrow_type, session_zone
from orebody.errors import InputError, UsageError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BASKETS_A_BATCH = 10_000


class FrameSource:
    """A DataFrame, or an RDD of baskets, which becomes one list column named `items`."""

    def __init__(self, data: Any) -> None:
        self._is_frame = hasattr(type(data), "mapInArrow")
        self.session = startup.checked(data.sparkSession if self._is_frame else data.context)
        self._data: Any = _readable(data) if self._is_frame else data

    @cached_property
    def schema(self) -> pa.Schema:
        if self._is_frame:
            zone = session_zone(self.session)
            return pa.schema(
                [(f.name, arrow_type(f.name, f.dataType, zone)) for f in self._data.schema]
            )
        link = link_to(self.session)
        examples = self._data.mapPartitions(bridge.shipped(link, _first_item))
        found = bridge.act(link, None, lambda: examples.take(1))
        item = _array(found, None).type if found else pa.string()
        return pa.schema([("items", pa.list_(item))])

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        raise UsageError(
            "A Spark DataFrame or RDD stays on its cluster, so only the Spark engine reads it.\n"
            "Leave `engine` out, or bring the data here first with toArrow() or collect()."
        )

    def first(self, rows: int) -> "FrameSource":
        """Spark makes all of a frame before any of it can be fetched, so a preview takes this."""
        return FrameSource(self._data.limit(rows)) if self._is_frame else self

    def fingerprint(self) -> str:
        return self._rows_digest

    @cached_property
    def _rows_digest(self) -> str:
        """Nothing cheaper than the rows themselves tells that a table was rewritten."""
        link, digest = link_to(self.session), partial(_digest, self._names)
        digests = bridge.map_in_arrow(link, self._frame, digest, "digest binary")
        found = bridge.act(link, None, digests.collect)
        return hashlib.sha256(b"".join(row[0] for row in found)).hexdigest()

    @cached_property
    def _frame(self) -> "DataFrame":
        if self._is_frame:
            # mapInArrow looks columns up by name, and takes a dot in one for a field of a struct.
            return self._data.toDF(*(f"c{n}" for n in range(len(self.schema))))  # type: ignore[no-any-return]
        convert = bridge.shipped(link_to(self.session), partial(_basket_tables, self.schema))
        tables = self._data.mapPartitions(convert)
        return self.session.createDataFrame(tables, "data binary", verifySchema=False)

    @property
    def _names(self) -> list[str] | None:
        """None if each row holds a whole table."""
        return self.schema.names if self._is_frame else None

    def rows(self) -> "DataFrame":
        return with_row_ids(self._frame)

    def opener(self, partition_bytes: int, partitions: int | None) -> Opener:
        cuts = None
        if partitions:
            last = self.rows().selectExpr(f"shiftright(max({ROW_ID}), {ROW_ID_BITS})")
            count = 1 + (bridge.act(link_to(self.session), None, last.collect)[0][0] or 0)
            cuts = -(-partitions // count)
        return partial(_open_tables, self._names, self.schema, partition_bytes, cuts)


def _readable(frame: "DataFrame") -> "DataFrame":
    """The frame, checked, and with MLlib's vectors as lists of numbers."""
    if frame.isStreaming:
        raise UsageError(
            "A streaming DataFrame has no end, so it cannot be read whole.\n"
            "Call Orebody on each batch, inside writeStream.foreachBatch."
        )
    if twice := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise InputError(
            f"The DataFrame has more than one column named {twice[0]}.\nDrop or rename the others."
        )
    vectors = [name for name, kind in frame.dtypes if kind == "vector"]
    if not vectors:
        return frame
    from pyspark.ml.functions import vector_to_array

    return frame.withColumns({name: vector_to_array(frame[_quoted(name)]) for name in vectors})


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def with_row_ids(frame: "DataFrame") -> "DataFrame":
    return frame.selectExpr(f"monotonically_increasing_id() as {ROW_ID}", "*")


def _tables(names: list[str] | None, rows: Batches) -> Iterator[pa.Table]:
    if names is None:
        return (ipc.decode(data.as_py()) for batch in rows for data in batch.column(0))
    return (pa.Table.from_batches([batch]).rename_columns(names) for batch in rows)


def _open_tables(
    names: list[str] | None,
    schema: pa.Schema,
    size: int,
    cuts: int | None,
    task: int,
    rows: Batches,
) -> Iterator[Partition]:
    whole = (table.cast(schema) for table in gathered(_tables(names, rows), size))
    pieces = (split.table for table in whole for split in TableSource(table).splits(size, cuts))
    return (Partition((task, number), piece) for number, piece in enumerate(pieces))


def _digest(names: list[str] | None, rows: Batches) -> Iterator[pa.RecordBatch]:
    digest = hashlib.sha256()
    for table in _tables(names, rows):
        digest.update(ipc.encode(table))
    yield pa.record_batch({"digest": [digest.digest()]})


def _items(basket: Any) -> list[Any]:
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise InputError(
            f"Each element of the RDD must be a list of items, but one is {basket!r:.60}.\n"
            'Split lines into items first, as in rdd.map(lambda line: line.split(",")).'
        )
    items = list(basket)
    is_row_of_one_list = len(items) == 1 and isinstance(items[0], list)
    return items[0] if is_row_of_one_list else items


def _first_item(baskets: Iterable[Any]) -> Iterator[Any]:
    items = (item for basket in baskets for item in _items(basket) if item is not None)
    return islice(items, 1)


def _basket_tables(schema: pa.Schema, baskets: Iterable[Any]) -> Iterator[tuple[bytes]]:
    lists = map(_items, baskets)
    while batch := list(islice(lists, _BASKETS_A_BATCH)):
        yield (ipc.encode(pa.table([_array(batch, schema[0].type)], schema=schema)).to_pybytes(),)


def _array(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    """The type is inferred and then compared, since asking for integers would truncate 1.5."""
    try:
        array = pa.array(values)
        if kind is None or array.type == kind:
            return array
        if pa.types.is_null(array.type.value_type):
            return array.cast(kind)
        cause = f"found both {kind.value_type} and {array.type.value_type}"
    except (pa.ArrowException, OverflowError) as error:
        cause = str(error)
    raise InputError(
        f"The RDD's items must be all text or all integers ({cause}).\nConvert them with str()."
    )
