"""Rows as the cells of their features, which is all that counting needs of them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, one_chunk, to_arrow, to_numpy
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.patterns.items.array_tables import cells_of, row_of
from orebody.patterns.items.units import cuts_within
from orebody.patterns.subgroups.conditions import Conditions, find_cells
from orebody.patterns.subgroups.features import FeatureRows, targets_of
from orebody.patterns.subgroups.target import CodedTarget, Floats

Ranges = list[list[int]]
"""A subgroup as JSON: each condition's feature, first cell and last cell."""
_BLOCK_ROWS = range(1 << 13, 1 << 16)
"""Enough to outweigh the cost of a call, and few enough to stay in the processor's cache."""
_PARTITION_BYTES = 32 << 20


class CodedBlock(NamedTuple):
    cells: NDArray[Any]
    """A row for each feature."""
    scores: NDArray[np.uint16]
    numbers: Floats
    """The target, unless it is true or false."""

    def meets(self, feature: int, low: int, high: int) -> NDArray[np.bool_]:
        # Cells are unsigned, so those below the range wrap round to above it.
        return np.asarray(self.cells[feature] - low <= high - low)

    def _covered(self, subgroup: Ranges) -> NDArray[np.bool_]:
        return np.asarray(np.logical_and.reduce([self.meets(*one) for one in subgroup]))

    def only(self, within: list[Ranges], without: list[Ranges]) -> "CodedBlock":
        """The rows that are in all the subgroups `within`, and in none of those `without`."""
        if not within and not without:
            return self
        tests = [*map(self._covered, within), *(~self._covered(one) for one in without)]
        rows = np.flatnonzero(np.logical_and.reduce(tests))
        numbers = self.numbers[rows] if len(self.numbers) else self.numbers
        return CodedBlock(frozen(self.cells.take(rows, axis=1)), self.scores[rows], numbers)


def blocks_of(table: pa.Table) -> Iterator[CodedBlock]:
    for row in range(table.num_rows):
        cells, scores, numbers = map(to_numpy, cells_of(table.slice(row, 1).select(range(3))))
        yield CodedBlock(cells.reshape(-1, len(scores)), scores, numbers)


class CodedRows(NamedTuple):
    """Cached partitions with a block in each of their rows."""

    engine: Engine
    parts: Partitions
    rows: int
    n_parts: int
    """Roughly."""
    conditions: Conditions
    target: CodedTarget


def encode(rows: FeatureRows, conditions: Conditions, target: CodedTarget) -> CodedRows:
    engine, cell_bytes = rows.engine, 1 if conditions.n_cells.max() <= 256 else 2
    row_bytes = cell_bytes * len(conditions.features) + (2 if target.binary else 10)
    # A task holds a bitset for each condition, and some words for each row.
    fitting = engine.task_memory // (2 * row_bytes + len(conditions) // 2 + 256)
    shared_out = max(-(-rows.rows // engine.slots), _BLOCK_ROWS.start)
    block_rows = max(64, min(fitting, shared_out, _BLOCK_ROWS.stop))
    n_blocks = max(rows.n_parts, -(-rows.rows // block_rows))
    n_groups = rows.rows * row_bytes // min(engine.task_memory // 4, _PARTITION_BYTES) + 1
    n_groups = engine.slots * -(-n_groups // engine.slots)
    params = {"rows": block_rows, "bytes": cell_bytes, "groups": n_groups, "target": list(target)}
    params["columns"] = [feature.field.name for feature in conditions.features]
    marks = {str(n): feature.marks for n, feature in enumerate(conditions.features)}
    parts = engine.map(_encode(params, marks, inline=rows.inline), rows.parts)
    # Every partition answers with a sum for every candidate, so few and large ones are best.
    if n_blocks >= 4 * n_groups:
        merging = _merge({"rows": block_rows}, inline=rows.inline)
        parts, n_blocks = engine.map(merging, engine.shuffle(parts, "group", n_groups)), n_groups
    return CodedRows(engine, engine.cache(parts), rows.rows, n_blocks, conditions, target)


@task("subgroups:encode", stage="coding rows", kept=False)
def _encode(part: Partition, context: Context) -> Iterator[pa.Table]:
    params, target = context.params, CodedTarget(*context.params["target"])
    for number, start in enumerate(range(0, part.table.num_rows, params["rows"])):
        table = part.table.slice(start, params["rows"])
        cells = np.empty((len(params["columns"]), table.num_rows), f"u{params['bytes']}")
        for feature, name in enumerate(params["columns"]):
            find_cells(one_chunk(table[name]), context.shared[str(feature)], cells[feature])
        numbers = targets_of(table)
        kept = np.empty(0) if target.binary else numbers.copy()
        group = np.array([(sum(part.position) + number) % params["groups"]])
        block = row_of([cells.ravel(), target.scores(numbers), kept])
        yield block.append_column("group", to_arrow(group))


@task("subgroups:merge", stage="coding rows", kept=False)
def _merge(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Small partitions gave small blocks."""
    blocks, merged = list(blocks_of(part.table)), []
    sizes = np.array([len(block.scores) for block in blocks])
    for start, end in pairwise(cuts_within(sizes, context.params["rows"])):
        merged.append(row_of([np.hstack(x).ravel() for x in zip(*blocks[start:end], strict=True)]))
    yield pa.concat_tables(merged)
