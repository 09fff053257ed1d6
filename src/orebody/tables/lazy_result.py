"""The half of `Table` that gives its rows: each way out evaluates the plan."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from orebody._support.arrays import is_list
from orebody._support.wording import counted, listed
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.files.places import locate
from orebody.files.read.inputs import PathLike
from orebody.files.types.arrow import type_name
from orebody.files.write.atomic import is_stream
from orebody.files.write.outgoing import Outgoing
from orebody.tables.plan import Plan
from orebody.tables.result import PlainResult, Result
from orebody.tables.steps.row_steps import Limit

T = TypeVar("T")


class LazyResult(Result):
    """A way out that can be begun again consumes the rows. Any other waits until they settle."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @property
    def engine(self) -> Engine:
        """Where the table is computed, unless a call names another."""
        return engine_for(None, self._plan.engine)

    @property
    def columns(self) -> list[str]:
        """The names. Only a pivot, or a user's function with no schema, has to run to tell them."""
        return list(self._plan.guessed_schema.names)

    @property
    def schema(self) -> pa.Schema:
        """The names and Arrow types. This reads the input if its types are not yet certain."""
        return self._plan.schema()

    def __len__(self) -> int:
        return self._plan.count()

    def __bool__(self) -> bool:
        return True

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._settled().batches()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._settled())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._settled().__arrow_c_stream__(requested_schema)

    def _outgoing(self) -> Outgoing:
        return self._settled()._outgoing()

    def to_spark(self, spark: Any = None) -> Any:
        return self._settled().to_spark(spark)

    def to_arrow(self) -> pa.Table:
        return self._consume(Result.to_arrow)

    def to_pandas(self) -> Any:
        return self._consume(Result.to_pandas)

    def to_polars(self) -> Any:
        return self._consume(Result.to_polars)

    def write(self, path: PathLike) -> int:
        # A file can be begun again after a revision, but what went down a stream is gone.
        if is_stream(path := locate(path)):
            return self._settled().write(path)
        return self._consume(lambda rows: rows.write(path))

    def _settled(self) -> Result:
        return _Unmeasured(self._plan.settled())

    def _consume(self, action: Callable[[Result], T]) -> T:
        return self._plan.consume(lambda rows: action(_Unmeasured(rows)))

    def _preview(self, rows: int) -> pa.Table:
        return LazyResult(replace(self._plan, step=Limit(self._plan.step, rows))).to_arrow()

    def _title(self) -> str:
        if not (looked := self._plan.look()):
            return "Table: its columns depend on a step that has not run yet"
        kinds = {c.name: "list" if is_list(c.type) else type_name(c.type) for c in looked.columns}
        columns = listed([f"{name} ({kind})" for name, kind in kinds.items()])
        return f"Table: {counted(len(looked.columns), 'column')}: {columns}"

    def __repr__(self) -> str:
        if self._plan.is_quick():
            return super().__repr__()
        return f"{self._title()}\nshow() computes its first rows."

    def _repr_html_(self) -> str | None:  # type: ignore[override]
        return super()._repr_html_() if self._plan.is_quick() else None


class _Unmeasured(PlainResult):
    """A table's rows, whose size only another pass over the input could tell."""

    def _size(self) -> None:
        return None
