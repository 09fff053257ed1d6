"""Baskets as a table with a column of lists, which is the form in which k-means takes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import pyarrow as pa

from orebody._support.arrays import one_chunk
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, Partition, Partitions, Source
from orebody.engines.tasks import Context, task
from orebody.tables.plan import QUERIES, Plan
from orebody.tables.relation import Relation
from orebody.tables.run import QueryRun
from orebody.tables.table import Table


class BasketSource(Protocol):
    """What k-means needs of the miners' `Baskets`, which it may not import."""

    engine: Engine | None
    source: Source
    settings: list[Any]

    def partitions(self, engine: Engine, ids: bool = False) -> Partitions:
        """Tables with the lists `items`, and the ids `basket` if the input has any."""

    def _read_through(self, engine: Engine) -> pa.Schema:
        """Warn of what reading skips, and give the types of the ids and the items."""


def basket_table(baskets: BasketSource, engine: Engine | None) -> Table:
    engine = engine_for(baskets, engine or baskets.engine)
    with engine.job(QUERIES, {}):
        schema = baskets._read_through(engine)
    plan = Plan(_BasketLists(baskets.source, baskets.settings, schema, baskets))
    return Table(replace(plan, engine=engine))


@dataclass(frozen=True)
class _BasketLists:
    source: Source
    settings: list[Any]
    schema: pa.Schema
    baskets: BasketSource = field(repr=False)
    """Left out of a checkpoint's fingerprint, to which the other fields say as much."""

    def bind(self, run: QueryRun) -> Relation:
        parts = None
        if not run.only_looking:
            coded = self.baskets.partitions(run.engine, ids=True)
            parts = run.engine.map(_spell_items({}, {"schema": self.schema}), coded)
        return run.relation_of(parts, run.columns_for(self.schema), float("inf"))


@task("clusters:spell_items", stage="reading baskets")
def _spell_items(part: Partition, context: Context) -> Iterator[pa.Table]:
    schema, lists = context.shared["schema"], one_chunk(part.table.column("items"))
    items = pa.ListArray.from_arrays(lists.offsets, lists.values.dictionary_decode())
    columns = [items if name == "items" else part.table.column(name) for name in schema.names]
    yield pa.Table.from_arrays(columns, schema.names).cast(schema)
