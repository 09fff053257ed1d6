"""Results with rows for each basket: its recommendations, or the rules that it supports."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import to_arrow
from orebody._support.threads import in_order
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partition, Partitions, Task
from orebody.engines.tasks import Context, task
from orebody.patterns.baskets.coded import Coded, report_dropped
from orebody.patterns.items.array_tables import name_of, table_of, values_of
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.jobs import MINING
from orebody.patterns.rules import identity
from orebody.patterns.rules.facts import Facts
from orebody.patterns.rules.kernels.match import Lists
from orebody.patterns.rules.matching import engine_of
from orebody.patterns.rules.result import for_reading
from orebody.patterns.rules.sides import NAMES, SIDES
from orebody.tables.result import Result, Size

Spell = Callable[[pa.Table], dict[str, Any]]


def found_rows(coded: Coded, rows: NDArray[Any], **columns: NDArray[Any]) -> pa.Table:
    """What a task found for some baskets of its partition, which may have ids."""
    places = to_arrow(rows.astype(np.int64))
    basket = {"row": places} if coded.ids is None else {"basket": coded.ids.take(places)}
    arrays = {**basket, **{name: to_arrow(column) for name, column in columns.items()}}
    return pa.Table.from_arrays(list(arrays.values()), list(arrays))


def end_of_partition(coded: Coded, baskets: Lists, items: pa.Array) -> pa.Table:
    """A task's last table: its baskets, their entries among the rules' `items`, those that would
    be in another case, and what reading dropped."""
    known = np.count_nonzero(baskets.codes >= 0)
    recased = np.count_nonzero(identity.in_other_case(items, coded.items)[coded.codes])
    totals = [len(coded.offsets) - 1, known, recased, *coded.dropped]
    return table_of("end", np.array(totals, np.int64))


@task("rules:outline", stage="counting rows")
def outline(part: Partition, context: Context) -> Iterator[pa.Table]:
    if name_of(part.table) == "end":
        yield part.table
    else:
        yield table_of("size", np.array([part.table.num_rows]))


class Listing(Result):
    """Baskets without ids are numbered from 1, in the order of the input."""

    _advice = "Use fewer rules or baskets."
    _engine: Engine

    def __init__(self, engine: Engine, parts: Partitions, spell: Spell, noun: str) -> None:
        """`spell` makes the columns after `basket` from a task's table."""
        self._engine, self._parts = engine, engine.cache(parts)
        self._spell, self._noun = spell, noun
        self._rows, totals = 0, np.zeros(6, np.int64)
        for _, table in engine.collect(engine.map(outline(), self._parts)):
            if name_of(table) == "end":
                totals += values_of(table)
            else:
                self._rows += int(values_of(table)[0])
        self.n_baskets, self.known_entries = int(totals[0]), int(totals[1])
        self.has_other_case = bool(totals[2])
        report_dropped(totals[3:])
        names = ["basket", "rank", "item", "rule"]
        empty = pa.Table.from_arrays([pa.nulls(0, pa.int64())] * len(names), names)
        with closing(self._numbered()) as tables:
            self._schema = self._spelled(next(tables, empty)).schema

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def __len__(self) -> int:
        return self._rows

    def _size(self) -> Size:
        return Size(self._rows, 2 * self._rows)

    def _title(self) -> str:
        return f"{counted(self._rows, self._noun)} for {counted(self.n_baskets, 'basket')}"

    def _preview(self, rows: int) -> pa.Table:
        return for_reading(super()._preview(rows))

    def batches(self) -> Iterator[pa.RecordBatch]:
        with closing(self._numbered()) as tables:
            for table in in_order(self._spelled, tables):
                yield from table.cast(self._schema).to_batches()

    def _numbered(self) -> Generator[pa.Table, None, None]:
        first = 1
        with closing(self._engine.collect(self._parts)) as parts:
            for _, table in parts:
                if name_of(table) == "end":
                    first += int(values_of(table)[0])
                elif name_of(table) == "row":
                    yield table.set_column(0, "basket", to_arrow(values_of(table) + first))
                else:
                    yield table

    def _spelled(self, found: pa.Table) -> pa.Table:
        columns = {"basket": found.column(0), **self._spell(found)}
        return pa.Table.from_arrays(list(columns.values()), list(columns))


def list_for_baskets(
    facts: Facts,
    data: Any,
    step: Task,
    spell: Spell,
    noun: str,
    item_table: ItemTable | None,
    engine: Engine | None,
) -> Listing:
    engine, items = engine_of(data, engine), step.shared["items"]
    baskets = identity.like_the_mined(data, facts, items, item_table)
    with engine.job(MINING, {}):
        parts = engine.map(step, baskets.partitions(engine, ids=True))
        listing = Listing(engine, parts, spell, noun)
    identity.check_overlap(listing.known_entries, items)
    identity.check_case(listing.has_other_case)
    return listing


def rule_columns(rules: pa.Table, measures: Sequence[str] = ()) -> dict[str, pa.ChunkedArray]:
    """The columns that say which rule a row comes from."""
    names = [name for name in (*SIDES, *measures, *NAMES) if name in rules.column_names]
    return {name: rules.column(name) for name in names}
