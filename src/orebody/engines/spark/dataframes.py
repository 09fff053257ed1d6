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
from orebody.engines.spark.executor import Opener
from orebody.engines.spark.types import arrow_type, session_zone
from orebody.errors import InputError, UsageError

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame

_BASKETS_A_BATCH = 10_000


class FrameSource:
    """A DataFrame, or an RDD of baskets, which becomes one list column named `items`."""

    def __init__(self, data: Any) -> None:
        from pyspark.sql import DataFrame

        self._is_frame = isinstance(data, DataFrame)
        self.session = startup.checked(data.sparkSession if self._is_frame else data.context)
        self._data: Any = _readable(data) if self._is_frame else data

    @cached_property
    def schema(self) -> pa.Schema:
        if self._is_frame:
            zone = session_zone(self.session)
            return pa.schema(
                [(f.name, arrow_type(f.name, f.dataType, zone)) for f in self._data.schema]
            )
        context = self.session.sparkContext
        examples = self._data.mapPartitions(bridge.shipped(context, _first_item))
        found = bridge.act(context, None, lambda: examples.take(1))
        item = _array(found, None).type if found else pa.string()
        return pa.schema([("items", pa.list_(item))])

    def splits(self, partition_bytes: int, partitions: int | None) -> Sequence[Split]:
        raise UsageError(
            "A Spark DataFrame or RDD stays on its cluster, so only the Spark engine reads it.\n"
            "Leave `engine` out, or bring the data here first with toArrow() or collect()."
        )

    def fingerprint(self) -> str:
        return self._rows_digest

    @cached_property
    def _rows_digest(self) -> str:
        """Nothing cheaper than the rows themselves tells that a table was rewritten."""
        context = self.session.sparkContext
        digest = bridge.shipped(context, _digest)
        digests = bridge.act(context, None, lambda: self.tables.mapPartitions(digest).collect())
        return hashlib.sha256(b"".join(digests)).hexdigest()

    @cached_property
    def tables(self) -> "RDD[bytes]":
        """The rows, as tables in Arrow bytes."""
        if self._is_frame:
            return tables_of(self._data)
        convert = bridge.shipped(self.session.sparkContext, partial(_basket_tables, self.schema))
        return self._data.mapPartitions(convert)  # type: ignore[no-any-return]

    def opener(self, partition_bytes: int, partitions: int | None) -> Opener:
        cuts = None
        if partitions:
            count = bridge.act(
                self.session.sparkContext, None, lambda: self.tables.getNumPartitions()
            )
            cuts = -(-partitions // max(count, 1))
        return partial(_open_tables, self.schema, partition_bytes, cuts)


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


def tables_of(frame: "DataFrame") -> "RDD[bytes]":
    # mapInArrow looks each column up by name, and takes a dot in one for a field of a struct.
    plain = frame.toDF(*(f"c{number}" for number in range(len(frame.columns))))
    encoded = bridge.map_in_arrow(plain, partial(_encode, frame.columns), "data binary")
    return encoded.rdd.map(lambda row: bytes(row[0]))


def gathered(tables: Iterable[bytes], size: int) -> Iterator[pa.Table]:
    """Spark's small batches, joined into tables of about `size` bytes."""
    waiting: list[pa.Table] = []
    held = 0
    for data in tables:
        if waiting and held + len(data) > size:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, held = [], 0
        waiting.append(ipc.decode(data))
        held += len(data)
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _open_tables(
    schema: pa.Schema, size: int, cuts: int | None, index: int, tables: Iterable[bytes]
) -> Iterator[Partition]:
    whole = (table.cast(schema) for table in gathered(tables, size))
    pieces = (split.table for table in whole for split in TableSource(table).splits(size, cuts))
    return (Partition((index, number), piece) for number, piece in enumerate(pieces))


def _encode(names: list[str], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        data = ipc.encode(pa.Table.from_batches([batch]).rename_columns(names)).to_pybytes()
        yield pa.record_batch({"data": pa.array([data], pa.binary())})


def _digest(tables: Iterable[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for data in tables:
        digest.update(data)
    yield digest.digest()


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


def _basket_tables(schema: pa.Schema, baskets: Iterable[Any]) -> Iterator[bytes]:
    lists = map(_items, baskets)
    while batch := list(islice(lists, _BASKETS_A_BATCH)):
        yield ipc.encode(pa.table([_array(batch, schema[0].type)], schema=schema)).to_pybytes()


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
