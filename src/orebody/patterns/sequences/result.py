"""The result of mining sequences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa

from orebody._support.wording import counted
from orebody.engines.protocol import Engine, Partitions
from orebody.files.write.legend import Legend
from orebody.files.write.outgoing import Outgoing
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.items.set_legend import patterns_legend
from orebody.patterns.itemsets.packed import most_frequent
from orebody.patterns.rules.request import RuleKeywords, check_options
from orebody.patterns.sequences.found import FoundPatterns, rows_of
from orebody.patterns.sequences.packed import joined
from orebody.patterns.sequences.request import ADVICE
from orebody.tables.result import PlainResult, Result, Size

if TYPE_CHECKING:
    from orebody.patterns.sequences.rules.result import SequentialRules


class SequentialPatterns(Result):
    """Frequent sequences, with the columns `sequence`, `count` and `support`.

    A `sequence` is a list of events, and each event is a list of items. They also have
    `n_sequences`, `min_count`, and the `settings` that they were mined with.

    >>> import orebody as ob
    >>> patterns = ob.frequent_sequences([["a", "b"], ["b", "a"], ["a", "b"]], min_count=2)
    >>> patterns.where("length(sequence) = 2")["sequence"].to_pylist()
    [[['a'], ['b']]]
    """

    _advice = ADVICE

    def __init__(self, found: FoundPatterns) -> None:
        self._found, self._engine, self.settings = found, found.engine, found.settings
        self.n_sequences, self.min_count = found.n_sequences, found.min_count

    @property
    def schema(self) -> pa.Schema:
        lookup = item_lookup(self._found.frequent.items)
        return rows_of(joined([]), np.zeros(0, np.int64), 1, lookup).schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        for parts in self._found.rows():
            for part in self._found.answer.engine.collect(parts):
                yield from part.table.to_batches()

    def __len__(self) -> int:
        return len(self._found)

    def _size(self) -> Size:
        return Size(len(self), self._found.answer.items)

    def _with_rows(self, rows: PlainResult) -> "SequentialPatterns":
        return SequentialPatterns(self._found.with_rows(rows._rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return SequentialPatterns, (self._found,), {"_sorted": self._sorted}

    def _metadata(self) -> dict[str, Any]:
        return {"result": "sequences", "n_sequences": self.n_sequences, **self.settings}

    def _legend(self) -> Legend:
        return patterns_legend(self._title(), self.n_sequences, self.settings)

    def _title(self) -> str:
        kind = "frequent" if self.settings["kind"] == "all" else self.settings["kind"]
        patterns, total = counted(len(self), f"{kind} pattern"), self.n_sequences
        return f"{patterns}, each in at least {self.min_count:,} of {counted(total, 'sequence')}"

    def _distributed(self) -> tuple[Engine, Partitions] | None:
        return self._found.answer.distributed(self._found.rows())

    def _outgoing(self) -> Outgoing:
        found = self._found
        return super()._outgoing()._replace(lines=found.lines if found.suits_spelling else None)

    def rules(self, **options: Unpack[RuleKeywords]) -> "SequentialRules":
        """The rules that these patterns give when cut before their last event.

        It takes the options of `Itemsets.rules`.

        >>> import orebody as ob
        >>> patterns = ob.frequent_sequences([["a", "b"], ["a"]], min_count=1)
        >>> patterns.rules(min_confidence=0.3)["confidence"].to_pylist()
        [0.5]
        """
        from orebody.patterns.sequences.rules.build import finished
        from orebody.patterns.sequences.rules.candidates import RuleFinder

        finder = RuleFinder(self._found, check_options(options))
        return finished(finder, finder.candidates(), bool(self.settings.get("by_category")))

    def _preview(self, rows: int) -> pa.Table:
        """The most frequent, unless they were sorted."""
        if self._sorted:
            return super()._preview(rows)
        best = pa.Table.from_batches([], self.schema)
        for batch in self.batches():
            best = most_frequent(pa.concat_tables([best, pa.Table.from_batches([batch])]), rows)
        return best
