"""The sums of listed subgroups over all rows, by bitsets or by cubes, whichever costs less.

Bitsets suit the few candidates that a tight bound leaves. Cubes suit the many that are left when
effects are weak, as they cost the same however many subgroups they count.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, Definition, task
from orebody.patterns.items.array_tables import table_of, total
from orebody.patterns.subgroups.coded_rows import CodedBlock, CodedRows, blocks_of
from orebody.patterns.subgroups.conditions import ALWAYS, Conjunctions
from orebody.patterns.subgroups.kernels import bitsets, cubes
from orebody.patterns.subgroups.target import COUNT, COUNT_BITS, SCORE, CodedTarget, Floats, Sums

# Rough nanoseconds: for a word of a bitset, a row's term, and a sum that a partition reports.
_WORD_COST, _TERM_COST, _REPORT_COST = 0.6, 1.0, 4.0
_INLINE_COST = 3e7
_NONE = np.empty((0, 1), np.int32)


def most_at_once(rows: CodedRows) -> int:
    """How many subgroups, or cells of cubes, one pass has room for."""
    return min(1 << 20, rows.engine.memory // 512, rows.engine.task_memory // 160)


def runs_of(features: Conjunctions) -> NDArray[np.int64]:
    """Where each run of equal rows starts, and where the last ends."""
    differs = np.zeros(max(len(features) - 1, 0), bool)
    for column in features.T:
        differs |= column[1:] != column[:-1]
    return np.concatenate([[0], np.flatnonzero(differs) + 1, [len(features)]])


def count(
    rows: CodedRows,
    wanted: Conjunctions,
    last: int,
    *,
    within: Conjunctions = _NONE,
    without: Conjunctions = _NONE,
) -> Sums:
    """Each subgroup's `Sums` up to the row `last`. It is quickest if their features come in runs.

    Only rows that are in all the subgroups `within`, and in none of those `without`, are counted.
    """
    counter = _Counter(rows, rows.target.height(last), [within, without])
    sums, step = np.zeros((counter.height, len(wanted)), np.int64), most_at_once(rows)
    for start in range(0, len(wanted), step):
        sums[:, start : start + step] = counter.count(frozen(wanted[start : start + step]))
    return sums


def count_whole(rows: CodedRows, last: int) -> Sums:
    return count(rows, np.array([[ALWAYS]], np.int32), last)


class _Counter:
    def __init__(self, rows: CodedRows, height: int, only: list[Conjunctions]) -> None:
        self.rows, self.height, self._conditions = rows, height, rows.conditions
        ranges = [rows.conditions.ranges[subgroups].tolist() for subgroups in only]
        self._params = {"target": list(rows.target), "height": height, "only": ranges}

    def count(self, wanted: Conjunctions) -> Sums:
        features = self._conditions.feature_of.take(wanted)
        runs = runs_of(features)
        axes, lengths = features[runs[:-1]], np.diff(runs)
        cells = self._conditions.n_cells[axes].prod(axis=1, dtype=np.float64)
        bitset_costs = lengths * self._bitset_cost(wanted.shape[1])
        cube_costs = self._cube_costs(cells)
        # Single conditions have no bitsets to share, and making one costs as much as a cube.
        by_cube = (cube_costs < bitset_costs) | (wanted.shape[1] == 1)
        by_cube &= cells <= most_at_once(self.rows)
        if not by_cube.any():
            return self._by_bitsets(wanted, bitset_costs.sum())
        sums = np.zeros((self.height, len(wanted)), np.int64)
        if len(rest := np.flatnonzero(np.repeat(~by_cube, lengths))):
            sums[:, rest] = self._by_bitsets(wanted[rest], bitset_costs[~by_cube].sum())
        chosen = np.flatnonzero(by_cube)
        passes = np.cumsum(cells[chosen]) // most_at_once(self.rows)
        for some in np.split(chosen, np.flatnonzero(np.diff(passes)) + 1):
            starts = np.append(0, np.cumsum(cells[some])).astype(np.int64)
            layout = cubes.Cubes(axes[some], starts, self._conditions.n_cells)
            filled = self._total(_fill, layout._asdict(), starts[-1], cube_costs[some].sum())
            spans = np.column_stack([runs[some], runs[some + 1]])
            corners = np.empty((2 << wanted.shape[1], 2), np.int64)
            ranges = self._conditions.ranges
            cubes.add_boxes(_frozen(layout), filled.copy(), spans, wanted, ranges, corners, sums)
        return sums

    def _bitset_cost(self, size: int) -> float:
        """Of one subgroup. Each condition is taken to keep a third of the rows."""
        terms = 0 if self.rows.target.binary else 2 * _TERM_COST / 3**size
        each_row = (_WORD_COST / 64 + terms) * (self.height - 1)
        return float(self.rows.rows * each_row + _REPORT_COST * self.height * self.rows.n_parts)

    def _cube_costs(self, cells: Floats) -> Floats:
        reports = _REPORT_COST * self.height * (self.rows.n_parts + 1) * cells
        return reports + self.rows.rows * _TERM_COST * (self.height - 1)

    def _by_bitsets(self, wanted: Conjunctions, cost: float) -> Sums:
        used = np.zeros(len(self._conditions), bool)
        used[wanted] = True
        renumbered = (np.cumsum(used, dtype=np.int32) - 1).take(wanted)
        shared = {"ranges": self._conditions.ranges[used], "wanted": renumbered}
        return self._total(_intersect, shared, len(wanted), cost)

    def _total(self, job: Definition, shared: dict[str, Any], width: int, cost: float) -> Sums:
        rows = self.rows
        inline = cost + rows.rows * len(self._conditions) < _INLINE_COST and rows.n_parts <= 4
        counting = job(self._params, shared, inline=bool(inline))
        return total(rows.engine, counting, rows.parts, self.height * width).reshape(-1, width)


def _frozen(layout: cubes.Cubes) -> cubes.Cubes:
    return cubes.Cubes(frozen(layout.axes), frozen(layout.starts), frozen(layout.n_cells))


def _blocks(part: Partition, context: Context) -> Iterator[CodedBlock]:
    return (block.only(*context.params["only"]) for block in blocks_of(part.table))


def _terms(block: CodedBlock, context: Context) -> Sums:
    target = CodedTarget(*context.params["target"])
    return target.terms(block.scores, block.numbers, context.params["height"])


def _unpacked(sums: Sums) -> pa.Table:
    """The terms were added up in all rows but the first, the counts along with the scores."""
    sums[COUNT] = sums[SCORE] & ((1 << COUNT_BITS) - 1)
    sums[SCORE] >>= COUNT_BITS
    return table_of("sums", sums.ravel())


@task("subgroups:fill", stage="counting subgroups")
def _fill(part: Partition, context: Context) -> Iterator[pa.Table]:
    layout = _frozen(cubes.Cubes(**context.shared))
    sums = np.zeros((context.params["height"], layout.starts[-1]), np.int64)
    for block in _blocks(part, context):
        places = np.zeros((layout.axes.shape[1], len(block.scores)), np.uint32)
        cubes.fill(layout, block.cells, _terms(block, context), places, sums[1:], context.stop)
    yield _unpacked(sums)


@task("subgroups:intersect", stage="counting subgroups")
def _intersect(part: Partition, context: Context) -> Iterator[pa.Table]:
    wanted, ranges = frozen(context.shared["wanted"]), context.shared["ranges"].tolist()
    binary, stop = CodedTarget(*context.params["target"]).binary, context.stop
    sums = np.zeros((context.params["height"], len(wanted)), np.int64)
    for block in _blocks(part, context):
        words = np.zeros((len(ranges) + 1, -(-len(block.scores) // 64)), np.uint64)
        for number, own in enumerate(words.view(np.uint8)[:, : -(-len(block.scores) // 8)]):
            rows = block.meets(*ranges[number]) if number < len(ranges) else block.scores > 0
            own[:] = np.packbits(rows, bitorder="little")
        prefixes = np.full((wanted.shape[1], words.shape[1]), ~np.uint64(0))
        if binary:
            bitsets.count_hits(words, wanted, words[-1], prefixes, sums, stop)
        else:
            bitsets.add_terms(words, wanted, _terms(block, context), prefixes, sums[1:], stop)
    yield table_of("sums", sums.ravel()) if binary else _unpacked(sums)
