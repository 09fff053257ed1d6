"""The lazy, immutable table."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from orebody._support.arguments import whole_number
from orebody.engines.default import engine_for, source_of
from orebody.engines.protocol import Engine, JobKind
from orebody.errors import UsageError
from orebody.files.read.dataset import Dataset
from orebody.files.types.arrow import common_schema
from orebody.tables import map_reduce
from orebody.tables.evaluation import Plan
from orebody.tables.frames import arrow_table
from orebody.tables.run import Step
from orebody.tables.selectors import Names, as_list
from orebody.tables.steps import columns, groups, joins, nesting, origins, rows, user_code
from orebody.tables.summary import summary

USER_CODE = JobKind(
    "users' functions",
    why_not_portable="volunteers run only the project's signed worker, never a submitter's code",
)
MAX_STEPS = 200


class Table(Plan):
    """Rows in a fixed order. Each step gives a new table, and nothing runs until rows are needed.

    >>> sales = Table({"shop": ["a", "b", "a"], "amount": [3, 4, 5]})
    >>> list(sales.where("amount > 3").group_by("shop").agg("sum(amount)"))
    [{'shop': 'a', 'amount_sum': 5}, {'shop': 'b', 'amount_sum': 4}]
    """

    def __init__(self, data: Any, *, engine: Engine | None = None) -> None:
        """`data` is a dict of columns, or an Arrow, pandas, Polars or Spark table."""
        self.datasets: tuple[Dataset, ...] = ()
        """The files that its values come from."""
        self._depth = 0
        self._ignore_case: bool = isinstance(data, Table) and data._ignore_case
        if isinstance(data, Table):
            step, engine = data._step, engine or data._engine
            self.datasets, self._depth = data.datasets, data._depth
        elif isinstance(data, origins.Files):
            step, self.datasets = data, (data.dataset,)
        elif isinstance(data, user_code.Generate):
            step = data
        elif frame := source_of(data):
            step, engine = origins.Frame(*frame), engine_for(data, engine)
        else:
            step = origins.Memory(table := arrow_table(data, keep_order=True))
            if not table.num_columns:
                raise UsageError("A table needs at least one column.")
        super().__init__(step, engine and engine_for(None, engine))

    @property
    def from_text(self) -> bool:
        """Whether any of its values were read from text files."""
        return any(dataset.from_text for dataset in self.datasets)

    @property
    def unnamed(self) -> set[str]:
        """Leading columns that their file's header left blank, as it does for row labels."""
        return {name for dataset in self.datasets for name in dataset.unnamed}

    def _then(self, step: Step, *others: "Table") -> "Table":
        tables = [self, *others]
        result = Table(self, engine=next((t._engine for t in tables if t._engine), None))
        result._step = step
        result.datasets = tuple(dict.fromkeys(d for table in tables for d in table.datasets))
        result._depth = 0 if isinstance(step, origins.Cached) else 1 + max(t._depth for t in tables)
        if result._depth > MAX_STEPS:
            raise UsageError(
                f"A plan may have at most {MAX_STEPS} steps in a row.\n"
                "Give with_columns many columns at once, or cache() the table on the way."
            )
        result._look("none")
        return result

    def on(self, engine: Engine) -> "Table":
        """The same table, computed on another engine."""
        return Table(self, engine=engine)

    def where(self, condition: str) -> "Table":
        """The rows for which a SQL condition is true."""
        return self._then(rows.Where(self._step, _one(condition)))

    filter = where

    def rows(self, *indices: int | slice | str | Iterable[int]) -> "Table":
        """Rows by their index from 0, in the table's order: `rows(0, 5, range(10, 20))`."""
        return self._then(rows.Rows(self._step, rows.row_ranges(indices)))

    def limit(self, count: int) -> "Table":
        return self._then(rows.Limit(self._step, whole_number(count, "limit", least=0)))

    def head(self, count: int = 10) -> "Table":
        return self.limit(count)

    def sort_by(self, *keys: Names, descending: bool = False) -> "Table":
        """A stable sort by keys like `"price desc"`. Missing values come last."""
        if not as_list(*keys):
            raise UsageError("sort_by needs at least one column.")
        return self._then(rows.Sort(self._step, as_list(*keys), descending))

    sort = sort_by

    def distinct(self, *by: Names) -> "Table":
        """The first row of each combination of these columns, or of all."""
        return self._then(rows.Distinct(self._step, as_list(*by)))

    def select(self, /, *items: Names, **named: str) -> "Table":
        """Columns by name, `type:number`, `a..d` or `sales_*`, and computed ones."""
        return self._then(columns.Select(self._step, _named(items, named)))

    def drop(self, *selectors: Names) -> "Table":
        return self._then(columns.Drop(self._step, as_list(*selectors)))

    def rename(self, names: Mapping[str, str] = {}, /, **more: str) -> "Table":
        """Each old name maps to its new one."""
        pairs = tuple((_one(old), _one(new)) for old, new in {**names, **more}.items())
        return self._then(columns.Rename(self._step, pairs))

    def with_columns(self, /, *items: Names, **named: str) -> "Table":
        """Add or replace columns: `with_columns(total="price * quantity")`."""
        return self._then(columns.Compute(self._step, _named(items, named)))

    def as_numbers(self, *selectors: Names) -> "Table":
        """Read as numbers any of these columns that is text only to keep 1.1 and 1.10 apart."""
        return self._then(columns.AsNumbers(self._step, as_list(*selectors)))

    def group_by(self, /, *keys: Names, **named: str) -> "Grouped":
        return Grouped(self, _named(keys, named))

    def agg(self, /, *aggregates: Names, **named: str) -> "Table":
        """One row of aggregates over the whole table."""
        return self.group_by().agg(*aggregates, **named)

    def having(self, condition: str) -> "Table":
        """After `agg`, the groups that meet a condition on their columns or further aggregates."""
        if not isinstance(self._step, groups.Aggregate):
            raise UsageError("having comes right after the aggregates.\nFor plain rows, use where.")
        conditions = (*self._step.conditions, _one(condition))
        return self._then(dataclasses.replace(self._step, conditions=conditions))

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
        step = joins.AsOfJoin(self._step, right._step, _one(on), as_list(by), forward, suffix)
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
        step = nesting.Nest(self._step, as_list(basket), as_list(item), True, ignore_case)
        baskets = self._then(step)
        baskets._ignore_case = ignore_case
        return baskets

    def nest(self, by: Names, columns: Names) -> "Table":
        """One row for each key, with the values of each other named column as a list."""
        return self._then(nesting.Nest(self._step, as_list(by), as_list(columns), as_items=False))

    def map_batches(self, function: Callable[[pa.Table], Any], schema: Any = None) -> "Table":
        """Replace each batch, an Arrow table, by the table or dict that `function` returns."""
        schema = None if schema is None else common_schema([pa.schema(schema)], "the schema")
        return self._then(user_code.MapBatches(self._step, checked(function), schema))

    def map_reduce(
        self, map: map_reduce.Mapper, reduce: map_reduce.Reducer, *, engine: Engine | None = None
    ) -> "Totals":
        """Reduce by key the pairs that `map` makes of each batch, an Arrow table."""
        chosen, functions = engine or self.engine, (checked(map), checked(reduce))
        with chosen.job(USER_CODE, {}):
            return Totals(
                self.consume(
                    lambda parts, _: map_reduce.map_reduce(chosen, parts, *functions), chosen
                )
            )

    def cache(self) -> "Table":
        """Compute now and keep the rows: in memory while they fit, and on disk beyond."""
        return self._then(origins.Cached(self._step, [self._evaluate(origins.hold)]))

    def describe(self) -> "Table":
        """A row for each column: its type, its counts and its range."""
        engine = self.engine
        return Table(self.consume(lambda parts, schema: summary(engine, parts, schema), engine))


class Grouped(NamedTuple):
    table: Table
    keys: tuple[columns.Named, ...]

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


def _named(items: Iterable[Names], named: Mapping[str, str]) -> tuple[columns.Named, ...]:
    return (*((None, item) for item in as_list(*items)), *((k, _one(v)) for k, v in named.items()))


def _one(text: str) -> str:
    if not isinstance(text, str):
        raise UsageError(f"Columns and expressions are given as text, not as {text!r}.")
    return text


def checked(function: Any) -> Any:
    if not callable(function):
        raise UsageError(f"Give a function, not {function!r}.")
    return function
