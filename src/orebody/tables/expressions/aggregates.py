"""The aggregates, as SQL that spills to disk however large a group is."""

from collections.abc import Sequence

import pyarrow as pa

from orebody.errors import UsageError
from orebody.tables.expressions.functions import numeric
from orebody.tables.expressions.ordering import ordered, sort_key
from orebody.tables.expressions.values import Value, check_count, literal, required
from orebody.tables.relation import Relation, order_sql
from orebody.tables.run import QueryRun

_ALIASES = {
    "avg": "mean",
    "count_valid": "count",
    "valid": "count",
    "missing": "count_missing",
    "nunique": "count_distinct",
    "n_unique": "count_distinct",
    "distinct_count": "count_distinct",
    "stddev": "std",
    "stddev_samp": "std",
    "stdev": "std",
    "sd": "std",
    "skewness": "skew",
    "variance": "var",
    "var_samp": "var",
    **dict.fromkeys(["argmin", "min_by"], "arg_min"),
    **dict.fromkeys(["argmax", "max_by"], "arg_max"),
}
_ROW_BYTES, _GROUPED_ROW_BYTES = 16, 48
"""What a row of DuckDB's own quantile or list, which cannot spill, counts against `Engine.memory`.

That is about a third of what DuckDB may use. A row takes 18 bytes, and 135 in a group of its own.
"""
_RESERVED_BYTES = 48 << 20
_ARGUMENTS = {"count": 0, "quantile": 2, "corr": 2, "arg_min": 2, "arg_max": 2}

Layers = list[dict[str, str]]
"""The id of each piece of SQL: in arguments, two layers of windows, and the aggregates."""


def new_layers() -> Layers:
    return [{}, {}, {}, {}]


def canonical(name: str) -> str:
    return _ALIASES.get(name, name)


class Aggregation:
    """Collects the layers of one GROUP BY."""

    def __init__(self, run: QueryRun, rows: Relation, keys: Sequence[str]) -> None:
        self.run, self.rows, self.keys = run, rows, keys
        self._layers = new_layers()
        self._spare_memory = 0.0 if run.spark else float(run.engine.memory - _RESERVED_BYTES)
        self._hashes_distinct = not run.staged
        """DuckDB takes megabytes for each distinct count, however few the rows."""

    def __call__(self, name: str, values: Sequence[Value]) -> Value:
        function = canonical(name)
        least = _ARGUMENTS.get(function, 1)
        check_count(name, values, least, max(1, least))
        if not values:
            return Value(self._aggregate("count(*)"), pa.int64())
        result: Value = getattr(self, AGGREGATES[function])(name, *values)
        return result

    def relation(self) -> Relation:
        """The groups, holding every aggregate that has been asked for."""
        *below, aggregates = ({id: sql for sql, id in layer.items()} for layer in self._layers)
        relation = self.rows
        for outputs in below:
            relation = relation.layered(outputs)
        grouping = f" GROUP BY {', '.join(self.keys)}" if self.keys else ""
        return relation.layered({**aggregates, "": "count(*)"}, "{0}" + grouping)

    def _define(self, layer: int, sql: str) -> str:
        if sql not in self._layers[layer]:
            self._layers[layer][sql] = self.run.new_id()
        return self._layers[layer][sql]

    def _argument(self, value: Value) -> str:
        return value.sql if value.sql.isalnum() else self._define(0, value.sql)

    def _window(self, call: str, by: Sequence[str] = (), order: str = "", layer: int = 1) -> str:
        keys = [*self.keys, *by]
        partition = f"PARTITION BY {', '.join(keys)}" if keys else ""
        return self._define(layer, f"{call} OVER ({partition} {order and 'ORDER BY ' + order})")

    def _aggregate(self, sql: str) -> str:
        return self._define(3, sql)

    def _has_room(self, row_bytes: int) -> bool:
        """Set memory aside for an aggregate that cannot spill, and say whether there was enough."""
        self._spare_memory -= self.rows.most_rows * row_bytes + 1
        return self._spare_memory > 0

    def _number(self, name: str, value: Value) -> str:
        return self._argument(required(self.run, numeric(self.run, value, name), "number", name))

    def count(self, name: str, value: Value) -> Value:
        return Value(self._aggregate(f"count({self._argument(value)})"), pa.int64())

    def count_missing(self, name: str, value: Value) -> Value:
        return Value(f"({self('count', []).sql} - {self.count(name, value).sql})", pa.int64())

    def count_distinct(self, name: str, value: Value) -> Value:
        x = self._argument(value)
        if self._hashes_distinct:
            count = self._aggregate(f"count(DISTINCT {x})")
        elif self._has_room(_GROUPED_ROW_BYTES):
            count = f"coalesce(list_unique({self._aggregate(f'list({x})')}), 0)"
        else:
            rank = self._window("dense_rank()", order=f"{x} NULLS LAST")
            highest = self._aggregate(f"max(CASE WHEN {x} IS NOT NULL THEN {rank} END)")
            count = f"coalesce({highest}, 0)"
        return Value(f"CAST({count} AS BIGINT)", pa.int64())

    def sum(self, name: str, value: Value) -> Value:
        if pa.types.is_decimal(value.type):
            return Value(self._exact_sum(value), pa.decimal128(38, value.type.scale))
        value = numeric(self.run, value, name)
        if value.kind == "number":
            total = self.run.form("sum_of_floats", self._argument(value))
            return Value(self._aggregate(total), pa.float64())
        self.run.may_overflow = True
        return Value(self._exact_sum(value), pa.int64())

    def _exact_sum(self, value: Value) -> str:
        scale = getattr(value.type, "scale", 0)
        return self._aggregate(self.run.form("exact_sum", self._argument(value), scale))

    def mean(self, name: str, value: Value) -> Value:
        return Value(self._aggregate(f"avg({self._number(name, value)})"), pa.float64())

    def extreme(self, name: str, value: Value) -> Value:
        if value.column and value.categories:
            id = self._aggregate(f"{name}({value.column.id})")
            return Value.of(value.column._replace(id=id, origin=None))
        [value] = ordered(self.run, [value], name)
        return Value(self._aggregate(f"{name}({self._argument(value)})"), value.type)

    def _position(self) -> str:
        """An integer that rises with the order of a group's rows."""
        if self.rows.streamed and len(self.rows.order) == 1:
            return self.rows.order[0].id
        return self._window("row_number()", order=order_sql(self.rows.order) or "NULL")

    def end(self, name: str, value: Value) -> Value:
        """The first or last value that is not missing."""
        x, pick = self._argument(value), "min_by" if name == "first" else "max_by"
        key = f"CASE WHEN {x} IS NOT NULL THEN {self._position()} END"
        return Value(self._aggregate(f"{pick}({x}, {key})"), value.type)

    def at_extreme(self, name: str, value: Value, by: Value) -> Value:
        """The value where `by` is least or greatest. Of rows that tie, the first counts."""
        x, y = self._argument(value), self._argument(by._replace(sql=sort_key(self.run, by, name)))
        pick, sign = ("min_by", "") if canonical(name) == "arg_min" else ("max_by", "-")
        pair = self.run.form("pair", y, sign + self._position())
        key = f"CASE WHEN {x} IS NOT NULL AND {y} IS NOT NULL THEN {pair} END"
        return Value(self._aggregate(f"{pick}({x}, {key})"), value.type)

    def corr(self, name: str, one: Value, other: Value) -> Value:
        """Pearson's, of the rows that have both. The engines' own disagree on a constant."""
        x, y = self._number(name, one), self._number(name, other)
        spreads = " * ".join(
            self._spread("stddev_samp", f"CASE WHEN {b} IS NOT NULL THEN {a} END").sql
            for a, b in [(x, y), (y, x)]
        )
        covariance = self._aggregate(f"covar_samp({_moderate(x)}, {_moderate(y)})")
        ratio = f"({covariance} / nullif({spreads}, 0))"
        # Rounding can leave it just past 1.
        bounded = f"CASE WHEN abs({ratio}) BETWEEN 1 AND 2 THEN round({ratio}) ELSE {ratio} END"
        return Value(f"({bounded})", pa.float64())

    def spread(self, name: str, value: Value) -> Value:
        function = "var_samp" if canonical(name) == "var" else "stddev_samp"
        return self._spread(function, self._number(name, value))

    def _spread(self, function: str, x: str) -> Value:
        spread = self._aggregate(f"{function}({_moderate(x)})")
        largest = self._aggregate(f"max(abs({x}))")
        return Value(
            f"(CASE WHEN {largest} < 1e150 THEN {spread} "
            f"WHEN {largest} > 0 THEN CAST('NaN' AS DOUBLE) END)",
            pa.float64(),
        )

    def skew(self, name: str, value: Value) -> Value:
        """The adjusted Fisher-Pearson coefficient. Raw powers would cancel, so it centers first."""
        x = self._number(name, value)
        d = f"({x} - {self._window(f'avg({x})')})"
        n = f"CAST({self._aggregate(f'count({x})')} AS DOUBLE)"
        m1, m2, m3 = (self._aggregate(f"avg({' * '.join([d] * power)})") for power in (1, 2, 3))
        # The mean is rounded, which leaves m1 a little off zero.
        third, second = (
            f"({m3} - 3 * {m1} * {m2} + 2 * {m1} * {m1} * {m1})",
            f"({m2} - {m1} * {m1})",
        )
        varies = f"{self._aggregate(f'min({x})')} < {self._aggregate(f'max({x})')} AND {second} > 0"
        skew = f"sqrt({n} * ({n} - 1)) / ({n} - 2) * {third} / nullif(power({second}, 1.5e0), 0)"
        return Value(f"(CASE WHEN {n} > 2 AND {varies} THEN {skew} END)", pa.float64())

    def median(self, name: str, value: Value) -> Value:
        return self.quantile(name, value, Value("", pa.float64(), 0.5))

    def quantile(self, name: str, value: Value, level: Value) -> Value:
        """Exact, and linear between the two nearest values."""
        if type(level.literal) not in (int, float) or not 0 <= level.literal <= 1:
            raise UsageError("quantile takes a level from 0 to 1, as in quantile(price, 0.9).")
        x = self._number(name, value)
        found = self._quantile(x, literal(self.run, float(level.literal), pa.float64()).sql)
        # Both engines rank NaN above every number, which would shift the quantile in silence.
        largest = self._aggregate(f"max({x})")
        return Value(f"(CASE WHEN isnan({largest}) THEN {largest} ELSE {found} END)", pa.float64())

    def _quantile(self, x: str, share: str) -> str:
        if self._has_room(_GROUPED_ROW_BYTES if self.keys else _ROW_BYTES):
            return self._aggregate(f"quantile_cont({x}, {share})")
        rank = self._window("row_number()", order=f"{x} NULLS LAST")
        place = f"({share} * ({self._window(f'count({x})')} - 1))"
        low, high = (
            self._aggregate(f"max(CASE WHEN {rank} = {f}({place}) + 1 THEN {x} END)")
            for f in ("floor", "ceil")
        )
        weight = self._aggregate(f"max({place} - floor({place}))")
        between = f"{low} * (1 - {weight}) + {high} * {weight}"
        return f"CASE WHEN {low} = {high} THEN {low} ELSE {between} END"

    def mode(self, name: str, value: Value) -> Value:
        """The least of the most frequent values."""
        x = self._argument(value)
        times = self._window(f"count({x})", by=[x])
        most = self._window(f"max({times})", layer=2)
        return Value(self._aggregate(f"min(CASE WHEN {times} = {most} THEN {x} END)"), value.type)


def _moderate(x: str) -> str:
    """DuckDB's moments fail on an infinity, where Spark's give NaN."""
    return f"CASE WHEN abs({x}) < 1e150 THEN {x} END"


AGGREGATES = {
    **{name: name for name in ("count", "count_missing", "count_distinct", "sum", "mean")},
    **{name: name for name in ("median", "quantile", "mode", "skew", "corr")},
    **dict.fromkeys(["min", "max"], "extreme"),
    **dict.fromkeys(["std", "var"], "spread"),
    **dict.fromkeys(["first", "last"], "end"),
    **dict.fromkeys(["arg_min", "arg_max"], "at_extreme"),
}
"""The method of `Aggregation` that computes each."""
