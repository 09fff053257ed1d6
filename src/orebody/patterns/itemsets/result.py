"""The result of mining."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody._support.wording import counted
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import UsageError
from orebody.patterns.items.catalog import Catalog
from orebody.patterns.itemsets.answer import ADVICE, Answer
from orebody.patterns.itemsets.counting import count_codes
from orebody.patterns.itemsets.database import Database
from orebody.patterns.itemsets.goal import Goal, Kind
from orebody.patterns.itemsets.ordering import most_frequent, most_frequent_first
from orebody.patterns.itemsets.pieces import CodedSets, Piece, pieces_of, spell
from orebody.patterns.jobs import MINING
from orebody.tables.result import Result, Size

if TYPE_CHECKING:
    from orebody.patterns.rules.result import Rules

_SORTING_BYTES = 64
_BRIEF_BYTES = 32 << 20


@task("itemsets:spell_rows", stage="writing out itemsets")
def spell_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    goal, n_baskets = Goal(*context.params["goal"]), context.params["n_baskets"]
    rows = spell(Piece.from_table(part.table), context.shared["labels"], goal, n_baskets)
    items = to_arrow(rows.items)
    if "names" in context.shared:
        items = pa.DictionaryArray.from_arrays(items, context.shared["names"], safe=False)
    sets = pa.ListArray.from_arrays(to_arrow(rows.offsets), items)
    columns = [sets, to_arrow(rows.counts), to_arrow(rows.supports)]
    yield pa.Table.from_arrays(columns, ["items", "count", "support"])


def _narrowest(values: NDArray[Any]) -> NDArray[Any]:
    bound = max(int(values.max(initial=0)), -1 - int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(-1 - bound))


def labelling(items: pa.Array) -> dict[str, Any]:
    """Integers stand for themselves in a row; other items are codes into a dictionary."""
    if pa.types.is_integer(items.type) and items.type != pa.uint64():
        return {"labels": _narrowest(to_numpy(items))}
    return {"labels": _narrowest(np.arange(len(items))), "names": items}


class Itemsets(Result):
    """Frequent itemsets, with the columns `items`, `count` and `support`.

    They are held compactly, and spelled out each time that they are read.
    """

    advice = ADVICE

    def __init__(
        self,
        answer: Answer,
        catalog: Catalog,
        database: Database | None,
        settings: Mapping[str, Any],
    ) -> None:
        self._answer, self._catalog, self._database = answer, catalog, database
        self.settings = dict(settings)
        """The thresholds and constraints that were mined with."""
        self.engine: Engine = answer.engine
        self.n_baskets = catalog.n_baskets
        self.min_count: int = settings["min_count"]
        self.kind: Kind = settings["kind"]
        self.items: pa.Array = catalog.items
        """The frequent items, ascending. An item's code is its place here."""
        self.item_counts = catalog.counts

    @classmethod
    def from_table(cls, table: pa.Table, n_baskets: int, settings: Mapping[str, Any]) -> "Itemsets":
        """Saved rows and their `metadata()`. An item with no row of its own gets count 0."""
        sets = one_chunk(table.column("items"))
        members = sets.flatten()
        items = pc.unique(members)
        items = items.take(pc.array_sort_indices(items))
        sizes, counts = to_numpy(sets.value_lengths()), to_numpy(one_chunk(table.column("count")))
        offsets = np.append(0, np.cumsum(sizes))
        codes = to_numpy(pc.index_in(members, value_set=items))
        item_counts = np.zeros(len(items), np.int64)
        item_counts[codes[offsets[:-1][sizes == 1]]] = counts[sizes == 1]
        answer = Answer(engine_for(table, None), Goal(settings["min_count"]), len(counts))
        answer.hold(pieces_of(CodedSets(offsets, codes, counts)))
        return cls(answer, Catalog(items, items, item_counts, n_baskets), None, settings)

    @property
    def complete(self) -> bool:
        """Whether every subset of a row is a row too."""
        partial = self.settings.get("with_items") or self.settings.get("partial")
        return self.kind == "all" and self.settings.get("min_size", 1) == 1 and not partial

    @property
    def schema(self) -> pa.Schema:
        shared = labelling(self.items)
        item = pa.from_numpy_dtype(shared["labels"].dtype)
        if "names" in shared:
            item = pa.dictionary(item, self.items.type)
        return pa.schema({"items": pa.list_(item), "count": pa.int64(), "support": pa.float64()})

    def __len__(self) -> int:
        return self._answer.sets

    def size(self) -> Size:
        return Size(self._answer.sets, self._answer.items)

    def metadata(self) -> dict[str, Any]:
        return {"result": "itemsets", "n_baskets": self.n_baskets, **self.settings}

    def title(self) -> str:
        kind = "frequent" if self.kind == "all" else self.kind
        baskets = counted(self.n_baskets, "basket")
        sets = counted(len(self), f"{kind} itemset")
        return f"{sets}, each in at least {self.min_count:,} of {baskets}"

    def distributed(self) -> tuple[Engine, Partitions] | None:
        collections = self._spelled(labelling(self.items))
        return (self.engine, collections[0]) if len(collections) == 1 else None

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._collected(self._spelled(labelling(self.items)))

    def preview(self, rows: int) -> pa.Table:
        """The most frequent."""
        best = pa.Table.from_batches([], self.schema)
        for batch in self.batches():
            best = pa.concat_tables([best, most_frequent(pa.Table.from_batches([batch]), rows)])
            best = most_frequent(best, rows)
        return best

    def coded(self) -> Iterator[CodedSets]:
        labels = np.arange(len(self.items), dtype=np.int32)
        for batch in self._collected(self._spelled({"labels": labels})):
            sets, counts = batch.column("items"), to_numpy(batch.column("count"))
            yield CodedSets(to_numpy(sets.offsets).astype(np.int64), to_numpy(sets.values), counts)

    def recount(self, offsets: NDArray[Any], codes: NDArray[Any]) -> NDArray[np.int64]:
        """The counts of any sets of codes, in the baskets that were mined."""
        if self._database is None:
            raise UsageError(
                "These itemsets were loaded from a file that lacks some of their subsets.\n"
                "Mine the baskets again, or save all frequent itemsets with no constraints."
            )
        with self.engine.job(MINING, {}):
            return count_codes(self.engine, self._database, offsets, codes)

    def rules(self, **options: Any) -> "Rules":
        """The rules whose two sides together are one of these sets. See `association_rules`."""
        from orebody.patterns.rules.api import rules_from

        return rules_from(self, **options)

    def sorted_by_count(self) -> "Itemsets":
        """The same rows, most frequent and then smallest first, if memory allows sorting them."""
        if not 0 < _SORTING_BYTES * self._answer.items <= self.engine.memory:
            return self
        answer = Answer(self.engine, self._answer.goal, len(self))
        answer.hold(pieces_of(most_frequent_first(list(self.coded()))))
        return Itemsets(answer, self._catalog, self._database, self.settings)

    def _spelled(self, shared: Mapping[str, Any]) -> list[Partitions]:
        params = {"goal": list(self._answer.goal), "n_baskets": self.n_baskets}
        nbytes = 20 * self._answer.sets + 4 * self._answer.items
        inline = nbytes < min(_BRIEF_BYTES, self.engine.task_memory)
        spelling = spell_rows(params, shared, inline=inline)
        return [self.engine.map(spelling, parts) for parts in self._answer.parts]

    def _collected(self, collections: Iterable[Partitions]) -> Iterator[pa.RecordBatch]:
        for parts in collections:
            for _, table in self.engine.collect(parts):
                yield from table.to_batches()
