"""Counting itemsets on other baskets, and adding up the money behind them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.wording import counted, listed
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.baskets import Baskets
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.groups import first_of_each
from orebody.patterns.items.item_table import ItemTable, checked_table
from orebody.patterns.jobs import MINING
from orebody.patterns.rules import rank
from orebody.patterns.rules.apply import matching
from orebody.patterns.rules.apply.evaluating import against_the_rest, with_columns, without_nan
from orebody.patterns.rules.apply.new_baskets import NewBaskets, basket_limit
from orebody.patterns.rules.request import Provenance
from orebody.patterns.rules.sides import coded_sets


class SetCounter:
    """A table of itemsets, and baskets read as its `settings` say that the mined ones were."""

    def __init__(
        self,
        engine: Engine,
        table: pa.Table,
        settings: dict[str, Any],
        baskets: Baskets,
        item_table: ItemTable | None,
        group: str | None,
    ) -> None:
        self._engine, self._table, self._settings, self._group = engine, table, settings, group
        items, self._sets, self._places = coded_sets(table.column("items"))
        baskets = _like_the_mined(baskets, settings, items, item_table)
        self._new = NewBaskets(engine, baskets, items, basket_limit(settings), group)

    def with_value(self) -> pa.Table:
        """For the baskets that were mined, whose counts are known."""
        table, new = self._table, self._new
        with self._engine.job(MINING, {}):
            groups = new.rows_by_group(table, self._group)[2] if self._group else None
            sums = new.figures(self._sets, self._places, groups, values_of(table, "count"))
        name = "value" if "value" in sums else "basket_value"
        return table.append_column(name, sums[name])

    def evaluated(self, own_group: str | None, min_count: int) -> tuple[pa.Table, int]:
        """The table with the new columns, and the number of baskets."""
        table, places, new, groups, tests = self._table, self._places, self._new, None, {}
        with self._engine.job(MINING, {}):
            (overall,), n_baskets = new.counts([self._sets])
            counts, sizes = overall[places], np.full(len(table), n_baskets)
            if self._group:
                table, rows, groups = new.rows_by_group(table, own_group)
                places, sizes = places[rows], new.sizes_of(groups)
                counts = new.counts_in(self._sets, places, groups)
                everywhere = overall[places], np.full(len(table), n_baskets)
                tests = against_the_rest("support", (counts, sizes), everywhere)
            sums = new.figures(self._sets, places, groups, counts)
        with np.errstate(invalid="ignore"):
            supports = counts / sizes
        # Each group was mined against its own number of baskets, which a row's figures give.
        mined = np.rint(values_of(table, "count") / values_of(table, "support"))
        least = self._settings.get("min_support") or self._settings["min_count"] / mined
        holds = (supports >= least) & (counts >= min_count)
        progress.note(
            f"{int(holds.sum()):,} of {counted(len(holds), 'itemset')} keep their least support on "
            f"{counted(n_baskets, 'basket')}."
        )
        columns = {"new_count": to_arrow(counts), "new_support": without_nan(supports)}
        return with_columns(table, columns | {"holds": to_arrow(holds)} | tests | sums), n_baskets


def _like_the_mined(
    baskets: Baskets, settings: dict[str, Any], items: pa.Array, item_table: ItemTable | None
) -> Baskets:
    """Sets that were mined with names hold those in place of items, just as with categories."""
    if settings.get("by_name"):
        if item_table is None:
            raise UsageError(
                "These itemsets hold names in place of items.\n"
                "Give the same --item-name (in Python, item_table=) that they were mined with."
            )
        item_table = replace(item_table, categories=checked_table(item_table)._distinct_names())
    provenance = Provenance(0, 0, 0, None, settings, 0, [])._replace(
        by_category=bool(settings.get("by_category") or settings.get("by_name")),
        trimmed=settings.get("trimmed", False),
        ignore_case=settings.get("ignore_case", False),
    )
    return matching.like_the_mined(baskets, provenance, items, item_table)


def with_names(table: pa.Table, item_table: ItemTable, settings: dict[str, Any]) -> pa.Table:
    names = checked_table(item_table)._ignoring_case(settings.get("ignore_case", False))
    table = table.select([name for name in table.column_names if name != "item_names"])
    return table.append_column("item_names", names._name_lists(one_chunk(table.column("items"))))


def best_sets(table: pa.Table, by: str, top: int | None, group: str | None) -> pa.Table:
    """Best first, within each `group` if given. Ties go to the higher count, and then the items."""
    if by not in (measures := rank.measures_in(table.schema)):
        raise UsageError(
            f"Cannot sort these itemsets by {by!r}.\nChoose from: {listed(measures, 20)}."
        )
    places, groups = coded_sets(table.column("items"))[2], np.zeros(len(table), np.int32)
    if group:
        groups = to_numpy(one_chunk(table.column(group)).dictionary_encode().indices)
    order = np.lexsort((places, -values_of(table, "count"), -rank.merits_of(table, by)))
    return table.take(to_arrow(first_of_each(groups, order, top)))
