"""A lazy collection of baskets, whatever it was made from."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partitions, Source, Task
from orebody.files.arrays import to_arrow
from orebody.files.batches import first_rows
from orebody.files.options import ReadOptions
from orebody.patterns.baskets.coded import Coded, code_lists, dropped_from, report_dropped
from orebody.patterns.baskets.items import all_integers
from orebody.tables.result import Result

if TYPE_CHECKING:
    from orebody.tables.table import Table


@dataclass(frozen=True, repr=False, eq=False)
class Baskets(Result):
    """Baskets to mine. As a result they have one column, `items`, in the order of the input."""

    origin: "Source | Table"
    coding: Task | None = None
    """Turns the origin's partitions into the form of `coded`, unless they have it already."""
    from_text: bool = False
    """Whether the items are a file's text, and so count as integers if they all spell one."""
    description: str = "data in memory"
    steps: tuple[Task, ...] = ()

    @property
    def source(self) -> Source:
        return self.origin.source if isinstance(self.origin, Result) else self.origin

    @property
    def engine(self) -> Engine | None:
        """The engine that the baskets' table was given, if they come from one."""
        return self.origin.engine if isinstance(self.origin, Result) else None

    @property
    def settings(self) -> list[Any]:
        """How the source is turned into baskets, as JSON that helps to identify a job."""
        return [[step.name, dict(step.params)] for step in (self.coding, *self.steps) if step]

    def partitions(self, engine: Engine, ids: bool = False) -> Partitions:
        """Partitions in the form of `coded`. With `ids`, input that has them adds `basket`."""
        origin = self.origin
        parts = origin.partitions(engine) if isinstance(origin, Result) else engine.load(origin)
        if self.coding:
            parts = engine.map(
                self.coding._replace(params={**self.coding.params, "ids": ids}), parts
            )
        for step in self.steps:
            parts = engine.map(step, parts)
        return parts

    def mapped(self, step: Task, from_text: bool = False) -> "Baskets":
        """These baskets after a task that takes and yields partitions in the form of `coded`."""
        return replace(self, steps=(*self.steps, step), from_text=from_text)

    def _tables(self) -> Iterator[pa.Table]:
        engine = engine_for(self, self.engine)
        with closing(engine.collect(self.partitions(engine))) as parts:
            yield from (part.table for part in parts)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        kind = pa.string()
        for coded in map(Coded.of, self._tables()):
            if len(coded.codes):
                used = coded.items.filter(
                    to_arrow(np.bincount(coded.codes, minlength=len(coded.items)) > 0)
                )
                kind = pa.int64() if self.from_text and all_integers(used) else used.type
                if kind == used.type:
                    break
        return pa.schema({"items": pa.list_(kind)})

    def batches(self) -> Iterator[pa.RecordBatch]:
        schema, dropped = self.schema, np.zeros(3, np.int64)
        for table in self._tables():
            dropped += dropped_from(table)
            yield from _spelled_out(table).cast(schema).to_batches()
        report_dropped(dropped)

    def preview(self, rows: int) -> pa.Table:
        # The schema may take a whole pass to learn, and text looks the same as integers.
        tables = (_spelled_out(table.slice(0, rows)) for table in self._tables())
        first = next(tables, None)
        if first is None:
            return pa.Table.from_batches([], self.schema)
        rest = (batch for table in tables for batch in table.cast(first.schema).to_batches())
        return first_rows(first.schema, chain(first.to_batches(), rest), rows)

    def __len__(self) -> int:
        return sum(table.num_rows for table in self._tables())

    def __bool__(self) -> bool:
        return any(table.num_rows for table in self._tables())

    def title(self) -> str:
        return f"Baskets from {self.description}"


def _spelled_out(table: pa.Table) -> pa.Table:
    coded = Coded.of(table)
    lists = pa.ListArray.from_arrays(
        to_arrow(coded.offsets), coded.items.take(to_arrow(coded.codes))
    )
    return pa.Table.from_arrays([lists], ["items"])


def list_coding(column: str, keys: Sequence[str] = (), file: ReadOptions | None = None) -> Task:
    """The task for tables with a list column. `file` is how they were read, if from a file."""
    return code_lists(
        {
            "column": column,
            "keys": list(keys),
            "from_file": file is not None,
            "ignore_case": bool(file and file.ignore_case),
            "missing": list(file.missing if file else ()),
        }
    )
