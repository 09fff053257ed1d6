"""The patterns that a job found, as the miner and the rules use them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_arrow
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition, Partitions
from orebody.engines.tasks import Context, task
from orebody.files.write.line_formats import LineFormat, Lines
from orebody.patterns.items.answer import Answer, Pack
from orebody.patterns.items.array_tables import values_of
from orebody.patterns.items.counts import FrequentItems
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.items.packed_lines import LinePieces, packed_lines
from orebody.patterns.rules.rank import lexical_order
from orebody.patterns.rules.sides import distinct, picked
from orebody.patterns.sequences import packed
from orebody.patterns.sequences.kernels.steps import Longs
from orebody.patterns.sequences.packed import StepLists
from orebody.tables.partitioned import Partitioned

_SORTING_BYTES = 64
_MANY_ITEMS = 1 << 12
"""Fewer are written as rows just as quickly."""


def rows_of(patterns: StepLists, counts: Longs, total: int, lookup: Mapping[str, Any]) -> pa.Table:
    columns = [packed.nested(patterns, lookup), to_arrow(counts), to_arrow(counts / max(1, total))]
    return pa.Table.from_arrays(columns, ["sequence", "count", "support"])


@task("sequences:expand_rows", stage="writing out patterns", kept=False)
def expand_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    pack = Pack.from_table(part.table)
    yield rows_of(packed.unpacked(pack), pack.counts, context.params["total"], context.shared)


@task("sequences:pack_rows", stage="keeping patterns")
def pack_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    patterns = packed.flattened(part.table.column("sequence"), context.shared["items"])
    yield from (pack.to_table() for pack in packed.pack(patterns, values_of(part.table, "count")))


@dataclass(frozen=True)
class FoundPatterns:
    """Packed patterns, with the frequent items that their codes stand for."""

    answer: Answer
    frequent: FrequentItems
    settings: dict[str, Any]
    sequences: Partitions | None = None
    """What was mined, as it was read. A saved result no longer has it."""
    mined_on: Engine | None = None

    @staticmethod
    def from_table(table: pa.Table, total: int, settings: Mapping[str, Any]) -> "FoundPatterns":
        """Saved rows and their settings. An item with no row of its own gets count 0."""
        items, counts = packed.items_in(table["sequence"]), values_of(table, "count")
        patterns = packed.flattened(table["sequence"], items)
        single, item_counts = np.diff(patterns.offsets) == 1, np.zeros(len(items), np.int64)
        item_counts[patterns.ranks[patterns.offsets[:-1][single]] >> 1] = counts[single]
        answer = Answer(engine_for(table, None))
        answer.hold(packed.pack(patterns, counts))
        return FoundPatterns(answer, FrequentItems(items, items, item_counts, total), {**settings})

    @property
    def engine(self) -> Engine:
        return self.mined_on or self.answer.engine

    @property
    def n_sequences(self) -> int:
        return self.frequent.n_baskets

    @property
    def min_count(self) -> int:
        return int(self.settings["min_count"])

    def __len__(self) -> int:
        return self.answer.patterns

    def rows(self) -> list[Partitions]:
        """The columns `sequence`, `count` and `support`, made on the engine when they are read."""
        expanding = expand_rows({"total": self.n_sequences}, item_lookup(self.frequent.items))
        return [self.answer.engine.map(expanding, parts) for parts in self.answer.parts]

    @property
    def suits_spelling(self) -> bool:
        """Formats warn of floats that they cannot keep, which takes rows."""
        floats = pa.types.is_floating(self.frequent.items.type)
        return self.answer.items >= _MANY_ITEMS and not floats

    def lines(self, form: LineFormat) -> Iterator[Lines]:
        """The rows as text, straight from the packs."""
        pieces = LinePieces(form, self.frequent, self.min_count, len(self))
        return packed_lines(self.answer, packed.speller(pieces))

    def packs(self) -> Iterator[Pack]:
        for parts in self.answer.parts:
            yield from (Pack.from_table(part.table) for part in self.answer.engine.collect(parts))

    @property
    def fits_in_memory(self) -> bool:
        return _SORTING_BYTES * self.answer.items <= self.engine.memory

    def listed(self) -> tuple[StepLists, Longs]:
        """All the patterns and their counts: the most frequent and then the smallest first."""
        packs = list(self.packs())
        patterns = packed.joined(list(map(packed.unpacked, packs)))
        counts = np.concatenate([np.zeros(0, np.int64), *(pack.counts for pack in packs)])
        keys = counts.max(initial=0) - counts, np.diff(patterns.offsets), distinct(patterns)[1]
        order = lexical_order(*keys)
        return picked(patterns, order.astype(np.int32)), counts[order]

    def sorted_by_count(self) -> "FoundPatterns":
        answer = Answer(self.engine)
        answer.hold(packed.pack(*self.listed()))
        return replace(self, answer=answer)

    def with_rows(self, rows: Partitioned) -> "FoundPatterns":
        """Some of these patterns, in any order, packed again."""
        answer = Answer(rows.engine)
        answer.add(rows.engine.map(pack_rows({}, {"items": self.frequent.items}), rows.parts))
        return replace(self, answer=answer)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the patterns, still packed, but not the sequences or their engine."""
        return FoundPatterns, (self.answer, self.frequent, self.settings)
