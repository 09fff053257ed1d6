"""Results with rows for each basket: the rules that it supports, or its recommendations."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import summed, to_arrow
from orebody._support.threads import in_order
from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partition, Partitions, Task
from orebody.engines.tasks import Context, task
from orebody.files.write.legend import Legend
from orebody.patterns.baskets.coded import Coded, report_dropped
from orebody.patterns.items.array_tables import name_of, table_of, values_of
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.apply import matching
from orebody.patterns.rules.apply.new_baskets import basket_limit
from orebody.patterns.rules.kernels.match import BLOCK, Lists
from orebody.patterns.rules.rank import lexical_order
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.rule_legend import basket_rows_legend
from orebody.patterns.rules.sides import NAMES, SIDES, Sides, for_reading
from orebody.tables.result import PlainResult, Result, Size

Expand = Callable[[pa.Table], dict[str, Any]]
"""Makes the columns that follow `basket` from a table of `found_rows`."""

TOTALS = 7
_SORTED_PAIRS = 1 << 23


class BasketRows(Result):
    """Rows for each basket. Baskets without ids are numbered from 1, in the order of the input."""

    _advice = "Use fewer rules or baskets."

    def __init__(
        self,
        schema: pa.Schema,
        batches: Callable[[], Iterator[pa.RecordBatch]],
        rows: int,
        noun: str,
        n_baskets: int,
        provenance: Provenance,
    ) -> None:
        self._provenance = provenance
        self._schema, self._batches, self._rows, self._noun = schema, batches, rows, noun
        self.n_baskets = n_baskets
        """The baskets that were read, with or without rows here."""

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._batches()

    def __len__(self) -> int:
        return self._rows

    def _size(self) -> Size:
        return Size(self._rows, 2 * self._rows)

    def _with_rows(self, rows: PlainResult) -> "BasketRows":
        return BasketRows(
            rows.schema, rows.batches, len(rows), self._noun, self.n_baskets, self._provenance
        )

    def _legend(self) -> Legend:
        return basket_rows_legend(self._title(), self._provenance, self._schema.names)

    def _title(self) -> str:
        baskets = counted(self.n_baskets, self._schema.names[0])
        return f"{counted(self._rows, self._noun)} for {baskets}"

    def _preview(self, rows: int) -> pa.Table:
        return for_reading(super()._preview(rows))


def rows_for_baskets(
    provenance: Provenance,
    data: Any,
    step: Task,
    expand: Expand,
    noun: str,
    item_table: ItemTable | None,
    engine: Engine | None,
) -> BasketRows:
    """Run `step`, which yields tables of `found_rows` and then `end_of_partition`."""
    engine, items = matching.engine_of(data, engine), step.shared["items"]
    baskets = matching.like_the_mined(data, provenance, items, item_table)
    with engine.job(MINING, {}):
        parts = engine.cache(engine.map(step, baskets.partitions(engine, ids=True)))
        total = engine.reduce(totals(), parts, summed)
    figures = [0] * TOTALS if total is None else values_of(total).tolist()
    n_baskets, rows, matched, in_other_case, *dropped = figures
    report_dropped(dropped)
    matching.warn_of_mismatch(items, matched > 0, in_other_case > 0)

    def expanded(found: pa.Table) -> pa.Table:
        columns = {provenance.noun: found.column(0), **expand(found)}
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def batches() -> Iterator[pa.RecordBatch]:
        with closing(_numbered(engine, parts)) as tables:
            for table in in_order(expanded, tables):
                yield from table.cast(schema).to_batches()

    names = ["basket", "rank", "item", "rule"]
    empty = pa.Table.from_arrays([pa.nulls(0, pa.int64())] * len(names), names)
    with closing(_numbered(engine, parts)) as tables:
        schema = expanded(next(tables, empty)).schema
    result = BasketRows(schema, batches, rows, noun, n_baskets, provenance)
    result._engine = engine
    return result


def found_rows(coded: Coded, rows: NDArray[Any], **columns: NDArray[Any]) -> pa.Table:
    """What a task found for the baskets at `rows` of its partition, led by their ids if any."""
    places = to_arrow(rows.astype(np.int64))
    basket = {"row": places} if coded.ids is None else {"basket": coded.ids.take(places)}
    arrays = {**basket, **{name: to_arrow(column) for name, column in columns.items()}}
    return pa.Table.from_arrays(list(arrays.values()), list(arrays))


def end_of_partition(coded: Coded, baskets: Lists, items: pa.Array) -> pa.Table:
    """A task's last table. It counts the baskets; no rows; the entries that are among the rules'
    `items`; those that would be in another case; and what reading dropped."""
    matched = np.count_nonzero(baskets.codes >= 0)
    in_other_case = np.count_nonzero(matching.in_other_case(items, coded.items)[coded.codes])
    figures = [len(coded.offsets) - 1, 0, matched, in_other_case, *coded.dropped]
    return table_of("end", np.array(figures, np.int64))


@task("rules:totals", stage="counting rows")
def totals(part: Partition, context: Context) -> Iterator[pa.Table]:
    """Any table's share of the figures that `end_of_partition` lists."""
    figures = np.zeros(TOTALS, np.int64)
    figures[1] = part.table.num_rows
    yield part.table if name_of(part.table) == "end" else table_of("end", figures)


def _numbered(engine: Engine, found: Partitions) -> Generator[pa.Table, None, None]:
    """The tables of `found_rows`, with places in a partition turned into basket numbers."""
    first = 1
    with closing(engine.collect(found)) as parts:
        for _, table in parts:
            if name_of(table) == "end":
                first += int(values_of(table)[0])
            elif name_of(table) == "row":
                yield table.set_column(0, "basket", to_arrow(values_of(table) + first))
            else:
                yield table


def rule_columns(rules: pa.Table, measures: Sequence[str] = ()) -> dict[str, pa.ChunkedArray]:
    """The columns that say which rule a row comes from."""
    names = [name for name in (*SIDES, *measures, *NAMES) if name in rules.column_names]
    return {name: rules.column(name) for name in names}


@task("rules:list_support", stage="finding supporting baskets")
def list_support(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table)
    baskets = matching.in_rule_codes(coded, context)
    counted = matching.without_large(coded, baskets, context.params["max_basket_size"])
    sets, unions = matching.shared_sets(context), matching.shared_array(context, "unions")
    # A block's pairs are sorted together, so many rules mean few baskets at a time.
    step = min(BLOCK, max(1, _SORTED_PAIRS // (len(unions) + 1)))
    for run, block in matching.blocks(counted, context, step):
        found = matching.matches(sets, unions, run, block)
        rules, rows = np.hstack([np.empty((2, 0), np.int32), *found])
        order = lexical_order(rows)
        yield found_rows(coded, rows[order], rule=rules[order])
    yield end_of_partition(coded, baskets, context.shared["items"])


def supporting(
    rules: pa.Table,
    provenance: Provenance,
    data: Any,
    item_table: ItemTable | None,
    engine: Engine | None,
) -> BasketRows:
    """A row for each basket and each rule whose two sides it holds."""
    table = rules.combine_chunks()
    sides, shown = Sides.of(table), rule_columns(table)
    sets, unions = sides.unions()
    shared = {**matching.share(sides.items, sets), "unions": unions}
    step = list_support({"max_basket_size": basket_limit(provenance.settings)}, shared)

    def expand(found: pa.Table) -> dict[str, Any]:
        return {name: column.take(found.column("rule")) for name, column in shown.items()}

    return rows_for_baskets(provenance, data, step, expand, "supported rule", item_table, engine)
