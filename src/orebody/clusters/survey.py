"""The first pass over blocks of points, which numbers their rows and finds their shape."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from orebody._support.arrays import texts
from orebody.clusters.block import PointBlock
from orebody.clusters.points import EnginePoints, Shape, is_brief
from orebody.clusters.sparse import SparseMatrix, stored
from orebody.clusters.sums import Extent
from orebody.engines.protocol import Engine, Partition, Partitions, Position
from orebody.engines.tasks import Context, task


class _BlockFacts(NamedTuple):
    """Of some blocks. Only their numbers of rows are kept apart, in a few bytes each."""

    rows: list[tuple[Position, int]]
    entries: int = 0
    """How many values they store."""
    sparse: bool = False
    itemsize: int = 4
    values: Extent = Extent(math.inf, 0)
    weights: Extent | None = None
    flawed: bool = False

    @staticmethod
    def of(table: pa.Table) -> "_BlockFacts":
        found = _BlockFacts(*json.loads(table[0][0].as_py()))
        weights = found.weights and Extent(*found.weights)
        return found._replace(values=Extent(*found.values), weights=weights)

    def table(self) -> pa.Table:
        return pa.Table.from_arrays([texts([json.dumps(self, separators=(",", ":"))])], ["survey"])


@task("clusters:survey", stage="reading points", light=True)
def _survey(part: Partition, context: Context) -> Iterator[pa.Table]:
    block = PointBlock.of(part.table)
    numbers, sparse = stored(block.values), isinstance(block.values, SparseMatrix)
    values, weights = Extent.of(numbers), Extent.of(block.weights) if block.weighted else None
    flawed = block.first_flaw(values.greatest, context.params["directed"]) is not None
    # Counts and indicators have few digits, and so their sums need fewer folds.
    short = sparse and values.greatest < 2**24 and (numbers == numbers.astype(np.float32)).all()
    rows, itemsize = [(part.position, len(block.values))], 4 if short else numbers.itemsize
    yield _BlockFacts(rows, numbers.size, sparse, itemsize, values, weights, flawed).table()


def _add_surveys(tables: Sequence[pa.Table]) -> pa.Table:
    def widest(extents: list[Extent]) -> Extent:
        return Extent(min(one.least for one in extents), max(one.greatest for one in extents))

    surveys = [_BlockFacts.of(table) for table in tables]
    weights = [one.weights for one in surveys if one.weights]
    return _BlockFacts(
        sorted(block for one in surveys for block in one.rows),
        sum(one.entries for one in surveys),
        any(one.sparse for one in surveys),
        max(one.itemsize for one in surveys),
        widest([one.values for one in surveys]),
        widest(weights) if weights else None,
        any(one.flawed for one in surveys),
    ).table()


def surveyed(
    engine: Engine, parts: Partitions, dims: int, known_rows: int | None, directed: bool = False
) -> tuple[EnginePoints, bool]:
    """The blocks as points, and whether any row has a `Flaw`."""
    survey = _survey({"directed": directed}, inline=is_brief(known_rows, dims, 0))
    table = engine.reduce(survey, parts, _add_surveys)
    found = _BlockFacts([]) if table is None else _BlockFacts.of(table)
    first_rows, rows = {}, 0
    for position, size in found.rows:
        first_rows[str(tuple(position))] = rows
        rows += size
    dtype, entries = np.dtype(f"f{found.itemsize}"), found.entries if found.sparse else None
    shape = Shape(rows, dims, dtype, found.values, found.weights, entries)
    return EnginePoints(shape, engine, parts, first_rows), found.flawed
