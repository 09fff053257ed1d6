"""Packed rules: three rows of the table of itemsets each, expanded whenever they are read."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody._support.threads import in_order
from orebody.engines.protocol import Engine, Partition, Partitions, is_cluster
from orebody.engines.tasks import Context, task
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.rules.generate import BATCH_RULES, FoundRules, Splitter, Workspace, cells_of
from orebody.patterns.rules.kernels.set_table import gather, list_offsets
from orebody.patterns.rules.measures import COUNTS
from orebody.patterns.rules.rank import Rankable
from orebody.patterns.rules.sides import SIDES, Sides, distinct, only_used
from orebody.patterns.rules.sizing import table_bytes
from orebody.tables.result import Result


class Expander(NamedTuple):
    """Turns packed rules into rows."""

    space: Workspace
    items: pa.Array
    stand_ins: NDArray[Any]
    """What stands for each item in a list: itself, or its place in `dictionary`."""
    dictionary: pa.Array | None
    measures: tuple[str, ...]
    comparisons: int
    """What a p-value is multiplied by to correct it."""

    @staticmethod
    def of(
        space: Workspace, items: pa.Array, measures: tuple[str, ...], comparisons: int
    ) -> "Expander":
        made = item_lookup(items)
        return Expander(space, items, made["values"], made.get("names"), measures, comparisons)

    def rows(self, rules: NDArray[np.int32]) -> pa.Table:
        table = self.figures(rules)
        for place, side in enumerate(SIDES):
            table = table.add_column(place, side, self._lists(rules[:, place + 1]))
        return table

    def figures(self, rules: NDArray[np.int32]) -> pa.Table:
        """The counts and the measures."""
        counts = self.space.contingency(rules, self.comparisons)
        columns = [*counts.counts, *map(counts.measure, self.measures)]
        return pa.Table.from_arrays(list(map(to_arrow, columns)), [*COUNTS, *self.measures])

    def _lists(self, rows: NDArray[np.int32]) -> pa.ListArray:
        table, rows, offsets = self.space.table, rows.copy(), np.zeros(len(rows) + 1, np.int32)
        out = np.empty(list_offsets(table.offsets, rows, offsets), self.stand_ins.dtype)
        gather(table.offsets, table.codes, rows, self.stand_ins, offsets, out)
        members = to_arrow(out)
        if self.dictionary is not None:
            members = pa.DictionaryArray.from_arrays(members, self.dictionary, safe=False)
        return pa.ListArray.from_arrays(to_arrow(offsets), members)


@task("rules:expand_rules", stage="writing out rules")
def expand_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield context.shared["expander"].rows(cells_of(part).reshape(-1, 3))


class PackedRules(Result):
    _engine: Engine

    def __init__(self, mined_on: Engine, found: FoundRules, expander: Expander) -> None:
        self._mined_on, self._found, self._expander = mined_on, found, expander
        self._engine = found.engine

    @cached_property
    def schema(self) -> pa.Schema:
        return self._expander.rows(np.empty((0, 3), np.int32)).schema

    def __len__(self) -> int:
        return self._found.total

    def batches(self) -> Iterator[pa.RecordBatch]:
        expanding = expand_rules({}, {"expander": self._expander}, inline=self._found.few)
        rows = self._engine.map(expanding, self._found.parts)
        with closing(self._engine.collect(rows)) as parts:
            for part in parts:
                yield from part.table.to_batches()

    def _distributed(self) -> tuple[Engine, Partitions] | None:
        """The table of itemsets is far smaller than its rules, so executors get that."""
        cluster, space = self._mined_on, self._expander.space
        if self._found.few or not is_cluster(cluster) or cluster.closed:
            return None
        if table_bytes(len(space.table.counts), len(space.table.codes)) > cluster.task_memory:
            return None
        rules = Splitter(cluster, space, None).again(self._found)
        return cluster, cluster.map(expand_rules({}, {"expander": self._expander}), rules)

    def rankable(self, by: str) -> Rankable:
        """Quicker than `Rankable.of`, since only the rules that are kept get expanded."""
        expander, table = self._expander, self._expander.space.table
        rules = np.concatenate([np.empty((0, 3), np.int32), *self._found])
        used, places = only_used(SetList(table.offsets, table.codes), rules[:, 1:])
        sets, lexical = distinct(used)

        def rows(order: NDArray[np.int64]) -> pa.Table:
            runs = np.array_split(order, 1 + len(order) // BATCH_RULES)
            return pa.concat_tables(in_order(lambda run: expander.rows(rules.take(run, 0)), runs))

        figures = expander._replace(measures=() if by in COUNTS else (by,)).figures(rules)
        return Rankable(figures, Sides(expander.items, sets, lexical[places]), rows)
