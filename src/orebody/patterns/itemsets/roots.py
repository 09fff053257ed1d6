"""Laying streams out as the database at the root of a search: bitsets, or row lists."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from orebody.engines.protocol import Engine, Partition
from orebody.engines.tasks import Context, task
from orebody.patterns.itemsets.database import Database
from orebody.patterns.itemsets.kernels.ranking import END, Ints, Longs, Words
from orebody.patterns.itemsets.kernels.state import ENTRY, Root
from orebody.patterns.itemsets.packing import empty, table_of, values_of
from orebody.patterns.itemsets.streams import as_bitsets, index_room, indexed, renumber, stream_of

_DENSE = 0.12
"""Past this density, intersecting every pair of items costs less than gathering their rows."""
_SMALL_BYTES = 4 << 20
_TINY_BYTES = 1 << 20


def root_of(stream: Ints, codes: Ints, counts: Longs, density: float) -> Root:
    """The root over a single stream."""
    if density > _DENSE:
        return _root(codes, counts, as_bitsets(stream, len(codes)))
    return _root(codes, counts, None, indexed(stream, len(codes)), [0], [len(stream)])


@task("itemsets:bitsets_of_partition", stage="laying out baskets")
def bitsets_of_partition(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield table_of("words", as_bitsets(stream_of(part.table), context.params["items"]).ravel())


@task("itemsets:index_partition", stage="laying out baskets")
def index_partition(part: Partition, context: Context) -> Iterable[pa.Table]:
    """Writes straight into the root, which spares the driver a copy of all the baskets."""
    indexed(stream_of(part.table), context.params["items"], context.shared["rooms"][part.position])
    return ()


def shared_root(engine: Engine, database: Database) -> Root:
    """The root over all of a database, on an engine that runs in this process."""
    streams, codes, counts, items = *database[:3], len(database.codes)
    lengths = {part.position: len(part.table) for part in engine.collect(streams)}
    if 4 * sum(lengths.values()) < min(_SMALL_BYTES, max(database.most_bytes // 4, _TINY_BYTES)):
        rows = [stream_of(part.table)[:-1] for part in engine.collect(streams)]
        stream = np.concatenate([*rows, [END]], dtype=np.int32)
        if len(rows) > 1 and stream.nbytes < database.most_bytes // 4:
            # Baskets repeat so often here that merging them across partitions pays as well.
            stream = renumber(stream, np.arange(items))
        return root_of(stream, codes, counts, database.density)

    if database.density > _DENSE:
        tables = engine.collect(engine.map(bitsets_of_partition({"items": items}), streams))
        columns = [values_of(table).reshape(items + 1, -1) for _, table in tables]
        return _root(codes, counts, np.concatenate(columns, axis=1))
    bases = np.cumsum([0, *(index_room(length, items) for length in lengths.values())])
    ints = empty(bases[-1], np.int32)
    rooms = dict(zip(lengths, np.split(ints, bases[1:-1]), strict=True))
    indexing = index_partition({"items": items}, {"rooms": rooms}, inline=database.inline)
    deque(engine.collect(engine.map(indexing, streams)), maxlen=0)
    return _root(codes, counts, None, ints, bases[:-1].tolist(), list(lengths.values()))


def _root(
    codes: Ints,
    counts: Longs,
    words: Words | None,
    ints: Ints | None = None,
    bases: Sequence[int] = (),
    lengths: Sequence[int] = (),
) -> Root:
    entries = np.empty(len(codes), ENTRY)
    entries["code"], entries["count"] = codes, counts
    entries["at"] = np.arange(1, len(codes) + 1) * (0 if words is None else words.shape[1])
    return Root(
        entries,
        np.empty(0, np.uint64) if words is None else words.ravel(),
        np.empty(0, np.int32) if ints is None else ints,
        np.array(bases, np.int64),
        np.array(lengths, np.int64),
    )
