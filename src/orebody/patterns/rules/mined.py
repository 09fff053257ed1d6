"""Rules as the search leaves them: three numbers each, spelled out whenever they are read."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody._support.threads import in_order
from orebody._support.wording import counted
from orebody.engines.protocol import Partition
from orebody.engines.tasks import Context, task
from orebody.errors import TooLargeError
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.itemsets.candidates import SetList
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.kernels.lookup import SetTable, gather, list_offsets
from orebody.patterns.rules.measures import COUNTS
from orebody.patterns.rules.ranking import Rankable, check_score
from orebody.patterns.rules.result import Rules
from orebody.patterns.rules.search import Found, Search
from orebody.patterns.rules.sides import SIDES, Sides, distinct, only_used
from orebody.patterns.rules.steps import BATCH_RULES, Workspace, cells_of

_SORTING_BYTES = 300


class Spelling(NamedTuple):
    """How the search's rules become rows."""

    items: pa.Array
    labels: NDArray[Any]
    """What stands for each item in a list: itself, or its place in `dictionary`."""
    dictionary: pa.Array | None
    measures: tuple[str, ...]
    comparisons: int
    """What a p-value is multiplied by to correct it."""

    @staticmethod
    def of(items: pa.Array, measures: tuple[str, ...], comparisons: int) -> "Spelling":
        made = item_lookup(items)
        return Spelling(items, made["labels"], made.get("names"), measures, comparisons)

    def rows(self, rules: NDArray[np.int32], space: Workspace) -> pa.Table:
        table = self.figures(rules, space)
        for place, side in enumerate(SIDES):
            table = table.add_column(place, side, self._lists(space.table, rules[:, place + 1]))
        return table

    def figures(self, rules: NDArray[np.int32], space: Workspace) -> pa.Table:
        counts = space.contingency(rules, self.comparisons)
        columns = [*counts.counts, *map(counts.measure, self.measures)]
        return pa.Table.from_arrays(list(map(to_arrow, columns)), [*COUNTS, *self.measures])

    def _lists(self, table: SetTable, rows: NDArray[np.int32]) -> pa.ListArray:
        rows, offsets = rows.copy(), np.zeros(len(rows) + 1, np.int32)
        out = np.empty(list_offsets(table.offsets, rows, offsets), self.labels.dtype)
        gather(table.offsets, table.codes, rows, self.labels, offsets, out)
        members = to_arrow(out)
        if self.dictionary is not None:
            members = pa.DictionaryArray.from_arrays(members, self.dictionary, safe=False)
        return pa.ListArray.from_arrays(to_arrow(offsets), members)


@task("rules:spell_rules", stage="writing out rules")
def spell_rules(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield context.shared["spelling"].rows(cells_of(part).reshape(-1, 3), context.shared["space"])


class MinedRules(Rules):
    def __init__(self, search: Search, found: Found, spelling: Spelling, facts: Facts) -> None:
        super().__init__(facts)
        self._search, self._found, self._spelling = search, found, spelling
        self._engine = search.engine

    @cached_property
    def _schema(self) -> pa.Schema:
        return self._spelling.rows(np.empty((0, 3), np.int32), self._search.space).schema

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def __len__(self) -> int:
        return self._found.total

    def batches(self) -> Iterator[pa.RecordBatch]:
        engine, shared = (
            self._search.engine,
            {"spelling": self._spelling, "space": self._search.space},
        )
        with closing(
            engine.collect(engine.map(spell_rules({}, shared), self._found.parts))
        ) as parts:
            for part in parts:
                yield from part.table.to_batches()

    def collected(self) -> pa.Table:
        self._check_room()
        return self.to_arrow()

    def rankable(self, by: str) -> Rankable:
        """The sides are rows of a table already, and no rule need be spelled out to be moved."""
        check_score(self.schema, by)
        self._check_room()
        space, spelling = self._search.space, self._spelling
        rules = np.concatenate([np.empty((0, 3), np.int32), *self._found])
        used, places = only_used(SetList(space.table.offsets, space.table.codes), rules[:, 1:])
        sets, lexical = distinct(used)

        def rows(order: NDArray[np.int64]) -> pa.Table:
            runs = np.array_split(order, 1 + len(order) // BATCH_RULES)
            tables = in_order(lambda run: spelling.rows(rules.take(run, 0), space), runs)
            return pa.concat_tables(tables)

        figures = spelling._replace(measures=() if by in COUNTS else (by,)).figures(rules, space)
        return Rankable(figures, Sides(spelling.items, sets, lexical[places]), rows)

    def _check_room(self) -> None:
        if len(self) * _SORTING_BYTES > 3 * self._search.engine.memory:
            raise TooLargeError(
                f"{counted(len(self), 'rule')} are too many to rank, group or apply within the "
                f"memory limit.\n{self._advice} Or use --prune, or raise --memory."
            )
