"""The lazy, immutable table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar

import pyarrow as pa

from orebody._support.arguments import whole_number
from orebody._support.wording import counted, listed
from orebody.engines.default import engine_for, source_of
from orebody.engines.protocol import Engine, JobKind
from orebody.errors import UsageError
from orebody.files.read.inputs import PathLike
from orebody.files.types.arrow import common_schema, type_name
from orebody.files.write.atomic import is_stream
from orebody.files.write.output import Outgoing
from orebody.tables.in_memory import arrow_table
from orebody.tables.plan import Plan
from orebody.tables.result import PlainResult, Result, column_named
from orebody.tables.run import Step
from orebody.tables.selectors import Names, as_list, one_text
from orebody.tables.steps import column_steps, groups, joins, nesting, origins, row_steps, user_code
from orebody.tables.summary import summary

USER_CODE = JobKind(
    "users' functions",
    why_not_portable="volunteers run only the project's signed worker, never a submitter's code",
)
T = TypeVar("T")


class Table(Result):
    """Rows in a fixed order. Each step gives a new table, and nothing runs until rows are needed.

    >>> sales = Table({"shop": ["a", "b", "a"], "amount": [3, 4, 5]})
    >>> list(sales.where("amount > 3").group_by("shop").agg("sum(amount)"))
    [{'shop': 'a', 'amount_sum': 5}, {'shop': 'b', 'amount_sum': 4}]
    """

    def __init__(self, data: Any, *, engine: Engine | None = None) -> None:
        """`data` is a dict of columns, or an Arrow, pandas, Polars or Spark table."""
        if isinstance(data, Table | Plan):
            plan = data._plan if isinstance(data, Table) else data
        elif isinstance(data, origins.Files):
            plan = Plan(data, datasets=(data.dataset,))
        elif isinstance(data, user_code.Generate):
            plan = Plan(data)
        elif frame := source_of(data):
            plan = Plan(origins.Frame(*frame), engine_for(data, engine))
        else:
            plan = Plan(origins.Memory(table := arrow_table(data, keep_order=True)))
            if not table.num_columns:
                raise UsageError("A table needs at least one column.")
        self._plan: Plan = replace(plan, engine=engine_for(None, engine)) if engine else plan

    @property
    def _step(self) -> Step:
        return self._plan.step

    def _then(self, step: Step, *others: "Table") -> "Table":
        return Table(self._plan.then(step, *(other._plan for other in others)))

    @property
    def engine(self) -> Engine:
        """Where the table is computed, unless a call names another."""
        return engine_for(None, self._plan.engine)

    @property
    def columns(self) -> list[str]:
        """The names. Only a user's function with no schema has to run to tell them."""
        return list(self._plan.guessed_schema.names)

    @property
    def schema(self) -> pa.Schema:
        """The names and Arrow types. This reads the input if its types are not yet certain."""
        return self._plan.schema()

    def __len__(self) -> int:
        return self._plan.count()

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.select(column_named(name, self.columns)).to_arrow().column(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (PlainResult.of(self.to_arrow()),)

    def __deepcopy__(self, memo: object = None) -> "Table":
        """A table never changes, so it serves as its own copy."""
        return self

    __copy__ = __deepcopy__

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
        if is_stream(path):
            return self._settled().write(path)
        return self._consume(lambda rows: rows.write(path))

    def _settled(self) -> Result:
        return _Unmeasured(self._plan.settled())

    def _consume(self, action: Callable[[Result], T]) -> T:
        return self._plan.consume(lambda rows: action(_Unmeasured(rows)))

    def _preview(self, rows: int) -> pa.Table:
        return Table(replace(self._plan, step=row_steps.Limit(self._step, rows))).to_arrow()

    def _title(self) -> str:
        if not (looked := self._plan.look()):
            return "Table: its columns depend on a function that has not run yet"
        columns = listed([f"{column.name} ({type_name(column.type)})" for column in looked.columns])
        return f"Table: {counted(len(looked.columns), 'column')}: {columns}"

    def __repr__(self) -> str:
        if self._plan.is_quick():
            return super().__repr__()
        return f"{self._title()}\nshow() computes its first rows."

    def _repr_html_(self) -> str | None:  # type: ignore[override]
        return super()._repr_html_() if self._plan.is_quick() else None

    def on(self, engine: Engine) -> "Table":
        """The same table, computed on another engine."""
        return Table(self, engine=engine)

    def where(self, condition: str) -> "Table":
        """The rows for which a SQL condition is true."""
        return self._then(row_steps.Where(self._step, one_text(condition)))

    filter = where

    def rows(self, *indices: int | slice | str | Iterable[int]) -> "Table":
        """Rows by their index from 0, in the table's order: `rows(0, 5, range(10, 20))`."""
        return self._then(row_steps.Rows(self._step, row_steps.row_ranges(indices)))

    def limit(self, count: int) -> "Table":
        return self._then(row_steps.Limit(self._step, whole_number(count, "limit", least=0)))

    def head(self, n: int = 10) -> "Table":
        return self.limit(n)

    def sort_by(self, *keys: Names, descending: bool = False) -> "Table":
        """A stable sort by keys like `"price desc"`. Missing values come last."""
        return self._then(row_steps.Sort(self._step, as_list(*keys), descending))

    sort = sort_by

    def distinct(self, *by: Names) -> "Table":
        """The first row of each combination of these columns, or of all."""
        return self._then(row_steps.Distinct(self._step, as_list(*by)))

    def select(self, /, *items: Names, **named: str) -> "Table":
        """Columns by name, `type:number`, `a..d` or `sales_*`, and computed ones."""
        return self._then(column_steps.Select(self._step, _named(items, named)))

    def drop(self, *selectors: Names) -> "Table":
        return self._then(column_steps.Drop(self._step, as_list(*selectors)))

    def rename(self, names: Mapping[str, str] = {}, /, **more: str) -> "Table":
        """Each old name maps to its new one."""
        pairs = tuple((one_text(old), one_text(new)) for old, new in {**names, **more}.items())
        return self._then(column_steps.Rename(self._step, pairs))

    def with_columns(self, /, *items: Names, **named: str) -> "Table":
        """Add or replace columns: `with_columns(total="price * quantity")`."""
        return self._then(column_steps.Compute(self._step, _named(items, named)))

    def as_numbers(self, *selectors: Names) -> "Table":
        """Read as numbers any of these columns that is text only to keep 1.1 and 1.10 apart."""
        return self._then(column_steps.AsNumbers(self._step, as_list(*selectors)))

    def group_by(self, /, *keys: Names, **named: str) -> "Grouped":
        return Grouped(self, _named(keys, named))

    def agg(self, /, *aggregates: Names, **named: str) -> "Table":
        """One row of aggregates over the whole table."""
        return self.group_by().agg(*aggregates, **named)

    def having(self, condition: str) -> "Table":
        """After `agg`, the groups that meet a condition on their columns or further aggregates."""
        if not isinstance(self._step, groups.Aggregate):
            raise UsageError("having comes right after the aggregates.\nFor plain rows, use where.")
        conditions = (*self._step.conditions, one_text(condition))
        return self._then(replace(self._step, conditions=conditions))

    def join(
        self,
        other: Any,
        on: Names = (),
        how: Literal["inner", "left", "right", "outer"] = "inner",
        *,
        suffix: str = "_right",
    ) -> "Table":
        """Match rows whose keys are equal. A key is a shared name, or `"left=right"`."""
        if how not in joins.KINDS:
            raise UsageError(f"A join is inner, left, right or outer, not {how!r}.")
        right = Table(other)
        return self._then(joins.Join(self._step, right._step, as_list(on), how, suffix), right)

    def join_asof(
        self,
        other: Any,
        on: str,
        by: Names = (),
        *,
        direction: Literal["backward", "forward"] = "backward",
        suffix: str = "_right",
    ) -> "Table":
        """Give each row the other table's last row at or before it, among those equal in `by`."""
        if direction not in ("backward", "forward"):
            raise UsageError(f"An as-of join looks backward or forward, not {direction!r}.")
        right, forward = Table(other), direction == "forward"
        step = joins.AsOfJoin(self._step, right._step, one_text(on), as_list(by), forward, suffix)
        return self._then(step, right)

    def concat(self, *others: Any) -> "Table":
        """These rows, then those of the others. Columns are matched by name."""
        tables = [Table(other) for other in others]
        return self._then(joins.Concat(tuple(t._step for t in [self, *tables])), *tables)

    def baskets(self, basket: Names, item: str, *, ignore_case: bool = False) -> "Table":
        """Order lines as baskets: the key columns, and a list called `items`.

        With `ignore_case`, items that differ only in letter case take their most common spelling.

        >>> lines = Table({"order": [1, 1, 2], "item": ["Tea", "Jam", "tea"]})
        >>> list(lines.baskets(basket="order", item="item", ignore_case=True))
        [{'order': 1, 'items': ['Tea', 'Jam']}, {'order': 2, 'items': ['Tea']}]
        """
        kind = nesting.NestIgnoringCase if ignore_case else nesting.Nest
        step = kind(self._step, as_list(basket), as_list(item), as_items=True)
        return Table(replace(self._plan.then(step), ignore_case=ignore_case))

    def nest(self, by: Names, columns: Names) -> "Table":
        """One row for each key, with the values of each other named column as a list."""
        return self._then(nesting.Nest(self._step, as_list(by), as_list(columns), as_items=False))

    def map_batches(self, function: Callable[[pa.Table], Any], schema: Any = None) -> "Table":
        """Replace each batch, an Arrow table, by the table or dict that `function` returns."""
        schema = None if schema is None else common_schema([pa.schema(schema)], "the schema")
        return self._then(user_code.MapBatches(self._step, checked(function), schema))

    def map_reduce(
        self, map: user_code.Mapper, reduce: user_code.Reducer, *, engine: Engine | None = None
    ) -> "Totals":
        """Reduce by key the pairs that `map` makes of each batch, an Arrow table."""
        chosen, functions = engine or self.engine, (checked(map), checked(reduce))
        with chosen.job(USER_CODE, {}):
            return Totals(user_code.map_reduce(chosen, self._plan.partitions(chosen), *functions))

    def cache(self) -> "Table":
        """Compute now and keep the rows: in memory while they fit, and on disk beyond."""
        return self._then(origins.Cached(self._step, [self._plan.evaluate(origins.hold)]))

    def describe(self) -> "Table":
        """A row for each column: its type, its counts and its range."""
        return Table(self._plan.consume(lambda rows: summary(*rows)))


class _Unmeasured(PlainResult):
    """A table's rows, whose size only another pass over the input could tell."""

    def _size(self) -> None:
        return None


class Grouped(NamedTuple):
    table: Table
    keys: tuple[column_steps.Named, ...]

    def agg(self, /, *aggregates: Names, **named: str) -> Table:
        """One row a group, sorted by key: `agg("sum(price)", lines="count(*)")`."""
        step = groups.Aggregate(self.table._step, self.keys, _named(aggregates, named))
        return self.table._then(step)


class Totals(dict[Any, Any]):
    """What `map_reduce` returns: a dict, sorted by key."""

    def to_table(self) -> Table:
        """The columns `key` and `value`."""
        return Table({"key": list(self), "value": list(self.values())})

    def to_arrow(self) -> pa.Table:
        return self.to_table().to_arrow()

    def to_pandas(self) -> Any:
        return self.to_table().to_pandas()


def _named(items: Iterable[Names], named: Mapping[str, str]) -> tuple[column_steps.Named, ...]:
    return (
        *((None, item) for item in as_list(*items)),
        *((k, one_text(v)) for k, v in named.items()),
    )


def checked(function: Any) -> Any:
    if not callable(function):
        raise UsageError(f"Give a function, not {function!r}.")
    return function
