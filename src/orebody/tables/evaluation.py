"""Getting rows out of a plan. A table's types are guesses until its input has been read.

So whatever can be undone, like writing a file, runs on the guess and is retried if that was
wrong. Whatever cannot, like handing rows to the caller, first holds the whole result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from orebody._support.arrays import to_arrow
from orebody._support.wording import counted, listed
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine, JobKind, Partition, Partitions, Source
from orebody.engines.tasks import Context, task
from orebody.files.read.inputs import PathLike
from orebody.files.types.arrow import type_name
from orebody.files.write.output import Rows
from orebody.tables.crossing import Tables
from orebody.tables.fingerprints import PlanSource
from orebody.tables.relation import Input, Relation
from orebody.tables.result import Result
from orebody.tables.run import Effort, NeedsRunning, Run, Step, evaluate
from orebody.tables.steps.origins import Cached
from orebody.tables.steps.rows import Limit

QUERIES = JobKind(
    "table queries",
    why_not_portable="they move more data than they compute on, and volunteers would see the rows",
)
Answer = TypeVar("Answer")
_QUICK_ROWS = 2_000_000


@dataclass(frozen=True, repr=False)
class Streamed(Result):
    """Partitions of one schema."""

    engine: Engine
    parts: Partitions
    columns: pa.Schema

    @property
    def schema(self) -> pa.Schema:
        return self.columns

    def batches(self) -> Iterator[pa.RecordBatch]:
        for part in self.engine.collect(self.parts):
            yield from (batch for batch in part.table.to_batches() if batch.num_rows)

    def __len__(self) -> int:
        counts = self.engine.collect(self.engine.map(count_rows(), self.parts))
        return sum(part.table.column(0)[0].as_py() for part in counts)

    def distributed(self) -> tuple[Engine, Partitions]:
        return self.engine, self.parts


@task("tables:count_rows", stage="counting rows")
def count_rows(part: Partition, context: Context) -> Tables:
    yield pa.Table.from_arrays([to_arrow(np.array([part.table.num_rows]))], ["rows"])


class Plan(Result):
    """The half of `Table` that evaluates."""

    def __init__(self, step: Step, engine: Engine | None) -> None:
        self._step, self._engine = step, engine

    @property
    def engine(self) -> Engine:
        """Where the table is computed, unless a call names another."""
        return engine_for(None, self._engine)

    @property
    def source(self) -> Source:
        return PlanSource(self._step)

    @property
    def columns(self) -> list[str]:
        """The names. Only a user's function with no schema has to run to tell them."""
        return list(self.guessed_schema.names)

    @property
    def guessed_schema(self) -> pa.Schema:
        """The schema as far as is known without reading. A type may yet widen, but not nest."""
        looked = self._look()
        return looked.schema if looked else self.schema

    @property
    def schema(self) -> pa.Schema:
        """The names and Arrow types. This reads the input if its types are not yet certain."""

        def settle(run: Run, relation: Relation) -> pa.Schema:
            rows = _streamed(run, relation)
            if not run.certain:
                len(rows)
                run.confirm()
            return rows.schema

        return self._evaluate(settle)

    def consume(
        self, action: Callable[[Partitions, pa.Schema], Answer], engine: Engine | None = None
    ) -> Answer:
        """Call `action` with lazy partitions, which it must read to their end before it returns.

        It is called again if a type widens, so it must leave nothing behind when it raises.
        """
        return self._attempt(lambda rows: action(rows.parts, rows.schema), engine)

    def partitions(self, engine: Engine | None = None) -> Partitions:
        """The rows in order, all of one schema. They are cached if that was needed to be sure."""
        return self._settled(engine).parts

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._settled().batches()

    def __len__(self) -> int:
        def count(run: Run, relation: Relation) -> int:
            first = relation._replace(columns=relation.columns[:1], order=[])
            return len(_streamed(run, first))

        return self._evaluate(count)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._settled())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._settled().__arrow_c_stream__(requested_schema)

    def outgoing(self) -> Rows:
        return self._settled().outgoing()

    def to_spark(self, spark: Any = None) -> Any:
        return self._settled().to_spark(spark)

    def to_arrow(self) -> pa.Table:
        return self._attempt(Streamed.to_arrow)

    def to_pandas(self) -> Any:
        return self._attempt(Streamed.to_pandas)

    def to_polars(self) -> Any:
        return self._attempt(Streamed.to_polars)

    def write(self, path: PathLike) -> int:
        return self._attempt(lambda rows: rows.write(path))

    def preview(self, rows: int) -> pa.Table:
        return Plan(Limit(self._step, rows), self._engine).to_arrow()

    def title(self) -> str:
        if not (looked := self._look()):
            return "Table: its columns depend on a function that has not run yet"
        columns = listed([f"{column.name} ({type_name(column.type)})" for column in looked.columns])
        return f"Table: {counted(len(looked.columns), 'column')}: {columns}"

    def __repr__(self) -> str:
        return (
            super().__repr__()
            if self._quick()
            else f"{self.title()}\nshow() computes its first rows."
        )

    def _repr_html_(self) -> str | None:  # type: ignore[override]
        return super()._repr_html_() if self._quick() else None

    def _quick(self) -> bool:
        """Whether a glance at the table may compute it."""
        looked = self._look()
        if looked is None:
            return False
        direct = isinstance(looked.node, Input) and looked.node.start and looked.streamed
        return bool(direct) or isinstance(self._step, Cached) or looked.most_rows <= _QUICK_ROWS

    def _look(self, effort: Effort = "sample") -> Relation | None:
        """Bind without running anything, which finds most mistakes where they are made."""
        try:
            return evaluate(self._step, self.engine, lambda run, relation: relation, effort)
        except NeedsRunning:
            return None

    def _evaluate(
        self, action: Callable[[Run, Relation], Answer], engine: Engine | None = None
    ) -> Answer:
        engine = engine_for(None, engine or self._engine)
        with engine.job(QUERIES, {}):
            return evaluate(self._step, engine, action)

    def _attempt(
        self, action: Callable[[Streamed], Answer], engine: Engine | None = None
    ) -> Answer:
        def attempt(run: Run, relation: Relation) -> Answer:
            answer = action(_streamed(run, relation))
            run.confirm()
            return answer

        return self._evaluate(attempt, engine)

    def _settled(self, engine: Engine | None = None) -> Streamed:
        def settle(run: Run, relation: Relation) -> Streamed:
            rows = _streamed(run, relation)
            if run.certain and isinstance(relation.node, Input) and relation.streamed:
                return rows
            held = run.engine.cache(rows.parts)
            run.confirm()
            return Streamed(run.engine, held, rows.schema)

        return self._evaluate(settle, engine)


def _streamed(run: Run, relation: Relation) -> Streamed:
    return Streamed(run.engine, run.partitions(relation), run.final(relation).schema)
