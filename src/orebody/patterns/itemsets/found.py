"""The itemsets that a job found, as the miner and the rules use them. Users get `Itemsets`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orebody._support.arrays import one_chunk, to_arrow, to_numpy
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.errors import UsageError
from orebody.files.write.line_formats import LineFormat, Lines
from orebody.patterns.items.answer import Answer, Pack
from orebody.patterns.items.counts import FrequentItems
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.items.packed_lines import MANY_ITEMS, LinePieces, packed_lines
from orebody.patterns.itemsets.candidates import count_codes
from orebody.patterns.itemsets.packed import (
    TALLEST_LADDER,
    CodedSets,
    expand,
    most_frequent_first,
    pack,
    speller,
)
from orebody.patterns.itemsets.ranked_baskets import RankedBaskets
from orebody.patterns.itemsets.request import Goal
from orebody.patterns.jobs import MINING
from orebody.tables.partitioned import Partitioned
from orebody.tables.result import Size

_SORTING_BYTES = 64
_INLINE_BYTES = 32 << 20


@task("itemsets:expand_rows", stage="writing out itemsets", kept=False)
def expand_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    goal, n_baskets = Goal(*context.params["goal"]), context.params["n_baskets"]
    rows = expand(Pack.from_table(part.table), context.shared["values"], goal, n_baskets)
    items = to_arrow(rows.items)
    if "names" in context.shared:
        items = pa.DictionaryArray.from_arrays(items, context.shared["names"], safe=False)
    sets = pa.ListArray.from_arrays(to_arrow(rows.offsets), items)
    columns = [sets, to_arrow(rows.counts), to_arrow(rows.supports)]
    yield pa.Table.from_arrays(columns, ["items", "count", "support"])


@task("itemsets:pack_rows", stage="keeping itemsets")
def pack_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    items = context.shared["items"]
    for batch in part.table.to_batches():
        sets = batch.column("items")
        codes = to_numpy(pc.index_in(sets.flatten().cast(items.type), value_set=items))
        offsets = np.append(0, np.cumsum(to_numpy(sets.value_lengths())))
        for packed in pack(CodedSets(offsets, codes, to_numpy(batch.column("count")))):
            yield packed.to_table()


@dataclass(frozen=True)
class FoundItemsets:
    """Packed itemsets, with the frequent items that their codes stand for."""

    answer: Answer
    goal: Goal
    frequent: FrequentItems
    baskets: RankedBaskets | None
    """What was mined, for counting other sets. A saved result no longer has it."""
    settings: dict[str, Any]
    mined_on: Engine | None = None
    """The engine that holds the baskets, if another one holds the answer."""

    @staticmethod
    def from_table(table: pa.Table, n_baskets: int, settings: Mapping[str, Any]) -> "FoundItemsets":
        """Saved rows and their settings. An item with no row of its own gets count 0."""
        sets = one_chunk(table.column("items"))
        members = sets.flatten()
        items = pc.unique(members)
        items = items.take(pc.array_sort_indices(items))
        sizes, counts = to_numpy(sets.value_lengths()), to_numpy(one_chunk(table.column("count")))
        offsets = np.append(0, np.cumsum(sizes))
        codes = to_numpy(pc.index_in(members, value_set=items))
        item_counts = np.zeros(len(items), np.int64)
        item_counts[codes[offsets[:-1][sizes == 1]]] = counts[sizes == 1]
        answer = Answer(engine_for(table, None))
        answer.hold(pack(CodedSets(offsets, codes, counts)))
        frequent = FrequentItems(items, items, item_counts, n_baskets)
        return FoundItemsets(answer, Goal(settings["min_count"]), frequent, None, dict(settings))

    @property
    def engine(self) -> Engine:
        return self.mined_on or self.answer.engine

    @property
    def items(self) -> pa.Array:
        return self.frequent.items

    @property
    def item_counts(self) -> NDArray[np.int64]:
        return self.frequent.counts

    @property
    def n_baskets(self) -> int:
        return self.frequent.n_baskets

    @property
    def min_count(self) -> int:
        return int(self.settings["min_count"])

    @property
    def complete(self) -> bool:
        """Whether every subset of a row is a row too."""
        settings = self.settings
        partial = settings.get("with_items") or settings.get("partial")
        return settings["kind"] == "all" and settings.get("min_size", 1) == 1 and not partial

    def __len__(self) -> int:
        return self.answer.patterns

    def size(self) -> Size:
        return Size(self.answer.patterns, self.answer.items)

    def rows(self) -> list[Partitions]:
        """The columns `items`, `count` and `support`, made on the engine when they are read."""
        return self._expanded(item_lookup(self.items))

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._collected(self.rows())

    @property
    def suits_spelling(self) -> bool:
        """Whether to call `lines`. JSON Lines must see the rows to report an infinite item."""
        answer, floats = self.answer, pa.types.is_floating(self.items.type)
        return answer.items >= MANY_ITEMS and answer.longest <= TALLEST_LADDER and not floats

    def lines(self, form: LineFormat) -> Iterator[Lines]:
        """The rows as text, straight from the packs."""
        pieces = LinePieces(form, self.frequent, self.min_count, len(self))
        return packed_lines(self.answer, speller(pieces, self.goal))

    def coded_rows(self) -> list[Partitions]:
        """Like `rows`, with codes for items."""
        return self._expanded({"values": np.arange(len(self.items), dtype=np.int32)})

    def coded(self) -> Iterator[CodedSets]:
        for batch in self._collected(self.coded_rows()):
            sets, counts = batch.column("items"), to_numpy(batch.column("count"))
            yield CodedSets(to_numpy(sets.offsets).astype(np.int64), to_numpy(sets.values), counts)

    def recount(self, offsets: NDArray[Any], codes: NDArray[Any]) -> NDArray[np.int64]:
        """The counts of any sets of codes, in the baskets that were mined."""
        if self.baskets is None:
            raise UsageError(
                "These itemsets lack some of their subsets, and saved or grouped ones have no "
                "baskets to count them in.\nMine the rules from the baskets, or start from all "
                "frequent itemsets with no constraints."
            )
        with self.engine.job(MINING, {}):
            return count_codes(self.engine, self.baskets, offsets, codes)

    def sorted_by_count(self) -> "FoundItemsets | None":
        """The same rows, most frequent and then smallest first; None if memory cannot sort them."""
        if not len(self):
            return self
        if _SORTING_BYTES * self.answer.items > self.engine.memory:
            return None
        answer = Answer(self.engine)
        answer.hold(pack(most_frequent_first(list(self.coded()))))
        return replace(self, answer=answer)

    def with_rows(self, rows: Partitioned, count: int) -> "FoundItemsets":
        """`count` of these sets, in any order, packed again."""
        answer = Answer(rows.engine)
        answer.add(rows.engine.map(pack_rows({}, {"items": self.items}), rows.parts))
        settings = self.settings | ({"partial": True} if count < len(self) else {})
        return replace(self, answer=answer, settings=settings, mined_on=self.engine)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the sets, still packed, but not the baskets or their engine."""
        return FoundItemsets, (self.answer, self.goal, self.frequent, None, self.settings)

    def _expanded(self, shared: Mapping[str, Any]) -> list[Partitions]:
        params = {"goal": list(self.goal), "n_baskets": self.n_baskets}
        nbytes = 20 * self.answer.patterns + 4 * self.answer.items
        inline = nbytes < min(_INLINE_BYTES, self.engine.task_memory)
        expanding = expand_rows(params, shared, inline=inline)
        return [self.answer.engine.map(expanding, parts) for parts in self.answer.parts]

    def _collected(self, collections: Iterable[Partitions]) -> Iterator[pa.RecordBatch]:
        for parts in collections:
            for _, table in self.answer.engine.collect(parts):
                yield from table.to_batches()
