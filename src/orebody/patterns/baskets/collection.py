"""A lazy collection of baskets, whatever it was made from."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from orebody._support.arrays import texts, to_arrow
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition, Partitions, Source, Task
from orebody.engines.tasks import Context, task
from orebody.files.write import batches as streams
from orebody.patterns.baskets.coded import (
    Coded,
    drop_in_any_case,
    dropped_from,
    report_dropped,
)
from orebody.patterns.baskets.cutting import SMALL_BYTES
from orebody.patterns.baskets.items import all_integers, tidy
from orebody.patterns.baskets.text import TextFiles
from orebody.tables.letter_case import with_commonest_spellings
from orebody.tables.result import Result

if TYPE_CHECKING:
    from orebody.tables.table import Table

_LIKELY_ROWS = 1000
"""Enough to find an item in."""


@dataclass(frozen=True, repr=False, eq=False)
class Baskets(Result):
    """Baskets to mine, from `read_baskets` or `as_baskets`.

    `show()` prints the first few as they were understood. They have one column, `items`.
    """

    origin: "Source | Table"
    coding: Task | None = None
    """Turns the origin's partitions into the form of `coded`, unless they have it already."""
    from_text: bool = False
    """Whether the items are a file's text, and so count as integers if they all spell one."""
    description: str = "data in memory"
    steps: tuple[Task, ...] = ()
    engine: Engine | None = None
    """The engine that the baskets were read with. It runs their jobs unless a call names one."""
    ignore_case: bool = False
    """Whether items that differ only in letter case take one spelling, before the `steps`."""
    trimmed: bool = False
    """Whether reading trims the items and puts them in Unicode NFC, as it does for files."""

    @property
    def source(self) -> Source:
        return self.origin._plan.source if isinstance(self.origin, Result) else self.origin

    @property
    def settings(self) -> list[Any]:
        """How the source is turned into baskets, as JSON that helps to identify a job."""
        case = {"ignore_case": True} if self.ignore_case else {}
        steps = [step for step in (self.coding, *self.steps) if step]
        return [[step.name, {**step.params, **case}] for step in steps] or list(case)

    @property
    def small(self) -> bool:
        """Whether the input is known to be so small that a pass over it takes milliseconds."""
        if isinstance(self.origin, TextFiles) and any(x.compression for x in self.origin.files):
            return False
        return getattr(self.origin, "nbytes", SMALL_BYTES) < SMALL_BYTES

    def partitions(self, engine: Engine, ids: bool = False) -> Partitions:
        """Partitions in the form of `coded`. With `ids`, input that has them adds `basket`.

        A mining algorithm starts from these.

        >>> import orebody as ob
        >>> parts = ob.as_baskets([["tea", "jam"], ["tea"]]).partitions(engine := ob.Local())
        >>> [part.table["items"].to_pylist() for part in engine.collect(parts)]
        [[['tea', 'jam'], ['tea']]]
        """
        origin = self.origin
        if isinstance(origin, TextFiles):
            origin = origin.cut_for(engine)
        parts = (
            origin._plan.partitions(engine) if isinstance(origin, Result) else engine.load(origin)
        )
        if self.coding:
            params = {**self.coding.params, "ids": ids}
            parts = engine.map(self.coding._replace(params=params, inline=self.small), parts)
        if self.ignore_case:
            parts = with_commonest_spellings(engine, engine.cache(parts), 0, self.small)
        for step in self.steps:
            parts = engine.map(step, parts)
        return parts

    def _ignoring_case(self, missing: Sequence[str] = ()) -> "Baskets":
        """These baskets with letter case ignored, in the items and in the texts for `missing`."""
        steps = (drop_in_any_case({"missing": list(missing)}),) if missing else ()
        return replace(self, ignore_case=True, steps=(*steps, *self.steps))

    def _spelling(self, name: object) -> str:
        """How an item that a user names is spelled here, after what reading did to the items."""
        if self.steps or not self.trimmed:
            return str(name)
        return str(tidy(texts([str(name)]))[0].as_py())

    def _mapped(self, step: Task, from_text: bool = False) -> "Baskets":
        """These baskets after a task that takes and yields partitions in the form of `coded`."""
        return replace(self, steps=(*self.steps, step), from_text=from_text)

    def _collect(self, step: Task) -> Iterator[pa.Table]:
        engine = engine_for(self, self.engine)
        with closing(engine.collect(engine.map(step, self.partitions(engine)))) as parts:
            yield from (part.table for part in parts)

    def _start(self, rows: int) -> "Baskets":
        """At least the first baskets. Other origins than a Spark frame are read lazily."""
        first = None if self.ignore_case else getattr(self.origin, "first", None)
        return replace(self, origin=first(rows)) if first else self

    @functools.cached_property
    def schema(self) -> pa.Schema:
        kind, step = pa.string(), first_item({"from_text": self.from_text})
        places = dict.fromkeys([self._start(_LIKELY_ROWS), self])
        for example in chain.from_iterable(baskets._collect(step) for baskets in places):
            kind = example.schema.types[0]
            if not (self.from_text and kind == pa.int64()):
                break
        return pa.schema({"items": pa.list_(kind)})

    def batches(self) -> Iterator[pa.RecordBatch]:
        schema, dropped = self.schema, np.zeros(3, np.int64)
        for table in self._collect(spell_out()):
            dropped += dropped_from(table)
            yield from table.cast(schema).to_batches()
        report_dropped(dropped)

    def _distributed(self) -> tuple[Engine, Partitions]:
        engine = engine_for(self, self.engine)
        return engine, engine.map(spell_out(), self.partitions(engine))

    def _read_through(self, engine: Engine) -> pa.Schema:
        """Warn of what reading skips, and give the schema, led by `basket` if there are ids."""
        dropped, ids = np.zeros(3, np.int64), []
        for _, table in engine.collect(engine.map(without_rows(), self.partitions(engine, True))):
            dropped += dropped_from(table)
            ids = [field for field in table.schema if field.name == "basket"]
        report_dropped(dropped)
        return pa.schema([*ids, *self.schema])

    def _preview(self, rows: int) -> pa.Table:
        # The schema may take a whole pass to learn, and text looks the same as integers.
        tables = self._start(rows)._collect(spell_out({"rows": rows}))
        if (first := next(tables, None)) is None:
            return pa.Table.from_batches([], self.schema)
        rest = (batch for table in tables for batch in table.cast(first.schema).to_batches())
        return pa.Table.from_batches(
            streams.first(chain(first.to_batches(), rest), rows), first.schema
        )

    def __len__(self) -> int:
        return sum(table.column(0)[0].as_py() for table in self._collect(count_baskets()))

    def __bool__(self) -> bool:
        return bool(self._preview(1).num_rows)

    @property
    def _driver(self) -> Engine:
        return engine_for(self, self.engine).driver

    def _title(self) -> str:
        return f"Baskets from {self.description}"


@task("baskets:spell_out", stage="reading baskets", light=True)
def spell_out(part: Partition, context: Context) -> Iterator[pa.Table]:
    coded = Coded.of(part.table.slice(0, context.params.get("rows")))
    items = coded.items.take(to_arrow(coded.codes))
    lists = pa.ListArray.from_arrays(to_arrow(coded.offsets), items)
    yield pa.Table.from_arrays([lists], ["items"], metadata=part.table.schema.metadata)


@task("baskets:without_rows", stage="reading baskets")
def without_rows(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield pa.Table.from_batches([], part.table.schema)


@task("baskets:first_item", stage="reading baskets", light=True)
def first_item(part: Partition, context: Context) -> Iterator[pa.Table]:
    """One item, if there is any, in the type that suits all of this partition's."""
    coded = Coded.of(part.table)
    used = coded.items.take(to_arrow(np.flatnonzero(np.bincount(coded.codes))))
    if len(used):
        integers = context.params["from_text"] and all_integers(used)
        yield pa.Table.from_arrays([used[:1].cast(pa.int64()) if integers else used[:1]], ["item"])


@task("baskets:count_baskets", stage="counting baskets", light=True)
def count_baskets(part: Partition, context: Context) -> Iterator[pa.Table]:
    yield pa.Table.from_arrays([to_arrow(np.array([part.table.num_rows]))], ["baskets"])
