"""Map and reduce, with the reducer also combining each partition's pairs where they are made."""

import pickle
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.tables.crossing import Tables
from orebody.tables.steps.user_code import blaming, on_partition

Pairs = Iterable[tuple[Hashable, Any]] | Mapping[Any, Any]
Mapper = Callable[[pa.Table], Pairs]
Reducer = Callable[[Any, Any], Any]


def map_reduce(engine: Engine, parts: Partitions, map: Mapper, reduce: Reducer) -> dict[Any, Any]:
    """Values are reduced in the rows' order, so `reduce` need only be associative."""
    totals: dict[Any, Any] = {}
    combined = engine.map(combine({}, {"map": map, "reduce": reduce}), parts)
    for part in engine.collect(combined):
        pairs = pickle.loads(to_numpy(part.table.column(0).chunk(0)).data)
        _merge(totals, pairs.items(), reduce, on_partition(part.position))
    with suppress(TypeError):  # Keys that cannot be ordered stay as they first appeared.
        return dict(sorted(totals.items(), key=lambda pair: (pair[0] is None, pair[0])))
    return totals


@task("tables:combine", stage="running your functions")
def combine(part: Partition, context: Context) -> Tables:
    map, where = context.shared["map"], on_partition(part.position)
    totals: dict[Any, Any] = {}
    with blaming(map, where):
        made = map(part.table)
        pairs = [
            (_plain(key), _plain(value))
            for key, value in (made.items() if isinstance(made, Mapping) else made)
        ]
    _merge(totals, pairs, context.shared["reduce"], where)
    with blaming(map, f"{where}, to give keys and values that can be pickled"):
        data = pickle.dumps(totals)
    yield pa.Table.from_arrays([to_arrow(np.frombuffer(data, np.uint8))], ["pickled"])


def _plain(value: Any) -> Any:
    return value.as_py() if isinstance(value, pa.Scalar) else value


def _merge(
    totals: dict[Any, Any], pairs: Iterable[tuple[Any, Any]], reduce: Reducer, where: str
) -> None:
    with blaming(reduce, where):
        for key, value in pairs:
            totals[key] = reduce(totals[key], value) if key in totals else value
