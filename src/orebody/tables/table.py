"""The lazy, immutable table."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal

import pyarrow as pa

from orebody.engines.default import engine_for, source_of
from orebody.engines.protocol import Engine, JobKind
from orebody.errors import UsageError
from orebody.files.read.column_names import column_named
from orebody.files.read.read_options import as_meant
from orebody.files.types.arrow import common_schema
from orebody.tables.in_memory import arrow_table
from orebody.tables.plan import Plan
from orebody.tables.result import Result, plain_result
from orebody.tables.rows_and_columns import RowsAndColumns
from orebody.tables.selectors import Names, as_list, one_text
from orebody.tables.steps import (
    column_steps,
    events,
    groups,
    joins,
    nesting,
    origins,
    pivot,
    reshaping,
    user_code,
)
from orebody.tables.steps.column_steps import named_texts
from orebody.tables.summary import summary, without_ranges

_MOST_DESCRIBED = 200
_TIME = "time of the event"
USER_CODE = JobKind(
    "users' functions",
    why_not_portable="volunteers run only the project's signed worker, never a submitter's code",
)


class Table(RowsAndColumns):
    """Rows in a fixed order. Each step gives a new table, and nothing runs until rows are needed.

    >>> sales = Table({"shop": ["a", "b", "a"], "amount": [3, 4, 5]})
    >>> list(sales.where("amount > 3").group_by("shop").agg("sum(amount)"))
    [{'shop': 'a', 'amount_sum': 5}, {'shop': 'b', 'amount_sum': 4}]

    Args:
        data: A dict of columns, a list of dicts, another result, or an Arrow, pandas, Polars or
            Spark table. For files, use `read_table`.
        engine: Where the table is computed.
    """

    def __init__(self, data: Any, *, engine: Engine | None = None) -> None:
        if isinstance(data, Table | Plan):
            plan = data._plan if isinstance(data, Table) else data
        elif isinstance(data, origins.Files):
            plan = Plan(data, datasets=(data.dataset,))
        elif isinstance(data, user_code.Generate):
            plan = Plan(data)
        elif frame := source_of(data):
            plan = Plan(origins.Frame(*frame), engine_for(data, engine))
        else:
            data = data._plain_table() if isinstance(data, Result) else data
            plan = Plan(origins.Memory(table := arrow_table(data)))
            if not table.num_columns:
                raise UsageError("A table needs at least one column.")
        super().__init__(replace(plan, engine=engine_for(None, engine)) if engine else plan)

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.select(column_named(name, self.columns)).to_arrow().column(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (plain_result(self.to_arrow()),)

    def __deepcopy__(self, memo: object = None) -> "Table":
        """A table never changes, so it serves as its own copy."""
        return self

    __copy__ = __deepcopy__

    def on(self, engine: Engine) -> "Table":
        """The same table, computed on another engine.

        >>> import orebody as ob
        >>> len(Table({"x": [3, 1, 2]}).on(ob.Local(memory="1GB")))
        3
        """
        return Table(self, engine=engine)

    def group_by(self, /, *keys: Names, **named: str) -> "Grouped":
        """Group by columns or expressions, to call `agg` on. A keyword names a computed key.

        >>> table = Table({"k": ["a", "b", "a"], "x": [1, 2, 3]})
        >>> table.group_by("k").agg(n="count(*)")["n"].to_pylist()
        [2, 1]
        """
        return Grouped(self, named_texts(keys, named))

    def agg(self, /, *aggregates: Names, **named: str) -> "Table":
        """One row of aggregates over the whole table.

        >>> list(Table({"x": [3, 1, 2]}).agg("sum(x)", top="max(x)"))
        [{'x_sum': 6, 'top': 3}]
        """
        return self.group_by().agg(*aggregates, **named)

    def having(self, condition: str) -> "Table":
        """After `agg`, the groups that meet a condition on their columns or further aggregates.

        >>> table = Table({"k": ["a", "b", "a"], "x": [1, 2, 3]})
        >>> list(table.group_by("k").agg("sum(x)").having("count(*) > 1"))
        [{'k': 'a', 'x_sum': 4}]
        """
        if not isinstance(self._step, groups.Aggregate):
            raise UsageError("having comes right after the aggregates.\nFor plain rows, use where.")
        conditions = (*self._step.conditions, one_text(condition))
        return self._then(replace(self._step, conditions=conditions))

    def join(
        self,
        other: Any,
        on: Names = (),
        how: Literal["inner", "left", "right", "outer", "semi", "anti"] = "inner",
        *,
        suffix: str = "_right",
    ) -> "Table":
        """Put beside each row the rows of another table whose keys are equal to its own.

        >>> list(Table({"id": [1, 2]}).join({"id": [2], "name": ["tea"]}, "id"))
        [{'id': 2, 'name': 'tea'}]

        Args:
            other: A table, or whatever `Table` takes.
            on: The keys. Each is a name that both tables have, or `"left=right"`.
            how: `"inner"` keeps only matches. `"left"`, `"right"` and `"outer"` also keep the
                unmatched rows of this table, the other or both. `"semi"` only filters this table
                to the rows that have a match, and `"anti"` to those that have none.
            suffix: Added to the other table's names where they clash.
        """
        right = Table(other)
        if how in ("semi", "anti"):
            return self._then(joins.FilterJoin(self._step, right._step, as_list(on), how), right)
        if how not in joins.KINDS:
            raise UsageError(f"A join is inner, left, right, outer, semi or anti, not {how!r}.")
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
        """Give each row the other table's last row at or before it, such as the price then.

        >>> prices = {"day": [1, 5], "price": [10, 12]}
        >>> Table({"day": [4, 5]}).join_asof(prices, "day")["price"].to_pylist()
        [10, 12]

        Args:
            other: A table, or whatever `Table` takes.
            on: The column that orders the rows, such as a time.
            by: Columns that must also be equal, such as a product.
            direction: `"forward"` gives the first row at or after it instead.
            suffix: Added to the other table's names where they clash.
        """
        if direction not in ("backward", "forward"):
            raise UsageError(f"An as-of join looks backward or forward, not {direction!r}.")
        right, forward = Table(other), direction == "forward"
        step = joins.AsOfJoin(self._step, right._step, one_text(on), as_list(by), forward, suffix)
        return self._then(step, right)

    def concat(self, *others: Any) -> "Table":
        """These rows, then those of the others. Columns are matched by name.

        >>> Table({"x": [3, 1, 2]}).concat({"x": [7]})["x"].to_pylist()
        [3, 1, 2, 7]
        """
        tables = [Table(other) for other in others]
        return self._then(joins.Concat(tuple(t._step for t in [self, *tables])), *tables)

    def baskets(
        self, basket: Names, item: str, *, item_sep: str | None = None, ignore_case: bool = False
    ) -> "Table":
        """Order lines as baskets: the key columns, and a list called `items`.

        >>> lines = Table({"order": [1, 1, 2], "item": ["Tea", "Jam", "tea"]})
        >>> list(lines.baskets(basket="order", item="item", ignore_case=True))
        [{'order': 1, 'items': ['Tea', 'Jam']}, {'order': 2, 'items': ['Tea']}]

        Args:
            basket: The column or columns that identify a basket, such as the order number.
            item: The column of items.
            item_sep: What separates the items, if each cell of `item` holds several.
            ignore_case: Give items that differ only in letter case their most common spelling.
        """
        kind = nesting.NestIgnoringCase if ignore_case else nesting.Nest
        step = kind(self._step, as_list(basket), as_list(item), as_items=True)
        if item_sep:
            sep = as_meant(item_sep)
            step = nesting.NestCells(self._step, step.by, step.selectors, True, sep, ignore_case)
        return Table(replace(self._plan.then(step), ignore_case=ignore_case))

    def sequences(self, sequence: Names, time: str | None = None, *, item: str) -> "Table":
        """Order lines as sequences: the key columns, a list of `events`, and their `times`.

        >>> lines = Table({"who": [7, 7, 7], "day": [5, 2, 2], "item": ["Pot", "Tea", "Tea"]})
        >>> list(lines.sequences(sequence="who", time="day", item="item"))
        [{'who': 7, 'events': [['Tea', 'Tea'], ['Pot']], 'times': [2, 5]}]

        Args:
            sequence: The column or columns that identify a sequence, such as the customer.
            time: A column or an expression. A sequence's items with one time are one event. With
                none, each row is an event, in the table's order, and the list is called `items`.
            item: The column of items.
        """
        if time is None:
            return self.baskets(sequence, item)
        timed, nested = self.with_columns(**{_TIME: time}), (one_text(item), _TIME)
        return timed._then(events.NestEvents(timed._step, as_list(sequence), nested, False))

    def nest(self, by: Names, columns: Names) -> "Table":
        """One row for each value of `by`, with its values in each of `columns` as a list.

        >>> Table({"k": ["a", "b", "a"], "x": [1, 2, 3]}).nest("k", "x")["x"].to_pylist()
        [[1, 3], [2]]
        """
        return self._then(nesting.Nest(self._step, as_list(by), as_list(columns), as_items=False))

    def explode(self, column: str) -> "Table":
        """A row for each item of a list. An empty or missing list gives one missing item.

        >>> Table({"items": [["tea", "jam"], ["bun"]]}).explode("items")["items"].to_pylist()
        ['tea', 'jam', 'bun']
        """
        return self._then(reshaping.Explode(self._step, one_text(column)))

    def pivot(
        self, on: str, index: Names = (), values: Names = "count(*)", *, fill: float | None = None
    ) -> "Table":
        """A cross table, with a row for each `index` and a column for each value of `on`.

        >>> sales = Table({"shop": ["a", "a", "b"], "kind": ["tea", "jam", "tea"], "n": [1, 2, 3]})
        >>> list(sales.pivot("kind", index="shop", values="sum(n)", fill=0))
        [{'shop': 'a', 'jam': 2, 'tea': 1}, {'shop': 'b', 'jam': 0, 'tea': 3}]

        Args:
            values: The aggregates that fill the cells.
            fill: A number for the cells that have no rows, which are otherwise missing.
        """
        if isinstance(fill, Real):
            fill = int(fill) if isinstance(fill, Integral) and abs(fill) < 2**63 else float(fill)
        elif fill is not None:
            raise UsageError(f"A pivot's fill is a number, not {fill!r}.")
        keys, cells = named_texts([index], {}), named_texts([values or "count(*)"], {})
        return self._then(pivot.Pivot(self._step, one_text(on), keys, cells, fill))

    def unpivot(
        self,
        on: Names = (),
        index: Names = (),
        *,
        variable_name: str = "variable",
        value_name: str = "value",
    ) -> "Table":
        """A row for each cell of the columns `on`, beside `index`. Each defaults to the rest.

        >>> list(Table({"shop": ["a"], "tea": [1], "jam": [2]}).unpivot(index="shop"))[1]
        {'shop': 'a', 'variable': 'jam', 'value': 2}
        """
        names = one_text(variable_name), one_text(value_name)
        return self._then(reshaping.Unpivot(self._step, as_list(on), as_list(index), *names))

    def map_batches(self, function: Callable[[pa.Table], Any], schema: Any = None) -> "Table":
        """Replace each batch, an Arrow table, by the table or dict that `function` returns.

        >>> table = Table({"x": [3, 1, 2]})
        >>> table.map_batches(lambda batch: {"y": batch["x"].to_numpy() ** 2})["y"].to_pylist()
        [9, 1, 4]

        Args:
            schema: The Arrow schema of what is returned. Without it, the results are held until
                all their types have been seen.
        """
        schema = None if schema is None else common_schema([pa.schema(schema)], "the schema")
        return self._then(user_code.MapBatches(self._step, checked(function), schema))

    def map_reduce(
        self, map: user_code.Mapper, reduce: user_code.Reducer, *, engine: Engine | None = None
    ) -> "Totals":
        """Make pairs of a key and a value from the rows, and combine the values of each key.

        >>> Table({"x": [3, 1, 2]}).map_reduce(lambda batch: {"rows": len(batch)}, int.__add__)
        {'rows': 3}

        Args:
            map: Takes a batch of rows as an Arrow table, and gives pairs, or a dict.
            reduce: Combines two values of one key. It must be associative.
        """
        chosen, functions = engine or self.engine, (checked(map), checked(reduce))
        with chosen.job(USER_CODE, {}):
            return Totals(user_code.map_reduce(chosen, self._plan.partitions(chosen), *functions))

    def cache(self) -> "Table":
        """Compute now and keep the rows: in memory while they fit, and on disk beyond.

        >>> len(Table({"x": [3, 1, 2]}).where("x > 1").cache())
        2
        """
        return self._then(origins.Cached(self._step, [self._plan.evaluate(origins.hold)]))

    def describe(self) -> "Table":
        """A row for each column: its type, its counts and its range.

        >>> Table({"x": [3, 1, 2]}).describe()["mean"].to_pylist()
        [2.0]
        """
        facts = self._plan.consume(lambda rows: summary(*rows))
        looked = self._plan.look()
        lookalikes = (
            [column.name for column in looked.columns if column.lookalike] if looked else []
        )
        described = Table(without_ranges(facts, lookalikes))
        described._glance = _MOST_DESCRIBED
        return described


class Grouped:
    """What `group_by` returns."""

    def __init__(self, table: Table, keys: tuple[column_steps.Named, ...]) -> None:
        self._table, self._keys = table, keys

    def agg(self, /, *aggregates: Names, **named: str) -> Table:
        """One row for each group, sorted by key.

        An aggregate is SQL, such as `"sum(x)"`, which gives the column `x_sum`. A keyword gives
        its aggregate another name.

        >>> table = Table({"k": ["a", "b", "a"], "x": [1, 2, 3]})
        >>> table.group_by("k").agg("sum(x)")["x_sum"].to_pylist()
        [4, 2]
        """
        step = groups.Aggregate(self._table._step, self._keys, named_texts(aggregates, named))
        return self._table._then(step)


class Totals(dict[Any, Any]):
    """What `map_reduce` returns: a dict, sorted by key."""

    def to_table(self) -> Table:
        """The columns `key` and `value`.

        >>> list(Totals(tea=2).to_table())
        [{'key': 'tea', 'value': 2}]
        """
        return Table({"key": list(self), "value": list(self.values())})

    def to_arrow(self) -> pa.Table:
        """The same as an Arrow table.

        >>> Totals(tea=2).to_arrow().column_names
        ['key', 'value']
        """
        return self.to_table().to_arrow()

    def to_pandas(self) -> Any:
        """The same as a pandas DataFrame.

        >>> Totals(tea=2).to_pandas().shape
        (1, 2)
        """
        return self.to_table().to_pandas()


def checked(function: Any) -> Any:
    if not callable(function):
        raise UsageError(f"Give a function, not {function!r}.")
    return function
