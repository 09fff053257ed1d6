"""The result of mining."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partitions
from orebody.files.write.output import Outgoing
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.items.request import Kind
from orebody.patterns.itemsets.found import FoundItemsets
from orebody.patterns.itemsets.packed import most_frequent
from orebody.patterns.itemsets.request import ADVICE
from orebody.tables.result import PlainResult, Result, Size

if TYPE_CHECKING:
    from orebody.patterns.rules.result import Rules


class Itemsets(Result):
    """Frequent itemsets, with the columns `items`, `count` and `support`.

    They are held compactly, and expanded each time that they are read. `where`, `sort_by` and
    `head` give itemsets again, with the same settings.

    >>> import orebody as ob
    >>> sets = ob.frequent_itemsets([["a", "b"], ["a"]], min_count=1)
    >>> sets.where("length(items) = 2")["items"].to_pylist(), sets.n_baskets
    ([['a', 'b']], 2)
    """

    _advice = ADVICE

    def __init__(self, found: FoundItemsets) -> None:
        self._found = found
        self.settings = found.settings
        """The thresholds and constraints that were mined with, and the `algorithm` that ran."""
        self._engine = found.engine
        self.n_baskets = found.n_baskets
        self.min_count = found.min_count
        self.kind: Kind = found.settings["kind"]
        self.items: pa.Array = found.items
        """The frequent items, ascending."""
        self.item_counts = found.item_counts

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
        return self._found.size()

    _size = size

    def _with_rows(self, rows: PlainResult) -> "Itemsets":
        return Itemsets(self._found.with_rows(rows._rows, len(rows)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Itemsets, (self._found,), {"_sorted": self._sorted}

    def _metadata(self) -> dict[str, Any]:
        return {"result": "itemsets", "n_baskets": self.n_baskets, **self.settings}

    def _title(self) -> str:
        kind = "frequent" if self.kind == "all" else self.kind
        baskets = counted(self.n_baskets, "basket")
        sets = counted(len(self), f"{kind} itemset")
        return f"{sets}, each in at least {self.min_count:,} of {baskets}"

    def _distributed(self) -> tuple[Engine, Partitions] | None:
        collections = self._found.rows()
        return (self._found.answer.engine, collections[0]) if len(collections) == 1 else None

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
