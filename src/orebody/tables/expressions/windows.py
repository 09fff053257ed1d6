"""Window functions. Rows that tie keep the table's order, so scheduling decides nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from orebody.errors import UsageError
from orebody.tables.expressions.aggregates import AGGREGATES, Aggregation, Layers, canonical
from orebody.tables.expressions.values import Value, check_count, unified, unsupported
from orebody.tables.relation import Key, Relation, order_sql
from orebody.tables.run import QueryRun

_RANKS = {
    "rank": pa.int64(),
    "dense_rank": pa.int64(),
    "percent_rank": pa.float64(),
    "cume_dist": pa.float64(),
}
WINDOW_FUNCTIONS = ["row_number", *_RANKS, "ntile", "lag", "lead"]
_NEED_WHOLE_PARTITION = ("count_distinct", "median", "quantile", "mode", "skew")
MAX_OFFSET = 10**9


class WindowFrame(NamedTuple):
    """The rows that an aggregate sees, as offsets from the current one. None is no bound."""

    start: int | None
    end: int | None
    with_ties: bool
    """Whether the current row stands for all that tie with it, as in SQL's `range`."""


class Window(Aggregation):
    """One `over (...)`. Its aggregates are those of a group, given to each of its rows."""

    def __init__(
        self,
        run: QueryRun,
        rows: Relation,
        layers: Layers,
        partition: Sequence[Value],
        order: Sequence[Key],
        frame: WindowFrame | None,
    ) -> None:
        super().__init__(run, rows, [])
        self._layers, self._spare_memory, self._order = layers, 0.0, order
        self._hashes_distinct = False  # Spark has no distinct aggregates over windows.
        self.keys = [self._argument(value) for value in partition]
        self._total_order = [*order, *rows.order]
        self._frame = frame or WindowFrame(None, 0 if order else None, with_ties=True)

    def __call__(self, name: str, values: Sequence[Value]) -> Value:
        if canonical(name) in _NEED_WHOLE_PARTITION and self._frame[:2] != (None, None):
            raise unsupported(f"{name} over part of a partition", "Give only partition by.")
        if canonical(name) in AGGREGATES:
            return super().__call__(name, values)
        if name in ("lag", "lead"):
            return self._neighbour(name, values)
        check_count(name, values, int(name == "ntile"), int(name == "ntile"))
        if name in _RANKS and not self._order:
            raise UsageError(f"{name} needs an order, as in {name}() over (order by price desc).")
        tiles = _constant(values[0], 1, "ntile's number of groups") if values else ""
        order = self._order if name in _RANKS else self._total_order
        id = self._window(f"{name}({tiles})", order=order_sql(order) or "NULL", layer=3)
        kind = _RANKS.get(name, pa.int64())
        return Value(f"CAST({id} AS BIGINT)" if kind == pa.int64() else id, kind)

    def _neighbour(self, name: str, values: Sequence[Value]) -> Value:
        check_count(name, values, 1, 3)
        distance = _constant(values[1], 0, f"{name}'s distance") if values[1:] else 1
        value, *default = unified(self.run, [values[0], *values[2:]], name)
        arguments = [self._argument(value), str(distance), *map(self._argument, default)]
        order = order_sql(self._total_order) or "NULL"
        id = self._window(f"{name}({', '.join(arguments)})", order=order, layer=3)
        return Value(id, value.type)

    def _position(self) -> str:
        if not self._order:
            return super()._position()
        return self._window("row_number()", order=order_sql(self._total_order))

    def _aggregate(self, sql: str) -> str:
        start, end, with_ties = self._frame
        order = self._order if with_ties else self._total_order
        if (not order and with_ties) or (start is None and end is None):
            return self._window(sql, layer=3)
        if start is not None and end is None:
            # Spark takes quadratic time over a frame that shrinks, so it grows from the far end.
            order = [key.reversed() for key in order]
            end, start = -start, None
        frame = f"{'RANGE' if with_ties else 'ROWS'} BETWEEN {_bound(start)} AND {_bound(end)}"
        return self._window(sql, order=f"{order_sql(order) or 'NULL'} {frame}", layer=3)


def _bound(offset: int | None) -> str:
    if offset is None:
        return "UNBOUNDED PRECEDING"
    return (
        f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"
    )


def _constant(value: Value, least: int, what: str) -> int:
    if type(value.literal) is not int or not least <= value.literal <= MAX_OFFSET:
        raise UsageError(f"Write {what} as a whole number from {least} to {MAX_OFFSET:,}.")
    return value.literal
