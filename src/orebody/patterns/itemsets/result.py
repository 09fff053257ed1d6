"""The result of mining."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.wording import counted
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partitions
from orebody.errors import TooLargeError
from orebody.files.write.legend import Legend
from orebody.files.write.outgoing import Outgoing
from orebody.patterns.baskets import as_baskets
from orebody.patterns.baskets.roles import Roles, in_groups
from orebody.patterns.items.groups import check_one_group
from orebody.patterns.items.item_table import ItemTable
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.items.request import Kind
from orebody.patterns.items.set_legend import itemsets_legend
from orebody.patterns.items.thresholds import count_option
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.packed import most_frequent
from orebody.patterns.itemsets.request import ADVICE
from orebody.tables.result import OverRows, PlainResult, Result, Size, held

if TYPE_CHECKING:
    from orebody.patterns.rules.apply.new_baskets import BasketLimit
    from orebody.patterns.rules.result import Rules

_BYTES_TO_HOLD_AN_ITEM = 64


class Itemsets(Result):
    """Frequent itemsets, with the columns `items`, `count` and `support`.

    `count` baskets hold all the `items`, which is the share `support` of all `n_baskets`. The sets
    are held compactly, and expanded each time that they are read.

    >>> import orebody as ob
    >>> sets = ob.frequent_itemsets([["a", "b"], ["a"]], min_count=1)
    >>> sets.where("length(items) = 2")["items"].to_pylist(), sets.n_baskets
    ([['a', 'b']], 2)
    """

    _advice = ADVICE

    def __init__(self, found: FoundItemsets) -> None:
        self._found = found
        self._mined: FoundItemsets | None = found
        """What the rows were chosen from, which may still have the baskets."""
        self.settings = found.settings
        """The thresholds and constraints that were mined with, and the `algorithm` that ran."""
        self._engine = found.engine
        self.n_baskets = found.n_baskets
        self.min_count = found.min_count
        self.kind: Kind = found.settings["kind"]

    @property
    def items(self) -> pa.Array:
        """The frequent items, ascending."""
        return self._found.items

    @property
    def item_counts(self) -> NDArray[np.int64]:
        """How many baskets hold each of `items`."""
        return self._found.item_counts

    @property
    def schema(self) -> pa.Schema:
        shared = item_lookup(self.items)
        item = pa.from_numpy_dtype(shared["values"].dtype)
        if "names" in shared:
            item = pa.dictionary(item, self.items.type)
        return pa.schema({"items": pa.list_(item), "count": pa.int64(), "support": pa.float64()})

    def __len__(self) -> int:
        return len(self._found)

    def size(self) -> Size:
        """The number of sets, and of items in them all, known without expanding any.

        >>> import orebody as ob
        >>> tuple(ob.frequent_itemsets([["a", "b"]], min_count=1).size())
        (3, 4)
        """
        return self._size()

    def _size(self) -> Size:
        return self._found.size()

    def _with_rows(self, rows: PlainResult) -> "Itemsets":
        return Itemsets(self._found.with_rows(rows._rows, len(rows)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Itemsets, (self._found,), {"_sorted": self._sorted}

    def _metadata(self) -> dict[str, Any]:
        return {"result": "itemsets", "n_baskets": self.n_baskets, **self.settings}

    def _legend(self) -> Legend:
        return itemsets_legend(self._title(), self.n_baskets, self.settings)

    def _title(self) -> str:
        kind = "frequent" if self.kind == "all" else self.kind
        baskets = counted(self.n_baskets, "basket")
        sets = counted(len(self), f"{kind} itemset")
        return f"{sets}, each in at least {self.min_count:,} of {baskets}"

    def _distributed(self) -> tuple[Engine, Partitions] | None:
        return self._found.answer.distributed(self._found.rows())

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._found.batches()

    def _outgoing(self) -> Outgoing:
        found = self._found
        return super()._outgoing()._replace(lines=found.lines if found.suits_spelling else None)

    def _preview(self, rows: int) -> pa.Table:
        """The most frequent, unless they were sorted."""
        if self._sorted:
            return super()._preview(rows)
        best = pa.Table.from_batches([], self.schema)
        for batch in self.batches():
            best = pa.concat_tables([best, most_frequent(pa.Table.from_batches([batch]), rows)])
            best = most_frequent(best, rows)
        return best

    def rules(self, **options: Any) -> "Rules":
        """The rules whose two sides together are one of these sets. See `association_rules`.

        >>> import orebody as ob
        >>> sets = ob.frequent_itemsets([["a", "b"], ["a"]], min_count=1)
        >>> sets.rules(min_confidence=0.9)["antecedent"].to_pylist()
        [['b']]
        """
        from orebody.patterns.rules.api import rules_from

        return rules_from(self._found, **options)

    def evaluate(
        self,
        baskets: Any,
        *,
        basket: str | Sequence[str] | None = None,
        item: str | None = None,
        value: str | None = None,
        customer: str | None = None,
        group_by: str | None = None,
        max_basket_size: "BasketLimit" = "mined",
        ignore_case: bool = False,
        min_count: int = 1,
        holding: bool = False,
        sort_by: str | None = None,
        item_table: ItemTable | None = None,
        engine: Engine | None = None,
    ) -> "Itemsets":
        """The sets with their figures on other baskets beside them. See `Rules.evaluate`.

        Adds `new_count`, `new_support`, and `holds`: whether the set still has the least support
        that it was mined with.

        >>> import orebody as ob
        >>> sets = ob.frequent_itemsets([["a", "b"], ["a"]], min_support=0.5, min_size=2)
        >>> [(row["new_count"], row["holds"]) for row in sets.evaluate([["a", "b"], ["a"], []])]
        [(1, False)]
        """
        from orebody.patterns.itemsets.evaluating import SetCounter, best_sets, with_names
        from orebody.patterns.rules.apply.new_baskets import new_settings

        roles, own = Roles(basket, item, value, customer, group_by), self.settings.get("group_by")
        baskets, group = in_groups(baskets, roles, own, engine)
        baskets = as_baskets(baskets, ignore_case=True) if ignore_case else baskets
        engine, table = engine_for(baskets, engine or baskets.engine), self._collected()
        if group != own:
            check_one_group(table, own, "itemset", ", or evaluate with the same --group-by")
        settings = new_settings(self.settings, max_basket_size, group)
        counter = SetCounter(engine, table, settings, baskets, item_table, group)
        table, settings["new_n_baskets"] = counter.evaluated(
            own, count_option(min_count, "min_count")
        )
        if holding:
            table, settings["partial"] = table.filter(table.column("holds")), True
        if item_table and not (settings.get("by_name") or settings.get("by_category")):
            table = with_names(table, item_table, settings)
        table = best_sets(table, sort_by, None, None) if sort_by else table
        return ItemsetRows(held(table), self.n_baskets, settings, self._mined)

    def _collected(self) -> pa.Table:
        """All the rows, for a step that must see them together."""
        if self.size().values * _BYTES_TO_HOLD_AN_ITEM > self._driver.memory:
            raise TooLargeError(
                f"{counted(len(self), 'itemset')} are too many to value, rank or evaluate within "
                f"the memory limit.\n{ADVICE} Or raise --memory."
            )
        return self._plain_table()


class ItemsetRows(OverRows, Itemsets):
    """Itemsets that have more columns than packs can hold, such as a group or a value.

    >>> import orebody as ob
    >>> lines = {"order": [1, 1], "sku": ["tea", "jam"], "price": [3, 4]}
    >>> list(ob.frequent_itemsets(lines, basket="order", item="sku", value="price", min_size=2))
    [{'items': ['jam', 'tea'], 'count': 1, 'support': 1.0, 'value': 7.0}]
    """

    def __init__(
        self,
        rows: Result,
        n_baskets: int,
        settings: dict[str, Any],
        mined: FoundItemsets | None = None,
    ) -> None:
        self._rows, self._engine, self._mined = rows, rows._engine, mined
        self.settings, self.n_baskets = settings, n_baskets
        self.min_count, self.kind = settings["min_count"], settings["kind"]

    @cached_property
    def _found(self) -> FoundItemsets:  # type: ignore[override]
        table, settings, n_baskets = self._collected(), dict(self.settings), self.n_baskets
        if group := settings.pop("group_by", None):
            check_one_group(table, group, "itemset", ", or mine rules with --group-by")
            for row in table.slice(0, 1).to_pylist():
                n_baskets = round(row["count"] / row["support"])
        if self._mined is None:
            return FoundItemsets.from_table(table, n_baskets, settings)
        return replace(self._mined.with_rows(held(table)._rows, len(table)), settings=settings)

    def _size(self) -> Size:
        return self._rows._size() or Size(len(self))

    def _with_rows(self, rows: PlainResult) -> "Itemsets":
        dropped = {"partial": True} if len(rows) < len(self) else {}
        return ItemsetRows(rows, self.n_baskets, self.settings | dropped, self._mined)

    def __reduce__(self) -> tuple[Any, ...]:
        return ItemsetRows, (held(self.to_arrow()), self.n_baskets, self.settings)

    def _title(self) -> str:
        if not (group := self.settings.get("group_by")):
            return super()._title()
        baskets = counted(self.n_baskets, "basket")
        return f"{counted(len(self), 'itemset')} by {group}, from {baskets} in all groups"

    def _outgoing(self) -> Outgoing:
        return Result._outgoing(self)

    def _preview(self, rows: int) -> pa.Table:
        return Result._preview(self, rows)
